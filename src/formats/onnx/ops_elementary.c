/* The elementary functions that no kernel has. Each formula neither cancels nor overflows where the
 * function does not, and gives C's zeros, infinities and NaN. */
#include "formats/onnx/formulas.h"

#include <math.h>

/* From here on, x² ± 1 is x² in any type. */
#define LARGE 0x1p27

static dunnage_tensor *square_root(dn_import *node, dunnage_tensor *x)
{
    return dn_import_unary(node, DUNNAGE_SQRT, x);
}

/* `x` itself where 1 + x is 1, so that −0 and denormals are kept. */
static dunnage_tensor *unless_tiny(dn_import *node, dunnage_tensor *x, dunnage_tensor *y)
{
    return dn_import_where(node, DN_APPLY(node, DN_APPLY(node, x, ADD, 1), EQUAL, 1), x, y);
}

static dunnage_tensor *import_log1p(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0);
    return dn_import_narrow(node, unless_tiny(node, x, dn_import_log1p(node, x)));
}

/* (eˣ + 1) tanh(x / 2) */
static dunnage_tensor *import_expm1(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0);
    dunnage_tensor *ratio = dn_import_unary(node, DUNNAGE_TANH, DN_APPLY(node, x, MULTIPLY, 0.5));
    dunnage_tensor *sum = DN_APPLY(node, dn_import_unary(node, DUNNAGE_EXP, x), ADD, 1);
    return dn_import_narrow(node, unless_tiny(node, x, DN_APPLY(node, sum, MULTIPLY, ratio)));
}

static dunnage_tensor *import_tan(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0);
    dunnage_tensor *cosine = dn_import_unary(node, DUNNAGE_COS, x);
    return dn_import_narrow(node,
                            DN_APPLY(node, dn_import_unary(node, DUNNAGE_SIN, x), DIVIDE, cosine));
}

/* atan(x / √((1 + x)(1 − x))) */
static dunnage_tensor *import_asin(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0), *below = dn_import_subtract_from(node, 1, x);
    dunnage_tensor *y = DN_APPLY(node, DN_APPLY(node, x, ADD, 1), MULTIPLY, below);
    y = DN_APPLY(node, x, DIVIDE, square_root(node, y));
    return dn_import_narrow(node, dn_import_unary(node, DUNNAGE_ATAN, y));
}

/* 2 atan √((1 − x) / (1 + x)) */
static dunnage_tensor *import_acos(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0), *above = DN_APPLY(node, x, ADD, 1);
    dunnage_tensor *y = DN_APPLY(node, dn_import_subtract_from(node, 1, x), DIVIDE, above);
    y = dn_import_unary(node, DUNNAGE_ATAN, square_root(node, y));
    return dn_import_narrow(node, DN_APPLY(node, y, MULTIPLY, 2));
}

/* From the root of eˣ, since eˣ overflows before its half does. */
static dunnage_tensor *cosh_of(dn_import *node, dunnage_tensor *x)
{
    dunnage_tensor *root = dn_import_unary(node, DUNNAGE_EXP, DN_APPLY(node, x, MULTIPLY, 0.5));
    dunnage_tensor *half = dn_import_number_like(node, x, 0.5);
    dunnage_tensor *falling = DN_APPLY(node, DN_APPLY(node, half, DIVIDE, root), DIVIDE, root);
    dunnage_tensor *rising = DN_APPLY(node, DN_APPLY(node, root, MULTIPLY, half), MULTIPLY, root);
    return DN_APPLY(node, rising, ADD, falling);
}

static dunnage_tensor *import_cosh(dn_import *node)
{
    return dn_import_narrow(node, cosh_of(node, dn_import_wide_input(node, 0)));
}

static dunnage_tensor *import_sinh(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0), *cosh = cosh_of(node, x);
    return dn_import_narrow(node,
                            DN_APPLY(node, dn_import_unary(node, DUNNAGE_TANH, x), MULTIPLY, cosh));
}

/* log(1 + excess), where 1 + excess is x + √(x² ± 1). That is 2x for a large x. */
static dunnage_tensor *area(dn_import *node, dunnage_tensor *x, dunnage_tensor *excess)
{
    dunnage_tensor *far = DN_APPLY(node, dn_import_unary(node, DUNNAGE_LOG, x), ADD, M_LN2);
    return dn_import_where(node, DN_APPLY(node, x, GREATER, LARGE), far,
                           dn_import_log1p(node, excess));
}

/* √(x² + 1) − 1 is x² / (√(x² + 1) + 1). */
static dunnage_tensor *import_asinh(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0), *size = dn_import_abs(node, x);
    dunnage_tensor *square = DN_APPLY(node, x, MULTIPLY, x);
    dunnage_tensor *y = DN_APPLY(node, square_root(node, DN_APPLY(node, square, ADD, 1)), ADD, 1);
    y = area(node, size, DN_APPLY(node, DN_APPLY(node, square, DIVIDE, y), ADD, size));
    y = dn_import_where(node, DN_APPLY(node, x, LESS, 0), dn_import_unary(node, DUNNAGE_NEGATE, y),
                        y);
    return dn_import_narrow(node, unless_tiny(node, x, y));
}

static dunnage_tensor *import_acosh(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0), *below = DN_APPLY(node, x, SUBTRACT, 1);
    dunnage_tensor *y = square_root(node, DN_APPLY(node, x, ADD, 1));
    y = DN_APPLY(node, square_root(node, below), MULTIPLY, y);
    return dn_import_narrow(node, area(node, x, DN_APPLY(node, y, ADD, below)));
}

static dunnage_tensor *import_atanh(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0);
    dunnage_tensor *y = dn_import_log1p(node, dn_import_unary(node, DUNNAGE_NEGATE, x));
    y = DN_APPLY(node, DN_APPLY(node, dn_import_log1p(node, x), SUBTRACT, y), MULTIPLY, 0.5);
    return dn_import_narrow(node, unless_tiny(node, x, y));
}

const dn_onnx_op dn_onnx_elementary_ops[] = {
    {"Log1p", .import = import_log1p},
    {"Expm1", .import = import_expm1},
    {"Tan", .import = import_tan},
    {"Asin", .import = import_asin},
    {"Acos", .import = import_acos},
    {"Sinh", .import = import_sinh},
    {"Cosh", .import = import_cosh},
    {"Asinh", .import = import_asinh},
    {"Acosh", .import = import_acosh},
    {"Atanh", .import = import_atanh},
    {0},
};
