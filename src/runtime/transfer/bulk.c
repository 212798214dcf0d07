/* Where the host can reach the tensors, threads read straight into them. Otherwise the items are
 * laid end to end as one stream, which passes through the staging ring in pieces. There are four
 * tasks:
 *
 *   create   the next tensor, once the next piece needs it;
 *   clear    the next piece's slot, by waiting for the device to finish with it;
 *   fill     a chunk of a cleared piece from the source;
 *   send     the next piece, once it is full and its tensors exist.
 *
 * Allocating can take a driver as long as the bus takes to fill that memory, and NVIDIA's submits
 * nothing meanwhile. So a tensor is made only when all that comes before it has been sent: the
 * device then has a ring of copies to work through, and the threads fill the slots that those free.
 *
 * Every thread takes whichever is due. Only filling is done by many at once, and no task waits for
 * another, so the threads never meet at a barrier, and one of them alone can do it all. */
#include "backend/placement.h"
#include "runtime/memory/tensor.h"
#include "runtime/queue/queue.h"
#include "runtime/sharing/host_access.h"
#include "runtime/transfer/staging.h"

#include <dunnage/tools.h>

#include <stdio.h>
#include <stdlib.h>

enum {
    CHUNK = 512 << 10,        /* Dwarfs a system call, and a piece still has one for 16 threads. */
    STAGED_PIECE = 8 << 20,   /* Dwarfs a submission. */
    STAGED_SLOTS = 8,         /* Two are being filled; the rest keep the device busy meanwhile. */
    LARGEST_PIECE = 16 << 20, /* With MOST_SLOTS, for a large load's own ring. */
    MOST_SLOTS = 12,
    DIRECT_ROUND = 32 << 20, /* Between reports, where nothing is staged. */
    PAGE = 4096,
    CACHE_LINE = 64,
};

/* The first failure among threads, each of which has a message of its own. */
typedef struct failure {
    dunnage_status status;
    char message[1024];
} failure;

static void note_failure(failure *first, dunnage_status status)
{
    if (status && !first->status) {
        first->status = status;
        snprintf(first->message, sizeof first->message, "%s", dunnage_error_message());
    }
}

static dunnage_status raise_failure(const failure *first)
{
    return first->status ? DN_FAIL(first->status, "%s", first->message) : DUNNAGE_OK;
}

static dunnage_status create_tensor(const dn_bulk *bulk, size_t index)
{
    dn_bulk_item *item = &bulk->items[index];
    if (item->tensor)
        return DUNNAGE_OK;
    /* A lone tensor may be one of many such calls, for which the pool's own growth is right. */
    if (bulk->count > 1)
        dn_allocator_prepare(bulk->device->allocator, bulk->count - index, bulk->sizes + index);
    return dunnage_tensor_create(bulk->device, item->dtype, item->rank, item->shape, NULL,
                                 &item->tensor);
}

static dn_pool *pool_for(const dn_bulk *bulk)
{
    return bulk->in_order ? NULL : bulk->device->pool;
}

/* ---- Directly ---- */

typedef struct direct_round {
    const dn_bulk *bulk;
    size_t item;
    dn_range range;
    dn_mutex lock;
    failure failure;
} direct_round;

static void read_directly(void *context, size_t chunk)
{
    direct_round *round = context;
    const dn_bulk *bulk = round->bulk;
    const dn_storage *storage = bulk->items[round->item].tensor->storage;
    const uint64_t offset = round->range.begin + chunk * CHUNK;
    const dunnage_status status =
        bulk->read(bulk->context, round->item, offset, DN_MIN(round->range.end - offset, CHUNK),
                   storage->block->mapped + storage->offset + offset);
    if (status) {
        dn_mutex_lock(&round->lock);
        note_failure(&round->failure, status);
        dn_mutex_unlock(&round->lock);
    }
}

