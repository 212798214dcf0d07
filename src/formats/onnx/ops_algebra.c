/* Matrix products. */
#include "base/integer.h"
#include "formats/onnx/import.h"

/* A product without a kernel holds as many terms at once as its operands and result have elements.
 * It holds more where that would make its pieces small, or very many. */
enum { TERMS_AT_ONCE = 1 << 20, MOST_PIECES = 4096 };

/* Counted from the last; 1 for an axis that the tensor lacks. */
static int64_t extent_from_end(const dn_import_type *type, int back)
{
    return back <= type->rank ? type->shape[type->rank - back] : 1;
}

/* By NumPy's rules. Whether the batch axes broadcast is left to the ops. */
static dn_import_type product_type(dn_import *node, const dunnage_tensor *a,
                                   const dunnage_tensor *b)
{
    const dn_import_type left = dn_import_type_of(a), right = dn_import_type_of(b);
    dn_import_type product = {.dtype = left.dtype};
    if (!DN_EXPECT(node,
                   left.rank && right.rank &&
                       extent_from_end(&left, 1) == extent_from_end(&right, 1 + (right.rank > 1)),
                   "cannot multiply %s by %s", dn_shape_text(left.rank, left.shape).text,
                   dn_shape_text(right.rank, right.shape).text))
        return product;
    for (int back = DN_MAX(left.rank, right.rank); back > 2; back--)
        product.shape[product.rank++] =
            extent_from_end(extent_from_end(&left, back) == 1 ? &right : &left, back);
    if (left.rank > 1)
        product.shape[product.rank++] = extent_from_end(&left, 2);
    if (right.rank > 1)
        product.shape[product.rank++] = extent_from_end(&right, 1);
    return product;
}

/* `a` and `b` have the shape of all the terms, and `sums` the same with extent 1 on `inner`. It is
 * halved until the terms fit `room`. */
static void sum_products(dn_import *node, dunnage_tensor *a, dunnage_tensor *b,
                         dunnage_tensor *sums, int64_t inner, dunnage_tensor *room)
{
    if (node->status)
        return;
    const dn_import_type type = dn_import_type_of(a);
    const int64_t count = dunnage_tensor_element_count(a);
    if (count <= dunnage_tensor_element_count(room)) {
        dunnage_tensor *terms = DN_VIEW(node, dunnage_tensor_slice, room, 0, 0, count, 1);
        terms = DN_VIEW(node, dunnage_tensor_reshape, terms, type.rank, type.shape);
        DN_OP_INTO(node, terms, dunnage_op_binary, DUNNAGE_MULTIPLY, a, b);
        DN_OP_INTO(node, sums, dunnage_op_reduce, DUNNAGE_REDUCE_SUM, terms, 1, &inner);
        return;
    }
    int axis = 0;
    while (dunnage_tensor_shape(sums)[axis] == 1)
        axis++;
    const int64_t bounds[] = {0, type.shape[axis] / 2, type.shape[axis]};
    for (int half = 0; half < 2; half++) {
        dunnage_tensor *parts[] = {a, b, sums};
        for (size_t i = 0; i < DN_COUNT_OF(parts); i++)
            parts[i] = DN_VIEW(node, dunnage_tensor_slice, parts[i], axis, bounds[half],
                               bounds[half + 1], 1);
        sum_products(node, parts[0], parts[1], parts[2], inner, room);
    }
}

/* The kernel computes in float32. This keeps the operands' own type. */
static dunnage_tensor *multiply_term_by_term(dn_import *node, dunnage_tensor *a, dunnage_tensor *b)
{
    const dn_import_type type = product_type(node, a, b);
    dunnage_tensor *product = dn_import_empty(node, type.dtype, type.rank, type.shape);
    if (!product)
        return NULL;
    const int64_t elements = dunnage_tensor_element_count(a) + dunnage_tensor_element_count(b) +
                             dunnage_tensor_element_count(product);
    const dn_import_type left = dn_import_type_of(a);
    const bool has_columns = dunnage_tensor_rank(b) > 1;
    if (has_columns)
        a = DN_VIEW(node, dunnage_tensor_unsqueeze, a, DUNNAGE_LIST(-1));
    if (has_columns && left.rank > 1)
        b = DN_VIEW(node, dunnage_tensor_unsqueeze, b, DUNNAGE_LIST(-3));

    const int64_t inner = type.rank - has_columns;
    dunnage_tensor *sums = DN_VIEW(node, dunnage_tensor_unsqueeze, product, 1, &inner);
    dn_import_type terms = dn_import_type_of(sums);
    if (!sums)
        return NULL;
    terms.shape[inner] = extent_from_end(&left, 1);
    a = DN_VIEW(node, dunnage_tensor_broadcast, a, terms.rank, terms.shape);
    b = DN_VIEW(node, dunnage_tensor_broadcast, b, terms.rank, terms.shape);

    const int64_t count = a ? dunnage_tensor_element_count(a) : 0;
    const int64_t room = DN_MAX(elements, DN_MAX(TERMS_AT_ONCE, count / MOST_PIECES));
    sum_products(node, a, b, sums, inner,
                 dn_import_empty(node, type.dtype, DUNNAGE_LIST(DN_MIN(count, room))));
    return node->status ? NULL : product;
}

