#include "formats/onnx/import.h"

#include "base/integer.h"
#include "formats/onnx/match.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool dn_import_try(dn_import *node, dunnage_status status)
{
    if (status && !node->status) {
        snprintf(node->message, DN_IMPORT_MESSAGE_BYTES, "%s", dunnage_error_message());
        node->status = status;
    }
    return !node->status;
}

dunnage_tensor *dn_import_keep(dn_import *node, dunnage_status status)
{
    dunnage_tensor *made = node->made;
    node->made = NULL;
    if (dn_import_try(node, status) && dn_import_try(node, DN_ARRAY_PUSH(&node->tensors, made)))
        return made;
    dunnage_tensor_release(made);
    return NULL;
}

dunnage_tensor *dn_import_refuse(dn_import *node, const char *what)
{
    dn_import_try(node, DN_FAIL(DUNNAGE_UNSUPPORTED, "%s is not supported", what));
    return NULL;
}

static uint32_t input_value(const dn_import *node, uint32_t index)
{
    return index < node->source->input_count
               ? dn_onnx_inputs(node->values->model, node->source)[index]
               : DN_NO_NAME;
}

bool dn_import_has_input(const dn_import *node, uint32_t index)
{
    return input_value(node, index) != DN_NO_NAME;
}

static bool expect_input(dn_import *node, uint32_t index)
{
    return DN_EXPECT(node, dn_import_has_input(node, index), "input %" PRIu32 " is missing", index);
}

dunnage_tensor *dn_import_input(dn_import *node, uint32_t index)
{
    if (!expect_input(node, index))
        return NULL;
    if (index == 0 && node->first_input)
        return node->first_input;
    const uint32_t value = input_value(node, index);
    if (index == node->quantized_input)
        return node->values->forms[value].quantized;
    bool on_host = node->source->on_host;
    if (dn_onnx_operand_use(node->source->op, index) == DN_OPERAND_SHAPE) {
        if (node->values->forms[value].on_host)
            return node->values->forms[value].on_host;
        on_host = false;
    }
    dunnage_tensor *tensor = NULL;
    const dunnage_status status = dn_onnx_values_tensor(node->values, value, on_host, &tensor);
    return dn_import_try(node, status) ? tensor : NULL;
}

dunnage_tensor *dn_import_optional_input(dn_import *node, uint32_t index)
{
    return dn_import_has_input(node, index) ? dn_import_input(node, index) : NULL;
}

dunnage_dtype dn_import_input_dtype(dn_import *node, uint32_t index)
{
    return index == node->quantized_input ? node->decoding.cast
                                          : dn_import_type_of(dn_import_input(node, index)).dtype;
}

dunnage_tensor *dn_import_shaped_input(dn_import *node, uint32_t index, const char *name, int rank,
                                       const int64_t *shape)
{
    dunnage_tensor *x = dn_import_input(node, index);
    const dn_import_type type = dn_import_type_of(x);
    dn_ndarray wanted;
    if (!x || !dn_import_try(node, dn_ndarray_describe(type.dtype, rank, shape, &wanted)))
        return NULL;
    (void)DN_EXPECT(node, dunnage_tensor_element_count(x) == wanted.count,
                    "%s has shape %s; expected %s", name, dn_shape_text(type.rank, type.shape).text,
                    dn_shape_text(rank, shape).text);
    return DN_OP(node, dunnage_op_reshape, x, rank, shape);
}

bool dn_import_expect_alike(dn_import *node, uint32_t index)
{
    const dunnage_dtype first = dn_import_input_dtype(node, 0);
    const dunnage_dtype other = dn_import_input_dtype(node, index);
    return DN_EXPECT(node, other == first, "input %" PRIu32 " is %s; expected %s, as input 0 is",
                     index, dunnage_dtype_name(other), dunnage_dtype_name(first));
}

const dn_ndarray *dn_import_host_input(dn_import *node, uint32_t index)
{
    const dn_ndarray *array = NULL;
    if (expect_input(node, index))
        dn_import_try(node, dn_onnx_values_array(node->values, input_value(node, index), &array));
    return array;
}

dunnage_scalar dn_import_scalar_input(dn_import *node, uint32_t index)
{
    const dn_ndarray *array = dn_import_host_input(node, index);
    if (!array ||
        !DN_EXPECT(node, array->count == 1,
                   "input %" PRIu32 " has %" PRId64 " elements; expected 1", index, array->count))
        return (dunnage_scalar){0};
    return dn_ndarray_scalar(array, 0);
}

