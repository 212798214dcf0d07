/* What a turn of the matrix product computes, a block, and what it reads: stages of the depth. */
#ifndef DN_BACKEND_CPU_COMPUTE_GEMM_H
#define DN_BACKEND_CPU_COMPUTE_GEMM_H

#include "backend/cpu/kernels/compute/compute.h"

/* A turn's sums and input stay in the second cache, and a panel's stage in or near the first. */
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

/* Of the stage from `k` on. It ends with a line of taps if those are copied. */
int64_t dn_gemm_stage_depth(const dn_blocking *blocking, int64_t k);

/* Multiplies any number of rows by one panel, in tiles of nearly equal height. */
void dn_gemm_multiply_panel(const dn_computation *c, dn_product product);

/* Where the block's weights after this patch start. They come from memory, so they are prefetched.
 */
uintptr_t dn_gemm_upcoming_weights(const dn_computation *c, dn_patch block, dn_patch weights);

typedef struct dn_float_rows {
    const float *values;
    int64_t pitch, step;      /* From row to row, and from column to column. */
    const dn_input_run *runs; /* If not NULL, in place of all that. */
} dn_float_rows;

enum { DN_MOST_RUNS = 64, DN_MOST_RUN_SHIFT = 1024 };

typedef struct dn_input_room {
    _Alignas(64) float values[DN_BLOCK_ROWS * DN_STAGE_DEPTH];
    dn_input_run runs[DN_MOST_RUNS];
    /* Runs share the first, unless some of their rows are padding. */
    uintptr_t rows[DN_BLOCK_ROWS], padded_rows[DN_MOST_RUNS][DN_BLOCK_ROWS];
    int64_t first_line; /* The column from which `values` holds lines of taps. For new rows, -1. */
} dn_input_room;

/* Each gives a patch of its operand: in place where it can, else converted into `room`, which for
 * the weights holds DN_STAGE_FLOATS. Padding reads as zero. The weights' patch is at most a panel
 * wide, and may be read in whole vectors. */
dn_float_rows dn_gemm_stage_input(const dn_computation *c, dn_patch patch, dn_input_room *room);
dn_float_rows dn_gemm_stage_weights(const dn_computation *c, dn_patch patch, float *room);

/* Describes a patch of the input in the room's runs, where it lies. That takes float32 channels
 * that lie together. Its padding can be read at a shift of up to DN_MOST_RUN_SHIFT. */
bool dn_gemm_can_locate(const dn_problem *problem, int64_t depth);
void dn_gemm_locate_input(const dn_computation *c, dn_patch patch, dn_input_room *room);

/* The same with a copy, in which a run is a whole line of taps. It is for a few channels, and for
 * those that have to be converted or brought together. Returns false for any other patch. */
bool dn_gemm_copy_lines(const dn_computation *c, dn_patch patch, dn_input_room *room);

/* Of `span` positions along the input's last spatial axis, from the one that `row` reads at
 * `column`: those that are no padding, and where they lie, with a column for each channel. */
typedef struct dn_input_line {
    int64_t begin, end;
    dn_tile_strides at;
} dn_input_line;

dn_input_line dn_gemm_input_line(const dn_computation *c, int64_t row, int64_t column,
                                 int64_t span);

/* Whether no patch of the weights needs its room, which then does not limit a stage. */
bool dn_gemm_reads_weights_in_place(const dn_computation *c);

/* A patch of an int8 or uint8 input, of any depth, in rows `pitch` bytes apart. */
void dn_gemm_copy_bytes(const dn_computation *c, dn_patch patch, uint8_t padding, uint8_t *room,
                        int64_t pitch);

/* Each computes the product, or returns false if it is of another kind: one that may round its
 * input for quantized or packed weights, a convolution in narrow groups, one to a few channels, and
 * one of a few rows. */
bool dn_cpu_gemm_rounded(const dn_computation *c);
bool dn_cpu_gemm_groups(const dn_computation *c);
bool dn_cpu_gemm_thin(const dn_computation *c);
bool dn_cpu_gemv(const dn_computation *c);

#endif
