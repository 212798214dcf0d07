/* A model's programs on one device, for the shapes that it met last. */
#include "formats/onnx/runner.h"

#include "base/sized.h"
#include "formats/onnx/flow/journey.h"
#include "formats/onnx/room.h"
#include "formats/onnx/state/step.h"

#include <dunnage/dunnage.h>

#include <stdlib.h>

enum { DEFAULT_PROGRAMS = 16 };

/* A batch alone takes few sizes in practice, and each deserves the best kernels. */
static bool has_varying_lengths(const dunnage_model *model)
{
    for (size_t i = 0; i < model->inputs.count; i++) {
        const dn_onnx_port *port = &model->inputs.items[i];
        for (int axis = 1; axis < port->rank; axis++) {
            if (port->shape[axis] < 0)
                return true;
        }
    }
    return false;
}

dunnage_status dunnage_runner_create(dunnage_device *device, dunnage_model *model,
                                     const dunnage_runner_options *options, dunnage_runner **runner)
{
    DN_REQUIRE(model && device && runner, "runner_create: an argument is NULL");
    dunnage_runner_options known;
    dunnage_graph_options graph_options;
    DN_TRY(DN_SIZED_READ(options, &known));
    DN_TRY(DN_SIZED_READ(known.graph, &graph_options));
    DN_REQUIRE(!graph_options.workspace, "runner_create: a runner makes its own workspace");
    dunnage_speeds speeds;
    DN_TRY(DN_SIZED_READ(graph_options.speeds, &speeds));
    DN_TRY(dn_onnx_refuse_missing_ops(model));

    DN_TRY(dunnage_workspace_create(device, &graph_options.workspace));
    graph_options.struct_size = sizeof graph_options;
    graph_options.varying |= has_varying_lengths(model);
    dunnage_runner *made = malloc(sizeof *made);
    if (!made) {
        dunnage_workspace_release(graph_options.workspace);
        return DN_FAIL_MEMORY();
    }
    *made = (dunnage_runner){
        .references = 1,
        .model = dunnage_model_retain(model),
        .device = dunnage_device_retain(device),
        .graph_options = graph_options,
        .seed = known.seed,
        .loop_limit = known.loop_limit ? known.loop_limit : DN_ONNX_DEFAULT_LOOP_LIMIT,
        .most_kept = known.programs ? known.programs : DEFAULT_PROGRAMS,
    };
    made->speeds = speeds;
    made->speeds.struct_size = sizeof speeds;
    made->graph_options.speeds = graph_options.speeds ? &made->speeds : NULL;
    *runner = made;
    return DUNNAGE_OK;
}

static void forget(dn_kept_program *kept)
{
    dunnage_program_release(kept->program);
    dn_model_step_free(kept->step);
    free(kept->key.items);
}

void dn_runner_forget_all(dunnage_runner *runner)
{
    while (runner->kept.count)
        forget(&runner->kept.items[--runner->kept.count]);
    while (runner->journeys.count)
        dn_journey_free(runner->journeys.items[--runner->journeys.count]);
    runner->fitted = runner->reads_files = runner->refused = false;
}

void dunnage_runner_release(dunnage_runner *runner)
{
    if (!runner || !dn_refcount_release(&runner->references))
        return;
    dn_runner_forget_all(runner);
    for (size_t i = 0; i < runner->pairings.count; i++)
        dn_pairing_free(runner->pairings.items[i]);
    free(runner->journeys.items);
    free(runner->pairings.items);
    free(runner->kept.items);
    free(runner->arguments.items);
    free(runner->key.items);
    dunnage_tensor_release(runner->runs);
    dunnage_workspace_release(runner->graph_options.workspace);
    dunnage_device_release(runner->device);
    dunnage_model_release(runner->model);
    free(runner);
}

const dunnage_workspace *dunnage_runner_workspace(const dunnage_runner *runner)
{
    return runner ? runner->graph_options.workspace : NULL;
}

uint64_t dunnage_runner_compilations(const dunnage_runner *runner)
{
    return runner ? runner->compilations : 0;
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

        DN_TRY(dn_onnx_key_append_type(&runner->key, argument, true));
        if (runner->model->values.items[argument->port->value].on_host) {
            DN_REQUIRE(array->data, "input '%s' decides shapes, so its data is needed",
                       argument->port->name);
            DN_TRY(dn_onnx_key_append(&runner->key, array->data, array->size));
        }
    }
    return DUNNAGE_OK;
}

