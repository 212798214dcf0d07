/* The weights of products and convolutions, which kernels read as they are stored. */
#include "ops/compute.h"
#include "ops/parameters.h"

#include <dunnage/elementwise.h>

dunnage_status dn_compute_check_precision(dunnage_dtype precision)
{
    DN_REQUIRE(!precision || precision == DUNNAGE_INT8 || dn_dtype_is_compute_float(precision),
               "precision is %d; expected int8, float16, bfloat16, float32 or the default",
               (int)precision);
    return DUNNAGE_OK;
}

dunnage_status dn_compute_round(dunnage_queue *queue, const dunnage_tensor *factor,
                                dunnage_dtype precision, dunnage_tensor **rounded)
{
    if (dn_dtype_is_half_float(precision) && factor->view.dtype == DUNNAGE_FLOAT32 &&
        !dn_tensor_is_packed(factor))
        return dunnage_op_cast(queue, factor, precision, NULL, rounded);
    *rounded = dunnage_tensor_retain((dunnage_tensor *)factor);
    return DUNNAGE_OK;
}

dunnage_status dn_compute_check_weights(const dunnage_queue *queue, const char *name,
                                        const dunnage_tensor *weights, const dunnage_tensor *x,
                                        dunnage_dtype result)
{
    DN_TRY(dn_op_check_weights(queue, name, weights));
    if (dn_tensor_is_packed(weights) || dn_tensor_is_quantized(weights) ||
        dn_dtype_is_half_float(weights->view.dtype))
        return DUNNAGE_OK;
    /* A narrow result would hide that the weights are wide. */
    return weights->view.dtype == result
               ? DUNNAGE_OK
               : dn_op_check_dtype(name, weights, "the first input", x->view.dtype);
}

bool dn_compute_can_decode(const dunnage_tensor *weights, int depth_axis, dn_axes may_vary)
{
    const dn_quantization *quantization = &weights->quantization;
    if (dn_tensor_is_packed(weights))
        return weights->packing.axis == depth_axis;
    if (!dn_tensor_is_quantized(weights))
        return true;
    return dunnage_dtype_bits(weights->view.dtype) <= 8 &&
           (dn_quantization_axes(quantization) & ~may_vary) == 0 &&
           (!dn_quantization_has_blocks(quantization) || quantization->axis == depth_axis);
}

void dn_compute_add_weights(dn_task *task, const dunnage_tensor *weights, const dn_view *views)
{
    assert(task->job.operand_count == DN_WEIGHTS);
    dn_packing *packing = &task->job.packing;
    dn_task_add(task, weights->storage, &views[0]);
    packing->format = weights->packing.format;
    for (int i = 0; i < DN_PARAMETER_COUNT && weights->quantization.parameters[i]; i++) {
        dn_task_add(task, weights->quantization.parameters[i]->storage, &views[1 + i]);
        packing->parameters++;
    }
}
