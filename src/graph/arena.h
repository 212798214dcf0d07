/* The plan of a graph's arena. */
#ifndef DN_GRAPH_ARENA_H
#define DN_GRAPH_ARENA_H

#include "graph/lifetimes.h"

typedef struct dn_arena {
    dn_lifetimes lifetimes;
    uint64_t *offsets;    /* For each buffer, as if each block had `block_bytes`. */
    uint64_t block_bytes; /* The most. */
    DN_ARRAY(uint64_t) block_sizes;
    uint64_t bytes;
    bool optimal;
    uint64_t barriers;
    uint64_t needed_barriers;  /* With no reuse. */
    uint64_t avoided_barriers; /* By DUNNAGE_PASS_BARRIERS. */
} dn_arena;

/* Stops at the first plan of at most `target` bytes, or with 0 looks for the smallest. A `sketch`
 * may leave its barriers uncounted. The caller frees `arena`, also on failure. */
dunnage_status dn_arena_plan(const dn_ir *ir, uint64_t target, bool sketch, dn_arena *arena);

/* The same for the values in host memory, whose barriers are not counted. */
dunnage_status dn_arena_plan_parked(const dn_ir *ir, dn_arena *arena);

void dn_arena_free(dn_arena *arena);

#endif
