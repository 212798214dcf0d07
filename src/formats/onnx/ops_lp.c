/* The ops that take a norm: the Lp family, and MeanVarianceNormalization. */
#include "formats/onnx/formulas.h"
#include "formats/onnx/window.h"

#include <float.h>
#include <inttypes.h>

static double read_order(dn_import *node)
{
    const int64_t p = dn_import_int(node, "p", 2);
    return DN_EXPECT(node, p > 0, "p is %" PRId64 "; expected 1 or more", p) ? (double)p : 1;
}

/* |x|ᵖ */
static dunnage_tensor *power_of(dn_import *node, dunnage_tensor *x, double p)
{
    if (p == 2)
        return DN_APPLY(node, x, MULTIPLY, x);
    return p == 1 ? dn_import_abs(node, x) : DN_APPLY(node, dn_import_abs(node, x), POW, p);
}

static dunnage_tensor *root_of(dn_import *node, dunnage_tensor *x, double p)
{
    if (p == 2)
        return dn_import_unary(node, DUNNAGE_SQRT, x);
    return p == 1 ? x : DN_APPLY(node, x, POW, 1 / p);
}

/* The norms along an axis, as multiples of `*unit`. That is a row's largest magnitude, so that the
 * powers neither overflow nor vanish. */
static dunnage_tensor *scaled_norms(dn_import *node, dunnage_tensor *x, int axis,
                                    dunnage_tensor **unit)
{
    const double p = read_order(node);
    const double least = dn_import_type_of(x).dtype == DUNNAGE_FLOAT64 ? DBL_MIN : FLT_MIN;
    dunnage_tensor *sizes = DN_APPLY(node, dn_import_unary(node, DUNNAGE_NEGATE, x), MAX, x);
    dunnage_tensor *largest = dn_import_reduce_axis(node, DUNNAGE_REDUCE_MAX, sizes, axis);
    *unit = dn_import_finite(node, DN_APPLY(node, largest, MAX, least));
    dunnage_tensor *powers = power_of(node, DN_APPLY(node, sizes, DIVIDE, *unit), p);
    return root_of(node, dn_import_reduce_axis(node, DUNNAGE_REDUCE_SUM, powers, axis), p);
}

static dunnage_tensor *import_lp_normalization(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0), *unit;
    const int axis =
        dn_import_axis(node, dn_import_int(node, "axis", -1), dn_import_type_of(x).rank);
    /* A row of zeros stays so. */
    dunnage_tensor *norms = DN_APPLY(node, scaled_norms(node, x, axis, &unit), MAX, FLT_MIN);
    return dn_import_narrow(node, DN_APPLY(node, DN_APPLY(node, x, DIVIDE, unit), DIVIDE, norms));
}

static dunnage_tensor *import_global_lp_pool(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0), *unit;
    const dn_import_type type = dn_import_type_of(x);
    if (!DN_EXPECT(node, type.rank >= 2, "the input has no channel axis"))
        return NULL;
    x = DN_RESHAPE(node, x, type.shape[0], type.shape[1], dn_import_product(&type, 2, type.rank));
    x = scaled_norms(node, x, 2, &unit);
    x = DN_VIEW(node, dunnage_tensor_select, DN_APPLY(node, x, MULTIPLY, unit), 2, 0);
    return dn_import_along(node, dn_import_narrow(node, x), 1, type.rank);
}

static dunnage_tensor *import_lp_pool(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0);
    const double p = read_order(node);
    dn_import_window window;
    if (!dn_import_read_window(node, x, NULL, &window))
        return NULL;
    x = DN_OP(node, dunnage_op_pool, DUNNAGE_REDUCE_SUM, power_of(node, x, p), window.extents,
              &window.options);
    return dn_import_narrow(node, root_of(node, x, p));
}

static dunnage_tensor *mean_over(dn_import *node, dunnage_tensor *x, dn_integers axes)
{
    return axes.count
               ? DN_OP(node, dunnage_op_reduce, DUNNAGE_REDUCE_MEAN, x, axes.count, axes.items)
               : dn_import_reduce_from(node, DUNNAGE_REDUCE_MEAN, x, 0);
}

static dunnage_tensor *import_mean_variance_normalization(dn_import *node)
{
    int64_t all_but_channels[] = {0, 2, 3};
    dn_integers axes = dn_import_integers(node, "axes", DN_NO_INPUT);
    axes = axes.items ? axes : (dn_integers){DN_COUNT_OF(all_but_channels), all_but_channels};
    dunnage_tensor *x = dn_import_wide_input(node, 0);
    x = DN_APPLY(node, x, SUBTRACT, mean_over(node, x, axes));
    dunnage_tensor *spread = root_of(node, mean_over(node, power_of(node, x, 2), axes), 2);
    spread = DN_APPLY(node, spread, ADD, dn_import_float(node, "epsilon", 1e-9F));
    return dn_import_narrow(node, DN_APPLY(node, x, DIVIDE, spread));
}

const dn_onnx_op dn_onnx_lp_ops[] = {
    {"LpNormalization", .import = import_lp_normalization},
    {"GlobalLpPool", .import = import_global_lp_pool},
    {"LpPool", .import = import_lp_pool},
    {"MeanVarianceNormalization", .import = import_mean_variance_normalization},
    {0},
};
