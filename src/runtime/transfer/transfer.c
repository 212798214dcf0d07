#include "runtime/transfer/transfer.h"

#include "backend/placement.h"
#include "layout/overlap.h"
#include "runtime/memory/tensor.h"
#include "runtime/sharing/host_access.h"
#include "runtime/sharing/sharing.h"
#include "runtime/transfer/staging.h"

#include <dunnage/memory.h>

#include <inttypes.h>

/* A write this large would soon wait for room in staging, so it may as well wait to go directly. */
enum { WRITE_THAT_WAITS = 32 << 20 };

static dn_memory *memory_of(const dn_transfer *transfer)
{
    return transfer->storage->device->backend->memory;
}

static uint64_t size_of(const dn_transfer *transfer)
{
    return dn_dtype_bytes(transfer->view.dtype, dn_view_count(&transfer->view));
}

/* Host memory's own mirror counts what devices read and write of it. */
static uint64_t counted_size(const dn_transfer *transfer)
{
    return dn_sharing_kind(transfer->storage) == DUNNAGE_MEMORY_HOST ? 0 : size_of(transfer);
}

static dn_host_array mapped_side(const dn_transfer *transfer)
{
    const dn_storage *storage = transfer->storage;
    return (dn_host_array){storage->block->mapped + storage->offset, transfer->view};
}

/* Whether the host can do the whole transfer itself, given a route that allows it. Uncached memory
 * is tolerable only in one run. */
static bool host_can_copy(const dn_transfer *transfer)
{
    const dn_storage *storage = transfer->storage;
    if (!storage->block->mapped || (storage->mirror && !dn_sharing_has_one_home(storage)))
        return false;
    if (dn_view_is_whole_bytes(&transfer->view) && dn_view_is_whole_bytes(&transfer->host.view))
        return true;
    return dn_host_array_is_aligned(&transfer->host) &&
           dn_type_has(&memory_of(transfer)->table, storage->block->type, DN_TYPE_CACHED);
}

/* The caller's elements as a tensor of bytes, if that pays and the driver takes them; else NULL. */
static dunnage_tensor *import_host_side(const dn_transfer *transfer)
{
    dunnage_device *device = transfer->storage->device;
    const int64_t size = (int64_t)size_of(transfer);
    dunnage_tensor *imported = NULL;
    if (dn_import_pays(&memory_of(transfer)->table, dn_pool_threads(device->pool),
                       (uint64_t)size) &&
        !transfer->frugal && !transfer->storage->mirror &&
        dn_view_is_whole_bytes(&transfer->view) && dn_view_is_whole_bytes(&transfer->host.view))
        dunnage_tensor_wrap_host(device, DUNNAGE_UINT8, 1, &size, NULL,
                                 transfer->host.base + dn_view_range(&transfer->host.view).begin,
                                 NULL, &imported);
    return imported;
}

/* The device does the copy, from or to the caller's own memory or else a ring. */
static dunnage_status copy_by_device(const dn_transfer *transfer, bool upward)
{
    dunnage_tensor *imported = import_host_side(transfer);
    if (!imported)
        return upward ? dn_upload_staged(transfer) : dn_download_staged(transfer);

    /* Without its mirror, which would count the bytes a second time. */
    dn_storage *tensor = transfer->storage;
    dn_storage host = dn_storage_over(tensor->device, imported->storage->block,
                                      imported->storage->offset, imported->storage->size);
    const dn_range range = dn_view_range(&transfer->view);
    const uint64_t at = (uint64_t)imported->view.offset, size = range.end - range.begin;
    dunnage_status status =
        upward ? dn_queue_transfer(transfer->queue, tensor, range.begin, &host, at, size)
               : dn_device_await(tensor->device, tensor->block, dn_storage_range(tensor, range),
                                 false);
    if (!status && !upward)
        status = dn_queue_transfer(transfer->queue, &host, at, tensor, range.begin, size);
    if (!status)
        status = dn_device_await(host.device, host.block,
                                 dn_storage_range(&host, (dn_range){at, at + size}), upward);
    dunnage_tensor_release(imported);
    return status;
}

