#include "runtime/memory/allocator.h"

#include "backend/placement.h"
#include "base/integer.h"
#include "base/pages.h"
#include "runtime/memory/guards.h"
#include "runtime/memory/spans.h"
#include "runtime/queue/queue.h"

#include <inttypes.h>
#include <stdlib.h>

/* A new block is an eighth of what its pool holds, within these bounds, so that blocks stay few
 * and little is held unused. */
enum { SMALLEST_BLOCK = 4 << 20, LARGEST_SHARED_BLOCK = 256 << 20, GROWTH_DIVISOR = 8 };

/* A load queues no copies while a block is allocated, so that must be over before its ring is
 * empty. */
enum { LARGEST_FORECAST_BLOCK = 128 << 20 };

/* What a block has to spare is lost to the other pools, so under a budget it must be little. */
enum { BUDGET_DIVISOR = 64 };

/* Drivers and systems both hand out large memory in pages of this size. */
enum { BLOCK_GRANULE = 2 << 20 };

/* Small storages have pools of their own, so that one that lives long pins no large block. */
enum { SMALL_STORAGE = 1 << 20 };

/* Some drivers allow only 4,096 allocations, so from here on even snug storages share blocks. */
enum { MOST_SNUG_BLOCKS = 1024 };

typedef struct pool {
    dn_spans spans;
    uint64_t held;
} pool;

/* A block that the allocator has from the backend. */
typedef struct dn_holding {
    dn_block *block;
    uint8_t *pages; /* The allocator's own, if the block was imported. */
    bool budgeted;
    pool *pool;          /* NULL for a block of its own, or a retired one. */
    dn_pool_span *first; /* While it is in a pool. */
    bool retired;        /* Only queued work may still use it. */
    struct dn_holding *next;
} dn_holding;

struct dn_allocator {
    dunnage_device *device;
    uint64_t budget;
    bool allow_spill, strict;
    dn_guards *guards;
    atomic_uint_fast64_t spilled_bytes, peak_bytes;

    dn_mutex lock; /* Never held during a call to the backend or the scheduler. */
    pool pools[DN_MEMORY_USE_COUNT][2];
    dn_holding *holdings;
    uint64_t block_count, budgeted_bytes, expected_bytes;
    uint64_t lent_bytes[DUNNAGE_MAX_HEAPS];
};

static uint64_t *lent_in_heap_of(dn_allocator *allocator, const dn_block *block)
{
    return &allocator
                ->lent_bytes[allocator->device->backend->memory->table.types[block->type].heap];
}

