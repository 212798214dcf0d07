/* ConvTranspose, without a product by zero. The results that lie p past a multiple of the stride
 * take only the weights that do, so each such phase is an ordinary convolution. One kernel gives
 * all the phases as channels, and a move interleaves them. */
#include "base/integer.h"
#include "formats/onnx/window.h"

#include <inttypes.h>

enum { SPATIAL = 2, MOST_AXES = 3 + 2 * DN_ONNX_MAX_SPATIAL };

static dunnage_tensor *pad_after(dn_import *node, dunnage_tensor *x, int axis, int64_t width)
{
    int64_t before[DN_MAX_RANK] = {0}, after[DN_MAX_RANK] = {0};
    after[axis] = width;
    return width ? DN_OP(node, dunnage_op_pad, x, before, after, NULL) : x;
}

/* Puts a dilation's zeros between the weights of an axis, and makes it `length` long. */
static dunnage_tensor *dilate(dn_import *node, dunnage_tensor *weights, int axis, int64_t dilation,
                              int64_t length)
{
    dn_import_type type = dn_import_type_of(weights);
    type.shape[axis] *= dilation;
    weights = DN_VIEW(node, dunnage_tensor_unsqueeze, weights, DUNNAGE_LIST(axis + 1));
    weights = pad_after(node, weights, axis + 1, dilation - 1);
    weights = DN_OP(node, dunnage_op_reshape, weights, type.rank, type.shape);
    return pad_after(node, weights, axis, length - type.shape[axis]);
}

/* From [inputs, outputs of a group, window...] to [outputs × phases, inputs of a group, taps...].
 */
static dunnage_tensor *split_phases(dn_import *node, dunnage_tensor *weights,
                                    const dn_import_window *window, const int64_t *taps)
{
    const dn_import_type type = dn_import_type_of(weights);
    const int rank = window->rank;
    const int64_t groups = window->options.groups, inputs = type.shape[0] / groups;
    int64_t split[MOST_AXES] = {groups, inputs, type.shape[1]}, order[MOST_AXES] = {0, 2};
    int64_t merged[MOST_AXES] = {-1, inputs}, tap_axes[DN_ONNX_MAX_SPATIAL];
    order[2 + rank] = 1;
    for (int i = 0; i < rank; i++) {
        weights =
            dilate(node, weights, SPATIAL + i, window->dilations[i], taps[i] * window->strides[i]);
        split[3 + 2 * i] = merged[SPATIAL + i] = taps[i];
        split[4 + 2 * i] = window->strides[i];
        order[2 + i] = 4 + 2 * i;
        order[3 + rank + i] = tap_axes[i] = 3 + 2 * i;
    }
    weights = DN_OP(node, dunnage_op_reshape, weights, 3 + 2 * rank, split);
    weights = DN_VIEW(node, dunnage_tensor_flip, weights, rank, tap_axes);
    weights = DN_VIEW(node, dunnage_tensor_permute, weights, 3 + 2 * rank, order);
    return DN_OP(node, dunnage_op_reshape, weights, type.rank, merged);
}

/* From [batch, outputs × phases, places...] to [batch, outputs, places × phases...]. */
static dunnage_tensor *interleave(dn_import *node, dunnage_tensor *y, int64_t outputs,
                                  const dn_import_window *window)
{
    const dn_import_type type = dn_import_type_of(y);
    const int rank = window->rank;
    int64_t split[MOST_AXES] = {type.shape[0], outputs}, order[MOST_AXES] = {0, 1};
    int64_t merged[MOST_AXES] = {type.shape[0], outputs};
    for (int i = 0; i < rank; i++) {
        split[SPATIAL + i] = window->strides[i];
        split[SPATIAL + rank + i] = type.shape[SPATIAL + i];
        order[SPATIAL + 2 * i] = SPATIAL + rank + i;
        order[SPATIAL + 2 * i + 1] = SPATIAL + i;
        merged[SPATIAL + i] = type.shape[SPATIAL + i] * window->strides[i];
    }
    y = DN_OP(node, dunnage_op_reshape, y, SPATIAL + 2 * rank, split);
    y = DN_VIEW(node, dunnage_tensor_permute, y, SPATIAL + 2 * rank, order);
    return DN_OP(node, dunnage_op_reshape, y, type.rank, merged);
}

