/* Builds a leg: its steps, with what they need from the run, and then its results. */
#include "formats/onnx/flow/leg.h"

#include "formats/onnx/room.h"
#include <stdlib.h>

typedef struct leg_builder {
    dn_leg *leg;
    const dn_flow_walk *run;
    dn_onnx_values values;
    dn_flow_walk walk;
    size_t *input_of; /* For each value that is needed: its port plus one, or SIZE_MAX for none. */
} leg_builder;

/* ---- Needs ---- */

bool dn_leg_can_need(const dn_flow_walk *run, dn_route_operand operand)
{
    if (operand.value == DN_NO_NAME || run->route->values[operand.value].fixed_depth)
        return true;
    const dn_onnx_forms *forms = &run->values->forms[operand.value];
    if (operand.on_host)
        return dn_onnx_forms_on_host(forms) && !forms->changes;
    return dn_onnx_forms_exist(forms) && !dn_onnx_forms_hold_no_tensor(forms);
}

static bool has(const leg_builder *build, dn_route_operand operand)
{
    return operand.value == DN_NO_NAME || build->run->route->values[operand.value].fixed_depth ||
           (dn_onnx_forms_exist(&build->values.forms[operand.value]) &&
            !dn_flow_must_wait(&build->values, operand));
}

static bool can_have(const leg_builder *build, dn_route_operand operand)
{
    if (has(build, operand))
        return true;
    const bool own =
        dn_onnx_forms_exist(&build->values.forms[operand.value]) && !build->input_of[operand.value];
    return !own && dn_leg_can_need(build->run, operand);
}

static dunnage_status need(leg_builder *build, dn_route_operand operand)
{
    if (has(build, operand))
        return DUNNAGE_OK;
    const uint32_t value = operand.value;
    dn_onnx_forms *forms = &build->values.forms[value];
    const dn_onnx_forms *found = &build->run->values->forms[value];
    const dn_import_type type = dn_leg_type_of(found);

    /* Extents that the host has anyway are better as constants than as an upload in each run. */
    const bool elements =
        operand.on_host || (build->run->route->values[value].on_host &&
                            dn_import_product(&type, 0, type.rank) <= DN_ROUTE_FEW_ELEMENTS &&
                            dn_leg_can_need(build->run, (dn_route_operand){value, true}));
    DN_TRY(DN_ARRAY_PUSH(&build->leg->needs, (dn_leg_need){value, elements}));
    if (elements) {
        dunnage_tensor *tensor;
        DN_TRY(dn_onnx_values_tensor(build->run->values, value, true, &tensor));
        forms->on_host = dunnage_tensor_retain(tensor);
        build->input_of[value] = build->input_of[value] ? build->input_of[value] : SIZE_MAX;
        return DUNNAGE_OK;
    }
    build->input_of[value] = ++build->leg->input_count;
    return dunnage_graph_add_input(build->values.graph, "", type.dtype, type.rank, type.shape,
                                   &forms->traced);
}

/* ---- Steps ---- */

/* A loop is unrolled only if all of it fits, where that can be told. */
static bool can_unroll(const dn_flow_walk *walk)
{
    const int64_t turns = dn_flow_turns_left(walk);
    const uint64_t steps = dn_flow_next_step(walk)->jump - walk->at;
    return (turns == INT64_MAX ? 1 : (uint64_t)turns) <= walk->steps_left / steps;
}

static dunnage_status try_step(leg_builder *build, bool *taken)
{
    const dn_flow_route *route = build->walk.route;
    const dn_flow_step *step = dn_flow_next_step(&build->walk);
    const uint32_t count = dn_route_operand_count(route, step);

    /* A loop that the run has entered is the run's to repeat. */
    const bool loops = step->kind == DN_FLOW_TEST || step->kind == DN_FLOW_REPEAT;
    *taken = !loops || has(build, dn_route_operand_of(route, step, 0));
    for (uint32_t i = 0; *taken && i < count; i++)
        *taken = can_have(build, dn_route_operand_of(route, step, i));
    for (uint32_t i = 0; *taken && i < count; i++) {
        DN_TRY(need(build, dn_route_operand_of(route, step, i)));
        DN_TRY(dn_flow_make_fixed(&build->walk, dn_route_operand_of(route, step, i).value));
    }
    *taken = *taken && (step->kind != DN_FLOW_TEST || can_unroll(&build->walk));
    return *taken ? dn_flow_advance(&build->walk) : DUNNAGE_OK;
}

/* ---- Results ---- */

/* A tensor that the leg only hands on is not copied. */
static dunnage_status find_port(leg_builder *build, const dunnage_tensor *tensor, size_t *port)
{
    dn_leg *leg = build->leg;
    for (size_t i = 0; i < leg->needs.count; i++) {
        const dn_leg_need *input = &leg->needs.items[i];
        if (!input->elements && build->values.forms[input->value].traced == tensor) {
            *port = build->input_of[input->value] - 1;
            return DUNNAGE_OK;
        }
    }
    *port = leg->input_count + leg->output_count++;
    return dunnage_graph_add_output(build->values.graph, "", tensor);
}

static dunnage_status add_part(leg_builder *build, dn_leg_result result, dn_item item)
{
    if (item.tensor && !item.on_host)
        DN_TRY(find_port(build, item.tensor, &result.port));
    result.on_host = item.on_host ? item.tensor : NULL;
    DN_TRY(DN_ARRAY_PUSH(&build->leg->results, result));
    dunnage_tensor_retain(result.on_host);
    return DUNNAGE_OK;
}

