/* A trace, as the scheduler fills it and its writers read it. */
#ifndef DN_RUNTIME_TRACE_H
#define DN_RUNTIME_TRACE_H

#include "backend/backend.h"
#include "hazard/hazards.h"

#include <dunnage/trace.h>

#define DN_NOT_TRACED SIZE_MAX

/* Lanes, after the backend's. */
enum { DN_TRACE_HOST = DN_LANE_COUNT, DN_TRACE_JOIN };

typedef struct dn_trace_node {
    char *label;    /* NULL for a join, which is no command but stands for its predecessors. */
    uint64_t queue; /* 0 for none. */
    int lane;
    dn_times times;
} dn_trace_node;

typedef struct dn_trace_edge {
    size_t from, to;
    bool by_hazard; /* Or else an event or the queue's order asked for it. */
    dn_hazard hazard;
    dn_range range;
} dn_trace_edge;

struct dunnage_trace {
    DN_ARRAY(dn_trace_node) nodes;
    DN_ARRAY(dn_trace_edge) edges;
    DN_ARRAY(size_t) commands; /* The nodes that are no joins. */
    dn_hazards hazards;        /* Never pruned, so that the edges do not depend on timing. */
    bool out_of_memory;
};

/* These never fail: a trace that runs out of memory says so when it ends. They return, and ignore,
 * DN_NOT_TRACED for a node that was left out. */
size_t dn_trace_add(dunnage_trace *trace, const char *label, uint64_t queue, int lane,
                    const dn_accesses *accesses);
size_t dn_trace_add_join(dunnage_trace *trace);
void dn_trace_add_order(dunnage_trace *trace, size_t from, size_t to);
void dn_trace_set_times(dunnage_trace *trace, size_t node, dn_times times);

const char *dn_trace_lane_name(int lane);

#endif