const dn_ndarray *dn_import_known_input(const dn_import *node, uint32_t index)
{
    const uint32_t value = input_value(node, index);
    if (value == DN_NO_NAME || node->values->forms[value].varies)
        return NULL;
    /* A given input may change from run to run. */
    const dn_onnx_value *declared = &node->values->model->values.items[value];
    const dn_ndarray *array = node->values->forms[value].array;
    return !array || !array->data || (declared->input && array != declared->constant) ? NULL
                                                                                      : array;
}

/* The input of the value's node whose being finite makes the value so; or DN_NO_NAME. */
static uint32_t finite_with(const dn_onnx_values *values, uint32_t value)
{
    const dunnage_model *model = values->model;
    const uint32_t producer = model->values.items[value].producer;
    const dn_onnx_node *source = producer ? &model->nodes.items[producer - 1] : NULL;
    if (!source || !source->op || source->input_count == 0)
        return DN_NO_NAME;
    const uint32_t *inputs = dn_onnx_inputs(model, source);
    if (strcmp(source->op->name, "Identity") == 0)
        return inputs[0];
    const bool scales_integers =
        strcmp(source->op->name, "DequantizeLinear") == 0 && source->input_count > 1 &&
        inputs[0] != DN_NO_NAME &&
        dn_dtype_is_integer(dn_import_type_of(values->forms[inputs[0]].traced).dtype);
    return scales_integers ? inputs[1] : DN_NO_NAME;
}

bool dn_import_is_finite(const dn_import *node, uint32_t index)
{
    const dn_onnx_values *values = node->values;
    for (uint32_t value = input_value(node, index); value != DN_NO_NAME;
         value = finite_with(values, value)) {
        const dn_ndarray *constant = values->model->values.items[value].constant;
        /* A model whose weights are missing is only planned, and they are then taken as usual. */
        if (constant && constant == values->forms[value].array)
            return !constant->data || dn_ndarray_is_finite(constant);
    }
    return false;
}

bool dn_import_wants_output(const dn_import *node, uint32_t index)
{
    if (index >= node->source->output_count)
        return false;
    const dunnage_model *model = node->values->model;
    const uint32_t value = dn_onnx_outputs(model, node->source)[index];
    return value != DN_NO_NAME && model->values.items[value].used;
}

static dunnage_tensor **output_form(const dn_import *node, uint32_t index)
{
    dn_onnx_forms *forms =
        &node->values->forms[dn_onnx_outputs(node->values->model, node->source)[index]];
    return node->source->on_host ? &forms->on_host : &forms->traced;
}

/* A broadcast takes no memory, so nothing else would bound the time spent on reading it. */
static bool expect_bounded(dn_import *node, const dunnage_tensor *tensor)
{
    const dn_import_type type = dn_import_type_of(tensor);
    bool repeats = false;
    for (int axis = 0; axis < type.rank; axis++)
        repeats |= type.shape[axis] > 1 && dunnage_tensor_strides(tensor)[axis] == 0;
    const int64_t count = repeats ? dunnage_tensor_element_count(tensor) : 0;
    return DN_EXPECT(node, count <= DN_ONNX_MAX_BROADCAST_ELEMENTS,
                     "the result repeats its input to %" PRId64 " elements; the limit is %" PRId64,
                     count, DN_ONNX_MAX_BROADCAST_ELEMENTS);
}

/* An activation keeps no quantized form: a product would decode it again for every tile. */
static dunnage_tensor *decode_output(dn_import *node, uint32_t index, dunnage_tensor *quantized)
{
    const dunnage_model *model = node->values->model;
    const uint32_t value = dn_onnx_outputs(model, node->source)[index];
    if (model->values.items[value].weight && !node->source->on_host &&
        dn_dtype_is_compute_float(node->decoding.cast)) {
        node->values->forms[value].quantized = dunnage_tensor_retain(quantized);
        node->values->forms[value].decoding = node->decoding;
    }
    dunnage_tensor *real =
        DN_OP(node, dunnage_op_dequantize, quantized, node->decoding.dequantized);
    return dn_import_cast(node, real, node->decoding.cast);
}

void dn_import_set_output(dn_import *node, uint32_t index, dunnage_tensor *tensor)
{
    if (!tensor || !dn_import_wants_output(node, index))
        return;
    if (node->decoding.cast &&
        (dn_import_quantization_of(node, tensor).scale || dunnage_tensor_packing(tensor, NULL)))
        tensor = decode_output(node, index, tensor);
    if (expect_bounded(node, tensor))
        *output_form(node, index) = dunnage_tensor_retain(tensor);
}

