#include "formats/onnx/flow/code.h"

#include "formats/onnx/match.h"

#include <inttypes.h>
#include <stdlib.h>

const dn_onnx_op dn_onnx_control_ops[] = {
    {"If", .kind = DN_OP_IF},
    {"Loop", .kind = DN_OP_LOOP},
    {"Scan", .kind = DN_OP_SCAN},
    {"SequenceMap", .kind = DN_OP_MAP},
    {0},
};

void dn_flow_code_free(dn_flow_code *code)
{
    free(code->steps.items);
    free(code->links.items);
}

/* ---- Loops' operands ---- */

/* Those of the node's inputs, the body's and the body's outputs that steer the loop. */
typedef struct steering {
    uint32_t inputs, parameters, results;
} steering;

static steering steering_of(const dunnage_model *model, const dn_onnx_node *node)
{
    if (node->op->kind == DN_OP_LOOP)
        return (steering){2, 2, 1};
    return (steering){.inputs = node->op->kind == DN_OP_SCAN && model->opset < 9};
}

static int64_t count_sliced(const dunnage_model *model, const dn_onnx_node *node)
{
    if (node->op->kind == DN_OP_SCAN)
        return dn_match_int(model, node, "num_scan_inputs", 0);
    return node->op->kind == DN_OP_MAP ? node->input_count - node->captured_count : 0;
}

dn_flow_loop dn_flow_loop_of(const dunnage_model *model, uint32_t number)
{
    const dn_onnx_node *node = &model->nodes.items[number];
    const dn_onnx_body *body = dn_onnx_body_of(model, node, 0);
    const uint32_t *parameters = model->edges.items + body->first_edge;
    const uint32_t *results = parameters + body->input_count;
    const steering skipped = steering_of(model, node);
    const bool steered = node->op->kind == DN_OP_LOOP;
    const uint32_t sliced = (uint32_t)count_sliced(model, node);
    const uint32_t carried = body->input_count - skipped.parameters - sliced;
    return (dn_flow_loop){
        .trips = steered ? dn_onnx_input(model, node, 0) : DN_NO_NAME,
        .first_condition = steered ? dn_onnx_input(model, node, 1) : DN_NO_NAME,
        .counter = steered ? parameters[0] : DN_NO_NAME,
        .condition = steered ? parameters[1] : DN_NO_NAME,
        .next_condition = steered ? results[0] : DN_NO_NAME,
        .turn = body->turn,
        .batched = !steered && skipped.inputs,
        .carried = carried,
        .sliced = sliced,
        .gathered = body->output_count - skipped.results - carried,
        .inputs = dn_onnx_inputs(model, node) + skipped.inputs,
        .parameters = parameters + skipped.parameters,
        .results = results + skipped.results,
        .outputs = dn_onnx_outputs(model, node),
    };
}

static dunnage_status check_loop(const dunnage_model *model, const dn_onnx_node *node)
{
    if (!node->bodies[0])
        return DN_FAIL(DUNNAGE_BAD_FILE, "it has no body");
    const dn_onnx_body *body = dn_onnx_body_of(model, node, 0);
    const steering skipped = steering_of(model, node);
    const uint32_t given = node->input_count - node->captured_count;
    const uint32_t passed = given > skipped.inputs ? given - skipped.inputs : 0;
    const int64_t sliced = count_sliced(model, node);
    if (node->op->kind != DN_OP_LOOP && (sliced < 1 || sliced > passed))
        return DN_FAIL(DUNNAGE_BAD_FILE, "it runs over %" PRId64 " of %" PRIu32 " inputs", sliced,
                       passed);
    if (body->input_count != skipped.parameters + passed)
        return DN_FAIL(DUNNAGE_BAD_FILE, "its body has %" PRIu32 " inputs; expected %" PRIu32,
                       body->input_count, skipped.parameters + passed);
    const uint32_t carried = passed - (uint32_t)sliced;
    const uint32_t least =
        skipped.results + (node->output_count > carried ? node->output_count : carried);
    if (body->output_count < least)
        return DN_FAIL(DUNNAGE_BAD_FILE, "its body has %" PRIu32 " outputs; expected %" PRIu32,
                       body->output_count, least);
    for (uint32_t i = skipped.inputs; i < given; i++) {
        if (dn_onnx_input(model, node, i) == DN_NO_NAME)
            return DN_FAIL(DUNNAGE_BAD_FILE, "input %" PRIu32 " is missing", i);
    }
    if (skipped.inputs == 1 && dn_onnx_input(model, node, 0) != DN_NO_NAME)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "sequence_lens is not supported");
    return DUNNAGE_OK;
}

static dunnage_status check_branches(const dunnage_model *model, const dn_onnx_node *node)
{
    if (dn_onnx_input(model, node, 0) == DN_NO_NAME)
        return DN_FAIL(DUNNAGE_BAD_FILE, "it has no condition");
    for (int which = 0; which < 2; which++) {
        const char *name = which ? "else_branch" : "then_branch";
        if (!node->bodies[which])
            return DN_FAIL(DUNNAGE_BAD_FILE, "it has no %s", name);
        const dn_onnx_body *body = dn_onnx_body_of(model, node, which);
        if (body->input_count || body->output_count != node->output_count)
            return DN_FAIL(DUNNAGE_BAD_FILE,
                           "its %s has %" PRIu32 " inputs and %" PRIu32
                           " outputs; expected 0 and %" PRIu32,
                           name, body->input_count, body->output_count, node->output_count);
    }
    return DUNNAGE_OK;
}

