/* Naming an output traces a copy into a value of its own, which is right for any view of anything.
 * This takes the copy out again where the result can serve as it is. */
#include "graph/passes/passes.h"

#include "graph/usage.h"

#include <stdlib.h>

static void adopt_source(dn_ir *ir, size_t n, const dn_usage *usages)
{
    dn_node *node = &ir->nodes.items[n];
    if (!node->terms[0].copy)
        return;
    dn_term term;
    dn_term_load(node->terms, &term);
    const uint32_t source = term.values[term.job.move.source];
    dn_value *output = &ir->values.items[dn_node_result(node)], *result = &ir->values.items[source];
    if (output->kind != DN_VALUE_OUTPUT || result->kind != DN_VALUE_RESULT || result->constant ||
        result->bits != output->bits || !dn_usage_is_final(&usages[source], n) ||
        !dn_view_equal(&term.job.operands[term.job.move.source], &term.job.operands[0]))
        return;
    /* A bound tensor is aligned only for its own type. */
    if (ir->options.bind_outputs && result->widest > output->widest)
        return;

    result->widest = DN_MAX(result->widest, output->widest);
    result->kind = DN_VALUE_OUTPUT;
    result->label = output->label;
    result->port = output->port;
    ir->outputs.items[output->port].value = source;
    output->kind = DN_VALUE_RESULT;
    dn_node_remove(node);
}

dunnage_status dn_pass_outputs(dn_ir *ir)
{
    dn_usage *usages = dn_usage_find(ir);
    if (!usages)
        return DN_FAIL_MEMORY();
    for (size_t n = ir->load_count; n < ir->nodes.count; n++)
        adopt_source(ir, n, usages);
    free(usages);
    dn_ir_compact(ir);
    return DUNNAGE_OK;
}
