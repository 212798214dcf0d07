/* Ops that pool regions of interest. The regions are data, so no kernel's size depends on them. */
#include "base/integer.h"
#include "formats/onnx/sampling.h"
#include "formats/onnx/window.h"

#include <inttypes.h>

enum { ROWS, COLUMNS };
enum { MOST_SAMPLES = 16, MOST_PIECES = 1024 };

/* How each region is cut into bins along one axis of the image. */
typedef struct region_axis {
    int64_t extent, bins;
    dunnage_tensor *starts; /* [regions, bins] */
    dunnage_tensor *width;  /* Of a bin: [regions, 1]. */
} region_axis;

/* As int32. The gather reports a number that is no image's. */
static dunnage_tensor *image_numbers(dn_import *node, dunnage_tensor *given, int64_t images)
{
    return DN_OP(node, dunnage_op_gather, dn_import_count(node, images), given, 0, NULL);
}

/* One of [x1, y1, x2, y2], for each region. */
static dunnage_tensor *side_of(dn_import *node, dunnage_tensor *boxes, int axis, bool far)
{
    const int64_t column = (axis == ROWS) + 2 * far;
    return DN_APPLY(node, dn_import_slice(node, boxes, 1, column, column + 1), MULTIPLY,
                    dn_import_float(node, "spatial_scale", 1));
}

static dunnage_tensor *count_like(dn_import *node, int64_t count, const dunnage_tensor *x)
{
    return dn_import_cast(node, dn_import_count(node, count), dn_import_type_of(x).dtype);
}

/* ---- RoiAlign ---- */

static region_axis cut_regions(dn_import *node, dunnage_tensor *boxes, int axis, int64_t extent)
{
    static const char *const transforms[] = {"half_pixel", "output_half_pixel", NULL};
    const bool centred =
        node->opset >= 16 && !dn_import_choice(node, "coordinate_transformation_mode", transforms);
    const char *name = axis == ROWS ? "output_height" : "output_width";
    const int64_t bins = dn_import_int(node, name, 1);
    (void)DN_EXPECT(node, bins > 0, "%s is %" PRId64 "; expected 1 or more", name, bins);

    const double shift = centred ? 0.5 : 0;
    dunnage_tensor *start = DN_APPLY(node, side_of(node, boxes, axis, false), SUBTRACT, shift);
    dunnage_tensor *end = DN_APPLY(node, side_of(node, boxes, axis, true), SUBTRACT, shift);
    dunnage_tensor *width = DN_APPLY(node, end, SUBTRACT, start);
    width = DN_APPLY(node, centred ? width : DN_APPLY(node, width, MAX, 1), DIVIDE, bins);
    dunnage_tensor *starts = DN_APPLY(node, width, MULTIPLY, count_like(node, bins, width));
    return (region_axis){extent, bins, DN_APPLY(node, starts, ADD, start), width};
}

/* Where sample number `sample` of `count` lies in each bin. One within a pixel of the image moves
 * into it; any other moves to where it reads only zeros. */
static dunnage_tensor *locate(dn_import *node, const region_axis *along, dunnage_tensor *sample,
                              dunnage_tensor *count)
{
    dunnage_tensor *x = DN_APPLY(node, DN_APPLY(node, sample, ADD, 0.5), MULTIPLY, along->width);
    x = DN_APPLY(node, DN_APPLY(node, x, DIVIDE, count), ADD, along->starts);
    dunnage_tensor *outside =
        DN_APPLY(node, DN_APPLY(node, x, LESS, -1), OR, DN_APPLY(node, x, GREATER, along->extent));
    return dn_import_replace(node, outside, -2,
                             dn_import_clamp(node, x, 0, (double)along->extent - 1));
}

/* With count × count samples in every bin. A maximum is of the weighted pixels, as ONNX has it. */
static dunnage_tensor *sample_bins(dn_import *node, dunnage_tensor *x, dunnage_tensor *images,
                                   const region_axis *axes, int64_t count, bool maximum)
{
    dn_sampler sampler = {.mode = DN_SAMPLE_LINEAR,
                          .border = DN_BORDER_ZEROS,
                          .join = maximum ? DUNNAGE_MAX : DUNNAGE_ADD};
    dn_sampler_load(node, &sampler, x);
    const dunnage_tensor *like = axes->width;
    dunnage_tensor *total = dn_import_number_like(node, like, (double)count), *y = NULL;
    dunnage_tensor *places[2][MOST_SAMPLES];
    for (int i = 0; i < count; i++) {
        dunnage_tensor *sample = dn_import_number_like(node, like, i);
        places[ROWS][i] = dn_import_add_axis(node, locate(node, &axes[ROWS], sample, total), 2);
        places[COLUMNS][i] =
            dn_import_add_axis(node, locate(node, &axes[COLUMNS], sample, total), 1);
    }
    images = dn_import_along(node, images, 0, 3);
    for (int i = 0; i < count * count; i++) {
        dunnage_tensor *point[] = {places[ROWS][i / count], places[COLUMNS][i % count]};
        y = dn_sample(node, &sampler, images, point, NULL, y);
    }
    return maximum ? y : DN_APPLY(node, y, DIVIDE, count * count);
}

