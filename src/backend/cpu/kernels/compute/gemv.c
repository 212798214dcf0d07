/* A product of a few rows, whose time is that of reading and decoding the weights. So it takes each
 * strip of them, or each panel, from end to end, while what follows is prefetched. Its results are
 * those of the general product, bit for bit. */
#include "backend/cpu/kernels/compute/decode.h"
#include "backend/cpu/kernels/compute/gemm.h"
#include "base/integer.h"
#include "base/workspace.h"

#include <string.h>

enum {
    MOST_ROWS = 16,
    INPUT_FLOATS = 1 << 16,
    /* Several rows share this much of a decoded strip, in the first cache. */
    SHARED_DEPTH = 128,
};

typedef struct gemv_room {
    _Alignas(64) float sums[MOST_ROWS * DN_BLOCK_COLUMNS];
    _Alignas(64) float input[INPUT_FLOATS], weights[SHARED_DEPTH * DN_WIDEST_PANEL];
} gemv_room;

/* Adds to the sums of `product`, which lacks the weights and the depth. */
static void multiply_strip(const dn_computation *c, dn_product product, dn_patch strip, float *room)
{
    if (product.rows == 1) {
        dn_strip whole = dn_weights_find_strip(c, strip);
        whole.to = product.sums;
        whole.input = product.input;
        dn_weights_run_strip(c, strip, &whole, c->strips->decode);
        return;
    }
    product.weights = room;
    product.upcoming = (uintptr_t)room;
    for (int64_t k = 0; k < strip.rows; k += SHARED_DEPTH, product.input += product.depth) {
        product.depth = DN_MIN(SHARED_DEPTH, strip.rows - k);
        const dn_patch part = {strip.row + k, product.depth, strip.column, strip.columns};
        dn_strip decoded = dn_weights_find_strip(c, part);
        decoded.to = room;
        dn_weights_run_strip(c, part, &decoded, c->strips->decode);
        for (int64_t row = 0; row < product.rows; row += DN_PRODUCT_ROWS) {
            dn_product tile = product;
            tile.sums += row * product.sum_pitch;
            tile.input += row * product.input_pitch;
            tile.rows = DN_MIN(DN_PRODUCT_ROWS, product.rows - row);
            c->micro->multiply(&tile);
        }
    }
}

/* Whether they are floats in whole panels, as a graph's constants are. */
static bool has_float_panels(const dn_computation *c)
{
    const dn_job *job = c->work->job;
    const dn_matrix *weights = &c->problem.operands[DN_WEIGHTS];
    return job->kind == DN_JOB_MATMUL && job->matmul.panels &&
           job->operands[DN_WEIGHTS].shape[2] == c->micro->panel &&
           dn_dtype_is_compute_float(weights->dtype) && dn_walk_stride(&weights->columns) == 1 &&
           weights->rows.rank == 1 && dn_walk_stride(&weights->rows) == c->micro->panel;
}

static void multiply_panel(const dn_computation *c, const dn_product *product, dn_patch panel)
{
    const dn_matrix *weights = &c->problem.operands[DN_WEIGHTS];
    const int64_t offset = dn_matrix_offset(weights, panel.row, panel.column);
    const uint8_t *bytes = dn_computation_storage(c, DN_WEIGHTS);
    c->strips->multiply_panel(product, bytes + offset * dunnage_dtype_bits(weights->dtype) / 8,
                              weights->dtype);
}

static void compute_block(void *context, size_t index)
{
    const dn_blocking *b = context;
    const dn_computation *c = b->c;
    const dn_problem *problem = &c->problem;
    const dn_gemm_block place = dn_gemm_block_at(b, (int64_t)index);
    const bool panels = has_float_panels(c);
    const int64_t width = panels ? c->micro->panel : c->strips->width;
    dn_patch block = place.patch;

    gemv_room *room = dn_workspace_take(sizeof *room);
    memset(room->sums, 0, (size_t)(block.rows * place.pitch) * sizeof(float));
    for (int64_t k = 0; k < problem->depth; k += b->stage) {
        const int64_t depth = DN_MIN(b->stage, problem->depth - k);
        for (int64_t i = 0; i < block.rows; i++) {
            float *to = room->input + i * depth;
            const float *row = dn_computation_row(c, DN_INPUT, block.row + i,
                                                  place.group * problem->depth + k, depth, to);
            if (row != to)
                memcpy(to, row, (size_t)depth * sizeof *to);
        }
        for (int64_t j = 0; j < block.columns; j += width) {
            const dn_patch strip = {place.batch * problem->depth + k, depth, block.column + j,
                                    DN_MIN(width, block.columns - j)};
            const dn_product product = {.sums = room->sums + j,
                                        .input = room->input,
                                        .sum_pitch = place.pitch,
                                        .input_pitch = depth,
                                        .input_step = 1,
                                        .weight_pitch = c->micro->panel,
                                        .rows = block.rows,
                                        .columns = strip.columns,
                                        .depth = depth,
                                        .continued = true};
            if (panels)
                multiply_panel(c, &product, strip);
            else
                multiply_strip(c, product, strip, room->weights);
        }
    }
    block.column += place.group * problem->columns;
    dn_computation_finish(c, block, room->sums, place.pitch);
    dn_workspace_give_back(room);
}

bool dn_cpu_gemv(const dn_computation *c)
{
    const dn_problem *problem = &c->problem;
    if (problem->rows > MOST_ROWS || problem->depth == 0 || problem->padded ||
        (has_float_panels(c) ? problem->rows > DN_PRODUCT_ROWS : !dn_weights_are_in_strips(c)))
        return false;
    dn_gemm_for_blocks(c, INPUT_FLOATS / problem->rows / DN_LARGEST_BLOCK * DN_LARGEST_BLOCK,
                       compute_block);
    return true;
}
