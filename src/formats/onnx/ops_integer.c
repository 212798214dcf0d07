/* The products of quantized models, whose sums are exact. Those that ONNX Runtime's quantizer and
 * optimizer add are here too. The scales are applied in the order that it uses, to round alike. */
#include "formats/onnx/quantized.h"
#include "formats/onnx/window.h"

/* The axes that a list of parameters runs along. */
enum { ROWS = -2, COLUMNS = -1, FILTERS = 0, CHANNELS = 1 };

/* An operand of a product. Any of the parameters may be NULL. */
typedef struct factor {
    dunnage_tensor *bytes, *scale, *zero_point;
} factor;

/* ---- Quantizing by a tensor's own range ---- */

static dunnage_tensor *quantize_bytes(dn_import *node, dunnage_tensor *x, dunnage_tensor *scale,
                                      dunnage_tensor *zero_point)
{
    x = DN_OP(node, dunnage_op_quantize, x, DUNNAGE_UINT8,
              DUNNAGE_OPTIONS(dunnage_quantization, .scale = scale, .zero_point = zero_point));
    return DN_VIEW(node, dunnage_tensor_with_quantization, x, NULL);
}

static dunnage_tensor *largest_or_zero(dn_import *node, dunnage_tensor *x)
{
    x = dn_import_unary(node, DUNNAGE_RELU, dn_import_reduce_from(node, DUNNAGE_REDUCE_MAX, x, 0));
    return DN_VIEW(node, dunnage_tensor_reshape, x, 0, NULL);
}

static factor quantize_by_range(dn_import *node, dunnage_tensor *x)
{
    dunnage_tensor *above = largest_or_zero(node, x);
    dunnage_tensor *below = largest_or_zero(node, dn_import_unary(node, DUNNAGE_NEGATE, x));
    dunnage_tensor *range = dn_import_binary(node, DUNNAGE_ADD, above, below);
    dunnage_tensor *scale = dn_import_with_number(node, DUNNAGE_DIVIDE, range, UINT8_MAX);
    scale = DN_OP(node, dunnage_op_where, dn_import_with_number(node, DUNNAGE_EQUAL, range, 0),
                  dn_import_number_like(node, x, 1), scale);
    dunnage_tensor *zero_point = quantize_bytes(node, below, scale, NULL);
    return (factor){quantize_bytes(node, x, scale, zero_point), scale, zero_point};
}

static dunnage_tensor *import_dynamic_quantize(dn_import *node)
{
    const factor x = quantize_by_range(node, dn_import_input(node, 0));
    dn_import_set_output(node, 1, x.scale);
    dn_import_set_output(node, 2, x.zero_point);
    return x.bytes;
}

/* ---- Sums ---- */

static dunnage_tensor *read_scale(dn_import *node, uint32_t index)
{
    return dn_import_widen(node, dn_import_input(node, index));
}

/* From the inputs with these numbers. */
static factor read_factor(dn_import *node, uint32_t bytes, uint32_t scale, uint32_t zero_point)
{
    factor x = {.bytes = dn_import_bytes(node, bytes)};
    x.scale = scale == DN_NO_INPUT ? NULL : read_scale(node, scale);
    x.zero_point = dn_import_zero_point(node, zero_point);
    return x;
}

static dunnage_tensor *centred(dn_import *node, factor x, int axis)
{
    return dn_import_quantized(node, x.bytes, NULL, x.zero_point, axis);
}

static dunnage_tensor *multiply(dn_import *node, factor a, factor b)
{
    dunnage_tensor *left = centred(node, a, ROWS), *right = centred(node, b, COLUMNS);
    dunnage_tensor *sums = DN_OP(node, dunnage_op_matmul, left, right);
    return DN_VIEW(node, dunnage_tensor_with_quantization, sums, NULL);
}

