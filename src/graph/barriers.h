/* The barriers that a recording of the graph will have, found before there is any memory. */
#ifndef DN_GRAPH_BARRIERS_H
#define DN_GRAPH_BARRIERS_H

#include "graph/lifetimes.h"

/* With each buffer at its offset, or with `offsets` NULL in memory of its own. `levels`, unless it
 * is NULL, gets the number of barriers before each node of a run. */
dunnage_status dn_barriers_count(const dn_ir *ir, const dn_lifetimes *lifetimes,
                                 const uint64_t *offsets, uint64_t *levels, uint64_t *count);

/* Copies the buffers, and lets each live on until its reuse would force no barrier, as far as that
 * does not raise the peak. `levels` are those without reuse. */
dunnage_status dn_barriers_prolong(const dn_ir *ir, const dn_lifetimes *lifetimes,
                                   const uint64_t *levels, dunnage_plan_buffer *prolonged);

#endif
