/* Reductions, softmax and the two norms against their definitions. */
#include "layout/element.h"
#include "ops/compute.h"
#include "support/reals.h"

#include <math.h>
#include <stdlib.h>

typedef struct statistics {
    double sum, mean, largest, variance, exponentials;
} statistics;

/* Of the values that differ from the one at `at` only on the axes in the set. */
static statistics gather(const reals *x, unsigned axes, const int64_t *at)
{
    int64_t extents[DN_MAX_RANK], count = 1;
    for (int axis = 0; axis < x->view.rank; axis++) {
        extents[axis] = axes >> axis & 1 ? x->view.shape[axis] : 1;
        count *= extents[axis];
    }
    statistics s = {.largest = -INFINITY};
    for (int pass = 0; pass < 2; pass++) {
        int64_t step[DN_MAX_RANK] = {0}, from[DN_MAX_RANK];
        for (int64_t i = 0; i < count; i++, next_coordinates(x->view.rank, extents, step)) {
            for (int axis = 0; axis < x->view.rank; axis++)
                from[axis] = axes >> axis & 1 ? step[axis] : at[axis];
            const double value = x->values[reals_index(x, from)];
            if (pass == 0) {
                s.sum += value;
                s.largest = value > s.largest || isnan(value) ? value : s.largest;
            } else {
                s.variance += (value - s.mean) * (value - s.mean);
                s.exponentials += exp(value - s.largest);
            }
        }
        s.mean = s.sum / (double)count;
    }
    s.variance /= (double)count;
    return s;
}

static double wrapped(double sum, dunnage_dtype dtype)
{
    if (dn_dtype_is_float(dtype))
        return sum;
    const uint64_t mask = UINT64_MAX >> (64 - dunnage_dtype_bits(dtype));
    return dn_element_to_double((uint64_t)(int64_t)sum & mask, dtype);
}

static void check_reduction(dunnage_reduction reduction, unsigned axes, reals x)
{
    int64_t shape[DN_MAX_RANK], list[DN_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < x.view.rank; axis++) {
        shape[axis] = axes >> axis & 1 ? 1 : x.view.shape[axis];
        if (axes >> axis & 1)
            list[count++] = axis - x.view.rank;
    }
    reals y = reals_create(x.on, x.view.dtype, SCATTERED, x.view.rank, shape);
    assert_ok(dunnage_op_reduce(x.on->queue, reduction, x.tensor, count, list, &y.tensor));

    const bool exact = !dn_dtype_is_float(x.view.dtype);
    int64_t at[DN_MAX_RANK] = {0};
    for (int64_t i = 0; i < y.count; i++, next_coordinates(y.view.rank, shape, at)) {
        const statistics s = gather(&x, axes, at);
        const double sum = reduction == DUNNAGE_REDUCE_SUM ? wrapped(s.sum, x.view.dtype) : 0;
        y.values[i] =
            (double[]){0, sum, exact ? trunc(s.mean) : s.mean, s.largest, s.variance}[reduction];
    }
    reals_check(&y, exact ? 0 : x.view.dtype == DUNNAGE_FLOAT64 ? 1e-13 : 1e-5);
    reals_release(&x);
    reals_release(&y);
}

#define TYPED(dtype, layout, ...) reals_create(*state, dtype, layout, DUNNAGE_LIST(__VA_ARGS__))
#define FLOATS(layout, ...) TYPED(DUNNAGE_FLOAT32, layout, __VA_ARGS__)

static reals changed(reals r, int64_t index, double value)
{
    r.values[index] = value;
    reals_write(&r);
    return r;
}

static reals shifted(reals r, double scale, double shift)
{
    for (int64_t i = 0; i < r.count; i++)
        r.values[i] = r.values[i] * scale + shift;
    reals_write(&r);
    return r;
}

static void test_any_axes(void **state)
{
    check_reduction(DUNNAGE_REDUCE_SUM, 0x5, FLOATS(SCATTERED, 3, 4, 5, 2));
    check_reduction(DUNNAGE_REDUCE_MEAN, 0xc, FLOATS(CHANNELS_LAST, 2, 300, 7, 7));
    check_reduction(DUNNAGE_REDUCE_MAX, 0x2, changed(FLOATS(ROW_MAJOR, 9, 5001), 7777, NAN));
    check_reduction(DUNNAGE_REDUCE_VARIANCE, 0x1, shifted(FLOATS(ROW_MAJOR, 64, 3), 1, 100));
    check_reduction(DUNNAGE_REDUCE_SUM, 0, TYPED(DUNNAGE_BFLOAT16, ROW_MAJOR, 3, 4));
    check_reduction(DUNNAGE_REDUCE_MEAN, 0x1, shifted(FLOATS(ROW_MAJOR, 1 << 20), 1, 1));
}

