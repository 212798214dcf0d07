/* Turning nodes back into commands, once their values have memory. */
#ifndef DN_GRAPH_EMIT_H
#define DN_GRAPH_EMIT_H

#include "graph/layout.h"
#include "runtime/queue/recording.h"

/* Zero-initialised but for the first fields; dn_emitter_free ends it. */
typedef struct dn_emitter {
    const dn_ir *ir;
    const dn_layout *layout;       /* NULL at load. */
    dn_storage *const *storages;   /* For each value that is neither bound nor captured. */
    dunnage_tensor *const *inputs; /* For the bound ones. */
    dunnage_tensor *const *outputs;
    dunnage_tensor *const *states;
    dunnage_queue *queue; /* Exactly one of these two takes the commands. */
    dn_recording *recording;
    bool repeated; /* See dn_action. The queue is then a real one. */

    DN_ARRAY(dn_task) tasks;
    DN_ARRAY(dn_use) uses;
    bool *poisoned; /* For each buffer of the arena, then each parked one. */
} dn_emitter;

/* The storage of a value, with `view` moved to where the value starts in it. */
dn_storage *dn_emit_resolve(const dn_emitter *emitter, uint32_t value, dn_view *view);

/* Emits the nodes [begin, end). A failure names the node. */
dunnage_status dn_emit(dn_emitter *emitter, size_t begin, size_t end);

/* The same for nodes of a run, in order. On a device that debugs memory, each buffer is poisoned
 * where its life ends. */
dunnage_status dn_emit_poisoning(dn_emitter *emitter, size_t begin, size_t end);

void dn_emitter_free(dn_emitter *emitter);

#endif
