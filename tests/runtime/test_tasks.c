#include "support/gate.h"
#include "support/vectors.h"

static dunnage_status run_on(dunnage_queue *queue, dunnage_task_function *function, void *context,
                             dunnage_tensor *tensor, dunnage_access_mode mode)
{
    return dunnage_queue_run_task(queue, function, context,
                                  DUNNAGE_OPTIONS(dunnage_task_options, .name = "chore",
                                                  .tensor_count = 1, .tensors = &tensor,
                                                  .modes = &mode));
}

static dunnage_status add_index(void *context, const dunnage_host_view *view)
{
    *(atomic_int *)context += 1;
    for (int32_t i = 0; i < view->shape[0]; i++)
        ((int32_t *)view->data)[i * view->strides[0]] += i;
    return DUNNAGE_OK;
}

static void a_task_stands_between_the_commands_around_it(void **state)
{
    const test_device *on = *state;
    dunnage_queue *queue = out_of_order_queue(on->device);
    dunnage_tensor *x = vector_from(queue, 5, 0), *y = vector_from(queue, 5, 0), *backwards;
    assert_ok(dunnage_tensor_slice(x, 0, 4, INT64_MIN, -2, &backwards));
    atomic_int calls = 0;
    vector_fill(queue, x, 0, 5, 10);
    assert_ok(run_on(queue, add_index, &calls, backwards, DUNNAGE_ACCESS_READ_WRITE));
    vector_copy(queue, y, x);
    RELEASE(x, backwards);
    assert_vector(queue, y, 12, 10, 11, 10, 10);
    assert_int_equal(calls, 1);
    RELEASE(y);
    dunnage_queue_release(queue);
}

static void only_conflicting_work_waits_for_a_task(void **state)
{
    const test_device *on = *state;
    dunnage_queue *queue = out_of_order_queue(on->device);
    dunnage_tensor *x = vector_from(queue, 4, 0), *head = vector_part(x, 0, 2);
    dunnage_tensor *tail = vector_part(x, 2, 4);
    gate at = {0};
    gate_enqueue(queue, &at, head);
    vector_fill(queue, x, 1, 2, 7);
    dunnage_event *held = last_event(queue);
    vector_fill(queue, x, 2, 4, 8);
    assert_vector(queue, tail, 8, 8);
    assert_fails(dunnage_event_wait(held, 0), DUNNAGE_TIMEOUT, "not done");
    assert_fails(dunnage_event_wait(held, 2000000), DUNNAGE_TIMEOUT, "not done");

    at.open = true;
    assert_ok(dunnage_event_wait(held, DUNNAGE_FOREVER));
    assert_vector(queue, x, 0, 7, 8, 8);
    dunnage_event_release(held);
    RELEASE(x, head, tail);
    dunnage_queue_release(queue);
}

static void in_order_and_across_queues_a_task_needs_no_tensors(void **state)
{
    const test_device *on = *state;
    dunnage_queue *other = out_of_order_queue(on->device);
    dunnage_tensor *x = vector_from(on->queue, 2, 0);
    gate at = {0};
    gate_enqueue(on->queue, &at, NULL);
    vector_fill(on->queue, x, 0, 1, 5);
    dunnage_event *behind = last_event(on->queue);
    assert_ok(dunnage_queue_depend_on(other, 1, &behind));
    vector_fill(other, x, 1, 2, 6);
    dunnage_event *dependent = last_event(other);
    spin_until(&at.reached);
    assert_fails(dunnage_event_wait(behind, 1000000), DUNNAGE_TIMEOUT, "not done");
    assert_fails(dunnage_event_wait(dependent, 1000000), DUNNAGE_TIMEOUT, "not done");

    at.open = true;
    assert_ok(dunnage_event_wait(dependent, DUNNAGE_FOREVER));
    assert_ok(dunnage_event_wait(behind, 0));
    assert_vector(other, x, 5, 6);
    dunnage_event_release(behind);
    dunnage_event_release(dependent);
    RELEASE(x);
    dunnage_queue_release(other);
}

