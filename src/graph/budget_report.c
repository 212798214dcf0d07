#include "graph/budget_report.h"

#include "base/integer.h"
#include "base/sized.h"
#include "graph/graph.h"

#include <math.h>

const char *dunnage_rewrite_name(dunnage_rewrite rewrite)
{
    static const char *const names[] = {
        [DUNNAGE_REWRITE_TILE] = "tile",
        [DUNNAGE_REWRITE_STREAM] = "stream",
        [DUNNAGE_REWRITE_PARK] = "park",
        [DUNNAGE_REWRITE_RECOMPUTE] = "recompute",
        [DUNNAGE_REWRITE_STATISTICS] = "statistics",
    };
    return (size_t)rewrite < DN_COUNT_OF(names) ? names[rewrite] : NULL;
}

static uint64_t or_zero(uint64_t limit)
{
    return limit == DN_UNLIMITED ? 0 : limit;
}

/* An empty graph takes no time under any budget. */
static double ratio(double seconds, double whole_seconds)
{
    return whole_seconds > 0 || isinf(seconds) ? seconds / whole_seconds : 1;
}

/* Of the weights that it shares with its workspace's earlier programs, which fitting takes as free.
 */
static uint64_t held_bytes(const dn_layout *fitted)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < fitted->weights.count; i++) {
        const dn_value *value = &fitted->ir.values.items[fitted->weights.items[i].value];
        if (value->held && value->home == DN_HOME_DEVICE &&
            !dn_weight_is_repeat(&fitted->weights, i))
            bytes += dn_round_up(value->size, DN_STORAGE_ALIGNMENT);
    }
    return bytes;
}

static void describe_memory(const dn_blueprint *blueprint, dunnage_graph_report *report)
{
    const dn_layout *layout = blueprint->layout;
    const dn_budget *budget = &blueprint->budget;
    report->peak_bytes = dn_footprint(layout) + held_bytes(&blueprint->fitted);
    report->whole_peak_bytes = dn_footprint(&blueprint->whole);
    report->whole_arena_bytes = blueprint->whole.arena.bytes;
    report->fitted = layout != &blueprint->whole;
    report->fitted_to_free_memory =
        report->fitted && blueprint->by_driver && report->whole_peak_bytes > budget->memory_bytes;
    if (budget->memory_bytes != DN_UNLIMITED &&
        (!blueprint->by_driver || report->fitted_to_free_memory))
        report->memory_budget = budget->memory_bytes + budget->other_bytes;
    else
        report->memory_budget = or_zero(layout->ir.options.memory_budget);
    report->arena_budget = or_zero(budget->arena_bytes);

    report->streamed_bytes = dn_layout_streamed_bytes(layout);
    report->pinned_bytes = budget->cpu ? 0 : dn_layout_weights_bytes(layout, DN_HOME_HOST);
    report->pinned_limit = budget->cpu ? 0 : or_zero(budget->pinned_bytes);
    report->parked_bytes = dn_layout_parked_bytes(layout);
}

dunnage_status dn_budget_describe(dn_blueprint *blueprint, bool timed)
{
    dunnage_graph_report *report = &blueprint->report;
    describe_memory(blueprint, report);

    dn_prediction whole;
    DN_TRY(dn_fit_predict(&blueprint->whole.ir, &blueprint->budget, &whole));
    dn_prediction run = whole;
    if (report->fitted)
        DN_TRY(dn_fit_predict(&blueprint->layout->ir, &blueprint->budget, &run));
    report->crossing_bytes = run.crossing_bytes;
    report->flops = run.flops;
    report->extra_flops = fmax(run.flops - whole.flops, 0);
    report->relative_time = ratio(run.seconds, whole.seconds);
    report->predicted_seconds = timed ? run.seconds : 0;
    return DUNNAGE_OK;
}

/* ---- Other budgets ---- */

/* The blueprint's, with other limits as a user gives them. */
static dn_budget budget_of(const dn_blueprint *blueprint, uint64_t memory, uint64_t arena)
{
    dn_budget budget = blueprint->budget;
    budget.memory_bytes = memory ? dn_limit_less(memory, budget.other_bytes) : DN_UNLIMITED;
    budget.arena_bytes = arena ? arena : DN_UNLIMITED;
    return budget;
}

static dunnage_status find_least(dunnage_graph *graph, uint64_t *memory, uint64_t *arena)
{
    DN_TRY(dn_graph_seal(graph));
    const dn_blueprint *blueprint = graph->blueprint;
    const dn_budget budget = budget_of(blueprint, 0, 0);
    if (memory) {
        DN_TRY(dn_fit_least(&blueprint->whole.ir, &budget, DN_LIMIT_MEMORY, memory));
        *memory = dn_budget_in_all(&budget, *memory);
    }
    return arena ? dn_fit_least(&blueprint->whole.ir, &budget, DN_LIMIT_ARENA, arena) : DUNNAGE_OK;
}

dunnage_status dunnage_graph_find_least(dunnage_graph *graph, uint64_t *memory_budget,
                                        uint64_t *arena_budget)
{
    return dn_within("graph_find_least", find_least(graph, memory_budget, arena_budget));
}

/* The estimate finds no way for budgets close to the least, where only the planned arena can tell
 * whether one fits. */
static dunnage_status time_fitted(const dn_ir *whole, const dn_budget *budget, double *seconds)
{
    DN_TRY(dn_fit_estimate(whole, budget, seconds));
    if (isfinite(*seconds))
        return DUNNAGE_OK;
    const uint64_t limits[] = {
        [DN_LIMIT_MEMORY] = budget->memory_bytes, [DN_LIMIT_ARENA] = budget->arena_bytes};
    for (dn_limit limit = 0; limit < DN_COUNT_OF(limits); limit++) {
        uint64_t least = 0;
        if (limits[limit] != DN_UNLIMITED)
            DN_TRY(dn_fit_least(whole, budget, limit, &least));
        if (least > limits[limit])
            return DUNNAGE_OK;
    }

    dn_layout fitted;
    dn_prediction run = {.seconds = INFINITY};
    dunnage_status status = dn_fit(whole, budget, &fitted);
    if (!status)
        status = dn_fit_predict(&fitted.ir, budget, &run);
    dn_layout_free(&fitted);
    *seconds = run.seconds;
    return status;
}

static dunnage_status predict(dunnage_graph *graph, uint64_t memory, uint64_t arena,
                              dunnage_prediction *prediction)
{
    DN_TRY(dn_graph_seal(graph));
    const dn_blueprint *blueprint = graph->blueprint;
    const dn_budget budget = budget_of(blueprint, memory, arena);
    dn_prediction whole;
    DN_TRY(dn_fit_predict(&blueprint->whole.ir, &budget, &whole));
    double seconds = whole.seconds;
    if (blueprint->report.whole_peak_bytes > budget.memory_bytes ||
        blueprint->report.whole_arena_bytes > budget.arena_bytes)
        DN_TRY(time_fitted(&blueprint->whole.ir, &budget, &seconds));
    const dunnage_prediction known = {.relative_time = ratio(seconds, whole.seconds),
                                      .seconds = graph->timed ? seconds : 0};
    return DN_SIZED_WRITE(prediction, &known);
}

dunnage_status dunnage_graph_predict(dunnage_graph *graph, uint64_t memory_budget,
                                     uint64_t arena_budget, dunnage_prediction *prediction)
{
    return dn_within("graph_predict", predict(graph, memory_budget, arena_budget, prediction));
}
