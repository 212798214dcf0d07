/* The products and activations that ONNX Runtime's optimizer joins into one node. They are taken
 * apart here, and the graph fuses them again. */
#include "formats/onnx/formulas.h"
#include "formats/onnx/window.h"

#include <inttypes.h>

/* ONNX's op of this name, on the node's own inputs and attributes. */
static dunnage_tensor *import_as(dn_import *node, const char *name)
{
    const dn_onnx_op *op = dn_onnx_find_op((dn_bytes){0}, dn_text_of(name));
    node->variant = op->variant;
    return op->import(node);
}

static dunnage_tensor *add_input(dn_import *node, dunnage_tensor *x, uint32_t index)
{
    return dn_import_has_input(node, index) && dn_import_expect_alike(node, index)
               ? dn_import_binary(node, DUNNAGE_ADD, x, dn_import_wide_input(node, index))
               : x;
}

/* Input 0, widened, plus the optional input 1. */
static dunnage_tensor *biased_input(dn_import *node)
{
    return add_input(node, dn_import_wide_input(node, 0), 1);
}

/* ---- Activations ---- */

static dunnage_tensor *import_biased_unary(dn_import *node)
{
    return dn_import_narrow(
        node, dn_import_unary(node, (dunnage_unary)node->variant, biased_input(node)));
}

static dunnage_tensor *import_bias_add(dn_import *node)
{
    return dn_import_narrow(node, add_input(node, biased_input(node), 2));
}

/* The first half of the last axis, times the GELU of the second. */
static dunnage_tensor *import_bias_split_gelu(dn_import *node)
{
    dunnage_tensor *x = biased_input(node);
    const dn_import_type type = dn_import_type_of(x);
    const int64_t width = type.rank ? type.shape[type.rank - 1] : 1;
    if (!DN_EXPECT(node, width % 2 == 0, "the last extent is %" PRId64 "; expected an even one",
                   width))
        return NULL;
    dunnage_tensor *gate = dn_import_slice(node, x, -1, width / 2, width);
    gate = dn_import_unary(node, DUNNAGE_GELU, gate);
    x = dn_import_slice(node, x, -1, 0, width / 2);
    return dn_import_narrow(node, dn_import_binary(node, DUNNAGE_MULTIPLY, gate, x));
}

/* ---- Matrix products ---- */

/* The name of an op, or "" for none. */
static const char *read_activation(dn_import *node)
{
    static const char *const names[] = {
        "",    "Relu", "Sigmoid", "Tanh",     "LeakyRelu", "HardSigmoid",     "HardSwish",
        "Elu", "Selu", "Celu",    "Softsign", "Softplus",  "ThresholdedRelu", NULL,
    };
    return names[dn_import_choice(node, "activation", names)];
}

static void check_product(dn_import *node)
{
    (void)read_activation(node);
}

/* The activation's own attributes are there too, each with a prefix. */
static dunnage_tensor *activate_product(dn_import *node, dunnage_tensor *y)
{
    const char *activation = read_activation(node);
    if (!*activation || !y)
        return y;
    node->first_input = y;
    node->quantized_input = DN_NO_INPUT;
    node->attribute_prefix = "activation_";
    return import_as(node, activation);
}

static dunnage_tensor *import_fused_gemm(dn_import *node)
{
    return activate_product(node, import_as(node, "Gemm"));
}

/* With `batch`, the rows are the first axis and not the last but one. */
static dunnage_tensor *matmul_operand(dn_import *node, uint32_t index, const char *transposed,
                                      const char *batch)
{
    dunnage_tensor *x = dn_import_input(node, index);
    const int rank = dn_import_type_of(x).rank;
    if (rank < 2)
        return x;
    const bool rows_first = dn_import_int(node, batch, 0);
    const bool swapped = dn_import_int(node, transposed, 0);
    int64_t order[DN_MAX_RANK];
    for (int axis = 0; axis < rank - 2; axis++)
        order[axis] = axis + rows_first;
    order[rank - 2 + swapped] = rows_first ? 0 : rank - 2;
    order[rank - 1 - swapped] = rank - 1;
    return DN_VIEW(node, dunnage_tensor_permute, x, rank, order);
}

static dunnage_tensor *import_fused_matmul(dn_import *node)
{
    dunnage_tensor *a = matmul_operand(node, 0, "transA", "transBatchA");
    dunnage_tensor *b = matmul_operand(node, 1, "transB", "transBatchB");
    dn_import_expect_alike(node, 1);
    return activate_product(
        node, dn_import_scaled_matmul(node, a, b, dn_import_float(node, "alpha", 1), NULL));
}

