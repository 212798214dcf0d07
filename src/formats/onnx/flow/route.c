#include "formats/onnx/flow/route.h"

#include "base/integer.h"
#include "formats/onnx/match.h"

#include <stdlib.h>

enum {
    MOST_FIXED_DEPTH = 16,
    MOST_SWEEPS = 16,  /* Each takes a mark once round the loops. */
    FEW_FLOATS = 8,    /* As in the scales of a Resize. */
    STEERING_COUNT = 3 /* Operands that a step of control flow has in front of its links. */
};

static const dn_onnx_node *node_of(const dn_flow_route *route, const dn_flow_step *step)
{
    return &route->model->nodes.items[step->node];
}

static const dn_flow_link *links_of(const dn_flow_route *route, const dn_flow_step *step)
{
    return route->model->code.links.items + step->first_link;
}

/* ---- Operands ---- */

uint32_t dn_route_operand_count(const dn_flow_route *route, const dn_flow_step *step)
{
    return step->kind == DN_FLOW_NODE ? node_of(route, step)->input_count
                                      : STEERING_COUNT + step->link_count;
}

static uint32_t steering_value(const dn_flow_route *route, const dn_flow_step *step, uint32_t index)
{
    if (step->kind == DN_FLOW_BRANCH && index == 0)
        return dn_onnx_input(route->model, node_of(route, step), 0);
    if (step->kind != DN_FLOW_TEST && step->kind != DN_FLOW_REPEAT && step->kind != DN_FLOW_LEAVE)
        return DN_NO_NAME;
    const dn_flow_loop loop = dn_flow_loop_of(route->model, step->node);
    const uint32_t values[STEERING_COUNT] = {loop.turn, loop.trips, loop.condition};
    return index == 0 || step->kind == DN_FLOW_TEST ? values[index] : DN_NO_NAME;
}

dn_route_operand dn_route_operand_of(const dn_flow_route *route, const dn_flow_step *step,
                                     uint32_t index)
{
    const dn_onnx_node *node = node_of(route, step);
    if (step->kind == DN_FLOW_NODE) {
        const dn_operand_use use = dn_onnx_operand_use(node->op, index);
        return (dn_route_operand){dn_onnx_inputs(route->model, node)[index],
                                  use == DN_OPERAND_HOST || (use == DN_OPERAND_TENSOR &&
                                                             route->nodes[step->node].on_host)};
    }
    if (index < STEERING_COUNT)
        return (dn_route_operand){steering_value(route, step, index), true};
    const dn_flow_link *link = &links_of(route, step)[index - STEERING_COUNT];
    if (!route->values[link->to].used)
        return (dn_route_operand){.value = DN_NO_NAME};
    return (dn_route_operand){.value = link->passing == DN_PASS_STACK ? link->to : link->from};
}

uint32_t dn_route_next(const dn_flow_route *route, uint32_t at)
{
    const dn_flow_code *code = &route->model->code;
    while (at < code->steps.count && (!route->nodes[code->steps.items[at].node].used ||
                                      route->nodes[code->steps.items[at].node].fixed))
        at++;
    return at;
}

/* ---- What is used ---- */

/* Whatever a loop carries counts as used, which saves going round it. */
static void use_step(dn_flow_route *route, const dn_flow_step *step)
{
    const dunnage_model *model = route->model;
    const dn_onnx_node *node = node_of(route, step);
    bool *used = &route->nodes[step->node].used;
    for (uint32_t i = 0; i < node->output_count; i++) {
        const uint32_t output = dn_onnx_outputs(model, node)[i];
        *used |= output != DN_NO_NAME && route->values[output].used;
    }
    if (!*used)
        return;
    if (step->kind == DN_FLOW_LEAVE) {
        const dn_onnx_body *body = dn_onnx_body_of(model, node, 0);
        for (uint32_t i = 0; i < body->input_count; i++)
            route->values[model->edges.items[body->first_edge + i]].used = true;
    }
    for (uint32_t i = 0; i < dn_route_operand_count(route, step); i++) {
        const uint32_t value = dn_route_operand_of(route, step, i).value;
        if (value != DN_NO_NAME)
            route->values[value].used = true;
    }
}

static uint32_t output_value(const dunnage_model *model, const uint32_t *outputs, size_t index)
{
    return model->outputs.items[outputs ? outputs[index] : index].value;
}

static dunnage_status find_used(dn_flow_route *route, const dunnage_model *model, size_t count,
                                const uint32_t *outputs)
{
    *route = (dn_flow_route){model, calloc(model->values.count, sizeof *route->values),
                             calloc(model->nodes.count + 1, sizeof *route->nodes)};
    if (!route->values || !route->nodes)
        return DN_FAIL_MEMORY();
    for (size_t i = 0; i < count; i++)
        route->values[output_value(model, outputs, i)].used = true;
    for (size_t at = model->code.steps.count; at-- > 0;)
        use_step(route, &model->code.steps.items[at]);
    return DUNNAGE_OK;
}

