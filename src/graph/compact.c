#include "graph/compact.h"

#include <stdlib.h>
#include <string.h>

enum { WORD = sizeof(uint64_t), MASK_BITS = 64 };

/* For each 64 words of the data: a mask of those that are not zero, and then those. */
struct dn_compact {
    uint64_t count;
    uint64_t words[];
};

static dunnage_status drop_zeros(const void *data, size_t size, dn_compact **compact)
{
    uint64_t words[2 * sizeof(dn_job) / WORD];
    size_t count = 0;
    for (size_t first = 0; first < size / WORD; first += MASK_BITS) {
        const size_t at = count++, length = DN_MIN(size / WORD - first, MASK_BITS);
        uint64_t mask = 0;
        for (size_t i = 0; i < length; i++) { /* A branch here would be hard to predict. */
            uint64_t word;
            memcpy(&word, (const uint8_t *)data + (first + i) * WORD, WORD);
            words[count] = word;
            count += word != 0;
            mask |= (uint64_t)(word != 0) << i;
        }
        words[at] = mask;
    }

    dn_compact *result = malloc(sizeof *result + count * WORD);
    if (!result)
        return DN_FAIL_MEMORY();
    result->count = count;
    memcpy(result->words, words, count * WORD);
    *compact = result;
    return DUNNAGE_OK;
}

static void restore_zeros(const dn_compact *compact, void *data, size_t size)
{
    memset(data, 0, size);
    for (size_t next = 0, first = 0; next < compact->count; first += MASK_BITS) {
        for (uint64_t mask = compact->words[next++]; mask; mask &= mask - 1) {
            const size_t i = first + (size_t)__builtin_ctzll(mask);
            memcpy((uint8_t *)data + i * WORD, &compact->words[next++], WORD);
        }
    }
}

/* These copy what is in use, field by field, into zeroed memory: the rest may be undefined. */

static void copy_view(dn_view *to, const dn_view *from)
{
    to->dtype = from->dtype;
    to->rank = from->rank;
    to->offset = from->offset;
    memcpy(to->shape, from->shape, (size_t)from->rank * sizeof *to->shape);
    memcpy(to->strides, from->strides, (size_t)from->rank * sizeof *to->strides);
}

static void copy_step(dn_step *to, const dn_step *from)
{
    to->op = from->op;
    to->dtype = from->dtype;
    to->a = from->a;
    to->b = from->b;
    to->axes = from->axes;
    to->swapped = from->swapped;
}

static void copy_move(dn_move *to, const dn_move *from, int rank)
{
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

dunnage_status dn_compact_job(const dn_job *job, dn_compact **compact)
{
    dn_job used;
    memset(&used, 0, sizeof used);
    used.kind = job->kind;
    used.operand_count = job->operand_count;
    used.step_count = job->step_count;
    for (int i = 0; i < job->operand_count; i++)
        copy_view(&used.operands[i], &job->operands[i]);
    for (int s = 0; s < job->step_count; s++)
        copy_step(&used.steps[s], &job->steps[s]);

    if (job->kind == DN_JOB_MOVE)
        copy_move(&used.move, &job->move, job->operands[DN_DESTINATION].rank);
    else /* Whatever makes another kind of job starts from zeros. */
        used.move = job->move;
    return drop_zeros(&used, sizeof used, compact);
}

dunnage_status dn_compact_view(const dn_view *view, dn_compact **compact)
{
    dn_view used = {0};
    copy_view(&used, view);
    return drop_zeros(&used, sizeof used, compact);
}

void dn_expand_job(const dn_compact *compact, dn_job *job)
{
    restore_zeros(compact, job, sizeof *job);
}

void dn_expand_view(const dn_compact *compact, dn_view *view)
{
    restore_zeros(compact, view, sizeof *view);
}

size_t dn_compact_size(const dn_compact *compact)
{
    return sizeof *compact + compact->count * WORD;
}
