/* The search goes by estimates, and the arena that is planned has the last word. Where that comes
 * out too large, the search is given less and runs again. The smallest way is written out in the
 * same manner, so the least budget is that of a real plan, on which any larger budget can fall
 * back. */
#include "graph/fit/policies.h"

#include "graph/fit/cost.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_ATTEMPTS = 8 };

/* The search for the least budget goes on until one smaller by the first part fails. So a budget
 * that would still work with the second part off is well above the least. */
enum { NEAR_DIVISOR = 8, FAR_DIVISOR = 3 };

#define MISJUDGED_RATIO 1.25

/* Tiles' lives are short and regular, so the planner's first tries are nearly its best. */
enum { BASE_EFFORT = 5000000, EFFORT_PER_BUFFER = 2000 };

/* Crossings that overlap leave this part of the arena for the gaps between buffers. */
enum { GAP_DIVISOR = 16 };

/* A run that is stalled for less than this part of its time has little to gain. */
enum { STALL_DIVISOR = 16 };

static uint64_t usage_of(const dn_layout *layout, dn_limit limit)
{
    return limit == DN_LIMIT_MEMORY ? dn_footprint(layout) : layout->arena.bytes;
}

static uint64_t allowance_of(const dn_budget *budget, dn_limit limit)
{
    return limit == DN_LIMIT_MEMORY ? budget->memory_bytes : budget->arena_bytes;
}

static uint64_t excess_of(const dn_layout *layout, const dn_budget *budget, dn_limit limit)
{
    return usage_of(layout, limit) - DN_MIN(usage_of(layout, limit), allowance_of(budget, limit));
}

static bool keeps_to(const dn_layout *layout, const dn_budget *budget)
{
    return !excess_of(layout, budget, DN_LIMIT_MEMORY) &&
           !excess_of(layout, budget, DN_LIMIT_ARENA);
}

static void swap(dn_layout *a, dn_layout *b)
{
    const dn_layout first = *a;
    *a = *b;
    *b = first;
}

/* Writes a way out and plans it, in place of what `layout` held. With `room`, crossings overlap.
 * It leaves `layout` zeroed if a tile that was not foreseen exceeds the largest block. */
static dunnage_status lay_out(dn_fitter *f, const dn_fit_way *way, uint64_t target, uint64_t room,
                              dn_layout *layout)
{
    dn_homes *homes = &way->variant->homes;
    dn_ir *ir = &layout->ir;
    dn_layout_free(layout);
    dn_homes_choose(homes, way->policy);
    DN_TRY(dn_ir_derive(way->variant->survey.ir, ir));
    DN_TRY(dn_chains_write(homes, &way->chains, ir));
    if (room && !f->budget.unified)
        DN_TRY(dn_overlap_crossings(ir, &f->budget, room));
    if (!ir->options.effort)
        ir->options.effort = BASE_EFFORT + EFFORT_PER_BUFFER * (uint64_t)ir->values.count;
    layout->arena_target = target;
    layout->sketch = true;
    const dunnage_status status = dn_layout_plan(layout);
    if (status != DUNNAGE_UNSUPPORTED)
        return status;
    dn_layout_free(layout);
    return DUNNAGE_OK;
}

/* ---- The fastest ---- */

/* A large excess comes from a tile that was not foreseen, which care may cure at no cost. */
static void tighten(uint64_t *allowance, uint64_t excess, uint64_t step)
{
    if (excess)
        *allowance -= DN_MIN(*allowance, DN_MAX(DN_MIN(excess, 2 * step), step));
}

/* Searches within `aim`, and with the homes of `way` if it is one. Leaves `fitted` zeroed if
 * nothing that it finds keeps to the budget. */
