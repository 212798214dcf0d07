/* Runs that take a journey: of models that have cuts, and for some of a model's outputs. */
#include "base/sized.h"
#include "formats/onnx/flow/journey.h"

#include <stdlib.h>

static dunnage_status find_output(const dunnage_model *model, const char *name, uint32_t *port)
{
    DN_REQUIRE(name, "an output's name is NULL");
    for (*port = 0; *port < model->outputs.count; ++*port) {
        if (strcmp(model->outputs.items[*port].name, name) == 0)
            return DUNNAGE_OK;
    }
    return DN_FAIL(DUNNAGE_INVALID_ARGUMENT, "the model has no output '%s'", name);
}

/* `names` is NULL for all. */
static dunnage_status run(dn_journey_call *call, size_t count, const dunnage_model_input *inputs,
                          const char *const *names)
{
    dunnage_runner *runner = call->runner;
    DN_TRY(dn_onnx_match_arguments(runner->model, count, inputs, NULL, &runner->arguments));
    call->argument_count = runner->arguments.count;
    call->arguments = runner->arguments.items;

    uint32_t *ports = calloc(call->output_count, sizeof *ports);
    dunnage_status status = ports ? DUNNAGE_OK : DN_FAIL_MEMORY();
    for (size_t i = 0; !status && i < call->output_count; i++) {
        ports[i] = (uint32_t)i;
        status = names ? find_output(runner->model, names[i], &ports[i]) : DUNNAGE_OK;
    }
    call->outputs = ports;
    if (!status)
        status = dn_journey_run(call);
    free(ports);
    return status;
}

dunnage_status dn_runner_run_with_cuts(dunnage_queue *queue, dunnage_runner *runner, size_t count,
                                       const dunnage_model_input *inputs, dunnage_program **program)
{
    dn_journey_call call = {queue, runner, .output_count = runner->model->outputs.count};
    DN_TRY(run(&call, count, inputs, NULL));
    *program = call.program;
    return DUNNAGE_OK;
}

dunnage_status dunnage_runner_compute(dunnage_queue *queue, dunnage_runner *runner, size_t count,
                                      const dunnage_model_input *inputs,
                                      const dunnage_runner_compute_options *options,
                                      dunnage_tensor **outputs)
{
    DN_REQUIRE(queue && runner && outputs, "runner_compute: an argument is NULL");
    dunnage_runner_compute_options known;
    DN_TRY(DN_SIZED_READ(options, &known));
    DN_REQUIRE(known.output_count == 0 || known.output_names,
               "runner_compute: output_count is %zu, but output_names is NULL", known.output_count);
    dn_journey_call call = {
        queue,
        runner,
        .output_count = known.output_count ? known.output_count : runner->model->outputs.count,
        .results = outputs,
    };
    if (known.report)
        DN_TRY(DN_SIZED_WRITE(known.report, &call.report));
    DN_TRY(run(&call, count, inputs, known.output_count ? known.output_names : NULL));
    return known.report ? DN_SIZED_WRITE(known.report, &call.report) : DUNNAGE_OK;
}
