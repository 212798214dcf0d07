#include "graph/ir.h"

#include "base/integer.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* Values, nodes and labels are numbered in 32 bits. */
enum { MOST_ITEMS = 1 << 30 };

static dunnage_status check_room(size_t count, const char *what)
{
    if (count >= MOST_ITEMS)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "a graph is limited to 2^30 %s", what);
    return DUNNAGE_OK;
}

dunnage_status dn_ir_init(dn_ir *ir, dunnage_device *device, const dunnage_graph_options *options)
{
    *ir = (dn_ir){.device = dunnage_device_retain(device), .options = *options};
    ir->options.workspace = NULL;
    ir->options.speeds = NULL;
    return DN_ARRAY_PUSH(&ir->labels, '\0');
}

static void *duplicate(const void *data, size_t size)
{
    void *copy = malloc(size + 1);
    return copy && size ? memcpy(copy, data, size) : copy;
}

#define COPY_ARRAY(to, from)                                                                       \
    ((to).items = duplicate((from).items, (from).count * sizeof *(from).items),                    \
     (to).count = (to).capacity = (to).items ? (from).count : 0, (to).items != NULL)

dunnage_status dn_ir_derive(const dn_ir *whole, dn_ir *ir)
{
    *ir = (dn_ir){.device = dunnage_device_retain(whole->device),
                  .options = whole->options,
                  .borrowed_values = whole->values.count,
                  .later_shape = whole->later_shape,
                  .in_place = whole->in_place,
                  .residual = whole->residual};
    if (!COPY_ARRAY(ir->values, whole->values) || !COPY_ARRAY(ir->inputs, whole->inputs) ||
        !COPY_ARRAY(ir->outputs, whole->outputs) || !COPY_ARRAY(ir->states, whole->states) ||
        !COPY_ARRAY(ir->labels, whole->labels))
        return DN_FAIL_MEMORY();
    /* What a derived graph added is copied, so that only the first has to outlive the rest. */
    for (size_t v = whole->values.count; whole->borrowed_values && v-- > whole->borrowed_values;) {
        dn_value *value = &ir->values.items[v];
        assert(value->kind == DN_VALUE_RESULT);
        dn_view view;
        dn_expand_view(value->view, &view);
        DN_TRY(dn_compact_view(&view, &ir->memory, &value->view));
        ir->borrowed_values = v;
    }
    for (; ir->load_count < whole->load_count; ir->load_count++)
        DN_TRY(dn_ir_copy_node(ir, &whole->nodes.items[ir->load_count]));
    return DUNNAGE_OK;
}

void dn_ir_drop_data(dn_ir *ir)
{
    for (size_t i = ir->borrowed_values; i < ir->values.count; i++) {
        dn_value *value = &ir->values.items[i];
        if (value->owns_data)
            free((void *)value->data);
        value->owns_data = false;
        value->data = NULL;
    }
}

void dn_ir_free(dn_ir *ir)
{
    dn_ir_drop_data(ir);
    for (size_t i = 0; i < ir->nodes.count; i++)
        dn_node_remove(&ir->nodes.items[i]);
    for (size_t i = ir->borrowed_values; i < ir->values.count; i++)
        dn_storage_release(ir->values.items[i].captured);
    dn_scratch_free(&ir->memory);
    free(ir->nodes.items);
    free(ir->values.items);
    free(ir->inputs.items);
    free(ir->outputs.items);
    free(ir->states.items);
    free(ir->labels.items);
    dunnage_device_release(ir->device);
    *ir = (dn_ir){0};
}

dunnage_status dn_ir_add_label(dn_ir *ir, const char *text, uint32_t *label)
{
    const size_t size = strlen(text) + 1;
    DN_TRY(check_room(ir->labels.count + size, "bytes of labels"));
    DN_TRY(DN_ARRAY_RESERVE(&ir->labels, ir->labels.count + size));
    memcpy(ir->labels.items + ir->labels.count, text, size);
    *label = (uint32_t)ir->labels.count;
    ir->labels.count += size;
    return DUNNAGE_OK;
}

static dunnage_status reserve_value(dn_ir *ir)
{
    DN_TRY(check_room(ir->values.count, "tensors"));
    return DN_ARRAY_RESERVE(&ir->values, ir->values.count + 1);
}

dunnage_status dn_ir_add_value(dn_ir *ir, dn_value_kind kind, uint32_t label, const dn_view *view,
                               uint32_t *value)
{
    dn_value added = {.kind = kind, .label = label};
    added.widest = dunnage_dtype_bits(view->dtype);
    added.bits = dn_view_bits(view);
    added.size = dn_dtype_bytes(view->dtype, dn_view_count(view));
    DN_TRY(reserve_value(ir));
    DN_TRY(dn_compact_view(view, &ir->memory, &added.view));
    *value = (uint32_t)ir->values.count;
    ir->values.items[ir->values.count++] = added;
    return DUNNAGE_OK;
}

dunnage_status dn_ir_add_captured(dn_ir *ir, dn_storage *storage, uint32_t *value)
{
    DN_TRY(reserve_value(ir));
    *value = (uint32_t)ir->values.count;
    ir->values.items[ir->values.count++] = (dn_value){
        .kind = DN_VALUE_CAPTURED, .size = storage->size, .captured = dn_storage_retain(storage)};
    return DUNNAGE_OK;
}

