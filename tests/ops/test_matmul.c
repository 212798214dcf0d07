/* The matrix product against its definition, and the steps that it can end with. */
#include "backend/vulkan/device.h"
#include "backend/vulkan/kernels/compute/cooperative.h"
#include "ops/compute.h"
#include "runtime/device/device.h"
#include "support/reals.h"
#include "support/tensor_cores.h"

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

#define HALVES(layout, ...) TYPED(DUNNAGE_FLOAT16, layout, __VA_ARGS__)

/* Each operand along the depth and across it, in loads of 8, 4, 2 and 1. */
static void test_tensor_cores_read_any_layout(void **state)
{
    static const struct {
        int64_t batches, m, k, n;
        reals_layout a, b, y;
    } cases[] = {
        {1, 37, 72, 40, ROW_MAJOR, ROW_MAJOR, ROW_MAJOR},
        {1, 40, 104, 37, COLUMN_MAJOR, COLUMN_MAJOR, COLUMN_MAJOR},
        {3, 21, 44, 20, ROW_MAJOR, ROW_MAJOR, SCATTERED},
        {1, 18, 70, 9, COLUMN_MAJOR, COLUMN_MAJOR, ROW_MAJOR},
        {2, 19, 33, 35, ROW_MAJOR, ROW_MAJOR, CHANNELS_LAST},
        {2, 24, 96, 40, ROW_MAJOR, COLUMN_MAJOR, ROW_MAJOR}, /* Whole stages are regular. */
        {2, 40, 64, 24, COLUMN_MAJOR, ROW_MAJOR, ROW_MAJOR},
        {2, 9, 25, 19, SCATTERED, SCATTERED, SCATTERED},
    };
    if (!has_tensor_cores(*state))
        skip();
    for (size_t i = 0; i < DN_COUNT_OF(cases); i++) {
        const int64_t batches = cases[i].batches, m = cases[i].m, k = cases[i].k, n = cases[i].n;
        const dunnage_dtype result = i % 2 ? DUNNAGE_FLOAT16 : DUNNAGE_FLOAT32;
        ON_TENSOR_CORES(*state, check_product(HALVES(cases[i].a, batches, m, k),
                                              HALVES(cases[i].b, batches, k, n),
                                              TYPED(result, cases[i].y, batches, m, n)));
    }
}

/* Whether the tile for these sizes is of a class that is not yet among the `count` seen. */
static bool has_new_tile(const dn_vk_limits *limits, int64_t m, int64_t k, int64_t n,
                         const dn_vk_tile_class **seen, size_t *count)
{
    const dn_problem problem = {
        .depth = k, .channels = k, .whole = {.rows = m, .columns = n, .batches = 1}};
    const dn_vk_loading loading = {DN_VK_ALONG, DN_VK_OCTET, k};
    dn_vk_cooperative_plan plan = {.input = loading, .weights = loading};
    assert_true(
        dn_vk_choose_cooperative_tile(limits, &limits->cooperation.float16, &problem, &plan));
    for (size_t i = 0; i < *count; i++) {
        if (seen[i] == plan.tile.kind)
            return false;
    }
    seen[(*count)++] = plan.tile.kind;
    return true;
}

/* With two compute units, small products take the tiles that large ones do on a GPU. Some of those
 * win only where workgroups must be small. */
static void test_every_tile_of_tensor_cores(void **state)
{
    static const int64_t sides[] = {8, 24, 56, 96, 120, 160, 248, 504}, depths[] = {256, 512, 1024};
    const test_device *on = *state;
    if (!has_tensor_cores(on))
        skip();
    dn_vk_limits *limits = &dn_vk_device_of(on->device->backend)->limits;
    const dn_vk_limits own = *limits;
    limits->software = false;
    limits->compute_units = 2;
    limits->architecture = DN_VK_NVIDIA_64_WARPS;
    limits->cooperation.registers *= is_real_gpu(on) ? 1 : 2;
    const dn_vk_tile_class *seen[32];
    size_t count = 0;
    const size_t side_count = DN_COUNT_OF(sides);
    const size_t shapes = side_count * side_count * DN_COUNT_OF(depths);
    for (size_t i = 0; i < 2 * shapes; i++) {
        limits->group_threads = i < shapes ? own.group_threads : 4 * own.cooperation.subgroup_size;
        const int64_t m = sides[i % side_count] - 1, n = sides[i / side_count % side_count];
        const int64_t k = depths[i % shapes / side_count / side_count];
        if (!has_new_tile(limits, m, k, n, seen, &count))
            continue;
        /* A software driver takes a minute to compile a large tile for a ragged depth. */
        for (size_t turn = 0; turn < (is_real_gpu(on) ? 4 : 1); turn++) {
            const reals_layout layout = (count + turn) % 2 ? COLUMN_MAJOR : ROW_MAJOR;
            const int64_t depth = turn < 2 ? k : k - 8;
            check_product(HALVES(ROW_MAJOR, m, depth), HALVES(layout, depth, n),
                          FLOATS(ROW_MAJOR, m, n));
        }
    }
    *limits = own;
    assert_true(count >= (is_real_gpu(on) ? 4 : 11));
}

