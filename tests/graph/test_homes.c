/* The memory of programs under a budget, held to a count of what the backend is asked for. */
#include "base/integer.h"
#include "graph/program.h"
#include "support/devices.h"

#include <stdlib.h>
#include <string.h>

enum { WIDTH = 384, LAYERS = 6, LAYER_BYTES = WIDTH * WIDTH * 4, FEW_ROWS = 4, MANY_ROWS = 2048 };
enum { ROW_BYTES = WIDTH * 4, WEIGHTS_BYTES = LAYERS * LAYER_BYTES, MOST_BLOCKS = 256 };

/* ---- The count ---- */

static struct {
    dn_memory real;
    const dn_block *blocks[MOST_BLOCKS];
    uint64_t held, peak;
} count;

static dunnage_status allocate_counting(dn_backend *backend, dn_memory_use use, uint64_t size,
                                        dn_block **block)
{
    DN_TRY(count.real.allocate(backend, use, size, block));
    if (use != DN_MEMORY_COMPUTE && use != DN_MEMORY_INPUT && use != DN_MEMORY_SHARED)
        return DUNNAGE_OK;
    size_t slot = 0;
    while (count.blocks[slot])
        assert_true(++slot < MOST_BLOCKS);
    count.blocks[slot] = *block;
    count.held += size;
    count.peak = DN_MAX(count.peak, count.held);
    return DUNNAGE_OK;
}

static void free_counting(dn_backend *backend, dn_block *block)
{
    for (size_t slot = 0; block && slot < MOST_BLOCKS; slot++) {
        if (count.blocks[slot] == block) {
            count.blocks[slot] = NULL;
            count.held -= block->size;
        }
    }
    count.real.free(backend, block);
}

static test_device open_counted(void **state, dunnage_device_options options)
{
    const test_device opened = reopen_test_device(*state, options);
    dn_memory *memory = opened.device->backend->memory;
    memset(&count, 0, sizeof count);
    count.real.allocate = memory->allocate;
    count.real.free = memory->free;
    memory->allocate = allocate_counting;
    memory->free = free_counting;
    return opened;
}

static dunnage_counters counters_of(const test_device *on)
{
    dunnage_counters counters = {.struct_size = sizeof counters};
    assert_ok(dunnage_device_get_counters(on->device, &counters));
    return counters;
}

static dunnage_device_kind kind_of(void **state)
{
    return ((const test_device *)*state)->device->backend->info.kind;
}

/* ---- A network whose results are known: each layer turns a row by one place ---- */

typedef struct network {
    int64_t rows;
    int layers;     /* After them it doubles. */
    size_t skew;    /* Of the weights' address. */
    bool has_state; /* To which each run adds the last layer. */
    dunnage_graph_options options;
} network;

static int owners; /* Of weights, which each graph has to itself unless it has a workspace. */

static void free_weights(void *weights)
{
    owners--;
    free(weights);
}

static void fill_weights(uint8_t *bytes, int layers)
{
    for (size_t row = 0; row < (size_t)layers * WIDTH; row++)
        memcpy(bytes + (row * WIDTH + (row + 1) % WIDTH) * 4, &(float){1}, 4);
}

static const uint8_t *weights_for(const network *net, dunnage_graph *graph)
{
    static _Alignas(16) uint8_t shared[WEIGHTS_BYTES];
    uint8_t *bytes = net->options.workspace ? shared : calloc(WEIGHTS_BYTES + net->skew, 1);
    assert_non_null(bytes);
    fill_weights(bytes + net->skew, net->layers);
    if (bytes != shared) {
        owners++;
        assert_ok(dunnage_graph_keep(graph, free_weights, bytes));
    }
    return bytes + net->skew;
}

