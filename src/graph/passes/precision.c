/* Gives a graph its precision. Views count in elements, so a value can change its type under them,
 * and a job then needs at most a cast at each end. A factor whose value keeps its type is read from
 * a twin: a converted copy, which for a constant is made at load. */
#include "graph/passes/precision.h"

#include "layout/element.h"

#include <stdlib.h>
#include <string.h>

static dunnage_status change_value(dn_ir *ir, dn_value *value)
{
    dn_view view;
    dn_expand_view(value->view, &view);
    view.dtype = ir->options.precision;
    DN_TRY(dn_compact_view(&view, &ir->memory, &value->view));
    value->widest = dunnage_dtype_bits(view.dtype);
    value->bits = dn_view_bits(&view);
    value->size = dn_dtype_bytes(view.dtype, dn_view_count(&view));
    return DUNNAGE_OK;
}

/* Appends a node that converts `from`, a dense view of `source`, to a new value. */
static dunnage_status add_twin(dn_ir *ir, uint32_t label, uint32_t source, const dn_view *from,
                               uint32_t *twin)
{
    dn_view to = *from;
    to.dtype = ir->options.precision;
    to.offset = 0;
    DN_TRY(dn_ir_add_value(ir, DN_VALUE_RESULT, label, &to, twin));
    dn_term term = {.values = {*twin, source}};
    dn_job_copy(&term.job, &to, from);
    term.job.steps[term.job.step_count++] = (dn_step){.op = DN_STEP_CAST, .dtype = to.dtype};
    return dn_ir_add_terms(ir, label, 1, &term);
}

/* All readers share the twin of a whole value. Of the caller's memory, and of a value that is read
 * as another type, only what the operand spans is converted. */
static dunnage_status read_twin(dn_ir *ir, dn_typing *typings, uint32_t label, dn_term *term,
                                int operand)
{
    const uint32_t source = term->values[operand];
    dn_view *view = &term->job.operands[operand], from = {0};
    if (!dn_value_persists(&ir->values.items[source]))
        dn_expand_view(ir->values.items[source].view, &from);
    if (from.dtype == view->dtype) {
        if (!typings[source].twin)
            DN_TRY(add_twin(ir, label, source, &from, &typings[source].twin));
        term->values[operand] = typings[source].twin;
    } else {
        const dn_span span = dn_job_span(&term->job, operand);
        from = (dn_view){view->dtype, 1, span.first, {span.last + 1 - span.first}, {1}};
        DN_TRY(add_twin(ir, label, source, &from, &term->values[operand]));
        view->offset -= span.first;
    }
    view->dtype = ir->options.precision;
    return DUNNAGE_OK;
}

/* The operands that kernels cannot read narrow beside float32, a bit for each. */
static unsigned find_unmixable(const dn_job *job)
{
    if (job->kind == DN_JOB_CONV)
        return 1U << DN_INPUT;
    if (job->kind == DN_JOB_ATTENTION)
        return job->operands[DN_KEYS].dtype == job->operands[DN_VALUES].dtype
                   ? 0
                   : 1U << DN_KEYS | 1U << DN_VALUES;
    unsigned operands = 0;
    for (const dn_step *step = job->steps; step < job->steps + job->step_count; step++) {
        if (step->op == DN_STEP_SET || step->op == DN_STEP_BORDER)
            operands |= 1U << step->a.operand;
    }
    return operands;
}

static void fit_argument(const dn_job *job, dn_argument *argument, bool widens)
{
    if (argument->operand != DN_NO_OPERAND) {
        argument->dtype = job->operands[argument->operand].dtype;
    } else if (widens && dn_dtype_is_half_float(argument->dtype)) {
        argument->bits = dn_element_cast(argument->bits, argument->dtype, DUNNAGE_FLOAT32, false);
        argument->dtype = DUNNAGE_FLOAT32;
    }
}

/* Appends the step, unless it is a cast that changes nothing. */
static void add_step(dn_job *job, dn_step step, dunnage_dtype *current)
{
    if (step.op != DN_STEP_CAST || step.dtype != *current)
        job->steps[job->step_count++] = step;
    *current = step.dtype;
}

/* `start` is the type that the first step expects. */
static void fit_move(dn_job *job, dunnage_dtype start)
{
    dn_step steps[DN_MAX_STEPS];
    const int count = job->step_count;
    memcpy(steps, job->steps, (size_t)count * sizeof *steps);
    job->step_count = 0;

    dunnage_dtype current = job->operands[job->move.source].dtype;
    if (count > 0 && job->move.source != DN_NO_OPERAND && steps[0].op != DN_STEP_CAST)
        add_step(job, (dn_step){.op = DN_STEP_CAST, .dtype = start}, &current);
    for (int s = 0; s < count; s++)
        add_step(job, steps[s], &current);
    add_step(job, (dn_step){.op = DN_STEP_CAST, .dtype = job->operands[DN_DESTINATION].dtype},
             &current);
}

