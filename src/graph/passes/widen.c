/* A formula on float16 or bfloat16 casts its operands to float32, so that it rounds only once.
 * Moves convert as they read, so they read the narrow tensor, and the wide one is never stored. */
#include "graph/passes/absorb.h"

#include "graph/rewrite/compose.h"
#include "layout/strides.h"

static bool only_widens(const dn_job *job)
{
    return dn_job_is_elementwise(job) && job->move.source != DN_NO_OPERAND &&
           dn_dtype_is_half_float(job->operands[job->move.source].dtype) && job->step_count == 1 &&
           job->steps[0].op == DN_STEP_CAST && job->steps[0].dtype == DUNNAGE_FLOAT32;
}

static bool narrow_argument(const dn_term *cast, dn_term *reader, int operand)
{
    const dn_view *narrow = &cast->job.operands[cast->job.move.source];
    for (int s = 0; s < reader->job.step_count; s++) {
        dn_step *step = &reader->job.steps[s];
        if (step->a.operand != operand || !dn_step_can_swap(step->op))
            continue;
        step->a.dtype = narrow->dtype;
        return dn_term_restride(reader, operand, &cast->job.operands[DN_DESTINATION],
                                cast->values[cast->job.move.source], narrow);
    }
    return false;
}

/* Only a move's source can take in the work that makes it. So a cast gives that place to a first
 * argument, unless that is broadcast. */
static bool yield_source(dn_term *reader)
{
    const dn_job *job = &reader->job;
    const int other = job->step_count ? job->steps[0].a.operand : DN_NO_OPERAND;
    return other != DN_NO_OPERAND && !dn_view_repeated_axes(&job->operands[other]) &&
           dn_term_lead_with(reader, other);
}

static dunnage_status read_narrow(const dn_edge *edge, dn_terms *replacement)
{
    const dn_job *job = &edge->reader->job;
    const bool leads = edge->operand == job->move.source;
    if (edge->producer->term_count != 1 || edge->costly || edge->folded ||
        edge->value->kind == DN_VALUE_OUTPUT || job->kind != DN_JOB_MOVE ||
        dn_job_argument_uses(job, edge->operand) != (leads ? 0 : 1))
        return DUNNAGE_OK;

    dn_term cast;
    dn_term_load(edge->producer->terms, &cast);
    if (!only_widens(&cast.job))
        return DUNNAGE_OK;
    dn_term reader = *edge->reader;
    const bool narrowed = leads && !yield_source(&reader)
                              ? dn_compose_pull(&cast, edge->reader, &reader)
                              : narrow_argument(&cast, &reader, edge->operand);
    return narrowed ? DN_ARRAY_PUSH(replacement, reader) : DUNNAGE_OK;
}

dunnage_status dn_pass_widen(dn_ir *ir)
{
    for (size_t v = 0; v < ir->values.count; v++) {
        if (ir->values.items[v].widest == 16)
            return dn_absorb(ir, (dn_absorb_rule){DN_NODE_MOVE, .apply = read_narrow});
    }
    return DUNNAGE_OK;
}
