/* Builds a step: the model's inputs, each node by its role, its outputs. */
#include "base/integer.h"
#include "formats/onnx/state/step_builder.h"

#include <stdlib.h>

static dunnage_status fail_as_exact(const char *reason)
{
    return DN_FAIL(DUNNAGE_UNSUPPORTED, "no program serves all lengths: %s", reason);
}

/* ---- Attention ---- */

static int64_t count_columns(const dn_step_builder *build, uint32_t mask)
{
    const dn_onnx_forms *forms = &build->side->values.forms[mask];
    const dn_import_type type = dn_import_type_of(forms->on_host ? forms->on_host : forms->traced);
    return type.rank ? type.shape[type.rank - 1] : 1;
}

/* A mask is fed at the capacity, or else a formula's has one column for all keys. */
static bool suits_any_length(const dn_step_builder *build, const dn_paged_attention *attention,
                             uint32_t mask)
{
    const dn_onnx_forms *forms = &build->side->values.forms[mask];
    const bool fed = forms->varies && count_columns(build, mask) == build->side->lengths.total;
    if (!attention->is_op)
        return fed || count_columns(build, mask) == 1;
    return fed && dunnage_tensor_rank(forms->on_host) >= 2 &&
           dunnage_dtype_bits(dunnage_tensor_dtype(forms->on_host)) >= 8;
}

static dunnage_status add_attention(dn_step_builder *build, const dn_onnx_node *node,
                                    const dn_paged_attention *attention)
{
    /* An op reads the total length on the host only to size its present. */
    build->side->reader = (dn_side_reader){
        .fed = true, .guarded = !attention->is_op, .attention = build->general ? attention : NULL};
    build->paged = false;
    /* The first op takes its mask before it appends. What that suggests is checked afterwards. */
    if (!build->cache && attention->mask_count) {
        build->side->lengths.total = count_columns(build, attention->masks[0]);
        build->side->lengths.capacity = dn_pages_capacity_for(build->side->lengths.total);
    }
    DN_TRY(dn_onnx_add_node(&build->side->values, node));
    for (int i = 0; build->general && i < attention->mask_count; i++) {
        if (!suits_any_length(build, attention, attention->masks[i]))
            return fail_as_exact("a mask does not follow the length");
    }
    return build->paged || !build->general
               ? DUNNAGE_OK
               : fail_as_exact("attention needs its keys in one tensor");
}

/* ---- The other nodes ---- */

/* The shape that a Reshape or an Expand gives a cached value has to follow the length: by naming
 * the total, or by leaving that axis to the op. */
static dunnage_status guard_new_shape(dn_step_builder *build, const dn_onnx_node *node)
{
    const uint32_t *inputs = dn_onnx_inputs(build->model, node),
                   result = dn_onnx_result(build->model, node);
    const dn_onnx_forms *forms = build->side->values.forms;
    const bool expands = dn_match_node(build->model, result, "Expand");
    const dn_ndarray *shape;
    DN_TRY(dn_onnx_values_array(&build->side->values, inputs[1], &shape));
    const int64_t at = dn_side_token_axis(build->side, result, (int)shape->count);
    const int was_at =
        dn_side_token_axis(build->side, inputs[0], dunnage_tensor_rank(forms[inputs[0]].traced));
    for (int64_t i = 0; !expands && i < shape->count; i++) {
        if (dn_ndarray_integer(shape, i) == 0 && (i == at) != (i == was_at))
            return fail_as_exact("a Reshape copies an extent to another axis");
    }

    const int64_t extent = at < 0 ? 1 : dn_ndarray_integer(shape, at);
    const bool named = extent == build->side->lengths.total && at >= 0;
    if (forms[inputs[1]].varies)
        return dn_side_add_guard(build->side, inputs[1], shape, named ? at : -1);
    return (expands ? extent == 1 : extent <= 0) ? DUNNAGE_OK
                                                 : fail_as_exact("the length is a constant");
}

/* In a general step, only the shape of a cached value is ever read. */
static dunnage_status add_cached(dn_step_builder *build, const dn_onnx_node *node)
{
    const uint32_t result = dn_onnx_result(build->model, node);
    const bool reshapes = dn_match_node(build->model, result, "Reshape Expand");
    if (reshapes && dn_match_input(build->model, result, "Reshape Expand", 1) == DN_NO_NAME)
        return fail_as_exact("a shape is an attribute");
    build->side->reader = (dn_side_reader){.guarded = !reshapes};
    DN_TRY(dn_onnx_add_node(&build->side->values, node));
    if (dunnage_tensor_rank(build->side->values.forms[result].traced) < 2)
        return fail_as_exact("the keys lose their axes");
    return reshapes ? guard_new_shape(build, node) : DUNNAGE_OK;
}

static dunnage_status add_node(dn_step_builder *build, const dn_onnx_node *node)
{
    const uint32_t result = dn_onnx_result(build->model, node);
    const dn_cache_use *use = &build->pairing->uses[result];
    if (build->side->roles[result] & DN_ROLE_HOST)
        return dn_side_add_node(build->side, node);
    if (use->attention)
        return add_attention(build, node, &build->pairing->attentions.items[use->attention - 1]);
    if (use->cached && !use->joined && build->general)
        return add_cached(build, node);

    dn_onnx_node imported = *node;
    imported.op = use->joined ? &dn_step_append_op : node->op;
    build->side->reader = (dn_side_reader){.fed = true, .guarded = true};
    for (uint32_t i = 0; i < node->input_count; i++) {
        /* A feed's shape is checked for each run. */
        const uint32_t input = dn_onnx_inputs(build->model, node)[i];
        dunnage_tensor *unused;
        if (input != DN_NO_NAME && dn_side_varies(build->side, input) &&
            dn_onnx_operand_use(node->op, i) == DN_OPERAND_SHAPE)
            DN_TRY(dn_side_lend(build->side, input, &unused));
    }
    return dn_onnx_add_node(&build->side->values, &imported);
}

