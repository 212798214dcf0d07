#include "backend/cpu/kernels/compute/decode.h"

#include "backend/cpu/kernels/compute/gemm.h"
#include "backend/cpu/kernels/steps/values.h"
#include "base/integer.h"
#include "base/workspace.h"

/* ---- Numbers in any layout ---- */

/* Converts a plane in the order in which it lies, and then puts its rows a panel apart. */
static void read_plane(const dn_computation *c, int operand, dn_tile_strides from, int64_t rows,
                       int64_t columns, float *to)
{
    const dn_simd *simd = c->epilogue.simd;
    const dn_matrix *matrix = &c->problem.operands[operand];
    const dn_elements stored = dn_elements_of(c->work, operand);
    const dn_target target = {(uint8_t *)to, c->micro->panel, 1};
    if (matrix->dtype == DUNNAGE_FLOAT32) {
        dn_values_load(simd, target, stored, from, rows, columns);
        return;
    }
    struct {
        float floats[DN_STAGE_FLOATS];
        uint16_t values[DN_STAGE_FLOATS];
    } *room = dn_workspace_take(sizeof *room);
    const bool down = dn_matrix_is_column_major(matrix);
    const bool in_place = !down && columns == c->micro->panel && columns % DN_SIMD_VALUES == 0;
    if (down)
        dn_values_load(simd, (dn_target){(uint8_t *)room->values, rows, 1}, stored,
                       (dn_tile_strides){from.offset, from.column_stride, from.row_stride}, columns,
                       rows);
    else
        dn_values_load(simd, (dn_target){(uint8_t *)room->values, columns, 1}, stored, from, rows,
                       columns);
    simd->to_floats(in_place ? to : room->floats, room->values, matrix->dtype, rows * columns);
    if (!in_place)
        dn_values_load(simd, target, (dn_elements){(uint8_t *)room->floats, 32},
                       (dn_tile_strides){0, down ? 1 : columns, down ? rows : 1}, rows, columns);
    dn_workspace_give_back(room);
}

static void read_numbers(const dn_computation *c, int operand, dn_patch patch, float *to)
{
    const dn_matrix *matrix = &c->problem.operands[operand];
    for (int64_t i = 0, rows; i < patch.rows; i += rows) {
        rows = dn_walk_run(&matrix->rows, patch.row + i, patch.rows - i);
        for (int64_t j = 0, columns; j < patch.columns; j += columns) {
            columns = dn_walk_run(&matrix->columns, patch.column + j, patch.columns - j);
            const dn_tile_strides from = {dn_matrix_offset(matrix, patch.row + i, patch.column + j),
                                          dn_walk_stride(&matrix->rows),
                                          dn_walk_stride(&matrix->columns)};
            read_plane(c, operand, from, rows, columns, to + i * c->micro->panel + j);
        }
    }
}

/* ---- Scales and zero points ---- */

enum { MOST_BLOCKS = 32 };

/* A row, a panel wide, for each of some blocks of the depth. */
typedef struct parameters {
    _Alignas(64) float rows[2][MOST_BLOCKS * DN_WIDEST_PANEL];
    const float *scales, *zeros;
    int64_t block, skipped;
    int64_t depth; /* Of the patch that they cover. */
} parameters;

/* Reads those of as much of the patch as fits. Columns past it, up to `width`, get zeros. */
static void read_parameters(const dn_computation *c, dn_patch patch, int64_t width, parameters *p)
{
    const dn_problem *problem = &c->problem;
    const dn_packing *packing = &c->work->job->packing;
    const int64_t k = patch.row % problem->depth;
    p->block = DN_MIN(packing->block, problem->depth);
    p->skipped = k % p->block;
    p->depth = DN_MIN(patch.rows, MOST_BLOCKS * p->block - p->skipped);
    p->scales = p->rows[0];
    p->zeros = packing->parameters > 1 ? p->rows[1] : NULL;

    patch.row = patch.row / problem->depth * problem->parameter_rows + k / p->block;
    patch.rows = dn_divide_up(p->skipped + p->depth, p->block);
    for (int i = 0; i < packing->parameters; i++) {
        if (patch.columns < width)
            memset(p->rows[i], 0, (size_t)(patch.rows * c->micro->panel) * sizeof(float));
        read_numbers(c, DN_WEIGHT_SCALE + i, patch, p->rows[i]);
    }
}

