/* Where each value is kept while it is whole, which is when it passes from one chain to another. A
 * value that begins and ends within a chain only ever exists as tiles, whatever its home. */
#ifndef DN_GRAPH_FIT_HOMES_H
#define DN_GRAPH_FIT_HOMES_H

#include "graph/fit/survey.h"

/* More than any arena, and small enough to add up. */
#define DN_TOO_MANY_BYTES ((uint64_t)1 << 50)

/* What all homes follow from. */
typedef struct dn_policy {
    uint64_t arena_bytes;  /* Weights stay on the device as far as they leave this much. */
    uint64_t largest_kept; /* A larger value leaves if it is live while the arena is too full. */
    bool evicts;           /* No weight stays, and bound ports leave as other values do. */
    bool always_full;      /* The arena counts as too full throughout. */
    bool resends;          /* Each tile fetches its weights anew, so needs room for only one. */
} dn_policy;

typedef struct dn_value_home {
    dn_home home;
    bool recomputed;      /* It is kept nowhere: each tile that reads it runs its writers. */
    bool in_place;        /* Kernels use it at its home, and tiles need no copy. */
    int64_t last_use;     /* That of what is recomputed from it, if that is later. */
    uint64_t arena_bytes; /* While it is whole. */
} dn_value_home;

typedef struct dn_homes {
    const dn_survey *survey;
    const dn_budget *budget;
    bool resends;
    dn_value_home *values;
    uint64_t *live;        /* For each place, the arena's whole values that cross into it. */
    int64_t *last_crowded; /* The last place up to each at which the graph does not fit, or -1. */
    uint64_t fixed_bytes;  /* Of the device, outside the arena. */
    uint64_t room;         /* For the arena. */
    uint64_t moved_bytes;  /* Of the values but weights that are kept elsewhere, or nowhere. */
    double port_seconds;   /* To bring the ports from the caller's memory and back. */

    /* The same for every policy. */
    uint32_t *weights; /* Those that best stay on the device come first. */
    size_t weight_count;
    uint64_t weights_bytes, largest_weight;
    uint64_t bound_bytes;    /* Of the ports that each run is given. */
    uint64_t overhead_bytes; /* The most that the allocator adds to the arena. */
    uint64_t *recipe_bytes;  /* What making a constant from the caller's memory takes besides it. */
} dn_homes;

/* Borrows both. The caller frees `homes`, also on failure. */
dunnage_status dn_homes_create(const dn_survey *survey, const dn_budget *budget, dn_homes *homes);
void dn_homes_free(dn_homes *homes);

/* What the budget leaves for the arena if all weights and bound ports are on the device. */
uint64_t dn_homes_spare_bytes(const dn_homes *homes);

/* In place of any earlier choice. */
void dn_homes_choose(dn_homes *homes, dn_policy policy);

static inline bool dn_homes_can_park(const dn_homes *homes)
{
    return dn_budget_allows(homes->budget, DUNNAGE_REWRITE_PARK) && !homes->budget->cpu;
}

/* Whether nothing is kept of what the node writes. */
static inline bool dn_homes_drop_result(const dn_homes *homes, int64_t node)
{
    return homes->survey->nodes[node].terms &&
           homes->values[dn_node_result(&homes->survey->ir->nodes.items[node])].recomputed;
}

#endif