static dunnage_status upload(const dn_transfer *transfer)
{
    const dn_storage *storage = transfer->storage;
    const uint64_t size = size_of(transfer);
    if (!host_can_copy(transfer) ||
        !dn_route_upload(&memory_of(transfer)->table, storage->block->type, size).direct)
        return copy_by_device(transfer, true);

    const dn_range range = dn_view_range(&transfer->view);
    if (!dn_host_may_write(storage, range, size >= WRITE_THAT_WAITS))
        return copy_by_device(transfer, true);
    DN_TRY(dn_sharing_admit(storage, true));
    const bool whole = dn_view_is_whole_bytes(&transfer->view);
    DN_TRY(dn_host_access_begin(storage, range, whole ? DN_HOST_OVERWRITE : DN_HOST_UPDATE));
    const dn_host_array to = mapped_side(transfer);
    /* A device that must fetch lines from the cores' caches reads more slowly. */
    const bool streams =
        dn_has_bus(&memory_of(transfer)->table) && dn_sharing_kind(storage) == DUNNAGE_MEMORY_HOST;
    (streams ? dn_host_array_stream : dn_host_array_copy)(
        dn_staging_copier(storage->device->staging), &to, &transfer->host);
    return dn_host_access_end(storage, range);
}

dunnage_status dn_upload(const dn_transfer *transfer)
{
    DN_TRY(upload(transfer));
    memory_of(transfer)->uploaded_bytes += counted_size(transfer);
    return DUNNAGE_OK;
}

/* Shared memory's home on the host may be current already, and if not, is next time. */
static dunnage_status download_shared(const dn_transfer *transfer)
{
    dn_host_array from = {.view = transfer->view};
    DN_TRY(dn_sharing_map(transfer->storage, transfer->queue, &from.view, DUNNAGE_ACCESS_READ,
                          &from.base));
    dn_host_array_copy(dn_staging_copier(transfer->storage->device->staging), &transfer->host,
                       &from);
    return dn_sharing_unmap(transfer->storage);
}

static dunnage_status download(const dn_transfer *transfer)
{
    const dn_storage *storage = transfer->storage;
    if (!host_can_copy(transfer) ||
        !dn_route_readback(&memory_of(transfer)->table, storage->block->type, size_of(transfer))
             .direct)
        return copy_by_device(transfer, false);

    DN_TRY(dn_sharing_admit(storage, false));
    DN_TRY(dn_host_access_begin(storage, dn_view_range(&transfer->view), DN_HOST_READ));
    const dn_host_array from = mapped_side(transfer);
    dn_host_array_copy(dn_staging_copier(storage->device->staging), &transfer->host, &from);
    return DUNNAGE_OK;
}

dunnage_status dn_transfer_check(const dunnage_queue *queue, const dunnage_tensor *tensor)
{
    DN_REQUIRE(queue, "queue is NULL");
    DN_REQUIRE(tensor, "tensor is NULL");
    DN_REQUIRE(!dn_queue_tracer(queue), "a graph's queue cannot transfer");
    DN_REQUIRE(!tensor->storage->traced.owner, "the tensor belongs to a graph, and has no memory");
    DN_REQUIRE(tensor->storage->device == dunnage_queue_device(queue),
               "the tensor is on another device than the queue");
    return DUNNAGE_OK;
}

static dunnage_status check_packed(const dunnage_queue *queue, const dunnage_tensor *tensor,
                                   size_t size)
{
    DN_TRY(dn_transfer_check(queue, tensor));
    const dn_view *view = &tensor->view;
    const uint64_t expected = dn_dtype_bytes(view->dtype, dn_view_count(view));
    DN_REQUIRE(size == expected, "size is %zu; expected %" PRIu64 " bytes for %s %s", size,
               expected, dunnage_dtype_name(view->dtype),
               dn_shape_text(view->rank, view->shape).text);
    return DUNNAGE_OK;
}

static dunnage_status check_strided(const dunnage_queue *queue, const dunnage_tensor *tensor,
                                    const int64_t *strides)
{
    DN_TRY(dn_transfer_check(queue, tensor));
    DN_TRY(dn_tensor_check_unpacked("the tensor", tensor));
    DN_REQUIRE(strides || tensor->view.rank == 0, "strides is NULL; expected %d strides",
               tensor->view.rank);
    return DUNNAGE_OK;
}

static dunnage_status write_from(dunnage_queue *queue, dunnage_tensor *tensor, const void *data,
                                 const int64_t *strides)
{
    if (dn_view_count(&tensor->view) == 0)
        return DUNNAGE_OK;
    DN_TRY(dn_tensor_check_writable("the tensor", tensor));
    dn_transfer transfer = {.queue = queue, .storage = tensor->storage, .view = tensor->view};
    DN_TRY(dn_host_array_describe(&tensor->view, strides, data, &transfer.host));
    return dn_upload(&transfer);
}

