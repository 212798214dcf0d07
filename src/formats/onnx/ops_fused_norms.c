/* ONNX Runtime's normalizations, each with the sum or the lookups in front of it. The sums are
 * rounded to the node's type, as they were before its optimizer joined them. */
#include "formats/onnx/formulas.h"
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

/* A skip of two axes has a value for each picture and channel. */
static dunnage_tensor *import_group_norm(dn_import *node)
{
    enum { X, SCALE, OFFSET, SKIP, BIAS };
    const bool last = dn_import_int(node, "channels_last", 1);
    dunnage_tensor *x = dn_import_input(node, X), *skip = dn_import_optional_input(node, SKIP);
    const int rank = dn_import_type_of(x).rank;
    x = last ? dn_import_move_axis(node, x, rank - 1, 1) : x;
    if (dn_import_has_input(node, BIAS))
        x = dn_import_binary(node, DUNNAGE_ADD, x,
                             dn_import_along(node, dn_import_input(node, BIAS), 1, rank));
    if (skip) {
        if (dunnage_tensor_rank(skip) == 2)
            skip = dn_import_along(node, skip, 1, rank);
        else if (last)
            skip = dn_import_move_axis(node, skip, rank - 1, 1);
        x = dn_import_binary(node, DUNNAGE_ADD, x, skip);
    }
    dn_import_set_output(node, 1, last ? dn_import_move_axis(node, x, 1, rank - 1) : x);

    x = dn_import_group_norm(node, x, dn_import_extent(node, "groups", 1));
    x = dn_import_int(node, "activation", 0) ? dn_import_unary(node, DUNNAGE_SILU, x) : x;
    return last ? dn_import_move_axis(node, x, 1, rank - 1) : x;
}

/* ---- Embeddings ---- */

enum { WORD_IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, SCALE, OFFSET, MASK, POSITION_IDS };

/* Where QEmbedLayerNormalization has the scale and the zero point of the input WORDS. Those of the
 * next four follow each. */
enum { SCALES = 8, ZERO_POINTS = 13 };
enum { FLOATS, BYTES };

/* The rows `ids` of an input, or with NULL all of it. */
static dunnage_tensor *read_rows(dn_import *node, uint32_t index, dunnage_tensor *ids)
{
    dunnage_tensor *x = dn_import_input(node, index);
    x = ids ? DN_OP(node, dunnage_op_gather, x, ids, 0, NULL) : x;
    if (node->variant == FLOATS)
        return x;
    dunnage_tensor *zero = dn_import_input(node, ZERO_POINTS + index - WORDS);
    x = dn_import_quantized(node, x, dn_import_input(node, SCALES + index - WORDS), zero, 0);
    return DN_OP(node, dunnage_op_dequantize, x, DUNNAGE_FLOAT32);
}

/* How many ones each sequence's mask has; zeros without a mask. */
static dunnage_tensor *count_words(dn_import *node, int64_t batch)
{
    if (!dn_import_has_input(node, MASK))
        return dn_import_zeros(node, DUNNAGE_INT32, 1, &batch);
    dunnage_tensor *ones =
        dn_import_with_number(node, DUNNAGE_EQUAL, dn_import_input(node, MASK), 1);
    ones = dn_import_cast(node, ones, DUNNAGE_INT32);
    return DN_RESHAPE(node, dn_import_reduce_axis(node, DUNNAGE_REDUCE_SUM, ones, 1), batch);
}

static dunnage_tensor *import_embed_norm(dn_import *node)
{
    dunnage_tensor *words = dn_import_input(node, WORD_IDS);
    const dn_import_type type = dn_import_type_of(words);
    if (!dn_import_expect_rank(node, words, "input_ids", 2))
        return NULL;
    dunnage_tensor *positions = node->variant == FLOATS && dn_import_has_input(node, POSITION_IDS)
                                    ? dn_import_input(node, POSITION_IDS)
                                    : dn_import_count(node, type.shape[1]);
    dunnage_tensor *x = read_rows(node, WORDS, words);
    x = dn_import_binary(node, DUNNAGE_ADD, x, read_rows(node, POSITIONS, positions));
    if (dn_import_has_input(node, SEGMENT_IDS))
        x = dn_import_binary(node, DUNNAGE_ADD, x,
                             read_rows(node, SEGMENTS, dn_import_input(node, SEGMENT_IDS)));
    if (dn_import_wants_output(node, 1))
        dn_import_set_output(node, 1, count_words(node, type.shape[0]));
    dn_import_set_output(node, 2, x);
    dunnage_tensor *scale = read_rows(node, SCALE, NULL), *offset = read_rows(node, OFFSET, NULL);
    return DN_OP(node, dunnage_op_layer_norm, x, scale, offset, -1,
                 dn_import_float(node, "epsilon", 1e-12F));
}

const dn_onnx_op dn_onnx_fused_norm_ops[] = {
    {"SkipLayerNormalization", import_skip_norm, CENTRED, .domain = DN_MICROSOFT},
    {"SkipSimplifiedLayerNormalization", import_skip_norm, RMS, .domain = DN_MICROSOFT},
    {"GroupNorm", import_group_norm, .domain = DN_MICROSOFT},
    {"SkipGroupNorm", import_group_norm, .domain = DN_MICROSOFT},
    {"EmbedLayerNormalization", import_embed_norm, FLOATS, .domain = DN_MICROSOFT},
    {"QEmbedLayerNormalization", import_embed_norm, BYTES, .domain = DN_MICROSOFT},
    {0},
};
