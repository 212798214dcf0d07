/* Functions of one element that no kernel has, written with those that it does. */
#include "formats/onnx/formulas.h"

#include <math.h>

static dunnage_tensor *import_abs(dn_import *node)
{
    return dn_import_abs(node, dn_import_input(node, 0));
}

/* `then` where x compares so with the bound, and else `otherwise`. */
static dunnage_tensor *choose(dn_import *node, dunnage_tensor *x, dunnage_binary comparison,
                              double bound, dunnage_tensor *then, dunnage_tensor *otherwise)
{
    dunnage_tensor *holds = dn_import_with_number(node, comparison, x, bound);
    return DN_OP(node, dunnage_op_where, holds, then, otherwise);
}

static dunnage_tensor *import_sign(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    dunnage_tensor *y = choose(node, x, DUNNAGE_LESS, 0, dn_import_number_like(node, x, -1), x);
    return choose(node, x, DUNNAGE_GREATER, 0, dn_import_number_like(node, x, 1), y);
}

static dunnage_tensor *import_is_inf(dn_import *node)
{
    dunnage_tensor *x = dn_import_widen(node, dn_import_input(node, 0));
    const double positive = dn_import_int(node, "detect_positive", 1) ? INFINITY : NAN;
    const double negative = dn_import_int(node, "detect_negative", 1) ? -INFINITY : NAN;
    dunnage_tensor *above = dn_import_with_number(node, DUNNAGE_EQUAL, x, positive);
    dunnage_tensor *below = dn_import_with_number(node, DUNNAGE_EQUAL, x, negative);
    return dn_import_binary(node, DUNNAGE_OR, above, below);
}

/* ---- Rounding ---- */

/* Exact, with x's sign. Infinities, like all large floats, leave 0. */
static dunnage_tensor *remainder_of(dn_import *node, dunnage_tensor *x, double divisor)
{
    const double even = dn_import_type_of(x).dtype == DUNNAGE_FLOAT64 ? 0x1p53 : 0x1p24;
    x = dn_import_with_number(node, DUNNAGE_MIN, x, even);
    x = dn_import_with_number(node, DUNNAGE_MAX, x, -even);
    return dn_import_with_number(node, DUNNAGE_FMOD, x, divisor);
}

enum { DOWN = -1, UP = 1 };

static dunnage_tensor *import_floor_or_ceil(dn_import *node)
{
    dunnage_tensor *given = dn_import_input(node, 0), *x = dn_import_widen(node, given);
    dunnage_tensor *fraction = remainder_of(node, x, 1);
    dunnage_tensor *whole = dn_import_binary(node, DUNNAGE_SUBTRACT, x, fraction);
    dunnage_tensor *next = dn_import_with_number(node, DUNNAGE_ADD, whole, node->variant);
    x = choose(node, fraction, node->variant == UP ? DUNNAGE_GREATER : DUNNAGE_LESS, 0, next,
               whole);
    return dn_import_cast(node, x, dn_import_type_of(given).dtype);
}

/* From the even number towards zero, by up to 2. So halves go to even. */
static dunnage_tensor *import_round(dn_import *node)
{
    dunnage_tensor *given = dn_import_input(node, 0), *x = dn_import_widen(node, given);
    dunnage_tensor *rest = remainder_of(node, x, 2), *size = dn_import_abs(node, rest);
    dunnage_tensor *step = dn_import_number_like(node, x, 0);
    step = choose(node, size, DUNNAGE_GREATER, 0.5, dn_import_number_like(node, x, 1), step);
    step = choose(node, size, DUNNAGE_LESS, 1.5, step, dn_import_number_like(node, x, 2));
    step = choose(node, x, DUNNAGE_LESS, 0, dn_import_unary(node, DUNNAGE_NEGATE, step), step);
    x = dn_import_binary(node, DUNNAGE_SUBTRACT, x, rest);
    x = dn_import_binary(node, DUNNAGE_ADD, x, step);
    return dn_import_cast(node, x, dn_import_type_of(given).dtype);
}

