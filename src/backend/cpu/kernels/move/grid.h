/* Evenly spaced places on several axes, in one or two arrays at once. */
#ifndef DN_BACKEND_CPU_MOVE_GRID_H
#define DN_BACKEND_CPU_MOVE_GRID_H

#include "backend/cpu/kernels/simd/simd.h"

typedef struct dn_grid {
    int64_t to, from; /* The present place. */
    int rank;
    struct {
        int64_t left, extent, to_stride, from_stride;
    } axes[DN_MAX_RANK + 1];
} dn_grid;

static inline void dn_grid_begin(dn_grid *grid, int64_t to, int64_t from)
{
    grid->to = to;
    grid->from = from;
    grid->rank = 0;
}

/* The innermost comes first. */
static inline void dn_grid_add_axis(dn_grid *grid, int64_t extent, int64_t to_stride,
                                    int64_t from_stride)
{
    if (extent == 1)
        return;
    grid->axes[grid->rank].left = grid->axes[grid->rank].extent = extent;
    grid->axes[grid->rank].to_stride = to_stride;
    grid->axes[grid->rank++].from_stride = from_stride;
}

/* False after the last place. */
DN_INLINE bool dn_grid_next(dn_grid *grid)
{
    for (int k = 0; k < grid->rank; k++) {
        grid->to += grid->axes[k].to_stride;
        grid->from += grid->axes[k].from_stride;
        if (--grid->axes[k].left)
            return true;
        grid->axes[k].left = grid->axes[k].extent;
        grid->to -= grid->axes[k].to_stride * grid->axes[k].extent;
        grid->from -= grid->axes[k].from_stride * grid->axes[k].extent;
    }
    return false;
}

#endif
