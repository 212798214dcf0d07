#include "formats/onnx/pad.h"

#include "base/integer.h"
#include "formats/onnx/match.h"

typedef struct onnx_padding {
    int64_t before[DN_MAX_RANK], after[DN_MAX_RANK];
    dunnage_pad_options options;
} onnx_padding;

/* A crop may reach past the other end, into that end's constant: then only the constant is left. */
static void limit_crop(int64_t extent, int64_t *before, int64_t *after)
{
    int64_t total;
    if ((*before < -extent || *after < -extent) && DN_ADD_FITS(*before, *after, &total) &&
        DN_ADD_FITS(total, extent, &total) && total >= 0) {
        *before = -extent;
        *after = total;
    }
}

static onnx_padding read_padding(dn_import *node, const dn_import_type *type)
{
    static const char *const modes[] = {
        [DUNNAGE_PAD_CONSTANT] = "constant",
        [DUNNAGE_PAD_EDGE] = "edge",
        [DUNNAGE_PAD_REFLECT] = "reflect",
        [DUNNAGE_PAD_WRAP] = "wrap",
        NULL,
    };

    onnx_padding padding = {.options.struct_size = sizeof padding.options};
    const dn_integers pads = dn_import_required_integers(node, "pads", 1);
    const dn_integers axes = dn_import_integers(node, "axes", 3);
    const int count = axes.items ? axes.count : type->rank;
    if (!DN_EXPECT(node, pads.count == 2 * count, "pads has %d values; expected %d", pads.count,
                   2 * count))
        return padding;

    for (int i = 0; i < count; i++) {
        const int axis = dn_import_axis(node, axes.items ? axes.items[i] : i, type->rank);
        padding.before[axis] = pads.items[i];
        padding.after[axis] = pads.items[count + i];
    }
    padding.options.mode = (dunnage_pad_mode)dn_import_choice(node, "mode", modes);
    if (padding.options.mode == DUNNAGE_PAD_CONSTANT) {
        for (int axis = 0; axis < type->rank; axis++)
            limit_crop(type->shape[axis], &padding.before[axis], &padding.after[axis]);
        padding.options.value = dn_import_has_input(node, 2)
                                    ? dn_import_scalar_input(node, 2)
                                    : dunnage_real(dn_import_float(node, "value", 0));
    }
    return padding;
}

dunnage_tensor *dn_import_pad(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dn_import_type type = dn_import_type_of(x);
    const onnx_padding padding = read_padding(node, &type);
    return DN_OP(node, dunnage_op_pad, x, padding.before, padding.after, &padding.options);
}

/* A window takes no padding of the batch or the channels, and each side's must stay smaller than
 * the window. */
static bool suits_window(const onnx_padding *padding, const dn_import_window *window)
{
    bool suits = padding->options.mode == DUNNAGE_PAD_CONSTANT && padding->options.value.real == 0;
    for (int axis = -2; axis < window->rank; axis++) {
        const int64_t sides[] = {padding->before[2 + axis], padding->after[2 + axis]};
        for (int side = 0; side < 2; side++) {
            const int64_t room = axis < 0 ? 0
                                          : dn_import_window_reach(window, axis) - 1 -
                                                window->pads[side * window->rank + axis];
            suits &= sides[side] >= 0 && sides[side] <= DN_MIN(room, INT32_MAX / 2);
        }
    }
    return suits;
}

dunnage_tensor *dn_import_fold_pad(dn_import *node, dunnage_tensor *x, dn_import_window *window)
{
    const dunnage_model *model = node->values->model;
    const dn_onnx_node *pad = dn_match_node(model, dn_onnx_input(model, node->source, 0), "Pad");
    if (!pad || !dn_match_is_allowed(node))
        return x;
    dunnage_tensor *inner = dn_match_tensor(node, dn_onnx_input(model, pad, 0));
    const dn_import_type type = dn_import_type_of(inner);

    char message[DN_IMPORT_MESSAGE_BYTES];
    dn_import reader = dn_import_begin(node->values, pad, message);
    const onnx_padding padding = read_padding(&reader, &type);
    if (dn_import_end(&reader) || !inner || dn_import_product(&type, 0, type.rank) == 0 ||
        !suits_window(&padding, window))
        return x;
    for (int axis = 0; axis < window->rank; axis++) {
        window->pads[axis] += padding.before[2 + axis];
        window->pads[window->rank + axis] += padding.after[2 + axis];
    }
    return inner;
}
