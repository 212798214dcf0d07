/* The checker. It works on the caller's own terms, and uses nothing of the planner's. */
#ifndef DN_PLAN_CHECK_H
#define DN_PLAN_CHECK_H

#include "plan/input.h"

/* Fills `report` if the plan is valid. With `offsets` NULL it checks the pinned buffers alone. The
 * capacity is left to the caller. */
dunnage_status dn_plan_check(const dn_plan_input *input, const uint64_t *offsets,
                             dunnage_plan_report *report);

#endif
