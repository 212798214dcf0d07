/* A walk: a normalised move, cut into tiles. A tile's columns lie along the destination's innermost
 * axis, and its rows along the axis that makes the best use of the source's cache lines. */
#ifndef DN_BACKEND_CPU_MOVE_WALK_H
#define DN_BACKEND_CPU_MOVE_WALK_H

#include "backend/cpu/kernels/steps/evaluate.h"

/* It points into itself, so it is never copied. */
typedef struct dn_walk {
    const dn_simd *simd;
    dn_job job; /* Of rank 2 or more. */
    dn_work work;
    bool bitwise; /* And in whole bytes. */
    int row_axis, column_axis;
    int64_t block[DN_MAX_RANK]; /* A whole tile's extents. */
    int64_t tile_count;
} dn_walk;

/* One of a walk's tiles. The source's placement leaves out its mapped axes. */
typedef struct dn_cursor {
    int64_t at[DN_MAX_RANK]; /* Its first element's coordinates. */
    dn_tile tile;
} dn_cursor;

void dn_walk_plan(dn_walk *walk, const dn_simd *simd, const dn_work *work);

void dn_walk_seek(const dn_walk *walk, int64_t tile, dn_cursor *cursor);

/* After the last tile comes the first. */
void dn_walk_next(const dn_walk *walk, dn_cursor *cursor);

/* Reads a tile of the source, which may have maps. A bitwise move's borders get their constants,
 * and any other's zero. */
void dn_read_mapped(const dn_walk *walk, const dn_cursor *cursor, dn_target target);

/* The part of a tile where none of these axes leaves the source. */
dn_region dn_inside_borders(const dn_walk *walk, const dn_cursor *cursor, uint32_t axes);

/* Reads a tile of the source through its indices. */
void dn_gather(const dn_walk *walk, const dn_tile *tile, dn_target target);

/* Writes the evaluator's values through the indices, in order. */
void dn_scatter(const dn_walk *walk, dn_evaluator *evaluator);

#endif
