#include "plan/order.h"

#include "plan/sort.h"

#include <stdlib.h>

static uint64_t key_of(const dn_plan_item *item, dn_plan_key key)
{
    uint64_t area;
    switch (key) {
    case DN_BY_SIZE:
        return ~item->size;
    case DN_BY_LENGTH:
        return ~(item->end - item->first);
    case DN_BY_AREA:
        return DN_MUL_FITS(item->size, item->end - item->first, &area) ? ~area : 0;
    case DN_BY_PRESSURE:
        return ~item->pressure;
    case DN_BY_START:
        return item->first;
    case DN_BY_END:
        return ~item->end;
    case DN_BY_NOTHING:
        break;
    }
    return 0;
}

dunnage_status dn_plan_sort(const dn_plan_problem *problem, dn_plan_order order, uint32_t *indices)
{
    uint64_t *keys = calloc(problem->count + 1, sizeof *keys);
    if (!keys)
        return DN_FAIL_MEMORY();
    for (uint32_t i = 0; i < problem->count; i++)
        indices[i] = i;

    dunnage_status status = DUNNAGE_OK;
    for (size_t k = DN_COUNT_OF(order.keys); !status && k-- > 0;) {
        for (uint32_t i = 0; i < problem->count; i++)
            keys[i] = key_of(&problem->items[i], order.keys[k]);
        status = dn_sort_indices(indices, problem->count, keys);
    }
    free(keys);
    return status;
}

dunnage_status dn_plan_skew(const dn_plan_problem *problem, uint32_t *indices)
{
    enum { WAVE_SECTIONS = 1 << 13, FEWEST_WAVES = 8 };
    if (problem->sections < FEWEST_WAVES * WAVE_SECTIONS)
        return DUNNAGE_OK;
    uint64_t *keys = calloc(problem->count, sizeof *keys);
    if (!keys)
        return DN_FAIL_MEMORY();
    for (uint64_t rank = 0; rank < problem->count; rank++)
        keys[indices[rank]] =
            problem->items[indices[rank]].first + rank * WAVE_SECTIONS / problem->count;
    const dunnage_status status = dn_sort_indices(indices, problem->count, keys);
    free(keys);
    return status;
}
