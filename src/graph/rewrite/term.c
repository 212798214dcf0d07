#include "graph/rewrite/term.h"

#include "layout/strides.h"

uint32_t dn_job_mapped_axes(const dn_job *job)
{
    uint32_t axes = 0;
    for (int axis = 0; job->kind == DN_JOB_MOVE && axis < job->operands[0].rank; axis++)
        axes |= (uint32_t)(job->move.maps[axis].mode != DN_MAP_NONE) << axis;
    return axes;
}

bool dn_job_is_elementwise(const dn_job *job)
{
    return job->kind == DN_JOB_MOVE && !dn_job_is_indexed(job) && !dn_job_mapped_axes(job);
}

bool dn_job_is_copy(const dn_job *job)
{
    return dn_job_is_elementwise(job) && job->move.source != DN_NO_OPERAND && job->step_count == 0;
}

int dn_job_argument_uses(const dn_job *job, int operand)
{
    int uses = 0;
    for (int s = 0; s < job->step_count; s++)
        uses += (job->steps[s].a.operand == operand) + (job->steps[s].b.operand == operand);
    return uses;
}

static bool append_axis(dn_view *view, int64_t extent, int64_t stride)
{
    if (view->rank == DN_MAX_RANK)
        return false;
    view->shape[view->rank] = extent;
    view->strides[view->rank++] = stride;
    return true;
}

static bool find_reach(const dn_job *job, int operand, dn_view *reach)
{
    const dn_indexing *indexing = &job->move.indexing;
    *reach = job->operands[operand];
    if (dn_job_holds_indices(job, operand))
        return append_axis(reach, indexing->count, indexing->spacing);
    for (int k = 0; dn_job_follows_indices(job, operand) && k < indexing->count; k++) {
        if (!append_axis(reach, indexing->extents[k], indexing->strides[k]))
            return false;
    }
    return true;
}

void dn_job_set_reach(dn_job *job, int operand, const dn_view *reach)
{
    dn_indexing *indexing = &job->move.indexing;
    const int rank = job->operands[operand].rank;
    if (dn_job_holds_indices(job, operand))
        indexing->spacing = reach->strides[rank];
    for (int k = 0; dn_job_follows_indices(job, operand) && k < indexing->count; k++)
        indexing->strides[k] = reach->strides[rank + k];
    job->operands[operand] = *reach;
    job->operands[operand].rank = rank;
}

bool dn_move_add_axis(dn_job *job)
{
    const int axis = job->operands[DN_DESTINATION].rank;
    if (axis == DN_MAX_RANK)
        return false;
    for (int i = 0; i < job->operand_count; i++)
        append_axis(&job->operands[i], 1, 0);
    job->move.maps[axis] = (dn_axis_map){0};
    return true;
}

/* The order of a move's axes means nothing, except of those along which a scatter's updates may
 * meet. So the inner part goes last, and no axis is renumbered. */
static bool split_axis(dn_job *job, int axis, int64_t inner)
{
    const int rank = job->operands[DN_DESTINATION].rank;
    if (job->kind != DN_JOB_MOVE ||
        (dn_job_is_scatter(job) && job->operands[DN_DESTINATION].strides[axis] == 0) ||
        job->move.maps[axis].mode != DN_MAP_NONE || rank == DN_MAX_RANK)
        return false;
    for (int i = 0; i < job->operand_count; i++)
        dn_view_split_axis(&job->operands[i], axis, inner);
    job->move.maps[rank] = (dn_axis_map){0};
    return true;
}

bool dn_job_locate(dn_job *job, int operand, const dn_frame *frame, dn_view *reach,
                   dn_location *location)
{
    const dn_view *view = &job->operands[operand];
    for (int axis = 0; axis < view->rank; axis++) {
        int64_t inner;
        while ((inner = dn_frame_factor(frame, view->shape[axis], view->strides[axis])) > 1) {
            if (!split_axis(job, axis, inner))
                return false;
        }
    }
    return find_reach(job, operand, reach) && dn_locate(frame, reach, location);
}

