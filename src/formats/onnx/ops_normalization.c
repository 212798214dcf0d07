/* Softmax and the normalizations. */
#include "formats/onnx/formulas.h"
#include "formats/onnx/match.h"
#include "formats/onnx/normalization.h"

#include <inttypes.h>

/* The kernel computes in float32, so float64 is spelled out. */
static dunnage_tensor *softmax(dn_import *node, dunnage_tensor *x, int axis)
{
    if (dn_import_type_of(x).dtype != DUNNAGE_FLOAT64)
        return DN_OP(node, dunnage_op_softmax, x, axis);
    dunnage_tensor *largest = dn_import_reduce_axis(node, DUNNAGE_REDUCE_MAX, x, axis);
    x = dn_import_binary(node, DUNNAGE_SUBTRACT, x, largest);
    x = DN_OP(node, dunnage_op_unary, DUNNAGE_EXP, x, NULL);
    dunnage_tensor *sum = dn_import_reduce_axis(node, DUNNAGE_REDUCE_SUM, x, axis);
    return dn_import_binary(node, DUNNAGE_DIVIDE, x, sum);
}

/* Before opset 13, the axes from `axis` on count as one. */
static dunnage_tensor *import_softmax(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dn_import_type type = dn_import_type_of(x);
    const bool merges = node->opset < 13;
    const int axis = dn_import_axis(node, dn_import_int(node, "axis", merges ? 1 : -1), type.rank);
    if (!merges || dn_import_product(&type, axis + 1, type.rank) == 1)
        return softmax(node, x, axis);
    const int64_t rows[] = {dn_import_product(&type, 0, axis),
                            dn_import_product(&type, axis, type.rank)};
    x = softmax(node, DN_OP(node, dunnage_op_reshape, x, 2, rows), 1);
    return DN_OP(node, dunnage_op_reshape, x, type.rank, type.shape);
}

/* Of each channel in the batch itself. The output `index` is the running one, moved towards it. */
static dunnage_tensor *batch_statistic(dn_import *node, dunnage_reduction reduction,
                                       dunnage_tensor *x, dunnage_tensor *running, uint32_t index)
{
    x = dn_import_move_axis(node, dn_import_widen(node, x), 1, 0);
    dunnage_tensor *own = DN_RESHAPE(node, dn_import_reduce_from(node, reduction, x, 1), -1);
    const double momentum = dn_import_float(node, "momentum", 0.9F);
    dunnage_tensor *next = DN_APPLY(node, dn_import_widen(node, running), MULTIPLY, momentum);
    next = DN_APPLY(node, next, ADD, DN_APPLY(node, own, MULTIPLY, 1 - momentum));
    dn_import_set_output(node, index, dn_import_cast(node, next, dn_import_type_of(running).dtype));
    return own;
}

static void check_batch_norm(dn_import *node)
{
    if (dn_import_wants_output(node, 3) || dn_import_wants_output(node, 4))
        dn_import_refuse(node, "saving statistics for a gradient");
}

/* Before opset 14, a node with more than one output is in training mode. */
static dunnage_tensor *import_batch_norm(dn_import *node)
{
    bool training = dn_import_int(node, "training_mode", 0);
    for (uint32_t i = 1; i < node->source->output_count; i++)
        training |= dn_import_wants_output(node, i);

    dunnage_tensor *x = dn_import_input(node, 0), *parameters[4];
    const dn_import_type type = dn_import_type_of(x);
    /* With spatial = 0, each element of a sample is a channel. */
    const bool flat = type.rank == 1 || !dn_import_int(node, "spatial", 1);
    if (flat)
        x = DN_OP(node, dunnage_op_reshape, x,
                  DUNNAGE_LIST(type.shape[0], dn_import_product(&type, 1, type.rank)));
    for (uint32_t i = 0; i < DN_COUNT_OF(parameters); i++)
        parameters[i] =
            DN_OP(node, dunnage_op_reshape, dn_import_input(node, 1 + i), DUNNAGE_LIST(-1));
    if (training && DN_EXPECT(node, type.rank > 0, "the input has no batch")) {
        parameters[2] = batch_statistic(node, DUNNAGE_REDUCE_MEAN, x, parameters[2], 1);
        parameters[3] = batch_statistic(node, DUNNAGE_REDUCE_VARIANCE, x, parameters[3], 2);
    }
    const float epsilon = dn_import_float(node, "epsilon", 1e-5F);
    x = DN_OP(node, dunnage_op_batch_norm, x, parameters[0], parameters[1], parameters[2],
              parameters[3], epsilon);
    return flat ? DN_OP(node, dunnage_op_reshape, x, type.rank, type.shape) : x;
}

