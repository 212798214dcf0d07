/* A blueprint: a graph after its passes, with all that follows from it without touching memory. It
 * never changes, and the graph and its programs share it. */
#ifndef DN_GRAPH_BLUEPRINT_H
#define DN_GRAPH_BLUEPRINT_H

#include "graph/fit/fit.h"

enum { DN_PASS_COUNT = DUNNAGE_PASS_BARRIERS + 1 };

typedef struct dn_blueprint {
    dn_refcount references;
    dn_layout whole;
    dn_layout fitted;        /* Zeroed if the whole graph fits. */
    const dn_layout *layout; /* The one of the two that programs run. */
    dn_budget budget;
    bool
        by_driver; /* The budget is what the driver said was free, and the user gave none as low. */
    bool snug;     /* The user gave a budget, so programs take no byte more than they need. */
    dunnage_graph_report report;
    dunnage_graph_saving savings[DN_PASS_COUNT];
} dn_blueprint;

/* Takes over what `ir` holds, also on failure, and leaves it zeroed. `workspace` may be NULL. */
dunnage_status dn_blueprint_create(dn_ir *ir, const dunnage_workspace *workspace,
                                   const dunnage_speeds *speeds, dn_blueprint **blueprint);

dn_blueprint *dn_blueprint_retain(dn_blueprint *blueprint);
void dn_blueprint_release(dn_blueprint *blueprint);

#endif
