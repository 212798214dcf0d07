/* LogSoftmax and Hardmax, and the losses that are made from logarithms of probabilities. */
#include "formats/onnx/formulas.h"

/* One largest term, which is 1, is left out of the sum, so that a class that is nearly certain
 * keeps the digits of its logarithm. Those that equal it are counted apart. */
static dunnage_tensor *log_softmax(dn_import *node, dunnage_tensor *x, int axis)
{
    if (dn_import_type_of(x).shape[axis] == 0)
        return x;
    dunnage_tensor *largest = dn_import_reduce_axis(node, DUNNAGE_REDUCE_MAX, x, axis);
    dunnage_tensor *terms =
        dn_import_unary(node, DUNNAGE_EXP, DN_APPLY(node, x, SUBTRACT, largest));
    dunnage_tensor *is_largest = DN_APPLY(node, x, EQUAL, largest);
    dunnage_tensor *smaller = dn_import_reduce_axis(
        node, DUNNAGE_REDUCE_SUM, dn_import_replace(node, is_largest, 0, terms), axis);
    dunnage_tensor *equal =
        dn_import_reduce_axis(node, DUNNAGE_REDUCE_SUM,
                              dn_import_cast(node, is_largest, dn_import_type_of(x).dtype), axis);
    dunnage_tensor *rest = DN_APPLY(node, DN_APPLY(node, equal, SUBTRACT, 1), ADD, smaller);
    return DN_APPLY(node, DN_APPLY(node, x, SUBTRACT, largest), SUBTRACT,
                    dn_import_log1p(node, rest));
}

static dunnage_tensor *hardmax(dn_import *node, dunnage_tensor *x, int axis)
{
    const dn_import_type type = dn_import_type_of(x);
    if (type.shape[axis] == 0)
        return x;
    dunnage_tensor *places = DN_OP(node, dunnage_op_argmax, x, axis, NULL);
    const dn_import_type rows = dn_import_type_of(places);
    dunnage_tensor *ones = DN_VIEW(node, dunnage_tensor_broadcast,
                                   dn_import_number_like(node, x, 1), rows.rank, rows.shape);
    return DN_OP(node, dunnage_op_scatter_elements,
                 dn_import_zeros(node, type.dtype, type.rank, type.shape), places, ones, axis,
                 DUNNAGE_OPTIONS(dunnage_index_options, .mode = DUNNAGE_INDEX_CLAMP));
}

enum { LOG_SOFTMAX, HARDMAX };

/* Before opset 13, the axes from `axis` on count as one. */
static dunnage_tensor *import_rows(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0);
    const dn_import_type type = dn_import_type_of(x);
    const bool merges = node->opset < 13;
    int axis = dn_import_axis(node, dn_import_int(node, "axis", merges ? 1 : -1), type.rank);
    if (merges) {
        x = DN_RESHAPE(node, x, dn_import_product(&type, 0, axis),
                       dn_import_product(&type, axis, type.rank));
        axis = 1;
    }
    x = node->variant == HARDMAX ? hardmax(node, x, axis) : log_softmax(node, x, axis);
    return DN_OP(node, dunnage_op_reshape, dn_import_narrow(node, x), type.rank, type.shape);
}

/* Where a target is `ignore_index`; NULL if there is no such attribute. */
static dunnage_tensor *find_ignored(dn_import *node, dunnage_tensor *targets)
{
    if (!dn_import_has_attribute(node, "ignore_index"))
        return NULL;
    const int64_t index = dn_import_int(node, "ignore_index", 0);
    return DN_APPLY(node, dn_import_cast(node, targets, DUNNAGE_INT64), EQUAL,
                    dn_import_scalar(node, DUNNAGE_INT64, dunnage_integer(index)));
}

/* `logarithms` is [samples, classes, ...]. */
static dunnage_tensor *negative_log_likelihood(dn_import *node, dunnage_tensor *logarithms)
{
    enum { MEAN, SUM, NONE };
    static const char *const reductions[] = {[MEAN] = "mean", [SUM] = "sum", [NONE] = "none", NULL};
    const int reduction = dn_import_choice(node, "reduction", reductions);
    const dn_import_type type = dn_import_type_of(logarithms);
    dn_import_type each =
        dn_import_type_of(dn_import_move_axis(node, logarithms, 1, type.rank - 1));
    dunnage_tensor *targets = dn_import_input(node, 1);
    if (!dn_import_expect_shape(node, targets, "the target", --each.rank, each.shape))
        return NULL;

    dunnage_tensor *ignored = find_ignored(node, targets);
    targets = ignored ? dn_import_replace(node, ignored, 0, targets) : targets;
    dunnage_tensor *losses = DN_OP(node, dunnage_op_gather_elements, logarithms,
                                   dn_import_add_axis(node, targets, 1), 1, NULL);
    losses =
        dn_import_unary(node, DUNNAGE_NEGATE, DN_VIEW(node, dunnage_tensor_select, losses, 1, 0));
    dunnage_tensor *weights =
        DN_VIEW(node, dunnage_tensor_broadcast, dn_import_number_like(node, losses, 1), each.rank,
                each.shape);
    if (dn_import_has_input(node, 2)) {
        weights = dn_import_wide_input(node, 2);
        dn_import_expect_shape(node, weights, "the weight", 1, &type.shape[1]);
        weights = DN_OP(node, dunnage_op_gather, weights, targets, 0, NULL);
        losses = DN_APPLY(node, losses, MULTIPLY, weights);
    }
    if (ignored) {
        weights = dn_import_replace(node, ignored, 0, weights);
        losses = dn_import_replace(node, ignored, 0, losses);
    }
    if (reduction == NONE)
        return dn_import_narrow(node, losses);

    dunnage_tensor *loss = dn_import_reduce_from(node, DUNNAGE_REDUCE_SUM, losses, 0);
    if (reduction == MEAN)
        loss = DN_APPLY(node, loss, DIVIDE,
                        dn_import_reduce_from(node, DUNNAGE_REDUCE_SUM, weights, 0));
    return DN_OP(node, dunnage_op_reshape, dn_import_narrow(node, loss), 0, NULL);
}

enum { OF_LOGARITHMS, OF_SCORES };

static dunnage_tensor *import_loss(dn_import *node)
{
    dunnage_tensor *x = dn_import_wide_input(node, 0);
    if (!DN_EXPECT(node, dn_import_type_of(x).rank >= 2, "the input has no axis of classes"))
        return NULL;
    if (node->variant == OF_SCORES) {
        x = log_softmax(node, x, 1);
        dn_import_set_output(node, 1, dn_import_narrow(node, x));
    }
    return negative_log_likelihood(node, x);
}

const dn_onnx_op dn_onnx_probability_ops[] = {
    {"LogSoftmax", import_rows, .variant = LOG_SOFTMAX},
    {"Hardmax", import_rows, .variant = HARDMAX},
    {"NegativeLogLikelihoodLoss", import_loss, .variant = OF_LOGARITHMS},
    {"SoftmaxCrossEntropyLoss", import_loss, .variant = OF_SCORES},
    {0},
};
