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
    const int64_t length = down ? rows : columns;
    if (down)
        from = (dn_tile_strides){from.offset, from.column_stride, from.row_stride};
    dn_values_load(simd, (dn_target){(uint8_t *)room->values, length, 1}, stored, from,
                   down ? columns : rows, length);
    simd->to_floats(room->floats, room->values, matrix->dtype, rows * columns);
    dn_values_load(simd, target, (dn_elements){(uint8_t *)room->floats, 32},
                   (dn_tile_strides){0, down ? 1 : length, down ? length : 1}, rows, columns);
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
} parameters;

/* The next strip's, if they lie together. Nothing else would hide the wait for them. */
static void prefetch_parameters(const dn_computation *c, int operand, dn_patch patch)
{
    const dn_matrix *matrix = &c->problem.operands[operand];
    const int64_t pitch = dn_walk_stride(&matrix->columns);
    const int64_t bits = dunnage_dtype_bits(matrix->dtype);
    if (pitch < 1 || pitch > c->problem.parameter_rows + 1)
        return;
    const int64_t batch_row = patch.row - patch.row % c->problem.parameter_rows;
    const int64_t first = dn_matrix_offset(matrix, batch_row, patch.column + patch.columns) +
                          (patch.row - batch_row) * patch.columns;
    const uintptr_t start = (uintptr_t)c->work->addresses[operand] + (uintptr_t)(first * bits / 8);
    for (int64_t at = 0; at < patch.rows * patch.columns * bits / 8; at += DN_LINE_BYTES)
        __builtin_prefetch((const void *)(start + (uintptr_t)at), 0, 2);
}

/* Gives the strip the parameters of as much of the patch as fits, and that depth. */
static void read_parameters(const dn_computation *c, dn_patch patch, parameters *p, dn_strip *strip)
{
    const dn_problem *problem = &c->problem;
    const dn_packing *packing = &c->work->job->packing;
    const int64_t k = patch.row % problem->depth, block = DN_MIN(packing->block, problem->depth);
    strip->block = block;
    strip->skipped = k % block;
    strip->depth = DN_MIN(patch.rows, MOST_BLOCKS * block - strip->skipped);
    strip->scales = p->rows[0];
    strip->zeros = packing->parameters > 1 ? p->rows[1] : NULL;

    patch.row = patch.row / problem->depth * problem->parameter_rows + k / block;
    patch.rows = dn_divide_up(strip->skipped + strip->depth, block);
    for (int i = 0; i < packing->parameters; i++) {
        /* Most zero points are one number, which need not be read for each block. */
        const dn_walk *rows = &problem->operands[DN_WEIGHT_SCALE + i].rows;
        if (DN_WEIGHT_SCALE + i == DN_WEIGHT_ZERO) {
            strip->zero_step = rows->rank > 1 || dn_walk_stride(rows) != 0;
            patch.rows = strip->zero_step ? patch.rows : 1;
        }
        if (patch.columns < DN_MAX(strip->columns, c->strips->width))
            memset(p->rows[i], 0, (size_t)(patch.rows * c->micro->panel) * sizeof(float));
        read_numbers(c, DN_WEIGHT_SCALE + i, patch, p->rows[i]);
        prefetch_parameters(c, DN_WEIGHT_SCALE + i, patch);
    }
}

/* Runs a kernel over the patch, in as many parts as its parameters take. From one position of the
 * depth to the next, `strip.bytes` and `strip.upcoming` advance by these bits. */
static void decode_in_parts(const dn_computation *c, dn_patch patch, dn_strip strip,
                            void (*kernel)(const dn_strip *), int64_t step, int64_t upcoming_step)
{
    if (!c->work->job->packing.parameters) {
        kernel(&strip);
        return;
    }
    parameters *p = dn_workspace_take(sizeof *p);
    for (; patch.rows > 0; patch.row += strip.depth, patch.rows -= strip.depth) {
        read_parameters(c, patch, p, &strip);
        kernel(&strip);
        if (strip.depth == patch.rows)
            break;
        strip.bytes += strip.depth * step / 8;
        strip.readable -= strip.depth * step / 8;
        if (strip.rounded)
            strip.rounded += strip.depth / strip.unit * strip.rows;
        else if (strip.input)
            strip.input += strip.depth;
        else
            strip.to += strip.depth * c->micro->panel;
        if (strip.upcoming)
            strip.upcoming += (uintptr_t)(strip.depth * upcoming_step / 8);
    }
    dn_workspace_give_back(p);
}

