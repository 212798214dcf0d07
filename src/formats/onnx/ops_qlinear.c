/* The ops that ONNX Runtime's static quantizer writes beside its products. Each dequantizes its
 * operands, computes in float32 and quantizes. An operand's scale and zero point follow it. */
#include "formats/onnx/quantized.h"
#include "formats/onnx/window.h"

#include <stdlib.h>

/* The inputs that an operand takes. */
enum { TRIPLE = 3 };

static dunnage_tensor *read_real(dn_import *node, uint32_t index)
{
    dunnage_tensor *x = dn_import_bytes(node, index), *scale = dn_import_input(node, index + 1);
    x = dn_import_quantized(node, x, scale, dn_import_zero_point(node, index + 2), -1);
    return DN_OP(node, dunnage_op_dequantize, x, DUNNAGE_FLOAT32);
}

/* By the scale and zero point from `index` on, to the type of the operand `like`. */
static dunnage_tensor *finish(dn_import *node, dunnage_tensor *y, uint32_t index, uint32_t like)
{
    const dunnage_dtype dtype = dn_import_type_of(dn_import_input(node, like)).dtype;
    return dn_import_quantize(node, y, dn_import_input(node, index), index + 1, dtype, -1);
}

static dunnage_tensor *import_binary(dn_import *node)
{
    dunnage_tensor *a = read_real(node, 0), *b = read_real(node, TRIPLE);
    return finish(node, dn_import_binary(node, (dunnage_binary)node->variant, a, b), 2 * TRIPLE, 0);
}

static dunnage_tensor *import_sigmoid(dn_import *node)
{
    return finish(node, dn_import_unary(node, DUNNAGE_SIGMOID, read_real(node, 0)), TRIPLE, 0);
}

static dunnage_tensor *import_leaky_relu(dn_import *node)
{
    const float alpha = dn_import_float(node, "alpha", 0.01F);
    dunnage_tensor *x = read_real(node, 0);
    return finish(node, DN_OP(node, dunnage_op_unary, DUNNAGE_LEAKY_RELU, x, &alpha), TRIPLE, 0);
}

/* The attribute is the opset of the Softmax that it stands for. Before 13, that flattens. */
static dunnage_tensor *import_softmax(dn_import *node)
{
    dunnage_tensor *x = read_real(node, 0);
    const dn_import_type type = dn_import_type_of(x);
    const int axis = dn_import_axis(node, dn_import_int(node, "axis", -1), type.rank);
    dn_import_type rows = type;
    if (dn_import_int(node, "opset", 13) < 13) {
        rows.rank = axis + 1;
        rows.shape[axis] = dn_import_product(&type, axis, type.rank);
    }
    x = DN_OP(node, dunnage_op_reshape, x, rows.rank, rows.shape);
    x = DN_OP(node, dunnage_op_softmax, x, axis);
    return finish(node, DN_OP(node, dunnage_op_reshape, x, type.rank, type.shape), TRIPLE, 0);
}

/* Moves the channels from the last axis to axis 1, or back, if the node has them last. */
static dunnage_tensor *turn_channels(dn_import *node, dunnage_tensor *x, bool back)
{
    const int rank = dn_import_type_of(x).rank;
    if (!dn_import_int(node, "channels_last", 0))
        return x;
    int64_t order[DN_MAX_RANK] = {0};
    for (int axis = 1; axis < rank; axis++)
        order[axis] = 1 + (back ? axis : axis + rank - 3) % (rank - 1);
    return DN_VIEW(node, dunnage_tensor_permute, x, rank, order);
}

static dunnage_tensor *import_global_average_pool(dn_import *node)
{
    dunnage_tensor *x = turn_channels(node, read_real(node, 0), false);
    x = dn_import_reduce_from(node, DUNNAGE_REDUCE_MEAN, x, 2);
    return finish(node, turn_channels(node, x, true), TRIPLE, 0);
}

static dunnage_tensor *import_average_pool(dn_import *node)
{
    dunnage_tensor *x = turn_channels(node, read_real(node, 0), false);
    dn_import_window window;
    if (!dn_import_read_window(node, x, NULL, &window))
        return NULL;
    window.options.count_padding = dn_import_int(node, "count_include_pad", 0);
    x = DN_OP(node, dunnage_op_pool, DUNNAGE_REDUCE_MEAN, x, window.extents, &window.options);
    return finish(node, turn_channels(node, x, true), TRIPLE, 0);
}

static dunnage_tensor *import_where(dn_import *node)
{
    dunnage_tensor *a = read_real(node, 1), *b = read_real(node, 1 + TRIPLE);
    dunnage_tensor *y = DN_OP(node, dunnage_op_where, dn_import_input(node, 0), a, b);
    return finish(node, y, 1 + 2 * TRIPLE, 1);
}

/* The result's parameters come first. */
static dunnage_tensor *import_concat(dn_import *node)
{
    enum { FIRST = 2 };
    DN_ARRAY(dunnage_tensor *) parts = {0};
    for (uint32_t i = FIRST; !node->status && i < node->source->input_count; i += TRIPLE) {
        dunnage_tensor *part = finish(node, read_real(node, i), 0, FIRST);
        dn_import_try(node, DN_ARRAY_PUSH(&parts, part));
    }
    const int rank = dn_import_type_of(dn_import_input(node, FIRST)).rank;
    const int axis = dn_import_axis(node, dn_import_int(node, "axis", 0), rank);
    dunnage_tensor *y = DN_OP(node, dunnage_op_concat, parts.count, parts.items, axis, NULL);
    free(parts.items);
    return y;
}

const dn_onnx_op dn_onnx_qlinear_ops[] = {
    {"QLinearAdd", import_binary, DUNNAGE_ADD, .domain = DN_MICROSOFT},
    {"QLinearMul", import_binary, DUNNAGE_MULTIPLY, .domain = DN_MICROSOFT},
    {"QLinearSigmoid", import_sigmoid, .domain = DN_MICROSOFT},
    {"QLinearLeakyRelu", import_leaky_relu, .domain = DN_MICROSOFT},
    {"QLinearSoftmax", import_softmax, .domain = DN_MICROSOFT},
    {"QLinearGlobalAveragePool", import_global_average_pool, .domain = DN_MICROSOFT},
    {"QLinearAveragePool", import_average_pool, .domain = DN_MICROSOFT},
    {"QLinearWhere", import_where, .domain = DN_MICROSOFT},
    {"QLinearConcat", import_concat, .domain = DN_MICROSOFT},
    {0},
};
