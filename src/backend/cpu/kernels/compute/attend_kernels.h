/* The inner loops of attention, at the vector width of the including file. */
#ifndef DN_BACKEND_CPU_COMPUTE_ATTEND_KERNELS_H
#define DN_BACKEND_CPU_COMPUTE_ATTEND_KERNELS_H

#include "backend/cpu/kernels/compute/attend.h"
#include "backend/cpu/kernels/compute/micro_width.h"
#include "backend/cpu/kernels/simd/functions.h"
#include "backend/cpu/kernels/simd/widen.h"

/* ---- The softmax ---- */

/* e^x for x up to 0. It is 0 where it would be denormal, which some processors multiply slowly. */
DN_INLINE dn_floats weight_of(dn_floats x)
{
    const dn_floats least = dn_floats_of(-87.0F);
    return dn_floats_select(x < least, (dn_floats){0},
                            dn_exp_of_sum(dn_at_least(x, least), dn_floats_of(-0.0F)));
}

/* What scores are measured from. A row that has seen nothing must not subtract −∞ from −∞. */
DN_INLINE dn_floats base_of(dn_floats largest)
{
    return dn_floats_select(largest == -INFINITY, (dn_floats){0}, largest);
}

/* Caps and masks the scores from `at`, which are those of `key` or of the keys from it. */
DN_INLINE dn_floats settle(const dn_softmax *s, int64_t at, int64_t key, bool few, dn_ints seen)
{
    dn_floats x = dn_floats_load(s->scores + at);
    if (s->softcap != 0)
        x = dn_tanh(x / s->softcap) * s->softcap;
    if (s->mask) {
        const dn_floats mask = !s->mask_repeats ? dn_floats_load(s->mask + at)
                               : few            ? dn_floats_load(s->mask + key)
                                                : dn_floats_of(s->mask[key]);
        seen &= mask != -INFINITY;
        x += mask;
    }
    x = dn_floats_select(seen, x, dn_floats_of(-INFINITY));
    dn_floats_store(s->scores + at, x);
    return x;
}

/* Over `count` vectors, `step` apart. Returns the sum of the weights. */
DN_INLINE dn_floats make_weights(float *scores, int64_t count, int64_t step, dn_floats base)
{
    dn_floats total = {0};
    for (int64_t i = 0; i < count; i++) {
        const dn_floats weights = weight_of(dn_floats_load(scores + i * step) - base);
        dn_floats_store(scores + i * step, weights);
        total += weights;
    }
    return total;
}

DN_INLINE void fade_sums(float *sums, int64_t count, int64_t step, dn_floats factor)
{
    if (!dn_any(factor != 1.0F))
        return;
    for (int64_t i = 0; i < count; i++)
        dn_floats_store(sums + i * step, dn_floats_load(sums + i * step) * factor);
}

/* The largest of `largest` and a vector of rows' scores, where those need no settling. */
DN_INLINE dn_floats largest_score(const float *scores, int64_t keys, dn_floats largest)
{
    dn_floats other = largest; /* Two chains, which do not wait for each other. */
    for (int64_t key = 0; key < keys / 2; key++) {
        largest = dn_at_least(largest, dn_floats_load(scores + key * DN_BLOCK_ROWS));
        other = dn_at_least(other, dn_floats_load(scores + (keys - 1 - key) * DN_BLOCK_ROWS));
    }
    return dn_at_least(dn_at_least(largest, other),
                       dn_floats_load(scores + keys / 2 * DN_BLOCK_ROWS));
}

static void weigh_many(dn_softmax *s)
{
    for (int64_t row = 0; row < s->rows; row += WIDTH) {
        const dn_ints first = (dn_ints)dn_floats_load(s->first + row);
        const dn_ints end = (dn_ints)dn_floats_load(s->end + row);
        const dn_floats before = dn_floats_load(s->largest + row);
        const bool settled =
            !s->mask && s->softcap == 0 && !dn_any((first > 0) | (end < (int32_t)s->keys));
        dn_floats largest = settled ? largest_score(s->scores + row, s->keys, before) : before;
        for (int32_t key = 0; !settled && key < s->keys; key++)
            largest = dn_at_least(largest, settle(s, key * DN_BLOCK_ROWS + row, key, false,
                                                  (key >= first) & (key < end)));

        const dn_floats base = base_of(largest), factor = weight_of(before - base);
        const dn_floats total = make_weights(s->scores + row, s->keys, DN_BLOCK_ROWS, base);
        dn_floats_store(s->largest + row, largest);
        dn_floats_store(s->totals + row, dn_floats_load(s->totals + row) * factor + total);
        fade_sums(s->sums + row, s->size, DN_BLOCK_ROWS, factor);
    }
}

