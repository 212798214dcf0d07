/* Resize and Upsample: from a node's attributes and operands to the op's shape and options. */
#include "formats/onnx/import.h"

#include <inttypes.h>
#include <math.h>

enum { STRETCH, NOT_LARGER, NOT_SMALLER };

typedef struct resize_axis {
    int axis;
    double numerator, denominator; /* The scale, apart, so that a ratio of extents stays exact. */
} resize_axis;

/* Each list has a value for each of the input's axes. */
typedef struct resize_target {
    dn_import_type type;
    double scales[DN_MAX_RANK];
    double region[2 * DN_MAX_RANK];
} resize_target;

static dunnage_resize_options read_options(dn_import *node)
{
    static const char *const modes[] = {[DUNNAGE_RESIZE_NEAREST] = "nearest",
                                        [DUNNAGE_RESIZE_LINEAR] = "linear",
                                        [DUNNAGE_RESIZE_CUBIC] = "cubic",
                                        NULL};
    static const char *const coordinates[] = {
        [DUNNAGE_COORDINATES_HALF_PIXEL] = "half_pixel",
        [DUNNAGE_COORDINATES_HALF_PIXEL_SYMMETRIC] = "half_pixel_symmetric",
        [DUNNAGE_COORDINATES_PYTORCH_HALF_PIXEL] = "pytorch_half_pixel",
        [DUNNAGE_COORDINATES_ALIGN_CORNERS] = "align_corners",
        [DUNNAGE_COORDINATES_ASYMMETRIC] = "asymmetric",
        [DUNNAGE_COORDINATES_TF_HALF_PIXEL_FOR_NN] = "tf_half_pixel_for_nn",
        [DUNNAGE_COORDINATES_TF_CROP_AND_RESIZE] = "tf_crop_and_resize",
        NULL,
    };
    static const char *const roundings[] = {
        [DUNNAGE_ROUND_PREFER_FLOOR] = "round_prefer_floor",
        [DUNNAGE_ROUND_PREFER_CEIL] = "round_prefer_ceil",
        [DUNNAGE_ROUND_FLOOR] = "floor",
        [DUNNAGE_ROUND_CEIL] = "ceil",
        NULL,
    };

    dunnage_resize_options options = {
        .struct_size = sizeof options,
        .mode = dn_import_choice(node, "mode", modes),
        .coordinates = DUNNAGE_COORDINATES_ASYMMETRIC,
        .rounding = DUNNAGE_ROUND_BY_SCALE,
        .has_cubic_slope = true,
        .cubic_slope = dn_import_float(node, "cubic_coeff_a", -0.75F),
    };
    if (node->opset < 11)
        return options;
    options.coordinates = dn_import_choice(node, "coordinate_transformation_mode", coordinates);
    options.rounding = dn_import_choice(node, "nearest_mode", roundings);
    options.antialias = dn_import_int(node, "antialias", 0);
    options.exclude_outside = dn_import_int(node, "exclude_outside", 0);
    options.outside = dn_import_float(node, "extrapolation_value", 0);
    return options;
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

/* Sizes are rounded to the nearest, and scales down. */
static void set_extent(dn_import *node, const resize_axis *along, bool sized, resize_target *target)
{
    const int64_t from = target->type.shape[along->axis];
    const double exact = (double)from * along->numerator / along->denominator;
    const double to = from == 0 && along->numerator == 0 ? 0
                      : sized                            ? floor(exact + 0.5)
                                                         : floorf((float)exact);
    if (!DN_EXPECT(node, to >= 0 && to <= INT32_MAX, "cannot resize an extent of %" PRId64 " to %g",
                   from, to))
        return;
    target->type.shape[along->axis] = (int64_t)to;
    if (to > 0 && to != exact)
        target->scales[along->axis] = along->numerator / along->denominator;
}

/* The target starts with the input's type and shape. */
static void read_target(dn_import *node, bool crops, resize_target *target)
{
    static const char *const policies[] = {
        [STRETCH] = "stretch", [NOT_LARGER] = "not_larger", [NOT_SMALLER] = "not_smaller", NULL};

    const int rank = target->type.rank;
    const dn_integers named = dn_import_integers(node, "axes", DN_NO_INPUT);
    const int count = named.count ? named.count : rank;
    const dn_ndarray *crop = crops ? list_operand(node, 1, "roi", 2 * count) : NULL;
    const dn_ndarray *scales = list_operand(node, node->opset < 11 ? 1 : 2, "scales", count);
    const dn_ndarray *sizes = list_operand(node, 3, "sizes", count);
    const dn_ndarray *given = sizes ? sizes : scales;
    if (!DN_EXPECT(node, given && !(sizes && scales), "it needs either scales or sizes") ||
        !DN_EXPECT(node, count <= rank, "axes has more values than the input has axes"))
        return;

    for (int axis = 0; axis < rank; axis++)
        target->region[rank + axis] = 1;
    resize_axis axes[DN_MAX_RANK] = {0};
    uint32_t seen = 0;
    for (int i = 0; i < count; i++) {
        const int axis = dn_import_axis(node, named.count ? named.items[i] : i, rank);
        (void)DN_EXPECT(node, !(seen >> axis & 1), "axes has %d twice", axis);
        seen |= 1U << axis;
        axes[i] = (resize_axis){axis, dn_ndarray_real(given, i),
                                sizes ? (double)target->type.shape[axis] : 1};
        if (crop) {
            target->region[axis] = dn_ndarray_real(crop, i);
            target->region[rank + axis] = dn_ndarray_real(crop, count + i);
        }
    }
    const int policy =
        sizes ? dn_import_choice(node, "keep_aspect_ratio_policy", policies) : STRETCH;
    if (policy != STRETCH)
        keep_aspect_ratio(policy, count, axes);
    for (int i = 0; i < count; i++)
        set_extent(node, &axes[i], sizes != NULL, target);
}

static dunnage_tensor *import_resize(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    dunnage_resize_options options = read_options(node);
    const bool crops = options.coordinates == DUNNAGE_COORDINATES_TF_CROP_AND_RESIZE;
    resize_target target = {.type = dn_import_type_of(x)};
    read_target(node, crops, &target);
    options.scales = target.scales;
    options.region = crops ? target.region : NULL;
    return DN_OP(node, dunnage_op_resize, x, target.type.rank, target.type.shape, &options);
}

const dn_onnx_op dn_onnx_resize_ops[] = {
    {"Resize", import_resize, .host_operands = ~DN_OPERAND(0)},
    {"Upsample", import_resize, .host_operands = DN_OPERAND(1)},
    {0},
};
