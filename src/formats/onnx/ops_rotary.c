/* Rotary embeddings: ONNX's, and the older one of ONNX Runtime. */
#include "formats/onnx/attention.h"

#include <inttypes.h>

static dunnage_tensor *look_up(dn_import *node, dn_import_recipe rows)
{
    return DN_OP(node, dunnage_op_gather, rows.a, rows.b, 0, NULL);
}

static dunnage_tensor *read_table(dn_import *node, uint32_t index, dunnage_tensor *positions)
{
    dunnage_tensor *table = dn_import_input(node, index);
    if (positions)
        table = dn_import_once(node, (dn_import_recipe){look_up, table, .b = positions});
    const dn_import_type type = dn_import_type_of(table);
    (void)DN_EXPECT(node, type.rank == 3,
                    "input %" PRIu32 " gives angles of shape %s; expected [batch, tokens, pairs]",
                    index, dn_shape_text(type.rank, type.shape).text);
    return table;
}

dn_import_angles dn_import_read_angles(dn_import *node, uint32_t index, dunnage_tensor *positions,
                                       const char *interleaved)
{
    dn_import_angles angles = {.interleaved = dn_import_int(node, interleaved, 0)};
    angles.cos = read_table(node, index, positions);
    angles.sin = read_table(node, index + 1, positions);
    return angles;
}

dunnage_tensor *dn_import_rotate(dn_import *node, dunnage_tensor *x, dn_import_angles angles)
{
    dunnage_tensor *cos = DN_VIEW(node, dunnage_tensor_unsqueeze, angles.cos, DUNNAGE_LIST(1));
    dunnage_tensor *sin = DN_VIEW(node, dunnage_tensor_unsqueeze, angles.sin, DUNNAGE_LIST(1));
    return DN_OP(node, dunnage_op_rotary, x, cos, sin,
                 DUNNAGE_OPTIONS(dunnage_rotary_options, .interleaved = angles.interleaved));
}

/* Input 0 has its heads on an axis of their own, or else `heads` of them side by side. */
static dunnage_tensor *rotate_input(dn_import *node, int64_t heads, dn_import_angles angles)
{
    dunnage_tensor *x = dn_import_input(node, 0);
    const bool merged = dn_import_type_of(x).rank != 4;
    if (merged)
        x = dn_import_split_heads(node, "the input", x, heads);
    const int64_t given = dn_import_int(node, "rotary_embedding_dim", 0);
    const int64_t width = given ? given : dn_import_type_of(x).shape[3];
    const int64_t pairs = dn_import_type_of(angles.cos).shape[2];
    if (!DN_EXPECT(node, width == 2 * pairs,
                   "%" PRId64 " elements are to be rotated, but the angles are for %" PRId64, width,
                   2 * pairs))
        return NULL;
    x = dn_import_rotate(node, x, angles);
    return merged ? dn_import_merge_heads(node, x) : x;
}

static dunnage_tensor *import_rotary(dn_import *node)
{
    const dn_import_angles angles =
        dn_import_read_angles(node, 1, dn_import_optional_input(node, 3), "interleaved");
    return rotate_input(node, dn_import_int(node, "num_heads", 0), angles);
}

/* A single position is the first of each sequence. The tables may give the size of a head. */
static dunnage_tensor *import_microsoft_rotary(dn_import *node)
{
    const dn_import_type type = dn_import_type_of(dn_import_input(node, 0));
    dunnage_tensor *positions = dn_import_input(node, 1);
    if (positions && dunnage_tensor_rank(positions) < 2 &&
        dunnage_tensor_element_count(positions) == 1)
        positions = dn_import_positions_from(node, positions, type.shape[type.rank == 4 ? 2 : 1]);
    const dn_import_angles angles = dn_import_read_angles(node, 2, positions, "interleaved");
    const int64_t pairs = dn_import_type_of(angles.cos).shape[2];
    const int64_t heads = dn_import_int(node, "num_heads", 0);
    return rotate_input(node, heads || !pairs ? heads : type.shape[2] / (2 * pairs), angles);
}

const dn_onnx_op dn_onnx_rotary_ops[] = {
    {"RotaryEmbedding", .import = import_rotary},
    {"RotaryEmbedding", import_microsoft_rotary, .domain = DN_MICROSOFT},
    {0},
};
