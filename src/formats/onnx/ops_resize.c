/* Resize, one axis at a time: gathers at indices worked out here, weighted and summed. */
#include "base/integer.h"
#include "formats/onnx/import.h"

#include <inttypes.h>
#include <math.h>

enum { NEAREST, LINEAR, CUBIC };
typedef enum resize_transform {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_NEAREST,
    CROP
} resize_transform;
typedef enum resize_rounding {
    ROUND_PREFER_FLOOR,
    ROUND_PREFER_CEIL,
    FLOOR,
    CEIL,
    TOWARDS_SMALLER_SIDE
} resize_rounding;
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

typedef struct resize_method {
    int mode;
    resize_transform transform;
    resize_rounding rounding;
    bool antialias, exclude_outside;
    float extrapolation, cubic_slope;
} resize_method;

typedef struct resize_axis {
    int axis;
    int64_t from, to;
    double numerator, denominator; /* The scale, apart, so that a ratio of extents stays exact. */
    double crop_start, crop_end;
} resize_axis;

static resize_method read_method(dn_import *node)
{
    static const char *const modes[] = {
        [NEAREST] = "nearest", [LINEAR] = "linear", [CUBIC] = "cubic", NULL};
    static const char *const transforms[] = {
        [HALF_PIXEL] = "half_pixel",
        [HALF_PIXEL_SYMMETRIC] = "half_pixel_symmetric",
        [PYTORCH_HALF_PIXEL] = "pytorch_half_pixel",
        [ALIGN_CORNERS] = "align_corners",
        [ASYMMETRIC] = "asymmetric",
        [TF_NEAREST] = "tf_half_pixel_for_nn",
        [CROP] = "tf_crop_and_resize",
        NULL,
    };
    static const char *const roundings[] = {
        [ROUND_PREFER_FLOOR] = "round_prefer_floor",
        [ROUND_PREFER_CEIL] = "round_prefer_ceil",
        [FLOOR] = "floor",
        [CEIL] = "ceil",
        NULL,
    };

    const int mode = dn_import_choice(node, "mode", modes);
    const float slope = dn_import_float(node, "cubic_coeff_a", -0.75F);
    if (node->opset < 11)
        return (resize_method){.mode = mode,
                               .cubic_slope = slope,
                               .transform = ASYMMETRIC,
                               .rounding = TOWARDS_SMALLER_SIDE};
    return (resize_method){
        .mode = mode,
        .cubic_slope = slope,
        .transform = dn_import_choice(node, "coordinate_transformation_mode", transforms),
        .rounding = dn_import_choice(node, "nearest_mode", roundings),
        .antialias = dn_import_int(node, "antialias", 0),
        .exclude_outside = dn_import_int(node, "exclude_outside", 0),
        .extrapolation = dn_import_float(node, "extrapolation_value", 0),
    };
}

/* Where in the input an output position falls. */
static double source_position(const resize_method *method, const resize_axis *along, int64_t index)
{
    const double i = (double)index, from = (double)along->from, to = (double)along->to;
    const double centre = (i + 0.5) * along->denominator / along->numerator;
    const double fraction = to > 1 ? i / (to - 1) : 0.5;
    switch (method->transform) {
    case HALF_PIXEL_SYMMETRIC:
        return centre - 0.5 + (from - to * along->denominator / along->numerator) / 2;
    case PYTORCH_HALF_PIXEL:
        return to > 1 ? centre - 0.5 : 0;
    case ALIGN_CORNERS:
        return to > 1 ? i * (from - 1) / (to - 1) : 0;
    case ASYMMETRIC:
        return i * along->denominator / along->numerator;
    case TF_NEAREST:
        return centre;
    case CROP:
        return (along->crop_start * (1 - fraction) + along->crop_end * fraction) * (from - 1);
    case HALF_PIXEL:
        break;
    }
    return centre - 0.5;
}

static uint64_t clamp_index(double position, const resize_axis *along)
{
    return (uint64_t)fmin(fmax(position, 0), (double)(along->from - 1));
}

