/* Running products and running sums of exponentials, which no kernel has. */
#include "formats/onnx/formulas.h"

#include <math.h>

typedef struct running_join {
    dunnage_tensor *(*join)(dn_import *node, dunnage_tensor *a, dunnage_tensor *b);
    double neutral;
} running_join;

/* Moves the elements along an axis, and the neutral one in behind them. */
static dunnage_tensor *shift(dn_import *node, const running_join *by, dunnage_tensor *x, int axis,
                             int64_t distance)
{
    int64_t before[DN_MAX_RANK] = {0}, after[DN_MAX_RANK] = {0};
    before[axis] = distance;
    after[axis] = -distance;
    return DN_OP(node, dunnage_op_pad, x, before, after,
                 DUNNAGE_OPTIONS(dunnage_pad_options, .value = dunnage_real(by->neutral)));
}

/* Each round doubles the number of elements that a result holds. */
static dunnage_tensor *accumulate(dn_import *node, const running_join *by, dunnage_tensor *x,
                                  int axis, int64_t direction)
{
    const int64_t extent = dn_import_type_of(x).shape[axis];
    for (int64_t distance = 1; distance < extent; distance *= 2)
        x = by->join(node, shift(node, by, x, axis, direction * distance), x);
    return dn_import_narrow(node, x);
}

static dunnage_tensor *multiply(dn_import *node, dunnage_tensor *a, dunnage_tensor *b)
{
    return DN_APPLY(node, a, MULTIPLY, b);
}

static dunnage_tensor *import_cumulative_product(dn_import *node)
{
    static const running_join product = {multiply, 1};
    dunnage_tensor *x = dn_import_widen(node, dn_import_input(node, 0));
    const dn_import_type type = dn_import_type_of(x);
    const int axis = dn_import_axis(node, dn_import_scalar_input(node, 1).integer, type.rank);
    const int64_t direction = dn_import_int(node, "reverse", 0) ? -1 : 1;
    if (dn_import_int(node, "exclusive", 0) && type.shape[axis] > 0)
        x = shift(node, &product, x, axis, direction);
    return accumulate(node, &product, x, axis, direction);
}

/* log(eᵃ + eᵇ). Two like infinities would have no difference, so one is made finite. */
static dunnage_tensor *add_exponentials(dn_import *node, dunnage_tensor *a, dunnage_tensor *b)
{
    dunnage_tensor *larger = DN_APPLY(node, a, MAX, b), *finite = dn_import_finite(node, larger);
    dunnage_tensor *gap = DN_APPLY(node, DN_APPLY(node, a, MIN, b), SUBTRACT, finite);
    return DN_APPLY(node, dn_import_log1p(node, dn_import_unary(node, DUNNAGE_EXP, gap)), ADD,
                    larger);
}

static dunnage_tensor *import_log_cumulative_sum_exp(dn_import *node)
{
    static const running_join sum = {add_exponentials, -INFINITY};
    dunnage_tensor *x = dn_import_wide_input(node, 0);
    const int axis =
        dn_import_axis(node, dn_import_int(node, "axis", 0), dn_import_type_of(x).rank);
    return accumulate(node, &sum, x, axis, 1);
}

const dn_onnx_op dn_onnx_running_ops[] = {
    {"CumProd", import_cumulative_product, .host_operands = DN_OPERAND(1)},
    {"LogCumSumExp", .import = import_log_cumulative_sum_exp},
    {0},
};
