#include "formats/onnx/flow/branch.h"

#include "formats/onnx/match.h"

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

static dunnage_tensor *import_choice(dn_import *node)
{
    return dn_import_input(node, dn_import_scalar_input(node, 0).integer ? 1 : 2);
}

const dn_onnx_op dn_branch_choice_op = {"If", import_choice, .host_operands = DN_OPERAND(0)};

/* `edges` are its inputs, and then its one output. */
static dunnage_status add_node(dunnage_model *branch, const dn_onnx_node *source,
                               const dn_onnx_op *op, uint32_t input_count, const uint32_t *edges)
{
    const dn_onnx_node node = {
        .message = source->message,
        .name = source->name,
        .op = op,
        .first_edge = (uint32_t)branch->edges.count,
        .input_count = input_count,
        .output_count = 1,
    };
    for (uint32_t i = 0; i <= input_count; i++)
        DN_TRY(DN_ARRAY_PUSH(&branch->edges, edges[i]));
    DN_TRY(DN_ARRAY_PUSH(&branch->nodes, node));
    branch->values.items[edges[input_count]].producer = (uint32_t)branch->nodes.count;
    return DUNNAGE_OK;
}

static uint32_t result_of(const dunnage_model *model, const dn_onnx_node *node, int which,
                          uint32_t index)
{
    return model->edges.items[dn_onnx_body_of(model, node, which)->first_edge + index];
}

static bool chooses_constants(const dunnage_model *model, const dn_onnx_node *node)
{
    const uint32_t condition = dn_onnx_input(model, node, 0);
    bool constant = condition != DN_NO_NAME && model->values.items[condition].weight;
    for (uint32_t i = 0; i < node->output_count; i++) {
        for (int which = 0; which < 2; which++)
            constant &= dn_match_constant(model, result_of(model, node, which, i)) != NULL;
    }
    return constant;
}

/* The nodes of the first branch, or of `both`, move to the main graph, and the If to a body that
 * nothing reaches. */
static dunnage_status remove_if(const dunnage_model *model, dunnage_model *branch, uint32_t number,
                                bool both)
{
    const dn_onnx_node *node = &model->nodes.items[number];
    for (int which = 0; which <= both; which++) {
        const dn_onnx_body *body = dn_onnx_body_of(model, node, which);
        for (uint32_t i = body->first_node; i < body->end_node; i++) {
            if (model->nodes.items[i].graph == node->bodies[which])
                branch->nodes.items[i].graph = 0;
        }
    }
    branch->nodes.items[number].graph = node->bodies[1];

    const dn_onnx_op *identity = dn_onnx_find_op((dn_bytes){0}, dn_text_of("Identity"));
    for (uint32_t i = 0; i < node->output_count; i++) {
        const uint32_t first = result_of(model, node, 0, i),
                       output = dn_onnx_outputs(model, node)[i];
        const uint32_t choice[] = {dn_onnx_input(model, node, 0), first,
                                   result_of(model, node, 1, i), output};
        if (output != DN_NO_NAME)
            DN_TRY(both ? add_node(branch, node, &dn_branch_choice_op, 3, choice)
                        : add_node(branch, node, identity, 1, (const uint32_t[]){first, output}));
    }
    return DUNNAGE_OK;
}

static dunnage_status fill(const dunnage_model *model, uint32_t condition, dunnage_model *branch)
{
    DN_TRY(copy_tables(model, branch));
    for (size_t i = 0; i < model->order.count; i++) {
        const dn_onnx_node *node = &model->nodes.items[model->order.items[i]];
        if (!node->used || !node->op || node->op->kind != DN_OP_IF)
            continue;
        const bool taken = dn_onnx_input(model, node, 0) == condition;
        if (taken || chooses_constants(model, node))
            DN_TRY(remove_if(model, branch, model->order.items[i], !taken));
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
