#include "formats/onnx/flow/walk.h"

#include "base/interrupt.h"
#include "formats/onnx/import.h"

#include <inttypes.h>

bool dn_flow_must_wait(const dn_onnx_values *values, dn_route_operand operand)
{
    if (operand.value == DN_NO_NAME)
        return false;
    const dn_onnx_forms *forms = &values->forms[operand.value];
    return forms->count || (operand.on_host && forms->traced && !dn_onnx_forms_on_host(forms));
}

dunnage_status dn_flow_count_turns(dn_flow_walk *walk, uint64_t turns)
{
    if (turns > walk->loop_limit - walk->turns)
        return DN_FAIL(DUNNAGE_OUT_OF_RANGE,
                       "the model's loops pass the limit of %" PRIu64
                       " turns in a run; raise loop_limit if they need more",
                       walk->loop_limit);
    walk->turns += turns;
    return DUNNAGE_OK;
}

/* A loop's next turn gives them new forms. */
static void forget_outputs(dn_onnx_values *values, const dn_onnx_node *node)
{
    for (uint32_t i = 0; i < node->output_count; i++) {
        if (dn_onnx_outputs(values->model, node)[i] != DN_NO_NAME)
            dn_onnx_values_forget(values, dn_onnx_outputs(values->model, node)[i]);
    }
}

static bool copies_no_tensor(const dn_onnx_values *values, const dn_onnx_node *node)
{
    const uint32_t input = dn_onnx_input(values->model, node, 0);
    return input != DN_NO_NAME && dn_onnx_forms_hold_no_tensor(&values->forms[input]) &&
           strcmp(node->op->name, dn_onnx_any_identity_op.name) == 0;
}

static dunnage_status import(dn_flow_walk *walk, uint32_t number)
{
    dn_onnx_values *values = walk->values;
    dn_onnx_node node = values->model->nodes.items[number];
    if (!node.op)
        return dn_onnx_within_node(&node, DN_FAIL(DUNNAGE_UNSUPPORTED, "the op is not supported"));
    node.on_host = walk->route->nodes[number].on_host;
    if (copies_no_tensor(values, &node))
        node.op = &dn_onnx_any_identity_op;
    forget_outputs(values, &node);
    dunnage_status status = dn_onnx_add_node(values, &node);

    /* A pattern may reach back past a cut, to values that the graph lacks. */
    if (status == DUNNAGE_UNSUPPORTED && !values->no_patterns) {
        forget_outputs(values, &node);
        values->no_patterns = true;
        status = dn_onnx_add_node(values, &node);
        values->no_patterns = false;
    }
    if (status)
        forget_outputs(values, &node);
    return status;
}

dunnage_status dn_flow_make_fixed(dn_flow_walk *walk, uint32_t value)
{
    const dunnage_model *model = walk->route->model;
    if (value == DN_NO_NAME || !walk->route->values[value].fixed_depth ||
        dn_onnx_forms_exist(&walk->values->forms[value]))
        return DUNNAGE_OK;
    const uint32_t number = model->values.items[value].producer - 1;
    const dn_onnx_node *node = &model->nodes.items[number];
    for (uint32_t i = 0; i < node->input_count; i++)
        DN_TRY(dn_flow_make_fixed(walk, dn_onnx_inputs(model, node)[i]));
    return import(walk, number);
}

dunnage_status dn_flow_advance(dn_flow_walk *walk)
{
    const dn_flow_step *step = dn_flow_next_step(walk);
    for (uint32_t i = 0; i < dn_route_operand_count(walk->route, step); i++)
        DN_TRY(dn_flow_make_fixed(walk, dn_route_operand_of(walk->route, step, i).value));
    if (step->kind == DN_FLOW_NODE) {
        DN_TRY(import(walk, step->node));
        walk->at++;
    } else {
        DN_TRY(dn_interrupt_check());
        DN_TRY(dn_onnx_within_node(&walk->route->model->nodes.items[step->node],
                                   dn_flow_control(walk)));
    }
    walk->at = dn_route_next(walk->route, walk->at);
    return DUNNAGE_OK;
}
