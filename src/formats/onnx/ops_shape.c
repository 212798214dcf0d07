/* Ops that only change the view, and ops that make a tensor from a shape. */
#include "base/integer.h"
#include "formats/onnx/import.h"

#include <inttypes.h>
#include <math.h>

static dunnage_tensor *import_identity(dn_import *node)
{
    return dn_import_input(node, 0);
}

static dunnage_tensor *import_reshape(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dn_import_type type = dn_import_type_of(x);
    const dn_integers shape = dn_import_required_integers(node, "shape", 1);
    const bool zero_copies = !dn_import_int(node, "allowzero", 0);
    for (int axis = 0; zero_copies && axis < shape.count; axis++) {
        if (shape.items[axis] == 0 &&
            DN_EXPECT(node, axis < type.rank, "shape copies axis %d, which the input lacks", axis))
            shape.items[axis] = type.shape[axis];
    }
    return DN_OP(node, dunnage_op_reshape, x, shape.count, shape.items);
}

static dunnage_tensor *import_flatten(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dn_import_type type = dn_import_type_of(x);
    const int64_t given = dn_import_int(node, "axis", 1);
    const int axis = given == type.rank ? type.rank : dn_import_axis(node, given, type.rank);
    const int64_t shape[] = {dn_import_product(&type, 0, axis),
                             dn_import_product(&type, axis, type.rank)};
    return DN_OP(node, dunnage_op_reshape, x, 2, shape);
}

static dunnage_tensor *import_squeeze(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dn_import_type type = dn_import_type_of(x);
    dn_integers axes = dn_import_integers(node, "axes", 1);
    int64_t unit_axes[DN_MAX_RANK];
    if (axes.count == 0) {
        axes.items = unit_axes;
        for (int axis = 0; axis < type.rank; axis++) {
            if (type.shape[axis] == 1)
                axes.items[axes.count++] = axis;
        }
    }
    return DN_VIEW(node, dunnage_tensor_squeeze, x, axes.count, axes.items);
}

static dunnage_tensor *import_unsqueeze(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dn_integers axes = dn_import_required_integers(node, "axes", 1);
    return DN_VIEW(node, dunnage_tensor_unsqueeze, x, axes.count, axes.items);
}

static dunnage_tensor *import_transpose(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    dn_integers order = dn_import_integers(node, "perm", DN_NO_INPUT);
    int64_t reversed[DN_MAX_RANK];
    if (order.count == 0) {
        order = (dn_integers){dn_import_type_of(x).rank, reversed};
        for (int axis = 0; axis < order.count; axis++)
            reversed[axis] = order.count - 1 - axis;
    }
    return DN_VIEW(node, dunnage_tensor_permute, x, order.count, order.items);
}

static dunnage_tensor *import_slice(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dn_integers starts = dn_import_required_integers(node, "starts", 1);
    const dn_integers ends = dn_import_required_integers(node, "ends", 2);
    const dn_integers axes = dn_import_integers(node, "axes", 3);
    const dn_integers steps = dn_import_integers(node, "steps", 4);
    if (!DN_EXPECT(node,
                   ends.count == starts.count && (!axes.count || axes.count == starts.count) &&
                       (!steps.count || steps.count == starts.count),
                   "starts, ends, axes and steps differ in length"))
        return NULL;

    const int rank = dn_import_type_of(x).rank;
    bool sliced[DN_MAX_RANK] = {0};
    for (int i = 0; i < starts.count; i++) {
        const int axis = dn_import_axis(node, axes.count ? axes.items[i] : i, rank);
        if (!DN_EXPECT(node, !sliced[axis], "axis %d is named twice", axis))
            return NULL;
        sliced[axis] = true;
        x = DN_VIEW(node, dunnage_tensor_slice, x, axis, starts.items[i], ends.items[i],
                    steps.count ? steps.items[i] : 1);
    }
    return x;
}

static dunnage_tensor *import_split(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dn_import_type type = dn_import_type_of(x);
    const int axis = dn_import_axis(node, dn_import_int(node, "axis", 0), type.rank);
    const dn_integers extents = dn_import_integers(node, "split", 1);
    const int count = (int)node->source->output_count;
    const int64_t parts = extents.count ? extents.count : dn_import_int(node, "num_outputs", count);
    if (!DN_EXPECT(node, parts == count, "it has %d outputs for %" PRId64 " parts", count, parts) ||
        !DN_EXPECT(node, node->opset >= 18 || extents.count || type.shape[axis] % count == 0,
                   "an extent of %" PRId64 " does not split evenly into %d", type.shape[axis],
                   count) ||
        !dn_import_try(node, DN_ARRAY_RESERVE(&node->tensors, node->tensors.count + (size_t)count)))
        return NULL;

    const size_t first = node->tensors.count;
    dunnage_tensor **views = node->tensors.items + first;
    memset(views, 0, (size_t)count * sizeof(dunnage_tensor *));
    if (!dn_import_try(node, dunnage_tensor_split(x, axis, count,
                                                  extents.count ? extents.items : NULL, views)))
        return NULL;
    node->tensors.count += (size_t)count;
    for (uint32_t i = 1; i < (uint32_t)count; i++) /* This may move the list. */
        dn_import_set_output(node, i, node->tensors.items[first + i]);
    return node->tensors.items[first];
}

