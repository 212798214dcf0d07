/* An open device's life, and its lanes' timelines. */
#include "backend/vulkan/batch.h"
#include "backend/vulkan/instance.h"
#include "backend/vulkan/memory.h"
#include "backend/vulkan/pipelines.h"
#include "backend/vulkan/type.h"
#include "backend/vulkan/user.h"
#include "base/integer.h"

#include <dunnage/tools.h>

#include <stdio.h>
#include <stdlib.h>

/* A watchdog may strike after 2 s. The slowest devices of each kind get through this much in a
 * quarter of that. */
#define DISCRETE_SUBMISSION_COST (16 * DN_GIB)
#define INTEGRATED_SUBMISSION_COST DN_GIB

static dunnage_status poll_lane(dn_backend *backend, dn_lane lane, uint64_t *point)
{
    const dn_vk_device *device = dn_vk_device_of(backend);
    return dn_vk_check(
        device->vk.vkGetSemaphoreCounterValue(device->handle, device->lanes[lane].timeline, point),
        "ask how far the work is");
}

/* How long a wait polls before it sleeps. Being woken takes from 25 µs to, in a virtual machine,
 * 300: a twentieth of a 256 MiB transfer. */
static uint64_t poll_nanoseconds(const dn_vk_device *device)
{
    switch (device->properties.deviceType) {
    case VK_PHYSICAL_DEVICE_TYPE_CPU:
        return 0; /* It needs the very core that polling would take. */
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
        return 10000000;
    default:
        return 1000000; /* It shares its power with the processor. */
    }
}

static dunnage_status wait_lane(dn_backend *backend, dn_lane lane, uint64_t point,
                                uint64_t deadline)
{
    dn_vk_device *device = dn_vk_device_of(backend);
    uint64_t now = dn_clock_now();
    /* A long wait may be made in parts, of which only the first should keep a core busy. */
    const bool polled = device->lanes[lane].slept_for == point;
    const uint64_t poll_end = DN_MIN(deadline, now + (polled ? 0 : poll_nanoseconds(device)));
    for (unsigned turn = 0; now < poll_end; turn++, now = dn_clock_now()) {
        uint64_t reached;
        DN_TRY(poll_lane(backend, lane, &reached));
        if (reached >= point)
            return DUNNAGE_OK;
        dn_thread_relax(turn);
    }

    if (now < deadline)
        device->lanes[lane].slept_for = point;
    const VkSemaphoreWaitInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                      .semaphoreCount = 1,
                                      .pSemaphores = &device->lanes[lane].timeline,
                                      .pValues = &point};
    const uint64_t timeout = deadline == DN_NEVER ? UINT64_MAX : deadline - DN_MIN(now, deadline);
    const VkResult result = device->vk.vkWaitSemaphores(device->handle, &info, timeout);
    return result == VK_TIMEOUT ? DUNNAGE_TIMEOUT : dn_vk_check(result, "wait for the work");
}

static void halt(dn_backend *backend)
{
    const dn_vk_device *device = dn_vk_device_of(backend);
    dn_vk_lock_queue(device);
    for (int lane = 0; lane < DN_LANE_COUNT; lane++)
        (void)device->vk.vkQueueWaitIdle(device->lanes[lane].queue);
    dn_vk_unlock_queue(device);
}

void dn_vk_close(dn_backend *backend)
{
    dn_vk_device *device = dn_vk_device_of(backend);
    if (device->handle) {
        /* Mesa's queue thread still touches a submission's semaphores just after it signals. */
        halt(backend);
        dn_vk_spare_batches_destroy(device);
        dn_vk_pipelines_destroy(device);
        dn_vk_memory_destroy(backend);
        for (int lane = 0; lane < DN_LANE_COUNT; lane++)
            device->vk.vkDestroySemaphore(device->handle, device->lanes[lane].timeline, NULL);
    }
    if (device->handle && !device->adopted)
        device->vk.vkDestroyDevice(device->handle, NULL);
    if (device->instance.handle && !device->adopted)
        device->instance.vkDestroyInstance(device->instance.handle, NULL);
    free(device);
}

static const dn_backend_calls calls = {
    .close = dn_vk_close,
    .halt = halt,
    .prepare_works = dn_vk_prepare_works,
    .prepare_pair = dn_vk_prepare_pair,
    .compile = dn_vk_compile,
    .prepare_copy = dn_vk_prepare_copy,
    .prepare_acquire = dn_vk_prepare_acquire,
    .prepare_replay = dn_vk_prepare_replay,
    .kernel_create = dn_vk_kernel_create,
    .prepare_launch = dn_vk_prepare_launch,
    .image_create = dn_vk_image_create,
    .prepare_image = dn_vk_prepare_image,
    .batch_create = dn_vk_batch_create,
    .batch_destroy = dn_vk_batch_destroy,
    .batch_record = dn_vk_batch_record,
    .batch_read_times = dn_vk_batch_read_times,
    .submit = dn_vk_submit,
    .poll = poll_lane,
    .wait = wait_lane,
};

static dunnage_status start(dn_vk_device *device, const dunnage_device_options *options)
{
    const VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                            .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    const VkSemaphoreCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO,
                                        .pNext = &type};
    for (int lane = 0; lane < DN_LANE_COUNT; lane++) {
        VkSemaphore timeline;
        DN_TRY(dn_vk_check(device->vk.vkCreateSemaphore(device->handle, &info, NULL, &timeline),
                           "create a semaphore"));
        device->lanes[lane].timeline = timeline;
    }

    dn_backend *backend = &device->base;
    DN_TRY(dn_vk_memory_create(backend, options));
    const dunnage_device_profile *table = &backend->memory->table;
    snprintf(backend->info.name, sizeof backend->info.name, "%s", table->name);
    backend->info.kind = table->kind;
    backend->transfer_lanes = table->dedicated_transfer_queue;
    device->submission_cost = device->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
                                  ? DISCRETE_SUBMISSION_COST
                                  : INTEGRATED_SUBMISSION_COST;
    return dn_vk_pipelines_create(device, !options->no_pipeline_cache);
}

dunnage_status dn_vk_start(dn_vk_device *device, const dn_vk_survey *survey,
                           const dunnage_device_options *options, dn_backend **backend)
{
    device->base.type = &dn_vk_type;
    device->base.limits = &device->limits;
    device->base.calls = &calls;
    device->base.info = survey->info;
    device->properties = survey->properties;
    device->largest_block = survey->largest_block;
    device->extensions = survey->extensions;
    device->features = survey->features;
    device->limits = survey->limits;
    if (options->no_tensor_cores) {
        device->limits.cooperation = (dn_vk_cooperation){0};
        device->base.info.tensor_cores = false;
    }
    const dunnage_status status = start(device, options);
    if (status)
        dn_vk_close(&device->base);
    else
        *backend = &device->base;
    return status;
}
