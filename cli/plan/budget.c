/* A model's least budgets, and the time that is predicted between those and the whole. */
#include "plan.h"

#include <math.h>

/* Spaced by equal ratios, since the time changes most near the least. */
static dunnage_status trace_curve(const plan_request *request, dunnage_graph *graph,
                                  plan_budgets *budgets, const dunnage_graph_report *plan)
{
    const bool arena = budgets->of_arena = request->graph.arena_budget && !request->memory_budget;
    const uint64_t least = arena ? budgets->least_arena : budgets->least_memory;
    const uint64_t whole = arena ? plan->whole_arena_bytes : plan->whole_peak_bytes;
    for (int i = 0; i < PLAN_CURVE_POINTS && 0 < least && least < whole; i++) {
        const double ratio = pow((double)whole / (double)least, i / (PLAN_CURVE_POINTS - 1.0));
        const uint64_t bytes =
            i == PLAN_CURVE_POINTS - 1 ? whole : (uint64_t)((double)least * ratio);
        plan_point *point = &budgets->curve[budgets->point_count];
        *point = (plan_point){bytes, {.struct_size = sizeof point->time}};
        const dunnage_status status =
            dunnage_graph_predict(graph, arena ? 0 : bytes, arena ? bytes : 0, &point->time);
        if (status)
            return status;
        budgets->point_count += isfinite(point->time.relative_time) != 0;
    }
    return DUNNAGE_OK;
}

int plan_find_budgets(const plan_request *request, dunnage_graph *graph, plan_result *result)
{
    plan_budgets *budgets = &result->budgets;
    if (dunnage_graph_find_least(graph, &budgets->least_memory, &budgets->least_arena) ||
        (request->html && trace_curve(request, graph, budgets, &result->graph)))
        return cli_fail_library();
    return CLI_SUCCESS;
}

json_t *plan_budgets_json(const plan_result *result)
{
    json_t *object = cli_budget_json(&result->graph);
    json_object_update_new(
        object, json_pack("{sI sI sI}", "arena_bytes", (json_int_t)result->graph.arena_bytes,
                          "least_budget_bytes", (json_int_t)result->budgets.least_memory,
                          "least_arena_bytes", (json_int_t)result->budgets.least_arena));
    return object;
}
