/* A model's programs on one device, for the shapes that it met last. */
#include "base/sized.h"
#include "formats/onnx/arguments.h"

#include <dunnage/dunnage.h>

#include <stdlib.h>

enum { DEFAULT_PROGRAMS = 16 };

/* All that a program depends on: each input's place, type and shape, and the elements of those
 * that decide shapes. */
typedef DN_ARRAY(uint8_t) program_key;

typedef struct kept_program {
    program_key key;
    dunnage_program *program;
} kept_program;

struct dunnage_runner {
    dunnage_model *model;
    dunnage_device *device;
    dunnage_graph_options graph_options;
    size_t most_kept;
    DN_ARRAY(kept_program) kept; /* The most recently used is last. */

    /* Of the current call. */
    dn_onnx_arguments arguments;
    program_key key;
};

dunnage_status dunnage_runner_create(dunnage_device *device, dunnage_model *model,
                                     const dunnage_runner_options *options, dunnage_runner **runner)
{
    DN_REQUIRE(model && device && runner, "runner_create: an argument is NULL");
    dunnage_runner_options known;
    dunnage_graph_options graph_options;
    DN_TRY(DN_SIZED_READ(options, &known));
    DN_TRY(DN_SIZED_READ(known.graph, &graph_options));
    DN_REQUIRE(!graph_options.workspace, "runner_create: a runner makes its own workspace");
    DN_TRY(dn_onnx_refuse_missing_ops(model));

    DN_TRY(dunnage_workspace_create(device, &graph_options.workspace));
    graph_options.struct_size = sizeof graph_options;
    dunnage_runner *made = malloc(sizeof *made);
    if (!made) {
        dunnage_workspace_release(graph_options.workspace);
        return DN_FAIL_MEMORY();
    }
    *made = (dunnage_runner){
        .model = dunnage_model_retain(model),
        .device = dunnage_device_retain(device),
        .graph_options = graph_options,
        .most_kept = known.programs ? known.programs : DEFAULT_PROGRAMS,
    };
    *runner = made;
    return DUNNAGE_OK;
}

static void forget(kept_program *kept)
{
    dunnage_program_release(kept->program);
    free(kept->key.items);
}

void dunnage_runner_release(dunnage_runner *runner)
{
    if (!runner)
        return;
    for (size_t i = 0; i < runner->kept.count; i++)
        forget(&runner->kept.items[i]);
    free(runner->kept.items);
    free(runner->arguments.items);
    free(runner->key.items);
    dunnage_workspace_release(runner->graph_options.workspace);
    dunnage_device_release(runner->device);
    dunnage_model_release(runner->model);
    free(runner);
}

const dunnage_workspace *dunnage_runner_workspace(const dunnage_runner *runner)
{
    return runner ? runner->graph_options.workspace : NULL;
}

static dunnage_status append(program_key *key, const void *data, size_t size)
{
    DN_TRY(DN_ARRAY_RESERVE(key, key->count + size));
    memcpy(key->items + key->count, data, size);
    key->count += size;
    return DUNNAGE_OK;
}

static dunnage_status make_key(dunnage_runner *runner)
{
    runner->key.count = 0;
    for (size_t i = 0; i < runner->arguments.count; i++) {
        const dn_onnx_argument *argument = &runner->arguments.items[i];
        const dn_ndarray *array = &argument->array;
        DN_REQUIRE(argument->given, "input '%s' is missing", argument->port->name);
        DN_REQUIRE(!argument->tensor, "input '%s' is a tensor; a runner takes its type and shape",
                   argument->port->name);

        const int64_t facts[] = {argument->port->value, array->dtype, array->rank};
        DN_TRY(append(&runner->key, facts, sizeof facts));
        DN_TRY(append(&runner->key, array->shape, (size_t)array->rank * sizeof *array->shape));
        if (runner->model->values.items[argument->port->value].on_host) {
            DN_REQUIRE(array->data, "input '%s' decides shapes, so its data is needed",
                       argument->port->name);
            DN_TRY(append(&runner->key, array->data, array->size));
        }
    }
    return DUNNAGE_OK;
}

static dunnage_status compile(dunnage_runner *runner, size_t count,
                              const dunnage_model_input *inputs, dunnage_program **program)
{
    dunnage_graph *graph;
    DN_TRY(dunnage_graph_create(runner->device, &runner->graph_options, &graph));
    dunnage_status status = dunnage_model_build(runner->model, graph, count, inputs, NULL);
    if (!status)
        status = dunnage_graph_compile(graph, program);
    /* A file that was rewritten meanwhile has given a mixture of old and new weights. */
    if (!status && (status = dn_onnx_check_files(runner->model)))
        dunnage_program_release(*program);
    dunnage_graph_release(graph);
    return status;
}

static kept_program take_out(dunnage_runner *runner, size_t index)
{
    kept_program *place = &runner->kept.items[index];
    const kept_program taken = *place;
    memmove(place, place + 1, (--runner->kept.count - index) * sizeof *place);
    return taken;
}

static bool take_out_match(dunnage_runner *runner, kept_program *match)
{
    const dn_bytes wanted = {runner->key.items, runner->key.count};
    for (size_t i = runner->kept.count; i-- > 0;) {
        const program_key *key = &runner->kept.items[i].key;
        if (dn_text_equal(wanted, (dn_bytes){key->items, key->count})) {
            *match = take_out(runner, i);
            return true;
        }
    }
    return false;
}

dunnage_status dunnage_runner_prepare(dunnage_runner *runner, size_t count,
                                      const dunnage_model_input *inputs, dunnage_program **program)
{
    DN_REQUIRE(runner && program, "runner_prepare: %s is NULL", runner ? "program" : "runner");
    DN_TRY(dn_onnx_match_arguments(runner->model, count, inputs, &runner->arguments));
    DN_TRY(make_key(runner));
    DN_TRY(DN_ARRAY_RESERVE(&runner->kept, runner->kept.count + 1));

    kept_program current;
    if (!take_out_match(runner, &current)) {
        /* Compiling comes first: a weight goes with its last program. */
        DN_TRY(compile(runner, count, inputs, &current.program));
        current.key = runner->key;
        runner->key = (program_key){0};
        if (runner->kept.count == runner->most_kept) {
            kept_program oldest = take_out(runner, 0);
            forget(&oldest);
        }
    }
    runner->kept.items[runner->kept.count++] = current;
    *program = current.program;
    return DUNNAGE_OK;
}

dunnage_status dunnage_runner_run(dunnage_queue *queue, dunnage_runner *runner, size_t count,
                                  const dunnage_model_input *inputs, dunnage_program **program)
{
    DN_REQUIRE(runner && queue && program, "runner_run: an argument is NULL");
    DN_REQUIRE(!runner->graph_options.bind_inputs && !runner->graph_options.bind_outputs,
               "runner_run: the programs bind tensors; use dunnage_program_run_bound");
    dunnage_program *prepared;
    DN_TRY(dunnage_runner_prepare(runner, count, inputs, &prepared));
    for (size_t i = 0; i < count; i++) {
        const dn_onnx_argument *argument = &runner->arguments.items[i];
        DN_REQUIRE(argument->array.data, "input '%s' has no data", argument->port->name);
        DN_TRY(dunnage_tensor_write(queue, dunnage_program_input(prepared, i), argument->array.data,
                                    argument->array.size));
    }
    DN_TRY(dunnage_program_run(queue, prepared));
    *program = prepared;
    return DUNNAGE_OK;
}
