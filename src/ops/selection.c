#include "ops/selection.h"

#include "base/integer.h"
#include "base/sized.h"
#include "ops/parameters.h"

#include <inttypes.h>

static dunnage_status add_axis(dn_selection *selection, int64_t extent, int from,
                               int64_t index_stride)
{
    dn_view *picked = &selection->picked;
    if (picked->rank == DN_MAX_RANK)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the indices pick more than %d axes, the limit",
                       DN_MAX_RANK);
    selection->from[picked->rank] = from;
    picked->shape[picked->rank] = extent;
    picked->strides[picked->rank++] = index_stride;
    return DUNNAGE_OK;
}

static dunnage_status add_whole_axes(dn_selection *selection, int first, int end)
{
    for (int axis = first; axis < end; axis++)
        DN_TRY(add_axis(selection, selection->whole.shape[axis], axis, 0));
    return DUNNAGE_OK;
}

static dunnage_status select_slices(dn_selection *selection, const dn_view *indices)
{
    DN_TRY(add_whole_axes(selection, 0, selection->first));
    for (int axis = 0; axis < indices->rank; axis++)
        DN_TRY(add_axis(selection, indices->shape[axis], DN_NEW_AXIS, indices->strides[axis]));
    return add_whole_axes(selection, selection->first + 1, selection->whole.rank);
}

static dunnage_status select_elements(dn_selection *selection, const dn_view *indices)
{
    const dn_view *whole = &selection->whole;
    DN_REQUIRE(indices->rank == whole->rank, "indices has rank %d; expected %d, as source has",
               indices->rank, whole->rank);
    for (int axis = 0; axis < whole->rank; axis++) {
        const bool indexed = axis == selection->first;
        DN_REQUIRE(indexed || indices->shape[axis] <= whole->shape[axis],
                   "indices has extent %" PRId64
                   " on axis %d; expected at most the source's %" PRId64,
                   indices->shape[axis], axis, whole->shape[axis]);
        DN_TRY(add_axis(selection, indices->shape[axis], indexed ? DN_NEW_AXIS : axis,
                        indices->strides[axis]));
    }
    return DUNNAGE_OK;
}

static dunnage_status select_tuples(dn_selection *selection, const dn_view *indices)
{
    const dn_view *whole = &selection->whole;
    const int last = indices->rank - 1, batch = selection->options.batch_axes;
    DN_REQUIRE(last >= 0, "indices has rank 0; expected a last axis that holds tuples");
    DN_REQUIRE(batch >= 0 && batch <= DN_MIN(last, whole->rank),
               "batch_axes is %d; expected 0 to %d", batch, DN_MIN(last, whole->rank));
    DN_REQUIRE(indices->shape[last] <= whole->rank - batch,
               "indices holds tuples of %" PRId64 "; the source has only %d axes to index",
               indices->shape[last], whole->rank - batch);
    selection->first = batch;
    selection->count = (int)indices->shape[last];
    selection->spacing = indices->strides[last];
    for (int axis = 0; axis < last; axis++) {
        DN_REQUIRE(axis >= batch || indices->shape[axis] == whole->shape[axis],
                   "indices has extent %" PRId64
                   " on batch axis %d; expected the source's %" PRId64,
                   indices->shape[axis], axis, whole->shape[axis]);
        DN_TRY(add_axis(selection, indices->shape[axis], axis < batch ? axis : DN_NEW_AXIS,
                        indices->strides[axis]));
    }
    return add_whole_axes(selection, batch + selection->count, whole->rank);
}

static dunnage_status check_indices(const dunnage_queue *queue, const dunnage_tensor *indices,
                                    dn_selection_kind kind, const dunnage_index_options *options)
{
    DN_TRY(dn_op_check_input(queue, "indices", indices));
    const dunnage_dtype dtype = indices->view.dtype;
    DN_REQUIRE(dn_dtype_is_integer(dtype) && dunnage_dtype_bits(dtype) >= 8,
               "indices is %s; expected an integer of 8 bits or more", dunnage_dtype_name(dtype));
    DN_REQUIRE((unsigned)options->mode <= DUNNAGE_INDEX_DROP,
               "mode is %d; expected a dunnage_index_mode", (int)options->mode);
    DN_REQUIRE(kind == DN_SELECT_TUPLES || options->batch_axes == 0,
               "batch_axes is %d; this op has none", options->batch_axes);
    return DUNNAGE_OK;
}

/* Tuples of no index pick everything. Kernels still want an index, so they get a zero. */
static dunnage_status index_by_zero(dunnage_queue *queue, dn_selection *selection)
{
    const dn_view zero = {.dtype = DUNNAGE_INT32};
    dn_view_broadcast(&zero, selection->picked.rank, selection->picked.shape, &selection->picked);
    DN_TRY(dn_tensor_create_on(queue, &zero, &selection->indices));
    return dunnage_op_fill(queue, selection->indices, dunnage_integer(0));
}

dunnage_status dn_selection_create(dunnage_queue *queue, dn_selection_kind kind,
                                   const dunnage_tensor *tensor, const dunnage_tensor *indices,
                                   int axis, const dunnage_index_options *options,
                                   dn_selection *selection)
{
    *selection = (dn_selection){.count = 1};
    DN_TRY(dn_op_check_source(queue, "source", tensor));
    DN_TRY(DN_SIZED_READ(options, &selection->options));
    DN_TRY(check_indices(queue, indices, kind, &selection->options));
    const dn_view *view = &indices->view;
    selection->whole = tensor->view;
    selection->picked = (dn_view){.dtype = view->dtype, .offset = view->offset};

    if (kind == DN_SELECT_TUPLES) {
        DN_TRY(select_tuples(selection, view));
    } else {
        DN_TRY(dn_axis_resolve(axis, tensor->view.rank, &selection->first));
        DN_TRY((kind == DN_SELECT_SLICES ? select_slices : select_elements)(selection, view));
    }
    DN_TRY(dn_shape_check(selection->picked.rank, selection->picked.shape));
    for (int indexed = selection->first; indexed < selection->first + selection->count; indexed++) {
        if (tensor->view.shape[indexed] == 0 && dn_view_count(view) > 0)
            return DN_FAIL(DUNNAGE_OUT_OF_RANGE, "every index is out of range: axis %d is empty",
                           indexed);
    }
    if (selection->count == 0)
        return index_by_zero(queue, selection);
    selection->indices = dn_tensor_share(indices);
    return DUNNAGE_OK;
}

