/* Programs: their inputs and outputs, bound tensors, workspaces, and what is refused. */
#include "support/sketch.h"

#include "support/check_move.h"

#define F32 DUNNAGE_FLOAT32
#define INVALID DUNNAGE_INVALID_ARGUMENT
#define BOUND DUNNAGE_OPTIONS(dunnage_graph_options, .bind_inputs = true, .bind_outputs = true)

enum { WIDTH = 40, LAYERS = 6 };

static dunnage_counters count(const test_device *device)
{
    dunnage_counters counters = {.struct_size = sizeof counters};
    assert_ok(dunnage_queue_finish(device->queue));
    assert_ok(dunnage_device_get_counters(device->device, &counters));
    return counters;
}

static dunnage_program *compile(sketch *s)
{
    dunnage_program *program;
    assert_ok(dunnage_graph_compile(s->graph, &program));
    return program;
}

/* Each layer shifts the columns by one, through the same weights. */
static tensor layers(sketch *s, tensor x)
{
    static float shift[WIDTH][WIDTH];
    for (int i = 0; i < WIDTH; i++)
        shift[i][(i + 1) % WIDTH] = 1;
    tensor weights = s->graph ? SKETCH(s, dunnage_graph_add_constant, s->graph, F32,
                                       DUNNAGE_LIST(WIDTH, WIDTH), shift)
                              : sketch_given(s, F32, DUNNAGE_LIST(WIDTH, WIDTH), shift);
    for (int layer = 0; layer < LAYERS; layer++)
        x = SKETCH(s, dunnage_op_matmul, s->queue, x, weights);
    return x;
}

static void odd_outputs(sketch *s)
{
    tensor x = sketch_input(s, F32, DUNNAGE_LIST(3, 4)), y = sketch_unary(s, DUNNAGE_NEGATE, x);
    sketch_input(s, DUNNAGE_INT8, DUNNAGE_LIST(5));
    sketch_output(s, x);
    sketch_output(s, y);
    sketch_output(s, y);
    sketch_output(s, sketch_constant(s, DUNNAGE_INT4, DUNNAGE_LIST(3, 3)));
    sketch_output(s, sketch_constant(s, F32, 0, NULL));
    sketch_output(s, SKETCH(s, dunnage_tensor_broadcast, y, DUNNAGE_LIST(2, 3, 4)));
    sketch_output(s, SKETCH(s, dunnage_tensor_slice, y, 1, 0, 0, 1));
    sketch_output(s, sketch_input(s, F32, DUNNAGE_LIST(2, 0)));
    sketch_output(s, sketch_constant(s, F32, DUNNAGE_LIST(0)));
}

static void nothing(sketch *s)
{
    (void)s;
}

static void any_tensor_can_be_an_output(void **state)
{
    sketch_check(*state, odd_outputs, NULL);
    sketch_check(*state, odd_outputs, BOUND);
    sketch_check(*state, odd_outputs,
                 DUNNAGE_OPTIONS(dunnage_graph_options, .disabled_passes = ~0u));
    assert_int_equal(sketch_check(*state, nothing, NULL).arena_bytes, 0);
}

static void a_run_allocates_and_uploads_nothing(void **state)
{
    const test_device *device = *state;
    sketch s = sketch_graph(device, NULL);
    sketch_output(&s, layers(&s, sketch_input(&s, F32, DUNNAGE_LIST(2, WIDTH))));
    const dunnage_graph_report report = sketch_plan(&s);
    dunnage_program *program = compile(&s);
    sketch_free(&s);

    assert_ok(dunnage_program_run(device->queue, program));
    const dunnage_counters before = count(device);
    assert_ok(dunnage_program_run(device->queue, program));
    const dunnage_counters after = count(device);
    assert_int_equal(after.allocations, before.allocations);
    assert_int_equal(after.driver_allocations, before.driver_allocations);
    assert_int_equal(after.uploaded_bytes, before.uploaded_bytes);
    assert_int_equal(after.kernels - before.kernels, report.kernels);
    assert_in_range(after.barriers - before.barriers, report.barriers, report.barriers + 1);
    assert_null(dunnage_program_input(program, 1));
    dunnage_program_release(program);
}