dunnage_status dn_allocator_create(dunnage_device *device, const dunnage_device_options *options,
                                   dn_allocator **allocator)
{
    dn_allocator *made = calloc(1, sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    if (options->debug_memory && dn_guards_create(device, &made->guards)) {
        free(made);
        return DUNNAGE_OUT_OF_MEMORY;
    }
    made->device = device;
    made->budget = options->memory_budget ? options->memory_budget : UINT64_MAX;
    made->allow_spill = options->allow_spill;
    made->strict = options->strict_memory;
    dn_mutex_init(&made->lock);
    *allocator = made;
    return DUNNAGE_OK;
}

static void free_block(dn_backend *backend, const dn_holding *holding)
{
    const uint64_t size = holding->block->size;
    backend->memory->free(backend, holding->block);
    if (holding->pages)
        dn_pages_unmap(holding->pages, size);
}

void dn_allocator_destroy(dn_allocator *allocator)
{
    if (!allocator)
        return;
    dn_guards_destroy(allocator->guards);
    dn_backend *backend = allocator->device->backend;
    for (dn_holding *holding = allocator->holdings, *next; holding; holding = next) {
        next = holding->next;
        if (holding->pool)
            dn_spans_remove(&holding->pool->spans, holding->first);
        free_block(backend, holding);
        free(holding);
    }
    dn_mutex_destroy(&allocator->lock);
    free(allocator);
}

dn_guards *dn_allocator_guards(const dn_allocator *allocator)
{
    return allocator->guards;
}

/* ---- Returning blocks ---- */

/* Unlinks the retired blocks, among which it first puts the empty ones of a pool, or of all. */
static dn_holding *collect(dn_allocator *allocator, const pool *of, bool of_all)
{
    dn_holding *collected = NULL;
    dn_mutex_lock(&allocator->lock);
    for (dn_holding **link = &allocator->holdings, *holding; (holding = *link);) {
        if (holding->pool && (of_all || holding->pool == of) &&
            dn_spans_block_is_free(holding->first)) {
            dn_spans_remove(&holding->pool->spans, holding->first);
            holding->pool->held -= holding->block->size;
            holding->pool = NULL;
            holding->retired = true;
        }
        if (holding->retired) {
            *link = holding->next;
            holding->next = collected;
            collected = holding;
        } else {
            link = &holding->next;
        }
    }
    dn_mutex_unlock(&allocator->lock);
    return collected;
}

/* Frees the collected blocks that no work uses, and keeps the rest for later. */
static void reclaim(dn_allocator *allocator, dn_holding *collected, bool wait)
{
    dunnage_device *device = allocator->device;
    for (dn_holding *holding = collected, *next; holding; holding = next) {
        next = holding->next;
        const dn_range whole = {0, holding->block->size};
        const bool unused = wait ? !dn_device_await(device, holding->block, whole, true)
                                 : dn_device_is_idle(device, holding->block, whole, true);
        if (unused)
            free_block(device->backend, holding);

        dn_mutex_lock(&allocator->lock);
        if (unused) {
            allocator->budgeted_bytes -= holding->budgeted ? whole.end : 0;
            allocator->block_count--;
            free(holding);
        } else {
            holding->next = allocator->holdings;
            allocator->holdings = holding;
        }
        dn_mutex_unlock(&allocator->lock);
    }
}

void dn_allocator_reclaim(dn_allocator *allocator)
{
    reclaim(allocator, collect(allocator, NULL, false), false);
}

void dn_allocator_trim(dn_allocator *allocator)
{
    reclaim(allocator, collect(allocator, NULL, true), true);
}

/* ---- Getting blocks ---- */

static dunnage_status charge(dn_allocator *allocator, uint64_t size, uint64_t ceiling)
{
    const uint64_t limit = ceiling ? DN_MIN(ceiling, allocator->budget) : allocator->budget;
    dn_mutex_lock(&allocator->lock);
    const uint64_t left = limit - DN_MIN(allocator->budgeted_bytes, limit);
    allocator->budgeted_bytes += size <= left ? size : 0;
    dn_mutex_unlock(&allocator->lock);
    if (size <= left)
        return DUNNAGE_OK;
    return DN_FAIL(DUNNAGE_OUT_OF_MEMORY,
                   "out of device memory: %" PRIu64 " bytes are needed, and %" PRIu64
                   " are left of the budget of %" PRIu64,
                   size, left, limit);
}

static void touch_granule(void *pages, size_t index)
{
    enum { SMALLEST_PAGE = 4096 };
    for (size_t at = 0; at < BLOCK_GRANULE; at += SMALLEST_PAGE)
        ((uint8_t *)pages)[index * BLOCK_GRANULE + at] = 0;
}

/* The system clears a page when it is first touched, which all threads can do at once. A driver
 * that allocates host memory does it on one, and takes five times as long. */
static dunnage_status import_pages(dunnage_device *device, uint64_t size, dn_holding *holding)
{
    uint8_t *pages;
    assert(size % BLOCK_GRANULE == 0);
    DN_TRY(dn_pages_map(size, &pages));
    dn_pool_for(device->pool, size / BLOCK_GRANULE, touch_granule, pages);
    const dunnage_status status =
        device->backend->memory->import(device->backend, pages, size, &holding->block);
    if (status)
        dn_pages_unmap(pages, size);
    else
        holding->pages = pages;
    return status;
}

static dunnage_status ask_backend(dn_allocator *allocator, const dn_block_request *request,
                                  dn_holding *holding)
{
    dn_backend *backend = allocator->device->backend;
    const dn_memory *memory = backend->memory;
    const uint64_t charged = holding->budgeted ? request->size : 0;
    DN_TRY(charge(allocator, charged, request->ceiling));

    dunnage_status status;
    if (request->exportable)
        status = memory->allocate_exportable(backend, request->size, &holding->block);
    else if (request->imported)
        status = import_pages(allocator->device, request->size, holding);
    else if (request->pinned)
        status = memory->allocate_in(backend, request->type, request->size, &holding->block);
    else
        status = memory->allocate(backend, request->use, request->size, &holding->block);
    dn_mutex_lock(&allocator->lock);
    allocator->budgeted_bytes -= status ? charged : 0;
    allocator->block_count += !status;
    allocator->peak_bytes = DN_MAX(allocator->peak_bytes, allocator->budgeted_bytes);
    dn_mutex_unlock(&allocator->lock);
    return status;
}

/* A block of `preferred` bytes if it can be had, else ever smaller ones, down to the request's
 * size, and at last that size in place of all unused blocks. The holding is not yet listed. */
static dunnage_status obtain(dn_allocator *allocator, dn_block_request request, uint64_t preferred,
                             dn_holding **holding)
{
    dn_holding *made = calloc(1, sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    made->budgeted = dn_is_device_memory(request.use);

    const uint64_t needed = request.size;
    request.size = preferred;
    dunnage_status status = ask_backend(allocator, &request, made);
    while (status == DUNNAGE_OUT_OF_MEMORY && request.size > needed) {
        request.size = DN_MAX(needed, dn_round_up(request.size / 2, DN_STORAGE_ALIGNMENT));
        status = ask_backend(allocator, &request, made);
    }
    if (status == DUNNAGE_OUT_OF_MEMORY) {
        dn_allocator_trim(allocator);
        status = ask_backend(allocator, &request, made);
    }
    if (status) {
        free(made);
        return status;
    }
    made->block->serial = dn_serial_new();
    *holding = made;
    return DUNNAGE_OK;
}

static uint64_t largest_block(const dn_allocator *allocator)
{
    const uint64_t limit = allocator->device->backend->info.largest_allocation;
    return limit - limit % DN_STORAGE_ALIGNMENT;
}

static dunnage_status check_size(const dn_allocator *allocator, uint64_t size)
{
    if (size <= largest_block(allocator))
        return DUNNAGE_OK;
    return DN_FAIL(DUNNAGE_OUT_OF_MEMORY,
                   "a storage of %" PRIu64 " bytes is above the device's largest allocation, "
                   "%" PRIu64 " bytes",
                   size, largest_block(allocator));
}

dunnage_status dn_allocator_take_block(dn_allocator *allocator, dn_block_request request,
                                       dn_lease *lease)
{
    DN_TRY(check_size(allocator, request.size));
    if (request.exportable && !allocator->device->backend->memory->allocate_exportable)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "this device cannot export memory by file descriptor");
    dn_allocator_reclaim(allocator);

    dn_holding *holding;
    request.size = dn_round_up(request.size, DN_STORAGE_ALIGNMENT);
    DN_TRY(obtain(allocator, request, request.size, &holding));
    dn_mutex_lock(&allocator->lock);
    holding->next = allocator->holdings;
    allocator->holdings = holding;
    *lent_in_heap_of(allocator, holding->block) += holding->block->size;
    dn_mutex_unlock(&allocator->lock);
    *lease = (dn_lease){.block = holding->block, .holding = holding};
    return DUNNAGE_OK;
}

/* ---- Pools ---- */

/* With the lock held. Leaves the lease without a block if nothing fits. */
static dunnage_status cut(dn_allocator *allocator, pool *from, uint64_t size, bool snug,
                          dn_lease *lease)
{
    dn_pool_span *span;
    *lease = (dn_lease){0};
    DN_TRY(dn_spans_take(&from->spans, size, &span));
    if (span && snug && size < span->block->size && dn_spans_is_alone(span)) {
        dn_spans_give(&from->spans, span);
    } else if (span) {
        *lease = (dn_lease){span->block, span->offset, .spans = &from->spans, .span = span};
        *lent_in_heap_of(allocator, span->block) += size;
    }
    return DUNNAGE_OK;
}

/* Of a new block for `size` bytes, in a pool that holds `held`. */
static uint64_t block_size(const dn_allocator *allocator, dn_memory_use use, uint64_t held,
                           uint64_t size)
{
    const uint64_t share = use == DN_MEMORY_INPUT ? 0 : held / GROWTH_DIVISOR;
    const uint64_t grown = DN_MIN(DN_MAX(share, SMALLEST_BLOCK), LARGEST_SHARED_BLOCK);
    uint64_t preferred = dn_round_up(DN_MAX(size, grown), BLOCK_GRANULE);
    if (dn_is_device_memory(use))
        preferred = DN_MIN(preferred, DN_MAX(size, allocator->budget / BUDGET_DIVISOR));
    return DN_MIN(dn_round_up(preferred, DN_STORAGE_ALIGNMENT), largest_block(allocator));
}

/* Storages that will be asked for in this order. Zeroed, nothing is known. */
typedef struct forecast {
    size_t count;
    const uint64_t *sizes;
} forecast;

/* Of the first of them, and of as many more of its pool as one block should hold. */
static uint64_t forecast_bytes(forecast coming)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < coming.count; i++) {
        const uint64_t size = dn_round_up(coming.sizes[i], DN_STORAGE_ALIGNMENT);
        if ((size > SMALL_STORAGE) != (coming.sizes[0] > SMALL_STORAGE))
            continue;
        if (i > 0 && sum + size > LARGEST_FORECAST_BLOCK)
            break;
        sum += size;
    }
    return sum;
}

