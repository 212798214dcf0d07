/* An open device: a backend, and the state that its queues and storages share. */
#ifndef DN_RUNTIME_DEVICE_H
#define DN_RUNTIME_DEVICE_H

#include "backend/backend.h"
#include "base/refcount.h"
#include "base/thread.h"

struct dunnage_device {
    dn_refcount references;
    dn_backend *backend;
    dn_pool *pool;                  /* For CPU kernels and staging. */
    struct dn_scheduler *scheduler; /* What is queued, and which bytes it touches. */
    struct dn_allocator *allocator;
    struct dn_staging *staging;
    dn_mutex mirror_mutex; /* Makes moving a mirror's bytes and enqueuing their user one step. */
};

#endif
