/* Finds the pairs that are the keys and values of an attention, and the values between the two. */
#include "formats/onnx/state/pairing.h"

enum { MOST_LAYERS = 4096 }; /* Of a cache. */

/* The inputs of an op that can take its keys from pages. Its present is outputs 1 and 2. */
typedef struct attention_op {
    const char *name;
    bool microsoft;
    uint32_t past;
    uint32_t masks;          /* With a column for each key. */
    uint32_t last_positions; /* It writes each sequence's new tokens to end there. */
    uint32_t obstacles;      /* Those that give the past some other meaning. */
} attention_op;

static const attention_op *find_attention_op(const dn_onnx_node *node)
{
    static const attention_op ops[] = {
        {"Attention", false, 4, DN_OPERAND(3), DN_NO_INPUT, DN_OPERAND(6)},
        {"GroupQueryAttention", true, 3, DN_OPERAND(10), 5, DN_OPERAND(16)},
        {"MultiHeadAttention", true, 6, DN_OPERAND(4) | DN_OPERAND(5), DN_NO_INPUT, DN_OPERAND(8)},
    };

    for (size_t i = 0; node->op && i < DN_COUNT_OF(ops); i++) {
        if (ops[i].microsoft == (node->op->domain != NULL) &&
            strcmp(ops[i].name, node->op->name) == 0)
            return &ops[i];
    }
    return NULL;
}

uint32_t dn_onnx_past_input(const dn_onnx_node *node)
{
    const attention_op *op = find_attention_op(node);
    return op ? op->past : DN_NO_INPUT;
}

static uint32_t input_of(const dunnage_model *model, const dn_onnx_node *node, uint32_t index)
{
    return index < node->input_count ? dn_onnx_inputs(model, node)[index] : DN_NO_NAME;
}

/* ---- The way from a past to an attention ---- */

/* input → casts → `past` → a node that appends → `present` → casts → output
 *                                                          ↘ repeats and transposes → `operand` */
typedef struct cache_path {
    uint32_t past, present;
    uint32_t operand; /* DN_NO_NAME if the node that appends is the attention. */
    bool swapped;     /* The operand's last two axes. */
    dn_pair *pair;
    dunnage_dtype dtype; /* Of `past` and `present`. */
} cache_path;

static cache_path path_to_operand(const dunnage_model *model, uint32_t operand)
{
    cache_path path = {.past = DN_NO_NAME, .present = operand, .operand = operand};
    for (int step = 0; step < DN_MATCH_MOST_STEPS; step++) {
        bool swaps;
        const uint32_t input = dn_match_step_to_heads(model, path.present, &swaps);
        if (input == DN_NO_NAME)
            break;
        path.present = input;
        path.swapped ^= swaps;
    }
    const int64_t axis =
        dn_match_int(model, dn_match_node(model, path.present, "Concat"), "axis", 1);
    if (axis == DN_PAST_TOKENS || axis == DN_PAST_TOKENS - DN_PAST_RANK)
        path.past = dn_match_inputs(model, path.present, "Concat", false).first;
    return path;
}

static cache_path path_through_op(const dunnage_model *model, const dn_onnx_node *node,
                                  uint32_t past, uint32_t which)
{
    return (cache_path){
        .past = input_of(model, node, past + which),
        .present =
            1 + which < node->output_count ? dn_onnx_outputs(model, node)[1 + which] : DN_NO_NAME,
        .operand = DN_NO_NAME,
    };
}

static uint32_t before_cast(const dunnage_model *model, uint32_t value)
{
    return dn_match_input(model, value, "Cast Identity", 0);
}

/* The type that a Cast gives the value; DUNNAGE_DTYPE_DEFAULT for an Identity. */
static dunnage_dtype type_of_cast(const dunnage_model *model, uint32_t value)
{
    const int64_t code = dn_match_int(model, dn_match_node(model, value, "Cast"), "to", 0);
    dunnage_dtype dtype = DUNNAGE_DTYPE_DEFAULT;
    return code && dn_onnx_dtype(code, &dtype) ? DUNNAGE_BOOL : dtype;
}

/* Whether the casts from `first` to `last` keep every number of this type. */
static bool casts_keep(const dunnage_model *model, uint32_t first, uint32_t last,
                       dunnage_dtype dtype)
{
    for (; last != first; last = before_cast(model, last)) {
        const dunnage_dtype to = type_of_cast(model, last);
        if (to && to != dtype && to != DUNNAGE_FLOAT32)
            return false;
    }
    return true;
}

