/* Ops that slide a window: convolution, pooling and local response normalization. */
#include "base/integer.h"
#include "formats/onnx/formulas.h"
#include "formats/onnx/pad.h"

#include <inttypes.h>

static dunnage_tensor *import_conv(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0), *weights = dn_import_input(node, 1);
    dn_import_window window;
    if (!dn_import_read_window(node, x, weights, &window))
        return NULL;
    x = dn_import_fold_pad(node, x, &window);
    return DN_OP(node, dunnage_op_conv, x, weights, dn_import_optional_input(node, 2),
                 &window.options);
}

/* A convolution of each channel over the samples of earlier runs and then this one's. */
static dunnage_tensor *import_causal_conv(dn_import *node)
{
    static const char *const activations[] = {"none", "silu", "swish", NULL};
    dunnage_tensor *x = dn_import_input(node, 0), *weights = dn_import_input(node, 1);
    const dn_import_type type = dn_import_type_of(x);
    const int64_t channels = type.shape[1], length = type.shape[2];
    const int64_t taps = dn_import_type_of(weights).shape[2];
    const int64_t dilation = dn_import_int(node, "dilation", 1);
    const bool gated = dn_import_choice(node, "activation", activations);
    int64_t kept;
    if (!dn_import_expect_rank(node, x, "the input", 3) ||
        !dn_import_expect_shape(node, weights, "the weight",
                                DUNNAGE_LIST(channels, 1, DN_MAX(taps, 1))) ||
        !DN_EXPECT(node,
                   dilation > 0 && DN_MUL_FITS(taps - 1, dilation, &kept) && kept <= INT32_MAX,
                   "cannot have %" PRId64 " taps with a dilation of %" PRId64, taps, dilation))
        return NULL;
    const int64_t shape[] = {type.shape[0], channels, kept};
    dunnage_tensor *parts[] = {dn_import_has_input(node, 3)
                                   ? dn_import_input(node, 3)
                                   : dn_import_zeros(node, type.dtype, 3, shape),
                               x};
    dn_import_expect_shape(node, parts[0], "past_state", 3, shape);
    dunnage_tensor *all = DN_OP(node, dunnage_op_concat, 2, parts, 2, NULL);
    dn_import_set_output(node, 1, dn_import_slice(node, all, 2, length, length + kept));
    if (length == 0 || channels == 0)
        return x;

    dunnage_tensor *y = dn_import_empty(node, DUNNAGE_FLOAT32, 3, type.shape);
    DN_OP_INTO(node, y, dunnage_op_conv, all, weights, dn_import_optional_input(node, 2),
               DUNNAGE_OPTIONS(dunnage_window_options, .dilations = taps > 1 ? &dilation : NULL,
                               .groups = channels));
    return dn_import_narrow(node, gated ? dn_import_unary(node, DUNNAGE_SILU, y) : y);
}

/* ONNX Runtime's op is the same as ONNX's while these keep their defaults. */
static void check_microsoft_causal_conv(dn_import *node)
{
    static const struct {
        const char *name;
        int64_t plain;
    } attributes[] = {
        {"ndim", 1},           {"channels_last", 0},       {"state_channels_last", -1},
        {"state_window", 0},   {"state_length", 0},        {"state_update_capacity", 0},
        {"input_channels", 0}, {"input_channel_offset", 0}};
    for (size_t i = 0; i < DN_COUNT_OF(attributes); i++) {
        if (dn_import_int(node, attributes[i].name, attributes[i].plain) != attributes[i].plain)
            dn_import_refuse(node, attributes[i].name);
    }
}

/* With ceil_mode, the last window may overhang the padding. The frameworks and ONNX Runtime leave
 * that part out of a mean's divisor, and so do we. ONNX's tests count it for a dilated window with
 * no pads, which is a form that PyTorch does not have. */
static bool counts_overhang(dn_import *node, const dn_import_window *window)
{
    bool dilated = false;
    for (int axis = 0; axis < window->rank; axis++)
        dilated |= window->dilations[axis] > 1;
    return dilated && window->options.count_padding && window->options.ceil_mode &&
           !dn_import_integers(node, "pads", DN_NO_INPUT).count;
}

static void pad_overhang(dn_import_window *window, const int64_t *extents)
{
    for (int axis = 0; axis < window->rank; axis++) {
        const int64_t stride = window->strides[axis], reach = dn_import_window_reach(window, axis);
        const int64_t last = dn_divide_up(DN_MAX(extents[axis] - reach, 0), stride) * stride;
        if (last < extents[axis])
            window->pads[window->rank + axis] = last + reach - extents[axis];
    }
    window->options.ceil_mode = false;
}

static dunnage_tensor *import_pool(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    dn_import_window window;
    if (!dn_import_read_window(node, x, NULL, &window))
        return NULL;
    window.options.count_padding = dn_import_int(node, "count_include_pad", 0);
    if (counts_overhang(node, &window))
        pad_overhang(&window, dunnage_tensor_shape(x) + 2);
    dunnage_tensor *result = DN_OP(node, dunnage_op_pool, (dunnage_reduction)node->variant, x,
                                   window.extents, &window.options);
    if (node->variant == DUNNAGE_REDUCE_MAX && dn_import_wants_output(node, 1)) {
        window.options.column_major = dn_import_int(node, "storage_order", 0);
        dn_import_set_output(
            node, 1, DN_OP(node, dunnage_op_pool_argmax, x, window.extents, &window.options));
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
    dunnage_tensor *y = dn_import_binary(node, DUNNAGE_MULTIPLY, x, x);
    y = DN_OP(node, dunnage_op_reshape, y, 4, planes);
    y = DN_OP(node, dunnage_op_pool, DUNNAGE_REDUCE_SUM, y, extents,
              DUNNAGE_OPTIONS(dunnage_window_options, .pad_before = before, .pad_after = after));
    y = dn_import_with_number(node, DUNNAGE_MULTIPLY, y,
                              dn_import_float(node, "alpha", 1e-4F) / (double)size);
    y = dn_import_with_number(node, DUNNAGE_ADD, y, dn_import_float(node, "bias", 1));
    y = dn_import_with_number(node, DUNNAGE_POW, y, dn_import_float(node, "beta", 0.75F));
    y = DN_OP(node, dunnage_op_reshape, y, type.rank, type.shape);
    return dn_import_cast(node, dn_import_binary(node, DUNNAGE_DIVIDE, x, y), type.dtype);
}

const dn_onnx_op dn_onnx_window_ops[] = {
    {"Conv", import_conv, .quantized_operands = DN_OPERAND(1)},
    {"CausalConvWithState", .import = import_causal_conv},
    {"CausalConvWithState", import_causal_conv, .domain = DN_MICROSOFT,
     .check_form = check_microsoft_causal_conv},
    {"MaxPool", import_pool, .variant = DUNNAGE_REDUCE_MAX},
    {"AveragePool", import_pool, .variant = DUNNAGE_REDUCE_MEAN},
    {"LRN", .import = import_lrn},
    {0},
};
