/* ONNX Runtime's weights of 2, 4 and 8 bits, in blocks that each have a scale and a zero point.
 * Their bytes are viewed as a quantized tensor, so a table that two ops read is stored once. */
#include "base/integer.h"
#include "formats/onnx/import.h"

#include <inttypes.h>

static int read_bits(dn_import *node)
{
    const int64_t bits = dn_import_int(node, "bits", 4);
    return DN_EXPECT(node, bits == 2 || bits == 4 || bits == 8,
                     "bits is %" PRId64 "; expected 2, 4 or 8", bits)
               ? (int)bits
               : 8;
}

/* No type has 2 bits, so each pair of them takes 4. */
static dunnage_tensor *widen_pairs(dn_import *node, dunnage_tensor *bytes)
{
    dn_import_type type = dn_import_type_of(bytes);
    dn_ndarray *shifts = dn_import_array(node, DUNNAGE_UINT8, DUNNAGE_LIST(4));
    if (!shifts)
        return NULL;
    memcpy(shifts->owned, (const uint8_t[]){0, 2, 4, 6}, shifts->size);
    dunnage_tensor *x = DN_VIEW(node, dunnage_tensor_unsqueeze, bytes, DUNNAGE_LIST(-1));
    x = dn_import_binary(node, DUNNAGE_SHIFT_RIGHT, x, dn_import_constant(node, shifts));
    x = dn_import_cast(node, dn_import_with_number(node, DUNNAGE_BITWISE_AND, x, 3), DUNNAGE_UINT4);
    type.shape[type.rank - 1] *= 4;
    return DN_OP(node, dunnage_op_reshape, x, type.rank, type.shape);
}

/* The first `count` numbers in each row of bytes, which hold them from their low bits up. */
static dunnage_tensor *unpack(dn_import *node, const char *name, dunnage_tensor *bytes, int bits,
                              int64_t count)
{
    const dn_import_type type = dn_import_type_of(bytes);
    if (!DN_EXPECT(node, type.dtype == DUNNAGE_UINT8 && type.rank > 0,
                   "%s is %s of rank %d; expected rows of uint8", name,
                   dunnage_dtype_name(type.dtype), type.rank))
        return NULL;
    dunnage_tensor *x = DN_OP(node, dunnage_op_contiguous, bytes);
    if (bits < 8)
        x = bits == 2 ? widen_pairs(node, x)
                      : DN_VIEW(node, dunnage_tensor_bitcast, x, DUNNAGE_UINT4);
    return DN_VIEW(node, dunnage_tensor_slice, x, -1, 0, count, 1);
}

/* The zero points that are meant where unsigned bytes come with none. They take no memory. */
static dunnage_tensor *middles(dn_import *node, int bits, const dunnage_tensor *scale)
{
    const dn_import_type type = dn_import_type_of(scale);
    dunnage_tensor *middle = dn_import_scalar(node, bits == 8 ? DUNNAGE_UINT8 : DUNNAGE_UINT4,
                                              dunnage_integer(1 << (bits - 1)));
    return DN_VIEW(node, dunnage_tensor_broadcast, middle, type.rank, type.shape);
}

/* ---- MatMulNBits ---- */

enum { ACTIVATIONS, WEIGHTS, SCALES, ZERO_POINTS, GROUPS, BIAS };

typedef struct nbits_weights {
    int64_t columns, depth, blocks;
    dunnage_tensor *levels; /* [columns, depth] */
    dunnage_quantization quantization;
    /* For zero points that are floats: what each block's weights are less than those say. */
    dunnage_tensor *offsets;
} nbits_weights;

static void read_zero_points(dn_import *node, int bits, nbits_weights *w)
{
    dunnage_tensor *given = dn_import_optional_input(node, ZERO_POINTS);
    const bool floats = given && dn_dtype_is_float(dunnage_tensor_dtype(given));
    const int64_t shape[] = {w->columns, floats ? w->blocks : dn_divide_up(w->blocks * bits, 8)};
    if (given)
        given = dn_import_shaped_input(node, ZERO_POINTS, "zero_points", 2, shape);
    w->quantization.zero_point = given && !floats
                                     ? unpack(node, "zero_points", given, bits, w->blocks)
                                     : middles(node, bits, w->quantization.scale);
    if (floats) {
        dunnage_tensor *excess = dn_import_with_number(
            node, DUNNAGE_SUBTRACT, dn_import_widen(node, given), 1 << (bits - 1));
        w->offsets = dn_import_binary(node, DUNNAGE_MULTIPLY, excess,
                                      dn_import_widen(node, w->quantization.scale));
    }
}

