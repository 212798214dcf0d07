#include "backend/cpu/kernels/move/concat.h"

#include "backend/cpu/kernels/move/stage.h"
#include "backend/cpu/kernels/move/turns.h"
#include "backend/cpu/kernels/steps/values.h"
#include "base/workspace.h"
#include "layout/normalise.h"

enum {
    MOST_PARTS = 256,
    MOST_ROW_BYTES = 16 << 10,
    PART_RUN_BYTES = 512, /* To read from each part at a time, where the stage has room. */
};

typedef struct group {
    const dn_simd *simd;
    bool streaming;
    size_t count;
    dn_plane parts[MOST_PARTS];
    int64_t rows, pitch, width; /* The last two in bytes. */
    int64_t batch_rows, turn_rows;
} group;

/* False unless the work is a plain copy into narrow rows. */
static bool as_plane(const dn_work *work, dn_plane *plane)
{
    if (work->job->step_count || work->job->operand_count != 2)
        return false;
    dn_job job = *work->job;
    dn_move_normalise(&job);
    dn_move_widen(&job, 64);
    const dn_view *to = &job.operands[DN_DESTINATION], *from = &job.operands[1];
    const int size = dunnage_dtype_bits(to->dtype) / 8;
    const bool one_column = to->rank == 1 && to->strides[0] > 1;
    if (!size || dn_move_has_maps(&job) || !(one_column || (to->rank == 2 && to->strides[1] == 1)))
        return false;
    *plane = (dn_plane){
        .to = dn_elements_of(work, DN_DESTINATION).bytes + to->offset * size,
        .from = dn_elements_of(work, 1).bytes + from->offset * size,
        .rows = to->shape[0],
        .columns = one_column ? 1 : to->shape[1],
        .to_row = to->strides[0],
        .to_column = 1,
        .from_row = from->strides[0],
        .from_column = one_column ? 1 : from->strides[1],
        .size = size,
    };
    /* A source that runs down the rows needs more of them at a time than a group takes. */
    return one_column || dn_abs(plane->from_column) <= dn_abs(plane->from_row) || !plane->from_row;
}

static bool join(group *g, const dn_plane *part)
{
    const int64_t pitch = part->to_row * part->size, width = part->columns * part->size;
    if (g->count == 0) {
        g->rows = part->rows;
        g->pitch = pitch;
    } else if (part->rows != g->rows || pitch != g->pitch ||
               part->to != g->parts[0].to + g->width) {
        return false;
    }
    if (g->width + width > MOST_ROW_BYTES)
        return false;
    g->parts[g->count++] = *part;
    g->width += width;
    return true;
}

/* Copies some rows of each part to rows that are `pitch` bytes apart. */
static void copy_parts(const group *g, int64_t first, int64_t rows, uint8_t *to, int64_t pitch)
{
    for (size_t i = 0; i < g->count; i++) {
        dn_plane part = g->parts[i];
        part.to = to + (part.to - g->parts[0].to);
        part.to_row = pitch >> __builtin_ctz((unsigned)part.size);
        part.from += first * part.from_row * part.size;
        part.rows = rows;
        g->simd->copy(&part);
    }
}

static void expect_parts(const group *g, int64_t first, int64_t rows, dn_stage *stage)
{
    for (const dn_plane *part = g->parts; part < g->parts + g->count; part++) {
        const int64_t pitch = part->from_row * part->size, width = part->columns * part->size;
        const uint64_t start = (uintptr_t)part->from + (uint64_t)(first * pitch);
        const bool dense = pitch >= 0 && pitch <= width + DN_LINE_BYTES;
        for (int64_t row = 0; row < (dense ? 1 : rows); row++)
            dn_stage_expect(stage, start + (uint64_t)(row * pitch),
                            dense ? (rows - 1) * pitch + width : width);
    }
}

static void stream_rows(const group *g, int64_t first, int64_t end)
{
    const bool whole = g->width == g->pitch;
    const int64_t staged_pitch = whole ? g->pitch : dn_stage_pitch(g->width);
    dn_stage *stage = dn_workspace_take(sizeof *stage);
    dn_stage_begin(stage, true);
    for (int64_t row = first, rows; row < end; row += rows) {
        rows = DN_MIN(g->batch_rows, end - row);
        copy_parts(g, row, rows, dn_stage_origin(stage), staged_pitch);
        for (int64_t i = 0; i < (whole ? 1 : rows); i++)
            dn_stage_add_run(stage, g->parts[0].to + (row + i) * g->pitch, i * staged_pitch);
        if (row + rows < end)
            expect_parts(g, row + rows, DN_MIN(rows, end - row - rows), stage);
        dn_stage_write(stage, g->simd, (whole ? rows : 1) * g->width, whole && row + rows < end);
    }
    dn_streaming_fence();
    dn_workspace_give_back(stage);
}

static void run_turn(void *context, size_t turn)
{
    const group *g = context;
    const int64_t first = (int64_t)turn * g->turn_rows, end = DN_MIN(first + g->turn_rows, g->rows);
    if (g->streaming) {
        stream_rows(g, first, end);
        return;
    }
    for (int64_t row = first; row < end; row += g->batch_rows)
        copy_parts(g, row, DN_MIN(g->batch_rows, end - row), g->parts[0].to + row * g->pitch,
                   g->pitch);
}

static bool form_group(size_t count, const dn_work *works, group *g)
{
    if (count < 2)
        return false;
    g->count = 0;
    g->rows = g->pitch = g->width = 0;
    dn_plane part;
    while (g->count < DN_MIN(count, MOST_PARTS) && as_plane(&works[g->count], &part) &&
           join(g, &part))
        continue;
    return g->count >= 2;
}

size_t dn_concat_count(size_t count, const dn_work *works)
{
    group g;
    return form_group(count, works, &g) ? g.count : 0;
}

size_t dn_concat_run(const dn_cpu *cpu, size_t count, const dn_work *works, bool streaming)
{
    group g;
    if (!form_group(count, works, &g))
        return 0;

    g.simd = dn_simd_for(cpu->isa);
    g.streaming = streaming && (g.width == g.pitch || g.width >= DN_STAGE_LEAST_RUN);
    const int64_t batch_bytes = DN_MAX(DN_STAGE_USUAL_BYTES, (int64_t)g.count * PART_RUN_BYTES);
    g.batch_rows = dn_divide_up(DN_MIN(batch_bytes, DN_STAGE_BYTES / 2), g.width);
    g.turn_rows = dn_turn_length(cpu->pool, g.rows, g.width);
    dn_pool_for(cpu->pool, (size_t)dn_divide_up(g.rows, g.turn_rows), run_turn, &g);
    return g.count;
}
