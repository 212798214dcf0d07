/* Whether views share memory. The answers are exact, except that contrived strides, which would
 * take long to decide, count as overlapping. */
#ifndef DN_LAYOUT_OVERLAP_H
#define DN_LAYOUT_OVERLAP_H

#include "layout/view.h"

/* The storage of `b` starts `distance` bytes after that of `a`. */
bool dn_views_overlap(const dn_view *a, const dn_view *b, int64_t distance);

/* Whether two coordinates give the same element, so that the view cannot be written. */
bool dn_view_overlaps_itself(const dn_view *view);

#endif
