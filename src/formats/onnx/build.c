/* Builds a model into a graph: its inputs, each node in order, its outputs. */
#include "base/interrupt.h"
#include "base/sized.h"
#include "formats/onnx/arguments.h"
#include "formats/onnx/flow/walk.h"
#include "formats/onnx/import.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_UNROLLED_STEPS = 1 << 16 };

typedef struct dimension {
    int64_t extent;
    bool used;
} dimension;

typedef struct builder {
    const dunnage_model *model;
    dn_onnx_values values;
    dn_onnx_arguments arguments;
    dn_names symbols; /* Numbers the dimensions. */
    DN_ARRAY(dimension) dimensions;
    DN_ARRAY(dunnage_tensor *) operands; /* Of a placeholder; borrowed. */
} builder;

/* The first extent of a symbol holds. */
static dunnage_status define_symbol(builder *build, const char *symbol, int64_t extent, bool used)
{
    uint32_t number;
    DN_TRY(dn_names_add(&build->symbols, dn_text_of(symbol), &number));
    if (number == build->dimensions.count)
        DN_TRY(DN_ARRAY_PUSH(&build->dimensions, (dimension){.extent = extent}));
    build->dimensions.items[number].used |= used;
    return DUNNAGE_OK;
}

static bool look_up_symbol(builder *build, dn_bytes symbol, int64_t *extent)
{
    const uint32_t number = symbol.size ? dn_names_find(&build->symbols, symbol) : DN_NO_NAME;
    if (number == DN_NO_NAME)
        return false;
    build->dimensions.items[number].used = true;
    *extent = build->dimensions.items[number].extent;
    return true;
}

/* The type and shape that the file declares, with the symbols' extents put in. */
static dunnage_status declared_type(builder *build, uint32_t value, dn_onnx_type *type)
{
    DN_TRY(dn_onnx_type_read(build->model->values.items[value].type, type));
    if (!type->dtype || type->rank < 0)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the file does not give its shape");

    const dn_bytes name = dn_onnx_name(build->model, value);
    for (int axis = 0; axis < type->rank; axis++) {
        char by_position[DN_TEXT_LONGEST_SHOWN + 16];
        snprintf(by_position, sizeof by_position, "%.*s:%d", DN_TEXT(name), axis);
        if (type->shape[axis] >= 0 ||
            look_up_symbol(build, dn_text_of(by_position), &type->shape[axis]) ||
            look_up_symbol(build, type->symbols[axis], &type->shape[axis]))
            continue;
        const dn_bytes symbol =
            type->symbols[axis].size ? type->symbols[axis] : dn_text_of(by_position);
        return DN_FAIL(DUNNAGE_INVALID_ARGUMENT, "the dimension '%.*s' needs an extent",
                       DN_TEXT(symbol));
    }
    return DUNNAGE_OK;
}

static dunnage_status add_input(builder *build, dn_onnx_argument *argument)
{
    const dn_onnx_port *port = argument->port;
    dn_ndarray *array = &argument->array;
    if (!argument->given) {
        dn_onnx_type type;
        DN_TRY(declared_type(build, port->value, &type));
        DN_TRY(dn_ndarray_describe(type.dtype, type.rank, type.shape, array));
    }
    for (int axis = 0; axis < port->rank; axis++) {
        if (*port->symbols[axis])
            DN_TRY(define_symbol(build, port->symbols[axis], array->shape[axis], true));
    }
    dn_onnx_forms *forms = &build->values.forms[port->value];
    forms->array = array;
    if (argument->tensor) {
        forms->traced = dunnage_tensor_retain(argument->tensor);
        return DUNNAGE_OK;
    }
    return dunnage_graph_add_input(build->values.graph, port->name, array->dtype, array->rank,
                                   array->shape, &forms->traced);
}

static dunnage_status add_placeholder(builder *build, uint32_t value)
{
    dn_onnx_type type;
    DN_TRY(declared_type(build, value, &type));
    dunnage_tensor **result = &build->values.forms[value].traced;
    DN_TRY(dunnage_graph_add_placeholder(build->values.graph, build->operands.count,
                                         build->operands.items, type.dtype, type.rank, type.shape,
                                         result));
    /* A node's outputs are all live at once. */
    return DN_ARRAY_PUSH(&build->operands, *result);
}

