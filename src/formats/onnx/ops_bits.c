/* Ops that read a tensor's bits in another way. */
#include "base/integer.h"
#include "formats/onnx/formulas.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

static dunnage_tensor *import_bit_cast(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dunnage_dtype from = dn_import_type_of(x).dtype, to = dn_import_dtype(node, "to");
    if (!DN_EXPECT(node, to, "to is missing") ||
        !DN_EXPECT(node, dunnage_dtype_bits(from) == dunnage_dtype_bits(to),
                   "%s and %s differ in width", dunnage_dtype_name(from), dunnage_dtype_name(to)))
        return NULL;
    /* The kernels take a bool to be 0 or 1. */
    x = DN_VIEW(node, dunnage_tensor_bitcast, x, to == DUNNAGE_BOOL ? DUNNAGE_UINT8 : to);
    return dn_import_cast(node, x, to);
}

/* ---- Pack and Unpack ---- */

/* Codes are the digits of groups, and a row of groups is a stream of bits. */
typedef struct code_packing {
    int axis;
    int64_t radix, digits;
    int group_bits, word_bits;
    dunnage_dtype dtype; /* It holds a group or a word, with no sign bit set. */
} code_packing;

static code_packing read_packing(dn_import *node, const dunnage_tensor *x, dunnage_dtype words)
{
    const int64_t bits = dn_import_int(node, "bits", 0);
    code_packing packing = {
        .axis = dn_import_axis(node, dn_import_int(node, "axis", -1), dn_import_type_of(x).rank),
        .radix = dn_import_int(node, "radix", 0),
        .digits = dn_import_int(node, "group_size", 0),
        .word_bits = words == DUNNAGE_UINT8 ? 8 : 32,
    };
    const bool grouped = packing.radix >= 2 && packing.radix <= 256 && packing.digits > 0;
    (void)DN_EXPECT(node,
                    bits ? bits > 0 && bits <= 8 && !packing.radix && !packing.digits : grouped,
                    "it needs either 1 to 8 bits, or a radix of 2 to 256 and a group_size");
    (void)DN_EXPECT(node, words == DUNNAGE_UINT8 || words == DUNNAGE_UINT32,
                    "the words are %s; expected uint8 or uint32", dunnage_dtype_name(words));
    if (bits && !node->status) {
        packing.radix = 1 << bits;
        packing.digits = 1;
    }
    int64_t values = 1;
    for (int64_t i = 0; i < packing.digits && !node->status; i++)
        (void)DN_EXPECT(node, DN_MUL_FITS(values, packing.radix, &values),
                        "a group has more than 63 bits");
    while (!node->status && (values - 1) >> packing.group_bits)
        packing.group_bits++;
    packing.dtype =
        DN_MAX(packing.group_bits, packing.word_bits) < 32 ? DUNNAGE_INT32 : DUNNAGE_INT64;
    return packing;
}

static dunnage_tensor *place_values(dn_import *node, const code_packing *packing)
{
    dn_ndarray *powers = dn_import_array(node, packing->dtype, 1, &packing->digits);
    uint64_t power = 1;
    for (int64_t i = 0; powers && i < powers->count; i++, power *= (uint64_t)packing->radix)
        dn_ndarray_set(powers, i, power);
    return dn_import_constant(node, powers);
}

/* Cuts rows of fields of `from` bits into `count` fields of `to` bits, lowest bits first. */
static dunnage_tensor *recut(dn_import *node, dunnage_tensor *rows, int from, int to, int64_t count,
                             dunnage_dtype dtype)
{
    dunnage_tensor *starts = dn_import_cast(node, dn_import_count(node, count), dtype);
    starts = DN_APPLY(node, starts, MULTIPLY, to);
    dunnage_tensor *firsts = DN_APPLY(node, starts, DIVIDE, from), *y = NULL;
    dunnage_tensor *skipped = DN_APPLY(node, starts, MOD, from);
    rows = dn_import_pad_axis(node, rows, 1, 0, 1);
    for (int i = 0; i * from < to + from - dn_gcd(from, to); i++) {
        dunnage_tensor *part =
            dn_import_gather(node, rows, DN_APPLY(node, firsts, ADD, i), 1, DUNNAGE_INDEX_CLAMP);
        part = dn_import_cast(node, part, dtype);
        y = i == 0 ? DN_APPLY(node, part, SHIFT_RIGHT, skipped)
                   : DN_APPLY(node,
                              DN_APPLY(node, part, SHIFT_LEFT,
                                       dn_import_subtract_from(node, i * from, skipped)),
                              BITWISE_OR, y);
    }
    const int64_t mask = (int64_t)(((uint64_t)1 << to) - 1);
    return DN_APPLY(node, y, BITWISE_AND, dn_import_scalar(node, dtype, dunnage_integer(mask)));
}

/* A row for each run along the axis. `type` gets the shape with that axis last. */
static dunnage_tensor *as_rows(dn_import *node, dunnage_tensor *x, int axis, dn_import_type *type)
{
    const int last = dunnage_tensor_rank(x) - 1;
    x = dn_import_move_axis(node, x, axis, last);
    *type = dn_import_type_of(x);
    return DN_RESHAPE(node, x, dn_import_product(type, 0, last), type->shape[last]);
}

static dunnage_tensor *from_rows(dn_import *node, dunnage_tensor *rows, int axis,
                                 dn_import_type type)
{
    if (!rows)
        return NULL;
    type.shape[type.rank - 1] = dunnage_tensor_shape(rows)[1];
    return dn_import_move_axis(node, DN_OP(node, dunnage_op_reshape, rows, type.rank, type.shape),
                               type.rank - 1, axis);
}

