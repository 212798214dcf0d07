#include "layout/strides.h"

#include "base/integer.h"

#include <inttypes.h>

dunnage_status dn_axes_resolve(int count, const int64_t *list, int rank, dn_axes *axes)
{
    DN_REQUIRE(count >= 0, "count is %d; expected 0 or more", count);
    DN_REQUIRE(list || count == 0, "axes is NULL; expected %d axes", count);
    dn_axes found = 0;
    for (int i = 0; i < count; i++) {
        int axis;
        DN_TRY(dn_axis_resolve(list[i], rank, &axis));
        DN_REQUIRE(!dn_axes_hold(found, axis), "axis %d is given twice", axis);
        found |= 1u << axis;
    }
    *axes = found;
    return DUNNAGE_OK;
}

static int64_t clamp_bound(int64_t bound, int64_t extent, int64_t least, int64_t most)
{
    if (bound < 0)
        bound += extent;
    return DN_MIN(DN_MAX(bound, least), most);
}

dn_slice dn_slice_resolve(int64_t extent, int64_t start, int64_t end, int64_t step)
{
    const bool forward = step > 0;
    const int64_t most = forward ? extent : extent - 1;
    start = clamp_bound(start, extent, 0, most);
    end = clamp_bound(end, extent, forward ? 0 : -1, most);
    if (forward ? end <= start : end >= start)
        return (dn_slice){0, 0, 1};

    /* The dividend has the step's sign, so that INT64_MIN is never negated. */
    const int64_t count = (end - start + (forward ? -1 : 1)) / step + 1;
    return (dn_slice){start, count, count > 1 ? step : 1};
}

void dn_view_slice(dn_view *view, int axis, dn_slice slice)
{
    if (slice.count > 0)
        view->offset += slice.start * view->strides[axis];
    view->shape[axis] = slice.count;
    view->strides[axis] *= slice.step;
}

dn_view dn_view_rearrange(const dn_view *view, int rank, const int *from)
{
    dn_view result = {.dtype = view->dtype, .rank = rank, .offset = view->offset};
    int64_t row = 1; /* A new axis takes the stride that it would have in a dense view. */
    for (int axis = rank - 1; axis >= 0; axis--) {
        const bool added = from[axis] == DN_NEW_AXIS;
        result.shape[axis] = added ? 1 : view->shape[from[axis]];
        result.strides[axis] = added ? row : view->strides[from[axis]];
        row = result.strides[axis] * DN_MAX(result.shape[axis], 1);
    }
    return result;
}

void dn_view_split_axis(dn_view *view, int axis, int64_t length)
{
    const int inner = view->rank++;
    view->shape[inner] = length;
    view->strides[inner] = view->strides[axis];
    view->shape[axis] /= length;
    view->strides[axis] *= view->shape[axis] ? length : 1;
}

dunnage_status dn_shape_infer(const dn_view *view, int rank, const int64_t *shape,
                              int64_t *inferred)
{
    if (rank < 0 || rank > DN_MAX_RANK || !shape)
        DN_TRY(dn_shape_check(rank, shape));
    int unknown = -1;
    for (int axis = 0; shape && axis < rank; axis++) {
        inferred[axis] = shape[axis];
        if (shape[axis] != -1)
            continue;
        DN_REQUIRE(unknown < 0, "shape %s has more than one -1", dn_shape_text(rank, shape).text);
        unknown = axis;
        inferred[axis] = 1;
    }
    DN_TRY(dn_shape_check(rank, inferred));

    const int64_t count = dn_view_count(view);
    int64_t known = 1;
    for (int axis = 0; shape && axis < rank; axis++)
        known *= inferred[axis];
    DN_REQUIRE(unknown < 0 || known > 0, "the -1 in shape %s could be anything",
               dn_shape_text(rank, shape).text);
    DN_REQUIRE(unknown < 0 ? known == count : count % known == 0,
               "shape %s cannot hold the %" PRId64 " elements of shape %s",
               dn_shape_text(rank, shape).text, count, dn_shape_text(view->rank, view->shape).text);
    if (unknown >= 0)
        inferred[unknown] = count / known;
    return DUNNAGE_OK;
}

