/* A patch of a product's input, as lines of its rows by segments of its columns. Each such part has
 * plain strides, and its padding at the ends of the line. */
#ifndef DN_BACKEND_CPU_COMPUTE_GEMM_LINES_H
#define DN_BACKEND_CPU_COMPUTE_GEMM_LINES_H

#include "backend/cpu/kernels/compute/compute.h"
#include "base/integer.h"

/* Neighbouring channels of one tap, or where nothing is padded, of several that lie together. */
typedef struct dn_tap_segment {
    int64_t offset, length;
    int64_t reach[DN_MAX_SPATIAL];
} dn_tap_segment;

static inline void dn_next_tap(const dn_problem *problem, int64_t *reach)
{
    for (int axis = problem->spatial_rank - 1; axis >= 0; axis--) {
        const dn_slide *slide = &problem->slides[axis];
        reach[axis] += slide->dilation;
        if (reach[axis] < slide->taps * slide->dilation)
            return;
        reach[axis] = 0;
    }
}

static inline int dn_find_segments(const dn_problem *problem, dn_patch patch,
                                   dn_tap_segment *segments)
{
    const dn_walk *columns = &problem->operands[DN_INPUT].columns;
    const bool joined = !problem->padded && dn_walk_stride(columns) == 1;
    dn_tap_segment next = {.length = problem->channels - patch.column % problem->channels};
    dn_problem_reach(problem, patch.column / problem->channels, next.reach);
    int count = 0;
    for (int64_t done = 0; done < patch.columns; done += segments[count++].length) {
        const int64_t column = patch.column + done, left = patch.columns - done;
        next.offset = dn_walk_offset(columns, column);
        next.length = joined ? dn_walk_run(columns, column, left) : DN_MIN(next.length, left);
        segments[count] = next;
        next.length = problem->channels;
        dn_next_tap(problem, next.reach);
    }
    return count;
}

/* Evenly spaced rows, which in a padded problem are places along the last spatial axis. */
typedef struct dn_line {
    int64_t offset, length;
    int64_t corner[DN_MAX_SPATIAL];
} dn_line;

static inline dn_line dn_find_line(const dn_problem *problem, int64_t row, int64_t most)
{
    const dn_matrix *input = &problem->operands[DN_INPUT];
    dn_line found = {.offset = input->offset + dn_walk_offset(&input->rows, row),
                     .length = dn_walk_run(&input->rows, row, most)};
    if (problem->padded) {
        const int64_t places = problem->slides[problem->spatial_rank - 1].places;
        found.length = DN_MIN(found.length, places - row % places);
        dn_problem_corner(problem, row, found.corner);
    }
    return found;
}

/* The places of a line at which a segment is no padding. */
static inline void dn_find_inside(const dn_problem *problem, const dn_line *l,
                                  const dn_tap_segment *s, int64_t *begin, int64_t *end)
{
    *begin = 0;
    *end = l->length;
    for (int axis = 0; problem->padded && axis < problem->spatial_rank; axis++) {
        const dn_slide *slide = &problem->slides[axis];
        const int64_t at = l->corner[axis] + s->reach[axis];
        if (axis + 1 < problem->spatial_rank) {
            *end = at >= 0 && at < slide->extent ? *end : 0;
            continue;
        }
        if (at + (*end - 1) * slide->stride >= slide->extent)
            *end = DN_MIN(*end, dn_divide_up(DN_MAX(slide->extent - at, 0), slide->stride));
        if (at < 0)
            *begin = DN_MIN(*end, dn_divide_up(-at, slide->stride));
    }
}

#endif