int dn_term_add(dn_term *term, uint32_t value, const dn_view *view)
{
    if (term->job.operand_count == DN_MAX_OPERANDS)
        return DN_NO_OPERAND;
    term->values[term->job.operand_count] = value;
    term->job.operands[term->job.operand_count] = *view;
    return term->job.operand_count++;
}

bool dn_term_add_step(dn_term *term, dn_step step, const dn_term *from, const dn_view *views)
{
    int *const arguments[] = {&step.a.operand, &step.b.operand};
    const int needed = (step.a.operand != DN_NO_OPERAND) + (step.b.operand != DN_NO_OPERAND);
    if (term->job.step_count == DN_MAX_STEPS || term->job.operand_count + needed > DN_MAX_OPERANDS)
        return false;
    for (size_t i = 0; i < DN_COUNT_OF(arguments); i++) {
        const int operand = *arguments[i];
        if (operand != DN_NO_OPERAND)
            *arguments[i] = dn_term_add(term, from->values[operand], &views[operand]);
    }
    term->job.steps[term->job.step_count++] = step;
    return true;
}

static void prune_borders(dn_job *job)
{
    const uint32_t mapped = dn_job_mapped_axes(job);
    int count = 0;
    for (int s = 0; s < job->step_count; s++) {
        job->steps[s].axes &= mapped;
        if (job->steps[s].op != DN_STEP_BORDER || job->steps[s].axes)
            job->steps[count++] = job->steps[s];
    }
    job->step_count = count;
}

void dn_term_prune(dn_term *term)
{
    dn_job *job = &term->job;
    const bool move = job->kind == DN_JOB_MOVE;
    prune_borders(job);

    int numbers[DN_MAX_OPERANDS] = {0}, count = 1;
    for (int i = 1; i < job->operand_count; i++) {
        const bool fixed = move ? i == job->move.source || dn_job_holds_indices(job, i)
                                : i < dn_job_first_argument(job);
        if (!fixed && !dn_job_argument_uses(job, i))
            continue;
        job->operands[count] = job->operands[i];
        term->values[count] = term->values[i];
        numbers[i] = count++;
    }
    job->operand_count = count;
    for (int s = 0; s < job->step_count; s++) {
        job->steps[s].a.operand = numbers[job->steps[s].a.operand];
        job->steps[s].b.operand = numbers[job->steps[s].b.operand];
    }
    if (move) {
        job->move.source = numbers[job->move.source];
        job->move.indexing.operand = numbers[job->move.indexing.operand];
    }
}

bool dn_term_lead_with(dn_term *term, int operand)
{
    dn_job *job = &term->job;
    if (job->kind != DN_JOB_MOVE || job->move.source == DN_NO_OPERAND)
        return false;
    const int source = job->move.source, uses = dn_job_argument_uses(job, operand);
    if (operand == source)
        return uses == 0;

    dn_step *step = &job->steps[0];
    if (uses != 1 || !dn_job_is_elementwise(job) || step->a.operand != operand ||
        !dn_step_can_swap(step->op) || job->operands[source].dtype != job->operands[operand].dtype)
        return false;
    step->a.operand = source;
    /* Kernels have their fastest paths for steps that are not swapped. */
    step->swapped = !step->swapped && !dn_steps[step->op].commutes;
    job->move.source = operand;
    return true;
}

bool dn_term_restride(dn_term *term, int operand, const dn_view *from, uint32_t value,
                      const dn_view *to)
{
    dn_frame frame;
    dn_location location;
    dn_view reach;
    if (dn_job_kinds[term->job.kind].form == DN_FORM_TURNS ||
        !dn_frame_create(from, 1, to, 0, &frame) ||
        !dn_job_locate(&term->job, operand, &frame, &reach, &location))
        return false;
    reach = dn_location_follow(&location, &reach, to);
    dn_job_set_reach(&term->job, operand, &reach);
    term->values[operand] = value;
    return true;
}