static void test_empty_sets(void **state)
{
    for (int reduction = DUNNAGE_REDUCE_SUM; reduction <= DUNNAGE_REDUCE_MAX; reduction++)
        check_reduction(reduction, 0x2, FLOATS(ROW_MAJOR, 2, 0, 3));

    reals none = TYPED(DUNNAGE_INT16, ROW_MAJOR, 0), lowest = TYPED(DUNNAGE_INT16, ROW_MAJOR, 1);
    assert_ok(dunnage_op_reduce(none.on->queue, DUNNAGE_REDUCE_MAX, none.tensor, DUNNAGE_LIST(0),
                                &lowest.tensor));
    lowest.values[0] = INT16_MIN;
    reals_check(&lowest, 0);
    reals_release(&none);
    reals_release(&lowest);
}

static void test_types_that_float32_cannot_hold(void **state)
{
    check_reduction(DUNNAGE_REDUCE_SUM, 0x2,
                    shifted(TYPED(DUNNAGE_INT64, ROW_MAJOR, 3, 99), 1000003, 0));
    check_reduction(DUNNAGE_REDUCE_MAX, 0x1,
                    shifted(TYPED(DUNNAGE_INT64, ROW_MAJOR, 2, 50), 1000003, 0));
    check_reduction(DUNNAGE_REDUCE_MEAN, 0x2,
                    shifted(TYPED(DUNNAGE_INT32, SCATTERED, 20, 33), 4001, 0));
    check_reduction(DUNNAGE_REDUCE_MEAN, 0x2, TYPED(DUNNAGE_UINT8, ROW_MAJOR, 4, 600));
    check_reduction(DUNNAGE_REDUCE_MAX, 0x2, TYPED(DUNNAGE_BOOL, ROW_MAJOR, 30, 2));
    check_reduction(DUNNAGE_REDUCE_MEAN, 0x1, TYPED(DUNNAGE_FLOAT64, ROW_MAJOR, 77, 3));
    check_reduction(DUNNAGE_REDUCE_MAX, 0x2,
                    changed(TYPED(DUNNAGE_FLOAT64, ROW_MAJOR, 3, 9), 4, NAN));
}

/* In place. Without a scale it is a softmax. */
static void check_normalised(reals x, int axis, const reals *scale, const reals *bias)
{
    const int rank = x.view.rank;
    const unsigned axes = scale ? (1U << rank) - (1U << axis) : 1U << axis;
    if (scale)
        assert_ok(dunnage_op_layer_norm(x.on->queue, x.tensor, scale->tensor, bias->tensor, axis,
                                        0.01F, &x.tensor));
    else
        assert_ok(dunnage_op_softmax(x.on->queue, x.tensor, axis, &x.tensor));

    double *expected = test_malloc((size_t)x.count * sizeof *expected);
    int64_t at[DN_MAX_RANK] = {0};
    reals rows = x;
    dn_view_collapse(&rows.view, axes);
    statistics *known = test_malloc((size_t)dn_view_count(&rows.view) * sizeof *known);
    for (int64_t i = 0, count = 0; i < x.count; i++, next_coordinates(rank, x.view.shape, at)) {
        if (reals_index(&rows, at) == count)
            known[count++] = gather(&x, axes, at);
        const statistics s = known[reals_index(&rows, at)];
        expected[i] = scale ? (x.values[i] - s.mean) / sqrt(s.variance + 0.01) *
                                      scale->values[i % scale->count] +
                                  bias->values[i % bias->count]
                            : exp(x.values[i] - s.largest) / s.exponentials;
    }
    test_free(known);
    test_free(x.values);
    x.values = expected;
    reals_check(&x, 1e-5);
    reals_release(&x);
}

static void test_softmax(void **state)
{
    check_normalised(shifted(FLOATS(ROW_MAJOR, 5, 197), 20, 10000), 1, NULL, NULL);
    check_normalised(changed(FLOATS(ROW_MAJOR, 2, 9000), 5, -INFINITY), 1, NULL, NULL);
    check_normalised(TYPED(DUNNAGE_FLOAT16, SCATTERED, 3, 7, 5), 1, NULL, NULL);
}

