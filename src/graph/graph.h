/* A graph: a tracer until it is planned, and a blueprint from then on. */
#ifndef DN_GRAPH_GRAPH_H
#define DN_GRAPH_GRAPH_H

#include "graph/blueprint.h"
#include "graph/kept.h"
#include "graph/tracer.h"

struct dunnage_graph {
    dn_graph_tracer tracer;
    dunnage_queue *queue;
    dunnage_workspace *workspace; /* NULL if it shares none. */
    dn_blueprint *blueprint;
    dn_kept *kept;
    dunnage_speeds speeds; /* With the defaults filled in. */
    bool timed;            /* Speeds were given, so reports have seconds. */
};

/* Gives the graph its blueprint, unless it has one. */
dunnage_status dn_graph_seal(dunnage_graph *graph);

#endif
