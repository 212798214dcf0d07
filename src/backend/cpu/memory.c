#include "backend/cpu/memory.h"

#include "backend/placement.h"
#include "base/integer.h"
#include "base/pages.h"

#include <stdlib.h>

typedef struct cpu_block {
    dn_block base;
    bool lent;
} cpu_block;

static dunnage_status allocate_in(dn_backend *backend, int type, uint64_t size, dn_block **block)
{
    cpu_block *made = calloc(1, sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    uint8_t *pages;
    const dunnage_status status = dn_pages_map(size, &pages);
    if (status) {
        free(made);
        return status;
    }
    made->base =
        (dn_block){.address = (uintptr_t)pages, .size = size, .mapped = pages, .type = type};
    backend->memory->heap_bytes[0] += size;
    backend->memory->driver_allocations++;
    *block = &made->base;
    return DUNNAGE_OK;
}

static dunnage_status allocate(dn_backend *backend, dn_memory_use use, uint64_t size,
                               dn_block **block)
{
    (void)use;
    return allocate_in(backend, 0, size, block);
}

static dunnage_status import(dn_backend *backend, void *data, uint64_t size, dn_block **block)
{
    (void)backend;
    cpu_block *made = calloc(1, sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    const uintptr_t before = (uintptr_t)data % DN_STORAGE_ALIGNMENT;
    made->base = (dn_block){.address = (uintptr_t)data - before,
                            .size = dn_round_up(before + size, DN_STORAGE_ALIGNMENT),
                            .mapped = (uint8_t *)data - before};
    made->lent = true;
    *block = &made->base;
    return DUNNAGE_OK;
}

static void free_block(dn_backend *backend, dn_block *block)
{
    if (block && !((cpu_block *)block)->lent) {
        dn_pages_unmap(block->mapped, block->size);
        backend->memory->heap_bytes[0] -= block->size;
    }
    free(block);
}

static dunnage_status already_coherent(dn_backend *backend, dn_block *block, uint64_t offset,
                                       uint64_t size)
{
    (void)backend, (void)block, (void)offset, (void)size;
    return DUNNAGE_OK;
}

static uint64_t budget(dn_backend *backend, uint32_t heap)
{
    return backend->memory->table.heaps[heap].size;
}

dunnage_status dn_cpu_memory_create(dn_backend *backend)
{
    dn_memory *memory = malloc(sizeof *memory);
    if (!memory)
        return DN_FAIL_MEMORY();
    const uint64_t installed = dn_pages_installed();
    const uint32_t flags = DN_TYPE_LOCAL | DN_TYPE_VISIBLE | DN_TYPE_COHERENT | DN_TYPE_CACHED;
    *memory = (dn_memory){
        .allocate = allocate,
        .free = free_block,
        .flush = already_coherent,
        .invalidate = already_coherent,
        .allocate_in = allocate_in,
        .import = import,
        .budget = budget,
        .table = {.name = "CPU",
                  .kind = DUNNAGE_DEVICE_CPU,
                  .heap_count = 1,
                  .heaps = {{.size = installed, .flags = 1}},
                  .type_count = 1,
                  .types = {{.flags = flags}},
                  .largest_allocation = installed,
                  .non_coherent_atom = 1},
    };
    backend->memory = memory;
    backend->info.largest_allocation = installed;
    return DUNNAGE_OK;
}

void dn_cpu_memory_destroy(dn_backend *backend)
{
    free(backend->memory);
}