#if DN_VECTOR_BYTES == 64
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30
#define ODD_LANES 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31
#elif DN_VECTOR_BYTES == 32
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14
#define ODD_LANES 1, 3, 5, 7, 9, 11, 13, 15
#else
#define EVEN_LANES 0, 2, 4, 6
#define ODD_LANES 1, 3, 5, 7
#endif

/* The sums of neighbouring lanes: those of `a`, and then those of `b`. */
DN_INLINE dn_floats add_pairs(dn_floats a, dn_floats b)
{
    return __builtin_shufflevector(a, b, EVEN_LANES) + __builtin_shufflevector(a, b, ODD_LANES);
}

static void weigh_few(dn_softmax *s)
{
    const dn_ints lanes = (dn_ints){EVEN_LANES} / 2;
    const int64_t vectors = dn_divide_up(s->keys, WIDTH);
    for (int64_t row = 0; row < s->rows; row++) {
        const dn_floats before = dn_floats_of(s->largest[row]);
        dn_floats largest = before;
        for (int32_t key = 0; key < s->keys; key += WIDTH) {
            const dn_ints seen = (key + lanes >= s->first[row]) & (key + lanes < s->end[row]);
            largest = dn_at_least(largest, settle(s, row * DN_BLOCK_KEYS + key, key, true, seen));
        }
        UNROLLED
        for (int left = WIDTH; left > 1; left /= 2)
            largest = dn_at_least(__builtin_shufflevector(largest, largest, EVEN_LANES),
                                  __builtin_shufflevector(largest, largest, ODD_LANES));

        const dn_floats base = base_of(largest), factor = weight_of(before - base);
        dn_floats total = make_weights(s->scores + row * DN_BLOCK_KEYS, vectors, WIDTH, base);
        UNROLLED
        for (int left = WIDTH; left > 1; left /= 2)
            total = add_pairs(total, total);
        s->largest[row] = largest[0];
        s->totals[row] = s->totals[row] * factor[0] + total[0];
        fade_sums(s->sums + row * s->size, s->size / WIDTH, WIDTH, factor);
    }
}

/* ---- Entries ---- */

/* Calls function(..., dtype) with the entries' type as a constant. */
#define FOR_DTYPE(dtype, function, ...)                                                            \
    ((dtype) == DUNNAGE_FLOAT16    ? function(__VA_ARGS__, DUNNAGE_FLOAT16)                        \
     : (dtype) == DUNNAGE_BFLOAT16 ? function(__VA_ARGS__, DUNNAGE_BFLOAT16)                       \
     : (dtype) == DUNNAGE_INT8     ? function(__VA_ARGS__, DUNNAGE_INT8)                           \
                                   : function(__VA_ARGS__, DUNNAGE_FLOAT32))

DN_INLINE dn_floats load_entry(const dn_entries *entries, int64_t key, int64_t at,
                               dunnage_dtype dtype)
{
    const int element = dtype == DUNNAGE_FLOAT32 ? 4 : dtype == DUNNAGE_INT8 ? 1 : 2;
    const uint8_t *from = (const uint8_t *)entries->tokens[key] + at * element;
    __builtin_prefetch((const void *)((uintptr_t)from + (uintptr_t)entries->ahead), 0, 2);
    if (dtype != DUNNAGE_INT8)
        return dn_load_floats(from, dtype);
    return __builtin_convertvector((dn_load_widened(from, 1) ^ 0x80) - 0x80, dn_floats);
}

DN_INLINE void widen_as(float *to, const dn_entries *entries, int64_t count, dunnage_dtype dtype)
{
    const int64_t size = entries->size;
    for (int64_t key = 0; key < count; key++) {
        for (int64_t at = 0; at < size; at += WIDTH)
            dn_floats_store(to + key * size + at, load_entry(entries, key, at, dtype));
    }
}

static void widen(float *to, const dn_entries *entries, int64_t count)
{
    FOR_DTYPE(entries->dtype, widen_as, to, entries, count);
}

/* ---- The products of few rows, which read entries as they are stored ---- */

/* Four vectors for each of this many rows fit the registers. */
enum { TILE_ROWS = PANEL_VECTORS, TILE_VECTORS = 4 };

