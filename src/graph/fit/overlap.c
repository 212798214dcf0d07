/* A crossing runs beside the kernels only if its memory is not theirs, since commands are ordered
 * by address. So a fetch moves up the list, and a store holds on to its source, past kernels that
 * take about as long as it does. */
#include "graph/fit/chains.h"

#include "graph/fit/cost.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FARTHEST = 256 };

/* Speeds are rough, so a crossing gets this many times as long as it should need. */
#define MARGIN 2.0

typedef struct overlapper {
    dn_ir *ir;
    const dn_budget *budget;
    uint64_t room;
    dn_lifetimes lifetimes; /* Its loads follow the nodes as they move. */
    double *seconds;        /* For each node of the run; 0 for a crossing. */
    double *leads;          /* How long before its place in the list each fetch should start. */
} overlapper;

static double crossing_seconds(const overlapper *o, const dn_node *node)
{
    const double bytes = (double)node->terms->written_bytes;
    return dn_cost_crossing(o->budget, bytes, bytes);
}

static double time_to_give(const overlapper *o, const dn_node *node)
{
    return MARGIN * (crossing_seconds(o, node) + 2 * dn_cost_handover(o->budget));
}

/* Weights cross one after another, so each must also make way for those that the kernels after it
 * would not hide. The bus then works ahead during kernels that need no weights, such as attention.
 */
static void find_leads(overlapper *o, const dn_node *nodes, int64_t count)
{
    double backlog = 0;
    for (int64_t t = count; t-- > 0; backlog = fmax(backlog - o->seconds[t], 0)) {
        if (!dn_node_is_fetch(o->ir, &nodes[t]))
            continue;
        o->leads[t] = time_to_give(o, &nodes[t]);
        if (o->ir->values.items[nodes[t].terms->values[1]].constant) {
            o->leads[t] += backlog;
            backlog += crossing_seconds(o, &nodes[t]);
        }
    }
}

static bool touches(const dn_node *node, uint32_t value, bool only_writes)
{
    for (dn_use_cursor use = {0}; dn_node_next(node, &use);) {
        if (use.value == value && (use.writes || !only_writes))
            return true;
    }
    return false;
}

static void hold_source(overlapper *o, dn_node *nodes, int64_t time)
{
    const uint32_t buffer = o->lifetimes.buffer_of[nodes[time].terms->values[1]];
    if (buffer == DN_NONE)
        return;
    dunnage_plan_buffer *source = &o->lifetimes.buffers.items[buffer];
    const int64_t end = DN_MIN(time + FARTHEST, o->lifetimes.end);
    double left = time_to_give(o, &nodes[time]);
    for (int64_t t = time + 1; left > 0 && t < end; left -= o->seconds[t++]) {
        if (t == source->upper) {
            if (o->lifetimes.loads[t] + source->size > o->room)
                return;
            o->lifetimes.loads[source->upper++] += source->size;
        }
        nodes[time].lingers++;
    }
}

/* Fetches keep their order, which is that of their use. Returns where this one ends up. */
static int64_t start_early(overlapper *o, dn_node *nodes, int64_t time, int64_t earliest)
{
    const dn_node fetch = nodes[time];
    const uint32_t result = dn_node_result(&fetch), source = fetch.terms->values[1];
    const uint64_t size = o->ir->values.items[result].size;
    uint64_t *loads = o->lifetimes.loads;
    int64_t t = time;
    for (double left = o->leads[time]; left > 0 && t > DN_MAX(earliest, time - FARTHEST);
         left -= o->seconds[t--]) {
        if (loads[t - 1] + size > o->room || touches(&nodes[t - 1], source, true) ||
            touches(&nodes[t - 1], result, false))
            break;
        nodes[t] = nodes[t - 1];
        o->seconds[t] = o->seconds[t - 1];
        loads[t] = loads[t - 1] += size;
    }
    nodes[t] = fetch;
    o->seconds[t] = 0;
    return t;
}

static dunnage_status run(overlapper *o)
{
    dn_node *nodes = o->ir->nodes.items + o->ir->load_count;
    const int64_t count = (int64_t)(o->ir->nodes.count - o->ir->load_count);
    for (int64_t t = 0; t < count; t++) {
        if (!dn_node_is_fetch(o->ir, &nodes[t]) && !dn_node_is_store(o->ir, &nodes[t]))
            o->seconds[t] = dn_cost_node(o->budget, &nodes[t]);
    }
    find_leads(o, nodes, count);
    DN_TRY(dn_lifetimes_find(o->ir, &o->lifetimes));
    for (int64_t t = 0, earliest = 0; t < count; t++) {
        if (dn_node_is_fetch(o->ir, &nodes[t]))
            earliest = start_early(o, nodes, t, earliest) + 1;
    }
    dn_lifetimes_free(&o->lifetimes);
    DN_TRY(dn_lifetimes_find(o->ir, &o->lifetimes));
    for (int64_t t = 0; t < count; t++) {
        if (dn_node_is_store(o->ir, &nodes[t]))
            hold_source(o, nodes, t);
    }
    return DUNNAGE_OK;
}

dunnage_status dn_overlap_crossings(dn_ir *ir, const dn_budget *budget, uint64_t room)
{
    overlapper o = {ir, budget, room, .seconds = DN_TABLE(double, ir->nodes.count),
                    .leads = DN_TABLE(double, ir->nodes.count)};
    const dunnage_status status = o.seconds && o.leads ? run(&o) : DN_FAIL_MEMORY();
    dn_lifetimes_free(&o.lifetimes);
    free(o.seconds);
    free(o.leads);
    return status;
}
