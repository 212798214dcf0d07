#include "ops/packed.h"

#include "ops/concat.h"
#include "ops/parameters.h"

#include <dunnage/elementwise.h>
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

dunnage_status dn_packed_refuse_cut(const dunnage_tensor *tensor)
{
    const dn_block_format *format = tensor->packing.format;
    return DN_FAIL(DUNNAGE_UNSUPPORTED,
                   "axis %d is in %s blocks of %d elements, which this would cut or reorder; take "
                   "whole rows, or dequantize the tensor first",
                   tensor->packing.axis, format->name, format->elements);
}

static int64_t bytes_in(const dn_block_format *format, int64_t elements)
{
    return elements / format->elements * format->bytes;
}

dunnage_status dn_packed_slice(const dunnage_tensor *tensor, dn_slice *slice)
{
    const dn_block_format *format = tensor->packing.format;
    if (slice->count > 0 &&
        (slice->step != 1 || slice->start % format->elements || slice->count % format->elements))
        return dn_packed_refuse_cut(tensor);
    slice->start = bytes_in(format, slice->start);
    slice->count = bytes_in(format, slice->count);
    return DUNNAGE_OK;
}

/* The elements' shape, as a dense view with its axes in the bytes' order. */
static dn_view elements_of(const dunnage_tensor *tensor, dunnage_dtype dtype)
{
    dn_view view = tensor->view;
    view.dtype = dtype;
    view.shape[tensor->packing.axis] = tensor->packing.shape[tensor->packing.axis];
    dn_view_pack_like(&view, &tensor->view);
    return view;
}

/* Another view of the tensor's storage, in its format. */
static dunnage_status wrap_packed(const dunnage_tensor *tensor, const dn_view *bytes, int axis,
                                  dunnage_tensor **view)
{
    DN_TRY(dn_tensor_wrap(tensor->storage, bytes, view));
    dn_tensor_set_packing(*view, tensor->packing.format, axis);
    return DUNNAGE_OK;
}

/* The axis of a new shape that ends where the packed one does and holds whole blocks, or -1. */
static int find_packed_axis(const dunnage_tensor *tensor, int rank, const int64_t *shape)
{
    int64_t behind = 1, inner = 1;
    for (int axis = tensor->packing.axis + 1; axis < tensor->view.rank; axis++)
        behind *= tensor->view.shape[axis];
    int axis = rank - 1;
    while (axis >= 0 && (inner != behind || shape[axis] % tensor->packing.format->elements))
        inner *= shape[axis--];
    return axis;
}

dunnage_status dn_packed_reshape(dunnage_queue *queue, const dunnage_tensor *tensor, int rank,
                                 const int64_t *shape, dunnage_tensor **result)
{
    const dn_view before = elements_of(tensor, DUNNAGE_UINT8);
    int64_t inferred[DN_MAX_RANK] = {0};
    DN_TRY(dn_shape_infer(&before, rank, shape, inferred));
    const int axis = find_packed_axis(tensor, rank, inferred);
    if (axis < 0)
        return dn_packed_refuse_cut(tensor);
    inferred[axis] = bytes_in(tensor->packing.format, inferred[axis]);
    dn_view after;
    if (dn_view_reshape(&tensor->view, rank, inferred, &after))
        return wrap_packed(tensor, &after, axis, result);
    if (!queue)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "the rows of %s blocks that are to be merged are not evenly spaced",
                       tensor->packing.format->name);

    dunnage_tensor *copy = NULL;
    DN_TRY(dunnage_op_copy(queue, tensor, &copy));
    const dunnage_status status = dn_packed_reshape(NULL, copy, rank, shape, result);
    dunnage_tensor_release(copy);
    return status;
}

dunnage_status dn_packed_broadcast(const dunnage_tensor *tensor, int rank, const int64_t *shape,
                                   dunnage_tensor **view)
{
    const dn_view elements = elements_of(tensor, DUNNAGE_UINT8);
    dn_view bytes;
    DN_TRY(dn_op_broadcast(&elements, rank, shape, &bytes));
    const int axis = tensor->packing.axis + rank - elements.rank;
    bytes.shape[axis] = tensor->view.shape[tensor->packing.axis];
    const dn_view wanted = bytes;
    DN_TRY(dn_op_broadcast(&tensor->view, rank, wanted.shape, &bytes));
    return wrap_packed(tensor, &bytes, axis, view);
}

static dn_view move_axis(const dn_view *view, int axis, int place)
{
    int from[DN_MAX_RANK];
    for (int i = 0; i < view->rank; i++) {
        const int among_others = i - (i > place);
        from[i] = i == place ? axis : among_others + (among_others >= axis);
    }
    return dn_view_rearrange(view, view->rank, from);
}

