/* One thread's state while it takes some rows of one key head through their keys. */
#ifndef DN_BACKEND_CPU_COMPUTE_ATTENDER_H
#define DN_BACKEND_CPU_COMPUTE_ATTENDER_H

#include "backend/cpu/kernels/compute/attend.h"
#include "backend/cpu/kernels/compute/compute.h"
#include "backend/cpu/kernels/simd/simd.h"

typedef struct dn_key_range {
    int64_t first, end;
} dn_key_range;

typedef struct dn_attender {
    const dn_computation *c;
    const dn_job *job;
    const dn_attend_kernels *kernels;
    bool few;
    int64_t sequence, head, part;
    int64_t length, origin; /* The latter is the position of the whole job's first query. */
    int64_t members[DN_BLOCK_ROWS], queries[DN_BLOCK_ROWS]; /* Of each row, within the job. */

    /* The block's keys: where each is on the first axis of the entries, and among the tokens. */
    int64_t first_key, pages[DN_BLOCK_KEYS], tokens[DN_BLOCK_KEYS];
    bool lacks_pages;

    dn_softmax softmax;
    float *q, *mask, *room;
} dn_attender;

/* Takes the softmax on by up to DN_BLOCK_KEYS keys. */
void dn_attend_block(dn_attender *t, int64_t first, int64_t count);

/* Reads a query or an entry, times the factor, and fills it up with zeros to whole vectors. */
void dn_attend_read(const dn_attender *t, int operand, int64_t offset, float factor, float *to);

static inline int64_t dn_head_offset(const dn_view *view, int64_t sequence, int64_t head,
                                     int64_t member, int64_t token)
{
    return view->offset + sequence * view->strides[DN_SEQUENCE_AXIS] +
           head * view->strides[DN_KEY_HEAD_AXIS] + member * view->strides[DN_GROUP_AXIS] +
           token * view->strides[DN_TOKEN_AXIS];
}

static inline int64_t dn_attend_offset(const dn_attender *t, int operand, int64_t row)
{
    return dn_head_offset(&t->job->operands[operand], t->sequence, t->head, t->members[row],
                          t->queries[row]);
}

static inline int64_t dn_attend_size(const dn_attender *t, int operand)
{
    return t->job->operands[operand].shape[DN_ELEMENT_AXIS];
}

/* In whole vectors. */
static inline int64_t dn_attend_pitch(const dn_attender *t, int operand)
{
    return (int64_t)dn_round_up((uint64_t)dn_attend_size(t, operand), (uint64_t)t->kernels->width);
}

static inline int64_t dn_attend_table(const dn_computation *c, int64_t sequence, int64_t column)
{
    const int operand = c->work->job->attention.table;
    const dn_view *table = &c->work->job->operands[operand];
    const int32_t *stored = dn_computation_storage(c, operand);
    return stored[table->offset + sequence * table->strides[0] + column * table->strides[1]];
}

/* What the whole job's queries from `first` to `last` see between them. */
static inline dn_key_range dn_attend_seen(const dn_attender *t, int64_t first, int64_t last)
{
    const dn_attention *a = &t->job->attention;
    return (dn_key_range){a->window ? DN_MAX(t->origin + first + 1 - a->window, 0) : 0,
                          a->causal ? DN_MIN(t->origin + last + 1, t->length) : t->length};
}

/* Between [rows, columns] and [columns, rows]. */
static inline void dn_attend_transpose(const dn_attender *t, float *to, int64_t to_pitch,
                                       const float *from, int64_t from_pitch, int64_t rows,
                                       int64_t columns)
{
    t->c->epilogue.simd->copy(&(dn_plane){(uint8_t *)to, (const uint8_t *)from, rows, columns, 1,
                                          to_pitch, from_pitch, 1, sizeof *to});
}

#endif
