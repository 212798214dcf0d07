/* Quantize, requantize and dequantize. */
#include "ops/packed.h"
#include "ops/parameters.h"

dunnage_status dn_quantization_check_source(const char *name, const dunnage_tensor *tensor)
{
    const dunnage_dtype dtype = tensor->view.dtype;
    DN_REQUIRE(dn_tensor_is_quantized(tensor) ||
                   (dn_dtype_is_float(dtype) && dtype != DUNNAGE_FLOAT64),
               "%s is %s; expected a float of up to 32 bits, or a quantized tensor", name,
               dunnage_dtype_name(dtype));
    return DUNNAGE_OK;
}

uint32_t dn_task_quantize(dn_task *task, dn_step_op op, dunnage_dtype dtype,
                          const dn_quantization *quantization)
{
    const int first = task->job.operand_count;
    dn_step step = {.op = op, .dtype = dtype};
    step.a = dn_task_argument(task, quantization->parameters[DN_SCALE]);
    if (quantization->parameters[DN_ZERO_POINT])
        step.b = dn_task_argument(task, quantization->parameters[DN_ZERO_POINT]);
    dn_task_step(task, step);
    return (1u << task->job.operand_count) - (1u << first);
}

dunnage_status dn_op_run_quantized(dunnage_queue *queue, dn_task *tasks, uint32_t parameters,
                                   const dn_quantization *quantization)
{
    size_t count = 1;
    if (dn_quantization_has_blocks(quantization))
        count = dn_task_split_blocks(tasks, parameters, quantization->axis, quantization->block);
    return dn_op_run(queue, count, tasks);
}

/* One task can follow one kind of block, so the source's are spelt out where the two differ. */
static dunnage_status requantize(dunnage_queue *queue, const dunnage_tensor *source,
                                 const dn_quantization *to, dunnage_tensor *destination)
{
    const dn_quantization *held = &source->quantization;
    const bool differ =
        dn_quantization_has_blocks(to) && (held->axis != to->axis || held->block != to->block);
    dn_quantization from;
    dunnage_status status =
        dn_quantization_unblock(queue, held, &source->view, differ ? ~0u : 0, &from);
    if (!status) {
        dn_task tasks[2];
        dn_task_move(tasks, destination, source);
        const uint32_t read = dn_task_quantize(tasks, DN_STEP_DEQUANTIZE, DUNNAGE_FLOAT32, &from);
        const uint32_t written =
            dn_task_quantize(tasks, DN_STEP_QUANTIZE, destination->view.dtype, to);
        const uint32_t blocked = dn_quantization_has_blocks(&from) ? read : 0;
        status = dn_quantization_has_blocks(to)
                     ? dn_op_run_quantized(queue, tasks, blocked | written, to)
                     : dn_op_run_quantized(queue, tasks, blocked, &from);
    }
    dn_quantization_release(&from);
    return status;
}

static dunnage_status quantize_as(dunnage_queue *queue, const dunnage_tensor *source,
                                  const dn_view *wanted, const dn_quantization *quantization,
                                  dunnage_tensor **result)
{
    DN_TRY(dn_op_check_parameters(queue, quantization));
    const bool bare = result && *result && !dn_tensor_is_quantized(*result);
    dunnage_tensor *destination;
    DN_TRY(dn_op_begin_as(queue, wanted, bare ? &(*result)->quantization : quantization,
                          source->channels, result, &destination));
    if (dn_tensor_is_quantized(source))
        return dn_op_end(requantize(queue, source, quantization, destination), destination, result);

    dn_task tasks[2];
    dn_task_move(tasks, destination, source);
    const uint32_t parameters =
        dn_task_quantize(tasks, DN_STEP_QUANTIZE, wanted->dtype, quantization);
    return dn_op_end(dn_op_run_quantized(queue, tasks, parameters, quantization), destination,
                     result);
}

static dunnage_status quantize(dunnage_queue *queue, const dunnage_tensor *source,
                               dunnage_dtype dtype, const dunnage_quantization *given,
                               dunnage_tensor **result)
{
    DN_TRY(dn_op_check_source(queue, "source", source));
    DN_TRY(dn_dtype_check(dtype));
    DN_TRY(dn_quantization_check_source("source", source));
    dn_view wanted = source->view;
    wanted.dtype = dtype;
    dn_view_pack_like(&wanted, &source->view);
    if (!given && result && *result && dn_tensor_is_quantized(*result))
        return quantize_as(queue, source, &wanted, &(*result)->quantization, result);

    DN_REQUIRE(given, "quantization is NULL, and there is no quantized result to take it from");
    dn_quantization quantization;
    dunnage_status status = dn_quantization_read(given, &wanted, &quantization);
    if (!status)
        status = quantize_as(queue, source, &wanted, &quantization, result);
    dn_quantization_release(&quantization);
    return status;
}

dunnage_status dunnage_op_quantize(dunnage_queue *queue, const dunnage_tensor *source,
                                   dunnage_dtype dtype, const dunnage_quantization *quantization,
                                   dunnage_tensor **result)
{
    return dn_within("quantize", quantize(queue, source, dtype, quantization, result));
}

static dunnage_status dequantize(dunnage_queue *queue, const dunnage_tensor *source,
                                 dunnage_dtype dtype, dunnage_tensor **result)
{
    DN_TRY(dn_op_check_weights(queue, "source", source));
    if (dn_tensor_is_packed(source))
        return dn_packed_dequantize(queue, source, dtype, result);
    DN_REQUIRE(dn_tensor_is_quantized(source), "source has no quantization");
    const dn_quantization *quantization = &source->quantization;
    dn_view wanted = source->view;
    wanted.dtype = dtype ? dtype : dn_quantization_view(quantization)->dtype;
    DN_TRY(dn_dtype_check(wanted.dtype));
    DN_REQUIRE(dn_dtype_is_float(wanted.dtype), "dtype is %s; expected a float",
               dunnage_dtype_name(wanted.dtype));
    dn_view_pack_like(&wanted, &source->view);
    dunnage_tensor *destination;
    DN_TRY(dn_op_begin_as(queue, &wanted, &(dn_quantization){0}, source->channels, result,
                          &destination));

    dn_task tasks[2];
    dn_task_move(tasks, destination, source);
    const uint32_t parameters =
        dn_task_quantize(tasks, DN_STEP_DEQUANTIZE, DUNNAGE_FLOAT32, quantization);
    if (wanted.dtype != DUNNAGE_FLOAT32)
        dn_task_step(tasks, (dn_step){.op = DN_STEP_CAST, .dtype = wanted.dtype});
    return dn_op_end(dn_op_run_quantized(queue, tasks, parameters, quantization), destination,
                     result);
}

dunnage_status dunnage_op_dequantize(dunnage_queue *queue, const dunnage_tensor *source,
                                     dunnage_dtype dtype, dunnage_tensor **result)
{
    return dn_within("dequantize", dequantize(queue, source, dtype, result));
}
