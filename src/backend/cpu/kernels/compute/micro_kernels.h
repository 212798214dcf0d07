/* The micro-kernels, at the vector width of the including file. */
#ifndef DN_BACKEND_CPU_COMPUTE_MICRO_KERNELS_H
#define DN_BACKEND_CPU_COMPUTE_MICRO_KERNELS_H

#include "backend/cpu/kernels/compute/micro.h"
#include "backend/cpu/kernels/compute/micro_width.h"
#include "backend/cpu/kernels/simd/functions.h"

typedef dn_floats product_sums[DN_PRODUCT_ROWS][PANEL_VECTORS];

DN_INLINE void add_outer_product(product_sums sums, const float *input, int64_t input_pitch,
                                 const float *weights, int rows, int vectors)
{
    dn_floats row[PANEL_VECTORS];
    UNROLLED
    for (int j = 0; j < vectors; j++)
        row[j] = dn_floats_load(weights + j * WIDTH);
    UNROLLED
    for (int i = 0; i < rows; i++) {
        const dn_floats x = dn_floats_of(input[i * input_pitch]);
        UNROLLED
        for (int j = 0; j < vectors; j++)
            sums[i][j] = dn_multiply_add(x, row[j], sums[i][j]);
    }
}

DN_INLINE void multiply_tile(const dn_product *product, int rows, int vectors)
{
    const dn_product p = *product;
    product_sums sums;
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++)
            sums[i][j] =
                p.continued ? dn_floats_load(p.sums + i * p.sum_pitch + j * WIDTH) : (dn_floats){0};
    }
    /* Unrolled, this loop makes GCC spill sums. */
#pragma GCC unroll 1
    for (int64_t k = 0; k < p.depth; k++) {
        __builtin_prefetch((const void *)(p.upcoming + 16 * (uintptr_t)k), 0, 2);
        add_outer_product(sums, p.input + k * p.input_step, p.input_pitch,
                          p.weights + k * p.weight_pitch, rows, vectors);
    }
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++)
            dn_floats_store(p.sums + i * p.sum_pitch + j * WIDTH, sums[i][j]);
    }
}

DN_INLINE void multiply_rows(const dn_product *product, int rows)
{
    if (product->columns <= WIDTH)
        multiply_tile(product, rows, 1);
    else if (PANEL_VECTORS > 2 && product->columns <= 2 * WIDTH)
        multiply_tile(product, rows, 2);
    else
        multiply_tile(product, rows, PANEL_VECTORS);
}

static void multiply(const dn_product *product)
{
    switch (product->rows) {
    case 1:
        multiply_rows(product, 1);
        break;
    case 2:
        multiply_rows(product, 2);
        break;
    case 3:
        multiply_rows(product, 3);
        break;
    case 4:
        multiply_rows(product, 4);
        break;
    case 5:
        multiply_rows(product, 5);
        break;
    default:
        multiply_rows(product, DN_PRODUCT_ROWS);
    }
}

DN_INLINE dn_ints first_lanes(int64_t count)
{
    static const int32_t lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (dn_ints)dn_floats_load(lanes) < (int32_t)count;
}

