/* A product that may round its input to int8, as llama.cpp and ONNX Runtime do for such weights. A
 * turn rounds some rows once, and takes them through a share of the strips. */
#include "backend/cpu/kernels/compute/decode.h"
#include "backend/cpu/kernels/compute/gemm.h"
#include "base/integer.h"
#include "base/workspace.h"

#include <string.h>

enum {
    MOST_ROWS = 32,
    MOST_UNITS = 6144, /* Of a turn's rows together. */
    READ_FLOATS = 2048,
    LEAST_TURN_PRODUCTS = 1 << 16, /* Fewer are not worth another thread. */
    LARGE_TURNS = 16, /* A product is large if each thread could have this many of those. */
    TURNS_PER_THREAD = 4,
};

typedef struct sharing {
    const dn_computation *c;
    int unit;
    int64_t rows, row_turns; /* Of a turn, and of a batch. */
    int64_t columns, column_turns;
} sharing;

typedef struct rounded_room {
    _Alignas(64) float sums[MOST_ROWS * DN_BLOCK_COLUMNS];
    _Alignas(64) float input[READ_FLOATS];
    dn_rounded_unit units[MOST_UNITS];
} rounded_room;

static void round_rows(const sharing *s, int64_t first, int64_t rows, rounded_room *room)
{
    const dn_computation *c = s->c;
    const bool nibbles = dunnage_dtype_bits(c->problem.operands[DN_WEIGHTS].dtype) == 4;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t k = 0; k < c->problem.depth; k += READ_FLOATS) {
            const int64_t count = DN_MIN(c->problem.depth - k, READ_FLOATS);
            c->rounded->round(&(dn_rounding){
                .to = room->units + k / s->unit * rows + row,
                .pitch = rows,
                .from = dn_computation_row(c, DN_INPUT, first + row, k, count, room->input),
                .units = count / s->unit,
                .unit = s->unit,
                .for_nibbles = nibbles});
        }
    }
}

static void compute_block(const sharing *s, int64_t batch, dn_patch block, rounded_room *room)
{
    const dn_computation *c = s->c;
    const int64_t depth = c->problem.depth, width = c->strips->width;
    memset(room->sums, 0, (size_t)block.rows * DN_BLOCK_COLUMNS * sizeof(float));
    for (int64_t j = 0; j < block.columns; j += width) {
        const dn_patch patch = {batch * depth, depth, block.column + j,
                                DN_MIN(width, block.columns - j)};
        dn_strip strip = dn_weights_find_strip(c, patch);
        strip.to = room->sums + j;
        strip.sum_pitch = DN_BLOCK_COLUMNS;
        strip.rounded = room->units;
        strip.rows = block.rows;
        strip.unit = s->unit;
        dn_weights_run_strip(c, patch, &strip, c->rounded->multiply);
    }
    dn_computation_finish(c, block, room->sums, DN_BLOCK_COLUMNS);
}

static void take_turn(void *context, size_t index)
{
    const sharing *s = context;
    const dn_problem *problem = &s->c->problem;
    const int64_t across = (int64_t)index % s->column_turns,
                  rest = (int64_t)index / s->column_turns;
    const int64_t batch = rest / s->row_turns, row = rest % s->row_turns * s->rows;
    const int64_t end = DN_MIN((across + 1) * s->columns, problem->columns);
    dn_patch block = {batch * problem->rows + row, DN_MIN(s->rows, problem->rows - row),
                      across * s->columns, 0};

    rounded_room *room = dn_workspace_take(sizeof *room);
    round_rows(s, block.row, block.rows, room);
    for (; block.column < end; block.column += block.columns) {
        block.columns = DN_MIN(DN_BLOCK_COLUMNS, end - block.column);
        compute_block(s, batch, block, room);
    }
    dn_workspace_give_back(room);
}

/* The longest run of the depth that has one scale of the weights; 0 if no kernel takes them. */
static int unit_of(const dn_computation *c)
{
    const dn_packing *packing = &c->work->job->packing;
    const dn_block_format *format = packing->format;
    if (format)
        return format->codebook ? 0 : format->grouping ? format->group_elements : DN_LONGEST_UNIT;
    if (!packing->parameters || !dn_dtype_is_integer(c->problem.operands[DN_WEIGHTS].dtype) ||
        !dn_weights_are_in_strips(c))
        return 0;
    const int64_t runs = c->problem.depth | DN_MIN(packing->block, c->problem.depth);
    return runs % DN_LONGEST_UNIT == 0 ? DN_LONGEST_UNIT
           : runs % DN_RUN_LEVELS == 0 ? DN_RUN_LEVELS
                                       : 0;
}

/* Of the columns, where the rows make `down` turns. Each thread gets one turn of a small product,
 * and a few of a large one, which evens out their speeds. */
static int64_t count_shares(const sharing *s, int64_t down)
{
    const dn_problem *problem = &s->c->problem;
    const int64_t threads = dn_pool_threads(s->c->cpu->pool);
    const int64_t least_columns = dn_divide_up(LEAST_TURN_PRODUCTS, problem->depth * s->rows);
    const int64_t most = DN_MAX(problem->columns / least_columns, 1);
    const bool large = threads > 1 && most * down >= threads * LARGE_TURNS;
    return DN_MIN(dn_divide_up(threads * (large ? TURNS_PER_THREAD : 1), down), most);
}

bool dn_cpu_gemm_rounded(const dn_computation *c)
{
    const dn_job *job = c->work->job;
    const dn_problem *problem = &c->problem;
    sharing s = {.c = c, .unit = job->kind == DN_JOB_MATMUL && job->matmul.rounds ? unit_of(c) : 0};
    if (s.unit == 0 || problem->depth == 0 || problem->depth / s.unit > MOST_UNITS)
        return false;

    const int64_t most_rows = DN_MIN(MOST_ROWS, MOST_UNITS / (problem->depth / s.unit));
    s.row_turns = dn_divide_up(problem->rows, most_rows);
    s.rows = dn_divide_up(problem->rows, s.row_turns);

    const int64_t down = problem->batches * s.row_turns, across = count_shares(&s, down);
    s.columns = (int64_t)dn_round_up(dn_divide_up(problem->columns, across), c->strips->width);
    s.column_turns = dn_divide_up(problem->columns, s.columns);
    dn_pool_for(c->cpu->pool, (size_t)(down * s.column_turns), take_turn, &s);
    return true;
}
