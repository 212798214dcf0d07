/* Ops that put elements in places that they work out. */
#include "base/integer.h"
#include "formats/onnx/formulas.h"
#include "formats/onnx/window.h"

#include <inttypes.h>

static dunnage_tensor *import_one_hot(dn_import *node)
{
    dunnage_tensor *indices = dn_import_cast(node, dn_import_input(node, 0), DUNNAGE_INT64);
    const int64_t depth = dn_import_extent_input(node, 1, "depth", 0);
    dunnage_tensor *values = dn_import_shaped_input(node, 2, "values", DUNNAGE_LIST(2));
    const int rank = dn_import_type_of(indices).rank + 1;
    const int axis = dn_import_axis(node, dn_import_int(node, "axis", -1), rank);

    indices = dn_import_where(node, DN_APPLY(node, indices, LESS, 0),
                              DN_APPLY(node, indices, ADD, depth), indices);
    indices =
        dn_import_cast(node, dn_import_clamp(node, indices, -1, (double)depth), DUNNAGE_INT32);
    dunnage_tensor *classes = dn_import_along(node, dn_import_count(node, depth), axis, rank);
    dunnage_tensor *hot = DN_APPLY(node, dn_import_add_axis(node, indices, axis), EQUAL, classes);
    return dn_import_where(node, hot, DN_VIEW(node, dunnage_tensor_select, values, 0, 1),
                           DN_VIEW(node, dunnage_tensor_select, values, 0, 0));
}

static dunnage_tensor *import_eye_like(dn_import *node)
{
    const dunnage_tensor *x = dn_import_input(node, 0);
    const dn_import_type type = dn_import_type_of(x);
    const dunnage_dtype dtype = dn_import_dtype(node, "dtype");
    const int64_t k = dn_import_int(node, "k", 0);
    if (!dn_import_expect_rank(node, x, "the input", 2))
        return NULL;
    dunnage_tensor *columns = DN_APPLY(node, dn_import_positions(node, &type, 0), ADD,
                                       DN_MIN(DN_MAX(k, -type.shape[0]), type.shape[1]));
    dunnage_tensor *ones = DN_APPLY(node, columns, EQUAL, dn_import_positions(node, &type, 1));
    return dn_import_cast(node, ones, dtype ? dtype : type.dtype);
}

static dunnage_tensor *import_reverse_sequence(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dn_import_type type = dn_import_type_of(x);
    const int64_t time = dn_import_int(node, "time_axis", 0);
    const int64_t batch = dn_import_int(node, "batch_axis", 1);
    if (!DN_EXPECT(node, type.rank >= 2, "the input needs an axis of time and one of the batch") ||
        !DN_EXPECT(node, (time == 0 && batch == 1) || (time == 1 && batch == 0),
                   "time_axis is %" PRId64 " and batch_axis %" PRId64 "; expected a 0 and a 1",
                   time, batch))
        return NULL;
    dunnage_tensor *lengths = dn_import_input(node, 1);
    dn_import_expect_shape(node, lengths, "sequence_lens", 1, &type.shape[batch]);
    lengths = dn_import_along(node, dn_import_cast(node, lengths, DUNNAGE_INT64), (int)batch, 2);

    const dn_import_type steps = {.rank = 2, .shape = {type.shape[0], type.shape[1]}};
    dunnage_tensor *own =
        dn_import_cast(node, dn_import_positions(node, &steps, (int)time), DUNNAGE_INT64);
    dunnage_tensor *mirrored = DN_APPLY(node, DN_APPLY(node, lengths, SUBTRACT, 1), SUBTRACT, own);
    dunnage_tensor *times =
        dn_import_where(node, DN_APPLY(node, own, LESS, lengths), mirrored, own);
    times = DN_VIEW(node, dunnage_tensor_broadcast, dn_import_along(node, times, 1, type.rank),
                    type.rank, type.shape);
    return DN_OP(node, dunnage_op_gather_elements, x, times, (int)time, NULL);
}

static dunnage_tensor *import_center_crop_pad(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dn_import_type type = dn_import_type_of(x);
    const dn_integers shape = dn_import_required_integers(node, "shape", 1);
    const dn_integers axes = dn_import_integers(node, "axes", DN_NO_INPUT);
    const int count = axes.count ? axes.count : type.rank;
    if (!DN_EXPECT(node, shape.count == count, "shape has %d values; expected %d", shape.count,
                   count))
        return NULL;
    int64_t before[DN_MAX_RANK] = {0}, after[DN_MAX_RANK] = {0};
    for (int i = 0; i < count; i++) {
        const int axis = dn_import_axis(node, axes.count ? axes.items[i] : i, type.rank);
        if (!DN_EXPECT(node, shape.items[i] >= 0, "shape has the value %" PRId64, shape.items[i]))
            return NULL;
        const int64_t growth = shape.items[i] - type.shape[axis];
        before[axis] = growth / 2;
        after[axis] = growth - before[axis];
    }
    return DN_OP(node, dunnage_op_pad, x, before, after, NULL);
}