static dunnage_graph *build(const test_device *on, const network *net)
{
    dunnage_graph *graph;
    dunnage_tensor *x;
    dunnage_graph_options options = net->options;
    options.struct_size = sizeof options;
    options.speeds =
        DUNNAGE_OPTIONS(dunnage_speeds, .kernel_seconds = 1e-3); /* So tiles are few. */
    assert_ok(dunnage_graph_create(on->device, &options, &graph));
    dunnage_queue *queue = dunnage_graph_queue(graph);
    const uint8_t *weights = weights_for(net, graph);
    assert_ok(
        dunnage_graph_add_input(graph, "x", DUNNAGE_FLOAT32, DUNNAGE_LIST(net->rows, WIDTH), &x));
    for (int layer = 0; layer < net->layers; layer++) {
        dunnage_tensor *w, *y = NULL;
        assert_ok(dunnage_graph_add_lasting_constant(graph, DUNNAGE_FLOAT32,
                                                     DUNNAGE_LIST(WIDTH, WIDTH),
                                                     weights + (size_t)layer * LAYER_BYTES, &w));
        assert_ok(dunnage_op_matmul(queue, x, w, &y));
        dunnage_tensor_release(w);
        dunnage_tensor_release(x);
        x = y;
    }
    dunnage_tensor *doubled = NULL, *sums;
    assert_ok(dunnage_op_binary(queue, DUNNAGE_ADD, x, x, &doubled));
    assert_ok(dunnage_graph_add_output(graph, "y", doubled));
    if (net->has_state) {
        assert_ok(dunnage_graph_add_state(graph, "sums", DUNNAGE_FLOAT32,
                                          DUNNAGE_LIST(net->rows, WIDTH), &sums));
        assert_ok(dunnage_op_binary(queue, DUNNAGE_ADD, sums, x, &sums));
        dunnage_tensor_release(sums);
    }
    dunnage_tensor_release(doubled);
    dunnage_tensor_release(x);
    return graph;
}

static dunnage_program *compile(const test_device *on, const network *net)
{
    dunnage_graph *graph = build(on, net);
    dunnage_program *program;
    assert_ok(dunnage_graph_compile(graph, &program));
    dunnage_graph_release(graph);
    return program;
}

static bool is_fitted(const dunnage_program *program)
{
    return program->blueprint->layout != &program->blueprint->whole;
}

static uint64_t footprint_of(void **state, const network *net, bool debug_memory)
{
    test_device on =
        reopen_test_device(*state, (dunnage_device_options){.debug_memory = debug_memory});
    dunnage_program *program = compile(&on, net);
    const dn_layout *layout = program->blueprint->layout;
    const uint64_t bytes =
        dn_footprint(layout) + dn_ports_footprint(&layout->ir, &layout->ir.states);
    dunnage_program_release(program);
    close_test_device(&on);
    return bytes;
}

static float element(int64_t i, int turn)
{
    return (float)((i + turn) % 1021);
}

static void write_input(dunnage_queue *queue, const network *net, int turn, dunnage_tensor *input)
{
    const size_t size = (size_t)net->rows * ROW_BYTES;
    float *values = malloc(size);
    assert_non_null(values);
    for (int64_t i = 0; i < net->rows * WIDTH; i++)
        values[i] = element(i, turn);
    assert_ok(dunnage_tensor_write(queue, input, values, size));
    free(values);
}

static void check_result(dunnage_queue *queue, const network *net, int turn, float factor,
                         const dunnage_tensor *result)
{
    const size_t size = (size_t)net->rows * ROW_BYTES;
    float *values = malloc(size);
    assert_non_null(values);
    assert_ok(dunnage_tensor_read(queue, result, values, size));
    int64_t wrong = 0;
    for (int64_t i = 0; i < net->rows * WIDTH; i++)
        wrong += values[i - i % WIDTH + (i + net->layers) % WIDTH] != factor * element(i, turn);
    free(values);
    assert_int_equal(wrong, 0);
}

static dunnage_tensor *create(const test_device *on, const network *net, dunnage_memory_kind memory)
{
    dunnage_tensor *tensor;
    assert_ok(dunnage_tensor_create(
        on->device, DUNNAGE_FLOAT32, DUNNAGE_LIST(net->rows, WIDTH),
        DUNNAGE_OPTIONS(dunnage_tensor_options, .memory = memory, .zeroed = true), &tensor));
    return tensor;
}

static dunnage_memory_kind memory_of(const dunnage_tensor *tensor)
{
    dunnage_tensor_placement placement = {.struct_size = sizeof placement};
    assert_ok(dunnage_tensor_get_placement(tensor, &placement));
    return placement.memory;
}

