/* The compute ops. */
#include "native.h"

#include <string.h>

typedef struct window_lists {
    integers strides, dilations, before, after;
    dunnage_window_options options;
} window_lists;

/* Raises ValueError, and returns false, unless the list has a value for each spatial axis. */
static bool check_spatial(const integers *list, const dunnage_tensor *x)
{
    const int count = dunnage_tensor_rank(x) - 2;
    if (list->count != count)
        PyErr_Format(PyExc_ValueError, "%d values are given for the spatial axes of rank %d",
                     list->count, count + 2);
    return list->count == count;
}

/* From (strides, dilations, padding before, padding after). */
static bool read_window(PyObject *lists, const dunnage_tensor *x, window_lists *found)
{
    found->options = (dunnage_window_options){sizeof found->options, found->strides.values,
                                              found->dilations.values, found->before.values,
                                              .pad_after = found->after.values};
    return PyArg_ParseTuple(lists, "O&O&O&O&", to_integers, &found->strides, to_integers,
                            &found->dilations, to_integers, &found->before, to_integers,
                            &found->after) &&
           check_spatial(&found->strides, x) && check_spatial(&found->dilations, x) &&
           check_spatial(&found->before, x) && check_spatial(&found->after, x);
}

FUNCTION(conv)
{
    op_call call;
    dunnage_tensor *x, *weights, *bias;
    PyObject *lists;
    long long groups;
    int precision;
    window_lists sliding;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&O&O&OLi", OP_ARGUMENTS(call), to_tensor, &x,
                          to_tensor, &weights, to_optional_tensor, &bias, &lists, &groups,
                          &precision) ||
        !read_window(lists, x, &sliding))
        return NULL;
    sliding.options.groups = groups;
    sliding.options.precision = precision;
    return finish(&call,
                  dunnage_op_conv(start(&call), x, weights, bias, &sliding.options, &call.result));
}

FUNCTION(pool)
{
    op_call call;
    dunnage_tensor *x;
    int reduction, ceil_mode, count_padding;
    integers extents;
    PyObject *lists;
    window_lists sliding;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "iO&O&Opp", OP_ARGUMENTS(call), &reduction,
                          to_tensor, &x, to_integers, &extents, &lists, &ceil_mode,
                          &count_padding) ||
        !check_spatial(&extents, x) || !read_window(lists, x, &sliding))
        return NULL;
    sliding.options.ceil_mode = ceil_mode;
    sliding.options.count_padding = count_padding;
    return finish(&call, dunnage_op_pool(start(&call), reduction, x, extents.values,
                                         &sliding.options, &call.result));
}

FUNCTION(matmul)
{
    op_call call;
    dunnage_tensor *a, *b;
    int precision;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&O&i", OP_ARGUMENTS(call), to_tensor, &a,
                          to_tensor, &b, &precision))
        return NULL;
    const dunnage_matmul_options options = {sizeof options, precision};
    return finish(&call, dunnage_op_matmul_with(start(&call), a, b, &options, &call.result));
}

FUNCTION(reduce)
{
    op_call call;
    int reduction;
    dunnage_tensor *x;
    integers axes;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "iO&O&", OP_ARGUMENTS(call), &reduction, to_tensor,
                          &x, to_integers, &axes))
        return NULL;
    return finish(&call, dunnage_op_reduce(start(&call), reduction, x, axes.count, axes.values,
                                           &call.result));
}

FUNCTION(softmax)
{
    op_call call;
    dunnage_tensor *x;
    int axis;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&i", OP_ARGUMENTS(call), to_tensor, &x, &axis))
        return NULL;
    return finish(&call, dunnage_op_softmax(start(&call), x, axis, &call.result));
}

FUNCTION(batch_norm)
{
    op_call call;
    dunnage_tensor *x, *scale, *bias, *mean, *variance;
    float epsilon;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&O&O&O&O&f", OP_ARGUMENTS(call), to_tensor, &x,
                          to_tensor, &scale, to_tensor, &bias, to_tensor, &mean, to_tensor,
                          &variance, &epsilon))
        return NULL;
    return finish(&call, dunnage_op_batch_norm(start(&call), x, scale, bias, mean, variance,
                                               epsilon, &call.result));
}

FUNCTION(layer_norm)
{
    op_call call;
    dunnage_tensor *x, *scale, *bias;
    int axis;
    float epsilon;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&O&O&if", OP_ARGUMENTS(call), to_tensor, &x,
                          to_optional_tensor, &scale, to_optional_tensor, &bias, &axis, &epsilon))
        return NULL;
    return finish(&call,
                  dunnage_op_layer_norm(start(&call), x, scale, bias, axis, epsilon, &call.result));
}

FUNCTION(rms_norm)
{
    op_call call;
    dunnage_tensor *x, *scale;
    int axis;
    float epsilon;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&O&if", OP_ARGUMENTS(call), to_tensor, &x,
                          to_optional_tensor, &scale, &axis, &epsilon))
        return NULL;
    return finish(&call, dunnage_op_rms_norm(start(&call), x, scale, axis, epsilon, &call.result));
}

FUNCTION(rotary)
{
    op_call call;
    dunnage_tensor *x, *cos, *sin;
    int interleaved;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&O&O&p", OP_ARGUMENTS(call), to_tensor, &x,
                          to_tensor, &cos, to_tensor, &sin, &interleaved))
        return NULL;
    const dunnage_rotary_options options = {sizeof options, interleaved};
    return finish(&call, dunnage_op_rotary(start(&call), x, cos, sin, &options, &call.result));
}

