/* What the decoders of strips share: how bytes get into lanes, and where weights go from there. */
#ifndef DN_BACKEND_CPU_COMPUTE_STRIP_LANES_H
#define DN_BACKEND_CPU_COMPUTE_STRIP_LANES_H

#include "backend/cpu/kernels/compute/micro_width.h"
#include "backend/cpu/kernels/compute/strip.h"
#include "backend/cpu/kernels/simd/transpose.h"
#include "backend/cpu/kernels/simd/widen.h"

/* Two sums hide each other's latency. */
enum { VECTORS = 2, STRIP = VECTORS * WIDTH, WORD_BYTES = DN_WORD_BITS / 8 };

#define EACH_VECTOR(v)                                                                             \
    UNROLLED for (int v = 0; v < VECTORS; v++) /* NOLINT(*-macro-parentheses)                      \
                                                */

/* Up to this many bytes of each column are transposed at a time. */
enum { TURNED_BYTES = DN_MOST_BLOCK_BYTES };

/* The same word of each column. */
typedef dn_uints word_row[VECTORS];

typedef struct turned {
    word_row words[TURNED_BYTES / WORD_BYTES];
} turned;

/* Each column's lanes are loaded together, since columns may compete for one set of the cache. */
DN_INLINE void turn_lanes(word_row *to, const uint8_t *from, int64_t pitch, int lanes)
{
    enum { SIDE = DN_LANE_BYTES / WORD_BYTES };
    for (int v = 0; v < VECTORS; v++) {
        dn_lanes squares[DN_LANES][SIDE];
        UNROLLED
        for (int i = 0; i < SIDE; i++) {
            UNROLLED
            for (int lane = 0; lane < lanes; lane++)
                squares[lane][i] = dn_lanes_load_spaced(
                    from + (v * WIDTH + i) * pitch + lane * DN_LANE_BYTES, SIDE * pitch);
        }
        UNROLLED
        for (int lane = 0; lane < lanes; lane++) {
            turn_squares(squares[lane], WORD_BYTES);
            UNROLLED
            for (int i = 0; i < SIDE; i++)
                to[lane * SIDE + i][v] = (dn_uints)squares[lane][i];
        }
    }
}

/* Transposes `count` bytes of each column, from `offset` on. */
static void turn(turned *to, const dn_strip *s, int64_t offset, int64_t count)
{
    const int64_t lanes = dn_divide_up(count, DN_LANE_BYTES);
    const uint8_t *from = s->bytes + offset;
    int64_t pitch = s->pitch;
    uint8_t copies[STRIP * TURNED_BYTES];
    if (s->columns < STRIP || offset + lanes * DN_LANE_BYTES > s->readable) {
        pitch = lanes * DN_LANE_BYTES;
        memset(copies, 0, (size_t)(STRIP * pitch));
        for (int64_t j = 0; j < s->columns; j++)
            memcpy(copies + j * pitch, from + j * s->pitch, (size_t)count);
        from = copies;
    }
    int64_t at = 0;
    for (; at + DN_VECTOR_BYTES <= lanes * DN_LANE_BYTES; at += DN_VECTOR_BYTES)
        turn_lanes(&to->words[at / WORD_BYTES], from + at, pitch, DN_LANES);
    for (; at < count; at += DN_LANE_BYTES)
        turn_lanes(&to->words[at / WORD_BYTES], from + at, pitch, 1);
}

/* Takes weights, in the order of the depth. */
typedef struct sink {
    dn_floats sums[VECTORS];
    float *to;
    const float *input;
    uintptr_t upcoming;
    bool multiplies; /* A constant. */
} sink;

DN_INLINE sink open_sink(const dn_strip *s, bool multiplies)
{
    sink out = {.to = s->to, .input = s->input, .upcoming = s->upcoming, .multiplies = multiplies};
    EACH_VECTOR (v)
        out.sums[v] = multiplies ? dn_floats_load(s->to + v * WIDTH) : (dn_floats){0};
    return out;
}

DN_INLINE void put(sink *out, const dn_floats *weights)
{
    EACH_VECTOR (v) {
        if (out->multiplies)
            out->sums[v] = dn_multiply_add(dn_floats_of(*out->input), weights[v], out->sums[v]);
        else
            dn_floats_store(out->to + v * WIDTH, weights[v]);
    }
    if (out->multiplies)
        out->input++;
    else
        out->to += PANEL;
}

DN_INLINE void close_sink(const sink *out)
{
    EACH_VECTOR (v) {
        if (out->multiplies)
            dn_floats_store(out->to + v * WIDTH, out->sums[v]);
    }
}

/* Called as bytes are decoded and not as they are turned, so that memory is never idle. */
DN_INLINE void prefetch_upcoming(sink *out, int bytes)
{
    if (!out->upcoming)
        return;
    for (int at = 0; at < bytes; at += DN_LINE_BYTES)
        dn_prefetch((const void *)(out->upcoming + (uintptr_t)at));
    out->upcoming += (uintptr_t)bytes;
}

/* A vector of one block's scales or zero points. */
DN_INLINE dn_floats load_parameter(const float *rows, int64_t block, int vector, float absent)
{
    return rows ? dn_floats_load(rows + block * PANEL + vector * WIDTH) : dn_floats_of(absent);
}

/* From the low half of each word. */
DN_INLINE dn_floats widen_half(dn_uints words, dunnage_dtype dtype)
{
    if (dtype == DUNNAGE_BFLOAT16)
        return (dn_floats)(words << 16);
    uint16_t halves[WIDTH];
    dn_store_narrowed(halves, (dn_ints)words, 2);
    return dn_load_floats(halves, dtype);
}

/* An integer becomes a float without a conversion, when its bits are put into the fraction of the
 * power of two that makes the lowest of them worth 1. */
DN_INLINE float carrier(int lowest_bit)
{
    return (float)(1 << (23 - lowest_bit));
}

/* The carrier plus the integer that `mask` selects from `lowest_bit` on, with `flip` inverted. */
DN_INLINE dn_floats carry(dn_uints word, int lowest_bit, uint32_t mask, uint32_t flip)
{
    const uint32_t power = (uint32_t)(127 + 23 - lowest_bit) << 23;
    return (dn_floats)((word & mask << lowest_bit) ^ (power | flip << lowest_bit));
}

#endif
