/* Chooses the tile of a matrix product, by a model of the time that each would take. */
#include "backend/vulkan/kernels/compute/compute.h"

#include "base/integer.h"

/* Of 50 that were timed on an H100, these run the layers of common networks within 2% of what
 * all would. Threads with 8 × 8 sums gained no more, and a second buffer in shared memory lost. */
static const dn_vk_tile tiles[] = {
    {64, 64, 8, 1, 32}, {64, 32, 4, 1, 16},  {64, 32, 8, 2, 32},   {32, 32, 4, 2, 32},
    {16, 32, 4, 4, 64}, {16, 32, 4, 8, 128}, {16, 16, 4, 16, 256}, {4, 8, 4, 64, 256},
};

/* One load of each operand and one turn for a stage: the least code. */
static const dn_vk_tile short_code = {32, 32, 4, 1, 4};

uint32_t dn_vk_tile_threads(const dn_vk_tile *tile)
{
    return tile->rows / tile->thread_rows * (tile->columns / 4) * tile->slices;
}

/* Eight quads fill the banks, and the padding spreads eight neighbouring threads over them. */
uint32_t dn_vk_tile_input_pitch(const dn_vk_tile *tile)
{
    return tile->rows + DN_MAX(32 / tile->stage, 1);
}

uint32_t dn_vk_tile_weight_pitch(const dn_vk_tile *tile, bool by_rows)
{
    return tile->columns / 4 + by_rows;
}

uint32_t dn_vk_tile_shared_quads(const dn_vk_tile *tile, bool by_rows)
{
    enum { ROUND = 4 };
    const uint32_t staged = tile->stage / 4 * dn_vk_tile_input_pitch(tile) +
                            tile->stage * dn_vk_tile_weight_pitch(tile, by_rows);
    return DN_MAX(staged, ROUND * dn_vk_tile_threads(tile));
}

static bool is_usable(const dn_vk_limits *limits, const dn_problem *problem, const dn_vk_tile *tile)
{
    return dn_vk_tile_threads(tile) <= limits->group_threads &&
           dn_vk_tile_shared_quads(tile, true) * 16 <= limits->shared_bytes &&
           dn_divide_up(problem->depth, tile->stage) <= DN_VK_MAX_TURNS;
}

/* In clock cycles of the busiest compute unit. The constants are a least-squares fit to those same
 * timings, which it predicts to 9%. */
double dn_vk_tile_cycles(const dn_vk_limits *limits, const dn_problem *problem,
                         const dn_vk_tile *tile)
{
    enum { LOADS_PER_CYCLE = 10, SUMS_PER_CYCLE = 11, STAGE_LATENCY = 400 };
    const uint32_t products_per_cycle = dn_vk_units[limits->architecture].products * 9 / 10;
    const dn_whole *whole = &problem->whole;
    const int64_t groups = whole->batches * dn_divide_up(whole->rows, tile->rows) *
                           dn_divide_up(whole->columns, tile->columns);
    const double share = (double)dn_divide_up(groups, limits->compute_units);
    const double stages = (double)dn_divide_up(problem->depth, tile->stage);
    const double results = (double)tile->rows * tile->columns;
    const double loads = (double)tile->rows + tile->columns;
    const double stage = tile->stage * (results / products_per_cycle + loads / LOADS_PER_CYCLE);
    const double finish = results * (1 + 2 * tile->slices) / SUMS_PER_CYCLE;
    return stages * (share * stage + STAGE_LATENCY) + share * finish;
}

const dn_vk_tile *dn_vk_choose_tile(const dn_vk_limits *limits, const dn_problem *problem)
{
    if (limits->software && is_usable(limits, problem, &short_code))
        return &short_code;
    const dn_vk_tile *best = NULL;
    double least = 0;
    for (size_t i = 0; i < DN_COUNT_OF(tiles); i++) {
        const double time = dn_vk_tile_cycles(limits, problem, &tiles[i]);
        if (is_usable(limits, problem, &tiles[i]) && (!best || time < least)) {
            best = &tiles[i];
            least = time;
        }
    }
    return best;
}
