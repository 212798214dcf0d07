/* Chooses the tile of a product on cooperative matrices, by a model of the time that each would
 * take. */
#include "backend/vulkan/kernels/compute/cooperative.h"

#include "base/integer.h"

#include <math.h>

/* Each has at least four subgroups. The comments give their sizes in matrices of 16 × 16. */
static const dn_vk_tile_class classes[] = {
    {2, 2, 1, 4, 4, 64, 1},  /* 128 × 128 */
    {2, 2, 1, 4, 4, 32, 2},  /* The same in fewer registers. */
    {2, 2, 1, 3, 4, 64, 1},  /* 96 × 128, for when those would leave compute units idle. */
    {4, 1, 1, 4, 4, 32, 1},  /* 256 × 64 */
    {2, 2, 1, 4, 2, 64, 1},  /* 128 × 64 */
    {2, 2, 2, 4, 2, 64, 1},  /* The same with twice the threads. */
    {4, 1, 1, 2, 2, 32, 2},  /* 128 × 32 */
    {2, 2, 1, 2, 2, 64, 1},  /* 64 × 64 */
    {2, 2, 1, 2, 2, 128, 1}, /* The same in half as many stages. */
    {2, 1, 4, 2, 2, 128, 1}, /* 64 × 32 */
    {1, 1, 4, 2, 2, 128, 2}, /* 32 × 32 */
    {1, 1, 4, 1, 2, 128, 2}, /* 16 × 32 */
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

/* A product, as far as it decides its tile. */
typedef struct product {
    const dn_vk_limits *limits;
    const dn_vk_matrix_shape *matrix;
    const dn_problem *problem;
    dn_vk_loading input, weights;
} product;

/* A thread's, for its sums, a step's matrices, the octets of the next stage, and all else. */
static uint32_t least_registers(const dn_vk_limits *limits, const dn_vk_cooperative_tile *tile)
{
    enum { OTHERS = 32 };
    const uint32_t rows = tile->kind->patch_rows * tile->matrix.rows;
    const uint32_t columns = tile->kind->patch_columns * tile->matrix.columns;
    const uint32_t matrices = rows * columns + (rows + columns) * tile->matrix.depth / 2;
    const uint32_t staged = (tile->rows + tile->columns) * tile->kind->stage / 2;
    return matrices / limits->cooperation.subgroup_size + staged / tile->threads + OTHERS;
}

/* A load that is not regular needs about one more, to find its place. */
static uint32_t registers_of(const product *p, const dn_vk_cooperative_tile *tile)
{
    const uint32_t stage = tile->kind->stage;
    const uint32_t lines = (dn_vk_is_regular(&p->input, stage) ? 0 : tile->rows) +
                           (dn_vk_is_regular(&p->weights, stage) ? 0 : tile->columns);
    return least_registers(p->limits, tile) + lines * stage / DN_VK_OCTET / tile->threads;
}

static bool is_usable(const dn_vk_limits *limits, const dn_vk_cooperative_tile *tile)
{
    return tile->threads <= limits->group_threads &&
           tile->threads / limits->cooperation.subgroup_size <=
               limits->cooperation.most_subgroups &&
           most_shared_bytes(tile) <= limits->shared_bytes &&
           least_registers(limits, tile) <= limits->cooperation.registers;
}

/* What one compute unit of a recent GPU has, and does in a clock cycle. */
enum {
    UNIT_REGISTERS = 65536,
    SHARED_BYTES_PER_CYCLE = 112,
    PRODUCTS_PER_CYCLE = 6144, /* Most of their time hides behind that of shared memory. */
    SUMS_PER_CYCLE = 16,
    MEMORY_LATENCY = 600,
};

/* The cycles that a stage of one operand takes beyond those of whole octets. */
static double loading_cycles(const dn_vk_loading *loading, uint32_t side, uint32_t stage)
{
    const double octets = (double)side * stage / DN_VK_OCTET;
    const bool packed = loading->run == 0;
    return packed ? octets / 4 : octets * (DN_VK_OCTET - loading->width) / (4.0 * loading->width);
}

/* A stage passes through the first cache, into shared memory, and to each patch that uses it. */
static double stage_cycles(const product *p, const dn_vk_cooperative_tile *tile)
{
    const dn_vk_tile_class *kind = tile->kind;
    const double lines = tile->rows * (2 + kind->across) + tile->columns * (2 + kind->down);
    return 2 * kind->stage * lines / SHARED_BYTES_PER_CYCLE +
           (double)tile->rows * tile->columns * kind->stage / PRODUCTS_PER_CYCLE +
           loading_cycles(&p->input, tile->rows, kind->stage) +
           loading_cycles(&p->weights, tile->columns, kind->stage);
}

/* Of workgroups that share a compute unit. Each stage waits for memory, unless the work of them all
 * hides that, and each round of results waits for the steps' arguments. */
static double wave_cycles(const product *p, const dn_vk_cooperative_tile *tile, int64_t groups)
{
    const double stages = (double)dn_divide_up(p->problem->depth, tile->kind->stage);
    const double sums = (double)tile->rows * tile->columns * (3 + tile->kind->slices);
    return stages * hypot(MEMORY_LATENCY, (double)groups * stage_cycles(p, tile)) +
           (double)groups * sums / SUMS_PER_CYCLE + tile->kind->patch_rows * MEMORY_LATENCY;
}

/* In clock cycles of the busiest compute unit. Spilled registers about double them. */
static double estimate(const product *p, const dn_vk_cooperative_tile *tile)
{
    const dn_whole *whole = &p->problem->whole;
    const int64_t groups = whole->batches * dn_divide_up(whole->rows, tile->rows) *
                           dn_divide_up(whole->columns, tile->columns);
    const int64_t share = dn_divide_up(groups, p->limits->compute_units);
    const uint32_t registers = registers_of(p, tile), most = p->limits->cooperation.registers;
    const uint32_t bytes = 16 * dn_vk_cooperative_shared_quads(tile, false, false);
    const uint32_t fit = DN_MIN(UNIT_REGISTERS / (tile->threads * DN_MIN(registers, most)),
                                2 * p->limits->shared_bytes / bytes);
    const int64_t resident = DN_MAX(fit, 1), waves = share / resident, rest = share % resident;
    const double cycles =
        (double)waves * wave_cycles(p, tile, resident) + (rest ? wave_cycles(p, tile, rest) : 0);
    return registers > most ? 2 * cycles : cycles;
}

/* In the best layout that its sizes allow. */
static product at_best(const dn_vk_limits *limits, const dn_vk_matrix_shape *matrix,
                       const dn_problem *problem, bool packed)
{
    const uint32_t width = (uint32_t)dn_gcd(problem->channels, DN_VK_OCTET);
    return (product){limits, matrix, problem, .input = {DN_VK_ALONG, width, problem->channels},
                     .weights = {DN_VK_ALONG, DN_VK_OCTET, packed ? 0 : problem->depth}};
}

double dn_vk_cooperative_cycles(const dn_vk_limits *limits, const dn_problem *problem,
                                const dn_vk_cooperative_tile *tile)
{
    const product p = at_best(limits, &tile->matrix, problem, false);
    return estimate(&p, tile);
}

/* Among those with so many slices, or with any for 0. */
static bool find_fastest(const product *p, uint32_t slices, dn_vk_cooperative_tile *best)
{
    double least = INFINITY;
    for (size_t i = 0; i < DN_COUNT_OF(classes); i++) {
        const dn_vk_cooperative_tile tile = tile_of(p->limits, p->matrix, &classes[i]);
        /* The threads must divide evenly among lines that run across the rows. */
        const bool even =
            p->input.order != DN_VK_ACROSS || tile.threads * DN_VK_OCTET % tile.rows == 0;
        if (!even || (slices && tile.kind->slices != slices) || !is_usable(p->limits, &tile))
            continue;
        const double cycles = estimate(p, &tile);
        if (cycles < least) {
            *best = tile;
            least = cycles;
        }
    }
    return least < INFINITY;
}

bool dn_vk_choose_cooperative_tile(const dn_vk_limits *limits, const dn_vk_matrix_shape *matrix,
                                   const dn_problem *problem, const dn_vk_loading *input,
                                   const dn_vk_loading *weights, dn_vk_cooperative_tile *best)
{
    *best = tile_of(limits, matrix, &short_code);
    if (limits->software)
        return is_usable(limits, best);

    const product ideal = at_best(limits, matrix, problem, weights->run == 0);
    const product actual = {limits, matrix, problem, *input, *weights};
    return find_fastest(&ideal, 0, best) && find_fastest(&actual, best->kind->slices, best);
}
