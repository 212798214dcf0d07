/* Users' kernels as nodes. These are C functions, so they run on the CPU backend. */
#include "support/sketch.h"

#include <stdatomic.h>
#include <stdlib.h>

#define F32 DUNNAGE_FLOAT32

enum { ROWS = 4, COLUMNS = 16 };

static atomic_int rows_done;

static float *element(const dunnage_host_view *view, int64_t row, int64_t column)
{
    return (float *)view->data + row * view->strides[0] + column * view->strides[1];
}

/* Writes a row's running sums, and adds its total to a tally. */
static void scan_row(const dunnage_invocation *invocation)
{
    const int64_t row = invocation->group[0];
    float sum = 0;
    for (int64_t column = 0; column < invocation->views[0].shape[1]; column++)
        *element(&invocation->views[1], row, column) = sum +=
            *element(&invocation->views[0], row, column);
    *element(&invocation->views[2], row, 0) += sum;
    rows_done++;
}

static tensor scan(sketch *s, tensor x, tensor tally)
{
    static const dunnage_parameter parameters[] = {
        {sizeof parameters[0], .mode = DUNNAGE_ACCESS_READ},
        {sizeof parameters[0], .mode = DUNNAGE_ACCESS_DISCARD, .offset = 8},
        {sizeof parameters[0], .mode = DUNNAGE_ACCESS_READ_WRITE, .offset = 16}};
    dunnage_kernel *kernel;
    assert_ok(dunnage_kernel_create(s->device->device,
                                    DUNNAGE_OPTIONS(dunnage_kernel_options, .function = scan_row,
                                                    .parameter_count = 3, .parameters = parameters),
                                    &kernel));
    tensor sums =
        s->graph ? SKETCH(s, dunnage_graph_add_tensor, s->graph, F32, DUNNAGE_LIST(ROWS, COLUMNS))
                 : SKETCH(s, dunnage_tensor_create, s->device->device, F32,
                          DUNNAGE_LIST(ROWS, COLUMNS), NULL);
    assert_ok(dunnage_kernel_launch(s->queue, kernel, DUNNAGE_LIST(ROWS),
                                    DUNNAGE_OPTIONS(dunnage_launch_options, .tensor_count = 3,
                                                    .tensors = (tensor[]){x, sums, tally})));
    dunnage_kernel_release(kernel);
    return sums;
}

static tensor new_tally(sketch *s)
{
    return SKETCH(s, dunnage_op_copy, s->queue, sketch_constant(s, F32, DUNNAGE_LIST(ROWS, 1)));
}

static void scans(sketch *s)
{
    tensor x = sketch_input(s, F32, DUNNAGE_LIST(COLUMNS, ROWS)), tally = new_tally(s);
    x = SKETCH(s, dunnage_tensor_permute, x, DUNNAGE_LIST(1, 0));
    sketch_output(s, tally);
    for (int i = 0; i < 3; i++)
        x = sketch_unary(s, DUNNAGE_NEGATE, scan(s, x, tally));
    tensor parts[] = {x, scan(s, sketch_constant(s, F32, DUNNAGE_LIST(ROWS, COLUMNS)), tally),
                      tally};
    sketch_output(s, SKETCH(s, dunnage_op_concat, s->queue, 3, parts, 1, NULL));
}

static void kernels_are_planned_with_the_rest(void **state)
{
    const dunnage_graph_report report = sketch_check(*state, scans, NULL);
    assert_true(report.arena_bytes < report.no_reuse_bytes);
    sketch_check(*state, scans, DUNNAGE_OPTIONS(dunnage_graph_options, .disabled_passes = ~0u));
    sketch_check(*state, scans,
                 DUNNAGE_OPTIONS(dunnage_graph_options, .bind_inputs = true, .bind_outputs = true,
                                 .alignment = 16));
}

static void a_kernel_runs_only_if_its_work_is_seen(void **state)
{
    const test_device *device = *state;
    sketch s = sketch_graph(device, NULL);
    tensor x = sketch_constant(&s, F32, DUNNAGE_LIST(ROWS, COLUMNS));
    scan(&s, x, new_tally(&s));
    scan(&s, x, sketch_ordinary(&s, F32, DUNNAGE_LIST(ROWS, 1)));

    dunnage_program *program;
    rows_done = 0;
    assert_ok(dunnage_graph_compile(s.graph, &program));
    sketch_free(&s);
    for (int run = 0; run < 2; run++)
        assert_ok(dunnage_program_run(device->queue, program));
    dunnage_program_release(program);
    assert_ok(dunnage_queue_finish(device->queue));
    assert_int_equal(rows_done, 2 * ROWS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_are_planned_with_the_rest),
        cmocka_unit_test(a_kernel_runs_only_if_its_work_is_seen),
    };
    setenv("DUNNAGE_TEST_DEVICES", "cpu", true);
    return RUN_ON_DEVICES(tests);
}
