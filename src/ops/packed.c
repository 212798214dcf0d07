#include "ops/packed.h"

#include "ops/concat.h"
#include "ops/parameters.h"

#include <dunnage/view.h>

#include <inttypes.h>
#include <string.h>

void dn_tensor_set_packing(dunnage_tensor *bytes, const dn_block_format *format, int axis)
{
    dn_tensor_packing *packing = &bytes->packing;
    packing->format = format;
    packing->axis = axis;
    memcpy(packing->shape, bytes->view.shape, sizeof packing->shape);
    packing->shape[axis] = packing->shape[axis] / format->bytes * format->elements;
}

static dunnage_status find_format(const char *name, const dn_block_format **format)
{
    DN_REQUIRE(name, "format is NULL");
    *format = dn_block_format_find(name);
    if (!*format)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the block format %.40s is not supported", name);
    return DUNNAGE_OK;
}

dunnage_status dunnage_packing_get_block(const char *format, int64_t *elements, int64_t *bytes)
{
    const dn_block_format *found;
    DN_TRY(dn_within("packing_get_block", find_format(format, &found)));
    if (elements)
        *elements = found->elements;
    if (bytes)
        *bytes = found->bytes;
    return DUNNAGE_OK;
}

static dunnage_status check_bytes(const dunnage_tensor *tensor, const dn_block_format *format)
{
    const dn_view *view = &tensor->view;
    DN_REQUIRE(view->dtype == DUNNAGE_UINT8 && !dn_tensor_is_quantized(tensor) &&
                   !dn_tensor_is_packed(tensor),
               "the tensor is %s; expected bare uint8",
               view->dtype == DUNNAGE_UINT8 ? "quantized" : dunnage_dtype_name(view->dtype));
    DN_REQUIRE(view->rank > 0 && view->shape[view->rank - 1] % format->bytes == 0,
               "the tensor has shape %s; expected rows of whole %s blocks, of %d bytes each",
               dn_shape_text(view->rank, view->shape).text, format->name, format->bytes);
    DN_REQUIRE(view->strides[view->rank - 1] == 1 || dn_view_count(view) == 0,
               "the last axis has stride %" PRId64 "; a block's bytes must be neighbours",
               view->strides[view->rank - 1]);
    if (dn_view_count(view) / format->bytes > DN_MAX_ELEMENTS / format->elements)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the blocks hold more than 2^55 elements");
    return DUNNAGE_OK;
}

static dunnage_status with_packing(const dunnage_tensor *tensor, const char *name,
                                   dunnage_tensor **view)
{
    DN_REQUIRE(tensor, "tensor is NULL");
    DN_REQUIRE(view, "view is NULL; expected somewhere to put the handle");
    if (!name) {
        DN_REQUIRE(dn_tensor_is_packed(tensor), "format is NULL, and the tensor is not packed");
        return dn_tensor_wrap(tensor->storage, &tensor->view, view);
    }
    const dn_block_format *format;
    DN_TRY(find_format(name, &format));
    DN_TRY(check_bytes(tensor, format));
    DN_TRY(dn_tensor_wrap(tensor->storage, &tensor->view, view));
    dn_tensor_set_packing(*view, format, tensor->view.rank - 1);
    return DUNNAGE_OK;
}

dunnage_status dunnage_tensor_with_packing(const dunnage_tensor *tensor, const char *format,
                                           dunnage_tensor **view)
{
    return dn_within("with_packing", with_packing(tensor, format, view));
}

const char *dunnage_tensor_packing(const dunnage_tensor *tensor, int *axis)
{
    if (axis)
        *axis = tensor->packing.axis;
    return dn_tensor_is_packed(tensor) ? tensor->packing.format->name : NULL;
}

dunnage_status dn_packed_slice(const dunnage_tensor *tensor, dn_slice *slice)
{
    const dn_block_format *format = tensor->packing.format;
    if (slice->count > 0 &&
        (slice->step != 1 || slice->start % format->elements || slice->count % format->elements))
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "axis %d is in %s blocks of %d elements, which this would cut or reorder; "
                       "dequantize the tensor first",
                       tensor->packing.axis, format->name, format->elements);
    slice->start = slice->start / format->elements * format->bytes;
    slice->count = slice->count / format->elements * format->bytes;
    return DUNNAGE_OK;
}

static dunnage_status check_blocks_last(const dunnage_tensor *tensor)
{
    if (tensor->packing.axis != tensor->view.rank - 1)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "the %s blocks run along axis %d; this needs them on the last axis",
                       tensor->packing.format->name, tensor->packing.axis);
    return DUNNAGE_OK;
}