/* Reads no more than `count` values, and gives zeros for the rest. */
DN_INLINE dn_floats load_first(const float *from, int64_t count)
{
    if (count >= WIDTH)
        return dn_floats_load(from);
#if DN_VECTOR_BYTES == 64
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
#elif DN_VECTOR_BYTES == 32
    return _mm256_maskload_ps(from, (__m256i)first_lanes(count));
#else
    return (dn_floats){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
#endif
}

/* The larger, or NaN if either is. */
DN_INLINE dn_floats larger(dn_floats a, dn_floats b)
{
    return dn_floats_select(dn_is_nan(b), b, dn_at_least(a, b));
}

enum { TAP_ROWS = 4 };

/* One vector of columns in a few rows, which share its weights and hide each other's latency. */
DN_INLINE void join_vector(const dn_taps *t, dn_tap_mode mode, int64_t row, int rows,
                           int64_t column, int64_t width)
{
    float *const to = t->totals + row * t->total_pitch + column;
    dn_floats totals[TAP_ROWS];
    UNROLLED
    for (int i = 0; i < rows; i++)
        totals[i] = t->continued ? dn_floats_load(to + i * t->total_pitch)
                                 : dn_floats_of(mode == DN_TAPS_MAX ? -INFINITY : 0);
    for (int64_t tap = 0; tap < t->count; tap++) {
        const float *from = t->inputs[tap] + row * t->input_pitch + column;
        const dn_floats weights =
            mode == DN_TAPS_WEIGHTED ? load_first(t->weights[tap] + column, width) : (dn_floats){0};
        UNROLLED
        for (int i = 0; i < rows; i++) {
            const dn_floats x = load_first(from + i * t->input_pitch, width);
            if (mode == DN_TAPS_WEIGHTED)
                totals[i] = dn_multiply_add(x, weights, totals[i]);
            else
                totals[i] = mode == DN_TAPS_MAX ? larger(totals[i], x) : totals[i] + x;
        }
    }
    UNROLLED
    for (int i = 0; i < rows; i++)
        dn_floats_store(to + i * t->total_pitch, totals[i]);
}

DN_INLINE void join_rows(const dn_taps *taps, dn_tap_mode mode, int64_t row, int rows)
{
    int64_t column = 0;
    for (; column + WIDTH <= taps->columns; column += WIDTH)
        join_vector(taps, mode, row, rows, column, WIDTH);
    if (column < taps->columns)
        join_vector(taps, mode, row, rows, column, taps->columns - column);
}

DN_INLINE void join_block(const dn_taps *taps, dn_tap_mode mode)
{
    int64_t row = 0;
    for (; row + TAP_ROWS <= taps->rows; row += TAP_ROWS)
        join_rows(taps, mode, row, TAP_ROWS);
    for (; row < taps->rows; row++)
        join_rows(taps, mode, row, 1);
}

static void join_taps(const dn_taps *given)
{
    const dn_taps taps = *given; /* A copy, which no store can be thought to change. */
    if (taps.mode == DN_TAPS_WEIGHTED)
        join_block(&taps, DN_TAPS_WEIGHTED);
    else if (taps.mode == DN_TAPS_MAX)
        join_block(&taps, DN_TAPS_MAX);
    else
        join_block(&taps, DN_TAPS_SUM);
}

DN_INLINE float largest_lane(dn_floats x)
{
    if (dn_any(dn_is_nan(x)))
        return NAN;
#if DN_VECTOR_BYTES == 64
    return _mm512_reduce_max_ps(x);
#else
    float result = x[0];
    UNROLLED
    for (int lane = 1; lane < WIDTH; lane++)
        result = x[lane] > result ? x[lane] : result;
    return result;
#endif
}

DN_INLINE float sum_of_lanes(dn_floats x)
{
#if DN_VECTOR_BYTES == 64
    return _mm512_reduce_add_ps(x);
#else
    float sum = 0;
    UNROLLED
    for (int lane = 0; lane < WIDTH; lane++)
        sum += x[lane];
    return sum;
#endif
}

static float largest(const float *values, int64_t count)
{
    dn_floats best = dn_floats_of(-INFINITY);
    int64_t i = 0;
    /* Four vectors are joined among themselves first, so that they do not wait for each other. */
    for (; i + 4 * WIDTH <= count; i += 4 * WIDTH) {
        const float *x = values + i;
        const dn_floats low = larger(dn_floats_load(x), dn_floats_load(x + WIDTH));
        const dn_floats high = larger(dn_floats_load(x + 2 * WIDTH), dn_floats_load(x + 3 * WIDTH));
        best = larger(best, larger(low, high));
    }
    for (; i < count; i += WIDTH)
        best = larger(best, dn_floats_select(first_lanes(count - i),
                                             load_first(values + i, count - i), best));
    return largest_lane(best);
}

DN_INLINE dn_floats function_of(dn_row_function function, dn_floats x)
{
    return function == DN_OF_VALUES ? x : function == DN_OF_SQUARES ? x * x : dn_exp(x);
}

DN_INLINE float map_row(dn_row_function function, float centre, float *to, const float *from,
                        int64_t count)
{
    dn_floats sums = {0};
    int64_t i = 0;
    for (; i + WIDTH <= count; i += WIDTH) {
        const dn_floats x = function_of(function, dn_floats_load(from + i) - centre);
        dn_floats_store(to + i, x);
        sums += x;
    }
    if (i < count) {
        dn_floats x = function_of(function, load_first(from + i, count - i) - centre);
        x = dn_floats_select(first_lanes(count - i), x, (dn_floats){0});
        dn_floats_store(to + i, x);
        sums += x;
    }
    return sum_of_lanes(sums);
}

static float map(dn_row_function function, float centre, float *to, const float *from,
                 int64_t count)
{
    if (function == DN_OF_VALUES)
        return map_row(DN_OF_VALUES, centre, to, from, count);
    if (function == DN_OF_SQUARES)
        return map_row(DN_OF_SQUARES, centre, to, from, count);
    return map_row(DN_OF_EXPONENTIALS, centre, to, from, count);
}

static void scale(float *values, int64_t count, float factor)
{
    for (int64_t i = 0; i < count; i += WIDTH)
        dn_floats_store(values + i, dn_floats_load(values + i) * factor);
}

#define DN_MICRO_KERNELS                                                                           \
    {                                                                                              \
        PANEL, multiply, join_taps, largest, map, scale                                            \
    }

#endif