DN_INLINE void score_tile(const dn_softmax *s, const float *queries, const dn_entries *keys,
                          int64_t row, int rows, dunnage_dtype dtype)
{
    const int64_t size = keys->size, count = s->keys;
    /* Each holds four keys' products, in a quarter of its lanes each. */
    dn_floats quads[TILE_ROWS][WIDTH / 4];
    for (int64_t key = 0; key < (int64_t)dn_round_up((uint64_t)count, WIDTH); key += 4) {
        dn_floats sums[TILE_ROWS][4] = {0};
        for (int64_t at = 0; key < count && at < size; at += WIDTH) {
            UNROLLED
            for (int j = 0; j < 4; j++) {
                const dn_floats k = load_entry(keys, key + j, at, dtype);
                UNROLLED
                for (int i = 0; i < rows; i++)
                    sums[i][j] = dn_multiply_add(dn_floats_load(queries + (row + i) * size + at), k,
                                                 sums[i][j]);
            }
        }
        UNROLLED
        for (int i = 0; i < rows; i++) {
            quads[i][key % WIDTH / 4] =
                add_pairs(add_pairs(sums[i][0], sums[i][1]), add_pairs(sums[i][2], sums[i][3]));
            if ((key + 4) % WIDTH)
                continue;
            UNROLLED
            for (int j = 0; j < WIDTH / 4 - 1; j++)
                quads[i][j] =
                    add_pairs(quads[i][2 * j % (WIDTH / 4)], quads[i][(2 * j + 1) % (WIDTH / 4)]);
            dn_floats_store(s->scores + (row + i) * DN_BLOCK_KEYS + key + 4 - WIDTH,
                            quads[i][WIDTH > 4 ? WIDTH / 4 - 2 : 0]);
        }
    }
}

DN_INLINE void add_columns(const dn_softmax *s, const dn_entries *values, int64_t row, int rows,
                           int64_t at, int vectors, dunnage_dtype dtype)
{
    const int64_t size = values->size, count = s->keys;
    const float *weights = s->scores + row * DN_BLOCK_KEYS;
    float *to = s->sums + row * size + at;
    dn_floats sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++)
            sums[i][j] = dn_floats_load(to + i * size + j * WIDTH);
    }
    for (int64_t key = 0; key < count; key++) {
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            const dn_floats v = load_entry(values, key, at + j * WIDTH, dtype);
            UNROLLED
            for (int i = 0; i < rows; i++)
                sums[i][j] =
                    dn_multiply_add(dn_floats_of(weights[i * DN_BLOCK_KEYS + key]), v, sums[i][j]);
        }
    }
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++)
            dn_floats_store(to + i * size + j * WIDTH, sums[i][j]);
    }
}

/* The scores if there are `queries`, and otherwise the sums of the values. */
DN_INLINE void multiply_tile(const dn_softmax *s, const float *queries, const dn_entries *entries,
                             int64_t row, int rows, dunnage_dtype dtype)
{
    if (queries) {
        score_tile(s, queries, entries, row, rows, dtype);
        return;
    }
    int64_t at = 0;
    for (; at + TILE_VECTORS * WIDTH <= entries->size; at += TILE_VECTORS * WIDTH)
        add_columns(s, entries, row, rows, at, TILE_VECTORS, dtype);
    for (; at < entries->size; at += WIDTH)
        add_columns(s, entries, row, rows, at, 1, dtype);
}

DN_INLINE void multiply_rows(const dn_softmax *s, const float *queries, const dn_entries *entries,
                             dunnage_dtype dtype)
{
    for (int64_t row = 0; row < s->rows; row += TILE_ROWS) {
        const int64_t left = s->rows - row;
        if (left >= TILE_ROWS)
            multiply_tile(s, queries, entries, row, TILE_ROWS, dtype);
        else if (TILE_ROWS == 2 || left == 1)
            multiply_tile(s, queries, entries, row, 1, dtype);
        else if (left == 2)
            multiply_tile(s, queries, entries, row, 2, dtype);
        else
            multiply_tile(s, queries, entries, row, TILE_ROWS - 1, dtype);
    }
}

static void multiply_few(const dn_softmax *s, const float *queries, const dn_entries *entries)
{
    FOR_DTYPE(entries->dtype, multiply_rows, s, queries, entries);
}

static void add_values(const dn_softmax *s, const dn_entries *values)
{
    multiply_few(s, NULL, values);
}

#define DN_ATTEND_KERNELS                                                                          \
    {                                                                                              \
        WIDTH, weigh_many, weigh_few, widen, multiply_few, add_values                              \
    }

#endif
