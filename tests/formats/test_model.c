/* The C side of models and runners. tests/onnx checks the ops and the files. */
#include "formats/onnx/schema.h"
#include "support/files.h"
#include "support/sketch.h"

#include <dunnage/tools.h>

#include <pb_encode.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 16, MOST_ROWS = 40, ONNX_FLOAT = 1, ONNX_INT64 = 7 };

typedef struct message {
    uint8_t bytes[2048];
    size_t size;
} message;

static void put_number(message *to, uint32_t tag, pb_wire_type_t wire_type, uint64_t number)
{
    pb_ostream_t stream = pb_ostream_from_buffer(to->bytes + to->size, sizeof to->bytes - to->size);
    assert_true(pb_encode_tag(&stream, wire_type, tag) && pb_encode_varint(&stream, number));
    to->size += stream.bytes_written;
}

static void put_bytes(message *to, uint32_t tag, const void *data, size_t size)
{
    put_number(to, tag, PB_WT_STRING, size);
    assert_true(size <= sizeof to->bytes - to->size);
    memcpy(to->bytes + to->size, data, size);
    to->size += size;
}

static void put_text(message *to, uint32_t tag, const char *text)
{
    put_bytes(to, tag, text, strlen(text));
}

static void put_message(message *to, uint32_t tag, const message *part)
{
    put_bytes(to, tag, part->bytes, part->size);
}

static void put_node(message *graph, const char *op, const char *a, const char *b, const char *y)
{
    message node = {0};
    put_text(&node, DN_NODE_OP_TYPE, op);
    put_text(&node, DN_NODE_INPUT, a);
    put_text(&node, DN_NODE_INPUT, b);
    put_text(&node, DN_NODE_OUTPUT, y);
    put_message(graph, DN_GRAPH_NODE, &node);
}

/* Of shape [extent], or with a symbol [symbol, extent]. */
static void put_input(message *graph, const char *name, int code, const char *symbol, int extent)
{
    message symbolic = {0}, fixed = {0}, shape = {0}, dense = {0}, type = {0}, info = {0};
    if (symbol) {
        put_text(&symbolic, DN_DIMENSION_SYMBOL, symbol);
        put_message(&shape, DN_SHAPE_DIMENSION, &symbolic);
    }
    put_number(&fixed, DN_DIMENSION_VALUE, PB_WT_VARINT, (uint64_t)extent);
    put_message(&shape, DN_SHAPE_DIMENSION, &fixed);
    put_number(&dense, DN_TENSOR_TYPE_ELEMENT, PB_WT_VARINT, (uint64_t)code);
    put_message(&dense, DN_TENSOR_TYPE_SHAPE, &shape);
    put_message(&type, DN_TYPE_TENSOR, &dense);
    put_text(&info, DN_VALUE_INFO_NAME, name);
    put_message(&info, DN_VALUE_INFO_TYPE, &type);
    put_message(graph, DN_GRAPH_INPUT, &info);
}

/* y = Reshape(x × w, shape), where w holds 0, 1, 2, ... and is listed as an input too. */
static const message *model_file(void)
{
    enum { DIMS = 1, DATA_TYPE = 2, NAME = 8, RAW_DATA = 9 };
    static message model;
    if (model.size)
        return &model;

    float w[WIDTH];
    for (int i = 0; i < WIDTH; i++)
        w[i] = (float)i;
    message weights = {0}, output = {0}, graph = {0}, opset = {0};
    put_number(&weights, DIMS, PB_WT_VARINT, WIDTH);
    put_number(&weights, DATA_TYPE, PB_WT_VARINT, ONNX_FLOAT);
    put_text(&weights, NAME, "w");
    put_bytes(&weights, RAW_DATA, w, sizeof w);
    put_message(&graph, DN_GRAPH_INITIALIZER, &weights);
    put_node(&graph, "Mul", "x", "w", "product");
    put_node(&graph, "Reshape", "product", "shape", "y");
    put_input(&graph, "w", ONNX_FLOAT, NULL, WIDTH);
    put_input(&graph, "x", ONNX_FLOAT, "rows", WIDTH);
    put_input(&graph, "shape", ONNX_INT64, NULL, 2);
    put_text(&output, DN_VALUE_INFO_NAME, "y");
    put_message(&graph, DN_GRAPH_OUTPUT, &output);
    put_message(&model, DN_MODEL_GRAPH, &graph);
    put_number(&opset, DN_OPSET_VERSION, PB_WT_VARINT, 18);
    put_message(&model, DN_MODEL_OPSET, &opset);
    return &model;
}