static dunnage_status lay_out_fastest(dn_fitter *f, const dn_budget *aim, const dn_budget *budget,
                                      dn_fit_way *way, dn_layout *fitted)
{
    uint64_t room = 0;
    f->budget = *aim;
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        f->careful = attempt > 0;
        DN_TRY(way->variant ? dn_fitter_find_again(f, way) : dn_fitter_find_fastest(f, way));
        if (!way->variant)
            break;
        dn_homes *homes = &way->variant->homes;
        dn_homes_choose(homes, way->policy);
        const uint64_t given = homes->room;
        room = DN_MAX(room, given);
        DN_TRY(lay_out(f, way, given, given - given / GAP_DIVISOR, fitted));
        if (!fitted->ir.device && f->careful)
            break;
        if (!fitted->ir.device)
            continue;
        if (keeps_to(fitted, budget))
            return DUNNAGE_OK;
        const uint64_t step = room >> (attempt < MOST_ATTEMPTS / 2 ? 5 : 4);
        tighten(&f->budget.memory_bytes, excess_of(fitted, budget, DN_LIMIT_MEMORY), step);
        tighten(&f->budget.arena_bytes, excess_of(fitted, budget, DN_LIMIT_ARENA), step);
    }
    dn_layout_free(fitted);
    return DUNNAGE_OK;
}

static dn_budget reduce(dn_budget budget, uint64_t divisor)
{
    for (dn_limit limit = DN_LIMIT_MEMORY; limit <= DN_LIMIT_ARENA; limit++) {
        uint64_t *bytes = dn_budget_limit(&budget, limit);
        *bytes -= *bytes == DN_UNLIMITED ? 0 : *bytes / divisor;
    }
    return budget;
}

/* Looks briefly for any plan well below the budget, and else leaves `layout` zeroed. One shows that
 * the budget is above the least, which takes longer to find. */
static dunnage_status lay_out_far_below(dn_fitter *f, const dn_budget *budget, dn_fit_way *way,
                                        dn_layout *layout)
{
    const dn_budget lower = reduce(*budget, FAR_DIVISOR + 1);
    f->budget = reduce(*budget, FAR_DIVISOR);
    f->careful = true;
    DN_TRY(dn_fitter_find_any(f, way));
    if (!way->variant)
        return DUNNAGE_OK;
    dn_homes_choose(&way->variant->homes, way->policy);
    const uint64_t room = way->variant->homes.room;
    DN_TRY(lay_out(f, way, room + room / NEAR_DIVISOR, 0, layout));
    if (layout->ir.device && !keeps_to(layout, &lower))
        dn_layout_free(layout);
    return DUNNAGE_OK;
}

/* ---- The least ---- */

/* Leaves the smaller of the two in `least`, and frees the other. Either may be zeroed. */
static void keep_smaller(dn_layout *least, dn_layout *other, dn_limit limit)
{
    if (!least->ir.device || (other->ir.device && usage_of(other, limit) <= usage_of(least, limit)))
        swap(least, other);
    dn_layout_free(other);
}

static dunnage_status lay_out_unchanged(const dn_ir *whole, dn_layout *plain)
{
    DN_TRY(dn_ir_derive(whole, &plain->ir));
    for (size_t n = whole->load_count; n < whole->nodes.count; n++)
        DN_TRY(dn_ir_copy_node(&plain->ir, &whole->nodes.items[n]));
    plain->sketch = true;
    return dn_layout_plan(plain);
}

/* Says whether the plan came out much larger than its estimate. */
static dunnage_status lay_out_smallest(dn_fitter *f, const dn_budget *budget, dn_limit limit,
                                       dn_fit_way *way, dn_layout *layout, bool *misjudged)
{
    f->budget = *budget;
    DN_TRY(dn_fitter_find_smallest(f, limit, way));
    if (way->variant)
        DN_TRY(lay_out(f, way, 0, 0, layout));
    *misjudged = way->variant && (!layout->ir.device ||
                                  (double)usage_of(layout, limit) > MISJUDGED_RATIO * way->score);
    return DUNNAGE_OK;
}

