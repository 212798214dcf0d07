/* MatMulBnb4: the 4-bit floats of bitsandbytes. The file has the flattened matrix, with each byte's
 * high nibble first, and the scales apart. At load they are put together as a block format. */
#include "base/integer.h"
#include "formats/onnx/import.h"

#include <inttypes.h>

/* In a block format, byte i of a run's 16 holds its elements i and i + 16. */
enum { RUN = 32 };

/* By quant_type, and then with blocks of one run and of two. */
static const char *const formats[][2] = {{"FP4_32", "FP4"}, {"NF4_32", "NF4"}};

/* Rows of `runs` runs each. */
static dunnage_tensor *reorder_nibbles(dn_import *node, dunnage_tensor *bytes, int64_t runs)
{
    dunnage_tensor *x = DN_OP(node, dunnage_op_contiguous, bytes);
    x = DN_VIEW(node, dunnage_tensor_bitcast, x, DUNNAGE_UINT4);
    x = DN_VIEW(node, dunnage_tensor_reshape, x, DUNNAGE_LIST(-1, 2, RUN / 4, 2));
    x = DN_VIEW(node, dunnage_tensor_flip, x, DUNNAGE_LIST(3));
    x = DN_VIEW(node, dunnage_tensor_permute, x, DUNNAGE_LIST(0, 2, 3, 1));
    x = DN_VIEW(node, dunnage_tensor_reshape, DN_OP(node, dunnage_op_copy, x),
                DUNNAGE_LIST(-1, runs * RUN));
    return DN_VIEW(node, dunnage_tensor_bitcast, x, DUNNAGE_UINT8);
}

/* A flat packed tensor. Each of the scales serves `repeats` of its blocks. */
static dunnage_tensor *pack(dn_import *node, const char *format, int64_t runs,
                            dunnage_tensor *bytes, dunnage_tensor *scales, int64_t repeats)
{
    dunnage_tensor *nibbles = reorder_nibbles(node, bytes, runs);
    scales = DN_VIEW(node, dunnage_tensor_reshape, scales, DUNNAGE_LIST(-1, 1));
    scales = DN_OP(node, dunnage_op_tile, dn_import_widen(node, scales), (int64_t[]){1, repeats});
    scales = DN_VIEW(node, dunnage_tensor_reshape, scales, DUNNAGE_LIST(-1, 1));
    scales =
        DN_VIEW(node, dunnage_tensor_slice, scales, 0, 0, dn_import_type_of(nibbles).shape[0], 1);
    scales = DN_VIEW(node, dunnage_tensor_bitcast, scales, DUNNAGE_UINT8);

    dunnage_tensor *x =
        DN_OP(node, dunnage_op_concat, 2, (dunnage_tensor *[]){scales, nibbles}, 1, NULL);
    x = DN_OP(node, dunnage_op_reshape, x, DUNNAGE_LIST(-1));
    return DN_VIEW(node, dunnage_tensor_with_packing, x, format);
}

/* Flat floats, for blocks that no format has. The format only looks up the nibbles' values. */
static dunnage_tensor *expand(dn_import *node, const char *format, dunnage_tensor *bytes,
                              dunnage_tensor *scales, int64_t block)
{
    const dn_import_type blocks = dn_import_type_of(scales);
    const int64_t count = blocks.shape[0] * block, runs = dn_divide_up(count, RUN);
    const int64_t before = 0, after = runs * RUN / 2 - dn_import_type_of(bytes).shape[0];
    bytes = DN_OP(node, dunnage_op_pad, bytes, &before, &after, NULL);
    dunnage_tensor *one = dn_import_scalar(node, DUNNAGE_FLOAT32, dunnage_real(1));
    dunnage_tensor *x = pack(node, format, 1, bytes, one, runs);
    x = DN_OP(node, dunnage_op_dequantize, x, DUNNAGE_FLOAT32);
    x = DN_VIEW(node, dunnage_tensor_slice, x, 0, 0, count, 1);
    x = DN_VIEW(node, dunnage_tensor_reshape, x, DUNNAGE_LIST(-1, block));
    scales = dn_import_along(node, dn_import_widen(node, scales), 0, 2);
    x = dn_import_cast(node, dn_import_binary(node, DUNNAGE_MULTIPLY, x, scales), blocks.dtype);
    return DN_VIEW(node, dunnage_tensor_reshape, x, DUNNAGE_LIST(-1));
}

static dunnage_tensor *import_matmul_bnb4(dn_import *node)
{
    const int64_t rows = dn_import_extent(node, "N", 1), depth = dn_import_extent(node, "K", 1);
    const int64_t count = rows * depth, block = dn_import_extent(node, "block_size", 1);
    const int64_t kind = dn_import_int(node, "quant_type", 1);
    dunnage_tensor *bytes =
        dn_import_shaped_input(node, 1, "B", DUNNAGE_LIST(dn_divide_up(count, 2)));
    dunnage_tensor *scales =
        dn_import_shaped_input(node, 2, "absmax", DUNNAGE_LIST(dn_divide_up(count, block)));
    const dunnage_dtype dtype = dn_import_type_of(scales).dtype;
    if (!DN_EXPECT(node, kind == 0 || kind == 1,
                   "quant_type is %" PRId64 "; expected 0 for FP4 or 1 for NF4", kind) ||
        !DN_EXPECT(node, dunnage_tensor_dtype(bytes) == DUNNAGE_UINT8, "B is %s; expected uint8",
                   dunnage_dtype_name(dunnage_tensor_dtype(bytes))) ||
        !DN_EXPECT(node, dn_dtype_is_compute_float(dtype),
                   "absmax is %s; expected float32, float16 or bfloat16",
                   dunnage_dtype_name(dtype)) ||
        !dn_import_expect_alike(node, 2))
        return NULL;

    const bool along_rows = dn_import_int(node, "transB", 1);
    int64_t runs = along_rows ? 2 : 0;
    while (runs > 0 && (depth % (runs * RUN) || block % (runs * RUN)))
        runs--;
    const int64_t longest = DN_MIN(block, count);
    dunnage_tensor *b =
        runs ? pack(node, formats[kind][runs - 1], runs, bytes, scales, longest / (runs * RUN))
             : expand(node, formats[kind][0], bytes, scales, longest);
    b = DN_VIEW(node, dunnage_tensor_slice, b, 0, 0, count, 1);
    b = DN_VIEW(node, dunnage_tensor_reshape, b, DUNNAGE_LIST(rows, depth));
    if (along_rows)
        b = DN_VIEW(node, dunnage_tensor_permute, b, DUNNAGE_LIST(1, 0));
    return dn_import_matmul(node, dn_import_input(node, 0), b);
}

const dn_onnx_op dn_onnx_bnb4_ops[] = {
    {"MatMulBnb4", import_matmul_bnb4, .domain = DN_MICROSOFT},
    {0},
};
