#include "runtime/sharing/sharing.h"

#include "backend/placement.h"
#include "base/integer.h"
#include "base/interrupt.h"
#include "hazard/intervals.h"
#include "runtime/queue/queue.h"
#include "runtime/sharing/host_access.h"
#include "runtime/transfer/host_array.h"

#include <stdlib.h>

enum { MOST_WAITS = 1000 };

typedef enum home_side { HOST, DEVICE } home_side;

/* All that changes is under the device's `mirror_mutex`. */
typedef struct dn_sharing {
    dn_mirror mirror;
    dunnage_memory_kind kind;
    dn_storage bare; /* The storage's own bytes, without this mirror. */

    dn_storage *second; /* The home on the host, if there are two. */
    dn_intervals
        newer; /* The ranges in which the homes differ, each with the side that is right. */

    size_t readers; /* The open mappings. */
    bool writer;
    dn_range written;

    bool lent;
    dunnage_wrap_options loan;
} dn_sharing;

static const dn_storage *host_home(const dn_sharing *sharing)
{
    return sharing->second ? sharing->second : &sharing->bare;
}

static dunnage_status admit(const dn_sharing *sharing, bool write)
{
    DN_REQUIRE(!write || !sharing->loan.read_only, "the tensor's memory was lent read-only");
    DN_REQUIRE(!sharing->writer && !(write && sharing->readers),
               "the tensor's storage is mapped for %s; unmap it first",
               sharing->writer ? "writing" : "reading");
    return DUNNAGE_OK;
}

/* ---- Moving bytes between the homes ---- */

typedef struct storage_search {
    home_side owner;
    dn_range found;
} storage_search;

static bool stop_at_owner(void *context, dn_range range, uint64_t value)
{
    storage_search *state = context;
    state->found = range;
    return value != state->owner;
}

static dunnage_status bring(dn_sharing *sharing, dunnage_queue *queue, dn_range range, home_side to)
{
    dn_memory *memory = sharing->bare.device->backend->memory;
    dn_storage *homes[] = {[HOST] = sharing->second, [DEVICE] = &sharing->bare};
    storage_search state = {.owner = !to};
    while (range.begin < range.end &&
           !dn_intervals_visit(&sharing->newer, range, stop_at_owner, &state)) {
        const dn_range stale = {DN_MAX(state.found.begin, range.begin),
                                DN_MIN(state.found.end, range.end)};
        const uint64_t size = stale.end - stale.begin;
        DN_TRY(dn_intervals_reserve(&sharing->newer, 1));
        DN_TRY(dn_queue_transfer(queue, homes[to], stale.begin, homes[!to], stale.begin, size));
        dn_intervals_erase(&sharing->newer, stale);
        *(to == DEVICE ? &memory->uploaded_bytes : &memory->downloaded_bytes) += size;
        range.begin = stale.end;
    }
    return DUNNAGE_OK;
}

static dunnage_status mark_newer(dn_sharing *sharing, dn_range range, home_side owner)
{
    if (!sharing->second)
        return DUNNAGE_OK;
    DN_TRY(dn_intervals_reserve(&sharing->newer, 2));
    dn_intervals_assign(&sharing->newer, range, owner);
    return DUNNAGE_OK;
}

/* ---- The device's turns ---- */

static uint64_t bytes_across_bus(const dn_sharing *sharing, const dn_view *view)
{
    if (sharing->second || !dn_has_bus(&sharing->bare.device->backend->memory->table))
        return 0;
    const dn_range range = dn_view_range(view);
    return DN_MIN(dn_dtype_bytes(view->dtype, dn_view_count(view)), range.end - range.begin);
}

static dunnage_status fetch(dn_mirror *mirror, dunnage_queue *queue, const dn_view *view)
{
    dn_sharing *sharing = (dn_sharing *)mirror;
    DN_TRY(admit(sharing, false));
    sharing->bare.device->backend->memory->uploaded_bytes += bytes_across_bus(sharing, view);
    return bring(sharing, queue, dn_view_range(view), DEVICE);
}

/* The whole range is brought first: the view may skip bytes of it, and the command may yet fail. */
static dunnage_status claim(dn_mirror *mirror, dunnage_queue *queue, const dn_view *view)
{
    dn_sharing *sharing = (dn_sharing *)mirror;
    DN_TRY(admit(sharing, true));
    sharing->bare.device->backend->memory->downloaded_bytes += bytes_across_bus(sharing, view);
    DN_TRY(bring(sharing, queue, dn_view_range(view), DEVICE));
    return mark_newer(sharing, dn_view_range(view), DEVICE);
}

/* Not so if this very thread holds work back, or if there is never the memory to submit it. */
static bool comes_to_rest(const dn_storage *bare)
{
    const dn_range all = dn_storage_range(bare, (dn_range){0, bare->size});
    dunnage_status status = DUNNAGE_OUT_OF_MEMORY;
    for (unsigned turn = 0; turn < MOST_WAITS && status == DUNNAGE_OUT_OF_MEMORY; turn++) {
        dn_thread_relax(turn);
        dn_interrupt_defer();
        status = dn_device_await(bare->device, bare->block, all, true);
        dn_interrupt_allow();
    }
    return status == DUNNAGE_OK || status == DUNNAGE_DEVICE_LOST;
}

/* Memory that work could still reach stays lent for good. */
static void end_loan(const dn_sharing *sharing)
{
    const dn_storage *bare = &sharing->bare;
    if (bare->block && !comes_to_rest(bare))
        return;
    bare->device->backend->memory->free(bare->device->backend, bare->block);
    if (sharing->loan.release)
        sharing->loan.release(sharing->loan.context);
}

