#include "support/vectors.h"

static dunnage_recording *begin(const test_device *on, dunnage_queue **queue)
{
    dunnage_recording *recording;
    assert_ok(dunnage_recording_create(on->device, &recording));
    *queue = dunnage_recording_queue(recording);
    return recording;
}

static void replays_take_new_inputs_and_allocate_nothing(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *x = vector_from(on->queue, 2, 0), *sums[2] = {NULL, NULL};
    dunnage_queue *queue;
    dunnage_recording *recording = begin(on, &queue);
    for (int chain = 0; chain < 2; chain++) {
        assert_ok(dunnage_op_binary(queue, DUNNAGE_ADD, x, x, &sums[chain]));
        assert_ok(dunnage_op_binary(queue, DUNNAGE_ADD, sums[chain], x, &sums[chain]));
    }
    assert_fails(dunnage_recording_replay(on->queue, recording), DUNNAGE_INVALID_ARGUMENT,
                 "not finished");
    assert_fails(dunnage_queue_finish(queue), DUNNAGE_INVALID_ARGUMENT, "takes only ops");
    assert_ok(dunnage_recording_finish(recording));
    assert_fails(dunnage_op_copy(queue, x, &sums[0]), DUNNAGE_INVALID_ARGUMENT, "is finished");

    for (int32_t run = 0; run < 4; run++) {
        assert_ok(dunnage_tensor_write(on->queue, x, (int32_t[]){run, 10}, 8));
        assert_ok(dunnage_queue_finish(on->queue));
        const dunnage_counters before = counters_of(on->device);
        assert_ok(dunnage_recording_replay(on->queue, recording));
        assert_ok(dunnage_queue_finish(on->queue));
        const dunnage_counters after = counters_of(on->device);
        assert_int_equal(after.kernels - before.kernels, 4);
        assert_int_equal(after.barriers - before.barriers, 1);
        assert_int_equal(after.submissions - before.submissions, 1);
        assert_int_equal(after.allocations, before.allocations);
        assert_int_equal(after.driver_allocations, before.driver_allocations);
        assert_vector(on->queue, sums[run % 2], 3 * run, 30);
    }

    assert_ok(dunnage_tensor_write(on->queue, x, (int32_t[]){7, 8}, 8));
    assert_ok(dunnage_recording_replay(on->queue, recording));
    dunnage_queue_retain(queue);
    dunnage_recording_release(recording);
    assert_fails(dunnage_op_copy(queue, x, &sums[0]), DUNNAGE_INVALID_ARGUMENT, "released");
    dunnage_queue_release(queue);
    RELEASE(x, sums[0]);
    assert_vector(on->queue, sums[1], 21, 24);
    RELEASE(sums[1]);
}

static void each_queued_replay_reports_its_own_error(void **state)
{
    enum { RUNS = 4 };
    const test_device *on = *state;
    dunnage_tensor *table = vector_from(on->queue, 4, 10), *index = vector_of(on->queue, 0);
    dunnage_tensor *zero = vector_of(on->queue, 0), *pair = vector_from(on->queue, 4, 0);
    dunnage_tensor *picked = NULL, *clean = NULL, *halves[2], *results[RUNS] = {0};
    dunnage_queue *queue;
    dunnage_recording *recording = begin(on, &queue);
    assert_ok(dunnage_op_gather(queue, table, zero, 0, NULL, &clean));
    assert_ok(dunnage_op_gather(queue, table, index, 0, NULL, &picked));
    /* No one write covers this, yet a good run must clear the error of a bad one. */
    for (int i = 0; i < 2; i++) {
        assert_ok(dunnage_tensor_slice(pair, 0, i, 4, 2, &halves[i]));
        vector_copy(queue, halves[i], picked);
    }
    assert_ok(dunnage_recording_finish(recording));

    static const int32_t indices[RUNS] = {1, 9, 2, -7};
    dunnage_event *events[RUNS];
    for (int run = 0; run < RUNS; run++) {
        vector_fill(on->queue, index, 0, 1, indices[run]);
        assert_ok(dunnage_recording_replay(on->queue, recording));
        events[run] = last_event(on->queue);
        assert_ok(dunnage_op_copy(on->queue, pair, &results[run]));
    }
    assert_ok(dunnage_event_wait(events[0], DUNNAGE_FOREVER));
    assert_fails(dunnage_event_wait(events[1], 0), DUNNAGE_OUT_OF_RANGE, "index 9 ");
    assert_ok(dunnage_event_wait(events[2], 0));
    assert_fails(dunnage_tensor_read(on->queue, results[3], (int32_t[4]){0}, 16),
                 DUNNAGE_OUT_OF_RANGE, "index -7 ");
    assert_vector(on->queue, results[0], 11, 11, 11, 11);
    assert_vector(on->queue, results[2], 12, 12, 12, 12);
    assert_vector(on->queue, clean, 10);

    for (int run = 0; run < RUNS; run++)
        dunnage_event_release(events[run]);
    release_tensors(RUNS, results);
    RELEASE(table, index, zero, pair, picked, clean, halves[0], halves[1]);
    dunnage_recording_release(recording);
}

static void a_replay_brings_what_a_buffer_lacks(void **state)
{
    const test_device *on = *state;
    dunnage_buffer *buffer;
    dunnage_tensor *view;
    dunnage_queue *queue;
    assert_ok(dunnage_buffer_create(
        on->device, 4, DUNNAGE_LIST(1),
        DUNNAGE_OPTIONS(dunnage_buffer_options, .dtype = DUNNAGE_INT32, .array = &(int32_t){0}),
        &buffer));
    assert_ok(dunnage_buffer_view(buffer, NULL, NULL, &view));
    dunnage_recording *recording = begin(on, &queue);
    assert_ok(dunnage_op_binary(queue, DUNNAGE_ADD, view, view, &view));
    assert_ok(dunnage_recording_finish(recording));
    for (int run = 0; run < 3; run++) {
        dunnage_accessor *accessor;
        assert_ok(dunnage_buffer_access(buffer, NULL, NULL, DUNNAGE_ACCESS_READ_WRITE, &accessor));
        assert_ok(dunnage_recording_replay(on->queue, recording));
        *(int32_t *)dunnage_accessor_view(accessor)->data += 1;
        dunnage_accessor_release(accessor);
    }
    assert_vector(on->queue, view, 14);
    RELEASE(view);
    dunnage_recording_release(recording);
    dunnage_buffer_release(buffer);
}

static void an_empty_recording_replays(void **state)
{
    const test_device *on = *state;
    dunnage_queue *queue;
    dunnage_recording *recording = begin(on, &queue);
    assert_ok(dunnage_recording_finish(recording));
    assert_ok(dunnage_recording_replay(on->queue, recording));
    assert_ok(dunnage_queue_finish(on->queue));
    dunnage_recording_release(recording);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replays_take_new_inputs_and_allocate_nothing),
        cmocka_unit_test(each_queued_replay_reports_its_own_error),
        cmocka_unit_test(a_replay_brings_what_a_buffer_lacks),
        cmocka_unit_test(an_empty_recording_replays),
    };
    return RUN_ON_DEVICES(tests);
}
