#include "graph/fit/tables.h"

#include "graph/crossing.h"
#include "layout/strides.h"

/* Whether all that the load does for a value is to convert the whole of another, element by
 * element. */
static bool find_conversion(const dn_ir *ir, uint32_t value, dn_term *conversion)
{
    size_t writers = 0;
    for (const dn_node *node = ir->nodes.items; node < ir->nodes.items + ir->load_count; node++) {
        if (dn_node_result(node) != value)
            continue;
        writers += node->term_count;
        dn_term_load(node->terms, conversion);
    }
    const dn_job *job = &conversion->job;
    if (writers != 1 || !dn_job_is_elementwise(job) || job->operand_count != 2 ||
        job->step_count != 1 || job->steps[0].op != DN_STEP_CAST)
        return false;
    dn_view written = job->operands[DN_DESTINATION];
    const bool whole = dn_view_bits(&written) == ir->values.items[value].bits;
    written.dtype = job->operands[1].dtype;
    return whole && dn_view_equal(&written, &job->operands[1]);
}

/* Has a gather read what its table is converted from, and convert what it takes. */
static bool skip_conversion(const dn_ir *ir, dn_term *gather)
{
    dn_job *job = &gather->job;
    dn_view *table = &job->operands[job->move.source];
    dn_term conversion;
    if (job->step_count == DN_MAX_STEPS ||
        !find_conversion(ir, gather->values[job->move.source], &conversion) ||
        table->dtype != conversion.job.operands[DN_DESTINATION].dtype)
        return false;
    gather->values[job->move.source] = conversion.values[1];
    table->dtype = conversion.job.operands[1].dtype;
    dn_job_insert_step(job, 0, conversion.job.steps[0]);
    return true;
}

/* The gather without its steps, into `rows`, and of bytes. */
static dunnage_status add_bytes(dn_ir *ir, uint32_t label, dn_term gather, uint32_t rows,
                                const dn_view *view)
{
    dn_job *job = &gather.job;
    gather.values[DN_DESTINATION] = rows;
    job->operands[DN_DESTINATION] = *view;
    job->step_count = 0;
    dn_term_prune(&gather);

    dn_indexing *indexing = &job->move.indexing;
    const int64_t size = dunnage_dtype_bits(view->dtype) / 8;
    dn_view_as_bytes(&job->operands[DN_DESTINATION]);
    dn_view_as_bytes(&job->operands[job->move.source]);
    for (int k = 0; k < indexing->count; k++)
        indexing->strides[k] *= size;
    dn_view *indices = &job->operands[indexing->operand];
    indices->shape[indices->rank] = size;
    indices->strides[indices->rank++] = 0;
    return dn_ir_add_terms(ir, label, 1, &gather);
}

dunnage_status dn_fit_gather_bytes(dn_ir *ir, const dn_node *node, bool *added)
{
    *added = false;
    if (node->kind != DN_NODE_MOVE || node->term_count != 1)
        return DUNNAGE_OK;
    dn_term term;
    dn_term_load(node->terms, &term);
    dn_job *job = &term.job;
    const int source = job->move.source;
    if (source == DN_NO_OPERAND || !dn_job_follows_indices(job, source) ||
        dn_job_argument_uses(job, source) || !ir->values.items[term.values[source]].constant)
        return DUNNAGE_OK;

    const bool converted = skip_conversion(ir, &term);
    const dn_value *table = &ir->values.items[term.values[source]];
    dn_view rows = job->operands[DN_DESTINATION];
    rows.dtype = job->operands[source].dtype;
    dn_view_pack_like(&rows, &job->operands[DN_DESTINATION]);
    const uintptr_t size = (uintptr_t)dunnage_dtype_bits(rows.dtype) / 8;
    *added = table->lasting && size > 0 && (converted || (uintptr_t)table->data % size) &&
             rows.rank < DN_MAX_RANK && dn_view_bits(&rows) > 0 &&
             dn_view_bits(&rows) < table->bits;
    if (!*added)
        return DUNNAGE_OK;

    uint32_t gathered;
    DN_TRY(dn_ir_add_value(ir, DN_VALUE_RESULT, node->label, &rows, &gathered));
    DN_TRY(add_bytes(ir, node->label, term, gathered, &rows));
    term.values[source] = gathered;
    job->operands[source] = rows;
    job->move.indexing = (dn_indexing){.operand = DN_NO_OPERAND};
    dn_term_prune(&term);
    return dn_ir_add_terms(ir, node->label, 1, &term);
}