/* ---- What is the device's ---- */

/* Sets a mark if `source` has it, and notes that this was news. */
static void pass_mark(bool *mark, bool source, bool *changed)
{
    *changed |= source && !*mark;
    *mark |= source;
}

static bool is_bulky_input(const dn_onnx_port *port)
{
    const bool real = dn_dtype_is_float(port->dtype);
    int64_t count = 1;
    for (int axis = 0; axis < port->rank; axis++) {
        if (port->shape[axis] < 0)
            return real || port->rank > 1;
        count = DN_MIN(count * DN_MIN(port->shape[axis], INT32_MAX), INT32_MAX);
    }
    return port->rank < 0 ? real : count > (real ? FEW_FLOATS : DN_ROUTE_FEW_ELEMENTS);
}

static void mark_sources(dn_flow_route *route, const bool *given)
{
    const dunnage_model *model = route->model;
    for (size_t v = 0; v < model->values.count; v++) {
        const dn_onnx_value *value = &model->values.items[v];
        dn_route_value *marks = &route->values[v];
        marks->varies = value->parameter ||
                        (value->input && (!value->constant || !given || given[value->input - 1]));
        marks->fixed_depth = value->constant && !marks->varies;
        if (value->constant)
            marks->bulky = value->constant->count > DN_ROUTE_FEW_ELEMENTS;
        else if (value->input)
            marks->bulky = is_bulky_input(&model->inputs.items[value->input - 1]);
    }
}

static void spread_through_node(dn_flow_route *route, const dn_flow_step *step, bool *changed)
{
    const dn_onnx_node *node = node_of(route, step);
    bool varies = !node->op || node->op->random, bulky = varies;
    int depth = varies || node->op->kind != DN_OP_PLAIN ? MOST_FIXED_DEPTH : 0;
    for (uint32_t i = 0; i < node->input_count; i++) {
        const uint32_t input = dn_onnx_inputs(route->model, node)[i];
        if (input == DN_NO_NAME)
            continue;
        const dn_route_value *marks = &route->values[input];
        depth = DN_MAX(depth, marks->fixed_depth ? marks->fixed_depth : MOST_FIXED_DEPTH);
        if (dn_onnx_operand_use(node->op, i) == DN_OPERAND_TENSOR) {
            varies |= marks->varies;
            bulky |= marks->bulky;
        }
    }
    const bool constant = node->op == &dn_onnx_constant_op;
    route->nodes[step->node].fixed = constant || depth < MOST_FIXED_DEPTH;
    for (uint32_t i = 0; !constant && i < node->output_count; i++) {
        const uint32_t output = dn_onnx_outputs(route->model, node)[i];
        if (output == DN_NO_NAME)
            continue;
        pass_mark(&route->values[output].varies, varies, changed);
        pass_mark(&route->values[output].bulky, bulky, changed);
        route->values[output].fixed_depth = depth < MOST_FIXED_DEPTH ? (uint8_t)(depth + 1) : 0;
    }
}

static bool spread_data(dn_flow_route *route)
{
    bool changed = false;
    for (size_t at = 0; at < route->model->code.steps.count; at++) {
        const dn_flow_step *step = &route->model->code.steps.items[at];
        if (step->kind == DN_FLOW_NODE)
            spread_through_node(route, step, &changed);
        for (uint32_t i = 0; i < step->link_count; i++) {
            const dn_flow_link *link = &links_of(route, step)[i];
            pass_mark(&route->values[link->to].varies, route->values[link->from].varies, &changed);
            pass_mark(&route->values[link->to].bulky, route->values[link->from].bulky, &changed);
        }
    }
    return changed;
}

/* ---- What is the host's ---- */

static bool is_heavy(const dn_route_value *marks)
{
    return marks->varies && marks->bulky;
}

/* The operands of these are no larger than their result, and tell little more. So the host takes
 * those, and many shapes that are made of one number cost one cut. */
static bool only_arranges(const dunnage_model *model, uint32_t value)
{
    return dn_match_node(model, value, "Identity Reshape Squeeze Unsqueeze Concat Add Sub Mul");
}

static bool belongs_on_host(const dn_flow_route *route, const dn_onnx_node *node)
{
    for (uint32_t i = 0; node->op && i < node->output_count; i++) {
        const uint32_t output = dn_onnx_outputs(route->model, node)[i];
        if (output == DN_NO_NAME)
            continue;
        const dn_route_value *marks = &route->values[output];
        if (marks->on_host && (!is_heavy(marks) || only_arranges(route->model, output)))
            return true;
        /* Older exports make a range as the NonZero of ones, which needs no cut. */
        if (node->op->kind == DN_OP_COUNTED && !marks->varies)
            return true;
    }
    return false;
}

