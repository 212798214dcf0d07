/* Giving programs their memory in a workspace, and moving them when its arena grows. */
#include "graph/program.h"

#include "runtime/memory/tensor.h"
#include "runtime/sharing/sharing.h"

#include <stdlib.h>

static size_t count_ports(const dn_ir *ir)
{
    return ir->inputs.count + ir->outputs.count;
}

static void free_placement(const dn_ir *ir, dn_program_memory *placement)
{
    for (size_t i = 0; i < placement->bindings.count; i++) {
        dn_recordings_release(placement->bindings.items[i].recordings);
        free(placement->bindings.items[i].places);
    }
    free(placement->bindings.items);
    dn_recordings_release(placement->recordings);
    for (size_t i = 0; placement->ports && i < count_ports(ir); i++)
        dunnage_tensor_release(placement->ports[i]);
    for (uint32_t v = 0; placement->storages && v < ir->values.count; v++) {
        if (dn_ir_in_arena(ir, v))
            dn_storage_release(placement->storages[v]);
    }
    free(placement->ports);
    free(placement->storages);
    *placement = (dn_program_memory){0};
}

static dunnage_status place_value(const dunnage_program *program, uint32_t value,
                                  dn_storage **storage)
{
    const dn_layout *layout = program->blueprint->layout;
    const dunnage_workspace *workspace = program->workspace;
    const uint64_t size = layout->ir.values.items[value].size;
    const bool parked = layout->ir.values.items[value].home == DN_HOME_HOST;
    const dn_arena *arena = parked ? &layout->parked : &layout->arena;
    const dn_blocks *blocks = parked ? &workspace->parked_blocks : &workspace->blocks;
    const uint32_t buffer = arena->lifetimes.buffer_of[value];
    if (buffer == DN_NONE && size)
        return DUNNAGE_OK;
    if (buffer == DN_NONE) {
        DN_TRY(dn_storage_create(workspace->device, DN_MEMORY_COMPUTE, 0, storage));
    } else {
        const uint64_t offset = arena->offsets[buffer];
        DN_TRY(dn_storage_create_within(blocks->items[offset / arena->block_bytes],
                                        offset % arena->block_bytes, size, storage));
    }
    return parked ? dn_sharing_attach(*storage, DUNNAGE_MEMORY_HOST, false) : DUNNAGE_OK;
}

static dunnage_status fill_placement(const dunnage_program *program, dn_program_memory *placement)
{
    const dn_ir *ir = dn_program_ir(program);
    for (uint32_t v = 0; v < ir->values.count; v++) {
        if (dn_ir_in_arena(ir, v))
            DN_TRY(place_value(program, v, &placement->storages[v]));
        else
            placement->storages[v] = program->weights[v];
    }
    for (size_t i = 0; i < count_ports(ir); i++) {
        const dn_port *port =
            i < ir->inputs.count ? &ir->inputs.items[i] : &ir->outputs.items[i - ir->inputs.count];
        if (!dn_ir_is_bound(ir, port->value))
            DN_TRY(dn_tensor_wrap(placement->storages[port->value], &port->view,
                                  &placement->ports[i]));
    }
    return DUNNAGE_OK;
}

/* Moves the program to the workspace's present blocks, or on failure leaves it where it is. */
static dunnage_status place(dunnage_program *program)
{
    const dn_ir *ir = dn_program_ir(program);
    dn_program_memory placement = {.storages = DN_TABLE(dn_storage *, ir->values.count),
                                   .ports = DN_TABLE(dunnage_tensor *, count_ports(ir))};
    const dunnage_status status = placement.storages && placement.ports
                                      ? fill_placement(program, &placement)
                                      : DN_FAIL_MEMORY();
    free_placement(ir, status ? &placement : &program->placement);
    if (!status)
        program->placement = placement;
    return status;
}

/* A budget has no room for the old arena beside the new one, so the programs leave it first. */
static dunnage_status make_room(const dunnage_program *program, bool *grown)
{
    dunnage_workspace *workspace = program->workspace;
    if (dn_workspace_holds(workspace, program->blueprint->layout))
        return DUNNAGE_OK;
    for (size_t i = 0; program->blueprint->snug && i < workspace->programs.count; i++) {
        dunnage_program *other = workspace->programs.items[i];
        free_placement(dn_program_ir(other), &other->placement);
    }
    return dn_workspace_grow(workspace, program->blueprint, grown);
}

/* With `grown`, also the programs that have a place, which may be in an old block. */
static dunnage_status place_all(dunnage_workspace *workspace, bool grown)
{
    for (size_t i = 0; i < workspace->programs.count; i++) {
        dunnage_program *program = workspace->programs.items[i];
        if (grown || !program->placement.storages)
            DN_TRY(place(program));
    }
    if (grown)
        dn_allocator_trim(workspace->device->allocator);
    return DUNNAGE_OK;
}