static void test_layer_norm(void **state)
{
    reals scale = FLOATS(ROW_MAJOR, 6, 32), bias = FLOATS(ROW_MAJOR, 32);
    check_normalised(shifted(FLOATS(ROW_MAJOR, 7, 6, 32), 1, 10), 1, &scale, &bias);
    check_normalised(FLOATS(COLUMN_MAJOR, 3, 6, 32), 2, &scale, &bias);
    reals_release(&scale);
    reals_release(&bias);
}

/* Its lanes hold a row in their registers, whether or not that is aligned. */
static void test_the_kernels_of_a_gpu(void **state)
{
    imitate_gpu(*state, true);
    reals scale = FLOATS(ROW_MAJOR, 200), bias = FLOATS(ROW_MAJOR, 200);
    check_normalised(FLOATS(ROW_MAJOR, 300, 197), 1, NULL, NULL);
    check_normalised(FLOATS(ROW_MAJOR, 300, 200), 1, &scale, &bias);
    reals_release(&scale);
    reals_release(&bias);
    imitate_gpu(*state, false);
}

/* On lavapipe each step costs loop turns, which run out silently. */
static void test_many_steps_on_a_long_row(void **state)
{
    reals x = FLOATS(ROW_MAJOR, 4096), addend = FLOATS(ROW_MAJOR, 4096);
    dn_task task;
    dn_compute_begin(&task, DN_JOB_SOFTMAX, x.tensor, &x.view);
    task.job.reduce.axes = 1;
    dn_compute_add_step(&task, DN_STEP_ADD, addend.tensor, &addend.view);
    while (task.job.step_count < DN_MAX_STEPS)
        dn_task_step(&task, (dn_step){.op = DN_STEP_NEGATE, .dtype = DUNNAGE_FLOAT32});
    assert_ok(dn_compute_finish(x.on->queue, &task, &x.view, &x.tensor));

    const statistics s = gather(&x, 1, (int64_t[]){0});
    for (int64_t i = 0; i < x.count; i++)
        x.values[i] = -(exp(x.values[i] - s.largest) / s.exponentials + addend.values[i]);
    reals_check(&x, 1e-6);
    reals_release(&x);
    reals_release(&addend);
}

/* ---- Rows that are taken in stages: those of more than 2^18 elements ---- */

enum { RAGGED = (1 << 18) + 4099 };

#define RANK_12(first) first, 1, 2, 1, 3, 1, 2, 1, 1, 50, 1, 441

static void test_long_reductions(void **state)
{
    for (int reduction = DUNNAGE_REDUCE_SUM; reduction <= DUNNAGE_REDUCE_VARIANCE; reduction++) {
        check_reduction(reduction, 0xe, shifted(FLOATS(ROW_MAJOR, 1, 4, 512, 512), 1, 3));
        check_reduction(reduction, 0x1, shifted(FLOATS(ROW_MAJOR, RAGGED, 2), 1, -100));
    }
    check_reduction(DUNNAGE_REDUCE_MAX, 0x2,
                    changed(FLOATS(ROW_MAJOR, 2, RAGGED), RAGGED - 1, NAN));
    check_reduction(DUNNAGE_REDUCE_MAX, 0x1, changed(FLOATS(ROW_MAJOR, RAGGED), RAGGED - 1, 2));
    check_reduction(DUNNAGE_REDUCE_VARIANCE, 0xd, FLOATS(SCATTERED, 7, 2, 301, 131));
    check_reduction(DUNNAGE_REDUCE_SUM, 0x7, shifted(FLOATS(COLUMN_MAJOR, 4096, 1, 65), 1, 1));
    check_reduction(DUNNAGE_REDUCE_VARIANCE, 0xffe, FLOATS(ROW_MAJOR, RANK_12(2)));
    check_reduction(DUNNAGE_REDUCE_MEAN, 0xfff, shifted(FLOATS(SCATTERED, RANK_12(2)), 1, 1));
}

static void test_a_long_mean_whose_sum_is_past_float32(void **state)
{
    check_reduction(DUNNAGE_REDUCE_MEAN, 1, shifted(FLOATS(ROW_MAJOR, RAGGED), 1e33, 1e34));
    check_reduction(DUNNAGE_REDUCE_VARIANCE, 1, shifted(FLOATS(ROW_MAJOR, RAGGED), 2e17, 0));
}