static double round_position(const resize_method *method, const resize_axis *along, double exact)
{
    /* Scales are float32, so digits beyond that would turn 3 / 0.6 into a little under 5. */
    const double position = exact < 0x1p20 ? (float)exact : exact;
    switch (method->rounding) {
    case ROUND_PREFER_FLOOR:
        return ceil(position - 0.5);
    case ROUND_PREFER_CEIL:
        return floor(position + 0.5);
    case FLOOR:
        return floor(position);
    case CEIL:
        return ceil(position);
    case TOWARDS_SMALLER_SIDE:
        break;
    }
    return along->numerator < along->denominator ? ceil(position) : floor(position);
}

static dunnage_tensor *gather(dn_import *node, dunnage_tensor *x, dunnage_tensor *indices, int axis)
{
    return DN_OP(node, dunnage_op_gather, x, indices, axis,
                 DUNNAGE_OPTIONS(dunnage_index_options, .mode = DUNNAGE_INDEX_CLAMP));
}

static dunnage_tensor *pick_nearest(dn_import *node, const resize_method *method,
                                    const resize_axis *along, dunnage_tensor *x)
{
    dn_ndarray *indices = dn_import_array(node, DUNNAGE_INT32, 1, &along->to);
    for (int64_t i = 0; indices && i < along->to; i++) {
        const double position = round_position(method, along, source_position(method, along, i));
        dn_ndarray_set(indices, i, clamp_index(position, along));
    }
    return gather(node, x, dn_import_constant(node, indices), along->axis);
}

/* A triangle, or Keys' cubic, at a distance that is counted in radii. */
static double filter(const resize_method *method, double distance)
{
    if (method->mode == LINEAR || distance >= 1)
        return fmax(1 - distance, 0);
    const double x = 2 * distance, a = method->cubic_slope;
    return x <= 1 ? (x - 1) * ((a + 2) * x * x - x - 1) : a * (x - 1) * (x - 2) * (x - 2);
}

/* Fills one output position's column of [taps, positions] with a filter of this radius. */
static void weigh(const resize_method *method, const resize_axis *along, int64_t index,
                  double radius, dn_ndarray *indices, dn_ndarray *weights)
{
    const double position = source_position(method, along, index);
    const double first = floor(position - radius) + 1;
    double *column = (double *)weights->owned + index, sum = 0;
    for (int64_t tap = 0; tap < weights->shape[0]; tap++) {
        const double source = first + (double)tap;
        const bool excluded =
            method->exclude_outside && (source < 0 || source >= (double)along->from);
        sum += column[tap * along->to] =
            excluded ? 0 : filter(method, fabs(source - position) / radius);
        dn_ndarray_set(indices, tap * along->to + index, clamp_index(source, along));
    }
    for (int64_t tap = 0; sum > 0 && tap < weights->shape[0]; tap++)
        column[tap * along->to] /= sum;
}

/* A tap of weight 0 would make NaN of an infinity that it reads. Such taps read the heaviest one's
 * element instead, and share its weight. */
static void share_heaviest(int64_t index, dn_ndarray *indices, dn_ndarray *weights)
{
    double *table = weights->owned;
    int64_t heaviest = index, sharers = 1;
    for (int64_t at = index; at < weights->count; at += weights->shape[1]) {
        heaviest = table[at] > table[heaviest] ? at : heaviest;
        sharers += table[at] == 0;
    }
    table[heaviest] /= (double)sharers;
    for (int64_t at = index; at < weights->count; at += weights->shape[1]) {
        if (table[at] != 0)
            continue;
        table[at] = table[heaviest];
        dn_ndarray_set(indices, at, dn_ndarray_get(indices, heaviest));
    }
}

