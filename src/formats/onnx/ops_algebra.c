/* Matrix products. */
#include "formats/onnx/import.h"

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
    dunnage_tensor *terms = dn_import_binary(node, DUNNAGE_MULTIPLY, a, b);
    dunnage_tensor *sums = dn_import_reduce_axis(node, DUNNAGE_REDUCE_SUM, terms, inner);
    return DN_VIEW(node, dunnage_tensor_squeeze, sums, 1, &inner);
}

dunnage_tensor *dn_import_matmul(dn_import *node, dunnage_tensor *a, dunnage_tensor *b)
{
    const dunnage_dtype dtype = dn_import_type_of(a).dtype;
    return dn_dtype_is_float(dtype) && dtype != DUNNAGE_FLOAT64
               ? DN_OP(node, dunnage_op_matmul, a, b)
               : multiply_term_by_term(node, a, b);
}

static dunnage_tensor *import_matmul(dn_import *node)
{
    return dn_import_matmul(node, dn_import_input(node, 0), dn_import_input(node, 1));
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
    dunnage_tensor *y =
        scaled(node, dn_import_matmul(node, a, b), dn_import_float(node, "alpha", 1));
    const float beta = dn_import_float(node, "beta", 1);
    if (beta == 0 || !dn_import_has_input(node, 2))
        return y;

    const dn_import_type type = dn_import_type_of(y);
    dunnage_tensor *c = scaled(node, dn_import_input(node, 2), beta);
    c = DN_VIEW(node, dunnage_tensor_broadcast, c, type.rank, type.shape);
    return dn_import_binary(node, DUNNAGE_ADD, y, c);
}

const dn_onnx_op dn_onnx_algebra_ops[] = {
    {"MatMul", .import = import_matmul},
    {"Gemm", .import = import_gemm},
    {0},
};
