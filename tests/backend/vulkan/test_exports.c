/* Exported memory: what a Vulkan importer is told, and who owns the memory when. */
#include "support/bytes.h"

#include "backend/vulkan/device.h"
#include "runtime/device/device.h"

#include <dunnage/vulkan.h>

#include <string.h>

#define FILE_HANDLE VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT

static dunnage_tensor *exportable_vector(const test_device *on, int64_t count)
{
    dunnage_tensor *tensor;
    const dunnage_status status =
        dunnage_tensor_create(on->device, DUNNAGE_INT32, DUNNAGE_LIST(count),
                              DUNNAGE_OPTIONS(dunnage_tensor_options, .exportable = true), &tensor);
    if (status) {
        assert_fails(status, DUNNAGE_UNSUPPORTED, "cannot export");
        skip();
    }
    return tensor;
}

static void assert_same_driver(const dn_vk_device *device, const dunnage_export *handle)
{
    VkPhysicalDeviceIDProperties ids = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
    VkPhysicalDeviceProperties2 properties = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &ids};
    device->instance.vkGetPhysicalDeviceProperties2(device->physical, &properties);
    assert_memory_equal(handle->device_uuid, ids.deviceUUID, VK_UUID_SIZE);
    assert_memory_equal(handle->driver_uuid, ids.driverUUID, VK_UUID_SIZE);
}

static void import(const dn_vk_device *device, const dunnage_export *handle, VkBuffer *buffer,
                   VkDeviceMemory *memory)
{
    const VkExternalMemoryBufferCreateInfo external = {
        VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, NULL, FILE_HANDLE};
    const VkBufferCreateInfo shape = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, &external,
                                      .size = handle->buffer_size,
                                      .usage = DUNNAGE_VULKAN_BUFFER_USAGE};
    assert_int_equal(device->vk.vkCreateBuffer(device->handle, &shape, NULL, buffer), 0);
    const VkMemoryDedicatedAllocateInfo dedicated = {
        VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO, .buffer = *buffer};
    const VkImportMemoryFdInfoKHR file = {VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR,
                                          handle->dedicated ? &dedicated : NULL, FILE_HANDLE,
                                          handle->descriptor};
    const VkMemoryAllocateFlagsInfo flags = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO, &file,
                                             VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT, 0};
    const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags,
                                       handle->allocation_size, handle->memory_type_index};
    assert_int_equal(device->vk.vkAllocateMemory(device->handle, &info, NULL, memory), 0);
    assert_int_equal(device->vk.vkBindBufferMemory(device->handle, *buffer, *memory, 0), 0);
}

static void another_instance_imports_what_is_exported(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *x = exportable_vector(on, 3), *seen;
    vector_fill(on->queue, x, 0, 3, 5);
    assert_ok(dunnage_queue_finish(on->queue));
    dunnage_export handle = {.struct_size = sizeof handle};
    assert_ok(dunnage_tensor_export(x, &handle));

    test_device other = reopen_test_device(on, (dunnage_device_options){0});
    const dn_vk_device *device = dn_vk_device_of(other.device->backend);
    assert_same_driver(device, &handle);
    VkBuffer buffer;
    VkDeviceMemory memory;
    import(device, &handle, &buffer, &memory);
    assert_ok(dunnage_vulkan_wrap_buffer(other.device, buffer, handle.buffer_size, handle.offset,
                                         DUNNAGE_INT32, DUNNAGE_LIST(3), &seen));
    vector_fill(other.queue, seen, 1, 2, 6);
    assert_vector(other.queue, seen, 5, 6, 5);
    assert_vector(on->queue, x, 5, 6, 5);

    RELEASE(x, seen);
    device->vk.vkDestroyBuffer(device->handle, buffer, NULL);
    device->vk.vkFreeMemory(device->handle, memory, NULL);
    close_test_device(&other);
}

static struct VolkDeviceTable real;
static char events[64]; /* Acquire, Release, Dispatch, Copy, End of a command buffer. */

static void note(char event)
{
    if (strlen(events) < sizeof events - 1)
        events[strlen(events)] = event;
}

