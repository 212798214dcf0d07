/* Runs moves: each tile is read, put through the steps and written. */
#include "backend/cpu/kernels/move/concat.h"
#include "backend/cpu/kernels/move/grid.h"
#include "backend/cpu/kernels/move/turns.h"
#include "backend/cpu/kernels/move/walk.h"
#include "layout/normalise.h"

/* With its inputs, an output of this size outgrows the last cache that one core can use. */
enum { STREAMING_BYTES = 12 << 20 };

static void read_tile(const dn_walk *walk, const dn_cursor *cursor, dn_target target)
{
    const dn_indexing *indexing = &walk->job.move.indexing;
    if (indexing->operand != DN_NO_OPERAND && !indexing->scatter)
        dn_gather(walk, &cursor->tile, target);
    else
        dn_read_mapped(walk, cursor, target);
}

static void copy_tile(const dn_walk *walk, const dn_cursor *cursor, dn_elements to)
{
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

static void evaluate_tile(const dn_walk *walk, const dn_cursor *cursor, dn_elements to)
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
        dn_values_store(walk->simd, evaluator.x, to, tile->operands[DN_DESTINATION], tile->rows,
                        tile->columns);
}

static void stream_rows(const dn_simd *simd, const dn_plane *plane)
{
    for (int64_t row = 0; row < plane->rows; row++) {
        const dn_run run = {plane->to + row * plane->to_row * plane->size,
                            (uint8_t *)plane->from + row * plane->from_row * plane->size};
        simd->write_out(&(dn_outflow){.runs = &run,
                                      .run_count = 1,
                                      .run_bytes = plane->columns * plane->size,
                                      .streaming = true});
    }
}

/* A plain box's tiles differ only in their places, and may be too small to afford more. */
static void copy_box(const dn_walk *walk, const dn_box *box, dn_elements to)
{
    const dn_view *destination = &walk->job.operands[DN_DESTINATION];
    const dn_view *source = &walk->job.operands[walk->job.move.source];
    const uint8_t *from = dn_elements_of(&walk->work, walk->job.move.source).bytes;
    const bool staged = walk->route == DN_ROUTE_STAGED;
    const int64_t *to_strides = staged ? walk->staged_strides : destination->strides;
    const int row = walk->row_axis, column = walk->column_axis;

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
        if (walk->route == DN_ROUTE_STREAMED)
            stream_rows(walk->simd, &plane);
        else
            walk->simd->copy(&plane);
    } while (dn_grid_next(&tiles));
}

static void run_box(const dn_walk *walk, const dn_box *box, dn_elements to)
{
    if (walk->plain) {
        copy_box(walk, box, to);
        return;
    }
    dn_cursor cursor;
    dn_cursor_begin(walk, box, &cursor);
    do {
        if (walk->bitwise)
            copy_tile(walk, &cursor, to);
        else
            evaluate_tile(walk, &cursor, to);
    } while (dn_cursor_next(walk, box, &cursor));
}

typedef struct shared_walk {
    dn_walk walk;
    int64_t turn_boxes;
} shared_walk;

static void run_turn(void *context, size_t turn)
{
    const shared_walk *shared = context;
    const dn_walk *walk = &shared->walk;
    const int64_t first = (int64_t)turn * shared->turn_boxes;
    dn_stage stage;
    dn_stage_begin(&stage, walk->streaming);
    dn_elements to = dn_elements_of(&walk->work, DN_DESTINATION);
    if (walk->route == DN_ROUTE_STAGED)
        to.bytes = dn_stage_origin(&stage);

    dn_box next;
    dn_box_seek(walk, first, &next);
    for (int64_t left = DN_MIN(shared->turn_boxes, walk->box_count - first); left > 0; left--) {
        const dn_box box = next;
        dn_box_next(walk, &next);
        run_box(walk, &box, to);
        if (walk->route == DN_ROUTE_STAGED)
            dn_box_write(walk, &box, left > 1 ? &next : NULL, &stage);
    }
    dn_stage_end(&stage);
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
    for (size_t i = turn * s->turn_works; i < DN_MIN((turn + 1) * s->turn_works, s->count); i++) {
        shared_walk shared;
        dn_walk *walk = &shared.walk;
        dn_walk_plan(walk, dn_simd_for(s->cpu->isa), &s->works[i], s->streaming);
        /* A scatter's updates land in order. */
        dn_pool *pool = walk->job.move.indexing.scatter ? NULL : s->cpu->pool;
        shared.turn_boxes = dn_turn_length(pool, walk->box_count,
                                           dn_divide_up(cost_of(&walk->job), walk->box_count));
        dn_pool_for(pool, (size_t)dn_divide_up(walk->box_count, shared.turn_boxes), run_turn,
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

void dn_cpu_move(const dn_cpu *cpu, size_t count, const dn_work *works)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += bytes_written(works[i].job);
    const bool streaming = bytes >= (cpu->streaming_bytes ? cpu->streaming_bytes : STREAMING_BYTES);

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
