/* A launch of a user's kernel that declares how it splits. The search sees it as a move that only
 * lists its tensors, and a piece of it is a launch on slices of those. */
#ifndef DN_GRAPH_FIT_LAUNCH_H
#define DN_GRAPH_FIT_LAUNCH_H

#include "graph/ir.h"
#include "runtime/user/split.h"

/* NULL, and no term, unless the node is such a launch. */
const dn_splits *dn_launch_load(const dn_ir *ir, const dn_node *node, dn_term *term);

/* The piece writes the box, and reads the slices that its launch is given. */
void dn_launch_make_piece(const dn_splits *splits, const dn_job *job, const dn_box *box,
                          dn_job *piece);

/* Appends the launch for the piece of `node` with this box. `piece` has the tile's own values. */
dunnage_status dn_launch_write(dn_ir *ir, const dn_node *node, const dn_box *box,
                               const dn_term *piece);

#endif