/* Whether the path joins the two ends of a pair, which the cache can then stand for. */
static bool close_path(const dn_pairing *pairing, const uint32_t *readers, cache_path *path)
{
    const dunnage_model *model = pairing->model;
    const uint32_t input = dn_match_skip(model, path->past, "Cast Identity");
    if (input == DN_NO_NAME || !pairing->uses[input].pair || model->values.items[input].on_host ||
        model->values.items[input].initializer.size)
        return false;
    const dn_pair *pair = path->pair = &pairing->pairs.items[pairing->uses[input].pair - 1];
    const dn_onnx_port *port = &model->inputs.items[pair->input];
    const uint32_t output = model->outputs.items[pair->output].value;
    if (port->rank != DN_PAST_RANK || pair->growing_axis != DN_PAST_TOKENS ||
        pair->shape[DN_PAST_TOKENS] != 0 ||
        dn_match_skip(model, output, "Cast Identity") != path->present)
        return false;

    /* An op tells the extents that the file leaves open. A Concat sees only keys or values, and a
     * Shape may come before either. */
    const bool open = pair->shape[DN_PAST_HEADS] < 0 || pair->shape[DN_PAST_SIZE] < 0;
    if (open && path->operand != DN_NO_NAME)
        return false;
    for (uint32_t value = path->past; value != DN_NO_NAME; value = before_cast(model, value)) {
        if (readers[value] != 1 || (open && pairing->uses[value].measured))
            return false;
        if (!path->dtype)
            path->dtype = value == input ? port->dtype : type_of_cast(model, value);
    }
    return dn_dtype_is_compute_float(path->dtype) &&
           (port->dtype == path->dtype || port->dtype == DUNNAGE_FLOAT32) &&
           casts_keep(model, input, path->past, path->dtype) &&
           casts_keep(model, path->present, output, path->dtype);
}

static void mark_path(dn_pairing *pairing, const cache_path *path, uint32_t pool)
{
    const dunnage_model *model = pairing->model;
    dn_cache_use *uses = pairing->uses;
    path->pair->paged = true;
    path->pair->pool = pool;
    uses[path->past].pool = pool + 1;
    uses[path->present].joined = dn_match_node(model, path->present, "Concat");
    for (uint32_t value = path->past; value != DN_NO_NAME; value = before_cast(model, value))
        uses[value].cached = uses[value].past = true;
    for (uint32_t value = model->outputs.items[path->pair->output].value; value != DN_NO_NAME;
         value = before_cast(model, value))
        uses[value].cached = true;

    bool swapped = path->swapped, swaps;
    for (uint32_t value = path->operand; value != DN_NO_NAME && value != path->present;
         swapped ^= swaps) {
        uses[value].cached = true;
        uses[value].tokens_last = swapped;
        value = dn_match_step_to_heads(model, value, &swaps);
    }
}

/* ---- Layers ---- */

static bool same_entries(const dn_pair *a, const dn_pair *b)
{
    return a->shape[DN_PAST_HEADS] == b->shape[DN_PAST_HEADS] &&
           a->shape[DN_PAST_SIZE] == b->shape[DN_PAST_SIZE];
}

/* A cache has one type, one shape, and one length for each sequence. The first layer sets those. */
static bool suits_cache(dn_pairing *pairing, const cache_path *paths, uint32_t last_positions)
{
    if (paths[0].dtype != paths[1].dtype || pairing->layers == MOST_LAYERS ||
        paths[0].pair->shape[DN_PAST_HEADS] != paths[1].pair->shape[DN_PAST_HEADS])
        return false;
    if (pairing->layers == 0) {
        for (int i = 0; i < 2; i++)
            pairing->first_pairs[i] = (uint32_t)(paths[i].pair - pairing->pairs.items);
        pairing->dtype = paths[0].dtype;
        pairing->last_positions = last_positions;
    }
    return paths[0].dtype == pairing->dtype && last_positions == pairing->last_positions &&
           same_entries(paths[0].pair, &pairing->pairs.items[pairing->first_pairs[0]]) &&
           same_entries(paths[1].pair, &pairing->pairs.items[pairing->first_pairs[1]]);
}

