#include "failures/faults.h"

#include "backend/vulkan/instance.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

static atomic_int armed_kind;
static atomic_long countdown = -1, live;
static atomic_bool lost;

void fault_arm(fault_kind kind, long skipped)
{
    lost = false;
    armed_kind = kind;
    countdown = skipped + 1;
}

bool fault_disarm(void)
{
    return atomic_exchange(&countdown, -1) <= 0;
}

long fault_live_objects(void)
{
    return live;
}

static bool strikes(fault_kind kind)
{
    return armed_kind == (int)kind && atomic_fetch_sub(&countdown, 1) == 1;
}

/* ---- The host ---- */

/* The C library also allocates behind the linker's back, so only known pointers count when freed.
 */
enum { MOST_POINTERS = 4096 };
static _Atomic(void *) pointers[MOST_POINTERS];

static bool exchange(void *old, void *new)
{
    for (size_t i = 0; i < MOST_POINTERS; i++) {
        void *expected = old;
        if (pointers[i] == old && atomic_compare_exchange_strong(&pointers[i], &expected, new))
            return true;
    }
    return false;
}

static void *remember(void *pointer)
{
    live += pointer && exchange(NULL, pointer);
    return pointer;
}

static void forget(void *pointer)
{
    live -= pointer && exchange(pointer, NULL);
}

#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

#define OR_NO_MEMORY(call) (strikes(FAULT_HOST) ? (errno = ENOMEM, NULL) : remember(call))

WRAP(void *, malloc, size_t size)
{
    return OR_NO_MEMORY(__real_malloc(size));
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return OR_NO_MEMORY(__real_calloc(count, size));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t size)
{
    return OR_NO_MEMORY(__real_aligned_alloc(alignment, size));
}

WRAP(char *, strdup, const char *text)
{
    return OR_NO_MEMORY(__real_strdup(text));
}

WRAP(char *, strndup, const char *text, size_t most)
{
    return OR_NO_MEMORY(__real_strndup(text, most));
}

WRAP(void *, realloc, void *old, size_t size)
{
    return OR_NO_MEMORY((forget(old), __real_realloc(old, size)));
}

WRAP(void, free, void *pointer)
{
    forget(pointer);
    __real_free(pointer);
}

WRAP(void *, mmap, void *at, size_t size, int protection, int flags, int file, off_t offset)
{
    if (!strikes(FAULT_HOST))
        return __real_mmap(at, size, protection, flags, file, offset);
    errno = ENOMEM;
    return MAP_FAILED;
}

WRAP(dunnage_status, dn_pages_map, uint64_t size, uint8_t **pages)
{
    const dunnage_status status = __real_dn_pages_map(size, pages);
    live += !status;
    return status;
}

WRAP(void, dn_pages_unmap, uint8_t *pages, uint64_t size)
{
    live--;
    __real_dn_pages_unmap(pages, size);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
     void *context)
{
    return strikes(FAULT_HOST) ? EAGAIN : __real_pthread_create(thread, attributes, run, context);
}

/* ---- The driver ---- */

static struct VolkDeviceTable real;

/* Each has a call's name, parameters and arguments. */
#define MAKER(X, name, info_type, handle_type)                                                     \
    X(name,                                                                                        \
      (VkDevice d, const info_type *info, const VkAllocationCallbacks *host,                       \
       handle_type *made), /* NOLINT(bugprone-macro-parentheses) */                                \
      (d, info, host, made))

