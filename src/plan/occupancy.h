/* Which bytes are taken when. It finds the lowest free offset for an item without visiting the
 * items that it meets, of which a large problem has hundreds of millions of pairs. */
#ifndef DN_PLAN_OCCUPANCY_H
#define DN_PLAN_OCCUPANCY_H

#include "plan/effort.h"
#include "plan/problem.h"

typedef struct dn_occupancy dn_occupancy;

/* It starts with the pinned items in place, and borrows the problem and the effort. */
dunnage_status dn_occupancy_create(const dn_plan_problem *problem, dn_effort *effort,
                                   dn_occupancy **occupancy);
void dn_occupancy_destroy(dn_occupancy *occupancy);

dunnage_status dn_occupancy_add(dn_occupancy *occupancy, const dn_plan_item *item, uint64_t offset);

/* The lowest offset from `offset` up at which the item may be and meets nothing. */
uint64_t dn_occupancy_find(dn_occupancy *occupancy, const dn_plan_item *item, uint64_t offset);

#endif