/* The shape that pooling took this one from. */
static dn_import_type unpooled_type(dn_import *node, const dunnage_tensor *x)
{
    dn_import_type type = dn_import_type_of(x);
    const int rank = type.rank - 2;
    const dn_integers given = dn_import_integers(node, "output_shape", 2);
    if (!DN_EXPECT(node, rank >= 0, "the input has no channel axis") ||
        !DN_EXPECT(node, !given.items || given.count == type.rank,
                   "output_shape has %d values; expected %d", given.count, type.rank))
        return type;
    if (given.items) {
        memcpy(type.shape, given.items, (size_t)type.rank * sizeof *type.shape);
        return type;
    }
    int64_t window[DN_MAX_RANK] = {0}, strides[DN_MAX_RANK], pads[2 * DN_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        strides[axis] = 1;
    dn_import_read_list(node, "kernel_shape", rank, 1, window);
    dn_import_read_list(node, "strides", rank, 1, strides);
    dn_import_read_list(node, "pads", 2 * rank, 0, pads);
    for (int axis = 0; axis < rank; axis++) {
        int64_t *extent = &type.shape[2 + axis];
        if (DN_EXPECT(node, *extent <= INT32_MAX, "cannot unpool an extent of %" PRId64, *extent))
            *extent = (*extent - 1) * strides[axis] + window[axis] - pads[axis] - pads[rank + axis];
    }
    return type;
}

static dunnage_tensor *import_max_unpool(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0), *indices = dn_import_input(node, 1);
    const dn_import_type pooled = dn_import_type_of(x), type = unpooled_type(node, x);
    dn_import_expect_shape(node, indices, "I", pooled.rank, pooled.shape);
    dunnage_tensor *y = dn_import_zeros(node, type.dtype, type.rank, type.shape);
    y = DN_OP(node, dunnage_op_scatter_elements, DN_RESHAPE(node, y, -1),
              DN_RESHAPE(node, indices, -1), DN_RESHAPE(node, x, -1), 0, NULL);
    return DN_OP(node, dunnage_op_reshape, y, type.rank, type.shape);
}

/* ---- Col2Im ---- */

enum { MOST_FOLDED_AXES = (DN_MAX_RANK - 1) / 2 };

/* How the blocks lie along one axis of the image. */
typedef struct fold_axis {
    int64_t extent, taps, blocks, stride, dilation, pad_before, pad_after;
} fold_axis;

/* From [..., taps, ..., blocks, ...] to [..., extent, ...] in the blocks' place. A tap of a block
 * lands at tap × dilation + block × stride, so it takes a strided sum for each tap, or for each
 * block if those are fewer. Unlike a scatter's, their order is fixed. */
static dunnage_tensor *fold(dn_import *node, dunnage_tensor *x, int tap_axis, int block_axis,
                            const fold_axis *along)
{
    enum { MOST_SUMS = 4096 };
    const bool by_tap = along->taps <= along->blocks;
    const int64_t sums = DN_MIN(along->taps, along->blocks);
    const int64_t each = DN_MAX(along->taps, along->blocks);
    const int64_t between = by_tap ? along->dilation : along->stride;
    const int64_t step = by_tap ? along->stride : along->dilation;
    if (sums > MOST_SUMS)
        return dn_import_refuse(node, "an axis with over 4,096 blocks of over 4,096 taps");
    if (!by_tap)
        x = dn_import_move_axis(node, dn_import_move_axis(node, x, block_axis, tap_axis),
                                tap_axis + 1, block_axis);

    const int axis = block_axis - 1;
    dn_import_type type = dn_import_type_of(DN_VIEW(node, dunnage_tensor_select, x, tap_axis, 0));
    type.shape[axis] = along->pad_before + along->extent + along->pad_after;
    dunnage_tensor *y =
        DN_OP(node, dunnage_op_copy, dn_import_zeros(node, type.dtype, type.rank, type.shape));
    for (int64_t i = 0; i < sums && !node->status; i++) {
        dunnage_tensor *places = DN_VIEW(node, dunnage_tensor_slice, y, axis, i * between,
                                         i * between + (each - 1) * step + 1, step);
        DN_OP_INTO(node, places, dunnage_op_binary, DUNNAGE_ADD, places,
                   DN_VIEW(node, dunnage_tensor_select, x, tap_axis, i));
    }
    return dn_import_slice(node, y, axis, along->pad_before, along->pad_before + along->extent);
}