bool dn_view_reshape(const dn_view *view, int rank, const int64_t *shape, dn_view *reshaped)
{
    dn_view result = {.dtype = view->dtype, .rank = rank, .offset = view->offset};
    const bool empty = dn_view_count(view) == 0;

    /* From the last axis, each new one is cut from a run of evenly spaced elements, which takes in
     * old axes until it is long enough. */
    int64_t run = 1, stride = 1;
    int next = view->rank - 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        for (; !empty && run % shape[axis] != 0; next--) {
            if (view->shape[next] == 1)
                continue;
            if (run == 1)
                stride = view->strides[next];
            else if (view->strides[next] != stride * run)
                return false;
            run *= view->shape[next];
        }
        result.shape[axis] = shape[axis];
        result.strides[axis] = stride;
        stride *= DN_MAX(shape[axis], 1);
        run /= empty ? 1 : shape[axis];
    }
    *reshaped = result;
    return true;
}

bool dn_view_broadcast(const dn_view *view, int rank, const int64_t *shape, dn_view *stretched)
{
    const int added = rank - view->rank;
    if (added < 0)
        return false;
    dn_view result = {.dtype = view->dtype, .rank = rank, .offset = view->offset};
    for (int axis = 0; axis < rank; axis++) {
        const int old = axis - added;
        result.shape[axis] = shape[axis];
        if (old >= 0 && view->shape[old] == shape[axis])
            result.strides[axis] = view->strides[old];
        else if (old >= 0 && view->shape[old] != 1)
            return false;
    }
    *stretched = result;
    return true;
}

bool dn_shape_join(dn_view *joint, const dn_view *view)
{
    const int rank = DN_MAX(joint->rank, view->rank);
    for (int back = 1; back <= rank; back++) {
        const int64_t ours = back <= joint->rank ? joint->shape[joint->rank - back] : 1;
        const int64_t theirs = back <= view->rank ? view->shape[view->rank - back] : 1;
        if (ours != theirs && ours != 1 && theirs != 1)
            return false;
        joint->shape[rank - back] = ours == 1 ? theirs : ours;
    }
    joint->rank = rank;
    return true;
}

dn_axes dn_view_repeated_axes(const dn_view *view)
{
    dn_axes axes = 0;
    for (int axis = 0; axis < view->rank; axis++)
        axes |= (dn_axes)(view->strides[axis] == 0 && view->shape[axis] > 1) << axis;
    return axes;
}

void dn_view_collapse(dn_view *view, dn_axes axes)
{
    for (int axis = 0; axis < view->rank; axis++) {
        if (dn_axes_hold(axes, axis))
            view->shape[axis] = 1;
    }
}

void dn_view_pack_like(dn_view *view, const dn_view *model)
{
    int order[DN_MAX_RANK];
    dn_view_axis_order(model, order);
    dn_view_pack(view, order);
}

void dn_view_pack_channels(dn_view *view, bool innermost)
{
    int order[DN_MAX_RANK] = {0};
    for (int i = 1; i < view->rank; i++)
        order[i] = innermost ? i % (view->rank - 1) + 1 : i;
    dn_view_pack(view, order);
}

static bool is_position(int64_t value)
{
    return value >= -DN_MAX_ELEMENTS && value <= DN_MAX_ELEMENTS;
}

dunnage_status dn_view_check_bounds(const dn_view *view, int64_t capacity)
{
    bool fits = is_position(view->offset);
    for (int axis = 0; fits && axis < view->rank; axis++) {
        int64_t reach;
        fits = is_position(view->strides[axis]) &&
               DN_MUL_FITS(view->shape[axis] - 1, view->strides[axis], &reach) &&
               is_position(reach);
    }
    if (fits && dn_view_count(view) > 0) {
        const dn_span span = dn_view_span(view);
        fits = span.first >= 0 && span.last < capacity;
    }
    if (!fits)
        return DN_FAIL(DUNNAGE_OUT_OF_RANGE,
                       "shape %s with strides %s at offset %" PRId64
                       " reaches outside the storage's %" PRId64 " elements",
                       dn_shape_text(view->rank, view->shape).text,
                       dn_shape_text(view->rank, view->strides).text, view->offset, capacity);
    return DUNNAGE_OK;
}
