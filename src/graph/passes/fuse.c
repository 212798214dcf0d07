/* An elementwise move that is all that reads a computed result joins that job's steps. */
#include "graph/passes/absorb.h"

#include "graph/rewrite/compose.h"

static dunnage_status fuse(const dn_meeting *meeting, dn_terms *replacement)
{
    dn_term reader = *meeting->reader, producer, fused;
    if (!meeting->alone || meeting->readers != 1 || meeting->folded ||
        !dn_term_lead_with(&reader, meeting->operand))
        return DUNNAGE_OK;

    dn_term_load(meeting->producer->terms, &producer);
    if (dn_view_count(&producer.job.operands[DN_DESTINATION]) !=
            dn_view_count(&reader.job.operands[DN_DESTINATION]) ||
        !dn_compose_push(&producer, &reader, &fused))
        return DUNNAGE_OK;
    return DN_ARRAY_PUSH(replacement, fused);
}

dunnage_status dn_pass_fuse(dn_ir *ir)
{
    return dn_absorb(ir, DN_NODE_COMPUTE, fuse);
}