dunnage_tensor *dn_import_matmul(dn_import *node, dunnage_tensor *a, dunnage_tensor *b)
{
    const dunnage_dtype dtype = dn_import_type_of(a).dtype;
    const bool floats = dn_dtype_is_float(dtype) && dtype != DUNNAGE_FLOAT64;
    return floats || dn_import_quantization_of(node, a).scale ? DN_OP(node, dunnage_op_matmul, a, b)
                                                              : multiply_term_by_term(node, a, b);
}

dunnage_tensor *dn_import_wide_matmul(dn_import *node, dunnage_tensor *a, dunnage_tensor *b)
{
    if (!dn_dtype_is_half_float(dn_import_type_of(a).dtype) &&
        !dn_dtype_is_half_float(dn_import_type_of(b).dtype))
        return dn_import_matmul(node, a, b);
    const dn_import_type type = product_type(node, a, b);
    dunnage_tensor *product = dn_import_empty(node, DUNNAGE_FLOAT32, type.rank, type.shape);
    return DN_OP_INTO(node, product, dunnage_op_matmul, a, b) ? product : NULL;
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

/* Float16 and bfloat16 become float32, unless the factor is 1. */
static dunnage_tensor *scaled(dn_import *node, dunnage_tensor *x, float factor)
{
    const dunnage_dtype dtype = dn_import_type_of(x).dtype;
    if (factor == 1)
        return x;
    if (dn_dtype_is_float(dtype))
        return dn_import_with_number(node, DUNNAGE_MULTIPLY, dn_import_widen(node, x), factor);
    x = dn_import_cast(node, x, DUNNAGE_FLOAT64);
    return dn_import_cast(node, dn_import_with_number(node, DUNNAGE_MULTIPLY, x, factor), dtype);
}

dunnage_tensor *dn_import_scaled_matmul(dn_import *node, dunnage_tensor *a, dunnage_tensor *b,
                                        float alpha, dunnage_tensor *c)
{
    if (alpha == 1 && !c)
        return dn_import_matmul(node, a, b);

    dunnage_tensor *y = dn_import_wide_matmul(node, a, b);
    const dn_import_type type = dn_import_type_of(y);
    if (c)
        c = DN_VIEW(node, dunnage_tensor_broadcast, c, type.rank, type.shape);
    const dunnage_dtype dtype = dn_import_input_dtype(node, 0);
    if (dn_dtype_is_half_float(dtype))
        return DN_OP(node, dunnage_op_rescale, y, dn_import_number_like(node, y, alpha), c, dtype);
    y = scaled(node, y, alpha);
    return c ? dn_import_binary(node, DUNNAGE_ADD, y, c) : y;
}

static dunnage_tensor *import_gemm(dn_import *node)
{
    dunnage_tensor *a = gemm_operand(node, 0, "transA"), *b = gemm_operand(node, 1, "transB");
    const float alpha = dn_import_float(node, "alpha", 1), beta = dn_import_float(node, "beta", 1);
    dunnage_tensor *c = beta == 0 ? NULL : dn_import_optional_input(node, 2);
    if (!DN_EXPECT(node, dn_import_type_of(b).rank == 2, "B's rank is %d; expected 2",
                   dn_import_type_of(b).rank) ||
        !dn_import_expect_alike(node, 1) || (c && !dn_import_expect_alike(node, 2)))
        return NULL;
    return dn_import_scaled_matmul(node, a, b, alpha, c ? scaled(node, c, beta) : NULL);
}

const dn_onnx_op dn_onnx_algebra_ops[] = {
    {"MatMul", import_matmul, .quantized_operands = DN_OPERAND(0) | DN_OPERAND(1)},
    {"Gemm", import_gemm, .quantized_operands = DN_OPERAND(0) | DN_OPERAND(1)},
    {0},
};
