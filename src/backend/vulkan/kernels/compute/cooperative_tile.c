/* Chooses the tile of a product on cooperative matrices, by a model of the time that each would
 * take. */
#include "backend/vulkan/kernels/compute/cooperative.h"

#include "base/integer.h"

/* Each has at least four subgroups. The comments give their sizes in matrices of 16 × 16. */
static const dn_vk_tile_class classes[] = {
    {2, 2, 1, 4, 4, 32, 2},  /* 128 × 128 */
    {2, 2, 1, 4, 2, 32, 2},  /* 128 × 64 */
    {4, 2, 1, 2, 4, 64, 1},  /* The same two with twice the threads, */
    {2, 2, 2, 4, 2, 64, 1},  /* for when each compute unit gets only one. */
    {4, 1, 1, 2, 2, 32, 2},  /* 128 × 32 */
    {2, 2, 1, 2, 2, 64, 1},  /* 64 × 64 */
    {2, 1, 4, 2, 2, 128, 1}, /* 64 × 32 */
    {1, 1, 4, 2, 2, 128, 1}, /* 32 × 32 */
    {1, 1, 4, 1, 2, 128, 1}, /* 16 × 32 */
    {1, 1, 8, 1, 1, 512, 1}, /* 16 × 16 */
    {4, 4, 1, 2, 2, 32, 2}, /* 128 × 128, for devices with smaller matrices and fewer registers. */
};

/* The fewest matrices and loads: the least code. */
static const dn_vk_tile_class short_code = {2, 2, 1, 1, 1, 32, 1};

static dn_vk_cooperative_tile tile_of(const dn_vk_limits *limits, const dn_vk_matrix_shape *matrix,
                                      const dn_vk_tile_class *kind)
{
    return (dn_vk_cooperative_tile){
        .kind = kind,
        .matrix = *matrix,
        .rows = kind->down * kind->patch_rows * matrix->rows,
        .columns = kind->across * kind->patch_columns * matrix->columns,
        .threads = kind->down * kind->across * kind->slices * limits->cooperation.subgroup_size,
    };
}

/* An odd number of quads spreads eight lines over the banks. Very short lines go without, since it
 * would be a third of them. */
uint32_t dn_vk_line_pitch(const dn_vk_cooperative_tile *tile, uint32_t side, bool across)
{
    const uint32_t quads = tile->kind->buffers * (across ? side : tile->kind->stage) / 8;
    return quads + (quads > 2);
}

static uint32_t staged_quads(const dn_vk_cooperative_tile *tile, uint32_t side, bool across)
{
    return (across ? tile->kind->stage : side) * dn_vk_line_pitch(tile, side, across);
}

uint32_t dn_vk_cooperative_shared_quads(const dn_vk_cooperative_tile *tile, bool input_across,
                                        bool weights_across)
{
    const uint32_t round_rows = tile->kind->slices * tile->kind->down * tile->matrix.rows;
    return DN_MAX(staged_quads(tile, tile->rows, input_across) +
                      staged_quads(tile, tile->columns, weights_across),
                  round_rows * (tile->columns / 4 + 1));
}

/* However the operands lie, and with a codebook. */
static uint32_t most_shared_bytes(const dn_vk_cooperative_tile *tile)
{
    enum { CODEBOOK_BYTES = 128 };
    uint32_t quads = 0;
    for (int across = 0; across < 4; across++)
        quads = DN_MAX(quads, dn_vk_cooperative_shared_quads(tile, across & 1, across & 2));
    return 16 * quads + CODEBOOK_BYTES;
}

/* A thread's: its sums, a step's matrices, the next stage with where it comes from, and the rest.
 */
static uint32_t registers_of(const dn_vk_limits *limits, const dn_vk_cooperative_tile *tile)
{
    enum { FOR_EACH_LOAD = 7, OTHERS = 24 };
    const dn_vk_tile_class *kind = tile->kind;
    const uint32_t rows = kind->patch_rows * tile->matrix.rows;
    const uint32_t columns = kind->patch_columns * tile->matrix.columns;
    const uint32_t matrices =
        rows * columns + (rows + 2 * tile->matrix.columns) * tile->matrix.depth / 2;
    const uint32_t loads = (tile->rows + tile->columns) * kind->stage / 8;
    return matrices / limits->cooperation.subgroup_size + FOR_EACH_LOAD * loads / tile->threads +
           OTHERS;
}

static bool is_usable(const dn_vk_limits *limits, const dn_vk_cooperative_tile *tile)
{
    return tile->threads <= limits->group_threads &&
           tile->threads / limits->cooperation.subgroup_size <=
               limits->cooperation.most_subgroups &&
           most_shared_bytes(tile) <= limits->shared_bytes &&
           registers_of(limits, tile) <= limits->cooperation.registers;
}

/* In clock cycles of the busiest compute unit, from the rates of a recent GPU's. */
double dn_vk_cooperative_cycles(const dn_vk_limits *limits, const dn_problem *problem,
                                const dn_vk_cooperative_tile *tile)
{
    enum {
        SHARED_BYTES_PER_CYCLE = 128,
        CACHE_BYTES_PER_CYCLE = 40,
        SUMS_PER_CYCLE = 32,
        LATENCY = 500,
        UNIT_REGISTERS = 65536,
    };
    const dn_whole *whole = &problem->whole;
    const dn_vk_tile_class *kind = tile->kind;
    const int64_t groups = whole->batches * dn_divide_up(whole->rows, tile->rows) *
                           dn_divide_up(whole->columns, tile->columns);
    const int64_t share = dn_divide_up(groups, limits->compute_units);
    const uint32_t resident = DN_MIN(UNIT_REGISTERS / (tile->threads * registers_of(limits, tile)),
                                     2 * limits->shared_bytes /
                                         (16 * dn_vk_cooperative_shared_quads(tile, false, false)));
    const double waves = (double)dn_divide_up(share, DN_MAX(resident, 1));

    /* A stage passes through the first cache, into shared memory, and to each patch that uses it.
     * That takes longer than its products do. */
    const double staged = 2.0 * kind->stage * (tile->rows + tile->columns);
    const double read =
        2.0 * kind->stage * (tile->rows * kind->across + tile->columns * kind->down);
    const double stage =
        DN_MAX((2 * staged + read) / SHARED_BYTES_PER_CYCLE, staged / CACHE_BYTES_PER_CYCLE);
    const double stages = (double)dn_divide_up(problem->depth, kind->stage);

    /* Threads finish up to 16 results at a time, and then wait for the steps' arguments. */
    const double results = (double)tile->rows * tile->columns;
    const double turns = DN_MAX(results / (16.0 * tile->threads), kind->patch_rows);
    const double finish = results * (3 + kind->slices) / SUMS_PER_CYCLE;
    return (double)share * (stages * stage + finish) + waves * (stages + turns) * LATENCY;
}

bool dn_vk_choose_cooperative_tile(const dn_vk_limits *limits, const dn_vk_matrix_shape *matrix,
                                   const dn_problem *problem, dn_vk_cooperative_tile *best)
{
    *best = tile_of(limits, matrix, &short_code);
    if (limits->software)
        return is_usable(limits, best);
    double least = 0;
    for (size_t i = 0; i < DN_COUNT_OF(classes); i++) {
        const dn_vk_cooperative_tile tile = tile_of(limits, matrix, &classes[i]);
        const double time = dn_vk_cooperative_cycles(limits, problem, &tile);
        if (is_usable(limits, &tile) && (least == 0 || time < least)) {
            *best = tile;
            least = time;
        }
    }
    return least > 0;
}
