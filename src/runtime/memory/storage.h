/* A storage: the bytes behind tensors. */
#ifndef DN_RUNTIME_STORAGE_H
#define DN_RUNTIME_STORAGE_H

#include "runtime/memory/allocator.h"
#include "runtime/sharing/mirror.h"

#include <dunnage/tensor.h>

typedef struct dn_storage {
    dn_refcount references;
    dunnage_device *device; /* Retained. */
    uint64_t size;
    uint64_t serial; /* Unlike the struct's address, never used again. */

    dn_block *block; /* NULL if the storage is empty or traced. */
    uint64_t offset; /* Within the block. */

    /* Where the bytes came from: at most one is set. */
    dn_lease lease;
    struct dn_guarded *guarded; /* A lease that the debug mode watches. */
    struct dn_storage *parent;  /* Retained. */
    bool spilled, exportable;

    dn_mirror *mirror;          /* NULL for most. The storage destroys it. */
    struct dn_sharing *sharing; /* For host and shared memory, whose mirror it is. */

    /* A traced storage stands for memory that a graph will place later. */
    struct {
        uint64_t owner; /* The dn_tracer's id; 0 for real memory. */
        size_t index;   /* Its number in that graph. */
    } traced;
} dn_storage;

/* A number that no storage and no block has had. */
uint64_t dn_serial_new(void);

/* From the device's pool. The bytes may still be in use by queued work, which hazards order. */
dunnage_status dn_storage_create(dunnage_device *device, dn_memory_use use, uint64_t size,
                                 dn_storage **storage);

/* What a storage of this size in device memory takes of a budget, the debug mode's guards included.
 */
uint64_t dn_storage_footprint(const dunnage_device *device, uint64_t size);

/* As a tensor's options ask. */
dunnage_status dn_storage_create_with(dunnage_device *device, const dunnage_tensor_options *options,
                                      uint64_t size, dn_storage **storage);

/* For a tensor, which the debug mode guards. `alignment` is 0 or a power of two. */
dunnage_status dn_storage_create_as(dunnage_device *device, dn_lease_request request,
                                    uint64_t alignment, dn_storage **storage);

/* In a block of its own. */
dunnage_status dn_storage_create_alone(dunnage_device *device, dn_block_request request,
                                       dn_storage **storage);

/* Part of another storage, which it keeps alive. `offset` is a multiple of 16. */
dunnage_status dn_storage_create_within(dn_storage *parent, uint64_t offset, uint64_t size,
                                        dn_storage **storage);

/* With no memory. The caller fills in `traced`. */
dunnage_status dn_storage_create_traced(dunnage_device *device, uint64_t size,
                                        dn_storage **storage);

dn_storage *dn_storage_retain(dn_storage *storage);
void dn_storage_release(dn_storage *storage);

static inline uint64_t dn_storage_address(const dn_storage *storage)
{
    return storage->block ? storage->block->address + storage->offset : 0;
}

/* A place in memory. Code that was prepared for one serves any storage that has the same. */
typedef struct dn_origin {
    uint64_t serial; /* Of a block, or of a storage that is more than plain bytes of one. */
    int64_t bit;
} dn_origin;

static inline dn_origin dn_storage_origin(const dn_storage *storage, int64_t bit)
{
    if (!storage->lease.span || storage->mirror)
        return (dn_origin){storage->serial, bit};
    return (dn_origin){storage->block->serial, (int64_t)storage->offset * 8 + bit};
}

/* Bytes of a block for commands to name, with no mirror and no hold on anything. */
static inline dn_storage dn_storage_over(dunnage_device *device, dn_block *block, uint64_t offset,
                                         uint64_t size)
{
    return (dn_storage){
        .references = 1, .device = device, .size = size, .block = block, .offset = offset};
}

/* Bytes of a storage as bytes of its block. */
static inline dn_range dn_storage_range(const dn_storage *storage, dn_range range)
{
    return (dn_range){storage->offset + range.begin, storage->offset + range.end};
}

#endif
