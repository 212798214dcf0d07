#include "graph/workspace.h"

#include "base/integer.h"
#include "base/sized.h"
#include "runtime/memory/guards.h"

#include <stdlib.h>

/* An arena's headroom is at most this many bytes, and this share of what the driver has free. */
enum { MOST_HEADROOM = 4 << 20, HEADROOM_FREE_DIVISOR = 64 };

dunnage_status dunnage_workspace_create(dunnage_device *device, dunnage_workspace **workspace)
{
    DN_REQUIRE(device, "workspace_create: device is NULL");
    DN_REQUIRE(workspace, "workspace_create: workspace is NULL");
    dunnage_workspace *result = calloc(1, sizeof *result);
    if (!result)
        return dn_within("workspace_create", DN_FAIL_MEMORY());
    atomic_init(&result->references, 1);
    result->device = dunnage_device_retain(device);
    *workspace = result;
    return DUNNAGE_OK;
}

dunnage_workspace *dn_workspace_retain(dunnage_workspace *workspace)
{
    dn_refcount_retain(&workspace->references);
    return workspace;
}

static void release_blocks(dn_blocks *blocks)
{
    for (size_t i = 0; i < blocks->count; i++)
        dn_storage_release(blocks->items[i]);
    free(blocks->items);
    *blocks = (dn_blocks){0};
}

void dn_workspace_drop_arenas(dunnage_workspace *workspace)
{
    release_blocks(&workspace->blocks);
    release_blocks(&workspace->parked_blocks);
}

void dunnage_workspace_release(dunnage_workspace *workspace)
{
    if (!workspace || !dn_refcount_release(&workspace->references))
        return;
    dn_workspace_drop_arenas(workspace);
    free(workspace->residents.items);
    free(workspace->programs.items);
    dunnage_device_release(workspace->device);
    free(workspace);
}

static uint64_t block_size(const dunnage_workspace *workspace, size_t i)
{
    const bool exists = workspace && i < workspace->blocks.count && workspace->blocks.items[i];
    return exists ? workspace->blocks.items[i]->size : 0;
}

dunnage_status dunnage_workspace_describe(const dunnage_workspace *workspace,
                                          dunnage_workspace_report *report)
{
    DN_REQUIRE(workspace, "workspace_describe: workspace is NULL");
    dunnage_workspace_report known = {.programs = workspace->programs.count};
    for (size_t i = 0; i < workspace->residents.count; i++) {
        const dn_resident *resident = &workspace->residents.items[i];
        known.weights_bytes += resident->home == DN_HOME_DEVICE ? resident->storage->size : 0;
    }
    for (size_t i = 0; i < workspace->blocks.count; i++)
        known.arena_bytes += block_size(workspace, i);
    return dn_within("workspace_describe", DN_SIZED_WRITE(report, &known));
}

/* Growing moves every program, and a sequence that gets longer would do that at each step. */
static uint64_t headroom(const dn_blueprint *blueprint, const dn_arena *arena, uint64_t size)
{
    const dn_ir *ir = &blueprint->layout->ir;
    if (!ir->later_shape || blueprint->snug || ir->options.arena_budget || ir->options.capacity)
        return 0;
    const uint64_t spare = dn_device_driver_bytes(ir->device) / HEADROOM_FREE_DIVISOR;
    return DN_MIN(DN_MIN(size / 2, MOST_HEADROOM), DN_MIN(spare, arena->block_bytes - size));
}

static dunnage_status grow_blocks(const dn_blueprint *blueprint, const dn_arena *arena,
                                  dn_blocks *blocks, bool *grown)
{
    dunnage_device *device = blueprint->layout->ir.device;
    const bool snug = blueprint->snug;
    const bool parked = arena->lifetimes.home == DN_HOME_HOST;
    while (blocks->count < arena->block_sizes.count)
        DN_TRY(DN_ARRAY_PUSH(blocks, NULL));
    for (size_t i = 0; i < arena->block_sizes.count; i++) {
        dn_storage **block = &blocks->items[i], *made;
        const uint64_t size = arena->block_sizes.items[i];
        if (*block && (*block)->size >= size)
            continue;
        const dn_lease_request request = {.use = parked ? DN_MEMORY_READBACK : DN_MEMORY_COMPUTE,
                                          .size = size + headroom(blueprint, arena, size),
                                          .snug = snug};
        *grown |= *block != NULL;
        if (*block && snug) {
            dn_storage_release(*block);
            *block = NULL;
            dn_guards_trim(dn_allocator_guards(device->allocator));
            dn_allocator_trim(device->allocator);
        }
        DN_TRY(dn_storage_create_as(device, request, 0, &made));
        dn_storage_release(*block);
        *block = made;
    }
    return DUNNAGE_OK;
}

dunnage_status dn_workspace_grow(dunnage_workspace *workspace, const dn_blueprint *blueprint,
                                 bool *grown)
{
    const dn_layout *layout = blueprint->layout;
    DN_TRY(grow_blocks(blueprint, &layout->arena, &workspace->blocks, grown));
    return grow_blocks(blueprint, &layout->parked, &workspace->parked_blocks, grown);
}

static bool blocks_hold(const dn_blocks *blocks, const dn_arena *arena)
{
    for (size_t i = 0; i < arena->block_sizes.count; i++) {
        if (i >= blocks->count || !blocks->items[i] ||
            blocks->items[i]->size < arena->block_sizes.items[i])
            return false;
    }
    return true;
}

bool dn_workspace_holds(const dunnage_workspace *workspace, const dn_layout *layout)
{
    return blocks_hold(&workspace->blocks, &layout->arena) &&
           blocks_hold(&workspace->parked_blocks, &layout->parked);
}

uint64_t dn_workspace_arena_footprint(const dunnage_workspace *workspace)
{
    uint64_t bytes = 0;
    for (size_t i = 0; workspace && i < workspace->blocks.count; i++)
        bytes += dn_storage_footprint(workspace->device, block_size(workspace, i));
    return bytes;
}

uint64_t dn_workspace_growth(const dunnage_workspace *workspace, const dn_layout *layout)
{
    const dunnage_device *device = layout->ir.device;
    uint64_t bytes = 0;
    for (size_t i = 0; i < layout->arena.block_sizes.count; i++) {
        const uint64_t needed = dn_storage_footprint(device, layout->arena.block_sizes.items[i]);
        const uint64_t present = dn_storage_footprint(device, block_size(workspace, i));
        bytes += needed - DN_MIN(present, needed);
    }
    return bytes;
}
