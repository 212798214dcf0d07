/* Reductions, softmax and norms, in float32. A long row is taken in pieces, whose sums are
 * added in float64. */
#include "backend/cpu/kernels/compute/compute.h"

#include "backend/cpu/kernels/simd/simd.h"
#include "base/integer.h"
#include "base/workspace.h"

#include <math.h>

enum { PIECE = DN_ROW_PIECE, RESULTS = 256 };

typedef struct row_reader {
    const dn_computation *c;
    int64_t row;
    const float *whole; /* The row, if it is one piece. */
    float *mapped;      /* What sum_row made of the last piece. It lies in `batch`. */
    _Alignas(64) float room[PIECE], batch[PIECE];
} row_reader;

static void open_row(row_reader *r, int64_t row)
{
    const int64_t depth = r->c->problem.depth;
    r->row = row;
    r->whole = depth <= PIECE ? dn_computation_row(r->c, DN_INPUT, row, 0, depth, r->room) : NULL;
}

static int64_t piece_length(const row_reader *r, int64_t column)
{
    return DN_MIN(PIECE, r->c->problem.depth - column);
}

static const float *read_piece(row_reader *r, int64_t column)
{
    if (r->whole)
        return r->whole;
    return dn_computation_row(r->c, DN_INPUT, r->row, column, piece_length(r, column), r->room);
}

static float map_piece(row_reader *r, int64_t column, dn_row_function function, float centre)
{
    return r->c->micro->map(function, centre, r->mapped, read_piece(r, column),
                            piece_length(r, column));
}

static double sum_row(row_reader *r, dn_row_function function, float centre)
{
    double sum = 0;
    for (int64_t column = 0; column < r->c->problem.depth; column += PIECE)
        sum += map_piece(r, column, function, centre);
    return sum;
}

static float mean_of(row_reader *r, dn_row_function function, float centre)
{
    return (float)(sum_row(r, function, centre) / (double)r->c->problem.depth);
}

static const float *read_magnitudes(row_reader *r, int64_t column)
{
    const float *values = read_piece(r, column);
    for (int64_t i = 0, length = piece_length(r, column); i < length; i++)
        r->mapped[i] = fabsf(values[i]);
    return r->mapped;
}

static float largest_of(row_reader *r)
{
    const bool magnitudes = r->c->work->job->reduce.magnitudes;
    float largest = -INFINITY;
    for (int64_t column = 0; column < r->c->problem.depth; column += PIECE) {
        const float *values = magnitudes ? read_magnitudes(r, column) : read_piece(r, column);
        const float x = r->c->micro->largest(values, piece_length(r, column));
        largest = x > largest || isnan(x) ? x : largest;
    }
    return largest;
}

static float reduce_row(row_reader *r)
{
    switch (r->c->work->job->reduce.reduction) {
    case DUNNAGE_REDUCE_SUM:
        return (float)sum_row(r, DN_OF_VALUES, 0);
    case DUNNAGE_REDUCE_MEAN:
        return mean_of(r, DN_OF_VALUES, 0);
    case DUNNAGE_REDUCE_MAX:
        return largest_of(r);
    case DUNNAGE_REDUCE_VARIANCE:
        break;
    }
    return mean_of(r, DN_OF_SQUARES, mean_of(r, DN_OF_VALUES, 0));
}

static float sum_around_centre(row_reader *r, dn_row_function function)
{
    float room;
    return (float)sum_row(r, function, *dn_computation_row(r->c, DN_CENTRE, r->row, 0, 1, &room));
}

/* Finishes the pieces of a long row, and leaves a row of one piece in `mapped`. */
static void normalise_row(row_reader *r, bool softmax, float centre)
{
    const dn_job *job = r->c->work->job;
    const float divisor = softmax ? (float)sum_row(r, DN_OF_EXPONENTIALS, centre)
                                  : sqrtf(mean_of(r, DN_OF_SQUARES, centre) + job->reduce.epsilon);
    for (int64_t column = 0; column < r->c->problem.depth; column += PIECE) {
        const int64_t length = piece_length(r, column);
        if (!softmax || !r->whole)
            map_piece(r, column, softmax ? DN_OF_EXPONENTIALS : DN_OF_VALUES, centre);
        r->c->micro->scale(r->mapped, length, 1 / divisor);
        if (!r->whole)
            dn_computation_finish(r->c, (dn_patch){r->row, 1, column, length}, r->mapped, length);
    }
}

/* Gives the row's one result, unless the job keeps its shape. */
static float take_row(row_reader *r)
{
    const dn_job_kind kind = r->c->work->job->kind;
    switch (kind) {
    case DN_JOB_REDUCE:
        return reduce_row(r);
    case DN_JOB_SQUARES:
        return sum_around_centre(r, DN_OF_SQUARES);
    case DN_JOB_EXPONENTIALS:
        return sum_around_centre(r, DN_OF_EXPONENTIALS);
    case DN_JOB_SOFTMAX:
        normalise_row(r, true, largest_of(r));
        break;
    case DN_JOB_STANDARDISE:
    case DN_JOB_RMS_NORM:
        normalise_row(r, false, kind == DN_JOB_RMS_NORM ? 0 : mean_of(r, DN_OF_VALUES, 0));
        break;
    case DN_JOB_MOVE:
    case DN_JOB_CONV:
    case DN_JOB_MATMUL:
    case DN_JOB_POOL:
    case DN_JOB_ATTENTION:
    case DN_JOB_JOIN:
    case DN_JOB_SORT:
    case DN_JOB_MERGE:
    case DN_JOB_TOTALS:
    case DN_JOB_SCAN:
    case DN_JOB_RESUME:
    case DN_JOB_UNPACK:
    case DN_JOB_RECURRENCE:
    case DN_JOB_SUPPRESSION:
        assert(!"the job is not over rows");
    }
    return 0;
}

/* Finishing costs as much as a short row does, so rows are finished in batches. */
static void take_rows(const dn_computation *c, int64_t first, int64_t end)
{
    const bool keeps_shape = dn_job_keeps_shape(c->work->job);
    const int64_t pitch =
        keeps_shape ? (int64_t)dn_round_up((uint64_t)c->problem.depth, DN_SIMD_VALUES) : 0;
    const int64_t most = keeps_shape ? DN_MAX(PIECE / pitch, 1) : RESULTS;
    row_reader *reader = dn_workspace_take(sizeof *reader);
    reader->c = c;
    float results[RESULTS];
    _Static_assert(PIECE / DN_SIMD_VALUES <= RESULTS,
                   "a batch of whole rows has a result for each");
    for (int64_t row = first; row < end; row += most) {
        const dn_patch batch = {row, DN_MIN(most, end - row), 0, c->problem.columns};
        for (int64_t i = 0; i < batch.rows; i++) {
            reader->mapped = reader->batch + i * pitch;
            open_row(reader, row + i);
            results[i] = take_row(reader);
        }
        if (!keeps_shape)
            dn_computation_finish(c, batch, results, 1);
        else if (reader->whole)
            dn_computation_finish(c, batch, reader->batch, pitch);
    }
    dn_workspace_give_back(reader);
}

void dn_cpu_rows(const dn_computation *c)
{
    if (!dn_cpu_rows_across(c))
        dn_computation_for_rows(c, c->problem.depth, take_rows);
}
