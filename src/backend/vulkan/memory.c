/* Blocks by the device's table. Under a profile each type of that table is played by a real one,
 * and non-coherent memory by a second copy that only flushes and invalidations bring up to date. */
#include "backend/vulkan/memory.h"

#include "backend/placement.h"
#include "backend/vulkan/block.h"
#include "backend/vulkan/memory_table.h"
#include "base/integer.h"
#include "base/pages.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct vk_memory {
    dn_memory base;
    dunnage_device_profile real;
    bool profiled, strict;
    atomic_uint_fast64_t block_count;
} vk_memory;

typedef struct placed_block {
    dn_vk_block vk;
    bool needs_flush;  /* The real type is not coherent. */
    uint8_t *shadowed; /* The real mapping, if `mapped` is the second copy. */
    uint64_t charged;  /* To its heap. */
} placed_block;

static vk_memory *memory_of(const dn_backend *backend)
{
    return (vk_memory *)backend->memory;
}

static uint64_t budget(dn_backend *backend, uint32_t heap)
{
    const vk_memory *memory = memory_of(backend);
    if (memory->profiled)
        return memory->base.table.heaps[heap].size;
    return dn_vk_heap_budget(dn_vk_device_of(backend), heap, memory->base.heap_bytes[heap]);
}

static void free_block(dn_backend *backend, dn_block *block)
{
    if (!block)
        return;
    vk_memory *memory = memory_of(backend);
    placed_block *placed = (placed_block *)block;
    if (placed->shadowed)
        dn_pages_unmap(block->mapped, block->size);
    dn_vk_block_close(dn_vk_device_of(backend), &placed->vk);
    memory->base.heap_bytes[memory->base.table.types[block->type].heap] -= placed->charged;
    memory->block_count--;
    free(placed);
}

/* Charges first and checks after, so that threads cannot pass a limit together. */
static dunnage_status charge(dn_backend *backend, placed_block *block, uint64_t size)
{
    vk_memory *memory = memory_of(backend);
    const dunnage_device_profile *table = &memory->base.table;
    const uint32_t heap = table->types[block->vk.base.type].heap;
    const uint64_t limit = size ? budget(backend, heap) : UINT64_MAX;
    const uint64_t held = atomic_fetch_add(&memory->base.heap_bytes[heap], size);
    block->charged = size;
    if (++memory->block_count > table->allocation_count)
        return DN_FAIL(DUNNAGE_OUT_OF_MEMORY,
                       "out of device memory: the driver allows only %" PRIu64 " allocations",
                       table->allocation_count);
    if (held + size > limit)
        return DN_FAIL(DUNNAGE_OUT_OF_MEMORY,
                       "out of device memory: %" PRIu64 " bytes are needed, and heap %" PRIu32
                       " has %" PRIu64 " left of its budget of %" PRIu64,
                       size, heap, limit - DN_MIN(held, limit), limit);
    return DUNNAGE_OK;
}

static dunnage_status shadow(placed_block *block)
{
    uint8_t *copy;
    DN_TRY(dn_pages_map(block->vk.base.size, &copy));
    block->shadowed = block->vk.base.mapped;
    block->vk.base.mapped = copy;
    return DUNNAGE_OK;
}

