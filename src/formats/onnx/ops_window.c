/* Ops that slide a window: convolution, pooling and local response normalization. */
#include "base/integer.h"
#include "formats/onnx/import.h"

#include <inttypes.h>

enum { MAX_SPATIAL = 3 };
enum { PAD_AS_GIVEN, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_NONE };

typedef struct window {
    int rank; /* The spatial axes. */
    int64_t extents[MAX_SPATIAL], strides[MAX_SPATIAL], dilations[MAX_SPATIAL];
    int64_t pads[2 * MAX_SPATIAL];
    dunnage_window_options options; /* It points at the lists above. */
} window;

/* An absent list leaves `values` as it is. */
static void read_list(dn_import *node, const char *name, int count, int64_t least, int64_t *values)
{
    const dn_integers list = dn_import_integers(node, name, DN_NO_INPUT);
    if (list.count && DN_EXPECT(node, list.count == count, "%s has %d values; expected %d", name,
                                list.count, count))
        memcpy(values, list.items, (size_t)count * sizeof *values);
    for (int i = 0; i < count; i++)
        (void)DN_EXPECT(node, values[i] >= least && values[i] <= INT32_MAX,
                        "%s has the value %" PRId64 "; expected %" PRId64 " to %d", name, values[i],
                        least, INT32_MAX);
}

static int64_t reach_of(const window *sliding, int axis)
{
    return (sliding->extents[axis] - 1) * sliding->dilations[axis] + 1;
}

/* Pads so that the result has ceil(extent / stride) positions. */
static void pad_to_same(window *sliding, const int64_t *extents, bool more_after)
{
    for (int axis = 0; axis < sliding->rank; axis++) {
        const int64_t stride = sliding->strides[axis];
        const int64_t reach = reach_of(sliding, axis);
        const int64_t needed = (dn_divide_up(extents[axis], stride) - 1) * stride + reach;
        const int64_t total = DN_MAX(needed - extents[axis], 0);
        sliding->pads[axis] = more_after ? total / 2 : total - total / 2;
        sliding->pads[sliding->rank + axis] = total - sliding->pads[axis];
    }
}

/* `extents` are the window's where the node has no kernel_shape, and may be NULL. */
static bool read_window(dn_import *node, const dunnage_tensor *x, const int64_t *extents,
                        window *sliding)
{
    static const char *const paddings[] = {
        [PAD_AS_GIVEN] = "NOTSET",
        [PAD_SAME_UPPER] = "SAME_UPPER",
        [PAD_SAME_LOWER] = "SAME_LOWER",
        [PAD_NONE] = "VALID",
        NULL,
    };

    const dn_import_type type = dn_import_type_of(x);
    const int rank = type.rank - 2;
    if (!DN_EXPECT(node, rank >= 1 && rank <= MAX_SPATIAL,
                   "the input's shape is %s; expected batch, channels and 1 to 3 more axes",
                   dn_shape_text(type.rank, type.shape).text))
        return false;
    *sliding = (window){.rank = rank, .strides = {1, 1, 1}, .dilations = {1, 1, 1}};
    if (extents)
        memcpy(sliding->extents, extents, sizeof sliding->extents);
    read_list(node, "kernel_shape", rank, 1, sliding->extents);
    read_list(node, "strides", rank, 1, sliding->strides);
    read_list(node, "dilations", rank, 1, sliding->dilations);

    const int padding = dn_import_choice(node, "auto_pad", paddings);
    if (padding == PAD_AS_GIVEN)
        read_list(node, "pads", 2 * rank, 0, sliding->pads);
    else if (padding != PAD_NONE && !node->status)
        pad_to_same(sliding, type.shape + 2, padding == PAD_SAME_UPPER);

    sliding->options = (dunnage_window_options){
        .struct_size = sizeof sliding->options,
        .strides = sliding->strides,
        .dilations = sliding->dilations,
        .pad_before = sliding->pads,
        .pad_after = sliding->pads + rank,
        .ceil_mode = padding == PAD_AS_GIVEN && dn_import_int(node, "ceil_mode", 0),
    };
    return !node->status;
}

