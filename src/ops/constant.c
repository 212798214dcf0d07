/* Numbers from the host as tensors, on any queue. */
#include "layout/element.h"
#include "ops/op.h"

#include <dunnage/elementwise.h>

/* A recording's queue takes no transfers, and its tensors are real, so another queue writes. */
static dunnage_status write_now(dunnage_queue *queue, dunnage_tensor *tensor, const void *data)
{
    const size_t size = dunnage_tensor_byte_count(tensor);
    if (!dn_queue_tracer(queue))
        return dunnage_tensor_write(queue, tensor, data, size);
    dunnage_queue *real;
    DN_TRY(dunnage_queue_create(dunnage_queue_device(queue), NULL, &real));
    const dunnage_status status = dunnage_tensor_write(real, tensor, data, size);
    dunnage_queue_release(real);
    return status;
}

dunnage_status dn_tensor_create_from(dunnage_queue *queue, dunnage_dtype dtype, int rank,
                                     const int64_t *shape, const void *data,
                                     dunnage_tensor **tensor)
{
    dn_view view;
    DN_TRY(dn_view_contiguous(dtype, rank, shape, &view));
    dn_tracer *tracer = dn_queue_tracer(queue);
    if (tracer && tracer->create_constant) {
        dn_storage *storage;
        DN_TRY(tracer->create_constant(tracer, &view, data, &storage));
        const dunnage_status status = dn_tensor_wrap(storage, &view, tensor);
        dn_storage_release(storage);
        return status;
    }
    dunnage_tensor *made;
    DN_TRY(dn_tensor_create_on(queue, &view, &made));
    *tensor = NULL;
    return dn_op_end(write_now(queue, made, data), made, tensor);
}

dunnage_status dn_op_check_scalar(const char *name, dunnage_scalar value, dunnage_dtype dtype)
{
    if (dn_dtype_is_float(dtype))
        return DUNNAGE_OK;
    const bool exact = value.dtype == DUNNAGE_INT64 || value.dtype == DUNNAGE_UINT64;
    const double real =
        dn_element_to_double(value.unsigned_integer, exact ? value.dtype : DUNNAGE_FLOAT64);
    const uint64_t bits = dn_element_from_scalar(value, dtype);
    /* Where an integer does not fit, it wraps, and so changes even as a double. A real saturates,
     * which a double hides at the top of the 64-bit types. */
    const double limit = dn_dtype_is_signed_integer(dtype) ? 0x1p63 : 0x1p64;
    DN_REQUIRE(dn_element_to_double(bits, dtype) == real && (exact || real < limit),
               "%s is %.15g, which %s does not hold", name, real, dunnage_dtype_name(dtype));
    return DUNNAGE_OK;
}

static dunnage_status scalar(dunnage_queue *queue, dunnage_dtype dtype, dunnage_scalar value,
                             dunnage_tensor **result)
{
    DN_REQUIRE(queue, "queue is NULL");
    dn_view wanted;
    DN_TRY(dn_view_contiguous(dtype, 0, NULL, &wanted));
    DN_TRY(dn_op_check_scalar("value", value, dtype));
    dunnage_tensor *destination;
    DN_TRY(dn_op_begin(queue, &wanted, result, &destination));
    return dn_op_end(dunnage_op_fill(queue, destination, value), destination, result);
}

dunnage_status dunnage_op_scalar(dunnage_queue *queue, dunnage_dtype dtype, dunnage_scalar value,
                                 dunnage_tensor **result)
{
    return dn_within("scalar", scalar(queue, dtype, value, result));
}
