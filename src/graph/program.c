#include "graph/program.h"

#include "base/sized.h"
#include "graph/emit.h"
#include "graph/graph.h"
#include "runtime/memory/tensor.h"

#include <inttypes.h>
#include <stdlib.h>

/* What kernels need of a storage's address. */
enum { LEAST_ALIGNMENT = 16 };

static size_t count_ports(const dn_ir *ir)
{
    return ir->inputs.count + ir->outputs.count;
}

static void free_placement(const dn_ir *ir, dn_program_memory *placement)
{
    for (size_t i = 0; i < placement->bindings.count; i++) {
        dn_recording_release(placement->bindings.items[i].recording);
        free(placement->bindings.items[i].places);
    }
    free(placement->bindings.items);
    dn_recording_release(placement->recording);
    for (size_t i = 0; placement->ports && i < count_ports(ir); i++)
        dunnage_tensor_release(placement->ports[i]);
    for (uint32_t v = 0; placement->storages && v < ir->values.count; v++) {
        if (dn_ir_in_arena(ir, v))
            dn_storage_release(placement->storages[v]);
    }
    free(placement->ports);
    free(placement->storages);
}

static dunnage_status place_value(const dunnage_program *program, uint32_t value,
                                  dn_storage **storage)
{
    const dn_arena *arena = &program->blueprint->arena;
    const uint32_t buffer = arena->lifetimes.buffer_of[value];
    const uint64_t size = program->blueprint->ir.values.items[value].size;
    if (buffer == DN_NONE)
        return size ? DUNNAGE_OK
                    : dn_storage_create(program->workspace->device, DN_MEMORY_COMPUTE, 0, storage);
    const uint64_t offset = arena->offsets[buffer];
    return dn_storage_create_within(program->workspace->blocks.items[offset / arena->block_bytes],
                                    offset % arena->block_bytes, size, storage);
}

