/* Products whose depth is taken in parts: one after the other if no kernel can take all of it, and
 * side by side if a budget wants it in tiles. */
#include "ops/stages.h"

/* Each stage adds its part of the depth to the sums so far, and the last finishes the job. */
static dunnage_status run_product_stage(dunnage_queue *queue, dn_task task, int64_t first,
                                        const dunnage_tensor *sums)
{
    dn_job *job = &task.job;
    const dn_step *zeros = dn_job_zero_points(job);
    const int kept = zeros != NULL; /* Every stage takes off the zero points. */
    const int last = job->operands[DN_INPUT].rank - 1;
    const int64_t left = job->operands[DN_INPUT].shape[last] - first;
    dn_view_narrow(&job->operands[DN_INPUT], last, first, DN_MIN(left, DN_LONGEST_DEPTH));
    dn_view_narrow(&job->operands[DN_WEIGHTS], last - 1, first, DN_MIN(left, DN_LONGEST_DEPTH));
    if (left > DN_LONGEST_DEPTH) {
        job->step_count = kept;
        job->operand_count = dn_job_first_argument(job);
        if (zeros)
            job->operand_count +=
                (zeros->a.operand != DN_NO_OPERAND) + (zeros->b.operand != DN_NO_OPERAND);
        job->operands[DN_DESTINATION] = sums->view;
        task.storages[DN_DESTINATION] = sums->storage;
    }
    if (first > 0) {
        const dunnage_dtype dtype =
            job->step_count > kept ? sums->view.dtype : job->operands[DN_DESTINATION].dtype;
        dn_job_insert_step(job, kept,
                           (dn_step){DN_STEP_ADD, dtype, .a = dn_task_argument(&task, sums)});
    }
    return dn_op_run(queue, 1, &task);
}

dunnage_status dn_stages_run_deep_product(dunnage_queue *queue, const dn_task *task, int64_t depth)
{
    dunnage_tensor *sums;
    DN_TRY(dn_stages_create_totals(queue, &task->job.operands[DN_DESTINATION], 0,
                                   dn_job_result_dtype(&task->job), &sums));
    dunnage_status status = DUNNAGE_OK;
    for (int64_t first = 0; !status && first < depth; first += DN_LONGEST_DEPTH)
        status = run_product_stage(queue, *task, first, sums);
    dunnage_tensor_release(sums);
    return status;
}

static void prepend_axis(dn_view *view, int64_t extent, int64_t stride)
{
    for (int axis = view->rank++; axis > 0; axis--) {
        view->shape[axis] = view->shape[axis - 1];
        view->strides[axis] = view->strides[axis - 1];
    }
    view->shape[0] = extent;
    view->strides[0] = stride;
}

/* A batch of products, one for each `run` of the depth, and then one for what is left. */
static dunnage_status multiply_parts(dunnage_queue *queue, const dn_task *whole, int64_t run,
                                     const dunnage_tensor *parts)
{
    const int last = whole->job.operands[DN_INPUT].rank - 1;
    const int64_t depth = whole->job.operands[DN_INPUT].shape[last];
    for (int64_t first = 0, count; first * run < depth; first += count) {
        const int64_t left = depth - first * run, length = DN_MIN(run, left);
        count = left / length;
        dn_task task = {.job.kind = DN_JOB_MATMUL};
        dn_task_add(&task, parts->storage, &parts->view);
        dn_view_narrow(&task.job.operands[DN_DESTINATION], 0, first, count);
        for (int i = DN_INPUT; i <= DN_WEIGHTS; i++) {
            const int axis = i == DN_INPUT ? last : last - 1;
            dn_view factor = whole->job.operands[i];
            dn_view_narrow(&factor, axis, first * run, length);
            prepend_axis(&factor, count, run * whole->job.operands[i].strides[axis]);
            dn_task_add(&task, whole->storages[i], &factor);
        }
        DN_TRY(dn_queue_run(queue, 1, &task));
    }
    return DUNNAGE_OK;
}

/* The product's own steps follow the sum of its parts. */
static dunnage_status add_parts(dunnage_queue *queue, const dn_task *whole,
                                const dunnage_tensor *parts)
{
    dn_task task = {
        .job = {.kind = DN_JOB_REDUCE, .reduce = {.axes = 1, .reduction = DUNNAGE_REDUCE_SUM}}};
    dn_task_add(&task, whole->storages[DN_DESTINATION], &whole->job.operands[DN_DESTINATION]);
    dn_task_add(&task, parts->storage, &parts->view);
    dn_stages_add_own_steps(whole, &task);
    for (int i = 0; i < task.job.operand_count; i++) {
        if (i != DN_INPUT)
            prepend_axis(&task.job.operands[i], 1, 0);
    }
    return dn_op_run(queue, 1, &task);
}

dunnage_status dn_compute_multiply_staged(dunnage_queue *queue, const dn_task *task, int64_t part)
{
    const dn_view *input = &task->job.operands[DN_INPUT];
    const int64_t depth = input->shape[input->rank - 1], run = dn_stages_choose_run(depth, part);
    dn_view view = task->job.operands[DN_DESTINATION];
    view.dtype = DUNNAGE_FLOAT32;
    prepend_axis(&view, dn_divide_up(depth, run), 0);
    dn_view_pack_rows(&view);
    dunnage_tensor *parts;
    DN_TRY(dn_tensor_create_on(queue, &view, &parts));
    dunnage_status status = multiply_parts(queue, task, run, parts);
    if (!status)
        status = add_parts(queue, task, parts);
    dunnage_tensor_release(parts);
    return status;
}
