/* Opens the model, builds and plans it for inputs of ones, and runs it if it is small: also
 * with a state, if it has a past. A model with cuts has no plan, so it runs on a device that has
 * little memory. */
#include "fuzz.h"

#include <string.h>

enum { MOST_INPUTS = 16, MOST_BYTES = 1 << 16, MOST_TURNS = 300 };

static dunnage_queue *queue, *small_queue;

static size_t make_inputs(const dunnage_model *model, int64_t shapes[][DN_NDARRAY_MAX_RANK],
                          dunnage_model_input *inputs)
{
    static int64_t ones[MOST_BYTES / sizeof(int64_t)];
    for (size_t i = 0; !ones[sizeof ones / sizeof *ones - 1]; i++)
        ones[i] = 1;

    size_t count = 0;
    dunnage_model_port port = {.struct_size = sizeof port};
    for (; count < MOST_INPUTS && !dunnage_model_describe_input(model, count, &port); count++) {
        double bytes = dunnage_dtype_bits(port.dtype) / 8.0;
        for (int axis = 0; axis < port.rank; axis++) {
            shapes[count][axis] = port.shape[axis];
            if (port.shape[axis] < 0)
                shapes[count][axis] = strcmp(port.symbols[axis], "past") ? 2 : 0;
            bytes *= (double)shapes[count][axis];
        }
        inputs[count] = (dunnage_model_input){
            .struct_size = sizeof *inputs,
            .name = port.name,
            .dtype = port.dtype,
            .rank = port.rank < 0 ? 0 : port.rank,
            .shape = shapes[count],
            .data = bytes <= MOST_BYTES ? ones : NULL,
        };
        if (port.optional)
            break;
    }
    return count;
}

static void run(dunnage_graph *graph, size_t count, const dunnage_model_input *inputs)
{
    dunnage_program *program;
    if (dunnage_graph_compile(graph, &program))
        return;
    for (size_t i = 0; i < count && inputs[i].data; i++) {
        dunnage_tensor *input = dunnage_program_input(program, i);
        (void)dunnage_tensor_write(queue, input, inputs[i].data, dunnage_tensor_byte_count(input));
    }
    if (dunnage_program_run(queue, program) || dunnage_queue_finish(queue))
        abort();
    dunnage_program_release(program);
}

static dunnage_runner *create_runner(dunnage_queue *on, dunnage_model *model)
{
    dunnage_runner *runner = NULL;
    (void)dunnage_runner_create(dunnage_queue_device(on), model,
                                DUNNAGE_OPTIONS(dunnage_runner_options, .loop_limit = MOST_TURNS),
                                &runner);
    return runner;
}

/* Once to end in a program, and then often enough for kept programs to serve. */
static void run_with_cuts(dunnage_model *model, size_t count, const dunnage_model_input *inputs)
{
    const size_t output_count = dunnage_model_output_count(model);
    dunnage_runner *runner = create_runner(small_queue, model);
    dunnage_tensor **outputs = calloc(output_count, sizeof(dunnage_tensor *));
    dunnage_program *program;
    if (runner && outputs && !dunnage_runner_run(small_queue, runner, count, inputs, &program)) {
        for (int turn = 0;
             turn < 2 && !dunnage_runner_compute(small_queue, runner, count, inputs, NULL, outputs);
             turn++) {
            for (size_t i = 0; i < output_count; i++)
                dunnage_tensor_release(outputs[i]);
        }
    }
    (void)dunnage_queue_finish(small_queue);
    free(outputs);
    dunnage_runner_release(runner);
}

static void run_with_state(dunnage_queue *on, dunnage_model *model, size_t count,
                           dunnage_model_input *inputs)
{
    size_t given = 0;
    for (size_t i = 0; i < count; i++) {
        if (strncmp(inputs[i].name, "past", strlen("past")) != 0 &&
            strcmp(inputs[i].name, "use_cache_branch") != 0)
            inputs[given++] = inputs[i];
    }
    dunnage_runner *runner = given < count ? create_runner(on, model) : NULL;
    dunnage_state *state = NULL;
    dunnage_program *program;
    if (runner && !dunnage_state_create(runner, NULL, &state)) {
        for (int turn = 0; turn < 2; turn++)
            (void)dunnage_state_run(on, state, given, inputs, &program);
        (void)dunnage_state_wait(state);
    }
    dunnage_state_release(state);
    dunnage_runner_release(runner);
}

static dunnage_queue *open_queue(uint64_t budget)
{
    dunnage_device *device;
    dunnage_queue *opened;
    if (dunnage_device_open(
            "cpu", DUNNAGE_OPTIONS(dunnage_device_options, .threads = 1, .memory_budget = budget),
            &device) ||
        dunnage_queue_create(device, NULL, &opened))
        abort();
    dunnage_device_release(device);
    return opened;
}

static void check_entry(void *context, const dn_model_entry *entry)
{
    (void)context;
    if (!entry->type || entry->rank > DN_NDARRAY_MAX_RANK)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!queue) {
        queue = open_queue(0);
        small_queue = open_queue(16 * (uint64_t)MOST_BYTES);
    }

    (void)dn_model_list((dn_bytes){data, size}, check_entry, NULL);

    dunnage_model *model;
    const dunnage_model_options options = {.struct_size = sizeof options,
                                           .allow_missing_ops = true};
    if (dunnage_model_parse(data, size, &options, &model))
        return 0;

    int64_t shapes[MOST_INPUTS][DN_NDARRAY_MAX_RANK];
    dunnage_model_input inputs[MOST_INPUTS];
    const size_t count = make_inputs(model, shapes, inputs);
    dunnage_graph *graph = NULL;
    dunnage_graph_report report = {.struct_size = sizeof report};
    if (!dunnage_graph_create(dunnage_queue_device(queue), NULL, &graph) &&
        !dunnage_model_build(model, graph, count, inputs, NULL) &&
        !dunnage_graph_plan(graph, &report) && report.arena_bytes <= MOST_BYTES &&
        report.weights_bytes <= MOST_BYTES) {
        run(graph, count, inputs);
        if (!dunnage_model_has_cuts(model))
            run_with_state(queue, model, count, inputs);
    }
    if (dunnage_model_has_cuts(model)) {
        run_with_cuts(model, count, inputs);
        run_with_state(small_queue, model, count, inputs);
    }
    dunnage_graph_release(graph);
    dunnage_model_release(model);
    return 0;
}
