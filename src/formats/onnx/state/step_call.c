/* The inputs of one run: those that the caller gives, and those that the state holds. */
#include "formats/onnx/state/step.h"

#include <inttypes.h>
#include <stdlib.h>

static dunnage_status choose_branch(dn_onnx_argument *argument, bool has_past)
{
    static const uint8_t truths[] = {0, 1};
    DN_TRY(dn_ndarray_describe(DUNNAGE_BOOL, argument->port->rank != 0, (const int64_t[]){1},
                               &argument->array));
    argument->array.data = &truths[has_past];
    argument->given = true;
    return DUNNAGE_OK;
}

/* Pages can only be begun or continued. */
static dunnage_status check_branch(const dn_onnx_argument *argument, bool has_past)
{
    const dn_ndarray *array = &argument->array;
    DN_REQUIRE(!array->data || array->count != 1 || (dn_ndarray_integer(array, 0) != 0) == has_past,
               "input '%s' is %s, but the state has %s past; leave it out, and the state sets it",
               argument->port->name, has_past ? "false" : "true", has_past ? "a" : "no");
    return DUNNAGE_OK;
}

static dunnage_status take_given(dn_step_call *call, size_t count,
                                 const dunnage_model_input *inputs, bool has_past)
{
    const dunnage_model *model = call->pairing->model;
    dn_onnx_arguments *matched = &call->runner->arguments;
    DN_TRY(dn_onnx_match_arguments(model, count, inputs, call->pairing->held_inputs, matched));
    for (size_t i = 0; i < matched->count; i++) {
        dn_onnx_argument *argument = &matched->items[i];
        const dn_onnx_port *port = argument->port;
        if (port == call->pairing->branch && !argument->given)
            DN_TRY(choose_branch(argument, has_past));
        if (call->pairing->with_past && port == call->pairing->branch)
            DN_TRY(check_branch(argument, has_past));
        if (call->pairing->with_past && has_past && !model->values.items[port->value].used)
            continue;
        DN_REQUIRE(argument->given, "input '%s' is missing", port->name);
        DN_REQUIRE(argument->tensor || argument->array.data, "input '%s' has no data", port->name);
        if (argument->tensor)
            dunnage_tensor_retain(argument->tensor);
        call->arguments[port - model->inputs.items] = *argument;
    }
    return DUNNAGE_OK;
}

static dunnage_status find_batch(dn_step_call *call)
{
    const dn_pairing *pairing = call->pairing;
    int64_t shape[DN_MAX_RANK];
    if (pairing->layers == 0)
        return DUNNAGE_OK;
    DN_TRY(dn_pair_first_shape(pairing, &pairing->pairs.items[pairing->first_pairs[0]],
                               call->arguments, shape));
    call->batch = shape[DN_PAST_BATCH];
    DN_REQUIRE(call->pages->count == 0 || (int64_t)call->pages->count == call->batch,
               "the inputs have a batch of %" PRId64
               ", and the state of %zu; reset it to change that",
               call->batch, call->pages->count);
    return DUNNAGE_OK;
}

/* Before the first run a pair is zeros, or else its input's initializer. It counts as given only
 * once all have their shapes, which follow from the caller's inputs alone. */
static dunnage_status take_held(dn_step_call *call, const dn_pair *pair, dunnage_tensor *tensor)
{
    const dunnage_model *model = call->pairing->model;
    const dn_onnx_port *port = &model->inputs.items[pair->input];
    dn_onnx_argument *argument = &call->arguments[pair->input];
    if (tensor) {
        argument->tensor = dunnage_tensor_retain(tensor);
    } else if (pair->paged || model->values.items[port->value].initializer.size) {
        return DUNNAGE_OK;
    } else {
        int64_t shape[DN_MAX_RANK];
        DN_TRY(dn_pair_first_shape(call->pairing, pair, call->arguments, shape));
        DN_TRY(dunnage_tensor_create(call->runner->device, port->dtype, port->rank, shape,
                                     DUNNAGE_OPTIONS(dunnage_tensor_options, .zeroed = true),
                                     &argument->tensor));
    }
    argument->port = port;
    return dn_ndarray_describe(port->dtype, port->rank, dunnage_tensor_shape(argument->tensor),
                               &argument->array);
}

static dunnage_status download_for_side(const dn_step_call *call, dn_onnx_argument *argument)
{
    const dn_pairing *pairing = call->pairing;
    const uint8_t *roles = pairing->general_roles ? pairing->general_roles : pairing->exact_roles;
    if (dn_step_call_flows(call) || !(roles[argument->port->value] & DN_ROLE_VARIES))
        return DUNNAGE_OK;
    DN_TRY(dn_ndarray_allocate(&argument->array));
    return dunnage_tensor_read(call->queue, argument->tensor, argument->array.owned,
                               argument->array.size);
}

dunnage_status dn_step_call_gather(dn_step_call *call, size_t count,
                                   const dunnage_model_input *inputs, dunnage_tensor *const *held)
{
    const dn_pairing *pairing = call->pairing;
    call->arguments = calloc(pairing->model->inputs.count, sizeof *call->arguments);
    if (!call->arguments)
        return DN_FAIL_MEMORY();
    DN_TRY(take_given(call, count, inputs, held[0] || call->past));
    DN_TRY(find_batch(call));
    for (size_t i = 0; i < pairing->pairs.count; i++)
        DN_TRY(take_held(call, &pairing->pairs.items[i], held[i]));
    for (size_t i = 0; i < pairing->model->inputs.count; i++) {
        if (call->arguments[i].tensor) {
            call->arguments[i].given = true;
            DN_TRY(download_for_side(call, &call->arguments[i]));
        }
    }
    return DUNNAGE_OK;
}

void dn_step_call_free(dn_step_call *call)
{
    for (size_t i = 0; call->arguments && i < call->pairing->model->inputs.count; i++) {
        dunnage_tensor_release(call->arguments[i].tensor);
        free(call->arguments[i].array.owned);
    }
    free(call->arguments);
}
