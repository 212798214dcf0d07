/* Matrix products, reductions and normalizations. */
#include "formats/onnx/import.h"

static dunnage_tensor *reduce_axis(dn_import *node, dunnage_reduction reduction, dunnage_tensor *x,
                                   int64_t axis)
{
    return DN_OP(node, dunnage_op_reduce, reduction, x, 1, &axis);
}

/* The kernel computes in float32. This keeps the operands' own type, at the price of a tensor that
 * holds every term. */
static dunnage_tensor *multiply_term_by_term(dn_import *node, dunnage_tensor *a, dunnage_tensor *b)
{
    const dn_import_type left = dn_import_type_of(a), right = dn_import_type_of(b);
    if (!DN_EXPECT(node,
                   left.rank && right.rank &&
                       left.shape[left.rank - 1] == right.shape[right.rank - 1 - (right.rank > 1)],
                   "cannot multiply %s by %s", dn_shape_text(left.rank, left.shape).text,
                   dn_shape_text(right.rank, right.shape).text))
        return NULL;
    const int64_t inner = right.rank > 1 ? -2 : -1;
    if (right.rank > 1)
        a = DN_VIEW(node, dunnage_tensor_unsqueeze, a, DUNNAGE_LIST(-1));
    if (right.rank > 1 && left.rank > 1)
        b = DN_VIEW(node, dunnage_tensor_unsqueeze, b, DUNNAGE_LIST(-3));
    dunnage_tensor *terms = DN_OP(node, dunnage_op_binary, DUNNAGE_MULTIPLY, a, b);
    dunnage_tensor *sums = reduce_axis(node, DUNNAGE_REDUCE_SUM, terms, inner);
    return DN_VIEW(node, dunnage_tensor_squeeze, sums, 1, &inner);
}

static dunnage_tensor *multiply(dn_import *node, dunnage_tensor *a, dunnage_tensor *b)
{
    const dunnage_dtype dtype = dn_import_type_of(a).dtype;
    return dn_dtype_is_float(dtype) && dtype != DUNNAGE_FLOAT64
               ? DN_OP(node, dunnage_op_matmul, a, b)
               : multiply_term_by_term(node, a, b);
}

static dunnage_tensor *import_matmul(dn_import *node)
{
    return multiply(node, dn_import_input(node, 0), dn_import_input(node, 1));
}

