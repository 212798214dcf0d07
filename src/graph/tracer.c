#include "graph/tracer.h"

#include <stdlib.h>
#include <string.h>

dunnage_status dn_tracer_check_open(const dn_graph_tracer *tracer)
{
    DN_REQUIRE(tracer->ir.device, "the graph is planned, and cannot be extended");
    return DUNNAGE_OK;
}

dunnage_status dn_tracer_add_storage(dn_graph_tracer *tracer, dn_value_kind kind,
                                     const dn_view *view, dn_storage **storage)
{
    dn_ir *ir = &tracer->ir;
    uint32_t value;
    DN_TRY(dn_tracer_check_open(tracer));
    DN_TRY(dn_ir_add_value(ir, kind, tracer->label, view, &value));
    DN_TRY(dn_storage_create_traced(ir->device, ir->values.items[value].size, storage));
    (*storage)->traced.owner = tracer->base.id;
    (*storage)->traced.index = value;
    return DUNNAGE_OK;
}

/* Makes an input the last state. The nodes that have read it need no change. */
static dunnage_status make_state(dn_ir *ir, dn_value *input)
{
    DN_TRY(DN_ARRAY_PUSH(&ir->states, ir->inputs.items[input->port]));
    ir->inputs.count--;
    for (uint32_t port = input->port; port < ir->inputs.count; port++) {
        ir->inputs.items[port] = ir->inputs.items[port + 1];
        ir->values.items[ir->inputs.items[port].value].port = port;
    }
    input->kind = DN_VALUE_STATE;
    input->port = (uint32_t)ir->states.count - 1;
    return DUNNAGE_OK;
}

static dunnage_status find_value(dn_graph_tracer *tracer, dn_storage *storage, bool writes,
                                 uint32_t *value)
{
    dn_ir *ir = &tracer->ir;
    if (storage->traced.owner == 0)
        return dn_ir_add_captured(ir, storage, value);
    DN_REQUIRE(storage->traced.owner == tracer->base.id, "a tensor belongs to another graph");
    *value = (uint32_t)storage->traced.index;

    dn_value *found = &ir->values.items[*value];
    if (writes && found->kind == DN_VALUE_INPUT && tracer->updates_inputs)
        return make_state(ir, found);
    DN_REQUIRE(!writes || found->kind != DN_VALUE_GIVEN, "a graph's constant cannot be written");
    DN_REQUIRE(!writes || found->kind != DN_VALUE_INPUT || !ir->options.bind_inputs,
               "the input '%s' is bound, and cannot be written", dn_ir_label(ir, found->label));
    return DUNNAGE_OK;
}

static void note_type(dn_ir *ir, uint32_t value, dunnage_dtype dtype)
{
    int *widest = &ir->values.items[value].widest;
    *widest = DN_MAX(*widest, dunnage_dtype_bits(dtype));
}

static bool is_empty(const dn_task *task)
{
    return dn_view_count(&task->job.operands[DN_DESTINATION]) == 0;
}

/* The value that the tasks write. Writing all of a tensor anew starts another value, so that most
 * values have one writer even where the user works in place. */
static dunnage_status find_result(dn_graph_tracer *tracer, size_t count, const dn_task *tasks,
                                  uint32_t *result)
{
    dn_ir *ir = &tracer->ir;
    DN_TRY(find_value(tracer, tasks[0].storages[DN_DESTINATION], true, result));
    int64_t replaced = 0;
    for (size_t t = 0; t < count; t++) {
        if (!dn_job_is_scatter(&tasks[t].job))
            replaced += dn_view_bits(&tasks[t].job.operands[DN_DESTINATION]);
    }
    const dn_value *old = &ir->values.items[*result];
    if (dn_value_persists(old) || replaced != old->bits ||
        !(old->written || old->kind == DN_VALUE_INPUT))
        return DUNNAGE_OK;
    dn_view view;
    dn_expand_view(old->view, &view);
    return dn_ir_add_value(ir, DN_VALUE_RESULT, tracer->label, &view, result);
}

static dunnage_status store_task(dn_graph_tracer *tracer, const dn_task *task, uint32_t result,
                                 dn_stored_term *stored)
{
    dn_term term;
    dn_job_assign(&term.job, &task->job);
    term.values[DN_DESTINATION] = result;
    for (int i = 1; i < task->job.operand_count; i++)
        DN_TRY(find_value(tracer, task->storages[i], false, &term.values[i]));
    dn_term_prune(&term);
    for (int i = 0; i < term.job.operand_count; i++)
        note_type(&tracer->ir, term.values[i], term.job.operands[i].dtype);
    return dn_term_store(&term, stored);
}

