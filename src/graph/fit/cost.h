/* The model of time. A kernel takes a fixed time, and then as long as its arithmetic or its
 * traffic, whichever is longer. A crossing in long runs goes to the copy engine, beside the
 * kernels. */
#ifndef DN_GRAPH_FIT_COST_H
#define DN_GRAPH_FIT_COST_H

#include "graph/fit/fit.h"

double dn_cost_flops(const dn_job *job);

/* Without the fixed time, which the jobs of one node share. */
double dn_cost_job(const dn_budget *budget, const dn_job *job);

/* Of a node of a graph, as it runs with all of its operands on the device. */
double dn_cost_node(const dn_budget *budget, const dn_node *node);

/* For `bytes` that lie in runs of `run_bytes` on the host: whether the copy engine takes them, and
 * not a kernel; and the time. */
bool dn_cost_is_transfer(const dn_budget *budget, double bytes, double run_bytes);
double dn_cost_crossing(const dn_budget *budget, double bytes, double run_bytes);

/* Whether all that a node does is to copy between the host and the device. */
bool dn_node_is_fetch(const dn_ir *ir, const dn_node *node);
bool dn_node_is_store(const dn_ir *ir, const dn_node *node);

#endif
