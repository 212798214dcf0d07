/* The pieces that several ops' formulas share. */
#include "formats/onnx/formulas.h"

#include <float.h>
#include <inttypes.h>

dunnage_tensor *dn_import_unary(dn_import *node, dunnage_unary function, dunnage_tensor *x)
{
    return DN_OP(node, dunnage_op_unary, function, x, NULL);
}

dunnage_tensor *dn_import_binary(dn_import *node, dunnage_binary function, dunnage_tensor *a,
                                 dunnage_tensor *b)
{
    return DN_OP(node, dunnage_op_binary, function, a, b);
}

dunnage_tensor *dn_import_number_like(dn_import *node, const dunnage_tensor *x, double number)
{
    return dn_import_scalar(node, dn_import_type_of(x).dtype, dunnage_real(number));
}

dunnage_tensor *dn_import_with_number(dn_import *node, dunnage_binary function, dunnage_tensor *x,
                                      double number)
{
    return dn_import_binary(node, function, x, dn_import_number_like(node, x, number));
}

/* 0 − x, unlike −x, is positive for either zero. */
dunnage_tensor *dn_import_abs(dn_import *node, dunnage_tensor *x)
{
    dunnage_tensor *zero = dn_import_number_like(node, x, 0);
    dunnage_tensor *positive = dn_import_binary(node, DUNNAGE_GREATER, x, zero);
    dunnage_tensor *negated = dn_import_binary(node, DUNNAGE_SUBTRACT, zero, x);
    return DN_OP(node, dunnage_op_where, positive, x, negated);
}

dunnage_tensor *dn_import_along(dn_import *node, dunnage_tensor *list, int axis, int rank)
{
    while (++axis < rank)
        list = DN_VIEW(node, dunnage_tensor_unsqueeze, list, DUNNAGE_LIST(-1));
    return list;
}

dunnage_tensor *dn_import_positions(dn_import *node, const dn_import_type *type, int axis)
{
    dn_ndarray *positions = dn_import_array(node, DUNNAGE_INT32, 1, &type->shape[axis]);
    for (int64_t i = 0; positions && i < positions->count; i++)
        dn_ndarray_set(positions, i, (uint64_t)i);
    return dn_import_along(node, dn_import_constant(node, positions), axis, type->rank);
}

dunnage_tensor *dn_import_wide_input(dn_import *node, uint32_t index)
{
    dunnage_tensor *x = dn_import_input(node, index);
    const dunnage_dtype dtype = dn_import_type_of(x).dtype;
    return DN_EXPECT(node, dn_dtype_is_float(dtype), "input %" PRIu32 " is %s; expected floats",
                     index, dunnage_dtype_name(dtype))
               ? dn_import_widen(node, x)
               : NULL;
}

dunnage_tensor *dn_import_narrow(dn_import *node, dunnage_tensor *y)
{
    return dn_import_cast(node, y, dn_import_input_dtype(node, 0));
}

bool dn_import_expect_shape(dn_import *node, const dunnage_tensor *x, const char *name, int rank,
                            const int64_t *shape)
{
    const dn_import_type type = dn_import_type_of(x);
    return DN_EXPECT(
        node, type.rank == rank && memcmp(type.shape, shape, (size_t)rank * sizeof *shape) == 0,
        "%s has shape %s; expected %s", name, dn_shape_text(type.rank, type.shape).text,
        dn_shape_text(rank, shape).text);
}

bool dn_import_expect_rank(dn_import *node, const dunnage_tensor *x, const char *name, int rank)
{
    const dn_import_type type = dn_import_type_of(x);
    return DN_EXPECT(node, type.rank == rank, "%s has shape %s; expected rank %d", name,
                     dn_shape_text(type.rank, type.shape).text, rank);
}

int64_t dn_import_extent_input(dn_import *node, uint32_t index, const char *name, int64_t least)
{
    const dn_ndarray *array = dn_import_host_input(node, index);
    if (!array || !DN_EXPECT(node, array->count == 1, "%s has %" PRId64 " elements; expected 1",
                             name, array->count))
        return least;
    const double extent = dn_ndarray_real(array, 0);
    return DN_EXPECT(node, extent >= (double)least && extent <= INT32_MAX,
                     "%s is %.0f; expected %" PRId64 " to %d", name, extent, least, INT32_MAX)
               ? (int64_t)extent
               : least;
}

