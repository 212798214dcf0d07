/* Runs moves: each tile is read, put through the steps and written. */
#include "backend/cpu/kernels/move/concat.h"
#include "backend/cpu/kernels/move/grid.h"
#include "backend/cpu/kernels/move/small.h"
#include "backend/cpu/kernels/move/tiling.h"
#include "backend/cpu/kernels/move/turns.h"
#include "base/workspace.h"
#include "layout/normalise.h"

/* With its inputs, an output of this size outgrows the last cache that one core can use. */
enum { STREAMING_BYTES = 12 << 20 };

static void read_tile(const dn_cpu_tiling *tiling, const dn_cpu_cursor *cursor, dn_target target)
{
    const dn_indexing *indexing = &tiling->job.move.indexing;
    if (indexing->operand != DN_NO_OPERAND && !indexing->scatter)
        dn_gather(tiling, &cursor->tile, target);
    else
        dn_read_mapped(tiling, cursor, target);
}

static void copy_tile(const dn_cpu_tiling *tiling, const dn_cpu_cursor *cursor, dn_elements to)
{
    const dn_tile_strides at = cursor->tile.operands[DN_DESTINATION];
    read_tile(tiling, cursor,
              (dn_target){to.bytes + at.offset * (to.bits / 8), at.row_stride, at.column_stride});
}

static const void *source_values(const dn_cpu_tiling *tiling, const dn_cpu_cursor *cursor,
                                 dn_values *room)
{
    const dn_job *job = &tiling->job;
    const dn_tile *tile = &cursor->tile;
    if (job->move.indexing.operand == DN_NO_OPERAND && !dn_move_has_maps(job))
        return dn_values_view(tiling->simd, room, dn_elements_of(&tiling->work, job->move.source),
                              tile->operands[job->move.source], tile->rows, tile->columns);
    read_tile(tiling, cursor, (dn_target){room->bytes, tile->columns, 1});
    return room;
}

static void evaluate_tile(const dn_cpu_tiling *tiling, const dn_cpu_cursor *cursor, dn_elements to)
{
    const dn_job *job = &tiling->job;
    const dn_tile *tile = &cursor->tile;
    dn_evaluator *evaluator = dn_workspace_take(sizeof *evaluator);
    dn_evaluator_begin(evaluator, tiling->simd, &tiling->work, tile);
    if (job->move.source != DN_NO_OPERAND) {
        evaluator->x = source_values(tiling, cursor, &evaluator->rooms[0]);
        evaluator->dtype = job->operands[job->move.source].dtype;
    }
    const bool scatter = job->move.indexing.scatter;
    bool stored = false;
    for (int s = 0; s < job->step_count; s++) {
        const dn_step *step = &job->steps[s];
        stored = s + 1 == job->step_count && !scatter &&
                 dn_evaluate_into(evaluator, step, to, tile->operands[DN_DESTINATION]);
        if (step->op == DN_STEP_BORDER)
            dn_evaluate_border(evaluator, step, dn_inside_borders(tiling, cursor, step->axes));
        else if (!stored)
            dn_evaluate(evaluator, step);
    }
    if (scatter)
        dn_scatter(tiling, evaluator);
    else if (!stored)
        dn_values_store(tiling->simd, evaluator->x, to, tile->operands[DN_DESTINATION], tile->rows,
                        tile->columns);
    dn_workspace_give_back(evaluator);
}

/* A plain box's tiles differ only in their places, and may be too small to afford more. */
static void copy_box(const dn_cpu_tiling *tiling, const dn_cpu_box *box, dn_elements to)
{
    const dn_view *destination = &tiling->job.operands[DN_DESTINATION];
    const dn_view *source = &tiling->job.operands[tiling->job.move.source];
    const uint8_t *from = dn_elements_of(&tiling->work, tiling->job.move.source).bytes;
    const bool staged = tiling->route == DN_ROUTE_STAGED;
    const int64_t *to_strides = staged ? tiling->staged_strides : destination->strides;
    const int row = tiling->row_axis, column = tiling->column_axis;

    dn_grid tiles;
    dn_grid_begin(&tiles, staged ? 0 : dn_box_position(destination, box),
                  dn_box_position(source, box));
    for (int axis = column - 1; axis >= 0; axis--)
        dn_grid_add_axis(&tiles, axis == row ? 1 : box->extents[axis], to_strides[axis],
                         source->strides[axis]);
    dn_plane plane = {
        .rows = box->extents[row],
        .columns = box->extents[column],
        .to_row = to_strides[row],
        .to_column = to_strides[column],
        .from_row = source->strides[row],
        .from_column = source->strides[column],
        .size = to.bits / 8,
    };
    do {
        plane.to = to.bytes + tiles.to * plane.size;
        plane.from = from + tiles.from * plane.size;
        if (tiling->route == DN_ROUTE_STREAMED)
            tiling->simd->stream_rows(&plane, NULL);
        else
            tiling->simd->copy(&plane);
    } while (dn_grid_next(&tiles));
}

