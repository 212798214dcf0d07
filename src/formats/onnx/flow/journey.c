#include "formats/onnx/flow/journey.h"

#include "base/hash.h"
#include "base/integer.h"
#include "formats/onnx/flow/leg.h"
#include "formats/onnx/room.h"

#include <stdlib.h>

enum {
    MOST_UNROLLED_STEPS = 1024, /* In one leg. */
    TURNS_IN_FLIGHT = 1024,     /* A loop that never waits would else fill the queue. */

    /* A place where this many legs were built has shapes that keep changing. Its loops are no
     * longer unrolled, and if it is light, new shapes go op by op until one has come so often in a
     * row. */
    UNSETTLED_BUILDS = 2,
    SETTLED_REPEATS = 3,
    LIGHT_WEIGHTS = 1 * DN_MIB,
    LIGHT_RESULTS = 4 * DN_MIB,
};

/* Where legs begin. */
typedef struct leg_place {
    DN_ARRAY(dn_leg) legs; /* The most recently used is last. */
    uint64_t builds;
    uint64_t missed; /* A hash of the last key that no leg had, */
    int repeats;     /* and how often that has come in a row. */
} leg_place;

struct dn_journey {
    dn_onnx_key key; /* The outputs, the inputs that replace initializers, and how the run ends. */
    dn_flow_route route;
    dn_onnx_values values; /* Between runs it holds only constants. */
    leg_place **places;    /* In front of each step, and after the last; NULL until it is used. */
};

/* One run. */
typedef struct traveller {
    dn_journey_call *call;
    dn_journey *journey;
    dn_flow_walk walk;
    uint32_t direct_until; /* The nodes in front of this step need no leg. */
    bool has_waited;       /* So the shapes from here on may depend on data. */
    uint64_t finished_turns;
} traveller;

/* ---- Steps between legs ---- */

static dunnage_status download_operands(traveller *t)
{
    const dn_flow_step *step = dn_flow_next_step(&t->walk);
    for (uint32_t i = 0; i < dn_route_operand_count(t->walk.route, step); i++) {
        const dn_route_operand operand = dn_route_operand_of(t->walk.route, step, i);
        if (!dn_flow_must_wait(t->walk.values, operand))
            continue;
        DN_TRY(dn_onnx_within_value(t->walk.route->model, "tensor", operand.value,
                                    dn_onnx_values_download(t->walk.values, operand.value)));
        t->has_waited |= step->kind == DN_FLOW_NODE;
    }
    return DUNNAGE_OK;
}

static bool begins_leg(const traveller *t)
{
    const dn_flow_route *route = t->walk.route;
    const dn_flow_step *step = dn_flow_next_step(&t->walk);
    bool begins = step->kind == DN_FLOW_ENTER ||
                  (step->kind == DN_FLOW_NODE && !route->nodes[step->node].on_host &&
                   t->walk.at >= t->direct_until);
    for (uint32_t i = 0; begins && i < dn_route_operand_count(route, step); i++)
        begins = dn_leg_can_need(&t->walk, dn_route_operand_of(route, step, i));
    return begins;
}

static dunnage_status finish_node(traveller *t, const dn_onnx_node *node)
{
    dn_onnx_values *values = t->walk.values;
    const uint32_t *inputs = dn_onnx_inputs(values->model, node);
    const uint32_t *outputs = dn_onnx_outputs(values->model, node);
    bool changes = node->op->kind == DN_OP_SEQUENCE;
    for (uint32_t i = 0; i < node->input_count; i++)
        changes |= inputs[i] != DN_NO_NAME && values->forms[inputs[i]].changes &&
                   dn_onnx_operand_use(node->op, i) == DN_OPERAND_TENSOR;
    for (uint32_t i = 0; i < node->output_count; i++) {
        if (outputs[i] == DN_NO_NAME)
            continue;
        values->forms[outputs[i]].changes = changes;
        if (values->forms[outputs[i]].count)
            DN_TRY(dn_onnx_values_cut(values, outputs[i]));
    }
    dn_onnx_values_draw_anew(values);
    return DUNNAGE_OK;
}