static void read_weights(dn_import *node, nbits_weights *w)
{
    const int bits = read_bits(node);
    const int64_t block = dn_import_extent(node, "block_size", 1);
    (void)DN_EXPECT(node, block * bits % 8 == 0,
                    "block_size is %" PRId64 "; expected whole bytes of %d-bit weights", block,
                    bits);
    w->blocks = dn_divide_up(w->depth, block);

    const int64_t blob = block * bits / 8;
    dunnage_tensor *bytes =
        dn_import_shaped_input(node, WEIGHTS, "B", DUNNAGE_LIST(w->columns, w->blocks, blob));
    bytes = DN_OP(node, dunnage_op_reshape, bytes, DUNNAGE_LIST(w->columns, w->blocks * blob));
    w->levels = unpack(node, "B", bytes, bits, w->depth);
    w->quantization = (dunnage_quantization){
        .struct_size = sizeof w->quantization,
        .scale =
            dn_import_shaped_input(node, SCALES, "scales", DUNNAGE_LIST(w->columns, w->blocks)),
        .axis = 1,
        .block = block,
    };
    read_zero_points(node, bits, w);
}

/* The order of the depth that makes each group a block. NULL if the groups are not known, or do not
 * have the sizes of the blocks. */
static const dn_ndarray *sort_by_group(dn_import *node, const nbits_weights *w)
{
    const dn_ndarray *groups = dn_import_known_input(node, GROUPS);
    if (!groups || node->status)
        return NULL;
    dn_ndarray *order = dn_import_array(node, DUNNAGE_INT32, 1, &w->depth);
    dn_ndarray *sizes = dn_import_array(node, DUNNAGE_INT32, 1, &w->blocks);
    if (!sizes)
        return NULL;
    int32_t *positions = order->owned, *filled = sizes->owned;
    const int64_t block = w->quantization.block;
    for (int32_t k = 0; k < w->depth; k++) {
        const int64_t group = dn_ndarray_integer(groups, k);
        if (!DN_EXPECT(node, group >= 0 && group < w->blocks,
                       "g_idx has the value %" PRId64 "; expected 0 to %" PRId64, group,
                       w->blocks - 1) ||
            filled[group] == DN_MIN(block, w->depth - group * block))
            return NULL;
        positions[group * block + filled[group]++] = k;
    }
    return order;
}

static bool is_ascending(const dn_ndarray *order)
{
    for (int64_t k = 0; k < order->count; k++) {
        if (dn_ndarray_integer(order, k) != k)
            return false;
    }
    return true;
}

static dunnage_tensor *pick(dn_import *node, dunnage_tensor *x, dunnage_tensor *indices)
{
    return x ? DN_OP(node, dunnage_op_gather, x, indices, -1, NULL) : NULL;
}

/* g_idx names the block of each position of the depth. GPTQ's only shuffle the blocks' members, so
 * the weights are sorted once, and `a` in each run. Any others give each weight its own scale. */
static dunnage_tensor *regroup(dn_import *node, dunnage_tensor *a, nbits_weights *w)
{
    dunnage_tensor *groups = dn_import_input(node, GROUPS);
    const dn_import_type type = dn_import_type_of(groups);
    (void)DN_EXPECT(node,
                    type.dtype == DUNNAGE_INT32 && type.rank == 1 && type.shape[0] >= w->depth,
                    "g_idx is %s %s; expected int32 [%" PRId64 "]", dunnage_dtype_name(type.dtype),
                    dn_shape_text(type.rank, type.shape).text, w->depth);
    const dn_ndarray *order = sort_by_group(node, w);
    if (order && is_ascending(order))
        return a;
    if (order) {
        dunnage_tensor *positions = dn_import_constant(node, order);
        w->levels = pick(node, w->levels, positions);
        return pick(node, a, positions);
    }
    groups = DN_VIEW(node, dunnage_tensor_slice, groups, 0, 0, w->depth, 1);
    w->quantization.scale = pick(node, w->quantization.scale, groups);
    w->quantization.zero_point = pick(node, w->quantization.zero_point, groups);
    w->offsets = pick(node, w->offsets, groups);
    w->quantization.block = 1;
    w->blocks = w->depth;
    return a;
}

