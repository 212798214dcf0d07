/* The movement, elementwise and quantization ops. */
#include "native.h"

FUNCTION(copy)
{
    op_call call;
    dunnage_tensor *source;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&", OP_ARGUMENTS(call), to_tensor, &source))
        return NULL;
    return finish(&call, dunnage_op_copy(start(&call), source, &call.result));
}

FUNCTION(reshape_or_copy)
{
    op_call call = {0};
    dunnage_tensor *source;
    integers shape;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", to_work_queue, &call.queue, to_tensor, &source,
                          to_integers, &shape))
        return NULL;
    return finish(
        &call, dunnage_op_reshape(start(&call), source, shape.count, shape.values, &call.result));
}

FUNCTION(fill)
{
    op_call call;
    dunnage_scalar value;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&", OP_ARGUMENTS(call), to_scalar, &value))
        return NULL;
    return finish(&call, dunnage_op_fill(start(&call), call.result, value));
}

FUNCTION(join)
{
    op_call call;
    PyObject *tuple;
    int axis, stack, policy, dtype;
    dunnage_quantization quantization;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O!ipiO&i", OP_ARGUMENTS(call), &PyTuple_Type,
                          &tuple, &axis, &stack, &policy, to_quantization, &quantization, &dtype))
        return NULL;
    dunnage_tensor **sources = tensors_of(tuple);
    if (!sources)
        return NULL;
    const size_t count = (size_t)PyTuple_Size(tuple);
    const dunnage_concat_options options = {sizeof options, policy, if_given(&quantization), dtype};
    PyObject *result =
        finish(&call, (stack ? dunnage_op_stack : dunnage_op_concat)(start(&call), count, sources,
                                                                     axis, &options, &call.result));
    PyMem_Free(sources);
    return result;
}

FUNCTION(pad)
{
    op_call call;
    dunnage_tensor *source;
    integers before, after;
    int mode;
    dunnage_scalar value;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&O&O&iO&", OP_ARGUMENTS(call), to_tensor, &source,
                          to_integers, &before, to_integers, &after, &mode, to_scalar, &value) ||
        !check_per_axis("before", &before, source) || !check_per_axis("after", &after, source))
        return NULL;
    const dunnage_pad_options options = {sizeof options, mode, value};
    return finish(&call, dunnage_op_pad(start(&call), source, before.values, after.values, &options,
                                        &call.result));
}

typedef dunnage_status per_axis_op(dunnage_queue *, const dunnage_tensor *, const int64_t *,
                                   dunnage_tensor **);

static PyObject *run_per_axis(PyObject *arguments, const char *name, per_axis_op *op)
{
    op_call call;
    dunnage_tensor *source;
    integers list;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&O&", OP_ARGUMENTS(call), to_tensor, &source,
                          to_integers, &list) ||
        !check_per_axis(name, &list, source))
        return NULL;
    return finish(&call, op(start(&call), source, list.values, &call.result));
}

FUNCTION(tile)
{
    return run_per_axis(arguments, "repeats", dunnage_op_tile);
}

FUNCTION(roll)
{
    return run_per_axis(arguments, "shifts", dunnage_op_roll);
}

FUNCTION(shuffle)
{
    op_call call;
    dunnage_tensor *source;
    long long block;
    int order, to_space;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&Lip", OP_ARGUMENTS(call), to_tensor, &source,
                          &block, &order, &to_space))
        return NULL;
    return finish(&call, (to_space ? dunnage_op_depth_to_space : dunnage_op_space_to_depth)(
                             start(&call), source, block, order, &call.result));
}

/* `count` numbers from a list. False with an exception set. */
static bool read_reals(PyObject *list, int count, double *reals)
{
    for (int i = 0; i < count && !PyErr_Occurred(); i++) {
        PyObject *item = PyList_GetItem(list, i);
        reals[i] = item ? PyFloat_AsDouble(item) : 0;
    }
    return !PyErr_Occurred();
}

FUNCTION(resize)
{
    op_call call;
    dunnage_tensor *source;
    integers shape;
    int mode, coordinates, rounding, antialias, exclude_outside;
    float cubic_slope, outside;
    PyObject *scale_list, *region_list;
    double scales[MAX_INTEGERS], region[2 * MAX_INTEGERS];
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&O&iiippfOOf", OP_ARGUMENTS(call), to_tensor,
                          &source, to_integers, &shape, &mode, &coordinates, &rounding, &antialias,
                          &exclude_outside, &cubic_slope, &scale_list, &region_list, &outside) ||
        !read_reals(scale_list, shape.count, scales) ||
        (region_list != Py_None && !read_reals(region_list, 2 * shape.count, region)))
        return NULL;
    const dunnage_resize_options options = {.struct_size = sizeof options,
                                            .mode = mode,
                                            .coordinates = coordinates,
                                            .rounding = rounding,
                                            .antialias = antialias,
                                            .exclude_outside = exclude_outside,
                                            .has_cubic_slope = true,
                                            .cubic_slope = cubic_slope,
                                            .scales = scales,
                                            .region = region_list == Py_None ? NULL : region,
                                            .outside = outside};
    return finish(&call, dunnage_op_resize(start(&call), source, shape.count, shape.values,
                                           &options, &call.result));
}

FUNCTION(send)
{
    op_call call = {0};
    dunnage_queue *from;
    dunnage_tensor *source;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", to_queue, &from, to_tensor, &source, to_work_queue,
                          &call.queue))
        return NULL;
    return finish(&call, dunnage_tensor_send(from, source, start(&call), &call.result));
}

