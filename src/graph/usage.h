/* Which nodes use each value. */
#ifndef DN_GRAPH_USAGE_H
#define DN_GRAPH_USAGE_H

#include "graph/ir.h"

/* The numbers of nodes are DN_NONE where there is none. */
typedef struct dn_usage {
    uint32_t writers; /* How many nodes write it. */
    uint32_t last_write, last_use;
} dn_usage;

/* An entry for each slot, which the caller frees; NULL for lack of memory. */
dn_usage *dn_usage_find(const dn_ir *ir);

/* Whether the value has its last content before this node runs. */
static inline bool dn_usage_is_final(const dn_usage *usage, size_t node)
{
    return usage->writers == 0 || usage->last_write < node;
}

#endif
