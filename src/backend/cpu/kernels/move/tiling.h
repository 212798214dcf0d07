/* A tiling: a normalised move, cut into boxes, and those into tiles.
 *
 * A box is for the memory system: it spans as many axes as it takes for both the source and the
 * destination to be touched in long runs. A tile is for the loops: its columns lie along the
 * destination's innermost axis, and its rows along one other. */
#ifndef DN_BACKEND_CPU_MOVE_WALK_H
#define DN_BACKEND_CPU_MOVE_WALK_H

#include "backend/cpu/kernels/move/stage.h"
#include "backend/cpu/kernels/steps/evaluate.h"

typedef enum dn_route {
    DN_ROUTE_DIRECT,   /* Tiles are written where they belong. */
    DN_ROUTE_STAGED,   /* Boxes go through a stage. */
    DN_ROUTE_STREAMED, /* Whole rows go straight from the source, past the cache. */
} dn_route;

/* It points into itself, so it is never copied. */
typedef struct dn_cpu_tiling {
    const dn_simd *simd;
    dn_job job; /* Of rank 2 or more. */
    dn_work work;
    bool bitwise; /* And in whole bytes, and no scatter. */
    bool plain;   /* Bitwise, without maps or indices. */
    bool streaming;
    dn_route route;

    int row_axis, column_axis;
    int64_t box[DN_MAX_RANK], tile[DN_MAX_RANK]; /* The extents of whole ones. */
    int64_t box_count;

    int run_axis; /* A box's axes from this one on are one run of the destination. */
    int64_t staged_strides[DN_MAX_RANK];

    /* For each operand, its axes from the innermost to the outermost. */
    int8_t axis_orders[DN_MAX_OPERANDS][DN_MAX_RANK];
    uint32_t far_operands; /* A bit for each input that is too large to stay in the cache. */
} dn_cpu_tiling;

typedef struct dn_cpu_box {
    int64_t at[DN_MAX_RANK], extents[DN_MAX_RANK];
} dn_cpu_box;

/* One of a box's tiles. The source's placement leaves out its mapped axes, and on the staged route
 * the destination's is in the stage. */
typedef struct dn_cpu_cursor {
    int64_t at[DN_MAX_RANK];
    dn_tile tile;
} dn_cpu_cursor;

/* With `streaming`, the destination is written past the cache if its layout allows. */
void dn_tiling_plan(dn_cpu_tiling *tiling, const dn_simd *simd, const dn_work *work,
                    bool streaming);

/* After the last box comes the first. */
void dn_box_seek(const dn_cpu_tiling *tiling, int64_t number, dn_cpu_box *box);
void dn_box_next(const dn_cpu_tiling *tiling, dn_cpu_box *box);

/* Of the box's first element, in a view without maps. */
int64_t dn_box_position(const dn_view *view, const dn_cpu_box *box);

/* The second returns false after the box's last tile. */
void dn_cursor_begin(const dn_cpu_tiling *tiling, const dn_cpu_box *box, dn_cpu_cursor *cursor);
bool dn_cursor_next(const dn_cpu_tiling *tiling, const dn_cpu_box *box, dn_cpu_cursor *cursor);

/* Writes out a staged box, and prefetches the `next`, if there is one. */
void dn_box_write(const dn_cpu_tiling *tiling, const dn_cpu_box *box, const dn_cpu_box *next,
                  dn_stage *stage);

/* Reads a tile of the source, which may have maps. A bitwise move's borders get their constants,
 * and any other's zero. */
void dn_read_mapped(const dn_cpu_tiling *tiling, const dn_cpu_cursor *cursor, dn_target target);

/* Whether the last axis is a few lines or more of the source's row, between narrow margins. Such
 * rows may take the streamed route. */
bool dn_has_narrow_margins(const dn_job *job);

/* The part of a tile where none of these axes leaves the source. */
dn_region dn_inside_borders(const dn_cpu_tiling *tiling, const dn_cpu_cursor *cursor,
                            uint32_t axes);

/* Reads a tile of the source through its indices. */
void dn_gather(const dn_cpu_tiling *tiling, const dn_tile *tile, dn_target target);

/* Writes the evaluator's values through the indices, in order. */
void dn_scatter(const dn_cpu_tiling *tiling, dn_evaluator *evaluator);

#endif
