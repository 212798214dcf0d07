#include "ops/parameters.h"

#include "base/integer.h"

#include <inttypes.h>

const char *dn_parameter_name(int parameter)
{
    return parameter == DN_SCALE ? "scale" : "zero point";
}

dn_axes dn_quantization_axes(const dn_quantization *quantization)
{
    const dunnage_tensor *scale = quantization->parameters[DN_SCALE];
    dn_axes axes = 0;
    for (int axis = 0; scale && axis < scale->view.rank; axis++)
        axes |= (dn_axes)(scale->view.shape[axis] != 1) << axis;
    return axes;
}

bool dn_quantization_has_blocks(const dn_quantization *quantization)
{
    return quantization->block > 1 &&
           dn_axes_hold(dn_quantization_axes(quantization), quantization->axis);
}

static bool same_elements(const dunnage_tensor *a, const dunnage_tensor *b)
{
    return a == b || (a && b && a->storage == b->storage && dn_view_equal(&a->view, &b->view));
}

bool dn_quantization_equal(const dn_quantization *a, const dn_quantization *b)
{
    for (int i = 0; i < DN_PARAMETER_COUNT; i++) {
        if (!same_elements(a->parameters[i], b->parameters[i]))
            return false;
    }
    return (!dn_quantization_has_blocks(a) && !dn_quantization_has_blocks(b)) ||
           (a->axis == b->axis && a->block == b->block);
}

void dn_quantization_views(const dn_quantization *quantization, dn_view *views)
{
    for (int i = 0; i < DN_PARAMETER_COUNT; i++) {
        const dunnage_tensor *parameter = quantization->parameters[i];
        views[i] = parameter ? parameter->view : *dn_quantization_view(quantization);
    }
}

dunnage_status dn_quantization_through(const dn_quantization *quantization, const dn_view *views,
                                       dn_quantization *result)
{
    const dn_axes repeated =
        dn_view_repeated_axes(&views[DN_SCALE]) & dn_view_repeated_axes(&views[DN_ZERO_POINT]);
    *result = (dn_quantization){.axis = quantization->axis, .block = quantization->block};
    for (int i = 0; i < DN_PARAMETER_COUNT && quantization->parameters[i]; i++) {
        dn_view view = views[i];
        dn_view_collapse(&view, repeated);
        DN_TRY(dn_tensor_wrap(quantization->parameters[i]->storage, &view, &result->parameters[i]));
    }
    return DUNNAGE_OK;
}

dunnage_status dn_quantization_check_rank(int rank)
{
    if (rank >= DN_MAX_RANK)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "rank is %d; with quantization blocks the limit is %d",
                       rank, DN_MAX_RANK - 1);
    return DUNNAGE_OK;
}

dunnage_status dn_quantization_rearrange(const dn_quantization *quantization, int rank,
                                         const int *from, dn_quantization *result)
{
    *result = (dn_quantization){0};
    if (!quantization->parameters[DN_SCALE])
        return DUNNAGE_OK;

    dn_quantization renumbered = *quantization;
    renumbered.axis = 0;
    renumbered.block = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (from[axis] == quantization->axis) {
            renumbered.axis = axis;
            renumbered.block = quantization->block;
        }
    }
    dn_view views[DN_PARAMETER_COUNT];
    dn_quantization_views(quantization, views);
    for (int i = 0; i < DN_PARAMETER_COUNT; i++)
        views[i] = dn_view_rearrange(&views[i], rank, from);
    return dn_quantization_through(&renumbered, views, result);
}

/* Turns a slice of positions into the slice of blocks that they lie in, and gives how many of them
 * share one: 0 unless each block but the last gives the same number. */
static int64_t slice_blocks(dn_slice *slice, int64_t block)
{
    const dn_slice given = *slice;
    const int64_t first = given.start / block, step = dn_abs(given.step);
    if (step % block == 0 || given.count == 0) {
        *slice = (dn_slice){first, given.count, given.count ? given.step / block : 1};
        return 1;
    }

    const int64_t last = (given.start + (given.count - 1) * given.step) / block;
    const int64_t skipped = given.step > 0 ? given.start % block : block - 1 - given.start % block;
    *slice = (dn_slice){first, dn_abs(last - first) + 1, last < first ? -1 : 1};
    if (block % step == 0 && skipped < step)
        return block / step;
    return first == last ? 1 : 0;
}

