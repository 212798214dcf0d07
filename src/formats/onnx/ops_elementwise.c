/* Ops on each element. */
#include "formats/onnx/import.h"

#include <math.h>

static dunnage_tensor *import_unary(dn_import *node)
{
    return DN_OP(node, dunnage_op_unary, (dunnage_unary)node->variant, dn_import_input(node, 0),
                 NULL);
}

static dunnage_tensor *import_leaky_relu(dn_import *node)
{
    const float alpha = dn_import_float(node, "alpha", 0.01F);
    return DN_OP(node, dunnage_op_unary, DUNNAGE_LEAKY_RELU, dn_import_input(node, 0), &alpha);
}

static dunnage_tensor *import_hard_sigmoid(dn_import *node)
{
    const float parameters[] = {dn_import_float(node, "alpha", 0.2F),
                                dn_import_float(node, "beta", 0.5F)};
    return DN_OP(node, dunnage_op_unary, DUNNAGE_HARD_SIGMOID, dn_import_input(node, 0),
                 parameters);
}

static dunnage_tensor *import_gelu(dn_import *node)
{
    static const char *const approximations[] = {"none", "tanh", NULL};
    const bool approximate = dn_import_choice(node, "approximate", approximations);
    return DN_OP(node, dunnage_op_unary, approximate ? DUNNAGE_GELU_TANH : DUNNAGE_GELU,
                 dn_import_input(node, 0), NULL);
}

static dunnage_tensor *import_reciprocal(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    dunnage_tensor *one = dn_import_scalar(node, dn_import_type_of(x).dtype, dunnage_real(1));
    return dn_import_binary(node, DUNNAGE_DIVIDE, one, x);
}

static dunnage_tensor *import_is_nan(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    dunnage_tensor *is_number = dn_import_binary(node, DUNNAGE_EQUAL, x, x);
    return DN_OP(node, dunnage_op_unary, DUNNAGE_NOT, is_number, NULL);
}

/* Before opset 7, an attribute says at which axis of the first operand the second one starts. */
static dunnage_tensor *second_operand(dn_import *node, const dunnage_tensor *a)
{
    dunnage_tensor *b = dn_import_input(node, 1);
    if (node->opset >= 7 || !dn_import_int(node, "broadcast", 0))
        return b;
    const int rank = dn_import_type_of(a).rank, own_rank = dn_import_type_of(b).rank;
    if (own_rank == 0)
        return b;
    const int axis = dn_import_axis(node, dn_import_int(node, "axis", rank - own_rank), rank);
    return dn_import_along(node, b, axis + own_rank - 1, rank);
}

static dunnage_tensor *import_binary(dn_import *node)
{
    dunnage_tensor *a = dn_import_input(node, 0), *b = second_operand(node, a);
    return dn_import_binary(node, (dunnage_binary)node->variant, a, b);
}

static dunnage_tensor *import_or_equal(dn_import *node)
{
    dunnage_tensor *strictly = import_binary(node);
    dunnage_tensor *equal =
        dn_import_binary(node, DUNNAGE_EQUAL, dn_import_input(node, 0), dn_import_input(node, 1));
    return dn_import_binary(node, DUNNAGE_OR, strictly, equal);
}

static dunnage_tensor *import_xor(dn_import *node)
{
    return dn_import_unary(node, DUNNAGE_NOT, import_binary(node));
}

static dunnage_tensor *import_mod(dn_import *node)
{
    node->variant = dn_import_int(node, "fmod", 0) ? DUNNAGE_FMOD : DUNNAGE_MOD;
    return import_binary(node);
}

/* The exponent may have any type; the result has the base's. */
static dunnage_tensor *import_pow(dn_import *node)
{
    dunnage_tensor *base = dn_import_input(node, 0), *exponent = second_operand(node, base);
    const dunnage_dtype dtype = dn_import_type_of(base).dtype;
    const dunnage_dtype exponent_dtype = dn_import_type_of(exponent).dtype;
    if (!dn_dtype_is_float(dtype) && dn_dtype_is_float(exponent_dtype))
        base = dn_import_cast(node, base, DUNNAGE_FLOAT64);
    else if (exponent_dtype != dtype)
        base = dn_import_widen(node, base);
    exponent = dn_import_cast(node, exponent, dn_import_type_of(base).dtype);
    return dn_import_cast(node, dn_import_binary(node, DUNNAGE_POW, base, exponent), dtype);
}

