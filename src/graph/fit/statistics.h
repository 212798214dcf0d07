/* A statistic of a whole picture is one job, which no tile can take a share of. Its stages are jobs
 * that tiles can: sums of small parts, and a move that applies their total. */
#ifndef DN_GRAPH_FIT_STATISTICS_H
#define DN_GRAPH_FIT_STATISTICS_H

#include "graph/ir.h"

/* Derives `staged` from `whole`, with each norm, softmax and reduction whose rows would cross tiles
 * in stages. `*changed` says whether there was one. The caller frees `staged`, also on failure. */
dunnage_status dn_fit_stage_statistics(const dn_ir *whole, dn_ir *staged, bool *changed);

#endif