static dunnage_model *parse(void)
{
    dunnage_model *model;
    assert_ok(dunnage_model_parse(model_file()->bytes, model_file()->size, NULL, &model));
    return model;
}

static dunnage_runner *create_runner(const test_device *on, size_t programs)
{
    dunnage_model *model = parse();
    dunnage_runner *runner;
    assert_ok(dunnage_runner_create(
        on->device, model, DUNNAGE_OPTIONS(dunnage_runner_options, .programs = programs), &runner));
    dunnage_model_release(model);
    return runner;
}

static dunnage_program *run(const test_device *on, dunnage_runner *runner, int64_t rows,
                            int64_t columns)
{
    float x[MOST_ROWS * WIDTH], y[MOST_ROWS * WIDTH];
    for (int i = 0; i < rows * WIDTH; i++)
        x[i] = (float)(i + columns);
    const dunnage_model_input inputs[] = {
        {sizeof *inputs, "shape", DUNNAGE_INT64, DUNNAGE_LIST(2), .data = (int64_t[]){-1, columns}},
        {0, NULL, DUNNAGE_FLOAT32, DUNNAGE_LIST(rows, WIDTH), .data = x},
    };
    dunnage_program *program;
    assert_ok(dunnage_runner_run(on->queue, runner, 2, inputs, &program));

    const dunnage_tensor *output = dunnage_program_output(program, 0);
    assert_int_equal(dunnage_tensor_shape(output)[1], columns);
    assert_ok(dunnage_tensor_read(on->queue, output, y, (size_t)rows * WIDTH * sizeof *y));
    for (int i = 0; i < rows * WIDTH; i++)
        assert_true(y[i] == x[i] * (float)(i % WIDTH));
    return program;
}

static dunnage_workspace_report memory_of(const dunnage_runner *runner)
{
    dunnage_workspace_report report = {.struct_size = sizeof report};
    assert_ok(dunnage_workspace_describe(dunnage_runner_workspace(runner), &report));
    return report;
}

static void ports_describe_the_file(void **state)
{
    (void)state;
    dunnage_model *model = parse();
    dunnage_model_port x = {.struct_size = sizeof x}, shape = x, w = x, y = x;
    assert_int_equal(dunnage_model_input_count(model), 3);
    assert_ok(dunnage_model_describe_input(model, 0, &x));
    assert_ok(dunnage_model_describe_input(model, 1, &shape));
    assert_ok(dunnage_model_describe_input(model, 2, &w));
    assert_ok(dunnage_model_describe_output(model, 0, &y));
    assert_fails(dunnage_model_describe_output(model, 1, &y), DUNNAGE_OUT_OF_RANGE, "index is 1");

    assert_string_equal(x.name, "x");
    assert_true(x.rank == 2 && x.shape[0] == -1 && x.shape[1] == WIDTH);
    assert_string_equal(x.symbols[0], "rows");
    assert_string_equal(x.symbols[1], "");
    assert_true(!x.shaping && !x.optional && shape.shaping && w.optional);
    assert_true(y.rank == -1 && y.dtype == DUNNAGE_DTYPE_DEFAULT);
    dunnage_model_release(model);
}

static void the_program_used_longest_ago_goes_first(void **state)
{
    const test_device *on = *state;
    dunnage_runner *runner = create_runner(on, 2);
    const dunnage_program *first = run(on, runner, 2, 4);
    assert_ptr_not_equal(run(on, runner, 2, 8), first);
    assert_ptr_equal(run(on, runner, 2, 4), first);
    run(on, runner, 1, 4);

    dunnage_counters before = {.struct_size = sizeof before}, after = before;
    assert_ok(dunnage_device_get_counters(on->device, &before));
    assert_ptr_equal(run(on, runner, 2, 4), first);
    assert_ok(dunnage_device_get_counters(on->device, &after));
    assert_int_equal(after.allocations, before.allocations);
    assert_int_equal(memory_of(runner).programs, 2);
    dunnage_runner_release(runner);
}