static void test_long_reductions_of_every_type(void **state)
{
    for (dunnage_dtype dtype = 1; (int)dtype < DN_DTYPE_COUNT; dtype++) {
        if (dunnage_dtype_bits(dtype) < (dn_dtype_is_float(dtype) ? 16 : 8))
            continue;
        check_reduction(DUNNAGE_REDUCE_MAX, 1, TYPED(dtype, ROW_MAJOR, RAGGED));
        if (dtype == DUNNAGE_BOOL)
            continue;
        /* The sums are past what the narrow types hold, and the signed means are negative. */
        const double shift = dn_dtype_is_signed_integer(dtype) ? -50 : 0.5;
        check_reduction(DUNNAGE_REDUCE_MEAN, 1,
                        shifted(TYPED(dtype, ROW_MAJOR, RAGGED), 0.5, shift));
        check_reduction(DUNNAGE_REDUCE_SUM, 1,
                        shifted(TYPED(dtype, ROW_MAJOR, RAGGED), 0.5, shift / 4));
        if (dn_dtype_is_half_float(dtype))
            check_reduction(DUNNAGE_REDUCE_VARIANCE, 1,
                            shifted(TYPED(dtype, ROW_MAJOR, RAGGED), 300, 0));
    }
}

static void test_long_softmax(void **state)
{
    check_normalised(shifted(FLOATS(ROW_MAJOR, 1 << 20), 20, 10000), 0, NULL, NULL);
    check_normalised(changed(TYPED(DUNNAGE_FLOAT16, SCATTERED, RAGGED, 2), 9, 12), 0, NULL, NULL);

    /* Whole parts of the first row are masked, and all of the second, which gives NaN. */
    reals masked = FLOATS(ROW_MAJOR, 2, RAGGED);
    for (int64_t i = 5000; i < masked.count; i++)
        masked.values[i] = -INFINITY;
    check_normalised(changed(masked, RAGGED - 1, 3), 1, NULL, NULL);
}

static void test_long_layer_norm(void **state)
{
    reals scale = FLOATS(ROW_MAJOR, 512, 512), bias = FLOATS(ROW_MAJOR, 512);
    check_normalised(shifted(FLOATS(ROW_MAJOR, 1, 4, 512, 512), 1, 10), 1, &scale, &bias);
    reals_release(&scale);
    reals_release(&bias);

    scale = TYPED(DUNNAGE_FLOAT16, ROW_MAJOR, 441), bias = TYPED(DUNNAGE_FLOAT16, SCATTERED, 441);
    check_normalised(shifted(TYPED(DUNNAGE_FLOAT16, COLUMN_MAJOR, RANK_12(2)), 30000, 20000), 1,
                     &scale, &bias);
    reals_release(&scale);
    reals_release(&bias);
}

static void test_long_rows_on_the_kernels_of_a_gpu(void **state)
{
    imitate_gpu(*state, true);
    check_reduction(DUNNAGE_REDUCE_VARIANCE, 0x1, shifted(FLOATS(ROW_MAJOR, RAGGED, 2), 1, 100));
    check_normalised(shifted(FLOATS(ROW_MAJOR, 65 * 4096), 20, 0), 0, NULL, NULL);
    imitate_gpu(*state, false);
}

static void test_a_long_pool_of_float16_gives_float32(void **state)
{
    reals x = shifted(TYPED(DUNNAGE_FLOAT16, CHANNELS_LAST, 1, 2, 700, 701), 1, 2);
    reals y = FLOATS(SCATTERED, 1, 2, 1, 1);
    assert_ok(dunnage_op_pool(x.on->queue, DUNNAGE_REDUCE_SUM, x.tensor, x.view.shape + 2, NULL,
                              &y.tensor));
    for (int64_t channel = 0; channel < y.count; channel++)
        y.values[channel] = gather(&x, 0xc, (int64_t[]){0, channel, 0, 0}).sum;
    reals_check(&y, 1e-6);
    reals_release(&x);
    reals_release(&y);
}

/* It takes three stages, and more elements than one launch can count. */
static void test_a_row_of_over_a_billion_elements(void **state)
{
    const test_device *device = *state;
    if (!is_real_gpu(device) && !getenv("DUNNAGE_TEST_HUGE"))
        skip();
    enum { COPIES = (1 << 18) + 3 };
    reals x = FLOATS(ROW_MAJOR, 4097), y = FLOATS(ROW_MAJOR, 1, 1);
    for (int64_t i = 0; i < x.count; i++)
        x.values[i] = i % 2 ? -1 : 1;
    x = changed(x, 1000, 5); /* Every partial sum is exact. */
    dunnage_tensor *row;
    assert_ok(dunnage_tensor_broadcast(x.tensor, DUNNAGE_LIST(COPIES, 4097), &row));
    assert_ok(
        dunnage_op_reduce(device->queue, DUNNAGE_REDUCE_SUM, row, DUNNAGE_LIST(0, 1), &y.tensor));
    y.values[0] = COPIES * gather(&x, 1, (int64_t[]){0}).sum;
    reals_check(&y, 0);
    dunnage_tensor_release(row);
    reals_release(&x);
    reals_release(&y);
}

