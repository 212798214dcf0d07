/* Every form of attention that models have, as the op or, where that cannot give it, by steps. */
#include "formats/onnx/attention.h"

#include "base/integer.h"
#include "formats/onnx/formulas.h"
#include "formats/onnx/state/hooks.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum { BATCH, HEADS, TOKENS, SIZE };

static int64_t extent_of(const dunnage_tensor *x, int axis)
{
    return dn_import_type_of(x).shape[axis];
}

dunnage_tensor *dn_import_split_heads(dn_import *node, const char *name, dunnage_tensor *x,
                                      int64_t heads)
{
    const dn_import_type type = dn_import_type_of(x);
    if (!DN_EXPECT(node, type.rank == 3 && heads > 0 && type.shape[2] % heads == 0,
                   "%s has shape %s; expected [batch, tokens, %" PRId64 " heads × size]", name,
                   dn_shape_text(type.rank, type.shape).text, heads))
        return NULL;
    x = DN_OP(node, dunnage_op_reshape, x,
              DUNNAGE_LIST(type.shape[0], type.shape[1], heads, type.shape[2] / heads));
    return DN_VIEW(node, dunnage_tensor_permute, x, DUNNAGE_LIST(0, 2, 1, 3));
}

dunnage_tensor *dn_import_merge_heads(dn_import *node, dunnage_tensor *x)
{
    x = DN_VIEW(node, dunnage_tensor_permute, x, DUNNAGE_LIST(0, 2, 1, 3));
    const dn_import_type type = dn_import_type_of(x);
    return DN_OP(node, dunnage_op_reshape, x,
                 DUNNAGE_LIST(type.shape[0], type.shape[1], dn_import_product(&type, 2, 4)));
}

/* ---- Positions and the past ---- */

static dunnage_tensor *count_up(dn_import *node, int64_t count)
{
    return dn_import_positions(node, &(dn_import_type){.rank = 1, .shape = {count}}, 0);
}

static dunnage_tensor *count_from(dn_import *node, dn_import_recipe from)
{
    dunnage_tensor *starts = DN_OP(node, dunnage_op_reshape, from.a, DUNNAGE_LIST(-1, 1));
    dunnage_tensor *steps = dn_import_cast(node, count_up(node, (int64_t)from.numbers[0]),
                                           dn_import_type_of(starts).dtype);
    return dn_import_binary(node, DUNNAGE_ADD, starts, steps);
}

dunnage_tensor *dn_import_positions_from(dn_import *node, dunnage_tensor *starts, int64_t count)
{
    return dn_import_once(node, (dn_import_recipe){count_from, starts, .numbers = {(double)count}});
}

static dunnage_tensor *count_to(dn_import *node, dn_import_recipe to)
{
    dunnage_tensor *starts = dn_import_with_number(node, DUNNAGE_SUBTRACT, to.a, to.numbers[0]);
    to.a = dn_import_with_number(node, DUNNAGE_MAX, starts, 0);
    return count_from(node, to);
}

dunnage_tensor *dn_import_last_positions(dn_import *node, dunnage_tensor *lengths, int64_t count)
{
    return dn_import_once(node, (dn_import_recipe){count_to, lengths, .numbers = {(double)count}});
}

dunnage_tensor *dn_import_write_rows(dn_import *node, dunnage_tensor *buffer, dunnage_tensor *rows,
                                     dunnage_tensor *positions, int axis, dunnage_index_mode mode)
{
    const dn_import_type type = dn_import_type_of(rows);
    dn_import_type room = dn_import_type_of(buffer);
    bool fits = room.rank == type.rank;
    for (int i = 0; i < type.rank; i++)
        fits &= i == axis ? room.shape[i] >= type.shape[i] : room.shape[i] == type.shape[i];
    if (!DN_EXPECT(node, fits, "an update of shape %s does not fit a cache of shape %s",
                   dn_shape_text(type.rank, type.shape).text,
                   dn_shape_text(room.rank, room.shape).text))
        return NULL;
    for (int i = 1; i < type.rank; i++) {
        if (i != axis)
            positions = DN_VIEW(node, dunnage_tensor_unsqueeze, positions, DUNNAGE_LIST(i));
    }
    positions = DN_VIEW(node, dunnage_tensor_broadcast, positions, type.rank, type.shape);
    return DN_OP(node, dunnage_op_scatter_elements, buffer, positions, rows, axis,
                 DUNNAGE_OPTIONS(dunnage_index_options, .mode = mode));
}

