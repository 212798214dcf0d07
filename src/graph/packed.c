#include "graph/packed.h"

#include <stdlib.h>
#include <string.h>

enum { WORD = sizeof(uint64_t), MASK_BITS = 64 };

/* For each 64 words of the data: a mask of those that are not zero, and then those. */
struct dn_packed {
    uint64_t count;
    uint64_t words[];
};

static dunnage_status pack(const void *data, size_t size, dn_packed **packed)
{
    uint64_t words[2 * sizeof(dn_job) / WORD];
    size_t count = 0, mask = 0;
    for (size_t i = 0; i < size / WORD; i++) {
        if (i % MASK_BITS == 0)
            words[mask = count++] = 0;
        memcpy(&words[count], (const uint8_t *)data + i * WORD, WORD);
        if (words[count]) {
            words[mask] |= (uint64_t)1 << i % MASK_BITS;
            count++;
        }
    }

    dn_packed *result = malloc(sizeof *result + count * WORD);
    if (!result)
        return DN_FAIL_MEMORY();
    result->count = count;
    memcpy(result->words, words, count * WORD);
    *packed = result;
    return DUNNAGE_OK;
}

static void unpack(const dn_packed *packed, void *data, size_t size)
{
    memset(data, 0, size);
    for (size_t next = 0, first = 0; next < packed->count; first += MASK_BITS) {
        for (uint64_t mask = packed->words[next++]; mask; mask &= mask - 1) {
            const size_t i = first + (size_t)__builtin_ctzll(mask);
            memcpy((uint8_t *)data + i * WORD, &packed->words[next++], WORD);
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

dunnage_status dn_pack_job(const dn_job *job, dn_packed **packed)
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
    return pack(&used, sizeof used, packed);
}

dunnage_status dn_pack_view(const dn_view *view, dn_packed **packed)
{
    dn_view used = {0};
    copy_view(&used, view);
    return pack(&used, sizeof used, packed);
}

void dn_unpack_job(const dn_packed *packed, dn_job *job)
{
    unpack(packed, job, sizeof *job);
}

void dn_unpack_view(const dn_packed *packed, dn_view *view)
{
    unpack(packed, view, sizeof *view);
}

size_t dn_packed_size(const dn_packed *packed)
{
    return sizeof *packed + packed->count * WORD;
}
