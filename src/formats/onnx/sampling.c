#include "formats/onnx/sampling.h"

enum { MOST_TAPS = 4, MOST_NEIGHBOURS = 256 };

/* Far outside any image, and twice it is still an int32. */
#define FARTHEST 0x1p30

/* The pixels that a point reads along one axis. */
typedef struct axis_taps {
    dunnage_tensor *places[MOST_TAPS];
    dunnage_tensor *weights[MOST_TAPS]; /* NULL in the nearest mode. */
} axis_taps;

static int tap_count(const dn_sampler *sampler)
{
    static const int counts[] = {
        [DN_SAMPLE_NEAREST] = 1, [DN_SAMPLE_LINEAR] = 2, [DN_SAMPLE_CUBIC] = MOST_TAPS};
    return counts[sampler->mode];
}

/* Zeros are stored around each image. A weight of 0 would make NaN of an infinity at its edge. */
static int64_t stored_margin(const dn_sampler *sampler)
{
    return sampler->border == DN_BORDER_ZEROS;
}

bool dn_sampler_load(dn_import *node, dn_sampler *sampler, dunnage_tensor *images)
{
    dn_import_type type = dn_import_type_of(images);
    int64_t margins[DN_MAX_RANK] = {0}, neighbours = 1;
    sampler->rank = type.rank - 2;
    for (int axis = 0; axis < sampler->rank; axis++) {
        sampler->extents[axis] = type.shape[1 + axis];
        margins[1 + axis] = stored_margin(sampler);
        neighbours *= tap_count(sampler);
        (void)DN_EXPECT(node, sampler->extents[axis] + stored_margin(sampler) > 0,
                        "the image is empty");
    }
    if (neighbours > MOST_NEIGHBOURS)
        dn_import_refuse(node, "interpolating between more than 256 pixels");
    if (stored_margin(sampler))
        images = DN_OP(node, dunnage_op_pad, images, margins, margins, NULL);
    type = dn_import_type_of(images);
    const int64_t pixels = dn_import_product(&type, 0, type.rank - 1);
    if (!images || (double)pixels >= FARTHEST)
        return dn_import_refuse(node, "sampling from 2^30 pixels or more");
    sampler->rows = DN_OP(node, dunnage_op_contiguous,
                          DN_RESHAPE(node, images, pixels, type.shape[type.rank - 1]));
    return !node->status;
}

dunnage_tensor *dn_import_floor(dn_import *node, dunnage_tensor *x)
{
    x = dn_import_clamp(node, x, -FARTHEST, FARTHEST);
    dunnage_tensor *whole = dn_import_cast(node, x, DUNNAGE_INT32);
    dunnage_tensor *rose =
        DN_APPLY(node, dn_import_cast(node, whole, dn_import_type_of(x).dtype), GREATER, x);
    return DN_APPLY(node, whole, SUBTRACT, dn_import_cast(node, rose, DUNNAGE_INT32));
}

/* Where a pixel of an axis is stored, if it is inside; else where the one that stands for it is. */
static dunnage_tensor *stored_place(dn_import *node, const dn_sampler *sampler, int64_t extent,
                                    dunnage_tensor *place)
{
    const int64_t margin = stored_margin(sampler);
    if (sampler->border == DN_BORDER_ZEROS || sampler->border == DN_BORDER_EDGE)
        return dn_import_clamp(node, margin ? DN_APPLY(node, place, ADD, margin) : place, 0,
                               (double)(extent + 2 * margin - 1));
    /* The image and its mirror image repeat. */
    const bool repeats_edge = sampler->border == DN_BORDER_MIRROR || extent == 1;
    const int64_t period = 2 * (extent - !repeats_edge);
    place = DN_APPLY(node, place, MOD, period);
    return DN_APPLY(node, dn_import_subtract_from(node, (double)(period - repeats_edge), place),
                    MIN, place);
}

/* Halves go to the even pixel. */
static dunnage_tensor *nearest_place(dn_import *node, dunnage_tensor *below,
                                     dunnage_tensor *fraction)
{
    dunnage_tensor *up =
        dn_import_cast(node, DN_APPLY(node, fraction, GREATER, 0.5), DUNNAGE_INT32);
    dunnage_tensor *tie = dn_import_cast(node, DN_APPLY(node, fraction, EQUAL, 0.5), DUNNAGE_INT32);
    return DN_APPLY(node, DN_APPLY(node, DN_APPLY(node, tie, BITWISE_AND, below), ADD, up), ADD,
                    below);
}

