/* Ways, written out as graphs with planned arenas. The search goes by estimates, and the arena that
 * is planned has the last word. A zeroed layout stands for none. */
#ifndef DN_GRAPH_FIT_LAYOUTS_H
#define DN_GRAPH_FIT_LAYOUTS_H

#include "graph/fit/policies.h"

/* The search for the least budget goes on until one smaller by the first part fails. So a budget
 * that would still work with the second part off is well above the least. */
enum { DN_NEAR_DIVISOR = 8, DN_FAR_DIVISOR = 3 };

static inline uint64_t dn_layout_usage(const dn_layout *layout, dn_limit limit)
{
    return limit == DN_LIMIT_MEMORY ? dn_footprint(layout) : layout->arena.bytes;
}

static inline uint64_t dn_layout_excess(const dn_layout *layout, const dn_budget *budget,
                                        dn_limit limit)
{
    return dn_layout_usage(layout, limit) -
           DN_MIN(dn_layout_usage(layout, limit), dn_budget_allowance(budget, limit));
}

static inline bool dn_layout_keeps_to(const dn_layout *layout, const dn_budget *budget)
{
    return !dn_layout_excess(layout, budget, DN_LIMIT_MEMORY) &&
           !dn_layout_excess(layout, budget, DN_LIMIT_ARENA);
}

static inline void dn_layout_swap(dn_layout *a, dn_layout *b)
{
    const dn_layout first = *a;
    *a = *b;
    *b = first;
}

/* Writes a way out and plans it, in place of what `layout` held. With `room`, crossings overlap.
 * It leaves `layout` zeroed if a tile that was not foreseen exceeds the largest block. */
dunnage_status dn_lay_out(dn_fitter *fitter, const dn_fit_way *way, uint64_t target, uint64_t room,
                          dn_layout *layout);

/* The same, for the room that the way's homes leave, as they were last chosen. */
dunnage_status dn_lay_out_in_room(dn_fitter *fitter, const dn_fit_way *way, dn_layout *layout);

/* Searches within `aim`, and with the homes of `way` if it is one. Where the arena comes out too
 * large, the search is given less and runs again. Leaves `layout` zeroed if nothing that it finds
 * keeps to the budget. */
dunnage_status dn_lay_out_fastest(dn_fitter *fitter, const dn_budget *aim, const dn_budget *budget,
                                  dn_fit_way *way, dn_layout *layout);

/* Looks briefly for any plan well below the budget, and else leaves `layout` zeroed. One shows that
 * the budget is above the least, which takes longer to find. */
dunnage_status dn_lay_out_far_below(dn_fitter *fitter, const dn_budget *budget, dn_fit_way *way,
                                    dn_layout *layout);

#endif
