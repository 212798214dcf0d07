#include "graph/program.h"

#include "base/sized.h"
#include "graph/graph.h"

#include <inttypes.h>
#include <stdlib.h>

/* What kernels need of a storage's address. */
enum { LEAST_ALIGNMENT = 16 };

static dunnage_status check_compilable(const dn_blueprint *blueprint)
{
    const dn_ir *ir = &blueprint->layout->ir;
    DN_REQUIRE(ir->options.alignment % LEAST_ALIGNMENT == 0,
               "alignment is %" PRIu64 "; kernels need a multiple of 16", ir->options.alignment);
    if (ir->options.capacity && blueprint->layout->arena.bytes > ir->options.capacity)
        return DN_FAIL(DUNNAGE_OUT_OF_MEMORY,
                       "the arena takes %" PRIu64 " bytes, and %" PRIu64
                       " are live at once; the capacity is %" PRIu64,
                       blueprint->layout->arena.bytes, blueprint->report.lower_bound_bytes,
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

static dunnage_status compile(dunnage_graph *graph, dunnage_program **program)
{
    DN_REQUIRE(program, "program is NULL");
    DN_TRY(dn_graph_seal(graph));
    DN_TRY(check_compilable(graph->blueprint));

    dunnage_program *result = calloc(1, sizeof *result);
    if (!result)
        return DN_FAIL_MEMORY();
    result->blueprint = dn_blueprint_retain(graph->blueprint);
    const bool reads_in_place = dn_layout_weights_bytes(graph->blueprint->layout, DN_HOME_CALLER);
    result->kept = graph->workspace || reads_in_place ? dn_kept_retain(graph->kept) : NULL;
    dunnage_status status = DUNNAGE_OK;
    if (graph->workspace)
        result->workspace = dn_workspace_retain(graph->workspace);
    else
        status = dunnage_workspace_create(graph->blueprint->whole.ir.device, &result->workspace);
    if (!status)
        status = dn_program_load(result);
    if (!status) {
        *program = result;
        return DUNNAGE_OK;
    }
    dunnage_program_release(result);
    if (graph->workspace)
        (void)dn_programs_settle(graph->workspace); /* Else their next runs try again. */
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
    dn_program_unload(program);
    dunnage_workspace_release(program->workspace);
    dn_blueprint_release(program->blueprint);
    dn_kept_release(program->kept);
    free(program);
}

size_t dunnage_program_input_count(const dunnage_program *program)
{
    return program ? dn_program_ir(program)->inputs.count : 0;
}

size_t dunnage_program_output_count(const dunnage_program *program)
{
    return program ? dn_program_ir(program)->outputs.count : 0;
}

size_t dunnage_program_state_count(const dunnage_program *program)
{
    return program ? dn_program_ir(program)->states.count : 0;
}

static dunnage_status describe_port(const dunnage_program *program, dn_value_kind kind,
                                    size_t index, dunnage_port *result)
{
    DN_REQUIRE(program, "program is NULL");
    const dn_ir *ir = dn_program_ir(program);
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

static dunnage_memory_kind memory_of(const dunnage_program *program, dn_value_kind kind,
                                     size_t index)
{
    if (!program)
        return DUNNAGE_MEMORY_DEVICE;
    const dn_ir *ir = dn_program_ir(program);
    const dn_ports *ports = dn_ir_ports(ir, kind);
    const bool parked =
        index < ports->count && ir->values.items[ports->items[index].value].home == DN_HOME_HOST;
    return parked ? DUNNAGE_MEMORY_HOST : DUNNAGE_MEMORY_DEVICE;
}

dunnage_memory_kind dunnage_program_input_memory(const dunnage_program *program, size_t index)
{
    return memory_of(program, DN_VALUE_INPUT, index);
}

dunnage_memory_kind dunnage_program_output_memory(const dunnage_program *program, size_t index)
{
    return memory_of(program, DN_VALUE_OUTPUT, index);
}

dunnage_tensor *dunnage_program_input(const dunnage_program *program, size_t index)
{
    if (!program || !program->placement.ports || index >= dn_program_ir(program)->inputs.count)
        return NULL;
    return program->placement.ports[index];
}

dunnage_tensor *dunnage_program_output(const dunnage_program *program, size_t index)
{
    if (!program || !program->placement.ports || index >= dn_program_ir(program)->outputs.count)
        return NULL;
    return program->placement.ports[dn_program_ir(program)->inputs.count + index];
}

dunnage_status dunnage_program_describe(const dunnage_program *program,
                                        dunnage_graph_report *report)
{
    DN_REQUIRE(program, "program_describe: program is NULL");
    return dn_within("program_describe", DN_SIZED_WRITE(report, &program->blueprint->report));
}