/* The elements' view, dense, as only its shape and type matter. */
static dn_view elements_of(const dunnage_tensor *tensor, dunnage_dtype dtype)
{
    dn_view view = tensor->view;
    view.dtype = dtype;
    view.shape[tensor->packing.axis] = tensor->packing.shape[tensor->packing.axis];
    dn_view_pack_like(&view, &tensor->view);
    return view;
}

dunnage_status dn_packed_reshape(const dunnage_tensor *tensor, int rank, const int64_t *shape,
                                 dunnage_tensor **view)
{
    const dn_block_format *format = tensor->packing.format;
    const dn_view before = elements_of(tensor, DUNNAGE_UINT8);
    int64_t inferred[DN_MAX_RANK] = {0};
    DN_TRY(dn_shape_infer(&before, rank, shape, inferred));
    DN_TRY(check_blocks_last(tensor));
    if (rank == 0 || inferred[rank - 1] % format->elements)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "shape %s would cut %s blocks, of %d elements",
                       dn_shape_text(rank, inferred).text, format->name, format->elements);
    inferred[rank - 1] = inferred[rank - 1] / format->elements * format->bytes;
    dn_view after;
    if (!dn_view_reshape(&tensor->view, rank, inferred, &after))
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the rows of blocks are not evenly spaced; copy them first");
    DN_TRY(dn_tensor_wrap(tensor->storage, &after, view));
    dn_tensor_set_packing(*view, format, rank - 1);
    return DUNNAGE_OK;
}

static dunnage_status bytes_of(const char *name, const dunnage_tensor *tensor,
                               const dn_block_format *format, dunnage_tensor **bytes)
{
    DN_REQUIRE(tensor && tensor->packing.format == format, "%s is not packed as %s", name, format->name);
    DN_TRY(check_blocks_last(tensor));
    return dn_tensor_wrap(tensor->storage, &tensor->view, bytes);
}

dunnage_status dn_op_on_rows(dunnage_queue *queue, size_t count, dunnage_tensor *const *sources,
                               int axis, dn_row_op *op, const void *context,
                               dunnage_tensor **result)
{
    if (count == 0 || !sources || !sources[0] || !dn_tensor_is_packed(sources[0]))
        return op(queue, count, sources, context, result);
    const dn_block_format *format = sources[0]->packing.format;
    DN_REQUIRE(result, "result is NULL; expected a pointer to a tensor or to NULL");
    if (axis == -1 || axis == sources[0]->view.rank - 1)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "a tensor in %s blocks moves only as whole rows; dequantize it first",
                       format->name);

    dunnage_tensor **bytes; /* The sources', and then the result's. */
    DN_TRY(dn_tensors_create(count + 1, &bytes));
    dunnage_status status = *result ? bytes_of("result", *result, format, &bytes[count]) : DUNNAGE_OK;
    for (size_t i = 0; !status && i < count; i++)
        status = bytes_of("a source", sources[i], format, &bytes[i]);
    if (!status)
        status = op(queue, count, bytes, context, &bytes[count]);
    if (!status && !*result)
        status = with_packing(bytes[count], format->name, result);
    dn_tensors_release(count + 1, bytes);
    return status;
}

dunnage_status dn_packed_dequantize(dunnage_queue *queue, const dunnage_tensor *source,
                                    dunnage_dtype dtype, dunnage_tensor **result)
{
    const dn_tensor_packing *packing = &source->packing;
    DN_TRY(dn_op_check_weights(queue, "source", source));
    DN_TRY(dn_quantization_check_rank(source->view.rank));
    dtype = dtype ? dtype : DUNNAGE_FLOAT32;
    DN_TRY(dn_dtype_check(dtype));
    DN_REQUIRE(dn_dtype_is_compute_float(dtype),
               "dtype is %s; expected float32, float16 or bfloat16", dunnage_dtype_name(dtype));
    const dn_view wanted = elements_of(source, dtype);
    dunnage_tensor *destination;
    DN_TRY(dn_op_begin(queue, &wanted, result, &destination));

    dn_task task = {.job = {.kind = DN_JOB_UNPACK, .packing.format = packing->format}};
    dn_task_add(&task, destination->storage, &destination->view);
    dn_task_add(&task, source->storage, &source->view);
    dn_view_split_axis(&task.job.operands[DN_DESTINATION], packing->axis, packing->format->elements);
    dn_view_split_axis(&task.job.operands[DN_INPUT], packing->axis, packing->format->bytes);
    return dn_op_end(dn_op_run(queue, 1, &task), destination, result);
}
