#include "runtime/memory/guards.h"

#include "base/integer.h"
#include "base/sized.h"
#include "runtime/memory/fill.h"
#include "runtime/transfer/transfer.h"

#include <dunnage/memory.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GUARD = 0xa5, MOST_RESTING = 256, MOST_RESTING_BYTES = 64 << 20, READ_CHUNK = 4 << 20 };

struct dn_guarded {
    dn_lease lease;
    dn_storage whole; /* With the guards. */
    dn_range body;
    uint64_t number; /* In the order of allocation, from 1. */
    bool poisoned;   /* Since its release. */
    dn_guarded *older, *newer;
};

typedef struct chain {
    dn_guarded *oldest, *newest;
    uint64_t count, bytes;
} chain;

/* What inspections found. Damage outranks a failure to look, and the first of each is kept. */
typedef struct finding {
    dunnage_memory_verdict verdict;
    char text[200];
} finding;

struct dn_guards {
    dunnage_device *device;
    dn_mutex lock; /* Over the chains alone, so that a release never waits for the device. */
    chain live, resting;
    uint64_t watched;

    dn_mutex inspection; /* Taken first. Whoever holds it may free records, and no one else. */
    finding found;
};

static void link_newest(chain *to, dn_guarded *guarded)
{
    guarded->older = to->newest;
    guarded->newer = NULL;
    *(to->newest ? &to->newest->newer : &to->oldest) = guarded;
    to->newest = guarded;
    to->count++;
    to->bytes += guarded->whole.size;
}

static void unlink_from(chain *from, dn_guarded *guarded)
{
    *(guarded->older ? &guarded->older->newer : &from->oldest) = guarded->newer;
    *(guarded->newer ? &guarded->newer->older : &from->newest) = guarded->older;
    from->count--;
    from->bytes -= guarded->whole.size;
}

static void discard(dn_guarded *guarded)
{
    dn_allocator_give(guarded->whole.device->allocator, &guarded->lease);
    free(guarded);
}

