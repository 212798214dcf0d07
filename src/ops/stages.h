/* What the stages of long rows and those of deep products share. */
#ifndef DN_OPS_STAGES_H
#define DN_OPS_STAGES_H

#include "ops/compute.h"

/* A temporary for one value of each row. */
dunnage_status dn_stages_create_totals(dunnage_queue *queue, const dn_view *x, dn_axes axes,
                                       dunnage_dtype dtype, dunnage_tensor **totals);

/* The length of the runs to cut `extent` into, which is at most `room`. */
int64_t dn_stages_choose_run(int64_t extent, int64_t room);

/* Has the last stage of a task end as the task does. */
void dn_stages_add_own_steps(const dn_task *whole, dn_task *task);

/* For a product whose depth exceeds DN_LONGEST_DEPTH. */
dunnage_status dn_stages_run_deep_product(dunnage_queue *queue, const dn_task *task, int64_t depth);

#endif