/* The tensor and the shape stretch each other. */
static dunnage_tensor *import_expand(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    dn_import_type type = dn_import_type_of(x);
    const dn_integers given = dn_import_required_integers(node, "shape", 1);
    const dn_integers own = {type.rank, type.shape};
    const dn_integers longer = given.count >= own.count ? given : own;
    const dn_integers shorter = given.count >= own.count ? own : given;
    for (int i = 1; i <= shorter.count; i++) {
        int64_t *extent = &longer.items[longer.count - i];
        const int64_t other = shorter.items[shorter.count - i];
        if (DN_EXPECT(node, *extent == other || *extent == 1 || other == 1,
                      "the extents %" PRId64 " and %" PRId64 " do not broadcast", *extent, other))
            *extent = *extent == 1 ? other : *extent;
    }
    return DN_VIEW(node, dunnage_tensor_broadcast, x, longer.count, longer.items);
}

static int64_t clamp_axis(int64_t axis, int rank)
{
    return axis < 0 ? DN_MAX(axis + rank, 0) : DN_MIN(axis, rank);
}

static dunnage_tensor *import_shape(dn_import *node)
{
    const dn_import_type type = dn_import_type_of(dn_import_input(node, 0));
    const int64_t start = clamp_axis(dn_import_int(node, "start", 0), type.rank);
    const int64_t end = clamp_axis(dn_import_int(node, "end", type.rank), type.rank);
    dn_ndarray *shape = dn_import_array(node, DUNNAGE_INT64, DUNNAGE_LIST(DN_MAX(end - start, 0)));
    if (shape)
        memcpy(shape->owned, type.shape + start, shape->size);
    return dn_import_constant(node, shape);
}

static dunnage_tensor *import_size(dn_import *node)
{
    const dn_import_type type = dn_import_type_of(dn_import_input(node, 0));
    return dn_import_scalar(node, DUNNAGE_INT64,
                            dunnage_integer(dn_import_product(&type, 0, type.rank)));
}

static dunnage_tensor *import_constant_of_shape(dn_import *node)
{
    const dn_integers shape = dn_import_required_integers(node, "shape", 0);
    const dn_ndarray *given = dn_import_tensor_attribute(node, "value");
    dunnage_tensor *value = given ? dn_import_constant(node, given)
                                  : dn_import_scalar(node, DUNNAGE_FLOAT32, dunnage_real(0));
    value = DN_VIEW(node, dunnage_tensor_reshape, value, 0, NULL);
    return DN_VIEW(node, dunnage_tensor_broadcast, value, shape.count, shape.items);
}

/* Held at INT64_MAX. In unsigned arithmetic, the distance between any two int64 values fits. */
static int64_t count_integers(int64_t start, int64_t limit, int64_t delta)
{
    if (delta > 0 ? limit <= start : limit >= start)
        return 0;
    const uint64_t sign = delta > 0 ? 1 : UINT64_MAX;
    const uint64_t distance = ((uint64_t)limit - (uint64_t)start) * sign;
    const uint64_t count = (distance - 1) / ((uint64_t)delta * sign) + 1;
    return (int64_t)DN_MIN(count, (uint64_t)INT64_MAX);
}

static int64_t count_reals(double start, double limit, double delta)
{
    const double count = ceil((limit - start) / delta);
    return count > 0 ? (int64_t)fmin(count, 0x1p62) : 0;
}

static dunnage_tensor *import_range(dn_import *node)
{
    const dunnage_scalar start = dn_import_scalar_input(node, 0);
    const dunnage_scalar limit = dn_import_scalar_input(node, 1);
    const dunnage_scalar delta = dn_import_scalar_input(node, 2);
    const bool real = start.dtype == DUNNAGE_FLOAT64;
    const dn_ndarray *first = dn_import_host_input(node, 0);
    if (!first ||
        !DN_EXPECT(node, limit.dtype == start.dtype && delta.dtype == start.dtype,
                   "start, limit and delta differ in type") ||
        !DN_EXPECT(node, real ? delta.real != 0 : delta.integer != 0, "delta is 0"))
        return NULL;

    const dunnage_dtype dtype = first->dtype;
    const int64_t count = real ? count_reals(start.real, limit.real, delta.real)
                               : count_integers(start.integer, limit.integer, delta.integer);
    dn_ndarray *range = dn_import_array(node, dtype, 1, &count);
    for (int64_t i = 0; range && i < count; i++) {
        if (real)
            dn_ndarray_set_scalar(range, i, dunnage_real(start.real + (double)i * delta.real));
        else
            dn_ndarray_set(range, i, start.unsigned_integer + (uint64_t)i * delta.unsigned_integer);
    }
    return dn_import_constant(node, range);
}

const dn_onnx_op dn_onnx_shape_ops[] = {
    {"Identity", import_identity, .quantized_operands = DN_OPERAND(0)},
    {"Reshape", import_reshape, .host_operands = DN_OPERAND(1),
     .quantized_operands = DN_OPERAND(0)},
    {"Flatten", import_flatten, .quantized_operands = DN_OPERAND(0)},
    {"Squeeze", import_squeeze, .host_operands = DN_OPERAND(1),
     .quantized_operands = DN_OPERAND(0)},
    {"Unsqueeze", import_unsqueeze, .host_operands = DN_OPERAND(1),
     .quantized_operands = DN_OPERAND(0)},
    {"Transpose", import_transpose, .quantized_operands = DN_OPERAND(0)},
    {"Slice", import_slice, .host_operands = ~DN_OPERAND(0), .quantized_operands = DN_OPERAND(0)},
    {"Split", import_split, .host_operands = DN_OPERAND(1), .quantized_operands = DN_OPERAND(0)},
    {"Expand", import_expand, .host_operands = DN_OPERAND(1)},
    {"Shape", import_shape, .shape_operands = DN_OPERAND(0)},
    {"Size", import_size, .shape_operands = DN_OPERAND(0)},
    {"ConstantOfShape", import_constant_of_shape, .host_operands = DN_OPERAND(0)},
    {"Range", import_range, .host_operands = DN_OPERAND(0) | DN_OPERAND(1) | DN_OPERAND(2)},
    {0},
};
