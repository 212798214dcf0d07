/* A view: how coordinates map to the elements of a storage. Plain data. */
#ifndef DN_LAYOUT_VIEW_H
#define DN_LAYOUT_VIEW_H

#include "base/integer.h"
#include "base/range.h"
#include "base/status.h"
#include "layout/dtype.h"

/* Rank 8, with room for the axes that blocked layouts and blocked quantization add. */
enum { DN_MAX_RANK = 12 };

/* So that a position in bits, and the sum of two, never overflows. */
#define DN_MAX_ELEMENTS ((int64_t)1 << 55)

typedef struct dn_view {
    dunnage_dtype dtype;
    int rank;
    int64_t offset; /* Of coordinate zero, in elements from the storage's start. */
    int64_t shape[DN_MAX_RANK];
    int64_t strides[DN_MAX_RANK];
} dn_view;

/* The elements from `first` to `last` of a storage. */
typedef struct dn_span {
    int64_t first, last;
} dn_span;

/* Adds what one more axis reaches. */
static inline void dn_span_extend(dn_span *span, int64_t extent, int64_t stride)
{
    const int64_t reach = (extent - 1) * stride;
    span->first += DN_MIN(reach, 0);
    span->last += DN_MAX(reach, 0);
}

static inline dn_range dn_span_bytes(dn_span span, dunnage_dtype dtype)
{
    return (dn_range){(uint64_t)(span.first * dunnage_dtype_bits(dtype) / 8),
                      dn_dtype_bytes(dtype, span.last + 1)};
}

/* Fails for a bad rank, a negative extent, or more than DN_MAX_ELEMENTS. */
dunnage_status dn_shape_check(int rank, const int64_t *shape);

/* A checked row-major view at offset 0. */
dunnage_status dn_view_contiguous(dunnage_dtype dtype, int rank, const int64_t *shape,
                                  dn_view *view);

/* Makes the view dense at offset 0, with its axes in memory in `order`, outermost first. */
void dn_view_pack(dn_view *view, const int *order);

/* The same in row-major order. */
void dn_view_pack_rows(dn_view *view);

/* The view's axes from the largest stride to the smallest. Broadcast and unit axes, whose strides
 * say nothing, keep their places. */
void dn_view_axis_order(const dn_view *view, int *order);

static inline int64_t dn_view_count(const dn_view *view)
{
    int64_t count = 1;
    for (int axis = 0; axis < view->rank; axis++)
        count *= view->shape[axis];
    return count;
}

/* Of all its elements. Views of different types compare by this. */
static inline int64_t dn_view_bits(const dn_view *view)
{
    return dn_view_count(view) * dunnage_dtype_bits(view->dtype);
}

bool dn_view_is_contiguous(const dn_view *view);
bool dn_view_same_shape(const dn_view *a, const dn_view *b);

/* Whether both give each coordinate the same element. */
bool dn_view_equal(const dn_view *a, const dn_view *b);

/* Of a view that is not empty. */
static inline dn_span dn_view_span(const dn_view *view)
{
    dn_span span = {view->offset, view->offset};
    for (int axis = 0; axis < view->rank; axis++)
        dn_span_extend(&span, view->shape[axis], view->strides[axis]);
    return span;
}

/* The least range that holds every element; empty for an empty view. */
dn_range dn_view_range(const dn_view *view);

/* Turns a possibly negative axis into one below `rank`, or fails. */
dunnage_status dn_axis_resolve(int64_t axis, int rank, int *resolved);

/* "[1, 3, 224, 224]", for messages: dn_shape_text(rank, shape).text */
typedef struct dn_shape_string {
    char text[DN_MAX_RANK * 22 + 3];
} dn_shape_string;

dn_shape_string dn_shape_text(int rank, const int64_t *shape);

#endif
