/* Casts and quantization. An ONNX tensor carries no quantization: each node brings its own. */
#include "formats/onnx/quantized.h"

#include <float.h>
#include <math.h>

/* ONNX leaves open what a float outside an integer type's range becomes. For 4 bits, its reference
 * and its tests give 0. */
static dunnage_tensor *zero_outside(dn_import *node, dunnage_tensor *x, double lowest,
                                    double highest)
{
    x = dn_import_widen(node, x);
    dunnage_tensor *above = dn_import_with_number(node, DUNNAGE_GREATER, x, lowest - 1);
    dunnage_tensor *below = dn_import_with_number(node, DUNNAGE_LESS, x, highest + 1);
    dunnage_tensor *inside = dn_import_binary(node, DUNNAGE_AND, above, below);
    dunnage_tensor *zero = dn_import_scalar(node, dn_import_type_of(x).dtype, dunnage_real(0));
    return DN_OP(node, dunnage_op_where, inside, x, zero);
}

/* One cast between the floats of products can wait until the weights are decoded. */
static dunnage_tensor *cast_later(dn_import *node, dunnage_tensor *weights, dunnage_dtype dtype)
{
    if (!dn_dtype_is_compute_float(dtype) || node->decoding.cast != node->decoding.dequantized)
        return dn_import_refuse(node, "this cast of quantized weights");
    node->decoding.cast = dtype;
    return weights;
}

static dunnage_tensor *cast(dn_import *node, dunnage_tensor *x, dunnage_dtype dtype)
{
    const dunnage_dtype from = dn_import_input_dtype(node, 0);
    if (from == dtype)
        return x;
    if (node->quantized_input == 0)
        return cast_later(node, x, dtype);
    if (dn_dtype_is_float(from) && dunnage_dtype_bits(dtype) == 4)
        x = dtype == DUNNAGE_INT4 ? zero_outside(node, x, -8, 7) : zero_outside(node, x, 0, 15);
    const bool float8 = dn_dtype_is_float(dtype) && dunnage_dtype_bits(dtype) == 8;
    const bool saturate = float8 && dn_import_int(node, "saturate", 1);
    return DN_OP(node, dunnage_op_cast, x, dtype,
                 DUNNAGE_OPTIONS(dunnage_cast_options, .saturate = saturate));
}

static dunnage_tensor *import_cast(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dunnage_dtype dtype = dn_import_dtype(node, "to");
    return DN_EXPECT(node, dtype, "to is missing") ? cast(node, x, dtype) : NULL;
}

static dunnage_tensor *import_cast_like(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    return cast(node, x, dn_import_type_of(dn_import_input(node, 1)).dtype);
}

/* Exporters write the one scale or zero point of a whole tensor with shape [1] too. */
static dunnage_tensor *parameter(dn_import *node, dunnage_tensor *given, int64_t block)
{
    const dn_import_type type = dn_import_type_of(given);
    const bool single = block == 0 && type.rank == 1 && type.shape[0] == 1;
    return single ? DN_VIEW(node, dunnage_tensor_reshape, given, 0, NULL) : given;
}

static dunnage_quantization read_quantization(dn_import *node, const dunnage_tensor *x)
{
    const int64_t block = dn_import_int(node, "block_size", 0);
    dunnage_quantization result = {
        .struct_size = sizeof result,
        .scale = parameter(node, dn_import_input(node, 1), block),
        .zero_point = parameter(node, dn_import_optional_input(node, 2), block),
        .block = block,
    };
    const int rank = dn_import_type_of(x).rank;
    if (dn_import_type_of(result.scale).rank > 0 && rank != 1)
        result.axis = dn_import_axis(node, dn_import_int(node, "axis", 1), rank);
    return result;
}

/* A parameter for each element, from dequantizing ones by it. */
static dunnage_tensor *spread(dn_import *node, dunnage_tensor *values,
                              dunnage_quantization quantization, const dn_import_type *type)
{
    dunnage_tensor *ones = dn_import_scalar(node, DUNNAGE_INT8, dunnage_integer(1));
    ones = DN_VIEW(node, dunnage_tensor_broadcast, ones, type->rank, type->shape);
    quantization.scale = dn_import_cast(node, values, DUNNAGE_FLOAT32);
    quantization.zero_point = NULL;
    ones = DN_VIEW(node, dunnage_tensor_with_quantization, ones, &quantization);
    return DN_OP(node, dunnage_op_dequantize, ones, DUNNAGE_FLOAT32);
}

