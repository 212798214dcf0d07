/* An open Vulkan device, as the parts of the backend share it. */
#ifndef DN_BACKEND_VULKAN_DEVICE_H
#define DN_BACKEND_VULKAN_DEVICE_H

#include "backend/backend.h"
#include "backend/vulkan/cooperative.h"
#include "backend/vulkan/kernels/kernels.h"
#include "base/thread.h"

#include <volk.h>

#define DN_VK_INSTANCE_CALLS(X)                                                                    \
    X(vkCreateDevice)                                                                              \
    X(vkDestroyInstance)                                                                           \
    X(vkEnumerateDeviceExtensionProperties)                                                        \
    X(vkEnumeratePhysicalDevices)                                                                  \
    X(vkGetDeviceProcAddr)                                                                         \
    X(vkGetPhysicalDeviceExternalBufferProperties)                                                 \
    X(vkGetPhysicalDeviceFeatures2)                                                                \
    X(vkGetPhysicalDeviceFormatProperties)                                                         \
    X(vkGetPhysicalDeviceMemoryProperties)                                                         \
    X(vkGetPhysicalDeviceMemoryProperties2)                                                        \
    X(vkGetPhysicalDeviceProperties)                                                               \
    X(vkGetPhysicalDeviceProperties2)                                                              \
    X(vkGetPhysicalDeviceQueueFamilyProperties)

/* volk has tables for devices only, and a process may hold several instances. */
typedef struct dn_vk_instance {
    VkInstance handle;
    PFN_vkGetInstanceProcAddr find;
#define DN_VK_DECLARE(name) PFN_##name name;
    DN_VK_INSTANCE_CALLS(DN_VK_DECLARE)
#undef DN_VK_DECLARE
} dn_vk_instance;

/* The optional extensions that are enabled. */
typedef struct dn_vk_extensions {
    bool memory_budget;
    bool external_memory_host;
    bool external_memory_fd;
    bool calibrated_timestamps;
    bool subgroup_size_control, cooperative_matrix, shader_bfloat16;
    bool portability_subset; /* Must be enabled where it is offered. It takes only from graphics. */
} dn_vk_extensions;

/* dn_vk_features_link chains them, from `core` on. */
typedef struct dn_vk_features {
    VkPhysicalDeviceFeatures2 core;
    VkPhysicalDeviceVulkan11Features v11;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceSubgroupSizeControlFeatures subgroups;
    dn_vk_cooperative_features cooperative;
    dn_vk_bfloat16_features bfloat16;
} dn_vk_features;

/* Lanes may share a queue, but never a timeline. */
typedef struct dn_vk_lane {
    VkQueue queue;
    uint32_t family;
    uint32_t timestamp_bits;
    VkSemaphore timeline;
    _Atomic uint64_t slept_for; /* The last point whose wait outlasted its polling. */
} dn_vk_lane;

typedef struct dn_vk_device {
    dn_backend base;

    dn_vk_instance instance;
    VkPhysicalDevice physical;
    VkDevice handle;
    struct VolkDeviceTable vk;
    bool adopted; /* The instance, the device and the queue are the application's. */

    /* The real device's. Where `base.memory->table` has a limit, that one holds. */
    VkPhysicalDeviceProperties properties;
    uint64_t largest_block; /* A block is both an allocation and a buffer, and each has a limit. */
    dn_vk_extensions extensions;
    dn_vk_features features; /* Those that are enabled. Their links mean nothing. */
    dn_vk_limits limits;

    uint32_t family_count;
    uint32_t families[2];          /* Compute, then the dedicated transfer family if it is used. */
    bool dedicated_transfer_queue; /* The real device has one, and it is used. */
    dn_vk_lane lanes[DN_LANE_COUNT];

    /* Around each use of a queue that the application shares. */
    void (*lock_queue)(void *context), (*unlock_queue)(void *context);
    void *lock_context;

    struct dn_vk_pipelines *pipelines;
    /* Of released recordings, since a new one's pool and memory cost the driver more than filling
     * it. */
    _Atomic(struct dn_vk_batch *) spare_batches[16];
    uint64_t submission_cost;        /* The most, by dn_job_cost, that one submission may take. */
    uint64_t known_tick, known_time; /* One moment on the device's clock and on the host's. */
} dn_vk_device;

static inline dn_vk_device *dn_vk_device_of(const dn_backend *backend)
{
    return (dn_vk_device *)backend;
}

static inline void dn_vk_lock_queue(const dn_vk_device *device)
{
    if (device->lock_queue)
        device->lock_queue(device->lock_context);
}

static inline void dn_vk_unlock_queue(const dn_vk_device *device)
{
    if (device->unlock_queue)
        device->unlock_queue(device->lock_context);
}

/* Of a device in any state between calloc and running. */
void dn_vk_close(dn_backend *backend);

/* Turns a result into a status, with a message that says what was being done: "create a buffer". */
dunnage_status dn_vk_check(VkResult result, const char *action);

#endif