/* `type` is the table's, and the request's type the real one. */
static dunnage_status make_block(dn_backend *backend, int type, const dn_vk_block_request *request,
                                 dn_block **block)
{
    vk_memory *memory = memory_of(backend);
    if (request->size > memory->base.table.largest_allocation)
        return DN_FAIL(DUNNAGE_OUT_OF_MEMORY,
                       "%" PRIu64 " bytes are above the device's largest allocation, %" PRIu64,
                       request->size, memory->base.table.largest_allocation);
    placed_block *made = calloc(1, sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    made->vk.base.type = type;
    made->needs_flush = !dn_type_has(&memory->real, request->type, DN_TYPE_COHERENT);

    dunnage_status status = charge(backend, made, request->import ? 0 : request->size);
    if (!status)
        status = dn_vk_block_open(dn_vk_device_of(backend), request, &made->vk);
    if (!status && memory->profiled && request->map &&
        !dn_type_has(&memory->base.table, type, DN_TYPE_COHERENT))
        status = shadow(made);
    if (status) {
        free_block(backend, &made->vk.base);
        return status;
    }
    memory->base.driver_allocations += !request->import;
    *block = &made->vk.base;
    return DUNNAGE_OK;
}

static dunnage_status allocate_as(dn_backend *backend, int type, uint64_t size, bool exportable,
                                  dn_block **block)
{
    const vk_memory *memory = memory_of(backend);
    dn_vk_block_request request = {.size = dn_round_up(size, DN_STORAGE_ALIGNMENT),
                                   .type = type,
                                   .map = dn_type_has(&memory->base.table, type, DN_TYPE_VISIBLE),
                                   .exportable = exportable};
    if (memory->profiled) {
        const dn_placement actor =
            dn_placement_for(&memory->real, memory->real.buffer_types,
                             request.map ? DN_MEMORY_READBACK : DN_MEMORY_COMPUTE, size);
        if (actor.count == 0)
            return DN_FAIL(DUNNAGE_OUT_OF_MEMORY, "the real device has no room for the block");
        request.type = actor.types[0];
    }
    return make_block(backend, type, &request, block);
}

static dunnage_status allocate_placed(dn_backend *backend, dn_memory_use use, uint64_t size,
                                      bool exportable, dn_block **block)
{
    vk_memory *memory = memory_of(backend);
    const dunnage_device_profile *table = &memory->base.table;
    const dn_placement any = dn_placement_for(table, dn_buffer_types(table), use, size);
    const int usual = dn_placement_for(table, dn_buffer_types(table), use, 1).types[0];
    const uint32_t usual_heap = table->types[usual].heap;
    const bool outgrown = size > table->heaps[usual_heap].size;
    dunnage_status status = DUNNAGE_OUT_OF_MEMORY;
    if (outgrown || any.count == 0)
        dn_message_set("out of device memory: %" PRIu64 " bytes are needed, and heap %" PRIu32
                       " has %" PRIu64 " in all",
                       size, usual_heap, table->heaps[usual_heap].size);

    uint32_t full_heaps = 0;
    for (int i = 0; i < any.count && status == DUNNAGE_OUT_OF_MEMORY; i++) {
        const uint32_t heap = 1U << table->types[any.types[i]].heap;
        const bool fallback = i > 0 || outgrown;
        if (full_heaps & heap)
            continue;
        if (fallback && memory->strict)
            return dn_within("strict mode forbids a fallback to another memory type", status);
        full_heaps |= heap;
        status = allocate_as(backend, any.types[i], size, exportable, block);
        memory->base.fallbacks += fallback && !status;
    }
    return status;
}

static dunnage_status allocate(dn_backend *backend, dn_memory_use use, uint64_t size,
                               dn_block **block)
{
    return allocate_placed(backend, use, size, false, block);
}

static dunnage_status allocate_in(dn_backend *backend, int type, uint64_t size, dn_block **block)
{
    return allocate_as(backend, type, size, false, block);
}

static dunnage_status allocate_exportable(dn_backend *backend, uint64_t size, dn_block **block)
{
    return allocate_placed(backend, DN_MEMORY_COMPUTE, size, true, block);
}

static dunnage_status export_block(dn_backend *backend, dn_block *block, dunnage_export *handle)
{
    return dn_vk_block_export(dn_vk_device_of(backend), (dn_vk_block *)block, handle);
}

static dunnage_status import(dn_backend *backend, void *data, uint64_t size, dn_block **block)
{
    const vk_memory *memory = memory_of(backend);
    const dunnage_device_profile *real = &memory->real, *table = &memory->base.table;
    dn_vk_block_request request = {.size = size, .import = data};
    uint32_t allowed;
    DN_TRY(dn_vk_block_prepare_import(dn_vk_device_of(backend), &request, &allowed));

    /* The caller's pointer is no mapping that Vulkan could flush. */
    for (int type = 0; type < (int)real->type_count; type++)
        allowed &= dn_type_has(real, type, DN_TYPE_COHERENT) ? UINT32_MAX : ~(1U << type);
    const dn_placement placement =
        dn_placement_for(real, allowed & real->buffer_types, DN_MEMORY_READBACK, 0);
    if (placement.count == 0)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the driver has no coherent type for host memory");
    request.type = placement.types[0];
    const int type =
        dn_placement_for(table, dn_buffer_types(table), DN_MEMORY_READBACK, 0).types[0];
    return make_block(backend, memory->profiled ? type : request.type, &request, block);
}

static VkMappedMemoryRange whole_atoms(const placed_block *block, uint64_t atom, uint64_t offset,
                                       uint64_t size)
{
    const uint64_t begin = offset - offset % atom;
    return (VkMappedMemoryRange){.sType = VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE,
                                 .memory = block->vk.memory,
                                 .offset = begin,
                                 .size = dn_round_up(offset + size, atom) - begin};
}

static dunnage_status synchronise(dn_backend *backend, dn_block *block, uint64_t offset,
                                  uint64_t size, bool to_device)
{
    const placed_block *placed = (placed_block *)block;
    if (size == 0 || !(placed->needs_flush || placed->shadowed))
        return DUNNAGE_OK;
    const vk_memory *memory = memory_of(backend);
    const dn_vk_device *device = dn_vk_device_of(backend);
    const VkMappedMemoryRange atoms =
        whole_atoms(placed, memory->base.table.non_coherent_atom, offset, size);
    const VkMappedMemoryRange real =
        whole_atoms(placed, memory->real.non_coherent_atom, atoms.offset, atoms.size);

    if (placed->shadowed && to_device)
        memcpy(placed->shadowed + atoms.offset, block->mapped + atoms.offset, atoms.size);
    if (placed->needs_flush)
        DN_TRY(dn_vk_check(
            to_device ? device->vk.vkFlushMappedMemoryRanges(device->handle, 1, &real)
                      : device->vk.vkInvalidateMappedMemoryRanges(device->handle, 1, &real),
            to_device ? "flush memory" : "invalidate memory"));
    if (placed->shadowed && !to_device)
        memcpy(block->mapped + atoms.offset, placed->shadowed + atoms.offset, atoms.size);
    return DUNNAGE_OK;
}

static dunnage_status flush(dn_backend *backend, dn_block *block, uint64_t offset, uint64_t size)
{
    return synchronise(backend, block, offset, size, true);
}

static dunnage_status invalidate(dn_backend *backend, dn_block *block, uint64_t offset,
                                 uint64_t size)
{
    return synchronise(backend, block, offset, size, false);
}

dunnage_status dn_vk_memory_create(dn_backend *backend, const dunnage_device_options *options)
{
    vk_memory *memory = malloc(sizeof *memory);
    if (!memory)
        return DN_FAIL_MEMORY();
    *memory = (vk_memory){.base = {.allocate = allocate,
                                   .free = free_block,
                                   .flush = flush,
                                   .invalidate = invalidate,
                                   .allocate_in = allocate_in,
                                   .import = import,
                                   .allocate_exportable = allocate_exportable,
                                   .export = export_block,
                                   .budget = budget},
                          .profiled = options->profile,
                          .strict = options->strict_memory};
    backend->memory = &memory->base;

    dn_vk_table_read(dn_vk_device_of(backend), &memory->real);
    DN_TRY(dn_vk_buffer_types(dn_vk_device_of(backend), &memory->real.buffer_types));
    memory->base.table = memory->real;
    if (options->profile)
        DN_TRY(dn_vk_table_under(&memory->real, options->profile, &memory->base.table));
    backend->info.largest_allocation = memory->base.table.largest_allocation;
    return DUNNAGE_OK;
}

void dn_vk_memory_destroy(dn_backend *backend)
{
    free(backend->memory);
}
