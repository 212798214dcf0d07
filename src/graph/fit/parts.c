/* Each part of a roll or a concat becomes a node that can be in a chain of its own. And a skip
 * connection, which the passes wrote straight into its concat, becomes a value again: the concat
 * would be live all the while, with the wide halo that only the skip's early readers need. */
#include "graph/fit/parts.h"

#include "graph/fit/tables.h"
#include "layout/strides.h"

#include <stdlib.h>

/* A move of more parts stays one node, and one launch. */
enum { MOST_PARTS = 8 };

/* A part that waits for fewer nodes than this is not worth a copy. */
enum { SHORTEST_SKIP = 4 };

/* The first part of a value, if it is read alone before anything else touches the value. */
typedef struct skip {
    const dn_node *writer, *last_reader;
    const dn_node *joiner; /* The first to touch the rest. */
    uint32_t value;        /* In the parted graph. */
} skip;

static dn_view written_by(const dn_node *node)
{
    dn_job job;
    dn_expand_job(node->terms->job, &job);
    return job.operands[DN_DESTINATION];
}

static bool writes_a_part(const dn_ir *ir, const dn_node *node)
{
    if (dn_node_is_opaque(node) || node->term_count > 1)
        return false;
    const dn_value *result = &ir->values.items[dn_node_result(node)];
    if (result->kind != DN_VALUE_RESULT || node->terms->written_bytes == 0 ||
        node->terms->written_bytes >= result->size)
        return false;
    dn_job job;
    dn_expand_job(node->terms->job, &job);
    return !dn_job_is_scatter(&job) && dunnage_dtype_bits(job.operands[DN_DESTINATION].dtype) >= 8;
}

static bool reads_only_part(const skip *part, const dn_node *node, const dn_use_cursor *use)
{
    if (use->writes || dn_node_is_opaque(node) || node->term_count > 1)
        return false;
    dn_job job;
    dn_expand_job(node->terms->job, &job);
    const dn_view written = written_by(part->writer), *read = &job.operands[use->walked - 1];
    return !dn_job_is_indexed(&job) && dn_view_equal(read, &written);
}

static void find_skips(const dn_ir *ir, skip *skips)
{
    const dn_node *end = ir->nodes.items + ir->nodes.count;
    for (const dn_node *node = ir->nodes.items + ir->load_count; node < end; node++) {
        for (dn_use_cursor use = {0}; dn_node_next(node, &use);) {
            skip *part = &skips[use.value];
            if (part->joiner)
                continue;
            if (!part->writer && use.writes && writes_a_part(ir, node))
                part->writer = node;
            else if (part->writer && reads_only_part(part, node, &use))
                part->last_reader = node;
            else
                part->joiner = node;
        }
    }
    for (skip *part = skips; part < skips + ir->values.count; part++) {
        if (!part->last_reader || !part->joiner ||
            part->joiner - part->last_reader <= SHORTEST_SKIP)
            *part = (skip){0};
    }
}

static dn_view packed_view(const skip *part)
{
    const dn_view written = written_by(part->writer);
    dn_view packed = written;
    dn_view_pack_like(&packed, &written);
    packed.offset = 0;
    return packed;
}

static dunnage_status join(dn_ir *parted, skip *part)
{
    const dn_view written = written_by(part->writer), packed = packed_view(part);
    dn_term copy = {.values = {dn_node_result(part->writer), part->value}};
    dn_job_copy(&copy.job, &written, &packed);
    *part = (skip){0};
    return dn_ir_add_terms(parted, parted->values.items[copy.values[0]].label, 1, &copy);
}

/* For a skip's writer, or one of its early readers. */
static dunnage_status add_redirected(dn_ir *parted, skip *skips, const dn_node *node)
{
    dn_term term;
    dn_term_load(node->terms, &term);
    for (int i = 0; i < term.job.operand_count; i++) {
        skip *part = &skips[term.values[i]];
        if (!part->writer)
            continue;
        term.job.operands[i] = packed_view(part);
        if (part->writer == node)
            DN_TRY(dn_ir_add_value(parted, DN_VALUE_RESULT, node->label, &term.job.operands[i],
                                   &part->value));
        term.values[i] = part->value;
    }
    return dn_ir_add_terms(parted, node->label, 1, &term);
}

static dunnage_status add_node(dn_ir *parted, const dn_budget *budget, skip *skips,
                               const dn_node *node)
{
    bool redirected = false;
    for (dn_use_cursor use = {0}; dn_node_next(node, &use);) {
        if (skips[use.value].joiner == node)
            DN_TRY(join(parted, &skips[use.value]));
        redirected |= skips[use.value].writer != NULL;
    }
    if (redirected)
        return add_redirected(parted, skips, node);

    bool added = false;
    if (budget->cpu && dn_budget_allows(budget, DUNNAGE_REWRITE_STREAM))
        DN_TRY(dn_fit_gather_bytes(parted, node, &added));
    if (added)
        return DUNNAGE_OK;

    dn_node part = *node;
    const size_t count =
        part.kind == DN_NODE_MOVE && part.term_count <= MOST_PARTS ? part.term_count : 1;
    part.term_count /= count;
    for (size_t i = 0; i < count; i++, part.terms++)
        DN_TRY(dn_ir_copy_node(parted, &part));
    return DUNNAGE_OK;
}

dunnage_status dn_fit_part(const dn_ir *whole, const dn_budget *budget, dn_ir *parted)
{
    DN_TRY(dn_ir_derive(whole, parted));
    skip *skips = DN_TABLE(skip, whole->values.count);
    if (!skips)
        return DN_FAIL_MEMORY();
    if (dn_budget_allows(budget, DUNNAGE_REWRITE_TILE))
        find_skips(whole, skips);
    dunnage_status status = DUNNAGE_OK;
    for (size_t n = whole->load_count; !status && n < whole->nodes.count; n++)
        status = add_node(parted, budget, skips, &whole->nodes.items[n]);
    free(skips);
    return status;
}
