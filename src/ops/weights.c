/* Repacking constant weights. It takes ordinary moves, which a graph folds. */
#include "ops/compute.h"

#include "base/integer.h"
#include "layout/normalise.h"

#include <string.h>

/* The axes of weights in panels. */
enum { GROUP, PANEL, LANE, CHANNEL, WINDOW };

/* Gives the filters a PANEL axis, and leaves it to the caller to make the extents true. */
static dn_view split_outputs(const dn_view *filters, int64_t panel)
{
    dn_view view = *filters;
    const size_t moved = (size_t)(view.rank++ - PANEL) * sizeof(int64_t);
    memmove(&view.shape[LANE], &view.shape[PANEL], moved);
    memmove(&view.strides[LANE], &view.strides[PANEL], moved);
    view.strides[PANEL] *= panel;
    view.shape[PANEL] = dn_divide_up(view.shape[LANE], panel);
    view.shape[LANE] = panel;
    return view;
}

/* Lists the window's axes, the channels and then the outputs, as kernels count through them. */
static void order_filter(int *order, int outputs, int channels, int rank)
{
    for (int axis = channels + 1; axis < rank; axis++)
        *order++ = axis;
    *order++ = channels;
    *order = outputs;
}

static void begin_copy(dn_task *move, const dunnage_tensor *to, dn_storage *from,
                       const dn_view *view)
{
    dn_task_move(move, to, NULL);
    move->job.move.source = dn_task_add(move, from, view);
}

static dunnage_status copy_in_panels(dunnage_queue *queue, dn_storage *storage,
                                     const dn_view *filters, int64_t panel, dunnage_tensor **copy)
{
    const dn_view source = split_outputs(filters, panel);
    DN_TRY(dn_shape_check(source.rank, source.shape));
    dn_view packed = source;
    int order[DN_MAX_RANK] = {GROUP, PANEL};
    order_filter(&order[2], LANE, CHANNEL, packed.rank);
    dn_view_pack(&packed, order);
    DN_TRY(dn_tensor_create_on(queue, &packed, copy));

    const int64_t whole = filters->shape[1] / panel, rest = filters->shape[1] % panel;
    dn_task moves[2];
    size_t count = 0;
    if (whole) {
        begin_copy(&moves[count], *copy, storage, &source);
        dn_move_narrow(&moves[count++].job, PANEL, 0, whole);
    }
    if (rest) {
        begin_copy(&moves[count], *copy, storage, &source);
        dn_job *job = &moves[count++].job;
        dn_move_narrow(job, PANEL, whole, 1);
        job->operands[job->move.source].shape[LANE] = rest;
        job->move.maps[LANE] = (dn_axis_map){DN_MAP_BORDER, 0, 1};
        job->steps[job->step_count++] = (dn_step){.op = DN_STEP_BORDER,
                                                  .dtype = packed.dtype,
                                                  .a.dtype = packed.dtype,
                                                  .axes = 1 << LANE};
    }
    return dn_op_run(queue, count, moves);
}

/* Keeps the shape, and makes the output channels neighbours. */
static dunnage_status copy_outputs_last(dunnage_queue *queue, const dn_task *task,
                                        dunnage_tensor **copy)
{
    const dn_view *weights = &task->job.operands[DN_WEIGHTS];
    dn_view packed = *weights;
    int order[DN_MAX_RANK];
    order_filter(order, 0, 1, packed.rank);
    dn_view_pack(&packed, order);
    DN_TRY(dn_tensor_create_on(queue, &packed, copy));
    dn_task move;
    begin_copy(&move, *copy, task->storages[DN_WEIGHTS], weights);
    return dn_op_run(queue, 1, &move);
}

dunnage_status dn_weights_repack(dunnage_queue *queue, dn_task *task, const dn_view *filters,
                                 dunnage_tensor **copy)
{
    dn_storage *storage = task->storages[DN_WEIGHTS];
    if (!storage->traced.constant || task->storages[DN_INPUT]->traced.constant ||
        dn_view_count(filters) == 0)
        return DUNNAGE_OK;

    /* Panels that are mostly zeros would cost more memory than they are worth. */
    const int64_t panel = storage->device->backend->weight_panel;
    const bool is_conv = task->job.kind == DN_JOB_CONV;
    if (2 * filters->shape[1] > panel) {
        DN_TRY(copy_in_panels(queue, storage, filters, panel, copy));
        *(is_conv ? &task->job.conv.panels : &task->job.matmul.panels) = true;
    } else if (is_conv) {
        DN_TRY(copy_outputs_last(queue, task, copy));
    } else {
        return DUNNAGE_OK;
    }
    task->storages[DN_WEIGHTS] = (*copy)->storage;
    task->job.operands[DN_WEIGHTS] = (*copy)->view;
    return DUNNAGE_OK;
}