static dunnage_status take_step(traveller *t)
{
    const dn_flow_route *route = t->walk.route;
    const dn_flow_step *step = dn_flow_next_step(&t->walk);
    const uint32_t at = t->walk.at;
    DN_TRY(dn_flow_advance(&t->walk));
    if (step->kind == DN_FLOW_NODE)
        DN_TRY(finish_node(t, &route->model->nodes.items[step->node]));
    else
        t->direct_until = 0;
    for (uint32_t i = 0; i < dn_route_operand_count(route, step); i++) {
        const uint32_t value = dn_route_operand_of(route, step, i).value;
        if (value != DN_NO_NAME && route->values[value].last == at &&
            !route->values[value].fixed_depth)
            dn_onnx_values_forget(t->walk.values, value);
    }
    if (t->walk.turns - t->finished_turns < TURNS_IN_FLIGHT)
        return DUNNAGE_OK;
    t->finished_turns = t->walk.turns;
    return dunnage_queue_finish(t->call->queue);
}

/* ---- Legs ---- */

static dn_leg *latest(const leg_place *place)
{
    return &place->legs.items[place->legs.count - 1];
}

/* Makes the leg that serves the latest. */
static dunnage_status find_leg(traveller *t, leg_place *place, bool *found)
{
    dn_onnx_key *key = &t->call->runner->key;
    *found = false;
    for (size_t i = place->legs.count; !*found && i-- > 0;) {
        const dn_leg leg = place->legs.items[i];
        DN_TRY(dn_leg_make_key(&leg, &t->walk, key));
        if (!(*found = dn_onnx_key_equal(&leg.key, key)))
            continue;
        memmove(&place->legs.items[i], &place->legs.items[i + 1],
                (place->legs.count - 1 - i) * sizeof leg);
        *latest(place) = leg;
    }
    return DUNNAGE_OK;
}

static dunnage_graph_report report_of(const dn_leg *leg)
{
    dunnage_graph_report report = {.struct_size = sizeof report, .optimal = true};
    if (leg->program)
        (void)dunnage_program_describe(leg->program, &report);
    return report;
}

/* After find_leg has found none. A final leg has to be a program. */
static bool goes_op_by_op(const traveller *t, leg_place *place)
{
    if (place->builds < UNSETTLED_BUILDS || !(t->has_waited || t->walk.turns) ||
        latest(place)->final)
        return false;
    const dn_onnx_key *key = &t->call->runner->key;
    const uint64_t missed = dn_hash_bytes(0, key->items, key->count);
    place->repeats = missed == place->missed ? place->repeats + 1 : 1;
    place->missed = missed;
    const dunnage_graph_report report = report_of(latest(place));
    return place->repeats < SETTLED_REPEATS && report.weights_bytes <= LIGHT_WEIGHTS &&
           report.no_reuse_bytes <= LIGHT_RESULTS;
}

/* The oldest goes only afterwards, since a weight goes with its last program. */
static dunnage_status add_leg(traveller *t, leg_place *place)
{
    const dn_journey_call *call = t->call;
    const dn_leg_options options = {
        .unrolled_steps = place->builds < UNSETTLED_BUILDS ? MOST_UNROLLED_STEPS : 0,
        .varying = t->has_waited || (t->walk.turns && place->builds),
        .final_outputs = call->results ? NULL : call->outputs,
        .final_count = call->output_count,
    };
    DN_TRY(DN_ARRAY_RESERVE(&place->legs, place->legs.count + 1));
    dn_leg leg = {0};
    const dunnage_status status = dn_leg_build(&leg, call->runner, &t->walk, &options);
    if (status) {
        dn_leg_free(&leg);
        return status;
    }
    if (place->legs.count == call->runner->most_kept) {
        dn_leg_free(&place->legs.items[0]);
        memmove(place->legs.items, place->legs.items + 1, --place->legs.count * sizeof leg);
    }
    place->legs.items[place->legs.count++] = leg;
    place->builds++;
    return DUNNAGE_OK;
}