#define FALLIBLE_CALLS(X)                                                                          \
    MAKER(X, vkCreateCommandPool, VkCommandPoolCreateInfo, VkCommandPool)                          \
    MAKER(X, vkCreateDescriptorPool, VkDescriptorPoolCreateInfo, VkDescriptorPool)                 \
    MAKER(X, vkCreateDescriptorSetLayout, VkDescriptorSetLayoutCreateInfo, VkDescriptorSetLayout)  \
    MAKER(X, vkCreatePipelineCache, VkPipelineCacheCreateInfo, VkPipelineCache)                    \
    MAKER(X, vkCreatePipelineLayout, VkPipelineLayoutCreateInfo, VkPipelineLayout)                 \
    MAKER(X, vkCreateQueryPool, VkQueryPoolCreateInfo, VkQueryPool)                                \
    MAKER(X, vkCreateSemaphore, VkSemaphoreCreateInfo, VkSemaphore)                                \
    MAKER(X, vkCreateShaderModule, VkShaderModuleCreateInfo, VkShaderModule)                       \
    X(vkAllocateCommandBuffers,                                                                    \
      (VkDevice d, const VkCommandBufferAllocateInfo *info, VkCommandBuffer *made),                \
      (d, info, made))                                                                             \
    X(vkAllocateDescriptorSets,                                                                    \
      (VkDevice d, const VkDescriptorSetAllocateInfo *info, VkDescriptorSet *made),                \
      (d, info, made))                                                                             \
    X(vkCreateComputePipelines,                                                                    \
      (VkDevice d, VkPipelineCache cache, uint32_t count, const VkComputePipelineCreateInfo *info, \
       const VkAllocationCallbacks *host, VkPipeline *made),                                       \
      (d, cache, count, info, host, made))                                                         \
    X(vkBindBufferMemory, (VkDevice d, VkBuffer buffer, VkDeviceMemory memory, VkDeviceSize at),   \
      (d, buffer, memory, at))                                                                     \
    X(vkMapMemory,                                                                                 \
      (VkDevice d, VkDeviceMemory memory, VkDeviceSize at, VkDeviceSize size,                      \
       VkMemoryMapFlags flags, void **data),                                                       \
      (d, memory, at, size, flags, data))                                                          \
    X(vkBeginCommandBuffer, (VkCommandBuffer buffer, const VkCommandBufferBeginInfo *info),        \
      (buffer, info))                                                                              \
    X(vkEndCommandBuffer, (VkCommandBuffer buffer), (buffer))

#define DEFINE(name, parameters, arguments)                                                        \
    static VkResult failing_##name parameters                                                      \
    {                                                                                              \
        return strikes(FAULT_DRIVER) ? VK_ERROR_OUT_OF_DEVICE_MEMORY : real.name arguments;        \
    }

FALLIBLE_CALLS(DEFINE)
MAKER(DEFINE, vkCreateBuffer, VkBufferCreateInfo, VkBuffer)
MAKER(DEFINE, vkAllocateMemory, VkMemoryAllocateInfo, VkDeviceMemory)

static VkResult counted(VkResult result)
{
    live += result == VK_SUCCESS;
    return result;
}

static VkResult create_buffer(VkDevice device, const VkBufferCreateInfo *info,
                              const VkAllocationCallbacks *host, VkBuffer *made)
{
    return counted(failing_vkCreateBuffer(device, info, host, made));
}

static VkResult allocate_memory(VkDevice device, const VkMemoryAllocateInfo *info,
                                const VkAllocationCallbacks *host, VkDeviceMemory *made)
{
    return counted(failing_vkAllocateMemory(device, info, host, made));
}

static void destroy_buffer(VkDevice device, VkBuffer buffer, const VkAllocationCallbacks *host)
{
    live -= buffer != VK_NULL_HANDLE;
    real.vkDestroyBuffer(device, buffer, host);
}

static void free_memory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks *host)
{
    live -= memory != VK_NULL_HANDLE;
    real.vkFreeMemory(device, memory, host);
}

static VkDevice current;

static VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence)
{
    /* A lost device runs nothing, so the real one must be at rest too. */
    if (strikes(FAULT_LOSS)) {
        real.vkDeviceWaitIdle(current);
        lost = true;
    }
    if (lost)
        return VK_ERROR_DEVICE_LOST;
    return strikes(FAULT_DRIVER) ? VK_ERROR_OUT_OF_DEVICE_MEMORY
                                 : real.vkQueueSubmit(queue, count, infos, fence);
}

static VkResult wait_for(VkDevice device, const VkSemaphoreWaitInfo *info, uint64_t timeout)
{
    return lost ? VK_ERROR_DEVICE_LOST : real.vkWaitSemaphores(device, info, timeout);
}

static VkResult poll_value(VkDevice device, VkSemaphore semaphore, uint64_t *value)
{
    return lost ? VK_ERROR_DEVICE_LOST : real.vkGetSemaphoreCounterValue(device, semaphore, value);
}

WRAP(void, dn_vk_load_device_table, dn_vk_device *device)
{
    __real_dn_vk_load_device_table(device);
    real = device->vk;
    current = device->handle;
#define INSTALL(name, parameters, arguments) device->vk.name = failing_##name;
    FALLIBLE_CALLS(INSTALL)
    device->vk.vkCreateBuffer = create_buffer;
    device->vk.vkAllocateMemory = allocate_memory;
    device->vk.vkDestroyBuffer = destroy_buffer;
    device->vk.vkFreeMemory = free_memory;
    device->vk.vkQueueSubmit = submit;
    device->vk.vkWaitSemaphores = wait_for;
    device->vk.vkGetSemaphoreCounterValue = poll_value;
}
