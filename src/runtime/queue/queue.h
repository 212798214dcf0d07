/* The queue, as the layers above see it. Hazards are found by device address, so views, aliases and
 * reused memory need no care from them. */
#ifndef DN_RUNTIME_QUEUE_H
#define DN_RUNTIME_QUEUE_H

#include "runtime/memory/storage.h"

#include <dunnage/queue.h>

/* A job, with the storage of each operand. */
typedef struct dn_task {
    dn_job job;
    dn_storage *storages[DN_MAX_OPERANDS];
} dn_task;

/* Fails, naming the argument, unless commands on the queue may use the storage. */
dunnage_status dn_queue_check_storage(const dunnage_queue *queue, const char *name,
                                      const dn_storage *storage);

/* Enqueues one command, whole or not at all. Its tasks need no order among themselves, even where
 * their ranges interleave, as a concat's do. Tasks with an empty destination are skipped. */
dunnage_status dn_queue_run(dunnage_queue *queue, size_t count, const dn_task *tasks);

/* Enqueues a transfer: a copy with staging memory on one side. */
dunnage_status dn_queue_transfer(dunnage_queue *queue, dn_storage *to, uint64_t to_offset,
                                 dn_storage *from, uint64_t from_offset, uint64_t size);

/* Likewise, as one command, for views of bytes that are [runs, bytes of each]. */
dunnage_status dn_queue_transfer_runs(dunnage_queue *queue, dn_storage *to, const dn_view *to_runs,
                                      dn_storage *from, const dn_view *from_runs);

/* Blocks until the host may read these bytes, or with `write` also change them. A read fails if
 * they follow from a data error; a write clears it. Works while the device closes, too. */
dunnage_status dn_device_await(dunnage_device *device, const dn_block *block, dn_range range,
                               bool write);

/* The same if it would succeed at once, and otherwise false. */
bool dn_device_is_idle(dunnage_device *device, const dn_block *block, dn_range range, bool write);

/* Says that these bytes lost their meaning, so their next owner inherits no data error. It does not
 * block, and costs one atomic load unless there are errors, or commands that may raise one. */
void dn_device_forget(dunnage_device *device, const dn_block *block, dn_range range);

/* A launch of a user's kernel, apart from its tensors. It never changes. */
typedef struct dn_call dn_call;

dn_call *dn_call_retain(dn_call *call);
void dn_call_release(dn_call *call);

/* A tensor that a call is given. It may be moved to another storage and offset, but the kernel
 * relies on its strides. */
typedef struct dn_use {
    dn_storage *storage;
    dn_view view;
    dunnage_access_mode mode;
    uint64_t alignment; /* In bytes, of its first element's address; at most 256. */
} dn_use;

dunnage_status dn_queue_call(dunnage_queue *queue, dn_call *call, size_t count, const dn_use *uses);

/* Takes a queue's commands in place of the device. This is how a graph is built. */
typedef struct dn_tracer dn_tracer;

struct dn_tracer {
    uint64_t id;         /* Unique in the process, and never 0. */
    bool channels_first; /* Convolutions give NCHW results, not NHWC. */
    bool takes_images;   /* It keeps the order of calls that touch more than their uses. */
    /* For a tensor with this dense view. */
    dunnage_status (*create_storage)(dn_tracer *tracer, const dn_view *view, dn_storage **storage);
    /* The same with a copy of its elements. NULL if its storages are real, and can be written. */
    dunnage_status (*create_constant)(dn_tracer *tracer, const dn_view *view, const void *data,
                                      dn_storage **storage);
    dunnage_status (*run)(dn_tracer *tracer, size_t count, const dn_task *tasks);
    dunnage_status (*call)(dn_tracer *tracer, dn_call *call, size_t count, const dn_use *uses);
};

uint64_t dn_tracer_new_id(void);

/* The tracer must outlive the queue's use. */
dunnage_status dn_queue_create_tracing(dunnage_device *device, dn_tracer *tracer,
                                       dunnage_queue **queue);

/* Lets the tracer go. Whatever is enqueued afterwards fails. */
void dn_queue_end_tracing(dunnage_queue *queue);

/* NULL for an ordinary queue. */
dn_tracer *dn_queue_tracer(const dunnage_queue *queue);

#endif