static dunnage_status add_placeholders(builder *build, const dn_onnx_node *node)
{
    const dunnage_model *model = build->model;
    build->operands.count = 0;
    for (uint32_t i = 0; i < node->input_count; i++) {
        const uint32_t input = dn_onnx_inputs(model, node)[i];
        dunnage_tensor *tensor;
        if (input == DN_NO_NAME || !dn_onnx_forms_exist(&build->values.forms[input]) ||
            dn_onnx_forms_hold_no_tensor(&build->values.forms[input]))
            continue;
        DN_TRY(dn_onnx_values_tensor(&build->values, input, false, &tensor));
        DN_TRY(DN_ARRAY_PUSH(&build->operands, tensor));
    }
    for (uint32_t i = 0; i < node->output_count; i++) {
        const uint32_t output = dn_onnx_outputs(model, node)[i];
        if (output != DN_NO_NAME && model->values.items[output].used &&
            !build->values.forms[output].traced)
            DN_TRY(
                dn_onnx_within_value(model, "the tensor", output, add_placeholder(build, output)));
    }
    return DUNNAGE_OK;
}

/* Where a node cannot be imported, planning goes on with what the file declares of its results. If
 * that fails too, the message gives both reasons. */
static dunnage_status stand_in_for(builder *build, const dn_onnx_node *node)
{
    char refusal[512], failure[512];
    snprintf(refusal, sizeof refusal, "%s", dunnage_error_message());
    const dunnage_status status = add_placeholders(build, node);
    if (!status)
        return DUNNAGE_OK;

    snprintf(failure, sizeof failure, "%s", dunnage_error_message());
    if (!dn_onnx_refuse_missing_ops(build->model))
        (void)dn_onnx_within_node(node, DN_FAIL(status, "%s", refusal));
    return DN_FAIL(status, "%s; planning cannot go on: %s", dunnage_error_message(), failure);
}

static dunnage_status set_label(dunnage_graph *graph, dn_bytes name)
{
    char label[DN_TEXT_LONGEST_SHOWN + 1];
    const int length = dn_text_shown(name);
    if (length)
        memcpy(label, name.data, (size_t)length);
    label[length] = '\0';
    return dunnage_graph_set_label(graph, label);
}

static dunnage_status begin_node(dn_onnx_values *values, const dn_onnx_node *node)
{
    DN_TRY(dn_interrupt_check());
    return values->graph ? set_label(values->graph, node->name) : DUNNAGE_OK;
}

dunnage_status dn_onnx_add_node(dn_onnx_values *values, const dn_onnx_node *node)
{
    DN_TRY(begin_node(values, node));
    return dn_onnx_within_node(node, dn_import_node(values, node));
}

static dunnage_status add_node(builder *build, const dn_onnx_node *node)
{
    if (!build->model->allow_missing_ops)
        return dn_onnx_add_node(&build->values, node);
    DN_TRY(begin_node(&build->values, node));
    const dunnage_status status =
        node->op ? dn_import_node(&build->values, node) : DUNNAGE_UNSUPPORTED;
    return status == DUNNAGE_UNSUPPORTED ? stand_in_for(build, node)
                                         : dn_onnx_within_node(node, status);
}

/* ---- Models with flow ---- */

static dunnage_status fail_as_cut(const builder *build, uint32_t value)
{
    const dn_bytes name = dn_onnx_name(build->model, value);
    if (build->model->values.items[value].input)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "the input '%.*s' decides what the model does, so its data is needed",
                       DN_TEXT(name));
    return DN_FAIL(DUNNAGE_UNSUPPORTED,
                   "the %s of '%.*s' must come from the device, so the model is not one program: "
                   "it can be run, but not prepared, planned or built into a graph",
                   build->values.forms[value].count ? "shape" : "elements", DN_TEXT(name));
}