/* With the lock held: the most that a new block should take of the budget. */
static uint64_t unclaimed_bytes(const dn_allocator *allocator, dn_memory_use use)
{
    if (!dn_is_device_memory(use) || allocator->block_count >= MOST_SNUG_BLOCKS)
        return UINT64_MAX;
    const uint64_t left = allocator->budget - allocator->budgeted_bytes;
    const uint64_t unclaimed = left - DN_MIN(allocator->expected_bytes, left);
    return unclaimed - unclaimed % DN_STORAGE_ALIGNMENT;
}

static dunnage_status take_pooled(dn_allocator *allocator, dn_lease_request request,
                                  forecast coming, dn_lease *lease)
{
    const dn_memory_use use = request.use;
    const uint64_t size = request.size;
    pool *from = &allocator->pools[use][size > SMALL_STORAGE];
    dn_mutex_lock(&allocator->lock);
    const bool snug = request.snug && allocator->block_count < MOST_SNUG_BLOCKS;
    dunnage_status status = cut(allocator, from, size, snug, lease);
    const uint64_t held = from->held, most = snug ? size : unclaimed_bytes(allocator, use);
    dn_mutex_unlock(&allocator->lock);
    if (status || lease->block)
        return status;

    /* The pool's empty blocks did not serve, so the new one takes their place. */
    reclaim(allocator, collect(allocator, from, false), false);
    dn_holding *holding;
    const uint64_t preferred = coming.count ? block_size(allocator, use, 0, forecast_bytes(coming))
                                            : block_size(allocator, use, held, size);
    DN_TRY(obtain(allocator,
                  (dn_block_request){.use = use, .size = size, .ceiling = request.ceiling},
                  DN_MIN(preferred, DN_MAX(size, most)), &holding));

    dn_mutex_lock(&allocator->lock);
    holding->next = allocator->holdings;
    allocator->holdings = holding;
    status = dn_spans_add(&from->spans, holding->block, &holding->first);
    holding->retired = status;
    if (!status) {
        holding->pool = from;
        from->held += holding->block->size;
        status = cut(allocator, from, size, false, lease);
    }
    dn_mutex_unlock(&allocator->lock);
    return status;
}