/* Three runs, since bound tensors are recorded in the second and replayed in the third. */
static void run_and_check(const test_device *on, const network *net, dunnage_program *program)
{
    enum { RUNS = 3 };
    const bool bound = net->options.bind_inputs;
    dunnage_tensor *input = bound ? create(on, net, dunnage_program_input_memory(program, 0))
                                  : dunnage_tensor_retain(dunnage_program_input(program, 0));
    dunnage_tensor *output = dunnage_tensor_retain(dunnage_program_output(program, 0));
    dunnage_tensor *sums = net->has_state ? create(on, net, DUNNAGE_MEMORY_DEVICE) : NULL;
    for (int run = 0; run < RUNS; run++) {
        const int turn = net->has_state ? 0 : run;
        write_input(on->queue, net, turn, input);
        assert_ok(dunnage_program_run_with(
            on->queue, program,
            DUNNAGE_OPTIONS(dunnage_bindings, .state_count = net->has_state, .states = &sums,
                            .input_count = bound, .inputs = &input, .output_count = bound,
                            .outputs = &output)));
        check_result(on->queue, net, turn, 2, output);
    }
    if (sums)
        check_result(on->queue, net, 0, RUNS, sums);
    assert_int_equal(memory_of(input), dunnage_program_input_memory(program, 0));
    assert_int_equal(memory_of(output), dunnage_program_output_memory(program, 0));
    dunnage_tensor_release(input);
    dunnage_tensor_release(output);
    dunnage_tensor_release(sums);
}

/* Compiles and runs on a strict device with this budget, and says whether the graph was fitted. */
static bool keeps_to(void **state, const network *net, uint64_t budget, bool debug_memory)
{
    test_device on = open_counted(state, (dunnage_device_options){.memory_budget = budget,
                                                                  .strict_memory = true,
                                                                  .debug_memory = debug_memory});
    dunnage_program *program = compile(&on, net);
    const bool fitted = is_fitted(program);
    run_and_check(&on, net, program);
    assert_in_range(count.peak, 0, budget ? budget : net->options.memory_budget);
    assert_int_equal(counters_of(&on).spills, 0);
    dunnage_memory_check check = {.struct_size = sizeof check};
    if (debug_memory) {
        assert_ok(dunnage_device_check_memory(on.device, &check));
        assert_int_equal(check.verdict, DUNNAGE_MEMORY_INTACT);
    }
    dunnage_program_release(program);
    close_test_device(&on);
    assert_int_equal(owners, 0);
    return fitted;
}

/* ---- Tests ---- */

static void the_footprint_is_exact(void **state)
{
    for (int variant = 0; variant < 2; variant++) {
        const bool bound = variant, debug_memory = variant;
        network net = {FEW_ROWS, .layers = 2, .has_state = bound,
                       .options = {.bind_inputs = bound, .bind_outputs = bound}};
        const uint64_t footprint = footprint_of(state, &net, debug_memory);
        assert_false(keeps_to(state, &net, footprint, debug_memory));
        assert_int_equal(count.peak, footprint);
        assert_true(keeps_to(state, &net, footprint - 1, debug_memory));
    }
}

static void a_graphs_own_budget_is_kept_too(void **state)
{
    network net = {FEW_ROWS, .layers = LAYERS};
    net.options.memory_budget = footprint_of(state, &net, false);
    assert_false(keeps_to(state, &net, 0, false));
    net.options.memory_budget /= 2;
    assert_true(keeps_to(state, &net, 0, false));
}

/* The load repacks each weight from a temporary, which is larger than this arena. */
static void loading_keeps_to_a_fitted_peak(void **state)
{
    const network net = {MANY_ROWS, .layers = 2, .options.arena_budget = LAYER_BYTES / 2};
    test_device on = open_counted(state, (dunnage_device_options){0});
    dunnage_program *program = compile(&on, &net);
    dunnage_graph_report report = {.struct_size = sizeof report};
    assert_ok(dunnage_program_describe(program, &report));
    run_and_check(&on, &net, program);
    assert_true(report.fitted);
    assert_int_equal(count.peak, report.peak_bytes);
    dunnage_program_release(program);
    close_test_device(&on);
}

static void weights_stream_from_pinned_memory_or_the_callers(void **state)
{
    for (int variant = 0; variant < 4; variant++) {
        const network net = {FEW_ROWS, .layers = LAYERS, .skew = variant & 1 ? 3 : 4,
                             .has_state = variant == 3, .options.pinned_limit = variant & 2};
        assert_true(keeps_to(state, &net, WEIGHTS_BYTES / 2, variant == 1));
    }
}

