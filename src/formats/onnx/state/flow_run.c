/* A state's run of a model with flow: a journey that is given each pair as a tensor. */
#include "formats/onnx/flow/journey.h"
#include "formats/onnx/state/step.h"

#include <stdlib.h>

static dunnage_status check_present(const dunnage_model *model, const dn_pair *pair,
                                    const dunnage_tensor *present)
{
    const dn_onnx_port *input = &model->inputs.items[pair->input];
    const dn_import_type type = dn_import_type_of(present);
    const dunnage_status status =
        dn_pair_is_kept(pair, present)
            ? DUNNAGE_OK
            : dn_onnx_check_port(input, type.dtype, type.rank, type.shape);
    if (status)
        dn_message_prefix("output '%s' cannot be input '%s'",
                          model->outputs.items[pair->output].name, input->name);
    return status;
}

dunnage_status dn_step_run_flow(const dn_step_call *call, dunnage_program **program)
{
    const dn_pairing *pairing = call->pairing;
    const dunnage_model *model = pairing->model;
    uint32_t *outputs = malloc(model->outputs.count * sizeof *outputs);
    if (!outputs)
        return DN_FAIL_MEMORY();
    size_t count = 0;
    for (uint32_t i = 0; i < model->outputs.count; i++) {
        if (!pairing->held_outputs[i])
            outputs[count++] = i;
    }
    for (size_t i = 0; i < pairing->pairs.count; i++)
        outputs[count + i] = pairing->pairs.items[i].output;

    dn_journey_call journey = {call->queue,     call->runner,         model->inputs.count,
                               call->arguments, model->outputs.count, .outputs = outputs};
    dunnage_status status = dn_journey_run(&journey);
    for (size_t i = 0; !status && i < pairing->pairs.count; i++)
        status = check_present(model, &pairing->pairs.items[i],
                               dunnage_program_output(journey.program, count + i));
    free(outputs);
    *program = journey.program;
    return status;
}
