/* A number in a step costs no operand, no memory and no load. That covers one element of a given
 * constant, however it is broadcast, and a filled tensor of any size. */
#include "graph/passes/passes.h"

#include "graph/usage.h"
#include "layout/element.h"

#include <stdlib.h>
#include <string.h>

typedef struct filling {
    bool known;
    dn_argument number;
} filling;

static uint64_t element_at(const uint8_t *data, const dn_view *view)
{
    const int bits = dunnage_dtype_bits(view->dtype);
    if (bits == 4)
        return data[view->offset / 2] >> (view->offset % 2 * 4) & 15u;
    uint64_t element = 0;
    memcpy(&element, data + view->offset * (bits / 8), (size_t)bits / 8);
    return element;
}

static filling find_number(const dn_ir *ir, const filling *fillings, const dn_term *term,
                           int operand)
{
    const dn_view *view = &term->job.operands[operand];
    const dn_value *value = &ir->values.items[term->values[operand]];
    if (operand == DN_NO_OPERAND || dn_view_count(view) == 0)
        return (filling){0};
    if (value->kind != DN_VALUE_GIVEN) {
        const filling *filled = &fillings[term->values[operand]];
        return filled->number.dtype == view->dtype ? *filled : (filling){0};
    }
    const dn_span span = dn_view_span(view);
    if (span.first != span.last || !value->data)
        return (filling){0};
    return (filling){true, {DN_NO_OPERAND, view->dtype, element_at(value->data, view)}};
}

static void start_with_number(dn_job *job, dn_argument number)
{
    dn_job_insert_step(job, 0, (dn_step){.op = DN_STEP_SET, .dtype = number.dtype, .a = number});
    job->move.source = DN_NO_OPERAND;
}

static bool inline_numbers(const dn_ir *ir, const filling *fillings, dn_term *term)
{
    dn_job *job = &term->job;
    bool changed = false;
    if (dn_job_is_elementwise(job)) {
        const filling source = find_number(ir, fillings, term, job->move.source);
        const int other = job->step_count ? job->steps[0].a.operand : DN_NO_OPERAND;
        if (source.known && other != DN_NO_OPERAND && dn_term_lead_with(term, other)) {
            changed = true;
        } else if (source.known && job->step_count < DN_MAX_STEPS) {
            start_with_number(job, source.number);
            changed = true;
        }
    }
    for (int s = 0; s < job->step_count; s++) {
        dn_argument *const arguments[] = {&job->steps[s].a, &job->steps[s].b};
        for (size_t i = 0; i < DN_COUNT_OF(arguments); i++) {
            const filling found = find_number(ir, fillings, term, arguments[i]->operand);
            if (found.known)
                *arguments[i] = found.number;
            changed |= found.known;
        }
    }
    dn_term_prune(term);
    return changed;
}

/* What a move writes everywhere, if that is a number, perhaps cast. */
static filling evaluate(const dn_job *job)
{
    if (job->kind != DN_JOB_MOVE || job->operand_count != 1)
        return (filling){0};
    dn_argument number = {DN_NO_OPERAND, job->steps[0].dtype, job->steps[0].a.bits};
    for (int s = 1; s < job->step_count; s++) {
        const dn_step *step = &job->steps[s];
        if (step->op != DN_STEP_CAST)
            return (filling){0};
        number.bits = dn_element_cast(number.bits, number.dtype, step->dtype, false);
        number.dtype = step->dtype;
    }
    return (filling){true, number};
}

static dunnage_status visit(dn_ir *ir, dn_node *node, const dn_usage *usages, filling *fillings)
{
    for (size_t t = 0; t < node->term_count && !dn_node_is_opaque(node); t++) {
        dn_term term;
        dn_term_load(&node->terms[t], &term);
        if (inline_numbers(ir, fillings, &term) && dn_ir_can_run(ir, &term.job))
            DN_TRY(dn_term_store(&term, &node->terms[t]));

        const uint32_t result = dn_node_result(node);
        if (node->term_count == 1 && usages[result].writers == 1 &&
            ir->values.items[result].constant)
            fillings[result] = evaluate(&term.job);
    }
    return DUNNAGE_OK;
}

dunnage_status dn_pass_scalars(dn_ir *ir)
{
    dn_usage *usages = dn_usage_find(ir);
    filling *fillings = DN_TABLE(filling, ir->values.count);
    dunnage_status status = usages && fillings ? DUNNAGE_OK : DN_FAIL_MEMORY();
    for (size_t n = 0; !status && n < ir->nodes.count; n++)
        status = visit(ir, &ir->nodes.items[n], usages, fillings);
    free(usages);
    free(fillings);
    return status;
}