/* ---- Activations ---- */

/* Before opset 7, a list of slopes is one for each channel. */
static dunnage_tensor *import_prelu(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0), *slope = dn_import_input(node, 1);
    const dn_import_type type = dn_import_type_of(x);
    if (node->opset < 7 && dn_import_type_of(slope).rank == 1)
        slope = dn_import_along(node, slope, 1, type.rank);
    slope = DN_VIEW(node, dunnage_tensor_broadcast, slope, type.rank, type.shape);
    return dn_import_binary(node, DUNNAGE_PRELU, x, slope);
}

/* gain × (x above zero, and else alpha × (exp(x / width) − 1)) */
static dunnage_tensor *exponential_unit(dn_import *node, float alpha, float width, float gain)
{
    dunnage_tensor *given = dn_import_input(node, 0), *x = dn_import_widen(node, given);
    dunnage_tensor *y = width == 1 ? x : dn_import_with_number(node, DUNNAGE_DIVIDE, x, width);
    y = dn_import_with_number(node, DUNNAGE_SUBTRACT, dn_import_unary(node, DUNNAGE_EXP, y), 1);
    y = dn_import_with_number(node, DUNNAGE_MULTIPLY, y, alpha);
    y = choose(node, x, DUNNAGE_LESS, 0, y, x);
    y = gain == 1 ? y : dn_import_with_number(node, DUNNAGE_MULTIPLY, y, gain);
    return dn_import_cast(node, y, dn_import_type_of(given).dtype);
}

static dunnage_tensor *import_elu(dn_import *node)
{
    return exponential_unit(node, dn_import_float(node, "alpha", 1), 1, 1);
}

static dunnage_tensor *import_celu(dn_import *node)
{
    const float alpha = dn_import_float(node, "alpha", 1);
    return exponential_unit(node, alpha, alpha, 1);
}

static dunnage_tensor *import_selu(dn_import *node)
{
    const float alpha = dn_import_float(node, "alpha", 1.67326319F);
    return exponential_unit(node, alpha, 1, dn_import_float(node, "gamma", 1.05070102F));
}

static dunnage_tensor *import_softsign(dn_import *node)
{
    dunnage_tensor *given = dn_import_input(node, 0), *x = dn_import_widen(node, given);
    dunnage_tensor *size =
        dn_import_binary(node, DUNNAGE_MAX, dn_import_unary(node, DUNNAGE_NEGATE, x), x);
    x = dn_import_binary(node, DUNNAGE_DIVIDE, x,
                         dn_import_with_number(node, DUNNAGE_ADD, size, 1));
    return dn_import_cast(node, x, dn_import_type_of(given).dtype);
}

/* ONNX Runtime's QuickGelu differs only in the default. */
static dunnage_tensor *swish(dn_import *node, dunnage_tensor *x)
{
    const float alpha = dn_import_float(node, "alpha", node->source->op->domain ? 1.702F : 1);
    if (alpha == 1)
        return dn_import_unary(node, DUNNAGE_SILU, x);
    dunnage_tensor *y = dn_import_with_number(node, DUNNAGE_MULTIPLY, x, alpha);
    return dn_import_binary(node, DUNNAGE_MULTIPLY, dn_import_unary(node, DUNNAGE_SIGMOID, y), x);
}

static dunnage_tensor *import_swish(dn_import *node)
{
    return dn_import_narrow(node, swish(node, dn_import_wide_input(node, 0)));
}

static dunnage_tensor *open_gate(dn_import *node, dunnage_tensor *gate)
{
    const dn_import_type type = dn_import_type_of(gate);
    dunnage_tensor *x = dn_import_wide_input(node, 1);
    dn_import_expect_alike(node, 1);
    dn_import_expect_shape(node, x, "B", type.rank, type.shape);
    return dn_import_narrow(node, DN_APPLY(node, gate, MULTIPLY, x));
}