/* `x` itself if the axis has `extent` already. */
static dunnage_tensor *lengthen(dn_import *node, dunnage_tensor *x, int axis, int64_t extent,
                                double value)
{
    int64_t before[DN_MAX_RANK] = {0}, after[DN_MAX_RANK] = {0};
    after[axis] = extent - extent_of(x, axis);
    if (after[axis] <= 0)
        return x;
    return DN_OP(node, dunnage_op_pad, x, before, after,
                 DUNNAGE_OPTIONS(dunnage_pad_options, .value = dunnage_real(value)));
}

/* All the keys, or with `which` 1 all the values. */
static dunnage_tensor *join_past(dn_import *node, const dn_import_attention *attention,
                                 uint32_t which)
{
    dunnage_tensor *x = which ? attention->v : attention->k;
    dunnage_tensor *past =
        attention->past_input ? dn_import_input(node, attention->past_input + which) : NULL;
    if (!past) {
        x = lengthen(node, x, TOKENS, attention->capacity, 0);
    } else if (attention->capacity) {
        x = dn_import_write_rows(
            node, lengthen(node, past, TOKENS, attention->capacity, 0), x,
            dn_import_last_positions(node, attention->lengths, extent_of(x, TOKENS)), TOKENS,
            DUNNAGE_INDEX_CHECK);
    } else {
        dunnage_tensor *parts[] = {past, x};
        x = DN_OP(node, dunnage_op_concat, 2, parts, TOKENS, NULL);
    }
    return x;
}

/* How many tokens a buffer has dropped by the time that it has taken `counts`. Whenever it is full,
 * it drops all that the next token cannot reach. */
static dunnage_tensor *count_dropped(dn_import *node, dunnage_tensor *counts, int64_t room,
                                     int64_t reach)
{
    const double at_once = (double)(room - reach + 1);
    counts = DN_APPLY(node, DN_APPLY(node, counts, SUBTRACT, (double)reach), MAX, 0);
    return DN_APPLY(node, DN_APPLY(node, counts, DIVIDE, at_once), MULTIPLY, at_once);
}

/* Makes the attention one on a buffer that has room for the new tokens too, and counts from its
 * first. Gives the rows of that which the present keeps, [batch, 1, rows, 1]. */
static dunnage_tensor *slide_window(dn_import *node, dn_import_attention *attention)
{
    const int64_t room = extent_of(dn_import_input(node, attention->past_input), TOKENS);
    const int64_t tokens = extent_of(attention->k, TOKENS), reach = attention->reach_before;
    if (!DN_EXPECT(node, reach > 0 && room >= reach,
                   "the past has room for %" PRId64 " tokens; expected local_window_size or more",
                   room))
        return NULL;
    dunnage_tensor *before = count_dropped(
        node, DN_APPLY(node, attention->lengths, SUBTRACT, (double)tokens), room, reach);
    dunnage_tensor *after =
        count_dropped(node, DN_APPLY(node, attention->window_ends, ADD, 1), room, reach);
    attention->lengths = DN_APPLY(node, attention->lengths, SUBTRACT, before);
    attention->capacity = room + tokens;
    dunnage_tensor *rows =
        dn_import_positions_from(node, DN_APPLY(node, after, SUBTRACT, before), room);
    return DN_VIEW(node, dunnage_tensor_unsqueeze, rows, DUNNAGE_LIST(1, 3));
}

