/* Runs moves: each tile is read, put through the steps and written. */
#include "backend/cpu/kernels/move/walk.h"
#include "base/integer.h"
#include "layout/normalise.h"

/* About 20 microseconds of work, which is what handing some to another thread can cost. */
enum { TILES_PER_TURN = 32 };

static void read_tile(const dn_walk *walk, const dn_cursor *cursor, dn_target target)
{
    const dn_indexing *indexing = &walk->job.move.indexing;
    if (indexing->operand != DN_NO_OPERAND && !indexing->scatter)
        dn_gather(walk, &cursor->tile, target);
    else
        dn_read_mapped(walk, cursor, target);
}

static void copy_tile(const dn_walk *walk, const dn_cursor *cursor)
{
    const dn_elements to = dn_elements_of(&walk->work, DN_DESTINATION);
    const dn_placement at = cursor->tile.operands[DN_DESTINATION];
    read_tile(walk, cursor,
              (dn_target){to.bytes + at.offset * (to.bits / 8), at.row_stride, at.column_stride});
}

static const void *source_values(const dn_walk *walk, const dn_cursor *cursor, dn_values *room)
{
    const dn_job *job = &walk->job;
    const dn_tile *tile = &cursor->tile;
    if (job->move.indexing.operand == DN_NO_OPERAND && !dn_move_has_maps(job))
        return dn_values_view(walk->simd, room, dn_elements_of(&walk->work, job->move.source),
                              tile->operands[job->move.source], tile->rows, tile->columns);
    read_tile(walk, cursor, (dn_target){room->bytes, tile->columns, 1});
    return room;
}

static void evaluate_tile(const dn_walk *walk, const dn_cursor *cursor)
{
    const dn_job *job = &walk->job;
    const dn_tile *tile = &cursor->tile;
    dn_evaluator evaluator;
    dn_evaluator_begin(&evaluator, walk->simd, &walk->work, tile);
    if (job->move.source != DN_NO_OPERAND) {
        evaluator.x = source_values(walk, cursor, &evaluator.rooms[0]);
        evaluator.dtype = job->operands[job->move.source].dtype;
    }
    for (const dn_step *step = job->steps; step < job->steps + job->step_count; step++) {
        if (step->op == DN_STEP_BORDER)
            dn_evaluate_border(&evaluator, step, dn_inside_borders(walk, cursor, step->axes));
        else
            dn_evaluate(&evaluator, step);
    }
    if (job->move.indexing.scatter)
        dn_scatter(walk, &evaluator);
    else
        dn_values_store(walk->simd, evaluator.x, dn_elements_of(&walk->work, DN_DESTINATION),
                        tile->operands[DN_DESTINATION], tile->rows, tile->columns);
}

static void run_turn(void *context, size_t turn)
{
    const dn_walk *walk = context;
    const int64_t first = (int64_t)turn * TILES_PER_TURN;
    dn_cursor cursor;
    dn_walk_seek(walk, first, &cursor);
    for (int64_t left = DN_MIN(TILES_PER_TURN, walk->tile_count - first); left > 0; left--) {
        if (walk->bitwise)
            copy_tile(walk, &cursor);
        else
            evaluate_tile(walk, &cursor);
        dn_walk_next(walk, &cursor);
    }
}

void dn_cpu_move(const dn_cpu *cpu, size_t count, const dn_work *works)
{
    for (size_t i = 0; i < count; i++) {
        dn_walk walk;
        dn_walk_plan(&walk, dn_simd_for(cpu->isa), &works[i]);
        /* A scatter's updates land in order. */
        dn_pool_for(walk.job.move.indexing.scatter ? NULL : cpu->pool,
                    (size_t)dn_divide_up(walk.tile_count, TILES_PER_TURN), run_turn, &walk);
    }
}