static dunnage_tensor *interpolate(dn_import *node, const resize_method *method,
                                   const resize_axis *along, dunnage_tensor *x)
{
    const double stretch = method->antialias ? fmax(along->denominator / along->numerator, 1) : 1;
    const double radius = method->mode == CUBIC ? 2 * stretch : stretch;
    const int64_t shape[] = {(int64_t)fmin(ceil(2 * radius), INT32_MAX), along->to};
    dn_ndarray *index_table = dn_import_array(node, DUNNAGE_INT32, 2, shape);
    dn_ndarray *weight_table = dn_import_array(node, DUNNAGE_FLOAT64, 2, shape);
    if (!index_table || !weight_table)
        return NULL;
    for (int64_t i = 0; i < along->to; i++) {
        weigh(method, along, i, radius, index_table, weight_table);
        share_heaviest(i, index_table, weight_table);
    }
    dn_import_try(node, dn_ndarray_convert(weight_table, dunnage_tensor_dtype(x)));
    dunnage_tensor *indices = dn_import_constant(node, index_table);
    dunnage_tensor *weights = dn_import_along(node, dn_import_constant(node, weight_table),
                                              along->axis, dn_import_type_of(x).rank);

    const int64_t axis = along->axis;
    if (shape[0] > 4) {
        x = dn_import_binary(node, DUNNAGE_MULTIPLY, gather(node, x, indices, along->axis),
                             weights);
        x = DN_OP(node, dunnage_op_reduce, DUNNAGE_REDUCE_SUM, x, 1, &axis);
        return DN_VIEW(node, dunnage_tensor_squeeze, x, 1, &axis);
    }
    /* Taken apart, a few taps fuse into a pass each, with nothing in between. */
    dunnage_tensor *sum = NULL;
    for (int tap = 0; tap < shape[0]; tap++) {
        dunnage_tensor *row = DN_VIEW(node, dunnage_tensor_select, indices, 0, tap);
        dunnage_tensor *factor = DN_VIEW(node, dunnage_tensor_select, weights, 0, tap);
        dunnage_tensor *term =
            dn_import_binary(node, DUNNAGE_MULTIPLY, gather(node, x, row, along->axis), factor);
        sum = sum ? dn_import_binary(node, DUNNAGE_ADD, sum, term) : term;
    }
    return sum;
}

static dunnage_tensor *extrapolate(dn_import *node, const resize_method *method,
                                   const resize_axis *along, dunnage_tensor *x)
{
    dn_ndarray *inside = dn_import_array(node, DUNNAGE_BOOL, 1, &along->to);
    for (int64_t i = 0; inside && i < along->to; i++) {
        const float position = (float)source_position(method, along, i);
        dn_ndarray_set(inside, i, position >= 0 && position <= (float)(along->from - 1));
    }
    dunnage_tensor *value =
        dn_import_scalar(node, dn_import_type_of(x).dtype, dunnage_real(method->extrapolation));
    dunnage_tensor *mask = dn_import_along(node, dn_import_constant(node, inside), along->axis,
                                           dn_import_type_of(x).rank);
    return DN_OP(node, dunnage_op_where, mask, x, value);
}

/* NULL for an operand that is absent or, as opset 11 had to write that, empty. */
static const dn_ndarray *list_operand(dn_import *node, uint32_t index, const char *name, int count)
{
    const dn_ndarray *list = dn_import_has_input(node, index) ? dn_import_host_input(node, index)
                                                              : dn_import_floats(node, name);
    if (!list || list->count == 0 ||
        !DN_EXPECT(node, list->count == count, "%s has %" PRId64 " values; expected %d", name,
                   list->count, count))
        return NULL;
    return list;
}

static void keep_aspect_ratio(int policy, int count, resize_axis *axes)
{
    resize_axis chosen = axes[0];
    for (int i = 1; i < count; i++) {
        const bool smaller =
            axes[i].numerator * chosen.denominator < chosen.numerator * axes[i].denominator;
        if (smaller == (policy == NOT_LARGER))
            chosen = axes[i];
    }
    for (int i = 0; i < count; i++) {
        axes[i].numerator = chosen.numerator;
        axes[i].denominator = chosen.denominator;
    }
}

