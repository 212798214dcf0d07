/* Weights that lie along the depth, as in x @ w.T, are read a strip at a time: two vectors' worth
 * of neighbouring columns. Their bytes are transposed first and decoded afterwards. So each lane of
 * a vector has a column, and its sum goes through the depth in order, as it does for any other
 * layout.
 */
#ifndef DN_BACKEND_CPU_COMPUTE_STRIP_H
#define DN_BACKEND_CPU_COMPUTE_STRIP_H

#include "backend/cpu/kernels/compute/micro.h"

enum { DN_WIDEST_STRIP = 32, DN_WORD_BITS = 32 };

typedef struct dn_strip {
    const uint8_t *bytes; /* The first column's. */
    int64_t pitch, columns;
    int64_t readable; /* How far from its start any column may be read. */

    /* Whole runs of blocks, or whole words of integers of up to 8 bits, or of floats. */
    const dn_block_format *format;
    dunnage_dtype dtype;
    int64_t depth;

    /* Quantized weights have a row of these, or only of scales, a panel wide, for each `block` of
     * the depth. */
    const float *scales, *zeros;
    int64_t block;
    int zero_step; /* 0 if all blocks share the first row of zeros, else 1. */

    int64_t skipped; /* Positions of the first block, of either kind, that precede the strip. */

    /* Without an input, gets a row of weights for each position of the depth, a panel apart. With
     * one, is a row of sums that its product is added to. All the strip's width is written. */
    float *to;
    const float *input;

    /* Or the input is rounded: for each `unit` of the depth, one of these for each of its rows. */
    const struct dn_rounded_unit *rounded;
    int unit;
    int64_t rows, sum_pitch;

    uintptr_t upcoming; /* Unless 0, as many bytes as a whole strip has are prefetched from here. */
} dn_strip;

typedef struct dn_strip_kernels {
    int width; /* In columns. It divides the panel. */
    void (*decode)(const dn_strip *strip);

    /* The same without an input, for a whole panel of numbers that lie along the columns. The pitch
     * is then from one position of the depth to the next, also from `upcoming` on. */
    void (*decode_panel)(const dn_strip *panel);

    /* A product that adds to its sums, for a whole panel of floats of this type, whose rows follow
     * each other. It prefetches for itself. */
    void (*multiply_panel)(const dn_product *product, const void *weights, dunnage_dtype dtype);
} dn_strip_kernels;

extern const dn_strip_kernels dn_strip_portable, dn_strip_avx2, dn_strip_avx512;

#endif