/* ---- Weights along the depth ---- */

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

/* Where to prefetch from while `patch` is read: as far into the next strip, if that is one stretch
 * of memory. */
static uintptr_t find_upcoming(const dn_computation *c, dn_patch patch)
{
    const dn_problem *problem = &c->problem;
    const dn_matrix *weights = &problem->operands[DN_WEIGHTS];
    const int64_t length = problem->weight_rows, width = c->strips->width;
    if (dn_walk_stride(&weights->columns) != length || patch.column + width >= problem->columns)
        return 0;
    const int64_t offset =
        dn_matrix_offset(weights, patch.row / problem->depth * length, patch.column + width) +
        patch.row % problem->depth * length / problem->depth * width;
    return (uintptr_t)c->work->addresses[DN_WEIGHTS] +
           (uintptr_t)(offset * dunnage_dtype_bits(weights->dtype) / 8);
}

dn_strip dn_weights_find_strip(const dn_computation *c, dn_patch patch)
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
                      .skipped = format ? k % format->elements : 0,
                      .upcoming = find_upcoming(c, patch)};
    if (patch.column + patch.columns < problem->columns)
        strip.readable += DN_MAX(strip.pitch, 0);
    return strip;
}

void dn_weights_run_strip(const dn_computation *c, dn_patch patch, const dn_strip *strip,
                          void (*kernel)(const dn_strip *))
{
    const int64_t bits = dunnage_dtype_bits(strip->dtype);
    decode_in_parts(c, patch, *strip, kernel, bits, bits * c->strips->width);
}

static void decode_strips(const dn_computation *c, dn_patch patch, float *room)
{
    for (int64_t j = 0; j < patch.columns; j += c->strips->width) {
        const dn_patch part = {patch.row, patch.rows, patch.column + j,
                               DN_MIN(c->strips->width, patch.columns - j)};
        dn_strip strip = dn_weights_find_strip(c, part);
        strip.to = room + j;
        strip.upcoming = 0;
        dn_weights_run_strip(c, part, &strip, c->strips->decode);
    }
}

/* ---- Weights along the columns, or in any other way ---- */

/* False unless the patch is a whole panel of rows that start at bytes. The same columns of the next
 * stage are prefetched. */
static bool decode_panel(const dn_computation *c, dn_patch patch, float *room)
{
    const dn_matrix *weights = &c->problem.operands[DN_WEIGHTS];
    const int64_t offset = dn_matrix_offset(weights, patch.row, patch.column);
    const int64_t bits = dunnage_dtype_bits(weights->dtype);
    const int64_t step = dn_walk_stride(&weights->rows) * bits;
    if (patch.columns < c->micro->panel || !dn_patch_is_plain(weights, patch) ||
        (offset * bits | step) % 8 != 0)
        return false;
    dn_strip panel = {.bytes = (const uint8_t *)dn_computation_storage(c, DN_WEIGHTS) +
                               offset * bits / 8,
                      .pitch = step / 8,
                      .columns = patch.columns,
                      .dtype = weights->dtype,
                      .depth = patch.rows,
                      .to = room};
    if ((patch.row + patch.rows) % c->problem.depth != 0)
        panel.upcoming = (uintptr_t)panel.bytes + (uintptr_t)(patch.rows * panel.pitch);
    decode_in_parts(c, patch, panel, c->strips->decode_panel, step, step);
    return true;
}

void dn_weights_decode(const dn_computation *c, dn_patch patch, float *room)
{
    if (dn_weights_are_in_strips(c)) {
        decode_strips(c, patch, room);
        return;
    }
    if (decode_panel(c, patch, room))
        return;

    const int64_t panel = c->micro->panel;
    if (patch.columns < panel)
        memset(room, 0, (size_t)(patch.rows * panel) * sizeof *room);
    read_numbers(c, DN_WEIGHTS, patch, room);
    const dn_strip in_place = {.bytes = (const uint8_t *)room,
                               .pitch = panel * (int64_t)sizeof *room,
                               .columns = panel,
                               .dtype = DUNNAGE_FLOAT32,
                               .to = room};
    if (c->work->job->packing.parameters)
        decode_in_parts(c, patch, in_place, c->strips->decode_panel, 8 * in_place.pitch, 0);
}