static dunnage_status spill(dn_allocator *allocator, uint64_t size, dn_lease *lease)
{
    if (allocator->strict)
        return dn_within("strict mode forbids a spill to host memory", DUNNAGE_OUT_OF_MEMORY);
    DN_TRY(take_pooled(allocator, (dn_lease_request){DN_MEMORY_READBACK, .size = size},
                       (forecast){0}, lease));
    lease->spilled = true;
    allocator->device->backend->memory->spills++;
    allocator->spilled_bytes += size;
    return DUNNAGE_OK;
}

dunnage_status dn_allocator_take(dn_allocator *allocator, dn_lease_request request, dn_lease *lease)
{
    DN_TRY(check_size(allocator, request.size));
    request.size = dn_round_up(request.size, DN_STORAGE_ALIGNMENT);
    if (request.use == DN_MEMORY_INPUT && request.size > DN_DIRECT_WRITE_LIMIT)
        request.use = DN_MEMORY_COMPUTE;
    const dunnage_status status = take_pooled(allocator, request, (forecast){0}, lease);
    if (status == DUNNAGE_OUT_OF_MEMORY && dn_is_device_memory(request.use) &&
        allocator->allow_spill && !request.ceiling)
        return spill(allocator, request.size, lease);
    return status;
}

void dn_allocator_prepare(dn_allocator *allocator, size_t count, const uint64_t *sizes)
{
    dn_lease lease;
    const uint64_t size = dn_round_up(sizes[0], DN_STORAGE_ALIGNMENT);
    if (size > 0 && size <= largest_block(allocator) &&
        !take_pooled(allocator, (dn_lease_request){.size = size}, (forecast){count, sizes}, &lease))
        dn_allocator_give(allocator, &lease);
}

