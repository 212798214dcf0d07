/* The steps of If, Loop, Scan and SequenceMap. They only hand values on: see code.h. */
#include "base/integer.h"
#include "formats/onnx/flow/walk.h"
#include "formats/onnx/ops_sequence.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct control {
    dn_import node;
    const dn_flow_route *route;
    dn_onnx_values *values;
    const dn_flow_step *step;
    const dn_flow_link *links;
    dn_flow_loop loop;
    int64_t turn;
} control;

/* ---- Values ---- */

static int64_t get_number(control *c, uint32_t value, const char *name)
{
    const dn_ndarray *array = NULL;
    return dn_import_try(&c->node, dn_onnx_values_array(c->values, value, &array)) &&
                   DN_EXPECT(&c->node, array->count == 1 && !dn_dtype_is_float(array->dtype),
                             "%s is %s %s; expected one integer or bool", name,
                             dunnage_dtype_name(array->dtype),
                             dn_shape_text(array->rank, array->shape).text)
               ? dn_ndarray_integer(array, 0)
               : 0;
}

static void set_item(control *c, uint32_t value, dn_item item)
{
    if (!c->node.status)
        dn_onnx_values_set(c->values, value, item);
}

static void set_number(control *c, uint32_t value, dunnage_dtype dtype, int64_t number)
{
    dn_ndarray *array = value == DN_NO_NAME ? NULL : dn_import_array(&c->node, dtype, 0, NULL);
    if (!array)
        return;
    dn_ndarray_set_scalar(array, 0, dunnage_integer(number));
    set_item(c, value, (dn_item){DN_VIEW(&c->node, dn_immediate_tensor_create, array), true});
}

/* A tensor stays where it is. A constant or an input goes where it is needed. */
static dn_item item_of(control *c, uint32_t value)
{
    const dn_onnx_forms *forms = &c->values->forms[value];
    dn_item item = {.on_host = (forms->on_host && !forms->traced) ||
                               (c->route->values[value].on_host && dn_onnx_forms_on_host(forms))};
    dn_import_try(&c->node, dn_onnx_values_tensor(c->values, value, item.on_host, &item.tensor));
    return item;
}

/* ---- Slices ---- */

/* An entry of a list that has one for each slice, or for each gathered output; else 0. */
static int64_t listed(control *c, const char *name, uint32_t index, uint32_t count)
{
    const dn_integers list = dn_import_integers(&c->node, name, DN_NO_INPUT);
    return list.count && DN_EXPECT(&c->node, (uint32_t)list.count == count,
                                   "%s has %d entries; expected %" PRIu32, name, list.count, count)
               ? list.items[index]
               : 0;
}

/* What a Scan runs over. */
typedef struct scanned {
    dn_item item;
    int axis;
    int64_t length, batch;
} scanned;

static scanned scanned_input(control *c, uint32_t index)
{
    assert(c->loop.inputs);
    scanned x = {.item = item_of(c, c->loop.inputs[c->loop.carried + index])};
    const dn_import_type type = dn_import_type_of(x.item.tensor);
    const int64_t axis = c->loop.batched ? 1 : listed(c, "scan_input_axes", index, c->loop.sliced);
    x.axis = dn_import_axis(&c->node, axis, type.rank);
    x.length = type.shape[x.axis];
    x.batch = c->loop.batched ? type.shape[0] : 1;
    (void)DN_EXPECT(&c->node, !c->loop.batched || x.length, "its sequences are empty");
    return x;
}

static int64_t count_trips(control *c)
{
    assert(c->loop.inputs);
    if (c->node.source->op->kind == DN_OP_SCAN) {
        const scanned first = scanned_input(c, 0);
        for (uint32_t i = 1; c->turn == 0 && i < c->loop.sliced; i++) {
            const scanned other = scanned_input(c, i);
            (void)DN_EXPECT(&c->node, other.length == first.length,
                            "its inputs have the lengths %" PRId64 " and %" PRId64, first.length,
                            other.length);
        }
        return first.batch * first.length;
    }
    if (c->node.source->op->kind == DN_OP_MAP) {
        const dn_sequence first = c->values->forms[c->loop.inputs[0]].sequence;
        (void)DN_EXPECT(&c->node, first.list, "input 0 is not a sequence");
        return (int64_t)first.count;
    }
    if (!get_number(c, c->loop.condition, "the condition"))
        return 0;
    return c->loop.trips == DN_NO_NAME ? INT64_MAX : get_number(c, c->loop.trips, "the trip count");
}

static void pass_element(control *c, const dn_flow_link *link)
{
    const dn_sequence sequence = c->values->forms[link->from].sequence;
    const size_t count = c->values->forms[c->loop.inputs[0]].sequence.count;
    if (!sequence.list)
        set_item(c, link->to, item_of(c, link->from));
    else if (DN_EXPECT(&c->node, sequence.count == count,
                       "its sequences have the lengths %zu and %zu", count, sequence.count))
        set_item(c, link->to, dn_sequence_at(sequence, (size_t)c->turn));
}