/* [regions, bins, extent]: each pixel's share in each bin's mean, where a bin has a sample for each
 * pixel of its width, rounded up. Samples are then over half a pixel apart, so at most four reach a
 * pixel; two more are tried, in case rounding hides which. */
static dunnage_tensor *weigh_pixels(dn_import *node, region_axis along)
{
    enum { TRIED = 6 };
    along.starts = dn_import_add_axis(node, along.starts, 2);
    along.width = dn_import_add_axis(node, along.width, 2);
    const dunnage_dtype dtype = dn_import_type_of(along.width).dtype;
    dunnage_tensor *count =
        dn_import_floor(node, dn_import_unary(node, DUNNAGE_NEGATE, along.width));
    count = dn_import_cast(node, dn_import_unary(node, DUNNAGE_NEGATE, count), dtype);
    dunnage_tensor *divisor = DN_APPLY(node, count, MAX, 1);
    dunnage_tensor *spacing =
        DN_APPLY(node, DN_APPLY(node, along.width, DIVIDE, divisor), MAX, 0.5);

    dunnage_tensor *pixels = count_like(node, along.extent, along.width);
    dunnage_tensor *first =
        DN_APPLY(node, DN_APPLY(node, pixels, SUBTRACT, 1), SUBTRACT, along.starts);
    first = DN_APPLY(node, DN_APPLY(node, first, DIVIDE, spacing), SUBTRACT, 1);
    first = dn_import_cast(node, DN_APPLY(node, first, MAX, 0), DUNNAGE_INT32);

    dunnage_tensor *sum = dn_import_number_like(node, pixels, 0);
    for (int i = 0; i < TRIED; i++) {
        dunnage_tensor *sample = DN_APPLY(node, dn_import_cast(node, first, dtype), ADD, i);
        dunnage_tensor *gap =
            DN_APPLY(node, locate(node, &along, sample, divisor), SUBTRACT, pixels);
        dunnage_tensor *share = dn_import_subtract_from(node, 1, dn_import_abs(node, gap));
        share = DN_APPLY(node, DN_APPLY(node, share, MAX, 0), ADD, sum);
        sum = dn_import_where(node, DN_APPLY(node, sample, LESS, count), share, sum);
    }
    return DN_APPLY(node, sum, DIVIDE, divisor);
}

/* The number of samples depends on the region, so no number of gathers would do for all. But a
 * bin's mean is a weighted sum over the rows and then over the columns, which is two products. They
 * take a few regions at a time, so that the first one's result is about as large as the images. */
static dunnage_tensor *average_bins(dn_import *node, dunnage_tensor *x, dunnage_tensor *images,
                                    const region_axis *axes)
{
    const dn_import_type type = dn_import_type_of(x);
    const int64_t regions = dn_import_type_of(images).shape[0], bins = axes[ROWS].bins;
    const int64_t height = type.shape[0] * type.shape[1], width = type.shape[2];
    dunnage_tensor *rows = dn_import_add_axis(node, weigh_pixels(node, axes[ROWS]), 2);
    dunnage_tensor *columns = dn_import_add_axis(node, weigh_pixels(node, axes[COLUMNS]), 1);
    dunnage_tensor *own =
        DN_APPLY(node, dn_import_along(node, images, 0, 4), EQUAL,
                 dn_import_along(node, dn_import_count(node, type.shape[0]), 2, 4));
    rows = dn_import_where(node, own, rows, dn_import_number_like(node, rows, 0));
    x = DN_RESHAPE(node, dn_import_widen(node, x), height, width * type.shape[3]);
    dunnage_tensor *y = dn_import_empty(
        node, type.dtype, DUNNAGE_LIST(regions, bins, axes[COLUMNS].bins, type.shape[3]));
    if (!y)
        return NULL;

    const int64_t piece = DN_MAX(height / bins + 1, dn_divide_up(regions, MOST_PIECES));
    for (int64_t first = 0; first < regions && !node->status; first += piece) {
        const int64_t count = DN_MIN(piece, regions - first), end = first + count;
        dunnage_tensor *sums = dn_import_slice(node, rows, 0, first, end);
        sums = dn_import_matmul(node, DN_RESHAPE(node, sums, count * bins, height), x);
        sums = dn_import_matmul(node, dn_import_slice(node, columns, 0, first, end),
                                DN_RESHAPE(node, sums, count, bins, width, type.shape[3]));
        dunnage_tensor *part = dn_import_slice(node, y, 0, first, end);
        DN_OP_INTO(node, part, dunnage_op_cast, sums, type.dtype, NULL);
    }
    return y;
}

