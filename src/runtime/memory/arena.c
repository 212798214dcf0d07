#include "runtime/memory/arena.h"

#include "base/integer.h"
#include "runtime/queue/queue.h"

#include <dunnage/memory.h>

#include <inttypes.h>
#include <stdlib.h>

struct dunnage_arena {
    dn_storage *storage;
    _Atomic uint64_t used;
};

dunnage_status dunnage_arena_create(dunnage_device *device, uint64_t size, dunnage_arena **arena)
{
    DN_REQUIRE(device, "arena_create: device is NULL");
    DN_REQUIRE(arena, "arena_create: arena is NULL; expected somewhere to put the handle");
    DN_REQUIRE(size <= (uint64_t)DN_MAX_ELEMENTS,
               "arena_create: size is %" PRIu64 "; the limit is 2^55", size);
    dunnage_arena *made = calloc(1, sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    const dunnage_status status =
        dn_storage_create(device, DN_MEMORY_COMPUTE, size, &made->storage);
    if (status)
        free(made);
    else
        *arena = made;
    return dn_within("arena_create", status);
}

void dunnage_arena_release(dunnage_arena *arena)
{
    if (arena)
        dn_storage_release(arena->storage);
    free(arena);
}

void dunnage_arena_reset(dunnage_arena *arena)
{
    const dn_storage *storage = arena->storage;
    if (storage->block)
        dn_device_forget(storage->device, storage->block,
                         dn_storage_range(storage, (dn_range){0, storage->size}));
    arena->used = 0;
}

uint64_t dunnage_arena_used(const dunnage_arena *arena)
{
    return arena->used;
}

dunnage_status dn_arena_take(dunnage_arena *arena, const dunnage_device *device, uint64_t size,
                             uint64_t alignment, dn_storage **storage)
{
    dn_storage *whole = arena->storage;
    DN_REQUIRE(whole->device == device, "the arena is on another device");
    uint64_t used = arena->used, start, end;
    do {
        start = used;
        if (alignment > DN_STORAGE_ALIGNMENT)
            start += (0 - (dn_storage_address(whole) + used)) % alignment;
        if (start + size > whole->size)
            return DN_FAIL(DUNNAGE_OUT_OF_MEMORY,
                           "the arena is full: %" PRIu64 " bytes are needed, and %" PRIu64
                           " of %" PRIu64 " are left",
                           start - used + size, whole->size - used, whole->size);
        end = DN_MIN(dn_round_up(start + size, DN_STORAGE_ALIGNMENT), whole->size);
    } while (!atomic_compare_exchange_weak(&arena->used, &used, end));
    return dn_storage_create_within(whole, start, size, storage);
}
