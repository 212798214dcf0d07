/* One block of attention's keys: where they are, their mask, and the two products. */
#include "backend/cpu/kernels/compute/attender.h"

#include <dunnage/attention.h>

#include <math.h>

enum { NO_PAGE = -1 };

static const float zeros[DUNNAGE_MAX_HEAD_SIZE];

/* ---- Reading ---- */

static int64_t key_offset(const dn_attender *t, int operand, int64_t key)
{
    return dn_head_offset(&t->job->operands[operand], t->pages[key], t->head, 0, t->tokens[key]);
}

static void locate_block(dn_attender *t, int64_t first, int64_t count)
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
            paged ? dn_attend_table(t->c, t->sequence, 1 + ((first + i) >> shift)) : t->sequence;
        page = page >= 0 && page < keys->shape[DN_SEQUENCE_AXIS] ? page : NO_PAGE;
        t->lacks_pages |= page == NO_PAGE;
        for (; i < count && token < page_tokens; i++, token++) {
            t->pages[i] = page;
            t->tokens[i] = token;
        }
    }
    for (int64_t row = 0; row < t->softmax.rows; row++) {
        const int64_t query = t->job->attention.first_query + t->queries[row];
        const dn_key_range seen = dn_attend_seen(t, query, query);
        t->softmax.first[row] = (int32_t)(seen.first - first);
        t->softmax.end[row] = (int32_t)DN_MIN(seen.end - first, count);
    }
}

void dn_attend_read(const dn_attender *t, int operand, int64_t offset, float factor, float *to)
{
    const int64_t size = dn_attend_size(t, operand);
    dn_computation_read(t->c, operand, offset, t->job->operands[operand].strides[DN_ELEMENT_AXIS],
                        size, to);
    for (int64_t i = size; i < dn_attend_pitch(t, operand); i++)
        to[i] = 0;
    if (factor != 1)
        t->c->micro->scale(to, size, factor);
}

static void read_mask_row(const dn_attender *t, int64_t row, float *to)
{
    const int operand = t->job->attention.mask;
    const dn_view *mask = &t->job->operands[operand];
    const int64_t count = t->softmax.keys, stride = mask->strides[DN_ELEMENT_AXIS];
    const int64_t start = dn_attend_offset(t, operand, row) + t->first_key * stride;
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

static void read_mask(dn_attender *t)
{
    dn_softmax *s = &t->softmax;
    s->mask = t->job->attention.mask != DN_NO_OPERAND || t->lacks_pages ? t->mask : NULL;
    if (!s->mask)
        return;
    const bool turned = !t->few && !s->mask_repeats;
    for (int64_t row = 0; row < (s->mask_repeats ? 1 : s->rows); row++)
        read_mask_row(t, row, (turned ? t->room : t->mask) + row * DN_BLOCK_KEYS);
    if (turned)
        dn_attend_transpose(t, t->mask, DN_BLOCK_ROWS, t->room, DN_BLOCK_KEYS, s->rows, s->keys);
}

static float read_scale(const dn_attender *t, int operand, int64_t key)
{
    const dn_attention *a = &t->job->attention;
    const int scales = operand == DN_KEYS ? a->key_scales : a->value_scales;
    float scale = 1;
    if (scales != DN_NO_OPERAND && t->pages[key] != NO_PAGE)
        dn_computation_read(t->c, scales, key_offset(t, scales, key), 1, 1, &scale);
    return scale;
}

/* The block's keys or values, as floats in the room. */
static void stage_entries(const dn_attender *t, int operand)
{
    const int64_t pitch = dn_attend_pitch(t, operand);
    for (int64_t key = 0; key < t->softmax.keys; key++) {
        if (t->pages[key] == NO_PAGE)
            memset(t->room + key * pitch, 0, (size_t)pitch * sizeof *t->room);
        else
            dn_attend_read(t, operand, key_offset(t, operand, key), read_scale(t, operand, key),
                           t->room + key * pitch);
    }
}

/* Returns whether they are read where they are stored, and so have yet to be scaled. */
static bool find_entries(const dn_attender *t, int operand, dn_entries *entries)
{
    const dn_view *view = &t->job->operands[operand];
    const int64_t count = t->softmax.keys, pitch = dn_attend_pitch(t, operand);
    const bool stored = view->strides[DN_ELEMENT_AXIS] == 1 && pitch == dn_attend_size(t, operand);
    const int64_t element = dunnage_dtype_bits(view->dtype) / 8;
    const int64_t page_bytes = view->strides[DN_SEQUENCE_AXIS] * element;
    const int64_t token_bytes = view->strides[DN_TOKEN_AXIS] * element;
    const uint8_t *head = (const uint8_t *)dn_computation_storage(t->c, operand) +
                          dn_head_offset(view, 0, t->head, 0, 0) * element;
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
static void scale_scores(const dn_attender *t, int operand)
{
    const dn_softmax *s = &t->softmax;
    for (int64_t key = 0; t->job->attention.key_scales != DN_NO_OPERAND && key < s->keys; key++) {
        const float scale = read_scale(t, operand, key);
        for (int64_t row = 0; row < s->rows; row++)
            s->scores[row * DN_BLOCK_KEYS + key] *= scale;
    }
}

static void attend_few(dn_attender *t)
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

static void widen_entries(const dn_attender *t, int operand)
{
    dn_entries entries;
    if (!find_entries(t, operand, &entries))
        return;
    t->kernels->widen(t->room, &entries, t->softmax.keys);
    for (int64_t key = 0; entries.dtype == DUNNAGE_INT8 && key < t->softmax.keys; key++)
        t->c->micro->scale(t->room + key * entries.size, entries.size, read_scale(t, operand, key));
}

/* scores = keys × queries, or sums += valuesᵀ × weights. */
static void multiply_many(const dn_attender *t, int operand)
{
    const dn_softmax *s = &t->softmax;
    const dn_view *view = &t->job->operands[operand];
    const float *entries = t->room;
    int64_t token_stride = dn_attend_pitch(t, operand), element_stride = 1;
    if (view->dtype == DUNNAGE_FLOAT32 && !t->job->attention.paged) {
        entries = (const float *)dn_computation_storage(t->c, operand) + key_offset(t, operand, 0);
        token_stride = view->strides[DN_TOKEN_AXIS];
        element_stride = view->strides[DN_ELEMENT_AXIS];
    } else {
        widen_entries(t, operand);
    }

    const bool keys = operand == DN_KEYS;
    const int64_t count = keys ? s->keys : dn_attend_size(t, operand), panel = t->c->micro->panel;
    dn_product p = {.sum_pitch = DN_BLOCK_ROWS,
                    .input_pitch = keys ? token_stride : element_stride,
                    .weight_pitch = DN_BLOCK_ROWS,
                    .input_step = keys ? element_stride : token_stride,
                    .depth = keys ? dn_attend_size(t, operand) : s->keys,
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

static void attend_many(dn_attender *t)
{
    multiply_many(t, DN_KEYS);
    t->kernels->weigh_many(&t->softmax);
    multiply_many(t, DN_VALUES);
}

void dn_attend_block(dn_attender *t, int64_t first, int64_t count)
{
    locate_block(t, first, count);
    read_mask(t);
    (t->few ? attend_few : attend_many)(t);
}
