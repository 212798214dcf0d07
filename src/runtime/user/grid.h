/* A launch's grid that is data. A device may do anything with a count above its limit, so launches
 * never read the user's tensor, but a copy that is held to counts which the host has checked. */
#ifndef DN_RUNTIME_GRID_H
#define DN_RUNTIME_GRID_H

#include "runtime/memory/tensor.h"

/* Fails unless the queue can read `groups` as the counts of this many axes. */
dunnage_status dn_grid_check(const dunnage_queue *queue, const dunnage_tensor *groups, int rank);

/* Enqueues that copy, to a new tensor of three uint32. The axes that `groups` lacks get `most`. The
 * caller releases `*grid`, also after a failure. */
dunnage_status dn_grid_bound(dunnage_queue *queue, const dunnage_tensor *groups,
                             const uint32_t most[3], dunnage_tensor **grid);

#endif
