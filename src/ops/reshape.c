/* Reshaping, as a view and as an op. Most of the work is in what becomes of a quantization. */
#include "base/integer.h"
#include "ops/packed.h"
#include "ops/parameters.h"
#include "ops/view.h"

#include <dunnage/view.h>

/* The elements in one position of `axis`. */
static int64_t inner_count(const dn_view *view, int axis)
{
    int64_t count = 1;
    while (++axis < view->rank)
        count *= view->shape[axis];
    return count;
}

/* Puts `extent` in as a new axis after `axis`, with stride 0. */
static void insert_repeats(dn_view *view, int axis, int64_t extent)
{
    for (int i = view->rank++; i > axis + 1; i--) {
        view->shape[i] = view->shape[i - 1];
        view->strides[i] = view->strides[i - 1];
    }
    view->shape[axis + 1] = extent;
    view->strides[axis + 1] = 0;
}

/* Reshapes parameters that are stretched over their tensor, so that `axis` has blocks of `block`.
 */
static bool reshape_blocked(dn_view *views, const dn_view *after, int axis, int64_t block)
{
    dn_view shape = *after, reshaped[DN_PARAMETER_COUNT];
    if (block > 1) {
        shape.shape[axis] /= block;
        insert_repeats(&shape, axis, block);
    }
    for (int i = 0; i < DN_PARAMETER_COUNT; i++) {
        if (!dn_view_reshape(&views[i], shape.rank, shape.shape, &reshaped[i]) ||
            (block > 1 && reshaped[i].strides[axis + 1] != 0))
            return false;
    }
    int from[DN_MAX_RANK];
    for (int k = 0; k < after->rank; k++)
        from[k] = k + (block > 1 && k > axis);
    for (int i = 0; i < DN_PARAMETER_COUNT; i++)
        views[i] = dn_view_rearrange(&reshaped[i], after->rank, from);
    return true;
}

/* Where a new axis spans an old boundary, the repeats inside it may become its blocks. */
static bool reshape_freely(dn_view *views, const dn_view *after, dn_quantization *kind)
{
    kind->axis = 0;
    kind->block = 0;
    if (reshape_blocked(views, after, 0, 1))
        return true;
    for (int axis = 0; after->rank < DN_MAX_RANK && axis < after->rank; axis++) {
        const int64_t inner = inner_count(after, axis);
        for (int old = 0; old < views->rank; old++) {
            const int64_t boundary = inner_count(views, old), block = boundary / inner;
            if (boundary % inner == 0 && block > 1 && after->shape[axis] % block == 0 &&
                reshape_blocked(views, after, axis, block)) {
                kind->axis = axis;
                kind->block = block;
                return true;
            }
        }
    }
    return false;
}

/* For blocks on an axis that comes through whole, so that the last one may be ragged. */
static bool renumber_blocks(dn_view *views, const dn_view *before, const dn_view *after,
                            dn_quantization *kind)
{
    for (int axis = 0; after->rank < DN_MAX_RANK && axis < after->rank; axis++) {
        if (after->shape[axis] == before->shape[kind->axis] &&
            inner_count(after, axis) == inner_count(before, kind->axis)) {
            dn_view shape = *after;
            shape.shape[axis] = views->shape[kind->axis];
            if (!reshape_blocked(views, &shape, 0, 1))
                return false;
            kind->axis = axis;
            return true;
        }
    }
    return false;
}

/* Finds views of the same parameters for the new shape, and the blocks that go with them. */
static bool reshape_parameters(dn_view *views, const dn_view *before, const dn_view *after,
                               dn_quantization *kind)
{
    const bool blocked = kind->block > 1 && views->shape[kind->axis] != 1;
    dn_view shape = *before;
    if (blocked)
        shape.shape[kind->axis] = views->shape[kind->axis];
    for (int i = 0; i < DN_PARAMETER_COUNT; i++)
        dn_view_broadcast(&views[i], shape.rank, shape.shape, &views[i]);

    if (blocked && dn_view_count(before) > 0) {
        if (renumber_blocks(views, before, after, kind))
            return true;
        if (before->shape[kind->axis] % kind->block != 0)
            return false;
        for (int i = 0; i < DN_PARAMETER_COUNT; i++)
            insert_repeats(&views[i], kind->axis, kind->block);
    }
    return reshape_freely(views, after, kind);
}

