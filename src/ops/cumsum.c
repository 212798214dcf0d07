/* Running sums. A long row is taken in parts, side by side: first their totals, then the running
 * sums of those, and then each part resumes from the sum of the ones before it. */
#include "base/sized.h"
#include "ops/compute.h"

/* Up to this, more launches would take longer than one group of threads does. */
enum { LONGEST_ROW = 1 << 13, PART = 1 << 11 };

static dunnage_status scan(dunnage_queue *queue, dn_task *task);

/* What each part of the task's rows starts from. The caller releases it, also after a failure. */
static dunnage_status find_starts(dunnage_queue *queue, const dn_task *task,
                                  dunnage_tensor **starts)
{
    dn_task stage = *task;
    stage.job.kind = DN_JOB_TOTALS;
    DN_TRY(dn_compute_run_parts(queue, &stage, dn_sum_dtype(task->job.operands[DN_INPUT].dtype),
                                starts));
    stage.job.kind = DN_JOB_SCAN;
    stage.job.parts.exclusive = true;
    stage.job.operands[DN_INPUT] = (*starts)->view;
    stage.storages[DN_INPUT] = (*starts)->storage;
    return scan(queue, &stage);
}

static dunnage_status scan(dunnage_queue *queue, dn_task *task)
{
    dn_job *job = &task->job;
    const int64_t extent = job->operands[DN_INPUT].shape[job->parts.axis];
    job->parts.length = extent <= LONGEST_ROW ? extent : PART;
    if (extent <= LONGEST_ROW || dn_view_count(&job->operands[DN_INPUT]) == 0)
        return dn_op_run(queue, 1, task);

    dunnage_tensor *starts = NULL;
    dunnage_status status = find_starts(queue, task, &starts);
    if (!status) {
        job->kind = DN_JOB_RESUME;
        dn_task_add(task, starts->storage, &starts->view);
        status = dn_op_run(queue, 1, task);
    }
    dunnage_tensor_release(starts);
    return status;
}

static bool holds_integer_sums(dunnage_dtype dtype)
{
    return dn_dtype_is_integer(dtype) && dunnage_dtype_bits(dtype) >= 8;
}

static dunnage_status choose_dtype(dunnage_dtype x, dunnage_tensor *const *result,
                                   dunnage_dtype *dtype)
{
    if (dn_dtype_is_compute_float(x) || x == DUNNAGE_FLOAT64)
        *dtype = dn_compute_result_dtype(x, result);
    else if (x != DUNNAGE_BOOL && !holds_integer_sums(x))
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "x is %s; expected a float of 16 bits or more, an integer of 8 or more, or "
                       "bool",
                       dunnage_dtype_name(x));
    else if (result && *result && holds_integer_sums((*result)->view.dtype))
        *dtype = (*result)->view.dtype;
    else
        *dtype = x == DUNNAGE_BOOL ? DUNNAGE_INT64 : x;
    return DUNNAGE_OK;
}

static dunnage_status cumsum(dunnage_queue *queue, const dunnage_tensor *x, int axis,
                             const dunnage_cumsum_options *given, dunnage_tensor **result)
{
    DN_TRY(dn_op_check_input(queue, "x", x));
    DN_TRY(dn_axis_resolve(axis, x->view.rank, &axis));
    dunnage_cumsum_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    dn_view wanted = x->view;
    DN_TRY(choose_dtype(x->view.dtype, result, &wanted.dtype));
    dn_view_pack_like(&wanted, &x->view);
    dunnage_tensor *destination;
    DN_TRY(dn_op_begin(queue, &wanted, result, &destination));

    dn_task task;
    dn_compute_begin(&task, DN_JOB_SCAN, x, &x->view);
    task.job.parts = (dn_parting){axis, .exclusive = options.exclusive};
    task.job.operands[DN_DESTINATION] = destination->view;
    task.storages[DN_DESTINATION] = destination->storage;
    const int64_t extent = wanted.shape[axis];
    for (int i = 0; options.reverse && extent > 1 && i < task.job.operand_count; i++)
        dn_view_slice(&task.job.operands[i], axis, (dn_slice){extent - 1, extent, -1});
    return dn_op_end(scan(queue, &task), destination, result);
}

dunnage_status dunnage_op_cumsum(dunnage_queue *queue, const dunnage_tensor *x, int axis,
                                 const dunnage_cumsum_options *options, dunnage_tensor **result)
{
    return dn_within("cumsum", cumsum(queue, x, axis, options, result));
}