FUNCTION(argmax)
{
    op_call call;
    dunnage_tensor *x;
    int axis, smallest;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&ip", OP_ARGUMENTS(call), to_tensor, &x, &axis,
                          &smallest))
        return NULL;
    const dunnage_argmax_options options = {sizeof options, .smallest = smallest};
    return finish(&call, dunnage_op_argmax(start(&call), x, axis, &options, &call.result));
}

/* The result is the indices. The values are written to a given tensor, or not wanted. */
FUNCTION(top_k)
{
    op_call call;
    dunnage_tensor *x, *values;
    int axis, smallest;
    int64_t k;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&O&iO&p", OP_ARGUMENTS(call), to_optional_tensor,
                          &values, to_tensor, &x, &axis, to_int64, &k, &smallest))
        return NULL;
    const dunnage_top_k_options options = {sizeof options, smallest};
    return finish(&call, dunnage_op_top_k(start(&call), x, axis, k, &options,
                                          values ? &values : NULL, &call.result));
}

FUNCTION(cumsum)
{
    op_call call;
    dunnage_tensor *x;
    int axis, exclusive, reverse;
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&ipp", OP_ARGUMENTS(call), to_tensor, &x, &axis,
                          &exclusive, &reverse))
        return NULL;
    const dunnage_cumsum_options options = {sizeof options, exclusive, reverse};
    return finish(&call, dunnage_op_cumsum(start(&call), x, axis, &options, &call.result));
}

FUNCTION(attention)
{
    op_call call;
    dunnage_tensor *q, *k, *v, *mask, *lengths, *page_table;
    int causal, anchored;
    dunnage_attention_options options = {.struct_size = sizeof options};
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&O&O&O&O&O&pffO&pO&", OP_ARGUMENTS(call),
                          to_tensor, &q, to_tensor, &k, to_tensor, &v, to_optional_tensor, &mask,
                          to_optional_tensor, &lengths, to_optional_tensor, &page_table, &causal,
                          &options.scale, &options.softcap, to_int64, &options.window, &anchored,
                          to_int64, &options.first_position))
        return NULL;
    options.mask = mask;
    options.lengths = lengths;
    options.page_table = page_table;
    options.causal = causal;
    options.has_first_position = anchored;
    return finish(&call, dunnage_op_attention(start(&call), q, k, v, &options, &call.result));
}

static int to_activation(PyObject *object, void *result)
{
    dunnage_activation *activation = result;
    int kind = 0;
    const int parsed =
        PyArg_ParseTuple(object, "iff", &kind, &activation->alpha, &activation->beta);
    activation->kind = (dunnage_activation_kind)kind;
    return parsed;
}

/* The result is the outputs. The last states are written to given tensors, or not wanted. */
FUNCTION(recurrence)
{
    op_call call;
    dunnage_tensor *hidden, *cell_state, *x, *weights, *lengths, *given[4];
    int cell, direction, coupled;
    dunnage_recurrence_options options = {.struct_size = sizeof options};
    dunnage_activation *activations = options.activations[0];
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "(O&O&)iiO&O&O&(O&O&O&O&)fp(O&O&O&)",
                          OP_ARGUMENTS(call), to_tensor, &hidden, to_optional_tensor, &cell_state,
                          &cell, &direction, to_tensor, &x, to_tensor, &weights, to_optional_tensor,
                          &lengths, to_optional_tensor, &given[0], to_optional_tensor, &given[1],
                          to_optional_tensor, &given[2], to_optional_tensor, &given[3],
                          &options.clip, &coupled, to_activation, &activations[0], to_activation,
                          &activations[1], to_activation, &activations[2]))
        return NULL;
    memcpy(options.activations[1], activations, sizeof options.activations[1]);
    options.direction = (dunnage_direction)direction;
    options.lengths = lengths;
    options.initial_hidden = given[0];
    options.initial_cell = given[1];
    options.peepholes = given[2];
    options.reset_bias = given[3];
    options.coupled = coupled;
    return finish(&call,
                  dunnage_op_recurrence(start(&call), cell, x, weights, &options, &call.result,
                                        &hidden, cell_state ? &cell_state : NULL));
}

FUNCTION(nms)
{
    op_call call;
    dunnage_tensor *boxes, *scores;
    int64_t most;
    float overlap;
    int thresholded;
    dunnage_nms_options options = {.struct_size = sizeof options};
    if (!PyArg_ParseTuple(arguments, OP_FORMAT "O&O&fO&pf", OP_ARGUMENTS(call), to_tensor, &boxes,
                          to_tensor, &scores, &overlap, to_int64, &most, &thresholded,
                          &options.score_threshold))
        return NULL;
    options.has_score_threshold = thresholded;
    return finish(
        &call, dunnage_op_nms(start(&call), boxes, scores, overlap, most, &options, &call.result));
}

PyMethodDef compute_functions[] = {
    ENTRY(conv),      ENTRY(pool),       ENTRY(matmul),     ENTRY(reduce),
    ENTRY(softmax),   ENTRY(batch_norm), ENTRY(layer_norm), ENTRY(rms_norm),
    ENTRY(rotary),    ENTRY(argmax),     ENTRY(top_k),      ENTRY(cumsum),
    ENTRY(attention), ENTRY(recurrence), ENTRY(nms),        {0},
};