static dunnage_tensor *import_gemm_fast_gelu(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0), *weights = dn_import_input(node, 1);
    x = add_input(node, dn_import_wide_matmul(node, x, weights), 2);
    return dn_import_narrow(node, dn_import_unary(node, DUNNAGE_GELU_TANH, x));
}

/* ---- Convolutions ---- */

static void check_convolution(dn_import *node)
{
    if (!dn_text_is(dn_import_string(node, "activation"), "Clip"))
        check_product(node);
}

static dunnage_tensor *activate_convolution(dn_import *node, dunnage_tensor *y)
{
    enum { LEAKY, HARD_SIGMOID, CLIP, OTHER };
    static const char *const with_parameters[] = {"LeakyRelu", "HardSigmoid", "Clip"};
    const dn_bytes name = dn_import_string(node, "activation");
    int kind = LEAKY;
    while (kind < OTHER && !dn_text_is(name, with_parameters[kind]))
        kind++;
    if (kind == OTHER)
        return activate_product(node, y);

    const dn_ndarray *list = dn_import_floats(node, "activation_params");
    const int count = kind == LEAKY ? 1 : 2;
    if (!DN_EXPECT(node, list && list->count == count, "%s takes %d activation_params",
                   with_parameters[kind], count))
        return NULL;
    const float *parameters = list->data;
    if (kind != CLIP)
        return DN_OP(node, dunnage_op_unary,
                     kind == LEAKY ? DUNNAGE_LEAKY_RELU : DUNNAGE_HARD_SIGMOID, y, parameters);
    y = dn_import_with_number(node, DUNNAGE_MAX, y, parameters[0]);
    return dn_import_with_number(node, DUNNAGE_MIN, y, parameters[1]);
}

/* Bits for the tensors whose channels are last. */
enum { IMAGES_LAST = 1, WEIGHTS_LAST = 2 };

static dunnage_tensor *import_fused_conv(dn_import *node)
{
    const int last = node->variant;
    dunnage_tensor *x = dn_import_input(node, 0), *weights = dn_import_input(node, 1);
    const int end = dn_import_type_of(x).rank - 1;
    x = last & IMAGES_LAST ? dn_import_move_axis(node, x, end, 1) : x;
    weights = last & WEIGHTS_LAST ? dn_import_move_axis(node, weights, end, 1) : weights;
    dn_import_window window;
    if (!dn_import_read_window(node, x, weights, &window))
        return NULL;
    x = DN_OP(node, dunnage_op_conv, x, weights, dn_import_optional_input(node, 2),
              &window.options);
    x = last & IMAGES_LAST ? dn_import_move_axis(node, x, 1, end) : x;
    if (dn_import_has_input(node, 3))
        x = dn_import_binary(node, DUNNAGE_ADD, x, dn_import_input(node, 3));
    return activate_convolution(node, x);
}

#define PRODUCT .quantized_operands = DN_OPERAND(1), .domain = DN_MICROSOFT

const dn_onnx_op dn_onnx_fused_ops[] = {
    {"Gelu", import_biased_unary, DUNNAGE_GELU, .domain = DN_MICROSOFT},
    {"BiasGelu", import_biased_unary, DUNNAGE_GELU, .domain = DN_MICROSOFT},
    {"FastGelu", import_biased_unary, DUNNAGE_GELU_TANH, .domain = DN_MICROSOFT},
    {"BiasAdd", import_bias_add, .domain = DN_MICROSOFT},
    {"BiasSplitGelu", import_bias_split_gelu, .domain = DN_MICROSOFT},
    {"FusedGemm", import_fused_gemm, PRODUCT, .check_form = check_product},
    {"FusedMatMul", import_fused_matmul, PRODUCT, .check_form = check_product},
    {"TransposeMatMul", import_fused_matmul, PRODUCT, .check_form = check_product},
    {"GemmFastGelu", import_gemm_fast_gelu, PRODUCT},
    {"FusedConv", import_fused_conv, PRODUCT, .check_form = check_convolution},
    {"NhwcFusedConv", import_fused_conv, IMAGES_LAST, PRODUCT, .check_form = check_convolution},
    {"NhwcConv", import_fused_conv, IMAGES_LAST | WEIGHTS_LAST, PRODUCT,
     .check_form = check_convolution},
    {0},
};
