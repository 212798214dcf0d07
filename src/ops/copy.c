/* Copy and fill. */
#include "ops/packed.h"
#include "ops/parameters.h"
#include "ops/view.h"

static dunnage_status copy_alike(dunnage_queue *queue, const dunnage_tensor *source,
                                 dunnage_tensor **result)
{
    dn_view wanted = source->view;
    dn_view_pack_rows(&wanted);
    dunnage_tensor *destination;
    DN_TRY(dn_op_begin_as(queue, &wanted, &source->quantization, source->channels, result,
                          &destination));

    dunnage_status status = DUNNAGE_OK;
    if (destination->storage != source->storage ||
        !dn_view_equal(&destination->view, &source->view)) {
        dn_task task;
        dn_task_move(&task, destination, source);
        status = dn_op_run(queue, 1, &task);
    }
    return dn_op_end(status, destination, result);
}

static dunnage_status copy(dunnage_queue *queue, size_t count, dunnage_tensor *const *sources,
                           int axis, const void *context, dunnage_tensor **result)
{
    (void)count, (void)axis, (void)context;
    const dunnage_tensor *source = sources[0];
    DN_TRY(dn_op_check_source(queue, "source", source));
    if (!result || !*result || dn_view_same_shape(&source->view, &(*result)->view))
        return copy_alike(queue, source, result);

    dunnage_tensor *stretched;
    DN_TRY(dn_tensor_check_unpacked("result", *result));
    DN_TRY(dn_tensor_broadcast(source, (*result)->view.rank, (*result)->view.shape, &stretched));
    const dunnage_status status = copy_alike(queue, stretched, result);
    dunnage_tensor_release(stretched);
    return status;
}

dunnage_status dunnage_op_copy(dunnage_queue *queue, const dunnage_tensor *source,
                               dunnage_tensor **result)
{
    return dn_within("copy", dn_op_on_rows(queue, 1, (dunnage_tensor *const *)&source, DN_NO_AXIS,
                                           copy, NULL, result));
}

static dunnage_status contiguous(dunnage_queue *queue, const dunnage_tensor *source,
                                 dunnage_tensor **result)
{
    DN_TRY(dn_op_check_weights(queue, "source", source));
    DN_REQUIRE(result, "result is NULL; expected somewhere to put the handle");
    dunnage_tensor *packed = NULL;
    if (dn_view_is_contiguous(&source->view))
        packed = dn_tensor_share(source);
    else if (dn_tensor_is_packed(source) && source->packing.axis != source->view.rank - 1)
        return dn_packed_refuse_cut(source);
    else
        DN_TRY(dunnage_op_copy(queue, source, &packed));
    *result = packed;
    return DUNNAGE_OK;
}

dunnage_status dunnage_op_contiguous(dunnage_queue *queue, const dunnage_tensor *source,
                                     dunnage_tensor **result)
{
    return dn_within("contiguous", contiguous(queue, source, result));
}

static dunnage_status fill(dunnage_queue *queue, dunnage_tensor *tensor, dunnage_scalar value)
{
    DN_TRY(dn_op_check_source(queue, "tensor", tensor));
    DN_TRY(dn_tensor_check_writable("tensor", tensor));
    const bool quantized = dn_tensor_is_quantized(tensor);
    const dunnage_dtype dtype = quantized ? DUNNAGE_FLOAT32 : tensor->view.dtype;

    dn_task tasks[2];
    dn_task_move(tasks, tensor, NULL);
    dn_task_step(tasks, (dn_step){DN_STEP_SET, dtype, .a = dn_constant(value, dtype)});
    if (!quantized)
        return dn_op_run(queue, 1, tasks);
    const uint32_t parameters =
        dn_task_quantize(tasks, DN_STEP_QUANTIZE, tensor->view.dtype, &tensor->quantization);
    return dn_op_run_quantized(queue, tasks, parameters, &tensor->quantization);
}

dunnage_status dunnage_op_fill(dunnage_queue *queue, dunnage_tensor *tensor, dunnage_scalar value)
{
    return dn_within("fill", fill(queue, tensor, value));
}
