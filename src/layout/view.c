#include "layout/view.h"

#include <inttypes.h>
#include <stdio.h>

dunnage_status dn_shape_check(int rank, const int64_t *shape)
{
    DN_REQUIRE(rank >= 0, "rank is %d; expected 0 or more", rank);
    if (rank > DN_MAX_RANK)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "rank is %d; the limit is %d", rank, DN_MAX_RANK);
    DN_REQUIRE(shape || rank == 0, "shape is NULL; expected %d extents", rank);

    /* An empty axis counts as 1, since the other axes' strides must still fit. */
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++) {
        DN_REQUIRE(shape[axis] >= 0, "shape %s has a negative extent",
                   dn_shape_text(rank, shape).text);
        DN_REQUIRE(DN_MUL_FITS(count, DN_MAX(shape[axis], 1), &count) && count <= DN_MAX_ELEMENTS,
                   "shape %s overflows: the limit is 2^55 elements",
                   dn_shape_text(rank, shape).text);
    }
    return DUNNAGE_OK;
}

dunnage_status dn_view_contiguous(dunnage_dtype dtype, int rank, const int64_t *shape,
                                  dn_view *view)
{
    DN_TRY(dn_dtype_check(dtype));
    DN_TRY(dn_shape_check(rank, shape));
    dn_view result = {.dtype = dtype, .rank = rank};
    for (int axis = 0; axis < rank; axis++)
        result.shape[axis] = shape[axis];
    dn_view_pack_rows(&result);
    *view = result;
    return DUNNAGE_OK;
}

void dn_view_pack(dn_view *view, const int *order)
{
    int64_t stride = 1;
    for (int i = view->rank - 1; i >= 0; i--) {
        view->strides[order[i]] = stride;
        stride *= DN_MAX(view->shape[order[i]], 1);
    }
    view->offset = 0;
}

void dn_view_pack_rows(dn_view *view)
{
    static const int row_major[DN_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    dn_view_pack(view, row_major);
}

static bool has_direction(const dn_view *view, int axis)
{
    return view->shape[axis] > 1 && view->strides[axis] != 0;
}

void dn_view_axis_order(const dn_view *view, int *order)
{
    int sorted[DN_MAX_RANK] = {0}, count = 0;
    for (int axis = 0; axis < view->rank; axis++) {
        if (!has_direction(view, axis))
            continue;
        int i = count++;
        for (; i > 0 && dn_abs(view->strides[sorted[i - 1]]) < dn_abs(view->strides[axis]); i--)
            sorted[i] = sorted[i - 1];
        sorted[i] = axis;
    }
    for (int axis = 0, next = 0; axis < view->rank; axis++)
        order[axis] = has_direction(view, axis) ? sorted[next++] : axis;
}

bool dn_view_is_contiguous(const dn_view *view)
{
    int64_t stride = 1;
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        if (view->shape[axis] != 1 && view->strides[axis] != stride)
            return dn_view_count(view) == 0;
        stride *= view->shape[axis];
    }
    return true;
}

bool dn_view_same_shape(const dn_view *a, const dn_view *b)
{
    if (a->rank != b->rank)
        return false;
    for (int axis = 0; axis < a->rank; axis++) {
        if (a->shape[axis] != b->shape[axis])
            return false;
    }
    return true;
}

bool dn_view_equal(const dn_view *a, const dn_view *b)
{
    if (a->dtype != b->dtype || a->offset != b->offset || !dn_view_same_shape(a, b))
        return false;
    for (int axis = 0; axis < a->rank; axis++) {
        if (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis])
            return false;
    }
    return true;
}

dn_range dn_view_range(const dn_view *view)
{
    return dn_view_count(view) ? dn_span_bytes(dn_view_span(view), view->dtype) : (dn_range){0};
}

dunnage_status dn_axis_resolve(int64_t axis, int rank, int *resolved)
{
    if (axis < -rank || axis >= rank)
        return DN_FAIL(DUNNAGE_OUT_OF_RANGE, "axis %" PRId64 " is out of range for rank %d", axis,
                       rank);
    *resolved = (int)(axis < 0 ? axis + rank : axis);
    return DUNNAGE_OK;
}

dn_shape_string dn_shape_text(int rank, const int64_t *shape)
{
    dn_shape_string result = {"["};
    size_t length = 1;
    for (int axis = 0; axis < DN_MIN(rank, DN_MAX_RANK); axis++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64,
                                   axis ? ", " : "", shape[axis]);
    result.text[length] = ']';
    return result;
}
