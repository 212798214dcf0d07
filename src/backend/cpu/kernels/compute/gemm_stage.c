#include "backend/cpu/kernels/compute/gemm.h"

#include "backend/cpu/kernels/compute/decode.h"
#include "backend/cpu/kernels/compute/gemm_lines.h"
#include "backend/cpu/kernels/simd/simd.h"
#include "base/integer.h"

#include <string.h>

/* Where the input is staged: as floats, or as the bytes that it is. */
typedef struct staging {
    uint8_t *bytes;
    int size;
    uint32_t padding;
} staging;

static void write_plane(const dn_computation *c, const void *values, dn_tile_strides from,
                        int64_t rows, int64_t columns, const staging *room, dn_tile_strides to)
{
    if (rows > 0)
        c->epilogue.simd->copy(&(dn_plane){room->bytes + to.offset * room->size,
                                           (const uint8_t *)values + from.offset * room->size, rows,
                                           columns, to.row_stride, to.column_stride,
                                           from.row_stride, from.column_stride, room->size});
}

static void write_padding(const dn_computation *c, int64_t rows, int64_t columns,
                          const staging *room, dn_tile_strides to)
{
    write_plane(c, &room->padding, (dn_tile_strides){0}, rows, columns, room, to);
}

/* A plane at a time: one tap's channels, at neighbouring places. */
static void copy_input(const dn_computation *c, dn_patch patch, const staging *room,
                       dn_tile_strides layout)
{
    const dn_problem *problem = &c->problem;
    const dn_matrix *input = &problem->operands[DN_INPUT];
    dn_tap_segment segments[DN_STAGE_DEPTH];
    const int count = dn_find_segments(problem, patch, segments);

    dn_line l;
    for (int64_t done = 0; done < patch.rows; done += l.length) {
        l = dn_find_line(problem, patch.row + done, patch.rows - done);
        dn_tile_strides from = {0, dn_walk_stride(&input->rows), dn_walk_stride(&input->columns)};
        int64_t column = 0, begin, end;
        for (const dn_tap_segment *s = segments; s < segments + count; column += s++->length) {
            dn_find_inside(problem, &l, s, &begin, &end);
            dn_tile_strides to = layout;
            to.offset = done * to.row_stride + column * to.column_stride;
            write_padding(c, begin, s->length, room, to);
            from.offset = l.offset + s->offset + begin * from.row_stride;
            to.offset += begin * to.row_stride;
            if (room->size == 1)
                write_plane(c, dn_computation_storage(c, DN_INPUT), from, end - begin, s->length,
                            room, to);
            else if (begin < end)
                dn_computation_read_plane(c, DN_INPUT, from, end - begin, s->length,
                                          (void *)room->bytes, to);
            to.offset += (end - begin) * to.row_stride;
            write_padding(c, l.length - end, s->length, room, to);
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
        copy_input(c, part, &(staging){room + done, 1, padding}, (dn_tile_strides){0, pitch, 1});
    }
}

static dn_float_rows in_place(const dn_computation *c, int operand, dn_patch patch)
{
    const dn_matrix *matrix = &c->problem.operands[operand];
    const float *floats = dn_computation_storage(c, operand);
    return (dn_float_rows){floats + dn_matrix_offset(matrix, patch.row, patch.column),
                           dn_walk_stride(&matrix->rows), 1, NULL};
}

dn_float_rows dn_gemm_stage_input(const dn_computation *c, dn_patch patch, dn_input_room *room)
{
    const dn_matrix *input = &c->problem.operands[DN_INPUT];
    if (input->dtype == DUNNAGE_FLOAT32 && !c->problem.padded && dn_patch_is_plain(input, patch))
        return in_place(c, DN_INPUT, patch);
    if (dn_gemm_copy_lines(c, patch, room))
        return (dn_float_rows){.runs = room->runs};
    room->first_line = -1;
    if (dn_gemm_can_locate(&c->problem, patch.columns)) {
        dn_gemm_locate_input(c, patch, room);
        return (dn_float_rows){.runs = room->runs};
    }
    /* The copy keeps the side that lies together in the input together, so nothing is transposed.
     */
    const dn_tile_strides layout =
        input->dtype == DUNNAGE_FLOAT32 && dn_matrix_is_column_major(input)
            ? (dn_tile_strides){0, 1, DN_BLOCK_ROWS}
            : (dn_tile_strides){0, DN_STAGE_DEPTH, 1};
    copy_input(c, patch, &(staging){(uint8_t *)room->values, sizeof(float), 0}, layout);
    return (dn_float_rows){room->values, layout.row_stride, layout.column_stride, NULL};
}

bool dn_gemm_reads_weights_in_place(const dn_computation *c)
{
    const dn_matrix *weights = &c->problem.operands[DN_WEIGHTS];
    const int64_t columns = dn_walk_count(&weights->columns);
    const int64_t run = dn_walk_run(&weights->columns, 0, columns);
    return dn_matrix_has_float_rows(weights) && weights->rows.rank <= 1 &&
           dn_abs(dn_walk_stride(&weights->rows)) <= c->micro->panel &&
           run % (run < columns ? c->micro->panel : c->micro->width) == 0;
}

dn_float_rows dn_gemm_stage_weights(const dn_computation *c, dn_patch patch, float *room)
{
    const dn_matrix *weights = &c->problem.operands[DN_WEIGHTS];
    const int64_t panel = c->micro->panel;
    /* What a vector reads past the patch's columns is not used, but must be within the operand. */
    const int64_t read = (int64_t)dn_round_up((uint64_t)patch.columns, (uint64_t)c->micro->width);
    const int64_t last =
        DN_MAX(dn_matrix_offset(weights, patch.row, patch.column),
               dn_matrix_offset(weights, patch.row + patch.rows - 1, patch.column));
    const bool whole = dn_patch_is_plain(weights, patch) &&
                       (read == patch.columns ||
                        last + read - 1 <= dn_view_span(&c->work->job->operands[DN_WEIGHTS]).last);
    const bool packed = whole && dn_abs(dn_walk_stride(&weights->rows)) <= panel;

    /* Rows that lie far apart share few sets of the cache, which matters if they are read again. */
    const bool read_once = c->problem.rows <= DN_PRODUCT_ROWS;
    if (weights->dtype == DUNNAGE_FLOAT32 && (packed || (whole && read_once)))
        return in_place(c, DN_WEIGHTS, patch);

    dn_weights_decode(c, patch, room);
    return (dn_float_rows){room, panel, 1, NULL};
}
