/* What the products of int8 and uint8 share: their operands' checks, zero points and scales. */
#include "ops/integer.h"

#include "ops/parameters.h"

#include <dunnage/elementwise.h>

/* The factor's quantization, with the result's axes. */
static dunnage_status carry(const dn_factor *factor, int rank, dn_quantization *carried)
{
    const dn_quantization *held = &factor->tensor->quantization;
    dn_axes lost = dn_quantization_axes(held);
    for (int axis = 0; axis < rank; axis++)
        lost &= factor->from[axis] == DN_NEW_AXIS ? ~0U : ~(1U << factor->from[axis]);
    if (lost || dn_quantization_has_blocks(held))
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "%s is quantized %s axis %d, which a sum of integers cannot follow; "
                       "dequantize it",
                       factor->name, lost ? "along" : "in blocks on",
                       lost ? __builtin_ctz(lost) : held->axis);
    return dn_quantization_rearrange(held, rank, factor->from, carried);
}

/* In float32. Leaves `*product` NULL if neither has a scale. */
static dunnage_status multiply_scales(dunnage_queue *queue, const dn_quantization *carried,
                                      dunnage_tensor **product)
{
    dunnage_tensor *scales[2] = {NULL, NULL};
    size_t count = 0;
    dunnage_status status = DUNNAGE_OK;
    for (int i = 0; !status && i < 2; i++) {
        const dunnage_tensor *scale = carried[i].parameters[DN_SCALE];
        if (scale && scale->view.dtype == DUNNAGE_FLOAT32)
            scales[count++] = dn_tensor_share(scale);
        else if (scale)
            status = dunnage_op_cast(queue, scale, DUNNAGE_FLOAT32, NULL, &scales[count++]);
    }
    if (!status && count == 2)
        status = dunnage_op_binary(queue, DUNNAGE_MULTIPLY, scales[0], scales[1], product);
    else if (!status && count == 1)
        *product = dunnage_tensor_retain(scales[0]);
    dunnage_tensor_release(scales[0]);
    dunnage_tensor_release(scales[1]);
    return status;
}

static void add_zero_points(dn_task *task, const dn_quantization *carried)
{
    const dunnage_tensor *a = carried[0].parameters[DN_ZERO_POINT];
    const dunnage_tensor *b = carried[1].parameters[DN_ZERO_POINT];
    dn_step step = {.op = DN_STEP_ZERO_POINTS, .dtype = DUNNAGE_INT32};
    if (a)
        step.a = dn_task_argument(task, a);
    if (b)
        step.b = dn_task_argument(task, b);
    if (a || b)
        dn_task_step(task, step);
}

dunnage_status dn_integer_begin(dunnage_queue *queue, dn_task *task, const dn_view *wanted,
                                const dn_factor factors[2], dunnage_tensor *const *result,
                                dunnage_tensor **destination)
{
    dn_view view = *wanted;
    view.dtype = DUNNAGE_INT32;
    dn_quantization carried[2] = {0}, scaled = {0};
    dunnage_status status = carry(&factors[0], view.rank, &carried[0]);
    if (!status)
        status = carry(&factors[1], view.rank, &carried[1]);
    if (!status && result && !*result)
        status = multiply_scales(queue, carried, &scaled.parameters[DN_SCALE]);
    if (!status)
        status = dn_op_begin_as(queue, &view, &scaled, DN_NOT_BLOCKED, result, destination);
    if (!status) {
        task->storages[DN_DESTINATION] = (*destination)->storage;
        task->job.operands[DN_DESTINATION] = (*destination)->view;
        add_zero_points(task, carried);
    }
    dn_quantization_release(&carried[0]);
    dn_quantization_release(&carried[1]);
    dn_quantization_release(&scaled);
    return status;
}
