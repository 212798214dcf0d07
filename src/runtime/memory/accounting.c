/* The public calls that account for memory. */
#include "backend/placement.h"
#include "base/integer.h"
#include "base/sized.h"
#include "runtime/memory/guards.h"
#include "runtime/memory/tensor.h"
#include "runtime/sharing/sharing.h"
#include "runtime/transfer/staging.h"

#include <inttypes.h>

dunnage_status dunnage_device_get_profile(const dunnage_device *device,
                                          dunnage_device_profile *profile)
{
    DN_REQUIRE(device, "get_profile: device is NULL");
    return DN_SIZED_WRITE(profile, &device->backend->memory->table);
}

dunnage_status dunnage_device_get_heap_usage(const dunnage_device *device, uint32_t heap,
                                             dunnage_heap_usage *usage)
{
    DN_REQUIRE(device, "get_heap_usage: device is NULL");
    const dn_memory *memory = device->backend->memory;
    if (heap >= memory->table.heap_count)
        return DN_FAIL(DUNNAGE_OUT_OF_RANGE,
                       "get_heap_usage: heap is %" PRIu32 "; the device has %" PRIu32, heap,
                       memory->table.heap_count);
    const dunnage_heap_usage result = {.budget_bytes = memory->budget(device->backend, heap),
                                       .held_bytes = memory->heap_bytes[heap],
                                       .used_bytes = dn_allocator_usage(device->allocator, heap)};
    return DN_SIZED_WRITE(usage, &result);
}

uint64_t dn_device_driver_bytes(const dunnage_device *device)
{
    const dn_memory *memory = device->backend->memory;
    const dunnage_device_profile *table = &memory->table;
    const dn_placement placement =
        dn_placement_for(table, dn_buffer_types(table), DN_MEMORY_COMPUTE, DN_STORAGE_ALIGNMENT);
    if (placement.count == 0)
        return 0;
    const uint32_t heap = table->types[placement.types[0]].heap;
    const uint64_t budget = memory->budget(device->backend, heap);
    const uint64_t used = dn_allocator_usage(device->allocator, heap);
    return budget > used ? budget - used : 0;
}

uint64_t dunnage_device_available_bytes(const dunnage_device *device)
{
    const uint64_t free = dn_device_driver_bytes(device);
    const uint64_t left = dn_allocator_budget_left(device->allocator);
    return DN_MIN(free, left);
}

void dunnage_device_trim(dunnage_device *device)
{
    if (!device)
        return;
    dn_guards_trim(dn_allocator_guards(device->allocator));
    dn_staging_trim(device->staging);
    dn_allocator_trim(device->allocator);
}

dunnage_status dunnage_tensor_get_placement(const dunnage_tensor *tensor,
                                            dunnage_tensor_placement *placement)
{
    DN_REQUIRE(tensor, "get_placement: tensor is NULL");
    const dn_storage *storage = tensor->storage;
    const dunnage_tensor_placement result = {.memory = dn_sharing_kind(storage),
                                             .type = storage->block ? storage->block->type : -1,
                                             .spilled = storage->spilled};
    return DN_SIZED_WRITE(placement, &result);
}

dunnage_status dn_tensor_create_in_type(dunnage_device *device, int type, uint64_t size,
                                        dunnage_tensor **tensor, void **mapped)
{
    const dunnage_device_profile *table = &device->backend->memory->table;
    DN_REQUIRE(type >= 0 && type < (int)table->type_count && dn_buffer_types(table) >> type & 1,
               "buffers cannot use memory type %d", type);
    dn_view view;
    DN_TRY(dn_view_contiguous(DUNNAGE_UINT8, 1, &(int64_t){(int64_t)size}, &view));
    dn_storage *storage;
    DN_TRY(dn_storage_create_alone(
        device, (dn_block_request){.size = size, .pinned = true, .type = type}, &storage));
    *mapped = storage->block->mapped;
    const dunnage_status status = dn_tensor_wrap(storage, &view, tensor);
    dn_storage_release(storage);
    return status;
}