static void run_box(const dn_cpu_tiling *tiling, const dn_cpu_box *box, dn_elements to)
{
    if (tiling->plain) {
        copy_box(tiling, box, to);
        return;
    }
    dn_cpu_cursor cursor;
    dn_cursor_begin(tiling, box, &cursor);
    do {
        if (tiling->bitwise)
            copy_tile(tiling, &cursor, to);
        else
            evaluate_tile(tiling, &cursor, to);
    } while (dn_cursor_next(tiling, box, &cursor));
}

typedef struct shared_tiling {
    dn_cpu_tiling tiling;
    int64_t turn_boxes;
} shared_tiling;

static void stage_boxes(const dn_cpu_tiling *tiling, dn_cpu_box next, int64_t count)
{
    dn_stage *stage = dn_workspace_take(sizeof *stage);
    dn_stage_begin(stage, tiling->streaming);
    dn_elements to = dn_elements_of(&tiling->work, DN_DESTINATION);
    to.bytes = dn_stage_origin(stage);
    for (; count > 0; count--) {
        const dn_cpu_box box = next;
        dn_box_next(tiling, &next);
        run_box(tiling, &box, to);
        dn_box_write(tiling, &box, count > 1 ? &next : NULL, stage);
    }
    dn_workspace_give_back(stage);
}

static void run_turn(void *context, size_t turn)
{
    const shared_tiling *shared = context;
    const dn_cpu_tiling *tiling = &shared->tiling;
    const int64_t first = (int64_t)turn * shared->turn_boxes;
    int64_t count = DN_MIN(shared->turn_boxes, tiling->box_count - first);
    dn_cpu_box box;
    dn_box_seek(tiling, first, &box);
    if (tiling->route == DN_ROUTE_STAGED) {
        stage_boxes(tiling, box, count);
    } else {
        for (; count > 0; count--, dn_box_next(tiling, &box))
            run_box(tiling, &box, dn_elements_of(&tiling->work, DN_DESTINATION));
    }
    if (tiling->streaming)
        dn_streaming_fence();
}

static int64_t bytes_written(const dn_job *job)
{
    const dn_view *destination = &job->operands[DN_DESTINATION];
    return (int64_t)dn_dtype_bytes(destination->dtype, dn_view_count(destination));
}

/* As a number of bytes to copy. A step costs about what copying its floats would. */
static int64_t cost_of(const dn_job *job)
{
    return bytes_written(job) +
           dn_view_count(&job->operands[DN_DESTINATION]) * job->step_count * (int)sizeof(float);
}

/* Works that are run one by one, or a few to a thread. */
typedef struct series {
    const dn_cpu *cpu;
    const dn_work *works;
    size_t count, turn_works;
    bool streaming;
} series;

static void run_works(void *context, size_t turn)
{
    const series *s = context;
    const dn_simd *simd = dn_simd_for(s->cpu->isa);
    for (size_t i = turn * s->turn_works; i < DN_MIN((turn + 1) * s->turn_works, s->count); i++) {
        if (!s->streaming && dn_small_move_run(simd, &s->works[i]))
            continue;
        shared_tiling shared;
        dn_cpu_tiling *tiling = &shared.tiling;
        dn_tiling_plan(tiling, simd, &s->works[i], s->streaming);
        /* A scatter's updates land in order. */
        dn_pool *pool = tiling->job.move.indexing.scatter ? NULL : s->cpu->pool;
        shared.turn_boxes = dn_turn_length(pool, tiling->box_count,
                                           dn_divide_up(cost_of(&tiling->job), tiling->box_count));
        dn_pool_for(pool, (size_t)dn_divide_up(tiling->box_count, shared.turn_boxes), run_turn,
                    &shared);
    }
}

static void run_series(const dn_cpu *cpu, size_t count, const dn_work *works, bool streaming)
{
    if (count == 0)
        return;
    int64_t cost = 0;
    for (size_t i = 0; i < count; i++)
        cost += cost_of(works[i].job);
    const int64_t length =
        dn_turn_length(cpu->pool, (int64_t)count, dn_divide_up(cost, (int64_t)count));
    dn_pool_for(cpu->pool, (size_t)dn_divide_up((int64_t)count, length), run_works,
                &(series){cpu, works, count, (size_t)length, streaming});
}

bool dn_cpu_moves_stream(const dn_cpu *cpu, size_t count, const dn_work *works)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += bytes_written(works[i].job);
    return bytes >= (cpu->streaming_bytes ? cpu->streaming_bytes : STREAMING_BYTES);
}

void dn_cpu_move(const dn_cpu *cpu, size_t count, const dn_work *works)
{
    const bool streaming = dn_cpu_moves_stream(cpu, count, works);
    if (count == 1) {
        run_works(&(series){cpu, works, 1, 1, streaming}, 0);
        return;
    }
    size_t waiting = 0;
    for (size_t i = 0; i < count;) {
        const size_t grouped = dn_concat_run(cpu, count - i, works + i, streaming);
        if (grouped) {
            run_series(cpu, i - waiting, works + waiting, streaming);
            waiting = i + grouped;
        }
        i += DN_MAX(grouped, 1);
    }
    run_series(cpu, count - waiting, works + waiting, streaming);
}