/* All of `x` if `rows` is NULL. Those past its end are unused, and may hold anything. */
static dunnage_tensor *keep_rows(dn_import *node, dunnage_tensor *x, dunnage_tensor *rows)
{
    if (!rows)
        return x;
    dn_import_type type = dn_import_type_of(x);
    type.shape[TOKENS] = extent_of(rows, TOKENS);
    rows = DN_VIEW(node, dunnage_tensor_broadcast, rows, type.rank, type.shape);
    return DN_OP(node, dunnage_op_gather_elements, x, rows, TOKENS,
                 DUNNAGE_OPTIONS(dunnage_index_options, .mode = DUNNAGE_INDEX_CLAMP));
}

/* ---- Masks ---- */

static bool is_bool(const dunnage_tensor *x)
{
    return dn_import_type_of(x).dtype == DUNNAGE_BOOL;
}

/* With a column for each key, or one for all. */
static dunnage_tensor *fit_mask(dn_import *node, const dn_import_attention *attention)
{
    dunnage_tensor *mask = attention->mask;
    const dn_import_type type = dn_import_type_of(mask);
    if (mask && !is_bool(mask) && !dn_dtype_is_float(type.dtype))
        mask = dn_import_cast(node, mask, DUNNAGE_FLOAT32);
    if (type.rank == 0 || (type.shape[type.rank - 1] == 1 && !attention->short_mask))
        return mask;
    return lengthen(node, mask, type.rank - 1, extent_of(attention->k, TOKENS),
                    is_bool(mask) ? 0 : -INFINITY);
}

/* Bool scores, or a bool mask, become false where `seen` is, and others −∞. Either may be NULL. */
static dunnage_tensor *hide(dn_import *node, dunnage_tensor *x, dunnage_tensor *seen)
{
    if (!x || !seen)
        return x ? x : seen;
    return is_bool(x)
               ? dn_import_binary(node, DUNNAGE_AND, x, seen)
               : DN_OP(node, dunnage_op_where, seen, x, dn_import_number_like(node, x, -INFINITY));
}

/* [batch, 1, 1, keys] */
static dunnage_tensor *within_lengths(dn_import *node, const dn_import_attention *attention)
{
    return dn_import_binary(node, DUNNAGE_LESS, count_up(node, extent_of(attention->k, TOKENS)),
                            dn_import_along(node, attention->lengths, 0, 4));
}

/* [batch or 1, 1, queries, keys], or NULL if queries reach all keys. */
static dunnage_tensor *within_reach(dn_import *node, const dn_import_attention *attention)
{
    if (!attention->reach_before && !attention->reach_after)
        return NULL;
    const int64_t queries = extent_of(attention->q, TOKENS);
    dunnage_tensor *positions, *seen = NULL;
    if (attention->padded_queries) {
        positions = dn_import_last_positions(node, attention->lengths, queries);
    } else {
        dunnage_tensor *starts =
            attention->lengths
                ? dn_import_with_number(node, DUNNAGE_SUBTRACT, attention->lengths, (double)queries)
                : dn_import_scalar(node, DUNNAGE_INT32, dunnage_integer(attention->first_position));
        positions = dn_import_positions_from(node, starts, queries);
    }
    positions = DN_VIEW(node, dunnage_tensor_unsqueeze, positions, DUNNAGE_LIST(1, 3));
    dunnage_tensor *keys = count_up(node, extent_of(attention->k, TOKENS));
    if (attention->reach_before)
        seen = dn_import_binary(node, DUNNAGE_GREATER, keys,
                                dn_import_with_number(node, DUNNAGE_SUBTRACT, positions,
                                                      (double)attention->reach_before));
    if (!attention->reach_after)
        return seen;
    positions = dn_import_with_number(node, DUNNAGE_ADD, positions, (double)attention->reach_after);
    return hide(node, seen, dn_import_binary(node, DUNNAGE_LESS, keys, positions));
}

