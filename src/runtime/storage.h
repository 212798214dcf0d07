/* A storage: the bytes behind tensors. */
#ifndef DN_RUNTIME_STORAGE_H
#define DN_RUNTIME_STORAGE_H

#include "runtime/allocator.h"
#include "runtime/mirror.h"

typedef struct dn_storage {
    dn_refcount references;
    dunnage_device *device; /* Retained. */
    uint64_t size;

    dn_block *block; /* NULL if the storage is empty or traced. */
    uint64_t offset; /* Within the block. */

    /* Where the bytes came from: at most one is set. */
    dn_lease lease;
    struct dn_storage *parent; /* Retained. */

    dn_mirror *mirror; /* NULL for most. The storage destroys it. */

    /* A traced storage stands for memory that a graph will place later. */
    struct {
        uint64_t owner; /* The dn_tracer's id; 0 for real memory. */
        size_t index;   /* Its number in that graph. */
        bool constant;  /* Its content follows from the graph's constants alone. */
    } traced;
} dn_storage;

/* From the device's pool. The bytes may still be in use by queued work, which hazards order. */
dunnage_status dn_storage_create(dunnage_device *device, dn_memory_use use, uint64_t size,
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

/* Bytes of a storage as bytes of its block. */
static inline dn_range dn_storage_range(const dn_storage *storage, dn_range range)
{
    return (dn_range){storage->offset + range.begin, storage->offset + range.end};
}

#endif
