/* A graph with all that follows from it: where each of its values lies, and what that takes. */
#ifndef DN_GRAPH_LAYOUT_H
#define DN_GRAPH_LAYOUT_H

#include "graph/arena.h"
#include "graph/weights.h"

typedef struct dn_layout {
    dn_ir ir;
    uint64_t arena_target; /* Planning stops at an arena this small. 0 asks for the smallest. */

    dn_arena arena;
    dn_arena parked; /* In host memory. */
    dn_weights weights;
    uint64_t banks_footprint; /* Of the weights on the device. */
    bool sketch; /* Only its sizes are of use, so barriers are neither counted nor avoided. */
} dn_layout;

/* Plans both arenas of `ir` and finds its weights, in place of any earlier plan. An arena above the
 * target is no failure, but a value above the largest block is. */
dunnage_status dn_layout_plan(dn_layout *layout);

/* Also after a failure. It frees the graph too, and leaves all zeroed. */
void dn_layout_free(dn_layout *layout);

/* The bytes of device memory that a program takes: its arena's blocks, its resident weights, and
 * the inputs and outputs that it binds there. States and held weights are not counted. */
uint64_t dn_footprint(const dn_layout *layout);

/* Its first part. */
uint64_t dn_arena_footprint(const dn_layout *layout);

/* The host memory that its parked values wait in. */
uint64_t dn_layout_parked_bytes(const dn_layout *layout);

/* What the bound ones among these ports take on the device. */
uint64_t dn_ports_footprint(const dn_ir *ir, const dn_ports *ports);

/* The sizes of the weights that have this home, with equal ones counted once. */
uint64_t dn_layout_weights_bytes(const dn_layout *layout, dn_home home);

/* Of those that do not stay on the device. */
static inline uint64_t dn_layout_streamed_bytes(const dn_layout *layout)
{
    return dn_layout_weights_bytes(layout, DN_HOME_HOST) +
           dn_layout_weights_bytes(layout, DN_HOME_CALLER);
}

#endif