/* `other` is scratch. */
static dunnage_status find_least(dn_fitter *f, const dn_budget *budget, dn_limit limit,
                                 dn_fit_way *way, dn_layout *other, dn_layout *least)
{
    bool misjudged = true;
    f->effort = 2 * DN_FITTING_EFFORT;
    for (int round = 0; misjudged && round < 2; round++) {
        f->careful = round > 0;
        DN_TRY(lay_out_smallest(f, budget, limit, way, other, &misjudged));
        keep_smaller(least, other, limit);
    }

    /* A tensor above the largest block is tiled under no budget too, and that plan is a bound. */
    if (!least->ir.device ||
        f->variants[0].survey.lifetimes.peak_bytes > f->whole->options.largest_block) {
        dn_budget unlimited = *budget;
        *dn_budget_limit(&unlimited, limit) = DN_UNLIMITED;
        way->variant = NULL;
        DN_TRY(lay_out_fastest(f, &unlimited, &unlimited, way, other));
        keep_smaller(least, other, limit);
    }

    /* A graph that is small enough may be its own smallest form. */
    if (!least->ir.device || f->variants[0].survey.lifetimes.peak_bytes <= usage_of(least, limit)) {
        const dunnage_status status = lay_out_unchanged(f->whole, other);
        if (status == DUNNAGE_UNSUPPORTED && least->ir.device)
            dn_layout_free(other);
        else
            DN_TRY(status);
        keep_smaller(least, other, limit);
    }

    /* Other policies serve ordinary budgets, and none of those may work far below the least. */
    f->optional = true;
    for (bool smaller = true; smaller && usage_of(least, limit) >= NEAR_DIVISOR;) {
        const uint64_t usage = usage_of(least, limit), step = usage / NEAR_DIVISOR;
        dn_budget aim = *budget, lower = *budget;
        *dn_budget_limit(&aim, limit) = usage - step;
        *dn_budget_limit(&lower, limit) = usage - 1 - step / 4; /* A near miss is a gain too. */
        way->variant = NULL;
        DN_TRY(lay_out_fastest(f, &aim, &lower, way, other));
        /* This is what fitting would try for one byte less. */
        *dn_budget_limit(&lower, limit) = usage - 1;
        if (!other->ir.device)
            DN_TRY(lay_out_far_below(f, &lower, way, other));
        smaller = other->ir.device;
        keep_smaller(least, other, limit);
    }
    return DUNNAGE_OK;
}

static dunnage_status lay_out_least(dn_fitter *f, const dn_budget *budget, dn_limit limit,
                                    dn_layout *least)
{
    dn_fit_way way = {0};
    dn_layout other = {0};
    const dunnage_status status = find_least(f, budget, limit, &way, &other, least);
    f->optional = false;
    dn_layout_free(&other);
    free(way.chains.list.items);
    return status;
}

dunnage_status dn_fit_least(const dn_ir *whole, const dn_budget *budget, dn_limit limit,
                            uint64_t *bytes)
{
    dn_fitter f;
    dn_layout least = {0};
    dunnage_status status = dn_fitter_create(whole, budget, &f);
    if (!status)
        status = lay_out_least(&f, budget, limit, &least);
    if (!status)
        *bytes = usage_of(&least, limit);
    dn_layout_free(&least);
    dn_fitter_free(&f);
    return status;
}

/* ---- Fitting ---- */

static dunnage_status refuse(const dn_layout *least, const dn_budget *budget, dn_limit limit)
{
    const uint64_t other = limit == DN_LIMIT_MEMORY ? budget->other_bytes : 0;
    return DN_FAIL(DUNNAGE_OUT_OF_MEMORY,
                   "the %s budget is %" PRIu64 " bytes; the least that works is %" PRIu64,
                   limit == DN_LIMIT_MEMORY ? "memory" : "arena",
                   allowance_of(budget, limit) + other, usage_of(least, limit) + other);
}

/* Refuses a budget below the least, and gives `fitted` the least's plan if it has no other. */
static dunnage_status check_least(dn_fitter *f, const dn_budget *budget, dn_limit limit,
                                  dn_layout *fitted)
{
    dn_layout least = {0};
    dunnage_status status = lay_out_least(f, budget, limit, &least);
    if (!status && excess_of(&least, budget, limit))
        status = refuse(&least, budget, limit);
    if (!status && !fitted->ir.device && keeps_to(&least, budget))
        *fitted = least;
    else
        dn_layout_free(&least);
    return status;
}

/* Leaves the faster of two plans in `fitted`, and says which that was. */
static dunnage_status keep_faster(const dn_budget *budget, dn_layout *other, dn_layout *fitted,
                                  bool *replaced)
{
    *replaced = false;
    if (!other->ir.device || !keeps_to(other, budget))
        return DUNNAGE_OK;
    dn_prediction before, after;
    DN_TRY(dn_fit_predict(&fitted->ir, budget, &before));
    DN_TRY(dn_fit_predict(&other->ir, budget, &after));
    *replaced = after.seconds < before.seconds;
    if (*replaced)
        swap(fitted, other);
    return DUNNAGE_OK;
}