static bool spread_needs(dn_flow_route *route)
{
    bool changed = false;
    for (size_t at = route->model->code.steps.count; at-- > 0;) {
        const dn_flow_step *step = &route->model->code.steps.items[at];
        if (!route->nodes[step->node].used)
            continue;
        if (step->kind == DN_FLOW_NODE)
            route->nodes[step->node].on_host = belongs_on_host(route, node_of(route, step));
        for (uint32_t i = 0; i < dn_route_operand_count(route, step); i++) {
            const dn_route_operand operand = dn_route_operand_of(route, step, i);
            if (operand.value != DN_NO_NAME)
                pass_mark(&route->values[operand.value].on_host, operand.on_host, &changed);
        }
        for (uint32_t i = 0; i < step->link_count; i++) {
            const dn_flow_link *link = &links_of(route, step)[i];
            pass_mark(&route->values[link->from].on_host, route->values[link->to].on_host,
                      &changed);
        }
    }
    return changed;
}

/* ---- Lives ---- */

static void begin_lives(dn_flow_route *route, uint32_t count, const uint32_t *values, uint32_t at)
{
    for (uint32_t i = 0; i < count; i++) {
        if (values[i] != DN_NO_NAME && !route->values[values[i]].first)
            route->values[values[i]].first = at + 1;
    }
}

static void find_lives(dn_flow_route *route)
{
    const dunnage_model *model = route->model;
    const dn_onnx_body *loops[DN_ONNX_MAX_NESTING]; /* Around the step, the outermost first. */
    int depth = 0;
    for (uint32_t at = 0; at < model->code.steps.count; at++) {
        const dn_flow_step *step = &model->code.steps.items[at];
        const dn_onnx_node *node = node_of(route, step);
        if (!route->nodes[step->node].used)
            continue;
        for (uint32_t i = 0; i < dn_route_operand_count(route, step); i++) {
            const uint32_t value = dn_route_operand_of(route, step, i).value;
            if (value == DN_NO_NAME)
                continue;
            /* A loop reads again what was made in front of it. */
            dn_route_value *marks = &route->values[value];
            int loop = 0;
            while (loop < depth && loops[loop]->head < marks->first)
                loop++;
            marks->last = DN_MAX(marks->last, loop < depth ? loops[loop]->end - 1 : at);
        }
        if (step->kind == DN_FLOW_ENTER) {
            const dn_onnx_body *body = loops[depth++] = dn_onnx_body_of(model, node, 0);
            begin_lives(route, body->input_count, model->edges.items + body->first_edge, at);
            begin_lives(route, 1, &body->turn, at);
        }
        depth -= step->kind == DN_FLOW_LEAVE;
        begin_lives(route, node->output_count, dn_onnx_outputs(model, node), at);
    }
}

/* ---- Routes ---- */

dunnage_status dn_route_init(dn_flow_route *route, const dunnage_model *model, size_t count,
                             const uint32_t *outputs, const bool *given)
{
    DN_TRY(find_used(route, model, count, outputs));
    mark_sources(route, given);
    const int sweeps = model->bodies.count ? MOST_SWEEPS : 1;
    for (int i = 0; i < sweeps && spread_data(route);)
        i++;
    for (int i = 0; i < sweeps && spread_needs(route);)
        i++;
    find_lives(route);
    for (size_t i = 0; i < count; i++)
        route->values[output_value(model, outputs, i)].last = UINT32_MAX;
    return DUNNAGE_OK;
}

void dn_route_free(dn_flow_route *route)
{
    free(route->values);
    free(route->nodes);
}

dunnage_status dn_route_mark_used(dunnage_model *model)
{
    dn_flow_route route;
    const dunnage_status status = find_used(&route, model, model->outputs.count, NULL);
    for (size_t v = 0; !status && v < model->values.count; v++)
        model->values.items[v].used = route.values[v].used;
    for (size_t n = 0; !status && n < model->nodes.count; n++)
        model->nodes.items[n].used = route.nodes[n].used;
    dn_route_free(&route);
    return status;
}

static bool has_shaping_input(const dunnage_model *model)
{
    for (size_t i = 0; i < model->required_inputs; i++) {
        if (model->values.items[model->inputs.items[i].value].on_host)
            return true;
    }
    return false;
}

/* A model without flow keeps link.c's marks, by which one program can always be built for it: the
 * host then computes all that is in front of a shape. */
dunnage_status dn_route_mark_model(dunnage_model *model)
{
    model->has_cuts = model->has_flow;
    if (!model->has_flow && !has_shaping_input(model))
        return DUNNAGE_OK;
    dn_flow_route route;
    const dunnage_status status = dn_route_init(&route, model, model->outputs.count, NULL, NULL);
    for (size_t v = 0; !status && v < model->values.count; v++) {
        dn_onnx_value *value = &model->values.items[v];
        model->has_cuts |= route.values[v].on_host && value->producer &&
                           !route.nodes[value->producer - 1].on_host && is_heavy(&route.values[v]);
        if (model->has_flow)
            value->on_host = route.values[v].on_host;
    }
    dn_route_free(&route);
    return status;
}
