#include "backend/cpu/kernels/compute/gemm.h"

#include "backend/cpu/kernels/compute/decode.h"
#include "backend/cpu/kernels/simd/simd.h"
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

/* Copies rows × columns of an operand, as float32, to where `to` places them in `room`. */
static void read_plane(const dn_computation *c, int operand, dn_tile_strides from, int64_t rows,
                       int64_t columns, float *room, dn_tile_strides to)
{
    if (c->problem.operands[operand].dtype == DUNNAGE_FLOAT32) {
        const float *floats = dn_computation_storage(c, operand);
        c->epilogue.simd->copy(&(dn_plane){
            (uint8_t *)(room + to.offset), (const uint8_t *)(floats + from.offset), rows, columns,
            to.row_stride, to.column_stride, from.row_stride, from.column_stride, sizeof *room});
        return;
    }
    float values[DN_STAGE_DEPTH];
    for (int64_t row = 0; row < rows; row++, from.offset += from.row_stride) {
        float *target = room + to.offset + row * to.row_stride;
        dn_computation_read(c, operand, from.offset, from.column_stride, columns,
                            to.column_stride == 1 ? target : values);
        for (int64_t i = 0; to.column_stride != 1 && i < columns; i++)
            target[i * to.column_stride] = values[i];
    }
}

/* Where the input is staged: as floats, or as the bytes that it is. */
typedef struct input_room {
    uint8_t *bytes;
    int size;
    uint32_t padding;
} input_room;

static void write_plane(const dn_computation *c, const void *values, dn_tile_strides from,
                        int64_t rows, int64_t columns, const input_room *room, dn_tile_strides to)
{
    if (rows > 0)
        c->epilogue.simd->copy(&(dn_plane){room->bytes + to.offset * room->size,
                                           (const uint8_t *)values + from.offset * room->size, rows,
                                           columns, to.row_stride, to.column_stride,
                                           from.row_stride, from.column_stride, room->size});
}

static void write_padding(const dn_computation *c, int64_t rows, int64_t columns,
                          const input_room *room, dn_tile_strides to)
{
    write_plane(c, &room->padding, (dn_tile_strides){0}, rows, columns, room, to);
}

/* Of `count` places from `corner` along the last spatial axis, those whose tap is inside. */
static void find_inside(const dn_problem *problem, const int64_t *corner, const int64_t *reach,
                        int64_t count, int64_t *begin, int64_t *end)
{
    *begin = 0;
    *end = count;
    for (int axis = 0; problem->padded && axis < problem->spatial_rank; axis++) {
        const dn_slide *slide = &problem->slides[axis];
        const int64_t at = corner[axis] + reach[axis];
        if (axis + 1 < problem->spatial_rank) {
            *end = at >= 0 && at < slide->extent ? *end : 0;
            continue;
        }
        if (at + (*end - 1) * slide->stride >= slide->extent)
            *end = DN_MIN(*end, dn_divide_up(DN_MAX(slide->extent - at, 0), slide->stride));
        if (at < 0)
            *begin = DN_MIN(*end, dn_divide_up(-at, slide->stride));
    }
}

