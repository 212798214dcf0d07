#include "support/bytes.h"
#include "support/gate.h"

#include "base/hash.h"
#include "base/thread.h"

enum { ROWS = 4, COLUMNS = 6 };

#define AT(...) ((const int64_t[]){__VA_ARGS__})

static dunnage_buffer *grid_over(const test_device *on, int32_t (*array)[COLUMNS])
{
    for (int i = 0; i < ROWS * COLUMNS; i++)
        array[i / COLUMNS][i % COLUMNS] = i;
    dunnage_buffer *buffer;
    assert_ok(dunnage_buffer_create(
        on->device, sizeof(int32_t), DUNNAGE_LIST(ROWS, COLUMNS),
        DUNNAGE_OPTIONS(dunnage_buffer_options, .dtype = DUNNAGE_INT32, .array = array), &buffer));
    return buffer;
}

static dunnage_accessor *open_range(dunnage_buffer *buffer, const int64_t *start,
                                    const int64_t *count, dunnage_access_mode mode)
{
    dunnage_accessor *accessor;
    assert_ok(dunnage_buffer_access(buffer, start, count, mode, &accessor));
    return accessor;
}

static int32_t *cell(const dunnage_accessor *accessor, int64_t row, int64_t column)
{
    const dunnage_host_view *view = dunnage_accessor_view(accessor);
    return (int32_t *)view->data + row * view->strides[0] + column * view->strides[1];
}

/* With `value` 0 the range is doubled, which reads it; otherwise it is filled, which discards it.
 */
static void change_on_device(dunnage_queue *queue, dunnage_buffer *buffer, const int64_t *start,
                             const int64_t *count, int32_t value)
{
    dunnage_tensor *view;
    assert_ok(dunnage_buffer_view(buffer, start, count, &view));
    assert_ok(value ? dunnage_op_fill(queue, view, dunnage_integer(value))
                    : dunnage_op_binary(queue, DUNNAGE_ADD, view, view, &view));
    dunnage_tensor_release(view);
}

static void assert_moved(const test_device *on, dunnage_counters *before, int up, int down)
{
    const dunnage_counters now = counters_of(on->device);
    /* Unified memory may need one home or two, but the CPU's needs one and a card's two. */
    if (is_discrete(on) || table_of(on).kind == DUNNAGE_DEVICE_CPU) {
        assert_int_equal(now.uploaded_bytes - before->uploaded_bytes, is_discrete(on) ? up * 4 : 0);
        assert_int_equal(now.downloaded_bytes - before->downloaded_bytes,
                         is_discrete(on) ? down * 4 : 0);
    }
    *before = now;
}

static void only_what_is_stale_moves(void **state)
{
    const test_device *on = *state;
    int32_t array[ROWS][COLUMNS];
    dunnage_counters before = counters_of(on->device);
    dunnage_buffer *buffer = grid_over(on, array);
    change_on_device(on->queue, buffer, AT(1, 1), AT(2, 3), 0);
    assert_moved(on, &before, 6, 0);
    change_on_device(on->queue, buffer, AT(1, 3), AT(1, 2), 0);
    assert_moved(on, &before, 1, 0);
    change_on_device(on->queue, buffer, AT(3, 0), AT(1, 2), 50);
    assert_moved(on, &before, 0, 0);

    dunnage_accessor *row = open_range(buffer, AT(1, 0), AT(1, COLUMNS), DUNNAGE_ACCESS_READ);
    assert_memory_equal(cell(row, 0, 0), ((int32_t[]){6, 14, 16, 36, 20, 11}), COLUMNS * 4);
    dunnage_accessor_release(row);
    assert_moved(on, &before, 0, 4);
    dunnage_accessor *corner = open_range(buffer, AT(3, 0), AT(1, 1), DUNNAGE_ACCESS_DISCARD);
    *cell(corner, 0, 0) = -1;
    dunnage_accessor_release(corner);
    assert_moved(on, &before, 0, 0);

    /* Finishing writes the elements that were written, and not the gaps between them. */
    array[2][0] = array[1][5] = 99;
    assert_int_equal(array[1][1], 7);
    assert_ok(dunnage_buffer_finish(buffer));
    assert_moved(on, &before, 0, 4);
    const int32_t expected[ROWS][COLUMNS] = {{0, 1, 2, 3, 4, 5},
                                             {6, 14, 16, 36, 20, 99},
                                             {99, 26, 28, 30, 16, 17},
                                             {-1, 50, 20, 21, 22, 23}};
    assert_memory_equal(array, expected, sizeof array);

    change_on_device(on->queue, buffer, NULL, NULL, 1);
    assert_ok(dunnage_buffer_finish(buffer));
    dunnage_buffer_release(buffer);
    assert_memory_equal(array, expected, sizeof array);
}

