#include "runtime/memory/storage.h"

#include "base/integer.h"
#include "runtime/memory/guards.h"
#include "runtime/queue/queue.h"

#include <inttypes.h>
#include <stdlib.h>

uint64_t dn_serial_new(void)
{
    static atomic_uint_least64_t last_serial;
    return ++last_serial;
}

static dunnage_status create_empty(dunnage_device *device, uint64_t size, dn_storage **storage)
{
    dn_storage *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dn_storage){.references = 1,
                         .device = dunnage_device_retain(device),
                         .size = size,
                         .serial = dn_serial_new()};
    *storage = made;
    return DUNNAGE_OK;
}

static dunnage_status hand_over(dunnage_status status, dn_storage *made, dn_storage **storage)
{
    if (status) {
        dn_storage_release(made);
        return status;
    }
    made->device->backend->memory->allocations++;
    *storage = made;
    return DUNNAGE_OK;
}

static dunnage_status take(dn_storage *storage, dn_lease_request request, uint64_t alignment,
                           dn_guards *guards)
{
    if (storage->size == 0)
        return DUNNAGE_OK;
    const uint64_t guard = guards ? DN_GUARD_BYTES : 0;
    const uint64_t slack = alignment > DN_STORAGE_ALIGNMENT ? alignment : 0;
    request.size = guard + slack + storage->size + guard;
    dn_lease lease;
    DN_TRY(guards ? dn_guards_take(guards, request, &lease)
                  : dn_allocator_take(storage->device->allocator, request, &lease));

    storage->block = lease.block;
    storage->offset = lease.offset + guard;
    storage->offset += slack ? (0 - dn_storage_address(storage)) % alignment : 0;
    storage->spilled = lease.spilled;
    if (guards)
        return dn_guards_watch(guards, &lease, request.size, storage);
    storage->lease = lease;
    return DUNNAGE_OK;
}

dunnage_status dn_storage_create_as(dunnage_device *device, dn_lease_request request,
                                    uint64_t alignment, dn_storage **storage)
{
    dn_storage *made;
    DN_TRY(create_empty(device, request.size, &made));
    return hand_over(take(made, request, alignment, dn_allocator_guards(device->allocator)), made,
                     storage);
}

dunnage_status dn_storage_create(dunnage_device *device, dn_memory_use use, uint64_t size,
                                 dn_storage **storage)
{
    const dn_lease_request request = {.use = use, .size = size};
    if (dn_is_device_memory(use))
        return dn_storage_create_as(device, request, 0, storage);
    dn_storage *made;
    DN_TRY(create_empty(device, size, &made));
    return hand_over(take(made, request, 0, NULL), made, storage);
}

uint64_t dn_storage_footprint(const dunnage_device *device, uint64_t size)
{
    const uint64_t guards = size && dn_allocator_guards(device->allocator) ? 2 * DN_GUARD_BYTES : 0;
    return dn_round_up(size, DN_STORAGE_ALIGNMENT) + guards;
}

dunnage_status dn_storage_create_alone(dunnage_device *device, dn_block_request request,
                                       dn_storage **storage)
{
    dn_storage *made;
    DN_TRY(create_empty(device, request.size, &made));
    request.size = DN_MAX(request.size, 1);
    const dunnage_status status = dn_allocator_take_block(device->allocator, request, &made->lease);
    made->block = made->lease.block;
    made->exportable = request.exportable;
    return hand_over(status, made, storage);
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
    (*storage)->spilled = parent->spilled;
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
    if (storage->guarded)
        dn_guards_release(dn_allocator_guards(storage->device->allocator), storage->guarded);
    if (storage->lease.block)
        dn_device_forget(storage->device, storage->block,
                         dn_storage_range(storage, (dn_range){0, storage->size}));
    dn_allocator_give(storage->device->allocator, &storage->lease);
    dn_storage_release(storage->parent);
    dunnage_device_release(storage->device);
    free(storage);
}
