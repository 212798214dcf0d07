#include "graph/arena.h"

#include "base/integer.h"
#include "graph/barriers.h"
#include "graph/passes/passes.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Models nearly always reach their bound at once; this much is spent on those that do not. Fewer
 * barriers are worth a small share of it. */
enum { BASE_EFFORT = 50000000, EFFORT_PER_BUFFER = 20000, BARRIER_EFFORT_DIVISOR = 8 };

/* A new shape keeps its caller waiting, and a better plan saves only a part of the arena. So the
 * search gets a time in proportion to that: about a millisecond for each 8 MB. */
enum { QUICK_BASE_EFFORT = 500000, QUICK_EFFORT_PER_BUFFER = 2000, BYTES_PER_STEP = 8 };

static uint64_t effort_for(const dn_ir *ir, const dn_lifetimes *lifetimes)
{
    if (ir->options.effort)
        return ir->options.effort;
    const uint64_t count = lifetimes->buffers.count;
    const uint64_t full = BASE_EFFORT + EFFORT_PER_BUFFER * count;
    const uint64_t quick = QUICK_BASE_EFFORT + QUICK_EFFORT_PER_BUFFER * count +
                           lifetimes->peak_bytes / BYTES_PER_STEP;
    return ir->later_shape && !ir->options.capacity ? DN_MIN(quick, full) : full;
}

/* A user's kernel may count on the alignment that every ordinary tensor has. */
static void align_for_calls(const dn_ir *ir, dn_lifetimes *lifetimes)
{
    uint64_t alignment = ir->options.alignment;
    while (alignment % DN_STORAGE_ALIGNMENT)
        alignment *= 2;
    for (size_t n = ir->load_count; n < ir->nodes.count; n++) {
        const dn_node *node = &ir->nodes.items[n];
        for (dn_use_cursor use = {0}; node->kind == DN_NODE_CALL && dn_node_next(node, &use);) {
            if (lifetimes->buffer_of[use.value] != DN_NONE)
                lifetimes->buffers.items[lifetimes->buffer_of[use.value]].alignment = alignment;
        }
    }
}

static dunnage_status check_sizes(const dn_ir *ir, const dn_arena *arena)
{
    for (size_t i = 0; i < arena->lifetimes.buffers.count; i++) {
        const uint64_t size = arena->lifetimes.buffers.items[i].size;
        if (size > arena->block_bytes)
            return DN_FAIL(DUNNAGE_UNSUPPORTED,
                           "the tensor '%s' takes %" PRIu64
                           " bytes; the largest block has %" PRIu64,
                           dn_ir_label(ir, arena->lifetimes.labels[i]), size, arena->block_bytes);
    }
    return DUNNAGE_OK;
}

typedef struct second_plan {
    uint64_t *levels, *offsets;
    dunnage_plan_buffer *buffers;
} second_plan;

/* Plans again with longer lives, and takes the result if it is as small and has fewer barriers. */
static dunnage_status avoid_barriers(const dn_ir *ir, dunnage_plan_options options, dn_arena *arena,
                                     const second_plan *second)
{
    const dn_lifetimes *lifetimes = &arena->lifetimes;
    DN_TRY(dn_barriers_count(ir, lifetimes, NULL, second->levels, &arena->needed_barriers));
    DN_TRY(dn_barriers_count(ir, lifetimes, arena->offsets, NULL, &arena->barriers));
    if (arena->barriers == arena->needed_barriers || !dn_pass_is_enabled(ir, DUNNAGE_PASS_BARRIERS))
        return DUNNAGE_OK;

    dunnage_plan_report report = {.struct_size = sizeof report};
    options.effort = options.effort / BARRIER_EFFORT_DIVISOR + 1;
    DN_TRY(dn_barriers_prolong(ir, lifetimes, second->levels, second->buffers));
    DN_TRY(dunnage_plan_solve(lifetimes->buffers.count, second->buffers, &options, second->offsets,
                              &report));
    if (report.verdict != DUNNAGE_PLAN_FITS)
        return DUNNAGE_OK;

    uint64_t barriers;
    DN_TRY(dn_barriers_count(ir, lifetimes, second->offsets, NULL, &barriers));
    if (barriers < arena->barriers) {
        memcpy(arena->offsets, second->offsets, lifetimes->buffers.count * sizeof *arena->offsets);
        arena->avoided_barriers = arena->barriers - barriers;
        arena->barriers = barriers;
    }
    return DUNNAGE_OK;
}

