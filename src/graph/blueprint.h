/* A blueprint: a graph after its passes, with all that follows from it without touching memory. It
 * never changes, and the graph and its programs share it. */
#ifndef DN_GRAPH_BLUEPRINT_H
#define DN_GRAPH_BLUEPRINT_H

#include "graph/arena.h"
#include "graph/weights.h"

enum { DN_PASS_COUNT = DUNNAGE_PASS_BARRIERS + 1 };

typedef struct dn_blueprint {
    dn_refcount references;
    dn_ir ir;
    dn_arena arena;
    dn_weights weights;
    dunnage_graph_report report;
    dunnage_graph_saving savings[DN_PASS_COUNT];
} dn_blueprint;

/* Takes over what `ir` holds, also on failure, and leaves it zeroed. */
dunnage_status dn_blueprint_create(dn_ir *ir, dn_blueprint **blueprint);

dn_blueprint *dn_blueprint_retain(dn_blueprint *blueprint);
void dn_blueprint_release(dn_blueprint *blueprint);

#endif
