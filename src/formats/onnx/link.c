/* Orders the nodes, and finds what each value is needed for. */
#include "formats/onnx/flow/route.h"
#include "formats/onnx/ops.h"

#include <stdlib.h>

enum { UNSEEN, OPEN, ORDERED };

typedef struct link_visit {
    uint8_t state;
    uint32_t next_input;
    uint32_t caller; /* The node that waits for this one, plus one. */
} link_visit;

static dunnage_status check_defined(const dunnage_model *model, uint32_t number)
{
    const dn_onnx_value *value = &model->values.items[number];
    const dn_bytes name = dn_onnx_name(model, number);
    if (!dn_onnx_is_defined(value))
        return DN_FAIL(DUNNAGE_BAD_FILE, "the tensor '%.*s' is missing: nothing defines it",
                       DN_TEXT(name));
    return DUNNAGE_OK;
}

static dunnage_status order_graph(dunnage_model *model, uint32_t graph, link_visit *visits);

/* The node's inputs are in order, and so are the outer values that its bodies read. */
static dunnage_status put_in_order(dunnage_model *model, uint32_t number, link_visit *visits)
{
    const dn_onnx_node *node = &model->nodes.items[number];
    if (node->graph == 0)
        DN_TRY(DN_ARRAY_PUSH(&model->order, number));
    DN_TRY(dn_onnx_within_node(node, dn_flow_begin_node(model, number)));
    for (int which = 0; dn_onnx_has_bodies(node->op) && which < 2 && node->bodies[which]; which++) {
        DN_TRY(order_graph(model, node->bodies[which], visits));
        DN_TRY(dn_flow_end_body(model, number, which));
    }
    return DUNNAGE_OK;
}

/* Depth first and without recursion within a graph, so that a file in order keeps its order and a
 * long chain is safe. */
static dunnage_status order_from(dunnage_model *model, uint32_t root, link_visit *visits)
{
    for (uint32_t current = root + 1; current;) {
        const dn_onnx_node *node = &model->nodes.items[current - 1];
        link_visit *here = &visits[current - 1];
        here->state = OPEN;
        if (here->next_input == node->input_count) {
            DN_TRY(put_in_order(model, current - 1, visits));
            here->state = ORDERED;
            current = here->caller;
            continue;
        }

        const uint32_t input = dn_onnx_inputs(model, node)[here->next_input++];
        if (input == DN_NO_NAME)
            continue;
        DN_TRY(dn_onnx_within_node(node, check_defined(model, input)));
        const uint32_t producer = model->values.items[input].producer;
        if (!producer || visits[producer - 1].state == ORDERED)
            continue;
        if (visits[producer - 1].state == OPEN) {
            const dn_bytes name = dn_onnx_name(model, input);
            return DN_FAIL(DUNNAGE_BAD_FILE, "the graph has a cycle: '%.*s' depends on itself",
                           DN_TEXT(name));
        }
        visits[producer - 1].caller = current;
        current = producer;
    }
    return DUNNAGE_OK;
}

static dunnage_status order_graph(dunnage_model *model, uint32_t graph, link_visit *visits)
{
    const dn_onnx_body whole = {.end_node = (uint32_t)model->nodes.count};
    const dn_onnx_body *body = graph ? &model->bodies.items[graph - 1] : &whole;
    for (uint32_t node = body->first_node; node < body->end_node; node++) {
        if (model->nodes.items[node].graph == graph && visits[node].state == UNSEEN)
            DN_TRY(order_from(model, node, visits));
    }
    return DUNNAGE_OK;
}

static dunnage_status order_nodes(dunnage_model *model)
{
    link_visit *visits = calloc(model->nodes.count + 1, sizeof *visits);
    if (!visits)
        return DN_FAIL_MEMORY();
    const dunnage_status status = order_graph(model, 0, visits);
    free(visits);
    return status;
}

static bool reads_only_weights(const dunnage_model *model, const dn_onnx_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++) {
        const uint32_t input = dn_onnx_inputs(model, node)[i];
        if (input != DN_NO_NAME && !model->values.items[input].weight &&
            dn_onnx_operand_use(node->op, i) == DN_OPERAND_TENSOR)
            return false;
    }
    return true;
}

static void pass_needs_to_inputs(dunnage_model *model, dn_onnx_node *node)
{
    for (uint32_t i = 0; i < node->output_count; i++) {
        const uint32_t output = dn_onnx_outputs(model, node)[i];
        if (output != DN_NO_NAME) {
            node->used |= model->values.items[output].used;
            node->on_host |= model->values.items[output].on_host && node->op;
        }
    }
    /* Exporters write ranges and repeat_interleave as a NonZero of what follows from shapes. The
     * host can count that while it builds. */
    if (node->used && node->op && node->op->kind == DN_OP_COUNTED &&
        reads_only_weights(model, node))
        node->on_host = true;
    else
        model->has_flow |= node->used && node->op && node->op->kind != DN_OP_PLAIN;
    for (uint32_t i = 0; node->used && i < node->input_count; i++) {
        const uint32_t input = dn_onnx_inputs(model, node)[i];
        if (input == DN_NO_NAME)
            continue;
        const dn_operand_use use = dn_onnx_operand_use(node->op, i);
        model->values.items[input].used = true;
        model->values.items[input].on_host |=
            use == DN_OPERAND_HOST || (use == DN_OPERAND_TENSOR && node->on_host);
    }
}

static void find_weights(dunnage_model *model)
{
    for (size_t i = 0; i < model->values.count; i++)
        model->values.items[i].weight = model->values.items[i].initializer.size > 0;
    for (size_t i = 0; i < model->code.steps.count; i++) {
        const dn_flow_step *step = &model->code.steps.items[i];
        const dn_onnx_node *node = &model->nodes.items[step->node];
        if (step->kind != DN_FLOW_NODE)
            continue;
        const bool weight = node->op && node->op->kind != DN_OP_SEQUENCE && !node->op->random &&
                            reads_only_weights(model, node);
        for (uint32_t k = 0; k < node->output_count; k++) {
            const uint32_t output = dn_onnx_outputs(model, node)[k];
            if (output != DN_NO_NAME)
                model->values.items[output].weight = weight;
        }
    }
}

dunnage_status dn_onnx_link(dunnage_model *model)
{
    DN_TRY(order_nodes(model));
    find_weights(model);
    for (size_t i = 0; i < model->outputs.count; i++) {
        const uint32_t output = model->outputs.items[i].value;
        DN_TRY(dn_within("the model's outputs", check_defined(model, output)));
        model->values.items[output].used = true;
    }
    for (size_t i = model->order.count; i-- > 0;)
        pass_needs_to_inputs(model, &model->nodes.items[model->order.items[i]]);
    return model->has_flow ? dn_route_mark_used(model) : DUNNAGE_OK;
}
