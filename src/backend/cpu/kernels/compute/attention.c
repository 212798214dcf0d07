/* Attention. A turn takes some rows of one key head through its keys, a block at a time. Many rows
 * lie across the vectors, so that both products take the entries in their stored order and the
 * softmax never joins lanes. Few rows would leave lanes idle, so their vectors run along a head. */
#include "backend/cpu/kernels/compute/attend.h"
#include "backend/cpu/kernels/compute/compute.h"
#include "backend/cpu/kernels/simd/simd.h"
#include "base/workspace.h"

#include <dunnage/attention.h>

#include <math.h>

enum { BLOCK_SCORES = DN_BLOCK_KEYS * DN_BLOCK_ROWS, NO_PAGE = -1 };

static const float zeros[DUNNAGE_MAX_HEAD_SIZE];

typedef struct key_range {
    int64_t first, end;
} key_range;

typedef struct attender {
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
} attender;

static const dn_attend_kernels *kernels_for(dn_isa isa)
{
#ifdef __x86_64__
    if (isa != DN_ISA_PORTABLE)
        return isa == DN_ISA_AVX512 ? &dn_attend_avx512 : &dn_attend_avx2;
#endif
    (void)isa;
    return &dn_attend_portable;
}

/* ---- Where things are ---- */

static int64_t offset_of(const dn_view *view, int64_t sequence, int64_t head, int64_t member,
                         int64_t token)
{
    return view->offset + sequence * view->strides[DN_SEQUENCE_AXIS] +
           head * view->strides[DN_KEY_HEAD_AXIS] + member * view->strides[DN_GROUP_AXIS] +
           token * view->strides[DN_TOKEN_AXIS];
}

static int64_t row_offset(const attender *t, int operand, int64_t row)
{
    return offset_of(&t->job->operands[operand], t->sequence, t->head, t->members[row],
                     t->queries[row]);
}

static int64_t key_offset(const attender *t, int operand, int64_t key)
{
    return offset_of(&t->job->operands[operand], t->pages[key], t->head, 0, t->tokens[key]);
}

static int64_t size_of(const attender *t, int operand)
{
    return t->job->operands[operand].shape[DN_ELEMENT_AXIS];
}

/* In whole vectors. */
static int64_t pitch_of(const attender *t, int operand)
{
    return (int64_t)dn_round_up((uint64_t)size_of(t, operand), (uint64_t)t->kernels->width);
}

static int64_t read_table(const dn_computation *c, int64_t sequence, int64_t column)
{
    const int operand = c->work->job->attention.table;
    const dn_view *table = &c->work->job->operands[operand];
    const int32_t *stored = dn_computation_storage(c, operand);
    return stored[table->offset + sequence * table->strides[0] + column * table->strides[1]];
}

static int64_t length_of(const dn_computation *c, int64_t sequence)
{
    const int64_t capacity = dn_attention_capacity(c->work->job);
    if (c->work->job->attention.table == DN_NO_OPERAND)
        return capacity;
    const int64_t stored = read_table(c, sequence, 0);
    return DN_MAX(DN_MIN(stored, capacity), 0);
}

/* What the whole job's queries from `first` to `last` see between them. */
static key_range keys_seen(const attender *t, int64_t first, int64_t last)
{
    const dn_attention *a = &t->job->attention;
    return (key_range){a->window ? DN_MAX(t->origin + first + 1 - a->window, 0) : 0,
                       a->causal ? DN_MIN(t->origin + last + 1, t->length) : t->length};
}

static void locate_block(attender *t, int64_t first, int64_t count)
{
    const dn_view *keys = &t->job->operands[DN_KEYS];
    const int64_t page_tokens = keys->shape[DN_TOKEN_AXIS];
    const bool paged = t->job->attention.paged;
    const int shift = __builtin_ctzll((uint64_t)page_tokens);
    t->first_key = first;
    t->softmax.keys = count;
    t->lacks_pages = false;
    for (int64_t i = 0; i < count;) {
        int64_t token = paged ? (first + i) & (page_tokens - 1) : first + i;
        int64_t page =
            paged ? read_table(t->c, t->sequence, 1 + ((first + i) >> shift)) : t->sequence;
        page = page >= 0 && page < keys->shape[DN_SEQUENCE_AXIS] ? page : NO_PAGE;
        t->lacks_pages |= page == NO_PAGE;
        for (; i < count && token < page_tokens; i++, token++) {
            t->pages[i] = page;
            t->tokens[i] = token;
        }
    }
    for (int64_t row = 0; row < t->softmax.rows; row++) {
        const int64_t query = t->job->attention.first_query + t->queries[row];
        const key_range seen = keys_seen(t, query, query);
        t->softmax.first[row] = (int32_t)(seen.first - first);
        t->softmax.end[row] = (int32_t)DN_MIN(seen.end - first, count);
    }
}

