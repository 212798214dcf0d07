#include "runtime/storage.h"

#include "runtime/queue.h"

#include <inttypes.h>
#include <stdlib.h>

static dunnage_status create_empty(dunnage_device *device, uint64_t size, dn_storage **storage)
{
    dn_storage *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dn_storage){.references = 1, .device = dunnage_device_retain(device), .size = size};
    *storage = made;
    return DUNNAGE_OK;
}

dunnage_status dn_storage_create(dunnage_device *device, dn_memory_use use, uint64_t size,
                                 dn_storage **storage)
{
    dn_storage *made;
    DN_TRY(create_empty(device, size, &made));
    const dunnage_status status =
        size ? dn_allocator_take(device->allocator, use, size, &made->lease) : DUNNAGE_OK;
    if (status) {
        dn_storage_release(made);
        return status;
    }
    made->block = made->lease.block;
    made->offset = made->lease.offset;
    device->backend->memory->allocations++;
    *storage = made;
    return DUNNAGE_OK;
}

dunnage_status dn_storage_create_within(dn_storage *parent, uint64_t offset, uint64_t size,
                                        dn_storage **storage)
{
    DN_REQUIRE(offset <= parent->size && size <= parent->size - offset,
               "%" PRIu64 " bytes at offset %" PRIu64 " do not fit a storage of %" PRIu64, size,
               offset, parent->size);
    DN_TRY(create_empty(parent->device, size, storage));
    (*storage)->parent = dn_storage_retain(parent);
    (*storage)->block = size ? parent->block : NULL;
    (*storage)->offset = parent->offset + offset;
    return DUNNAGE_OK;
}

dunnage_status dn_storage_create_traced(dunnage_device *device, uint64_t size, dn_storage **storage)
{
    return create_empty(device, size, storage);
}

dn_storage *dn_storage_retain(dn_storage *storage)
{
    if (storage)
        dn_refcount_retain(&storage->references);
    return storage;
}

void dn_storage_release(dn_storage *storage)
{
    if (!storage || !dn_refcount_release(&storage->references))
        return;
    if (storage->mirror)
        storage->mirror->destroy(storage->mirror);
    if (storage->lease.block)
        dn_device_forget(storage->device, storage->block,
                         dn_storage_range(storage, (dn_range){0, storage->size}));
    dn_allocator_give(storage->device->allocator, &storage->lease);
    dn_storage_release(storage->parent);
    dunnage_device_release(storage->device);
    free(storage);
}
