/* A device's pools: storages are cut from few, large blocks. Threads may share it.
 *
 * Hazards are found by address, so bytes that are given back are handed out again at once, even
 * while queued work still uses them. Only a block's return to the driver waits for that work. */
#ifndef DN_RUNTIME_ALLOCATOR_H
#define DN_RUNTIME_ALLOCATOR_H

#include "runtime/device/device.h"

typedef struct dn_allocator dn_allocator;

/* Bytes on loan from the allocator. Zeroed, it is none. */
typedef struct dn_lease {
    dn_block *block;
    uint64_t offset;
    bool spilled;
    struct dn_spans *spans; /* With `span`, for part of a block. */
    struct dn_pool_span *span;
    struct dn_holding *holding; /* For a block of its own. */
} dn_lease;

/* What the caller's budget counts, and what may spill. */
static inline bool dn_is_device_memory(dn_memory_use use)
{
    return use == DN_MEMORY_COMPUTE || use == DN_MEMORY_INPUT || use == DN_MEMORY_SHARED;
}

/* Allocates no block yet, and does not retain the device. */
dunnage_status dn_allocator_create(dunnage_device *device, const dunnage_device_options *options,
                                   dn_allocator **allocator);

/* Once the device's work is over and its staging is destroyed. NULL is harmless. */
void dn_allocator_destroy(dn_allocator *allocator);

typedef struct dn_lease_request {
    dn_memory_use use;
    uint64_t size;
    /* It costs a budget only its own size: it takes no larger block, be that new or empty. */
    bool snug;
    /* Unless this is 0, the device memory that is held stays within it, and nothing spills. */
    uint64_t ceiling;
} dn_lease_request;

/* The size is not 0. Blocks only when memory runs short. */
dunnage_status dn_allocator_take(dn_allocator *allocator, dn_lease_request request,
                                 dn_lease *lease);

/* Makes room for the first of these compute storages, which will be taken in this order. If that
 * needs a block, its size fits the next few, so that little is held unused. A failure is left for
 * the taking to report. */
void dn_allocator_prepare(dn_allocator *allocator, size_t count, const uint64_t *sizes);

/* A block of its own, which is not reused. */
typedef struct dn_block_request {
    dn_memory_use use;
    uint64_t size;
    bool exportable;
    bool imported; /* From the system's pages, a multiple of 2 MiB of them. Not every driver can. */
    bool pinned;   /* To `type`, whatever placement would choose. */
    int type;
    uint64_t ceiling; /* As for a lease. */
} dn_block_request;

dunnage_status dn_allocator_take_block(dn_allocator *allocator, dn_block_request request,
                                       dn_lease *lease);

/* Never blocks and never fails. */
void dn_allocator_give(dn_allocator *allocator, const dn_lease *lease);

/* Returns the blocks of their own that were given back, unless queued work still uses them. */
void dn_allocator_reclaim(dn_allocator *allocator);

/* Returns every unused block to the driver, once the work that used it is done. */
void dn_allocator_trim(dn_allocator *allocator);

/* NULL unless the device is in the debug mode. */
struct dn_guards *dn_allocator_guards(const dn_allocator *allocator);

/* The bytes on loan in a heap. */
uint64_t dn_allocator_usage(dn_allocator *allocator, uint32_t heap);

/* What is not on loan of the caller's budget. */
uint64_t dn_allocator_budget_left(dn_allocator *allocator);

/* What is not on loan of the device memory that the driver would allow. */
uint64_t dn_device_driver_bytes(const dunnage_device *device);

typedef struct dn_allowance {
    uint64_t budget; /* The caller's, or UINT64_MAX. */
    uint64_t held;   /* Of it, by blocks in which something is on loan. */
    bool spills, strict;
} dn_allowance;

dn_allowance dn_allocator_allowance(dn_allocator *allocator);

/* Says that storages of so many more bytes, or fewer, are to be expected. Under a budget, no block
 * spends them on room to spare. */
void dn_allocator_expect(dn_allocator *allocator, int64_t bytes);

/* Fills in the counters about memory and transfers. */
void dn_allocator_count(const dunnage_device *device, dunnage_counters *counters);

#endif
