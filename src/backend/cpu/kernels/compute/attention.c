/* Attention. A turn takes some rows of one key head through its keys, a block at a time. Many rows
 * lie across the vectors, so that both products take the entries in their stored order and the
 * softmax never joins lanes. Few rows would leave lanes idle, so their vectors run along a head. */
#include "backend/cpu/kernels/compute/attender.h"
#include "base/workspace.h"

#include <math.h>

enum { BLOCK_SCORES = DN_BLOCK_KEYS * DN_BLOCK_ROWS };

static const dn_attend_kernels *kernels_for(dn_isa isa)
{
#ifdef __x86_64__
    if (isa != DN_ISA_PORTABLE)
        return isa == DN_ISA_AVX512 ? &dn_attend_avx512 : &dn_attend_avx2;
#endif
    (void)isa;
    return &dn_attend_portable;
}

static int64_t length_of(const dn_computation *c, int64_t sequence)
{
    const int64_t capacity = dn_attention_capacity(c->work->job);
    if (c->work->job->attention.table == DN_NO_OPERAND)
        return capacity;
    const int64_t stored = dn_attend_table(c, sequence, 0);
    return DN_MAX(DN_MIN(stored, capacity), 0);
}

static void read_queries(const dn_attender *t)
{
    const int64_t rows = t->softmax.rows, pitch = dn_attend_pitch(t, DN_QUERIES);
    for (int64_t row = 0; row < rows; row++)
        dn_attend_read(t, DN_QUERIES, dn_attend_offset(t, DN_QUERIES, row), t->job->attention.scale,
                       (t->few ? t->q : t->room) + row * pitch);
    if (t->few)
        return;
    if (rows < DN_BLOCK_ROWS)
        memset(t->q, 0, (size_t)pitch * DN_BLOCK_ROWS * sizeof *t->q);
    dn_attend_transpose(t, t->q, DN_BLOCK_ROWS, t->room, pitch, rows, pitch);
}

/* From `offset` in the destination. */
static void write_floats(const dn_computation *c, int64_t offset, const float *values,
                         int64_t count)
{
    const int64_t stride = c->work->job->operands[DN_DESTINATION].strides[DN_ELEMENT_AXIS];
    dn_epilogue_apply(&c->epilogue, &(dn_tile){1, count, {{offset, 0, stride}}}, values, count);
}

static void write_results(const dn_attender *t)
{
    const dn_softmax *s = &t->softmax;
    const int64_t size = dn_attend_size(t, DN_VALUES), pitch = dn_attend_pitch(t, DN_VALUES);
    const int64_t stride = t->job->operands[DN_DESTINATION].strides[DN_ELEMENT_AXIS];
    if (!t->few)
        dn_attend_transpose(t, t->room, pitch, s->sums, DN_BLOCK_ROWS, pitch, s->rows);
    for (int64_t row = 0; row < s->rows; row++) {
        float *sums = (t->few ? s->sums : t->room) + row * pitch;
        const int64_t offset = dn_attend_offset(t, DN_DESTINATION, row) +
                               t->part * dn_attention_part_size(size) * stride;
        const float extras[DN_PART_EXTRAS] = {
            [DN_PART_LARGEST] = s->largest[row], [DN_PART_TOTAL] = s->totals[row]};
        if (t->job->attention.parts > 1)
            write_floats(t->c, offset + size * stride, extras, DN_PART_EXTRAS);
        else if (s->totals[row] != 0)
            t->c->micro->scale(sums, size, 1 / s->totals[row]);
        else /* A masked NaN may have reached them. */
            memset(sums, 0, (size_t)size * sizeof *sums);
        write_floats(t->c, offset, sums, size);
    }
}

/* Blocks start at the same keys whichever rows a turn has, so a piece gives the whole job's bits.
 */
