/* Finding a graph's budget, from its options, its workspace and its device, and keeping it. */
#ifndef DN_GRAPH_BUDGET_H
#define DN_GRAPH_BUDGET_H

#include "graph/workspace.h"

/* Copies the caller's speeds, or NULL, and gives those that are 0 the value of the device's kind.
 */
dunnage_status dn_speeds_read(const dunnage_device *device, const dunnage_speeds *given,
                              dunnage_speeds *speeds);

/* Plans the blueprint's whole graph, fills in its budget but for the speeds, and fits the graph if
 * it exceeds that. `workspace` may be NULL. */
dunnage_status dn_budget_apply(dn_blueprint *blueprint, const dunnage_workspace *workspace);

/* The most device memory that may be held while a program is loaded. Never 0. That of a fitted
 * graph takes no more then than when it runs, so its peak holds whichever budget was given. */
uint64_t dn_budget_ceiling(const dn_blueprint *blueprint, const dunnage_workspace *workspace);

#endif