/* ---- Reading ---- */

/* Between [rows, columns] and [columns, rows]. */
static void transpose(const attender *t, float *to, int64_t to_pitch, const float *from,
                      int64_t from_pitch, int64_t rows, int64_t columns)
{
    t->c->epilogue.simd->copy(&(dn_plane){(uint8_t *)to, (const uint8_t *)from, rows, columns, 1,
                                          to_pitch, from_pitch, 1, sizeof *to});
}

/* Fills it up with zeros to whole vectors. */
static void read_head(const attender *t, int operand, int64_t offset, float factor, float *to)
{
    const int64_t size = size_of(t, operand);
    dn_computation_read(t->c, operand, offset, t->job->operands[operand].strides[DN_ELEMENT_AXIS],
                        size, to);
    for (int64_t i = size; i < pitch_of(t, operand); i++)
        to[i] = 0;
    if (factor != 1)
        t->c->micro->scale(to, size, factor);
}

static void read_queries(const attender *t)
{
    const int64_t rows = t->softmax.rows, pitch = pitch_of(t, DN_QUERIES);
    for (int64_t row = 0; row < rows; row++)
        read_head(t, DN_QUERIES, row_offset(t, DN_QUERIES, row), t->job->attention.scale,
                  (t->few ? t->q : t->room) + row * pitch);
    if (t->few)
        return;
    if (rows < DN_BLOCK_ROWS)
        memset(t->q, 0, (size_t)pitch * DN_BLOCK_ROWS * sizeof *t->q);
    transpose(t, t->q, DN_BLOCK_ROWS, t->room, pitch, rows, pitch);
}

static void read_mask_row(const attender *t, int64_t row, float *to)
{
    const int operand = t->job->attention.mask;
    const dn_view *mask = &t->job->operands[operand];
    const int64_t count = t->softmax.keys, stride = mask->strides[DN_ELEMENT_AXIS];
    const int64_t start = row_offset(t, operand, row) + t->first_key * stride;
    if (operand == DN_NO_OPERAND) {
        memset(to, 0, (size_t)count * sizeof *to);
    } else if (mask->dtype == DUNNAGE_BOOL) {
        static const float added[] = {-INFINITY, 0};
        const uint8_t *bytes = dn_computation_storage(t->c, operand);
        for (int64_t key = 0; key < count; key++)
            to[key] = added[bytes[start + key * stride] != 0];
    } else {
        dn_computation_read(t->c, operand, start, stride, count, to);
    }
    for (int64_t key = 0; t->lacks_pages && key < count; key++)
        to[key] = t->pages[key] == NO_PAGE ? -INFINITY : to[key];
}

static void read_mask(attender *t)
{
    dn_softmax *s = &t->softmax;
    s->mask = t->job->attention.mask != DN_NO_OPERAND || t->lacks_pages ? t->mask : NULL;
    if (!s->mask)
        return;
    const bool turned = !t->few && !s->mask_repeats;
    for (int64_t row = 0; row < (s->mask_repeats ? 1 : s->rows); row++)
        read_mask_row(t, row, (turned ? t->room : t->mask) + row * DN_BLOCK_KEYS);
    if (turned)
        transpose(t, t->mask, DN_BLOCK_ROWS, t->room, DN_BLOCK_KEYS, s->rows, s->keys);
}

static float read_scale(const attender *t, int operand, int64_t key)
{
    const dn_attention *a = &t->job->attention;
    const int scales = operand == DN_KEYS ? a->key_scales : a->value_scales;
    float scale = 1;
    if (scales != DN_NO_OPERAND && t->pages[key] != NO_PAGE)
        dn_computation_read(t->c, scales, key_offset(t, scales, key), 1, 1, &scale);
    return scale;
}

/* The block's keys or values, as floats in the room. */
static void stage_entries(const attender *t, int operand)
{
    const int64_t pitch = pitch_of(t, operand);
    for (int64_t key = 0; key < t->softmax.keys; key++) {
        if (t->pages[key] == NO_PAGE)
            memset(t->room + key * pitch, 0, (size_t)pitch * sizeof *t->room);
        else
            read_head(t, operand, key_offset(t, operand, key), read_scale(t, operand, key),
                      t->room + key * pitch);
    }
}