static void attend(dn_attender *t)
{
    /* A core streams long runs of keys fastest, so later parts may get none. */
    enum { LEAST_BLOCKS = 8 };
    const dn_attention *a = &t->job->attention;
    dn_key_range all = dn_attend_seen(t, 0, a->queries - 1);
    const int64_t blocks = dn_divide_up(DN_MAX(all.end - all.first, 0), DN_BLOCK_KEYS);
    const int64_t share = DN_MAX(dn_divide_up(blocks, a->parts), LEAST_BLOCKS) * DN_BLOCK_KEYS;
    const dn_key_range own = t->few
                                 ? all
                                 : dn_attend_seen(t, a->first_query + t->queries[0],
                                                  a->first_query + t->queries[t->softmax.rows - 1]);
    all.first += t->part * share;
    all.end = DN_MIN(own.end, all.first + share);
    if (all.first < all.end)
        read_queries(t);
    for (int64_t block = all.first; block < all.end; block += DN_BLOCK_KEYS) {
        const int64_t first = DN_MAX(block, own.first);
        const int64_t count = DN_MIN(block + DN_BLOCK_KEYS, all.end) - first;
        if (count > 0)
            dn_attend_block(t, first, count);
    }
}

static void place_turn(dn_attender *t, int64_t index)
{
    const dn_attention *a = &t->job->attention;
    const int64_t *shape = t->job->operands[DN_QUERIES].shape, rows = t->c->problem.rows;
    const int64_t tiles = dn_divide_up(rows, DN_BLOCK_ROWS);
    /* Later queries see more keys, so they go first. */
    const int64_t first_row = (tiles - 1 - index % tiles) * DN_BLOCK_ROWS;
    t->head = index / tiles % shape[DN_KEY_HEAD_AXIS];
    index /= tiles * shape[DN_KEY_HEAD_AXIS];
    t->part = index % a->parts;
    t->sequence = index / a->parts;

    t->length = length_of(t->c, t->sequence);
    t->origin = a->anchored ? a->anchor : DN_MAX(t->length - a->queries, 0);

    dn_softmax *s = &t->softmax;
    s->rows = DN_MIN(rows - first_row, DN_BLOCK_ROWS);
    s->mask_repeats = true;
    for (int64_t row = 0; row < s->rows; row++) {
        t->members[row] = (first_row + row) % shape[DN_GROUP_AXIS];
        t->queries[row] = (first_row + row) / shape[DN_GROUP_AXIS];
        s->largest[row] = -INFINITY;
        s->mask_repeats &= a->mask == DN_NO_OPERAND ||
                           dn_attend_offset(t, a->mask, row) == dn_attend_offset(t, a->mask, 0);
    }
}

static void take_turn(void *context, size_t index)
{
    const dn_computation *c = context;
    dn_attender t = {.c = c,
                     .job = c->work->job,
                     .kernels = kernels_for(c->cpu->isa),
                     .few = c->problem.whole.rows <= DN_FEW_ROWS};
    place_turn(&t, (int64_t)index);

    dn_softmax *s = &t.softmax;
    const int64_t key_pitch = dn_attend_pitch(&t, DN_KEYS),
                  value_pitch = dn_attend_pitch(&t, DN_VALUES);
    const int64_t rows = t.few ? s->rows : DN_BLOCK_ROWS;
    const int64_t room = DN_MAX(DN_MAX(key_pitch, value_pitch) * DN_BLOCK_KEYS, BLOCK_SCORES);
    s->softcap = t.job->attention.softcap;
    s->size = value_pitch;
    s->scores = dn_workspace_take(
        (size_t)(2 * BLOCK_SCORES + room + rows * (key_pitch + value_pitch)) * sizeof(float));
    t.mask = s->scores + BLOCK_SCORES;
    t.room = t.mask + BLOCK_SCORES;
    t.q = t.room + room;
    s->sums = t.q + rows * key_pitch;
    memset(s->sums, 0, (size_t)(rows * value_pitch) * sizeof *s->sums);

    attend(&t);
    write_results(&t);
    dn_workspace_give_back(s->scores);
}

void dn_cpu_attention(const dn_computation *c)
{
    /* Of the multiply-adds that pay for waking other threads. */
    enum { LEAST_COST = 1 << 18 };
    const dn_job *job = c->work->job;
    const int64_t *shape = job->operands[DN_QUERIES].shape;
    const int64_t turns =
        c->problem.batches * job->attention.parts * dn_divide_up(c->problem.rows, DN_BLOCK_ROWS);
    double cost = 0;
    for (int64_t i = 0; cost < LEAST_COST && i < shape[DN_SEQUENCE_AXIS]; i++)
        cost += (double)length_of(c, i) * (double)(shape[DN_KEY_HEAD_AXIS] * c->problem.rows) *
                (double)(c->problem.depth + c->problem.columns);
    dn_pool_for(cost < LEAST_COST ? NULL : c->cpu->pool, (size_t)turns, take_turn, (void *)c);
}
