/* What the kernels of pooling and depthwise convolution share. */
#ifndef DN_BACKEND_CPU_COMPUTE_WINDOW_H
#define DN_BACKEND_CPU_COMPUTE_WINDOW_H

#include "backend/cpu/kernels/compute/compute.h"
#include "base/integer.h"

typedef struct dn_tap_range {
    int64_t first, count;
} dn_tap_range;

/* From the first tap to the last. */
static inline int64_t dn_slide_reach(const dn_slide *slide)
{
    return (slide->taps - 1) * slide->dilation;
}

/* How many places, from the one at `corner` and up to `most`, have the same taps inside the input.
 */
static inline int64_t dn_places_alike(const dn_slide *slide, int64_t corner, int64_t most)
{
    const int64_t spare = slide->extent - 1 - corner - dn_slide_reach(slide);
    return corner < 0 || spare < 0 ? 1 : DN_MIN(spare / slide->stride + 1, most);
}

/* The taps of one axis that fall inside the input, or inside it and its padding, when the first
 * reads the coordinate `corner`. */
static inline dn_tap_range dn_taps_inside(const dn_slide *slide, int64_t corner, bool with_padding)
{
    const int64_t skipped = with_padding ? 0 : DN_MAX(-corner, 0);
    const int64_t left = slide->extent + (with_padding ? slide->after : 0) - corner;
    if (skipped == 0 && left > dn_slide_reach(slide))
        return (dn_tap_range){0, slide->taps};
    const int64_t first = dn_divide_up(skipped, slide->dilation);
    const int64_t end = DN_MIN(dn_divide_up(DN_MAX(left, 0), slide->dilation), slide->taps);
    return (dn_tap_range){first, DN_MAX(end - first, 0)};
}

static inline dn_tap_mode dn_tap_mode_of(const dn_job *job)
{
    if (job->kind == DN_JOB_CONV)
        return DN_TAPS_WEIGHTED;
    return job->pool.reduction == DUNNAGE_REDUCE_MAX ? DN_TAPS_MAX : DN_TAPS_SUM;
}

static inline bool dn_window_is_mean(const dn_job *job)
{
    return job->kind == DN_JOB_POOL && job->pool.reduction == DUNNAGE_REDUCE_MEAN;
}

/* Each computes the job if it is of its kind, and else returns false. The first takes channels that
 * would not fill the lanes, and the second float32 with the channels innermost. */
bool dn_cpu_window_planes(const dn_computation *c);
bool dn_cpu_window_lines(const dn_computation *c);

#endif