/* Returns whether they are read where they are stored, and so have yet to be scaled. */
static bool find_entries(const attender *t, int operand, dn_entries *entries)
{
    const dn_view *view = &t->job->operands[operand];
    const int64_t count = t->softmax.keys, pitch = pitch_of(t, operand);
    const bool stored = view->strides[DN_ELEMENT_AXIS] == 1 && pitch == size_of(t, operand);
    const int64_t element = dunnage_dtype_bits(view->dtype) / 8;
    const int64_t page_bytes = view->strides[DN_SEQUENCE_AXIS] * element;
    const int64_t token_bytes = view->strides[DN_TOKEN_AXIS] * element;
    const uint8_t *head = (const uint8_t *)dn_computation_storage(t->c, operand) +
                          offset_of(view, 0, t->head, 0, 0) * element;
    if (!stored)
        stage_entries(t, operand);
    entries->dtype = stored ? view->dtype : DUNNAGE_FLOAT32;
    entries->size = pitch;
    /* Pages often follow each other too, so the next block is likely to be here. */
    entries->ahead = stored ? DN_BLOCK_KEYS * token_bytes : 0;
    for (int64_t key = 0; key < count; key++) {
        if (!stored || t->pages[key] == NO_PAGE)
            entries->tokens[key] = stored ? zeros : t->room + key * pitch;
        else
            entries->tokens[key] = head + t->pages[key] * page_bytes + t->tokens[key] * token_bytes;
    }
    for (int64_t key = count; key % 4; key++)
        entries->tokens[key] = zeros;
    return stored;
}

/* ---- Few rows ---- */

/* Scaling a key's scores, or a value's weights, is less work than scaling its elements. */
static void scale_scores(const attender *t, int operand)
{
    const dn_softmax *s = &t->softmax;
    for (int64_t key = 0; t->job->attention.key_scales != DN_NO_OPERAND && key < s->keys; key++) {
        const float scale = read_scale(t, operand, key);
        for (int64_t row = 0; row < s->rows; row++)
            s->scores[row * DN_BLOCK_KEYS + key] *= scale;
    }
}

static void attend_few(attender *t)
{
    dn_entries entries;
    bool unscaled = find_entries(t, DN_KEYS, &entries);
    t->kernels->score(&t->softmax, t->q, &entries);
    if (unscaled)
        scale_scores(t, DN_KEYS);
    t->kernels->weigh_few(&t->softmax);
    unscaled = find_entries(t, DN_VALUES, &entries);
    if (unscaled)
        scale_scores(t, DN_VALUES);
    t->kernels->add_values(&t->softmax, &entries);
}

/* ---- Many rows ---- */

static void widen_entries(const attender *t, int operand)
{
    dn_entries entries;
    if (!find_entries(t, operand, &entries))
        return;
    t->kernels->widen(t->room, &entries, t->softmax.keys);
    for (int64_t key = 0; entries.dtype == DUNNAGE_INT8 && key < t->softmax.keys; key++)
        t->c->micro->scale(t->room + key * entries.size, entries.size, read_scale(t, operand, key));
}

/* scores = keys × queries, or sums += valuesᵀ × weights. */
static void multiply_many(const attender *t, int operand)
{
    const dn_softmax *s = &t->softmax;
    const dn_view *view = &t->job->operands[operand];
    const float *entries = t->room;
    int64_t token_stride = pitch_of(t, operand), element_stride = 1;
    if (view->dtype == DUNNAGE_FLOAT32 && !t->job->attention.paged) {
        entries = (const float *)dn_computation_storage(t->c, operand) + key_offset(t, operand, 0);
        token_stride = view->strides[DN_TOKEN_AXIS];
        element_stride = view->strides[DN_ELEMENT_AXIS];
    } else {
        widen_entries(t, operand);
    }

    const bool keys = operand == DN_KEYS;
    const int64_t count = keys ? s->keys : size_of(t, operand), panel = t->c->micro->panel;
    dn_product p = {.sum_pitch = DN_BLOCK_ROWS,
                    .input_pitch = keys ? token_stride : element_stride,
                    .weight_pitch = DN_BLOCK_ROWS,
                    .input_step = keys ? element_stride : token_stride,
                    .depth = keys ? size_of(t, operand) : s->keys,
                    .continued = !keys,
                    .upcoming = (uintptr_t)s->scores};
    for (int64_t row = 0; row < s->rows; row += panel) {
        p.weights = (keys ? t->q : s->scores) + row;
        p.columns = DN_MIN(s->rows - row, panel);
        for (int64_t i = 0; i < count; i += DN_PRODUCT_ROWS) {
            p.sums = (keys ? s->scores : s->sums) + i * DN_BLOCK_ROWS + row;
            p.input = entries + i * p.input_pitch;
            p.rows = DN_MIN(count - i, DN_PRODUCT_ROWS);
            t->c->micro->multiply(&p);
        }
    }
}