static dunnage_tensor *import_variadic(dn_import *node)
{
    dunnage_tensor *result = dn_import_input(node, 0);
    for (uint32_t i = 1; i < node->source->input_count; i++)
        result =
            dn_import_binary(node, (dunnage_binary)node->variant, result, dn_import_input(node, i));
    return result;
}

static dunnage_tensor *import_mean(dn_import *node)
{
    return dn_import_with_number(node, DUNNAGE_DIVIDE, import_variadic(node),
                                 node->source->input_count);
}

static dunnage_tensor *apply_bound(dn_import *node, dunnage_binary function, dunnage_tensor *x,
                                   const char *name, uint32_t index)
{
    if (dn_import_has_input(node, index))
        return dn_import_binary(node, function, x, dn_import_input(node, index));
    const float bound = dn_import_float(node, name, NAN);
    return isnan(bound) ? x : dn_import_with_number(node, function, x, bound);
}

static dunnage_tensor *import_clip(dn_import *node)
{
    dunnage_tensor *x = apply_bound(node, DUNNAGE_MAX, dn_import_input(node, 0), "min", 1);
    return apply_bound(node, DUNNAGE_MIN, x, "max", 2);
}

static dunnage_tensor *import_where(dn_import *node)
{
    return DN_OP(node, dunnage_op_where, dn_import_input(node, 0), dn_import_input(node, 1),
                 dn_import_input(node, 2));
}

const dn_onnx_op dn_onnx_elementwise_ops[] = {
    {"Add", import_binary, .variant = DUNNAGE_ADD},
    {"Sub", import_binary, .variant = DUNNAGE_SUBTRACT},
    {"Mul", import_binary, .variant = DUNNAGE_MULTIPLY},
    {"Div", import_binary, .variant = DUNNAGE_DIVIDE},
    {"Mod", .import = import_mod},
    {"Pow", .import = import_pow},
    {"Equal", import_binary, .variant = DUNNAGE_EQUAL},
    {"Less", import_binary, .variant = DUNNAGE_LESS},
    {"Greater", import_binary, .variant = DUNNAGE_GREATER},
    {"LessOrEqual", import_or_equal, .variant = DUNNAGE_LESS},
    {"GreaterOrEqual", import_or_equal, .variant = DUNNAGE_GREATER},
    {"And", import_binary, .variant = DUNNAGE_AND},
    {"Or", import_binary, .variant = DUNNAGE_OR},
    {"Xor", import_xor, .variant = DUNNAGE_EQUAL},
    {"Min", import_variadic, .variant = DUNNAGE_MIN},
    {"Max", import_variadic, .variant = DUNNAGE_MAX},
    {"Sum", import_variadic, .variant = DUNNAGE_ADD},
    {"Mean", import_mean, .variant = DUNNAGE_ADD},
    {"Clip", .import = import_clip},
    {"Where", .import = import_where},
    {"Neg", import_unary, .variant = DUNNAGE_NEGATE},
    {"Not", import_unary, .variant = DUNNAGE_NOT},
    {"IsNaN", .import = import_is_nan},
    {"Reciprocal", .import = import_reciprocal},
    {"Sqrt", import_unary, .variant = DUNNAGE_SQRT},
    {"Exp", import_unary, .variant = DUNNAGE_EXP},
    {"Erf", import_unary, .variant = DUNNAGE_ERF},
    {"Tanh", import_unary, .variant = DUNNAGE_TANH},
    {"Relu", import_unary, .variant = DUNNAGE_RELU},
    {"LeakyRelu", .import = import_leaky_relu},
    {"Sigmoid", import_unary, .variant = DUNNAGE_SIGMOID},
    {"HardSigmoid", .import = import_hard_sigmoid},
    {"HardSwish", import_unary, .variant = DUNNAGE_HARD_SWISH},
    {"Gelu", .import = import_gelu},
    {0},
};
