/* The compute kernels: one for each kind of problem. Each turn of one works on a block in float32
 * in its thread's workspace, so none needs memory from a graph's arena. */
#ifndef DN_BACKEND_CPU_COMPUTE_H
#define DN_BACKEND_CPU_COMPUTE_H

#include "backend/cpu/kernels/compute/dot.h"
#include "backend/cpu/kernels/compute/micro.h"
#include "backend/cpu/kernels/compute/rounded.h"
#include "backend/cpu/kernels/epilogue.h"
#include "layout/problem.h"

typedef struct dn_computation {
    const dn_cpu *cpu;
    const dn_work *work;
    const dn_micro_kernels *micro;
    const dn_strip_kernels *strips;
    const dn_dot_kernels *dot;
    const dn_rounded_kernels *rounded;
    dn_problem problem;
    dn_epilogue epilogue;
} dn_computation;

/* A part of a matrix. */
typedef struct dn_patch {
    int64_t row, rows, column, columns;
} dn_patch;

/* An operand's storage. */
static inline void *dn_computation_storage(const dn_computation *c, int operand)
{
    return (void *)(uintptr_t)c->work->addresses[operand];
}

/* Whether an operand's rows can be read where they are, as far as dn_walk_run goes. */
static inline bool dn_matrix_has_float_rows(const dn_matrix *matrix)
{
    return matrix->dtype == DUNNAGE_FLOAT32 && dn_walk_stride(&matrix->columns) == 1;
}

/* Whether the patch's rows are evenly spaced, and each lies together. */
static inline bool dn_patch_is_plain(const dn_matrix *matrix, dn_patch patch)
{
    return dn_walk_stride(&matrix->columns) == 1 &&
           dn_walk_run(&matrix->rows, patch.row, patch.rows) == patch.rows &&
           dn_walk_run(&matrix->columns, patch.column, patch.columns) == patch.columns;
}

/* Places a tile, which must end where dn_walk_run does. */
static inline dn_tile_strides dn_matrix_tile(const dn_matrix *matrix, int64_t row, int64_t column)
{
    return (dn_tile_strides){dn_matrix_offset(matrix, row, column), dn_walk_stride(&matrix->rows),
                             dn_walk_stride(&matrix->columns)};
}

/* Converts `count` elements, `stride` apart from `offset` in an operand's storage, to floats. */
void dn_computation_read(const dn_computation *c, int operand, int64_t offset, int64_t stride,
                         int64_t count, float *to);

/* The same for rows × columns of them, which go where `to` places them in `room`. */
void dn_computation_read_plane(const dn_computation *c, int operand, dn_tile_strides from,
                               int64_t rows, int64_t columns, float *room, dn_tile_strides to);

/* Columns of one row as floats: the storage itself where it can be, else `room`. */
const float *dn_computation_row(const dn_computation *c, int operand, int64_t row, int64_t column,
                                int64_t count, float *room);

/* For a patch of an integer product's results, in 32 bits: the input's zero point in each row, and
 * the weights' zero point and the epilogue's bias in each column. */
void dn_computation_offsets(const dn_computation *c, dn_patch patch, uint32_t *input_zeros,
                            uint32_t *weight_zeros, uint32_t *bias);

/* Takes a patch of results through the job's steps and into the destination. */
void dn_computation_finish(const dn_computation *c, dn_patch patch, const float *values,
                           int64_t pitch);

/* The same for values that have been through the epilogue's affine steps. */
void dn_computation_finish_rest(const dn_computation *c, dn_patch patch, const float *values,
                                int64_t pitch);

/* The same for `values` whose rows are the patch's columns. */
void dn_computation_finish_across(const dn_computation *c, dn_patch patch, const float *values,
                                  int64_t pitch);

/* A float sum over a row is cut into pieces of this many values, which are added in float64. */
enum { DN_ROW_PIECE = 4096 };

typedef void dn_row_turn(const dn_computation *c, int64_t first, int64_t end);

/* Shares the problem's rows among the threads. `cost` is how many values each row reads. */
void dn_computation_for_rows(const dn_computation *c, int64_t cost, dn_row_turn *turn);

/* The same for a job of the form PARTS. A turn counts the first part of each row, then the second.
 */
void dn_computation_for_parts(const dn_computation *c, dn_row_turn *turn);

/* Up to `most` of those parts, from rows that are evenly spaced in every operand. */
dn_patch dn_computation_parts(const dn_computation *c, int64_t first, int64_t most);

void dn_cpu_gemm(const dn_computation *c);
void dn_cpu_gemm_integer(const dn_computation *c);
void dn_cpu_window(const dn_computation *c);
void dn_cpu_argmax(const dn_computation *c);
void dn_cpu_attention(const dn_computation *c);
void dn_cpu_join(const dn_computation *c);
void dn_cpu_unpack(const dn_computation *c);
void dn_cpu_sort(const dn_computation *c);
void dn_cpu_scan(const dn_computation *c);
void dn_cpu_recurrence(const dn_computation *c);
void dn_cpu_suppression(const dn_computation *c);
void dn_cpu_rows(const dn_computation *c);
bool dn_cpu_rows_across(const dn_computation *c); /* False unless the rows are neighbours. */
void dn_cpu_rows_exact(const dn_computation *c);  /* For the types that float32 cannot hold. */

#endif
