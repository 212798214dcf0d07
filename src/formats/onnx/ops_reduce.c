/* Reductions, top-k and running sums. */
#include "base/integer.h"
#include "formats/onnx/formulas.h"

#include <inttypes.h>

dunnage_tensor *dn_import_reduce_axis(dn_import *node, dunnage_reduction reduction,
                                      dunnage_tensor *x, int64_t axis)
{
    return DN_OP(node, dunnage_op_reduce, reduction, x, 1, &axis);
}

/* The axes from `first` on. */
static dn_integers trailing_axes(const dunnage_tensor *x, int first, int64_t *storage)
{
    dn_integers axes = {.items = storage};
    for (int axis = first; axis < dn_import_type_of(x).rank; axis++)
        storage[axes.count++] = axis;
    return axes;
}

dunnage_tensor *dn_import_reduce_from(dn_import *node, dunnage_reduction reduction,
                                      dunnage_tensor *x, int first)
{
    int64_t storage[DN_MAX_RANK];
    const dn_integers axes = trailing_axes(x, first, storage);
    return DN_OP(node, dunnage_op_reduce, reduction, x, axes.count, axes.items);
}

dunnage_tensor *dn_import_wide_reduce(dn_import *node, dunnage_reduction reduction,
                                      dunnage_tensor *x, dn_integers axes)
{
    dn_import_type type = dn_import_type_of(x);
    if (!dn_dtype_is_half_float(type.dtype))
        return DN_OP(node, dunnage_op_reduce, reduction, x, axes.count, axes.items);
    for (int i = 0; i < axes.count; i++)
        type.shape[axes.items[i]] = 1;
    dunnage_tensor *y = dn_import_empty(node, DUNNAGE_FLOAT32, type.rank, type.shape);
    return DN_OP_INTO(node, y, dunnage_op_reduce, reduction, x, axes.count, axes.items) ? y : NULL;
}

static dunnage_tensor *import_global_pool(dn_import *node)
{
    return dn_import_reduce_from(node, (dunnage_reduction)node->variant, dn_import_input(node, 0),
                                 2);
}

/* Turns the order of the values round, and is its own inverse. For integers it is the complement,
 * which never overflows. */
static dunnage_tensor *mirror(dn_import *node, dunnage_tensor *x)
{
    const dunnage_dtype dtype = dn_import_type_of(x).dtype;
    if (!dn_dtype_is_integer(dtype))
        return dn_import_unary(node, dtype == DUNNAGE_BOOL ? DUNNAGE_NOT : DUNNAGE_NEGATE, x);
    return dn_import_with_number(node, DUNNAGE_SUBTRACT, dn_import_unary(node, DUNNAGE_NEGATE, x),
                                 1);
}

/* Pads an axis with ones to an even length, and multiplies its halves, until one is left. */
static dunnage_tensor *multiply_along(dn_import *node, dunnage_tensor *x, int axis)
{
    const dunnage_pad_options ones = {.struct_size = sizeof ones, .value = dunnage_real(1)};
    for (int64_t extent; !node->status && (extent = dunnage_tensor_shape(x)[axis]) != 1;) {
        const int64_t half = DN_MAX(dn_divide_up(extent, 2), 1);
        int64_t before[DN_MAX_RANK] = {0}, after[DN_MAX_RANK] = {0};
        after[axis] = 2 * half - extent;
        x = after[axis] ? DN_OP(node, dunnage_op_pad, x, before, after, &ones) : x;
        dunnage_tensor *first = DN_VIEW(node, dunnage_tensor_slice, x, axis, 0, half, 1);
        dunnage_tensor *second = DN_VIEW(node, dunnage_tensor_slice, x, axis, half, 2 * half, 1);
        x = dn_import_binary(node, DUNNAGE_MULTIPLY, first, second);
    }
    return x;
}

/* Those that are written with the library's. */
enum {
    MINIMUM = -1,
    PRODUCT = -2,
    L1_NORM = -3,
    L2_NORM = -4,
    SUM_OF_SQUARES = -5,
    LOG_OF_SUM = -6,
    LOG_OF_EXPONENTIALS = -7
};

