#include "backend/cpu/kernels/move/walk.h"

#include "base/integer.h"
#include "layout/normalise.h"

enum {
    TILE_BYTES = 8192,
    SMALL_TILE = 128, /* In values. Below this, choosing a tile's loops outweighs running them. */
};

/* Gives a job of rank 1 an axis for its one row. */
static void add_row_axis(dn_job *job)
{
    for (int i = 0; i < job->operand_count; i++) {
        dn_view *view = &job->operands[i];
        *view = (dn_view){view->dtype, 2, view->offset, {1, view->shape[0]}, {0, view->strides[0]}};
    }
    job->move.maps[1] = job->move.maps[0];
    job->move.maps[0] = (dn_axis_map){0};
    for (int s = 0; s < job->step_count; s++)
        job->steps[s].axes <<= 1;
}

/* The axis along which a view's elements lie closest. */
static int innermost_axis(const dn_view *view)
{
    int best = view->rank - 1;
    for (int axis = best - 1; axis >= 0 && view->strides[best] != 0; axis--) {
        if (view->shape[axis] > 1 && view->strides[axis] != 0 &&
            dn_abs(view->strides[axis]) < dn_abs(view->strides[best]))
            best = axis;
    }
    return best;
}

/* The axis that some input runs along while the destination does not, or the last if none does. */
static int crossing_axis(const dn_job *job)
{
    const int last = job->operands[DN_DESTINATION].rank - 1;
    int axis = last;
    for (int i = 1; i < job->operand_count && axis == last; i++)
        axis = innermost_axis(&job->operands[i]);
    return axis;
}

static void choose_tile(dn_walk *walk, int64_t capacity)
{
    const dn_job *job = &walk->job;
    const int64_t *shape = job->operands[DN_DESTINATION].shape;
    const int last = job->operands[DN_DESTINATION].rank - 1;
    const bool ordered = job->move.indexing.scatter;
    const int crossing = ordered ? last : crossing_axis(job);

    int row_axis = crossing == last ? last - 1 : crossing;
    for (int axis = last - 1; !ordered && axis >= 0; axis--) {
        if (shape[row_axis] * shape[last] < SMALL_TILE && shape[axis] > shape[row_axis])
            row_axis = axis;
    }

    /* Where the two sides cross, a square uses whole cache lines of both. */
    const int64_t side = (int64_t)1 << (63 - __builtin_clzll((uint64_t)capacity)) / 2;
    const int64_t least_rows = row_axis == crossing ? DN_MIN(shape[row_axis], side) : 1;
    const int64_t most_columns = capacity / least_rows / DN_SIMD_VALUES * DN_SIMD_VALUES;
    const int64_t columns = DN_MIN(shape[last], most_columns);
    int64_t rows = ordered && columns < shape[last] ? 1 : capacity / columns;
    if (rows > DN_SIMD_VALUES)
        rows -= rows % DN_SIMD_VALUES;

    walk->row_axis = row_axis;
    walk->column_axis = last;
    walk->tile_count = 1;
    for (int axis = 0; axis <= last; axis++) {
        walk->block[axis] = axis == last ? columns : axis == row_axis ? rows : 1;
        walk->tile_count *= dn_divide_up(shape[axis], walk->block[axis]);
    }
}

void dn_walk_plan(dn_walk *walk, const dn_simd *simd, const dn_work *work)
{
    dn_job *job = &walk->job;
    *job = *work->job;
    walk->simd = simd;
    walk->work = *work;
    walk->work.job = job;

    dn_move_normalise(job);
    const bool bitwise = dn_move_is_bitwise(job);
    if (bitwise)
        dn_move_widen(job, 64);
    if (job->operands[DN_DESTINATION].rank == 1)
        add_row_axis(job);

    const int size = dunnage_dtype_bits(job->operands[DN_DESTINATION].dtype) / 8;
    walk->bitwise = bitwise && size > 0 && !job->move.indexing.scatter;
    const bool unbuffered = walk->bitwise && job->move.indexing.operand == DN_NO_OPERAND;
    choose_tile(walk, unbuffered ? TILE_BYTES / size : DN_TILE_VALUES);
}

static void place_tile(const dn_walk *walk, dn_cursor *cursor)
{
    const dn_job *job = &walk->job;
    const int row = walk->row_axis, column = walk->column_axis;
    const int64_t *shape = job->operands[DN_DESTINATION].shape;
    cursor->tile.rows = DN_MIN(walk->block[row], shape[row] - cursor->at[row]);
    cursor->tile.columns = DN_MIN(walk->block[column], shape[column] - cursor->at[column]);
    for (int i = 0; i < job->operand_count; i++) {
        const dn_view *view = &job->operands[i];
        int64_t offset = view->offset;
        for (int axis = 0; axis <= column; axis++) {
            if (i != job->move.source || job->move.maps[axis].mode == DN_MAP_NONE)
                offset += cursor->at[axis] * view->strides[axis];
        }
        cursor->tile.operands[i] =
            (dn_placement){offset, view->strides[row], view->strides[column]};
    }
}

void dn_walk_seek(const dn_walk *walk, int64_t tile, dn_cursor *cursor)
{
    const int64_t *shape = walk->job.operands[DN_DESTINATION].shape;
    *cursor = (dn_cursor){0};
    for (int axis = walk->column_axis; axis >= 0 && tile > 0; axis--) {
        const int64_t count = dn_divide_up(shape[axis], walk->block[axis]);
        cursor->at[axis] = tile % count * walk->block[axis];
        tile /= count;
    }
    place_tile(walk, cursor);
}

void dn_walk_next(const dn_walk *walk, dn_cursor *cursor)
{
    const int64_t *shape = walk->job.operands[DN_DESTINATION].shape;
    for (int axis = walk->column_axis; axis >= 0; axis--) {
        cursor->at[axis] += walk->block[axis];
        if (cursor->at[axis] < shape[axis])
            break;
        cursor->at[axis] = 0;
    }
    place_tile(walk, cursor);
}