static dn_item select_part(control *c, dn_item item, int axis, int64_t index)
{
    return (dn_item){DN_VIEW(&c->node, dunnage_tensor_select, item.tensor, axis, index),
                     item.on_host};
}

/* A batched Scan takes its sequences one after another, and begins each with its own states. */
static void pass_slice(control *c, const dn_flow_link *link)
{
    const uint32_t states = c->loop.batched ? c->loop.carried : 0;
    const uint32_t index = link->index < states ? 0 : link->index - states;
    const scanned x = scanned_input(c, index);
    const char *directions = c->loop.batched ? "directions" : "scan_input_directions";
    const bool reversed = listed(c, directions, index, c->loop.sliced);
    if (c->node.status)
        return;
    const int64_t sample = c->turn / x.length, place = c->turn % x.length;
    if (link->index >= states) {
        const dn_item slice =
            select_part(c, x.item, x.axis, reversed ? x.length - 1 - place : place);
        set_item(c, link->to, c->loop.batched ? select_part(c, slice, 0, sample) : slice);
    } else if (place == 0) {
        set_item(c, link->to, select_part(c, item_of(c, link->from), 0, sample));
    }
}

/* ---- Gathering ---- */

static void pass_appended(control *c, const dn_flow_link *link)
{
    if (c->loop.batched && link->index < c->loop.carried) {
        const int64_t length = scanned_input(c, 0).length;
        if (c->node.status || c->turn % length != length - 1)
            return;
    }
    const dn_item item = item_of(c, link->from);
    if (!c->node.status)
        dn_import_try(&c->node, dn_sequence_append(&c->values->forms[link->to].sequence, item));
}

/* After no turn only the file can tell the type. An extent that it leaves open is 0. */
static dn_item stack_nothing(control *c, uint32_t value, int64_t axis)
{
    dn_onnx_type type;
    dn_import_try(&c->node, dn_onnx_type_read(c->values->model->values.items[value].type, &type));
    const int rank = DN_MAX(type.rank, 0) + 1, place = dn_import_axis(&c->node, axis, rank);
    int64_t shape[DN_MAX_RANK + 1];
    for (int i = 0; i < rank; i++)
        shape[i] = i == place ? 0 : DN_MAX(type.shape[i - (i > place)], 0);
    const dn_ndarray *array =
        dn_import_array(&c->node, type.dtype ? type.dtype : DUNNAGE_FLOAT32, rank, shape);
    return (dn_item){DN_VIEW(&c->node, dn_immediate_tensor_create, array), true};
}

static dn_item split_batch(control *c, dn_item item)
{
    const scanned x = scanned_input(c, 0);
    const dn_import_type type = dn_import_type_of(item.tensor);
    int64_t shape[DN_MAX_RANK + 1] = {x.batch, x.length};
    for (int axis = 1; axis < type.rank; axis++)
        shape[axis + 1] = type.shape[axis];
    return (dn_item){DN_VIEW(&c->node, dunnage_tensor_reshape, item.tensor, type.rank + 1, shape),
                     item.on_host};
}

static void pass_stacked(control *c, const dn_flow_link *link)
{
    const bool chooses = c->node.source->op->kind == DN_OP_SCAN && !c->loop.batched;
    const uint32_t count = c->loop.gathered;
    const int64_t axis = chooses ? listed(c, "scan_output_axes", link->index, count) : 0;
    const dn_sequence parts = c->values->forms[link->to].sequence;
    dn_item item = parts.count ? dn_import_join(&c->node, parts, axis, true, true)
                               : stack_nothing(c, link->from, axis);
    if (chooses && listed(c, "scan_output_directions", link->index, count)) {
        const int along = dn_import_axis(&c->node, axis, dn_import_type_of(item.tensor).rank);
        item.tensor =
            DN_VIEW(&c->node, dunnage_tensor_slice, item.tensor, along, -1, INT64_MIN, -1);
    }
    const bool split = c->loop.batched && link->index >= c->loop.carried;
    set_item(c, link->to, split ? split_batch(c, item) : item);
}

/* ---- Steps ---- */

static bool takes(const control *c, const dn_flow_link *link, dn_flow_passing passing)
{
    return link->passing == passing && c->route->values[link->to].used;
}

static void pass_each(control *c, dn_flow_passing passing,
                      void (*pass)(control *c, const dn_flow_link *link))
{
    for (uint32_t i = 0; !c->node.status && i < c->step->link_count; i++) {
        if (takes(c, &c->links[i], passing))
            pass(c, &c->links[i]);
    }
}

/* A body may give its inputs back in another order, so all are taken before any is replaced. */
static void pass_copies(control *c)
{
    dn_onnx_forms *taken = calloc(c->step->link_count + 1, sizeof *taken);
    if (!taken) {
        dn_import_try(&c->node, DN_FAIL_MEMORY());
        return;
    }
    for (uint32_t i = 0; i < c->step->link_count; i++) {
        if (!takes(c, &c->links[i], DN_PASS_COPY))
            continue;
        const dn_onnx_forms *forms = &c->values->forms[c->links[i].from];
        if (!dn_onnx_forms_hold_no_tensor(forms))
            (void)item_of(c, c->links[i].from);
        taken[i] = dn_onnx_forms_share(forms);
    }
    for (uint32_t i = 0; i < c->step->link_count; i++) {
        if (!takes(c, &c->links[i], DN_PASS_COPY))
            continue;
        dn_onnx_values_forget(c->values, c->links[i].to);
        c->values->forms[c->links[i].to] = taken[i];
    }
    free(taken);
}

