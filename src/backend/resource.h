/* Something of a backend's that queued work needs: a pipeline, an image, a recorded batch. It does
 * not keep its device open, so the device's own queues may hold it. */
#ifndef DN_BACKEND_RESOURCE_H
#define DN_BACKEND_RESOURCE_H

#include "base/refcount.h"

typedef struct dn_resource {
    dn_refcount references;
    /* May run under the scheduler's lock, so it calls nothing in the runtime. */
    void (*destroy)(struct dn_resource *resource);
} dn_resource;

static inline dn_resource *dn_resource_retain(dn_resource *resource)
{
    dn_refcount_retain(&resource->references);
    return resource;
}

static inline void dn_resource_release(dn_resource *resource)
{
    if (resource && dn_refcount_release(&resource->references))
        resource->destroy(resource);
}

#endif