/* The programs take turns in one arena. */
static void add_to_report(dunnage_graph_report *sum, dunnage_graph_report part)
{
    sum->arena_bytes = DN_MAX(sum->arena_bytes, part.arena_bytes);
    sum->lower_bound_bytes = DN_MAX(sum->lower_bound_bytes, part.lower_bound_bytes);
    sum->blocks = DN_MAX(sum->blocks, part.blocks);
    sum->optimal &= part.optimal;
    sum->no_reuse_bytes += part.no_reuse_bytes;
    sum->kernels += part.kernels;
    sum->barriers += part.barriers;
    sum->reuse_barriers += part.reuse_barriers;
    sum->copied_bytes += part.copied_bytes;

    sum->whole_arena_bytes = DN_MAX(sum->whole_arena_bytes, part.whole_arena_bytes);
    sum->memory_budget = DN_MAX(sum->memory_budget, part.memory_budget);
    sum->arena_budget = part.arena_budget;
    sum->pinned_limit = part.pinned_limit;
    sum->fitted |= part.fitted;
    sum->fitted_to_free_memory |= part.fitted_to_free_memory;
    sum->streamed_bytes = DN_MAX(sum->streamed_bytes, part.streamed_bytes);
    sum->pinned_bytes = DN_MAX(sum->pinned_bytes, part.pinned_bytes);
    sum->parked_bytes = DN_MAX(sum->parked_bytes, part.parked_bytes);
    sum->relative_time = DN_MAX(sum->relative_time, part.relative_time);
    sum->crossing_bytes += part.crossing_bytes;
    sum->flops += part.flops;
    sum->extra_flops += part.extra_flops;
    sum->predicted_seconds += part.predicted_seconds;
}

static void add_weights_to_report(dunnage_graph_report *sum, uint64_t weights_bytes)
{
    sum->weights_bytes = weights_bytes;
    sum->peak_bytes = sum->arena_bytes + weights_bytes;
    sum->whole_peak_bytes = sum->whole_arena_bytes + weights_bytes + sum->streamed_bytes;
}

static dunnage_status take_leg(traveller *t)
{
    leg_place **slot = &t->journey->places[t->walk.at];
    if (!*slot && !(*slot = calloc(1, sizeof **slot)))
        return DN_FAIL_MEMORY();
    leg_place *place = *slot;
    bool found;
    DN_TRY(find_leg(t, place, &found));
    if (!found && goes_op_by_op(t, place)) {
        t->direct_until = latest(place)->end;
        return take_step(t);
    }
    if (found)
        place->repeats = 0;
    else
        DN_TRY(add_leg(t, place));

    const dn_leg *leg = latest(place);
    DN_TRY(dn_leg_run(leg, &t->walk));
    for (size_t i = 0; i < leg->results.count; i++)
        t->has_waited |= leg->results.items[i].part == DN_PART_COUNT;
    add_to_report(&t->call->report, report_of(leg));
    t->call->program = leg->final ? leg->program : NULL;
    return DUNNAGE_OK;
}

/* ---- A run ---- */

static dunnage_status take_argument(traveller *t, const dn_onnx_argument *argument)
{
    const dn_onnx_port *port = argument->port;
    dn_onnx_forms *forms = &t->walk.values->forms[port->value];
    if (argument->tensor) {
        DN_REQUIRE(dunnage_tensor_device(argument->tensor) == t->call->runner->device,
                   "input '%s' belongs to another device", port->name);
        forms->array = NULL;
        forms->traced = dunnage_tensor_retain(argument->tensor);
        return DUNNAGE_OK;
    }
    DN_REQUIRE(argument->array.data, "input '%s' has no data", port->name);
    forms->array = &argument->array;
    forms->changes =
        dn_dtype_is_float(argument->array.dtype) || argument->array.count > DN_MAX_RANK;
    return DUNNAGE_OK;
}

