/* Working inside a Vulkan application: its device, its buffers and its semaphores. This is the only
 * header that needs Vulkan's. Threads may make all of these calls at once. */
#ifndef DUNNAGE_VULKAN_H
#define DUNNAGE_VULKAN_H

#include <dunnage/device.h>

#include <vulkan/vulkan_core.h>

/* Sets the features that Dunnage needs, and leaves the others. With them, and Vulkan 1.2 or later
 * asked of the instance, a device can be adopted. shaderFloat64 adds arithmetic in float64. */
DUNNAGE_API void dunnage_vulkan_require_features(VkPhysicalDeviceVulkan11Features *vulkan11,
                                                 VkPhysicalDeviceVulkan12Features *vulkan12);

/* Device extensions that Dunnage uses if they are enabled, one by one; NULL past the last. */
DUNNAGE_API const char *dunnage_vulkan_optional_extension(size_t index);

typedef struct dunnage_vulkan_handles {
    size_t struct_size;
    VkInstance instance;
    VkPhysicalDevice physical_device;
    VkDevice device;
    uint32_t queue_family; /* One that can compute; without graphics, it may be faster. */
    VkQueue queue;
    PFN_vkGetInstanceProcAddr get_instance_proc_addr; /* Default: the system's loader's. */
    /* Called around each use of the queue, from any thread, if the application uses it too. Do not
     * call Dunnage while holding that lock. */
    void (*lock_queue)(void *context);
    void (*unlock_queue)(void *context);
    void *lock_context;
} dunnage_vulkan_handles;

/* If the physical device has tensor cores, sets the features that Dunnage needs for them, in a
 * chain of structs for vkCreateDevice, and leaves the others. The chain should hold those of
 * Vulkan 1.2, of Vulkan 1.3 or VK_EXT_subgroup_size_control, of VK_KHR_cooperative_matrix and, for
 * bfloat16, of VK_KHR_shader_bfloat16. The handles need no device or queue yet. */
DUNNAGE_API dunnage_status
dunnage_vulkan_request_tensor_cores(const dunnage_vulkan_handles *handles, void *features);

/* Opens a device on the application's own, which must outlive it and all that holds it. `created`
 * is what was passed to vkCreateDevice, and is read only now. Closing it waits until the queue is
 * idle. */
DUNNAGE_API dunnage_status dunnage_vulkan_adopt(const dunnage_vulkan_handles *handles,
                                                const VkDeviceCreateInfo *created,
                                                const dunnage_device_options *options,
                                                dunnage_device **device);

/* The handles of any Vulkan device. Only an adopted one's queue may be used by the application. */
DUNNAGE_API dunnage_status dunnage_vulkan_get_handles(const dunnage_device *device,
                                                      dunnage_vulkan_handles *handles);

/* What a buffer needs in order to be wrapped. Its memory needs the flag for device addresses. */
#define DUNNAGE_VULKAN_BUFFER_USAGE                                                                \
    (VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |              \
     VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |                       \
     VK_BUFFER_USAGE_TRANSFER_DST_BIT)

/* A contiguous tensor at a byte offset, a multiple of its element's size, in a buffer of `size`
 * bytes. Only the compute queue touches it, and commands on tensors that share its bytes are
 * ordered. The buffer must live until the last view is released, which blocks until queued work is
 * done with it. */
DUNNAGE_API dunnage_status dunnage_vulkan_wrap_buffer(dunnage_device *device, VkBuffer buffer,
                                                      uint64_t size, uint64_t offset,
                                                      dunnage_dtype dtype, int rank,
                                                      const int64_t *shape,
                                                      dunnage_tensor **tensor);

/* Where coordinate zero lies. It is valid while the tensor is. */
typedef struct dunnage_vulkan_location {
    size_t struct_size;
    VkBuffer buffer; /* Other tensors may share it. */
    uint64_t offset;
    VkDeviceAddress address;
} dunnage_vulkan_location;

/* For a tensor with elements, in one place. Queues know nothing of what the application does there:
 * order that with the semaphores below, and keep the tensor until it is done. */
DUNNAGE_API dunnage_status dunnage_vulkan_locate(const dunnage_tensor *tensor,
                                                 dunnage_vulkan_location *location);

/* The queue's later commands wait, on the device, until a timeline semaphore reaches `value`. So
 * may later commands of the device's other queues. As in any Vulkan queue, a signal from the same
 * VkQueue must have been submitted before. The semaphore must live until the command is done. */
DUNNAGE_API dunnage_status dunnage_vulkan_wait(dunnage_queue *queue, VkSemaphore timeline,
                                               uint64_t value);

/* Signals it after the queue's earlier commands. The signal is submitted when this returns, unless
 * a host task or an accessor holds those back. */
DUNNAGE_API dunnage_status dunnage_vulkan_signal(dunnage_queue *queue, VkSemaphore timeline,
                                                 uint64_t value);

#endif
