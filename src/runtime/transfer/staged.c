/* Transfers through a ring, in pieces, so that the host copies one while the device copies another.
 * A piece lies packed in the ring; each side resolves its own strides. */
#include "backend/placement.h"
#include "base/integer.h"
#include "runtime/transfer/staging.h"
#include "runtime/transfer/transfer.h"

/* Each piece costs a submission, so it must be large; nothing overlaps the first and the last, so
 * they must be small. */
enum { SMALLEST_PIECE = 512 << 10, LARGEST_PIECE = 8 << 20 };

/* Smaller uploads wait for the commands that follow, and share their submission. */
enum { EAGER_UPLOAD = 256 << 10 };

/* A piece is `step` positions of `axis`, at one position of each axis before it. */
typedef struct ring_pipeline {
    dn_transfer whole;
    int axis;
    int64_t step, pieces_per_row, pieces;
    uint64_t piece_size;
    dn_ring *ring;
    dn_storage *scratch; /* Where pieces are packed, if kernels should not touch the ring. */
} ring_pipeline;

static void flatten(dn_view *view)
{
    *view = (dn_view){view->dtype, 1, view->offset, {dn_view_count(view)}, {1}};
}

static void cut_into_pieces(ring_pipeline *line)
{
    dn_view *view = &line->whole.view;
    if (dn_view_is_contiguous(view) && dn_view_is_contiguous(&line->whole.host.view)) {
        flatten(view);
        flatten(&line->whole.host.view);
    }
    const int64_t count = dn_view_count(view);
    const uint64_t share = dn_round_up(dn_dtype_bytes(view->dtype, count) / DN_RING_PIECES, 4096);
    uint64_t largest = LARGEST_PIECE;
    while (largest * DN_RING_PIECES > line->whole.storage->device->backend->info.largest_allocation)
        largest /= 2;
    const uint64_t size = DN_MIN(DN_MAX(share, SMALLEST_PIECE), largest);
    const int64_t most = (int64_t)size * 8 / dunnage_dtype_bits(view->dtype);

    int64_t inner = 1;
    line->axis = view->rank - 1;
    for (; line->axis > 0 && inner * view->shape[line->axis] <= most; line->axis--)
        inner *= view->shape[line->axis];
    const int64_t extent = view->shape[line->axis];
    line->step = DN_MIN(most / inner, extent);
    line->pieces_per_row = dn_divide_up(extent, line->step);
    line->pieces = count / inner / extent * line->pieces_per_row;
    line->piece_size =
        dn_round_up(dn_dtype_bytes(view->dtype, line->step * inner), DN_STORAGE_ALIGNMENT);
}

static dn_view piece_of(const ring_pipeline *line, const dn_view *whole, int64_t index)
{
    dn_view piece = *whole;
    const int64_t start = index % line->pieces_per_row * line->step;
    piece.offset += start * piece.strides[line->axis];
    piece.shape[line->axis] = DN_MIN(line->step, piece.shape[line->axis] - start);
    int64_t row = index / line->pieces_per_row;
    for (int axis = line->axis - 1; axis >= 0; axis--) {
        piece.offset += row % piece.shape[axis] * piece.strides[axis];
        row /= piece.shape[axis];
        piece.shape[axis] = 1;
    }
    return piece;
}

static dn_view packed_at(const dn_view *piece, uint64_t offset)
{
    dn_view packed = *piece;
    dn_view_pack_rows(&packed);
    packed.offset = (int64_t)offset * 8 / dunnage_dtype_bits(packed.dtype);
    return packed;
}

static uint64_t packed_size(const dn_view *piece)
{
    return dn_dtype_bytes(piece->dtype, dn_view_count(piece));
}

static dunnage_status pipeline_open(ring_pipeline *line, dn_memory_use use)
{
    dunnage_device *device = line->whole.storage->device;
    cut_into_pieces(line);
    DN_TRY(dn_staging_borrow(device->staging, use, line->piece_size, &line->ring));

    /* The scattered accesses of a kernel would each cross the bus on their own, which is left
     * for when the device has no room. */
    const dn_view *view = &line->whole.view;
    const bool splits_bytes = dunnage_dtype_bits(view->dtype) < 8 && view->rank > 1;
    if (!dn_has_bus(&device->backend->memory->table) ||
        (dn_view_is_whole_bytes(view) && !splits_bytes))
        return DUNNAGE_OK;
    const dn_lease_request scratch = {.size = line->piece_size, .ceiling = UINT64_MAX};
    const dunnage_status status =
        line->whole.frugal ? DUNNAGE_OK : dn_storage_create_as(device, scratch, 0, &line->scratch);
    return status == DUNNAGE_OUT_OF_MEMORY ? DUNNAGE_OK : status;
}

static dunnage_status pipeline_close(ring_pipeline *line, dunnage_status status)
{
    dn_storage_release(line->scratch);
    dn_staging_return(line->whole.storage->device->staging, line->ring);
    return status;
}

