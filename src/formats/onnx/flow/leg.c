/* Tells whether a leg serves, and runs it. */
#include "formats/onnx/flow/leg.h"

#include "formats/onnx/room.h"

#include <stdlib.h>

void dn_leg_free(dn_leg *leg)
{
    for (size_t i = 0; i < leg->results.count; i++)
        dunnage_tensor_release(leg->results.items[i].on_host);
    dunnage_program_release(leg->program);
    free(leg->needs.items);
    free(leg->key.items);
    free(leg->results.items);
}

dn_import_type dn_leg_type_of(const dn_onnx_forms *forms)
{
    if (!forms->array)
        return dn_import_type_of(forms->traced ? forms->traced : forms->on_host);
    dn_import_type type = {.dtype = forms->array->dtype, .rank = forms->array->rank};
    memcpy(type.shape, forms->array->shape, (size_t)type.rank * sizeof *type.shape);
    return type;
}

dunnage_status dn_leg_make_key(const dn_leg *leg, const dn_flow_walk *run, dn_onnx_key *key)
{
    key->count = 0;
    for (size_t i = 0; i < leg->needs.count; i++) {
        const dn_leg_need *need = &leg->needs.items[i];
        const dn_onnx_forms *forms = &run->values->forms[need->value];
        const dn_import_type type = dn_leg_type_of(forms);
        const bool readable = need->elements && dn_onnx_forms_on_host(forms);
        const int facts[] = {(int)type.dtype, type.rank, readable};
        DN_TRY(dn_onnx_key_append(key, facts, sizeof facts));
        DN_TRY(dn_onnx_key_append(key, type.shape, (size_t)type.rank * sizeof *type.shape));
        if (!readable)
            continue;
        const dn_ndarray *array;
        DN_TRY(dn_onnx_values_array(run->values, need->value, &array));
        DN_TRY(dn_onnx_key_append(key, array->data, array->size));
    }
    return DUNNAGE_OK;
}

/* The run keeps the contiguous form, for the next leg that needs it. */
static dunnage_status take_input(dn_onnx_values *values, uint32_t value, dunnage_memory_kind memory,
                                 dunnage_tensor **input)
{
    dunnage_tensor *tensor;
    const dunnage_memory_kind usual = values->uploads_to;
    values->uploads_to = memory;
    const dunnage_status status = dn_onnx_values_tensor(values, value, false, &tensor);
    values->uploads_to = usual;
    DN_TRY(status);
    DN_TRY(dunnage_op_contiguous(values->queue, tensor, input));
    dunnage_tensor_release(tensor);
    values->forms[value].traced = dunnage_tensor_retain(*input);
    return DUNNAGE_OK;
}

/* Outputs in the arena last only until the next program, so all but the final ones are copied. */
static dunnage_status enqueue(const dn_leg *leg, dunnage_queue *queue, dunnage_tensor **ports)
{
    dunnage_tensor **outputs = ports + leg->input_count;
    const bool in_arena = dunnage_program_output(leg->program, 0);
    DN_TRY(dunnage_program_run_bound(queue, leg->program, leg->input_count, ports,
                                     in_arena ? 0 : leg->output_count, outputs));
    for (size_t i = 0; in_arena && !leg->final && i < leg->output_count; i++)
        DN_TRY(dn_output_copy(queue, dunnage_program_output(leg->program, i), &outputs[i]));
    return DUNNAGE_OK;
}

static dunnage_status give_result(dn_onnx_values *values, const dn_leg_result *result,
                                  dunnage_tensor *const *ports)
{
    dn_onnx_forms *forms = &values->forms[result->value];
    const dn_item item = {result->on_host ? result->on_host : ports[result->port], result->on_host};
    switch (result->part) {
    case DN_PART_TENSOR:
        dn_onnx_values_set(values, result->value, item);
        break;
    case DN_PART_COUNT:
        forms->count = dunnage_tensor_retain(item.tensor);
        forms->counted_axis = result->axis;
        return dn_onnx_values_cut(values, result->value);
    case DN_PART_SEQUENCE:
        dn_onnx_values_forget(values, result->value);
        return dn_sequence_create(&forms->sequence);
    case DN_PART_ITEM:
        return dn_sequence_append(&forms->sequence, item);
    case DN_PART_ABSENT:
        dn_onnx_values_forget(values, result->value);
        forms->absent = true;
        break;
    }
    return DUNNAGE_OK;
}

static dunnage_status run_with(const dn_leg *leg, dn_flow_walk *run, dunnage_tensor **ports)
{
    dn_onnx_values *values = run->values;
    for (size_t i = 0, input = 0; i < leg->needs.count; i++) {
        const dunnage_memory_kind memory = dunnage_program_input_memory(leg->program, input);
        if (!leg->needs.items[i].elements)
            DN_TRY(take_input(values, leg->needs.items[i].value, memory, &ports[input++]));
    }
    if (leg->program)
        DN_TRY(enqueue(leg, values->queue, ports));
    for (size_t i = 0; i < leg->needs.count; i++) {
        if (run->route->values[leg->needs.items[i].value].last < leg->end)
            dn_onnx_values_forget(values, leg->needs.items[i].value);
    }
    for (size_t i = 0; i < leg->results.count; i++)
        DN_TRY(give_result(values, &leg->results.items[i], ports));
    run->at = leg->end;
    return DUNNAGE_OK;
}

dunnage_status dn_leg_run(const dn_leg *leg, dn_flow_walk *run)
{
    DN_TRY(dn_flow_count_turns(run, leg->turns));
    const size_t count = leg->input_count + leg->output_count;
    dunnage_tensor **ports = calloc(count + 1, sizeof(dunnage_tensor *));
    if (!ports)
        return DN_FAIL_MEMORY();
    const dunnage_status status = run_with(leg, run, ports);
    for (size_t i = 0; i < count; i++)
        dunnage_tensor_release(ports[i]);
    free(ports);
    return status;
}