static dunnage_status upload_directly(const dn_bulk *bulk, size_t item, uint64_t *done)
{
    const dn_storage *storage = bulk->items[item].tensor->storage;
    const uint64_t size = bulk->sizes[item];
    for (uint64_t begin = 0; begin < size; begin += DIRECT_ROUND) {
        const uint64_t length = DN_MIN(size - begin, DIRECT_ROUND);
        direct_round round = {bulk, item, {begin, begin + length}, .lock = DN_MUTEX_INITIALISER};
        DN_TRY(dn_host_access_begin(storage, round.range, DN_HOST_OVERWRITE));
        dn_pool_for(pool_for(bulk), (length + CHUNK - 1) / CHUNK, read_directly, &round);
        DN_TRY(raise_failure(&round.failure));
        DN_TRY(dn_host_access_end(storage, round.range));
        bulk->device->backend->memory->uploaded_bytes += length;
        DN_TRY(bulk->report(bulk->context, *done += length));
    }
    return DUNNAGE_OK;
}

/* ---- Through the ring ---- */

typedef struct pipeline {
    const dn_bulk *bulk;
    size_t first;     /* The items before it went directly. */
    uint64_t *starts; /* Of each item in the stream, and then the stream's end. */
    uint64_t size, piece_size, pieces, slots;
    dunnage_queue *queue;
    dn_storage ring;
    dn_ring *borrowed; /* Staging's, unless the ring is the load's own. */
    dn_thread caller;

    dn_mutex lock; /* Guards the rest, and is not held during a task. */
    dn_condition changed;
    bool creating, clearing, sending;
    size_t created;         /* Items. */
    uint64_t cleared, sent; /* Pieces. */
    uint64_t claimed;       /* Bytes of the stream that some thread has begun to fill. */
    uint64_t filled[MOST_SLOTS];
    uint64_t done, reported; /* Bytes of tensors. */
    failure failure;
} pipeline;

static dn_range piece_range(const pipeline *line, uint64_t piece)
{
    return (dn_range){piece * line->piece_size, DN_MIN((piece + 1) * line->piece_size, line->size)};
}

static uint64_t ring_offset(const pipeline *line, uint64_t position)
{
    return position % (line->slots * line->piece_size);
}

/* The last item that starts at or before this position. */
static size_t item_at(const pipeline *line, uint64_t position)
{
    size_t low = line->first;
    for (size_t high = line->bulk->count; high - low > 1;) {
        const size_t middle = low + (high - low) / 2;
        *(line->starts[middle] <= position ? &low : &high) = middle;
    }
    return low;
}

/* What an item has of a range of the stream. Empty if `begin` is not below `end`. */
static dn_range share_of(const pipeline *line, size_t item, dn_range range)
{
    const uint64_t start = line->starts[item];
    return (dn_range){DN_MAX(range.begin, start),
                      DN_MIN(range.end, start + line->bulk->sizes[item])};
}

static dunnage_status fill_range(const pipeline *line, dn_range range)
{
    const dn_bulk *bulk = line->bulk;
    for (size_t item = item_at(line, range.begin); line->starts[item] < range.end; item++) {
        const dn_range share = share_of(line, item, range);
        if (share.begin < share.end)
            DN_TRY(bulk->read(bulk->context, item, share.begin - line->starts[item],
                              share.end - share.begin,
                              line->ring.block->mapped + ring_offset(line, share.begin)));
    }
    return DUNNAGE_OK;
}

static dunnage_status send_range(pipeline *line, dn_range range, uint64_t *bytes)
{
    dn_backend *backend = line->bulk->device->backend;
    dn_storage *ring = &line->ring;
    DN_TRY(backend->memory->flush(backend, ring->block, ring_offset(line, range.begin),
                                  range.end - range.begin));
    for (size_t item = item_at(line, range.begin); line->starts[item] < range.end; item++) {
        const dn_range share = share_of(line, item, range);
        if (share.begin >= share.end)
            continue;
        DN_TRY(dn_queue_transfer(line->queue, line->bulk->items[item].tensor->storage,
                                 share.begin - line->starts[item], ring,
                                 ring_offset(line, share.begin), share.end - share.begin));
        backend->memory->staging_copies++;
        backend->memory->uploaded_bytes += share.end - share.begin;
        *bytes += share.end - share.begin;
    }
    return dunnage_queue_flush(line->queue);
}

/* Each task is tried with the lock held, and returns whether it was due. One that may make two
 * others due wakes a thread for the second. */

