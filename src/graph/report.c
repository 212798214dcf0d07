/* Planning a graph, and what can be asked about the plan. */
#include "graph/budget_report.h"
#include "graph/graph.h"
#include "graph/workspace.h"

#include "base/sized.h"

#include <string.h>

dunnage_status dn_graph_seal(dunnage_graph *graph)
{
    DN_REQUIRE(graph, "graph is NULL");
    if (graph->blueprint)
        return DUNNAGE_OK;
    DN_REQUIRE(graph->tracer.ir.device, "planning the graph has failed before");
    dn_ir *ir = &graph->tracer.ir;
    ir->later_shape = ir->options.varying && graph->workspace && graph->workspace->programs.count;
    dn_blueprint *blueprint;
    DN_TRY(dn_blueprint_create(ir, graph->workspace, &graph->speeds, &blueprint));
    const dunnage_status status = dn_budget_describe(blueprint, graph->timed);
    if (status)
        dn_blueprint_release(blueprint);
    else
        graph->blueprint = blueprint;
    return status;
}

dunnage_status dunnage_graph_plan(dunnage_graph *graph, dunnage_graph_report *report)
{
    DN_TRY(dn_within("graph_plan", dn_graph_seal(graph)));
    return dn_within("graph_plan", DN_SIZED_WRITE(report, &graph->blueprint->report));
}

static dunnage_status describe_pass(dunnage_graph *graph, dunnage_pass pass,
                                    dunnage_graph_saving *saving)
{
    DN_REQUIRE(dunnage_pass_name(pass), "pass is %d; expected a dunnage_pass", (int)pass);
    DN_TRY(dn_graph_seal(graph));
    return DN_SIZED_WRITE(saving, &graph->blueprint->savings[pass]);
}

dunnage_status dunnage_graph_describe_pass(dunnage_graph *graph, dunnage_pass pass,
                                           dunnage_graph_saving *saving)
{
    return dn_within("graph_describe_pass", describe_pass(graph, pass, saving));
}

static dunnage_status list_buffers(dunnage_graph *graph, dunnage_graph_buffer *buffers,
                                   size_t capacity, size_t *count)
{
    DN_REQUIRE(count, "count is NULL");
    DN_REQUIRE(buffers || capacity == 0, "buffers is NULL; expected room for %zu", capacity);
    DN_TRY(dn_graph_seal(graph));

    const dn_arena *arena = &graph->blueprint->layout->arena;
    for (size_t i = 0; i < capacity && i < arena->lifetimes.buffers.count; i++) {
        const dunnage_plan_buffer *planned = &arena->lifetimes.buffers.items[i];
        const dunnage_graph_buffer buffer = {
            .label = dn_ir_label(&graph->blueprint->layout->ir, arena->lifetimes.labels[i]),
            .lower = planned->lower,
            .upper = planned->upper,
            .size = planned->size,
            .offset = arena->offsets[i]};
        void *slot = (char *)buffers + i * buffers->struct_size;
        memmove(slot, &buffers->struct_size, sizeof buffers->struct_size);
        DN_TRY(DN_SIZED_WRITE(slot, &buffer));
    }
    *count = arena->lifetimes.buffers.count;
    return DUNNAGE_OK;
}

dunnage_status dunnage_graph_list_buffers(dunnage_graph *graph, size_t capacity,
                                          dunnage_graph_buffer *buffers, size_t *count)
{
    return dn_within("graph_list_buffers", list_buffers(graph, buffers, capacity, count));
}
