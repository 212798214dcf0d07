/* An open device: a backend, and the state that its queues and storages share. */
#ifndef DN_RUNTIME_DEVICE_H
#define DN_RUNTIME_DEVICE_H

#include "backend/backend.h"
#include "base/refcount.h"

struct dunnage_device {
    dn_refcount references;
    dn_backend *backend;
    struct dn_scheduler *scheduler; /* What is queued, and which bytes it touches. */
    struct dn_allocator *allocator;
    struct dn_staging *staging;
};

#endif
