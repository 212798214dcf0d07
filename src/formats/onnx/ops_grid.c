/* Ops that sample along a grid: GridSample, the AffineGrid that makes one, and DeformConv. */
#include "base/integer.h"
#include "formats/onnx/sampling.h"
#include "formats/onnx/window.h"

#include <inttypes.h>

static dn_sampler read_sampler(dn_import *node, bool corners)
{
    static const char *const modes[][4] = {
        {[DN_SAMPLE_LINEAR] = "bilinear",
         [DN_SAMPLE_NEAREST] = "nearest",
         [DN_SAMPLE_CUBIC] = "bicubic"},
        {[DN_SAMPLE_LINEAR] = "linear",
         [DN_SAMPLE_NEAREST] = "nearest",
         [DN_SAMPLE_CUBIC] = "cubic"},
    };
    static const char *const borders[] = {[DN_BORDER_ZEROS] = "zeros",
                                          [DN_BORDER_EDGE] = "border",
                                          [DN_BORDER_MIRROR] = "reflection",
                                          NULL};
    const dn_sampling_border border = dn_import_choice(node, "padding_mode", borders);
    return (dn_sampler){
        .mode = dn_import_choice(node, "mode", modes[node->opset >= 20]),
        .border = border == DN_BORDER_MIRROR && corners ? DN_BORDER_REFLECT : border,
        .join = DUNNAGE_ADD,
    };
}

/* From −1 to 1 are the image's edges or, with `corners`, the centres of its outer pixels. */
static dunnage_tensor *in_pixels(dn_import *node, dunnage_tensor *x, int64_t extent, bool corners)
{
    x = DN_APPLY(node, DN_APPLY(node, x, ADD, 1), MULTIPLY, (double)(extent - corners) / 2);
    return corners ? x : DN_APPLY(node, x, SUBTRACT, 0.5);
}

static dunnage_tensor *import_grid_sample(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0), *grid = dn_import_wide_input(node, 1);
    const dn_import_type type = dn_import_type_of(x), points = dn_import_type_of(grid);
    const int rank = type.rank - 2;
    const bool corners = dn_import_int(node, "align_corners", 0);
    dn_sampler sampler = read_sampler(node, corners);
    if (!DN_EXPECT(node,
                   rank > 0 && points.rank == type.rank && points.shape[0] == type.shape[0] &&
                       points.shape[rank + 1] == rank,
                   "cannot sample %s along a grid of %s", dn_shape_text(type.rank, type.shape).text,
                   dn_shape_text(points.rank, points.shape).text) ||
        !dn_sampler_load(node, &sampler, dn_import_move_axis(node, x, 1, rank + 1)))
        return NULL;
    if (sampler.mode != DN_SAMPLE_NEAREST && type.dtype != DUNNAGE_FLOAT32 &&
        dunnage_dtype_bits(type.dtype) >= 32)
        grid = dn_import_cast(node, grid, DUNNAGE_FLOAT64);

    /* A grid lists the innermost axis first. */
    dunnage_tensor *coordinates[DN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        coordinates[axis] =
            in_pixels(node, DN_VIEW(node, dunnage_tensor_select, grid, -1, rank - 1 - axis),
                      sampler.extents[axis], corners);
    dunnage_tensor *images =
        dn_import_along(node, dn_import_count(node, type.shape[0]), 0, rank + 1);
    dunnage_tensor *y = dn_sample(node, &sampler, images, coordinates, NULL, NULL);
    return dn_import_move_axis(node, dn_import_narrow(node, y), rank + 1, 1);
}

/* The centres of an axis's pixels, between −1 and 1. */
static dunnage_tensor *centres(dn_import *node, int64_t extent, bool corners, dunnage_dtype dtype)
{
    dn_ndarray *array = dn_import_array(node, DUNNAGE_FLOAT64, 1, &extent);
    for (int64_t i = 0; array && i < extent; i++)
        ((double *)array->owned)[i] =
            (double)(2 * i + !corners) / (double)DN_MAX(extent - corners, 1) - 1;
    return dn_import_table(node, array, dtype);
}

