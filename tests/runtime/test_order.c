/* Which commands are ordered, and what that costs in barriers and submissions. */
#include "support/vectors.h"

#include "runtime/memory/tensor.h"

/* Finishes the queue, and gives the barriers since `before`. */
static uint64_t barriers_since(dunnage_queue *queue, dunnage_counters before)
{
    assert_ok(dunnage_queue_finish(queue));
    return counters_of(dunnage_queue_device(queue)).barriers - before.barriers;
}

static void a_read_through_another_view_follows_the_write(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *x = vector_from(on->queue, 16, 0), *y = vector_from(on->queue, 8, 0);
    dunnage_tensor *middle = vector_part(x, 4, 12);
    const dunnage_counters before = counters_of(on->device);
    vector_fill(on->queue, x, 0, 8, 70);
    vector_copy(on->queue, y, middle);
    assert_int_equal(barriers_since(on->queue, before), 1);
    assert_vector(on->queue, y, 70, 70, 70, 70, 8, 9, 10, 11);
    RELEASE(x, y, middle);
}

static void neighbouring_writes_and_shared_reads_get_no_barrier(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *x = vector_from(on->queue, 16, 0), *source = vector_from(on->queue, 2, 5);
    dunnage_tensor *a = vector_from(on->queue, 2, 0), *b = vector_from(on->queue, 2, 0);
    const dunnage_counters before = counters_of(on->device);
    vector_fill(on->queue, x, 0, 8, 1);
    vector_fill(on->queue, x, 8, 16, 2);
    vector_copy(on->queue, a, source);
    vector_copy(on->queue, b, source);
    assert_int_equal(barriers_since(on->queue, before), 0);
    assert_int_equal(counters_of(on->device).submissions - before.submissions, 1);
    assert_int_equal(counters_of(on->device).kernels - before.kernels, 4);
    assert_vector(on->queue, x, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2);
    assert_vector(on->queue, b, 5, 6);
    RELEASE(x, source, a, b);
}

static void a_write_waits_for_reads_on_two_queues(void **state)
{
    const test_device *on = *state;
    dunnage_queue *first = out_of_order_queue(on->device), *second = out_of_order_queue(on->device);
    dunnage_queue *third = out_of_order_queue(on->device);
    dunnage_tensor *x = vector_from(on->queue, 2, 5);
    dunnage_tensor *a = vector_from(on->queue, 2, 0), *b = vector_from(on->queue, 2, 0);
    const dunnage_counters before = counters_of(on->device);
    /* The reads are at different levels, and whichever is the later must count. */
    vector_fill(first, a, 0, 2, 9);
    vector_copy(first, a, x);
    vector_copy(second, b, x);
    vector_fill(third, x, 0, 2, -1);
    assert_int_equal(barriers_since(third, before), 2);
    assert_vector(on->queue, a, 5, 6);
    assert_vector(on->queue, b, 5, 6);
    assert_vector(on->queue, x, -1, -1);
    RELEASE(x, a, b);
    dunnage_queue_release(first);
    dunnage_queue_release(second);
    dunnage_queue_release(third);
}

static void freed_memory_is_handed_out_at_once_and_ordered(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *kept = vector_from(on->queue, 4, 0), *freed = vector_from(on->queue, 4, 40);
    const uint64_t address = dn_storage_address(freed->storage);
    const dunnage_counters before = counters_of(on->device);
    vector_copy(on->queue, kept, freed);
    dunnage_tensor_release(freed);

    dunnage_tensor *reused;
    assert_ok(dunnage_tensor_create(on->device, DUNNAGE_INT32, DUNNAGE_LIST(4), NULL, &reused));
    assert_int_equal(dn_storage_address(reused->storage), address);
    vector_fill(on->queue, reused, 0, 4, 7);
    assert_int_equal(barriers_since(on->queue, before), 1);
    assert_vector(on->queue, kept, 40, 41, 42, 43);
    RELEASE(kept, reused);
}

static uint64_t barriers_for_chains(dunnage_queue *queue)
{
    enum { CHAINS = 8, LINKS = 3 };
    dunnage_tensor *x = vector_from(queue, CHAINS, 0);
    const dunnage_counters before = counters_of(dunnage_queue_device(queue));
    for (int chain = 0; chain < CHAINS; chain++) {
        for (int link = 1; link <= LINKS; link++)
            vector_fill(queue, x, chain, chain + 1, link * chain);
    }
    const uint64_t barriers = barriers_since(queue, before);
    assert_vector(queue, x, 0, 3, 6, 9, 12, 15, 18, 21);
    RELEASE(x);
    return barriers;
}

static void out_of_order_chains_share_their_barriers(void **state)
{
    const test_device *on = *state;
    dunnage_queue *queue = out_of_order_queue(on->device);
    assert_int_equal(barriers_for_chains(on->queue), 16);
    assert_int_equal(barriers_for_chains(queue), 2);
    dunnage_queue_release(queue);
}

