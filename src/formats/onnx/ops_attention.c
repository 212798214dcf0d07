/* ONNX's Attention and TensorScatter, and ONNX Runtime's GroupQueryAttention. */
#include "base/integer.h"
#include "formats/onnx/attention.h"
#include "formats/onnx/match_attention.h"

#include <inttypes.h>
#include <math.h>

/* ONNX's windows leave out the query's own position, and -1 is none. */
static int64_t read_reach(dn_import *node, const char *name)
{
    const int64_t size = dn_import_int(node, name, -1);
    return DN_EXPECT(node, size >= -1, "%s is %" PRId64 "; expected -1 or more", name, size)
               ? DN_MIN(size, INT32_MAX) + 1
               : 0;
}

static dunnage_tensor *narrow_lengths(dn_import *node, dn_import_recipe lengths)
{
    return dn_import_cast(node, dn_import_with_number(node, DUNNAGE_MIN, lengths.a, INT32_MAX),
                          DUNNAGE_INT32);
}

/* A list with a number for each sequence of `q`. */
static dunnage_tensor *per_sequence(dn_import *node, const char *name, dunnage_tensor *list,
                                    const dunnage_tensor *q)
{
    const dn_import_type type = dn_import_type_of(list);
    const int64_t batch = dn_import_type_of(q).shape[0];
    if (!DN_EXPECT(node, dunnage_tensor_element_count(list) == batch,
                   "%s has shape %s; expected [%" PRId64 "]", name,
                   dn_shape_text(type.rank, type.shape).text, batch))
        return NULL;
    return type.rank == 1 ? list : DN_OP(node, dunnage_op_reshape, list, 1, &batch);
}

static dunnage_tensor *import_attention(dn_import *node)
{
    enum { Q, K, V, MASK, PAST_KEY, PAST_VALUE, LENGTHS };
    const float scale = dn_import_float(node, "scale", NAN);
    const int64_t stage = dn_import_int(node, "qk_matmul_output_mode", 0);
    dn_import_attention attention = {
        .past_input = dn_import_has_input(node, PAST_KEY) || dn_import_has_input(node, PAST_VALUE)
                          ? PAST_KEY
                          : 0,
        .present_output = 1,
        .reach_before = read_reach(node, "left_window_size"),
        .reach_after =
            dn_import_int(node, "is_causal", 0) ? 1 : read_reach(node, "right_window_size"),
        .short_mask = node->opset >= 24,
        .has_scale = !isnan(scale),
        .scale = scale,
        .softcap = dn_import_float(node, "softcap", 0),
        .scores_output = 3,
        .scores_stage = (dn_scores_stage)stage,
    };
    (void)DN_EXPECT(node, stage >= 0 && stage <= DN_SCORES_NORMALIZED,
                    "qk_matmul_output_mode is %" PRId64 "; expected 0 to 3", stage);
    attention.q = dn_import_input(node, Q);
    attention.k = dn_import_input(node, K);
    attention.v = dn_import_input(node, V);
    attention.mask = dn_import_optional_input(node, MASK);
    if (!attention.past_input && !dn_import_wants_output(node, 1) &&
        !dn_import_wants_output(node, 2))
        dn_match_ungroup(node, K, &attention.k, &attention.v);
    const bool merged = dn_import_type_of(attention.q).rank == 3;
    if (merged) {
        const int64_t heads = dn_import_extent(node, "q_num_heads", 1);
        const int64_t key_heads = dn_import_extent(node, "kv_num_heads", 1);
        attention.q = dn_import_split_heads(node, "Q", attention.q, heads);
        attention.k = dn_import_split_heads(node, "K", attention.k, key_heads);
        attention.v = dn_import_split_heads(node, "V", attention.v, key_heads);
    }
    if (dn_import_has_input(node, LENGTHS) &&
        DN_EXPECT(node, !attention.past_input, "nonpad_kv_seqlen cannot go with a past")) {
        dunnage_tensor *lengths =
            per_sequence(node, "nonpad_kv_seqlen", dn_import_input(node, LENGTHS), attention.q);
        attention.lengths = dn_import_once(node, (dn_import_recipe){narrow_lengths, .a = lengths});
    }
    dunnage_tensor *y = dn_import_attend(node, attention);
    return merged ? dn_import_merge_heads(node, y) : y;
}

