/* The matrix product against its definition, and the steps that it can end with. */
#include "ops/compute.h"
#include "support/reals.h"

#include <math.h>

/* All three have the same rank, of 2 or more. */
static void expect_product(const reals *a, const reals *b, reals *y)
{
    const int last = y->view.rank - 1;
    int64_t at[DN_MAX_RANK] = {0};
    for (int64_t i = 0; i < y->count; i++, next_coordinates(last + 1, y->view.shape, at)) {
        const int64_t row = at[last - 1], column = at[last];
        at[last] = 0;
        const double *left = &a->values[reals_index(a, at)];
        at[last - 1] = 0;
        const double *right = &b->values[reals_index(b, at)];
        y->values[i] = 0;
        for (int64_t k = 0; k < a->view.shape[last]; k++)
            y->values[i] += left[k] * right[k * y->view.shape[last] + column];
        at[last - 1] = row;
        at[last] = column;
    }
}

static void check_product(reals a, reals b, reals y)
{
    assert_ok(dunnage_op_matmul(y.on->queue, a.tensor, b.tensor, &y.tensor));
    expect_product(&a, &b, &y);
    reals_check(&y, 1e-4);
    reals_release(&a);
    reals_release(&b);
    reals_release(&y);
}

#define TYPED(dtype, layout, ...) reals_create(*state, dtype, layout, DUNNAGE_LIST(__VA_ARGS__))
#define FLOATS(layout, ...) TYPED(DUNNAGE_FLOAT32, layout, __VA_ARGS__)

static void test_sizes_around_the_tiles(void **state)
{
    static const int64_t sizes[][3] = {{1, 600, 1000}, {49, 1156, 36}, {260, 300, 516},
                                       {1030, 20, 28}, {7, 3, 5},      {3, 0, 2}};
    for (size_t i = 0; i < DN_COUNT_OF(sizes); i++) {
        const int64_t m = sizes[i][0], k = sizes[i][1], n = sizes[i][2];
        check_product(FLOATS(ROW_MAJOR, m, k), FLOATS(ROW_MAJOR, k, n), FLOATS(ROW_MAJOR, m, n));
    }
}

/* The largest, and one that joins its slices in two rounds, on rows that are not aligned. */
static void test_the_tiles_of_a_gpu(void **state)
{
    imitate_gpu(*state, true);
    check_product(FLOATS(ROW_MAJOR, 250, 60), FLOATS(ROW_MAJOR, 60, 252),
                  FLOATS(ROW_MAJOR, 250, 252));
    check_product(FLOATS(ROW_MAJOR, 250, 156), FLOATS(ROW_MAJOR, 156, 126),
                  FLOATS(ROW_MAJOR, 250, 126));
    imitate_gpu(*state, false);
}

/* These are computed transposed, except where `b` could not be the input of such a result. */
static void test_narrow_floats_times_a_few_columns(void **state)
{
    const dunnage_dtype half = DUNNAGE_FLOAT16, brain = DUNNAGE_BFLOAT16, wide = DUNNAGE_FLOAT32;
    const dunnage_dtype types[][3] = {
        {half, half, half}, {brain, wide, wide}, {half, brain, wide}, {brain, half, brain}};
    imitate_gpu(*state, true);
    for (size_t i = 0; i < DN_COUNT_OF(types); i++) {
        const int64_t columns = 1 + 5 * (int64_t)i;
        check_product(TYPED(types[i][0], ROW_MAJOR, 2, 37, 264),
                      TYPED(types[i][1], ROW_MAJOR, 1, 264, columns),
                      TYPED(types[i][2], i % 2 ? ROW_MAJOR : SCATTERED, 2, 37, columns));
    }
    imitate_gpu(*state, false);
}

static void test_any_layout(void **state)
{
    check_product(FLOATS(COLUMN_MAJOR, 37, 301), FLOATS(COLUMN_MAJOR, 301, 70),
                  FLOATS(COLUMN_MAJOR, 37, 70));
    check_product(TYPED(DUNNAGE_FLOAT16, SCATTERED, 9, 21),
                  TYPED(DUNNAGE_FLOAT16, SCATTERED, 21, 13),
                  TYPED(DUNNAGE_FLOAT16, SCATTERED, 9, 13));
}

