/* Ops on each element. */
#include "formats/onnx/import.h"

#include "layout/step_table.h"

#include <float.h>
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

static dunnage_tensor *import_bit_shift(dn_import *node)
{
    static const char *const directions[] = {"", "LEFT", "RIGHT", NULL};
    const int direction = dn_import_choice(node, "direction", directions);
    if (direction == 0)
        dn_import_try(node, DN_FAIL(DUNNAGE_BAD_FILE, "the attribute 'direction' is missing"));
    node->variant = direction == 1 ? DUNNAGE_SHIFT_LEFT : DUNNAGE_SHIFT_RIGHT;
    return import_binary(node);
}

/* Whether an integer exponent may be too large for the base's float type to hold exactly. */
static bool may_round(const dn_import *node, dunnage_dtype exponent_dtype, dunnage_dtype dtype)
{
    const int digits = dtype == DUNNAGE_FLOAT64 ? DBL_MANT_DIG : FLT_MANT_DIG;
    if (!dn_dtype_is_integer(exponent_dtype) || dunnage_dtype_bits(exponent_dtype) <= digits)
        return false;
    const dn_ndarray *known = dn_import_known_input(node, 1);
    bool large = !known;
    for (int64_t i = 0; !large && i < known->count; i++)
        large = fabs(dn_ndarray_real(known, i)) >= ldexp(1, digits);
    return large;
}

/* An odd exponent that was rounded became even, and so the power lost the base's sign. */
static dunnage_tensor *restore_sign(dn_import *node, dunnage_tensor *power, dunnage_tensor *base,
                                    dunnage_tensor *exponent)
{
    dunnage_tensor *parity = dn_import_with_number(node, DUNNAGE_MOD, exponent, 2);
    /* The reciprocal has the sign of a zero, and the base itself that of an infinity. */
    dunnage_tensor *one = dn_import_number_like(node, base, 1);
    dunnage_tensor *reciprocal = dn_import_binary(node, DUNNAGE_DIVIDE, one, base);
    dunnage_tensor *least = dn_import_binary(node, DUNNAGE_MIN, reciprocal, base);
    dunnage_tensor *negative =
        dn_import_binary(node, DUNNAGE_AND, dn_import_with_number(node, DUNNAGE_LESS, least, 0),
                         dn_import_cast(node, parity, DUNNAGE_BOOL));
    dunnage_tensor *negated = dn_import_unary(node, DUNNAGE_NEGATE, dn_import_abs(node, power));
    return DN_OP(node, dunnage_op_where, negative, negated, power);
}

/* Exporters write the square in a norm as a power. A product is as exact, and far faster. */
static bool is_square(const dn_import *node, const dunnage_tensor *base)
{
    const dn_ndarray *exponent = dn_import_known_input(node, 1);
    const dn_import_type type = dn_import_type_of(base);
    return exponent && exponent->count == 1 && exponent->rank <= type.rank &&
           dn_dtype_is_float(type.dtype) && dn_ndarray_real(exponent, 0) == 2;
}

/* The exponent may have any type; the result has the base's. */
static dunnage_tensor *import_pow(dn_import *node)
{
    dunnage_tensor *base = dn_import_input(node, 0), *exponent = second_operand(node, base);
    if (is_square(node, base))
        return dn_import_binary(node, DUNNAGE_MULTIPLY, base, base);
    const dunnage_dtype dtype = dn_import_type_of(base).dtype;
    const dunnage_dtype exponent_dtype = dn_import_type_of(exponent).dtype;
    if (dn_dtype_is_float(dtype))
        base = exponent_dtype == dtype ? base : dn_import_widen(node, base);
    else if (dn_dtype_is_float(exponent_dtype))
        base = dn_import_cast(node, base, DUNNAGE_FLOAT64);
    else if (dunnage_dtype_bits(exponent_dtype) > dunnage_dtype_bits(dtype))
        base = dn_import_cast(node, base, DUNNAGE_INT64);
    dunnage_tensor *power = dn_import_binary(
        node, DUNNAGE_POW, base, dn_import_cast(node, exponent, dn_import_type_of(base).dtype));
    if (dn_dtype_is_float(dtype) && may_round(node, exponent_dtype, dtype))
        power = restore_sign(node, power, base, exponent);
    return dn_import_cast(node, power, dtype);
}

/* Joins all the inputs by the op's function. */
static dunnage_tensor *join_inputs(dn_import *node, bool wide)
{
    dunnage_tensor *result = dn_import_input(node, 0);
    result = wide ? dn_import_widen(node, result) : result;
    for (uint32_t i = 1; i < node->source->input_count && dn_import_expect_alike(node, i); i++) {
        dunnage_tensor *x = dn_import_input(node, i);
        result = dn_import_binary(node, (dunnage_binary)node->variant, result,
                                  wide ? dn_import_widen(node, x) : x);
    }
    return result;
}

static dunnage_tensor *import_extreme(dn_import *node)
{
    return join_inputs(node, false);
}

static dunnage_tensor *import_sum(dn_import *node)
{
    dunnage_tensor *sum = join_inputs(node, node->source->input_count > 2);
    return dn_import_cast(node, sum, dn_import_type_of(dn_import_input(node, 0)).dtype);
}

static dunnage_tensor *import_mean(dn_import *node)
{
    dunnage_tensor *mean = dn_import_with_number(node, DUNNAGE_DIVIDE, join_inputs(node, true),
                                                 node->source->input_count);
    return dn_import_cast(node, mean, dn_import_type_of(dn_import_input(node, 0)).dtype);
}

/* Before opset 11 the bounds are attributes, which default to the largest float32. */
static dunnage_tensor *apply_bound(dn_import *node, dunnage_binary function, dunnage_tensor *x,
                                   const char *name, uint32_t index)
{
    if (dn_import_has_input(node, index))
        return dn_import_binary(node, function, x, dn_import_input(node, index));
    const float widest = function == DUNNAGE_MAX ? -FLT_MAX : FLT_MAX;
    const float bound = dn_import_float(node, name, node->opset < 11 ? widest : NAN);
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

/* A function that is no op of ONNX's has an empty name, which no node matches. */
#define FUNCTION(number, NAME, name, onnx, arity, ...)                                             \
    {onnx, (arity) == 1 ? import_unary : import_binary, .variant = DUNNAGE_##NAME},

const dn_onnx_op dn_onnx_elementwise_ops[] = {
    DN_EACH_FUNCTION(FUNCTION) /* The rest need more than one call. */
    {"Mod", .import = import_mod},
    {"BitShift", .import = import_bit_shift},
    {"Pow", .import = import_pow},
    {"LessOrEqual", import_or_equal, .variant = DUNNAGE_LESS},
    {"GreaterOrEqual", import_or_equal, .variant = DUNNAGE_GREATER},
    {"Xor", import_xor, .variant = DUNNAGE_EQUAL},
    {"Min", import_extreme, .variant = DUNNAGE_MIN},
    {"Max", import_extreme, .variant = DUNNAGE_MAX},
    {"Sum", import_sum, .variant = DUNNAGE_ADD},
    {"Mean", import_mean, .variant = DUNNAGE_ADD},
    {"Clip", .import = import_clip},
    {"Where", .import = import_where},
    {"IsNaN", .import = import_is_nan},
    {"Reciprocal", .import = import_reciprocal},
    {"LeakyRelu", .import = import_leaky_relu},
    {"HardSigmoid", .import = import_hard_sigmoid},
    {"Gelu", .import = import_gelu},
    {0},
};
