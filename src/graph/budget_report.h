/* What a budget does to a graph, and what other budgets would do. */
#ifndef DN_GRAPH_BUDGET_REPORT_H
#define DN_GRAPH_BUDGET_REPORT_H

#include "graph/blueprint.h"

/* Fills in that part of a new blueprint's report. Seconds are given only if it is `timed`. */
dunnage_status dn_budget_describe(dn_blueprint *blueprint, bool timed);

#endif