/* ---- By steps ---- */

/* `a` has a head for each query head, and `b` one for each group of them. */
static dunnage_tensor *multiply_heads(dn_import *node, dunnage_tensor *a, dunnage_tensor *b)
{
    const dn_import_type left = dn_import_type_of(a), right = dn_import_type_of(b);
    if (node->status)
        return NULL;
    const int64_t rows = left.shape[HEADS] / right.shape[HEADS] * left.shape[TOKENS];
    a = DN_OP(node, dunnage_op_reshape, a,
              DUNNAGE_LIST(left.shape[BATCH], right.shape[HEADS], rows, left.shape[SIZE]));
    a = dn_import_wide_matmul(node, a,
                              right.dtype == DUNNAGE_FLOAT64 || left.dtype == DUNNAGE_FLOAT64
                                  ? dn_import_cast(node, b, left.dtype)
                                  : b);
    return DN_OP(
        node, dunnage_op_reshape, a,
        DUNNAGE_LIST(left.shape[BATCH], left.shape[HEADS], left.shape[TOKENS], right.shape[SIZE]));
}

static void offer_scores(dn_import *node, const dn_import_attention *attention,
                         dn_scores_stage stage, dunnage_tensor *scores)
{
    if (!attention->scores_output || attention->scores_stage != stage)
        return;
    if (attention->capacity) /* The buffer may be longer. */
        scores = DN_VIEW(node, dunnage_tensor_slice, scores, SIZE, 0, attention->capacity, 1);
    if (stage == DN_SCORES_ZEROED)
        scores = DN_OP(node, dunnage_op_where,
                       dn_import_with_number(node, DUNNAGE_EQUAL, scores, -INFINITY),
                       dn_import_number_like(node, scores, 0), scores);
    dn_import_set_output(node, attention->scores_output,
                         dn_import_cast(node, scores, dn_import_type_of(attention->q).dtype));
}

/* A softmax that gives zeros for a row of −∞. Any other row's sum holds a 1. */
static dunnage_tensor *normalize(dn_import *node, dunnage_tensor *scores, dunnage_tensor *sinks)
{
    const dunnage_dtype dtype = dn_import_type_of(scores).dtype;
    dunnage_tensor *largest = dn_import_reduce_axis(node, DUNNAGE_REDUCE_MAX, scores, SIZE);
    largest = dn_import_with_number(node, DUNNAGE_MAX, largest,
                                    dtype == DUNNAGE_FLOAT64 ? -DBL_MAX : -FLT_MAX);
    if (sinks) {
        sinks = dn_import_along(node, dn_import_cast(node, sinks, dtype), HEADS, 4);
        largest = dn_import_binary(node, DUNNAGE_MAX, largest, sinks);
    }
    dunnage_tensor *powers = dn_import_binary(node, DUNNAGE_SUBTRACT, scores, largest);
    powers = dn_import_unary(node, DUNNAGE_EXP, powers);
    dunnage_tensor *sum = dn_import_reduce_axis(node, DUNNAGE_REDUCE_SUM, powers, SIZE);
    if (sinks) {
        sinks = dn_import_binary(node, DUNNAGE_SUBTRACT, sinks, largest);
        sum = dn_import_binary(node, DUNNAGE_ADD, sum, dn_import_unary(node, DUNNAGE_EXP, sinks));
    }
    return dn_import_binary(node, DUNNAGE_DIVIDE, powers,
                            dn_import_with_number(node, DUNNAGE_MAX, sum, 1));
}

