#include "runtime/memory/tensor.h"

#include "base/sized.h"
#include "layout/overlap.h"
#include "runtime/queue/queue.h"

#include <stdlib.h>

dn_quantization dn_quantization_retain(const dn_quantization *quantization)
{
    for (int i = 0; i < DN_PARAMETER_COUNT; i++)
        dunnage_tensor_retain(quantization->parameters[i]);
    return *quantization;
}

void dn_quantization_release(dn_quantization *quantization)
{
    for (int i = 0; i < DN_PARAMETER_COUNT; i++)
        dunnage_tensor_release(quantization->parameters[i]);
    *quantization = (dn_quantization){0};
}

dunnage_status dn_tensor_wrap(dn_storage *storage, const dn_view *view, dunnage_tensor **tensor)
{
    dunnage_tensor *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dunnage_tensor){.references = 1,
                             .storage = dn_storage_retain(storage),
                             .view = *view,
                             .channels = DN_NOT_BLOCKED};
    *tensor = made;
    return DUNNAGE_OK;
}

static dunnage_status allocate(dunnage_device *device, dn_tracer *tracer, const dn_view *view,
                               const dunnage_tensor_options *options, dunnage_tensor **tensor)
{
    const uint64_t size = dn_dtype_bytes(view->dtype, dn_view_count(view));
    dn_storage *storage;
    DN_TRY(tracer ? tracer->create_storage(tracer, view, &storage)
                  : dn_storage_create_with(device, options, size, &storage));
    const dunnage_status status = dn_tensor_wrap(storage, view, tensor);
    dn_storage_release(storage);
    return status;
}

dunnage_status dn_tensor_create_on(dunnage_queue *queue, const dn_view *view,
                                   dunnage_tensor **tensor)
{
    return allocate(dunnage_queue_device(queue), dn_queue_tracer(queue), view,
                    &(dunnage_tensor_options){0}, tensor);
}

static dunnage_status create(dunnage_device *device, dunnage_dtype dtype, int rank,
                             const int64_t *shape, const dunnage_tensor_options *given,
                             dunnage_tensor **tensor)
{
    DN_REQUIRE(device, "device is NULL");
    DN_REQUIRE(tensor, "tensor is NULL; expected somewhere to put the handle");
    dunnage_tensor_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    dn_view view;
    DN_TRY(dn_view_contiguous(dtype, rank, shape, &view));
    return allocate(device, NULL, &view, &options, tensor);
}

dunnage_status dunnage_tensor_create(dunnage_device *device, dunnage_dtype dtype, int rank,
                                     const int64_t *shape, const dunnage_tensor_options *options,
                                     dunnage_tensor **tensor)
{
    return dn_within("tensor_create", create(device, dtype, rank, shape, options, tensor));
}

dunnage_tensor *dunnage_tensor_retain(dunnage_tensor *tensor)
{
    if (tensor)
        dn_refcount_retain(&tensor->references);
    return tensor;
}

void dunnage_tensor_release(dunnage_tensor *tensor)
{
    if (!tensor || !dn_refcount_release(&tensor->references))
        return;
    dn_quantization_release(&tensor->quantization);
    dn_storage_release(tensor->storage);
    free(tensor);
}

dunnage_status dn_tensor_check_writable(const char *name, const dunnage_tensor *tensor)
{
    const dn_view *view = &tensor->view;
    DN_REQUIRE(!dn_view_overlaps_itself(view),
               "%s cannot be written: with shape %s and strides %s its elements overlap", name,
               dn_shape_text(view->rank, view->shape).text,
               dn_shape_text(view->rank, view->strides).text);
    return DUNNAGE_OK;
}

dunnage_status dn_tensor_check_unpacked(const char *name, const dunnage_tensor *tensor)
{
    if (dn_tensor_is_packed(tensor))
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "%s is packed as %s; dequantize it, or take a view of its bytes", name,
                       tensor->packing.format->name);
    return DUNNAGE_OK;
}

bool dn_storages_meet(const dn_storage *a, const dn_storage *b, int64_t *distance)
{
    *distance = 0;
    if (a == b)
        return true;
    if (!a->block || !b->block || a->device != b->device)
        return false;
    const uint64_t first = dn_storage_address(a), second = dn_storage_address(b);
    *distance = (int64_t)(second - first);
    return first < second + b->size && second < first + a->size;
}

dunnage_device *dunnage_tensor_device(const dunnage_tensor *tensor)
{
    return tensor->storage->device;
}

dunnage_dtype dunnage_tensor_dtype(const dunnage_tensor *tensor)
{
    return tensor->view.dtype;
}

int dunnage_tensor_rank(const dunnage_tensor *tensor)
{
    return tensor->view.rank;
}

const int64_t *dunnage_tensor_shape(const dunnage_tensor *tensor)
{
    return dn_tensor_is_packed(tensor) ? tensor->packing.shape : tensor->view.shape;
}

const int64_t *dunnage_tensor_strides(const dunnage_tensor *tensor)
{
    return tensor->view.strides;
}

int64_t dunnage_tensor_offset(const dunnage_tensor *tensor)
{
    return tensor->view.offset;
}

int64_t dunnage_tensor_element_count(const dunnage_tensor *tensor)
{
    const dn_block_format *format = tensor->packing.format;
    const int64_t count = dn_view_count(&tensor->view);
    return format ? count / format->bytes * format->elements : count;
}

uint64_t dunnage_tensor_byte_count(const dunnage_tensor *tensor)
{
    return dn_dtype_bytes(tensor->view.dtype, dn_view_count(&tensor->view));
}

bool dunnage_tensor_is_contiguous(const dunnage_tensor *tensor)
{
    return dn_view_is_contiguous(&tensor->view);
}