static dunnage_tensor *convolve(dn_import *node, factor x, factor weights, dunnage_tensor *bias)
{
    dn_import_window window;
    if (!dn_import_read_window(node, x.bytes, weights.bytes, &window))
        return NULL;
    dunnage_tensor *input = centred(node, x, CHANNELS), *filters = centred(node, weights, FILTERS);
    dunnage_tensor *sums = DN_OP(node, dunnage_op_conv, input, filters, bias, &window.options);
    return DN_VIEW(node, dunnage_tensor_with_quantization, sums, NULL);
}

static dunnage_tensor *import_matmul_integer(dn_import *node)
{
    const factor a = read_factor(node, 0, DN_NO_INPUT, 2), b = read_factor(node, 1, DN_NO_INPUT, 3);
    return multiply(node, a, b);
}

static dunnage_tensor *import_conv_integer(dn_import *node)
{
    const factor x = read_factor(node, 0, DN_NO_INPUT, 2), w = read_factor(node, 1, DN_NO_INPUT, 3);
    return convolve(node, x, w, NULL);
}

/* ---- Scaled sums ---- */

/* A list of several scales, to broadcast along an axis of the sums. */
static dunnage_tensor *along(dn_import *node, dunnage_tensor *scale, int axis,
                             const dunnage_tensor *sums)
{
    const dn_import_type type = dn_import_type_of(scale);
    const int rank = dn_import_type_of(sums).rank;
    if (scale && dunnage_tensor_element_count(scale) == 1)
        return DN_VIEW(node, dunnage_tensor_reshape, scale, 0, NULL);
    return type.rank == 1 && rank > 1
               ? dn_import_along(node, scale, dn_import_axis(node, axis, rank), rank)
               : scale;
}

static dunnage_tensor *joint_scale(dn_import *node, factor a, factor b, int axis,
                                   const dunnage_tensor *sums)
{
    dunnage_tensor *of_rows = along(node, a.scale, ROWS, sums);
    return dn_import_binary(node, DUNNAGE_MULTIPLY, of_rows, along(node, b.scale, axis, sums));
}

static dunnage_tensor *rescale(dn_import *node, dunnage_tensor *sums, dunnage_tensor *scale)
{
    const dn_import_type type = dn_import_type_of(sums);
    scale = DN_VIEW(node, dunnage_tensor_broadcast, scale, type.rank, type.shape);
    return dn_import_binary(node, DUNNAGE_MULTIPLY, dn_import_cast(node, sums, DUNNAGE_FLOAT32),
                            scale);
}

/* To the scale and the zero point that are the inputs from `index` on. */
static dunnage_tensor *requantize(dn_import *node, dunnage_tensor *sums, dunnage_tensor *scale,
                                  uint32_t index)
{
    dunnage_tensor *divisor = along(node, read_scale(node, index), ROWS, sums);
    dunnage_tensor *y = rescale(node, sums, dn_import_binary(node, DUNNAGE_DIVIDE, scale, divisor));
    const dunnage_dtype dtype = dn_import_type_of(dn_import_input(node, 0)).dtype;
    return dn_import_quantize(node, y, NULL, index + 1, dtype, ROWS);
}

static dunnage_tensor *import_qlinear_matmul(dn_import *node)
{
    const factor a = read_factor(node, 0, 1, 2), b = read_factor(node, 3, 4, 5);
    dunnage_tensor *sums = multiply(node, a, b);
    return requantize(node, sums, joint_scale(node, a, b, COLUMNS, sums), 6);
}

static dunnage_tensor *import_qlinear_conv(dn_import *node)
{
    const factor x = read_factor(node, 0, 1, 2), w = read_factor(node, 3, 4, 5);
    dunnage_tensor *sums = convolve(node, x, w, dn_import_optional_input(node, 8));
    return requantize(node, sums, joint_scale(node, x, w, CHANNELS, sums), 6);
}

