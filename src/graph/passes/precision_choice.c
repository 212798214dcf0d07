/* Which values take a graph's precision. float32 takes every result that it can. A narrow one
 * starts at the products, and spreads to what follows from them. So what follows only from inputs
 * and constants, as shapes, positions and most masks do, is never rounded. Nor is what follows only
 * from statistics. */
#include "graph/passes/precision.h"

#include "layout/element.h"

#include <math.h>
#include <string.h>

/* A product no deeper than this works on coordinates: positions by frequencies, or an affine map.
 */
enum { COORDINATE_DEPTH = 4 };

/* A constant of this many elements that is gathered from is a table of embeddings. */
enum { LEAST_TABLE = 1 << 16 };

bool dn_precision_spares(const dn_job *job)
{
    if (job->step_count + 2 > DN_MAX_STEPS) /* There is no room for a cast at each end. */
        return true;
    if (job->kind == DN_JOB_MOVE)
        return dn_job_is_scatter(job) && job->move.indexing.reduction;
    const bool sorts = job->kind == DN_JOB_SORT || job->kind == DN_JOB_MERGE;
    const dn_job_form form = dn_job_kinds[job->kind].form;
    return dn_job_sums_integers(job) || form == DN_FORM_TURNS || (form == DN_FORM_PARTS && !sorts);
}

static bool reads_table(const dn_ir *ir, const dn_term *term)
{
    const dn_job *job = &term->job;
    if (!dn_job_is_indexed(job) || dn_job_is_scatter(job) || job->move.source == DN_NO_OPERAND)
        return false;
    const dn_value *table = &ir->values.items[term->values[job->move.source]];
    return table->constant && table->size >= LEAST_TABLE * sizeof(float);
}

/* Keys and values have one type, and a cache is not copied. */
static bool reads_cache(const dn_ir *ir, const dn_term *term)
{
    return term->job.kind == DN_JOB_ATTENTION &&
           (term->job.attention.paged ||
            dn_value_persists(&ir->values.items[term->values[DN_KEYS]]) ||
            dn_value_persists(&ir->values.items[term->values[DN_VALUES]]));
}

static bool multiplies(const dn_job *job)
{
    const dn_view *input = &job->operands[DN_INPUT];
    return job->kind == DN_JOB_CONV || job->kind == DN_JOB_ATTENTION ||
           (job->kind == DN_JOB_MATMUL && input->shape[input->rank - 1] > COORDINATE_DEPTH);
}

unsigned dn_precision_factors(const dn_ir *ir, const dn_typing *typings, const dn_term *term)
{
    const dn_job *job = &term->job;
    if (dn_precision_spares(job))
        return 0;
    if (reads_table(ir, term))
        return typings[term->values[DN_DESTINATION]].exact ? 0 : 1U << job->move.source;
    if (!multiplies(job))
        return 0;
    if (job->kind != DN_JOB_ATTENTION)
        return 1U << DN_INPUT | 1U << DN_WEIGHTS;
    return 1U << DN_QUERIES | (reads_cache(ir, term) ? 0 : 1U << DN_KEYS | 1U << DN_VALUES);
}

/* Whether a rounding before the step could change its result by far more than that rounding. */
static bool magnifies(const dn_step *step)
{
    return step->op == DN_STEP_SIN || step->op == DN_STEP_COS || step->op == DN_STEP_MOD ||
           step->op == DN_STEP_FMOD ||
           (step->op == DN_STEP_CAST && dn_dtype_is_integer(step->dtype));
}