/* To a float8 type, with overflow giving infinity or NaN. */
static dunnage_tensor *quantize_unsaturated(dn_import *node, dunnage_tensor *x, dunnage_dtype dtype,
                                            const dunnage_quantization *quantization)
{
    const dn_import_type type = dn_import_type_of(x);
    dunnage_tensor *scale = spread(node, quantization->scale, *quantization, &type);
    x = dn_import_binary(node, DUNNAGE_DIVIDE, dn_import_widen(node, x), scale);
    if (quantization->zero_point)
        x = dn_import_binary(node, DUNNAGE_ADD, x,
                             spread(node, quantization->zero_point, *quantization, &type));
    return dn_import_cast(node, x, dtype);
}

/* A scale or a zero point, if it is one known number; else NaN. */
static double known_parameter(const dn_import *node, uint32_t index)
{
    if (!dn_import_has_input(node, index))
        return 0;
    const dn_ndarray *known = dn_import_known_input(node, index);
    return known && known->count == 1 ? dn_ndarray_real(known, 0) : NAN;
}

/* Whether quantizing the input's weights would give back their stored values. Quantizers write this
 * after a Transpose, as of a table that is tied to a product. */
static bool restores_weights(const dn_import *node, dunnage_dtype stored, dunnage_dtype dtype)
{
    const dn_onnx_decoding *from = &node->decoding;
    const bool wide = from->dequantized == DUNNAGE_FLOAT32 && from->cast == DUNNAGE_FLOAT32;
    const bool precise = from->dequantized != DUNNAGE_BFLOAT16 && from->cast != DUNNAGE_BFLOAT16;
    /* Within these bounds, no level's value is denormal or overflows. */
    const bool in_range = from->scale >= (wide ? FLT_MIN : 0x1p-14) && from->scale <= 256;
    return stored == dtype && dn_dtype_is_integer(dtype) && dunnage_dtype_bits(dtype) <= 8 &&
           precise && in_range && from->scale == known_parameter(node, 1) &&
           from->zero_point == known_parameter(node, 2);
}

static dunnage_tensor *import_quantize(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    if (!dn_dtype_is_float(dn_import_input_dtype(node, 0)))
        x = dn_import_cast(node, x, DUNNAGE_FLOAT32);
    dunnage_quantization quantization = read_quantization(node, x);
    quantization.scale = dn_import_cast(node, quantization.scale, DUNNAGE_FLOAT32);

    dunnage_dtype dtype = dn_import_dtype(node, "output_dtype");
    if (!dtype)
        dtype =
            quantization.zero_point ? dunnage_tensor_dtype(quantization.zero_point) : DUNNAGE_UINT8;
    if (node->quantized_input == 0)
        return restores_weights(node, dunnage_tensor_dtype(x), dtype)
                   ? DN_VIEW(node, dunnage_tensor_with_quantization, x, NULL)
                   : dn_import_refuse(node, "requantizing weights");
    if (dn_dtype_is_float(dtype) && !dn_import_int(node, "saturate", 1))
        return quantize_unsaturated(node, x, dtype, &quantization);
    x = DN_OP(node, dunnage_op_quantize, x, dtype, &quantization);
    return DN_VIEW(node, dunnage_tensor_with_quantization, x, NULL);
}

/* Setting the output dequantizes it. */
static dunnage_tensor *import_dequantize(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    dunnage_quantization quantization = read_quantization(node, x);
    dunnage_dtype dtype = dn_import_dtype(node, "output_dtype");
    dtype = dtype ? dtype : dn_import_type_of(quantization.scale).dtype;
    node->decoding =
        (dn_onnx_decoding){dtype, dtype, known_parameter(node, 1), known_parameter(node, 2)};

    x = DN_VIEW(node, dunnage_tensor_with_quantization, x, &quantization);
    if (!quantization.zero_point || dn_import_zero_point(node, 2))
        return x;
    quantization.zero_point = NULL; /* It has been checked, and need not be stored. */
    return DN_VIEW(node, dunnage_tensor_with_quantization, x, &quantization);
}

const dn_onnx_op dn_onnx_conversion_ops[] = {
    {"Cast", import_cast, .quantized_operands = DN_OPERAND(0)},
    {"CastLike", import_cast_like, .shape_operands = DN_OPERAND(1),
     .quantized_operands = DN_OPERAND(0)},
    {"QuantizeLinear", import_quantize, .quantized_operands = DN_OPERAND(0)},
    {"DequantizeLinear", .import = import_dequantize},
    {"QuantizeLinear", import_quantize, .quantized_operands = DN_OPERAND(0),
     .domain = DN_MICROSOFT},
    {"DequantizeLinear", import_dequantize, .domain = DN_MICROSOFT},
    {0},
};