static dunnage_tensor *import_tensor_scatter(dn_import *node)
{
    static const char *const modes[] = {"linear", "circular", NULL};
    dunnage_tensor *cache = dn_import_input(node, 0), *rows = dn_import_input(node, 1);
    const dn_import_type type = dn_import_type_of(rows);
    const int axis = dn_import_axis(node, dn_import_int(node, "axis", -2), type.rank);
    const bool circular = dn_import_choice(node, "mode", modes);
    if (!DN_EXPECT(node, axis > 0, "axis is that of the batch"))
        return NULL;
    dunnage_tensor *starts =
        dn_import_has_input(node, 2)
            ? per_sequence(node, "write_indices", dn_import_input(node, 2), rows)
            : dn_import_scalar(node, DUNNAGE_INT32, dunnage_integer(0));
    return dn_import_write_rows(node, cache, rows,
                                dn_import_positions_from(node, starts, type.shape[axis]), axis,
                                circular ? DUNNAGE_INDEX_WRAP : DUNNAGE_INDEX_CHECK);
}

/* ---- GroupQueryAttention ---- */

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEYS,
    PAST_VALUES,
    LAST_POSITIONS,
    TOTAL_LENGTH,
    COSINES,
    SINES,
    POSITIONS,
    BIAS,
    SINKS,
    KEY_SCALE,
    VALUE_SCALE,
    QUERY_NORM,
    KEY_NORM,
    QUERY_LENGTHS,
};

/* With `b`, only so many of the new tokens are real. The padding after them is counted
 * all the same: a causal mask hides it from the real ones. */
static dunnage_tensor *count_keys(dn_import *node, dn_import_recipe last)
{
    dunnage_tensor *lengths =
        dn_import_with_number(node, DUNNAGE_ADD, last.a, 1 + (last.b ? last.numbers[0] : 0));
    return last.b ? dn_import_binary(node, DUNNAGE_SUBTRACT, lengths, last.b) : lengths;
}

static dunnage_tensor *read_lengths(dn_import *node, const dunnage_tensor *q)
{
    dn_import_recipe recipe = {count_keys, .numbers = {(double)dn_import_type_of(q).shape[2]}};
    recipe.a = dn_import_input(node, LAST_POSITIONS);
    recipe.b = dn_import_optional_input(node, QUERY_LENGTHS);
    return per_sequence(node, "seqlens_k", dn_import_once(node, recipe), q);
}

static dunnage_tensor *some_heads(dn_import *node, dunnage_tensor *x, int64_t first, int64_t count)
{
    return DN_VIEW(node, dunnage_tensor_slice, x, 1, first, first + count, 1);
}

static dunnage_tensor *normalize_heads(dn_import *node, dunnage_tensor *x, uint32_t index,
                                       const char *epsilon)
{
    const float both = dn_import_float(node, "qk_norm_epsilon", 1e-6F);
    return DN_OP(node, dunnage_op_rms_norm, x, dn_import_input(node, index), -1,
                 dn_import_float(node, epsilon, both));
}

/* Queries and keys that are `together` in one tensor take one kernel. */
static void rotate_heads(dn_import *node, dn_import_attention *attention, dunnage_tensor *together)
{
    const dn_import_type q = dn_import_type_of(attention->q), k = dn_import_type_of(attention->k);
    dunnage_tensor *positions =
        dn_import_has_input(node, POSITIONS)
            ? dn_import_input(node, POSITIONS)
            : dn_import_last_positions(node, attention->lengths, q.shape[2]);
    const dn_import_angles angles =
        dn_import_read_angles(node, COSINES, positions, "rotary_interleaved");
    if (together) {
        together = dn_import_rotate(node, together, angles);
        attention->q = some_heads(node, together, 0, q.shape[1]);
        attention->k = some_heads(node, together, q.shape[1], k.shape[1]);
        return;
    }
    attention->q = dn_import_rotate(node, attention->q, angles);
    if (k.shape[2] > 0) /* A layer that shares another's past brings no keys. */
        attention->k = dn_import_rotate(node, attention->k, angles);
}

