/* Decodes weights that lie along the columns, which need no transposing. */
#ifndef DN_BACKEND_CPU_COMPUTE_STRIP_ACROSS_H
#define DN_BACKEND_CPU_COMPUTE_STRIP_ACROSS_H

#include "backend/cpu/kernels/compute/strip_lanes.h"

/* One to a value, in its lowest bits. What lies above them is undefined. */
DN_INLINE dn_uints load_nibbles(const uint8_t *from)
{
    static const uint32_t shifts[] = {0, 4, 8, 12, 16, 20, 24, 28, 0, 4, 8, 12, 16, 20, 24, 28};
    dn_ints words = dn_ints_of((int32_t)dn_bits_get(from, 0, DN_MIN(WIDTH / 2, WORD_BYTES)));
#if DN_VECTOR_BYTES == 64
    words = (dn_ints)_mm512_mask_set1_epi32((__m512i)words, 0xff00,
                                            (int32_t)dn_bits_get(from, 1, WORD_BYTES));
#endif
    return (dn_uints)words >> (dn_uints)dn_floats_load(shifts);
}

/* `real` is 0 for integers. */
DN_INLINE void decode_panel_as(const dn_strip *strip, dunnage_dtype real, int bits)
{
    dn_strip s = *strip;
    const uint32_t sign = real ? 0 : (uint32_t)dn_dtype_is_signed_integer(s.dtype) << (bits - 1);
    for (int64_t k = 0, block = 0; k < s.depth; block++) {
        dn_floats scales[PANEL_VECTORS], zeros[PANEL_VECTORS];
        UNROLLED
        for (int v = 0; v < PANEL_VECTORS; v++) {
            scales[v] = load_parameter(s.scales, block, v, 1);
            zeros[v] = load_parameter(s.zeros, block * s.zero_step, v, 0) +
                       (real ? -0.0F : carrier(0) + (float)sign);
        }
        const int64_t end = s.scales ? DN_MIN(s.depth, (block + 1) * s.block - s.skipped) : s.depth;
        for (; k < end; k++, s.to += PANEL) {
            for (int at = 0; s.upcoming && at < PANEL * bits / 8; at += DN_LINE_BYTES)
                dn_prefetch((const void *)(s.upcoming + (uintptr_t)(k * s.pitch + at)));
            UNROLLED
            for (int v = 0; v < PANEL_VECTORS; v++) {
                const uint8_t *from = s.bytes + k * s.pitch + v * WIDTH * bits / 8;
                const dn_floats number =
                    real        ? dn_load_floats(from, real)
                    : bits == 4 ? carry(load_nibbles(from), 0, 0xf, sign)
                                : carry((dn_uints)dn_load_widened(from, 1), 0, UINT32_MAX, sign);
                dn_floats_store(s.to + v * WIDTH, (number - zeros[v]) * scales[v]);
            }
        }
    }
}

#define DECODE(number, NAME, name, bits, ...)                                                      \
    if ((bits) <= 32 && s->dtype == DUNNAGE_##NAME)                                                \
        decode_panel_as(s, DUNNAGE_##NAME, bits);

static void decode_panel(const dn_strip *s)
{
    if (dn_dtype_is_float(s->dtype)) {
        DN_EACH_FLOAT_DTYPE(DECODE)
    } else if (dunnage_dtype_bits(s->dtype) == 4) {
        decode_panel_as(s, 0, 4);
    } else {
        decode_panel_as(s, 0, 8);
    }
}

#undef DECODE

DN_INLINE void multiply_panel_as(const dn_product *product, const uint8_t *weights,
                                 dunnage_dtype dtype, int rows)
{
    enum { AHEAD_BYTES = 4096 };
    const dn_product p = *product;
    const int size = dtype == DUNNAGE_FLOAT32 ? 4 : 2;
    dn_floats sums[DN_PRODUCT_ROWS][PANEL_VECTORS];
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int v = 0; v < PANEL_VECTORS; v++)
            sums[i][v] = dn_floats_load(p.sums + i * p.sum_pitch + v * WIDTH);
    }
#pragma GCC unroll 1
    for (int64_t k = 0; k < p.depth; k++, weights += PANEL * size) {
        UNROLLED
        for (int at = 0; at < PANEL * size; at += DN_LINE_BYTES)
            dn_prefetch((const void *)((uintptr_t)weights + AHEAD_BYTES + (uintptr_t)at));
        UNROLLED
        for (int v = 0; v < PANEL_VECTORS; v++) {
            const dn_floats row = dn_load_floats(weights + v * WIDTH * size, dtype);
            UNROLLED
            for (int i = 0; i < rows; i++)
                sums[i][v] =
                    dn_multiply_add(dn_floats_of(p.input[i * p.input_pitch + k]), row, sums[i][v]);
        }
    }
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int v = 0; v < PANEL_VECTORS; v++)
            dn_floats_store(p.sums + i * p.sum_pitch + v * WIDTH, sums[i][v]);
    }
}

DN_INLINE void multiply_panel_of(const dn_product *product, const void *weights,
                                 dunnage_dtype dtype)
{
    UNROLLED
    for (int rows = 1; rows <= DN_PRODUCT_ROWS; rows++) {
        if (product->rows == rows)
            multiply_panel_as(product, weights, dtype, rows);
    }
}

static void multiply_panel(const dn_product *product, const void *weights, dunnage_dtype dtype)
{
    if (dtype == DUNNAGE_FLOAT32)
        multiply_panel_of(product, weights, DUNNAGE_FLOAT32);
    else if (dtype == DUNNAGE_FLOAT16)
        multiply_panel_of(product, weights, DUNNAGE_FLOAT16);
    else
        multiply_panel_of(product, weights, DUNNAGE_BFLOAT16);
}

#endif
