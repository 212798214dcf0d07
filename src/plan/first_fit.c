#include "plan/greedy.h"

#include "plan/occupancy.h"

#include <assert.h>

dunnage_status dn_plan_first_fit(const dn_plan_problem *problem, const uint32_t *order,
                                 dn_effort *effort, uint64_t limit, uint64_t *offsets,
                                 bool *finished)
{
    dn_occupancy *occupancy;
    DN_TRY(dn_occupancy_create(problem, effort, &occupancy));

    dunnage_status status = DUNNAGE_OK;
    uint32_t placed = 0;
    for (; !status && placed < problem->count && dn_effort_left(effort, limit); placed++) {
        const dn_plan_item *item = &problem->items[order[placed]];
        uint64_t *offset = &offsets[order[placed]];
        *offset = item->pinned ? item->pin : dn_occupancy_find(occupancy, item, 0);
        assert(item->pinned || *offset == dn_plan_fit(problem, item, *offset));
        if (!item->pinned)
            status = dn_occupancy_add(occupancy, item, *offset);
    }
    *finished = placed == problem->count;
    dn_occupancy_destroy(occupancy);
    return status;
}
