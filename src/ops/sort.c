/* Argmax and top-k. A row is sorted in parts, side by side, and those are merged in stages. Each
 * stage keeps only what can still be among the first k. */
#include "base/sized.h"
#include "ops/compute.h"

#include <dunnage/view.h>

#include <inttypes.h>

/* As many runs as one sort takes, or two long ones. */
static void plan_merge(dn_parting *parts, int64_t entries, int64_t k)
{
    parts->run = parts->keep;
    const int64_t ways = DN_MAX(DN_LONGEST_SORT / parts->run, 2);
    parts->length = parts->run * DN_MIN(ways, dn_divide_up(entries, parts->run));
    parts->keep = DN_MIN(k, parts->length);
}

/* Runs the stage that `task` is, and makes it the next. */
static dunnage_status run_early_stage(dunnage_queue *queue, dn_task *task, int64_t k,
                                      dunnage_tensor **entries)
{
    dn_job *job = &task->job;
    const int64_t count = dn_job_part_results(job);
    dunnage_tensor *earlier = *entries;
    DN_TRY(dn_compute_run_parts(queue, task, DUNNAGE_UINT64, entries));
    dunnage_tensor_release(earlier);
    job->kind = DN_JOB_MERGE;
    job->operand_count = DN_EARLIER;
    dn_task_add(task, (*entries)->storage, &(*entries)->view);
    plan_merge(&job->parts, count, k);
    return DUNNAGE_OK;
}

/* `order` gives the axis and the direction, and `positions` how many to find. */
static dunnage_status find_positions(dunnage_queue *queue, const dunnage_tensor *x,
                                     dn_parting order, const dunnage_tensor *positions)
{
    if (dn_view_count(&positions->view) == 0)
        return DUNNAGE_OK;
    const int64_t k = positions->view.shape[order.axis];
    dn_task task;
    dn_compute_begin(&task, DN_JOB_SORT, x, &x->view);
    dn_job *job = &task.job;
    job->parts = order;
    job->parts.run = 1;
    job->parts.length = DN_MIN(x->view.shape[order.axis], DN_LONGEST_SORT);
    job->parts.keep = DN_MIN(k, job->parts.length);

    dunnage_tensor *entries = NULL;
    dunnage_status status = DUNNAGE_OK;
    while (!status && job->operands[dn_job_parted(job)].shape[order.axis] > job->parts.length)
        status = run_early_stage(queue, &task, k, &entries);
    task.storages[DN_DESTINATION] = positions->storage;
    job->operands[DN_DESTINATION] = positions->view;
    if (!status)
        status = dn_op_run(queue, 1, &task);
    dunnage_tensor_release(entries);
    return status;
}

static dunnage_status check_rows(const dunnage_queue *queue, const dunnage_tensor *x, int *axis)
{
    DN_TRY(dn_op_check_input(queue, "x", x));
    DN_TRY(dn_axis_resolve(*axis, x->view.rank, axis));
    if (x->view.shape[*axis] > INT32_MAX)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "axis %d has %" PRId64 " elements; the limit is %d",
                       *axis, x->view.shape[*axis], INT32_MAX);
    return DUNNAGE_OK;
}

static dunnage_status begin_result(dunnage_queue *queue, const dunnage_tensor *x, int axis,
                                   int64_t k, dunnage_dtype dtype, dunnage_tensor *const *result,
                                   dunnage_tensor **destination)
{
    dn_view wanted = x->view;
    wanted.dtype = dtype;
    wanted.shape[axis] = k;
    dn_view_pack_like(&wanted, &x->view);
    return dn_op_begin(queue, &wanted, result, destination);
}

static dunnage_status argmax(dunnage_queue *queue, const dunnage_tensor *x, int axis,
                             const dunnage_argmax_options *given, dunnage_tensor **result)
{
    DN_TRY(check_rows(queue, x, &axis));
    dunnage_argmax_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    DN_REQUIRE(x->view.shape[axis] > 0, "axis %d has no elements to choose from", axis);
    dunnage_tensor *positions;
    DN_TRY(begin_result(queue, x, axis, 1, DUNNAGE_INT64, result, &positions));
    const dn_parting order = {axis, .smallest = options.smallest, .nan_first = true,
                              .last = options.last};
    return dn_op_end(find_positions(queue, x, order, positions), positions, result);
}

dunnage_status dunnage_op_argmax(dunnage_queue *queue, const dunnage_tensor *x, int axis,
                                 const dunnage_argmax_options *options, dunnage_tensor **result)
{
    return dn_within("argmax", argmax(queue, x, axis, options, result));
}

static dunnage_status find_values(dunnage_queue *queue, const dunnage_tensor *x, dn_parting order,
                                  const dunnage_tensor *positions, dunnage_tensor *values)
{
    DN_REQUIRE(!dunnage_tensor_can_overlap(values, positions), "values and indices overlap");
    dunnage_tensor *safe;
    DN_TRY(dn_op_protect(queue, x, positions, &safe));
    dunnage_status status = find_positions(queue, safe, order, positions);
    if (!status)
        status = dunnage_op_gather_elements(
            queue, safe, positions, order.axis,
            DUNNAGE_OPTIONS(dunnage_index_options, .mode = DUNNAGE_INDEX_CLAMP), &values);
    dunnage_tensor_release(safe);
    return status;
}

static dunnage_status top_k(dunnage_queue *queue, const dunnage_tensor *x, int axis, int64_t k,
                            const dunnage_top_k_options *given, dunnage_tensor **values,
                            dunnage_tensor **indices)
{
    DN_TRY(check_rows(queue, x, &axis));
    dunnage_top_k_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    DN_REQUIRE(k >= 0 && k <= x->view.shape[axis],
               "k is %" PRId64 "; expected 0 to %" PRId64 ", the extent of axis %d", k,
               x->view.shape[axis], axis);
    DN_REQUIRE(values != indices, "values and indices are the same pointer, or both NULL");

    dunnage_tensor *unwanted = NULL, *positions, *chosen = NULL;
    indices = indices ? indices : &unwanted;
    DN_TRY(
        dn_within("indices", begin_result(queue, x, axis, k, DUNNAGE_INT64, indices, &positions)));
    const dn_parting order = {axis, .smallest = options.smallest};
    dunnage_status status;
    if (values) {
        status =
            dn_within("values", begin_result(queue, x, axis, k, x->view.dtype, values, &chosen));
        if (!status)
            status = dn_op_end(find_values(queue, x, order, positions, chosen), chosen, values);
    } else {
        status = find_positions(queue, x, order, positions);
    }
    dn_op_end(status, positions, indices);
    dunnage_tensor_release(unwanted);
    return status;
}

dunnage_status dunnage_op_top_k(dunnage_queue *queue, const dunnage_tensor *x, int axis, int64_t k,
                                const dunnage_top_k_options *options, dunnage_tensor **values,
                                dunnage_tensor **indices)
{
    return dn_within("top_k", top_k(queue, x, axis, k, options, values, indices));
}
