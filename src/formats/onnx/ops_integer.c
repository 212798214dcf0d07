/* The ops of dynamically quantized models. Their products run on the float kernels, in parts so
 * short that float32 holds every sum exactly; the parts are added as integers. */
#include "base/integer.h"
#include "formats/onnx/window.h"

enum {
    EXACT_TERMS = 256, /* 256 × 255² is below 2²⁴. */
    MOST_PARTS = 1024,
};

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

static dunnage_tensor *import_dynamic_quantize(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0), *above = largest_or_zero(node, x);
    dunnage_tensor *below = largest_or_zero(node, dn_import_unary(node, DUNNAGE_NEGATE, x));
    dunnage_tensor *range = dn_import_binary(node, DUNNAGE_ADD, above, below);
    dunnage_tensor *scale = dn_import_with_number(node, DUNNAGE_DIVIDE, range, UINT8_MAX);
    scale = DN_OP(node, dunnage_op_where, dn_import_with_number(node, DUNNAGE_EQUAL, range, 0),
                  dn_import_number_like(node, x, 1), scale);
    dunnage_tensor *zero_point = quantize_bytes(node, below, scale, NULL);
    dn_import_set_output(node, 1, scale);
    dn_import_set_output(node, 2, zero_point);
    return quantize_bytes(node, x, scale, zero_point);
}

/* An operand less its zero point, as float32. A list of zero points runs along `axis`. */
static dunnage_tensor *centre(dn_import *node, uint32_t index, int axis)
{
    dunnage_tensor *x = dn_import_input(node, index);
    const dn_import_type type = dn_import_type_of(x);
    if (!DN_EXPECT(node, type.dtype == DUNNAGE_INT8 || type.dtype == DUNNAGE_UINT8,
                   "an operand is %s; expected int8 or uint8", dunnage_dtype_name(type.dtype)))
        return NULL;
    x = dn_import_cast(node, x, DUNNAGE_FLOAT32);
    if (!dn_import_has_input(node, index + 2))
        return x;
    dunnage_tensor *zero = dn_import_cast(node, dn_import_input(node, index + 2), DUNNAGE_FLOAT32);
    if (dn_import_type_of(zero).rank == 1 && type.rank > 1)
        zero = dn_import_along(node, zero, dn_import_axis(node, axis, type.rank), type.rank);
    zero = DN_VIEW(node, dunnage_tensor_broadcast, zero, type.rank, type.shape);
    return dn_import_binary(node, DUNNAGE_SUBTRACT, x, zero);
}

/* Even a sum of nothing has a part, which gives the zeros. */
static int64_t count_parts(dn_import *node, int64_t extent, int64_t length)
{
    const int64_t count = DN_MAX(dn_divide_up(extent, length), 1);
    if (count > MOST_PARTS)
        dn_import_refuse(node, "a sum of this many integers");
    return node->status ? 0 : count;
}

static dunnage_tensor *part_of(dn_import *node, dunnage_tensor *x, int axis, int64_t part,
                               int64_t length)
{
    return DN_VIEW(node, dunnage_tensor_slice, x, axis, part * length, (part + 1) * length, 1);
}

/* `sum` is NULL before the first. */
static dunnage_tensor *add_part(dn_import *node, dunnage_tensor *sum, dunnage_tensor *part)
{
    part = dn_import_cast(node, part, DUNNAGE_INT32);
    return sum ? dn_import_binary(node, DUNNAGE_ADD, sum, part) : part;
}

static dunnage_tensor *import_matmul_integer(dn_import *node)
{
    dunnage_tensor *a = centre(node, 0, -2), *b = centre(node, 1, -1), *sum = NULL;
    const dn_import_type left = dn_import_type_of(a), right = dn_import_type_of(b);
    const int across = dn_import_axis(node, -1, left.rank), down = DN_MAX(right.rank - 2, 0);
    const int64_t terms = DN_MAX(left.shape[across], right.shape[down]);
    for (int64_t part = 0; part < count_parts(node, terms, EXACT_TERMS); part++) {
        dunnage_tensor *columns = part_of(node, a, across, part, EXACT_TERMS);
        dunnage_tensor *rows = part_of(node, b, down, part, EXACT_TERMS);
        sum = add_part(node, sum, DN_OP(node, dunnage_op_matmul, columns, rows));
    }
    return sum;
}

/* The same channels of every group. */
static dunnage_tensor *channels_of(dn_import *node, dunnage_tensor *x, int64_t groups, int64_t part,
                                   int64_t length)
{
    dn_import_type type = dn_import_type_of(x);
    const int64_t places = dn_import_product(&type, 2, type.rank);
    x = DN_OP(node, dunnage_op_reshape, x,
              DUNNAGE_LIST(type.shape[0], groups, type.shape[1] / groups, places));
    x = part_of(node, x, 2, part, length);
    type.shape[1] = groups * dn_import_type_of(x).shape[2];
    return DN_OP(node, dunnage_op_reshape, x, type.rank, type.shape);
}

/* A part has at least one channel, so a window of more than 256 elements may round. */
static dunnage_tensor *import_conv_integer(dn_import *node)
{
    dunnage_tensor *x = centre(node, 0, 1), *weights = centre(node, 1, 0), *sum = NULL;
    dn_import_window window;
    if (!dn_import_read_window(node, x, weights, &window))
        return NULL;
    const dn_import_type kernel = dn_import_type_of(weights);
    const int64_t length = DN_MAX(EXACT_TERMS / dn_import_product(&kernel, 2, kernel.rank), 1);
    const int64_t channels =
        DN_MAX(kernel.shape[1], dunnage_tensor_shape(x)[1] / window.options.groups);
    for (int64_t part = 0; part < count_parts(node, channels, length); part++) {
        dunnage_tensor *some = channels_of(node, x, window.options.groups, part, length);
        dunnage_tensor *theirs = part_of(node, weights, 1, part, length);
        sum =
            add_part(node, sum, DN_OP(node, dunnage_op_conv, some, theirs, NULL, &window.options));
    }
    return sum;
}

const dn_onnx_op dn_onnx_integer_ops[] = {
    {"DynamicQuantizeLinear", .import = import_dynamic_quantize},
    {"MatMulInteger", .import = import_matmul_integer},
    {"ConvInteger", .import = import_conv_integer},
    {0},
};
