/* LinearAttention. Each token fades a head's state, a matrix, and adds the outer product of its key
 * and an update; its query then reads the state. A chunk of tokens does that in a few products,
 * with the state at its start.
 *
 * Tensors are [batch, key heads, heads for each, tokens, size], or broadcast to that. */
#include "base/integer.h"
#include "formats/onnx/formulas.h"

#include <inttypes.h>
#include <math.h>

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, BETA, INPUT_COUNT };
enum { TOKENS = 3, MOST_CHUNKS = 4096 };

/* What is left of the state, for each head or for each of a key's elements. */
typedef struct chunk_fading {
    dunnage_tensor *between;     /* [..., to, from, size] */
    dunnage_tensor *since_start; /* Up to each token. */
    dunnage_tensor *until_end;   /* From each token. */
    dunnage_tensor *overall;     /* As a column. */
} chunk_fading;

/* A token's position in its chunk, for the rows and for the columns of a matrix of pairs. */
typedef struct token_pairs {
    int64_t count;
    dunnage_tensor *to, *from;
} token_pairs;

static dunnage_tensor *transposed(dn_import *node, dunnage_tensor *x)
{
    return dn_import_move_axis(node, x, TOKENS, TOKENS + 1);
}

static dunnage_tensor *faded(dn_import *node, dunnage_tensor *x, dunnage_tensor *factors)
{
    return factors ? DN_APPLY(node, x, MULTIPLY, factors) : x;
}

static dunnage_tensor *zero_unless(dn_import *node, dunnage_tensor *condition, dunnage_tensor *x)
{
    return dn_import_where(node, condition, x, dn_import_number_like(node, x, 0));
}

static dunnage_tensor *exp_of_sums(dn_import *node, dunnage_tensor *x)
{
    return dn_import_unary(node, DUNNAGE_EXP, DN_OP(node, dunnage_op_cumsum, x, TOKENS, NULL));
}

/* Each stretch is summed by itself: a difference of running sums would lose the small terms after a
 * large one, and all of them after −∞. */
static chunk_fading fade(dn_import *node, dunnage_tensor *decay, const token_pairs *pairs)
{
    if (!decay)
        return (chunk_fading){0};
    dunnage_tensor *later = DN_APPLY(node, pairs->to, GREATER, pairs->from);
    chunk_fading fading = {
        .between = exp_of_sums(node, zero_unless(node, dn_import_add_axis(node, later, -1),
                                                 dn_import_add_axis(node, decay, TOKENS + 1))),
        .since_start = exp_of_sums(node, decay),
    };
    fading.until_end = DN_VIEW(node, dunnage_tensor_select, fading.between, TOKENS, -1);
    fading.overall =
        transposed(node, dn_import_slice(node, fading.since_start, TOKENS, -1, INT64_MAX));
    return fading;
}

/* [..., to, from]: each token's query or key, times what is left of each token's key. */
static dunnage_tensor *score(dn_import *node, dunnage_tensor *x, dunnage_tensor *keys,
                             dunnage_tensor *between)
{
    if (dn_import_type_of(between).shape[TOKENS + 2] <= 1)
        return faded(node, dn_import_matmul(node, x, transposed(node, keys)),
                     between ? DN_VIEW(node, dunnage_tensor_select, between, -1, 0) : NULL);
    keys = DN_APPLY(node, between, MULTIPLY, dn_import_add_axis(node, keys, TOKENS));
    return DN_VIEW(node, dunnage_tensor_select,
                   dn_import_matmul(node, keys, dn_import_add_axis(node, x, -1)), -1, 0);
}

/* The inverse of the identity plus the part of `x` below its diagonal. Each round joins the
 * inverses of neighbouring blocks on the diagonal. A series of powers is shorter, but its terms
 * cancel. */
