/* Stands in for libvulkan.so.1. Pipelines go to the real driver, but memory is the host's, commands
 * are dropped, and a submission ends at once. So a driver with no hardware still compiles shaders.
 * LOADER is the real loader's path. */
#define VK_NO_PROTOTYPES
#include <vulkan/vulkan.h>

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define HEAP_BYTES ((VkDeviceSize)4 << 30)

static PFN_vkGetDeviceProcAddr real_device_function;

/* ---- Memory: a card's, with no window ---- */

static void get_memory(VkPhysicalDevice, VkPhysicalDeviceMemoryProperties *memory)
{
    enum {
        HOST = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT |
               VK_MEMORY_PROPERTY_HOST_CACHED_BIT
    };
    *memory = (VkPhysicalDeviceMemoryProperties){
        .memoryTypeCount = 2,
        .memoryTypes = {{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0}, {HOST, 1}},
        .memoryHeapCount = 2,
        .memoryHeaps = {{HEAP_BYTES, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}, {HEAP_BYTES, 0}}};
}

static void get_memory_and_budget(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties2 *all)
{
    get_memory(device, &all->memoryProperties);
    VkPhysicalDeviceMemoryBudgetPropertiesEXT *budget = all->pNext;
    for (int heap = 0; budget && heap < 2; heap++)
        budget->heapBudget[heap] = HEAP_BYTES;
}

static void get_requirements(VkDevice, VkBuffer, VkMemoryRequirements *needs)
{
    *needs = (VkMemoryRequirements){.size = 256, .alignment = 256, .memoryTypeBits = 3};
}

static VkResult allocate(VkDevice, const VkMemoryAllocateInfo *info, const VkAllocationCallbacks *,
                         VkDeviceMemory *memory)
{
    *memory = calloc(1, info->allocationSize);
    return *memory ? VK_SUCCESS : VK_ERROR_OUT_OF_HOST_MEMORY;
}

static VkResult map(VkDevice, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize,
                    VkMemoryMapFlags, void **pointer)
{
    *pointer = (char *)memory + offset;
    return VK_SUCCESS;
}

static VkDeviceAddress next_address(VkDevice, const VkBufferDeviceAddressInfo *)
{
    static _Atomic VkDeviceAddress last;
    return last += HEAP_BYTES;
}

/* ---- Queues: a semaphore is its value ---- */

static VkResult create_semaphore(VkDevice, const VkSemaphoreCreateInfo *,
                                 const VkAllocationCallbacks *, VkSemaphore *semaphore)
{
    *semaphore = calloc(1, sizeof(_Atomic uint64_t));
    return *semaphore ? VK_SUCCESS : VK_ERROR_OUT_OF_HOST_MEMORY;
}

static VkResult read_semaphore(VkDevice, VkSemaphore semaphore, uint64_t *value)
{
    *value = atomic_load((_Atomic uint64_t *)semaphore);
    return VK_SUCCESS;
}

static VkResult submit(VkQueue, uint32_t count, const VkSubmitInfo *infos, VkFence)
{
    for (const VkSubmitInfo *info = infos; info < infos + count; info++) {
        const VkTimelineSemaphoreSubmitInfo *timeline = info->pNext;
        for (uint32_t i = 0; i < info->signalSemaphoreCount; i++)
            atomic_store((_Atomic uint64_t *)info->pSignalSemaphores[i],
                         timeline->pSignalSemaphoreValues[i]);
    }
    return VK_SUCCESS;
}

static VkResult allocate_commands(VkDevice, const VkCommandBufferAllocateInfo *info,
                                  VkCommandBuffer *buffers)
{
    static char unused;
    for (uint32_t i = 0; i < info->commandBufferCount; i++)
        buffers[i] = (VkCommandBuffer)&unused;
    return VK_SUCCESS;
}

static void release(VkDevice, void *handle, const VkAllocationCallbacks *)
{
    free(handle);
}

static VkResult do_nothing(void)
{
    return VK_SUCCESS;
}

/* ---- Finding functions ---- */

static PFN_vkVoidFunction device_function(VkDevice device, const char *name);

static const struct {
    const char *name;
    void *function;
} replacements[] = {
    {"vkGetDeviceProcAddr", device_function},
    {"vkGetPhysicalDeviceMemoryProperties", get_memory},
    {"vkGetPhysicalDeviceMemoryProperties2", get_memory_and_budget},
    {"vkGetBufferMemoryRequirements", get_requirements},
    {"vkAllocateMemory", allocate},
    {"vkFreeMemory", release},
    {"vkMapMemory", map},
    {"vkBindBufferMemory", do_nothing},
    {"vkGetBufferDeviceAddress", next_address},
    {"vkUpdateDescriptorSets", do_nothing},
    {"vkCreateSemaphore", create_semaphore},
    {"vkDestroySemaphore", release},
    {"vkGetSemaphoreCounterValue", read_semaphore},
    {"vkWaitSemaphores", do_nothing},
    {"vkQueueSubmit", submit},
    {"vkQueueWaitIdle", do_nothing},
    {"vkAllocateCommandBuffers", allocate_commands},
    {"vkFreeCommandBuffers", do_nothing},
    {"vkBeginCommandBuffer", do_nothing},
    {"vkEndCommandBuffer", do_nothing},
    {"vkResetCommandPool", do_nothing},
};

static PFN_vkVoidFunction replace(const char *name, PFN_vkVoidFunction real)
{
    for (size_t i = 0; i < sizeof replacements / sizeof replacements[0]; i++) {
        if (strcmp(name, replacements[i].name) == 0)
            return replacements[i].function;
    }
    return strncmp(name, "vkCmd", 5) == 0 ? (PFN_vkVoidFunction)do_nothing : real;
}

static PFN_vkVoidFunction device_function(VkDevice device, const char *name)
{
    return replace(name, real_device_function(device, name));
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name)
{
    void *loader = dlopen(LOADER, RTLD_NOW);
    real_device_function = dlsym(loader, "vkGetDeviceProcAddr");
    const PFN_vkGetInstanceProcAddr real = dlsym(loader, "vkGetInstanceProcAddr");
    return replace(name, real(instance, name));
}
