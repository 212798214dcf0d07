/* Kernels take strides, so any operand that reads a plain copy can read the copy's source. Inverse
 * transposes cancel on the way. */
#include "graph/passes/absorb.h"

/* Compute kernels are fast along the axis of stride 1, and a copy may be there to give them that.
 */
static bool keeps_rows(const dn_ir *ir, const dn_job *job, int operand, const dn_view *before)
{
    const dn_view *after = &job->operands[operand];
    const int rows = ir->options.layout == DUNNAGE_LAYOUT_NCHW ? after->rank - 1 : 1;
    if (job->kind == DN_JOB_CONV && operand == DN_INPUT && after->strides[rows] == 1)
        return true;
    for (int axis = 0; axis < before->rank; axis++) {
        if (before->shape[axis] > 1 && before->strides[axis] == 1 && after->strides[axis] != 1)
            return false;
    }
    return true;
}

bool dn_pass_restride(const dn_ir *ir, dn_term *term, int operand, const dn_view *from,
                      uint32_t value, const dn_view *to)
{
    const dn_job *job = &term->job;
    const dn_view before = job->operands[operand];
    const bool computed_from = job->kind != DN_JOB_MOVE && operand != DN_DESTINATION &&
                               operand < dn_job_first_argument(job);
    return dn_term_restride(term, operand, from, value, to) &&
           (!computed_from || keeps_rows(ir, job, operand, &before)) && dn_ir_can_run(ir, job);
}

static dunnage_status read_through(const dn_edge *edge, dn_terms *replacement)
{
    const dn_node *producer = edge->producer;
    if (producer->term_count != 1 || !producer->terms[0].copy || edge->costly ||
        edge->value->kind == DN_VALUE_OUTPUT ||
        (edge->folded && !dn_pass_expands(edge->ir, edge->producer)))
        return DUNNAGE_OK;

    dn_term copy, reader = *edge->reader;
    dn_term_load(producer->terms, &copy);
    const int source = copy.job.move.source;
    if (!dn_pass_restride(edge->ir, &reader, edge->operand, &copy.job.operands[DN_DESTINATION],
                          copy.values[source], &copy.job.operands[source]))
        return DUNNAGE_OK;
    return DN_ARRAY_PUSH(replacement, reader);
}

dunnage_status dn_pass_views(dn_ir *ir)
{
    return dn_absorb(ir, (dn_absorb_rule){DN_NODE_MOVE, .apply = read_through});
}
