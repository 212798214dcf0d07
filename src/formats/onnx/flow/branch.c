#include "formats/onnx/flow/branch.h"

#include "formats/onnx/ops.h"

#include <stdlib.h>

void dn_branch_free(dunnage_model *branch)
{
    if (!branch)
        return;
    free(branch->values.items);
    free(branch->nodes.items);
    free(branch->bodies.items);
    free(branch->edges.items);
    free(branch->order.items);
    dn_flow_code_free(&branch->code);
    free(branch);
}

/* Without what linking has found. */
static dunnage_status copy_tables(const dunnage_model *model, dunnage_model *branch)
{
    DN_TRY(DN_ARRAY_RESERVE(&branch->values, model->values.count + 1));
    for (size_t i = 0; i < model->values.count; i++) {
        DN_TRY(DN_ARRAY_PUSH(&branch->values, model->values.items[i]));
        branch->values.items[i].used = branch->values.items[i].on_host = false;
    }
    for (size_t i = 0; i < model->nodes.count; i++) {
        DN_TRY(DN_ARRAY_PUSH(&branch->nodes, model->nodes.items[i]));
        branch->nodes.items[i].used = branch->nodes.items[i].on_host = false;
    }
    for (size_t i = 0; i < model->bodies.count; i++)
        DN_TRY(DN_ARRAY_PUSH(&branch->bodies, model->bodies.items[i]));
    for (size_t i = 0; i < model->edges.count; i++)
        DN_TRY(DN_ARRAY_PUSH(&branch->edges, model->edges.items[i]));
    return DUNNAGE_OK;
}

static dunnage_status add_identity(dunnage_model *branch, const dn_onnx_node *source, uint32_t from,
                                   uint32_t to)
{
    const dn_onnx_node identity = {
        .message = source->message,
        .name = source->name,
        .op = dn_onnx_find_op((dn_bytes){0}, dn_text_of("Identity")),
        .first_edge = (uint32_t)branch->edges.count,
        .input_count = 1,
        .output_count = 1,
    };
    DN_TRY(DN_ARRAY_PUSH(&branch->edges, from));
    DN_TRY(DN_ARRAY_PUSH(&branch->edges, to));
    DN_TRY(DN_ARRAY_PUSH(&branch->nodes, identity));
    branch->values.items[to].producer = (uint32_t)branch->nodes.count;
    return DUNNAGE_OK;
}

/* The first branch's nodes move to the main graph, and the If to the body that nothing reaches. */
static dunnage_status take_first_branch(const dunnage_model *model, dunnage_model *branch,
                                        uint32_t number)
{
    const dn_onnx_node *node = &model->nodes.items[number];
    const dn_onnx_body *body = dn_onnx_body_of(model, node, 0);
    for (uint32_t i = body->first_node; i < body->end_node; i++) {
        if (model->nodes.items[i].graph == node->bodies[0])
            branch->nodes.items[i].graph = 0;
    }
    branch->nodes.items[number].graph = node->bodies[1];
    for (uint32_t i = 0; i < node->output_count; i++) {
        const uint32_t output = dn_onnx_outputs(model, node)[i];
        if (output != DN_NO_NAME)
            DN_TRY(add_identity(branch, node, model->edges.items[body->first_edge + i], output));
    }
    return DUNNAGE_OK;
}

static dunnage_status fill(const dunnage_model *model, uint32_t condition, dunnage_model *branch)
{
    DN_TRY(copy_tables(model, branch));
    for (size_t i = 0; i < model->order.count; i++) {
        const dn_onnx_node *node = &model->nodes.items[model->order.items[i]];
        if (node->op && node->op->kind == DN_OP_IF && dn_onnx_input(model, node, 0) == condition)
            DN_TRY(take_first_branch(model, branch, model->order.items[i]));
    }
    return dn_onnx_link(branch);
}

dunnage_status dn_branch_create(const dunnage_model *model, uint32_t condition,
                                dunnage_model **branch)
{
    dunnage_model *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dunnage_model){
        .file = model->file,
        .opset = model->opset,
        .attributes = model->attributes,
        .inputs = model->inputs,
        .outputs = model->outputs,
        .input_names = model->input_names,
        .required_inputs = model->required_inputs,
        .external_files = model->external_files,
    };
    const dunnage_status status = fill(model, condition, made);
    if (status)
        dn_branch_free(made);
    else
        *branch = made;
    return status;
}