/* Unrounded. */
static dunnage_tensor *sum_blocks(dn_import *node, dunnage_tensor *a, const nbits_weights *w)
{
    dn_import_type type = dn_import_type_of(a);
    if (!DN_EXPECT(node, type.rank < DN_MAX_RANK, "A has too many axes"))
        return NULL;
    int64_t inner = type.rank, before[DN_MAX_RANK] = {0}, after[DN_MAX_RANK] = {0};
    type.shape[inner - 1] = w->blocks;
    type.shape[inner] = w->quantization.block;
    after[inner - 1] = w->blocks * w->quantization.block - w->depth;
    a = DN_OP(node, dunnage_op_pad, a, before, after, NULL);
    a = DN_OP(node, dunnage_op_reshape, a, type.rank + 1, type.shape);
    a = dn_import_wide_reduce(node, DUNNAGE_REDUCE_SUM, a, (dn_integers){1, &inner});
    return DN_VIEW(node, dunnage_tensor_squeeze, a, 1, &inner);
}

static dunnage_tensor *transposed(dn_import *node, dunnage_tensor *matrix)
{
    return DN_VIEW(node, dunnage_tensor_permute, matrix, DUNNAGE_LIST(1, 0));
}

/* accuracy_level allows A to be rounded, and does not require it. Only int8 gains anything. */
static dunnage_tensor *multiply_levels(dn_import *node, dunnage_tensor *a, dunnage_tensor *b,
                                       bool wide)
{
    enum { LEVEL_OF_INT8 = 4 };
    const bool rounds = dn_import_int(node, "accuracy_level", 0) == LEVEL_OF_INT8;
    dn_import_type type = dn_import_type_of(a);
    type.shape[DN_MAX(type.rank - 1, 0)] = dn_import_type_of(b).shape[1];
    dunnage_tensor *y =
        dn_import_empty(node, wide ? DUNNAGE_FLOAT32 : type.dtype, type.rank, type.shape);
    const dunnage_matmul_options options = {sizeof options,
                                            rounds ? DUNNAGE_INT8 : DUNNAGE_DTYPE_DEFAULT};
    return DN_OP_INTO(node, y, dunnage_op_matmul_with, a, b, &options) ? y : NULL;
}

/* Unrounded if `wide`, and if there are offsets. */
static dunnage_tensor *multiply(dn_import *node, dunnage_tensor *a, nbits_weights *w, bool wide)
{
    read_weights(node, w);
    if (dn_import_has_input(node, GROUPS))
        a = regroup(node, a, w);
    dunnage_tensor *b =
        DN_VIEW(node, dunnage_tensor_with_quantization, w->levels, &w->quantization);
    b = transposed(node, b);
    dunnage_tensor *y = multiply_levels(node, a, b, wide || w->offsets);
    if (!w->offsets)
        return y;
    dunnage_tensor *excess =
        dn_import_matmul(node, sum_blocks(node, a, w), transposed(node, w->offsets));
    return dn_import_binary(node, DUNNAGE_SUBTRACT, y, excess);
}

static void check_matmul_nbits(dn_import *node)
{
    if (dn_import_int(node, "weight_prepacked", 0))
        dn_import_refuse(node, "weight_prepacked");
}