static void resume(pipeline *line, dunnage_status status)
{
    dn_mutex_lock(&line->lock);
    note_failure(&line->failure, status);
}

static bool try_report(pipeline *line)
{
    if (line->reported == line->done || !dn_thread_equal(dn_thread_self(), line->caller))
        return false;
    const uint64_t done = line->reported = line->done;
    /* The caller's function may be slow, and the task that this thread would take must not wait. */
    dn_condition_signal(&line->changed);
    dn_mutex_unlock(&line->lock);
    resume(line, line->bulk->report(line->bulk->context, done));
    return true;
}

static bool try_send(pipeline *line)
{
    const dn_range range = piece_range(line, line->sent);
    if (line->sending || line->filled[line->sent % line->slots] < range.end - range.begin ||
        line->starts[line->created] < range.end)
        return false;
    uint64_t bytes = 0;
    line->sending = true;
    dn_mutex_unlock(&line->lock);
    resume(line, send_range(line, range, &bytes));
    line->sending = false;
    line->filled[line->sent++ % line->slots] = 0;
    line->done += bytes;
    dn_condition_signal(&line->changed);
    return true;
}

static bool try_create(pipeline *line)
{
    if (line->creating || line->starts[line->created] >= piece_range(line, line->sent).end)
        return false;
    const size_t item = line->created;
    line->creating = true;
    dn_mutex_unlock(&line->lock);
    resume(line, create_tensor(line->bulk, item));
    line->creating = false;
    line->created++;
    dn_condition_signal(&line->changed);
    return true;
}

/* One piece ahead of the filling: any further, and a lone thread would wait for what it just sent.
 */
static bool try_clear(pipeline *line)
{
    const dn_range range = piece_range(line, line->cleared);
    if (line->clearing || line->cleared == DN_MIN(line->pieces, line->sent + line->slots) ||
        range.begin > line->claimed + line->piece_size)
        return false;
    const uint64_t slot = ring_offset(line, range.begin);
    line->clearing = true;
    dn_mutex_unlock(&line->lock);
    resume(line, dn_device_await(line->bulk->device, line->ring.block,
                                 (dn_range){slot, slot + line->piece_size}, true));
    line->clearing = false;
    line->cleared++;
    dn_condition_broadcast(&line->changed);
    return true;
}

static bool try_fill(pipeline *line)
{
    const uint64_t limit = DN_MIN(line->cleared * line->piece_size, line->size);
    if (line->claimed == limit)
        return false;
    const uint64_t piece = line->claimed / line->piece_size;
    const dn_range range = {line->claimed,
                            DN_MIN(line->claimed + CHUNK, piece_range(line, piece).end)};
    line->claimed = range.end;
    dn_mutex_unlock(&line->lock);
    resume(line, fill_range(line, range));
    line->filled[piece % line->slots] += range.end - range.begin;
    return true;
}

static void work(void *context, size_t turn)
{
    (void)turn;
    pipeline *line = context;
    dn_mutex_lock(&line->lock);
    while (!line->failure.status && line->sent < line->pieces) {
        if (!(try_report(line) || try_send(line) || try_create(line) || try_clear(line) ||
              try_fill(line)))
            dn_condition_wait(&line->changed, &line->lock);
    }
    dn_condition_broadcast(&line->changed);
    dn_mutex_unlock(&line->lock);
}

static void lay_out(pipeline *line)
{
    const dn_bulk *bulk = line->bulk;
    for (size_t item = line->first; item < bulk->count; item++) {
        /* The system copies with a string instruction, which on some AMD cores is ten times slower
         * where the destination lies just after the source, modulo a page. */
        const uint64_t lead = (line->size - bulk->items[item].position) % PAGE;
        if (lead > 0 && lead < CACHE_LINE)
            line->size += DN_STORAGE_ALIGNMENT;
        line->starts[item] = line->size;
        line->size += dn_round_up(bulk->sizes[item], DN_STORAGE_ALIGNMENT);
    }
    line->starts[bulk->count] = line->size;
}

