/* The exact search: depth first over a skyline, with backjumping and restarts. */
#ifndef DN_PLAN_SEARCH_H
#define DN_PLAN_SEARCH_H

#include "plan/effort.h"
#include "plan/problem.h"

/* The best that is known of a problem. */
typedef struct dn_plan_best {
    uint64_t *offsets;
    uint64_t height; /* Of those offsets. UINT64_MAX while there are none. */
    uint64_t bound;  /* Proven: no plan is lower. */
} dn_plan_best;

/* When to stop improving a plan. */
typedef struct dn_plan_goal {
    uint64_t height;  /* At this height or the bound, whichever is greater. */
    bool is_capacity; /* A plan above the height is of no use, however near. */
    uint64_t limit;   /* At this step. */
} dn_plan_goal;

static inline bool dn_plan_is_settled(const dn_plan_best *best, const dn_plan_goal *goal)
{
    return best->height <= DN_MAX(goal->height, best->bound);
}

/* Lowers the height of a plan, or raises its bound. */
dunnage_status dn_plan_search(const dn_plan_problem *problem, const dn_plan_goal *goal,
                              dn_effort *effort, dn_plan_best *best);

/* Lowers the height of a plan of a long problem, by searching short stretches of its time. */
dunnage_status dn_plan_search_windows(const dn_plan_problem *problem, const dn_plan_goal *goal,
                                      dn_effort *effort, dn_plan_best *best);

#endif
