/* Decides which values the host computes for each run.
 *
 * In a program for any length, those are the masks and all that they are made from, and whatever
 * else follows from the length for as long as it is cheap: shapes, ranges, positions. The rest of
 * the model sees only the results. A poor choice here costs time but is never wrong, since the side
 * checks all that the program took from it. */
#include "formats/onnx/flow/branch.h"
#include "formats/onnx/state/pairing.h"

#include <stdlib.h>

enum {
    LIGHT = 8, /* A role of this file's own: it needs no weights and no floats from outside. */
    MOST_LIGHT_INTEGERS = 4096,
};

typedef struct casting {
    const dn_pairing *pairing;
    const dunnage_model *model;
    uint8_t *roles;
    bool general;
} casting;

static const dn_onnx_node *node_at(const dunnage_model *model, size_t place)
{
    return &model->nodes.items[model->order.items[place]];
}

static uint8_t roles_of_outputs(const casting *c, const dn_onnx_node *node)
{
    uint8_t roles = 0;
    for (uint32_t i = 0; i < node->output_count; i++) {
        const uint32_t output = dn_onnx_outputs(c->model, node)[i];
        roles |= output == DN_NO_NAME ? 0 : c->roles[output];
    }
    return roles;
}

static void give_outputs(casting *c, const dn_onnx_node *node, uint8_t roles)
{
    for (uint32_t i = 0; i < node->output_count; i++) {
        if (dn_onnx_outputs(c->model, node)[i] != DN_NO_NAME)
            c->roles[dn_onnx_outputs(c->model, node)[i]] |= roles;
    }
}

/* What the host computes, it needs the operands of. */
static void pull_operands(casting *c)
{
    for (size_t n = c->model->order.count; n-- > 0;) {
        const dn_onnx_node *node = node_at(c->model, n);
        if (!node->used || !(roles_of_outputs(c, node) & DN_ROLE_HOST))
            continue;
        give_outputs(c, node, DN_ROLE_HOST);
        for (uint32_t i = 0; i < node->input_count; i++) {
            const uint32_t input = dn_onnx_inputs(c->model, node)[i];
            if (input != DN_NO_NAME && dn_onnx_operand_use(node->op, i) != DN_OPERAND_SHAPE)
                c->roles[input] |= DN_ROLE_HOST;
        }
    }
}

/* ---- What grows ---- */

static bool has_symbol(const dn_onnx_port *port, const char *symbol)
{
    for (int axis = 0; *symbol && axis < port->rank; axis++) {
        if (strcmp(port->symbols[axis], symbol) == 0)
            return true;
    }
    return false;
}

static void find_growing_inputs(casting *c, const uint32_t *readers)
{
    const dn_pairing *pairing = c->pairing;
    const dn_onnx_port *present =
        &c->model->outputs.items[pairing->pairs.items[pairing->first_pairs[0]].output];
    const char *total = present->rank == DN_PAST_RANK ? present->symbols[DN_PAST_TOKENS] : "";
    for (size_t i = 0; i < c->model->inputs.count; i++) {
        const dn_onnx_port *port = &c->model->inputs.items[i];
        uint8_t *roles = &c->roles[port->value];
        if (pairing->uses[port->value].pair)
            continue;
        if (*roles & DN_ROLE_HOST || readers[port->value] == 0 || has_symbol(port, total))
            *roles |= DN_ROLE_HOST | DN_ROLE_GROWS | LIGHT;
        else if (dn_dtype_is_integer(port->dtype) || port->dtype == DUNNAGE_BOOL)
            *roles |= LIGHT;
    }
}

static bool is_light(const casting *c, uint32_t value)
{
    const dn_ndarray *constant = c->model->values.items[value].constant;
    if (constant)
        return constant->count <= (dn_dtype_is_float(constant->dtype) ? 1 : MOST_LIGHT_INTEGERS);
    return c->roles[value] & (LIGHT | DN_ROLE_GROWS);
}

static void spread_growth(casting *c, const dn_onnx_node *node)
{
    bool grows = false, cut_to_length = false, light = true, of_weights = true;
    for (uint32_t i = 0; i < node->input_count; i++) {
        const uint32_t input = dn_onnx_inputs(c->model, node)[i];
        if (input == DN_NO_NAME)
            continue;
        const dn_operand_use use = dn_onnx_operand_use(node->op, i);
        const bool growing = c->roles[input] & DN_ROLE_GROWS ||
                             (use == DN_OPERAND_SHAPE && c->pairing->uses[input].cached);
        grows |= growing;
        cut_to_length |= growing && use == DN_OPERAND_HOST && node->op != &dn_branch_choice_op;
        if (use == DN_OPERAND_TENSOR) {
            light &= is_light(c, input);
            of_weights &= c->model->values.items[input].weight;
        }
    }
    /* Older exports slice a table of masks, or of angles, to the length. */
    const bool affordable = light || (cut_to_length && of_weights) || node->on_host ||
                            roles_of_outputs(c, node) & DN_ROLE_HOST;
    give_outputs(c, node,
                 (light ? LIGHT : 0) | (grows && affordable ? DN_ROLE_HOST | DN_ROLE_GROWS : 0));
}

