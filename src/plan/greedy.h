/* Ways to make a valid plan without ever going back. */
#ifndef DN_PLAN_GREEDY_H
#define DN_PLAN_GREEDY_H

#include "plan/effort.h"
#include "plan/problem.h"

/* Puts each item in turn at the lowest offset that is free. Its cost depends on how many holes
 * there are, so it gives up at step `limit`, with `*finished` false. */
dunnage_status dn_plan_first_fit(const dn_plan_problem *problem, const uint32_t *order,
                                 dn_effort *effort, uint64_t limit, uint64_t *offsets,
                                 bool *finished);

/* A looser plan, whose cost is O(n log n) whatever the problem. */
dunnage_status dn_plan_layers(const dn_plan_problem *problem, dn_effort *effort, uint64_t *offsets);

#endif
