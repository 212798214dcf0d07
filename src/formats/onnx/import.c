#include "formats/onnx/import.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool dn_import_try(dn_import *node, dunnage_status status)
{
    if (status && !node->status) {
        snprintf(node->message, sizeof node->message, "%s", dunnage_error_message());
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
    const uint32_t value = input_value(node, index);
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

bool dn_import_expect_alike(dn_import *node, uint32_t index)
{
    const dunnage_dtype first = dn_import_type_of(dn_import_input(node, 0)).dtype;
    const dunnage_dtype other = dn_import_type_of(dn_import_input(node, index)).dtype;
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
    if (value == DN_NO_NAME)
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

void dn_import_set_output(dn_import *node, uint32_t index, dunnage_tensor *tensor)
{
    if (dn_import_wants_output(node, index) && expect_bounded(node, tensor))
        *output_form(node, index) = dunnage_tensor_retain(tensor);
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
    if (!node->source->on_host)
        return DN_VIEW(node, dunnage_graph_add_tensor, node->values->graph, dtype, rank, shape);
    return DN_VIEW(node, dunnage_tensor_create, dunnage_queue_device(node->queue), dtype, rank,
                   shape, NULL);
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

static void release_temporaries(dn_import *node)
{
    for (size_t i = 0; i < node->tensors.count; i++)
        dunnage_tensor_release(node->tensors.items[i]);
    for (size_t i = 0; i < node->arrays.count; i++) {
        dn_ndarray_free(node->arrays.items[i]);
        free(node->arrays.items[i]);
    }
    free(node->tensors.items);
    free(node->arrays.items);
}

dunnage_status dn_import_node(dn_onnx_values *values, const dn_onnx_node *source)
{
    dn_import node = {
        .values = values,
        .source = source,
        .opset = values->model->opset,
        .variant = source->op->variant,
    };
    DN_TRY(dn_onnx_values_queue(values, source->on_host, &node.queue));
    dn_import_set_output(&node, 0, source->op->import(&node));
    for (uint32_t i = 0; i < source->output_count; i++)
        (void)DN_EXPECT(&node, !dn_import_wants_output(&node, i) || *output_form(&node, i),
                        "the op has no output %" PRIu32, i);
    release_temporaries(&node);
    return node.status ? DN_FAIL(node.status, "%s", node.message) : DUNNAGE_OK;
}