static void destroy(dn_mirror *mirror)
{
    dn_sharing *sharing = (dn_sharing *)mirror;
    if (sharing->lent)
        end_loan(sharing);
    dn_storage_release(sharing->second);
    dn_intervals_destroy(&sharing->newer);
    free(sharing);
}

dunnage_status dn_sharing_attach(dn_storage *storage, dunnage_memory_kind kind, bool two_homes)
{
    dn_sharing *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dn_sharing){
        .mirror = {.fetch = fetch, .claim = claim, .destroy = destroy},
        .kind = kind,
        .bare = dn_storage_over(storage->device, storage->block, storage->offset, storage->size)};
    storage->mirror = &made->mirror;
    storage->sharing = made;
    const dn_lease_request second = {.use = DN_MEMORY_READBACK, .size = storage->size};
    return two_homes ? dn_storage_create_as(storage->device, second, 0, &made->second) : DUNNAGE_OK;
}

dunnage_status dn_sharing_attach_lent(dn_storage *storage, const dunnage_wrap_options *options)
{
    DN_TRY(dn_sharing_attach(storage, DUNNAGE_MEMORY_HOST, false));
    storage->sharing->lent = true;
    storage->sharing->loan = *options;
    return DUNNAGE_OK;
}

dunnage_memory_kind dn_sharing_kind(const dn_storage *storage)
{
    return storage->sharing ? storage->sharing->kind : DUNNAGE_MEMORY_DEVICE;
}

bool dn_sharing_has_one_home(const dn_storage *storage)
{
    return storage->sharing && !storage->sharing->second;
}

dunnage_status dn_sharing_admit(const dn_storage *storage, bool write)
{
    if (!storage->sharing)
        return DUNNAGE_OK;
    dn_mutex_lock(&storage->device->mirror_mutex);
    const dunnage_status status = admit(storage->sharing, write);
    dn_mutex_unlock(&storage->device->mirror_mutex);
    return status;
}

/* ---- The host's turns ---- */

static dunnage_status open_mapping(dn_sharing *sharing, dunnage_queue *queue, dn_range range,
                                   dn_host_access access)
{
    DN_TRY(admit(sharing, access != DN_HOST_READ));
    if (access != DN_HOST_OVERWRITE)
        DN_TRY(bring(sharing, queue, range, HOST));
    if (access == DN_HOST_READ) {
        sharing->readers++;
    } else {
        sharing->writer = true;
        sharing->written = range;
    }
    return DUNNAGE_OK;
}

/* Only a mapping that was granted can have changed anything. */
static dunnage_status close_mapping(dn_sharing *sharing, bool granted)
{
    DN_REQUIRE(sharing->writer || sharing->readers, "the tensor is not mapped");
    if (!sharing->writer) {
        sharing->readers--;
        return DUNNAGE_OK;
    }
    if (granted && sharing->written.begin < sharing->written.end) {
        DN_TRY(dn_host_access_end(host_home(sharing), sharing->written));
        DN_TRY(mark_newer(sharing, sharing->written, HOST));
    }
    sharing->writer = false;
    return DUNNAGE_OK;
}

static dunnage_status close_mapping_locking(dn_sharing *sharing, bool granted)
{
    dn_mutex *mutex = &sharing->bare.device->mirror_mutex;
    dn_mutex_lock(mutex);
    const dunnage_status status = close_mapping(sharing, granted);
    dn_mutex_unlock(mutex);
    return status;
}

dunnage_status dn_sharing_map(const dn_storage *storage, dunnage_queue *queue, const dn_view *view,
                              dunnage_access_mode mode, uint8_t **start)
{
    dn_sharing *sharing = storage->sharing;
    const dn_range range = dn_view_range(view);
    dn_host_access access = mode == DUNNAGE_ACCESS_READ ? DN_HOST_READ : DN_HOST_UPDATE;
    if (mode == DUNNAGE_ACCESS_DISCARD && dn_view_is_whole_bytes(view))
        access = DN_HOST_OVERWRITE;

    dn_mutex_lock(&storage->device->mirror_mutex);
    dunnage_status status = open_mapping(sharing, queue, range, access);
    dn_mutex_unlock(&storage->device->mirror_mutex);
    *start = NULL;
    if (status || range.begin == range.end)
        return status;

    /* Waiting to write would clear a data error that the caller must hear of. */
    const dn_storage *home = host_home(sharing);
    if (access == DN_HOST_UPDATE && mode != DUNNAGE_ACCESS_DISCARD)
        status = dn_device_await(home->device, home->block, dn_storage_range(home, range), false);
    status = status ? status : dn_host_access_begin(home, range, access);
    if (status)
        close_mapping_locking(sharing, false);
    else
        *start = home->block->mapped + home->offset;
    return status;
}

dunnage_status dn_sharing_unmap(const dn_storage *storage)
{
    return close_mapping_locking(storage->sharing, true);
}

dunnage_status dn_sharing_prefetch(const dn_storage *storage, dunnage_queue *queue, dn_range range,
                                   bool to_host)
{
    dn_mutex_lock(&storage->device->mirror_mutex);
    dunnage_status status = admit(storage->sharing, false);
    if (!status)
        status = bring(storage->sharing, queue, range, to_host ? HOST : DEVICE);
    dn_mutex_unlock(&storage->device->mirror_mutex);
    return status ? status : dunnage_queue_flush(queue);
}