/* A kernel's last step rounds. Without steps, it writes float32 or its input's type. */
static void fit_compute(dn_job *job)
{
    const dunnage_dtype stored = job->operands[DN_DESTINATION].dtype;
    const bool converts = dn_dtype_is_half_float(stored) &&
                          dn_dtype_is_compute_float(job->operands[DN_INPUT].dtype) &&
                          dn_job_kinds[job->kind].form != DN_FORM_HEADS &&
                          stored != job->operands[DN_INPUT].dtype;
    if (job->step_count > 0)
        job->steps[job->step_count - 1].dtype = stored;
    else if (converts)
        job->steps[job->step_count++] = (dn_step){.op = DN_STEP_CAST, .dtype = stored};
}

/* A move is fused or composed through its source, so the chain that it continues goes there. */
static void lead_with_chain(const dn_typing *typings, dn_term *term)
{
    const int other = term->job.step_count ? term->job.steps[0].a.operand : DN_NO_OPERAND;
    if (other != DN_NO_OPERAND && typings[term->values[other]].linked)
        dn_term_lead_with(term, other);
}

static dunnage_status fit_term(dn_ir *ir, dn_typing *typings, uint32_t label, dn_term *term)
{
    dn_job *job = &term->job;
    const bool widens = ir->options.precision == DUNNAGE_FLOAT32, moves = job->kind == DN_JOB_MOVE;
    lead_with_chain(typings, term);
    const dunnage_dtype start = job->operands[moves ? job->move.source : DN_INPUT].dtype;
    for (int i = 0; i < job->operand_count; i++) {
        if (typings[term->values[i]].changes)
            job->operands[i].dtype = ir->options.precision;
    }

    const unsigned twins = widens ? find_unmixable(job) : dn_precision_factors(ir, typings, term);
    for (int i = 1; i < job->operand_count; i++) {
        if ((twins >> i & 1) && dn_precision_replaces(ir, job->operands[i].dtype) &&
            dn_view_count(&job->operands[i]) > 0)
            DN_TRY(read_twin(ir, typings, label, term, i));
    }
    for (dn_step *step = job->steps; step < job->steps + job->step_count; step++) {
        fit_argument(job, &step->a, widens);
        fit_argument(job, &step->b, widens);
        if (widens && dn_dtype_is_half_float(step->dtype))
            step->dtype = DUNNAGE_FLOAT32;
    }
    if (moves)
        fit_move(job, widens && dn_dtype_is_half_float(start) ? DUNNAGE_FLOAT32 : start);
    else
        fit_compute(job);
    return dn_backend_check(ir->device->backend, job);
}

static dunnage_status fit_node(dn_ir *ir, dn_typing *typings, dn_node *node)
{
    for (size_t t = 0; t < node->term_count && !dn_node_is_opaque(node); t++) {
        dn_term term;
        dn_term_load(&node->terms[t], &term);
        if (dn_precision_spares(&term.job))
            continue;
        DN_TRY(fit_term(ir, typings, node->label, &term));
        DN_TRY(dn_term_store(&term, &node->terms[t]));
    }
    return DUNNAGE_OK;
}

/* Lists the nodes anew, each after the twins that it needs. */
static dunnage_status fit_nodes(dn_ir *ir, dn_typing *typings)
{
    const size_t count = ir->nodes.count, first = ir->load_count;
    for (size_t n = 0; n < count; n++) {
        dn_node node = ir->nodes.items[n];
        ir->nodes.items[n] = (dn_node){0};
        const dunnage_status status = n < first ? DUNNAGE_OK : fit_node(ir, typings, &node);
        if (status) {
            dn_node_remove(&node);
            return status;
        }
        DN_TRY(dn_ir_add_node(ir, &node));
        for (dn_use_cursor use = {0}; dn_node_next(&node, &use);) {
            if (use.writes)
                typings[use.value].twin = 0;
        }
    }
    dn_ir_compact(ir);
    return dn_pass_constants(ir);
}

dunnage_status dn_pass_precision(dn_ir *ir)
{
    if (!ir->options.precision)
        return DUNNAGE_OK;
    dn_typing *typings = DN_TABLE(dn_typing, ir->values.count);
    if (!typings)
        return DN_FAIL_MEMORY();
    dn_precision_choose(ir, typings);

    dunnage_status status = DUNNAGE_OK;
    for (size_t v = 0; !status && v < ir->values.count; v++) {
        if (typings[v].changes)
            status = change_value(ir, &ir->values.items[v]);
    }
    if (!status)
        status = fit_nodes(ir, typings);
    free(typings);
    return status;
}