static void streamed_weights_cross_once_a_run(void **state)
{
    if (kind_of(state) != DUNNAGE_DEVICE_DISCRETE_GPU)
        skip();
    const network net = {FEW_ROWS, .layers = LAYERS,
                         .options.memory_budget = WEIGHTS_BYTES * 2 / 3};
    const test_device *on = *state;
    dunnage_program *program = compile(on, &net);
    const uint64_t pinned = dn_layout_weights_bytes(program->blueprint->layout, DN_HOME_HOST);
    assert_true(pinned >= WEIGHTS_BYTES / 3);
    const dunnage_counters before = counters_of(on);
    assert_ok(dunnage_program_run(on->queue, program));
    const bool parked = dunnage_program_input_memory(program, 0) == DUNNAGE_MEMORY_HOST;
    assert_int_equal(counters_of(on).uploaded_bytes - before.uploaded_bytes,
                     pinned + (parked ? FEW_ROWS * ROW_BYTES : 0));
    assert_int_equal(counters_of(on).allocations, before.allocations);
    dunnage_program_release(program);
}

static void inputs_and_outputs_wait_in_host_memory(void **state)
{
    for (int variant = 0; variant < 2; variant++) {
        const bool bound = variant;
        const network net = {
            MANY_ROWS, 0,
            .options = {.bind_inputs = bound, .bind_outputs = bound, .check_finite = !bound}};
        assert_true(keeps_to(state, &net, MANY_ROWS * ROW_BYTES / 2, false));
    }
}

static dunnage_status run_frame(void *program, dunnage_queue *queue, dunnage_tensor *const *inputs,
                                dunnage_tensor **outputs)
{
    return dunnage_program_run_bound(queue, program, 1, inputs, 1, outputs);
}

static size_t count_labelled(const dunnage_trace *trace, const char *label)
{
    size_t found = 0;
    for (size_t i = 0; i < dunnage_trace_command_count(trace); i++) {
        dunnage_trace_command command = {.struct_size = sizeof command};
        assert_ok(dunnage_trace_describe_command(trace, i, &command));
        found += strcmp(command.label, label) == 0;
    }
    return found;
}

/* Its tiles are large enough to cross as transfers. */
static void a_stream_follows_the_ports(void **state)
{
    enum { BUDGET = MANY_ROWS * ROW_BYTES / 2, FRAMES = 3 };
    const network net = {MANY_ROWS, .layers = 0,
                         .options = {.bind_inputs = true, .bind_outputs = true}};
    test_device on = open_counted(state, (dunnage_device_options){.memory_budget = BUDGET});
    dunnage_program *program = compile(&on, &net);
    dunnage_port port = {.struct_size = sizeof port};
    assert_ok(dunnage_program_describe_input(program, 0, &port));
    const dunnage_memory_kind memories[] = {dunnage_program_input_memory(program, 0),
                                            dunnage_program_output_memory(program, 0)};
    dunnage_stream *stream;
    assert_ok(dunnage_stream_create(on.device, 1, &port, 1, &port,
                                    DUNNAGE_OPTIONS(dunnage_stream_options, .memories = memories),
                                    &stream));
    dunnage_trace *trace;
    assert_ok(dunnage_trace_begin(on.device));
    for (int frame = 0; frame < FRAMES; frame++) {
        write_input(dunnage_stream_queue(stream), &net, frame, dunnage_stream_input(stream, 0));
        assert_ok(dunnage_stream_submit(stream, run_frame, program));
    }
    for (int frame = 0; frame < FRAMES; frame++) {
        assert_ok(dunnage_stream_receive(stream));
        check_result(dunnage_stream_queue(stream), &net, frame, 2,
                     dunnage_stream_output(stream, 0));
    }
    assert_ok(dunnage_trace_end(on.device, &trace));
    if (kind_of(state) == DUNNAGE_DEVICE_DISCRETE_GPU) {
        assert_true(count_labelled(trace, "upload") > FRAMES);
        assert_true(count_labelled(trace, "download") > FRAMES);
    }
    dunnage_trace_release(trace);
    dunnage_stream_release(stream);
    dunnage_program_release(program);
    close_test_device(&on);
}

