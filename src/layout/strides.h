/* The algebra of views: what each way of looking at elements does to shape, strides and offset. */
#ifndef DN_LAYOUT_STRIDES_H
#define DN_LAYOUT_STRIDES_H

#include "layout/view.h"

/* A set of axes, a bit for each. */
typedef uint32_t dn_axes;

static inline bool dn_axes_hold(dn_axes axes, int axis)
{
    return axes >> axis & 1;
}

/* From a caller's list. Fails for an axis that is out of range or repeated. */
dunnage_status dn_axes_resolve(int count, const int64_t *list, int rank, dn_axes *axes);

/* `count` positions of an axis, `step` apart. The step is 1 unless there are two or more. */
typedef struct dn_slice {
    int64_t start, count, step;
} dn_slice;

/* By the rules of ONNX's Slice. `step` is not 0. */
dn_slice dn_slice_resolve(int64_t extent, int64_t start, int64_t end, int64_t step);

void dn_view_slice(dn_view *view, int axis, dn_slice slice);

static inline void dn_view_narrow(dn_view *view, int axis, int64_t start, int64_t count)
{
    dn_view_slice(view, axis, (dn_slice){start, count, 1});
}

enum { DN_NEW_AXIS = -1 };

/* Axis i of the result is axis `from[i]`, or a new one of extent 1. An axis that is not listed
 * stays at its first position. */
dn_view dn_view_rearrange(const dn_view *view, int rank, const int *from);

/* Cuts an axis into whole runs of `length`, dropping what is left over. The axis then counts runs,
 * and a new last axis, for which there must be room, counts within one. */
void dn_view_split_axis(dn_view *view, int axis, int64_t length);

/* Fills in an extent of -1, and fails unless the shape then holds the view's elements. */
dunnage_status dn_shape_infer(const dn_view *view, int rank, const int64_t *shape,
                              int64_t *inferred);

/* To a shape with as many elements. False where strides cannot express it. */
bool dn_view_reshape(const dn_view *view, int rank, const int64_t *shape, dn_view *reshaped);

/* By NumPy's rules. False where they forbid it. `stretched` may be `view`. */
bool dn_view_broadcast(const dn_view *view, int rank, const int64_t *shape, dn_view *stretched);

/* Grows the shape of `joint` until `view` broadcasts to it too. False where they disagree. */
bool dn_shape_join(dn_view *joint, const dn_view *view);

/* The axes that have stride 0, and so repeat their elements. */
dn_axes dn_view_repeated_axes(const dn_view *view);

/* Gives the axes extent 1. */
void dn_view_collapse(dn_view *view, dn_axes axes);

/* Makes the view dense, with its axes in the memory order of `model`, which has the same rank. */
void dn_view_pack_like(dn_view *view, const dn_view *model);

/* Makes [batch, channels, spatial...] dense, with the channels where they are or else innermost. */
void dn_view_pack_channels(dn_view *view, bool innermost);

/* Fails unless a view with any strides and offset stays within `capacity` elements. */
dunnage_status dn_view_check_bounds(const dn_view *view, int64_t capacity);

#endif
