/* Chooses the tile of a product on cooperative matrices, by a model of the time that each would
 * take. */
#include "backend/vulkan/kernels/compute/cooperative.h"

#include "base/integer.h"

#include <math.h>

/* Each has at least four subgroups. The comments give their sizes in matrices of 16 × 16. A
 * second stage on its way into registers gained nothing on an H200. */
static const dn_vk_tile_class classes[] = {
    {2, 2, 1, 4, 4, 64, 1},  /* 128 × 128 */
    {2, 2, 1, 4, 4, 32, 2},  /* The same in fewer registers. */
    {2, 2, 1, 5, 4, 32, 1},  /* 160 × 128 */
    {2, 2, 1, 3, 4, 64, 1},  /* 96 × 128. These two fill waves that 128 rows would not. */
    {4, 1, 1, 4, 4, 32, 1},  /* 256 × 64 */
    {2, 2, 1, 4, 2, 64, 1},  /* 128 × 64 */
    {2, 2, 1, 3, 2, 128, 1}, /* 96 × 64 */
    {4, 1, 1, 2, 2, 32, 2},  /* 128 × 32 */
    {2, 2, 1, 2, 2, 64, 1},  /* 64 × 64 */
    {2, 1, 2, 2, 4, 128, 1}, /* The same in half as many stages. */
    {2, 1, 4, 2, 2, 128, 1}, /* 64 × 32 */
    {1, 1, 4, 2, 2, 128, 2}, /* 32 × 32 */
    {1, 1, 4, 1, 2, 128, 2}, /* 16 × 32 */
    {1, 1, 8, 1, 2, 256, 1}, /* The same in half as many stages. */
    {1, 1, 8, 2, 1, 256, 1}, /* 32 × 16 */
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

/* A thread's, for the octets of the next stage. */
static uint32_t stage_registers(const dn_vk_cooperative_tile *tile)
{
    return (tile->rows + tile->columns) * tile->kind->stage / 2 / tile->threads;
}

/* With those for its sums, the matrices that it multiplies at one time, and all else. */
static uint32_t usual_registers(const dn_vk_limits *limits, const dn_vk_cooperative_tile *tile)
{
    enum { OTHERS = 32 };
    const uint32_t rows = tile->kind->patch_rows * tile->matrix.rows;
    const uint32_t columns = tile->kind->patch_columns * tile->matrix.columns;
    const uint32_t matrices =
        rows * columns + (rows + 2 * tile->matrix.columns) * tile->matrix.depth / 2;
    return matrices / limits->cooperation.subgroup_size + stage_registers(tile) + OTHERS;
}

static bool is_packed(const dn_vk_loading *loading)
{
    return loading->run == 0;
}

/* A load that is not regular needs about one more, to find its place. Packed weights take fewer
 * than are counted for them, and leave the rest for their decoding. */
static uint32_t registers_of(const product *p, const dn_vk_cooperative_tile *tile)
{
    const uint32_t stage = tile->kind->stage;
    const bool simple_weights = is_packed(&p->weights) || dn_vk_is_regular(&p->weights, stage);
    const uint32_t lines = (dn_vk_is_regular(&p->input, stage) ? 0 : tile->rows) +
                           (simple_weights ? 0 : tile->columns);
    return usual_registers(p->limits, tile) + lines * stage / DN_VK_OCTET / tile->threads -
           (p->problem->depth <= stage ? stage_registers(tile) : 0);
}

static bool is_usable(const dn_vk_limits *limits, const dn_vk_cooperative_tile *tile)
{
    return tile->threads <= limits->group_threads &&
           tile->threads / limits->cooperation.subgroup_size <=
               limits->cooperation.most_subgroups &&
           most_shared_bytes(tile) <= limits->shared_bytes &&
           usual_registers(limits, tile) <= limits->cooperation.registers;
}

/* Whether each of the threads' loads of the input covers whole lines, and equally many. */
static bool divides_evenly(const dn_vk_cooperative_tile *tile, const dn_vk_loading *input)
{
    const uint32_t stage = tile->rows * tile->kind->stage, load = tile->threads * DN_VK_OCTET;
    const uint32_t line = input->order == DN_VK_ACROSS ? tile->rows : tile->kind->stage;
    return load % line == 0 && (stage % load == 0 || load % stage == 0);
}

/* Fitted to the times of all tiles on 130 products and convolutions, on an H200. The tile that they
 * pick is on average within 1% of the best. */
enum {
    BYTES_PER_CYCLE = 36, /* That reach a compute unit from the cache that all share. */
    DECODED_PER_CYCLE = 16,
    SUMS_PER_CYCLE = 20,
    STAGE_LATENCY = 450,
    DECODING_LATENCY = 15, /* For each of a thread's packed weights. */
    ROUND_LATENCY = 400,   /* For the arguments of a round of results. */
};

/* Of a stage of one operand. Narrow loads take longer than whole octets. */
static double load_cycles(const dn_vk_loading *loading, uint32_t side, uint32_t stage)
{
    const double elements = (double)side * stage;
    if (is_packed(loading))
        return elements / 2 / BYTES_PER_CYCLE + elements / DECODED_PER_CYCLE;
    const double extra_loads = elements / loading->width - elements / DN_VK_OCTET;
    return 2 * elements / BYTES_PER_CYCLE + extra_loads / 4;
}

/* Loads and products mostly overlap. */
static double stage_cycles(const product *p, const dn_vk_cooperative_tile *tile)
{
    const uint32_t stage = tile->kind->stage;
    const double products = (double)tile->rows * tile->columns * stage;
    return hypot(load_cycles(&p->input, tile->rows, stage) +
                     load_cycles(&p->weights, tile->columns, stage),
                 products / dn_vk_units[p->limits->architecture].matrix_products);
}

/* How long a workgroup takes over a stage when it has the compute unit to itself. */
static double stage_latency(const product *p, const dn_vk_cooperative_tile *tile)
{
    const uint32_t decoded =
        is_packed(&p->weights) ? tile->columns * tile->kind->stage / tile->threads : 0;
    return STAGE_LATENCY + stage_cycles(p, tile) / 2 + DECODING_LATENCY * decoded;
}

/* Of workgroups that share a compute unit, and hide each other's waits. The stages that are fetched
 * past the depth cost half of one. */
static double wave_cycles(const product *p, const dn_vk_cooperative_tile *tile, int64_t groups)
{
    const double stages = (double)dn_divide_up(p->problem->depth, tile->kind->stage);
    const double work = (double)groups * stage_cycles(p, tile);
    const double sums = (double)tile->rows * tile->columns * (3 + tile->kind->slices);
    return stages * hypot(stage_latency(p, tile), work) + (stages > 1 ? work / 2 : 0) +
           (double)groups * sums / SUMS_PER_CYCLE + tile->kind->patch_rows * ROUND_LATENCY;
}

/* Whether a thread has so many loads that a driver leaves their loop rolled, and so their results
 * in memory. */
static bool has_too_many_loads(const dn_vk_cooperative_tile *tile, const dn_vk_loading *loading,
                               uint32_t side)
{
    enum { MOST_LOADS = 64 };
    return side * tile->kind->stage > MOST_LOADS * loading->width * tile->threads;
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
    const dn_vk_unit *unit = &dn_vk_units[p->limits->architecture];
    const uint32_t fit = DN_MIN(unit->registers / (tile->threads * DN_MIN(registers, most)),
                                unit->shared_bytes / bytes);
    const int64_t resident = DN_MAX(fit, 1), waves = share / resident, rest = share % resident;
    const double cycles =
        (double)waves * wave_cycles(p, tile, resident) + (rest ? wave_cycles(p, tile, rest) : 0);
    const bool spills = registers > most || has_too_many_loads(tile, &p->input, tile->rows) ||
                        has_too_many_loads(tile, &p->weights, tile->columns);
    return spills ? 2 * cycles : cycles;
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
                                const dn_vk_cooperative_plan *plan)
{
    const product p = at_best(limits, &plan->tile.matrix, problem, is_packed(&plan->weights));
    return estimate(&p, &plan->tile);
}

/* Among those with so many slices, or with any for 0. */
static bool find_fastest(const product *p, uint32_t slices, dn_vk_cooperative_tile *best)
{
    double least = INFINITY;
    for (size_t i = 0; i < DN_COUNT_OF(classes); i++) {
        const dn_vk_cooperative_tile tile = tile_of(p->limits, p->matrix, &classes[i]);
        if ((slices && tile.kind->slices != slices) || !is_usable(p->limits, &tile) ||
            !divides_evenly(&tile, &p->input))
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
                                   const dn_problem *problem, dn_vk_cooperative_plan *plan)
{
    dn_vk_cooperative_tile *best = &plan->tile;
    *best = tile_of(limits, matrix, &short_code);
    if (limits->software)
        return is_usable(limits, best);

    const product ideal = at_best(limits, matrix, problem, is_packed(&plan->weights));
    const product actual = {limits, matrix, problem, plan->input, plan->weights};
    return find_fastest(&ideal, 0, best) && find_fastest(&actual, best->kind->slices, best);
}
