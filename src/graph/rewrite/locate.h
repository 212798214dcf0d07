/* Where one view lies within another of the same storage, as an affine map between their
 * coordinates. With it, whatever is laid out like the outer view can be read like the inner one. */
#ifndef DN_GRAPH_REWRITE_LOCATE_H
#define DN_GRAPH_REWRITE_LOCATE_H

#include "layout/view.h"

/* An outer view as a number system: the digits of an element's position are its coordinates. */
typedef struct dn_frame {
    const dn_view *view;
    int64_t first; /* The lowest position. */
    int count;
    struct dn_digit {
        int64_t extent, stride; /* Strides are positive, and fall. */
        int axis;               /* The innermost, where the digit is several of the view's axes. */
    } digits[DN_MAX_RANK];
} dn_frame;

/* Borrows `view`, and fails if that is empty or broadcast. Neighbouring axes make one digit if the
 * `companions`, which are the views that will be followed, all walk them as one too, and neither is
 * among the bits of `apart`. */
bool dn_frame_create(const dn_view *view, int companion_count, const dn_view *companions,
                     uint32_t apart, dn_frame *frame);

/* For an inner axis that runs over several digits: the extent of the inner part to split off. 1 if
 * there is none. */
int64_t dn_frame_factor(const dn_frame *frame, int64_t extent, int64_t stride);

/* Outer coordinate j is start[j] + the sum of steps[i][j] × inner coordinate i. Within a digit of
 * several axes, the innermost takes all of the count. */
typedef struct dn_location {
    int64_t start[DN_MAX_RANK];
    int64_t steps[DN_MAX_RANK][DN_MAX_RANK];
} dn_location;

/* Fails unless every element of `inner` is in the frame, and the map is affine. */
bool dn_locate(const dn_frame *frame, const dn_view *inner, dn_location *location);

/* The elements of `companion`, a view with the outer shape, at the coordinates of `inner`. */
dn_view dn_location_follow(const dn_location *location, const dn_view *inner,
                           const dn_view *companion);

/* The least and the greatest coordinate that `inner` has on an outer axis. */
dn_span dn_location_span(const dn_location *location, const dn_view *inner, int axis);

#endif