static dunnage_tensor *import_pack(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const dunnage_dtype given = dn_import_dtype(node, "output_type");
    const dunnage_dtype words = given ? given : DUNNAGE_UINT8;
    const code_packing packing = read_packing(node, x, words);
    if (!DN_EXPECT(node, dunnage_tensor_dtype(x) == DUNNAGE_UINT8,
                   "the codes are %s; expected uint8", dunnage_dtype_name(dunnage_tensor_dtype(x))))
        return NULL;
    dn_import_type type;
    x = as_rows(node, x, packing.axis, &type);
    const dn_import_type rows = dn_import_type_of(x);
    const int64_t groups = dn_divide_up(rows.shape[1], packing.digits);
    if (packing.digits > 1) {
        x = dn_import_pad_axis(node, x, 1, 0, groups * packing.digits - rows.shape[1]);
        x = dn_import_cast(node, DN_RESHAPE(node, x, rows.shape[0], groups, packing.digits),
                           packing.dtype);
        x = DN_APPLY(node, x, MULTIPLY, place_values(node, &packing));
        x = DN_RESHAPE(node, dn_import_reduce_axis(node, DUNNAGE_REDUCE_SUM, x, 2), rows.shape[0],
                       groups);
    }
    x = recut(node, x, packing.group_bits, packing.word_bits,
              dn_divide_up(groups * packing.group_bits, packing.word_bits), packing.dtype);
    return from_rows(node, dn_import_cast(node, x, words), packing.axis, type);
}

static dunnage_tensor *import_unpack(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const code_packing packing = read_packing(node, x, dn_import_type_of(x).dtype);
    const int64_t count = dn_import_extent_input(node, 1, "count", 0);
    if (node->status)
        return NULL;
    dn_import_type type;
    x = as_rows(node, x, packing.axis, &type);
    const dn_import_type rows = dn_import_type_of(x);
    const int64_t groups = dn_divide_up(count, packing.digits);
    const int64_t words = dn_divide_up(groups * packing.group_bits, packing.word_bits);
    (void)DN_EXPECT(node, rows.shape[1] == words,
                    "the axis has %" PRId64 " words; %" PRId64 " codes take %" PRId64,
                    rows.shape[1], count, words);
    x = recut(node, x, packing.word_bits, packing.group_bits, groups, packing.dtype);
    if (packing.digits > 1) {
        x = DN_APPLY(node, dn_import_add_axis(node, x, 2), DIVIDE, place_values(node, &packing));
        x = DN_RESHAPE(node, DN_APPLY(node, x, MOD, packing.radix), rows.shape[0],
                       groups * packing.digits);
    }
    x = dn_import_cast(node, dn_import_slice(node, x, 1, 0, count), DUNNAGE_UINT8);
    return from_rows(node, x, packing.axis, type);
}

/* ---- DequantizePacked ---- */

typedef struct block_format {
    char name[16];
    int64_t elements, bytes;
} block_format;

/* ONNX's "gguf:q4_k" is the library's "Q4_K". */
static block_format read_format(dn_import *node)
{
    static const char prefix[] = "gguf:";
    const dn_bytes given = dn_import_string(node, "format");
    const size_t skipped = sizeof prefix - 1;
    block_format format = {.elements = 1};
    if (given.size > skipped && given.size - skipped < sizeof format.name &&
        memcmp(given.data, prefix, skipped) == 0) {
        for (size_t i = skipped; i < given.size; i++)
            format.name[i - skipped] = (char)toupper(((const uint8_t *)given.data)[i]);
    }
    if (dunnage_packing_get_block(format.name, &format.elements, &format.bytes))
        dn_import_try(node, DN_FAIL(DUNNAGE_UNSUPPORTED, "the block format '%.*s' is not supported",
                                    DN_TEXT(given)));
    return format;
}

static void check_format(dn_import *node)
{
    (void)read_format(node);
}

/* The result stays packed for the ops that can read it so. */
static dunnage_tensor *import_dequantize_packed(dn_import *node)
{
    const block_format format = read_format(node);
    const dn_integers shape = dn_import_required_integers(node, "shape", DN_NO_INPUT);
    const dunnage_dtype dtype = dn_import_dtype(node, "output_dtype");
    if (!DN_EXPECT(node, shape.count > 0 && shape.items[shape.count - 1] % format.elements == 0,
                   "the last extent of shape must hold whole blocks of %" PRId64, format.elements))
        return NULL;
    int64_t *last = &shape.items[shape.count - 1];
    (void)DN_EXPECT(node, DN_MUL_FITS(*last / format.elements, format.bytes, last),
                    "shape is too large");
    node->decoding = (dn_onnx_decoding){DUNNAGE_FLOAT32, dtype ? dtype : DUNNAGE_FLOAT32, NAN, NAN};
    return DN_VIEW(node, dunnage_tensor_with_packing,
                   dn_import_shaped_input(node, 0, "x", shape.count, shape.items), format.name);
}

const dn_onnx_op dn_onnx_bit_ops[] = {
    {"BitCast", .import = import_bit_cast},
    {"Pack", .import = import_pack},
    {"Unpack", import_unpack, .host_operands = DN_OPERAND(1)},
    {"DequantizePacked", import_dequantize_packed, .check_form = check_format},
    {0},
};