static void test_bfloat16_on_tensor_cores(void **state)
{
    const test_device *on = *state;
    if (!has_tensor_cores(on) ||
        !dn_vk_device_of(on->device->backend)->limits.cooperation.bfloat16.rows)
        skip();
    const dunnage_dtype brain = DUNNAGE_BFLOAT16;
    ON_TENSOR_CORES(on, check_product(TYPED(brain, ROW_MAJOR, 70, 200),
                                      TYPED(brain, ROW_MAJOR, 200, 88), FLOATS(ROW_MAJOR, 70, 88)));
    ON_TENSOR_CORES(on, check_product(TYPED(brain, COLUMN_MAJOR, 72, 200),
                                      TYPED(brain, COLUMN_MAJOR, 200, 45),
                                      TYPED(brain, ROW_MAJOR, 72, 45)));
}

/* Sums of float16 would stop at 2,048. The second depth is too great for tensor cores. */
static void test_long_sums_of_halves(void **state)
{
    static const int64_t depths[] = {200000, 200008};
    if (!has_tensor_cores(*state))
        skip();
    for (size_t i = 0; i < DN_COUNT_OF(depths); i++) {
        reals a = HALVES(ROW_MAJOR, 5, depths[i]), b = HALVES(COLUMN_MAJOR, depths[i], 17);
        for (int64_t k = 0; k < b.count; k++)
            b.values[k] = a.values[k % a.count] = 1;
        reals_write(&a);
        reals_write(&b);
        check_product(a, b, FLOATS(ROW_MAJOR, 5, 17));
    }
}

static void test_tensor_cores_are_only_for_those_who_want_them(void **state)
{
    if (!has_tensor_cores(*state))
        skip();
    for (int off = 0; off < 2; off++) {
        test_device on =
            reopen_test_device(*state, (dunnage_device_options){.no_tensor_cores = off});
        const dunnage_dtype dtype = off ? DUNNAGE_FLOAT16 : DUNNAGE_FLOAT32;
        check_product(reals_create(&on, dtype, ROW_MAJOR, DUNNAGE_LIST(40, 64)),
                      reals_create(&on, DUNNAGE_FLOAT16, ROW_MAJOR, DUNNAGE_LIST(64, 40)),
                      reals_create(&on, dtype, ROW_MAJOR, DUNNAGE_LIST(40, 40)));
        assert_int_equal(has_tensor_cores(&on), !off);
        assert_int_equal(tensor_core_pipelines(&on), 0);
        close_test_device(&on);
    }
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

/* Beside 1,536, float16 has only whole numbers. A shader compiler must not drop that rounding. */
static void test_each_step_rounds_its_result(void **state)
{
    enum { ROWS = 64, DEPTH = 32, COLUMNS = 64 };
    reals a = HALVES(ROW_MAJOR, ROWS, DEPTH), b = HALVES(ROW_MAJOR, DEPTH, COLUMNS);
    reals y = HALVES(ROW_MAJOR, ROWS, COLUMNS);
    for (int64_t i = 0; i < a.count; i++) {
        a.values[i] = (double)(i % 7) / 4;
        b.values[i] = (double)(i % 5) / 8;
    }
    reals_write(&a);
    reals_write(&b);

    dn_task task;
    dn_compute_begin(&task, DN_JOB_MATMUL, a.tensor, &a.view);
    dn_task_add(&task, b.tensor->storage, &b.view);
    const dn_argument large = {.dtype = DUNNAGE_FLOAT16, .bits = 0x6600};
    dn_task_step(&task, (dn_step){.op = DN_STEP_CAST, .dtype = DUNNAGE_FLOAT16});
    dn_task_step(&task, (dn_step){DN_STEP_ADD, DUNNAGE_FLOAT16, .a = large});
    dn_task_step(&task, (dn_step){DN_STEP_SUBTRACT, DUNNAGE_FLOAT16, .a = large});
    assert_ok(dn_compute_finish(y.on->queue, &task, &y.view, &y.tensor));

    expect_product(&a, &b, &y);
    for (int64_t i = 0; i < y.count; i++)
        y.values[i] = nearbyint(y.values[i]);
    reals_check(&y, 0);
    reals_release(&a);
    reals_release(&b);
    reals_release(&y);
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
        cmocka_unit_test(test_tensor_cores_read_any_layout),
        cmocka_unit_test(test_every_tile_of_tensor_cores),
        cmocka_unit_test(test_bfloat16_on_tensor_cores),
        cmocka_unit_test(test_long_sums_of_halves),
        cmocka_unit_test(test_tensor_cores_are_only_for_those_who_want_them),
        cmocka_unit_test(test_batches_broadcast),
        cmocka_unit_test(test_a_very_long_sum),
        cmocka_unit_test(test_a_sum_in_stages),
        cmocka_unit_test(test_vectors_lose_their_axis),
        cmocka_unit_test(test_the_result_may_be_an_input),
        cmocka_unit_test(test_steps_may_read_the_destination),
        cmocka_unit_test(test_each_step_rounds_its_result),
        cmocka_unit_test(test_shapes_that_do_not_fit),
    };
    return RUN_ON_DEVICES(tests);
}