static dunnage_status take_arguments(traveller *t)
{
    const dunnage_model *model = t->walk.route->model;
    for (size_t i = 0; i < t->call->argument_count; i++) {
        if (t->call->arguments[i].given)
            DN_TRY(take_argument(t, &t->call->arguments[i]));
    }
    for (size_t i = 0; i < model->required_inputs; i++) {
        const dn_onnx_port *port = &model->inputs.items[i];
        DN_REQUIRE(!t->walk.route->values[port->value].used ||
                       dn_onnx_forms_exist(&t->walk.values->forms[port->value]),
                   "input '%s' is missing", port->name);
    }
    return DUNNAGE_OK;
}

static dunnage_status give_results(traveller *t)
{
    const dunnage_model *model = t->walk.route->model;
    const dn_journey_call *call = t->call;
    dunnage_tensor *tensor;
    for (size_t i = 0; i < call->output_count; i++) {
        const uint32_t value = model->outputs.items[call->outputs[i]].value;
        DN_TRY(dn_flow_make_fixed(&t->walk, value));
        DN_TRY(dn_onnx_values_tensor(t->walk.values, value, false, &tensor));
    }
    for (size_t i = 0; i < call->output_count; i++)
        call->results[i] = dunnage_tensor_retain(
            t->walk.values->forms[model->outputs.items[call->outputs[i]].value].traced);
    return DUNNAGE_OK;
}

static dunnage_status travel(traveller *t)
{
    /* Steps read their attributes, and constants, from the files. */
    DN_TRY(dn_onnx_check_files(t->walk.route->model));
    DN_TRY(take_arguments(t));
    while (!dn_flow_is_done(&t->walk)) {
        DN_TRY(download_operands(t));
        DN_TRY(begins_leg(t) ? take_leg(t) : take_step(t));
    }
    if (t->call->results)
        return give_results(t);
    return t->call->program ? DUNNAGE_OK : take_leg(t);
}

/* ---- Journeys ---- */

void dn_journey_free(dn_journey *journey)
{
    for (size_t at = 0; journey->places && at <= journey->route.model->code.steps.count; at++) {
        leg_place *place = journey->places[at];
        for (size_t i = 0; place && i < place->legs.count; i++)
            dn_leg_free(&place->legs.items[i]);
        free(place ? place->legs.items : NULL);
        free(place);
    }
    free(journey->places);
    dn_onnx_values_free(&journey->values);
    dn_route_free(&journey->route);
    free(journey->key.items);
    free(journey);
}

static dunnage_status make_key(const dn_journey_call *call, const bool *given, dn_onnx_key *key)
{
    const dunnage_model *model = call->runner->model;
    const bool ends_in_program = !call->results;
    key->count = 0;
    DN_TRY(dn_onnx_key_append(key, &ends_in_program, sizeof ends_in_program));
    DN_TRY(dn_onnx_key_append(key, given + model->required_inputs,
                              (model->inputs.count - model->required_inputs) * sizeof *given));
    return dn_onnx_key_append(key, call->outputs, call->output_count * sizeof *call->outputs);
}

static dunnage_status fill_journey(dn_journey *journey, const dn_journey_call *call,
                                   const bool *given)
{
    dunnage_runner *runner = call->runner;
    DN_TRY(make_key(call, given, &journey->key));
    DN_TRY(dn_route_init(&journey->route, runner->model, call->output_count, call->outputs, given));
    DN_TRY(dn_onnx_values_init(&journey->values, runner->model, NULL));
    journey->values.random = (dn_onnx_randomness){.seed = runner->seed, .runs = &runner->runs};
    journey->values.no_patterns = true; /* Only a graph drops the nodes inside one. */
    journey->places = calloc(runner->model->code.steps.count + 1, sizeof(leg_place *));
    return journey->places ? DUNNAGE_OK : DN_FAIL_MEMORY();
}

