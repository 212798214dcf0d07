/* What the runtime asks of a device. A backend is thin: it does not track hazards, pool memory or
 * check arguments. */
#ifndef DN_BACKEND_BACKEND_H
#define DN_BACKEND_BACKEND_H

#include "backend/memory.h"
#include "backend/work.h"

#include <dunnage/device.h>

typedef struct dn_backend dn_backend;

/* Commands that are recorded, then submitted once or many times. */
typedef struct dn_batch dn_batch;

/* Each submission takes the next point on the backend's timeline. */
typedef struct dn_backend_calls {
    void (*close)(dn_backend *backend);

    /* Fails, with the reason, for a job that the device cannot run. */
    dunnage_status (*check)(const dn_backend *backend, const dn_job *job);

    dunnage_status (*batch_create)(dn_backend *backend, dn_batch **batch);
    void (*batch_destroy)(dn_batch *batch);
    /* Nothing orders what lies between two barriers. */
    dunnage_status (*batch_run)(dn_batch *batch, size_t count, const dn_work *works);
    dunnage_status (*batch_copy)(dn_batch *batch, const dn_block *to, uint64_t to_offset,
                                 const dn_block *from, uint64_t from_offset, uint64_t size);
    dunnage_status (*batch_barrier)(dn_batch *batch);

    dunnage_status (*submit)(dn_backend *backend, dn_batch *batch, uint64_t point);
    dunnage_status (*wait)(dn_backend *backend, uint64_t point, uint64_t timeout_ns);
} dn_backend_calls;

/* The head of each backend's own struct. */
struct dn_backend {
    const dn_backend_calls *calls;
    dn_memory *memory;
    dunnage_device_info info;
    int weight_panel; /* Constant weights are fastest in panels of this many output channels. */
};

dunnage_status dn_cpu_open(const dunnage_device_options *options, dn_backend **backend);

/* `index` -1 takes the best device. */
dunnage_status dn_vk_open(int index, const dunnage_device_options *options, dn_backend **backend);

#endif