/* Keys' cubic with a = −0.75, as polynomials of the fraction from the highest power down. */
static dunnage_tensor *cubic_weight(dn_import *node, int tap, dunnage_tensor *fraction)
{
    static const double polynomials[MOST_TAPS][4] = {
        {-0.75, 1.5, -0.75, 0}, {1.25, -2.25, 0, 1}, {-1.25, 1.5, 0.75, 0}, {0.75, -0.75, 0, 0}};
    dunnage_tensor *weight = dn_import_number_like(node, fraction, polynomials[tap][0]);
    for (int power = 1; power < 4; power++)
        weight = DN_APPLY(node, DN_APPLY(node, weight, MULTIPLY, fraction), ADD,
                          polynomials[tap][power]);
    return weight;
}

static axis_taps find_taps(dn_import *node, const dn_sampler *sampler, int axis, dunnage_tensor *x)
{
    dunnage_tensor *below = dn_import_floor(node, x);
    dunnage_tensor *fraction =
        DN_APPLY(node, dn_import_clamp(node, x, -FARTHEST, FARTHEST), SUBTRACT,
                 dn_import_cast(node, below, dn_import_type_of(x).dtype));
    axis_taps taps = {0};
    for (int tap = 0; tap < tap_count(sampler); tap++) {
        dunnage_tensor *place;
        if (sampler->mode == DN_SAMPLE_NEAREST) {
            place = nearest_place(node, below, fraction);
        } else if (sampler->mode == DN_SAMPLE_LINEAR) {
            place = DN_APPLY(node, below, ADD, tap);
            taps.weights[tap] = tap ? fraction : dn_import_subtract_from(node, 1, fraction);
        } else {
            place = DN_APPLY(node, below, ADD, tap - 1);
            taps.weights[tap] = cubic_weight(node, tap, fraction);
        }
        taps.places[tap] = stored_place(node, sampler, sampler->extents[axis], place);
    }
    return taps;
}

static dunnage_tensor *read_rows(dn_import *node, const dn_sampler *sampler, dunnage_tensor *rows,
                                 dunnage_tensor *weights, dunnage_tensor *so_far)
{
    dunnage_tensor *pixels =
        DN_OP(node, dunnage_op_gather, sampler->rows, rows, 0,
              DUNNAGE_OPTIONS(dunnage_index_options, .mode = DUNNAGE_INDEX_CLAMP));
    if (weights)
        pixels = DN_APPLY(node, dn_import_cast(node, pixels, dunnage_tensor_dtype(weights)),
                          MULTIPLY, dn_import_add_axis(node, weights, -1));
    return so_far ? dn_import_binary(node, sampler->join, pixels, so_far) : pixels;
}

/* Joins each combination of the taps of the axes from `axis` on. `rows` counts the earlier ones. */
static dunnage_tensor *join_taps(dn_import *node, const dn_sampler *sampler, const axis_taps *axes,
                                 int axis, dunnage_tensor *rows, dunnage_tensor *weights,
                                 dunnage_tensor *so_far)
{
    if (axis == sampler->rank)
        return read_rows(node, sampler, rows, weights, so_far);
    rows = DN_APPLY(node, rows, MULTIPLY, sampler->extents[axis] + 2 * stored_margin(sampler));
    for (int tap = 0; tap < tap_count(sampler); tap++) {
        dunnage_tensor *weight = axes[axis].weights[tap];
        weight = weight && weights ? DN_APPLY(node, weight, MULTIPLY, weights) : weight;
        so_far = join_taps(node, sampler, axes, axis + 1,
                           DN_APPLY(node, axes[axis].places[tap], ADD, rows),
                           weight ? weight : weights, so_far);
    }
    return so_far;
}

dunnage_tensor *dn_sample(dn_import *node, const dn_sampler *sampler, dunnage_tensor *images,
                          dunnage_tensor *const *coordinates, dunnage_tensor *weights,
                          dunnage_tensor *so_far)
{
    axis_taps axes[DN_MAX_RANK] = {0};
    if (node->status)
        return NULL;
    for (int axis = 0; axis < sampler->rank; axis++)
        axes[axis] = find_taps(node, sampler, axis, coordinates[axis]);
    return join_taps(node, sampler, axes, 0, images, weights, so_far);
}
