/* A piece of a job that reads no more than it must. Narrowing alone leaves a move's source whole
 * along its maps and indices, which would keep pads and resizes out of every tile. */
#ifndef DN_GRAPH_FIT_PIECE_H
#define DN_GRAPH_FIT_PIECE_H

#include "graph/ir.h"
#include "layout/narrow.h"

/* The indices of a gather along one axis, if they are a short constant; else NULL. */
const void *dn_piece_table(const dn_ir *ir, const dn_term *term);

/* Widens a box of the destination to the job's grains. */
void dn_piece_align(const dn_job *job, dn_box *box);

/* With a `table`, a gather's source starts at the least index of the piece. That is returned, and
 * must be taken off the indices before the piece can run. */
int64_t dn_piece_make(const dn_job *job, const void *table, const dn_box *box, dn_job *piece);

#endif