static void enter(control *c)
{
    pass_copies(c);
    set_number(c, c->loop.turn, DUNNAGE_INT64, 0);
    if (c->loop.first_condition == DN_NO_NAME)
        set_number(c, c->loop.condition, DUNNAGE_BOOL, 1);
    for (uint32_t i = c->loop.batched ? 0 : c->loop.carried; i < c->node.source->output_count;
         i++) {
        const uint32_t output = c->loop.outputs[i];
        if (output == DN_NO_NAME)
            continue;
        dn_onnx_values_forget(c->values, output);
        dn_import_try(&c->node, dn_sequence_create(&c->values->forms[output].sequence));
    }
}

static bool begin_turn(control *c, dn_flow_walk *walk)
{
    if (c->turn >= count_trips(c) || c->node.status ||
        !dn_import_try(&c->node, dn_flow_count_turns(walk, 1)))
        return false;
    if (c->values->graph) {
        const uint64_t steps = c->step->jump - walk->at;
        if (steps > walk->steps_left)
            return dn_import_try(&c->node, DN_FAIL(DUNNAGE_UNSUPPORTED,
                                                   "it is too long to unroll into one program"));
        walk->steps_left -= steps;
    }
    set_number(c, c->loop.counter, DUNNAGE_INT64, c->turn);
    pass_each(c, DN_PASS_SLICE, c->node.source->op->kind == DN_OP_MAP ? pass_element : pass_slice);

    /* One program is to serve all turns. The condition is true in each. */
    for (uint32_t i = 0; i < c->loop.carried + c->loop.sliced; i++)
        c->values->forms[c->loop.parameters[i]].changes = true;
    if (c->loop.counter != DN_NO_NAME) {
        c->values->forms[c->loop.counter].changes = true;
        c->values->forms[c->loop.condition].changes = false;
    }
    return true;
}

static void find_loop(control *c)
{
    c->loop = dn_flow_loop_of(c->values->model, c->step->node);
    if (c->step->kind != DN_FLOW_ENTER)
        c->turn = get_number(c, c->loop.turn, "the turn");
}

/* True if the step jumps. */
static bool take(control *c, dn_flow_walk *walk)
{
    switch (c->step->kind) {
    case DN_FLOW_BRANCH:
        return !get_number(c, dn_onnx_input(c->values->model, c->node.source, 0), "the condition");
    case DN_FLOW_JOIN:
        pass_copies(c);
        return true;
    case DN_FLOW_ENTER:
        find_loop(c);
        enter(c);
        return false;
    case DN_FLOW_TEST:
        find_loop(c);
        return !begin_turn(c, walk);
    case DN_FLOW_REPEAT:
        find_loop(c);
        pass_each(c, DN_PASS_APPEND, pass_appended);
        pass_copies(c);
        set_number(c, c->loop.turn, DUNNAGE_INT64, c->turn + 1);
        dn_onnx_values_draw_anew(c->values);
        return true;
    case DN_FLOW_LEAVE:
        find_loop(c);
        pass_copies(c);
        pass_each(c, DN_PASS_STACK, pass_stacked);
        return false;
    case DN_FLOW_NODE:
        break;
    }
    return false;
}

static void begin(control *c, const dn_flow_walk *walk, dn_onnx_node *source, char *message)
{
    const dunnage_model *model = walk->route->model;
    const dn_flow_step *step = dn_flow_next_step(walk);
    *source = model->nodes.items[step->node];
    source->on_host = false;
    *c = (control){dn_import_begin(walk->values, source, message), walk->route, walk->values, step,
                   .links = step->link_count ? &model->code.links.items[step->first_link] : NULL};
}

dunnage_status dn_flow_control(dn_flow_walk *walk)
{
    char message[DN_IMPORT_MESSAGE_BYTES];
    dn_onnx_node source;
    control c;
    begin(&c, walk, &source, message);
    const bool jumps = take(&c, walk);
    DN_TRY(dn_import_end(&c.node));
    walk->at = jumps ? c.step->jump : walk->at + 1;
    return DUNNAGE_OK;
}

int64_t dn_flow_turns_left(const dn_flow_walk *walk)
{
    char message[DN_IMPORT_MESSAGE_BYTES];
    dn_onnx_node source;
    control c;
    begin(&c, walk, &source, message);
    find_loop(&c);
    const int64_t trips = count_trips(&c);
    if (dn_import_end(&c.node) || trips <= c.turn)
        return 0;
    /* Exporters write a `while` with the largest count that they can. */
    return trips >= INT32_MAX ? INT64_MAX : trips - c.turn;
}