static dunnage_status fill_placement(const dunnage_program *program, dn_program_memory *placement)
{
    const dn_ir *ir = &program->blueprint->ir;
    for (uint32_t v = 0; v < ir->values.count; v++) {
        if (dn_ir_in_arena(ir, v))
            DN_TRY(place_value(program, v, &placement->storages[v]));
        else
            placement->storages[v] = program->placement.storages[v];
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
    const dn_ir *ir = &program->blueprint->ir;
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

static dunnage_status record(dunnage_program *program)
{
    dn_emitter emitter = {.ir = &program->blueprint->ir,
                          .lifetimes = &program->blueprint->arena.lifetimes,
                          .storages = program->placement.storages};
    return dn_emit_run(&emitter, &program->placement.recording);
}

static dunnage_status check_compilable(const dn_blueprint *blueprint)
{
    const dn_ir *ir = &blueprint->ir;
    DN_REQUIRE(ir->options.alignment % LEAST_ALIGNMENT == 0,
               "alignment is %" PRIu64 "; kernels need a multiple of 16", ir->options.alignment);
    if (ir->options.capacity && blueprint->arena.bytes > ir->options.capacity)
        return DN_FAIL(DUNNAGE_OUT_OF_MEMORY,
                       "the arena takes %" PRIu64 " bytes, and %" PRIu64
                       " are live at once; the capacity is %" PRIu64,
                       blueprint->arena.bytes, blueprint->report.lower_bound_bytes,
                       ir->options.capacity);
    for (size_t n = 0; n < ir->nodes.count; n++) {
        if (ir->nodes.items[n].kind == DN_NODE_PLACEHOLDER)
            return DN_FAIL(DUNNAGE_UNSUPPORTED, "'%s' is a placeholder, which can only be planned",
                           dn_ir_label(ir, ir->nodes.items[n].label));
    }
    for (size_t v = 0; v < ir->values.count; v++) {
        const dn_value *value = &ir->values.items[v];
        DN_REQUIRE(value->kind != DN_VALUE_GIVEN || value->data || !value->size,
                   "a constant's data is NULL, so the graph can only be planned");
    }
    return DUNNAGE_OK;
}

static dunnage_status load(dunnage_program *program)
{
    dunnage_workspace *workspace = program->workspace;
    const dn_blueprint *blueprint = program->blueprint;
    program->placement.storages = DN_TABLE(dn_storage *, blueprint->ir.values.count);
    if (!program->placement.storages)
        return DN_FAIL_MEMORY();
    DN_TRY(DN_ARRAY_RESERVE(&workspace->programs, workspace->programs.count + 1));
    DN_TRY(dn_workspace_hold_weights(workspace, blueprint, program->placement.storages));
    workspace->programs.items[workspace->programs.count++] = program;

    bool grown = false;
    const dunnage_status status = dn_workspace_grow(workspace, &blueprint->arena, &grown);
    for (size_t i = 0; grown && i + 1 < workspace->programs.count; i++)
        DN_TRY(place(workspace->programs.items[i]));
    DN_TRY(status);
    DN_TRY(place(program));
    if (grown)
        dn_allocator_trim(workspace->device->allocator);

    const dn_ir *ir = &blueprint->ir;
    const bool binds = ir->options.bind_inputs || ir->options.bind_outputs || ir->states.count;
    return binds ? DUNNAGE_OK : record(program);
}

static dunnage_status compile(dunnage_graph *graph, dunnage_program **program)
{
    DN_REQUIRE(program, "program is NULL");
    DN_TRY(dn_graph_seal(graph));
    DN_TRY(check_compilable(graph->blueprint));

    dunnage_program *result = calloc(1, sizeof *result);
    if (!result)
        return DN_FAIL_MEMORY();
    result->blueprint = dn_blueprint_retain(graph->blueprint);
    result->kept = graph->workspace ? dn_kept_retain(graph->kept) : NULL;
    dunnage_status status = DUNNAGE_OK;
    if (graph->workspace)
        result->workspace = dn_workspace_retain(graph->workspace);
    else
        status = dunnage_workspace_create(graph->blueprint->ir.device, &result->workspace);
    if (!status)
        status = load(result);
    if (status)
        dunnage_program_release(result);
    else
        *program = result;
    return status;
}

dunnage_status dunnage_graph_compile(dunnage_graph *graph, dunnage_program **program)
{
    return dn_within("graph_compile", compile(graph, program));
}

void dunnage_program_release(dunnage_program *program)
{
    if (!program)
        return;
    dunnage_workspace *workspace = program->workspace;
    free_placement(&program->blueprint->ir, &program->placement);
    for (size_t i = 0; workspace && i < workspace->programs.count; i++) {
        if (workspace->programs.items[i] != program)
            continue;
        workspace->programs.items[i] = workspace->programs.items[--workspace->programs.count];
        dn_workspace_drop_weights(workspace, program->blueprint);
    }
    dunnage_workspace_release(workspace);
    dn_blueprint_release(program->blueprint);
    dn_kept_release(program->kept);
    free(program);
}

size_t dunnage_program_input_count(const dunnage_program *program)
{
    return program ? program->blueprint->ir.inputs.count : 0;
}

size_t dunnage_program_output_count(const dunnage_program *program)
{
    return program ? program->blueprint->ir.outputs.count : 0;
}

size_t dunnage_program_state_count(const dunnage_program *program)
{
    return program ? program->blueprint->ir.states.count : 0;
}

static dunnage_status describe_port(const dunnage_program *program, dn_value_kind kind,
                                    size_t index, dunnage_port *result)
{
    DN_REQUIRE(program, "program is NULL");
    const dn_ir *ir = &program->blueprint->ir;
    const dn_ports *ports = dn_ir_ports(ir, kind);
    if (index >= ports->count)
        return DN_FAIL(DUNNAGE_OUT_OF_RANGE, "index is %zu; there are %zu", index, ports->count);
    const dn_port *port = &ports->items[index];
    const dunnage_port known = {.name = dn_ir_label(ir, port->label),
                                .dtype = port->view.dtype,
                                .rank = port->view.rank,
                                .shape = port->view.shape};
    return DN_SIZED_WRITE(result, &known);
}

dunnage_status dunnage_program_describe_input(const dunnage_program *program, size_t index,
                                              dunnage_port *port)
{
    return dn_within("program_describe_input", describe_port(program, DN_VALUE_INPUT, index, port));
}

dunnage_status dunnage_program_describe_output(const dunnage_program *program, size_t index,
                                               dunnage_port *port)
{
    return dn_within("program_describe_output",
                     describe_port(program, DN_VALUE_OUTPUT, index, port));
}

dunnage_status dunnage_program_describe_state(const dunnage_program *program, size_t index,
                                              dunnage_port *port)
{
    return dn_within("program_describe_state", describe_port(program, DN_VALUE_STATE, index, port));
}

dunnage_tensor *dunnage_program_input(const dunnage_program *program, size_t index)
{
    if (!program || index >= program->blueprint->ir.inputs.count)
        return NULL;
    return program->placement.ports[index];
}

dunnage_tensor *dunnage_program_output(const dunnage_program *program, size_t index)
{
    if (!program || index >= program->blueprint->ir.outputs.count)
        return NULL;
    return program->placement.ports[program->blueprint->ir.inputs.count + index];
}

dunnage_status dunnage_program_describe(const dunnage_program *program,
                                        dunnage_graph_report *report)
{
    DN_REQUIRE(program, "program_describe: program is NULL");
    return dn_within("program_describe", DN_SIZED_WRITE(report, &program->blueprint->report));
}

dunnage_status dn_program_check(const dunnage_program *program, const dunnage_queue *queue)
{
    DN_REQUIRE(program, "program is NULL");
    DN_REQUIRE(queue, "queue is NULL");
    DN_REQUIRE(dunnage_queue_device(queue) == program->workspace->device,
               "the queue belongs to another device");
    DN_REQUIRE(!dn_queue_tracer(queue), "a program cannot run on a graph's queue");
    return DUNNAGE_OK;
}

dunnage_status dn_program_replay(dunnage_program *program, dunnage_queue *queue)
{
    if (!program->placement.recording)
        DN_TRY(record(program));
    return dn_queue_replay(queue, program->placement.recording);
}