/* A parameter's extent of 1 stands for every position. */
static int64_t stride_of(const dn_view *view, int axis)
{
    return axis == DN_NEW_AXIS || view->shape[axis] == 1 ? 0 : view->strides[axis];
}

/* The picked elements of the tensor's view, or a parameter's, before any index moves them. */
static dn_view picked_view(const dn_selection *selection, const dn_view *view, const dn_view *shape)
{
    dn_view result = {.dtype = view->dtype, .rank = shape->rank, .offset = view->offset};
    for (int axis = 0; axis < shape->rank; axis++) {
        result.shape[axis] = shape->shape[axis];
        result.strides[axis] = stride_of(view, selection->from[axis]);
    }
    return result;
}

void dn_selection_lower(const dn_selection *selection, bool scatter, dn_task *task)
{
    dn_job *job = &task->job;
    dn_view *indexed = &job->operands[scatter ? DN_DESTINATION : job->move.source];
    const dn_view *plain = &job->operands[scatter ? job->move.source : DN_DESTINATION];
    dn_view indices = selection->picked;
    for (int axis = 0; axis < indices.rank; axis++)
        indices.shape[axis] = plain->shape[axis];

    dn_indexing *indexing = &job->move.indexing;
    *indexing = (dn_indexing){
        .operand = dn_task_add(task, selection->indices->storage, &indices),
        .count = DN_MAX(selection->count, 1),
        .spacing = selection->spacing,
        .extents = {1},
        .mode = selection->options.mode,
        .scatter = scatter,
        .reduction = selection->options.reduction,
    };
    for (int k = 0; k < selection->count; k++) {
        indexing->extents[k] = DN_MAX(selection->whole.shape[selection->first + k], 1);
        indexing->strides[k] = stride_of(indexed, selection->first + k);
    }
    *indexed = picked_view(selection, indexed, plain);
}

/* The shape of the picked parameters, and where their blocks go. With `moved`, indices pick them.
 */
static dn_view parameter_shape(const dn_selection *selection, const dn_quantization *quantization,
                               bool moved, dn_quantization *kind)
{
    const dn_axes varying = dn_quantization_axes(quantization);
    dn_view shape = selection->picked;
    kind->axis = 0;
    kind->block = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        const int from = selection->from[axis];
        if (from != DN_NEW_AXIS && dn_axes_hold(varying, from)) {
            const int64_t block = dn_quantization_block(quantization, from);
            shape.shape[axis] = dn_divide_up(shape.shape[axis], block);
            if (block > 1) {
                kind->axis = axis;
                kind->block = block;
            }
        } else if (!moved || (shape.strides[axis] == 0 && shape.shape[axis] > 0)) {
            shape.shape[axis] = 1;
        }
    }
    return shape;
}

static dunnage_status gather_parameters(dunnage_queue *queue, const dn_selection *selection,
                                        const dn_quantization *quantization,
                                        dn_quantization *result)
{
    const dn_view shape = parameter_shape(selection, quantization, true, result);
    for (int i = 0; i < DN_PARAMETER_COUNT && quantization->parameters[i]; i++) {
        const dunnage_tensor *parameter = quantization->parameters[i];
        dn_view wanted;
        DN_TRY(dn_view_contiguous(parameter->view.dtype, shape.rank, shape.shape, &wanted));
        DN_TRY(dn_tensor_create_on(queue, &wanted, &result->parameters[i]));
        dn_task task;
        dn_task_move(&task, result->parameters[i], parameter);
        dn_selection_lower(selection, false, &task);
        DN_TRY(dn_op_run(queue, 1, &task));
    }
    return DUNNAGE_OK;
}

dunnage_status dn_selection_quantization(dunnage_queue *queue, const dn_selection *selection,
                                         const dn_quantization *quantization,
                                         dn_quantization *result)
{
    *result = (dn_quantization){0};
    if (!quantization->parameters[DN_SCALE])
        return DUNNAGE_OK;

    dn_axes cut = dn_selection_axes(selection);
    if (!(dn_quantization_axes(quantization) & cut)) {
        dn_quantization kind = *quantization;
        const dn_view shape = parameter_shape(selection, quantization, false, &kind);
        dn_view views[DN_PARAMETER_COUNT];
        dn_quantization_views(quantization, views);
        for (int i = 0; i < DN_PARAMETER_COUNT; i++)
            views[i] = picked_view(selection, &views[i], &shape);
        return dn_quantization_through(&kind, views, result);
    }

    for (int axis = 0; axis < selection->picked.rank; axis++) {
        if (selection->from[axis] != DN_NEW_AXIS && selection->picked.strides[axis] != 0)
            cut |= 1u << selection->from[axis];
    }
    dn_quantization plain;
    dunnage_status status =
        dn_quantization_unblock(queue, quantization, &selection->whole, cut, &plain);
    if (!status)
        status = gather_parameters(queue, selection, &plain, result);
    dn_quantization_release(&plain);
    return status;
}