static dunnage_status take_step(builder *build, dn_flow_walk *walk)
{
    const dn_flow_step *step = dn_flow_next_step(walk);
    const dn_onnx_node *node = &build->model->nodes.items[step->node];
    for (uint32_t i = 0; i < dn_route_operand_count(walk->route, step); i++) {
        const dn_route_operand operand = dn_route_operand_of(walk->route, step, i);
        if (dn_flow_must_wait(&build->values, operand))
            return dn_onnx_within_node(node, fail_as_cut(build, operand.value));
    }
    return dn_flow_advance(walk);
}

/* A plan takes a counted result as the file declares it, or else at its capacity. */
static dunnage_status plan_counted(builder *build, const dn_onnx_node *node)
{
    for (uint32_t i = 0; i < node->output_count; i++) {
        const uint32_t output = dn_onnx_outputs(build->model, node)[i];
        if (output == DN_NO_NAME || !build->values.forms[output].count)
            continue;
        dunnage_tensor *padded = build->values.forms[output].traced, *planned;
        const dn_import_type capacity = dn_import_type_of(padded);
        dn_onnx_type type;
        const bool declared = !declared_type(build, output, &type);
        DN_TRY(dunnage_graph_add_placeholder(build->values.graph, 1, &padded, capacity.dtype,
                                             declared ? type.rank : capacity.rank,
                                             declared ? type.shape : capacity.shape, &planned));
        dn_onnx_values_set(&build->values, output, (dn_item){.tensor = planned});
        dunnage_tensor_release(planned);
    }
    return DUNNAGE_OK;
}

/* Goes on after the node that has failed; or, if the file does not declare its results, after the
 * nearest around it whose results it does. */
static dunnage_status plan_past(builder *build, dn_flow_walk *walk)
{
    const dunnage_model *model = build->model;
    const dn_onnx_node *node = &model->nodes.items[dn_flow_next_step(walk)->node];
    for (;;) {
        for (uint32_t i = 0; i < node->output_count; i++) {
            if (dn_onnx_outputs(model, node)[i] != DN_NO_NAME)
                dn_onnx_values_forget(&build->values, dn_onnx_outputs(model, node)[i]);
        }
        const dunnage_status status = stand_in_for(build, node);
        if (!status)
            break;
        if (!node->graph)
            return status;
        node = &model->nodes.items[model->bodies.items[node->graph - 1].owner];
    }
    walk->at = dn_route_next(walk->route, dn_onnx_has_bodies(node->op)
                                              ? dn_onnx_body_of(model, node, 0)->end
                                              : walk->at + 1);
    return DUNNAGE_OK;
}

static dunnage_status walk_route(builder *build, const dn_flow_route *route)
{
    const dunnage_model *model = build->model;
    dn_flow_walk walk = {route, &build->values, dn_route_next(route, 0), .loop_limit = UINT64_MAX,
                         .steps_left = MOST_UNROLLED_STEPS};
    while (!dn_flow_is_done(&walk)) {
        const dn_onnx_node *node = &model->nodes.items[dn_flow_next_step(&walk)->node];
        dunnage_status status = take_step(build, &walk);
        if (model->allow_missing_ops && status == DUNNAGE_UNSUPPORTED)
            status = plan_past(build, &walk);
        else if (model->allow_missing_ops && !status)
            status = plan_counted(build, node);
        DN_TRY(status);
    }
    for (size_t i = 0; i < model->outputs.count; i++) {
        const uint32_t value = model->outputs.items[i].value;
        DN_TRY(build->values.forms[value].count ? fail_as_cut(build, value)
                                                : dn_flow_make_fixed(&walk, value));
    }
    return DUNNAGE_OK;
}

static dunnage_status add_flow(builder *build)
{
    const dunnage_model *model = build->model;
    bool *given = calloc(model->inputs.count + 1, sizeof *given);
    if (!given)
        return DN_FAIL_MEMORY();
    for (size_t i = 0; i < build->arguments.count; i++)
        given[build->arguments.items[i].port - model->inputs.items] = true;
    dn_flow_route route;
    dunnage_status status = dn_route_init(&route, model, model->outputs.count, NULL, given);
    if (!status)
        status = walk_route(build, &route);
    dn_route_free(&route);
    free(given);
    return status;
}