static dunnage_status measure_blocks(dn_arena *arena)
{
    assert(arena->block_bytes > 0);
    for (size_t i = 0; i < arena->lifetimes.buffers.count; i++) {
        const uint64_t offset = arena->offsets[i], size = arena->lifetimes.buffers.items[i].size;
        while (arena->block_sizes.count <= offset / arena->block_bytes)
            DN_TRY(DN_ARRAY_PUSH(&arena->block_sizes, 0));
        uint64_t *block = &arena->block_sizes.items[offset / arena->block_bytes];
        assert(offset % arena->block_bytes + size <= arena->block_bytes);
        *block = DN_MAX(*block, offset % arena->block_bytes + size);
        arena->bytes = DN_MAX(arena->bytes, offset + size);
    }
    return DUNNAGE_OK;
}

/* Leaves `options` with the blocks that the plan keeps to, and with its size as the capacity. */
static dunnage_status solve(dn_arena *arena, dunnage_plan_options *options)
{
    const dn_lifetimes *lifetimes = &arena->lifetimes;
    const size_t count = lifetimes->buffers.count;
    dunnage_plan_report report = {.struct_size = sizeof report};
    arena->offsets = DN_TABLE(uint64_t, count);
    if (!arena->offsets)
        return DN_FAIL_MEMORY();

    /* Blocks only constrain the planner, so it first tries without. */
    bool fits = lifetimes->peak_bytes <= arena->block_bytes;
    if (fits) {
        DN_TRY(
            dunnage_plan_solve(count, lifetimes->buffers.items, options, arena->offsets, &report));
        fits = report.arena_bytes <= arena->block_bytes;
    }
    if (!fits) {
        options->largest_block = arena->block_bytes;
        DN_TRY(
            dunnage_plan_solve(count, lifetimes->buffers.items, options, arena->offsets, &report));
    }
    arena->optimal = report.optimal;
    options->capacity = report.arena_bytes;
    return DUNNAGE_OK;
}

static dunnage_status find_buffers(const dn_ir *ir, dn_home home, dn_arena *arena)
{
    DN_TRY(dn_lifetimes_find_in(ir, home, &arena->lifetimes));
    align_for_calls(ir, &arena->lifetimes);
    return check_sizes(ir, arena);
}

dunnage_status dn_arena_plan(const dn_ir *ir, uint64_t target, bool sketch, dn_arena *arena)
{
    *arena = (dn_arena){.block_bytes = ir->options.largest_block};
    DN_TRY(find_buffers(ir, DN_HOME_DEVICE, arena));
    dunnage_plan_options options = {.struct_size = sizeof options,
                                    .alignment = ir->options.alignment,
                                    .capacity = target,
                                    .effort = effort_for(ir, &arena->lifetimes)};
    DN_TRY(solve(arena, &options));
    if (sketch && !options.largest_block) /* Another plan could fill the blocks differently. */
        return measure_blocks(arena);

    const size_t count = arena->lifetimes.buffers.count;
    const second_plan second = {DN_TABLE(uint64_t, ir->nodes.count), DN_TABLE(uint64_t, count),
                                DN_TABLE(dunnage_plan_buffer, count)};
    const dunnage_status status = second.levels && second.offsets && second.buffers
                                      ? avoid_barriers(ir, options, arena, &second)
                                      : DN_FAIL_MEMORY();
    free(second.levels);
    free(second.offsets);
    free(second.buffers);
    return status ? status : measure_blocks(arena);
}

dunnage_status dn_arena_plan_parked(const dn_ir *ir, dn_arena *arena)
{
    const uint64_t limit = DN_MIN(ir->device->backend->info.largest_allocation, (uint64_t)1 << 60);
    *arena = (dn_arena){.block_bytes = limit - limit % DN_STORAGE_ALIGNMENT};
    DN_TRY(find_buffers(ir, DN_HOME_HOST, arena));
    dunnage_plan_options options = {.struct_size = sizeof options,
                                    .alignment = ir->options.alignment,
                                    .effort = QUICK_BASE_EFFORT};
    DN_TRY(solve(arena, &options));
    return measure_blocks(arena);
}

void dn_arena_free(dn_arena *arena)
{
    dn_lifetimes_free(&arena->lifetimes);
    free(arena->offsets);
    free(arena->block_sizes.items);
    *arena = (dn_arena){0};
}