/* Returns the number of axes. */
static int read_fold(dn_import *node, fold_axis *axes)
{
    const dn_integers image = dn_import_required_integers(node, "image_shape", 1);
    const dn_integers block = dn_import_required_integers(node, "block_shape", 2);
    const int rank = image.count;
    if (!DN_EXPECT(node, rank >= 1 && rank <= MOST_FOLDED_AXES && block.count == rank,
                   "image_shape has %d values and block_shape %d; expected 1 to %d in both", rank,
                   block.count, MOST_FOLDED_AXES))
        return 0;
    int64_t strides[MOST_FOLDED_AXES], dilations[MOST_FOLDED_AXES];
    int64_t pads[2 * MOST_FOLDED_AXES] = {0};
    for (int axis = 0; axis < rank; axis++)
        strides[axis] = dilations[axis] = 1;
    dn_import_read_list(node, "strides", rank, 1, strides);
    dn_import_read_list(node, "dilations", rank, 1, dilations);
    dn_import_read_list(node, "pads", 2 * rank, 0, pads);
    for (int axis = 0; axis < rank; axis++) {
        const int64_t extent = image.items[axis], taps = block.items[axis];
        if (!DN_EXPECT(node, extent >= 0 && extent <= INT32_MAX && taps > 0 && taps <= INT32_MAX,
                       "cannot fold blocks of %" PRId64 " into an extent of %" PRId64, taps,
                       extent))
            return 0;
        const int64_t room =
            extent + pads[axis] + pads[rank + axis] - (taps - 1) * dilations[axis] - 1;
        if (!DN_EXPECT(node, room >= 0, "a block is larger than the padded image"))
            return 0;
        axes[axis] = (fold_axis){
            .extent = extent,
            .taps = taps,
            .blocks = room / strides[axis] + 1,
            .stride = strides[axis],
            .dilation = dilations[axis],
            .pad_before = pads[axis],
            .pad_after = pads[rank + axis],
        };
    }
    return rank;
}

static dunnage_tensor *import_col2im(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dn_import_type type = dn_import_type_of(x);
    fold_axis axes[MOST_FOLDED_AXES];
    const int rank = read_fold(node, axes);
    int64_t apart[DN_MAX_RANK] = {0}, image[DN_MAX_RANK];
    int64_t taps = 1, blocks = 1;
    bool fits = true;
    for (int axis = 0; axis < rank; axis++) {
        fits = fits && DN_MUL_FITS(taps, axes[axis].taps, &taps) &&
               DN_MUL_FITS(blocks, axes[axis].blocks, &blocks);
        apart[1 + axis] = axes[axis].taps;
        apart[1 + rank + axis] = axes[axis].blocks;
        image[2 + axis] = axes[axis].extent;
    }
    if (!dn_import_expect_rank(node, x, "the input", 3) ||
        !DN_EXPECT(node, fits && type.shape[1] % taps == 0 && type.shape[2] == blocks,
                   "the input has shape %s; expected %" PRId64 " blocks of %" PRId64
                   " for each channel",
                   dn_shape_text(type.rank, type.shape).text, blocks, taps))
        return NULL;
    image[0] = type.shape[0];
    image[1] = type.shape[1] / taps;
    apart[0] = image[0] * image[1];

    x = DN_OP(node, dunnage_op_reshape, dn_import_widen(node, x), 1 + 2 * rank, apart);
    for (int axis = 0; axis < rank; axis++)
        x = fold(node, x, 1, 1 + rank, &axes[axis]);
    return DN_OP(node, dunnage_op_reshape, dn_import_narrow(node, x), 2 + rank, image);
}

const dn_onnx_op dn_onnx_placing_ops[] = {
    {"OneHot", import_one_hot, .host_operands = DN_OPERAND(1)},
    {"EyeLike", import_eye_like, .shape_operands = DN_OPERAND(0)},
    {"ReverseSequence", .import = import_reverse_sequence},
    {"CenterCropPad", import_center_crop_pad, .host_operands = DN_OPERAND(1)},
    {"MaxUnpool", import_max_unpool, .host_operands = DN_OPERAND(2)},
    {"Col2Im", import_col2im, .host_operands = DN_OPERAND(1) | DN_OPERAND(2)},
    {0},
};
