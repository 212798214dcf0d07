#include "runtime/user/grid.h"

#include "base/integer.h"
#include "runtime/queue/queue.h"

enum { AXES = 3 };

dunnage_status dn_grid_check(const dunnage_queue *queue, const dunnage_tensor *groups, int rank)
{
    const dn_view *view = &groups->view;
    DN_TRY(dn_queue_check_storage(queue, "counts", groups->storage));
    DN_REQUIRE((view->dtype == DUNNAGE_INT32 || view->dtype == DUNNAGE_UINT32 ||
                view->dtype == DUNNAGE_INT64) &&
                   view->rank <= 1 && dn_view_count(view) == rank,
               "counts is %s %s; expected int32, uint32 or int64 [%d]",
               dunnage_dtype_name(view->dtype), dn_shape_text(view->rank, view->shape).text, rank);
    return DUNNAGE_OK;
}

static dn_step step_with(dn_step_op op, dunnage_dtype dtype, uint32_t number)
{
    return (dn_step){.op = op, .dtype = dtype, .a = {.dtype = dtype, .bits = number}};
}

static void bound_axis(const dunnage_tensor *groups, int axis, uint32_t most, dn_task *task)
{
    const dn_view *counts = &groups->view;
    const dunnage_dtype dtype = counts->dtype;
    dn_job *job = &task->job;
    job->operands[job->operand_count++] = (dn_view){.dtype = DUNNAGE_UINT32, .offset = axis};
    if (axis >= dn_view_count(counts)) {
        job->steps[job->step_count++] = step_with(DN_STEP_SET, DUNNAGE_UINT32, most);
        return;
    }
    job->move.source = job->operand_count++;
    job->operands[job->move.source] = (dn_view){
        .dtype = dtype, .offset = counts->offset + (axis ? axis * counts->strides[0] : 0)};
    task->storages[job->move.source] = groups->storage;
    job->steps[job->step_count++] = step_with(DN_STEP_MAX, dtype, 0);
    job->steps[job->step_count++] =
        step_with(DN_STEP_MIN, dtype, dtype == DUNNAGE_INT32 ? DN_MIN(most, INT32_MAX) : most);
    if (dtype != DUNNAGE_UINT32)
        job->steps[job->step_count++] = (dn_step){.op = DN_STEP_CAST, .dtype = DUNNAGE_UINT32};
}

dunnage_status dn_grid_bound(dunnage_queue *queue, const dunnage_tensor *groups,
                             const uint32_t most[3], dunnage_tensor **grid)
{
    DN_TRY(dn_tensor_create_on(queue, &(dn_view){DUNNAGE_UINT32, 1, 0, {AXES}, {1}}, grid));
    dn_task tasks[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        tasks[axis] = (dn_task){.job.kind = DN_JOB_MOVE, .storages = {(*grid)->storage}};
        bound_axis(groups, axis, most[axis], &tasks[axis]);
    }
    return dn_queue_run(queue, AXES, tasks);
}