static uint64_t held_bytes(const test_device *on)
{
    dunnage_heap_usage usage = {.struct_size = sizeof usage};
    uint64_t bytes = 0;
    for (uint32_t heap = 0; !dunnage_device_get_heap_usage(on->device, heap, &usage); heap++)
        bytes += usage.held_bytes;
    return bytes;
}

static void memory_does_not_grow_as_shapes_vary(void **state)
{
    const test_device *on = *state;
    dunnage_runner *runner = create_runner(on, 0);
    run(on, runner, MOST_ROWS, 1);
    const dunnage_workspace_report first = memory_of(runner);
    const uint64_t held = held_bytes(on);

    const int runs = strcmp(on->id, "cpu") == 0 ? 10000 : 100;
    for (int i = 0; i < runs; i++)
        run(on, runner, 1 + i * 7 % MOST_ROWS, 1 << i % 3);

    const dunnage_workspace_report last = memory_of(runner);
    assert_int_equal(last.programs, 16);
    assert_int_equal(last.weights_bytes, first.weights_bytes);
    assert_int_equal(last.arena_bytes, first.arena_bytes);
    /* On Vulkan, each kept program has a small block for its kernels' parameters. */
    assert_true(held_bytes(on) <= held + (2 << 20));
    dunnage_runner_release(runner);
}

