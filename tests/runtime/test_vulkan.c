/* dunnage/vulkan.h. An adopted device is made from the handles of one that the library opened. */
#include "support/bytes.h"
#include "support/tensor_cores.h"

#include "backend/vulkan/device.h"
#include "runtime/device/device.h"

#include <dunnage/vulkan.h>

static const dn_vk_device *vulkan_of(const test_device *on)
{
    dunnage_vulkan_handles handles = {.struct_size = sizeof handles};
    if (table_of(on).kind == DUNNAGE_DEVICE_CPU) {
        assert_fails(dunnage_vulkan_get_handles(on->device, &handles), DUNNAGE_INVALID_ARGUMENT,
                     "expected a Vulkan device");
        skip();
    }
    return dn_vk_device_of(on->device->backend);
}

static dunnage_vulkan_location location_of(const dunnage_tensor *tensor)
{
    dunnage_vulkan_location location = {.struct_size = sizeof location};
    assert_ok(dunnage_vulkan_locate(tensor, &location));
    return location;
}

static void a_wrapped_buffer_is_ordered_with_the_tensor_that_it_came_from(void **state)
{
    const test_device *on = *state;
    vulkan_of(on);
    dunnage_tensor *x = vector_from(on->queue, 8, 0), *part = vector_part(x, 3, 6), *wrapped;
    const dunnage_vulkan_location whole = location_of(x), at = location_of(part);
    assert_true(at.buffer == whole.buffer && at.offset == whole.offset + 12 &&
                at.address == whole.address + 12);
    const uint64_t size = whole.offset + 32;
    assert_fails(dunnage_vulkan_wrap_buffer(on->device, at.buffer, size, at.offset, DUNNAGE_INT32,
                                            DUNNAGE_LIST(6), &wrapped),
                 DUNNAGE_INVALID_ARGUMENT, "24 bytes at offset");
    assert_fails(dunnage_vulkan_wrap_buffer(on->device, at.buffer, size, at.offset, DUNNAGE_INT64,
                                            DUNNAGE_LIST(1), &wrapped),
                 DUNNAGE_INVALID_ARGUMENT, "expected a multiple of 8");
    assert_ok(dunnage_vulkan_wrap_buffer(on->device, at.buffer, size, at.offset, DUNNAGE_INT32,
                                         DUNNAGE_LIST(3), &wrapped));
    assert_int_equal(location_of(wrapped).address, at.address);

    vector_fill(on->queue, x, 4, 5, 40);
    assert_vector(on->queue, wrapped, 3, 40, 5);
    assert_ok(dunnage_tensor_write(on->queue, wrapped, (int32_t[]){7, 8, 9}, 12));
    assert_ok(dunnage_op_binary(on->queue, DUNNAGE_ADD, wrapped, part, &wrapped));
    dunnage_event *event = last_event(on->queue);
    RELEASE(wrapped);
    assert_ok(dunnage_event_wait(event, 0));
    assert_vector(on->queue, x, 0, 1, 2, 14, 16, 18, 6, 7);
    dunnage_event_release(event);
    RELEASE(x, part);
}

static void work_waits_for_a_semaphore_and_signals_it(void **state)
{
    const test_device *on = *state;
    const dn_vk_device *device = vulkan_of(on);
    const VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                            .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    const VkSemaphoreCreateInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type, 0};
    VkSemaphore timeline;
    assert_int_equal(device->vk.vkCreateSemaphore(device->handle, &info, NULL, &timeline), 0);
    dunnage_queue *queue = out_of_order_queue(on->device);
    dunnage_tensor *x = vector_from(queue, 2, 0);
    vector_fill(queue, x, 0, 1, 5);
    dunnage_event *before = last_event(queue);
    assert_ok(dunnage_vulkan_wait(queue, timeline, 3));
    vector_fill(queue, x, 1, 2, 6);
    dunnage_event *after = last_event(queue);
    assert_ok(dunnage_vulkan_signal(queue, timeline, 4));

    assert_ok(dunnage_event_wait(before, DUNNAGE_FOREVER));
    assert_fails(dunnage_event_wait(after, 20000000), DUNNAGE_TIMEOUT, "not done");
    const VkSemaphoreSignalInfo go = {VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, NULL, timeline, 3};
    assert_int_equal(device->vk.vkSignalSemaphore(device->handle, &go), 0);
    const VkSemaphoreWaitInfo done = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                      .semaphoreCount = 1,
                                      .pSemaphores = &timeline,
                                      .pValues = &(uint64_t){4}};
    assert_int_equal(device->vk.vkWaitSemaphores(device->handle, &done, UINT64_MAX), 0);
    assert_vector(queue, x, 5, 6);
    assert_fails(dunnage_vulkan_signal(queue, timeline, 0), DUNNAGE_INVALID_ARGUMENT, "value is 0");

    assert_ok(dunnage_queue_finish(queue));
    device->vk.vkDestroySemaphore(device->handle, timeline, NULL);
    dunnage_event_release(before);
    dunnage_event_release(after);
    RELEASE(x);
    dunnage_queue_release(queue);
}