static void an_accessor_holds_back_only_what_conflicts(void **state)
{
    const test_device *on = *state;
    int32_t array[ROWS][COLUMNS];
    dunnage_buffer *buffer = grid_over(on, array);
    dunnage_queue *queue = out_of_order_queue(on->device);
    dunnage_accessor *left = open_range(buffer, NULL, AT(2, 3), DUNNAGE_ACCESS_READ_WRITE);
    dunnage_accessor *right = open_range(buffer, AT(0, 3), AT(2, 3), DUNNAGE_ACCESS_WRITE);
    dunnage_accessor_release(right);
    change_on_device(queue, buffer, NULL, AT(1, 2), 0);
    dunnage_event *held = last_event(queue);
    change_on_device(queue, buffer, AT(2, 0), NULL, 0);
    dunnage_event *free_to_go = last_event(queue);
    assert_ok(dunnage_event_wait(free_to_go, DUNNAGE_FOREVER));

    const char *words = "could never end";
    assert_fails(dunnage_event_wait(held, 1000000), DUNNAGE_TIMEOUT, "not done");
    assert_fails(dunnage_event_wait(held, DUNNAGE_FOREVER), DUNNAGE_INVALID_ARGUMENT, words);
    assert_fails(dunnage_queue_finish(queue), DUNNAGE_INVALID_ARGUMENT, words);
    assert_fails(dunnage_buffer_finish(buffer), DUNNAGE_INVALID_ARGUMENT, words);
    assert_fails(dunnage_buffer_access(buffer, NULL, NULL, DUNNAGE_ACCESS_DISCARD, &right),
                 DUNNAGE_INVALID_ARGUMENT, words);

    *cell(left, 0, 1) = 100;
    dunnage_accessor_release(left);
    assert_ok(dunnage_buffer_finish(buffer));
    assert_int_equal(array[0][1], 200);
    assert_int_equal(array[1][1], 7);
    assert_int_equal(array[3][5], 46);
    dunnage_event_release(held);
    dunnage_event_release(free_to_go);
    dunnage_buffer_release(buffer);
    dunnage_queue_release(queue);
}

typedef struct rival {
    dunnage_buffer *buffer;
    int64_t row;
    atomic_bool holding;
    const atomic_bool *other_holding;
    dunnage_status status;
} rival;

static void *take_both_rows(void *context)
{
    rival *self = context;
    dunnage_accessor *own = NULL, *other = NULL;
    self->status = dunnage_buffer_access(self->buffer, AT(self->row, 0), AT(1, COLUMNS),
                                         DUNNAGE_ACCESS_WRITE, &own);
    self->holding = true;
    spin_until(self->other_holding);
    if (!self->status)
        self->status = dunnage_buffer_access(self->buffer, AT(1 - self->row, 0), AT(1, COLUMNS),
                                             DUNNAGE_ACCESS_WRITE, &other);
    dunnage_accessor_release(other);
    dunnage_accessor_release(own);
    return NULL;
}

static void of_two_threads_that_wait_for_each_other_one_gets_an_error(void **state)
{
    int32_t array[ROWS][COLUMNS];
    dunnage_buffer *buffer = grid_over(*state, array);
    rival rivals[2] = {{.buffer = buffer, .row = 0, .other_holding = &rivals[1].holding},
                       {.buffer = buffer, .row = 1, .other_holding = &rivals[0].holding}};
    dn_thread thread;
    assert_ok(dn_thread_start(take_both_rows, &rivals[1], &thread));
    take_both_rows(&rivals[0]);
    dn_thread_join(thread);
    assert_int_equal(rivals[0].status + rivals[1].status, DUNNAGE_INVALID_ARGUMENT);
    dunnage_buffer_release(buffer);
}

static void a_plain_release_leaves_the_array_alone(void **state)
{
    const test_device *on = *state;
    int32_t array[ROWS][COLUMNS];
    dunnage_buffer *buffer = grid_over(on, array);
    dunnage_tensor *view;
    assert_ok(dunnage_buffer_view(buffer, AT(1, 1), AT(2, 2), &view));
    change_on_device(on->queue, buffer, AT(2, 0), NULL, 5);
    dunnage_buffer_release(buffer);
    array[1][1] = -1;
    assert_vector(on->queue, view, 7, 8, 5, 5);
    RELEASE(view);
    assert_int_equal(array[2][1], 13);
}

typedef struct particle {
    uint8_t bytes[7];
} particle;

