#include "formats/onnx/quantized.h"

dunnage_tensor *dn_import_bytes(dn_import *node, uint32_t index)
{
    dunnage_tensor *x = dn_import_input(node, index);
    const dunnage_dtype dtype = dn_import_type_of(x).dtype;
    return DN_EXPECT(node, dtype == DUNNAGE_INT8 || dtype == DUNNAGE_UINT8,
                     "an operand is %s; expected int8 or uint8", dunnage_dtype_name(dtype))
               ? x
               : NULL;
}

dunnage_tensor *dn_import_zero_point(dn_import *node, uint32_t index)
{
    const dn_ndarray *known = dn_import_known_input(node, index);
    bool zeros = known != NULL;
    for (int64_t i = 0; zeros && i < known->count; i++)
        zeros = dn_ndarray_real(known, i) == 0;
    return zeros ? NULL : dn_import_optional_input(node, index);
}

/* Gives a parameter the rank of its tensor. */
static dunnage_tensor *align(dn_import *node, dunnage_tensor *parameter, int axis, int rank)
{
    if (parameter && dunnage_tensor_element_count(parameter) == 1)
        parameter = DN_VIEW(node, dunnage_tensor_reshape, parameter, 0, NULL);
    if (dn_import_type_of(parameter).rank == 1 && rank > 1)
        parameter = dn_import_along(node, parameter, dn_import_axis(node, axis, rank), rank);
    while (parameter && dunnage_tensor_rank(parameter) < rank)
        parameter = DN_VIEW(node, dunnage_tensor_unsqueeze, parameter, DUNNAGE_LIST(0));
    return parameter;
}

/* Blocks of one element let the parameters vary along any axes. Both take the same shape, which is
 * the tensor's on the axes where either varies. */
static dunnage_quantization describe(dn_import *node, const dunnage_tensor *x,
                                     dunnage_tensor *scale, dunnage_tensor *zero, int axis)
{
    dn_import_type type = dn_import_type_of(x);
    scale = scale ? scale : dn_import_scalar(node, DUNNAGE_FLOAT32, dunnage_real(1));
    scale = align(node, scale, axis, type.rank);
    zero = align(node, zero, axis, type.rank);
    const dn_import_type scales = dn_import_type_of(scale), zeros = dn_import_type_of(zero);
    for (int i = 0; i < type.rank; i++) {
        if (scales.shape[i] == 1 && (!zero || zeros.shape[i] == 1))
            type.shape[i] = 1;
    }
    scale = DN_VIEW(node, dunnage_tensor_broadcast, scale, type.rank, type.shape);
    if (zero)
        zero = DN_VIEW(node, dunnage_tensor_broadcast, zero, type.rank, type.shape);
    return (dunnage_quantization){.struct_size = sizeof(dunnage_quantization),
                                  .scale = scale,
                                  .zero_point = zero,
                                  .block = type.rank > 0};
}

dunnage_tensor *dn_import_quantized(dn_import *node, dunnage_tensor *x, dunnage_tensor *scale,
                                    dunnage_tensor *zero, int axis)
{
    if (!scale && !zero)
        return x;
    const dunnage_quantization quantization = describe(node, x, scale, zero, axis);
    return DN_VIEW(node, dunnage_tensor_with_quantization, x, &quantization);
}

dunnage_tensor *dn_import_quantize(dn_import *node, dunnage_tensor *x, dunnage_tensor *scale,
                                   uint32_t zero, dunnage_dtype dtype, int axis)
{
    dunnage_tensor *zero_point =
        dn_import_has_input(node, zero) ? dn_import_bytes(node, zero) : NULL;
    const dunnage_quantization quantization = describe(node, x, scale, zero_point, axis);
    x = DN_OP(node, dunnage_op_quantize, x, zero_point ? dunnage_tensor_dtype(zero_point) : dtype,
              &quantization);
    return DN_VIEW(node, dunnage_tensor_with_quantization, x, NULL);
}
