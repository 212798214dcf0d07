/* Tile and roll. Both are a wrapping map, but run faster as plain strides. */
#include "base/integer.h"
#include "ops/parameters.h"

#include <inttypes.h>

static dunnage_status tile_parameter(dunnage_queue *queue, const dn_quantization *quantization,
                                     int parameter, const void *context, dunnage_tensor **result)
{
    const dunnage_tensor *source = quantization->parameters[parameter];
    int64_t repeats[DN_MAX_RANK] = {0};
    for (int axis = 0; axis < source->view.rank; axis++)
        repeats[axis] = source->view.shape[axis] == 1 ? 1 : ((const int64_t *)context)[axis];
    return dunnage_op_tile(queue, source, repeats, result);
}

static void lower_tile(dn_job *job, const int64_t *repeats)
{
    dn_view *to = &job->operands[DN_DESTINATION], *from = &job->operands[job->move.source];
    for (int axis = to->rank - 1; axis >= 0; axis--) {
        const int64_t extent = from->shape[axis];
        if (repeats[axis] == 1)
            continue;
        if (extent > 1 && to->rank == DN_MAX_RANK) {
            job->move.maps[axis] = (dn_axis_map){DN_MAP_WRAP, 0, 1};
            continue;
        }
        if (extent > 1) {
            dn_view_split_axis(to, axis, extent);
            dn_view_split_axis(from, axis, extent);
        }
        from->shape[axis] = repeats[axis];
        from->strides[axis] = 0;
    }
}

static dunnage_status tile(dunnage_queue *queue, const dunnage_tensor *source,
                           const int64_t *repeats, dunnage_tensor **result)
{
    DN_TRY(dn_op_check_source(queue, "source", source));
    dn_view wanted = source->view;
    dn_movement movement = {.move = tile_parameter, .context = repeats};
    for (int axis = 0; axis < wanted.rank; axis++) {
        DN_REQUIRE(repeats, "repeats is NULL; expected one for each axis");
        const int64_t extent = source->view.shape[axis];
        DN_REQUIRE(repeats[axis] >= 0, "axis %d has %" PRId64 " repeats; expected 0 or more", axis,
                   repeats[axis]);
        DN_REQUIRE(DN_MUL_FITS(extent, repeats[axis], &wanted.shape[axis]),
                   "%" PRId64 " repeats overflow axis %d", repeats[axis], axis);
        if (repeats[axis] == 1)
            continue;
        movement.axes |= 1u << axis;
        if (extent % dn_quantization_block(&source->quantization, axis) != 0)
            movement.cut |= 1u << axis;
    }
    DN_TRY(dn_shape_check(wanted.rank, wanted.shape));
    dn_view_pack_like(&wanted, &source->view);
    dunnage_tensor *destination;
    DN_TRY(dn_op_begin_moved(queue, source, &wanted, movement, result, &destination));
    if (dn_view_count(&wanted) == 0)
        return dn_op_end(DUNNAGE_OK, destination, result);

    dn_task task;
    dn_task_move(&task, destination, source);
    lower_tile(&task.job, repeats);
    return dn_op_end(dn_op_run(queue, 1, &task), destination, result);
}

dunnage_status dunnage_op_tile(dunnage_queue *queue, const dunnage_tensor *source,
                               const int64_t *repeats, dunnage_tensor **result)
{
    return dn_within("tile", tile(queue, source, repeats, result));
}

static dunnage_status roll_parameter(dunnage_queue *queue, const dn_quantization *quantization,
                                     int parameter, const void *context, dunnage_tensor **result)
{
    const dunnage_tensor *source = quantization->parameters[parameter];
    int64_t shifts[DN_MAX_RANK] = {0};
    for (int axis = 0; axis < source->view.rank; axis++)
        shifts[axis] = ((const int64_t *)context)[axis] / dn_quantization_block(quantization, axis);
    return dunnage_op_roll(queue, source, shifts, result);
}

/* Each rolled axis doubles the parts, so after two of them a map does the rest. */
enum { MAX_ROLL_PARTS = 4 };

static void take_part(dn_job *job, int axis, int64_t to, int64_t from, int64_t count)
{
    dn_view_narrow(&job->operands[DN_DESTINATION], axis, to, count);
    dn_view_narrow(&job->operands[job->move.source], axis, from, count);
}

static size_t lower_roll(dn_task *tasks, const int64_t *shifts)
{
    size_t count = 1;
    for (int axis = tasks->job.operands[DN_DESTINATION].rank - 1; axis >= 0; axis--) {
        const int64_t shift = shifts[axis];
        const int64_t rest = tasks->job.operands[DN_DESTINATION].shape[axis] - shift;
        if (shift == 0)
            continue;
        if (count == MAX_ROLL_PARTS) {
            for (size_t i = 0; i < count; i++)
                tasks[i].job.move.maps[axis] = (dn_axis_map){DN_MAP_WRAP, -shift, 1};
            continue;
        }
        for (size_t i = 0; i < count; i++) {
            tasks[count + i] = tasks[i];
            take_part(&tasks[i].job, axis, 0, rest, shift);
            take_part(&tasks[count + i].job, axis, shift, 0, rest);
        }
        count *= 2;
    }
    return count;
}

static dunnage_status roll(dunnage_queue *queue, const dunnage_tensor *source, const int64_t *given,
                           dunnage_tensor **result)
{
    DN_TRY(dn_op_check_source(queue, "source", source));
    dn_view wanted = source->view;
    int64_t shifts[DN_MAX_RANK] = {0};
    dn_movement movement = {.move = roll_parameter, .context = shifts};
    for (int axis = 0; axis < wanted.rank; axis++) {
        DN_REQUIRE(given, "shifts is NULL; expected one for each axis");
        shifts[axis] = dn_floor_mod(given[axis], DN_MAX(wanted.shape[axis], 1));
        if (shifts[axis] == 0)
            continue;
        movement.axes |= 1u << axis;
        const int64_t block = dn_quantization_block(&source->quantization, axis);
        if (wanted.shape[axis] % block != 0 || shifts[axis] % block != 0)
            movement.cut |= 1u << axis;
    }
    dn_view_pack_like(&wanted, &source->view);
    dunnage_tensor *destination;
    DN_TRY(dn_op_begin_moved(queue, source, &wanted, movement, result, &destination));

    dn_task tasks[MAX_ROLL_PARTS];
    dn_task_move(tasks, destination, source);
    return dn_op_end(dn_op_run(queue, lower_roll(tasks, shifts), tasks), destination, result);
}

dunnage_status dunnage_op_roll(dunnage_queue *queue, const dunnage_tensor *source,
                               const int64_t *shifts, dunnage_tensor **result)
{
    return dn_within("roll", roll(queue, source, shifts, result));
}