static void random_accesses_to_structs_agree_with_an_array(void **state)
{
    enum { SIDE = 4, COUNT = SIDE * SIDE * SIDE };
    const test_device *on = *state;
    particle array[COUNT] = {0}, model[COUNT] = {0};
    dunnage_buffer *buffer;
    assert_ok(dunnage_buffer_create(on->device, sizeof(particle), DUNNAGE_LIST(SIDE, SIDE, SIDE),
                                    DUNNAGE_OPTIONS(dunnage_buffer_options, .array = array),
                                    &buffer));
    uint64_t random = 1;
    for (int step = 1; step < 100; step++) {
        int64_t start[3], count[3];
        for (int axis = 0; axis < 3; axis++) {
            start[axis] = (int64_t)(dn_random_next(&random) % SIDE);
            count[axis] = 1 + (int64_t)(dn_random_next(&random) % (uint64_t)(SIDE - start[axis]));
        }
        const dunnage_access_mode mode = dn_random_next(&random) % 5; /* 0 is the device's turn. */
        dunnage_accessor *accessor = mode ? open_range(buffer, start, count, mode) : NULL;
        if (!mode)
            change_on_device(on->queue, buffer, start, count, step);
        for (int64_t i = 0; i < count[0] * count[1] * count[2]; i++) {
            const int64_t at =
                (i / count[2] / count[1] * SIDE + i / count[2] % count[1]) * SIDE + i % count[2];
            particle *expected = &model[(start[0] * SIDE + start[1]) * SIDE + start[2] + at];
            particle *seen =
                mode ? (particle *)dunnage_accessor_view(accessor)->data + at : expected;
            if (mode != DUNNAGE_ACCESS_DISCARD)
                assert_memory_equal(seen, expected, sizeof *seen);
            for (size_t k = 0; mode != DUNNAGE_ACCESS_READ && k < sizeof *seen; k++)
                seen->bytes[k] = expected->bytes[k] = (uint8_t)step;
        }
        dunnage_accessor_release(accessor);
    }
    assert_ok(dunnage_buffer_finish(buffer));
    assert_memory_equal(array, model, sizeof array);
    dunnage_buffer_release(buffer);
}

static void too_many_runs_to_track_still_keep_their_gaps(void **state)
{
    enum { LONG = 70000 };
    const test_device *on = *state;
    static uint8_t array[LONG][2];
    for (int i = 0; i < LONG; i++)
        array[i][0] = array[i][1] = (uint8_t)i;
    dunnage_buffer *buffer;
    assert_ok(dunnage_buffer_create(on->device, 1, DUNNAGE_LIST(LONG, 2),
                                    DUNNAGE_OPTIONS(dunnage_buffer_options, .array = array),
                                    &buffer));
    change_on_device(on->queue, buffer, AT(0, 1), NULL, 9);
    assert_ok(dunnage_buffer_finish(buffer));
    for (int i = 0; i < LONG; i++)
        assert_true(array[i][0] == (uint8_t)i && array[i][1] == 9);
    dunnage_buffer_release(buffer);
}

static void errors_are_reported_and_change_nothing(void **state)
{
    const test_device *on = *state;
    int32_t array[2] = {1, 2};
    dunnage_buffer *buffer;
    dunnage_tensor *view, *source = vector_from(on->queue, 2, 0),
                          *bad = vector_from(on->queue, 2, 1);
    const dunnage_buffer_options *options =
        DUNNAGE_OPTIONS(dunnage_buffer_options, .dtype = DUNNAGE_INT32, .array = array);
    assert_fails(dunnage_buffer_create(on->device, 6, DUNNAGE_LIST(2), options, &buffer),
                 DUNNAGE_INVALID_ARGUMENT, "element_size is 6");
    assert_fails(dunnage_buffer_create(on->device, 4, DUNNAGE_LIST(1, 1, 1, 1), options, &buffer),
                 DUNNAGE_INVALID_ARGUMENT, "4 axes");
    assert_ok(dunnage_buffer_create(on->device, 4, DUNNAGE_LIST(0), options, &buffer));
    dunnage_accessor_release(open_range(buffer, NULL, NULL, DUNNAGE_ACCESS_WRITE));
    assert_ok(dunnage_buffer_finish(buffer));
    dunnage_buffer_release(buffer);

    assert_ok(dunnage_buffer_create(on->device, 4, DUNNAGE_LIST(2), options, &buffer));
    assert_fails(dunnage_buffer_view(buffer, AT(1), AT(2), &view), DUNNAGE_OUT_OF_RANGE,
                 "2 elements from 1 on axis 0");
    assert_ok(dunnage_buffer_view(buffer, NULL, NULL, &view));
    assert_ok(dunnage_op_gather(on->queue, source, bad, 0, NULL, &view));
    assert_fails(dunnage_buffer_finish(buffer), DUNNAGE_OUT_OF_RANGE, "index 2 ");
    assert_true(array[0] == 1 && array[1] == 2);
    dunnage_accessor *all = open_range(buffer, NULL, NULL, DUNNAGE_ACCESS_DISCARD);
    ((int32_t *)dunnage_accessor_view(all)->data)[0] = 8;
    ((int32_t *)dunnage_accessor_view(all)->data)[1] = 9;
    dunnage_accessor_release(all);
    assert_vector(on->queue, view, 8, 9);
    assert_ok(dunnage_buffer_finish(buffer));
    assert_true(array[0] == 8 && array[1] == 9);
    RELEASE(view, source, bad);
    dunnage_buffer_release(buffer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_is_stale_moves),
        cmocka_unit_test(an_accessor_holds_back_only_what_conflicts),
        cmocka_unit_test(of_two_threads_that_wait_for_each_other_one_gets_an_error),
        cmocka_unit_test(a_plain_release_leaves_the_array_alone),
        cmocka_unit_test(random_accesses_to_structs_agree_with_an_array),
        cmocka_unit_test(too_many_runs_to_track_still_keep_their_gaps),
        cmocka_unit_test(errors_are_reported_and_change_nothing),
    };
    return RUN_ON_DEVICES(tests);
}
