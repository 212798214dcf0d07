/* The queue, as the runtime's own files see it. */
#ifndef DN_RUNTIME_ENQUEUE_H
#define DN_RUNTIME_ENQUEUE_H

#include "runtime/scheduler/scheduler.h"

struct dunnage_queue {
    dn_refcount references;
    dunnage_device *device; /* Retained. */
    dn_order order;
    dn_tracer *tracer;
    dn_tracer ended; /* Takes the tracer's place once that is gone. */
};

/* Fails for NULL, and for a queue that only remembers. */
dunnage_status dn_queue_check_real(const dunnage_queue *queue);

/* Ends the making of a drafted command: adds it, after what its mirrors need, unless `status` says
 * that making it failed. Either way it is dropped. */
dunnage_status dn_queue_add(dunnage_queue *queue, dunnage_status status, const char *label,
                            dn_command *command);

/* Enqueues the action as one command on a real queue. With `label` NULL, a trace names it itself.
 */
dunnage_status dn_queue_act(dunnage_queue *queue, const char *label, const dn_action *action);

#endif
