#include "graph/finite.h"

#include "graph/crossing.h"
#include "layout/element.h"
#include "runtime/memory/tensor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The worst that a tensor holds. A mask is written with infinities or with its type's limits. */
typedef enum severity { ORDINARY, AT_LIMIT, INFINITE, NOT_A_NUMBER } severity;

static double limit_of(dunnage_dtype dtype)
{
    return dn_element_to_double(dn_element_cast(0x7f800000, DUNNAGE_FLOAT32, dtype, false) - 1,
                                dtype);
}

static severity classify(double number, double limit)
{
    if (isnan(number))
        return NOT_A_NUMBER;
    return isinf(number) ? INFINITE : fabs(number) >= limit ? AT_LIMIT : ORDINARY;
}

static bool is_checked(dunnage_dtype dtype)
{
    return dn_dtype_is_compute_float(dtype) || dtype == DUNNAGE_FLOAT64;
}

static dunnage_status search(dunnage_queue *queue, const dunnage_tensor *tensor, severity *worst)
{
    const dunnage_dtype dtype = tensor->view.dtype;
    const size_t count = (size_t)dn_view_count(&tensor->view), size = dn_dtype_bytes(dtype, 1);
    uint8_t *elements = malloc(count * size);
    if (!elements)
        return DN_FAIL_MEMORY();
    const dunnage_status status = dunnage_tensor_read(queue, tensor, elements, count * size);
    const double limit = limit_of(dtype);
    for (size_t i = 0; !status && i < count; i++) {
        uint64_t bits = 0;
        memcpy(&bits, elements + i * size, size);
        const severity found = classify(dn_element_to_double(bits, dtype), limit);
        *worst = DN_MAX(*worst, found);
    }
    free(elements);
    return status;
}

/* Raises `*worst` to what the operand holds. Where indices choose, any element may be the one. */
static dunnage_status inspect(const dn_emitter *emitter, const dn_term *term, int operand,
                              severity *worst)
{
    dn_view view = term->job.operands[operand];
    if (!is_checked(view.dtype) || dn_view_count(&view) == 0)
        return DUNNAGE_OK;
    if (dn_job_is_indexed(&term->job) && operand == term->job.move.source) {
        const dn_span span = dn_job_span(&term->job, operand);
        view = (dn_view){view.dtype, 1, span.first, {span.last + 1 - span.first}, {1}};
    }
    dunnage_tensor *tensor;
    DN_TRY(dn_tensor_wrap(dn_emit_resolve(emitter, term->values[operand], &view), &view, &tensor));
    const dunnage_status status = search(emitter->queue, tensor, worst);
    dunnage_tensor_release(tensor);
    return status;
}

/* Whether the job was handed a mask's number, and is of a kind that passes those on. */
static dunnage_status find_mask(const dn_emitter *emitter, const dn_term *term, bool *masked)
{
    const dn_job *job = &term->job;
    severity worst = ORDINARY;
    for (const dn_step *step = job->steps; step < job->steps + job->step_count; step++) {
        if (step->a.operand != DN_NO_OPERAND || !is_checked(step->a.dtype))
            continue;
        const double number = dn_element_to_double(step->a.bits, step->a.dtype);
        const severity found = classify(number, limit_of(step->a.dtype));
        worst = DN_MAX(worst, found);
    }
    const bool passes =
        job->kind == DN_JOB_MOVE || job->kind == DN_JOB_POOL || job->kind == DN_JOB_REDUCE;
    for (int i = 1; passes && !worst && i < job->operand_count; i++)
        DN_TRY(inspect(emitter, term, i, &worst));
    *masked = passes && worst;
    return DUNNAGE_OK;
}

/* Leaves `*worst` alone unless the term has made something that is not finite. A scatter's view is
 * not what it writes, and attention in parts keeps -infinity for a part that has no keys. */
static dunnage_status check_term(const dn_emitter *emitter, const dn_term *term, severity *worst)
{
    const dn_job *job = &term->job;
    if (dn_job_is_scatter(job) || (job->kind == DN_JOB_ATTENTION && job->attention.parts > 1))
        return DUNNAGE_OK;
    severity found = ORDINARY;
    bool masked = false;
    DN_TRY(inspect(emitter, term, DN_DESTINATION, &found));
    if (found == INFINITE)
        DN_TRY(find_mask(emitter, term, &masked));
    if (found >= INFINITE && !masked)
        *worst = found;
    return DUNNAGE_OK;
}

static dunnage_status emit_all(dn_emitter *emitter)
{
    const dn_ir *ir = emitter->ir;
    severity worst = ORDINARY;
    dn_term term;
    size_t n = ir->load_count;
    for (; !worst && n < ir->nodes.count; n++) {
        const dn_node *node = &ir->nodes.items[n];
        DN_TRY(dn_emit(emitter, n, n + 1));
        /* The load is not checked, so a budget that repeats it must not change the verdict. */
        const bool computes =
            !dn_node_is_opaque(node) && !dn_node_is_crossing(ir, node) && !node->reloads;
        for (size_t t = 0; computes && !worst && t < node->term_count; t++) {
            dn_term_load(&node->terms[t], &term);
            DN_TRY(check_term(emitter, &term, &worst));
        }
    }
    if (!worst)
        return DUNNAGE_OK;

    /* The rest still runs, so that no state is left half updated. */
    DN_TRY(dn_emit(emitter, n, ir->nodes.count));
    const uint32_t label = ir->nodes.items[n - 1].label;
    return DN_FAIL(DUNNAGE_OUT_OF_RANGE, "'%s' (kernel %zu, a %s) is the first to give %s in %s",
                   dn_ir_label(ir, label), n - 1 - ir->load_count, dn_job_kinds[term.job.kind].name,
                   worst == INFINITE ? "infinity" : "NaN",
                   dunnage_dtype_name(term.job.operands[DN_DESTINATION].dtype));
}

dunnage_status dn_emit_checked(dn_emitter *emitter)
{
    return dn_within("check_finite", emit_all(emitter));
}