static void an_arena_grows_within_the_budget(void **state)
{
    network small = {64, .layers = 2}, large = {96, .layers = 2};
    const uint64_t budget = footprint_of(state, &large, false);
    for (int own = 0; own < 2; own++) {
        test_device on =
            open_counted(state, (dunnage_device_options){.memory_budget = own ? 0 : budget});
        assert_ok(dunnage_workspace_create(on.device, &small.options.workspace));
        small.options.memory_budget = own ? budget : 0;
        large.options = small.options;
        dunnage_program *first = compile(&on, &small), *second = compile(&on, &large);
        assert_false(is_fitted(second));
        run_and_check(&on, &small, first);
        run_and_check(&on, &large, second);
        assert_int_equal(count.peak, budget);
        dunnage_program_release(first);
        dunnage_program_release(second);
        dunnage_workspace_release(small.options.workspace);
        close_test_device(&on);
    }
}

/* As a decoder's prefill and its steps do. */
static void the_least_covers_the_arena_of_another_program(void **state)
{
    network wide = {64, .layers = LAYERS}, step = {1, .layers = LAYERS, .options.memory_budget = 1};
    test_device on = open_counted(state, (dunnage_device_options){0});
    assert_ok(dunnage_workspace_create(on.device, &wide.options.workspace));
    step.options.workspace = wide.options.workspace;
    dunnage_program *first = compile(&on, &wide), *second;
    dunnage_graph *graph = build(&on, &step);
    assert_fails(dunnage_graph_compile(graph, &second), DUNNAGE_OUT_OF_MEMORY, "works is ");
    step.options.memory_budget = strtoull(strrchr(dunnage_error_message(), ' '), NULL, 10);
    dunnage_graph_release(graph);

    second = compile(&on, &step);
    run_and_check(&on, &step, second);
    dunnage_program_release(first);
    dunnage_program_release(second);
    dunnage_workspace_release(wide.options.workspace);
    close_test_device(&on);
}

static void fitted_programs_share_a_workspace(void **state)
{
    enum { BUDGET = WEIGHTS_BYTES * 2 / 3 };
    network prefill = {64, .layers = LAYERS, .options.memory_budget = BUDGET},
            step = {1, .layers = LAYERS};
    test_device on = open_counted(state, (dunnage_device_options){0});
    assert_ok(dunnage_workspace_create(on.device, &prefill.options.workspace));
    step.options = prefill.options;
    dunnage_program *first = compile(&on, &prefill), *second = compile(&on, &step);
    assert_true(dn_layout_weights_bytes(second->blueprint->layout, DN_HOME_DEVICE) >=
                dn_layout_weights_bytes(first->blueprint->layout, DN_HOME_DEVICE));
    run_and_check(&on, &prefill, first);
    dunnage_program_release(first);
    run_and_check(&on, &step, second);
    assert_in_range(count.peak, 1, BUDGET);
    dunnage_program_release(second);
    dunnage_workspace_release(prefill.options.workspace);
    close_test_device(&on);
}

static void programs_share_a_devices_budget(void **state)
{
    network net = {FEW_ROWS, .layers = LAYERS};
    const uint64_t footprint = footprint_of(state, &net, false), budget = 2 * footprint;
    test_device on = open_counted(state, (dunnage_device_options){.memory_budget = budget});
    dunnage_program *programs[] = {compile(&on, &net), compile(&on, &net), NULL};
    assert_false(is_fitted(programs[1]));

    dunnage_graph *graph = build(&on, &net);
    const uint64_t allocations = counters_of(&on).allocations;
    assert_fails(dunnage_graph_compile(graph, &programs[2]), DUNNAGE_OUT_OF_MEMORY,
                 "the least that works");
    assert_int_equal(counters_of(&on).allocations, allocations);
    dunnage_graph_release(graph);

    dunnage_program_release(programs[1]);
    net.options.spare_bytes = footprint / 2;
    programs[1] = compile(&on, &net);
    assert_true(dunnage_device_available_bytes(on.device) >= footprint / 2);
    net.options.spare_bytes = 0;
    programs[2] = compile(&on, &net);
    for (int i = 0; i < 3; i++)
        run_and_check(&on, &net, programs[i]);
    for (int i = 0; i < 3; i++)
        dunnage_program_release(programs[i]);
    close_test_device(&on);
}

