/* What reaches the driver: barriers, waits, long work cut up, and what happens when it fails. */
#include "support/bytes.h"
#include "support/gate.h"

#include "backend/vulkan/device.h"
#include "runtime/device/device.h"

#include <stdlib.h>
#include <string.h>

static struct VolkDeviceTable real;
static char events[256]; /* Dispatch, Copy, Barrier, barrier to the Host, Wait, Submit. */
static int submissions_left;
static VkResult failure;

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

static void barrier(VkCommandBuffer commands, VkPipelineStageFlags from, VkPipelineStageFlags to,
                    VkDependencyFlags flags, uint32_t count, const VkMemoryBarrier *memory,
                    uint32_t buffer_count, const VkBufferMemoryBarrier *buffers,
                    uint32_t image_count, const VkImageMemoryBarrier *images)
{
    const VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_MEMORY_WRITE_BIT;
    const VkAccessFlags reads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_MEMORY_READ_BIT;
    if (count == 1 && memory->srcAccessMask & writes && memory->dstAccessMask & writes &&
        memory->dstAccessMask & reads)
        note(memory->dstAccessMask & VK_ACCESS_HOST_READ_BIT ? 'H' : 'B');
    real.vkCmdPipelineBarrier(commands, from, to, flags, count, memory, buffer_count, buffers,
                              image_count, images);
}

static VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence)
{
    if (failure && submissions_left-- <= 0)
        return failure;
    if (infos->waitSemaphoreCount)
        note('W');
    note('S');
    return real.vkQueueSubmit(queue, count, infos, fence);
}

/* So that the scheduler never learns by itself that a lane has moved on. */
static VkResult stand_still(VkDevice device, VkSemaphore semaphore, uint64_t *value)
{
    (void)device, (void)semaphore;
    *value = 0;
    return VK_SUCCESS;
}

/* The device again, with a transfer queue and rows of 5 groups, and its calls noted. */
static test_device watch(const test_device *like, dn_vk_device **device)
{
    dunnage_device_profile profile = table_of(like);
    if (profile.kind == DUNNAGE_DEVICE_CPU)
        skip();
    profile.dedicated_transfer_queue = true;
    const test_device on = reopen_test_device(like, (dunnage_device_options){.profile = &profile});
    *device = dn_vk_device_of(on.device->backend);
    on.device->backend->memory->table.workgroup_count[0] = 5;
    real = (*device)->vk;
    (*device)->vk.vkCmdDispatch = dispatch;
    (*device)->vk.vkCmdCopyBuffer = copy;
    (*device)->vk.vkCmdPipelineBarrier = barrier;
    (*device)->vk.vkQueueSubmit = submit;
    failure = VK_SUCCESS;
    return on;
}

static void hazards_become_memory_barriers_and_waits(void **state)
{
    dn_vk_device *device;
    test_device on = watch(*state, &device);
    dunnage_tensor *x = vector_from(on.queue, 4, 0),
                   *host = new_bytes(&on, MIB, DUNNAGE_MEMORY_HOST);
    dunnage_tensor *large = new_bytes(&on, MIB, DUNNAGE_MEMORY_DEVICE),
                   *head = slice_of(large, 0, 4, 1);
    device->vk.vkGetSemaphoreCounterValue = stand_still;
    memset(events, 0, sizeof events);
    vector_fill(on.queue, x, 0, 2, 1);
    vector_fill(on.queue, x, 2, 4, 2);
    vector_fill(on.queue, x, 1, 3, 3);
    assert_ok(dunnage_queue_transfer(on.queue, host, large));
    assert_ok(dunnage_op_fill(on.queue, head, dunnage_integer(1)));
    assert_ok(dunnage_queue_finish(on.queue));
    /* The upload overtakes what does not touch it, and only its reader waits for it. */
    assert_string_equal(events, "CHS"
                                "DDBDHS"
                                "DHWS");
    RELEASE(x, host, large, head);
    close_test_device(&on);
}

static void long_work_is_cut_into_submissions(void **state)
{
    dn_vk_device *device;
    test_device on = watch(*state, &device);
    uint8_t *bytes = noise(MIB, 1);
    dunnage_tensor *source = new_bytes(&on, MIB, DUNNAGE_MEMORY_DEVICE), *results[3];
    write_bytes(&on, source, bytes);
    for (int i = 0; i < 3; i++)
        results[i] = new_bytes(&on, MIB, DUNNAGE_MEMORY_DEVICE);
    assert_ok(dunnage_queue_finish(on.queue));
    device->submission_cost = MIB / 4;

    dunnage_recording *recording;
    assert_ok(dunnage_recording_create(on.device, &recording));
    vector_copy(dunnage_recording_queue(recording), results[0], source);
    assert_ok(dunnage_recording_finish(recording));
    for (int i = 0; i < 3; i++) {
        const dunnage_counters before = counters_of(on.device);
        assert_ok(i == 0   ? dunnage_recording_replay(on.queue, recording)
                  : i == 1 ? dunnage_op_copy(on.queue, source, &results[i])
                           : dunnage_queue_transfer(on.queue, source, results[i]));
        assert_ok(dunnage_queue_finish(on.queue));
        assert_in_range(counters_of(on.device).submissions - before.submissions, 8, 16);
        assert_holds(&on, results[i], bytes);
    }
    free(bytes);
    dunnage_recording_release(recording);
    RELEASE(source, results[0], results[1], results[2]);
    close_test_device(&on);
}