dunnage_status dn_quantization_slice(const dn_quantization *quantization, int axis, dn_slice slice,
                                     dn_quantization *result)
{
    *result = (dn_quantization){0};
    if (!dn_axes_hold(dn_quantization_axes(quantization), axis)) {
        *result = dn_quantization_retain(quantization);
        return DUNNAGE_OK;
    }

    dn_quantization sliced = *quantization;
    if (dn_quantization_block(quantization, axis) > 1) {
        const dn_slice positions = slice;
        sliced.block = slice_blocks(&slice, quantization->block);
        if (sliced.block == 0)
            return DN_FAIL(DUNNAGE_UNSUPPORTED,
                           "going from position %" PRId64 " of axis %d in steps of %" PRId64
                           " cuts through its quantization blocks of %" PRId64,
                           positions.start, axis, positions.step, quantization->block);
    }
    dn_view views[DN_PARAMETER_COUNT];
    dn_quantization_views(quantization, views);
    for (int i = 0; i < DN_PARAMETER_COUNT; i++)
        dn_view_slice(&views[i], axis, slice);
    return dn_quantization_through(&sliced, views, result);
}

/* Repeats each position of an axis `block` times, up to `extent` in all. */
static dunnage_status repeat_positions(dunnage_queue *queue, const dunnage_tensor *source, int axis,
                                       int64_t block, int64_t extent, dunnage_tensor **result)
{
    dn_view wanted = source->view;
    wanted.shape[axis] = extent;
    dn_view_pack_like(&wanted, &source->view);
    DN_TRY(dn_tensor_create_on(queue, &wanted, result));

    dn_task tasks[2];
    dn_task_move(tasks, *result, source);
    return dn_op_run(queue, dn_task_split_blocks(tasks, 1u << tasks->job.move.source, axis, block),
                     tasks);
}

dunnage_status dn_quantization_unblock(dunnage_queue *queue, const dn_quantization *quantization,
                                       const dn_view *shape, dn_axes axes, dn_quantization *result)
{
    const int axis = quantization->axis;
    const bool cut = dn_axes_hold(axes, axis);
    if (!cut || !dn_quantization_has_blocks(quantization)) {
        *result = dn_quantization_retain(quantization);
        result->block = cut ? 0 : result->block;
        return DUNNAGE_OK;
    }
    *result = (dn_quantization){0};
    for (int i = 0; i < DN_PARAMETER_COUNT && quantization->parameters[i]; i++)
        DN_TRY(repeat_positions(queue, quantization->parameters[i], axis, quantization->block,
                                shape->shape[axis], &result->parameters[i]));
    return DUNNAGE_OK;
}

dunnage_status dn_quantization_move(dunnage_queue *queue, const dunnage_tensor *source,
                                    dn_movement movement, dn_quantization *result)
{
    if (!(dn_quantization_axes(&source->quantization) & movement.axes)) {
        *result = dn_quantization_retain(&source->quantization);
        return DUNNAGE_OK;
    }
    dn_quantization before;
    dunnage_status status =
        dn_quantization_unblock(queue, &source->quantization, &source->view, movement.cut, &before);
    *result = (dn_quantization){.axis = before.axis, .block = before.block};
    for (int i = 0; !status && i < DN_PARAMETER_COUNT && before.parameters[i]; i++)
        status = movement.move(queue, &before, i, movement.context, &result->parameters[i]);
    dn_quantization_release(&before);
    return status;
}

dunnage_status dn_op_begin_moved(dunnage_queue *queue, const dunnage_tensor *source,
                                 const dn_view *wanted, dn_movement movement,
                                 dunnage_tensor *const *result, dunnage_tensor **destination)
{
    dn_quantization quantization;
    dunnage_status status = dn_quantization_move(queue, source, movement, &quantization);
    if (!status)
        status = dn_op_begin_as(queue, wanted, &quantization,
                                dn_channels_after(source, movement.axes), result, destination);
    dn_quantization_release(&quantization);
    return status;
}
