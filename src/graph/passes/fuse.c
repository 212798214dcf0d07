/* An elementwise move that is all that reads a computed result joins that job's steps. */
#include "graph/passes/absorb.h"

#include "graph/rewrite/compose.h"

/* A kernel hands its first step a float32, where the reader would have seen the stored type. */
static void keep_rounding(dn_job *job)
{
    const dunnage_dtype stored = job->operands[DN_DESTINATION].dtype;
    const dn_step cast = {.op = DN_STEP_CAST, .dtype = stored};
    if (job->step_count == 0 && dn_dtype_is_half_float(stored) &&
        dn_compute_accepts_step(job, &cast))
        job->steps[job->step_count++] = cast;
}

static dunnage_status fuse(const dn_edge *edge, dn_terms *replacement)
{
    if (!edge->alone || edge->readers != 1 || edge->folded)
        return DUNNAGE_OK;
    dn_term reader = *edge->reader, producer, fused;
    if (!dn_term_lead_with(&reader, edge->operand))
        return DUNNAGE_OK;

    dn_term_load(edge->producer->terms, &producer);
    keep_rounding(&producer.job);
    if (dn_view_count(&producer.job.operands[DN_DESTINATION]) !=
            dn_view_count(&reader.job.operands[DN_DESTINATION]) ||
        !dn_compose_push(&producer, &reader, &fused))
        return DUNNAGE_OK;
    return DN_ARRAY_PUSH(replacement, fused);
}

dunnage_status dn_pass_fuse(dn_ir *ir)
{
    DN_TRY(dn_pass_widen(ir));
    return dn_absorb(ir, (dn_absorb_rule){DN_NODE_COMPUTE, .apply = fuse});
}
