/* The pieces that several ops' formulas share. */
#include "formats/onnx/import.h"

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