static bool takes_maximum(dn_import *node)
{
    static const char *const modes[] = {"avg", "max", NULL};
    return dn_import_choice(node, "mode", modes);
}

static void check_roi_align(dn_import *node)
{
    const int64_t samples = dn_import_int(node, "sampling_ratio", 0);
    if (samples > MOST_SAMPLES)
        dn_import_refuse(node, "a sampling_ratio above 16");
    if (takes_maximum(node) && samples == 0)
        dn_import_refuse(node, "the mode 'max' without a sampling_ratio");
}

static dunnage_tensor *import_roi_align(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0), *boxes = dn_import_wide_input(node, 1);
    dunnage_tensor *images = dn_import_input(node, 2);
    const dn_import_type type = dn_import_type_of(x);
    const int64_t regions = dn_import_type_of(boxes).shape[0];
    const int64_t samples = dn_import_int(node, "sampling_ratio", 0);
    const bool maximum = takes_maximum(node);
    if (!dn_import_expect_alike(node, 1) || !dn_import_expect_rank(node, x, "X", 4) ||
        !dn_import_expect_shape(node, boxes, "rois", DUNNAGE_LIST(regions, 4)) ||
        !dn_import_expect_shape(node, images, "batch_indices", 1, &regions) ||
        !DN_EXPECT(node, samples >= 0, "sampling_ratio is %" PRId64 "; expected 0 or more",
                   samples))
        return NULL;

    const region_axis axes[] = {cut_regions(node, boxes, ROWS, type.shape[2]),
                                cut_regions(node, boxes, COLUMNS, type.shape[3])};
    images = image_numbers(node, images, type.shape[0]);
    x = DN_PERMUTE(node, x, 0, 2, 3, 1);
    x = samples ? sample_bins(node, x, images, axes, samples, maximum)
                : average_bins(node, x, images, axes);
    return DN_PERMUTE(node, dn_import_narrow(node, x), 0, 3, 1, 2);
}

/* ---- MaxRoiPool ---- */

/* The pixels of each bin along one axis. Each is int32 [regions, bins]. */
typedef struct pixel_span {
    dunnage_tensor *first, *end, *length;
} pixel_span;

/* Halves go away from zero. */
static dunnage_tensor *round_side(dn_import *node, dunnage_tensor *x)
{
    dunnage_tensor *size = DN_APPLY(node, dn_import_abs(node, x), ADD, 0.5);
    size = dn_import_where(node, DN_APPLY(node, x, LESS, 0),
                           dn_import_unary(node, DUNNAGE_NEGATE, size), size);
    return dn_import_cast(node, dn_import_clamp(node, size, -0x1p29, 0x1p29), DUNNAGE_INT32);
}

static pixel_span span_bins(dn_import *node, dunnage_tensor *boxes, int axis, int64_t extent,
                            int64_t bins)
{
    dunnage_tensor *start = round_side(node, side_of(node, boxes, axis, false));
    dunnage_tensor *width =
        DN_APPLY(node, round_side(node, side_of(node, boxes, axis, true)), SUBTRACT, start);
    width = DN_APPLY(node, DN_APPLY(node, width, ADD, 1), MAX, 1);
    width = DN_APPLY(node, dn_import_cast(node, width, DUNNAGE_FLOAT32), DIVIDE, bins);
    dunnage_tensor *cuts = DN_APPLY(node, width, MULTIPLY, count_like(node, bins + 1, width));
    dunnage_tensor *first = dn_import_floor(node, dn_import_slice(node, cuts, 1, 0, bins));
    dunnage_tensor *negated_end = dn_import_floor(
        node, dn_import_unary(node, DUNNAGE_NEGATE, dn_import_slice(node, cuts, 1, 1, bins + 1)));
    pixel_span span = {
        .first = dn_import_clamp(node, DN_APPLY(node, start, ADD, first), 0, (double)extent),
        .end =
            dn_import_clamp(node, DN_APPLY(node, start, SUBTRACT, negated_end), 0, (double)extent),
    };
    span.length = DN_APPLY(node, span.end, SUBTRACT, span.first);
    return span;
}