/* A plane at a time: one tap's channels, at neighbouring places. */
static void copy_input(const dn_computation *c, dn_patch patch, const input_room *room,
                       dn_tile_strides layout)
{
    const dn_problem *problem = &c->problem;
    const dn_matrix *input = &problem->operands[DN_INPUT];
    segment segments[DN_STAGE_DEPTH];
    const int count = find_segments(problem, patch, segments);

    for (int64_t done = 0, run; done < patch.rows; done += run) {
        const int64_t row = patch.row + done;
        run = dn_walk_run(&input->rows, row, patch.rows - done);
        int64_t corner[DN_MAX_SPATIAL];
        if (problem->padded) {
            const int64_t places = problem->slides[problem->spatial_rank - 1].places;
            run = DN_MIN(run, places - row % places);
            dn_problem_corner(problem, row, corner);
        }
        const int64_t start = input->offset + dn_walk_offset(&input->rows, row);
        dn_tile_strides from = {0, dn_walk_stride(&input->rows), dn_walk_stride(&input->columns)};
        int64_t column = 0, begin, end;
        for (const segment *s = segments; s < segments + count; column += s++->length) {
            find_inside(problem, corner, s->reach, run, &begin, &end);
            dn_tile_strides to = layout;
            to.offset = done * to.row_stride + column * to.column_stride;
            write_padding(c, begin, s->length, room, to);
            from.offset = start + s->offset + begin * from.row_stride;
            to.offset += begin * to.row_stride;
            if (room->size == 1)
                write_plane(c, dn_computation_storage(c, DN_INPUT), from, end - begin, s->length,
                            room, to);
            else if (begin < end)
                read_plane(c, DN_INPUT, from, end - begin, s->length, (void *)room->bytes, to);
            to.offset += (end - begin) * to.row_stride;
            write_padding(c, run - end, s->length, room, to);
        }
    }
}

void dn_gemm_copy_bytes(const dn_computation *c, dn_patch patch, uint8_t padding, uint8_t *room,
                        int64_t pitch)
{
    /* A part has no more segments than a stage of floats. */
    const int64_t length = (DN_STAGE_DEPTH - 1) * DN_MIN(c->problem.channels, patch.columns);
    for (int64_t done = 0; done < patch.columns; done += length) {
        const dn_patch part = {patch.row, patch.rows, patch.column + done,
                               DN_MIN(length, patch.columns - done)};
        copy_input(c, part, &(input_room){room + done, 1, padding}, (dn_tile_strides){0, pitch, 1});
    }
}

static dn_float_rows in_place(const dn_computation *c, int operand, dn_patch patch)
{
    const dn_matrix *matrix = &c->problem.operands[operand];
    const float *floats = dn_computation_storage(c, operand);
    return (dn_float_rows){floats + dn_matrix_offset(matrix, patch.row, patch.column),
                           dn_walk_stride(&matrix->rows), 1};
}

dn_float_rows dn_gemm_stage_input(const dn_computation *c, dn_patch patch, float *room)
{
    const dn_matrix *input = &c->problem.operands[DN_INPUT];
    if (input->dtype == DUNNAGE_FLOAT32 && !c->problem.padded && dn_patch_is_plain(input, patch))
        return in_place(c, DN_INPUT, patch);
    /* The copy keeps the side that lies together in the input together, so nothing is transposed.
     */
    const dn_tile_strides layout =
        input->dtype == DUNNAGE_FLOAT32 && dn_matrix_is_column_major(input)
            ? (dn_tile_strides){0, 1, DN_BLOCK_ROWS}
            : (dn_tile_strides){0, DN_STAGE_DEPTH, 1};
    copy_input(c, patch, &(input_room){(uint8_t *)room, sizeof *room, 0}, layout);
    return (dn_float_rows){room, layout.row_stride, layout.column_stride};
}

dn_float_rows dn_gemm_stage_weights(const dn_computation *c, dn_patch patch, float *room)
{
    const dn_matrix *weights = &c->problem.operands[DN_WEIGHTS];
    const int64_t panel = c->micro->panel;
    const bool whole =
        patch.column + panel <= dn_walk_count(&weights->columns) &&
        dn_patch_is_plain(weights, (dn_patch){patch.row, patch.rows, patch.column, panel});
    const bool packed = whole && dn_walk_stride(&weights->rows) == panel;

    /* Rows that lie far apart share few sets of the cache, which matters if they are read again. */
    const bool read_once = c->problem.rows <= DN_PRODUCT_ROWS;
    if (weights->dtype == DUNNAGE_FLOAT32 && (packed || (whole && read_once)))
        return in_place(c, DN_WEIGHTS, patch);

    dn_weights_decode(c, patch, room);
    return (dn_float_rows){room, panel, 1};
}
