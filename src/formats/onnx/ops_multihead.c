/* ONNX Runtime's attention for encoders: MultiHeadAttention, and the ops that also project. */
#include "formats/onnx/attention.h"
#include "formats/onnx/formulas.h"
#include "formats/onnx/quantized.h"
#include "formats/onnx/window.h"

#include <inttypes.h>

/* [batch, 1, 1, keys], from each sequence's end and perhaps, after those, each one's start. */
static dunnage_tensor *within_bounds(dn_import *node, dunnage_tensor *bounds, int64_t batch,
                                     int64_t keys)
{
    const int64_t count = dunnage_tensor_element_count(bounds);
    if (!DN_EXPECT(node, count == batch || count == 2 * batch || count == 3 * batch + 2,
                   "the mask has %" PRId64 " bounds for %" PRId64 " sequences", count, batch))
        return NULL;
    bounds = dn_import_along(node, bounds, 0, 4);
    dunnage_tensor *positions = dn_import_count(node, keys);
    dunnage_tensor *ends = DN_VIEW(node, dunnage_tensor_slice, bounds, 0, 0, batch, 1);
    dunnage_tensor *seen = dn_import_binary(node, DUNNAGE_LESS, positions, ends);
    if (count != 2 * batch)
        return seen;
    dunnage_tensor *starts = DN_VIEW(node, dunnage_tensor_slice, bounds, 0, batch, count, 1);
    dunnage_tensor *early = dn_import_binary(node, DUNNAGE_LESS, positions, starts);
    return dn_import_binary(node, DUNNAGE_AND, seen, dn_import_unary(node, DUNNAGE_NOT, early));
}

static dunnage_tensor *penalize_padding(dn_import *node, dn_import_recipe padding)
{
    const dn_import_type type = dn_import_type_of(padding.a);
    if (type.rank < 1 || type.rank > 3)
        return dn_import_refuse(node, "a mask that has not 1 to 3 axes");
    dunnage_tensor *seen;
    if (type.rank == 1) {
        seen = within_bounds(node, padding.a, (int64_t)padding.numbers[1],
                             (int64_t)padding.numbers[2]);
    } else {
        seen = dn_import_with_number(node, DUNNAGE_GREATER, padding.a, 0);
        seen =
            DN_VIEW(node, dunnage_tensor_unsqueeze, seen, 4 - type.rank, (const int64_t[]){1, 2});
    }
    dunnage_tensor *penalty =
        dn_import_scalar(node, DUNNAGE_FLOAT32, dunnage_real(padding.numbers[0]));
    return DN_OP(node, dunnage_op_where, seen, dn_import_number_like(node, penalty, 0), penalty);
}

/* Padding is only penalized, so a sequence that is all padding sees all of its keys. */
static dunnage_tensor *read_mask(dn_import *node, uint32_t padding, uint32_t bias,
                                 const dunnage_tensor *q, int64_t keys)
{
    dunnage_tensor *added = dn_import_optional_input(node, bias);
    if (!dn_import_has_input(node, padding))
        return added;
    const dn_import_recipe recipe = {
        penalize_padding,
        dn_import_input(node, padding),
        .numbers = {dn_import_float(node, "mask_filter_value", -10000),
                    (double)dn_import_type_of(q).shape[0], (double)keys},
    };
    dunnage_tensor *mask = dn_import_once(node, recipe);
    return added ? dn_import_binary(node, DUNNAGE_ADD, dn_import_widen(node, added), mask) : mask;
}

static dunnage_tensor *attend(dn_import *node, dn_import_attention attention)
{
    attention.scale = dn_import_float(node, "scale", 0);
    attention.has_scale = attention.scale != 0;
    attention.reach_after =
        dn_import_int(node, "unidirectional", 0) && dn_import_type_of(attention.q).shape[2] > 1;
    return dn_import_merge_heads(node, dn_import_attend(node, attention));
}

/* ---- MultiHeadAttention ---- */

/* One of the tensors in [batch, tokens, heads, 2 or 3, size]. */
static dunnage_tensor *unpack(dn_import *node, dunnage_tensor *packed, int64_t index)
{
    packed = DN_VIEW(node, dunnage_tensor_select, packed, 3, index);
    return DN_VIEW(node, dunnage_tensor_permute, packed, DUNNAGE_LIST(0, 2, 1, 3));
}

/* Adds the part of `bias` from `*start`, which moves past it. */
static dunnage_tensor *add_bias(dn_import *node, dunnage_tensor *x, dunnage_tensor *bias,
                                int64_t *start)
{
    const dn_import_type type = dn_import_type_of(x);
    const int64_t count = type.shape[1] * type.shape[3];
    bias = DN_VIEW(node, dunnage_tensor_slice, bias, 0, *start, *start + count, 1);
    bias = DN_OP(node, dunnage_op_reshape, bias, DUNNAGE_LIST(type.shape[1], 1, type.shape[3]));
    *start += count;
    return dn_import_binary(node, DUNNAGE_ADD, x, bias);
}

static dn_import_attention read_heads(dn_import *node)
{
    const int64_t heads = dn_import_extent(node, "num_heads", 1);
    dunnage_tensor *query = dn_import_input(node, 0), *key = dn_import_optional_input(node, 1);
    const int key_rank = dn_import_type_of(key).rank;
    dn_import_attention read = {.q = key ? dn_import_split_heads(node, "query", query, heads)
                                         : unpack(node, query, 0)};
    if (!key || key_rank == 5) {
        read.k = unpack(node, key ? key : query, !key);
        read.v = unpack(node, key ? key : query, 1 + !key);
    } else if (key_rank == 4) {
        read.k = key;
        read.v = dn_import_input(node, 2);
    } else {
        read.k = dn_import_split_heads(node, "key", key, heads);
        read.v = dn_import_split_heads(node, "value", dn_import_input(node, 2), heads);
    }

    dunnage_tensor *bias = dn_import_optional_input(node, 3);
    int64_t start = 0;
    if (bias)
        read.q = add_bias(node, read.q, bias, &start);
    if (bias && key_rank != 4) { /* Keys in that form are a past, which has its bias. */
        read.k = add_bias(node, read.k, bias, &start);
        read.v = add_bias(node, read.v, bias, &start);
    }
    return read;
}

