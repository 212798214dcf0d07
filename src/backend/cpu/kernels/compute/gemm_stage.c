#include "backend/cpu/kernels/compute/gemm.h"

#include "base/integer.h"

#include <string.h>

/* Neighbouring channels of one tap. */
typedef struct segment {
    int64_t offset, length;
    int64_t reach[DN_MAX_SPATIAL];
} segment;

static int find_segments(const dn_problem *problem, dn_patch patch, segment *segments)
{
    int count = 0;
    for (int64_t done = 0; done < patch.columns; done += segments[count++].length) {
        const int64_t column = patch.column + done;
        segment *s = &segments[count];
        s->offset = dn_walk_offset(&problem->operands[DN_INPUT].columns, column);
        s->length = DN_MIN(patch.columns - done, problem->channels - column % problem->channels);
        dn_problem_reach(problem, column / problem->channels, s->reach);
    }
    return count;
}

static bool window_is_inside(const dn_problem *problem, const int64_t *corner)
{
    bool inside = true;
    for (int axis = 0; axis < problem->spatial_rank; axis++) {
        const dn_slide *slide = &problem->slides[axis];
        inside &=
            corner[axis] >= 0 && corner[axis] + (slide->taps - 1) * slide->dilation < slide->extent;
    }
    return inside;
}

static void copy_input(const dn_computation *c, dn_patch patch, float *room)
{
    const dn_problem *problem = &c->problem;
    const dn_matrix *input = &problem->operands[DN_INPUT];
    const int64_t stride = dn_walk_stride(&input->columns);
    segment segments[DN_STAGE_DEPTH];
    const int count = find_segments(problem, patch, segments);

    /* A picture's few channels make segments too short to copy one by one. */
    enum { FEW_CHANNELS = 8 };
    const bool by_table = input->dtype == DUNNAGE_FLOAT32 && problem->channels < FEW_CHANNELS;
    int64_t table[DN_STAGE_DEPTH], listed = 0;
    for (int s = 0; by_table && s < count; s++) {
        for (int64_t i = 0; i < segments[s].length; i++)
            table[listed++] = segments[s].offset + i * stride;
    }

    const float *floats = dn_computation_storage(c, DN_INPUT);
    for (int64_t row = patch.row; row < patch.row + patch.rows; row++, room += DN_STAGE_DEPTH) {
        const int64_t start = input->offset + dn_walk_offset(&input->rows, row);
        int64_t corner[DN_MAX_SPATIAL];
        dn_problem_corner(problem, row, corner);
        if (by_table && window_is_inside(problem, corner)) {
            for (int64_t k = 0; k < listed; k++)
                room[k] = floats[start + table[k]];
            continue;
        }
        float *to = room;
        for (const segment *s = segments; s < segments + count; to += s++->length) {
            if (dn_problem_is_inside(problem, corner, s->reach))
                dn_computation_read(c, DN_INPUT, start + s->offset, stride, s->length, to);
            else
                memset(to, 0, (size_t)s->length * sizeof *to);
        }
    }
}

static bool is_plain(const dn_matrix *matrix, dn_patch patch)
{
    return dn_walk_stride(&matrix->columns) == 1 &&
           dn_walk_run(&matrix->rows, patch.row, patch.rows) == patch.rows &&
           dn_walk_run(&matrix->columns, patch.column, patch.columns) == patch.columns;
}

static dn_float_rows in_place(const dn_computation *c, int operand, dn_patch patch)
{
    const dn_matrix *matrix = &c->problem.operands[operand];
    const float *floats = dn_computation_storage(c, operand);
    return (dn_float_rows){floats + dn_matrix_offset(matrix, patch.row, patch.column),
                           dn_walk_stride(&matrix->rows)};
}

dn_float_rows dn_gemm_stage_input(const dn_computation *c, dn_patch patch, float *room)
{
    const dn_matrix *input = &c->problem.operands[DN_INPUT];
    if (input->dtype == DUNNAGE_FLOAT32 && !c->problem.padded && is_plain(input, patch))
        return in_place(c, DN_INPUT, patch);
    copy_input(c, patch, room);
    return (dn_float_rows){room, DN_STAGE_DEPTH};
}

/* Reads along the rows, which lie closer together, and writes across. */
static void transpose_weights(const dn_computation *c, dn_patch patch, float *room)
{
    const dn_matrix *weights = &c->problem.operands[DN_WEIGHTS];
    const int64_t panel = c->micro->panel, stride = dn_walk_stride(&weights->rows);
    float values[DN_STAGE_DEPTH];
    for (int64_t done = 0, run; done < patch.rows; done += run) {
        run = dn_walk_run(&weights->rows, patch.row + done, patch.rows - done);
        const int64_t start = weights->offset + dn_walk_offset(&weights->rows, patch.row + done);
        for (int64_t j = 0; j < patch.columns; j++) {
            const int64_t offset = start + dn_walk_offset(&weights->columns, patch.column + j);
            dn_computation_read(c, DN_WEIGHTS, offset, stride, run, values);
            for (int64_t k = 0; k < run; k++)
                room[(done + k) * panel + j] = values[k];
        }
    }
}

static void copy_weights(const dn_computation *c, dn_patch patch, float *room)
{
    for (int64_t k = 0; k < patch.rows; k++, room += c->micro->panel) {
        const float *row =
            dn_computation_row(c, DN_WEIGHTS, patch.row + k, patch.column, patch.columns, room);
        if (row != room)
            memcpy(room, row, (size_t)patch.columns * sizeof *room);
    }
}

dn_float_rows dn_gemm_stage_weights(const dn_computation *c, dn_patch patch, float *room)
{
    const dn_matrix *weights = &c->problem.operands[DN_WEIGHTS];
    const int64_t panel = c->micro->panel;
    const bool whole = patch.column + panel <= dn_walk_count(&weights->columns) &&
                       is_plain(weights, (dn_patch){patch.row, patch.rows, patch.column, panel});
    const bool packed = whole && dn_walk_stride(&weights->rows) == panel;

    /* Rows that lie far apart share few sets of the cache, which matters if they are read again. */
    const bool read_once = c->problem.rows <= DN_PRODUCT_ROWS;
    if (weights->dtype == DUNNAGE_FLOAT32 && (packed || (whole && read_once)))
        return in_place(c, DN_WEIGHTS, patch);

    if (patch.columns < panel)
        memset(room, 0, (size_t)(patch.rows * panel) * sizeof *room);
    if (packed)
        dn_computation_read(c, DN_WEIGHTS, dn_matrix_offset(weights, patch.row, patch.column), 1,
                            patch.rows * panel, room);
    else if (dn_matrix_is_column_major(weights))
        transpose_weights(c, patch, room);
    else
        copy_weights(c, patch, room);
    return (dn_float_rows){room, panel};
}
