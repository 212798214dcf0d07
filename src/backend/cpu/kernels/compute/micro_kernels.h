/* The micro-kernels, at the vector width of the including file. */
#ifndef DN_BACKEND_CPU_COMPUTE_MICRO_KERNELS_H
#define DN_BACKEND_CPU_COMPUTE_MICRO_KERNELS_H

#include "backend/cpu/kernels/compute/micro_product.h"
#include "backend/cpu/kernels/compute/micro_taps.h"
#include "backend/cpu/kernels/simd/functions.h"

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

/* sum_across adds in the same order. */
DN_INLINE float sum_of_lanes(dn_floats x)
{
#if DN_VECTOR_BYTES == 64
    const __m256 half = _mm512_castps512_ps256(x) + _mm512_extractf32x8_ps(x, 1);
    const __m128 quarter = _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
    return (quarter[0] + quarter[2]) + (quarter[1] + quarter[3]);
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

/* Calls kernel(..., function) with the function as a constant. */
#define FOR_FUNCTION(function, kernel, ...)                                                        \
    ((function) == DN_OF_VALUES    ? kernel(__VA_ARGS__, DN_OF_VALUES)                             \
     : (function) == DN_OF_SQUARES ? kernel(__VA_ARGS__, DN_OF_SQUARES)                            \
                                   : kernel(__VA_ARGS__, DN_OF_EXPONENTIALS))

DN_INLINE float map_row(float centre, float *to, const float *from, int64_t count,
                        dn_row_function function)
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
    return FOR_FUNCTION(function, map_row, centre, to, from, count);
}

static void scale(float *values, int64_t count, float factor)
{
    for (int64_t i = 0; i < count; i += WIDTH)
        dn_floats_store(values + i, dn_floats_load(values + i) * factor);
}

/* ---- With a row in each lane ---- */

static void largest_across(const dn_across *rows, float *to)
{
    const dn_across r = *rows;
    for (int64_t i = 0; i < r.count; i += WIDTH)
        dn_floats_store(to + i, dn_floats_of(-INFINITY));
    for (int64_t k = 0; k < r.depth; k++) {
        for (int64_t i = 0; i < r.count; i += WIDTH)
            dn_floats_store(to + i, larger(dn_floats_load(to + i),
                                           load_first(r.values + k * r.pitch + i, r.count - i)));
    }
}

DN_INLINE dn_floats value_across(const dn_across *r, dn_row_function function, int64_t k, int64_t i)
{
    return function_of(function, load_first(r->values + k * r->pitch + i, r->count - i) -
                                     dn_floats_load(r->centres + i));
}

/* What would be the lanes of a row's sum in map_row are vectors of their own. */
DN_INLINE void sum_across_as(const dn_across *rows, float *to, dn_row_function function)
{
    enum { TURNS = 4 }; /* Each sum takes this many values while it is in a register. */
    const dn_across r = *rows;
    dn_floats sums[DN_MOST_ACROSS / WIDTH][WIDTH];
    memset(sums, 0, (size_t)dn_divide_up(r.count, WIDTH) * sizeof *sums);
    for (int64_t first = 0; first < r.depth; first += TURNS * WIDTH) {
        const int64_t end = DN_MIN(first + TURNS * WIDTH, r.depth);
        for (int64_t lane = 0; lane < DN_MIN(WIDTH, end - first); lane++) {
            for (int64_t i = 0; i < r.count; i += WIDTH) {
                dn_floats sum = sums[i / WIDTH][lane];
                for (int64_t k = first + lane; k < end; k += WIDTH)
                    sum += value_across(&r, function, k, i);
                sums[i / WIDTH][lane] = sum;
            }
        }
    }
    for (int64_t i = 0; i < r.count; i += WIDTH) {
        dn_floats *lanes = sums[i / WIDTH];
#if DN_VECTOR_BYTES == 64
        for (int half = WIDTH / 2; half > 0; half /= 2) {
            for (int lane = 0; lane < half; lane++)
                lanes[lane] += lanes[lane + half];
        }
#else
        for (int lane = 1; lane < WIDTH; lane++)
            lanes[0] += lanes[lane];
#endif
        dn_floats_store(to + i, lanes[0]);
    }
}

DN_INLINE void map_across_as(const dn_across *rows, const float *factors, float *to, int64_t pitch,
                             dn_row_function function)
{
    const dn_across r = *rows;
    for (int64_t k = 0; k < r.depth; k++) {
        for (int64_t i = 0; i < r.count; i += WIDTH)
            dn_floats_store(to + k * pitch + i,
                            value_across(&r, function, k, i) * dn_floats_load(factors + i));
    }
}

static void sum_across(const dn_across *rows, float *sums)
{
    FOR_FUNCTION(rows->function, sum_across_as, rows, sums);
}

static void map_across(const dn_across *rows, const float *factors, float *to, int64_t pitch)
{
    FOR_FUNCTION(rows->function, map_across_as, rows, factors, to, pitch);
}

#define DN_MICRO_KERNELS                                                                           \
    {                                                                                              \
        WIDTH, PANEL, multiply, join_taps, largest, map, scale, largest_across, sum_across,        \
            map_across                                                                             \
    }

#endif