/* Here the pads come off the result. A wanted shape decides them, if there is one. */
static dunnage_tensor *crop(dn_import *node, dunnage_tensor *y, const int64_t *input,
                            const dn_import_window *window)
{
    const int rank = window->rank;
    const bool upper = window->auto_pad == DN_PAD_SAME_UPPER;
    const bool same = upper || window->auto_pad == DN_PAD_SAME_LOWER;
    int64_t extra[DN_ONNX_MAX_SPATIAL] = {0}, before[DN_MAX_RANK] = {0}, after[DN_MAX_RANK] = {0};
    dn_import_read_list(node, "output_padding", rank, 0, extra);
    int64_t wanted[DN_ONNX_MAX_SPATIAL] = {0};
    dn_import_read_list(node, "output_shape", rank, 0, wanted);

    for (int i = 0; i < rank && !node->status; i++) {
        const int64_t whole =
            (input[i] - 1) * window->strides[i] + dn_import_window_reach(window, i) + extra[i];
        int64_t start = window->pads[i], length = whole - start - window->pads[rank + i];
        if (wanted[i] || same) {
            length = wanted[i] ? wanted[i] : input[i] * window->strides[i];
            const int64_t excess = DN_MAX(whole - length, 0);
            start = upper ? excess / 2 : excess - excess / 2;
        }
        before[SPATIAL + i] = -start;
        after[SPATIAL + i] = start + length - dunnage_tensor_shape(y)[SPATIAL + i];
    }
    return DN_OP(node, dunnage_op_pad, y, before, after, NULL);
}

static dunnage_tensor *import_conv_transpose(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0), *weights = dn_import_input(node, 1);
    const dn_import_type type = dn_import_type_of(x), kernel = dn_import_type_of(weights);
    dn_import_window window;
    if (!dn_import_read_window(node, x, weights, &window) ||
        !DN_EXPECT(node,
                   type.shape[1] > 0 && kernel.shape[0] == type.shape[1] &&
                       kernel.shape[0] % window.options.groups == 0,
                   "the weights' shape %s does not suit %" PRId64 " channels in %" PRId64 " groups",
                   dn_shape_text(kernel.rank, kernel.shape).text, type.shape[1],
                   window.options.groups))
        return NULL;

    int64_t taps[DN_ONNX_MAX_SPATIAL] = {0}, margins[DN_ONNX_MAX_SPATIAL] = {0};
    for (int i = 0; i < window.rank; i++) {
        taps[i] = dn_divide_up(dn_import_window_reach(&window, i), window.strides[i]);
        margins[i] = taps[i] - 1;
        if (!DN_EXPECT(node,
                       type.shape[SPATIAL + i] + taps[i] <= DN_MAX_ELEMENTS / window.strides[i],
                       "the result's extent overflows"))
            return NULL;
    }
    dunnage_tensor *y =
        DN_OP(node, dunnage_op_conv, x, split_phases(node, weights, &window, taps), NULL,
              DUNNAGE_OPTIONS(dunnage_window_options, .pad_before = margins, .pad_after = margins,
                              .groups = window.options.groups));
    y = interleave(node, y, kernel.shape[1] * window.options.groups, &window);
    y = crop(node, y, type.shape + SPATIAL, &window);
    if (!dn_import_has_input(node, 2))
        return y;
    dunnage_tensor *bias = DN_VIEW(node, dunnage_tensor_reshape, dn_import_input(node, 2),
                                   DUNNAGE_LIST(kernel.shape[1] * window.options.groups));
    return dn_import_binary(node, DUNNAGE_ADD, y, dn_import_along(node, bias, 1, type.rank));
}

const dn_onnx_op dn_onnx_transposed_ops[] = {
    {"ConvTranspose", .import = import_conv_transpose},
    {0},
};