enum { PADDING = 4, BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, INDIRECTION };

static void check_multihead_attention(dn_import *node)
{
    if (dn_import_has_input(node, INDIRECTION))
        dn_import_refuse(node, "cache_indirection");
}

static dunnage_tensor *import_multihead_attention(dn_import *node)
{
    dn_import_attention attention = read_heads(node);
    const dn_import_type k = dn_import_type_of(attention.k);
    const dn_import_type past = dn_import_type_of(dn_import_optional_input(node, PAST_KEY));
    attention.past_input = past.dtype ? PAST_KEY : 0;
    attention.present_output = 1;
    attention.scores_output = 3;
    attention.scores_stage = DN_SCORES_MASKED;
    int64_t keys = past.shape[2] + k.shape[2];
    if (past.dtype && dn_import_has_input(node, PAST_LENGTH)) {
        dunnage_tensor *length = dn_import_input(node, PAST_LENGTH);
        length = dn_import_with_number(node, DUNNAGE_ADD, length, (double)k.shape[2]);
        attention.lengths = DN_VIEW(node, dunnage_tensor_broadcast, length, 1, k.shape);
        attention.padded_queries = true;
        attention.capacity = keys = past.shape[2];
    }
    attention.mask = read_mask(node, PADDING, BIAS, attention.q, keys);
    return attend(node, attention);
}

/* ---- Attention and QAttention ---- */

/* The past is [2, batch, heads, tokens, size], and so is output 1. */
static void join_stacked_past(dn_import *node, dn_import_attention *attention, dunnage_tensor *past)
{
    if (!past && !dn_import_wants_output(node, 1))
        return;
    dunnage_tensor *both[] = {attention->k, attention->v};
    for (size_t i = 0; i < DN_COUNT_OF(both); i++)
        both[i] = DN_VIEW(node, dunnage_tensor_unsqueeze, both[i], DUNNAGE_LIST(0));
    dunnage_tensor *present = DN_OP(node, dunnage_op_concat, 2, both, 0, NULL);
    if (past)
        present = DN_OP(node, dunnage_op_concat, 2, (dunnage_tensor *[]){past, present}, 3, NULL);
    dn_import_set_output(node, 1, present);
    attention->k = DN_VIEW(node, dunnage_tensor_select, present, 0, 0);
    attention->v = DN_VIEW(node, dunnage_tensor_select, present, 0, 1);
    attention->first_position = dn_import_type_of(past).shape[3];
}

static void check_projected(dn_import *node)
{
    if (dn_import_int(node, "do_rotary", 0))
        dn_import_refuse(node, "do_rotary");
    if (dn_import_int(node, "past_present_share_buffer", 0))
        dn_import_refuse(node, "past_present_share_buffer");
}

/* `projected` holds the queries, keys and values side by side. */
static dunnage_tensor *attend_projected(dn_import *node, dunnage_tensor *projected,
                                        uint32_t padding, uint32_t past, uint32_t bias)
{
    const int64_t heads = dn_import_extent(node, "num_heads", 1);
    const int64_t width = dn_import_type_of(projected).shape[2];
    int64_t sizes[] = {width / 3, width / 3, width / 3};
    dn_import_read_list(node, "qkv_hidden_sizes", 3, 1, sizes);
    if (!DN_EXPECT(node, sizes[0] + sizes[1] + sizes[2] == width,
                   "the weights' %" PRId64 " columns are not those of Q, K and V", width))
        return NULL;

    dn_import_attention attention = {0};
    dunnage_tensor **parts[] = {&attention.q, &attention.k, &attention.v};
    for (int64_t i = 0, start = 0; i < 3; start += sizes[i++]) {
        dunnage_tensor *part =
            DN_VIEW(node, dunnage_tensor_slice, projected, -1, start, start + sizes[i], 1);
        *parts[i] = dn_import_split_heads(node, "a projection", part, heads);
    }
    join_stacked_past(node, &attention, dn_import_optional_input(node, past));
    attention.mask =
        read_mask(node, padding, bias, attention.q, dn_import_type_of(attention.k).shape[2]);
    return attend(node, attention);
}

static dunnage_tensor *import_projecting_attention(dn_import *node)
{
    dunnage_tensor *x = dn_import_input(node, 0), *weights = dn_import_input(node, 1);
    x = dn_import_scaled_matmul(node, x, weights, 1, dn_import_optional_input(node, 2));
    return attend_projected(node, x, 3, 4, 5);
}

static dunnage_tensor *import_quantized_attention(dn_import *node)
{
    return attend_projected(node, dn_import_project_integers(node), 5, 8, DN_NO_INPUT);
}

const dn_onnx_op dn_onnx_multihead_ops[] = {
    {"MultiHeadAttention", import_multihead_attention, .domain = DN_MICROSOFT,
     .check_form = check_multihead_attention},
    {"Attention", import_projecting_attention, .quantized_operands = DN_OPERAND(1),
     .domain = DN_MICROSOFT, .check_form = check_projected},
    {"QAttention", import_quantized_attention, .domain = DN_MICROSOFT,
     .check_form = check_projected},
    {0},
};