/* Returns the number of axes. */
static int read_axes(dn_import *node, const resize_method *method, const dn_import_type *type,
                     resize_axis *axes)
{
    static const char *const policies[] = {
        [STRETCH] = "stretch", [NOT_LARGER] = "not_larger", [NOT_SMALLER] = "not_smaller", NULL};

    const dn_integers named = dn_import_integers(node, "axes", DN_NO_INPUT);
    const int count = named.count ? named.count : type->rank;
    const dn_ndarray *crop =
        method->transform == CROP ? list_operand(node, 1, "roi", 2 * count) : NULL;
    const dn_ndarray *scales = list_operand(node, node->opset < 11 ? 1 : 2, "scales", count);
    const dn_ndarray *sizes = list_operand(node, 3, "sizes", count);
    const dn_ndarray *given = sizes ? sizes : scales;
    if (!DN_EXPECT(node, given && !(sizes && scales), "it needs either scales or sizes") ||
        !DN_EXPECT(node, count <= type->rank, "axes has more values than the input has axes"))
        return 0;

    for (int i = 0; i < count; i++) {
        const int axis = dn_import_axis(node, named.count ? named.items[i] : i, type->rank);
        axes[i] = (resize_axis){
            .axis = axis,
            .from = type->shape[axis],
            .numerator = dn_ndarray_real(given, i),
            .denominator = sizes ? (double)type->shape[axis] : 1,
            .crop_start = crop ? dn_ndarray_real(crop, i) : 0,
            .crop_end = crop ? dn_ndarray_real(crop, count + i) : 1,
        };
    }
    const int policy =
        sizes ? dn_import_choice(node, "keep_aspect_ratio_policy", policies) : STRETCH;
    if (policy != STRETCH)
        keep_aspect_ratio(policy, count, axes);

    for (int i = 0; i < count; i++) {
        const double exact = (double)axes[i].from * axes[i].numerator / axes[i].denominator;
        const double to = axes[i].from == 0 && axes[i].numerator == 0 ? 0
                          : sizes                                     ? floor(exact + 0.5)
                                                                      : floorf((float)exact);
        if (!DN_EXPECT(node, to >= 0 && to <= INT32_MAX && axes[i].from <= INT32_MAX,
                       "cannot resize an extent of %" PRId64 " to %g", axes[i].from, to))
            return 0;
        axes[i].to = (int64_t)to;
    }
    return count;
}

/* Rounds to the nearest, where a cast would truncate 254.99998. */
static dunnage_tensor *narrow(dn_import *node, dunnage_tensor *x, dunnage_dtype dtype)
{
    if (!dn_dtype_is_integer(dtype) || dunnage_dtype_bits(dtype) > 16)
        return dn_import_cast(node, x, dtype);
    const dunnage_quantization unit = {
        .struct_size = sizeof unit,
        .scale = dn_import_scalar(node, DUNNAGE_FLOAT32, dunnage_real(1)),
    };
    x = DN_OP(node, dunnage_op_quantize, x, dtype, &unit);
    return DN_VIEW(node, dunnage_tensor_with_quantization, x, NULL);
}

static dunnage_tensor *import_resize(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dn_import_type type = dn_import_type_of(x);
    const resize_method method = read_method(node);
    resize_axis axes[DN_MAX_RANK];
    const int count = read_axes(node, &method, &type, axes);

    if (method.mode != NEAREST && type.dtype != DUNNAGE_FLOAT64)
        x = dn_import_cast(node, x, DUNNAGE_FLOAT32);
    for (const resize_axis *along = axes; along < axes + count && x; along++) {
        if (along->numerator == along->denominator && along->crop_start == 0 &&
            along->crop_end == 1)
            continue;
        x = method.mode == NEAREST || along->to == 0 ? pick_nearest(node, &method, along, x)
                                                     : interpolate(node, &method, along, x);
        if (method.transform == CROP)
            x = extrapolate(node, &method, along, x);
    }
    return method.mode != NEAREST ? narrow(node, x, type.dtype) : x;
}

const dn_onnx_op dn_onnx_resize_ops[] = {
    {"Resize", import_resize, .host_operands = ~DN_OPERAND(0)},
    {"Upsample", import_resize, .host_operands = DN_OPERAND(1)},
    {0},
};