static void ports_describe_bound_tensors(void **state)
{
    sketch s = sketch_graph(*state, BOUND);
    tensor x = SKETCH(&s, dunnage_graph_add_input, s.graph, "x", F32, DUNNAGE_LIST(2, WIDTH));
    assert_ok(dunnage_graph_add_output(s.graph, "same", x));
    tensor row = SKETCH(&s, dunnage_tensor_select, x, 0, 1);
    assert_ok(dunnage_graph_add_output(
        s.graph, "row", SKETCH(&s, dunnage_op_cast, s.queue, row, DUNNAGE_INT8, NULL)));
    dunnage_program *program = compile(&s);
    sketch_free(&s);

    dunnage_port port = {.struct_size = sizeof port};
    assert_int_equal(dunnage_program_input_count(program), 1);
    assert_int_equal(dunnage_program_output_count(program), 2);
    assert_ok(dunnage_program_describe_input(program, 0, &port));
    assert_string_equal(port.name, "x");
    assert_true(port.dtype == F32 && port.rank == 2 && port.shape[0] == 2);
    assert_ok(dunnage_program_describe_output(program, 1, &port));
    assert_string_equal(port.name, "row");
    assert_true(port.dtype == DUNNAGE_INT8 && port.rank == 1 && port.shape[0] == WIDTH);
    assert_fails(dunnage_program_describe_input(program, 1, &port), DUNNAGE_OUT_OF_RANGE,
                 "index is 1; there are 1");
    dunnage_program_release(program);
}

static void tensors_are_bound_in_turn(void **state)
{
    const test_device *device = *state;
    sketch s = sketch_graph(device, BOUND), direct = sketch_direct(device);
    sketch_output(&s, layers(&s, sketch_input(&s, F32, DUNNAGE_LIST(2, WIDTH))));
    dunnage_program *program = compile(&s);
    assert_null(dunnage_program_input(program, 0));

    /* More slots than recordings are kept, and then fewer. */
    tensor inputs = sketch_ordinary(&direct, F32, DUNNAGE_LIST(11, 2, WIDTH));
    tensor outputs = sketch_ordinary(&direct, F32, DUNNAGE_LIST(11, 2, WIDTH));
    for (int64_t run = 0; run < 40; run++) {
        tensor input = SKETCH(&direct, dunnage_tensor_select, inputs, 0, run % (run < 25 ? 11 : 3));
        tensor output =
            SKETCH(&direct, dunnage_tensor_select, outputs, 0, run % (run < 25 ? 11 : 3));
        assert_ok(dunnage_op_copy(device->queue,
                                  sketch_ordinary(&direct, F32, DUNNAGE_LIST(2, WIDTH)), &input));
        assert_ok(dunnage_program_run_bound(device->queue, program, 1, &input, 1, &output));
        assert_true(sketch_same(device, output, layers(&direct, input)));
    }
    dunnage_program_release(program);
    sketch_free(&s);
    sketch_free(&direct);
}

static void wrong_bindings_are_refused(void **state)
{
    const test_device *device = *state;
    dunnage_queue *queue = device->queue;
    sketch s = sketch_graph(device, BOUND);
    tensor x = sketch_input(&s, F32, DUNNAGE_LIST(2, 2));
    tensor used = sketch_ordinary(&s, F32, DUNNAGE_LIST(2, 2));
    assert_fails(dunnage_op_fill(s.queue, x, dunnage_real(0)), INVALID, "'x' is bound");
    sketch_output(&s, sketch_binary(&s, DUNNAGE_ADD, x, used));
    dunnage_program *program = compile(&s);

    tensor good = s.inputs.items[0], made = NULL;
    tensor wide = sketch_ordinary(&s, F32, DUNNAGE_LIST(2, 3));
    tensor turned = SKETCH(&s, dunnage_tensor_permute, good, DUNNAGE_LIST(1, 0));
    assert_fails(dunnage_program_run(queue, program), INVALID, "the program binds 1");
    assert_fails(dunnage_program_run_bound(queue, program, 1, &wide, 1, &made), INVALID,
                 "input 0 ('x'): the tensor is float32 [2, 3]");
    assert_fails(dunnage_program_run_bound(queue, program, 1, &turned, 1, &made), INVALID,
                 "not contiguous");
    assert_fails(dunnage_program_run_bound(queue, program, 1, &x, 1, &made), INVALID, "graph");
    assert_fails(dunnage_program_run_bound(queue, program, 1, &good, 1, &good), INVALID,
                 "overlaps");
    assert_fails(dunnage_program_run_bound(queue, program, 1, &good, 1, &used), INVALID,
                 "the graph uses");
    assert_fails(dunnage_program_run_bound(s.queue, program, 1, &good, 1, &made), INVALID,
                 "a graph's queue");
    assert_null(made);
    dunnage_program_release(program);
    sketch_free(&s);
}