static void attend_many(attender *t)
{
    multiply_many(t, DN_KEYS);
    t->kernels->weigh_many(&t->softmax);
    multiply_many(t, DN_VALUES);
}

/* ---- A turn ---- */

/* From `offset` in the destination. */
static void write_floats(const dn_computation *c, int64_t offset, const float *values,
                         int64_t count)
{
    const int64_t stride = c->work->job->operands[DN_DESTINATION].strides[DN_ELEMENT_AXIS];
    dn_epilogue_apply(&c->epilogue, &(dn_tile){1, count, {{offset, 0, stride}}}, values, count);
}

static void write_results(const attender *t)
{
    const dn_softmax *s = &t->softmax;
    const int64_t size = size_of(t, DN_VALUES), pitch = pitch_of(t, DN_VALUES);
    const int64_t stride = t->job->operands[DN_DESTINATION].strides[DN_ELEMENT_AXIS];
    if (!t->few)
        transpose(t, t->room, pitch, s->sums, DN_BLOCK_ROWS, pitch, s->rows);
    for (int64_t row = 0; row < s->rows; row++) {
        float *sums = (t->few ? s->sums : t->room) + row * pitch;
        const int64_t offset =
            row_offset(t, DN_DESTINATION, row) + t->part * dn_attention_part_size(size) * stride;
        const float extras[DN_PART_EXTRAS] = {
            [DN_PART_LARGEST] = s->largest[row], [DN_PART_TOTAL] = s->totals[row]};
        if (t->job->attention.parts > 1)
            write_floats(t->c, offset + size * stride, extras, DN_PART_EXTRAS);
        else if (s->totals[row] != 0)
            t->c->micro->scale(sums, size, 1 / s->totals[row]);
        write_floats(t->c, offset, s->totals[row] != 0 ? sums : zeros, size);
    }
}

/* Blocks start at the same keys whichever rows a turn has, so a piece gives the whole job's bits.
 */
static void attend(attender *t)
{
    /* A core streams long runs of keys fastest, so later parts may get none. */
    enum { LEAST_BLOCKS = 8 };
    const dn_attention *a = &t->job->attention;
    key_range all = keys_seen(t, 0, a->queries - 1);
    const int64_t blocks = dn_divide_up(DN_MAX(all.end - all.first, 0), DN_BLOCK_KEYS);
    const int64_t share = DN_MAX(dn_divide_up(blocks, a->parts), LEAST_BLOCKS) * DN_BLOCK_KEYS;
    const key_range own = t->few ? all
                                 : keys_seen(t, a->first_query + t->queries[0],
                                             a->first_query + t->queries[t->softmax.rows - 1]);
    all.first += t->part * share;
    all.end = DN_MIN(own.end, all.first + share);
    if (all.first < all.end)
        read_queries(t);
    for (int64_t block = all.first; block < all.end; block += DN_BLOCK_KEYS) {
        const int64_t first = DN_MAX(block, own.first);
        const int64_t count = DN_MIN(block + DN_BLOCK_KEYS, all.end) - first;
        if (count <= 0)
            continue;
        locate_block(t, first, count);
        read_mask(t);
        (t->few ? attend_few : attend_many)(t);
    }
}

static void place_turn(attender *t, int64_t index)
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
        s->mask_repeats &=
            a->mask == DN_NO_OPERAND || row_offset(t, a->mask, row) == row_offset(t, a->mask, 0);
    }
}

static void take_turn(void *context, size_t index)
{
    const dn_computation *c = context;
    attender t = {.c = c,
                  .job = c->work->job,
                  .kernels = kernels_for(c->cpu->isa),
                  .few = c->problem.whole.rows <= DN_FEW_ROWS};
    place_turn(&t, (int64_t)index);

    dn_softmax *s = &t.softmax;
    const int64_t key_pitch = pitch_of(&t, DN_KEYS), value_pitch = pitch_of(&t, DN_VALUES);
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
