#include "graph/rewrite/locate.h"

#include "base/integer.h"

static int64_t direction(const dn_view *view, int axis)
{
    return view->shape[axis] > 1 && view->strides[axis] < 0 ? -1 : 1;
}

/* Whether `walker` steps from the end of a row of `inner` to the start of the next. */
static bool walks_as_one(const dn_view *walker, const dn_view *view, int outer, int inner)
{
    return walker->strides[outer] * direction(view, outer) ==
           walker->strides[inner] * direction(view, inner) * view->shape[inner];
}

bool dn_frame_create(const dn_view *view, int companion_count, const dn_view *companions,
                     uint32_t apart, dn_frame *frame)
{
    if (dn_view_count(view) == 0)
        return false;
    int order[DN_MAX_RANK];
    dn_view_axis_order(view, order);
    *frame = (dn_frame){.view = view, .first = dn_view_span(view).first};

    for (int i = 0; i < view->rank; i++) {
        const int axis = order[i];
        if (view->shape[axis] == 1)
            continue;
        if (view->strides[axis] == 0)
            return false;

        const int outer = frame->count ? frame->digits[frame->count - 1].axis : -1;
        bool joins = outer >= 0 && !((apart >> outer | apart >> axis) & 1) &&
                     walks_as_one(view, view, outer, axis);
        for (int k = 0; joins && k < companion_count; k++)
            joins = walks_as_one(&companions[k], view, outer, axis);

        const int64_t rows = joins ? frame->digits[--frame->count].extent : 1;
        frame->digits[frame->count++] =
            (struct dn_digit){rows * view->shape[axis], dn_abs(view->strides[axis]), axis};
    }
    return true;
}

int64_t dn_frame_factor(const dn_frame *frame, int64_t extent, int64_t stride)
{
    if (extent <= 1 || stride == 0)
        return 1;
    for (int d = frame->count - 1; d >= 0; d--) {
        const int64_t factor = frame->digits[d].stride / dn_abs(stride);
        if (factor > 1 && factor < extent && extent % factor == 0 &&
            frame->digits[d].stride % stride == 0)
            return factor;
    }
    return 1;
}

/* Adds the digits of a distance to outer coordinates. False if something is left over. */
static bool add_digits(const dn_frame *frame, int64_t distance, int64_t *coordinates)
{
    for (int d = 0; d < frame->count; d++) {
        const struct dn_digit *digit = &frame->digits[d];
        coordinates[digit->axis] += distance / digit->stride * direction(frame->view, digit->axis);
        distance %= digit->stride;
    }
    return distance == 0;
}

/* A unit axis may have any stride, but kernels know their layouts best by the natural one. */
static bool is_natural(const dn_frame *frame, int64_t stride)
{
    return frame->count && stride > 0 &&
           stride <= frame->digits[0].extent * frame->digits[0].stride;
}

bool dn_locate(const dn_frame *frame, const dn_view *inner, dn_location *location)
{
    const dn_view *outer = frame->view;
    if (inner->dtype != outer->dtype || dn_view_count(inner) == 0)
        return false;

    *location = (dn_location){0};
    for (int axis = 0; axis < outer->rank; axis++)
        location->start[axis] = direction(outer, axis) < 0 ? outer->shape[axis] - 1 : 0;
    if (!add_digits(frame, inner->offset - frame->first, location->start))
        return false;
    for (int i = 0; i < inner->rank; i++) {
        if (inner->shape[i] > 1 && !add_digits(frame, inner->strides[i], location->steps[i]))
            return false;
        if (inner->shape[i] == 1 && is_natural(frame, inner->strides[i]))
            add_digits(frame, inner->strides[i], location->steps[i]);
    }

    for (int d = 0; d < frame->count; d++) {
        const int axis = frame->digits[d].axis;
        const int64_t extent = frame->digits[d].extent;
        const int64_t lowest = direction(outer, axis) < 0 ? outer->shape[axis] - extent : 0;
        const dn_span span = dn_location_span(location, inner, axis);
        if (span.first < lowest || span.last >= lowest + extent)
            return false;
    }
    return true;
}

dn_view dn_location_follow(const dn_location *location, const dn_view *inner,
                           const dn_view *companion)
{
    dn_view result = *inner;
    result.dtype = companion->dtype;
    result.offset = companion->offset;
    for (int i = 0; i < inner->rank; i++)
        result.strides[i] = 0;
    for (int axis = 0; axis < companion->rank; axis++) {
        result.offset += location->start[axis] * companion->strides[axis];
        for (int i = 0; i < inner->rank; i++)
            result.strides[i] += location->steps[i][axis] * companion->strides[axis];
    }
    return result;
}

dn_span dn_location_span(const dn_location *location, const dn_view *inner, int axis)
{
    dn_span span = {location->start[axis], location->start[axis]};
    for (int i = 0; i < inner->rank; i++)
        dn_span_extend(&span, inner->shape[i], location->steps[i][axis]);
    return span;
}
