#include "support/bytes.h"

#include "backend/vulkan/device.h"
#include "runtime/device/device.h"

#include <dunnage/tools.h>

static PFN_vkCreateComputePipelines create_pipelines;
static atomic_int begun;
static atomic_bool overlapped;
static VkResult verdict;

/* The first compilation waits for a second to begin. */
static VkResult create_in_company(VkDevice device, VkPipelineCache cache, uint32_t count,
                                  const VkComputePipelineCreateInfo *info,
                                  const VkAllocationCallbacks *host, VkPipeline *made)
{
    if (atomic_fetch_add(&begun, 1) == 0) {
        const uint64_t patience = dn_deadline_in(60 * (uint64_t)1000000000);
        for (unsigned turn = 0; begun < 2 && dn_clock_now() < patience; turn++)
            dn_thread_relax(turn);
        overlapped = begun >= 2;
    }
    return verdict ? verdict : create_pipelines(device, cache, count, info, host, made);
}

/* Records two different kernels, each twice. */
static dunnage_status record_and_replay(const test_device *on, dunnage_tensor *x, dunnage_tensor *y)
{
    dunnage_recording *recording;
    assert_ok(dunnage_recording_create(on->device, &recording));
    dunnage_queue *queue = dunnage_recording_queue(recording);
    for (int turn = 0; turn < 2; turn++) {
        assert_ok(dunnage_op_binary(queue, DUNNAGE_ADD, x, x, &y));
        vector_copy(queue, x, y);
    }
    begun = 0;
    overlapped = false;
    const dunnage_status status = dunnage_recording_finish(recording);
    if (!status)
        assert_ok(dunnage_recording_replay(on->queue, recording));
    dunnage_recording_release(recording);
    return status;
}

static void a_recording_compiles_each_pipeline_once_and_side_by_side(void **state)
{
    if (table_of(*state).kind == DUNNAGE_DEVICE_CPU)
        skip();
    test_device on = reopen_test_device(*state, (dunnage_device_options){.threads = 4});
    dunnage_tensor *x = vector_from(on.queue, 4, 1), *y = vector_from(on.queue, 4, 0);
    struct VolkDeviceTable *vk = &dn_vk_device_of(on.device->backend)->vk;
    create_pipelines = vk->vkCreateComputePipelines;
    vk->vkCreateComputePipelines = create_in_company;

    verdict = VK_ERROR_OUT_OF_DEVICE_MEMORY;
    assert_fails(record_and_replay(&on, x, y), DUNNAGE_OUT_OF_MEMORY, "compile the shader");
    verdict = VK_SUCCESS;
    assert_ok(record_and_replay(&on, x, y));
    assert_true(overlapped);
    assert_int_equal(begun, 2);
    assert_ok(record_and_replay(&on, x, y));
    assert_int_equal(begun, 0);

    vk->vkCreateComputePipelines = create_pipelines;
    assert_vector(on.queue, x, 16, 32, 48, 64);
    RELEASE(x, y);
    close_test_device(&on);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_recording_compiles_each_pipeline_once_and_side_by_side)};
    return RUN_ON_DEVICES(tests);
}