dunnage_status dn_ir_add_node(dn_ir *ir, dn_node *node)
{
    dunnage_status status = check_room(ir->nodes.count, "nodes");
    if (!status)
        status = DN_ARRAY_PUSH(&ir->nodes, *node);
    if (status) {
        dn_node_remove(node);
        return status;
    }
    for (dn_use_cursor use = {0}; dn_node_next(node, &use);)
        ir->values.items[use.value].written |= use.writes;
    return DUNNAGE_OK;
}

dunnage_status dn_ir_copy_node(dn_ir *ir, const dn_node *node)
{
    dn_node copy = {.kind = node->kind,
                    .label = node->label,
                    .terms = DN_SCRATCH(&ir->memory, dn_stored_term, node->term_count),
                    .call = node->call ? dn_call_retain(node->call) : NULL};
    bool copied = copy.terms;
    size_t uses = 0;
    for (; copied && copy.term_count < node->term_count; copy.term_count++) {
        dn_stored_term *term = &copy.terms[copy.term_count];
        *term = node->terms[copy.term_count];
        uses += term->operand_count;
        if (term->job)
            copied = (term->job = duplicate(term->job, dn_compact_size(term->job)));
    }
    if (copied && node->uses)
        copied = (copy.uses = DN_SCRATCH(&ir->memory, dn_use, uses));
    if (copy.uses)
        memcpy(copy.uses, node->uses, uses * sizeof *node->uses);
    if (copied)
        return dn_ir_add_node(ir, &copy);
    dn_node_remove(&copy);
    return DN_FAIL_MEMORY();
}

dunnage_status dn_ir_add_terms(dn_ir *ir, uint32_t label, size_t count, const dn_term *terms)
{
    dn_node node = {.kind = terms->job.kind == DN_JOB_MOVE ? DN_NODE_MOVE : DN_NODE_COMPUTE,
                    .label = label,
                    .terms = DN_SCRATCH(&ir->memory, dn_stored_term, count)};
    dunnage_status status = node.terms ? DUNNAGE_OK : DN_FAIL_MEMORY();
    for (; !status && node.term_count < count; node.term_count++)
        status = dn_term_store(&terms[node.term_count], &node.terms[node.term_count]);
    if (!status)
        return dn_ir_add_node(ir, &node);
    dn_node_remove(&node);
    return status;
}

void dn_ir_compact(dn_ir *ir)
{
    size_t count = 0, load_count = 0;
    for (size_t i = 0; i < ir->nodes.count; i++) {
        if (ir->nodes.items[i].term_count == 0)
            continue;
        ir->nodes.items[count++] = ir->nodes.items[i];
        load_count += i < ir->load_count;
    }
    ir->nodes.count = count;
    ir->load_count = load_count;
}

bool dn_ir_can_run(const dn_ir *ir, const dn_job *job)
{
    return dn_backend_check(ir->device->backend, job) == DUNNAGE_OK;
}

static bool is_read_in_place(const dn_job *job, int operand)
{
    return dn_view_equal(&job->operands[operand], &job->operands[DN_DESTINATION]) &&
           dn_job_allows_in_place(job, operand);
}

/* Every operand on the same value must allow it. */
static uint8_t find_overwrites(const dn_term *term)
{
    unsigned overwrites = 0;
    for (int i = 1; i < term->job.operand_count; i++) {
        bool allowed = true;
        for (int k = 1; allowed && k < term->job.operand_count; k++)
            allowed = term->values[k] != term->values[i] || is_read_in_place(&term->job, k);
        overwrites |= allowed ? 1u << i : 0;
    }
    return (uint8_t)overwrites;
}

/* A broadcast element counts once. */
static uint64_t touched_bytes(const dn_job *job, int operand)
{
    const dn_view *view = &job->operands[operand];
    const dn_range range = dn_job_range(job, operand);
    return DN_MIN(dn_dtype_bytes(view->dtype, dn_view_count(view)), range.end - range.begin);
}

/* All that is stored of a term, except its job. */
static dn_stored_term summarise(const dn_term *term)
{
    dn_stored_term summary = {.written_bytes = touched_bytes(&term->job, DN_DESTINATION),
                              .operand_count = (uint8_t)term->job.operand_count,
                              .writes = 1u << DN_DESTINATION,
                              .overwrites = find_overwrites(term),
                              .copy = dn_job_is_copy(&term->job)};
    memcpy(summary.values, term->values, summary.operand_count * sizeof *summary.values);
    for (int i = 1; i < term->job.operand_count; i++)
        summary.read_bytes += touched_bytes(&term->job, i);
    return summary;
}

bool dn_term_is_current(const dn_stored_term *stored, const dn_term *term)
{
    const dn_stored_term fresh = summarise(term);
    return stored->read_bytes == fresh.read_bytes && stored->written_bytes == fresh.written_bytes &&
           stored->operand_count == fresh.operand_count && stored->writes == fresh.writes &&
           stored->overwrites == fresh.overwrites && stored->copy == fresh.copy;
}

dunnage_status dn_term_store(const dn_term *term, dn_stored_term *stored)
{
    dn_stored_term result = summarise(term);
    DN_TRY(dn_compact_job(&term->job, &result.job));
    free(stored->job);
    *stored = result;
    return DUNNAGE_OK;
}

void dn_term_load(const dn_stored_term *stored, dn_term *term)
{
    assert(stored->job);
    dn_expand_job(stored->job, &term->job);
    memcpy(term->values, stored->values, sizeof term->values);
}

void dn_node_remove(dn_node *node)
{
    for (size_t i = 0; i < node->term_count; i++)
        free(node->terms[i].job);
    if (node->call)
        dn_call_release(node->call);
    *node = (dn_node){.kind = node->kind, .label = node->label};
}