static dunnage_tensor *invert_lower(dn_import *node, dunnage_tensor *x, const token_pairs *pairs)
{
    dunnage_tensor *inverse =
        dn_import_cast(node, DN_APPLY(node, pairs->to, EQUAL, pairs->from), DUNNAGE_FLOAT32);
    dunnage_tensor *distance = zero_unless(node, DN_APPLY(node, pairs->to, GREATER, pairs->from),
                                           DN_APPLY(node, pairs->to, BITWISE_XOR, pairs->from));
    for (int64_t block = 1; block < pairs->count; block *= 2) {
        dunnage_tensor *joins = DN_APPLY(node, DN_APPLY(node, distance, DIVIDE, block), EQUAL, 1);
        dunnage_tensor *corner = zero_unless(node, joins, x);
        if (block > 1)
            corner = dn_import_matmul(node, dn_import_matmul(node, inverse, corner), inverse);
        inverse = DN_APPLY(node, inverse, SUBTRACT, corner);
    }
    return inverse;
}

/* By the delta rule, an update is a share of what the token's key fails to recall of its value. The
 * earlier updates of the chunk are part of that, which makes a triangular system. */
static dunnage_tensor *find_updates(dn_import *node, dunnage_tensor *const *chunk,
                                    const chunk_fading *fading, const token_pairs *pairs,
                                    dunnage_tensor *state)
{
    if (!chunk[BETA])
        return chunk[VALUE];
    dunnage_tensor *recalled =
        dn_import_matmul(node, faded(node, chunk[KEY], fading->since_start), state);
    dunnage_tensor *updates =
        DN_APPLY(node, DN_APPLY(node, chunk[VALUE], SUBTRACT, recalled), MULTIPLY, chunk[BETA]);
    if (pairs->count == 1)
        return updates;
    dunnage_tensor *overlaps =
        DN_APPLY(node, score(node, chunk[KEY], chunk[KEY], fading->between), MULTIPLY, chunk[BETA]);
    return dn_import_matmul(node, invert_lower(node, overlaps, pairs), updates);
}

/* Returns the chunk's unscaled outputs, and moves `*state` to its end. */
static dunnage_tensor *advance(dn_import *node, dunnage_tensor *const *chunk, int64_t count,
                               dunnage_tensor **state)
{
    dunnage_tensor *positions = dn_import_count(node, count);
    const token_pairs pairs = {count, dn_import_add_axis(node, positions, 1), positions};
    const chunk_fading fading = fade(node, chunk[DECAY], &pairs);
    dunnage_tensor *start = *state, *updates = find_updates(node, chunk, &fading, &pairs, start);
    dunnage_tensor *keys = transposed(node, faded(node, chunk[KEY], fading.until_end));
    *state = DN_APPLY(node, dn_import_matmul(node, keys, updates), ADD,
                      faded(node, start, fading.overall));
    if (count == 1)
        return dn_import_matmul(node, chunk[QUERY], *state);

    dunnage_tensor *scores =
        dn_import_replace(node, DN_APPLY(node, pairs.to, LESS, pairs.from), 0,
                          score(node, chunk[QUERY], chunk[KEY], fading.between));
    dunnage_tensor *earlier =
        dn_import_matmul(node, faded(node, chunk[QUERY], fading.since_start), start);
    return DN_APPLY(node, dn_import_matmul(node, scores, updates), ADD, earlier);
}

/* ---- The node ---- */

typedef struct linear_heads {
    int64_t batch, tokens, key_heads, key_size, value_size;
    int64_t queries, values; /* For each key head. One of them is 1. */
} linear_heads;

static bool read_heads(dn_import *node, linear_heads *heads)
{
    const dunnage_tensor *query = dn_import_input(node, QUERY),
                         *value = dn_import_input(node, VALUE);
    const int64_t query_heads = dn_import_extent(node, "q_num_heads", 1);
    const int64_t key_heads = dn_import_extent(node, "kv_num_heads", 1);
    const int64_t given = dn_import_int(node, "v_num_heads", 0);
    const int64_t value_heads = given > 0 ? given : key_heads;
    *heads = (linear_heads){
        .batch = dn_import_type_of(query).shape[0],
        .tokens = dn_import_type_of(query).shape[1],
        .key_heads = key_heads,
        .key_size = dn_import_type_of(query).shape[2] / query_heads,
        .value_size = dn_import_type_of(value).shape[2] / value_heads,
        .queries = query_heads / key_heads,
        .values = value_heads / key_heads,
    };
    return DN_EXPECT(node,
                     given == 0 ? query_heads % key_heads == 0
                                : given > 0 && query_heads == key_heads && given % key_heads == 0,
                     "%" PRId64 " query heads and v_num_heads %" PRId64 " do not suit %" PRId64
                     " key heads",
                     query_heads, given, key_heads) &&
           DN_EXPECT(node, heads->key_size > 0 && heads->value_size > 0,
                     "the query or the value is too small for its heads");
}