static void an_event_orders_commands_that_share_no_bytes(void **state)
{
    const test_device *on = *state;
    dunnage_queue *first = out_of_order_queue(on->device), *second = out_of_order_queue(on->device);
    dunnage_tensor *x = vector_from(on->queue, 4, 0);
    dunnage_counters before = counters_of(on->device);
    vector_fill(first, x, 0, 1, 1);
    dunnage_event *event = last_event(first);
    assert_ok(dunnage_queue_depend_on(second, 1, &event));
    vector_fill(second, x, 1, 2, 1);
    assert_int_equal(barriers_since(second, before), 1);
    dunnage_event_release(event);

    before = counters_of(on->device);
    vector_fill(first, x, 0, 1, 2);
    event = last_event(first);
    assert_ok(dunnage_queue_depend_on(second, 1, &event));
    assert_ok(dunnage_queue_depend_on(second, 0, NULL));
    vector_fill(second, x, 1, 2, 2);
    assert_int_equal(barriers_since(second, before), 0);

    dunnage_event_release(event);
    RELEASE(x);
    dunnage_queue_release(first);
    dunnage_queue_release(second);
}

static void many_commands_take_few_submissions(void **state)
{
    enum { COMMANDS = 6000 };
    const test_device *on = *state;
    dunnage_tensor *sum = vector_of(on->queue, 0), *one = vector_of(on->queue, 1);
    const dunnage_counters before = counters_of(on->device);
    for (int i = 0; i < COMMANDS; i++)
        assert_ok(dunnage_op_binary(on->queue, DUNNAGE_ADD, sum, one, &sum));
    assert_vector(on->queue, sum, COMMANDS);
    assert_in_range(counters_of(on->device).submissions - before.submissions, 2, 8);
    RELEASE(sum, one);
}

static void timestamps_enclose_a_timed_command(void **state)
{
    const test_device *on = *state;
    dunnage_queue *queue;
    assert_ok(dunnage_queue_create(
        on->device, DUNNAGE_OPTIONS(dunnage_queue_options, .out_of_order = true, .timed = true),
        &queue));
    dunnage_tensor *x = vector_from(queue, 4096, 0);
    dunnage_event *events[3];
    assert_ok(dunnage_queue_timestamp(queue, &events[0]));
    vector_fill(queue, x, 0, 4096, 1);
    events[1] = last_event(queue);
    assert_ok(dunnage_queue_timestamp(queue, &events[2]));

    uint64_t times[6];
    for (int i = 0; i < 3; i++)
        assert_ok(dunnage_event_get_times(events[i], &times[2 * i], &times[2 * i + 1]));
    for (int i = 1; i < 6; i++)
        assert_true(times[i - 1] <= times[i]);
    assert_true(times[2] < times[3]);

    vector_fill(on->queue, x, 0, 1, 1);
    dunnage_event *untimed = last_event(on->queue);
    assert_fails(dunnage_event_get_times(untimed, NULL, NULL), DUNNAGE_INVALID_ARGUMENT,
                 "not timed");
    dunnage_event_release(untimed);
    for (int i = 0; i < 3; i++)
        dunnage_event_release(events[i]);
    RELEASE(x);
    dunnage_queue_release(queue);
}

static void polling_starts_the_work(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *x = vector_from(on->queue, 2, 0);
    vector_fill(on->queue, x, 0, 2, 3);
    dunnage_event *event = last_event(on->queue);
    dunnage_status status;
    while ((status = dunnage_event_wait(event, 0)) == DUNNAGE_TIMEOUT)
        continue;
    assert_ok(status);
    dunnage_event_release(event);
    RELEASE(x);
}

static void everything_can_be_released_while_work_is_queued(void **state)
{
    const test_device *on = *state;
    dunnage_device *device;
    dunnage_queue *queue;
    assert_ok(dunnage_device_open(on->id, NULL, &device));
    assert_ok(dunnage_queue_create(device, NULL, &queue));
    dunnage_event *unused = last_event(queue);
    assert_ok(dunnage_event_wait(unused, 0));
    assert_fails(dunnage_queue_depend_on(on->queue, 1, &unused), DUNNAGE_INVALID_ARGUMENT,
                 "another device");
    dunnage_event_release(unused);

    dunnage_tensor *x = vector_from(queue, 4, 0);
    vector_fill(queue, x, 0, 4, 1);
    dunnage_event *event = last_event(queue);
    dunnage_device_release(device);
    RELEASE(x);
    dunnage_queue_release(queue);
    assert_ok(dunnage_event_wait(event, DUNNAGE_FOREVER));
    dunnage_event_release(event);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_read_through_another_view_follows_the_write),
        cmocka_unit_test(neighbouring_writes_and_shared_reads_get_no_barrier),
        cmocka_unit_test(a_write_waits_for_reads_on_two_queues),
        cmocka_unit_test(freed_memory_is_handed_out_at_once_and_ordered),
        cmocka_unit_test(out_of_order_chains_share_their_barriers),
        cmocka_unit_test(an_event_orders_commands_that_share_no_bytes),
        cmocka_unit_test(many_commands_take_few_submissions),
        cmocka_unit_test(timestamps_enclose_a_timed_command),
        cmocka_unit_test(polling_starts_the_work),
        cmocka_unit_test(everything_can_be_released_while_work_is_queued),
    };
    return RUN_ON_DEVICES(tests);
}
