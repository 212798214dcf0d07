#include "ops/op.h"

#include "ops/parameters.h"

dunnage_status dn_op_check_parameters(const dunnage_queue *queue,
                                      const dn_quantization *quantization)
{
    for (int i = 0; i < DN_PARAMETER_COUNT && quantization->parameters[i]; i++)
        DN_TRY(dn_queue_check_storage(queue, dn_parameter_name(i),
                                      quantization->parameters[i]->storage));
    return DUNNAGE_OK;
}

dunnage_status dn_op_check_weights(const dunnage_queue *queue, const char *name,
                                   const dunnage_tensor *tensor)
{
    DN_REQUIRE(queue, "queue is NULL");
    DN_REQUIRE(tensor, "%s is NULL", name);
    DN_TRY(dn_op_check_parameters(queue, &tensor->quantization));
    return dn_queue_check_storage(queue, name, tensor->storage);
}

dunnage_status dn_op_check_source(const dunnage_queue *queue, const char *name,
                                  const dunnage_tensor *tensor)
{
    DN_TRY(dn_op_check_weights(queue, name, tensor));
    return dn_tensor_check_unpacked(name, tensor);
}

dunnage_status dn_op_check_input(const dunnage_queue *queue, const char *name,
                                 const dunnage_tensor *tensor)
{
    DN_TRY(dn_op_check_source(queue, name, tensor));
    if (dn_tensor_is_quantized(tensor))
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "%s is quantized; dequantize it, or take a view without its quantization",
                       name);
    return DUNNAGE_OK;
}

dunnage_status dn_op_check_dtype(const char *name, const dunnage_tensor *tensor, const char *model,
                                 dunnage_dtype dtype)
{
    DN_REQUIRE(tensor->view.dtype == dtype, "%s is %s; expected %s, as %s is", name,
               dunnage_dtype_name(tensor->view.dtype), dunnage_dtype_name(dtype), model);
    return DUNNAGE_OK;
}

static dunnage_status check_result(const dunnage_queue *queue, const dunnage_tensor *given,
                                   const dn_view *wanted, const dn_quantization *quantization)
{
    DN_TRY(dn_op_check_source(queue, "result", given));
    const dn_view *view = &given->view;
    DN_REQUIRE(view->dtype == wanted->dtype, "result is %s; expected %s",
               dunnage_dtype_name(view->dtype), dunnage_dtype_name(wanted->dtype));
    DN_REQUIRE(dn_view_same_shape(view, wanted), "result has shape %s; expected %s",
               dn_shape_text(view->rank, view->shape).text,
               dn_shape_text(wanted->rank, wanted->shape).text);
    DN_REQUIRE(dn_view_count(view) == 0 ||
                   dn_quantization_equal(&given->quantization, quantization),
               "result does not have the quantization of the values that would be written to it");
    return dn_tensor_check_writable("result", given);
}

dunnage_status dn_op_begin_as(dunnage_queue *queue, const dn_view *wanted,
                              const dn_quantization *quantization, int64_t channels,
                              dunnage_tensor *const *result, dunnage_tensor **destination)
{
    DN_REQUIRE(result, "result is NULL; expected a pointer to a tensor or to NULL");
    if (quantization->block > 1)
        DN_TRY(dn_quantization_check_rank(wanted->rank));
    if (*result) {
        DN_TRY(check_result(queue, *result, wanted, quantization));
        *destination = dunnage_tensor_retain(*result);
        return DUNNAGE_OK;
    }
    DN_TRY(dn_tensor_create_on(queue, wanted, destination));
    (*destination)->quantization = dn_quantization_retain(quantization);
    (*destination)->channels = channels;
    return DUNNAGE_OK;
}

dunnage_status dn_op_begin(dunnage_queue *queue, const dn_view *wanted,
                           dunnage_tensor *const *result, dunnage_tensor **destination)
{
    return dn_op_begin_as(queue, wanted, &(dn_quantization){0}, DN_NOT_BLOCKED, result,
                          destination);
}

int64_t dn_channels_after(const dunnage_tensor *source, dn_axes axes)
{
    if (source->channels == DN_NOT_BLOCKED || dn_axes_hold(axes, 1) ||
        dn_axes_hold(axes, source->view.rank - 1))
        return DN_NOT_BLOCKED;
    return source->channels;
}

dunnage_status dn_op_end(dunnage_status status, dunnage_tensor *destination,
                         dunnage_tensor **result)
{
    if (!status && !*result)
        *result = destination;
    else
        dunnage_tensor_release(destination);
    return status;
}

dunnage_status dn_op_broadcast(const dn_view *view, int rank, const int64_t *shape,
                               dn_view *stretched)
{
    DN_REQUIRE(dn_view_broadcast(view, rank, shape, stretched), "shape %s does not broadcast to %s",
               dn_shape_text(view->rank, view->shape).text, dn_shape_text(rank, shape).text);
    return DUNNAGE_OK;
}