static dunnage_tensor *reduce_by(dn_import *node, dunnage_reduction reduction, dunnage_tensor *x,
                                 dn_integers axes)
{
    return axes.count ? DN_OP(node, dunnage_op_reduce, reduction, x, axes.count, axes.items) : x;
}

static dunnage_tensor *sum_squares(dn_import *node, dunnage_tensor *x, dn_integers axes)
{
    const dunnage_dtype dtype = dn_import_type_of(x).dtype;
    const bool root = node->variant == L2_NORM;
    x = root && !dn_dtype_is_float(dtype) ? dn_import_cast(node, x, DUNNAGE_FLOAT64)
                                          : dn_import_widen(node, x);
    x = reduce_by(node, DUNNAGE_REDUCE_SUM, dn_import_binary(node, DUNNAGE_MULTIPLY, x, x), axes);
    return dn_import_cast(node, root ? dn_import_unary(node, DUNNAGE_SQRT, x) : x, dtype);
}

static dunnage_tensor *log_of_sum(dn_import *node, dunnage_tensor *x, dn_integers axes)
{
    return dn_import_unary(node, DUNNAGE_LOG, reduce_by(node, DUNNAGE_REDUCE_SUM, x, axes));
}

/* The largest is taken out first, so that no exponential overflows. */
static dunnage_tensor *reduce_to_log(dn_import *node, dunnage_tensor *x, dn_integers axes)
{
    x = dn_dtype_is_float(dn_import_type_of(x).dtype) ? dn_import_widen(node, x)
                                                      : dn_import_cast(node, x, DUNNAGE_FLOAT64);
    if (node->variant == LOG_OF_SUM)
        return log_of_sum(node, x, axes);
    dunnage_tensor *largest = dn_import_finite(node, reduce_by(node, DUNNAGE_REDUCE_MAX, x, axes));
    x = dn_import_unary(node, DUNNAGE_EXP, DN_APPLY(node, x, SUBTRACT, largest));
    return DN_APPLY(node, log_of_sum(node, x, axes), ADD, largest);
}

static dunnage_tensor *reduce(dn_import *node, dunnage_tensor *x, dn_integers axes)
{
    const dn_import_type type = dn_import_type_of(x);
    switch (node->variant) {
    case MINIMUM:
        return mirror(node, reduce_by(node, DUNNAGE_REDUCE_MAX, mirror(node, x), axes));
    case PRODUCT:
        x = dn_import_widen(node, x);
        for (int i = 0; i < axes.count; i++)
            x = multiply_along(node, x, dn_import_axis(node, axes.items[i], type.rank));
        return dn_import_cast(node, x, type.dtype);
    case L1_NORM:
        return reduce_by(node, DUNNAGE_REDUCE_SUM, dn_import_abs(node, x), axes);
    case L2_NORM:
    case SUM_OF_SQUARES:
        return sum_squares(node, x, axes);
    case LOG_OF_SUM:
    case LOG_OF_EXPONENTIALS:
        return dn_import_narrow(node, reduce_to_log(node, x, axes));
    default:
        return reduce_by(node, (dunnage_reduction)node->variant, x, axes);
    }
}

static dunnage_tensor *drop_unless_kept(dn_import *node, dunnage_tensor *x, dn_integers axes)
{
    if (dn_import_int(node, "keepdims", 1))
        return x;
    return DN_VIEW(node, dunnage_tensor_squeeze, x, axes.count, axes.items);
}

static dunnage_tensor *import_reduce(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    dn_integers axes = dn_import_integers(node, "axes", 1);
    int64_t storage[DN_MAX_RANK];
    if (axes.count == 0 && !dn_import_int(node, "noop_with_empty_axes", 0))
        axes = trailing_axes(x, 0, storage);
    return drop_unless_kept(node, reduce(node, x, axes), axes);
}