static void independent_tasks_run_side_by_side(void **state)
{
    const test_device *on = *state;
    dunnage_queue *queue = out_of_order_queue(on->device);
    gate gates[4] = {0};
    dunnage_tensor *tensors[4];
    for (int i = 0; i < 4; i++)
        tensors[i] = vector_of(queue, i);
    for (int i = 0; i < 4; i++)
        gate_enqueue(queue, &gates[i], tensors[i]);
    release_tensors(4, tensors);
    for (int i = 0; i < 4; i++)
        spin_until(&gates[i].reached);
    for (int i = 0; i < 4; i++)
        gates[i].open = true;
    assert_ok(dunnage_queue_finish(queue));
    dunnage_queue_release(queue);
}

static dunnage_status refuse(void *context, const dunnage_host_view *views)
{
    (void)context, (void)views;
    return DUNNAGE_BAD_FILE;
}

static void a_failure_spoils_what_the_task_writes(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *x = vector_from(on->queue, 2, 0);
    atomic_int calls = 0;
    assert_ok(run_on(on->queue, refuse, NULL, x, DUNNAGE_ACCESS_DISCARD));
    dunnage_event *failed = last_event(on->queue);
    assert_ok(run_on(on->queue, add_index, &calls, x, DUNNAGE_ACCESS_READ_WRITE));
    assert_fails(dunnage_event_wait(failed, DUNNAGE_FOREVER), DUNNAGE_BAD_FILE, "chore failed");
    assert_fails(dunnage_tensor_read(on->queue, x, (int32_t[2]){0}, 8), DUNNAGE_BAD_FILE, "chore");
    assert_int_equal(calls, 0);
    vector_fill(on->queue, x, 0, 2, 1);
    assert_vector(on->queue, x, 1, 1);

    assert_fails(run_on(on->queue, refuse, NULL, x, 0), DUNNAGE_INVALID_ARGUMENT,
                 "tensor 0: mode is 0");
    assert_fails(run_on(on->queue, NULL, NULL, x, DUNNAGE_ACCESS_READ), DUNNAGE_INVALID_ARGUMENT,
                 "function is NULL");
    dunnage_event_release(failed);
    RELEASE(x);
}

static dunnage_status finish_queue(void *queue, const dunnage_host_view *views)
{
    (void)views;
    return dunnage_queue_finish(queue);
}

static void a_task_that_waits_for_itself_gets_an_error(void **state)
{
    const test_device *on = *state;
    assert_ok(dunnage_queue_run_task(on->queue, finish_queue, on->queue, NULL));
    dunnage_event *event = last_event(on->queue);
    assert_fails(dunnage_event_wait(event, DUNNAGE_FOREVER), DUNNAGE_INVALID_ARGUMENT,
                 "could never end");
    dunnage_event_release(event);
}

static dunnage_status count_call(void *calls, const dunnage_host_view *views)
{
    (void)views;
    ++*(int *)calls;
    return DUNNAGE_OK;
}

static void closing_the_device_waits_for_its_tasks(void **state)
{
    test_device other = reopen_test_device(*state, (dunnage_device_options){0});
    int calls = 0;
    for (int i = 0; i < 100; i++)
        assert_ok(dunnage_queue_run_task(other.queue, count_call, &calls, NULL));
    close_test_device(&other);
    assert_int_equal(calls, 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_task_stands_between_the_commands_around_it),
        cmocka_unit_test(only_conflicting_work_waits_for_a_task),
        cmocka_unit_test(in_order_and_across_queues_a_task_needs_no_tensors),
        cmocka_unit_test(independent_tasks_run_side_by_side),
        cmocka_unit_test(a_failure_spoils_what_the_task_writes),
        cmocka_unit_test(a_task_that_waits_for_itself_gets_an_error),
        cmocka_unit_test(closing_the_device_waits_for_its_tasks),
    };
    return RUN_ON_DEVICES(tests);
}