static void test_batches_broadcast(void **state)
{
    check_product(FLOATS(ROW_MAJOR, 3, 1, 2, 5, 8), FLOATS(ROW_MAJOR, 1, 4, 1, 8, 12),
                  FLOATS(ROW_MAJOR, 3, 4, 2, 5, 12));
    check_product(FLOATS(CHANNELS_LAST, 2, 3, 17, 6), FLOATS(SCATTERED, 2, 3, 6, 17),
                  FLOATS(CHANNELS_LAST, 2, 3, 17, 17));
}

/* More products than lavapipe lets one thread's loops turn, even at 16 to a turn. */
static void test_a_very_long_sum(void **state)
{
    enum { DEPTH = 1200000 };
    reals a = FLOATS(ROW_MAJOR, 1, DEPTH);
    for (int64_t k = 0; k < DEPTH; k++)
        a.values[k] = (double)k / DEPTH;
    reals_write(&a);
    check_product(a, FLOATS(ROW_MAJOR, DEPTH, 1), FLOATS(ROW_MAJOR, 1, 1));
}

/* Past 2^22 products it is taken in stages. Small integers keep its sums exact, so one product that
 * is lost or counted twice shows. */
static void check_dot_in_stages(reals a, reals b, reals y)
{
    reals *const inputs[] = {&a, &b};
    for (size_t i = 0; i < DN_COUNT_OF(inputs); i++) {
        for (int64_t k = 0; k < inputs[i]->count; k++)
            inputs[i]->values[k] = copysign(1, inputs[i]->values[k]);
        reals_write(inputs[i]);
    }
    check_product(a, b, y);
}

static void test_a_sum_in_stages(void **state)
{
    enum { TWO = (1 << 22) + 5, THREE = (1 << 23) + 1 };
    check_dot_in_stages(FLOATS(ROW_MAJOR, 1, THREE), FLOATS(ROW_MAJOR, THREE, 1),
                        FLOATS(ROW_MAJOR, 1, 1));
    check_dot_in_stages(TYPED(DUNNAGE_FLOAT16, ROW_MAJOR, 1, TWO),
                        TYPED(DUNNAGE_FLOAT16, ROW_MAJOR, TWO, 2),
                        TYPED(DUNNAGE_FLOAT16, SCATTERED, 1, 2));
}

static void test_vectors_lose_their_axis(void **state)
{
    const test_device *on = *state;
    reals vector = FLOATS(ROW_MAJOR, 3), square = FLOATS(ROW_MAJOR, 2, 3, 3);
    reals left = FLOATS(ROW_MAJOR, 2, 3), right = FLOATS(ROW_MAJOR, 2, 3);
    reals dot = reals_create(on, DUNNAGE_FLOAT32, ROW_MAJOR, 0, NULL);
    assert_ok(dunnage_op_matmul(on->queue, vector.tensor, square.tensor, &left.tensor));
    assert_ok(dunnage_op_matmul(on->queue, square.tensor, vector.tensor, &right.tensor));
    assert_ok(dunnage_op_matmul(on->queue, vector.tensor, vector.tensor, &dot.tensor));
    const double *v = vector.values;
    for (int i = 0; i < 6; i++) {
        const double *row = &square.values[3 * i], *column = &square.values[i / 3 * 9 + i % 3];
        left.values[i] = v[0] * column[0] + v[1] * column[3] + v[2] * column[6];
        right.values[i] = v[0] * row[0] + v[1] * row[1] + v[2] * row[2];
    }
    dot.values[0] = v[0] * v[0] + v[1] * v[1] + v[2] * v[2];
    reals *const all[] = {&left, &right, &dot, &vector, &square};
    for (size_t i = 0; i < DN_COUNT_OF(all); i++) {
        reals_check(all[i], 1e-6);
        reals_release(all[i]);
    }
}

static void test_the_result_may_be_an_input(void **state)
{
    reals a = FLOATS(ROW_MAJOR, 300, 300), b = FLOATS(ROW_MAJOR, 300, 300);
    reals expected = FLOATS(ROW_MAJOR, 300, 300);
    expect_product(&a, &b, &expected);
    assert_ok(dunnage_op_matmul(a.on->queue, a.tensor, b.tensor, &a.tensor));
    for (int64_t i = 0; i < a.count; i++)
        a.values[i] = expected.values[i];
    reals_check(&a, 1e-5);
    reals_release(&a);
    reals_release(&b);
    reals_release(&expected);
}

