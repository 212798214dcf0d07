/* Memory that the caller lends, and memory that another API borrows. */
#include "base/sized.h"
#include "layout/overlap.h"
#include "runtime/memory/tensor.h"
#include "runtime/queue/queue.h"
#include "runtime/sharing/sharing.h"
#include "runtime/transfer/host_array.h"
#include "runtime/transfer/transfer.h"

#include <dunnage/tools.h>

/* Points an empty storage, and the view, at the caller's elements. */
static dunnage_status import(dn_storage *storage, dn_view *view, const int64_t *strides, void *data)
{
    dn_host_array array;
    DN_TRY(dn_host_array_describe(view, strides, data, &array));
    DN_REQUIRE(dn_host_array_is_aligned(&array), "%s data must be aligned to %d bytes",
               dunnage_dtype_name(view->dtype), dunnage_dtype_bits(view->dtype) / 8);
    dn_backend *backend = storage->device->backend;
    storage->size = dn_view_range(&array.view).end;
    DN_TRY(backend->memory->import(backend, array.base, storage->size, &storage->block));
    storage->offset = (uint64_t)(array.base - storage->block->mapped);
    for (int axis = 0; strides && axis < view->rank; axis++)
        view->strides[axis] = view->shape[axis] > 1 ? strides[axis] : view->strides[axis];
    view->offset = array.view.offset;
    return DUNNAGE_OK;
}

static dunnage_status wrap_host(dunnage_device *device, dn_view *view, const int64_t *strides,
                                void *data, const dunnage_wrap_options *given,
                                dunnage_tensor **tensor)
{
    DN_REQUIRE(device, "device is NULL");
    DN_REQUIRE(tensor, "tensor is NULL; expected somewhere to put the handle");
    dunnage_wrap_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    dn_storage *storage;
    DN_TRY(dn_storage_create(device, DN_MEMORY_READBACK, 0, &storage));

    /* The loan begins last, so that a failure never calls the lender back. */
    dunnage_tensor *made = NULL;
    dunnage_status status = dn_view_count(view) ? import(storage, view, strides, data) : DUNNAGE_OK;
    status = status ? status : dn_tensor_wrap(storage, view, &made);
    status = status ? status : dn_sharing_attach_lent(storage, &options);
    if (status) {
        device->backend->memory->free(device->backend, storage->block);
        dunnage_tensor_release(made);
    } else {
        *tensor = made;
    }
    dn_storage_release(storage);
    return status;
}

dunnage_status dunnage_tensor_wrap_host(dunnage_device *device, dunnage_dtype dtype, int rank,
                                        const int64_t *shape, const int64_t *strides, void *data,
                                        const dunnage_wrap_options *options,
                                        dunnage_tensor **tensor)
{
    dn_view view;
    const dunnage_status status = dn_view_contiguous(dtype, rank, shape, &view);
    return dn_within("wrap_host",
                     status ? status : wrap_host(device, &view, strides, data, options, tensor));
}

static dunnage_status export_tensor(const dunnage_tensor *tensor, dunnage_export *handle)
{
    DN_REQUIRE(tensor, "tensor is NULL");
    const dn_storage *storage = tensor->storage;
    DN_REQUIRE(storage->exportable, "the tensor was not created exportable");
    dn_backend *backend = storage->device->backend;
    dunnage_export result = {.offset = storage->offset};
    DN_REQUIRE(handle && handle->struct_size > offsetof(dunnage_export, device_uuid),
               "handle is NULL, or its struct_size is not the struct's sizeof");
    DN_TRY(backend->memory->export(backend, storage->block, &result));
    return DN_SIZED_WRITE(handle, &result);
}

dunnage_status dunnage_tensor_export(const dunnage_tensor *tensor, dunnage_export *handle)
{
    return dn_within("export", export_tensor(tensor, handle));
}

dn_lending dn_tensor_lending(const dunnage_tensor *tensor)
{
    const dn_storage *storage = tensor->storage;
    const bool on_cpu = storage->device->backend->info.kind == DUNNAGE_DEVICE_CPU;
    return (dn_lending){
        .start = on_cpu && storage->block ? storage->block->mapped + storage->offset : NULL,
        .exportable = storage->exportable,
        .read_only = dn_view_overlaps_itself(&tensor->view) || dn_sharing_admit(storage, true)};
}

dunnage_status dn_tensor_await(dunnage_queue *queue, const dunnage_tensor *tensor)
{
    DN_TRY(dn_transfer_check(queue, tensor));
    if (dn_view_count(&tensor->view) == 0)
        return DUNNAGE_OK;
    const dn_storage *storage = tensor->storage;
    const dn_range range = dn_storage_range(storage, dn_view_range(&tensor->view));
    /* Waiting to write would clear a data error that the caller must hear of. */
    DN_TRY(dn_device_await(storage->device, storage->block, range, false));
    return dn_device_await(storage->device, storage->block, range, true);
}
