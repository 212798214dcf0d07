/* Opens the model, builds and plans it for inputs of ones, and runs it if it is small: also
 * with a state, if it has a past. */
#include "fuzz.h"

#include <string.h>

enum { MOST_INPUTS = 16, MOST_BYTES = 1 << 16 };

static dunnage_queue *queue;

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

static void run_with_state(dunnage_model *model, size_t count, dunnage_model_input *inputs)
{
    size_t given = 0;
    for (size_t i = 0; i < count; i++) {
        if (strncmp(inputs[i].name, "past", strlen("past")) != 0)
            inputs[given++] = inputs[i];
    }
    dunnage_runner *runner = NULL;
    dunnage_state *state = NULL;
    dunnage_program *program;
    if (given < count &&
        !dunnage_runner_create(dunnage_queue_device(queue), model, NULL, &runner) &&
        !dunnage_state_create(runner, NULL, &state)) {
        for (int turn = 0; turn < 2; turn++)
            (void)dunnage_state_run(queue, state, given, inputs, &program);
        (void)dunnage_state_wait(state);
    }
    dunnage_state_release(state);
    dunnage_runner_release(runner);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static dunnage_device *device;
    if (!device && (dunnage_device_open(
                        "cpu", DUNNAGE_OPTIONS(dunnage_device_options, .threads = 1), &device) ||
                    dunnage_queue_create(device, NULL, &queue)))
        abort();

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
    if (!dunnage_graph_create(device, NULL, &graph) &&
        !dunnage_model_build(model, graph, count, inputs, NULL) &&
        !dunnage_graph_plan(graph, &report) && report.arena_bytes <= MOST_BYTES &&
        report.weights_bytes <= MOST_BYTES) {
        run(graph, count, inputs);
        run_with_state(model, count, inputs);
    }
    dunnage_graph_release(graph);
    dunnage_model_release(model);
    return 0;
}
