/* The validator of jobs names each fault that is planted in a good one. */
#include "layout/job.h"
#include "support/check.h"

#define FLOATS(...) floats(DUNNAGE_LIST(__VA_ARGS__))

/* `change` is an expression that spoils `job`, a copy of the good one. */
#define assert_caught(good, change, words)                                                         \
    do {                                                                                           \
        dn_job job = (good);                                                                       \
        assert_ok(dn_job_validate(&job));                                                          \
        (change);                                                                                  \
        assert_fails(dn_job_validate(&job), DUNNAGE_INVALID_ARGUMENT, words);                      \
    } while (0)

static dn_view floats(int rank, const int64_t *shape)
{
    dn_view view;
    assert_ok(dn_view_contiguous(DUNNAGE_FLOAT32, rank, shape, &view));
    return view;
}

static dn_job sum_of_two(void)
{
    return (dn_job){.kind = DN_JOB_MOVE,
                    .operand_count = 3,
                    .step_count = 1,
                    .operands = {FLOATS(2, 3), FLOATS(2, 3), FLOATS(2, 3)},
                    .steps = {{DN_STEP_ADD, DUNNAGE_FLOAT32, .a = {2, DUNNAGE_FLOAT32, 0}}},
                    .move.source = 1};
}

static void faults_of_any_job(void **state)
{
    (void)state;
    const dn_job good = sum_of_two();
    assert_caught(good, job.kind = (dn_job_kind)DN_JOB_KIND_COUNT, "DN_JOB_KIND_COUNT");
    assert_caught(good, job.operand_count = DN_MAX_OPERANDS + 1, "DN_MAX_OPERANDS");
    assert_caught(good, job.step_count = DN_MAX_STEPS + 1, "DN_MAX_STEPS");
    assert_caught(good, job.operands[1].dtype = 0, "dtype is 0");
    assert_caught(good, job.operands[1].strides[0] = -3, "first >= 0");
}

static void faults_of_steps(void **state)
{
    (void)state;
    const dn_job good = sum_of_two();
    assert_caught(good, job.steps[0].op = 0, "name");
    assert_caught(good, job.steps[0].op = DN_STEP_AND, "dn_step_takes");
    assert_caught(good, job.steps[0].op = DN_STEP_LESS, "compares");
    assert_caught(good, (job.steps[0].op = DN_STEP_EXP, job.steps[0].swapped = true), "swapped");
    assert_caught(good, job.steps[0].a.operand = 3, "operand_count");
    assert_caught(good, job.steps[0].a.dtype = DUNNAGE_INT32, "== from");
    assert_caught(good, job.operands[2].dtype = DUNNAGE_FLOAT16, "argument->dtype");
    assert_caught(good, job.steps[0].dtype = DUNNAGE_FLOAT16, "[DN_DESTINATION].dtype");
}

static void faults_of_moves(void **state)
{
    (void)state;
    dn_job good = sum_of_two();
    assert_caught(good, job.move.source = DN_NO_OPERAND, "DN_STEP_SET");
    assert_caught(good, job.operands[1].shape[1] = 2, "agree_except");
    good.move.maps[1] = (dn_axis_map){DN_MAP_EDGE, -1, 1};
    assert_caught(good, job.operands[1].shape[1] = 0, "shape[axis] > 0");
    assert_caught(good, job.operands[2].shape[1] = 2, "agree_except");

    good.step_count = 0;
    good.operands[2].dtype = DUNNAGE_INT32;
    good.move = (dn_move){.source = 1, .indexing = {.operand = 2, .count = 1, .extents = {5}}};
    assert_caught(good, job.operands[2].dtype = DUNNAGE_FLOAT32, "is_integer");
    assert_caught(good, job.move.indexing.extents[0] = 0, "extents[k] > 0");
    assert_caught(good, job.move.maps[0].mode = DN_MAP_WRAP, "is_indexed");
}

static void faults_of_windows(void **state)
{
    (void)state;
    dn_job good = {.kind = DN_JOB_CONV,
                   .operand_count = 3,
                   .operands = {FLOATS(1, 6, 5), FLOATS(1, 4, 5), FLOATS(6, 2, 3)},
                   .conv = {.window = {{3}, {1}, {1}, {1}, {1}}, .groups = 2}};
    assert_caught(good, job.operand_count = 2, "first_argument");
    assert_caught(good, job.operands[DN_INPUT].shape[0] = 2, "agree_except");
    assert_caught(good, job.conv.groups = 4, "groups");
    assert_caught(good, job.conv.groups = 1, "inputs / groups");
    assert_caught(good, job.conv.window.extents[0] = 2, "extents[i]");
    assert_caught(good, job.conv.window.strides[0] = 0, "strides[i] > 0");
    assert_caught(good, job.conv.window.pad_after[0] = -1, "pad_after[i] >= 0");
    good.conv.panels = true;
    good.operands[DN_WEIGHTS] = FLOATS(2, 1, 4, 2, 3);
    assert_caught(good, job.operands[DN_WEIGHTS].shape[2] = 2, "panels_hold");
}

static void faults_of_products_and_rows(void **state)
{
    (void)state;
    dn_job good = {.kind = DN_JOB_MATMUL,
                   .operand_count = 3,
                   .step_count = 1,
                   .operands = {FLOATS(2, 4), FLOATS(2, 3), FLOATS(3, 4)},
                   .steps = {{.op = DN_STEP_RELU, .dtype = DUNNAGE_FLOAT32}}};
    assert_caught(good, job.operands[DN_INPUT].shape[1] = 2, "shape[last - 1]");
    assert_caught(good, job.operands[DN_WEIGHTS].shape[1] = 5, "agree_except(weights");
    assert_caught(good, job.steps[0].op = DN_STEP_WHERE, "accepts_step");
    assert_caught(good, job.operands[DN_DESTINATION].dtype = DUNNAGE_FLOAT16, "].dtype");

    good = (dn_job){.kind = DN_JOB_SQUARES,
                    .operand_count = 3,
                    .operands = {FLOATS(2, 1), FLOATS(2, 3), FLOATS(2, 1)},
                    .reduce.axes = 0x2};
    assert_caught(good, job.reduce.axes = 0x6, "rank == 0");
    assert_caught(good, job.reduce.axes = 0x3, "shape[axis] == 1");
    assert_caught(good, job.operands[DN_CENTRE].shape[1] = 3, "DN_CENTRE");
    assert_caught(good, job.kind = DN_JOB_SOFTMAX, "agree_except");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_of_any_job),
        cmocka_unit_test(faults_of_steps),
        cmocka_unit_test(faults_of_moves),
        cmocka_unit_test(faults_of_windows),
        cmocka_unit_test(faults_of_products_and_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