static dunnage_status settle(dunnage_workspace *workspace, bool grown)
{
    for (size_t i = 0; i < workspace->programs.count; i++)
        DN_TRY(make_room(workspace->programs.items[i], &grown));
    return place_all(workspace, grown);
}

dunnage_status dn_programs_settle(dunnage_workspace *workspace)
{
    return settle(workspace, false);
}

static void expect_bound_tensors(dunnage_program *program)
{
    const dn_ir *ir = dn_program_ir(program);
    program->expected_bytes = dn_ports_footprint(ir, &ir->outputs);
    if (!ir->options.tensors_exist)
        program->expected_bytes +=
            dn_ports_footprint(ir, &ir->inputs) + dn_ports_footprint(ir, &ir->states);
    dn_allocator_expect(ir->device->allocator, (int64_t)program->expected_bytes);
}

dunnage_status dn_program_load(dunnage_program *program)
{
    dunnage_workspace *workspace = program->workspace;
    const dn_ir *ir = dn_program_ir(program);
    program->weights = DN_TABLE(dn_storage *, ir->values.count);
    if (!program->weights)
        return DN_FAIL_MEMORY();
    DN_TRY(dn_phases_find(ir, &program->phases));
    DN_TRY(DN_ARRAY_RESERVE(&workspace->programs, workspace->programs.count + 1));

    /* The device's budget would give empty blocks back when it must, but not a graph's own. */
    if (program->blueprint->snug && ir->options.memory_budget)
        dn_allocator_trim(ir->device->allocator);

    /* Kernels use the arena most, so it is the last to spill. Otherwise the load has its room. */
    bool grown = false;
    if (dn_allocator_allowance(ir->device->allocator).spills)
        DN_TRY(make_room(program, &grown));
    DN_TRY(dn_workspace_hold_weights(workspace, program->blueprint, program->weights));
    workspace->programs.items[workspace->programs.count++] = program;
    DN_TRY(settle(workspace, grown));
    expect_bound_tensors(program);

    const bool binds = ir->options.bind_inputs || ir->options.bind_outputs || ir->states.count;
    return binds ? DUNNAGE_OK : dn_program_record(program);
}

void dn_program_unload(dunnage_program *program)
{
    dunnage_workspace *workspace = program->workspace;
    const dn_ir *ir = dn_program_ir(program);
    dn_allocator_expect(ir->device->allocator, -(int64_t)program->expected_bytes);
    free_placement(ir, &program->placement);
    for (size_t i = 0; workspace && i < workspace->programs.count; i++) {
        if (workspace->programs.items[i] != program)
            continue;
        workspace->programs.items[i] = workspace->programs.items[--workspace->programs.count];
        dn_workspace_drop_weights(workspace, program->blueprint);
    }
    /* The next program may have a better use for that part of the budget. */
    if (workspace && workspace->programs.count == 0 && program->blueprint->snug)
        dn_workspace_drop_arenas(workspace);
    free(program->weights);
    free(program->phases.items);
}

/* The first input that lies within these bytes of a block, or an empty range at their end. */
static dn_range find_input(const dunnage_program *program, const dn_block *block, dn_range within)
{
    dn_range first = {within.end, within.end};
    for (size_t i = 0; i < dn_program_ir(program)->inputs.count; i++) {
        const dunnage_tensor *port = program->placement.ports[i];
        const dn_storage *input = port ? port->storage : NULL;
        if (input && input->block == block && input->offset >= within.begin &&
            input->offset < first.begin)
            first = dn_storage_range(input, (dn_range){0, input->size});
    }
    return first;
}

static void forget_errors(const dunnage_program *program, const dn_arena *arena,
                          const dn_blocks *blocks)
{
    for (size_t i = 0; i < arena->block_sizes.count; i++) {
        const dn_storage *storage = blocks->items[i];
        dn_range rest = dn_storage_range(storage, (dn_range){0, arena->block_sizes.items[i]});
        while (rest.begin < rest.end) {
            const dn_range input = find_input(program, storage->block, rest);
            if (rest.begin < input.begin)
                dn_device_forget(storage->device, storage->block,
                                 (dn_range){rest.begin, input.begin});
            rest.begin = input.end;
        }
    }
}

void dn_program_forget_errors(const dunnage_program *program)
{
    const dn_layout *layout = program->blueprint->layout;
    forget_errors(program, &layout->arena, &program->workspace->blocks);
    forget_errors(program, &layout->parked, &program->workspace->parked_blocks);
}

dn_emitter dn_program_emitter(const dunnage_program *program)
{
    return (dn_emitter){.ir = dn_program_ir(program),
                        .layout = program->blueprint->layout,
                        .storages = program->placement.storages};
}

dunnage_status dn_program_record(dunnage_program *program)
{
    if (program->placement.recordings)
        return DUNNAGE_OK;
    dn_emitter emitter = dn_program_emitter(program);
    const dunnage_status status =
        dn_recordings_create(&program->phases, &emitter, program->blueprint->snug, false,
                             &program->placement.recordings);
    dn_emitter_free(&emitter);
    return status;
}