/* Replays a chain of additions twice, and gives what was recorded for that. */
static const char *replay_additions(const test_device *on, int count)
{
    dunnage_tensor *sum = vector_of(on->queue, 0), *terms[5];
    dunnage_recording *recording;
    assert_ok(dunnage_recording_create(on->device, &recording));
    for (int i = 0; i < count; i++) {
        terms[i] = vector_of(on->queue, 1 << i);
        assert_ok(dunnage_op_binary(dunnage_recording_queue(recording), DUNNAGE_ADD, sum, terms[i],
                                    &sum));
    }
    assert_ok(dunnage_recording_finish(recording));
    assert_ok(dunnage_queue_finish(on->queue));

    static char seen[sizeof events];
    memset(events, 0, sizeof events);
    const uint64_t blocks = counters_of(on->device).driver_allocations;
    assert_ok(dunnage_recording_replay(on->queue, recording));
    assert_ok(dunnage_recording_replay(on->queue, recording));
    dunnage_recording_release(recording);
    assert_ok(dunnage_queue_finish(on->queue));
    memcpy(seen, events, sizeof seen);
    assert_int_equal(counters_of(on->device).driver_allocations, blocks);
    assert_vector(on->queue, sum, 2 * ((1 << count) - 1));
    for (int i = 0; i < count; i++)
        dunnage_tensor_release(terms[i]);
    dunnage_tensor_release(sum);
    return seen;
}

static void only_a_short_replay_is_recorded_anew(void **state)
{
    dn_vk_device *device;
    test_device on = watch(*state, &device);
    assert_string_equal(replay_additions(&on, 1), "DBDBHS");
    assert_string_equal(replay_additions(&on, 4), "DBDBDBDBDBDBDBDBHS");
    assert_string_equal(replay_additions(&on, 5), "S");
    close_test_device(&on);
}

static void a_submission_that_lacks_memory_is_tried_again(void **state)
{
    dn_vk_device *device;
    test_device on = watch(*state, &device);
    dunnage_tensor *sum = vector_of(on.queue, 0), *one = vector_of(on.queue, 1);
    failure = VK_ERROR_OUT_OF_DEVICE_MEMORY;
    submissions_left = 0;
    for (int i = 0; i < 1100; i++)
        assert_ok(dunnage_op_binary(on.queue, DUNNAGE_ADD, sum, one, &sum));
    assert_fails(dunnage_queue_finish(on.queue), DUNNAGE_OUT_OF_MEMORY, "cannot submit work");
    failure = VK_SUCCESS;
    assert_vector(on.queue, sum, 1100);
    RELEASE(sum, one);
    close_test_device(&on);
}

static void once_the_device_is_lost_every_wait_fails(void **state)
{
    dn_vk_device *device;
    test_device on = watch(*state, &device);
    dunnage_queue *other = out_of_order_queue(on.device);
    dunnage_tensor *x = vector_from(on.queue, 4, 0), *y = vector_from(on.queue, 4, 0);
    dunnage_buffer *buffer;
    dunnage_accessor *accessor, *refused;
    assert_ok(dunnage_buffer_create(on.device, 4, DUNNAGE_LIST(4), NULL, &buffer));
    assert_ok(dunnage_buffer_access(buffer, NULL, NULL, DUNNAGE_ACCESS_READ, &accessor));
    gate running = {0}, never = {0};
    gate_enqueue(other, &running, y);
    gate_enqueue(other, &never, y);
    dunnage_event *held = last_event(other);
    spin_until(&running.reached);

    vector_fill(on.queue, x, 0, 4, 1);
    assert_ok(dunnage_queue_flush(on.queue));
    failure = VK_ERROR_DEVICE_LOST;
    submissions_left = 0;
    vector_fill(on.queue, x, 0, 4, 2);
    const dunnage_status lost = DUNNAGE_DEVICE_LOST;
    assert_fails(dunnage_queue_finish(on.queue), lost, "the device is lost");
    assert_fails(dunnage_queue_finish(other), lost, "the device is lost");
    assert_fails(dunnage_event_wait(held, DUNNAGE_FOREVER), lost, "the device is lost");
    assert_fails(dunnage_tensor_read(on.queue, x, (int32_t[4]){0}, 16), lost, "the device is lost");
    assert_fails(dunnage_op_copy(on.queue, y, &x), lost, "the device is lost");
    assert_fails(dunnage_buffer_access(buffer, NULL, NULL, DUNNAGE_ACCESS_READ, &refused), lost,
                 "the device is lost");

    running.open = true;
    dunnage_accessor_release(accessor);
    dunnage_buffer_release(buffer);
    dunnage_event_release(held);
    dunnage_queue_release(other);
    RELEASE(x, y);
    close_test_device(&on);
    assert_false(never.reached);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hazards_become_memory_barriers_and_waits),
        cmocka_unit_test(long_work_is_cut_into_submissions),
        cmocka_unit_test(only_a_short_replay_is_recorded_anew),
        cmocka_unit_test(a_submission_that_lacks_memory_is_tried_again),
        cmocka_unit_test(once_the_device_is_lost_every_wait_fails),
    };
    return RUN_ON_DEVICES(tests);
}