/* Scores are exact because a mask may have been added to them. */
static unsigned exact_operands(const dn_typing *typings, const dn_term *term)
{
    const dn_job *job = &term->job;
    if (job->kind == DN_JOB_SOFTMAX || job->kind == DN_JOB_EXPONENTIALS)
        return 1U << DN_INPUT;
    if (job->kind == DN_JOB_SUPPRESSION)
        return 1U << DN_BOXES;
    if (job->kind == DN_JOB_ATTENTION)
        return 1U << job->attention.mask;
    if (job->kind != DN_JOB_MOVE) /* A product's scales, and its sums so far. */
        return job->kind == DN_JOB_MATMUL ? ~0U << DN_WEIGHT_SCALE : 0;

    unsigned exact = typings[term->values[DN_DESTINATION]].exact ? ~0U : 0;
    for (const dn_step *step = job->steps; step < job->steps + job->step_count; step++) {
        if (magnifies(step))
            return ~0U;
        const bool converts = dn_step_can_swap(step->op) || step->op == DN_STEP_MULTIPLY_ADD;
        exact |= converts ? 0 : 1U << step->a.operand;
    }
    return exact;
}

static void note_needs(const dn_ir *ir, const dn_term *term, dn_typing *typings)
{
    const dn_job *job = &term->job;
    const unsigned exact = exact_operands(typings, term);
    const unsigned cached = reads_cache(ir, term) ? 1U << DN_KEYS | 1U << DN_VALUES : 0;
    for (int i = 0; i < job->operand_count; i++) {
        const dn_value *value = &ir->values.items[term->values[i]];
        dn_typing *typing = &typings[term->values[i]];
        dn_view view = {0};
        if (value->view)
            dn_expand_view(value->view, &view);
        typing->fixed |=
            dn_precision_spares(job) || (cached >> i & 1) || view.dtype != job->operands[i].dtype;
        typing->exact |= i != DN_DESTINATION && (exact >> i & 1) &&
                         dn_dtype_is_compute_float(job->operands[i].dtype);
    }
}

static void find_needs(const dn_ir *ir, dn_typing *typings)
{
    for (size_t n = ir->nodes.count; n-- > ir->load_count;) {
        const dn_node *node = &ir->nodes.items[n];
        for (dn_use_cursor use = {0}; dn_node_next(node, &use);) {
            dn_typing *typing = &typings[use.value];
            typing->fixed |= dn_node_is_opaque(node);
            typing->readers += !use.writes;
            if (use.writes && typing->writers++ == 0)
                typing->last_write = (uint32_t)n;
        }
        for (size_t t = 0; t < node->term_count && !dn_node_is_opaque(node); t++) {
            dn_term term;
            dn_term_load(&node->terms[t], &term);
            note_needs(ir, &term, typings);
        }
    }
}

static bool overflows(const dn_ir *ir, uint64_t bits)
{
    const dunnage_dtype narrow = ir->options.precision;
    return isinf(
        dn_element_to_double(dn_element_cast(bits, DUNNAGE_FLOAT32, narrow, false), narrow));
}

static bool is_huge(const dn_ir *ir, uint32_t v, dn_typing *typing)
{
    const dn_value *value = &ir->values.items[v];
    const uint64_t count = value->data && !typing->scanned ? value->size / sizeof(float) : 0;
    for (uint64_t i = 0; i < count && !typing->huge; i++) {
        uint32_t bits;
        memcpy(&bits, (const uint8_t *)value->data + i * sizeof bits, sizeof bits);
        typing->huge = overflows(ir, bits);
    }
    typing->scanned = true;
    return typing->huge;
}

/* Weights are not searched: a mask is small, or expanded from something small, or an argument. */
static bool passes_huge(const dn_ir *ir, const dn_term *term, dn_typing *typings)
{
    const dn_job *job = &term->job;
    bool huge = false;
    for (const dn_step *step = job->steps; step < job->steps + job->step_count; step++)
        huge |= step->a.operand == DN_NO_OPERAND && step->a.dtype == DUNNAGE_FLOAT32 &&
                overflows(ir, step->a.bits);
    for (int i = 1; i < job->operand_count; i++) {
        const uint32_t v = term->values[i];
        const bool weights = i == job->move.source && job->step_count == 0 &&
                             ir->values.items[v].size >= LEAST_TABLE * sizeof(float);
        if (job->operands[i].dtype == DUNNAGE_FLOAT32)
            huge |= weights ? typings[v].huge : is_huge(ir, v, &typings[v]);
    }
    return huge;
}

