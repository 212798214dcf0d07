/* A move that is one tile as it stands. Normalising and tiling it would take longer than running
 * it, and a decoder's step or a model's shape arithmetic is hundreds of them. */
#include "backend/cpu/kernels/move/small.h"

#include "backend/cpu/kernels/steps/evaluate.h"
#include "base/workspace.h"
#include "layout/normalise.h"

/* Takes an axis into the tile's columns, or else its rows. False if it continues neither. */
static bool add_axis(const dn_job *job, int axis, dn_tile *tile)
{
    const int64_t extent = job->operands[DN_DESTINATION].shape[axis];
    bool continues_columns = tile->rows == 1, continues_rows = true;
    for (int i = 0; i < job->operand_count; i++) {
        dn_tile_strides *at = &tile->operands[i];
        const int64_t stride = job->operands[i].strides[axis];
        if (tile->columns == 1)
            at->column_stride = stride;
        if (tile->rows == 1)
            at->row_stride = stride;
        continues_columns &= stride == at->column_stride * tile->columns;
        continues_rows &= stride == at->row_stride * tile->rows;
    }
    *(continues_columns ? &tile->columns : &tile->rows) *= extent;
    return continues_columns || continues_rows;
}

static bool find_tile(const dn_job *job, dn_tile *tile)
{
    const dn_view *destination = &job->operands[DN_DESTINATION];
    assert(job->operand_count > 0);
    tile->rows = tile->columns = 1;
    for (int i = 0; i < job->operand_count; i++)
        tile->operands[i] =
            (dn_tile_strides){.offset = job->operands[i].offset, .column_stride = 1};
    for (int axis = destination->rank - 1; axis >= 0; axis--) {
        if (destination->shape[axis] > 1 && !add_axis(job, axis, tile))
            return false;
    }
    return true;
}

static void evaluate(const dn_simd *simd, const dn_work *work, const dn_tile *tile)
{
    const dn_job *job = work->job;
    const int source = job->move.source;
    dn_evaluator *evaluator = dn_workspace_take(sizeof *evaluator);
    dn_evaluator_begin(evaluator, simd, work, tile);
    if (source != DN_NO_OPERAND) {
        evaluator->x = dn_values_view(simd, &evaluator->rooms[0], dn_elements_of(work, source),
                                      tile->operands[source], tile->rows, tile->columns);
        evaluator->dtype = job->operands[source].dtype;
    }
    for (int s = 0; s < job->step_count; s++) {
        if (job->steps[s].op != DN_STEP_BORDER) /* Without maps, nothing is on one. */
            dn_evaluate(evaluator, &job->steps[s]);
    }
    dn_values_store(simd, evaluator->x, dn_elements_of(work, DN_DESTINATION),
                    tile->operands[DN_DESTINATION], tile->rows, tile->columns);
    dn_workspace_give_back(evaluator);
}

bool dn_small_move_run(const dn_simd *simd, const dn_work *work)
{
    const dn_job *job = work->job;
    const dn_view *destination = &job->operands[DN_DESTINATION];
    dn_tile tile;
    if (dn_view_count(destination) > DN_TILE_VALUES || dn_job_is_indexed(job) ||
        dn_move_has_maps(job) || !find_tile(job, &tile))
        return false;

    const dn_elements to = dn_elements_of(work, DN_DESTINATION);
    const dn_tile_strides at = tile.operands[DN_DESTINATION];
    if (job->step_count > 0 || to.bits < 8)
        evaluate(simd, work, &tile);
    else
        dn_values_load(
            simd,
            (dn_target){to.bytes + at.offset * (to.bits / 8), at.row_stride, at.column_stride},
            dn_elements_of(work, job->move.source), tile.operands[job->move.source], tile.rows,
            tile.columns);
    return true;
}
