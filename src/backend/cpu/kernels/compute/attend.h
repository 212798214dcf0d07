/* The inner loops of attention. They are written once, in attend_kernels.h, and compiled for each
 * instruction set. */
#ifndef DN_BACKEND_CPU_COMPUTE_ATTEND_H
#define DN_BACKEND_CPU_COMPUTE_ATTEND_H

#include "backend/cpu/kernels/kernels.h"

/* The scores that exist at one time are those of this many keys, by up to this many rows. */
enum { DN_BLOCK_KEYS = 64, DN_BLOCK_ROWS = 64 };

/* A softmax that is taken a block of keys at a time. Each row has its largest score so far, and the
 * total of its weights and the sums of its weighted values, where a weight is e^(score − largest).
 *
 * Scores are [keys, DN_BLOCK_ROWS] and sums [size, DN_BLOCK_ROWS], so that vectors run across rows.
 * With few rows they are [rows, DN_BLOCK_KEYS] and [rows, size]. */
typedef struct dn_softmax {
    float *scores, *sums;
    int64_t rows, keys, size;
    float softcap;
    const float *mask; /* To be added, or NULL. It lies as the scores do, or */
    bool mask_repeats; /* has one value for each key. */
    float largest[DN_BLOCK_ROWS], totals[DN_BLOCK_ROWS];
    int32_t first[DN_BLOCK_ROWS], end[DN_BLOCK_ROWS]; /* Of the block's keys that a row sees. */
} dn_softmax;

/* The keys or the values of a block, each `size` packed elements: whole vectors of them. */
typedef struct dn_entries {
    const void *tokens[DN_BLOCK_KEYS]; /* Up to a multiple of four can be read. */
    dunnage_dtype dtype;
    int64_t size;
    int64_t ahead; /* What is this many bytes after them is prefetched. */
} dn_entries;

typedef struct dn_attend_kernels {
    int width; /* Of a vector, in floats. */

    /* Turn the scores into weights, and bring the rest of the softmax up to date. The weighted
     * values are left to be added. */
    void (*weigh_many)(dn_softmax *softmax);
    void (*weigh_few)(dn_softmax *softmax);

    void (*widen)(float *to, const dn_entries *entries, int64_t count); /* To [count, size]. */

    /* For few rows. `queries` is [rows, size]. */
    void (*score)(const dn_softmax *softmax, const float *queries, const dn_entries *keys);
    void (*add_values)(const dn_softmax *softmax, const dn_entries *values);
} dn_attend_kernels;

extern const dn_attend_kernels dn_attend_portable, dn_attend_avx2, dn_attend_avx512;

#endif
