/* Cuts a product's destination into blocks, and its depth into stages. */
#include "backend/cpu/kernels/compute/gemm.h"

#include "base/integer.h"

/* Where part `i` starts, when `total` is cut into `parts` that differ by at most one. */
static int64_t cut(int64_t total, int64_t parts, int64_t i)
{
    return total / parts * i + DN_MIN(i, total % parts);
}

/* Smaller blocks share the work out more evenly, but read the operands more often. */
static dn_blocking choose_blocks(const dn_computation *c, int64_t deepest)
{
    /* Reading a row of the input, or a column of the weights, costs as much as this many results.
     */
    enum { ROW_COST = 8, COLUMN_COST = 6, TURN_COST = 16384, CHOICES = 64 };
    const dn_problem *problem = &c->problem;
    const int64_t panel = c->micro->panel, threads = dn_pool_threads(c->cpu->pool);
    const int64_t stages = DN_MAX(dn_divide_up(problem->depth, deepest), 1);
    dn_blocking best = {.c = c,
                        .panels = dn_divide_up(problem->columns, panel),
                        .stage = (int64_t)dn_round_up(dn_divide_up(problem->depth, stages), 16)};

    const int64_t fewest_down = dn_divide_up(problem->rows, DN_BLOCK_ROWS);
    const int64_t most_down = DN_MIN(fewest_down + DN_MIN(threads, CHOICES) - 1,
                                     dn_divide_up(problem->rows, DN_PRODUCT_ROWS));
    double least = 0;
    for (int64_t wide = DN_BLOCK_COLUMNS / panel; wide > 0; wide /= 2) {
        const int64_t across = dn_divide_up(best.panels, wide);
        const int64_t columns = dn_divide_up(best.panels, across) * panel;
        for (int64_t down = fewest_down; down <= most_down; down++) {
            const int64_t rows = dn_divide_up(problem->rows, down);
            const int64_t cost = rows * columns + ROW_COST * rows + COLUMN_COST * columns;
            const double time = (double)dn_divide_up(problem->batches * down * across, threads) *
                                ((double)cost * (double)problem->depth + TURN_COST);
            if (least == 0 || time < least) {
                least = time;
                best.row_blocks = down;
                best.column_blocks = across;
            }
        }
    }
    return best;
}

void dn_gemm_for_blocks(const dn_computation *c, int64_t deepest, dn_block_turn *turn)
{
    dn_blocking b = choose_blocks(c, deepest);
    dn_pool_for(c->cpu->pool, (size_t)(c->problem.batches * b.row_blocks * b.column_blocks), turn,
                &b);
}

dn_gemm_block dn_gemm_block_at(const dn_blocking *b, int64_t index)
{
    const dn_problem *problem = &b->c->problem;
    const int64_t panel = b->c->micro->panel, across = index % b->column_blocks;
    const int64_t down = index / b->column_blocks % b->row_blocks;
    const int64_t batch = index / b->column_blocks / b->row_blocks;

    dn_patch patch = {.row = cut(problem->rows, b->row_blocks, down),
                      .column = cut(b->panels, b->column_blocks, across) * panel};
    const int64_t pitch = cut(b->panels, b->column_blocks, across + 1) * panel - patch.column;
    patch.rows = cut(problem->rows, b->row_blocks, down + 1) - patch.row;
    patch.columns = DN_MIN(pitch, problem->columns - patch.column);
    patch.row += problem->grouped ? 0 : batch * problem->rows;
    return (dn_gemm_block){patch, pitch, batch, problem->grouped ? batch : 0};
}

uintptr_t dn_gemm_upcoming_weights(const dn_computation *c, dn_patch block, dn_patch weights)
{
    const dn_matrix *matrix = &c->problem.operands[DN_WEIGHTS];
    const bool last = weights.column + weights.columns == block.column + block.columns;
    const int64_t offset =
        last ? dn_matrix_offset(matrix, weights.row + weights.rows, block.column)
             : dn_matrix_offset(matrix, weights.row, weights.column + weights.columns);
    return (uintptr_t)c->work->addresses[DN_WEIGHTS] +
           (uintptr_t)(offset * dunnage_dtype_bits(matrix->dtype) / 8);
}
