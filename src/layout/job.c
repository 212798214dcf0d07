#include "layout/job.h"

#include "layout/normalise.h"

#define TRAITS(number, NAME, name, inputs, form, in_place)                                         \
    [number] = {name, inputs, DN_FORM_##form, in_place},

const dn_job_traits dn_job_kinds[DN_JOB_KIND_COUNT] = {DN_JOB_KINDS(TRAITS)};

dn_span dn_job_span(const dn_job *job, int operand)
{
    dn_span span = dn_view_span(&job->operands[operand]);
    if (!dn_job_is_indexed(job))
        return span;

    const dn_indexing *indexing = &job->move.indexing;
    if (operand == indexing->operand && indexing->count > 0)
        dn_span_extend(&span, indexing->count, indexing->spacing);
    if (operand == (indexing->scatter ? DN_DESTINATION : job->move.source)) {
        for (int k = 0; k < indexing->count; k++)
            dn_span_extend(&span, indexing->extents[k], indexing->strides[k]);
    }
    return span;
}

dn_range dn_job_range(const dn_job *job, int operand)
{
    const dn_view *view = &job->operands[operand];
    if (dn_view_count(view) == 0)
        return (dn_range){0};
    return dn_span_bytes(dn_job_span(job, operand), view->dtype);
}

bool dn_job_stays_within(const dn_job *job, int operand, uint64_t size)
{
    return dn_view_count(&job->operands[operand]) == 0 ||
           (dn_job_span(job, operand).first >= 0 && dn_job_range(job, operand).end <= size);
}

bool dn_job_can_fault(const dn_job *job)
{
    return dn_job_is_indexed(job) && job->move.indexing.mode == DUNNAGE_INDEX_CHECK;
}

int64_t dn_job_part_results(const dn_job *job)
{
    const dn_parting *parts = &job->parts;
    const int64_t extent = job->operands[dn_job_parted(job)].shape[parts->axis];
    if (dn_job_keeps_shape(job))
        return extent;
    const int64_t each = job->kind == DN_JOB_TOTALS ? 1 : parts->keep;
    return extent / parts->length * each + DN_MIN(extent % parts->length, each);
}

bool dn_job_allows_in_place(const dn_job *job, int operand)
{
    if (job->kind != DN_JOB_MOVE)
        return operand >= dn_job_first_argument(job) || dn_job_kinds[job->kind].in_place;
    if (dn_job_is_indexed(job))
        return !job->move.indexing.scatter && operand != job->move.source &&
               operand != job->move.indexing.operand;
    return operand != job->move.source || !dn_move_has_maps(job);
}

bool dn_job_weight_zeros_vary(const dn_job *job, int axis)
{
    const dn_step *step = dn_job_zero_points(job);
    return step && step->b.operand != DN_NO_OPERAND &&
           job->operands[step->b.operand].shape[axis] > 1 &&
           job->operands[step->b.operand].strides[axis] != 0;
}

/* The steps that only a product of integers takes: those of its int32 sums, which a cast or a scale
 * makes floats of, and the way back to bytes. */
static bool follows_integer_sums(const dn_step *step)
{
    if (step->op == DN_STEP_QUANTIZE)
        return step->dtype == DUNNAGE_INT8 || step->dtype == DUNNAGE_UINT8;
    if (step->op == DN_STEP_DEQUANTIZE)
        return step->b.operand == DN_NO_OPERAND && step->b.bits == 0;
    return step->dtype == DUNNAGE_INT32 &&
           (step->op == DN_STEP_ZERO_POINTS || step->op == DN_STEP_ADD);
}

bool dn_compute_accepts_step(const dn_job *job, const dn_step *step)
{
    if (dn_job_kinds[job->kind].form == DN_FORM_TURNS)
        return false;
    /* Attention's kernels only round to the destination's type. */
    if (dn_job_kinds[job->kind].form == DN_FORM_HEADS)
        return step->op == DN_STEP_CAST && dn_dtype_is_compute_float(step->dtype) &&
               (job->step_count == 0 || step == job->steps);
    const bool integers = dn_job_sums_integers(job);
    if (integers && follows_integer_sums(step))
        return true;
    const bool gives_indices = job->kind == DN_JOB_POOL && job->pool.indices;
    return dn_steps[step->op].fuses && !gives_indices &&
           dn_job_kinds[job->kind].form != DN_FORM_PARTS &&
           (integers || job->kind == DN_JOB_UNPACK ||
            dn_dtype_is_compute_float(job->operands[DN_INPUT].dtype)) &&
           dn_dtype_is_compute_float(step->dtype) &&
           (step->a.operand == DN_NO_OPERAND || dn_dtype_is_compute_float(step->a.dtype));
}

void dn_job_assign(dn_job *to, const dn_job *from)
{
    _Static_assert(offsetof(dn_job, move) + sizeof(dn_move) == sizeof(dn_job),
                   "a move must cover the other kinds");
    to->kind = from->kind;
    to->operand_count = from->operand_count;
    to->step_count = from->step_count;
    for (int i = 0; i < from->operand_count; i++)
        to->operands[i] = from->operands[i];
    for (int i = 0; i < from->step_count; i++)
        to->steps[i] = from->steps[i];
    to->move = from->move;
}

void dn_job_copy(dn_job *job, const dn_view *destination, const dn_view *source)
{
    job->kind = DN_JOB_MOVE;
    job->operand_count = 2;
    job->step_count = 0;
    job->operands[DN_DESTINATION] = *destination;
    job->operands[1] = *source;
    job->move = (dn_move){.source = 1};
}