void dn_import_set_counted_output(dn_import *node, uint32_t index, dunnage_tensor *padded, int axis,
                                  dunnage_tensor *count)
{
    if (node->status || !dn_import_wants_output(node, index))
        return;
    const uint32_t value = dn_onnx_outputs(node->values->model, node->source)[index];
    dn_import_set_output(node, index, padded);
    node->values->forms[value].count = dunnage_tensor_retain(count);
    node->values->forms[value].counted_axis = axis;
    if (node->source->on_host && !node->status)
        dn_import_try(node, dn_onnx_values_cut(node->values, value));
}

int dn_import_axis(dn_import *node, int64_t axis, int rank)
{
    int resolved = 0;
    dn_import_try(node, dn_axis_resolve(axis, rank, &resolved));
    return resolved;
}

dn_ndarray *dn_import_blank_array(dn_import *node)
{
    if (node->status)
        return NULL;
    dn_ndarray *array = calloc(1, sizeof *array);
    if (!dn_import_try(node, array ? DN_ARRAY_PUSH(&node->arrays, array) : DN_FAIL_MEMORY())) {
        free(array);
        return NULL;
    }
    return array;
}

dn_ndarray *dn_import_array(dn_import *node, dunnage_dtype dtype, int rank, const int64_t *shape)
{
    dn_ndarray *array = dn_import_blank_array(node);
    const bool made = array &&
                      dn_import_try(node, dn_ndarray_describe(dtype, rank, shape, array)) &&
                      dn_import_try(node, dn_onnx_check_host_size(array->count)) &&
                      dn_import_try(node, dn_ndarray_allocate(array));
    return made ? array : NULL;
}

dunnage_tensor *dn_import_constant(dn_import *node, const dn_ndarray *array)
{
    return DN_VIEW(node, dn_onnx_values_copy, node->values, array, node->source->on_host);
}

dunnage_tensor *dn_import_scalar(dn_import *node, dunnage_dtype dtype, dunnage_scalar value)
{
    dn_ndarray *array = dn_import_array(node, dtype, 0, NULL);
    if (array)
        dn_ndarray_set_scalar(array, 0, value);
    return dn_import_constant(node, array);
}

dunnage_tensor *dn_import_empty(dn_import *node, dunnage_dtype dtype, int rank,
                                const int64_t *shape)
{
    if (!node->source->on_host && node->values->graph)
        return DN_VIEW(node, dunnage_graph_add_tensor, node->values->graph, dtype, rank, shape);
    return DN_OP(node, dn_tensor_create_for, dtype, rank, shape);
}

dn_import_type dn_import_type_of(const dunnage_tensor *tensor)
{
    dn_import_type type = {0};
    if (tensor) {
        type.dtype = dunnage_tensor_dtype(tensor);
        type.rank = dunnage_tensor_rank(tensor);
        for (int axis = 0; axis < type.rank; axis++)
            type.shape[axis] = dunnage_tensor_shape(tensor)[axis];
    }
    return type;
}

dunnage_quantization dn_import_quantization_of(dn_import *node, const dunnage_tensor *tensor)
{
    dunnage_quantization result = {.struct_size = sizeof result};
    if (node->status || !dn_import_try(node, dunnage_tensor_get_quantization(tensor, &result)))
        return result;
    dunnage_tensor **parameters[] = {&result.scale, &result.zero_point};
    for (size_t i = 0; i < DN_COUNT_OF(parameters); i++) {
        node->made = *parameters[i];
        *parameters[i] = dn_import_keep(node, DUNNAGE_OK);
    }
    return result;
}

int64_t dn_import_product(const dn_import_type *type, int first, int end)
{
    int64_t product = 1;
    for (int axis = first; axis < end; axis++)
        product *= type->shape[axis];
    return product;
}

dunnage_tensor *dn_import_cast(dn_import *node, dunnage_tensor *x, dunnage_dtype dtype)
{
    return dn_import_type_of(x).dtype == dtype ? x : DN_OP(node, dunnage_op_cast, x, dtype, NULL);
}

dunnage_tensor *dn_import_widen(dn_import *node, dunnage_tensor *x)
{
    const dunnage_dtype dtype = dn_import_type_of(x).dtype;
    const bool narrow = dn_dtype_is_float(dtype) && dunnage_dtype_bits(dtype) < 32;
    return narrow ? dn_import_cast(node, x, DUNNAGE_FLOAT32) : x;
}

