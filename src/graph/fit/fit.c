/* The fastest plan within a budget. A budget near the least is checked against that, so that the
 * least which is reported is exactly where refusals end. */
#include "graph/fit/fit.h"

#include "graph/fit/cost.h"
#include "graph/fit/least.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* A run that is stalled for less than this part of its time has little to gain. */
enum { STALL_DIVISOR = 16 };

/* ---- Refusing ---- */

static dunnage_status refuse(const dn_layout *least, const dn_budget *budget, dn_limit limit)
{
    const uint64_t other = limit == DN_LIMIT_MEMORY ? budget->other_bytes : 0;
    return DN_FAIL(DUNNAGE_OUT_OF_MEMORY,
                   "the %s budget is %" PRIu64 " bytes; the least that works is %" PRIu64,
                   limit == DN_LIMIT_MEMORY ? "memory" : "arena",
                   dn_budget_allowance(budget, limit) + other,
                   dn_layout_usage(least, limit) + other);
}

/* Refuses a budget below the least, and gives `fitted` the least's plan if it has no other. */
static dunnage_status check_least(dn_fitter *f, const dn_budget *budget, dn_limit limit,
                                  dn_layout *fitted)
{
    dn_layout least = {0};
    dunnage_status status = dn_lay_out_least(f, budget, limit, &least);
    if (!status && dn_layout_excess(&least, budget, limit))
        status = refuse(&least, budget, limit);
    if (!status && !fitted->ir.device && dn_layout_keeps_to(&least, budget))
        *fitted = least;
    else
        dn_layout_free(&least);
    return status;
}

/* ---- Improving a plan ---- */

typedef struct improver {
    dn_fitter *fitter;
    const dn_budget *budget;
    dn_fit_way *way;
    dn_layout *fitted;
    dn_prediction run; /* Of `fitted`. */
    dn_layout rival;
} improver;

/* Puts the rival in the plan's place if it fits and is faster, and says so. */
static dunnage_status keep_faster(improver *p, bool *replaced)
{
    *replaced = false;
    if (!p->rival.ir.device || !dn_layout_keeps_to(&p->rival, p->budget))
        return DUNNAGE_OK;
    dn_prediction run;
    DN_TRY(dn_fit_predict(&p->rival.ir, p->budget, &run));
    *replaced = run.seconds < p->run.seconds;
    if (*replaced) {
        dn_layout_swap(p->fitted, &p->rival);
        p->run = run;
    }
    return DUNNAGE_OK;
}

/* Tries other grids for the same chains. */
static dunnage_status refine(improver *p)
{
    bool changed;
    DN_TRY(dn_chains_refine(&p->way->variant->homes, &p->way->chains, &changed));
    if (!changed)
        return DUNNAGE_OK;
    DN_TRY(dn_lay_out_in_room(p->fitter, p->way, &p->rival));
    return keep_faster(p, &changed);
}

/* The search prices each chain alone, and so does not see that an arena with room to spare lets
 * weights cross several chains ahead. That is worth some resident weights while the bus and the
 * kernels wait for each other. */
static dunnage_status widen(improver *p)
{
    const dn_budget *budget = p->budget;
    const uint64_t most = DN_MIN(budget->memory_bytes, budget->arena_bytes);
    bool faster = !budget->unified && dn_layout_streamed_bytes(p->fitted) > 0;
    while (faster && p->way->policy.arena_bytes < most / 2 &&
           p->run.stalled_seconds >= p->run.seconds / STALL_DIVISOR) {
        p->way->policy.arena_bytes *= 2;
        DN_TRY(dn_lay_out_fastest(p->fitter, budget, budget, p->way, &p->rival));
        DN_TRY(keep_faster(p, &faster));
    }
    return DUNNAGE_OK;
}

static dunnage_status improve(dn_fitter *f, const dn_budget *budget, dn_fit_way *way,
                              dn_layout *fitted)
{
    improver p = {f, budget, way, .fitted = fitted};
    dunnage_status status = dn_fit_predict(&fitted->ir, budget, &p.run);
    if (!status)
        status = refine(&p);
    if (!status)
        status = widen(&p);
    dn_layout_free(&p.rival);
    return status;
}

/* ---- Fitting ---- */

static dunnage_status fit(dn_fitter *f, const dn_budget *budget, dn_fit_way *way, dn_layout *fitted)
{
    DN_TRY(dn_lay_out_fastest(f, budget, budget, way, fitted));
    if (fitted->ir.device) {
        DN_TRY(improve(f, budget, way, fitted));
        dn_layout lower = {0};
        const dunnage_status status = dn_lay_out_far_below(f, budget, way, &lower);
        const bool far = lower.ir.device;
        dn_layout_free(&lower);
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