static dunnage_tensor *import_swiglu(dn_import *node)
{
    return open_gate(node, swish(node, dn_import_wide_input(node, 0)));
}

static dunnage_tensor *import_geglu(dn_import *node)
{
    static const char *const approximations[] = {"none", "tanh", NULL};
    const bool approximate = dn_import_choice(node, "approximate", approximations);
    return open_gate(node, dn_import_unary(node, approximate ? DUNNAGE_GELU_TANH : DUNNAGE_GELU,
                                           dn_import_wide_input(node, 0)));
}

/* From 40 on it is x, in any type; below, it is above x. */
static dunnage_tensor *import_softplus(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0);
    dunnage_tensor *y = dn_import_unary(node, DUNNAGE_EXP, DN_APPLY(node, x, MIN, 40));
    return dn_import_narrow(node, DN_APPLY(node, dn_import_log1p(node, y), MAX, x));
}

/* x tanh(softplus(x)), which is x / (1 + 2 / (eˣ (eˣ + 2))). */
static dunnage_tensor *import_mish(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0);
    dunnage_tensor *power = dn_import_unary(node, DUNNAGE_EXP, x);
    dunnage_tensor *y = DN_APPLY(node, DN_APPLY(node, power, ADD, 2), MULTIPLY, power);
    y = DN_APPLY(node, DN_APPLY(node, dn_import_number_like(node, x, 2), DIVIDE, y), ADD, 1);
    return dn_import_narrow(node, DN_APPLY(node, x, DIVIDE, y));
}

static dunnage_tensor *import_thresholded_relu(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0);
    return dn_import_narrow(node,
                            choose(node, x, DUNNAGE_GREATER, dn_import_float(node, "alpha", 1), x,
                                   dn_import_number_like(node, x, 0)));
}

/* The attributes are floats, also for integers. */
static dunnage_tensor *import_shrink(dn_import *node)
{
    dunnage_tensor *x = dn_import_widen(node, dn_import_input(node, 0));
    const dunnage_dtype dtype = dn_import_type_of(x).dtype;
    if (!dn_dtype_is_float(dtype))
        x = dn_import_cast(node, x,
                           dunnage_dtype_bits(dtype) < 32 ? DUNNAGE_FLOAT32 : DUNNAGE_FLOAT64);
    const float bias = dn_import_float(node, "bias", 0),
                bound = dn_import_float(node, "lambd", 0.5F);
    dunnage_tensor *y = choose(node, x, DUNNAGE_GREATER, bound, DN_APPLY(node, x, SUBTRACT, bias),
                               dn_import_number_like(node, x, 0));
    return dn_import_narrow(node,
                            choose(node, x, DUNNAGE_LESS, -bound, DN_APPLY(node, x, ADD, bias), y));
}

const dn_onnx_op dn_onnx_activation_ops[] = {
    {"Abs", .import = import_abs},
    {"Sign", .import = import_sign},
    {"IsInf", .import = import_is_inf},
    {"Floor", import_floor_or_ceil, .variant = DOWN},
    {"Ceil", import_floor_or_ceil, .variant = UP},
    {"Round", .import = import_round},
    {"PRelu", .import = import_prelu},
    {"Elu", .import = import_elu},
    {"Celu", .import = import_celu},
    {"Selu", .import = import_selu},
    {"Softsign", .import = import_softsign},
    {"Swish", .import = import_swish},
    {"QuickGelu", import_swish, .domain = DN_MICROSOFT},
    {"SwiGLU", .import = import_swiglu},
    {"GeGLU", .import = import_geglu},
    {"Softplus", .import = import_softplus},
    {"Mish", .import = import_mish},
    {"ThresholdedRelu", .import = import_thresholded_relu},
    {"Shrink", .import = import_shrink},
    {0},
};