static dunnage_workspace_report describe(const dunnage_workspace *workspace)
{
    dunnage_workspace_report report = {.struct_size = sizeof report};
    assert_ok(dunnage_workspace_describe(workspace, &report));
    return report;
}

/* The last step has a constant that depends on the shape. */
static void batch_network(sketch *s, int64_t batch)
{
    tensor y = layers(s, sketch_input(s, F32, DUNNAGE_LIST(batch, WIDTH)));
    sketch_output(
        s, sketch_binary(s, DUNNAGE_ADD, y, sketch_constant(s, F32, DUNNAGE_LIST(batch, WIDTH))));
}

static dunnage_program *compile_batch(const test_device *device, dunnage_workspace *workspace,
                                      int64_t batch)
{
    sketch s = sketch_graph(device, DUNNAGE_OPTIONS(dunnage_graph_options, .workspace = workspace));
    batch_network(&s, batch);
    dunnage_program *program = compile(&s);
    sketch_free(&s);
    return program;
}

static void check_batch(const test_device *device, dunnage_program *program, int64_t batch)
{
    sketch direct = sketch_direct(device);
    batch_network(&direct, batch);
    tensor input = dunnage_program_input(program, 0);
    assert_ok(dunnage_op_copy(device->queue, direct.inputs.items[0], &input));
    assert_ok(dunnage_program_run(device->queue, program));
    assert_true(sketch_same(device, dunnage_program_output(program, 0), direct.outputs.items[0]));
    sketch_free(&direct);
}

static void a_workspace_shares_weights_and_arena(void **state)
{
    const test_device *device = *state;
    dunnage_workspace *workspace;
    assert_ok(dunnage_workspace_create(device->device, &workspace));
    dunnage_program *small = compile_batch(device, workspace, 2);
    const dunnage_workspace_report alone = describe(workspace);

    const dunnage_counters before = count(device);
    dunnage_program *large = compile_batch(device, workspace, 8);
    dunnage_graph_report report = {.struct_size = sizeof report};
    assert_ok(dunnage_program_describe(large, &report));
    assert_int_equal(count(device).uploaded_bytes - before.uploaded_bytes,
                     2 * sizeof(float[8][WIDTH]));
    assert_int_equal(describe(workspace).weights_bytes,
                     alone.weights_bytes + sizeof(float[8][WIDTH]));
    assert_int_equal(describe(workspace).arena_bytes, report.arena_bytes);
    check_batch(device, large, 8);
    check_batch(device, small, 2);

    for (int round = 0; round < (is_cpu_device(device) ? 300 : 10); round++) {
        dunnage_program *passing = compile_batch(device, workspace, 1 + round % 8);
        check_batch(device, passing, 1 + round % 8);
        dunnage_program_release(passing);
    }
    dunnage_program_release(large);
    assert_int_equal(describe(workspace).weights_bytes, alone.weights_bytes);
    assert_int_equal(describe(workspace).arena_bytes, report.arena_bytes);
    assert_int_equal(describe(workspace).programs, 1);
    dunnage_workspace_release(workspace);
    check_batch(device, small, 2);
    dunnage_program_release(small);
}

static void a_placeholder_can_only_be_planned(void **state)
{
    sketch s = sketch_graph(*state, NULL);
    tensor inputs[20];
    for (size_t i = 0; i < DN_COUNT_OF(inputs); i++)
        inputs[i] = sketch_input(&s, F32, DUNNAGE_LIST(64));
    assert_ok(dunnage_graph_set_label(s.graph, "Einsum"));
    sketch_output(
        &s, SKETCH(&s, dunnage_graph_add_placeholder, s.graph, 20, inputs, F32, DUNNAGE_LIST(64)));
    assert_int_equal(sketch_plan(&s).arena_bytes, 21 * sizeof(float[64]));
    dunnage_program *program;
    assert_fails(dunnage_graph_compile(s.graph, &program), DUNNAGE_UNSUPPORTED, "'Einsum'");
    sketch_free(&s);
}

