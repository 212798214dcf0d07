/* ONNX Runtime's normalizations, each with the sum or the lookups in front of it. The sums are
 * rounded to the node's type, as they were before its optimizer joined them. */
#include "formats/onnx/normalization.h"
#include "formats/onnx/quantized.h"

static dunnage_tensor *add_input(dn_import *node, dunnage_tensor *x, uint32_t index)
{
    return dn_import_has_input(node, index)
               ? dn_import_binary(node, DUNNAGE_ADD, x, dn_import_input(node, index))
               : x;
}

enum { RMS, CENTRED };

static dunnage_tensor *import_skip_norm(dn_import *node)
{
    const bool centred = node->variant == CENTRED;
    dunnage_tensor *x = add_input(node, dn_import_input(node, 0), centred ? 4 : 3);
    x = dn_import_binary(node, DUNNAGE_ADD, x, dn_import_input(node, 1));
    dn_import_set_output(node, 3, x);

    const int axis = dn_import_axis(node, -1, dn_import_type_of(x).rank);
    const float epsilon = dn_import_float(node, "epsilon", 1e-12F);
    if (dn_import_wants_output(node, 1)) {
        dunnage_tensor *mean = dn_import_mean_from(node, x, axis);
        dn_import_set_output(
            node, 1, centred ? mean : dn_import_with_number(node, DUNNAGE_MULTIPLY, mean, 0));
    }
    if (dn_import_wants_output(node, 2))
        dn_import_set_output(node, 2, dn_import_inverse_spread(node, x, axis, epsilon, centred));
    dunnage_tensor *scale = dn_import_input(node, 2);
    return centred ? DN_OP(node, dunnage_op_layer_norm, x, scale, dn_import_optional_input(node, 3),
                           axis, epsilon)
                   : DN_OP(node, dunnage_op_rms_norm, x, scale, axis, epsilon);
}

const dn_onnx_op dn_onnx_fused_norm_ops[] = {
    {"SkipLayerNormalization", import_skip_norm, CENTRED, .domain = DN_MICROSOFT},
    {"SkipSimplifiedLayerNormalization", import_skip_norm, RMS, .domain = DN_MICROSOFT},
    {0},
};
