/* Finds which axes are one dimension, by trying: an axis of a job goes with the axis of a value
 * that shrinks when the job is narrowed along it. That needs no rule for any kind of job. */
#include "graph/fit/piece.h"
#include "graph/fit/survey.h"

#include <stdlib.h>

/* Sets of axes, as trees. The terms' axes are numbered first, and then the values'. */
static uint32_t find_root(uint32_t *parents, uint32_t axis)
{
    while (parents[axis] != axis)
        axis = parents[axis] = parents[parents[axis]];
    return axis;
}

static uint32_t number_axis(size_t owner, int axis)
{
    return (uint32_t)(owner * DN_MAX_RANK) + (uint32_t)axis;
}

static bool can_cut(const dn_term_facts *facts, int axis)
{
    const dn_job *job = &facts->term.job;
    if (facts->splits && !(dn_splits_axes(facts->splits) >> axis & 1))
        return false;
    return job->operands[DN_DESTINATION].shape[axis] > dn_job_grain(job, axis);
}

/* The outermost axis of a value that shrinks by more than a quarter, or -1. Less than that comes
 * from a minor axis, such as the rows within one pixel of a pixel shuffle. */
static int shrunk_axis(const dn_nest *nest, const dn_job *job, const dn_job *piece, int operand)
{
    if (dn_view_count(&piece->operands[operand]) == 0)
        return -1;
    const dn_box whole = dn_nest_bound(nest, job, operand);
    const dn_box part = dn_nest_bound(nest, piece, operand);
    for (int d = 0; d < nest->rank; d++) {
        if (4 * part.extent[d] < 3 * whole.extent[d])
            return d;
    }
    return -1;
}

static void link_axis(const dn_survey *s, size_t t, int axis, uint32_t *parents)
{
    const dn_term *term = &s->terms[t].term;
    dn_box box = dn_job_box(&term->job);
    box.start[axis] = box.extent[axis] / 2;
    box.extent[axis] = 1;
    dn_piece_align(&term->job, &box);
    dn_job piece;
    dn_term_make_piece(&s->terms[t], true, &box, &piece);
    for (int i = 0; i < piece.operand_count; i++) {
        const uint32_t value = term->values[i];
        const int d = shrunk_axis(&s->values[value].nest, &term->job, &piece, i);
        /* Weights that are shared would join what has nothing else in common. */
        if (d >= 0 && !s->ir->values.items[value].constant)
            parents[find_root(parents, number_axis(t, axis))] =
                find_root(parents, number_axis(s->term_count + value, d));
    }
}

static void describe_axis(const dn_term_facts *facts, int axis, dn_dimension *dimension)
{
    const dn_job *job = &facts->term.job;
    for (size_t i = 0; facts->splits && i < facts->splits->count; i++) {
        const dunnage_split *split = &facts->splits->items[i];
        dimension->slides |= split->axis == axis && (split->before || split->after);
    }
    const dn_job_form form = dn_job_kinds[job->kind].form;
    dimension->slides |= form == DN_FORM_WINDOW && axis >= DN_FIRST_SPATIAL_AXIS;
    dimension->columns |= job->kind == DN_JOB_CONV
                              ? axis == DN_CHANNEL_AXIS
                              : form == DN_FORM_PRODUCT && axis == job->operands[0].rank - 1;
    dimension->axes++;
}

dunnage_status dn_survey_find_dimensions(dn_survey *s)
{
    const size_t count = (s->term_count + s->ir->values.count) * DN_MAX_RANK;
    uint32_t *parents = DN_TABLE(uint32_t, count);
    s->dimensions = DN_TABLE(dn_dimension, count);
    if (!parents || !s->dimensions) {
        free(parents);
        return DN_FAIL_MEMORY();
    }
    for (uint32_t i = 0; i < count; i++)
        parents[i] = i;
    for (size_t t = 0; t < s->term_count; t++) {
        const dn_job *job = &s->terms[t].term.job;
        for (int axis = 0; axis < job->operands[DN_DESTINATION].rank; axis++) {
            if (can_cut(&s->terms[t], axis))
                link_axis(s, t, axis, parents);
        }
    }
    for (size_t t = 0; t < s->term_count; t++) {
        const dn_job *job = &s->terms[t].term.job;
        for (int axis = 0; axis < job->operands[DN_DESTINATION].rank; axis++) {
            const uint32_t root = find_root(parents, number_axis(t, axis));
            s->terms[t].dimensions[axis] = can_cut(&s->terms[t], axis) ? root : DN_NONE;
            describe_axis(&s->terms[t], axis, &s->dimensions[root]);
        }
    }
    free(parents);
    return DUNNAGE_OK;
}
