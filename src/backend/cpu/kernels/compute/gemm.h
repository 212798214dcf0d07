/* What a turn of the matrix product computes, a block, and what it reads: stages of the depth. */
#ifndef DN_BACKEND_CPU_COMPUTE_GEMM_H
#define DN_BACKEND_CPU_COMPUTE_GEMM_H

#include "backend/cpu/kernels/compute/compute.h"

/* A turn's sums and input stay in the second cache, and a panel's stage in the first. */
enum {
    DN_BLOCK_ROWS = 16 * DN_PRODUCT_ROWS,
    DN_BLOCK_COLUMNS = 256,
    DN_STAGE_DEPTH = 288, /* A multiple of a 3 × 3 window's taps, and of a line of cache. */
    DN_STAGE_FLOATS = 144 * DN_WIDEST_PANEL,
};

typedef struct dn_blocking {
    const dn_computation *c;
    int64_t row_blocks, column_blocks;
    int64_t panels; /* Across all the columns. */
    int64_t stage;  /* A multiple of 16. */
} dn_blocking;

typedef struct dn_gemm_block {
    dn_patch patch; /* Of the destination, with the columns counted within their group. */
    int64_t pitch;  /* Its columns, in whole panels. */
    int64_t batch, group;
} dn_gemm_block;

/* Shares the blocks among the threads. `deepest`, a multiple of 16, bounds the stage. */
typedef void dn_block_turn(void *blocking, size_t index);
void dn_gemm_for_blocks(const dn_computation *c, int64_t deepest, dn_block_turn *turn);
dn_gemm_block dn_gemm_block_at(const dn_blocking *blocking, int64_t index);

/* Where the block's weights after this patch start. They come from memory, so they are prefetched.
 */
uintptr_t dn_gemm_upcoming_weights(const dn_computation *c, dn_patch block, dn_patch weights);

typedef struct dn_float_rows {
    const float *values;
    int64_t pitch, step; /* From row to row, and from column to column. */
} dn_float_rows;

/* Each gives a patch of its operand: in place where it can, else converted into `room`, which holds
 * DN_BLOCK_ROWS × DN_STAGE_DEPTH and DN_STAGE_FLOATS floats. Padding reads as zero. The weights'
 * patch is at most a panel wide, and may be read up to a whole panel. */
dn_float_rows dn_gemm_stage_input(const dn_computation *c, dn_patch patch, float *room);
dn_float_rows dn_gemm_stage_weights(const dn_computation *c, dn_patch patch, float *room);

/* A patch of an int8 or uint8 input, of any depth, in rows `pitch` bytes apart. */
void dn_gemm_copy_bytes(const dn_computation *c, dn_patch patch, uint8_t padding, uint8_t *room,
                        int64_t pitch);

/* Each computes the product, or returns false if it is of another kind: one that may round its
 * input for quantized or packed weights, and one of a few rows. */
bool dn_cpu_gemm_rounded(const dn_computation *c);
bool dn_cpu_gemv(const dn_computation *c);

#endif
