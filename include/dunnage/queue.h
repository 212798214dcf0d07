/* Queues. Every command declares the bytes that it reads and writes, and the queue orders commands
 * that conflict, so results are always those of running them one by one as they were enqueued.
 * Enqueuing does not block. Threads may share a queue. */
#ifndef DUNNAGE_QUEUE_H
#define DUNNAGE_QUEUE_H

#include <dunnage/core.h>

typedef struct dunnage_queue_options {
    size_t struct_size;
} dunnage_queue_options;

DUNNAGE_API dunnage_status dunnage_queue_create(dunnage_device *device,
                                                const dunnage_queue_options *options,
                                                dunnage_queue **queue);

DUNNAGE_API dunnage_queue *dunnage_queue_retain(dunnage_queue *queue);

/* Work that is still queued goes on. */
DUNNAGE_API void dunnage_queue_release(dunnage_queue *queue);

DUNNAGE_API dunnage_device *dunnage_queue_device(const dunnage_queue *queue);

/* Hands the commands so far to the device without waiting for them. */
DUNNAGE_API dunnage_status dunnage_queue_flush(dunnage_queue *queue);

/* Blocks until the commands so far are done. */
DUNNAGE_API dunnage_status dunnage_queue_finish(dunnage_queue *queue);

#endif
