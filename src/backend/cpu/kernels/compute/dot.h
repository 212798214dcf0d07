/* The inner loops of integer products. They are written once, in dot_kernels.h, and compiled for
 * each instruction set, with and without its dot product. All sums wrap at 32 bits. */
#ifndef DN_BACKEND_CPU_COMPUTE_DOT_H
#define DN_BACKEND_CPU_COMPUTE_DOT_H

#include "backend/cpu/kernels/kernels.h"

/* sums (+)= input × weights, for any number of rows and one panel of columns. The weights are
 * [quads, panel, DN_QUAD]. The input has the signedness that the weights lack, or with `same_signs`
 * theirs. Sums are written in whole vectors. */
typedef struct dn_dot_product {
    uint32_t *sums;
    const uint8_t *input, *weights;
    int64_t sum_pitch, input_pitch;
    int64_t rows, columns, quads;
    bool signed_weights;
    bool continued;     /* Adds to the sums. */
    uintptr_t upcoming; /* As many bytes as the weights have are prefetched from here. */
} dn_dot_product;

/* sums[r][c] += bias[c] − row_zeros[r] × column_sums[c] − row_sums[r] × column_zeros[c], in whole
 * vectors. */
typedef struct dn_dot_correction {
    uint32_t *sums;
    const uint32_t *row_zeros, *row_sums, *column_zeros, *column_sums, *bias;
    int64_t rows, columns, pitch;
    bool to_floats; /* Each then becomes a float32 in its place. */
} dn_dot_correction;

/* As dn_taps, for a depthwise convolution. A flip is 0x80 for signed bytes, else 0. */
typedef struct dn_dot_taps {
    uint32_t *totals;
    const uint8_t *const *inputs, *const *weights;
    int64_t total_pitch, input_pitch;
    int64_t rows, columns, count;
    uint8_t input_flip, weight_flip;
    uint32_t input_zero;
    const uint32_t *weight_zeros, *bias; /* Of each column. The totals start from the bias. */
    bool continued, to_floats;
} dn_dot_taps;

typedef struct dn_dot_kernels {
    void (*multiply)(const dn_dot_product *product);
    /* Flips these bits of each byte in a row of a product's input, and returns their sum. `count`
     * is a multiple of DN_LINE_BYTES. */
    uint32_t (*flip_and_sum)(uint8_t *row, int64_t count, uint8_t flip, bool signed_weights);
    void (*correct)(const dn_dot_correction *correction);
    void (*join_taps)(const dn_dot_taps *taps);
    bool same_signs; /* ARM multiplies bytes of one signedness, and x86 unsigned by signed ones. */
} dn_dot_kernels;

extern const dn_dot_kernels dn_dot_portable, dn_dot_avx2, dn_dot_avx2_vnni, dn_dot_avx512,
    dn_dot_avx512_vnni, dn_dot_dotprod;

#endif