static dunnage_tensor *gemm_operand(dn_import *node, uint32_t index, const char *transposed)
{
    dunnage_tensor *x = dn_import_input(node, index);
    const int rank = dn_import_type_of(x).rank;
    if (rank < 2 || !dn_import_int(node, transposed, 0))
        return x;
    int64_t order[DN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return DN_VIEW(node, dunnage_tensor_permute, x, rank, order);
}

static dunnage_tensor *scaled(dn_import *node, dunnage_tensor *x, float factor)
{
    const dunnage_dtype dtype = dn_import_type_of(x).dtype;
    if (factor == 1)
        return x;
    if (!dn_dtype_is_float(dtype))
        x = dn_import_cast(node, x, DUNNAGE_FLOAT64);
    return dn_import_cast(node, dn_import_with_number(node, DUNNAGE_MULTIPLY, x, factor), dtype);
}

static dunnage_tensor *import_gemm(dn_import *node)
{
    dunnage_tensor *a = gemm_operand(node, 0, "transA"), *b = gemm_operand(node, 1, "transB");
    if (!DN_EXPECT(node, dn_import_type_of(b).rank == 2, "B's rank is %d; expected 2",
                   dn_import_type_of(b).rank))
        return NULL;
    dunnage_tensor *y = scaled(node, multiply(node, a, b), dn_import_float(node, "alpha", 1));
    const float beta = dn_import_float(node, "beta", 1);
    if (beta == 0 || !dn_import_has_input(node, 2))
        return y;

    const dn_import_type type = dn_import_type_of(y);
    dunnage_tensor *c = scaled(node, dn_import_input(node, 2), beta);
    c = DN_VIEW(node, dunnage_tensor_broadcast, c, type.rank, type.shape);
    return DN_OP(node, dunnage_op_binary, DUNNAGE_ADD, y, c);
}

/* The axes from `first` on. */
static dn_integers trailing_axes(const dunnage_tensor *x, int first, int64_t *storage)
{
    dn_integers axes = {.items = storage};
    for (int axis = first; axis < dn_import_type_of(x).rank; axis++)
        storage[axes.count++] = axis;
    return axes;
}

static dunnage_tensor *reduce_from(dn_import *node, dunnage_reduction reduction, dunnage_tensor *x,
                                   int first)
{
    int64_t storage[DN_MAX_RANK];
    const dn_integers axes = trailing_axes(x, first, storage);
    return DN_OP(node, dunnage_op_reduce, reduction, x, axes.count, axes.items);
}

static dunnage_tensor *import_reduce(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    dn_integers axes = dn_import_integers(node, "axes", 1);
    int64_t storage[DN_MAX_RANK];
    if (axes.count == 0 && dn_import_int(node, "noop_with_empty_axes", 0))
        return x;
    if (axes.count == 0)
        axes = trailing_axes(x, 0, storage);
    x = DN_OP(node, dunnage_op_reduce, (dunnage_reduction)node->variant, x, axes.count, axes.items);
    if (dn_import_int(node, "keepdims", 1))
        return x;
    return DN_VIEW(node, dunnage_tensor_squeeze, x, axes.count, axes.items);
}

static dunnage_tensor *import_global_pool(dn_import *node)
{
    return reduce_from(node, (dunnage_reduction)node->variant, dn_import_input(node, 0), 2);
}

/* ONNX defines softmax by the five ops below, each rounded to the tensor's type, and its tests hold
 * float16 to that within one unit. So the kernel serves where that rounding does not show, and
 * where a float16 sum could overflow. */
static dunnage_tensor *softmax(dn_import *node, dunnage_tensor *x, int axis)
{
    enum { LARGEST_FLOAT16 = 65504 };
    const dn_import_type type = dn_import_type_of(x);
    if (type.dtype != DUNNAGE_FLOAT64 &&
        (type.dtype != DUNNAGE_FLOAT16 || type.shape[axis] > LARGEST_FLOAT16))
        return DN_OP(node, dunnage_op_softmax, x, axis);
    dunnage_tensor *largest = reduce_axis(node, DUNNAGE_REDUCE_MAX, x, axis);
    x = DN_OP(node, dunnage_op_binary, DUNNAGE_SUBTRACT, x, largest);
    x = DN_OP(node, dunnage_op_unary, DUNNAGE_EXP, x, NULL);
    dunnage_tensor *sum = reduce_axis(node, DUNNAGE_REDUCE_SUM, x, axis);
    return DN_OP(node, dunnage_op_binary, DUNNAGE_DIVIDE, x, sum);
}

/* Before opset 13, the axes from `axis` on count as one. */
static dunnage_tensor *import_softmax(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dn_import_type type = dn_import_type_of(x);
    const bool merges = node->opset < 13;
    const int axis = dn_import_axis(node, dn_import_int(node, "axis", merges ? 1 : -1), type.rank);
    if (!merges || dn_import_product(&type, axis + 1, type.rank) == 1)
        return softmax(node, x, axis);
    const int64_t rows[] = {dn_import_product(&type, 0, axis),
                            dn_import_product(&type, axis, type.rank)};
    x = softmax(node, DN_OP(node, dunnage_op_reshape, x, 2, rows), 1);
    return DN_OP(node, dunnage_op_reshape, x, type.rank, type.shape);
}

static dunnage_tensor *import_batch_norm(dn_import *node)
{
    bool training = dn_import_int(node, "training_mode", 0);
    for (uint32_t i = 1; i < node->source->output_count; i++)
        training |= dn_import_wants_output(node, i);
    if (training)
        return dn_import_refuse(node, "training mode");

    dunnage_tensor *x = dn_import_input(node, 0), *parameters[4];
    const dn_import_type type = dn_import_type_of(x);
    /* With spatial = 0, each element of a sample is a channel. */
    const bool flat = type.rank == 1 || !dn_import_int(node, "spatial", 1);
    if (flat)
        x = DN_OP(node, dunnage_op_reshape, x,
                  DUNNAGE_LIST(type.shape[0], dn_import_product(&type, 1, type.rank)));
    for (uint32_t i = 0; i < DN_COUNT_OF(parameters); i++)
        parameters[i] =
            DN_OP(node, dunnage_op_reshape, dn_import_input(node, 1 + i), DUNNAGE_LIST(-1));
    const float epsilon = dn_import_float(node, "epsilon", 1e-5F);
    x = DN_OP(node, dunnage_op_batch_norm, x, parameters[0], parameters[1], parameters[2],
              parameters[3], epsilon);
    return flat ? DN_OP(node, dunnage_op_reshape, x, type.rank, type.shape) : x;
}

static dunnage_tensor *import_layer_norm(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const int axis =
        dn_import_axis(node, dn_import_int(node, "axis", -1), dn_import_type_of(x).rank);
    const float epsilon = dn_import_float(node, "epsilon", 1e-5F);
    const dunnage_dtype given = dn_import_dtype(node, "stash_type");
    const dunnage_dtype stash = given ? given : DUNNAGE_FLOAT32;

    if (dn_import_wants_output(node, 1)) {
        dunnage_tensor *mean =
            reduce_from(node, DUNNAGE_REDUCE_MEAN, dn_import_widen(node, x), axis);
        dn_import_set_output(node, 1, dn_import_cast(node, mean, stash));
    }
    if (dn_import_wants_output(node, 2)) {
        dunnage_tensor *y =
            reduce_from(node, DUNNAGE_REDUCE_VARIANCE, dn_import_widen(node, x), axis);
        y = dn_import_with_number(node, DUNNAGE_ADD, y, epsilon);
        y = dn_import_with_number(node, DUNNAGE_POW, y, -0.5);
        dn_import_set_output(node, 2, dn_import_cast(node, y, stash));
    }
    return DN_OP(node, dunnage_op_layer_norm, x, dn_import_input(node, 1),
                 dn_import_optional_input(node, 2), axis, epsilon);
}

const dn_onnx_op dn_onnx_algebra_ops[] = {
    {"MatMul", .import = import_matmul},
    {"Gemm", .import = import_gemm},
    {"ReduceSum", import_reduce, DUNNAGE_REDUCE_SUM, .host_operands = DN_OPERAND(1)},
    {"ReduceMean", import_reduce, DUNNAGE_REDUCE_MEAN, .host_operands = DN_OPERAND(1)},
    {"ReduceMax", import_reduce, DUNNAGE_REDUCE_MAX, .host_operands = DN_OPERAND(1)},
    {"GlobalAveragePool", import_global_pool, .variant = DUNNAGE_REDUCE_MEAN},
    {"GlobalMaxPool", import_global_pool, .variant = DUNNAGE_REDUCE_MAX},
    {"Softmax", .import = import_softmax},
    {"BatchNormalization", .import = import_batch_norm},
    {"LayerNormalization", .import = import_layer_norm},
    {0},
};