static dunnage_status refuse_quantization(const dn_view *before, const dn_view *after,
                                          const char *reason)
{
    return DN_FAIL(DUNNAGE_UNSUPPORTED, "the quantization cannot follow from shape %s to %s: %s",
                   dn_shape_text(before->rank, before->shape).text,
                   dn_shape_text(after->rank, after->shape).text, reason);
}

static dunnage_status view_quantization(const dn_quantization *quantization, const dn_view *before,
                                        const dn_view *after, dn_quantization *result)
{
    if (!dn_quantization_axes(quantization)) {
        int from[DN_MAX_RANK];
        for (int axis = 0; axis < after->rank; axis++)
            from[axis] = DN_NEW_AXIS;
        return dn_quantization_rearrange(quantization, after->rank, from, result);
    }
    *result = (dn_quantization){0};
    dn_quantization kind = *quantization;
    dn_view views[DN_PARAMETER_COUNT];
    dn_quantization_views(quantization, views);
    if (!reshape_parameters(views, before, after, &kind))
        return refuse_quantization(before, after, "no view of its parameters has that shape");
    return dn_quantization_through(&kind, views, result);
}

static dunnage_status check_shape(const dunnage_tensor *tensor, int rank, const int64_t *shape,
                                  dn_view *after)
{
    int64_t inferred[DN_MAX_RANK] = {0};
    DN_TRY(dn_shape_infer(&tensor->view, rank, shape, inferred));
    return dn_view_contiguous(tensor->view.dtype, rank, inferred, after);
}

static dunnage_status reshape_view(const dunnage_tensor *tensor, int rank, const int64_t *shape,
                                   dunnage_tensor **view)
{
    DN_TRY(dn_view_check_handles(tensor, view));
    if (dn_tensor_is_packed(tensor))
        return dn_packed_reshape(NULL, tensor, rank, shape, view);
    const dn_view *before = &tensor->view;
    dn_view after;
    DN_TRY(check_shape(tensor, rank, shape, &after));
    if (!dn_view_reshape(before, rank, after.shape, &after))
        return DN_FAIL(
            DUNNAGE_UNSUPPORTED,
            "shape %s with strides %s has no view of shape %s: the axes to be merged are "
            "not evenly spaced, so it takes a copy",
            dn_shape_text(before->rank, before->shape).text,
            dn_shape_text(before->rank, before->strides).text,
            dn_shape_text(rank, after.shape).text);
    dn_quantization quantization;
    return dn_tensor_derive(view_quantization(&tensor->quantization, before, &after, &quantization),
                            tensor, &after, &quantization, view);
}

dunnage_status dunnage_tensor_reshape(const dunnage_tensor *tensor, int rank, const int64_t *shape,
                                      dunnage_tensor **view)
{
    return dn_within("reshape", reshape_view(tensor, rank, shape, view));
}

static dunnage_status flatten(const dunnage_tensor *tensor, int first, int last,
                              dunnage_tensor **view)
{
    DN_TRY(dn_view_check_handles(tensor, view));
    const dn_view *before = &tensor->view;
    const int64_t *extents = dunnage_tensor_shape(tensor);
    DN_TRY(dn_axis_resolve(first, DN_MAX(before->rank, 1), &first));
    DN_TRY(dn_axis_resolve(last, DN_MAX(before->rank, 1), &last));
    DN_REQUIRE(first <= last, "the first axis, %d, is after the last, %d", first, last);

    int64_t shape[DN_MAX_RANK] = {1};
    int rank = 0;
    for (int axis = 0; axis < before->rank; axis++) {
        if (axis > first && axis <= last)
            shape[rank - 1] *= extents[axis];
        else
            shape[rank++] = extents[axis];
    }
    return reshape_view(tensor, DN_MAX(rank, 1), shape, view);
}

dunnage_status dunnage_tensor_flatten(const dunnage_tensor *tensor, int first, int last,
                                      dunnage_tensor **view)
{
    return dn_within("flatten", flatten(tensor, first, last, view));
}

/* The new axes that hold all of the old `axes`: from the last that starts where an old axis does,
 * no later than they, to the first that ends likewise. Gives the old axes in that range too. */