/* ---- What varies ---- */

static void spread_variation(casting *c, const dn_onnx_node *node)
{
    bool varies = false;
    for (uint32_t i = 0; i < node->input_count; i++) {
        const uint32_t input = dn_onnx_inputs(c->model, node)[i];
        varies |= input != DN_NO_NAME && (c->roles[input] & DN_ROLE_VARIES ||
                                          (c->general && c->pairing->uses[input].cached));
    }
    if (varies && roles_of_outputs(c, node) & DN_ROLE_HOST)
        give_outputs(c, node, DN_ROLE_VARIES);
}

static void find_general_roles(casting *c, const uint32_t *readers)
{
    const dn_pairing *pairing = c->pairing;
    for (size_t a = 0; a < pairing->attentions.count; a++) {
        const dn_paged_attention *attention = &pairing->attentions.items[a];
        for (int i = 0; i < attention->mask_count; i++)
            c->roles[attention->masks[i]] |= DN_ROLE_HOST;
    }
    pull_operands(c);
    find_growing_inputs(c, readers);
    for (size_t n = 0; n < c->model->order.count; n++) {
        if (node_at(c->model, n)->used)
            spread_growth(c, node_at(c->model, n));
    }
}

static dunnage_status assign(const dn_pairing *pairing, const uint32_t *readers, bool general,
                             uint8_t **roles)
{
    const dunnage_model *model = pairing->model;
    casting c = {pairing, model, calloc(model->values.count, 1), general};
    if (!(*roles = c.roles))
        return DN_FAIL_MEMORY();
    for (size_t v = 0; v < model->values.count; v++)
        c.roles[v] =
            model->values.items[v].on_host || v == pairing->last_positions ? DN_ROLE_HOST : 0;
    if (general)
        find_general_roles(&c, readers);
    pull_operands(&c);

    for (size_t i = 0; i < model->inputs.count; i++) {
        if (c.roles[model->inputs.items[i].value] & DN_ROLE_HOST)
            c.roles[model->inputs.items[i].value] |= DN_ROLE_VARIES;
    }
    for (size_t n = 0; n < model->order.count; n++)
        spread_variation(&c, node_at(model, n));
    return DUNNAGE_OK;
}

/* ---- Whether one program can serve all lengths ---- */

static bool reads_cache(const dn_pairing *pairing, const dn_onnx_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++) {
        const uint32_t input = dn_onnx_inputs(pairing->model, node)[i];
        if (input != DN_NO_NAME && pairing->uses[input].cached &&
            dn_onnx_operand_use(node->op, i) != DN_OPERAND_SHAPE)
            return true;
    }
    return false;
}

static bool only_attention_reads_cache(const dn_pairing *pairing)
{
    const dunnage_model *model = pairing->model;
    for (size_t n = 0; n < model->nodes.count; n++) {
        const dn_onnx_node *node = &model->nodes.items[n];
        const dn_cache_use *use = node->used ? &pairing->uses[dn_onnx_result(model, node)] : NULL;
        if (use && !use->cached && !use->attention && reads_cache(pairing, node))
            return false;
    }
    for (size_t i = 0; i < model->outputs.count; i++) {
        if (!pairing->held_outputs[i] && pairing->uses[model->outputs.items[i].value].cached)
            return false;
    }
    return true;
}

static bool masks_follow_state(const dn_pairing *pairing)
{
    for (size_t a = 0; a < pairing->attentions.count; a++) {
        const dn_paged_attention *attention = &pairing->attentions.items[a];
        for (int i = 0; i < attention->mask_count; i++) {
            if (pairing->uses[attention->masks[i]].follows_state)
                return true;
        }
    }
    return false;
}

dunnage_status dn_pairing_assign_roles(dn_pairing *pairing, const uint32_t *readers)
{
    DN_TRY(assign(pairing, readers, false, &pairing->exact_roles));
    if (pairing->layers == 0 || !only_attention_reads_cache(pairing) || masks_follow_state(pairing))
        return DUNNAGE_OK;
    return assign(pairing, readers, true, &pairing->general_roles);
}
