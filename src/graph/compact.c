#include "graph/compact.h"

#include <stdlib.h>
#include <string.h>

enum { WORD = sizeof(uint64_t), VIEW_HEAD = offsetof(dn_view, shape) };

/* A view is its head, and the extent and stride of each axis. A job is its views, its steps, and
 * then its kind's own fields, less the zeros at their end. */
struct dn_compact {
    uint32_t size; /* Of the bytes. */
    uint16_t kind;
    uint8_t operand_count, step_count;
    uint8_t bytes[];
};

static uint8_t *put(uint8_t *next, const void *data, size_t size)
{
    return (uint8_t *)memcpy(next, data, size) + size;
}

static const uint8_t *take(const uint8_t *next, void *data, size_t size)
{
    memcpy(data, next, size);
    return next + size;
}

static size_t view_size(const dn_view *view)
{
    return VIEW_HEAD + 2 * (size_t)view->rank * WORD;
}

static uint8_t *put_view(uint8_t *next, const dn_view *view)
{
    next = put(next, view, VIEW_HEAD);
    for (int axis = 0; axis < view->rank; axis++)
        next = put(put(next, &view->shape[axis], WORD), &view->strides[axis], WORD);
    return next;
}

static const uint8_t *take_view(const uint8_t *next, dn_view *view)
{
    next = take(next, view, VIEW_HEAD);
    for (int axis = 0, rank = view->rank; axis < rank; axis++)
        next = take(take(next, &view->shape[axis], WORD), &view->strides[axis], WORD);
    return next;
}

/* The padding at its end may be undefined. */
static uint8_t *put_step(uint8_t *next, const dn_step *step)
{
    memset(next, 0, sizeof *step);
    memcpy(next, step, offsetof(dn_step, swapped) + sizeof step->swapped);
    return next + sizeof *step;
}

/* Copies what is in use, field by field, into zeroed memory: the rest may be undefined. */
static void copy_move(dn_move *to, const dn_move *from, int rank)
{
    memset(to, 0, sizeof *to);
    to->source = from->source;
    for (int axis = 0; axis < rank; axis++) {
        if (from->maps[axis].mode == DN_MAP_NONE)
            continue;
        to->maps[axis].mode = from->maps[axis].mode;
        to->maps[axis].start = from->maps[axis].start;
        to->maps[axis].step = from->maps[axis].step;
    }
    if (from->indexing.operand != DN_NO_OPERAND)
        to->indexing = from->indexing;
}

static size_t size_without_zeros(const dn_move *fields)
{
    static const uint64_t zeros[4];
    size_t size = sizeof *fields;
    while (size >= sizeof zeros &&
           !memcmp((const uint8_t *)fields + size - sizeof zeros, zeros, sizeof zeros))
        size -= sizeof zeros;
    return size;
}

dunnage_status dn_compact_job(const dn_job *job, dn_compact **compact)
{
    /* A move covers the other kinds' fields, and whatever makes those starts from zeros. */
    const dn_move *fields = &job->move;
    dn_move used;
    if (job->kind == DN_JOB_MOVE) {
        copy_move(&used, fields, job->operands[DN_DESTINATION].rank);
        fields = &used;
    }
    const size_t field_bytes = size_without_zeros(fields);
    size_t size = (size_t)job->step_count * sizeof(dn_step) + field_bytes;
    for (int i = 0; i < job->operand_count; i++)
        size += view_size(&job->operands[i]);
    dn_compact *made = malloc(sizeof *made + size);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dn_compact){(uint32_t)size, (uint16_t)job->kind, (uint8_t)job->operand_count,
                         (uint8_t)job->step_count};
    *compact = made;

    uint8_t *next = made->bytes;
    for (int i = 0; i < job->operand_count; i++)
        next = put_view(next, &job->operands[i]);
    for (int s = 0; s < job->step_count; s++)
        next = put_step(next, &job->steps[s]);
    put(next, fields, field_bytes);
    return DUNNAGE_OK;
}

dunnage_status dn_compact_view(const dn_view *view, dn_scratch *memory, const dn_compact **compact)
{
    dn_compact *made = dn_scratch_take(memory, 1, sizeof *made + view_size(view));
    if (!made)
        return DN_FAIL_MEMORY();
    made->size = (uint32_t)view_size(view);
    put_view(made->bytes, view);
    *compact = made;
    return DUNNAGE_OK;
}

/* With asserts on, a reader of what a move does not use finds nonsense there. */
static void poison(dn_job *job)
{
#ifndef NDEBUG
    memset(job, 0xA5, sizeof *job);
#endif
    (void)job;
}

void dn_expand_job(const dn_compact *compact, dn_job *job)
{
    if (compact->kind == DN_JOB_MOVE)
        poison(job);
    else
        memset(job, 0, offsetof(dn_job, move));
    job->kind = (dn_job_kind)compact->kind;
    job->operand_count = compact->operand_count;
    job->step_count = compact->step_count;
    const uint8_t *next = compact->bytes;
    for (int i = 0; i < compact->operand_count; i++)
        next = take_view(next, &job->operands[i]);
    for (int s = 0; s < compact->step_count; s++)
        next = take(next, &job->steps[s], sizeof(dn_step));
    const size_t field_bytes = compact->size - (size_t)(next - compact->bytes);
    take(next, &job->move, field_bytes);
    memset((uint8_t *)&job->move + field_bytes, 0, sizeof job->move - field_bytes);
}

void dn_expand_view(const dn_compact *compact, dn_view *view)
{
    *view = (dn_view){0};
    take_view(compact->bytes, view);
}

size_t dn_compact_size(const dn_compact *compact)
{
    return sizeof *compact + compact->size;
}