dunnage_tensor *dn_import_mean_from(dn_import *node, dunnage_tensor *x, int axis)
{
    return dn_import_reduce_from(node, DUNNAGE_REDUCE_MEAN, dn_import_widen(node, x), axis);
}

dunnage_tensor *dn_import_inverse_spread(dn_import *node, dunnage_tensor *x, int axis,
                                         float epsilon, bool centred)
{
    x = dn_import_widen(node, x);
    x = centred ? dn_import_reduce_from(node, DUNNAGE_REDUCE_VARIANCE, x, axis)
                : dn_import_mean_from(node, dn_import_binary(node, DUNNAGE_MULTIPLY, x, x), axis);
    x = dn_import_with_number(node, DUNNAGE_ADD, x, epsilon);
    return dn_import_with_number(node, DUNNAGE_POW, x, -0.5);
}

static void set_statistic(dn_import *node, uint32_t index, dunnage_tensor *statistic)
{
    const dunnage_dtype stash = dn_import_dtype(node, "stash_type");
    dn_import_set_output(node, index,
                         dn_import_cast(node, statistic, stash ? stash : DUNNAGE_FLOAT32));
}

static dunnage_tensor *import_layer_norm(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const int axis =
        dn_import_axis(node, dn_import_int(node, "axis", -1), dn_import_type_of(x).rank);
    const float epsilon = dn_import_float(node, "epsilon", 1e-5F);
    if (dn_import_wants_output(node, 1))
        set_statistic(node, 1, dn_import_mean_from(node, x, axis));
    if (dn_import_wants_output(node, 2))
        set_statistic(node, 2, dn_import_inverse_spread(node, x, axis, epsilon, true));
    return DN_OP(node, dunnage_op_layer_norm, x, dn_import_input(node, 1),
                 dn_import_optional_input(node, 2), axis, epsilon);
}

/* The result has the scale's type. The kernel computes in float32, so float64 is spelled out. */
/* The kernel takes neither float64 nor float8. */
static bool needs_formula(dunnage_dtype dtype)
{
    return dn_dtype_is_float(dtype) && !dn_dtype_is_compute_float(dtype);
}

static dunnage_tensor *import_rms_norm(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0), *scale = dn_import_input(node, 1);
    const dn_import_type type = dn_import_type_of(x);
    const dunnage_dtype dtype = dn_import_type_of(scale).dtype;
    const int axis = dn_import_axis(node, dn_import_int(node, "axis", -1), type.rank);
    const float epsilon = dn_import_float(node, "epsilon", 1e-5F);
    if (dn_import_wants_output(node, 1)) /* ONNX Runtime's older form of the op has it. */
        set_statistic(node, 1, dn_import_inverse_spread(node, x, axis, epsilon, false));
    if (!needs_formula(type.dtype) && !needs_formula(dtype)) {
        dunnage_tensor *y = dn_import_empty(node, dtype, type.rank, type.shape);
        return DN_OP_INTO(node, y, dunnage_op_rms_norm, x, scale, axis, epsilon) ? y : NULL;
    }
    x = dn_import_widen(node, x);
    dunnage_tensor *y = dn_import_binary(node, DUNNAGE_MULTIPLY, x, x);
    y = dn_import_reduce_from(node, DUNNAGE_REDUCE_MEAN, y, axis);
    y = dn_import_with_number(node, DUNNAGE_ADD, y, epsilon);
    y = dn_import_binary(node, DUNNAGE_DIVIDE, x, dn_import_unary(node, DUNNAGE_SQRT, y));
    scale = dn_import_widen(node, scale);
    scale = DN_VIEW(node, dunnage_tensor_broadcast, scale, type.rank, type.shape);
    return DN_OP(node, dunnage_op_rescale, y, scale, NULL, dtype);
}

/* A value for each channel, or before opset 21 for each group, to broadcast over `grouped`. */
static dunnage_tensor *group_parameter(dn_import *node, uint32_t index,
                                       const dn_import_type *grouped)
{
    int64_t shape[DN_MAX_RANK] = {grouped->shape[1], -1};
    for (int axis = 2; axis < grouped->rank - 1; axis++)
        shape[axis] = 1;
    return DN_OP(node, dunnage_op_reshape, dn_import_input(node, index), grouped->rank - 1, shape);
}