static void decode_any_layout(const dn_computation *c, dn_patch patch, float *room)
{
    const int64_t panel = c->micro->panel;
    read_numbers(c, DN_WEIGHTS, patch, room);
    parameters *p = dn_workspace_take(sizeof *p);
    for (; patch.rows > 0; patch.row += p->depth, patch.rows -= p->depth) {
        read_parameters(c, patch, panel, p);
        for (int64_t block = 0, k = 0, rows; k < p->depth; block++, k += rows) {
            rows = DN_MIN(p->depth, (block + 1) * p->block - p->skipped) - k;
            c->strips->dequantize(room, rows, p->scales + block * panel,
                                  p->zeros ? p->zeros + block * panel : NULL);
            room += rows * panel;
        }
    }
    dn_workspace_give_back(p);
}

/* ---- Strips ---- */

bool dn_weights_are_in_strips(const dn_computation *c)
{
    const dn_problem *problem = &c->problem;
    const dn_packing *packing = &c->work->job->packing;
    const dn_matrix *weights = &problem->operands[DN_WEIGHTS];
    if (packing->format)
        return true;
    const int bits = dunnage_dtype_bits(weights->dtype), per_word = DN_WORD_BITS / bits;
    if (dn_walk_stride(&weights->rows) != 1 || weights->columns.rank > 1 ||
        dn_walk_run(&weights->rows, 0, problem->batches * problem->depth) % problem->depth != 0 ||
        problem->depth % per_word != 0 ||
        (packing->block < problem->depth && packing->block % per_word != 0))
        return false;

    /* Each column starts at a byte. */
    int64_t starts = weights->offset | dn_walk_stride(&weights->columns);
    for (int axis = 0; axis + 1 < weights->rows.rank; axis++)
        starts |= weights->rows.strides[axis];
    return bits >= 8 || starts % 2 == 0;
}

/* Says where the patch's bytes are. */
static dn_strip find_strip(const dn_computation *c, dn_patch patch)
{
    const dn_problem *problem = &c->problem;
    const dn_matrix *weights = &problem->operands[DN_WEIGHTS];
    const dn_block_format *format = c->work->job->packing.format;
    const int64_t bits = dunnage_dtype_bits(weights->dtype), k = patch.row % problem->depth;
    const int64_t row = format ? k / format->elements * format->bytes : k;
    const int64_t offset = dn_matrix_offset(
        weights, patch.row / problem->depth * problem->weight_rows + row, patch.column);
    dn_strip strip = {.bytes = (const uint8_t *)dn_computation_storage(c, DN_WEIGHTS) +
                               offset * bits / 8,
                      .pitch = dn_walk_stride(&weights->columns) * bits / 8,
                      .columns = patch.columns,
                      .readable = (problem->weight_rows - row) * bits / 8,
                      .format = format,
                      .dtype = weights->dtype,
                      .depth = patch.rows,
                      .skipped = format ? k % format->elements : 0};
    if (patch.column + patch.columns < problem->columns)
        strip.readable += DN_MAX(strip.pitch, 0);
    return strip;
}

void dn_weights_read_strip(const dn_computation *c, dn_patch patch, float *to, const float *input,
                           uintptr_t upcoming)
{
    parameters *p = c->work->job->packing.parameters ? dn_workspace_take(sizeof *p) : NULL;
    while (patch.rows > 0) {
        dn_strip strip = find_strip(c, patch);
        if (p) {
            read_parameters(c, patch, c->strips->width, p);
            strip.scales = p->scales;
            strip.zeros = p->zeros;
            strip.block = p->block;
            strip.skipped = p->skipped;
            strip.depth = p->depth;
        }
        strip.to = to;
        strip.input = input;
        strip.upcoming = upcoming;
        c->strips->decode(&strip);

        patch.row += strip.depth;
        patch.rows -= strip.depth;
        if (input)
            input += strip.depth;
        else
            to += strip.depth * c->micro->panel;
        if (upcoming)
            upcoming +=
                (uintptr_t)(c->strips->width * strip.depth * dunnage_dtype_bits(strip.dtype) / 8);
    }
    if (p)
        dn_workspace_give_back(p);
}

void dn_weights_decode(const dn_computation *c, dn_patch patch, float *room)
{
    if (!dn_weights_are_in_strips(c)) {
        decode_any_layout(c, patch, room);
        return;
    }
    for (int64_t j = 0; j < patch.columns; j += c->strips->width) {
        const dn_patch strip = {patch.row, patch.rows, patch.column + j,
                                DN_MIN(c->strips->width, patch.columns - j)};
        dn_weights_read_strip(c, strip, room + j, NULL, 0);
    }
}