static dunnage_tensor *import_matmul_nbits(dn_import *node)
{
    dunnage_tensor *a = dn_import_input(node, ACTIVATIONS), *y;
    dn_import_type type = dn_import_type_of(a);
    nbits_weights w = {.columns = dn_import_extent(node, "N", 0)};
    w.depth = dn_import_extent(node, "K", 0);
    dunnage_tensor *b = dn_import_input(node, WEIGHTS);
    if (!DN_EXPECT(node,
                   dn_dtype_is_compute_float(type.dtype) && type.rank > 0 &&
                       type.shape[type.rank - 1] == w.depth,
                   "A is %s %s; expected floats in rows of %" PRId64,
                   dunnage_dtype_name(type.dtype), dn_shape_text(type.rank, type.shape).text,
                   w.depth))
        return NULL;

    const bool biased = dn_import_has_input(node, BIAS);
    type.shape[type.rank - 1] = w.columns;
    if (dunnage_tensor_element_count(b) > 0) {
        y = multiply(node, a, &w, biased);
    } else { /* This is how a projection is left out. */
        y = dn_import_scalar(node, DUNNAGE_FLOAT32, dunnage_real(0));
        y = DN_VIEW(node, dunnage_tensor_broadcast, y, type.rank, type.shape);
    }
    if (biased && dn_import_expect_alike(node, BIAS)) {
        dunnage_tensor *bias = dn_import_shaped_input(node, BIAS, "bias", 1, &w.columns);
        y = dn_import_binary(node, DUNNAGE_ADD, y, dn_import_widen(node, bias));
    }
    return dn_import_cast(node, y, type.dtype);
}

/* ---- GatherBlockQuantized ---- */

/* Bytes pack the last axis, of the data and of the zero points. */
static dunnage_tensor *read_table(dn_import *node)
{
    dunnage_tensor *table = dn_import_input(node, 0);
    const dn_import_type type = dn_import_type_of(table);
    dunnage_quantization quantization = {
        .struct_size = sizeof quantization,
        .scale = dn_import_input(node, SCALES),
        .zero_point = dn_import_optional_input(node, ZERO_POINTS),
        .axis = dn_import_axis(node, dn_import_int(node, "quantize_axis", 1), type.rank),
        .block = dn_import_int(node, "block_size", 128),
    };
    if (quantization.block == 0)
        quantization.block = DN_MAX(type.shape[quantization.axis], 1);
    if (type.dtype == DUNNAGE_UINT8) {
        const int bits = read_bits(node);
        const dn_import_type scales = dn_import_type_of(quantization.scale);
        table = unpack(node, "data", table, bits, INT64_MAX);
        quantization.zero_point = quantization.zero_point
                                      ? unpack(node, "zero_points", quantization.zero_point, bits,
                                               scales.shape[DN_MAX(scales.rank - 1, 0)])
                                      : middles(node, bits, quantization.scale);
    }
    return DN_VIEW(node, dunnage_tensor_with_quantization, table, &quantization);
}

/* Unlike Gather, it gives zeros for an index that is out of range. */
static dunnage_tensor *import_gather_blocks(dn_import *node)
{
    dunnage_tensor *table = read_table(node), *indices = dn_import_input(node, 1);
    const dn_import_type type = dn_import_type_of(table);
    const int axis = dn_import_axis(node, dn_import_int(node, "gather_axis", 0), type.rank);
    dunnage_tensor *y = dn_import_gather(node, table, indices, axis, DUNNAGE_INDEX_WRAP);
    y = DN_OP(node, dunnage_op_dequantize, y, DUNNAGE_DTYPE_DEFAULT);

    const double extent = (double)type.shape[axis];
    indices = dn_import_cast(node, indices, DUNNAGE_INT64);
    dunnage_tensor *below = dn_import_with_number(node, DUNNAGE_LESS, indices, extent);
    dunnage_tensor *above = dn_import_with_number(node, DUNNAGE_GREATER, indices, -extent - 1);
    dunnage_tensor *inside = dn_import_binary(node, DUNNAGE_AND, below, above);
    inside = dn_import_along(node, inside, axis, type.rank);
    return DN_OP(node, dunnage_op_where, inside, y, dn_import_number_like(node, y, 0));
}

const dn_onnx_op dn_onnx_nbits_ops[] = {
    {"MatMulNBits", import_matmul_nbits, .domain = DN_MICROSOFT, .check_form = check_matmul_nbits},
    {"GatherBlockQuantized", import_gather_blocks, .domain = DN_MICROSOFT},
    {0},
};