/* Enqueues the device's half of a piece, from the ring at `offset` or to it. */
static dunnage_status enqueue(const ring_pipeline *line, int64_t index, uint64_t offset,
                              bool upward)
{
    dunnage_queue *queue = line->whole.queue;
    dn_storage *tensor = line->whole.storage, *ring = &line->ring->storage;
    const dn_view piece = piece_of(line, &line->whole.view, index);
    const uint64_t size = packed_size(&piece);
    tensor->device->backend->memory->staging_copies++;
    if (dn_view_is_whole_bytes(&piece)) {
        const uint64_t begin = dn_view_range(&piece).begin;
        return upward ? dn_queue_transfer(queue, tensor, begin, ring, offset, size)
                      : dn_queue_transfer(queue, ring, offset, tensor, begin, size);
    }

    dn_storage *scratch = line->scratch;
    const dn_view packed = packed_at(&piece, scratch ? 0 : offset);
    dn_task task;
    task.storages[!upward] = tensor;
    task.storages[upward] = scratch ? scratch : ring;
    dn_job_copy(&task.job, upward ? &piece : &packed, upward ? &packed : &piece);
    if (scratch && upward)
        DN_TRY(dn_queue_transfer(queue, scratch, 0, ring, offset, size));
    DN_TRY(dn_queue_run(queue, 1, &task));
    if (scratch && !upward)
        DN_TRY(dn_queue_transfer(queue, ring, offset, scratch, 0, size));
    return DUNNAGE_OK;
}

static dunnage_status upload_piece(const ring_pipeline *line, int64_t index)
{
    dunnage_device *device = line->whole.storage->device;
    dn_block *block = line->ring->storage.block;
    const dn_host_array from = {line->whole.host.base,
                                piece_of(line, &line->whole.host.view, index)};
    const uint64_t size = packed_size(&from.view);
    uint64_t offset;
    DN_TRY(dn_ring_reserve(line->ring, size, &offset));
    const dn_host_array to = {block->mapped, packed_at(&from.view, offset)};
    /* The device would have to fetch cached lines from the cores. */
    dn_host_array_stream(dn_staging_copier(device->staging), &to, &from);
    DN_TRY(device->backend->memory->flush(device->backend, block, offset, size));
    DN_TRY(enqueue(line, index, offset, true));
    return size >= EAGER_UPLOAD ? dunnage_queue_flush(line->whole.queue) : DUNNAGE_OK;
}

dunnage_status dn_upload_staged(const dn_transfer *transfer)
{
    ring_pipeline line = {.whole = *transfer};
    dunnage_status status = pipeline_open(&line, DN_MEMORY_UPLOAD);
    for (int64_t index = 0; index < line.pieces && !status; index++)
        status = upload_piece(&line, index);
    return pipeline_close(&line, status);
}

static uint64_t slot_of(const ring_pipeline *line, int64_t index)
{
    return (uint64_t)index % DN_RING_PIECES * line->piece_size;
}

static dunnage_status collect_piece(const ring_pipeline *line, int64_t index)
{
    dunnage_device *device = line->whole.storage->device;
    dn_block *block = line->ring->storage.block;
    const dn_host_array to = {line->whole.host.base, piece_of(line, &line->whole.host.view, index)};
    const uint64_t offset = slot_of(line, index), size = packed_size(&to.view);
    DN_TRY(dn_device_await(device, block, (dn_range){offset, offset + size}, false));
    DN_TRY(device->backend->memory->invalidate(device->backend, block, offset, size));
    const dn_host_array from = {block->mapped, packed_at(&to.view, offset)};
    /* What outgrows the ring would only pass through the caches; less is likely to be used next. */
    if (line->pieces > DN_RING_PIECES)
        dn_host_array_stream(dn_staging_copier(device->staging), &to, &from);
    else
        dn_host_array_copy(dn_staging_copier(device->staging), &to, &from);
    return DUNNAGE_OK;
}

static dunnage_status download(const ring_pipeline *line)
{
    /* A data error in a later piece must be known before the first is handed over. */
    const dn_storage *storage = line->whole.storage;
    if (line->pieces > 1)
        DN_TRY(dn_device_await(storage->device, storage->block,
                               dn_storage_range(storage, dn_view_range(&line->whole.view)), false));

    for (int64_t index = 0, asked = 0; index < line->pieces; index++) {
        for (; asked < DN_MIN(index + DN_RING_PIECES, line->pieces); asked++) {
            DN_TRY(enqueue(line, asked, slot_of(line, asked), false));
            DN_TRY(dunnage_queue_flush(line->whole.queue));
        }
        DN_TRY(collect_piece(line, index));
    }
    return DUNNAGE_OK;
}

dunnage_status dn_download_staged(const dn_transfer *transfer)
{
    ring_pipeline line = {.whole = *transfer};
    const dunnage_status status = pipeline_open(&line, DN_MEMORY_READBACK);
    return pipeline_close(&line, status ? status : download(&line));
}
