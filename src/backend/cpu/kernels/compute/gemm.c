/* Matrix product and convolution. A turn computes one block of the destination, and takes the depth
 * in stages. */
#include "backend/cpu/kernels/compute/gemm.h"

#include "backend/cpu/kernels/simd/simd.h"
#include "base/integer.h"
#include "base/workspace.h"

#include <string.h>

/* The rows of a block in the operands that finishing it will touch. */
typedef struct outputs {
    int count;
    struct {
        uintptr_t address;
        int64_t pitch, size;
    } operands[DN_MAX_OPERANDS];
} outputs;

static outputs find_outputs(const dn_computation *c, int64_t row, int64_t column)
{
    const dn_job *job = c->work->job;
    outputs found;
    found.count = 0;
    for (int i = 0; i < job->operand_count; i = i ? i + 1 : dn_job_first_argument(job)) {
        const dn_matrix *matrix = &c->problem.operands[i];
        const int64_t size = dunnage_dtype_bits(matrix->dtype) / 8;
        if (dn_walk_stride(&matrix->columns) != 1 || dn_walk_stride(&matrix->rows) == 0)
            continue;
        found.operands[found.count].address =
            (uintptr_t)c->work->addresses[i] +
            (uintptr_t)(dn_matrix_offset(matrix, row, column) * size);
        found.operands[found.count].pitch = dn_walk_stride(&matrix->rows) * size;
        found.operands[found.count++].size = size;
    }
    return found;
}

/* Finishing has too little arithmetic to hide a wait for memory, and a product has plenty. */
static void prefetch_outputs(const outputs *out, dn_patch patch)
{
    for (int i = 0; i < out->count; i++) {
        const int64_t size = out->operands[i].size, pitch = out->operands[i].pitch;
        uintptr_t at =
            out->operands[i].address + (uintptr_t)(patch.row * pitch + patch.column * size);
        for (int64_t row = 0; row < patch.rows; row++, at += (uintptr_t)pitch) {
            for (int64_t byte = 0; byte < patch.columns * size; byte += DN_LINE_BYTES)
                __builtin_prefetch((const void *)(at + (uintptr_t)byte), 0, 2);
        }
    }
}

/* Multiplies all the block's rows by one panel, in tiles of nearly equal height. */
static void multiply_panel(const dn_computation *c, dn_product product, int64_t rows,
                           const outputs *out, int64_t column)
{
    const int64_t tiles = dn_divide_up(rows, dn_product_rows(c->micro, product.columns));
    const int64_t height = rows / tiles, taller = rows % tiles;
    for (int64_t tile = 0, row = 0; tile < tiles; tile++, row += product.rows) {
        product.rows = height + (tile < taller);
        if (out)
            prefetch_outputs(out, (dn_patch){row, product.rows, column, product.columns});
        c->micro->multiply(&product);
        if (tile + 1 == tiles)
            break;
        product.sums += product.rows * product.sum_pitch;
        product.first_row += product.rows;
        if (!product.runs)
            product.input += product.rows * product.input_pitch;
        if (4 * (tile + 1) < c->micro->panel)
            product.upcoming += 16 * (uintptr_t)product.depth;
    }
}

void dn_gemm_multiply_panel(const dn_computation *c, dn_product product)
{
    multiply_panel(c, product, product.rows, NULL, 0);
}

static bool is_plain_matrix(const dn_matrix *matrix)
{
    return dn_matrix_has_float_rows(matrix) && matrix->rows.rank <= 1 && matrix->columns.rank <= 1;
}

/* Whether the micro-kernel can take the job's affine steps, for columns in whole vectors. */
static bool kernel_ends(const dn_computation *c)
{
    const dn_epilogue *epilogue = &c->epilogue;
    bool ends = c->problem.depth > 0 && !epilogue->terms[0];
    for (int k = 1; k < 3 && epilogue->terms[k]; k++) {
        const int operand = epilogue->terms[k]->operand;
        ends &= operand != DN_NO_OPERAND && is_plain_matrix(&c->problem.operands[operand]);
    }
    return ends;
}

static float *address_of(const dn_computation *c, int operand, int64_t row, int64_t column)
{
    return (float *)dn_computation_storage(c, operand) +
           dn_matrix_offset(&c->problem.operands[operand], row, column);
}

