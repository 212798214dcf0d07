#include "graph/fit/least.h"

#include <stdlib.h>

#define MISJUDGED_RATIO 1.25

/* Leaves the smaller of the two in `least`, and frees the other. Either may be zeroed. */
static void keep_smaller(dn_layout *least, dn_layout *other, dn_limit limit)
{
    if (!least->ir.device ||
        (other->ir.device && dn_layout_usage(other, limit) <= dn_layout_usage(least, limit)))
        dn_layout_swap(least, other);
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
        DN_TRY(dn_lay_out(f, way, 0, 0, layout));
    *misjudged = way->variant && (!layout->ir.device || (double)dn_layout_usage(layout, limit) >
                                                            MISJUDGED_RATIO * way->score);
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
        DN_TRY(dn_lay_out_fastest(f, &unlimited, &unlimited, way, other));
        keep_smaller(least, other, limit);
    }

    /* A graph that is small enough may be its own smallest form. */
    if (!least->ir.device ||
        f->variants[0].survey.lifetimes.peak_bytes <= dn_layout_usage(least, limit)) {
        const dunnage_status status = lay_out_unchanged(f->whole, other);
        if (status == DUNNAGE_UNSUPPORTED && least->ir.device)
            dn_layout_free(other);
        else
            DN_TRY(status);
        keep_smaller(least, other, limit);
    }

    /* Other policies serve ordinary budgets, and none of those may work far below the least. */
    f->optional = true;
    for (bool smaller = true; smaller && dn_layout_usage(least, limit) >= DN_NEAR_DIVISOR;) {
        const uint64_t usage = dn_layout_usage(least, limit), step = usage / DN_NEAR_DIVISOR;
        dn_budget aim = *budget, lower = *budget;
        *dn_budget_limit(&aim, limit) = usage - step;
        *dn_budget_limit(&lower, limit) = usage - 1 - step / 4; /* A near miss is a gain too. */
        way->variant = NULL;
        DN_TRY(dn_lay_out_fastest(f, &aim, &lower, way, other));
        /* This is what fitting would try for one byte less. */
        *dn_budget_limit(&lower, limit) = usage - 1;
        if (!other->ir.device)
            DN_TRY(dn_lay_out_far_below(f, &lower, way, other));
        smaller = other->ir.device;
        keep_smaller(least, other, limit);
    }
    return DUNNAGE_OK;
}

dunnage_status dn_lay_out_least(dn_fitter *f, const dn_budget *budget, dn_limit limit,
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
        status = dn_lay_out_least(&f, budget, limit, &least);
    if (!status)
        *bytes = dn_layout_usage(&least, limit);
    dn_layout_free(&least);
    dn_fitter_free(&f);
    return status;
}
