#include "runtime/transfer/staging.h"

#include "base/integer.h"
#include "runtime/queue/queue.h"

#include <assert.h>
#include <stdlib.h>

enum { SMALLEST_RING = 1 << 20 };

struct dn_staging {
    dunnage_device *device;
    dn_copier copier;
    dn_mutex lock;
    dn_ring *spare; /* The last returned first. */
};

dunnage_status dn_staging_create(dunnage_device *device, dn_staging **staging)
{
    dn_staging *made = calloc(1, sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    made->device = device;
    made->copier = dn_copier_for(device->pool);
    dn_mutex_init(&made->lock);
    *staging = made;
    return DUNNAGE_OK;
}

void dn_staging_trim(dn_staging *staging)
{
    dn_mutex_lock(&staging->lock);
    dn_ring *ring = staging->spare;
    staging->spare = NULL;
    dn_mutex_unlock(&staging->lock);
    for (dn_ring *next; ring; ring = next) {
        next = ring->next;
        dn_allocator_give(staging->device->allocator, &ring->storage.lease);
        free(ring);
    }
}

void dn_staging_destroy(dn_staging *staging)
{
    if (!staging)
        return;
    dn_staging_trim(staging);
    dn_mutex_destroy(&staging->lock);
    free(staging);
}

const dn_copier *dn_staging_copier(const dn_staging *staging)
{
    return &staging->copier;
}

static dn_ring *take_spare(dn_staging *staging, dn_memory_use use)
{
    dn_mutex_lock(&staging->lock);
    dn_ring **link = &staging->spare;
    while (*link && (*link)->use != use)
        link = &(*link)->next;
    dn_ring *ring = *link;
    if (ring)
        *link = ring->next;
    dn_mutex_unlock(&staging->lock);
    return ring;
}

/* Rings grow by powers of two, and only as far as transfers need. */
static dunnage_status grow(dn_ring *ring, uint64_t piece_size)
{
    uint64_t size = SMALLEST_RING;
    while (size < DN_RING_PIECES * piece_size)
        size *= 2;
    dn_storage *storage = &ring->storage;
    if (storage->size >= size)
        return DUNNAGE_OK;

    dn_allocator *allocator = storage->device->allocator;
    dn_allocator_give(allocator, &storage->lease);
    storage->lease = (dn_lease){0};
    storage->size = ring->head = ring->clear = 0;
    const dn_block_request request = {.use = ring->use, .size = size};
    DN_TRY(dn_allocator_take_block(allocator, request, &storage->lease));
    storage->block = storage->lease.block;
    storage->size = size;
    return DUNNAGE_OK;
}

dunnage_status dn_staging_borrow(dn_staging *staging, dn_memory_use use, uint64_t piece_size,
                                 dn_ring **ring)
{
    dn_ring *taken = take_spare(staging, use);
    if (!taken) {
        taken = malloc(sizeof *taken);
        if (!taken)
            return DN_FAIL_MEMORY();
        *taken = (dn_ring){.storage = dn_storage_over(staging->device, NULL, 0, 0), .use = use};
    }
    const dunnage_status status = grow(taken, piece_size);
    if (status)
        dn_staging_return(staging, taken);
    else
        *ring = taken;
    return dn_within("staging", status);
}

void dn_staging_return(dn_staging *staging, dn_ring *ring)
{
    if (!ring)
        return;
    dn_mutex_lock(&staging->lock);
    ring->next = staging->spare;
    staging->spare = ring;
    dn_mutex_unlock(&staging->lock);
}

dunnage_status dn_ring_reserve(dn_ring *ring, uint64_t size, uint64_t *offset)
{
    const dn_storage *storage = &ring->storage;
    size = dn_round_up(size, DN_STORAGE_ALIGNMENT);
    assert(size <= storage->size);
    if (ring->head + size > storage->size)
        ring->head = ring->clear = 0;

    /* Small pieces share one wait, for an eighth of the ring. */
    if (ring->head + size > ring->clear) {
        const uint64_t end = DN_MIN(ring->head + DN_MAX(size, storage->size / 8), storage->size);
        DN_TRY(
            dn_device_await(storage->device, storage->block, (dn_range){ring->clear, end}, true));
        ring->clear = end;
    }
    *offset = ring->head;
    ring->head += size;
    return DUNNAGE_OK;
}