static dunnage_tensor *import_arg_extreme(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    int64_t axis = dn_import_axis(node, dn_import_int(node, "axis", 0), dn_import_type_of(x).rank);
    const dunnage_argmax_options options = {sizeof options, node->variant == MINIMUM,
                                            dn_import_int(node, "select_last_index", 0)};
    x = DN_OP(node, dunnage_op_argmax, x, (int)axis, &options);
    return drop_unless_kept(node, x, (dn_integers){1, &axis});
}

/* The results are sorted whether or not the node asks for it. */
static dunnage_tensor *import_top_k(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    dn_import_type type = dn_import_type_of(x);
    const int axis = dn_import_axis(node, dn_import_int(node, "axis", -1), type.rank);
    const int64_t k =
        node->opset < 10 ? dn_import_int(node, "k", -1) : dn_import_scalar_input(node, 1).integer;
    const dunnage_top_k_options options = {sizeof options, !dn_import_int(node, "largest", 1)};
    if (!DN_EXPECT(node, k >= 0 && k <= type.shape[axis],
                   "k is %" PRId64 "; expected 0 to %" PRId64, k, type.shape[axis]))
        return NULL;
    type.shape[axis] = k;
    dunnage_tensor *values = dn_import_empty(node, type.dtype, type.rank, type.shape);
    dn_import_set_output(node, 1, DN_OP(node, dunnage_op_top_k, x, axis, k, &options, &values));
    return values;
}

/* The kernels that run along rows take no float8 and no 4-bit integers. */
static dunnage_tensor *widen_smallest(dn_import *node, dunnage_tensor *x)
{
    const dunnage_dtype dtype = dn_import_type_of(x).dtype;
    if (dunnage_dtype_bits(dtype) == 4)
        return dn_import_cast(node, x, DUNNAGE_INT8);
    return dunnage_dtype_bits(dtype) == 8 ? dn_import_widen(node, x) : x;
}

static dunnage_tensor *import_cumulative_sum(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const int axis =
        dn_import_axis(node, dn_import_scalar_input(node, 1).integer, dn_import_type_of(x).rank);
    const dunnage_cumsum_options options = {sizeof options, dn_import_int(node, "exclusive", 0),
                                            dn_import_int(node, "reverse", 0)};
    x = DN_OP(node, dunnage_op_cumsum, widen_smallest(node, x), axis, &options);
    return dn_import_narrow(node, x);
}

const dn_onnx_op dn_onnx_reduce_ops[] = {
    {"ReduceSum", import_reduce, DUNNAGE_REDUCE_SUM, .host_operands = DN_OPERAND(1)},
    {"ReduceMean", import_reduce, DUNNAGE_REDUCE_MEAN, .host_operands = DN_OPERAND(1)},
    {"ReduceMax", import_reduce, DUNNAGE_REDUCE_MAX, .host_operands = DN_OPERAND(1)},
    {"ReduceMin", import_reduce, MINIMUM, .host_operands = DN_OPERAND(1)},
    {"ReduceProd", import_reduce, PRODUCT, .host_operands = DN_OPERAND(1)},
    {"ReduceL1", import_reduce, L1_NORM, .host_operands = DN_OPERAND(1)},
    {"ReduceL2", import_reduce, L2_NORM, .host_operands = DN_OPERAND(1)},
    {"ReduceSumSquare", import_reduce, SUM_OF_SQUARES, .host_operands = DN_OPERAND(1)},
    {"ReduceLogSum", import_reduce, LOG_OF_SUM, .host_operands = DN_OPERAND(1)},
    {"ReduceLogSumExp", import_reduce, LOG_OF_EXPONENTIALS, .host_operands = DN_OPERAND(1)},
    {"GlobalAveragePool", import_global_pool, .variant = DUNNAGE_REDUCE_MEAN},
    {"GlobalMaxPool", import_global_pool, .variant = DUNNAGE_REDUCE_MAX},
    {"ArgMax", import_arg_extreme, .variant = DUNNAGE_REDUCE_MAX},
    {"ArgMin", import_arg_extreme, .variant = MINIMUM},
    {"TopK", import_top_k, .host_operands = DN_OPERAND(1)},
    {"CumSum", import_cumulative_sum, .host_operands = DN_OPERAND(1)},
    {0},
};