/* ---- Inputs and outputs ---- */

static dunnage_status add_input(dn_step_builder *build, const dn_onnx_argument *argument)
{
    const dn_onnx_port *port = argument->port;
    dn_onnx_forms *forms = &build->side->values.forms[port->value];
    if (build->side->roles[port->value] & DN_ROLE_VARIES)
        return dn_side_set_input(build->side, argument);
    forms->array = NULL;
    return (dn_step_binds(build->pairing, argument) ? dunnage_graph_add_state
                                                    : dunnage_graph_add_input)(
        build->side->values.graph, port->name, argument->array.dtype, argument->array.rank,
        argument->array.shape, &forms->traced);
}

/* Nothing reads its elements. An extent that only the op can tell is 0 here. */
static dunnage_status add_past(dn_step_builder *build, const dn_pair *pair)
{
    const dn_onnx_port *port = &build->model->inputs.items[pair->input];
    const int64_t shape[] = {build->call->batch, DN_MAX(pair->shape[DN_PAST_HEADS], 0),
                             build->call->past, DN_MAX(pair->shape[DN_PAST_SIZE], 0)};
    return dunnage_graph_add_placeholder(build->side->values.graph, 0, NULL, port->dtype,
                                         DN_PAST_RANK, shape,
                                         &build->side->values.forms[port->value].traced);
}

static dunnage_status add_output(dn_step_builder *build, const dn_onnx_port *port,
                                 const dn_onnx_port *next_input)
{
    dunnage_tensor *tensor;
    DN_TRY(dn_onnx_values_tensor(&build->side->values, port->value, false, &tensor));
    const dn_import_type type = dn_import_type_of(tensor);
    const dunnage_status status =
        next_input ? dn_onnx_check_port(next_input, type.dtype, type.rank, type.shape) : DUNNAGE_OK;
    if (status) {
        dn_message_prefix("output '%s' cannot be input '%s'", port->name, next_input->name);
        return status;
    }
    return dunnage_graph_add_output(build->side->values.graph, port->name, tensor);
}

static dunnage_status add_all(dn_step_builder *build)
{
    const dunnage_model *model = build->model;
    const dn_pairing *pairing = build->pairing;
    for (size_t i = 0; i < model->inputs.count; i++) {
        if (build->call->arguments[i].given)
            DN_TRY(add_input(build, &build->call->arguments[i]));
    }
    for (size_t i = 0; i < pairing->pairs.count; i++) {
        if (pairing->pairs.items[i].paged)
            DN_TRY(add_past(build, &pairing->pairs.items[i]));
    }
    for (size_t i = 0; i < model->order.count; i++) {
        const dn_onnx_node *node = &model->nodes.items[model->order.items[i]];
        if (node->used && node->op != &dn_onnx_constant_op)
            DN_TRY(add_node(build, node));
    }

    build->side->reader = (dn_side_reader){.fed = true};
    for (size_t i = 0; i < model->outputs.count; i++) {
        if (!pairing->held_outputs[i])
            DN_TRY(add_output(build, &model->outputs.items[i], NULL));
    }
    for (size_t i = 0; i < pairing->pairs.count; i++) {
        const dn_pair *pair = &pairing->pairs.items[i];
        if (!pair->paged)
            DN_TRY(add_output(build, &model->outputs.items[pair->output],
                              pair->lasting ? NULL : &model->inputs.items[pair->input]));
    }
    return dn_side_seal(build->side);
}

dunnage_status dn_step_build(const dn_step_call *call, const uint8_t *roles, dn_model_step *step,
                             dunnage_program **program)
{
    const dn_pairing *pairing = call->pairing;
    const size_t pools = 2 * (size_t)pairing->layers;
    dunnage_graph *graph;
    dunnage_graph_options options = call->runner->graph_options;
    options.tensors_exist = true;
    DN_TRY(dunnage_graph_create(call->runner->device, &options, &graph));
    dn_step_builder build = {
        call,
        pairing,
        pairing->model,
        step,
        &step->side,
        .general = roles == pairing->general_roles,
        .presents = calloc(pools + 1, sizeof(dunnage_tensor *)),
    };
    dunnage_status status =
        build.presents ? dn_onnx_begin_build(call->runner->model, graph) : DN_FAIL_MEMORY();
    if (!status)
        status = dn_side_init(&step->side, pairing, roles, graph);
    step->side.values.step = &build;
    step->side.values.random =
        (dn_onnx_randomness){.seed = call->runner->seed, .runs = &call->runner->runs};
    if (!status)
        status = add_all(&build);
    step->side.values.step = NULL;
    if (!status)
        status = dn_runner_compile(call->runner, graph, program);

    for (size_t i = 0; build.presents && i < pools; i++)
        dunnage_tensor_release(build.presents[i]);
    free(build.presents);
    dunnage_tensor_release(build.table);
    dunnage_tensor_release(build.slots);
    dunnage_cache_release(build.cache);
    dunnage_graph_release(graph);
    return status;
}