static dunnage_status read_into(dunnage_queue *queue, const dunnage_tensor *tensor, void *data,
                                const int64_t *strides)
{
    const int64_t count = dn_view_count(&tensor->view);
    if (count == 0)
        return DUNNAGE_OK;
    dn_transfer transfer = {.queue = queue, .storage = tensor->storage, .view = tensor->view};
    DN_TRY(dn_host_array_describe(&tensor->view, strides, data, &transfer.host));
    DN_REQUIRE(!dn_view_overlaps_itself(&transfer.host.view),
               "the host array's elements overlap, so it cannot be written");
    const bool from_home = tensor->storage->sharing && !dn_sharing_has_one_home(tensor->storage) &&
                           dn_host_array_is_aligned(&transfer.host);
    DN_TRY(from_home ? download_shared(&transfer) : download(&transfer));
    if (!strides && dunnage_dtype_bits(tensor->view.dtype) == 4 && count % 2)
        ((uint8_t *)data)[count / 2] &= 0xf;
    memory_of(&transfer)->downloaded_bytes += from_home ? 0 : counted_size(&transfer);
    return DUNNAGE_OK;
}

dunnage_status dunnage_tensor_write(dunnage_queue *queue, dunnage_tensor *tensor, const void *data,
                                    size_t size)
{
    const dunnage_status status = check_packed(queue, tensor, size);
    return dn_within("write", status ? status : write_from(queue, tensor, data, NULL));
}

dunnage_status dunnage_tensor_read(dunnage_queue *queue, const dunnage_tensor *tensor, void *data,
                                   size_t size)
{
    const dunnage_status status = check_packed(queue, tensor, size);
    return dn_within("read", status ? status : read_into(queue, tensor, data, NULL));
}

dunnage_status dunnage_tensor_write_strided(dunnage_queue *queue, dunnage_tensor *tensor,
                                            const void *data, const int64_t *strides)
{
    const dunnage_status status = check_strided(queue, tensor, strides);
    return dn_within("write", status ? status : write_from(queue, tensor, data, strides));
}

dunnage_status dunnage_tensor_read_strided(dunnage_queue *queue, const dunnage_tensor *tensor,
                                           void *data, const int64_t *strides)
{
    const dunnage_status status = check_strided(queue, tensor, strides);
    return dn_within("read", status ? status : read_into(queue, tensor, data, strides));
}

static dunnage_status transfer_between(dunnage_queue *queue, dunnage_tensor *to,
                                       const dunnage_tensor *from)
{
    DN_TRY(dn_within("to", dn_transfer_check(queue, to)));
    DN_TRY(dn_within("from", dn_transfer_check(queue, from)));
    DN_REQUIRE(!dn_tensor_is_packed(to) || !dn_tensor_is_packed(from) ||
                   to->packing.format == from->packing.format,
               "to is packed as %s; expected %s", to->packing.format->name,
               from->packing.format->name);
    const dn_view *a = &to->view, *b = &from->view;
    DN_REQUIRE(a->dtype == b->dtype && dn_view_same_shape(a, b), "to is %s %s; expected %s %s",
               dunnage_dtype_name(a->dtype), dn_shape_text(a->rank, a->shape).text,
               dunnage_dtype_name(b->dtype), dn_shape_text(b->rank, b->shape).text);
    if (dn_view_count(a) == 0)
        return DUNNAGE_OK;
    DN_REQUIRE(dn_view_is_whole_bytes(a) && dn_view_is_whole_bytes(b),
               "%s is not contiguous in whole bytes; dunnage_op_copy takes any view",
               dn_view_is_whole_bytes(a) ? "from" : "to");
    int64_t distance;
    DN_REQUIRE(!dn_storages_meet(to->storage, from->storage, &distance) ||
                   !dn_views_overlap(a, b, distance),
               "the tensors overlap; dunnage_op_copy allows that");
    const dn_range target = dn_view_range(a);
    return dn_queue_transfer(queue, to->storage, target.begin, from->storage,
                             dn_view_range(b).begin, target.end - target.begin);
}

dunnage_status dunnage_queue_transfer(dunnage_queue *queue, const dunnage_tensor *from,
                                      dunnage_tensor *to)
{
    return dn_within("transfer", transfer_between(queue, to, from));
}