/* Each axis adds its column of theta, so only the last sum is as large as the grid. */
static dunnage_tensor *import_affine_grid(dn_import *node)
{
    dunnage_tensor *theta = dn_import_wide_input(node, 0);
    const dn_integers size = dn_import_required_integers(node, "size", 1);
    const bool corners = dn_import_int(node, "align_corners", 0);
    const int rank = size.count - 2;
    if (!DN_EXPECT(node, rank == 2 || rank == 3, "size has %d values; expected 4 or 5",
                   size.count) ||
        !dn_import_expect_shape(node, theta, "theta", DUNNAGE_LIST(size.items[0], rank, rank + 1)))
        return NULL;
    for (int axis = 0; axis < rank; axis++)
        theta = dn_import_add_axis(node, theta, 1);
    dunnage_tensor *grid = DN_VIEW(node, dunnage_tensor_select, theta, -1, rank);
    for (int axis = 0; axis < rank; axis++) {
        dunnage_tensor *places =
            centres(node, size.items[2 + axis], corners, dn_import_type_of(theta).dtype);
        dunnage_tensor *column = DN_VIEW(node, dunnage_tensor_select, theta, -1, rank - 1 - axis);
        places = dn_import_along(node, places, 1 + axis, rank + 2);
        grid = DN_APPLY(node, grid, ADD, DN_APPLY(node, column, MULTIPLY, places));
    }
    return dn_import_narrow(node, grid);
}

/* ---- DeformConv ---- */

typedef struct deformation {
    dn_import_window window;
    int64_t batch, channels, offset_groups, taps, places;
    dn_import_type result;
} deformation;

static bool read_deformation(dn_import *node, const dunnage_tensor *x,
                             const dunnage_tensor *weights, deformation *conv)
{
    const dn_import_type type = dn_import_type_of(x), kernel = dn_import_type_of(weights);
    const dn_import_window *window = &conv->window;
    if (!dn_import_read_window(node, x, weights, &conv->window))
        return false;
    conv->batch = type.shape[0];
    conv->channels = type.shape[1];
    conv->offset_groups = dn_import_int(node, "offset_group", 1);
    conv->taps = dn_import_product(&kernel, 2, kernel.rank);
    const int64_t groups = window->options.groups;
    if (!DN_EXPECT(node,
                   conv->channels % groups == 0 && conv->channels / groups == kernel.shape[1] &&
                       kernel.shape[0] % groups == 0,
                   "weights of %s do not fit %" PRId64 " channels in %" PRId64 " groups",
                   dn_shape_text(kernel.rank, kernel.shape).text, conv->channels, groups) ||
        !DN_EXPECT(node,
                   conv->offset_groups > 0 && conv->offset_groups <= conv->channels &&
                       conv->channels % conv->offset_groups == 0,
                   "%" PRId64 " channels do not make %" PRId64 " groups of offsets", conv->channels,
                   conv->offset_groups))
        return false;

    conv->result = type;
    conv->result.shape[1] = kernel.shape[0];
    for (int axis = 0; axis < window->rank; axis++) {
        const int64_t room = type.shape[2 + axis] + window->pads[axis] +
                             window->pads[window->rank + axis] -
                             dn_import_window_reach(window, axis);
        (void)DN_EXPECT(node, room >= 0, "the window is larger than the padded input");
        conv->result.shape[2 + axis] = room / window->strides[axis] + 1;
    }
    dn_import_try(node, dn_onnx_check_host_size(conv->taps));
    dn_import_try(node, dn_onnx_check_host_size(conv->offset_groups));
    return !node->status;
}

/* An input with `count` values for each tap, as [batch, places, taps, groups of offsets, count]. */
static dunnage_tensor *for_each_tap(dn_import *node, deformation *conv, uint32_t index,
                                    const char *name, int64_t count)
{
    dn_import_type type = conv->result;
    type.shape[1] = conv->offset_groups * conv->taps * count;
    dunnage_tensor *x = dn_import_wide_input(node, index);
    if (!dn_import_expect_shape(node, x, name, type.rank, type.shape))
        return NULL;
    conv->places = dn_import_product(&type, 2, type.rank);
    x = DN_RESHAPE(node, x, conv->batch, conv->offset_groups, conv->taps, count, conv->places);
    return DN_PERMUTE(node, x, 0, 4, 2, 1, 3);
}

/* first + step × the coordinate on an axis, for each element of a box in row-major order. */
static dunnage_tensor *box_coordinates(dn_import *node, int rank, const int64_t *box, int axis,
                                       int64_t first, int64_t step, dunnage_dtype dtype)
{
    dunnage_tensor *x = dn_import_cast(node, dn_import_count(node, box[axis]), dtype);
    x = DN_APPLY(node, DN_APPLY(node, x, MULTIPLY, step), ADD, first);
    x = DN_VIEW(node, dunnage_tensor_broadcast, dn_import_along(node, x, axis, rank), rank, box);
    return DN_RESHAPE(node, x, -1);
}

