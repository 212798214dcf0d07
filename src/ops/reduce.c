/* Reductions, and the ops that normalise by one: softmax, layer norm and RMS norm. */
#include "ops/compute.h"

static dunnage_status check_type(const dunnage_queue *queue, dunnage_reduction reduction,
                                 const dunnage_tensor *x)
{
    DN_REQUIRE(reduction >= DUNNAGE_REDUCE_SUM && reduction <= DUNNAGE_REDUCE_VARIANCE,
               "reduction is %d; expected a dunnage_reduction", (int)reduction);
    if (reduction == DUNNAGE_REDUCE_VARIANCE)
        return dn_compute_check_float(queue, "x", x);
    DN_TRY(dn_op_check_input(queue, "x", x));
    const dunnage_dtype dtype = x->view.dtype;
    if (dtype == DUNNAGE_BOOL ? reduction == DUNNAGE_REDUCE_MAX
                              : dunnage_dtype_bits(dtype) >= (dn_dtype_is_float(dtype) ? 16 : 8))
        return DUNNAGE_OK;
    return DN_FAIL(DUNNAGE_UNSUPPORTED,
                   "x is %s; expected a float of 16 bits or more, an integer of 8 or more, or for "
                   "a maximum bool",
                   dunnage_dtype_name(dtype));
}

static dunnage_status reduce(dunnage_queue *queue, dunnage_reduction reduction,
                             const dunnage_tensor *x, int count, const int64_t *axes,
                             dunnage_tensor **result)
{
    DN_TRY(check_type(queue, reduction, x));

    dn_task task;
    dn_compute_begin(&task, DN_JOB_REDUCE, x, &x->view);
    task.job.reduce.reduction = reduction;
    DN_TRY(dn_axes_resolve(count, axes, x->view.rank, &task.job.reduce.axes));
    dn_view wanted = x->view;
    dn_view_collapse(&wanted, task.job.reduce.axes);
    dn_view_pack_like(&wanted, &x->view);
    return dn_compute_finish(queue, &task, &wanted, result);
}

dunnage_status dunnage_op_reduce(dunnage_queue *queue, dunnage_reduction reduction,
                                 const dunnage_tensor *x, int count, const int64_t *axes,
                                 dunnage_tensor **result)
{
    return dn_within("reduce", reduce(queue, reduction, x, count, axes, result));
}

static dunnage_status softmax(dunnage_queue *queue, const dunnage_tensor *x, int axis,
                              dunnage_tensor **result)
{
    DN_TRY(dn_compute_check_float(queue, "x", x));
    DN_TRY(dn_axis_resolve(axis, x->view.rank, &axis));
    dn_task task;
    dn_compute_begin(&task, DN_JOB_SOFTMAX, x, &x->view);
    task.job.reduce.axes = 1U << axis;
    dn_view wanted = x->view;
    dn_view_pack_like(&wanted, &x->view);
    return dn_compute_finish(queue, &task, &wanted, result);
}

dunnage_status dunnage_op_softmax(dunnage_queue *queue, const dunnage_tensor *x, int axis,
                                  dunnage_tensor **result)
{
    return dn_within("softmax", softmax(queue, x, axis, result));
}

static dunnage_status add_affine_step(const dunnage_queue *queue, dn_task *task, dn_step_op op,
                                      const char *name, const dunnage_tensor *tensor,
                                      const dunnage_tensor *x)
{
    if (!tensor)
        return DUNNAGE_OK;
    DN_TRY(task->job.kind == DN_JOB_RMS_NORM ? dn_compute_check_float(queue, name, tensor)
                                             : dn_compute_check_like(queue, name, tensor, x));
    dn_view stretched;
    DN_TRY(
        dn_within(name, dn_op_broadcast(&tensor->view, x->view.rank, x->view.shape, &stretched)));
    dn_compute_add_step(task, op, tensor, &stretched);
    return DUNNAGE_OK;
}

static dunnage_status norm(dunnage_queue *queue, dn_job_kind kind, const dunnage_tensor *x,
                           const dunnage_tensor *scale, const dunnage_tensor *bias, int axis,
                           float epsilon, dunnage_tensor **result)
{
    DN_TRY(dn_compute_check_float(queue, "x", x));
    DN_TRY(dn_axis_resolve(axis, x->view.rank, &axis));
    dn_task task;
    dn_compute_begin(&task, kind, x, &x->view);
    task.job.reduce.axes = (1U << x->view.rank) - (1U << axis);
    task.job.reduce.epsilon = epsilon;
    DN_TRY(add_affine_step(queue, &task, DN_STEP_MULTIPLY, "scale", scale, x));
    DN_TRY(add_affine_step(queue, &task, DN_STEP_ADD, "bias", bias, x));

    /* A matrix product mostly follows, and reads the normalised axes fastest as neighbours. */
    dn_view wanted;
    DN_TRY(dn_view_contiguous(x->view.dtype, x->view.rank, x->view.shape, &wanted));
    if (kind == DN_JOB_RMS_NORM)
        wanted.dtype = dn_compute_given_dtype(wanted.dtype, result);
    return dn_compute_finish(queue, &task, &wanted, result);
}

dunnage_status dunnage_op_layer_norm(dunnage_queue *queue, const dunnage_tensor *x,
                                     const dunnage_tensor *scale, const dunnage_tensor *bias,
                                     int axis, float epsilon, dunnage_tensor **result)
{
    return dn_within("layer_norm",
                     norm(queue, DN_JOB_STANDARDISE, x, scale, bias, axis, epsilon, result));
}

dunnage_status dunnage_op_rms_norm(dunnage_queue *queue, const dunnage_tensor *x,
                                   const dunnage_tensor *scale, int axis, float epsilon,
                                   dunnage_tensor **result)
{
    return dn_within("rms_norm",
                     norm(queue, DN_JOB_RMS_NORM, x, scale, NULL, axis, epsilon, result));
}
