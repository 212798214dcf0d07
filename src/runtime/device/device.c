#include "runtime/device/device.h"

#include "backend/registry.h"
#include "base/integer.h"
#include "base/interrupt.h"
#include "base/sized.h"
#include "runtime/memory/allocator.h"
#include "runtime/scheduler/scheduler.h"
#include "runtime/transfer/staging.h"

#include <stdlib.h>
#include <string.h>

/* Host tasks often wait for files or for each other, so a few run at once even on one core. */
enum { FEWEST_TASK_THREADS = 4 };

static dunnage_status write_list(const dn_device_list *list, dunnage_device_info *infos,
                                 size_t capacity)
{
    const size_t stride = capacity ? infos->struct_size : 0;
    for (size_t i = 0; i < DN_MIN(capacity, list->count); i++) {
        void *info = (char *)infos + i * stride;
        memcpy(info, &stride, sizeof stride);
        DN_TRY(DN_SIZED_WRITE(info, &list->items[i]));
    }
    return DUNNAGE_OK;
}

static dunnage_status list_devices(dunnage_device_info *infos, size_t capacity, size_t *count)
{
    DN_REQUIRE(count, "count is NULL");
    DN_REQUIRE(infos || !capacity, "infos is NULL; expected room for %zu", capacity);
    dn_device_list list = {0};
    dunnage_status status = dn_backends_list(&list);
    if (!status)
        status = write_list(&list, infos, capacity);
    if (!status)
        *count = list.count;
    free(list.items);
    return status;
}

dunnage_status dunnage_device_list(size_t capacity, dunnage_device_info *infos, size_t *count)
{
    return dn_within("device_list", list_devices(infos, capacity, count));
}

static void destroy(dunnage_device *device)
{
    dn_staging_destroy(device->staging);
    dn_allocator_destroy(device->allocator);
    dn_scheduler_destroy(device->scheduler);
    if (device->backend)
        device->backend->calls->close(device->backend);
    dn_pool_destroy(device->pool);
    dn_mutex_destroy(&device->mirror_mutex);
    free(device);
}

static void *close_device(void *context)
{
    dunnage_device *device = context;
    dn_interrupt_defer();
    if (device->scheduler)
        dn_scheduler_drain(device->scheduler);
    dn_interrupt_allow();
    destroy(device);
    return NULL;
}

static dunnage_status start(dunnage_device *device, dn_backend_opener *open, const void *context,
                            const dunnage_device_options *options)
{
    DN_TRY(dn_pool_create(options->threads, &device->pool));
    DN_TRY(open(context, options, device->pool, &device->backend));
    const int task_threads = DN_MAX(dn_pool_threads(device->pool), FEWEST_TASK_THREADS);
    DN_TRY(dn_scheduler_create(device->backend, task_threads, &device->scheduler));
    DN_TRY(dn_allocator_create(device, options, &device->allocator));
    return dn_staging_create(device, &device->staging);
}

dunnage_status dn_device_create(dn_backend_opener *open, const void *context,
                                const dunnage_device_options *options, dunnage_device **device)
{
    DN_REQUIRE(device, "device is NULL; expected where to put it");
    dunnage_device_options known;
    DN_TRY(DN_SIZED_READ(options, &known));
    dunnage_device *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dunnage_device){.references = 1};
    dn_mutex_init(&made->mirror_mutex);
    const dunnage_status status = start(made, open, context, &known);
    if (status)
        close_device(made);
    else
        *device = made;
    return status;
}

static dunnage_status open_by_id(const void *id, const dunnage_device_options *options,
                                 dn_pool *pool, dn_backend **backend)
{
    return dn_backend_open(id, options, pool, backend);
}

dunnage_status dunnage_device_open(const char *id, const dunnage_device_options *options,
                                   dunnage_device **device)
{
    return dn_device_create(open_by_id, id, options, device);
}

static dunnage_status open_stand_in(const void *profile, const dunnage_device_options *options,
                                    dn_pool *pool, dn_backend **backend)
{
    (void)options;
    return dn_backend_open_stand_in(profile, pool, backend);
}

dunnage_status dn_device_open_stand_in(const dunnage_device_profile *profile,
                                       dunnage_device **device)
{
    return dn_device_create(open_stand_in, profile,
                            DUNNAGE_OPTIONS(dunnage_device_options, .threads = 1), device);
}

dunnage_device *dunnage_device_retain(dunnage_device *device)
{
    if (device)
        dn_refcount_retain(&device->references);
    return device;
}

void dunnage_device_release(dunnage_device *device)
{
    if (!device || !dn_refcount_release(&device->references))
        return;
    /* Closing waits for host tasks, so a task that lets go last leaves it to another thread. So
     * does a caller whose wait is interrupted. */
    dn_thread closer;
    if (!dn_scheduler_in_task() && dn_scheduler_drain(device->scheduler))
        destroy(device);
    else if (!dn_thread_start(close_device, device, &closer))
        dn_thread_detach(closer);
}

dunnage_status dunnage_device_describe(const dunnage_device *device, dunnage_device_info *info)
{
    DN_REQUIRE(device, "device_describe: device is NULL");
    return dn_within("device_describe", DN_SIZED_WRITE(info, &device->backend->info));
}

dunnage_status dunnage_device_get_counters(const dunnage_device *device, dunnage_counters *counters)
{
    DN_REQUIRE(device, "device_get_counters: device is NULL");
    dunnage_counters known = {0};
    dn_allocator_count(device, &known);
    dn_scheduler_count(device->scheduler, &known);
    return dn_within("device_get_counters", DN_SIZED_WRITE(counters, &known));
}
