#include "runtime/trace/trace.h"

#include "base/sized.h"
#include "runtime/scheduler/scheduler.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_COMMANDS = 1000000, MOST_NODES = 4 * MOST_COMMANDS };

static dunnage_status add_hazards(dunnage_trace *trace, size_t node, const dn_accesses *accesses)
{
    dn_hazards *hazards = &trace->hazards;
    DN_TRY(dn_hazards_find(hazards, accesses->count, accesses->items));
    dn_hazards_record(hazards, node, accesses->count, accesses->items);
    for (size_t i = 0; i < hazards->conflicts.count; i++) {
        const dn_conflict *conflict = &hazards->conflicts.items[i];
        DN_TRY(DN_ARRAY_PUSH(&trace->edges, (dn_trace_edge){(size_t)conflict->owner, node, true,
                                                            conflict->hazard, conflict->range}));
    }
    return DN_ARRAY_PUSH(&trace->commands, node);
}

static size_t add_node(dunnage_trace *trace, uint64_t queue, int lane)
{
    if (trace->commands.count == MOST_COMMANDS || trace->nodes.count == MOST_NODES)
        return DN_NOT_TRACED;
    if (DN_ARRAY_PUSH(&trace->nodes, (dn_trace_node){.queue = queue, .lane = lane}))
        trace->out_of_memory = true;
    return trace->out_of_memory ? DN_NOT_TRACED : trace->nodes.count - 1;
}

size_t dn_trace_add(dunnage_trace *trace, const char *label, uint64_t queue, int lane,
                    const dn_accesses *accesses)
{
    const size_t node = add_node(trace, queue, lane);
    if (node == DN_NOT_TRACED)
        return node;
    trace->nodes.items[node].label = strdup(label);
    if (!trace->nodes.items[node].label || add_hazards(trace, node, accesses))
        trace->out_of_memory = true;
    return node;
}

size_t dn_trace_add_join(dunnage_trace *trace)
{
    return add_node(trace, 0, DN_TRACE_JOIN);
}

void dn_trace_add_order(dunnage_trace *trace, size_t from, size_t to)
{
    if (from != DN_NOT_TRACED && to != DN_NOT_TRACED &&
        DN_ARRAY_PUSH(&trace->edges, (dn_trace_edge){.from = from, .to = to}))
        trace->out_of_memory = true;
}

void dn_trace_set_times(dunnage_trace *trace, size_t node, dn_times times)
{
    if (node != DN_NOT_TRACED)
        trace->nodes.items[node].times = times;
}

const char *dn_trace_lane_name(int lane)
{
    static const char *const names[] = {"compute", "upload", "download", "host"};
    return names[lane];
}

dunnage_status dunnage_trace_begin(dunnage_device *device)
{
    DN_REQUIRE(device, "trace_begin: device is NULL");
    dunnage_trace *trace = calloc(1, sizeof *trace), *previous;
    if (!trace)
        return DN_FAIL_MEMORY();
    DN_TRY(dn_scheduler_swap_trace(device->scheduler, trace, &previous));
    if (previous)
        dunnage_trace_release(trace);
    DN_REQUIRE(!previous, "trace_begin: the device is already being traced");
    return DUNNAGE_OK;
}

dunnage_status dunnage_trace_end(dunnage_device *device, dunnage_trace **trace)
{
    DN_REQUIRE(device, "trace_end: device is NULL");
    dunnage_trace *ended;
    dunnage_status status = dn_scheduler_swap_trace(device->scheduler, NULL, &ended);
    DN_REQUIRE(ended, "trace_end: the device is not being traced");
    dn_hazards_destroy(&ended->hazards);
    if (!status && ended->out_of_memory)
        status = DN_FAIL_MEMORY();
    if (status || !trace)
        dunnage_trace_release(ended);
    else
        *trace = ended;
    return dn_within("trace_end", status);
}

void dunnage_trace_release(dunnage_trace *trace)
{
    if (!trace)
        return;
    for (size_t i = 0; i < trace->nodes.count; i++)
        free(trace->nodes.items[i].label);
    free(trace->nodes.items);
    free(trace->edges.items);
    free(trace->commands.items);
    dn_hazards_destroy(&trace->hazards);
    free(trace);
}

size_t dunnage_trace_command_count(const dunnage_trace *trace)
{
    return trace ? trace->commands.count : 0;
}

dunnage_status dunnage_trace_describe_command(const dunnage_trace *trace, size_t index,
                                              dunnage_trace_command *command)
{
    DN_REQUIRE(trace, "trace_describe_command: trace is NULL");
    if (index >= trace->commands.count)
        return DN_FAIL(DUNNAGE_OUT_OF_RANGE,
                       "trace_describe_command: index is %zu; there are %zu commands", index,
                       trace->commands.count);
    const dn_trace_node *node = &trace->nodes.items[trace->commands.items[index]];
    const dunnage_trace_command known = {.label = node->label,
                                         .lane = dn_trace_lane_name(node->lane),
                                         .start = node->times.start,
                                         .end = node->times.end};
    return dn_within("trace_describe_command", DN_SIZED_WRITE(command, &known));
}