/* ---- Batch norm, and refusals ---- */

static void check_batch_norm(reals x, dunnage_dtype parameter_dtype)
{
    reals p[4], y = reals_create(x.on, x.view.dtype, ROW_MAJOR, x.view.rank, x.view.shape);
    for (int i = 0; i < 4; i++)
        p[i] = shifted(reals_create(x.on, parameter_dtype, SCATTERED, 1, &x.view.shape[1]), 1, i);
    assert_ok(dunnage_op_batch_norm(x.on->queue, x.tensor, p[0].tensor, p[1].tensor, p[2].tensor,
                                    p[3].tensor, 0.25F, &y.tensor));
    int64_t at[DN_MAX_RANK] = {0};
    for (int64_t i = 0; i < y.count; i++, next_coordinates(y.view.rank, y.view.shape, at)) {
        const int64_t c = at[1];
        y.values[i] =
            (x.values[i] - p[2].values[c]) / sqrt(p[3].values[c] + 0.25) * p[0].values[c] +
            p[1].values[c];
    }
    reals_check(&y, 1e-6);
    for (int i = 0; i < 4; i++)
        reals_release(&p[i]);
    reals_release(&x);
    reals_release(&y);
}

static void test_batch_norm(void **state)
{
    check_batch_norm(FLOATS(CHANNELS_LAST, 2, 5, 3, 4), DUNNAGE_FLOAT32);
    check_batch_norm(TYPED(DUNNAGE_FLOAT16, ROW_MAJOR, 3, 6), DUNNAGE_BFLOAT16);
}

static void test_refusals(void **state)
{
    reals x = FLOATS(ROW_MAJOR, 2, 3), flags = TYPED(DUNNAGE_BOOL, ROW_MAJOR, 2);
    dunnage_queue *queue = x.on->queue;
    dunnage_tensor *y = NULL, *t = x.tensor;
    assert_fails(dunnage_op_reduce(queue, DUNNAGE_REDUCE_SUM, t, DUNNAGE_LIST(1, -1), &y),
                 DUNNAGE_INVALID_ARGUMENT, "reduce: axis 1 is given twice");
    assert_fails(dunnage_op_reduce(queue, DUNNAGE_REDUCE_SUM, flags.tensor, DUNNAGE_LIST(0), &y),
                 DUNNAGE_UNSUPPORTED, "x is bool");
    assert_fails(dunnage_op_softmax(queue, t, 2, &y), DUNNAGE_OUT_OF_RANGE, "softmax: axis 2");
    assert_fails(dunnage_op_layer_norm(queue, t, flags.tensor, NULL, 1, 0, &y),
                 DUNNAGE_INVALID_ARGUMENT, "scale is bool");
    assert_fails(dunnage_op_batch_norm(queue, t, t, t, t, t, 0, &y), DUNNAGE_INVALID_ARGUMENT,
                 "scale has shape [2, 3]; expected [3]");
    assert_null(y);
    reals_release(&x);
    reals_release(&flags);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_axes),
        cmocka_unit_test(test_empty_sets),
        cmocka_unit_test(test_types_that_float32_cannot_hold),
        cmocka_unit_test(test_softmax),
        cmocka_unit_test(test_layer_norm),
        cmocka_unit_test(test_the_kernels_of_a_gpu),
        cmocka_unit_test(test_many_steps_on_a_long_row),
        cmocka_unit_test(test_long_reductions),
        cmocka_unit_test(test_a_long_mean_whose_sum_is_past_float32),
        cmocka_unit_test(test_long_reductions_of_every_type),
        cmocka_unit_test(test_long_softmax),
        cmocka_unit_test(test_long_layer_norm),
        cmocka_unit_test(test_long_rows_on_the_kernels_of_a_gpu),
        cmocka_unit_test(test_a_long_pool_of_float16_gives_float32),
        cmocka_unit_test(test_a_row_of_over_a_billion_elements),
        cmocka_unit_test(test_batch_norm),
        cmocka_unit_test(test_refusals),
    };
    return RUN_ON_DEVICES(tests);
}
