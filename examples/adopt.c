/* Dunnage inside a Vulkan application: on its device, in its buffer, and ordered by its semaphore.
 */
#include "check.h"

#include <dunnage/vulkan.h>

enum { COUNT = 4, BYTES = COUNT * sizeof(int32_t) };

typedef struct application {
    dunnage_vulkan_handles handles;
    VkBuffer buffer;
    VkDeviceMemory memory;
    int32_t *mapped;
    VkSemaphore timeline;
} application;

static void check_vulkan(VkResult result)
{
    if (result < 0) {
        fprintf(stderr, "Vulkan failed with %d\n", result);
        exit(1);
    }
}

/* Takes the first device and its first queue family, which can compute on most. */
static dunnage_device *create_and_adopt(dunnage_vulkan_handles *handles)
{
    const VkApplicationInfo about = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo instance = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                           .pApplicationInfo = &about};
    check_vulkan(vkCreateInstance(&instance, NULL, &handles->instance));
    check_vulkan(
        vkEnumeratePhysicalDevices(handles->instance, &(uint32_t){1}, &handles->physical_device));

    VkPhysicalDeviceVulkan12Features vulkan12 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
    VkPhysicalDeviceVulkan11Features vulkan11 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, .pNext = &vulkan12};
    dunnage_vulkan_require_features(&vulkan11, &vulkan12);
    const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueCount = 1,
                                           .pQueuePriorities = &(float){1}};
    const VkDeviceCreateInfo created = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                        .pNext = &vulkan11,
                                        .queueCreateInfoCount = 1,
                                        .pQueueCreateInfos = &queue};
    check_vulkan(vkCreateDevice(handles->physical_device, &created, NULL, &handles->device));
    vkGetDeviceQueue(handles->device, 0, 0, &handles->queue);

    dunnage_device *device;
    check(dunnage_vulkan_adopt(handles, &created, NULL, &device));
    return device;
}

static void create_buffer_and_semaphore(application *app)
{
    VkDevice device = app->handles.device;
    const VkBufferCreateInfo buffer = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                       .size = BYTES,
                                       .usage = DUNNAGE_VULKAN_BUFFER_USAGE};
    check_vulkan(vkCreateBuffer(device, &buffer, NULL, &app->buffer));
    VkMemoryRequirements needs;
    VkPhysicalDeviceMemoryProperties table;
    vkGetBufferMemoryRequirements(device, app->buffer, &needs);
    vkGetPhysicalDeviceMemoryProperties(app->handles.physical_device, &table);
    uint32_t type = 0; /* Vulkan promises a coherent type that suits the buffer. */
    while (!(needs.memoryTypeBits >> type & 1) ||
           !(table.memoryTypes[type].propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT))
        type++;
    const VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                             .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo memory = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size,
                                         type};
    check_vulkan(vkAllocateMemory(device, &memory, NULL, &app->memory));
    check_vulkan(vkBindBufferMemory(device, app->buffer, app->memory, 0));
    check_vulkan(vkMapMemory(device, app->memory, 0, BYTES, 0, (void **)&app->mapped));

    const VkSemaphoreTypeCreateInfo timeline = {.sType =
                                                    VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                                .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    const VkSemaphoreCreateInfo semaphore = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &timeline, 0};
    check_vulkan(vkCreateSemaphore(device, &semaphore, NULL, &app->timeline));
}

int main(void)
{
    application app = {.handles = {.struct_size = sizeof app.handles}};
    dunnage_device *device = create_and_adopt(&app.handles);
    create_buffer_and_semaphore(&app);
    for (int i = 0; i < COUNT; i++)
        app.mapped[i] = i + 1;

    dunnage_queue *queue;
    dunnage_tensor *x;
    check(dunnage_queue_create(device, NULL, &queue));
    check(dunnage_vulkan_wrap_buffer(device, app.buffer, BYTES, 0, DUNNAGE_INT32,
                                     DUNNAGE_LIST(COUNT), &x));
    check(dunnage_op_binary(queue, DUNNAGE_MULTIPLY, x, x, &x));
    check(dunnage_vulkan_signal(queue, app.timeline, 1));

    /* The application's own submissions could wait for that just as well. */
    const VkSemaphoreWaitInfo done = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                      .semaphoreCount = 1,
                                      .pSemaphores = &app.timeline,
                                      .pValues = &(uint64_t){1}};
    check_vulkan(vkWaitSemaphores(app.handles.device, &done, UINT64_MAX));
    printf("%d %d %d %d\n", app.mapped[0], app.mapped[1], app.mapped[2], app.mapped[3]);
    const bool right = app.mapped[3] == 16;

    dunnage_tensor_release(x);
    dunnage_queue_release(queue);
    dunnage_device_release(device);
    vkDestroySemaphore(app.handles.device, app.timeline, NULL);
    vkDestroyBuffer(app.handles.device, app.buffer, NULL);
    vkFreeMemory(app.handles.device, app.memory, NULL);
    vkDestroyDevice(app.handles.device, NULL);
    vkDestroyInstance(app.handles.instance, NULL);
    return !right;
}