/* The tasks write one storage, and the first is not empty. */
static dunnage_status add_node(dn_graph_tracer *tracer, size_t count, const dn_task *tasks)
{
    dn_storage *destination = tasks[0].storages[DN_DESTINATION];
    uint32_t result;
    DN_TRY(find_result(tracer, count, tasks, &result));

    dn_node node = {.kind = tasks[0].job.kind == DN_JOB_MOVE ? DN_NODE_MOVE : DN_NODE_COMPUTE,
                    .label = tracer->label,
                    .terms = DN_SCRATCH(&tracer->ir.memory, dn_stored_term, count)};
    dunnage_status status = node.terms ? DUNNAGE_OK : DN_FAIL_MEMORY();
    for (size_t t = 0; !status && t < count; t++) {
        if (!is_empty(&tasks[t]))
            status = store_task(tracer, &tasks[t], result, &node.terms[node.term_count++]);
    }
    if (status) {
        dn_node_remove(&node);
        return status;
    }
    DN_TRY(dn_ir_add_node(&tracer->ir, &node));
    if (destination->traced.owner)
        destination->traced.index = result;
    return DUNNAGE_OK;
}

static bool share_node(const dn_task *first, const dn_task *next)
{
    return first->job.kind == DN_JOB_MOVE && next->job.kind == DN_JOB_MOVE &&
           first->storages[DN_DESTINATION] == next->storages[DN_DESTINATION];
}

static dunnage_status trace_tasks(dn_tracer *base, size_t count, const dn_task *tasks)
{
    dn_graph_tracer *tracer = (dn_graph_tracer *)base;
    DN_TRY(dn_tracer_check_open(tracer));
    for (size_t begin = 0, end = 1; begin < count; begin = end++) {
        if (is_empty(&tasks[begin]))
            continue;
        while (end < count && share_node(&tasks[begin], &tasks[end]))
            end++;
        DN_TRY(add_node(tracer, end - begin, tasks + begin));
    }
    return DUNNAGE_OK;
}

static dunnage_status list_uses(dn_graph_tracer *tracer, size_t count, const dn_use *uses,
                                dn_node *node)
{
    for (size_t i = 0; i < count; i++) {
        dn_stored_term *term = &node->terms[i / DN_MAX_OPERANDS];
        const bool writes = uses[i].mode != DUNNAGE_ACCESS_READ;
        const uint64_t size = dn_dtype_bytes(uses[i].view.dtype, dn_view_count(&uses[i].view));
        DN_TRY(find_value(tracer, uses[i].storage, writes, &term->values[term->operand_count]));
        note_type(&tracer->ir, term->values[term->operand_count], uses[i].view.dtype);
        term->writes |= (uint8_t)(writes << term->operand_count++);
        *(writes ? &term->written_bytes : &term->read_bytes) += size;
        node->uses[i] = uses[i];
        node->uses[i].storage = NULL;
    }
    return DUNNAGE_OK;
}

dunnage_status dn_tracer_add_opaque(dn_graph_tracer *tracer, dn_call *call, size_t count,
                                    const dn_use *uses)
{
    DN_TRY(dn_tracer_check_open(tracer));
    if (count == 0)
        return DUNNAGE_OK;
    const size_t term_count = (count - 1) / DN_MAX_OPERANDS + 1;
    dn_node node = {.kind = call ? DN_NODE_CALL : DN_NODE_PLACEHOLDER,
                    .label = tracer->label,
                    .terms = DN_SCRATCH(&tracer->ir.memory, dn_stored_term, term_count),
                    .call = call ? dn_call_retain(call) : NULL,
                    .uses = DN_SCRATCH(&tracer->ir.memory, dn_use, count)};
    const dunnage_status status =
        node.terms && node.uses ? list_uses(tracer, count, uses, &node) : DN_FAIL_MEMORY();
    if (status) {
        dn_node_remove(&node);
        return status;
    }
    node.term_count = term_count;
    return dn_ir_add_node(&tracer->ir, &node);
}

static dunnage_status trace_call(dn_tracer *base, dn_call *call, size_t count, const dn_use *uses)
{
    return dn_tracer_add_opaque((dn_graph_tracer *)base, call, count, uses);
}

static dunnage_status trace_storage(dn_tracer *base, const dn_view *view, dn_storage **storage)
{
    return dn_tracer_add_storage((dn_graph_tracer *)base, DN_VALUE_RESULT, view, storage);
}

static dunnage_status trace_constant(dn_tracer *base, const dn_view *view, const void *data,
                                     dn_storage **storage)
{
    dn_graph_tracer *tracer = (dn_graph_tracer *)base;
    const size_t size = dn_dtype_bytes(view->dtype, dn_view_count(view));
    void *copy = malloc(size);
    const dunnage_status status =
        copy ? dn_tracer_add_storage(tracer, DN_VALUE_GIVEN, view, storage) : DN_FAIL_MEMORY();
    if (status) {
        free(copy);
        return status;
    }
    dn_value *value = &tracer->ir.values.items[(*storage)->traced.index];
    value->data = memcpy(copy, data, size);
    value->owns_data = true;
    return DUNNAGE_OK;
}

dunnage_status dn_tracer_init(dn_graph_tracer *tracer, dunnage_device *device,
                              const dunnage_graph_options *options)
{
    tracer->base = (dn_tracer){.id = dn_tracer_new_id(),
                               .channels_first = options->layout == DUNNAGE_LAYOUT_NCHW,
                               .create_storage = trace_storage,
                               .create_constant = trace_constant,
                               .run = trace_tasks,
                               .call = trace_call};
    tracer->label = 0;
    return dn_ir_init(&tracer->ir, device, options);
}