dunnage_status dn_guards_create(dunnage_device *device, dn_guards **guards)
{
    dn_guards *made = calloc(1, sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    made->device = device;
    made->found.verdict = DUNNAGE_MEMORY_INTACT;
    dn_mutex_init(&made->lock);
    dn_mutex_init(&made->inspection);
    *guards = made;
    return DUNNAGE_OK;
}

void dn_guards_destroy(dn_guards *guards)
{
    if (!guards)
        return;
    for (dn_guarded *guarded = guards->resting.oldest, *newer; guarded; guarded = newer) {
        newer = guarded->newer;
        discard(guarded);
    }
    dn_mutex_destroy(&guards->lock);
    dn_mutex_destroy(&guards->inspection);
    free(guards);
}

/* ---- Inspecting ---- */

/* The first byte of the range that is not `byte`, or its end. Always through staging, since the
 * host may be writing next to it. */
static dunnage_status find_other(dn_storage *storage, dn_range range, uint8_t byte, uint64_t *at)
{
    dn_transfer transfer = {.storage = storage};
    uint8_t *bytes = calloc(DN_MIN(range.end - range.begin, READ_CHUNK), 1);
    dunnage_status status =
        bytes ? dunnage_queue_create(storage->device, NULL, &transfer.queue) : DN_FAIL_MEMORY();
    for (*at = range.begin; *at < range.end && !status;) {
        const uint64_t size = DN_MIN(range.end - *at, READ_CHUNK);
        transfer.view = (dn_view){DUNNAGE_UINT8, 1, (int64_t)*at, {(int64_t)size}, {1}};
        status = dn_host_array_describe(&transfer.view, NULL, bytes, &transfer.host);
        status = status ? status : dn_download_staged(&transfer);
        uint64_t same = 0;
        while (!status && same < size && bytes[same] == byte)
            same++;
        *at += same;
        if (same < size)
            break;
    }
    dunnage_queue_release(transfer.queue);
    free(bytes);
    return status;
}

static void note_failure(finding *found)
{
    if (found->verdict != DUNNAGE_MEMORY_INTACT)
        return;
    found->verdict = DUNNAGE_MEMORY_NOT_ESTABLISHED;
    snprintf(found->text, sizeof found->text, "%s", dunnage_error_message());
}

static void expect(dn_guarded *guarded, dn_range range, uint8_t byte, const char *when,
                   finding *found)
{
    uint64_t at;
    if (found->verdict == DUNNAGE_MEMORY_DAMAGED)
        return;
    if (find_other(&guarded->whole, range, byte, &at)) {
        note_failure(found);
    } else if (at < range.end) {
        found->verdict = DUNNAGE_MEMORY_DAMAGED;
        snprintf(found->text, sizeof found->text,
                 "storage %" PRIu64 ", of %" PRIu64 " bytes, was written %s, at byte %" PRId64,
                 guarded->number, guarded->body.end - guarded->body.begin, when,
                 (int64_t)(at - guarded->body.begin));
    }
}

static void inspect(dn_guarded *guarded, bool poisoned, finding *found)
{
    const dn_range body = guarded->body;
    expect(guarded, (dn_range){0, body.begin}, GUARD, "before its start", found);
    expect(guarded, (dn_range){body.end, guarded->whole.size}, GUARD, "past its end", found);
    if (poisoned)
        expect(guarded, body, DUNNAGE_POISON_FREED, "after its release", found);
}

/* With `inspection` held. */
static void free_rested(dn_guards *guards, uint64_t most, uint64_t most_bytes)
{
    for (;;) {
        dn_mutex_lock(&guards->lock);
        dn_guarded *oldest = guards->resting.oldest;
        const bool due = guards->resting.count > most || guards->resting.bytes > most_bytes;
        if (due)
            unlink_from(&guards->resting, oldest);
        dn_mutex_unlock(&guards->lock);
        if (!due)
            return;
        inspect(oldest, oldest->poisoned, &guards->found);
        discard(oldest);
    }
}

static void free_rested_locking(dn_guards *guards, uint64_t most, uint64_t most_bytes)
{
    dn_mutex_lock(&guards->inspection);
    free_rested(guards, most, most_bytes);
    dn_mutex_unlock(&guards->inspection);
}

void dn_guards_trim(dn_guards *guards)
{
    if (guards)
        free_rested_locking(guards, 0, 0);
}

/* ---- Watching ---- */

dunnage_status dn_guards_take(dn_guards *guards, dn_lease_request request, dn_lease *lease)
{
    free_rested_locking(guards, MOST_RESTING, MOST_RESTING_BYTES);
    if (!dn_allocator_take(guards->device->allocator, request, lease))
        return DUNNAGE_OK;
    dn_guards_trim(guards);
    return dn_allocator_take(guards->device->allocator, request, lease);
}

static dunnage_status surround(dn_guards *guards, const dn_lease *lease, uint64_t size,
                               dn_range body, dn_guarded **guarded)
{
    dn_guarded *made = malloc(sizeof *made);
    if (!made) {
        dn_allocator_give(guards->device->allocator, lease);
        return DN_FAIL_MEMORY();
    }
    *made =
        (dn_guarded){.lease = *lease,
                     .whole = dn_storage_over(guards->device, lease->block, lease->offset, size),
                     .body = body};
    dunnage_status status = dn_storage_fill(&made->whole, (dn_range){0, body.begin}, GUARD);
    status = status ? status : dn_storage_fill(&made->whole, body, DUNNAGE_POISON_FRESH);
    status = status ? status : dn_storage_fill(&made->whole, (dn_range){body.end, size}, GUARD);
    if (status)
        discard(made);
    else
        *guarded = made;
    return status;
}

dunnage_status dn_guards_watch(dn_guards *guards, const dn_lease *lease, uint64_t size,
                               dn_storage *storage)
{
    const uint64_t start = storage->offset - lease->offset;
    DN_TRY(
        surround(guards, lease, size, (dn_range){start, start + storage->size}, &storage->guarded));
    dn_mutex_lock(&guards->lock);
    storage->guarded->number = ++guards->watched;
    link_newest(&guards->live, storage->guarded);
    dn_mutex_unlock(&guards->lock);
    return DUNNAGE_OK;
}

void dn_guards_release(dn_guards *guards, dn_guarded *guarded)
{
    const bool poisoned = !dn_storage_fill(&guarded->whole, guarded->body, DUNNAGE_POISON_FREED);
    dn_mutex_lock(&guards->lock);
    guarded->poisoned = poisoned;
    unlink_from(&guards->live, guarded);
    link_newest(&guards->resting, guarded);
    dn_mutex_unlock(&guards->lock);
}

/* ---- The check ---- */

static dunnage_status plant_faults(dn_guarded *plant)
{
    dn_storage *whole = &plant->whole;
    const dn_range body = plant->body;
    uint64_t at;
    DN_TRY(dn_storage_fill(whole, body, 0));
    DN_TRY(find_other(whole, body, 0, &at));
    DN_REQUIRE(at == body.end, "a storage did not read back as it was written");

    DN_TRY(dn_storage_fill(whole, body, DUNNAGE_POISON_FREED));
    DN_TRY(find_other(whole, body, DUNNAGE_POISON_FREED, &at));
    DN_REQUIRE(at == body.end, "a planted stale read did not see the poison");

    finding found = {.verdict = DUNNAGE_MEMORY_INTACT};
    inspect(plant, true, &found);
    DN_REQUIRE(found.verdict == DUNNAGE_MEMORY_INTACT, "an untouched storage did not look intact");
    DN_TRY(dn_storage_fill(whole, (dn_range){body.end, body.end + 1}, 0));
    inspect(plant, true, &found);
    DN_REQUIRE(found.verdict == DUNNAGE_MEMORY_DAMAGED, "a planted stray write was not seen");
    return DUNNAGE_OK;
}

static dunnage_status prove_sight(dn_guards *guards)
{
    static const dn_range body = {DN_GUARD_BYTES, DN_GUARD_BYTES + 1001};
    const uint64_t size = body.end + DN_GUARD_BYTES;
    dn_lease lease;
    dn_guarded *plant;
    /* A budget may have been used to its last byte. */
    dn_allocator *allocator = guards->device->allocator;
    if (dn_allocator_take(allocator, (dn_lease_request){.size = size, .ceiling = UINT64_MAX},
                          &lease))
        DN_TRY(dn_allocator_take(allocator, (dn_lease_request){DN_MEMORY_READBACK, .size = size},
                                 &lease));
    DN_TRY(surround(guards, &lease, size, body, &plant));
    const dunnage_status status = plant_faults(plant);
    discard(plant);
    return status;
}

/* Other threads may release storages meanwhile, so the chain is copied first. */
static dunnage_status inspect_live(dn_guards *guards)
{
    DN_ARRAY(dn_guarded *) all = {0};
    dunnage_status status = DUNNAGE_OK;
    dn_mutex_lock(&guards->lock);
    for (dn_guarded *guarded = guards->live.oldest; guarded && !status; guarded = guarded->newer)
        status = DN_ARRAY_PUSH(&all, guarded);
    dn_mutex_unlock(&guards->lock);
    for (size_t i = 0; i < all.count; i++)
        inspect(all.items[i], false, &guards->found);
    free(all.items);
    return status;
}

static finding check_all(dn_guards *guards, uint64_t *storages)
{
    finding found = {.verdict = DUNNAGE_MEMORY_INTACT};
    dn_mutex_lock(&guards->inspection);
    if (prove_sight(guards) || inspect_live(guards)) {
        note_failure(&found);
    } else {
        free_rested(guards, 0, 0);
        found = guards->found;
    }
    dn_mutex_lock(&guards->lock);
    *storages = guards->watched;
    dn_mutex_unlock(&guards->lock);
    dn_mutex_unlock(&guards->inspection);
    return found;
}

dunnage_status dunnage_device_check_memory(dunnage_device *device, dunnage_memory_check *check)
{
    static const char *const verdicts[] = {
        [DUNNAGE_MEMORY_NOT_ESTABLISHED] = "could not be established: ",
        [DUNNAGE_MEMORY_INTACT] = "intact, and the planted faults were seen",
        [DUNNAGE_MEMORY_DAMAGED] = "damaged: "};
    DN_REQUIRE(device, "check_memory: device is NULL");
    dunnage_memory_check result = {0};
    dn_guards *guards = dn_allocator_guards(device->allocator);
    const finding found =
        guards ? check_all(guards, &result.storages)
               : (finding){DUNNAGE_MEMORY_NOT_ESTABLISHED, "the device is not in the debug mode"};
    result.verdict = found.verdict;
    snprintf(result.text, sizeof result.text, "%s%s", verdicts[found.verdict], found.text);
    return DN_SIZED_WRITE(check, &result);
}
