#include "graph/fit/layouts.h"

enum { MOST_ATTEMPTS = 8 };

/* Tiles' lives are short and regular, so the planner's first tries are nearly its best. */
enum { BASE_EFFORT = 5000000, EFFORT_PER_BUFFER = 2000 };

/* Crossings that overlap leave this part of the arena for the gaps between buffers. */
enum { GAP_DIVISOR = 16 };

dunnage_status dn_lay_out(dn_fitter *f, const dn_fit_way *way, uint64_t target, uint64_t room,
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

dunnage_status dn_lay_out_in_room(dn_fitter *f, const dn_fit_way *way, dn_layout *layout)
{
    const uint64_t room = way->variant->homes.room;
    return dn_lay_out(f, way, room, room - room / GAP_DIVISOR, layout);
}

/* A large excess comes from a tile that was not foreseen, which care may cure at no cost. */
static void tighten(uint64_t *allowance, uint64_t excess, uint64_t step)
{
    if (excess)
        *allowance -= DN_MIN(*allowance, DN_MAX(DN_MIN(excess, 2 * step), step));
}

dunnage_status dn_lay_out_fastest(dn_fitter *f, const dn_budget *aim, const dn_budget *budget,
                                  dn_fit_way *way, dn_layout *layout)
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
        room = DN_MAX(room, homes->room);
        DN_TRY(dn_lay_out_in_room(f, way, layout));
        if (!layout->ir.device && f->careful)
            break;
        if (!layout->ir.device)
            continue;
        if (dn_layout_keeps_to(layout, budget))
            return DUNNAGE_OK;
        const uint64_t step = room >> (attempt < MOST_ATTEMPTS / 2 ? 5 : 4);
        tighten(&f->budget.memory_bytes, dn_layout_excess(layout, budget, DN_LIMIT_MEMORY), step);
        tighten(&f->budget.arena_bytes, dn_layout_excess(layout, budget, DN_LIMIT_ARENA), step);
    }
    dn_layout_free(layout);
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

dunnage_status dn_lay_out_far_below(dn_fitter *f, const dn_budget *budget, dn_fit_way *way,
                                    dn_layout *layout)
{
    const dn_budget lower = reduce(*budget, DN_FAR_DIVISOR + 1);
    f->budget = reduce(*budget, DN_FAR_DIVISOR);
    f->careful = true;
    DN_TRY(dn_fitter_find_any(f, way));
    if (!way->variant)
        return DUNNAGE_OK;
    dn_homes_choose(&way->variant->homes, way->policy);
    const uint64_t room = way->variant->homes.room;
    DN_TRY(dn_lay_out(f, way, room + room / DN_NEAR_DIVISOR, 0, layout));
    if (layout->ir.device && !dn_layout_keeps_to(layout, &lower))
        dn_layout_free(layout);
    return DUNNAGE_OK;
}