static dunnage_tensor *attend_by_steps(dn_import *node, const dn_import_attention *attention)
{
    dunnage_tensor *k =
        DN_VIEW(node, dunnage_tensor_permute, attention->k, DUNNAGE_LIST(0, 1, 3, 2));
    dunnage_tensor *scores = multiply_heads(node, attention->q, k), *v = attention->v;
    const dn_import_type type = dn_import_type_of(scores);
    const double size = (double)extent_of(attention->q, SIZE);
    scores = dn_import_with_number(node, DUNNAGE_MULTIPLY, scores,
                                   attention->has_scale ? attention->scale : 1 / sqrt(size));
    offer_scores(node, attention, DN_SCORES_SCALED, scores);

    if (attention->softcap > 0) {
        scores = dn_import_with_number(node, DUNNAGE_DIVIDE, scores, attention->softcap);
        scores = dn_import_unary(node, DUNNAGE_TANH, scores);
        scores = dn_import_with_number(node, DUNNAGE_MULTIPLY, scores, attention->softcap);
    }
    offer_scores(node, attention, DN_SCORES_CAPPED, scores);

    if (attention->mask) {
        dunnage_tensor *mask =
            DN_VIEW(node, dunnage_tensor_broadcast, attention->mask, type.rank, type.shape);
        scores = is_bool(mask) ? hide(node, scores, mask)
                               : dn_import_binary(node, DUNNAGE_ADD, scores,
                                                  dn_import_cast(node, mask, type.dtype));
    }
    scores = hide(node, scores, within_reach(node, attention));
    if (attention->lengths) {
        dunnage_tensor *seen = within_lengths(node, attention);
        scores = hide(node, scores, seen);
        /* A weight of zero would not stop a NaN in the unused part of a buffer. */
        seen = DN_VIEW(node, dunnage_tensor_permute, seen, DUNNAGE_LIST(0, 1, 3, 2));
        v = DN_OP(node, dunnage_op_where, seen, v, dn_import_number_like(node, v, 0));
    }
    offer_scores(node, attention, DN_SCORES_MASKED, scores);
    offer_scores(node, attention, DN_SCORES_ZEROED, scores);

    scores = normalize(node, scores, attention->sinks);
    offer_scores(node, attention, DN_SCORES_NORMALIZED, scores);
    return dn_import_cast(node, multiply_heads(node, scores, v),
                          dn_import_type_of(attention->q).dtype);
}

/* ---- As the op ---- */

static bool suits_op(const dn_import *node, const dn_import_attention *attention)
{
    const dn_import_type k = dn_import_type_of(attention->k), v = dn_import_type_of(attention->v);
    return !(attention->scores_output && dn_import_wants_output(node, attention->scores_output)) &&
           !attention->sinks && (!attention->has_scale || attention->scale != 0) &&
           dn_dtype_is_compute_float(k.dtype) && k.dtype == v.dtype &&
           dn_import_type_of(attention->mask).dtype != DUNNAGE_FLOAT64 &&
           DN_MAX(k.shape[SIZE], v.shape[SIZE]) <= DUNNAGE_MAX_HEAD_SIZE;
}

static dunnage_attention_options options_of(dn_import *node, const dn_import_attention *attention)
{
    dunnage_attention_options options = {
        .struct_size = sizeof options,
        .scale = attention->has_scale ? attention->scale : 0,
        .softcap = fmaxf(attention->softcap, 0),
        .causal = attention->reach_after == 1,
        .mask = attention->mask,
        .lengths = attention->lengths,
    };
    const int64_t queries = extent_of(attention->q, TOKENS), keys = extent_of(attention->k, TOKENS);
    if (!attention->reach_before && !attention->reach_after)
        return options;

    if (!attention->lengths) {
        /* A query that sees ahead is a causal one at a later position, with a wider window. */
        const int64_t ahead = attention->reach_after ? attention->reach_after - 1 : keys;
        options.causal = true;
        options.window = attention->reach_before ? attention->reach_before + ahead : 0;
        options.first_position = attention->first_position + ahead;
        options.has_first_position = options.first_position != keys - queries;
    } else if (options.causal && (attention->padded_queries || queries == 1)) {
        options.window = attention->reach_before;
    } else {
        options.mask = hide(node, attention->mask, within_reach(node, attention));
    }
    if (!options.has_first_position)
        options.first_position = 0;
    return options;
}