/* PyTorch exports a group norm as an instance norm of [batch, groups, all the rest]. This gives the
 * shape from before that. */
static dn_import_type before_flattening(dn_import *node, const dn_import_type *flat)
{
    const dunnage_model *model = node->values->model;
    const uint32_t source =
        dn_match_input(model, dn_onnx_inputs(model, node->source)[0], "Reshape", 0);
    if (flat->rank != 3 || source == DN_NO_NAME || !dn_match_is_allowed(node))
        return *flat;
    const dn_import_type type = dn_match_type(node, source);
    const bool grouped =
        type.rank >= 3 && type.shape[0] == flat->shape[0] && type.shape[1] % flat->shape[1] == 0;
    return grouped ? type : *flat;
}

/* [batch, groups, channels of a group, places...]. A group that is summed in stages keeps the axes
 * of its places, so that its parts follow the picture's rows, as tiles do. A smaller one is one
 * kernel. With those axes that would take in the ops after it, and so leave out the move that gives
 * the next convolution its layout. */
static dn_import_type group_channels(const dn_import_type *picture, int64_t groups)
{
    enum { LONGEST_UNSTAGED = 1 << 18, MOST_RANK = 5 };
    dn_import_type grouped = {picture->dtype,
                              4,
                              {picture->shape[0], groups, picture->shape[1] / groups,
                               dn_import_product(picture, 2, picture->rank)}};
    if (dn_import_product(&grouped, 2, 4) <= LONGEST_UNSTAGED || picture->rank > MOST_RANK)
        return grouped;
    grouped.rank = picture->rank + 1;
    for (int axis = 2; axis < picture->rank; axis++)
        grouped.shape[axis + 1] = picture->shape[axis];
    return grouped;
}

/* A layer normalization of each group. `x` is a reshape of `picture`. */
static dunnage_tensor *normalize_groups(dn_import *node, dunnage_tensor *x, int64_t groups,
                                        const dn_import_type *picture)
{
    const dn_import_type type = dn_import_type_of(x), grouped = group_channels(picture, groups);
    x = DN_OP(node, dunnage_op_reshape, x, grouped.rank, grouped.shape);
    dunnage_tensor *scale = group_parameter(node, 1, &grouped);
    dunnage_tensor *bias = group_parameter(node, 2, &grouped);
    const float epsilon = dn_import_float(node, "epsilon", 1e-5F);
    x = DN_OP(node, dunnage_op_layer_norm, x, scale, bias, 2, epsilon);
    return DN_OP(node, dunnage_op_reshape, x, type.rank, type.shape);
}

static bool check_groups(dn_import *node, const dn_import_type *type, int64_t groups)
{
    return DN_EXPECT(node, type->rank >= 2, "the input has no channel axis") &&
           DN_EXPECT(node, groups > 0 && type->shape[1] % groups == 0,
                     "%" PRId64 " channels do not make %" PRId64 " groups", type->shape[1], groups);
}

dunnage_tensor *dn_import_group_norm(dn_import *node, dunnage_tensor *x, int64_t groups)
{
    const dn_import_type type = dn_import_type_of(x);
    return check_groups(node, &type, groups) ? normalize_groups(node, x, groups, &type) : NULL;
}

static dunnage_tensor *import_group_norm(dn_import *node)
{
    return dn_import_group_norm(node, dn_import_input(node, 0),
                                dn_import_int(node, "num_groups", 0));
}

static dunnage_tensor *import_instance_norm(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dn_import_type type = dn_import_type_of(x);
    if (!check_groups(node, &type, type.shape[1]))
        return NULL;
    const dn_import_type picture = before_flattening(node, &type);
    return normalize_groups(node, x, type.shape[1], &picture);
}

const dn_onnx_op dn_onnx_normalization_ops[] = {
    {"Softmax", .import = import_softmax},
    {"BatchNormalization", import_batch_norm, .check_form = check_batch_norm},
    {"LayerNormalization", .import = import_layer_norm},
    {"RMSNormalization", .import = import_rms_norm},
    {"SimplifiedLayerNormalization", .import = import_rms_norm},
    {"SimplifiedLayerNormalization", import_rms_norm, .domain = DN_MICROSOFT},
    {"InstanceNormalization", .import = import_instance_norm},
    {"GroupNormalization", .import = import_group_norm},
    {0},
};