/* Makes the call's journey the runner's last. */
static dunnage_status choose_journey(const dn_journey_call *call, bool *given)
{
    dunnage_runner *runner = call->runner;
    for (size_t i = 0; i < call->argument_count; i++) {
        if (call->arguments[i].given)
            given[call->arguments[i].port - runner->model->inputs.items] = true;
    }
    DN_TRY(make_key(call, given, &runner->key));
    size_t index = 0;
    while (index < runner->journeys.count &&
           !dn_onnx_key_equal(&runner->journeys.items[index]->key, &runner->key))
        index++;

    if (index == runner->journeys.count) {
        DN_TRY(DN_ARRAY_RESERVE(&runner->journeys, index + 1));
        dn_journey *made = calloc(1, sizeof *made);
        if (!made)
            return DN_FAIL_MEMORY();
        const dunnage_status status = fill_journey(made, call, given);
        if (status) {
            dn_journey_free(made);
            return status;
        }
        runner->journeys.items[runner->journeys.count++] = made;
    }
    dn_journey **list = runner->journeys.items, *chosen = list[index];
    memmove(list + index, list + index + 1,
            (runner->journeys.count - 1 - index) * sizeof(dn_journey *));
    list[runner->journeys.count - 1] = chosen;
    return DUNNAGE_OK;
}

static void clear_values(dn_journey *journey)
{
    dn_onnx_values *values = &journey->values;
    for (uint32_t v = 0; v < values->model->values.count; v++) {
        if (!journey->route.values[v].fixed_depth && dn_onnx_forms_exist(&values->forms[v]))
            dn_onnx_values_forget(values, v);
    }
    dn_onnx_memo_free(&values->memo);
    values->memo = (dn_onnx_memo){0};
    dn_onnx_values_draw_anew(values);
}

static dunnage_status attempt(dn_journey_call *call)
{
    dunnage_runner *runner = call->runner;
    bool *given = calloc(runner->model->inputs.count + 1, sizeof *given);
    dunnage_status status = given ? choose_journey(call, given) : DN_FAIL_MEMORY();
    free(given);
    DN_TRY(status);

    dn_journey **list = runner->journeys.items, *journey = list[runner->journeys.count - 1];
    journey->values.queue = call->queue;
    journey->values.uploads_to = runner->thrift ? DUNNAGE_MEMORY_HOST : DUNNAGE_MEMORY_DEVICE;
    call->program = NULL;
    call->report = (dunnage_graph_report){
        .struct_size = sizeof call->report, .optimal = true, .relative_time = 1};
    traveller t = {call, journey,
                   .walk = {&journey->route, &journey->values, dn_route_next(&journey->route, 0),
                            .loop_limit = runner->loop_limit}};
    status = travel(&t);
    clear_values(journey);
    if (runner->journeys.count > runner->most_kept) {
        dn_journey_free(list[0]);
        memmove(list, list + 1, --runner->journeys.count * sizeof(dn_journey *));
    }
    dunnage_workspace_report workspace = {.struct_size = sizeof workspace};
    (void)dunnage_workspace_describe(runner->graph_options.workspace, &workspace);
    add_weights_to_report(&call->report, workspace.weights_bytes);
    return status;
}

dunnage_status dn_journey_run(dn_journey_call *call)
{
    DN_REQUIRE(dunnage_queue_device(call->queue) == call->runner->device,
               "the queue belongs to another device");
    dunnage_status status = attempt(call);
    for (int attempts = 0; dn_runner_retreat(call->runner, status, &attempts);)
        status = attempt(call);
    return status;
}