/* From [batch, tokens, groups × each × size]. */
static dunnage_tensor *split_heads(dn_import *node, const linear_heads *heads, uint32_t index,
                                   int64_t groups, int64_t each, int64_t size)
{
    static const char *const names[] = {
        [QUERY] = "query", [KEY] = "key", [VALUE] = "value", [DECAY] = "decay", [BETA] = "beta"};
    dunnage_tensor *x = dn_import_input(node, index);
    int64_t width;
    if (!dn_import_expect_alike(node, index) ||
        !DN_EXPECT(node, DN_MUL_FITS(groups * each, size, &width), "the heads are too large") ||
        !dn_import_expect_shape(node, x, names[index],
                                DUNNAGE_LIST(heads->batch, heads->tokens, width)))
        return NULL;
    x = DN_RESHAPE(node, x, heads->batch, heads->tokens, groups, each, size);
    return dn_import_move_axis(node, x, 1, TOKENS);
}

static bool read_inputs(dn_import *node, const linear_heads *heads, dunnage_tensor **inputs)
{
    enum { GATED_DELTA, GATED, DELTA, LINEAR };
    static const char *const rules[] = {[GATED_DELTA] = "gated_delta",
                                        [GATED] = "gated",
                                        [DELTA] = "delta",
                                        [LINEAR] = "linear",
                                        NULL};
    const int rule = dn_import_choice(node, "update_rule", rules);
    const bool gated = rule == GATED_DELTA || rule == GATED;
    const bool delta = rule == GATED_DELTA || rule == DELTA;
    (void)DN_EXPECT(
        node, dn_import_has_input(node, DECAY) == gated && dn_import_has_input(node, BETA) == delta,
        "the update_rule '%s' takes %s decay and %s beta", rules[rule], gated ? "a" : "no",
        delta ? "a" : "no");
    const int64_t groups = heads->key_heads, values = heads->values;
    inputs[QUERY] = split_heads(node, heads, QUERY, groups, heads->queries, heads->key_size);
    inputs[KEY] = split_heads(node, heads, KEY, groups, 1, heads->key_size);
    inputs[VALUE] = split_heads(node, heads, VALUE, groups, values, heads->value_size);
    if (gated) {
        const bool by_head =
            dn_import_type_of(dn_import_input(node, DECAY)).shape[2] == groups * values;
        inputs[DECAY] =
            split_heads(node, heads, DECAY, groups, values, by_head ? 1 : heads->key_size);
    }
    if (delta) {
        const bool shared = dn_import_type_of(dn_import_input(node, BETA)).shape[2] == 1;
        inputs[BETA] = split_heads(node, heads, BETA, shared ? 1 : groups, shared ? 1 : values, 1);
    }
    return !node->status;
}

/* Writes a chunk's results into [batch, tokens, ...], from `first` on. */
static void store(dn_import *node, dunnage_tensor *all, int64_t first, dunnage_tensor *x)
{
    dunnage_tensor *part =
        dn_import_slice(node, all, 1, first, first + dn_import_type_of(x).shape[1]);
    DN_OP_INTO(node, part, dunnage_op_cast, x, dn_import_type_of(all).dtype, NULL);
}

