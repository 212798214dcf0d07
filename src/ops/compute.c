#include "ops/compute.h"

#include <inttypes.h>

dunnage_status dn_compute_check_float(const dunnage_queue *queue, const char *name,
                                      const dunnage_tensor *tensor)
{
    DN_TRY(dn_op_check_input(queue, name, tensor));
    if (!dn_dtype_is_compute_float(tensor->view.dtype))
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "%s is %s; expected float32, float16 or bfloat16", name,
                       dunnage_dtype_name(tensor->view.dtype));
    return DUNNAGE_OK;
}

dunnage_status dn_compute_check_like(const dunnage_queue *queue, const char *name,
                                     const dunnage_tensor *tensor, const dunnage_tensor *x)
{
    DN_TRY(dn_op_check_input(queue, name, tensor));
    return dn_op_check_dtype(name, tensor, "the first input", x->view.dtype);
}

void dn_compute_begin(dn_task *task, dn_job_kind kind, const dunnage_tensor *input,
                      const dn_view *view)
{
    *task = (dn_task){.job = {.kind = kind, .operand_count = DN_INPUT}};
    dn_task_add(task, input->storage, view);
}

void dn_compute_add_step(dn_task *task, dn_step_op op, const dunnage_tensor *tensor,
                         const dn_view *view)
{
    const dn_argument a = {dn_task_add(task, tensor->storage, view), view->dtype, 0};
    dn_task_step(task, (dn_step){.op = op, .dtype = DUNNAGE_FLOAT32, .a = a});
}

dunnage_dtype dn_compute_result_dtype(dunnage_dtype dtype, dunnage_tensor *const *result)
{
    const bool wide = result && *result && (*result)->view.dtype == DUNNAGE_FLOAT32;
    return wide && dn_dtype_is_half_float(dtype) ? DUNNAGE_FLOAT32 : dtype;
}

dunnage_dtype dn_compute_given_dtype(dunnage_dtype dtype, dunnage_tensor *const *result)
{
    const bool given = result && *result && dn_dtype_is_compute_float((*result)->view.dtype);
    return given ? (*result)->view.dtype : dtype;
}

dunnage_status dn_compute_finish(dunnage_queue *queue, dn_task *task, const dn_view *wanted,
                                 dunnage_tensor **result)
{
    dn_view view = *wanted;
    view.dtype = dn_compute_result_dtype(view.dtype, result);
    if (task->job.step_count > 0)
        task->job.steps[task->job.step_count - 1].dtype = view.dtype;

    dunnage_tensor *destination;
    DN_TRY(dn_op_begin(queue, &view, result, &destination));
    task->storages[DN_DESTINATION] = destination->storage;
    task->job.operands[DN_DESTINATION] = destination->view;
    return dn_op_end(dn_compute_run(queue, task), destination, result);
}

dunnage_status dn_compute_run_parts(dunnage_queue *queue, dn_task *task, dunnage_dtype dtype,
                                    dunnage_tensor **results)
{
    const int axis = task->job.parts.axis;
    dn_view view = task->job.operands[DN_INPUT];
    view.dtype = dtype;
    view.shape[axis] = dn_job_part_results(&task->job);
    int order[DN_MAX_RANK];
    for (int i = 0; i < view.rank; i++)
        order[i] = i == view.rank - 1 ? axis : i + (i >= axis);
    dn_view_pack(&view, order);

    dunnage_tensor *made, *result = NULL;
    DN_TRY(dn_tensor_create_on(queue, &view, &made));
    task->storages[DN_DESTINATION] = made->storage;
    task->job.operands[DN_DESTINATION] = view;
    DN_TRY(dn_op_end(dn_queue_run(queue, 1, task), made, &result));
    *results = result;
    return DUNNAGE_OK;
}

dunnage_status dn_compute_take(dunnage_queue *queue, const dunnage_tensor *source,
                               const dn_view *view, const dunnage_tensor *destination)
{
    dn_task task;
    dn_task_move(&task, destination, source);
    task.job.operands[task.job.move.source] = *view;
    if (view->dtype != destination->view.dtype)
        dn_task_step(&task, (dn_step){.op = DN_STEP_CAST, .dtype = destination->view.dtype});
    return dn_op_run(queue, 1, &task);
}

dunnage_status dn_compute_copy_floats(dunnage_queue *queue, const dunnage_tensor *tensor,
                                      dunnage_tensor **copy)
{
    dn_view view;
    DN_TRY(dn_view_contiguous(DUNNAGE_FLOAT32, tensor->view.rank, tensor->view.shape, &view));
    dunnage_tensor *made;
    DN_TRY(dn_tensor_create_on(queue, &view, &made));
    *copy = NULL;
    return dn_op_end(dn_compute_take(queue, tensor, &tensor->view, made), made, copy);
}

dunnage_status dn_compute_float_rows(dunnage_queue *queue, const dunnage_tensor *tensor,
                                     dunnage_tensor **rows)
{
    const dn_view *view = &tensor->view;
    if (view->dtype != DUNNAGE_FLOAT32 || view->strides[view->rank - 1] != 1)
        return dn_compute_copy_floats(queue, tensor, rows);
    *rows = dunnage_tensor_retain((dunnage_tensor *)tensor);
    return DUNNAGE_OK;
}

dunnage_status dn_compute_per_channel(const char *name, const dunnage_tensor *tensor,
                                      const dn_view *like, dn_view *stretched)
{
    const dn_view *view = &tensor->view;
    DN_REQUIRE(view->rank == 1 && view->shape[0] == like->shape[1],
               "%s has shape %s; expected [%" PRId64 "], a value for each channel", name,
               dn_shape_text(view->rank, view->shape).text, like->shape[1]);
    *stretched = (dn_view){.dtype = view->dtype, .rank = like->rank, .offset = view->offset};
    for (int axis = 0; axis < like->rank; axis++)
        stretched->shape[axis] = like->shape[axis];
    stretched->strides[1] = view->strides[0];
    return DUNNAGE_OK;
}
