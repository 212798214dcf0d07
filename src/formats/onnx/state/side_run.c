/* Computes the side for a run. */
#include "formats/onnx/state/side.h"

#include <stdlib.h>

dunnage_status dn_side_set_input(dn_side *side, const dn_onnx_argument *argument)
{
    dn_onnx_forms *forms = &side->values.forms[argument->port->value];
    forms->varies = true;
    forms->array = NULL;
    DN_TRY(dn_onnx_check_host_size(argument->array.count));
    return dn_immediate_tensor_create(&argument->array, &forms->on_host);
}

void dn_side_share(dn_side *side, uint32_t value)
{
    dn_onnx_forms *forms = side->values.forms;
    forms[value].on_host = dunnage_tensor_retain(forms[side->first_equal[value]].on_host);
}

void dn_side_clear(dn_side *side)
{
    for (size_t i = 0; i < side->changing.count; i++) {
        /* A cached value keeps its tensor from the build, for the shape. */
        dn_onnx_forms *forms = &side->values.forms[side->changing.items[i]];
        dunnage_tensor *traced = forms->traced;
        forms->traced = NULL;
        dn_onnx_values_forget(&side->values, side->changing.items[i]);
        forms->traced = traced;
    }
}

/* One element, repeated to the shape that a cached value has in this run. */
static dunnage_status stand_in(dn_side *side, uint32_t value)
{
    static const uint64_t zero = 0;
    dn_onnx_forms *forms = &side->values.forms[value];
    dn_import_type type = dn_import_type_of(forms->traced);
    type.shape[dn_side_token_axis(side, value, type.rank)] =
        side->pairing->uses[value].past ? side->lengths.past : side->lengths.total;

    dn_ndarray array;
    dunnage_tensor *element;
    DN_TRY(dn_ndarray_describe(type.dtype, 0, NULL, &array));
    array.data = &zero;
    DN_TRY(dn_immediate_tensor_create(&array, &element));
    const dunnage_status status =
        dunnage_tensor_broadcast(element, type.rank, type.shape, &forms->on_host);
    dunnage_tensor_release(element);
    return status;
}

static dunnage_status compute_node(dn_side *side, dn_onnx_node node)
{
    for (uint32_t i = 0; i < node.input_count; i++) {
        const uint32_t input = dn_onnx_inputs(side->pairing->model, &node)[i];
        if (input == DN_NO_NAME || side->values.forms[input].on_host)
            continue;
        if (side->first_equal[input] != input)
            dn_side_share(side, input);
        else if (dn_side_is_cached(side, input))
            DN_TRY(stand_in(side, input));
    }
    node.on_host = true;
    return dn_import_node(&side->values, &node);
}

static dunnage_status compute(dn_side *side, const dn_onnx_argument *arguments)
{
    const dunnage_model *model = side->pairing->model;
    /* Attributes and constants are read from the files. */
    if (side->nodes.count)
        DN_TRY(dn_onnx_check_files(model));
    for (size_t i = 0; i < side->changing.count; i++) {
        const uint32_t value = side->changing.items[i], input = model->values.items[value].input;
        if (input && dn_side_varies(side, value))
            DN_TRY(dn_side_set_input(side, &arguments[input - 1]));
    }
    for (size_t i = 0; i < side->nodes.count; i++)
        DN_TRY(compute_node(side, model->nodes.items[side->nodes.items[i]]));
    return DUNNAGE_OK;
}

static bool feed_holds(const dn_side *side, const dn_side_feed *feed)
{
    dn_import_type expected = feed->type;
    const dn_import_type found = dn_import_type_of(side->values.forms[feed->value].on_host);
    if (feed->mask)
        expected.shape[expected.rank - 1] = side->lengths.total;
    return found.dtype == expected.dtype && dn_match_same_shape(&found, &expected);
}

static bool guard_holds(dn_side *side, dn_side_guard *guard)
{
    const dn_ndarray *found, *expected = &guard->array;
    if (guard->total_at >= 0)
        dn_ndarray_set_scalar(&guard->array, guard->total_at, dunnage_integer(side->lengths.total));
    return !dn_onnx_values_array(&side->values, guard->value, &found) &&
           found->dtype == expected->dtype && found->rank == expected->rank &&
           memcmp(found->shape, expected->shape, (size_t)found->rank * sizeof *found->shape) == 0 &&
           memcmp(found->data, expected->data, found->size) == 0;
}

bool dn_side_holds(dn_side *side, const dn_onnx_argument *arguments, int64_t past, int64_t total)
{
    side->lengths.past = past;
    side->lengths.total = total;
    bool holds = total <= side->lengths.capacity && !compute(side, arguments);
    for (size_t i = 0; holds && i < side->feeds.count; i++)
        holds = feed_holds(side, &side->feeds.items[i]);
    for (size_t i = 0; holds && i < side->guards.count; i++)
        holds = guard_holds(side, &side->guards.items[i]);
    if (!holds)
        dn_side_clear(side);
    return holds;
}

/* Attention never reads the columns past the total. */
static dunnage_status write_mask(dunnage_queue *queue, const dn_side_lengths *lengths,
                                 const dn_ndarray *mask, dunnage_tensor *input)
{
    const size_t element = (size_t)dunnage_dtype_bits(mask->dtype) / 8;
    const size_t row = (size_t)lengths->total * element, wide = (size_t)lengths->capacity * element;
    const size_t size = dunnage_tensor_byte_count(input);
    uint8_t *bytes = calloc(size + 1, 1);
    if (!bytes)
        return DN_FAIL_MEMORY();
    for (size_t i = 0; i * wide < size; i++)
        memcpy(bytes + i * wide, (const uint8_t *)mask->data + i * row, row);
    const dunnage_status status = dunnage_tensor_write(queue, input, bytes, size);
    free(bytes);
    return status;
}

dunnage_status dn_side_write_feeds(dunnage_queue *queue, dn_side *side,
                                   const dunnage_program *program, size_t first)
{
    for (size_t i = 0; i < side->feeds.count; i++) {
        dunnage_tensor *input = dunnage_program_input(program, first + i);
        const dn_ndarray *array;
        DN_TRY(dn_onnx_values_array(&side->values, side->feeds.items[i].value, &array));
        DN_TRY(side->feeds.items[i].mask
                   ? write_mask(queue, &side->lengths, array, input)
                   : dunnage_tensor_write(queue, input, array->data, array->size));
    }
    return DUNNAGE_OK;
}