FUNCTION(convert_layout)
{
    op_call call;
    dunnage_tensor *source;
    int layout;
    long long block;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&iL", OP_ARGUMENTS(call), to_tensor, &source,
                          &layout, &block))
        return NULL;
    return finish(&call,
                  dunnage_op_convert_layout(start(&call), source, layout, block, &call.result));
}

FUNCTION(gather)
{
    op_call call;
    dunnage_tensor *source, *indices;
    int axis, mode, elements;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&O&iip", OP_ARGUMENTS(call), to_tensor, &source,
                          to_tensor, &indices, &axis, &mode, &elements))
        return NULL;
    const dunnage_index_options options = {sizeof options, .mode = mode};
    return finish(&call, (elements ? dunnage_op_gather_elements : dunnage_op_gather)(
                             start(&call), source, indices, axis, &options, &call.result));
}

FUNCTION(gather_nd)
{
    op_call call;
    dunnage_tensor *source, *indices;
    int batch_axes, mode;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&O&ii", OP_ARGUMENTS(call), to_tensor, &source,
                          to_tensor, &indices, &batch_axes, &mode))
        return NULL;
    const dunnage_index_options options = {sizeof options, .mode = mode, .batch_axes = batch_axes};
    return finish(&call,
                  dunnage_op_gather_nd(start(&call), source, indices, &options, &call.result));
}

/* Of elements along an axis, or with no axis of tuples. */
FUNCTION(scatter)
{
    op_call call;
    dunnage_tensor *source, *indices, *updates;
    int mode, reduction, axis = INT_MIN;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&O&O&ii|i", OP_ARGUMENTS(call), to_tensor, &source,
                          to_tensor, &indices, to_tensor, &updates, &mode, &reduction, &axis))
        return NULL;
    const dunnage_index_options options = {sizeof options, .mode = mode, .reduction = reduction};
    if (axis == INT_MIN)
        return finish(&call, dunnage_op_scatter_nd(start(&call), source, indices, updates, &options,
                                                   &call.result));
    return finish(&call, dunnage_op_scatter_elements(start(&call), source, indices, updates, axis,
                                                     &options, &call.result));
}

FUNCTION(cast)
{
    op_call call;
    dunnage_tensor *source;
    int dtype, saturate;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&ip", OP_ARGUMENTS(call), to_tensor, &source,
                          &dtype, &saturate))
        return NULL;
    const dunnage_cast_options options = {sizeof options, saturate};
    return finish(&call, dunnage_op_cast(start(&call), source, dtype, &options, &call.result));
}

FUNCTION(rescale)
{
    op_call call;
    dunnage_tensor *source, *scale, *bias;
    int dtype;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&O&O&i", OP_ARGUMENTS(call), to_tensor, &source,
                          to_tensor, &scale, to_optional_tensor, &bias, &dtype))
        return NULL;
    return finish(&call,
                  dunnage_op_rescale(start(&call), source, scale, bias, dtype, &call.result));
}

FUNCTION(unary)
{
    op_call call;
    int function;
    dunnage_tensor *x;
    float parameters[2] = {0};
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "iO&|ff", OP_ARGUMENTS(call), &function, to_tensor,
                          &x, &parameters[0], &parameters[1]))
        return NULL;
    return finish(&call, dunnage_op_unary(start(&call), function, x, parameters, &call.result));
}

FUNCTION(binary)
{
    op_call call;
    int function;
    dunnage_tensor *a, *b;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "iO&O&", OP_ARGUMENTS(call), &function, to_tensor,
                          &a, to_tensor, &b))
        return NULL;
    return finish(&call, dunnage_op_binary(start(&call), function, a, b, &call.result));
}

FUNCTION(where)
{
    op_call call;
    dunnage_tensor *condition, *a, *b;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&O&O&", OP_ARGUMENTS(call), to_tensor, &condition,
                          to_tensor, &a, to_tensor, &b))
        return NULL;
    return finish(&call, dunnage_op_where(start(&call), condition, a, b, &call.result));
}

FUNCTION(quantize)
{
    op_call call;
    dunnage_tensor *source;
    int dtype;
    dunnage_quantization quantization;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&iO&", OP_ARGUMENTS(call), to_tensor, &source,
                          &dtype, to_quantization, &quantization))
        return NULL;
    return finish(&call, dunnage_op_quantize(start(&call), source, dtype, if_given(&quantization),
                                             &call.result));
}

FUNCTION(dequantize)
{
    op_call call;
    dunnage_tensor *source;
    int dtype;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&i", OP_ARGUMENTS(call), to_tensor, &source,
                          &dtype))
        return NULL;
    return finish(&call, dunnage_op_dequantize(start(&call), source, dtype, &call.result));
}

PyMethodDef op_functions[] = {
    ENTRY(copy),
    ENTRY(reshape_or_copy),
    ENTRY(fill),
    ENTRY(join),
    ENTRY(pad),
    ENTRY(tile),
    ENTRY(roll),
    ENTRY(shuffle),
    ENTRY(resize),
    ENTRY(send),
    ENTRY(convert_layout),
    ENTRY(gather),
    ENTRY(gather_nd),
    ENTRY(scatter),
    ENTRY(cast),
    ENTRY(rescale),
    ENTRY(unary),
    ENTRY(binary),
    ENTRY(where),
    ENTRY(quantize),
    ENTRY(dequantize),
    {0},
};