/* What each tap reads: [batch, places, taps, groups of offsets, channels of one]. */
static dunnage_tensor *sample_taps(dn_import *node, deformation *conv, dunnage_tensor *x)
{
    const dn_import_window *window = &conv->window;
    dunnage_tensor *offsets = for_each_tap(node, conv, 2, "offset", window->rank), *mask = NULL;
    if (dn_import_has_input(node, 4))
        mask = DN_VIEW(node, dunnage_tensor_select, for_each_tap(node, conv, 4, "mask", 1), -1, 0);

    dunnage_tensor *coordinates[DN_ONNX_MAX_SPATIAL];
    const dunnage_dtype dtype = dn_import_type_of(offsets).dtype;
    for (int axis = 0; axis < window->rank; axis++) {
        dunnage_tensor *starts = box_coordinates(node, window->rank, conv->result.shape + 2, axis,
                                                 -window->pads[axis], window->strides[axis], dtype);
        dunnage_tensor *taps = box_coordinates(node, window->rank, window->extents, axis, 0,
                                               window->dilations[axis], dtype);
        dunnage_tensor *moved = DN_VIEW(node, dunnage_tensor_select, offsets, -1, axis);
        moved = DN_APPLY(node, moved, ADD, dn_import_along(node, taps, 2, 4));
        coordinates[axis] = DN_APPLY(node, moved, ADD, dn_import_along(node, starts, 1, 4));
    }

    /* Each group of offsets has an image of its own. */
    dn_import_type images = dn_import_type_of(x);
    images.shape[0] *= conv->offset_groups;
    images.shape[1] /= conv->offset_groups;
    x = DN_OP(node, dunnage_op_reshape, x, images.rank, images.shape);
    dn_sampler sampler = {.mode = DN_SAMPLE_LINEAR, .border = DN_BORDER_ZEROS, .join = DUNNAGE_ADD};
    dn_sampler_load(node, &sampler, dn_import_move_axis(node, x, 1, images.rank - 1));
    dunnage_tensor *numbers = DN_RESHAPE(node, dn_import_count(node, images.shape[0]), conv->batch,
                                         1, 1, conv->offset_groups);
    return dn_sample(node, &sampler, numbers, coordinates, mask, NULL);
}

static dunnage_tensor *import_deform_conv(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0), *weights = dn_import_wide_input(node, 1);
    deformation conv = {0};
    if (!dn_import_expect_alike(node, 1) || !read_deformation(node, x, weights, &conv))
        return NULL;
    dunnage_tensor *y = sample_taps(node, &conv, x);
    if (!y)
        return NULL;
    const int64_t groups = conv.window.options.groups, rows = conv.batch * conv.places;
    const int64_t inputs = conv.channels / groups, outputs = conv.result.shape[1] / groups;
    y = DN_PERMUTE(node, DN_RESHAPE(node, y, rows, conv.taps, groups, inputs), 2, 0, 1, 3);
    weights =
        DN_PERMUTE(node, DN_RESHAPE(node, weights, groups, outputs, inputs, conv.taps), 0, 3, 2, 1);
    y = dn_import_matmul(node, DN_RESHAPE(node, y, groups, rows, conv.taps * inputs),
                         DN_RESHAPE(node, weights, groups, conv.taps * inputs, outputs));
    y = DN_RESHAPE(node, DN_PERMUTE(node, y, 1, 0, 2), conv.batch, conv.places, groups * outputs);
    if (dn_import_has_input(node, 3)) {
        dunnage_tensor *bias = dn_import_wide_input(node, 3);
        dn_import_expect_shape(node, bias, "B", 1, &conv.result.shape[1]);
        y = DN_APPLY(node, y, ADD, bias);
    }
    y = DN_PERMUTE(node, dn_import_narrow(node, y), 0, 2, 1);
    return DN_OP(node, dunnage_op_reshape, y, conv.result.rank, conv.result.shape);
}

const dn_onnx_op dn_onnx_grid_ops[] = {
    {"GridSample", .import = import_grid_sample},
    {"AffineGrid", import_affine_grid, .host_operands = DN_OPERAND(1)},
    {"DeformConv", .import = import_deform_conv},
    {0},
};