/* Pages the two paths, in a new layer or in the one that another attention has given them. */
static bool take_layer(dn_pairing *pairing, const uint32_t *readers, cache_path *paths,
                       uint32_t last_positions)
{
    if (!close_path(pairing, readers, &paths[0]) || !close_path(pairing, readers, &paths[1]) ||
        paths[0].pair == paths[1].pair)
        return false;
    const uint32_t keys = pairing->uses[paths[0].past].pool,
                   values = pairing->uses[paths[1].past].pool;
    const bool shared = keys % 2 == 1 && values == keys + 1;
    if (!shared && (keys || values || !suits_cache(pairing, paths, last_positions)))
        return false;
    const uint32_t pool = shared ? keys - 1 : 2 * (uint32_t)pairing->layers++;
    for (uint32_t i = 0; i < 2; i++)
        mark_path(pairing, &paths[i], pool + i);
    return true;
}

static bool take_formula(dn_pairing *pairing, const uint32_t *readers, uint32_t result,
                         dn_paged_attention *attention)
{
    const dunnage_model *model = pairing->model;
    dn_match_formula formula;
    if (!dn_match_find_formula(model, result, &formula))
        return false;
    cache_path paths[] = {path_to_operand(model, formula.keys),
                          path_to_operand(model, formula.values)};
    if (paths[0].swapped != formula.keys_swapped || paths[1].swapped ||
        !take_layer(pairing, readers, paths, DN_NO_NAME))
        return false;
    for (int i = 0; i < formula.score_count; i++)
        pairing->uses[formula.scores[i]].cached = pairing->uses[formula.scores[i]].tokens_last =
            true;
    for (int i = 0; i < formula.mask_count; i++)
        attention->masks[attention->mask_count++] = formula.masks[i].value;
    return true;
}

static bool take_op(dn_pairing *pairing, const uint32_t *readers, const dn_onnx_node *node,
                    dn_paged_attention *attention)
{
    const dunnage_model *model = pairing->model;
    const attention_op *op = find_attention_op(node);
    attention->is_op = true;
    for (uint32_t i = 0; i < 8 * sizeof op->masks; i++) {
        const uint32_t input = input_of(model, node, i);
        if (input != DN_NO_NAME && op->obstacles & DN_OPERAND(i))
            return false;
        if (input != DN_NO_NAME && op->masks & DN_OPERAND(i))
            attention->masks[attention->mask_count++] = input;
    }

    /* The host has to know where the tokens go before the run. */
    const uint32_t last_positions = input_of(model, node, op->last_positions);
    if (last_positions != DN_NO_NAME && pairing->uses[last_positions].follows_state)
        return false;
    const bool has_past = op->microsoft || input_of(model, node, op->past) != DN_NO_NAME;
    cache_path paths[2];
    for (uint32_t i = 0; i < 2; i++)
        paths[i] = has_past ? path_through_op(model, node, op->past, i)
                            : path_to_operand(model, input_of(model, node, 1 + i));
    return !paths[0].swapped && !paths[1].swapped &&
           take_layer(pairing, readers, paths, last_positions);
}

static void note_dependence(dn_pairing *pairing, const dn_onnx_node *node)
{
    const dunnage_model *model = pairing->model;
    bool follows = false;
    for (uint32_t i = 0; i < node->input_count; i++) {
        const uint32_t input = dn_onnx_inputs(model, node)[i];
        follows |= input != DN_NO_NAME && pairing->uses[input].follows_state &&
                   dn_onnx_operand_use(node->op, i) != DN_OPERAND_SHAPE;
    }
    for (uint32_t i = 0; i < node->output_count; i++) {
        if (dn_onnx_outputs(model, node)[i] != DN_NO_NAME)
            pairing->uses[dn_onnx_outputs(model, node)[i]].follows_state = follows;
    }
}

dunnage_status dn_pairing_find_layers(dn_pairing *pairing, const uint32_t *readers)
{
    const dunnage_model *model = pairing->model;
    for (size_t i = 0; i < pairing->pairs.count; i++)
        pairing->uses[model->inputs.items[pairing->pairs.items[i].input].value].follows_state =
            true;

    for (size_t i = 0; i < model->order.count; i++) {
        const dn_onnx_node *node = &model->nodes.items[model->order.items[i]];
        const uint32_t result = dn_onnx_outputs(model, node)[0];
        dn_paged_attention attention = {0};
        note_dependence(pairing, node);
        if (!node->used || result == DN_NO_NAME ||
            !(find_attention_op(node) ? take_op(pairing, readers, node, &attention)
                                      : take_formula(pairing, readers, result, &attention)))
            continue;
        DN_TRY(DN_ARRAY_PUSH(&pairing->attentions, attention));
        pairing->uses[result].attention = (uint32_t)pairing->attentions.count;
    }
    return DUNNAGE_OK;
}
