/* Choosing an order for nodes, as a problem of its own: sizes and dependencies, and no jobs. */
#ifndef DN_GRAPH_PASSES_SCHEDULE_H
#define DN_GRAPH_PASSES_SCHEDULE_H

#include "graph/ir.h"

/* A value in the arena that a node uses. It is live from its first user to its last. */
typedef struct dn_need {
    uint32_t value;
    bool result;   /* It may take the memory of a reusable one that ends at this node. */
    bool reusable; /* It has the result's size. */
} dn_need;

/* Nodes are numbered in a valid order. Node n has the needs from need_starts[n] up to the next
 * node's, none twice, and likewise follows some predecessors. */
typedef struct dn_schedule {
    const dn_ir *ir; /* For the values' sizes and kinds. */
    uint32_t count;
    size_t *need_starts, *predecessor_starts;
    DN_ARRAY(dn_need) needs;
    DN_ARRAY(uint32_t) predecessors;
} dn_schedule;

/* Lowers the peak of a valid order, by searching the nodes around it for a better one. */
dunnage_status dn_schedule_refine(const dn_schedule *schedule, uint32_t *order,
                                  uint64_t *peak_before, uint64_t *peak_after);

#endif
