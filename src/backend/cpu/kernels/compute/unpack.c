/* Dequantizing blocks. Neighbouring blocks are decoded as the columns of a strip. */
#include "backend/cpu/kernels/compute/compute.h"

#include "backend/cpu/kernels/simd/simd.h"
#include "base/integer.h"
#include "base/workspace.h"

typedef struct unpack_room {
    _Alignas(64) float columns[DN_LARGEST_BLOCK * DN_WIDEST_PANEL];
    _Alignas(64) float rows[DN_WIDEST_STRIP * DN_LARGEST_BLOCK];
} unpack_room;

static void unpack_rows(const dn_computation *c, int64_t first, int64_t end)
{
    const dn_block_format *format = c->work->job->packing.format;
    const dn_matrix *input = &c->problem.operands[DN_INPUT];
    const uint8_t *bytes = dn_computation_storage(c, DN_INPUT);
    const int64_t pitch = dn_walk_stride(&input->rows), length = format->elements;
    unpack_room *room = dn_workspace_take(sizeof *room);
    for (int64_t row = first, count; row < end; row += count) {
        const int64_t run = dn_walk_run(&input->rows, row, end - row);
        count = DN_MIN(run, c->strips->width);
        c->strips->decode(
            &(dn_strip){.bytes = bytes + dn_matrix_offset(input, row, 0),
                        .pitch = pitch,
                        .columns = count,
                        .readable = format->bytes + (count < run ? DN_MAX(pitch, 0) : 0),
                        .format = format,
                        .depth = length,
                        .to = room->columns});
        c->epilogue.simd->copy(&(dn_plane){(uint8_t *)room->rows, (const uint8_t *)room->columns,
                                           count, length, length, 1, 1, c->micro->panel,
                                           sizeof(float)});
        dn_computation_finish(c, (dn_patch){row, count, 0, length}, room->rows, length);
    }
    dn_workspace_give_back(room);
}

void dn_cpu_unpack(const dn_computation *c)
{
    dn_computation_for_rows(c, c->problem.columns, unpack_rows);
}
