/* The normaliser: rewrites a move as the simplest one that does the same, so that a few kernels
 * serve every shape. */
#ifndef DN_LAYOUT_NORMALISE_H
#define DN_LAYOUT_NORMALISE_H

#include "layout/job.h"

/* For a move with at least one element. Afterwards:
 * - the rank is at least 1, and no other axis of extent 1 is left;
 * - maps that never leave the source have become strides;
 * - the destination's strides are positive and fall from axis to axis (a scatter keeps its order);
 * - neighbouring axes that every operand walks as one are one. */
void dn_move_normalise(dn_job *job);

/* Whether a move only copies bits: it has a source, and no step but a constant border. */
bool dn_move_is_bitwise(const dn_job *job);

bool dn_move_has_maps(const dn_job *job);

/* The updates of a scatter that may all land on one element; 1 for another move. */
int64_t dn_move_turns(const dn_job *job);

/* For a normalised bitwise move: joins neighbours on the last axis into unsigned elements of up to
 * `bits` (at most 64), as far as extents, strides and offsets allow, and normalises again. */
void dn_move_widen(dn_job *job, int bits);

/* Restricts a move to `extent` positions of an axis, from `start`. */
void dn_move_narrow(dn_job *job, int axis, int64_t start, int64_t extent);

/* The source coordinate that destination coordinate `i` reads, or -1 on a border. */
int64_t dn_map_apply(const dn_axis_map *map, int64_t source_extent, int64_t i);

#endif