static bool gives_statistics(const dn_job *job)
{
    return dn_job_kinds[job->kind].form == DN_FORM_ROWS && !dn_job_keeps_shape(job);
}

/* Partial sums; and powers, which leave a narrow range long before their bases do. */
static bool may_overflow(const dn_term *term)
{
    const dn_job *job = &term->job;
    if (job->kind == DN_JOB_ATTENTION)
        return job->attention.parts > 1;
    if (job->kind != DN_JOB_MOVE || job->step_count == 0)
        return false;
    const dn_step *last = &job->steps[job->step_count - 1];
    return last->op == DN_STEP_EXP || last->op == DN_STEP_POW ||
           (last->op == DN_STEP_MULTIPLY &&
            term->values[last->a.operand] == term->values[job->move.source]);
}

/* Whether the job only moves, pads or pools what needs the range, as a local response norm does. */
static bool passes_range(const dn_term *term, const dn_typing *typings)
{
    const dn_job *job = &term->job;
    if (job->kind != DN_JOB_MOVE)
        return job->kind == DN_JOB_POOL && typings[term->values[DN_INPUT]].needs_range;
    bool passes = typings[term->values[job->move.source]].needs_range;
    for (int s = 0; s < job->step_count; s++)
        passes &= job->steps[s].op == DN_STEP_BORDER;
    return passes;
}

/* A chain of elementwise ops rounds once, at its end. It continues from the latest result that only
 * it reads, which is the one that the passes will keep out of memory. */
static void link_chain(const dn_term *term, dn_typing *typings)
{
    const dn_job *job = &term->job;
    dn_typing *latest = NULL;
    for (int i = 1; i < job->operand_count; i++) {
        dn_typing *typing = &typings[term->values[i]];
        if (typing->readers == 1 && typing->writers == 1 && typing->rounded &&
            (!latest || typing->last_write > latest->last_write))
            latest = typing;
    }
    if (latest)
        latest->linked = true;
}

static void spread(const dn_ir *ir, size_t n, const dn_term *term, dn_typing *typings)
{
    const dn_job *job = &term->job;
    dn_typing *result = &typings[term->values[DN_DESTINATION]];
    result->huge |= job->kind == DN_JOB_MOVE && passes_huge(ir, term, typings);
    if (n < ir->load_count || gives_statistics(job))
        return;
    result->needs_range |= may_overflow(term) || passes_range(term, typings);
    result->fixed |= result->needs_range;
    result->rounded |= dn_precision_factors(ir, typings, term) != 0;
    for (int i = 1; i < job->operand_count; i++)
        result->rounded |=
            typings[term->values[i]].rounded && dn_dtype_is_compute_float(job->operands[i].dtype);
    if (ir->nodes.items[n].term_count == 1 && dn_job_is_elementwise(job))
        link_chain(term, typings);
}

void dn_precision_choose(const dn_ir *ir, dn_typing *typings)
{
    const bool narrow = ir->options.precision != DUNNAGE_FLOAT32;
    find_needs(ir, typings);
    for (size_t n = 0; narrow && n < ir->nodes.count; n++) {
        const dn_node *node = &ir->nodes.items[n];
        for (size_t t = 0; t < node->term_count && !dn_node_is_opaque(node); t++) {
            dn_term term;
            dn_term_load(&node->terms[t], &term);
            spread(ir, n, &term, typings);
        }
    }
    for (size_t v = 0; v < ir->values.count; v++) {
        const dn_value *value = &ir->values.items[v];
        dn_typing *typing = &typings[v];
        if (value->kind != DN_VALUE_RESULT || value->constant || typing->fixed)
            continue;
        dn_view view;
        dn_expand_view(value->view, &view);
        typing->changes =
            dn_precision_replaces(ir, view.dtype) &&
            (!narrow || (typing->rounded && !typing->exact && !typing->huge && !typing->linked));
    }
}