static void lock(void *counts)
{
    ((int *)counts)[0]++;
}

static void unlock(void *counts)
{
    ((int *)counts)[1]++;
}

static void an_adopted_device_takes_the_lock_and_leaves_the_handles(void **state)
{
    const test_device *on = *state;
    vulkan_of(on);
    int counts[2] = {0};
    dunnage_vulkan_handles handles = {.struct_size = sizeof handles};
    assert_ok(dunnage_vulkan_get_handles(on->device, &handles));
    handles.lock_queue = lock;
    handles.unlock_queue = unlock;
    handles.lock_context = counts;
    VkPhysicalDeviceVulkan12Features vulkan12 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
    VkPhysicalDeviceVulkan11Features vulkan11 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, .pNext = &vulkan12};
    const VkDeviceCreateInfo created = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                        .pNext = &vulkan11};
    test_device adopted = {0};
    assert_fails(dunnage_vulkan_adopt(&handles, &created, NULL, &adopted.device),
                 DUNNAGE_INVALID_ARGUMENT, "created without bufferDeviceAddress");
    assert_fails(dunnage_vulkan_adopt(NULL, &created, NULL, &adopted.device),
                 DUNNAGE_INVALID_ARGUMENT, "must all be set");
    dunnage_vulkan_require_features(&vulkan11, &vulkan12);
    assert_ok(dunnage_vulkan_adopt(&handles, &created, NULL, &adopted.device));
    assert_false(vulkan_of(&adopted)->limits.float64);
    assert_false(vulkan_of(&adopted)->extensions.external_memory_host);

    assert_ok(dunnage_queue_create(adopted.device, NULL, &adopted.queue));
    dunnage_tensor *x = vector_from(adopted.queue, 2, 0);
    vector_fill(adopted.queue, x, 0, 1, 9);
    assert_vector(adopted.queue, x, 9, 1);
    assert_true(counts[0] > 0 && counts[0] == counts[1]);
    assert_int_equal(counts[0], counters_of(adopted.device).submissions);
    RELEASE(x);
    close_test_device(&adopted);

    x = vector_from(on->queue, 2, 0);
    vector_fill(on->queue, x, 1, 2, 4);
    assert_vector(on->queue, x, 0, 4);
    RELEASE(x);
}

static bool adopts_with_tensor_cores(const dunnage_vulkan_handles *handles,
                                     const VkDeviceCreateInfo *created)
{
    dunnage_device *device;
    dunnage_device_info info = {.struct_size = sizeof info};
    assert_ok(dunnage_vulkan_adopt(handles, created, NULL, &device));
    assert_ok(dunnage_device_describe(device, &info));
    dunnage_device_release(device);
    return info.tensor_cores;
}

static void an_adopted_device_has_the_tensor_cores_that_it_enabled(void **state)
{
    const test_device *on = *state;
    vulkan_of(on);
    dunnage_vulkan_handles handles = {.struct_size = sizeof handles};
    assert_ok(dunnage_vulkan_get_handles(on->device, &handles));
    dn_vk_cooperative_features matrices = {.sType = DN_VK_COOPERATIVE_FEATURES};
    VkPhysicalDeviceVulkan13Features vulkan13 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, .pNext = &matrices};
    VkPhysicalDeviceVulkan12Features vulkan12 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .pNext = &vulkan13};
    VkPhysicalDeviceVulkan11Features vulkan11 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, .pNext = &vulkan12};
    dunnage_vulkan_require_features(&vulkan11, &vulkan12);
    VkDeviceCreateInfo created = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                  .pNext = &vulkan11,
                                  .enabledExtensionCount = 1,
                                  .ppEnabledExtensionNames =
                                      (const char *[]){DN_VK_COOPERATIVE_EXTENSION}};
    assert_false(adopts_with_tensor_cores(&handles, &created));

    assert_fails(dunnage_vulkan_request_tensor_cores(&handles, NULL), DUNNAGE_INVALID_ARGUMENT,
                 "features is NULL");
    assert_fails(dunnage_vulkan_request_tensor_cores(NULL, &vulkan11), DUNNAGE_INVALID_ARGUMENT,
                 "must both be set");
    assert_ok(dunnage_vulkan_request_tensor_cores(&handles, &vulkan11));
    assert_int_equal(matrices.cooperativeMatrix, has_tensor_cores(on));
    assert_int_equal(adopts_with_tensor_cores(&handles, &created), has_tensor_cores(on));
    created.enabledExtensionCount = 0;
    assert_false(adopts_with_tensor_cores(&handles, &created));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrapped_buffer_is_ordered_with_the_tensor_that_it_came_from),
        cmocka_unit_test(work_waits_for_a_semaphore_and_signals_it),
        cmocka_unit_test(an_adopted_device_takes_the_lock_and_leaves_the_handles),
        cmocka_unit_test(an_adopted_device_has_the_tensor_cores_that_it_enabled),
    };
    return RUN_ON_DEVICES(tests);
}
