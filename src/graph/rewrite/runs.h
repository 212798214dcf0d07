/* Cutting a move along a mapped axis into runs that need no map: a reflecting pad is a flipped
 * slice, the whole, and another flipped slice. */
#ifndef DN_GRAPH_REWRITE_RUNS_H
#define DN_GRAPH_REWRITE_RUNS_H

#include "graph/rewrite/term.h"

/* The run that starts at coordinate `*next`, which is moved to its end. A run on a border has no
 * source, and fails if a later step needs one. */
bool dn_move_take_run(const dn_term *move, int axis, int64_t *next, dn_term *run);

#endif