static void wrong_inputs_are_named(void **state)
{
    dunnage_runner *runner = create_runner(*state, 0);
    dunnage_program *program = NULL;
    const dunnage_model_input x = {sizeof x, "x", DUNNAGE_FLOAT32, DUNNAGE_LIST(1, WIDTH),
                                   .data = NULL};
    const dunnage_model_input shape = {sizeof x, NULL, DUNNAGE_INT64, DUNNAGE_LIST(2),
                                       .data = NULL};
    const dunnage_model_input other = {sizeof x, "product", .dtype = DUNNAGE_FLOAT32};
    const struct {
        size_t count;
        dunnage_model_input inputs[3];
        const char *words;
    } cases[] = {
        {1, {x}, "input 'shape' is missing"},
        {2, {x, x}, "input 'x' is given twice"},
        {1, {other}, "no input 'product'; its inputs are: x, shape"},
        {1, {shape}, "input 'x': its type is int64; expected float32"},
        {2, {x, shape}, "input 'shape' decides shapes"},
        {3, {x, shape, shape}, "3 inputs are too many"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_fails(dunnage_runner_prepare(runner, cases[i].count, cases[i].inputs, &program),
                     DUNNAGE_INVALID_ARGUMENT, cases[i].words);
    assert_null(program);
    run(*state, runner, 1, 4);
    dunnage_runner_release(runner);
}

/* -Reshape(transposed × w, [WIDTH, -1]), by the model or by its ops. */
static void model_between_ops(sketch *s)
{
    const int64_t extents[] = {WIDTH, -1};
    tensor x = sketch_input(s, DUNNAGE_FLOAT32, DUNNAGE_LIST(WIDTH, 3)), y;
    x = SKETCH(s, dunnage_tensor_permute, x, DUNNAGE_LIST(1, 0));
    tensor w = sketch_ordinary(s, DUNNAGE_FLOAT32, DUNNAGE_LIST(WIDTH));
    if (s->graph) {
        const dunnage_model_input inputs[] = {
            {sizeof *inputs, "x", .tensor = x},
            {sizeof *inputs, "w", .tensor = w},
            {sizeof *inputs, "shape", DUNNAGE_INT64, DUNNAGE_LIST(2), .data = extents},
        };
        dunnage_model *model = parse();
        y = sketch_keep(
            s,
            dunnage_model_build(model, s->graph, 3, inputs,
                                DUNNAGE_OPTIONS(dunnage_model_build_options, .outputs = &s->made)),
            __FILE__, __LINE__);
        dunnage_model_release(model);
    } else {
        y = SKETCH(s, dunnage_op_reshape, s->queue, sketch_binary(s, DUNNAGE_MULTIPLY, x, w), 2,
                   extents);
    }
    sketch_output(s, sketch_unary(s, DUNNAGE_NEGATE, y));
}

static void a_model_goes_between_other_ops(void **state)
{
    const test_device *on = *state;
    sketch graph = sketch_graph(on, NULL), direct = sketch_direct(on);
    model_between_ops(&graph);
    model_between_ops(&direct);
    dunnage_program *program;
    assert_ok(dunnage_graph_compile(graph.graph, &program));
    assert_int_equal(dunnage_program_input_count(program), 2); /* The sketch's, and "shape". */
    assert_int_equal(dunnage_program_output_count(program), 1);
    tensor input = dunnage_program_input(program, 0);
    assert_ok(dunnage_op_copy(on->queue, graph.inputs.items[0], &input));
    assert_ok(dunnage_program_run(on->queue, program));
    assert_true(sketch_same(on, dunnage_program_output(program, 0), direct.outputs.items[0]));
    dunnage_program_release(program);
    sketch_free(&graph);
    sketch_free(&direct);
}

/* Of the model with another last weight. Nothing but the program is left. */
static dunnage_program *compile_from_file(const test_device *on, dunnage_workspace *workspace,
                                          float last_weight)
{
    message file = *model_file();
    const float usual = WIDTH - 1;
    void *place = memmem(file.bytes, file.size, &usual, sizeof usual);
    assert_non_null(place);
    memcpy(place, &last_weight, sizeof last_weight);

    char path[DN_PATH_BYTES];
    fresh_path(path);
    assert_ok(dn_file_write(path, 1, &(dn_bytes){file.bytes, file.size}));
    dunnage_model *model;
    assert_ok(dunnage_model_open(path, NULL, &model));
    remove_all(path);

    const dunnage_model_input inputs[] = {
        {sizeof *inputs, "x", DUNNAGE_FLOAT32, DUNNAGE_LIST(1, WIDTH), .data = NULL},
        {sizeof *inputs, "shape", DUNNAGE_INT64, DUNNAGE_LIST(2), .data = (int64_t[]){-1, 1}},
    };
    dunnage_graph *graph;
    dunnage_program *program;
    assert_ok(dunnage_graph_create(
        on->device, DUNNAGE_OPTIONS(dunnage_graph_options, .workspace = workspace), &graph));
    assert_ok(dunnage_model_build(model, graph, 2, inputs, NULL));
    dunnage_model_release(model);
    assert_ok(dunnage_graph_compile(graph, &program));
    dunnage_graph_release(graph);
    return program;
}

static float last_weight_of(const test_device *on, dunnage_program *program)
{
    float y[WIDTH];
    assert_ok(dunnage_op_fill(on->queue, dunnage_program_input(program, 0), dunnage_real(1)));
    assert_ok(dunnage_program_run(on->queue, program));
    assert_ok(dunnage_tensor_read(on->queue, dunnage_program_output(program, 0), y, sizeof y));
    return y[WIDTH - 1];
}

/* Releasing the model would unmap the file, from which compiling uploads the weights. */
static void a_graph_keeps_its_model(void **state)
{
    dunnage_program *program = compile_from_file(*state, NULL, 100);
    assert_true(last_weight_of(*state, program) == 100);
    dunnage_program_release(program);
}

/* A workspace knows weights by their address, and a file is often mapped where the last one was. */
static void models_in_one_workspace_have_their_own_weights(void **state)
{
    const test_device *on = *state;
    dunnage_workspace *workspace;
    assert_ok(dunnage_workspace_create(on->device, &workspace));
    dunnage_program *programs[3];
    for (size_t i = 0; i < DN_COUNT_OF(programs); i++)
        programs[i] = compile_from_file(on, workspace, (float)i);
    dunnage_workspace_release(workspace);
    for (size_t i = 0; i < DN_COUNT_OF(programs); i++) {
        assert_true(last_weight_of(on, programs[i]) == (float)i);
        dunnage_program_release(programs[i]);
    }
}

static void a_wrong_tensor_is_refused(void **state)
{
    sketch s = sketch_graph(*state, NULL);
    dunnage_model *model = parse();
    dunnage_runner *runner = create_runner(*state, 0);
    dunnage_program *program;
    tensor scale = sketch_constant(&s, DUNNAGE_FLOAT32, 0, NULL);
    tensor bytes = sketch_input(&s, DUNNAGE_INT8, DUNNAGE_LIST(1, WIDTH));
    dunnage_model_input x = {sizeof x, "x", .tensor = scale};
    assert_fails(dunnage_model_build(model, s.graph, 1, &x, NULL), DUNNAGE_INVALID_ARGUMENT,
                 "input 'x': its shape is []");
    x.tensor = SKETCH(&s, dunnage_tensor_with_quantization, bytes,
                      DUNNAGE_OPTIONS(dunnage_quantization, .scale = scale));
    assert_fails(dunnage_model_build(model, s.graph, 1, &x, NULL), DUNNAGE_INVALID_ARGUMENT,
                 "input 'x': its tensor is quantized");
    bytes = sketch_input(&s, DUNNAGE_UINT8, DUNNAGE_LIST(1, 34));
    x.tensor = SKETCH(&s, dunnage_tensor_with_packing, bytes, "Q8_0");
    assert_fails(dunnage_model_build(model, s.graph, 1, &x, NULL), DUNNAGE_INVALID_ARGUMENT,
                 "input 'x': its tensor is quantized or packed");
    x.tensor = sketch_ordinary(&s, DUNNAGE_FLOAT32, DUNNAGE_LIST(1, WIDTH));
    assert_fails(dunnage_runner_prepare(runner, 1, &x, &program), DUNNAGE_INVALID_ARGUMENT,
                 "input 'x' is a tensor");
    dunnage_runner_release(runner);
    dunnage_model_release(model);
    sketch_free(&s);
}

static dunnage_status plan(const test_device *on, size_t count, const char *const *names,
                           dunnage_graph_report *report)
{
    const dunnage_model_input shape = {sizeof shape, "shape", DUNNAGE_INT64, DUNNAGE_LIST(2),
                                       .data = (int64_t[]){-1, 1}};
    dunnage_model *model = parse();
    dunnage_graph *graph;
    assert_ok(dunnage_graph_create(on->device, NULL, &graph));
    dunnage_status status = dunnage_model_build(
        model, graph, 1, &shape,
        DUNNAGE_OPTIONS(dunnage_model_build_options, .dimension_count = count,
                        .dimension_names = names, .dimension_extents = (int64_t[]){1000, 1}));
    if (!status)
        status = dunnage_graph_plan(graph, report);
    dunnage_graph_release(graph);
    dunnage_model_release(model);
    return status;
}

static void dimensions_go_by_name_or_by_position(void **state)
{
    const char *const names[] = {"x:0", "rows", "typo"};
    dunnage_graph_report report = {.struct_size = sizeof report};
    for (int i = 0; i < 2; i++) {
        assert_ok(plan(*state, 1, names + i, &report));
        assert_in_range(report.arena_bytes, 1000 * WIDTH * 4, 1000 * WIDTH * 4 + 256);
    }
    assert_fails(plan(*state, 0, NULL, &report), DUNNAGE_INVALID_ARGUMENT,
                 "'rows' needs an extent");
    assert_fails(plan(*state, 2, names + 1, &report), DUNNAGE_INVALID_ARGUMENT,
                 "no dimension 'typo'");
}

/* Each cut has an allocation of its own, so that a sanitizer sees a read past its end. */
static void a_cut_file_is_refused(void **state)
{
    (void)state;
    for (size_t size = 1; size < model_file()->size; size++) {
        void *cut = malloc(size);
        assert_non_null(cut);
        memcpy(cut, model_file()->bytes, size);
        dunnage_model *model = NULL;
        assert_fails(dunnage_model_parse(cut, size, NULL, &model), DUNNAGE_BAD_FILE, "truncated");
        assert_null(model);
        free(cut);
    }
}

static void count_release(void *count)
{
    ++*(int *)count;
}

static void owned_bytes_are_released_once_with_the_last_user(void **state)
{
    const test_device *on = *state;
    int releases = 0;
    const dunnage_model_options options = {sizeof options, .release = count_release,
                                           .context = &releases};
    const message *file = model_file();
    dunnage_model *model;
    dunnage_runner *runner;
    assert_fails(dunnage_model_parse(file->bytes, file->size - 1, &options, &model),
                 DUNNAGE_BAD_FILE, "truncated");
    assert_ok(dunnage_model_parse(file->bytes, file->size, &options, &model));
    assert_ok(dunnage_runner_create(on->device, model, NULL, &runner));
    dunnage_model_release(model);
    run(on, runner, 1, WIDTH);
    assert_int_equal(releases, 0);
    dunnage_runner_release(runner);
    assert_int_equal(releases, 1);
}

/* Each run adds x, in the given order, to a sum that the state keeps. */
static dunnage_state *create_sum(const test_device *on, message *file)
{
    message graph = {0}, opset = {0}, outputs[2] = {0};
    put_node(&graph, "Gather", "x", "order", "picked");
    put_node(&graph, "Add", "sum", "picked", "next");
    put_node(&graph, "Add", "next", "next", "twice");
    put_input(&graph, "sum", ONNX_FLOAT, NULL, 2);
    put_input(&graph, "x", ONNX_FLOAT, NULL, 2);
    put_input(&graph, "order", ONNX_INT64, NULL, 2);
    for (int i = 0; i < 2; i++) {
        put_text(&outputs[i], DN_VALUE_INFO_NAME, i ? "twice" : "next");
        put_message(&graph, DN_GRAPH_OUTPUT, &outputs[i]);
    }
    put_message(file, DN_MODEL_GRAPH, &graph);
    put_number(&opset, DN_OPSET_VERSION, PB_WT_VARINT, 18);
    put_message(file, DN_MODEL_OPSET, &opset);

    dunnage_model *model;
    dunnage_runner *runner;
    dunnage_state *state;
    assert_ok(dunnage_model_parse(file->bytes, file->size, NULL, &model));
    assert_ok(dunnage_runner_create(on->device, model, NULL, &runner));
    assert_ok(dunnage_state_create(runner,
                                   DUNNAGE_OPTIONS(dunnage_state_options, .pair_count = 1,
                                                   .inputs = (const char *[]){"sum"},
                                                   .outputs = (const char *[]){"next"}),
                                   &state));
    dunnage_runner_release(runner);
    dunnage_model_release(model);
    return state;
}

static dunnage_status add_to_sum(const test_device *on, dunnage_state *sum, int64_t first,
                                 dunnage_program **program)
{
    const dunnage_model_input inputs[] = {
        {sizeof *inputs, NULL, DUNNAGE_FLOAT32, DUNNAGE_LIST(2), .data = (float[]){1, 10}},
        {0, NULL, DUNNAGE_INT64, DUNNAGE_LIST(2), .data = (int64_t[]){first, 0}},
    };
    return dunnage_state_run(on->queue, sum, 2, inputs, program);
}

static void a_state_reports_a_failed_run_once_and_goes_on(void **state)
{
    const test_device *on = *state;
    message file = {0};
    dunnage_state *sum = create_sum(on, &file), *fork;
    dunnage_program *program;
    assert_true(dunnage_state_holds_output(sum, 0) && !dunnage_state_holds_output(sum, 1));
    assert_ok(add_to_sum(on, sum, 1, &program));
    assert_ok(dunnage_state_fork(sum, &fork));

    /* The fork's run finds the error, which is not its own. */
    assert_ok(add_to_sum(on, sum, 2, &program));
    assert_ok(add_to_sum(on, fork, 0, &program));
    assert_fails(add_to_sum(on, sum, 1, &program), DUNNAGE_OUT_OF_RANGE, "as it was before");
    assert_ok(add_to_sum(on, sum, 2, &program));
    assert_fails(dunnage_state_wait(sum), DUNNAGE_OUT_OF_RANGE, "as it was before");
    assert_ok(add_to_sum(on, sum, 0, &program));
    dunnage_state_undo(sum);

    float twice[2];
    assert_ok(add_to_sum(on, sum, 1, &program));
    assert_ok(
        dunnage_tensor_read(on->queue, dunnage_program_output(program, 0), twice, sizeof twice));
    assert_memory_equal(twice, ((float[]){40, 4}), sizeof twice);
    dunnage_state_release(sum);
    dunnage_state_release(fork);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ports_describe_the_file),
        cmocka_unit_test(the_program_used_longest_ago_goes_first),
        cmocka_unit_test(memory_does_not_grow_as_shapes_vary),
        cmocka_unit_test(wrong_inputs_are_named),
        cmocka_unit_test(a_model_goes_between_other_ops),
        cmocka_unit_test(a_graph_keeps_its_model),
        cmocka_unit_test(owned_bytes_are_released_once_with_the_last_user),
        cmocka_unit_test(models_in_one_workspace_have_their_own_weights),
        cmocka_unit_test(a_wrong_tensor_is_refused),
        cmocka_unit_test(dimensions_go_by_name_or_by_position),
        cmocka_unit_test(a_cut_file_is_refused),
        cmocka_unit_test(a_state_reports_a_failed_run_once_and_goes_on),
    };
    return RUN_ON_DEVICES(tests);
}