/* ---- The whole ---- */

static dunnage_status add_inputs(builder *build, const dunnage_model_build_options *options)
{
    DN_REQUIRE(options->dimension_count == 0 ||
                   (options->dimension_names && options->dimension_extents),
               "dimension_count is %zu, but a list of them is NULL", options->dimension_count);
    for (size_t i = 0; i < options->dimension_count; i++) {
        DN_REQUIRE(options->dimension_names[i], "dimension_names[%zu] is NULL", i);
        DN_TRY(define_symbol(build, options->dimension_names[i], options->dimension_extents[i],
                             false));
        DN_REQUIRE(build->dimensions.count == i + 1, "the dimension '%s' is given twice",
                   options->dimension_names[i]);
    }
    for (size_t i = 0; i < build->arguments.count; i++) {
        dn_onnx_argument *argument = &build->arguments.items[i];
        DN_TRY(dn_onnx_within_value(build->model, "input", argument->port->value,
                                    add_input(build, argument)));
    }
    return DUNNAGE_OK;
}

static dunnage_status add_all(builder *build, const dunnage_model_build_options *options)
{
    const dunnage_model *model = build->model;
    build->values.random = (dn_onnx_randomness){.seed = options->seed, .runs = options->runs};
    DN_TRY(add_inputs(build, options));
    if (model->has_flow)
        DN_TRY(add_flow(build));
    for (size_t i = 0; !model->has_flow && i < model->order.count; i++) {
        const dn_onnx_node *node = &model->nodes.items[model->order.items[i]];
        if (node->used && node->op != &dn_onnx_constant_op)
            DN_TRY(add_node(build, node));
    }
    for (size_t i = 0; i < model->outputs.count; i++) {
        const dn_onnx_port *port = &model->outputs.items[i];
        dunnage_tensor *tensor;
        DN_TRY(dn_onnx_values_tensor(&build->values, port->value, false, &tensor));
        if (!options->outputs)
            DN_TRY(dunnage_graph_add_output(build->values.graph, port->name, tensor));
    }
    for (size_t i = 0; i < build->dimensions.count; i++)
        DN_REQUIRE(build->dimensions.items[i].used, "the model has no dimension '%.*s'",
                   DN_TEXT(build->symbols.texts.items[i]));
    for (size_t i = 0; options->outputs && i < model->outputs.count; i++)
        options->outputs[i] =
            dunnage_tensor_retain(build->values.forms[model->outputs.items[i].value].traced);
    return DUNNAGE_OK;
}

static void release_model(void *model)
{
    dunnage_model_release(model);
}

dunnage_status dn_onnx_begin_build(dunnage_model *model, dunnage_graph *graph)
{
    DN_TRY(dn_onnx_check_files(model));
    DN_TRY(dunnage_graph_keep(graph, release_model, model)); /* Its weights are not copied. */
    dunnage_model_retain(model);
    return DUNNAGE_OK;
}

dunnage_status dunnage_model_build(dunnage_model *model, dunnage_graph *graph, size_t count,
                                   const dunnage_model_input *inputs,
                                   const dunnage_model_build_options *options)
{
    DN_REQUIRE(model && graph, "model_build: %s is NULL", model ? "graph" : "model");
    dunnage_model_build_options known;
    DN_TRY(DN_SIZED_READ(options, &known));
    DN_TRY(dn_onnx_begin_build(model, graph));

    builder build = {.model = model};
    dunnage_status status = dn_onnx_match_arguments(model, count, inputs, NULL, &build.arguments);
    if (!status)
        status = dn_onnx_values_init(&build.values, model, graph);
    if (!status)
        status = add_all(&build, &known);

    dn_onnx_values_free(&build.values);
    dn_names_free(&build.symbols);
    free(build.arguments.items);
    free(build.dimensions.items);
    free(build.operands.items);
    return status;
}
