#include "formats/onnx/window.h"

#include "base/integer.h"

#include <inttypes.h>

void dn_import_read_list(dn_import *node, const char *name, int count, int64_t least,
                         int64_t *values)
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

/* Pads so that the result has ceil(extent / stride) positions. */
static void pad_to_same(dn_import_window *window, const int64_t *extents, bool more_after)
{
    for (int axis = 0; axis < window->rank; axis++) {
        const int64_t stride = window->strides[axis];
        const int64_t reach = dn_import_window_reach(window, axis);
        const int64_t needed = (dn_divide_up(extents[axis], stride) - 1) * stride + reach;
        const int64_t total = DN_MAX(needed - extents[axis], 0);
        window->pads[axis] = more_after ? total / 2 : total - total / 2;
        window->pads[window->rank + axis] = total - window->pads[axis];
    }
}

bool dn_import_read_window(dn_import *node, const dunnage_tensor *x, const dunnage_tensor *weights,
                           dn_import_window *window)
{
    static const char *const paddings[] = {
        [DN_PAD_AS_GIVEN] = "NOTSET",
        [DN_PAD_SAME_UPPER] = "SAME_UPPER",
        [DN_PAD_SAME_LOWER] = "SAME_LOWER",
        [DN_PAD_NONE] = "VALID",
        NULL,
    };

    const dn_import_type type = dn_import_type_of(x);
    const int rank = type.rank - 2;
    if (!DN_EXPECT(node, rank >= 1 && rank <= DN_ONNX_MAX_SPATIAL,
                   "the input's shape is %s; expected batch, channels and 1 to 3 more axes",
                   dn_shape_text(type.rank, type.shape).text))
        return false;
    *window = (dn_import_window){.rank = rank, .strides = {1, 1, 1}, .dilations = {1, 1, 1}};
    const dn_import_type kernel = dn_import_type_of(weights);
    memcpy(window->extents, kernel.shape + 2, sizeof window->extents);
    dn_import_read_list(node, "kernel_shape", rank, 1, window->extents);
    (void)DN_EXPECT(node,
                    !weights ||
                        (kernel.rank == type.rank &&
                         memcmp(window->extents, kernel.shape + 2, sizeof window->extents) == 0),
                    "the input or kernel_shape differs from the weights' shape %s",
                    dn_shape_text(kernel.rank, kernel.shape).text);
    dn_import_read_list(node, "strides", rank, 1, window->strides);
    dn_import_read_list(node, "dilations", rank, 1, window->dilations);

    const dn_auto_pad padding = window->auto_pad =
        (dn_auto_pad)dn_import_choice(node, "auto_pad", paddings);
    if (padding == DN_PAD_AS_GIVEN)
        dn_import_read_list(node, "pads", 2 * rank, 0, window->pads);
    else if (padding != DN_PAD_NONE && !node->status)
        pad_to_same(window, type.shape + 2, padding == DN_PAD_SAME_UPPER);

    window->options = (dunnage_window_options){
        .struct_size = sizeof window->options,
        .strides = window->strides,
        .dilations = window->dilations,
        .pad_before = window->pads,
        .pad_after = window->pads + rank,
        .ceil_mode = padding == DN_PAD_AS_GIVEN && dn_import_int(node, "ceil_mode", 0),
        .groups = weights ? dn_import_int(node, "group", 1) : 0,
    };
    return DN_EXPECT(node, !weights || window->options.groups > 0,
                     "group is %" PRId64 "; expected 1 or more", window->options.groups);
}