static void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z)
{
    note('D');
    real.vkCmdDispatch(commands, x, y, z);
}

static void copy(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
                 const VkBufferCopy *regions)
{
    note('C');
    real.vkCmdCopyBuffer(commands, from, to, count, regions);
}

static VkResult end(VkCommandBuffer commands)
{
    note('E');
    return real.vkEndCommandBuffer(commands);
}

static void barrier(VkCommandBuffer commands, VkPipelineStageFlags from, VkPipelineStageFlags to,
                    VkDependencyFlags flags, uint32_t count, const VkMemoryBarrier *memory,
                    uint32_t buffer_count, const VkBufferMemoryBarrier *buffers,
                    uint32_t image_count, const VkImageMemoryBarrier *images)
{
    if (buffer_count && buffers->srcQueueFamilyIndex == VK_QUEUE_FAMILY_EXTERNAL)
        note('A');
    if (buffer_count && buffers->dstQueueFamilyIndex == VK_QUEUE_FAMILY_EXTERNAL)
        note('R');
    real.vkCmdPipelineBarrier(commands, from, to, flags, count, memory, buffer_count, buffers,
                              image_count, images);
}

static void assert_events(dunnage_queue *queue, const char *expected)
{
    assert_ok(dunnage_queue_finish(queue));
    assert_string_equal(events, expected);
    memset(events, 0, sizeof events);
}

static void replay_doublings(const test_device *on, dunnage_tensor *x, int count)
{
    dunnage_recording *recording;
    assert_ok(dunnage_recording_create(on->device, &recording));
    for (int i = 0; i < count; i++)
        assert_ok(dunnage_op_binary(dunnage_recording_queue(recording), DUNNAGE_ADD, x, x, &x));
    assert_ok(dunnage_recording_finish(recording));
    assert_ok(dunnage_recording_replay(on->queue, recording));
    dunnage_recording_release(recording);
}

static void a_submission_acquires_and_releases_only_what_it_uses(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *x = exportable_vector(on, 2), *large = exportable_vector(on, MIB);
    dunnage_tensor *y = vector_from(on->queue, 2, 0), *plain = vector_from(on->queue, MIB, 0);
    dn_vk_device *device = dn_vk_device_of(on->device->backend);
    const VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                            .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    const VkSemaphoreCreateInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type, 0};
    VkSemaphore timeline;
    assert_int_equal(device->vk.vkCreateSemaphore(device->handle, &info, NULL, &timeline), 0);
    real = device->vk;
    device->vk.vkCmdDispatch = dispatch;
    device->vk.vkCmdCopyBuffer = copy;
    device->vk.vkCmdPipelineBarrier = barrier;
    device->vk.vkEndCommandBuffer = end;

    vector_fill(on->queue, y, 0, 2, 1);
    assert_events(on->queue, "DE");
    vector_fill(on->queue, x, 0, 2, 1);
    assert_ok(dunnage_op_binary(on->queue, DUNNAGE_ADD, x, y, &x));
    assert_events(on->queue, "ADDRE");
    assert_ok(dunnage_queue_transfer(on->queue, plain, large));
    assert_events(on->queue, "ACRE");
    vector_fill(on->queue, x, 0, 1, 3);
    assert_ok(dunnage_vulkan_signal(on->queue, timeline, 1));
    assert_events(on->queue, "ADRE");

    /* A recording holds no transfer. A short one is recorded anew when it is replayed. */
    replay_doublings(on, x, 1);
    assert_events(on->queue, "DEADRE");
    replay_doublings(on, x, 5);
    assert_events(on->queue, "DDDDDEAERE");

    device->vk = real;
    assert_vector(on->queue, x, 3 << 6, 2 << 6);
    device->vk.vkDestroySemaphore(device->handle, timeline, NULL);
    RELEASE(x, large, y, plain);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(another_instance_imports_what_is_exported),
        cmocka_unit_test(a_submission_acquires_and_releases_only_what_it_uses),
    };
    return RUN_ON_PROFILES(tests);
}