/* ---- Steps ---- */

static dunnage_status add_step(dn_flow_code *code, dn_flow_kind kind, uint32_t node)
{
    return DN_ARRAY_PUSH(&code->steps,
                         (dn_flow_step){kind, node, .first_link = (uint32_t)code->links.count});
}

/* To the last step. */
static dunnage_status add_link(dn_flow_code *code, dn_flow_link link)
{
    if (link.to == DN_NO_NAME || link.from == DN_NO_NAME)
        return DUNNAGE_OK;
    code->steps.items[code->steps.count - 1].link_count++;
    return DN_ARRAY_PUSH(&code->links, link);
}

static dunnage_status add_links(dn_flow_code *code, dn_flow_passing passing, uint32_t count,
                                const uint32_t *to, const uint32_t *from)
{
    for (uint32_t i = 0; i < count; i++)
        DN_TRY(add_link(code, (dn_flow_link){passing, to[i], from[i], i}));
    return DUNNAGE_OK;
}

static dunnage_status begin_loop(dn_flow_code *code, uint32_t node, const dn_flow_loop *loop)
{
    DN_TRY(add_step(code, DN_FLOW_ENTER, node));
    DN_TRY(add_links(code, DN_PASS_COPY, 1, &loop->condition, &loop->first_condition));
    if (!loop->batched)
        DN_TRY(add_links(code, DN_PASS_COPY, loop->carried, loop->parameters, loop->inputs));
    DN_TRY(add_step(code, DN_FLOW_TEST, node));
    const uint32_t first = loop->batched ? 0 : loop->carried;
    return add_links(code, DN_PASS_SLICE, loop->carried + loop->sliced - first,
                     loop->parameters + first, loop->inputs + first);
}

static dunnage_status end_loop(dn_flow_code *code, uint32_t number, const dn_onnx_node *node,
                               const dn_flow_loop *loop)
{
    const uint32_t copied = loop->batched                        ? 0
                            : node->output_count < loop->carried ? node->output_count
                                                                 : loop->carried;
    const uint32_t gathered = node->output_count - copied;
    DN_TRY(add_step(code, DN_FLOW_REPEAT, number));
    DN_TRY(add_links(code, DN_PASS_COPY, 1, &loop->condition, &loop->next_condition));
    DN_TRY(add_links(code, DN_PASS_COPY, loop->carried, loop->parameters, loop->results));
    DN_TRY(
        add_links(code, DN_PASS_APPEND, gathered, loop->outputs + copied, loop->results + copied));
    DN_TRY(add_step(code, DN_FLOW_LEAVE, number));
    DN_TRY(add_links(code, DN_PASS_COPY, copied, loop->outputs, loop->parameters));
    return add_links(code, DN_PASS_STACK, node->op->kind == DN_OP_MAP ? 0 : gathered,
                     loop->outputs + copied, loop->results + copied);
}

dunnage_status dn_flow_begin_node(dunnage_model *model, uint32_t number)
{
    const dn_onnx_node *node = &model->nodes.items[number];
    dn_flow_code *code = &model->code;
    if (!dn_onnx_has_bodies(node->op))
        return add_step(code, DN_FLOW_NODE, number);
    if (node->op->kind == DN_OP_IF) {
        DN_TRY(check_branches(model, node));
        DN_TRY(add_step(code, DN_FLOW_BRANCH, number));
    } else {
        DN_TRY(check_loop(model, node));
        const dn_flow_loop loop = dn_flow_loop_of(model, number);
        DN_TRY(begin_loop(code, number, &loop));
    }
    model->bodies.items[node->bodies[0] - 1].head = (uint32_t)code->steps.count - 1;
    return DUNNAGE_OK;
}

dunnage_status dn_flow_end_body(dunnage_model *model, uint32_t number, int which)
{
    const dn_onnx_node *node = &model->nodes.items[number];
    dn_flow_code *code = &model->code;
    dn_onnx_body *body = &model->bodies.items[node->bodies[which] - 1];
    const uint32_t last = (uint32_t)code->steps.count;
    body->owner = number;
    if (node->op->kind == DN_OP_IF) {
        DN_TRY(add_step(code, DN_FLOW_JOIN, number));
        DN_TRY(add_links(code, DN_PASS_COPY, node->output_count, dn_onnx_outputs(model, node),
                         model->edges.items + body->first_edge));
        if (which == 0)
            model->bodies.items[node->bodies[1] - 1].head = last;
        code->steps.items[last].jump = last + 1; /* The second branch moves the first's on. */
    } else {
        const dn_flow_loop loop = dn_flow_loop_of(model, number);
        DN_TRY(end_loop(code, number, node, &loop));
        code->steps.items[last].jump = body->head;
    }
    code->steps.items[body->head].jump = last + 1;
    model->bodies.items[node->bodies[0] - 1].end = (uint32_t)code->steps.count;
    return DUNNAGE_OK;
}
