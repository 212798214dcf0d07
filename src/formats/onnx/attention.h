/* What the ops of attention and of rotary embeddings share. */
#ifndef DN_FORMATS_ONNX_ATTENTION_H
#define DN_FORMATS_ONNX_ATTENTION_H

#include "formats/onnx/import.h"

/* The stages at which scores can be an output, numbered as in ONNX's Attention. */
typedef enum dn_scores_stage {
    DN_SCORES_SCALED,
    DN_SCORES_CAPPED,
    DN_SCORES_MASKED,
    DN_SCORES_NORMALIZED,
    DN_SCORES_ZEROED, /* ONNX Runtime's: masked, but with 0 for −∞. */
} dn_scores_stage;

/* Zero leaves out any part but the first three. */
typedef struct dn_import_attention {
    dunnage_tensor *q, *k, *v; /* [batch, heads, tokens, size]. `k` and `v` follow the past. */

    /* The node's input of past keys, and its output of all keys. The values' are next to each. */
    uint32_t past_input, present_output;
    /* The past is a buffer, which grows to this many tokens if it has fewer. The new tokens are
     * written into it where they end at `lengths`, or else from its start. */
    int64_t capacity;
    /* int32 [batch]: the position of each sequence's last token that is not padding. With these,
     * the buffer keeps its size instead, and drops tokens that are out of reach. */
    dunnage_tensor *window_ends;

    /* int32 [batch]. With these, the queries are each sequence's last tokens. Without, the first
     * query's position is the past's length plus `first_position`. */
    dunnage_tensor *lengths;
    int64_t first_position;
    bool padded_queries; /* Where there are more queries than keys, the first has position 0. */

    /* A query sees only keys that are less than this far before, and after, its position. So 1
     * after is causal. */
    int64_t reach_before, reach_after;

    /* Bool or added. One that ends before the keys do hides the rest. */
    dunnage_tensor *mask;
    bool short_mask; /* So does one of a single column, which is otherwise broadcast. */

    bool has_scale; /* Default: 1 / √size. */
    float scale, softcap;
    dunnage_tensor *sinks; /* [heads]: the score of a further key, whose value is zero. */

    uint32_t scores_output;
    dn_scores_stage scores_stage;
} dn_import_attention;

/* Gives [batch, heads, queries, size], and sets the node's outputs that `attention` names. */
dunnage_tensor *dn_import_attend(dn_import *node, dn_import_attention attention);

/* The op itself, on a state's pages if those are the keys and values. `any_length` says that the
 * options would be the same for a past of any other length. */
dunnage_tensor *dn_import_run_attention(dn_import *node, dunnage_tensor *q, dunnage_tensor *k,
                                        dunnage_tensor *v, dunnage_attention_options options,
                                        bool any_length);

/* Between [batch, tokens, heads × size] and [batch, heads, tokens, size]. */
dunnage_tensor *dn_import_split_heads(dn_import *node, const char *name, dunnage_tensor *x,
                                      int64_t heads);
dunnage_tensor *dn_import_merge_heads(dn_import *node, dunnage_tensor *x);

/* [batch, count]: the positions from each of `starts`. */
dunnage_tensor *dn_import_positions_from(dn_import *node, dunnage_tensor *starts, int64_t count);

/* [batch, count]: those that end at each of `lengths`, or else start at 0. */
dunnage_tensor *dn_import_last_positions(dn_import *node, dunnage_tensor *lengths, int64_t count);

/* `buffer` with `rows` in it, at `positions` [batch, rows] of the axis. */
dunnage_tensor *dn_import_write_rows(dn_import *node, dunnage_tensor *buffer, dunnage_tensor *rows,
                                     dunnage_tensor *positions, int axis, dunnage_index_mode mode);

typedef struct dn_import_angles {
    dunnage_tensor *cos, *sin; /* [batch or 1, tokens, pairs] */
    bool interleaved;
} dn_import_angles;

/* From the tables that are the inputs `index` and the next, at `positions` unless that is NULL. */
dn_import_angles dn_import_read_angles(dn_import *node, uint32_t index, dunnage_tensor *positions,
                                       const char *interleaved);

/* `x` is [batch, heads, tokens, size]. */
dunnage_tensor *dn_import_rotate(dn_import *node, dunnage_tensor *x, dn_import_angles angles);

#endif
