/* The model of time. A kernel takes a fixed time, and then its arithmetic and its traffic, which
 * overlap only in part, and so are added as squares. A crossing in long runs goes to the copy
 * engine, beside the kernels. */
#ifndef DN_GRAPH_FIT_COST_H
#define DN_GRAPH_FIT_COST_H

#include "graph/fit/fit.h"

/* Completes a budget that has its speeds. The backend says how long a job takes beside a large
 * product, and the speeds how long that does. */
void dn_cost_calibrate(dn_budget *budget, const dn_backend *backend);

double dn_cost_flops(const dn_job *job);

/* Without the fixed time, which the jobs of one node share. */
double dn_cost_job(const dn_budget *budget, const dn_job *job, const uint32_t *values);

/* Of a node of a graph, as it runs with all of its operands on the device. */
double dn_cost_node(const dn_budget *budget, const dn_node *node);

/* For bytes that lie in runs of `run_bytes` on the host: whether the copy engine takes them, and
 * not a kernel; and the time. */
bool dn_cost_is_transfer(const dn_budget *budget, double run_bytes);
double dn_cost_crossing(const dn_budget *budget, double bytes, double run_bytes);

/* From the end of a kernel to the start of a transfer that waits for it, or the other way round. */
double dn_cost_handover(const dn_budget *budget);

/* To copy an input from the caller's memory, or an output to it. */
double dn_cost_port(const dn_budget *budget, double bytes, bool on_device);

/* The host waits for a run, and across a bus for its inputs and for its outputs too. */
double dn_cost_waits(const dn_budget *budget);

/* Whether all that a node does is to copy between the host and the device. */
bool dn_node_is_fetch(const dn_ir *ir, const dn_node *node);
bool dn_node_is_store(const dn_ir *ir, const dn_node *node);

#endif
