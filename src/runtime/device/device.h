/* An open device: a backend, and the state that its queues and storages share. */
#ifndef DN_RUNTIME_DEVICE_H
#define DN_RUNTIME_DEVICE_H

#include "backend/backend.h"
#include "base/refcount.h"
#include "base/thread.h"

struct dunnage_device {
    dn_refcount references;
    dn_backend *backend;
    dn_pool *pool;                  /* For CPU kernels, staging and compiling. */
    struct dn_scheduler *scheduler; /* What is queued, and which bytes it touches. */
    struct dn_allocator *allocator;
    struct dn_staging *staging;
    dn_mutex mirror_mutex; /* Makes moving a mirror's bytes and enqueuing their user one step. */
    atomic_uint_fast64_t images_made;
};

typedef dunnage_status dn_backend_opener(const void *context, const dunnage_device_options *options,
                                         dn_pool *pool, dn_backend **backend);

/* `options` are the caller's, of any size. */
dunnage_status dn_device_create(dn_backend_opener *open, const void *context,
                                const dunnage_device_options *options, dunnage_device **device);

#endif
