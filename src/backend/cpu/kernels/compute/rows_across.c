/* Reductions, softmax and norms of float32 rows that are each other's neighbours, as the channels
 * of a picture are when they lie innermost. Each lane takes a row, so the input is read in the
 * order in which it lies. Short rows of any other layout or type are turned into such neighbours,
 * since one alone would not fill the lanes. The results are those of rows.c, bit for bit. */
#include "backend/cpu/kernels/compute/compute.h"

#include "backend/cpu/kernels/simd/simd.h"
#include "base/integer.h"
#include "base/workspace.h"

#include <math.h>

enum { FEWEST_ROWS = 3, MAPPED = 4096, LONGEST_TURNED = 48 };

/* Some rows, and a number or two for each. */
typedef struct row_band {
    const dn_computation *c;
    int64_t row;
    dn_across rows;
    _Alignas(64) float centres[DN_MOST_ACROSS], results[DN_MOST_ACROSS], mapped[MAPPED];
    _Alignas(64) float turned[MAPPED];
    double sums[DN_MOST_ACROSS];
} row_band;

static dn_across part_of(const row_band *b, dn_row_function function, int64_t column, int64_t most)
{
    dn_across part = b->rows;
    part.values += column * part.pitch;
    part.depth = DN_MIN(most, part.depth - column);
    part.function = function;
    return part;
}

/* Of the function around the centres. */
static void sum_rows(row_band *b, dn_row_function function, int64_t divisor, float *to)
{
    memset(b->sums, 0, (size_t)b->rows.count * sizeof *b->sums);
    for (int64_t column = 0; column < b->rows.depth; column += DN_ROW_PIECE) {
        const dn_across piece = part_of(b, function, column, DN_ROW_PIECE);
        b->c->micro->sum_across(&piece, b->mapped);
        for (int64_t i = 0; i < b->rows.count; i++)
            b->sums[i] += b->mapped[i];
    }
    for (int64_t i = 0; i < b->rows.count; i++)
        to[i] = (float)(b->sums[i] / (double)divisor);
}

static void reduce_rows(row_band *b)
{
    const dunnage_reduction reduction = b->c->work->job->reduce.reduction;
    if (reduction == DUNNAGE_REDUCE_MAX) {
        b->c->micro->largest_across(&b->rows, b->results);
    } else if (reduction == DUNNAGE_REDUCE_VARIANCE) {
        sum_rows(b, DN_OF_VALUES, b->rows.depth, b->centres);
        sum_rows(b, DN_OF_SQUARES, b->rows.depth, b->results);
    } else {
        sum_rows(b, DN_OF_VALUES, reduction == DUNNAGE_REDUCE_MEAN ? b->rows.depth : 1, b->results);
    }
    dn_computation_finish_across(b->c, (dn_patch){b->row, b->rows.count, 0, 1}, b->results, 0);
}

static void normalise_rows(row_band *b)
{
    const dn_job *job = b->c->work->job;
    const bool softmax = job->kind == DN_JOB_SOFTMAX;
    if (softmax)
        b->c->micro->largest_across(&b->rows, b->centres);
    else if (job->kind == DN_JOB_STANDARDISE)
        sum_rows(b, DN_OF_VALUES, b->rows.depth, b->centres);
    sum_rows(b, softmax ? DN_OF_EXPONENTIALS : DN_OF_SQUARES, softmax ? 1 : b->rows.depth,
             b->results);
    for (int64_t i = 0; i < b->rows.count; i++)
        b->results[i] = 1 / (softmax ? b->results[i] : sqrtf(b->results[i] + job->reduce.epsilon));

    const int64_t pitch = (int64_t)dn_round_up((uint64_t)b->rows.count, DN_SIMD_VALUES);
    const int64_t length = MAPPED / pitch / DN_SIMD_VALUES * DN_SIMD_VALUES;
    for (int64_t column = 0; column < b->rows.depth; column += length) {
        const dn_across part =
            part_of(b, softmax ? DN_OF_EXPONENTIALS : DN_OF_VALUES, column, length);
        b->c->micro->map_across(&part, b->results, b->mapped, pitch);
        dn_computation_finish_across(b->c, (dn_patch){b->row, part.count, column, part.depth},
                                     b->mapped, pitch);
    }
}

static bool has_neighbours(const dn_matrix *input)
{
    return input->dtype == DUNNAGE_FLOAT32 && dn_walk_stride(&input->rows) == 1;
}

/* As many rows as the band can take, up to `end`. */
static dn_across read_rows(row_band *b, int64_t end)
{
    const dn_matrix *input = &b->c->problem.operands[DN_INPUT];
    const dn_tile_strides at = dn_matrix_tile(input, b->row, 0);
    dn_across rows = {.depth = b->c->problem.depth, .centres = b->centres};
    rows.count = dn_walk_run(&input->rows, b->row, DN_MIN(end - b->row, DN_MOST_ACROSS));
    if (has_neighbours(input)) {
        rows.values = (const float *)dn_computation_storage(b->c, DN_INPUT) + at.offset;
        rows.pitch = at.column_stride;
        return rows;
    }
    rows.values = b->turned;
    rows.pitch = rows.count =
        DN_MIN(rows.count, MAPPED / rows.depth / DN_SIMD_VALUES * DN_SIMD_VALUES);
    dn_computation_read_plane(b->c, DN_INPUT, at, rows.count, rows.depth, b->turned,
                              (dn_tile_strides){0, 1, rows.pitch});
    return rows;
}

static void take_rows(const dn_computation *c, int64_t first, int64_t end)
{
    row_band *b = dn_workspace_take(sizeof *b);
    b->c = c;
    for (b->row = first; b->row < end; b->row += b->rows.count) {
        b->rows = read_rows(b, end);
        for (int64_t i = 0; i < b->rows.count; i += DN_SIMD_VALUES) {
            memset(b->centres + i, 0, DN_SIMD_VALUES * sizeof *b->centres);
            memset(b->results + i, 0, DN_SIMD_VALUES * sizeof *b->results);
        }
        (dn_job_keeps_shape(c->work->job) ? normalise_rows : reduce_rows)(b);
    }
    dn_workspace_give_back(b);
}

bool dn_cpu_rows_across(const dn_computation *c)
{
    const dn_job *job = c->work->job;
    const dn_matrix *input = &c->problem.operands[DN_INPUT];
    if (input->columns.rank != 1 || c->problem.depth == 0 ||
        !(has_neighbours(input) || c->problem.depth <= LONGEST_TURNED) ||
        dn_walk_run(&input->rows, 0, c->problem.rows) < FEWEST_ROWS ||
        !(dn_job_keeps_shape(job) || (job->kind == DN_JOB_REDUCE && !job->reduce.magnitudes)))
        return false;
    /* A turn takes at least a line of cache. */
    dn_computation_for_rows(c, DN_MIN(c->problem.depth, DN_ROW_PIECE / 4), take_rows);
    return true;
}
