/* What the matrix product's turns read: a stage of the depth, as float32. */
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

typedef struct dn_float_rows {
    const float *values;
    int64_t pitch, step; /* From row to row, and from column to column. */
} dn_float_rows;

/* Each gives a patch of its operand: in place where it can, else converted into `room`, which holds
 * DN_BLOCK_ROWS × DN_STAGE_DEPTH and DN_STAGE_FLOATS floats. Padding reads as zero. The weights'
 * patch is at most a panel wide, and may be read up to a whole panel. */
dn_float_rows dn_gemm_stage_input(const dn_computation *c, dn_patch patch, float *room);
dn_float_rows dn_gemm_stage_weights(const dn_computation *c, dn_patch patch, float *room);

#endif