static bool expect_shapes(dn_import *node, const dn_import_attention *attention)
{
    const dn_import_type q = dn_import_type_of(attention->q), k = dn_import_type_of(attention->k),
                         v = dn_import_type_of(attention->v);
    return DN_EXPECT(node, dn_dtype_is_float(q.dtype) && k.dtype == q.dtype,
                     "the queries are %s and the keys %s; expected one type of float",
                     dunnage_dtype_name(q.dtype), dunnage_dtype_name(k.dtype)) &&
           DN_EXPECT(
               node,
               q.rank == 4 && k.rank == 4 && v.rank == 4 && k.shape[BATCH] == q.shape[BATCH] &&
                   k.shape[SIZE] == q.shape[SIZE] && k.shape[HEADS] > 0 &&
                   q.shape[HEADS] % k.shape[HEADS] == 0 &&
                   memcmp(k.shape, v.shape, SIZE * sizeof *k.shape) == 0,
               "queries %s, keys %s and values %s do not fit, as [batch, heads, tokens, size]",
               dn_shape_text(q.rank, q.shape).text, dn_shape_text(k.rank, k.shape).text,
               dn_shape_text(v.rank, v.shape).text);
}

dunnage_tensor *dn_import_attend(dn_import *node, dn_import_attention attention)
{
    if (!expect_shapes(node, &attention))
        return NULL;
    const int64_t new_keys = extent_of(attention.k, TOKENS);
    const bool appended = node->values->step && attention.past_input &&
                          dn_step_append(node, attention.past_input, &attention.k, &attention.v);
    dunnage_tensor *kept =
        !appended && attention.window_ends ? slide_window(node, &attention) : NULL;
    if (!appended) {
        attention.k = join_past(node, &attention, 0);
        attention.v = join_past(node, &attention, 1);
    }
    if (appended && attention.lengths)
        attention.mask = dn_step_cut_mask(node, attention.mask);
    if (attention.present_output) {
        dn_import_set_output(node, attention.present_output, keep_rows(node, attention.k, kept));
        dn_import_set_output(node, attention.present_output + 1,
                             keep_rows(node, attention.v, kept));
    }
    if (!expect_shapes(node, &attention))
        return NULL;

    const int64_t keys = extent_of(attention.k, TOKENS);
    const int64_t farthest = keys + extent_of(attention.q, TOKENS);
    /* Causal queries that are the last tokens need the same options after a past of any length. */
    const bool trailing = appended && attention.reach_after == 1 && attention.first_position == 0 &&
                          extent_of(attention.q, TOKENS) == new_keys;
    const bool any_length = trailing || (!attention.reach_before && !attention.reach_after);
    attention.first_position += keys - new_keys;
    if (attention.reach_before > farthest && !trailing)
        attention.reach_before = 0;
    attention.reach_after = attention.reach_after > farthest ? 0 : attention.reach_after;
    attention.mask = fit_mask(node, &attention);
    if (!suits_op(node, &attention))
        return attend_by_steps(node, &attention);
    return dn_import_run_attention(node, attention.q, attention.k, attention.v,
                                   options_of(node, &attention), any_length);
}

dunnage_tensor *dn_import_run_attention(dn_import *node, dunnage_tensor *q, dunnage_tensor *k,
                                        dunnage_tensor *v, dunnage_attention_options options,
                                        bool any_length)
{
    if (node->values->step)
        dn_step_read_pages(node, &k, &v, any_length, &options);
    if (dn_import_type_of(k).dtype != dn_import_type_of(v).dtype) {
        k = dn_import_widen(node, k);
        v = dn_import_widen(node, v);
    }
    return DN_OP(node, dunnage_op_attention, q, k, v, &options);
}