dunnage_tensor *dn_import_count(dn_import *node, int64_t count)
{
    return dn_import_positions(node, &(dn_import_type){.rank = 1, .shape = {count}}, 0);
}

dunnage_tensor *dn_import_table(dn_import *node, dn_ndarray *array, dunnage_dtype dtype)
{
    if (array)
        dn_import_try(node, dn_ndarray_convert(array, dtype));
    return dn_import_constant(node, array);
}

dunnage_tensor *dn_import_zeros(dn_import *node, dunnage_dtype dtype, int rank,
                                const int64_t *shape)
{
    return DN_VIEW(node, dunnage_tensor_broadcast, dn_import_scalar(node, dtype, dunnage_real(0)),
                   rank, shape);
}

dunnage_tensor *dn_import_slice(dn_import *node, dunnage_tensor *x, int axis, int64_t start,
                                int64_t end)
{
    return DN_VIEW(node, dunnage_tensor_slice, x, axis, start, end, 1);
}

dunnage_tensor *dn_import_pad_axis(dn_import *node, dunnage_tensor *x, int axis, int64_t before,
                                   int64_t after)
{
    int64_t widths[2][DN_MAX_RANK] = {0};
    widths[0][axis] = before;
    widths[1][axis] = after;
    return before || after ? DN_OP(node, dunnage_op_pad, x, widths[0], widths[1], NULL) : x;
}

dunnage_tensor *dn_import_move_axis(dn_import *node, dunnage_tensor *x, int from, int to)
{
    const int rank = dn_import_type_of(x).rank;
    int64_t order[DN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        const int among_others = axis - (axis > to);
        order[axis] = axis == to ? from : among_others + (among_others >= from);
    }
    return DN_VIEW(node, dunnage_tensor_permute, x, rank, order);
}

dunnage_tensor *dn_import_add_axis(dn_import *node, dunnage_tensor *x, int64_t axis)
{
    return DN_VIEW(node, dunnage_tensor_unsqueeze, x, 1, &axis);
}

dunnage_tensor *dn_import_where(dn_import *node, dunnage_tensor *condition, dunnage_tensor *a,
                                dunnage_tensor *b)
{
    return DN_OP(node, dunnage_op_where, condition, a, b);
}

dunnage_tensor *dn_import_replace(dn_import *node, dunnage_tensor *condition, double number,
                                  dunnage_tensor *x)
{
    return dn_import_where(node, condition, dn_import_number_like(node, x, number), x);
}

dunnage_tensor *dn_import_subtract_from(dn_import *node, double number, dunnage_tensor *x)
{
    return DN_APPLY(node, dn_import_number_like(node, x, number), SUBTRACT, x);
}

dunnage_tensor *dn_import_clamp(dn_import *node, dunnage_tensor *x, double least, double most)
{
    return DN_APPLY(node, DN_APPLY(node, x, MAX, least), MIN, most);
}

dunnage_tensor *dn_import_finite(dn_import *node, dunnage_tensor *x)
{
    const double largest = dn_import_type_of(x).dtype == DUNNAGE_FLOAT64 ? DBL_MAX : FLT_MAX;
    return dn_import_clamp(node, x, -largest, largest);
}

/* What rounding adds to 1 + x is taken off again: near 1, the logarithm's slope is 1. */
dunnage_tensor *dn_import_log1p(dn_import *node, dunnage_tensor *x)
{
    dunnage_tensor *small = DN_APPLY(node, x, MIN, 1);
    dunnage_tensor *rounded = DN_APPLY(node, DN_APPLY(node, small, ADD, 1), SUBTRACT, 1);
    dunnage_tensor *excess = DN_APPLY(node, rounded, SUBTRACT, small);
    dunnage_tensor *rough = dn_import_unary(node, DUNNAGE_LOG, DN_APPLY(node, x, ADD, 1));
    return DN_APPLY(node, rough, SUBTRACT, excess);
}