static void a_constant_without_data_can_only_be_planned(void **state)
{
    sketch s = sketch_graph(*state, NULL);
    tensor absent = SKETCH(&s, dunnage_graph_add_constant, s.graph, F32, DUNNAGE_LIST(1), NULL);
    sketch_output(&s,
                  sketch_binary(&s, DUNNAGE_ADD, sketch_input(&s, F32, DUNNAGE_LIST(64)), absent));
    assert_int_equal(sketch_plan(&s).arena_bytes, sizeof(float[64]));
    dunnage_program *program;
    assert_fails(dunnage_graph_compile(s.graph, &program), INVALID, "can only be planned");
    sketch_free(&s);
}

static void gather_past_the_end(sketch *s, tensor table)
{
    const int32_t index = 4;
    tensor indices = sketch_given(s, DUNNAGE_INT32, DUNNAGE_LIST(1), &index);
    tensor row = SKETCH(s, dunnage_op_gather, s->queue, table, indices, 0, NULL);
    sketch_output(s, layers(s, sketch_binary(s, DUNNAGE_ADD, row,
                                             sketch_input(s, F32, DUNNAGE_LIST(1, WIDTH)))));
}

static void a_bad_index_is_reported(void **state)
{
    const test_device *device = *state;
    sketch late = sketch_graph(device, NULL), early = sketch_graph(device, NULL);
    gather_past_the_end(&late, sketch_input(&late, F32, DUNNAGE_LIST(4, WIDTH)));
    gather_past_the_end(&early, sketch_constant(&early, F32, DUNNAGE_LIST(4, WIDTH)));

    float row[WIDTH];
    dunnage_program *program = compile(&late);
    assert_ok(dunnage_program_run(device->queue, program));
    assert_fails(
        dunnage_tensor_read(device->queue, dunnage_program_output(program, 0), row, sizeof row),
        DUNNAGE_OUT_OF_RANGE, "index 4");
    dunnage_program_release(program);
    assert_fails(dunnage_graph_compile(early.graph, &program), DUNNAGE_OUT_OF_RANGE, "index 4");
    sketch_free(&late);
    sketch_free(&early);
}

static void misuse_is_refused(void **state)
{
    const test_device *device = *state;
    sketch s = sketch_graph(device, DUNNAGE_OPTIONS(dunnage_graph_options, .alignment = 4)),
           other = sketch_graph(device, NULL);
    tensor x = sketch_input(&s, F32, DUNNAGE_LIST(4)), made = NULL;
    dunnage_graph *graph;
    dunnage_program *program;
    float elements[4];
    assert_fails(dunnage_graph_create(NULL, NULL, &graph), INVALID, "device is NULL");
    assert_fails(dunnage_graph_create(device->device,
                                      DUNNAGE_OPTIONS(dunnage_graph_options, .layout = 9), &graph),
                 INVALID, "layout is 9");
    assert_fails(dunnage_graph_add_constant_copy(s.graph, F32, DUNNAGE_LIST(4), NULL, &made),
                 INVALID, "data is NULL");
    assert_fails(dunnage_graph_add_input(s.graph, "x", F32, DUNNAGE_LIST(-1), &made), INVALID,
                 "negative");
    assert_fails(
        dunnage_op_fill(s.queue, sketch_constant(&s, F32, DUNNAGE_LIST(4)), dunnage_real(0)),
        INVALID, "constant cannot be written");
    assert_fails(dunnage_graph_add_output(other.graph, "y", x), INVALID, "graph");
    assert_fails(dunnage_tensor_read(device->queue, x, elements, sizeof elements), INVALID,
                 "graph");

    sketch_output(&s, x);
    assert_fails(dunnage_graph_compile(s.graph, &program), INVALID, "multiple of 16");
    assert_fails(dunnage_op_copy(s.queue, x, &made), INVALID, "cannot be extended");
    assert_fails(dunnage_graph_add_output(s.graph, "y", x), INVALID, "cannot be extended");
    sketch_free(&s);
    sketch_free(&other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_tensor_can_be_an_output),
        cmocka_unit_test(a_run_allocates_and_uploads_nothing),
        cmocka_unit_test(ports_describe_bound_tensors),
        cmocka_unit_test(tensors_are_bound_in_turn),
        cmocka_unit_test(wrong_bindings_are_refused),
        cmocka_unit_test(a_workspace_shares_weights_and_arena),
        cmocka_unit_test(a_placeholder_can_only_be_planned),
        cmocka_unit_test(a_constant_without_data_can_only_be_planned),
        cmocka_unit_test(a_bad_index_is_reported),
        cmocka_unit_test(misuse_is_refused),
    };
    return RUN_ON_DEVICES(tests);
}