static dunnage_status add_result(leg_builder *build, uint32_t value)
{
    const dn_onnx_forms *forms = &build->values.forms[value];
    dn_leg_result result = {.value = value, .axis = forms->counted_axis};
    dn_item item = {forms->on_host ? forms->on_host : forms->traced, forms->on_host};
    result.part = forms->absent          ? DN_PART_ABSENT
                  : forms->sequence.list ? DN_PART_SEQUENCE
                                         : DN_PART_TENSOR;
    DN_TRY(add_part(build, result, item));
    result.part = forms->count ? DN_PART_COUNT : DN_PART_ITEM;
    for (size_t i = 0; forms->sequence.list && i < forms->sequence.count; i++)
        DN_TRY(add_part(build, result, dn_sequence_at(forms->sequence, i)));
    return forms->count ? add_part(build, result, (dn_item){.tensor = forms->count}) : DUNNAGE_OK;
}

static dunnage_status add_results(leg_builder *build)
{
    const dn_flow_route *route = build->walk.route;
    for (uint32_t v = 0; v < route->model->values.count; v++) {
        const dn_route_value *marks = &route->values[v];
        if (marks->first <= build->walk.at && build->walk.at <= marks->last && marks->used &&
            !marks->fixed_depth && !build->input_of[v] &&
            dn_onnx_forms_exist(&build->values.forms[v]))
            DN_TRY(add_result(build, v));
    }
    return DUNNAGE_OK;
}

static bool can_be_final(const leg_builder *build, const dn_leg_options *options)
{
    const dn_onnx_port *ports = build->values.model->outputs.items;
    bool final = options->final_outputs && dn_flow_is_done(&build->walk);
    for (size_t i = 0; final && i < options->final_count; i++)
        final = !build->values.forms[ports[options->final_outputs[i]].value].count;
    return final;
}

static dunnage_status add_final_output(leg_builder *build, const dn_onnx_port *port)
{
    const dn_route_operand operand = {.value = port->value};
    dunnage_tensor *tensor;
    if (!can_have(build, operand))
        return DN_FAIL(DUNNAGE_INVALID_ARGUMENT, "it is not a tensor");
    DN_TRY(need(build, operand));
    DN_TRY(dn_flow_make_fixed(&build->walk, port->value));
    DN_TRY(dn_onnx_values_tensor(&build->values, port->value, false, &tensor));
    build->leg->output_count++;
    return dunnage_graph_add_output(build->values.graph, port->name, tensor);
}

/* ---- Legs ---- */

static dunnage_status fill(leg_builder *build, const dn_leg_options *options)
{
    const dunnage_model *model = build->values.model;
    dn_leg *leg = build->leg;
    for (size_t i = model->required_inputs; i < model->inputs.count; i++) {
        const uint32_t value = model->inputs.items[i].value;
        if (!build->walk.route->values[value].fixed_depth)
            build->values.forms[value].array = NULL;
    }
    for (bool taken = true; taken && !dn_flow_is_done(&build->walk);)
        DN_TRY(try_step(build, &taken));
    leg->end = build->walk.at;
    leg->turns = build->walk.turns - build->run->turns;

    leg->final = can_be_final(build, options);
    for (size_t i = 0; leg->final && i < options->final_count; i++) {
        const dn_onnx_port *port = &model->outputs.items[options->final_outputs[i]];
        DN_TRY(dn_onnx_within_value(model, "output", port->value, add_final_output(build, port)));
    }
    if (!leg->final)
        DN_TRY(add_results(build));
    return dn_leg_make_key(leg, build->run, &leg->key);
}

/* Of the tensors that the run has made on the device and still holds. */
static uint64_t held_bytes(const dn_onnx_values *values)
{
    uint64_t bytes = 0;
    for (uint32_t v = 0; v < values->model->values.count; v++) {
        const dn_onnx_forms *forms = &values->forms[v];
        const bool made = values->model->values.items[v].producer || forms->array;
        if (made && forms->traced && dn_tensor_memory(forms->traced) == DUNNAGE_MEMORY_DEVICE)
            bytes += dunnage_tensor_byte_count(forms->traced);
    }
    return bytes;
}

dunnage_status dn_leg_build(dn_leg *leg, dunnage_runner *runner, const dn_flow_walk *run,
                            const dn_leg_options *options)
{
    dunnage_graph_options graph_options = dn_runner_share_options(runner, held_bytes(run->values));
    graph_options.bind_inputs = true;
    graph_options.bind_outputs = !options->final_outputs;
    graph_options.varying |= options->varying;
    dunnage_graph *graph;
    DN_TRY(dunnage_graph_create(runner->device, &graph_options, &graph));

    leg_builder build = {leg, run, .walk = *run,
                         .input_of = calloc(runner->model->values.count, sizeof *build.input_of)};
    build.walk.values = &build.values;
    build.walk.steps_left = options->unrolled_steps;
    dunnage_status status =
        build.input_of ? dn_onnx_begin_build(runner->model, graph) : DN_FAIL_MEMORY();
    if (!status)
        status = dn_onnx_values_init(&build.values, runner->model, graph);
    build.values.random = (dn_onnx_randomness){.seed = runner->seed, .runs = &runner->runs};
    if (!status)
        status = fill(&build, options);
    if (!status && leg->output_count)
        status = dn_runner_compile(runner, graph, &leg->program);
    dn_onnx_values_free(&build.values);
    free(build.input_of);
    dunnage_graph_release(graph);
    return status;
}