static void enclose(const dn_view *before, const dn_view *after, dn_axes axes, dn_axes *old_range,
                    dn_axes *new_range)
{
    const int first = __builtin_ctz(axes), last = 31 - __builtin_clz(axes);
    int64_t outer = dn_view_count(before), inner = 1;
    for (int old = 0; old < before->rank; old++) {
        const int64_t boundary = inner_count(before, old);
        for (int axis = 0; axis < after->rank; axis++) {
            if (inner_count(after, axis) == boundary && old < first)
                outer = DN_MIN(outer, boundary);
            if (inner_count(after, axis) == boundary && old >= last)
                inner = DN_MAX(inner, boundary);
        }
    }
    const dn_view *sides[] = {before, after};
    dn_axes *ranges[] = {old_range, new_range};
    for (size_t i = 0; i < DN_COUNT_OF(sides); i++) {
        *ranges[i] = 0;
        for (int axis = 0; axis < sides[i]->rank; axis++) {
            const int64_t boundary = inner_count(sides[i], axis);
            const bool inside = boundary >= inner && boundary < outer && sides[i]->shape[axis] > 1;
            *ranges[i] |= (dn_axes)inside << axis;
        }
    }
}

typedef struct expansion {
    dn_view before, after; /* The parameters' shapes. */
} expansion;

static dunnage_status expand_parameter(dunnage_queue *queue, const dn_quantization *quantization,
                                       int parameter, const void *context, dunnage_tensor **result)
{
    const expansion *shapes = context;
    dunnage_tensor *stretched;
    DN_TRY(dn_tensor_broadcast(quantization->parameters[parameter], shapes->before.rank,
                               shapes->before.shape, &stretched));
    const dunnage_status status =
        dunnage_op_reshape(queue, stretched, shapes->after.rank, shapes->after.shape, result);
    dunnage_tensor_release(stretched);
    return status;
}

static dunnage_status pack_parameter(dunnage_queue *queue, const dn_quantization *quantization,
                                     int parameter, const void *context, dunnage_tensor **result)
{
    (void)context;
    return dunnage_op_contiguous(queue, quantization->parameters[parameter], result);
}

/* Tries a view of the parameters, then one of a packed copy, then repeating them along one axis. */
static dunnage_status carry_quantization(dunnage_queue *queue, const dunnage_tensor *source,
                                         const dn_view *after, dn_quantization *result)
{
    const dn_view *before = &source->view;
    dunnage_status status = view_quantization(&source->quantization, before, after, result);
    if (status != DUNNAGE_UNSUPPORTED)
        return status;

    const dn_axes axes = dn_quantization_axes(&source->quantization);
    dn_quantization packed;
    status =
        dn_quantization_move(queue, source, (dn_movement){axes, 0, pack_parameter, NULL}, &packed);
    if (!status)
        status = view_quantization(&packed, before, after, result);
    dn_quantization_release(&packed);
    if (status != DUNNAGE_UNSUPPORTED)
        return status;

    dn_axes old_range, new_range;
    enclose(before, after, axes, &old_range, &new_range);
    if (__builtin_popcount(new_range) > 1)
        return refuse_quantization(before, after, "no one axis can carry its parameters");
    expansion shapes = {*before, *after};
    dn_view_collapse(&shapes.before, ~old_range);
    dn_view_collapse(&shapes.after, ~new_range);
    return dn_quantization_move(queue, source, (dn_movement){axes, ~0u, expand_parameter, &shapes},
                                result);
}

static dunnage_status reshape_op(dunnage_queue *queue, const dunnage_tensor *source, int rank,
                                 const int64_t *shape, dunnage_tensor **result)
{
    DN_TRY(dn_op_check_weights(queue, "source", source));
    DN_REQUIRE(result, "result is NULL; expected somewhere to put the handle");
    if (dn_tensor_is_packed(source))
        return dn_packed_reshape(queue, source, rank, shape, result);
    dn_view after;
    DN_TRY(check_shape(source, rank, shape, &after));

    dn_quantization quantization;
    dunnage_tensor *copy = NULL;
    dunnage_status status = carry_quantization(queue, source, &after, &quantization);
    if (!status && !dn_view_reshape(&source->view, rank, after.shape, &after))
        status = dunnage_op_copy(queue, source, &copy);
    status = dn_tensor_derive(status, copy ? copy : source, &after, &quantization, result);
    dunnage_tensor_release(copy);
    return status;
}

dunnage_status dunnage_op_reshape(dunnage_queue *queue, const dunnage_tensor *source, int rank,
                                  const int64_t *shape, dunnage_tensor **result)
{
    return dn_within("reshape", reshape_op(queue, source, rank, shape, result));
}
