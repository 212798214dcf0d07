/* Resizing on each kind of queue. The ONNX and Python tests hold its filters to references. */
#include "support/reals.h"
#include "support/vectors.h"

#include <math.h>

static const dunnage_resize_options corners = {sizeof corners, DUNNAGE_RESIZE_LINEAR,
                                               .coordinates = DUNNAGE_COORDINATES_ALIGN_CORNERS};

/* Between its corners, a plane is interpolated exactly. */
static reals plane(const test_device *on, reals_layout layout, int64_t rows, int64_t columns)
{
    reals r = reals_create(on, DUNNAGE_FLOAT32, layout, DUNNAGE_LIST(rows, columns));
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column++)
            r.values[row * columns + column] =
                (double)row / (double)(rows - 1) - 3 * (double)column / (double)(columns - 1);
    }
    return r;
}

static void resize_plane(const test_device *on, dunnage_queue *queue, reals *x, reals *y)
{
    *x = plane(on, COLUMN_MAJOR, 3, 9);
    *y = plane(on, SCATTERED, 8, 4);
    reals_write(x);
    assert_ok(dunnage_op_resize(queue, x->tensor, DUNNAGE_LIST(8, 4), &corners, &y->tensor));
}

static void check_plane(reals *x, reals *y)
{
    reals_check(y, 1e-6);
    reals_release(x);
    reals_release(y);
}

static void test_between_any_views(void **state)
{
    const test_device *on = *state;
    reals x, y;
    resize_plane(on, on->queue, &x, &y);
    check_plane(&x, &y);
}

static void test_in_a_recording(void **state)
{
    const test_device *on = *state;
    reals x, y;
    dunnage_recording *recording;
    assert_ok(dunnage_recording_create(on->device, &recording));
    resize_plane(on, dunnage_recording_queue(recording), &x, &y);
    assert_ok(dunnage_recording_finish(recording));
    for (int turn = 0; turn < 2; turn++)
        assert_ok(dunnage_recording_replay(on->queue, recording));
    dunnage_recording_release(recording);
    check_plane(&x, &y);
}

static void test_in_a_graph(void **state)
{
    const test_device *on = *state;
    reals x, y;
    dunnage_graph *graph;
    dunnage_program *program;
    assert_ok(dunnage_graph_create(on->device, NULL, &graph));
    resize_plane(on, dunnage_graph_queue(graph), &x, &y);
    assert_ok(dunnage_graph_compile(graph, &program));
    dunnage_graph_release(graph);
    assert_ok(dunnage_program_run(on->queue, program));
    dunnage_program_release(program);
    check_plane(&x, &y);
}

static void test_the_result_may_overlap_the_source(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *all = vector_from(on->queue, 6, 1), *half = vector_part(all, 0, 3);
    assert_ok(dunnage_op_resize(on->queue, half, DUNNAGE_LIST(6), NULL, &all));
    assert_vector(on->queue, all, 1, 1, 2, 2, 3, 3);
    RELEASE(all, half);
}

#define assert_refused(x, extent, status, words, ...)                                              \
    assert_fails(dunnage_op_resize(on->queue, x, DUNNAGE_LIST(extent),                             \
                                   DUNNAGE_OPTIONS(dunnage_resize_options, __VA_ARGS__), &y),      \
                 DUNNAGE_##status, words)

static void test_refusals(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *x = vector_from(on->queue, 4, 1), *none = vector_part(x, 0, 0), *y = NULL;
    assert_refused(NULL, 2, INVALID_ARGUMENT, "resize: source is NULL", .mode = 0);
    assert_refused(x, 2, INVALID_ARGUMENT, "mode is 3", .mode = 3);
    assert_refused(x, 2, INVALID_ARGUMENT, "coordinates is 7", .coordinates = 7);
    assert_refused(x, 2, INVALID_ARGUMENT, "rounding is 5", .rounding = 5);
    assert_refused(x, 2, INVALID_ARGUMENT, "scale of axis 0 is nan", .scales = &(double){NAN});
    assert_refused(x, 2, INVALID_ARGUMENT, "a region is given", .region = (double[]){0, 1});
    assert_refused(x, -1, INVALID_ARGUMENT, "-1", .mode = 0);
    assert_refused(none, 2, INVALID_ARGUMENT, "axis 0 is empty", .mode = 0);
    assert_refused(x, 1 << 23, UNSUPPORTED, "the limit is", .mode = DUNNAGE_RESIZE_CUBIC);
    assert_refused(x, 2, UNSUPPORTED, "the limit is", .mode = DUNNAGE_RESIZE_LINEAR,
                   .antialias = true, .scales = &(double){1e-300});
    assert_fails(dunnage_op_resize(on->queue, x, DUNNAGE_LIST(2, 2), NULL, &y),
                 DUNNAGE_INVALID_ARGUMENT, "shape has 2 extents");
    assert_null(y);
    y = x;
    assert_refused(x, 1, INVALID_ARGUMENT, "result has shape [4]; expected [1]", .mode = 0);
    assert_vector(on->queue, x, 1, 2, 3, 4);
    RELEASE(x, none);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_between_any_views),
        cmocka_unit_test(test_in_a_recording),
        cmocka_unit_test(test_in_a_graph),
        cmocka_unit_test(test_the_result_may_overlap_the_source),
        cmocka_unit_test(test_refusals),
    };
    return RUN_ON_DEVICES(tests);
}