/* `states` is NULL unless it is wanted. */
static void run_chunks(dn_import *node, const linear_heads *heads, dunnage_tensor *const *inputs,
                       dunnage_tensor **state, dunnage_tensor *outputs, dunnage_tensor *states)
{
    /* A decay for each element makes each pair of tokens as large as a key. */
    const bool by_element = dn_import_type_of(inputs[DECAY]).shape[TOKENS + 1] > 1;
    const int64_t length = states ? 1 : by_element ? 32 : 64;
    const float given = dn_import_float(node, "scale", 0);
    const double scale = given != 0 ? given : 1 / sqrt((double)heads->key_size);
    if (heads->tokens > MOST_CHUNKS * length)
        dn_import_try(node, DN_FAIL(DUNNAGE_UNSUPPORTED,
                                    "it has %" PRId64 " tokens; the limit is %" PRId64,
                                    heads->tokens, MOST_CHUNKS * length));
    for (int64_t first = 0; first < heads->tokens && !node->status; first += length) {
        const int64_t count = DN_MIN(length, heads->tokens - first);
        dunnage_tensor *chunk[INPUT_COUNT] = {0};
        for (int i = 0; i < INPUT_COUNT; i++) {
            if (inputs[i])
                chunk[i] = dn_import_widen(
                    node, dn_import_slice(node, inputs[i], TOKENS, first, first + count));
        }
        dunnage_tensor *y = DN_APPLY(node, advance(node, chunk, count, state), MULTIPLY, scale);
        store(node, outputs, first, dn_import_move_axis(node, y, TOKENS, 1));
        if (states)
            store(node, states, first, dn_import_add_axis(node, *state, 1));
    }
}

static dunnage_tensor *import_linear_attention(dn_import *node)
{
    linear_heads heads;
    dunnage_tensor *inputs[INPUT_COUNT] = {0};
    const dunnage_dtype dtype = dn_import_input_dtype(node, QUERY);
    if (!DN_EXPECT(node, dn_dtype_is_compute_float(dtype),
                   "query is %s; expected floats of up to 32 bits", dunnage_dtype_name(dtype)) ||
        !read_heads(node, &heads) || !read_inputs(node, &heads, inputs))
        return NULL;
    const int64_t batch = heads.batch, tokens = heads.tokens, groups = heads.key_heads;
    const int64_t shape[] = {batch, groups * heads.values, heads.key_size, heads.value_size};
    dunnage_tensor *state = dn_import_has_input(node, PAST_STATE)
                                ? dn_import_input(node, PAST_STATE)
                                : dn_import_zeros(node, dtype, 4, shape);
    const dunnage_dtype kept = dn_import_type_of(state).dtype;
    dn_import_expect_shape(node, state, "past_state", 4, shape);
    state = DN_RESHAPE(node, dn_import_widen(node, state), batch, groups, heads.values, shape[2],
                       shape[3]);

    const int64_t each = heads.queries * heads.values;
    dunnage_tensor *outputs =
        dn_import_empty(node, dtype, DUNNAGE_LIST(batch, tokens, groups, each, heads.value_size));
    dunnage_tensor *states = NULL;
    if (dn_import_wants_output(node, 2))
        states = dn_import_empty(
            node, kept, DUNNAGE_LIST(batch, tokens, groups, heads.values, shape[2], shape[3]));
    run_chunks(node, &heads, inputs, &state, outputs, states);
    if (node->status)
        return NULL;
    dn_import_set_output(
        node, 1, DN_OP(node, dunnage_op_reshape, dn_import_cast(node, state, kept), 4, shape));
    if (states)
        dn_import_set_output(node, 2,
                             DN_RESHAPE(node, states, batch, tokens, shape[1], shape[2], shape[3]));
    return DN_RESHAPE(node, outputs, batch, tokens, groups * each * heads.value_size);
}

static void check_microsoft_form(dn_import *node)
{
    if (dn_import_int(node, "state_window", 0))
        dn_import_refuse(node, "state_window");
}

const dn_onnx_op dn_onnx_linear_ops[] = {
    {"LinearAttention", .import = import_linear_attention},
    {"LinearAttention", import_linear_attention, .domain = DN_MICROSOFT,
     .check_form = check_microsoft_form},
    {0},
};