void dn_allocator_give(dn_allocator *allocator, const dn_lease *lease)
{
    if (!lease->block)
        return;
    dn_mutex_lock(&allocator->lock);
    *lent_in_heap_of(allocator, lease->block) -=
        lease->span ? lease->span->size : lease->block->size;
    if (lease->span)
        dn_spans_give(lease->spans, lease->span);
    else
        lease->holding->retired = true;
    dn_mutex_unlock(&allocator->lock);
}

uint64_t dn_allocator_usage(dn_allocator *allocator, uint32_t heap)
{
    dn_mutex_lock(&allocator->lock);
    const uint64_t bytes = allocator->lent_bytes[heap];
    dn_mutex_unlock(&allocator->lock);
    return bytes;
}

uint64_t dn_allocator_budget_left(dn_allocator *allocator)
{
    uint64_t left = allocator->budget;
    dn_mutex_lock(&allocator->lock);
    for (const dn_holding *holding = allocator->holdings; holding; holding = holding->next) {
        if (holding->budgeted && !holding->retired)
            left -= holding->pool ? dn_spans_taken_bytes(holding->first) : holding->block->size;
    }
    dn_mutex_unlock(&allocator->lock);
    return left;
}

dn_allowance dn_allocator_allowance(dn_allocator *allocator)
{
    dn_allowance allowance = {.budget = allocator->budget,
                              .spills = allocator->allow_spill && !allocator->strict,
                              .strict = allocator->strict};
    dn_mutex_lock(&allocator->lock);
    for (const dn_holding *holding = allocator->holdings; holding; holding = holding->next) {
        const bool empty = holding->pool && dn_spans_block_is_free(holding->first);
        if (holding->budgeted && !holding->retired && !empty)
            allowance.held += holding->block->size;
    }
    dn_mutex_unlock(&allocator->lock);
    return allowance;
}

void dn_allocator_expect(dn_allocator *allocator, int64_t bytes)
{
    dn_mutex_lock(&allocator->lock);
    allocator->expected_bytes += (uint64_t)bytes;
    dn_mutex_unlock(&allocator->lock);
}

void dn_allocator_count(const dunnage_device *device, dunnage_counters *counters)
{
    const dn_memory *memory = device->backend->memory;
    counters->allocations = memory->allocations;
    counters->driver_allocations = memory->driver_allocations;
    counters->uploaded_bytes = memory->uploaded_bytes;
    counters->downloaded_bytes = memory->downloaded_bytes;
    counters->staging_copies = memory->staging_copies;
    counters->spills = memory->spills;
    counters->spilled_bytes = device->allocator->spilled_bytes;
    counters->peak_device_bytes = device->allocator->peak_bytes;
    counters->fallbacks = memory->fallbacks;
}
