/* The buffers that a run needs in the arena, and when. Time counts the nodes of a run. */
#ifndef DN_GRAPH_LIFETIMES_H
#define DN_GRAPH_LIFETIMES_H

#include "graph/ir.h"

#include <dunnage/plan.h>

typedef struct dn_lifetimes {
    dn_home home;
    DN_ARRAY(dunnage_plan_buffer) buffers;
    uint32_t *buffer_of; /* For each value; DN_NONE outside the arena. In-place results share. */
    uint32_t *labels;    /* For each buffer. */
    int64_t end;         /* No buffer lives longer. */
    uint64_t *loads;     /* The bytes that are live at each time. */
    uint64_t peak_bytes;
    uint64_t no_reuse_bytes;
} dn_lifetimes;

/* Of the values on the device, or in another home. The caller frees them, also on failure. */
dunnage_status dn_lifetimes_find(const dn_ir *ir, dn_lifetimes *lifetimes);
dunnage_status dn_lifetimes_find_in(const dn_ir *ir, dn_home home, dn_lifetimes *lifetimes);
void dn_lifetimes_free(dn_lifetimes *lifetimes);

/* Whether the node is a copy in place, as the one before a scatter often is, and need not run. */
bool dn_lifetimes_is_idle(const dn_lifetimes *lifetimes, const dn_node *node);

#endif