/* Where `x` has the maxima of runs of `run` pixels, gives those of runs twice as long. */
static dunnage_tensor *double_runs(dn_import *node, dunnage_tensor *x, int axis, int64_t run)
{
    return DN_APPLY(node, dn_import_pad_axis(node, x, axis, -run, run), MAX, x);
}

/* The maxima of the bins that four boxes of `runs` pixels, one at each corner, cover. `boxes` has
 * the maximum of the box that starts at each pixel. */
static dunnage_tensor *join_corners(dn_import *node, dunnage_tensor *boxes, dunnage_tensor *images,
                                    const pixel_span *spans, const int64_t *runs)
{
    const dn_import_type type = dn_import_type_of(boxes);
    dunnage_tensor *table = DN_RESHAPE(node, boxes, dn_import_product(&type, 0, 3), type.shape[3]);
    dunnage_tensor *y = NULL;
    for (int corner = 0; corner < 4; corner++) {
        dunnage_tensor *rows = images;
        for (int axis = ROWS; axis <= COLUMNS; axis++) {
            dunnage_tensor *place = corner >> axis & 1
                                        ? DN_APPLY(node, spans[axis].end, SUBTRACT, runs[axis])
                                        : spans[axis].first;
            rows = DN_APPLY(node, DN_APPLY(node, rows, MULTIPLY, type.shape[1 + axis]), ADD,
                            dn_import_add_axis(node, place, 2 - axis));
        }
        dunnage_tensor *maxima =
            DN_OP(node, dunnage_op_gather, table, rows, 0,
                  DUNNAGE_OPTIONS(dunnage_index_options, .mode = DUNNAGE_INDEX_CLAMP));
        y = y ? DN_APPLY(node, maxima, MAX, y) : maxima;
    }
    return y;
}

/* Tries boxes of each pair of powers of two. A bin keeps the largest that fits it; an empty one
 * stays 0. */
static dunnage_tensor *import_max_roi_pool(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0), *rois = dn_import_wide_input(node, 1);
    const dn_import_type type = dn_import_type_of(x);
    const int64_t regions = dn_import_type_of(rois).shape[0];
    int64_t bins[2] = {0};
    dn_import_read_list(node, "pooled_shape", 2, 1, bins);
    if (!dn_import_expect_alike(node, 1) || !dn_import_expect_rank(node, x, "X", 4) ||
        !dn_import_expect_shape(node, rois, "rois", DUNNAGE_LIST(regions, 5)))
        return NULL;
    if (type.shape[0] * type.shape[2] * type.shape[3] >= (int64_t)1 << 30)
        return dn_import_refuse(node, "pooling regions of 2^30 pixels or more");
    dunnage_tensor *images = DN_VIEW(node, dunnage_tensor_select, rois, 1, 0);
    images = image_numbers(node, dn_import_cast(node, images, DUNNAGE_INT32), type.shape[0]);
    images = dn_import_along(node, images, 0, 3);
    dunnage_tensor *boxes = dn_import_slice(node, rois, 1, 1, 5);
    const pixel_span spans[] = {span_bins(node, boxes, ROWS, type.shape[2], bins[ROWS]),
                                span_bins(node, boxes, COLUMNS, type.shape[3], bins[COLUMNS])};

    dunnage_tensor *y =
        dn_import_zeros(node, type.dtype, DUNNAGE_LIST(regions, bins[0], bins[1], type.shape[1]));
    x = DN_OP(node, dunnage_op_contiguous, DN_PERMUTE(node, x, 0, 2, 3, 1));
    for (int64_t high = 1; high <= type.shape[2]; high *= 2) {
        dunnage_tensor *maxima = x;
        dunnage_tensor *too_high = DN_APPLY(node, spans[ROWS].length, LESS, high);
        for (int64_t wide = 1; wide <= type.shape[3]; wide *= 2) {
            dunnage_tensor *too_wide = DN_APPLY(node, spans[COLUMNS].length, LESS, wide);
            dunnage_tensor *too_large = DN_APPLY(node, dn_import_add_axis(node, too_high, 2), OR,
                                                 dn_import_add_axis(node, too_wide, 1));
            y = dn_import_where(node, dn_import_add_axis(node, too_large, 3), y,
                                join_corners(node, maxima, images, spans, (int64_t[]){high, wide}));
            maxima = double_runs(node, maxima, 2, wide);
        }
        x = double_runs(node, x, 1, high);
    }
    return DN_PERMUTE(node, y, 0, 3, 1, 2);
}

const dn_onnx_op dn_onnx_region_ops[] = {
    {"RoiAlign", import_roi_align, .check_form = check_roi_align},
    {"MaxRoiPool", .import = import_max_roi_pool},
    {0},
};