/* For the results from this row and column on. Without `sums`, they go to the destination. */
static dn_ending find_ending(const dn_computation *c, int64_t row, int64_t column, float *sums,
                             int64_t pitch)
{
    const dn_matrix *operands = c->problem.operands;
    dn_ending ending = {.to = sums ? sums : address_of(c, DN_DESTINATION, row, column),
                        .to_pitch = sums ? pitch : dn_walk_stride(&operands[DN_DESTINATION].rows),
                        .low = c->epilogue.low,
                        .high = c->epilogue.high};
    for (int k = 0; k < 2 && c->epilogue.terms[1 + k]; k++) {
        const int operand = c->epilogue.terms[1 + k]->operand;
        ending.addends[k] = address_of(c, operand, row, column);
        ending.addend_pitches[k] = dn_walk_stride(&operands[operand].rows);
    }
    return ending;
}

typedef struct block_room {
    _Alignas(64) float sums[DN_BLOCK_ROWS * DN_BLOCK_COLUMNS];
    _Alignas(64) float weights[DN_STAGE_FLOATS];
    dn_input_room input;
} block_room;

static void compute_block(void *context, size_t index)
{
    const dn_blocking *b = context;
    const dn_computation *c = b->c;
    const dn_problem *problem = &c->problem;
    const dn_gemm_block place = dn_gemm_block_at(b, (int64_t)index);
    const dn_patch block = place.patch;
    const int64_t panel = c->micro->panel, column = block.column + place.group * problem->columns;
    const int64_t pitch = (int64_t)dn_round_up((uint64_t)block.columns, (uint64_t)c->micro->width);
    const outputs out = find_outputs(c, block.row, column);
    const bool ends = pitch == block.columns && kernel_ends(c);
    const bool stores =
        ends && c->epilogue.affine && is_plain_matrix(&problem->operands[DN_DESTINATION]);

    block_room *room = dn_workspace_take(sizeof *room);
    if (problem->depth == 0)
        memset(room->sums, 0, sizeof room->sums);
    room->input.first_line = -1;
    for (int64_t k = 0, depth; k < problem->depth; k += depth) {
        depth = dn_gemm_stage_depth(b, k);
        const bool last = k + depth == problem->depth;
        const dn_patch stage = {block.row, block.rows, place.group * problem->depth + k, depth};
        const dn_float_rows input = dn_gemm_stage_input(c, stage, &room->input);
        for (int64_t j = 0; j < block.columns; j += panel) {
            const dn_patch patch = {place.batch * problem->depth + k, depth, block.column + j,
                                    DN_MIN(panel, block.columns - j)};
            const dn_float_rows weights = dn_gemm_stage_weights(c, patch, room->weights);
            dn_ending ending;
            if (ends && last)
                ending =
                    find_ending(c, block.row, column + j, stores ? NULL : room->sums + j, pitch);
            const dn_product product = {.sums = room->sums + j,
                                        .input = input.values,
                                        .weights = weights.values,
                                        .sum_pitch = pitch,
                                        .input_pitch = input.pitch,
                                        .input_step = input.step,
                                        .runs = input.runs,
                                        .ending = ends && last ? &ending : NULL,
                                        .weight_pitch = weights.pitch,
                                        .columns = patch.columns,
                                        .depth = depth,
                                        .continued = k > 0,
                                        .upcoming = dn_gemm_upcoming_weights(c, block, patch)};
            multiply_panel(c, product, block.rows, last ? &out : NULL, j);
        }
    }
    if (!stores)
        (ends ? dn_computation_finish_rest : dn_computation_finish)(
            c, (dn_patch){block.row, block.rows, column, block.columns}, room->sums, pitch);
    dn_workspace_give_back(room);
}

void dn_cpu_gemm(const dn_computation *c)
{
    if (dn_cpu_gemm_rounded(c) || dn_cpu_gemm_groups(c) || dn_cpu_gemm_thin(c) || dn_cpu_gemv(c))
        return;
    const int64_t deepest = dn_gemm_reads_weights_in_place(c)
                                ? DN_STAGE_DEPTH
                                : DN_MIN(DN_STAGE_DEPTH, DN_STAGE_FLOATS / c->micro->panel);
    /* A stage that shares a block with the next has to transpose all of its bytes. */
    const int64_t grain = c->work->job->packing.format ? DN_LARGEST_BLOCK / 2 : 1;
    dn_gemm_for_blocks(c, deepest / grain * grain, compute_block);
}