dunnage_status dn_runner_compile(dunnage_runner *runner, dunnage_graph *graph,
                                 dunnage_program **program)
{
    dunnage_status status = dunnage_graph_compile(graph, program);
    runner->refused = status == DUNNAGE_OUT_OF_MEMORY;
    DN_TRY(status);
    runner->compilations++;
    dunnage_graph_report report = {.struct_size = sizeof report};
    (void)dunnage_program_describe(*program, &report);
    runner->fitted |= report.fitted;
    runner->reads_files |= report.streamed_bytes > report.pinned_bytes;
    /* A file that was rewritten meanwhile has given a mixture of old and new weights. */
    status = dn_onnx_check_files(runner->model);
    if (status)
        dunnage_program_release(*program);
    return status;
}

dunnage_status dn_runner_check_files(const dunnage_runner *runner)
{
    return runner->reads_files ? dn_onnx_check_files(runner->model) : DUNNAGE_OK;
}

static dn_kept_program take_out(dunnage_runner *runner, size_t index)
{
    dn_kept_program *place = &runner->kept.items[index];
    const dn_kept_program taken = *place;
    memmove(place, place + 1, (--runner->kept.count - index) * sizeof *place);
    return taken;
}

void dn_runner_touch(dunnage_runner *runner, size_t index)
{
    const dn_kept_program touched = take_out(runner, index);
    runner->kept.items[runner->kept.count++] = touched;
}

/* The oldest goes only now, since a weight goes with its last program. */
void dn_runner_keep(dunnage_runner *runner, dn_kept_program program)
{
    if (runner->kept.count == runner->most_kept) {
        dn_kept_program oldest = take_out(runner, 0);
        forget(&oldest);
    }
    runner->kept.items[runner->kept.count++] = program;
}

static bool touch_match(dunnage_runner *runner)
{
    for (size_t i = runner->kept.count; i-- > 0;) {
        const dn_kept_program *kept = &runner->kept.items[i];
        if (!kept->step && dn_onnx_key_equal(&kept->key, &runner->key)) {
            dn_runner_touch(runner, i);
            return true;
        }
    }
    return false;
}

static dunnage_status add_program(dunnage_runner *runner, size_t count,
                                  const dunnage_model_input *inputs)
{
    dn_kept_program made = {.key = runner->key};
    dunnage_graph *graph;
    DN_TRY(DN_ARRAY_RESERVE(&runner->kept, runner->kept.count + 1));
    DN_TRY(dunnage_graph_create(runner->device, &runner->graph_options, &graph));
    dunnage_status status = dunnage_model_build(
        runner->model, graph, count, inputs,
        DUNNAGE_OPTIONS(dunnage_model_build_options, .seed = runner->seed, .runs = &runner->runs));
    if (!status)
        status = dn_runner_compile(runner, graph, &made.program);
    dunnage_graph_release(graph);
    DN_TRY(status);
    runner->key = (dn_onnx_key){0};
    dn_runner_keep(runner, made);
    return DUNNAGE_OK;
}

dunnage_status dunnage_runner_prepare(dunnage_runner *runner, size_t count,
                                      const dunnage_model_input *inputs, dunnage_program **program)
{
    DN_REQUIRE(runner && program, "runner_prepare: %s is NULL", runner ? "program" : "runner");
    DN_TRY(dn_onnx_match_arguments(runner->model, count, inputs, NULL, &runner->arguments));
    DN_TRY(make_key(runner));
    DN_TRY(dn_runner_check_files(runner));
    dunnage_status status = touch_match(runner) ? DUNNAGE_OK : add_program(runner, count, inputs);
    if (dn_runner_make_room(runner, status))
        status = add_program(runner, count, inputs);
    DN_TRY(status);
    *program = runner->kept.items[runner->kept.count - 1].program;
    return DUNNAGE_OK;
}

dunnage_status dunnage_runner_run(dunnage_queue *queue, dunnage_runner *runner, size_t count,
                                  const dunnage_model_input *inputs, dunnage_program **program)
{
    DN_REQUIRE(runner && queue && program, "runner_run: an argument is NULL");
    DN_REQUIRE(!runner->graph_options.bind_inputs && !runner->graph_options.bind_outputs,
               "runner_run: the programs bind tensors; use dunnage_program_run_bound");
    if (runner->model->has_cuts)
        return dn_runner_run_with_cuts(queue, runner, count, inputs, program);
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