static void read_heads(dn_import *node, dn_import_attention *attention)
{
    const int64_t heads = dn_import_extent(node, "num_heads", 1);
    const int64_t key_heads = dn_import_extent(node, "kv_num_heads", 1);
    dunnage_tensor *x = dn_import_input(node, QUERY), *together = NULL;
    if (dn_import_has_input(node, KEY)) {
        attention->q = dn_import_split_heads(node, "query", x, heads);
        attention->k = dn_import_split_heads(node, "key", dn_import_input(node, KEY), key_heads);
        attention->v =
            dn_import_split_heads(node, "value", dn_import_input(node, VALUE), key_heads);
    } else {
        x = dn_import_split_heads(node, "the packed query", x, heads + 2 * key_heads);
        attention->q = some_heads(node, x, 0, heads);
        attention->k = some_heads(node, x, heads, key_heads);
        attention->v = some_heads(node, x, heads + key_heads, key_heads);
        together = some_heads(node, x, 0, heads + key_heads);
    }
    if (dn_import_has_input(node, QUERY_NORM) || dn_import_has_input(node, KEY_NORM)) {
        attention->q = normalize_heads(node, attention->q, QUERY_NORM, "q_norm_epsilon");
        attention->k = normalize_heads(node, attention->k, KEY_NORM, "k_norm_epsilon");
        together = NULL;
    }
    attention->lengths = read_lengths(node, attention->q);
    if (dn_import_int(node, "do_rotary", 0))
        rotate_heads(node, attention, together);
}

static int64_t read_total_length(dn_import *node)
{
    const dunnage_scalar total = dn_import_scalar_input(node, TOTAL_LENGTH);
    return DN_EXPECT(node,
                     total.dtype != DUNNAGE_FLOAT64 && total.integer > 0 &&
                         total.integer <= INT32_MAX,
                     "total_sequence_length is no positive int32")
               ? total.integer
               : 1;
}

static void check_group_query_attention(dn_import *node)
{
    if (dn_import_has_input(node, KEY_SCALE) || dn_import_has_input(node, VALUE_SCALE))
        dn_import_refuse(node, "a quantized past");
    if (dn_import_int(node, "sliding_window_cache", 0) &&
        (!dn_import_has_input(node, PAST_KEYS) || dn_import_has_input(node, BIAS) ||
         dn_import_int(node, "qk_output", 0)))
        dn_import_refuse(node,
                         "sliding_window_cache with a bias, with qk_output or without a past");
}

static dunnage_tensor *import_group_query_attention(dn_import *node)
{
    const float scale = dn_import_float(node, "scale", 0);
    const int64_t window = dn_import_int(node, "local_window_size", -1);
    const int64_t stage = dn_import_int(node, "qk_output", 0);
    dn_import_attention attention = {
        .past_input = dn_import_has_input(node, PAST_KEYS) ? PAST_KEYS : 0,
        .present_output = 1,
        .capacity = read_total_length(node),
        .padded_queries = true,
        .reach_before = DN_MAX(window, 0),
        .reach_after = dn_import_int(node, "causal", 1) != 0,
        .has_scale = scale != 0,
        .scale = scale,
        .softcap = dn_import_float(node, "softcap", 0),
        .scores_output = stage ? 3 : 0,
        .scores_stage = stage == 1 ? DN_SCORES_ZEROED : DN_SCORES_NORMALIZED,
    };
    read_heads(node, &attention);
    attention.mask = dn_import_optional_input(node, BIAS);
    if (dn_import_int(node, "sliding_window_cache", 0))
        attention.window_ends =
            per_sequence(node, "seqlens_k", dn_import_input(node, LAST_POSITIONS), attention.q);
    const int64_t heads = dn_import_type_of(attention.q).shape[1];
    if (dn_import_has_input(node, SINKS))
        attention.sinks = dn_import_shaped_input(node, SINKS, "head_sink", 1, &heads);
    else if (dn_import_int(node, "smooth_softmax", 0) == 1)
        attention.sinks = dn_import_number_like(node, attention.q, 0);
    return dn_import_merge_heads(node, dn_import_attend(node, attention));
}

const dn_onnx_op dn_onnx_attention_ops[] = {
    {"Attention", .import = import_attention},
    {"TensorScatter", .import = import_tensor_scatter},
    {"GroupQueryAttention", import_group_query_attention, .host_operands = DN_OPERAND(TOTAL_LENGTH),
     .domain = DN_MICROSOFT, .check_form = check_group_query_attention},
    {0},
};