/* As a graph fuses them: tanh(2 − max(product × factor + y, 0)), written over y. */
static void test_steps_may_read_the_destination(void **state)
{
    enum { ROWS = 70, COLUMNS = 44 };
    reals a = FLOATS(ROW_MAJOR, ROWS, 16), b = FLOATS(ROW_MAJOR, 16, COLUMNS);
    reals factor = FLOATS(SCATTERED, ROWS, 1), y = FLOATS(ROW_MAJOR, ROWS, COLUMNS);
    reals product = FLOATS(ROW_MAJOR, ROWS, COLUMNS);
    dn_view stretched;
    assert_ok(dn_op_broadcast(&factor.view, 2, y.view.shape, &stretched));

    dn_task task;
    dn_compute_begin(&task, DN_JOB_MATMUL, a.tensor, &a.view);
    dn_task_add(&task, b.tensor->storage, &b.view);
    dn_compute_add_step(&task, DN_STEP_MULTIPLY, factor.tensor, &stretched);
    dn_compute_add_step(&task, DN_STEP_ADD, y.tensor, &y.view);
    const dn_argument two = {.dtype = DUNNAGE_FLOAT32, .bits = 0x40000000};
    const dn_step steps[] = {
        {.op = DN_STEP_RELU, .dtype = DUNNAGE_FLOAT32},
        {.op = DN_STEP_SUBTRACT, .dtype = DUNNAGE_FLOAT32, .a = two, .swapped = true},
        {.op = DN_STEP_TANH, .dtype = DUNNAGE_FLOAT32},
    };
    for (size_t i = 0; i < DN_COUNT_OF(steps); i++) {
        assert_true(dn_compute_accepts_step(&task.job, &steps[i]));
        dn_task_step(&task, steps[i]);
    }
    assert_false(
        dn_compute_accepts_step(&task.job, &(dn_step){.op = DN_STEP_CAST, .dtype = DUNNAGE_INT8}));
    assert_ok(dn_compute_finish(y.on->queue, &task, &y.view, &y.tensor));

    expect_product(&a, &b, &product);
    for (int64_t i = 0; i < y.count; i++)
        y.values[i] =
            tanh(2 - fmax(product.values[i] * factor.values[i / COLUMNS] + y.values[i], 0));
    reals *const all[] = {&y, &a, &b, &factor};
    for (size_t i = 0; i < DN_COUNT_OF(all); i++) {
        reals_check(all[i], 1e-5);
        reals_release(all[i]);
    }
    reals_release(&product);
}

static void test_shapes_that_do_not_fit(void **state)
{
    reals a = FLOATS(ROW_MAJOR, 2, 3, 3), b = FLOATS(ROW_MAJOR, 4, 3, 2);
    dunnage_tensor *y = NULL;
    assert_fails(dunnage_op_matmul(a.on->queue, a.tensor, b.tensor, &y), DUNNAGE_INVALID_ARGUMENT,
                 "matmul: shapes [2, 3, 3] and [4, 3, 2] do not fit");
    assert_fails(dunnage_op_matmul(a.on->queue, b.tensor, b.tensor, &y), DUNNAGE_INVALID_ARGUMENT,
                 "do not fit");
    assert_null(y);
    reals_release(&a);
    reals_release(&b);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sizes_around_the_tiles),
        cmocka_unit_test(test_the_tiles_of_a_gpu),
        cmocka_unit_test(test_narrow_floats_times_a_few_columns),
        cmocka_unit_test(test_any_layout),
        cmocka_unit_test(test_batches_broadcast),
        cmocka_unit_test(test_a_very_long_sum),
        cmocka_unit_test(test_a_sum_in_stages),
        cmocka_unit_test(test_vectors_lose_their_axis),
        cmocka_unit_test(test_the_result_may_be_an_input),
        cmocka_unit_test(test_steps_may_read_the_destination),
        cmocka_unit_test(test_shapes_that_do_not_fit),
    };
    return RUN_ON_DEVICES(tests);
}