static dunnage_tensor *import_conv(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0), *weights = dn_import_input(node, 1);
    const dn_import_type kernel = dn_import_type_of(weights);
    window sliding;
    if (!read_window(node, x, kernel.shape + 2, &sliding))
        return NULL;
    sliding.options.groups = dn_import_int(node, "group", 1);
    if (!DN_EXPECT(node, sliding.options.groups > 0, "group is %" PRId64 "; expected 1 or more",
                   sliding.options.groups) ||
        !DN_EXPECT(node, memcmp(sliding.extents, kernel.shape + 2, sizeof sliding.extents) == 0,
                   "kernel_shape differs from the weights' shape %s",
                   dn_shape_text(kernel.rank, kernel.shape).text))
        return NULL;
    return DN_OP(node, dunnage_op_conv, x, weights, dn_import_optional_input(node, 2),
                 &sliding.options);
}

/* With ceil_mode, the last window may overhang the padding. ONNX's reference and its tests count
 * that part as padding if, and only if, the node has no pads; PyTorch's exports always have them.
 */
static void pad_overhang(window *sliding, const int64_t *extents)
{
    for (int axis = 0; axis < sliding->rank; axis++) {
        const int64_t stride = sliding->strides[axis], reach = reach_of(sliding, axis);
        const int64_t last = dn_divide_up(DN_MAX(extents[axis] - reach, 0), stride) * stride;
        if (last < extents[axis])
            sliding->pads[sliding->rank + axis] = last + reach - extents[axis];
    }
    sliding->options.ceil_mode = false;
}

static dunnage_tensor *import_pool(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    window sliding;
    if (!read_window(node, x, NULL, &sliding))
        return NULL;
    sliding.options.count_padding = dn_import_int(node, "count_include_pad", 0);
    if (sliding.options.count_padding && sliding.options.ceil_mode &&
        !dn_import_integers(node, "pads", DN_NO_INPUT).count)
        pad_overhang(&sliding, dunnage_tensor_shape(x) + 2);
    dunnage_tensor *result = DN_OP(node, dunnage_op_pool, (dunnage_reduction)node->variant, x,
                                   sliding.extents, &sliding.options);
    if (node->variant == DUNNAGE_REDUCE_MAX && dn_import_wants_output(node, 1)) {
        sliding.options.column_major = dn_import_int(node, "storage_order", 0);
        dn_import_set_output(
            node, 1, DN_OP(node, dunnage_op_pool_argmax, x, sliding.extents, &sliding.options));
    }
    return result;
}

/* x / (bias + alpha × the mean square of neighbouring channels)^beta. The channels become a spatial
 * axis, for pooling to sum over. */
static dunnage_tensor *import_lrn(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dn_import_type type = dn_import_type_of(x);
    const int64_t size = dn_import_int(node, "size", 0);
    if (!DN_EXPECT(node, size > 0, "size is %" PRId64 "; expected 1 or more", size) ||
        !DN_EXPECT(node, type.rank >= 2, "the input has no channel axis"))
        return NULL;

    x = dn_import_widen(node, x);
    const int64_t planes[] = {type.shape[0], 1, type.shape[1],
                              dn_import_product(&type, 2, type.rank)};
    const int64_t extents[] = {size, 1}, before[] = {(size - 1) / 2, 0}, after[] = {size / 2, 0};
    dunnage_tensor *y = DN_OP(node, dunnage_op_binary, DUNNAGE_MULTIPLY, x, x);
    y = DN_OP(node, dunnage_op_reshape, y, 4, planes);
    y = DN_OP(node, dunnage_op_pool, DUNNAGE_REDUCE_SUM, y, extents,
              DUNNAGE_OPTIONS(dunnage_window_options, .pad_before = before, .pad_after = after));
    y = dn_import_with_number(node, DUNNAGE_MULTIPLY, y,
                              dn_import_float(node, "alpha", 1e-4F) / (double)size);
    y = dn_import_with_number(node, DUNNAGE_ADD, y, dn_import_float(node, "bias", 1));
    y = dn_import_with_number(node, DUNNAGE_POW, y, dn_import_float(node, "beta", 0.75F));
    y = DN_OP(node, dunnage_op_reshape, y, type.rank, type.shape);
    return dn_import_cast(node, DN_OP(node, dunnage_op_binary, DUNNAGE_DIVIDE, x, y), type.dtype);
}

const dn_onnx_op dn_onnx_window_ops[] = {
    {"Conv", .import = import_conv},
    {"MaxPool", import_pool, .variant = DUNNAGE_REDUCE_MAX},
    {"AveragePool", import_pool, .variant = DUNNAGE_REDUCE_MEAN},
    {"LRN", .import = import_lrn},
    {0},
};