/* Host memory takes longer to get than to send, so a ring is a small part of its load. */
static void cut_pieces(pipeline *line, uint64_t slots, uint64_t piece_size)
{
    const uint64_t largest = line->bulk->device->backend->info.largest_allocation;
    while (slots * piece_size > largest ||
           (piece_size > CHUNK && slots * piece_size > line->size / 4))
        piece_size /= 2;
    line->slots = slots;
    line->piece_size = piece_size;
    line->pieces = (line->size + piece_size - 1) / piece_size;
}

/* A large load has a ring of its own, if the driver can import one, and gives it up when it ends.
 */
static dunnage_status open_ring(pipeline *line)
{
    dunnage_device *device = line->bulk->device;
    cut_pieces(line, MOST_SLOTS, LARGEST_PIECE);
    const dn_block_request own = {DN_MEMORY_UPLOAD, line->slots * line->piece_size,
                                  .imported = true};
    dn_lease lease;
    if (line->piece_size >= STAGED_PIECE &&
        !dn_allocator_take_block(device->allocator, own, &lease)) {
        line->ring = dn_storage_over(device, lease.block, 0, own.size);
        line->ring.lease = lease;
        return DUNNAGE_OK;
    }
    cut_pieces(line, STAGED_SLOTS, STAGED_PIECE);
    const uint64_t size = DN_MIN(line->pieces, line->slots) * line->piece_size;
    DN_TRY(dn_staging_borrow(device->staging, DN_MEMORY_UPLOAD, size / DN_RING_PIECES,
                             &line->borrowed));
    line->borrowed->head = line->borrowed->clear = 0;
    line->ring = dn_storage_over(device, line->borrowed->storage.block, 0, size);
    return DUNNAGE_OK;
}

static void close_ring(const pipeline *line)
{
    const dunnage_device *device = line->bulk->device;
    dn_staging_return(device->staging, line->borrowed);
    if (line->ring.lease.block) {
        dn_allocator_give(device->allocator, &line->ring.lease);
        dn_allocator_reclaim(device->allocator);
    }
}

static dunnage_status run(pipeline *line)
{
    const dn_bulk *bulk = line->bulk;
    lay_out(line);
    DN_TRY(dunnage_queue_create(
        bulk->device, DUNNAGE_OPTIONS(dunnage_queue_options, .out_of_order = true), &line->queue));
    DN_TRY(open_ring(line));

    const uint64_t threads = (uint64_t)dn_pool_threads(pool_for(bulk));
    dn_pool_for(pool_for(bulk), DN_MIN(threads, line->size / CHUNK + 1), work, line);
    DN_TRY(raise_failure(&line->failure));
    /* Empty items at the stream's end hold back no piece. */
    for (size_t item = line->created; item < bulk->count; item++)
        DN_TRY(create_tensor(bulk, item));
    DN_TRY(dunnage_queue_finish(line->queue));
    return bulk->report(bulk->context, line->done);
}

static dunnage_status upload_staged(const dn_bulk *bulk, size_t first, uint64_t done)
{
    pipeline line = {.bulk = bulk,
                     .first = first,
                     .starts = calloc(bulk->count + 1, sizeof *line.starts),
                     .caller = dn_thread_self(),
                     .created = first,
                     .done = done,
                     .reported = done};
    if (!line.starts)
        return DN_FAIL_MEMORY();
    dn_mutex_init(&line.lock);
    dn_condition_init(&line.changed);
    const dunnage_status status = run(&line);
    dn_condition_destroy(&line.changed);
    dn_mutex_destroy(&line.lock);
    dunnage_queue_release(line.queue);
    close_ring(&line);
    free(line.starts);
    return status;
}

dunnage_status dn_bulk_upload(const dn_bulk *bulk)
{
    const bool has_bus = dn_has_bus(&bulk->device->backend->memory->table);
    uint64_t done = 0;
    for (size_t item = 0; item < bulk->count; item++) {
        if (has_bus)
            return upload_staged(bulk, item, done);
        DN_TRY(create_tensor(bulk, item));
        const dn_block *block = bulk->items[item].tensor->storage->block;
        if (block && !block->mapped)
            return upload_staged(bulk, item, done);
        DN_TRY(upload_directly(bulk, item, &done));
    }
    return DUNNAGE_OK;
}