static void a_spill_fills_the_budget_first(void **state)
{
    enum { BUDGET = 4 * LAYER_BYTES + LAYER_BYTES / 2 };
    const network net = {FEW_ROWS, .layers = LAYERS};
    test_device on =
        open_counted(state, (dunnage_device_options){.memory_budget = BUDGET, .allow_spill = true});
    dunnage_program *program = compile(&on, &net);
    assert_false(is_fitted(program));
    assert_int_equal(counters_of(&on).spilled_bytes, 2 * LAYER_BYTES);
    run_and_check(&on, &net, program);
    dunnage_program_release(program);
    close_test_device(&on);
}

static uint64_t told_bytes;

static uint64_t told_memory(dn_backend *backend, uint32_t heap)
{
    (void)backend, (void)heap;
    return told_bytes;
}

static void a_graph_is_fitted_to_free_memory_unless_that_is_strict(void **state)
{
    const network net = {FEW_ROWS, .layers = LAYERS};
    for (int strict = 0; strict < 2; strict++) {
        test_device on = open_counted(state, (dunnage_device_options){.strict_memory = strict});
        on.device->backend->memory->budget = told_memory;
        told_bytes = WEIGHTS_BYTES / 2;
        dunnage_program *program = compile(&on, &net);
        assert_int_equal(is_fitted(program), !strict);
        assert_true(strict || program->blueprint->by_driver);
        run_and_check(&on, &net, program);
        dunnage_program_release(program);
        close_test_device(&on);
    }
}

/* Nothing tells a graph that its states were made before it, so they must not count twice. */
static void tensors_that_may_exist_do_not_get_a_graph_fitted(void **state)
{
    const network net = {64, .layers = 2, .has_state = true};
    for (int exists = 0; exists < 2; exists++) {
        test_device on = open_counted(state, (dunnage_device_options){0});
        on.device->backend->memory->budget = told_memory;
        told_bytes = footprint_of(state, &net, false) * 32 / 31 + 1024;
        told_bytes -= exists ? 0 : 32 * ROW_BYTES;
        dunnage_tensor *sums = exists ? create(&on, &net, DUNNAGE_MEMORY_DEVICE) : NULL;
        dunnage_program *program = compile(&on, &net);
        assert_int_equal(is_fitted(program), !exists);
        dunnage_program_release(program);
        dunnage_tensor_release(sums);
        close_test_device(&on);
    }
}

static void bad_speeds_are_refused(void **state)
{
    dunnage_graph *graph;
    const dunnage_speeds *speeds = DUNNAGE_OPTIONS(dunnage_speeds, .kernel_seconds = -1);
    assert_fails(dunnage_graph_create(((const test_device *)*state)->device,
                                      DUNNAGE_OPTIONS(dunnage_graph_options, .speeds = speeds),
                                      &graph),
                 DUNNAGE_INVALID_ARGUMENT, "kernel_seconds is -1");
}

int main(void)
{
    /* A device without a bus, and one with. */
    setenv("DUNNAGE_TEST_DEVICES", "cpu,vulkan@discrete", 0);
    cmocka_set_test_filter(getenv("DUNNAGE_TEST_ONLY"));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_footprint_is_exact),
        cmocka_unit_test(a_graphs_own_budget_is_kept_too),
        cmocka_unit_test(loading_keeps_to_a_fitted_peak),
        cmocka_unit_test(weights_stream_from_pinned_memory_or_the_callers),
        cmocka_unit_test(streamed_weights_cross_once_a_run),
        cmocka_unit_test(inputs_and_outputs_wait_in_host_memory),
        cmocka_unit_test(a_stream_follows_the_ports),
        cmocka_unit_test(an_arena_grows_within_the_budget),
        cmocka_unit_test(the_least_covers_the_arena_of_another_program),
        cmocka_unit_test(fitted_programs_share_a_workspace),
        cmocka_unit_test(programs_share_a_devices_budget),
        cmocka_unit_test(a_spill_fills_the_budget_first),
        cmocka_unit_test(a_graph_is_fitted_to_free_memory_unless_that_is_strict),
        cmocka_unit_test(tensors_that_may_exist_do_not_get_a_graph_fitted),
        cmocka_unit_test(bad_speeds_are_refused),
    };
    return RUN_ON_DEVICES(tests);
}