/* Replaces the plan of a way by one with other grids, if that is faster and fits too. */
static dunnage_status refine(dn_fitter *f, const dn_budget *budget, dn_fit_way *way,
                             dn_layout *other, dn_layout *fitted)
{
    const dn_homes *homes = &way->variant->homes;
    bool changed;
    DN_TRY(dn_chains_refine(homes, &way->chains, &changed));
    if (!changed)
        return DUNNAGE_OK;
    DN_TRY(lay_out(f, way, homes->room, homes->room - homes->room / GAP_DIVISOR, other));
    return keep_faster(budget, other, fitted, &changed);
}

/* The search prices each chain alone, and so does not see that an arena with room to spare lets
 * weights cross several chains ahead. That is worth some resident weights while the bus and the
 * kernels wait for each other. */
static dunnage_status widen(dn_fitter *f, const dn_budget *budget, dn_fit_way *way,
                            dn_layout *other, dn_layout *fitted)
{
    const uint64_t most = DN_MIN(budget->memory_bytes, budget->arena_bytes);
    bool faster = !budget->unified && dn_layout_streamed_bytes(fitted) > 0;
    while (faster && way->policy.arena_bytes < most / 2) {
        dn_prediction run;
        DN_TRY(dn_fit_predict(&fitted->ir, budget, &run));
        if (run.stalled_seconds < run.seconds / STALL_DIVISOR)
            break;
        way->policy.arena_bytes *= 2;
        DN_TRY(lay_out_fastest(f, budget, budget, way, other));
        DN_TRY(keep_faster(budget, other, fitted, &faster));
    }
    return DUNNAGE_OK;
}

static dunnage_status fit(dn_fitter *f, const dn_budget *budget, dn_fit_way *way, dn_layout *fitted)
{
    DN_TRY(lay_out_fastest(f, budget, budget, way, fitted));
    if (fitted->ir.device) {
        dn_layout other = {0};
        dunnage_status status = refine(f, budget, way, &other, fitted);
        if (!status)
            status = widen(f, budget, way, &other, fitted);
        dn_layout_free(&other);
        if (!status)
            status = lay_out_far_below(f, budget, way, &other);
        const bool far = other.ir.device;
        dn_layout_free(&other);
        if (status || far)
            return status;
    }
    if (budget->arena_bytes != DN_UNLIMITED)
        DN_TRY(check_least(f, budget, DN_LIMIT_ARENA, fitted));
    if (budget->memory_bytes != DN_UNLIMITED || !fitted->ir.device)
        DN_TRY(check_least(f, budget, DN_LIMIT_MEMORY, fitted));
    if (!fitted->ir.device)
        return DN_FAIL(DUNNAGE_OUT_OF_MEMORY,
                       "no plan keeps both to a memory budget of %" PRIu64
                       " bytes and to an arena budget of %" PRIu64,
                       budget->memory_bytes + budget->other_bytes, budget->arena_bytes);
    return DUNNAGE_OK;
}

dunnage_status dn_fit(const dn_ir *whole, const dn_budget *budget, dn_layout *fitted)
{
    dn_fitter f;
    dn_fit_way way = {0};
    *fitted = (dn_layout){0};
    dunnage_status status = dn_fitter_create(whole, budget, &f);
    if (!status)
        status = fit(&f, budget, &way, fitted);
    free(way.chains.list.items);
    dn_fitter_free(&f);
    fitted->sketch = false;
    return status ? status : dn_layout_plan(fitted);
}

dunnage_status dn_fit_estimate(const dn_ir *whole, const dn_budget *budget, double *seconds)
{
    dn_fitter f;
    dn_fit_way way = {0};
    dunnage_status status = dn_fitter_create(whole, budget, &f);
    if (!status)
        status = dn_fitter_find_fastest(&f, &way);
    *seconds = way.variant ? way.score + dn_cost_waits(budget) : INFINITY;
    free(way.chains.list.items);
    dn_fitter_free(&f);
    return status;
}