dn_import dn_import_begin(dn_onnx_values *values, const dn_onnx_node *source, char *message)
{
    return (dn_import){
        .values = values,
        .queue = dn_onnx_values_queue(values, source->on_host),
        .message = message,
        .source = source,
        .opset = values->model->opset,
        .variant = source->op->variant,
        .quantized_input = DN_NO_INPUT,
    };
}

dunnage_status dn_import_end(dn_import *node)
{
    for (size_t i = 0; i < node->tensors.count; i++)
        dunnage_tensor_release(node->tensors.items[i]);
    for (size_t i = 0; i < node->arrays.count; i++) {
        dn_ndarray_free(node->arrays.items[i]);
        free(node->arrays.items[i]);
    }
    free(node->tensors.items);
    free(node->arrays.items);
    return node->status ? DN_FAIL(node->status, "%s", node->message) : DUNNAGE_OK;
}

dunnage_status dn_onnx_check_form(const dunnage_model *model, const dn_onnx_node *source)
{
    static const char *const types[] = {"to",           "dtype",           "output_type",
                                        "output_dtype", "output_datatype", "stash_type"};
    char message[DN_IMPORT_MESSAGE_BYTES];
    dn_onnx_values none = {.model = model};
    dn_import node = dn_import_begin(&none, source, message);
    for (size_t i = 0; i < DN_COUNT_OF(types); i++)
        (void)dn_import_dtype(&node, types[i]);
    if (source->op->check_form)
        source->op->check_form(&node);
    return dn_import_end(&node);
}

static dunnage_status import_with(dn_onnx_values *values, const dn_onnx_node *source,
                                  uint32_t quantized_input)
{
    char message[DN_IMPORT_MESSAGE_BYTES];
    dn_import node = dn_import_begin(values, source, message);
    node.quantized_input = quantized_input;
    if (quantized_input != DN_NO_INPUT)
        node.decoding = values->forms[input_value(&node, quantized_input)].decoding;
    if (source->op->check_form)
        source->op->check_form(&node);
    if (node.status)
        return dn_import_end(&node);
    dunnage_tensor *matched = dn_match_patterns(&node);
    dn_import_set_output(&node, 0, matched ? matched : source->op->import(&node));
    const uint32_t *outputs = dn_onnx_outputs(values->model, source);
    for (uint32_t i = 0; i < source->output_count; i++)
        (void)DN_EXPECT(&node,
                        !dn_import_wants_output(&node, i) ||
                            dn_onnx_forms_exist(&values->forms[outputs[i]]),
                        "the op has no output %" PRIu32, i);
    return dn_import_end(&node);
}

/* The last one, since a product's weights are usually on its right. */
static uint32_t find_quantized_input(const dn_onnx_values *values, const dn_onnx_node *source)
{
    const uint32_t *inputs = dn_onnx_inputs(values->model, source);
    const uint32_t allowed = source->on_host ? 0 : source->op->quantized_operands;
    for (uint32_t i = DN_MIN(source->input_count, 8 * (uint32_t)sizeof allowed); i-- > 0;) {
        if (allowed & DN_OPERAND(i) && inputs[i] != DN_NO_NAME &&
            values->forms[inputs[i]].quantized)
            return i;
    }
    return DN_NO_INPUT;
}

static void forget_outputs(dn_onnx_values *values, const dn_onnx_node *source)
{
    for (uint32_t i = 0; i < source->output_count; i++) {
        const uint32_t output = dn_onnx_outputs(values->model, source)[i];
        if (output == DN_NO_NAME)
            continue;
        dn_onnx_forms *forms = &values->forms[output];
        dunnage_tensor_release(forms->traced);
        dunnage_tensor_release(forms->quantized);
        forms->traced = forms->quantized = NULL;
    }
}

dunnage_status dn_import_node(dn_onnx_values *values, const dn_onnx_node *source)
{
    const uint32_t quantized_input = find_quantized_input(values, source);
    if (quantized_input != DN_NO_INPUT) {
        const dunnage_status status = import_with(values, source, quantized_input);
        if (status != DUNNAGE_UNSUPPORTED && status != DUNNAGE_INVALID_ARGUMENT)
            return status;
        forget_outputs(values, source);
    }
    return import_with(values, source, DN_NO_INPUT);
}