/* The bytes of a tensor that must be packed along `axis`, with that axis last. */
static dunnage_status rows_of(const char *name, const dunnage_tensor *tensor,
                              const dn_block_format *format, int axis, dunnage_tensor **rows)
{
    DN_REQUIRE(tensor->packing.format == format && tensor->packing.axis == axis,
               "%s is not packed as %s along axis %d, as source 0 would have it", name,
               format->name, axis);
    const dn_view view = move_axis(&tensor->view, axis, tensor->view.rank - 1);
    return dn_tensor_wrap(tensor->storage, &view, rows);
}

/* Where the packed axis is in a result of this rank, after an op along `axis`. */
static int packed_axis_after(const dunnage_tensor *source, int axis, int rank)
{
    const bool behind = axis == DN_NO_AXIS || source->packing.axis > axis;
    return source->packing.axis + (behind ? rank - source->view.rank : 0);
}

/* `rows` has room for the sources' bytes, and then the result's. */
static dunnage_status apply_to_rows(dunnage_queue *queue, size_t count,
                                    dunnage_tensor *const *sources, int axis, dn_row_op *op,
                                    const void *context, dunnage_tensor **rows,
                                    dunnage_tensor **result)
{
    const dunnage_tensor *first = sources[0];
    const dn_block_format *format = first->packing.format;
    const int packed = first->packing.axis;
    for (size_t i = 0; i < count; i++) {
        DN_REQUIRE(sources[i], "source %zu is NULL", i);
        DN_TRY(rows_of("a source", sources[i], format, packed, &rows[i]));
    }
    if (*result)
        DN_TRY(rows_of("result", *result, format,
                       packed_axis_after(first, axis, (*result)->view.rank), &rows[count]));

    int moved = axis;
    if (axis != DN_NO_AXIS && axis >= packed)
        moved = axis == packed ? first->view.rank - 1 : axis - 1;
    DN_TRY(dn_within("as rows of bytes", op(queue, count, rows, moved, context, &rows[count])));
    if (*result)
        return DUNNAGE_OK;

    const dn_view *made = &rows[count]->view;
    const int place = packed_axis_after(first, axis, made->rank);
    const dn_view view = move_axis(made, made->rank - 1, place);
    DN_TRY(dn_tensor_wrap(rows[count]->storage, &view, result));
    dn_tensor_set_packing(*result, format, place);
    return DUNNAGE_OK;
}

dunnage_status dn_op_on_rows(dunnage_queue *queue, size_t count, dunnage_tensor *const *sources,
                             int axis, dn_row_op *op, const void *context, dunnage_tensor **result)
{
    if (count == 0 || !sources || !sources[0] || !dn_tensor_is_packed(sources[0]))
        return op(queue, count, sources, axis, context, result);
    DN_REQUIRE(result, "result is NULL; expected a pointer to a tensor or to NULL");
    if (axis != DN_NO_AXIS)
        DN_TRY(dn_axis_resolve(axis, sources[0]->view.rank, &axis));

    dunnage_tensor **rows;
    DN_TRY(dn_tensors_create(count + 1, &rows));
    const dunnage_status status =
        apply_to_rows(queue, count, sources, axis, op, context, rows, result);
    dn_tensors_release(count + 1, rows);
    return status;
}

static dunnage_status unpack(dunnage_queue *queue, const dunnage_tensor *source,
                             dunnage_dtype dtype, dunnage_tensor **result)
{
    const dn_tensor_packing *packing = &source->packing;
    const dn_view wanted = elements_of(source, dtype);
    dunnage_tensor *destination;
    DN_TRY(dn_op_begin(queue, &wanted, result, &destination));

    dn_task task = {.job = {.kind = DN_JOB_UNPACK, .packing.format = packing->format}};
    dn_task_add(&task, destination->storage, &destination->view);
    dn_task_add(&task, source->storage, &source->view);
    dn_view_split_axis(&task.job.operands[DN_DESTINATION], packing->axis,
                       packing->format->elements);
    dn_view_split_axis(&task.job.operands[DN_INPUT], packing->axis, packing->format->bytes);
    return dn_op_end(dn_op_run(queue, 1, &task), destination, result);
}

dunnage_status dn_packed_dequantize(dunnage_queue *queue, const dunnage_tensor *source,
                                    dunnage_dtype dtype, dunnage_tensor **result)
{
    DN_TRY(dn_quantization_check_rank(source->view.rank));
    dtype = dtype ? dtype : DUNNAGE_FLOAT32;
    DN_TRY(dn_dtype_check(dtype));
    DN_REQUIRE(dn_dtype_is_float(dtype), "dtype is %s; expected a float",
               dunnage_dtype_name(dtype));
    if (dn_dtype_is_compute_float(dtype))
        return unpack(queue, source, dtype, result);

    dunnage_tensor *real = NULL;
    DN_TRY(unpack(queue, source, DUNNAGE_FLOAT32, &real));
    const dunnage_status status = dunnage_op_cast(queue, real, dtype, NULL, result);
    dunnage_tensor_release(real);
    return status;
}