static factor gemm_factor(dn_import *node, uint32_t index, const char *transposed)
{
    factor x = read_factor(node, index, index + 1, index + 2);
    const int rank = dn_import_type_of(x.bytes).rank;
    if (DN_EXPECT(node, rank == 2, "an operand's rank is %d; expected 2", rank) &&
        dn_import_int(node, transposed, 0))
        x.bytes = DN_VIEW(node, dunnage_tensor_permute, x.bytes, DUNNAGE_LIST(1, 0));
    return x;
}

/* Its result is float32 unless it is given a scale. */
static dunnage_tensor *import_qgemm(dn_import *node)
{
    const factor a = gemm_factor(node, 0, "transA"), b = gemm_factor(node, 3, "transB");
    dunnage_tensor *sums = multiply(node, a, b);
    if (dn_import_has_input(node, 6)) {
        const dn_import_type type = dn_import_type_of(sums);
        dunnage_tensor *c = dn_import_input(node, 6);
        c = DN_VIEW(node, dunnage_tensor_broadcast, c, type.rank, type.shape);
        sums = dn_import_binary(node, DUNNAGE_ADD, sums, c);
    }
    dunnage_tensor *scale = joint_scale(node, a, b, COLUMNS, sums);
    scale = dn_import_with_number(node, DUNNAGE_MULTIPLY, scale, dn_import_float(node, "alpha", 1));
    return dn_import_has_input(node, 7) ? requantize(node, sums, scale, 7)
                                        : rescale(node, sums, scale);
}

/* In the type of the input `scale`, and with the optional input `bias` added. */
static dunnage_tensor *multiply_to_floats(dn_import *node, factor a, factor b, uint32_t scale,
                                          uint32_t bias)
{
    dunnage_tensor *sums = multiply(node, a, b);
    dunnage_tensor *y = rescale(node, sums, joint_scale(node, a, b, COLUMNS, sums));
    if (dn_import_has_input(node, bias))
        y = dn_import_binary(node, DUNNAGE_ADD, y,
                             dn_import_widen(node, dn_import_input(node, bias)));
    return dn_import_cast(node, y, dn_import_type_of(dn_import_input(node, scale)).dtype);
}

static dunnage_tensor *import_matmul_integer_to_float(dn_import *node)
{
    const factor a = read_factor(node, 0, 2, 4), b = read_factor(node, 1, 3, 5);
    return multiply_to_floats(node, a, b, 2, 6);
}

static dunnage_tensor *import_dynamic_quantize_matmul(dn_import *node)
{
    const factor a = quantize_by_range(node, dn_import_widen(node, dn_import_input(node, 0)));
    return multiply_to_floats(node, a, read_factor(node, 1, 2, 3), 2, 4);
}

dunnage_tensor *dn_import_dynamic_product(dn_import *node, dunnage_tensor *x, dunnage_tensor *bytes,
                                          dunnage_tensor *scale, dunnage_tensor *zero_point)
{
    const factor a = quantize_by_range(node, dn_import_widen(node, x));
    const factor b = {bytes, dn_import_widen(node, scale), zero_point};
    dunnage_tensor *sums = multiply(node, a, b);
    return rescale(node, sums, joint_scale(node, a, b, COLUMNS, sums));
}

dunnage_tensor *dn_import_project_integers(dn_import *node)
{
    const factor x = read_factor(node, 0, 3, 6), weights = read_factor(node, 1, 4, 7);
    return multiply_to_floats(node, x, weights, 3, 2);
}

const dn_onnx_op dn_onnx_integer_ops[] = {
    {"DynamicQuantizeLinear", .import = import_dynamic_quantize},
    {"MatMulInteger", .import = import_matmul_integer},
    {"ConvInteger", .import = import_conv_integer},
    {"QLinearMatMul", .import = import_qlinear_matmul},
    {"QLinearConv", .import = import_qlinear_conv},
    {"QGemm", import_qgemm, .domain = DN_MICROSOFT},
    {"MatMulIntegerToFloat", import_matmul_integer_to_float, .domain = DN_MICROSOFT},
    {"DynamicQuantizeMatMul", import_dynamic_quantize_matmul, .domain = DN_MICROSOFT},
    {0},
};
