/* A recurrence. Threads take bands, which are some sequences in one direction, from the first step
 * to the last. Where there are too few bands, they also share each turn's blocks of units. */
#include "backend/cpu/kernels/compute/compute.h"
#include "backend/cpu/kernels/compute/recur.h"
#include "base/workspace.h"

#include <string.h>

enum { BAND_ROWS = 8 * DN_PRODUCT_ROWS };

typedef struct banding {
    const dn_computation *c;
    const dn_recur_kernels *kernels;
    int64_t steps, size, blocks;
    int64_t rows;  /* Of a band. */
    dn_pool *pool; /* For a turn's blocks, or NULL. */
} banding;

typedef struct band {
    const banding *all;
    int64_t direction, first, rows;
    int64_t step, time;
    bool second; /* Of a GRU's two turns. */
} band;

static const dn_recur_kernels *recur_kernels_for(dn_isa isa)
{
#ifdef __x86_64__
    if (isa != DN_ISA_PORTABLE)
        return isa == DN_ISA_AVX512 ? &dn_recur_avx512 : &dn_recur_avx2;
#endif
    (void)isa;
    return &dn_recur_portable;
}

/* Every operand has elements of four bytes. */
static void *element_at(const band *b, int operand, int64_t row, int64_t slot, int64_t unit)
{
    const dn_view *view = &b->all->c->work->job->operands[operand];
    return (float *)dn_computation_storage(b->all->c, operand) + view->offset +
           (b->first + row) * view->strides[DN_BATCH_AXIS] +
           b->direction * view->strides[DN_DIRECTION_AXIS] + slot * view->strides[DN_SLOT_AXIS] +
           unit;
}

static float *state_at(const band *b, int64_t row, int64_t slot, int64_t unit)
{
    return element_at(b, DN_DESTINATION, row, b->all->steps + slot, unit);
}

/* The slot that holds the hidden state before a step. */
static int64_t hidden_slot(const band *b, int64_t step)
{
    return DN_HIDDEN_SLOT + (b->all->steps - step) % 2;
}

static void finish_row(const band *b, dn_cell_turn *turn, int64_t row, int64_t unit)
{
    const dn_recurrence *r = turn->recurrence;
    const size_t bytes = (size_t)turn->units * sizeof(float);
    float *output = element_at(b, DN_DESTINATION, row, b->time, unit);
    turn->before = state_at(b, row, hidden_slot(b, b->step), unit);
    turn->after = state_at(b, row, hidden_slot(b, b->step + 1), unit);
    if (r->lengths && b->time >= *(const int32_t *)element_at(b, r->lengths, row, 0, 0)) {
        memcpy(turn->after, turn->before, bytes);
        memset(output, 0, bytes);
        return;
    }
    const int slots = dn_cell_slots(r->cell);
    turn->x = element_at(b, DN_INPUT, row, b->time, unit);
    turn->extras = r->extras ? element_at(b, r->extras, row, 0, unit) : NULL;
    turn->kept = slots > DN_CELL_SLOT ? state_at(b, row, DN_CELL_SLOT, unit) : NULL;
    turn->reset = slots > DN_RESET_SLOT ? state_at(b, row, DN_RESET_SLOT, unit) : NULL;
    b->all->kernels->finish(turn);
    if (r->cell != DUNNAGE_CELL_GRU || b->second)
        memcpy(output, turn->after, bytes);
}

static void take_block(void *context, size_t index)
{
    const band *b = context;
    const banding *all = b->all;
    const dn_job *job = all->c->work->job;
    const dn_recurrence *r = &job->recurrence;
    const dn_view *weights = &job->operands[DN_WEIGHTS];
    /* Going to and fro, a step starts with the weights that are still in the cache. */
    const int64_t block = b->step % 2 ? all->blocks - 1 - (int64_t)index : (int64_t)index;
    const int64_t unit = block * DN_BLOCK_UNITS, units = DN_MIN(DN_BLOCK_UNITS, all->size - unit);
    const int gates = dn_cell_gates(r->cell);
    const int first = b->second ? 2 : 0, end = r->cell == DUNNAGE_CELL_GRU ? 2 + b->second : gates;

    dn_units *sums = dn_workspace_take((size_t)(gates * b->rows) * sizeof *sums);
    for (int gate = first; gate < end; gate++) {
        const int64_t strip =
            (b->direction * gates + gate) * weights->shape[2] + unit / DN_STRIP_UNITS;
        all->kernels->multiply(&(dn_gate_product){
            .sums = sums + gate * b->rows,
            .states = state_at(b, 0, b->second ? DN_RESET_SLOT : hidden_slot(b, b->step), 0),
            .weights = (const float *)dn_computation_storage(all->c, DN_WEIGHTS) + weights->offset +
                       strip * all->size * DN_STRIP_UNITS,
            .state_pitch = job->operands[DN_DESTINATION].strides[DN_BATCH_AXIS],
            .rows = b->rows,
            .units = units,
            .depth = all->size});
    }
    dn_cell_turn turn = {r, r->activations[b->direction], b->second, units, .size = all->size};
    for (int64_t row = 0; row < b->rows; row++) {
        for (int gate = first; gate < end; gate++)
            turn.products[gate] = sums[gate * b->rows + row];
        finish_row(b, &turn, row, unit);
    }
    dn_workspace_give_back(sums);
}

static void start_state(const band *b, int64_t slot, int operand)
{
    const size_t bytes = (size_t)b->all->size * sizeof(float);
    for (int64_t row = 0; row < b->rows; row++) {
        if (operand == DN_NO_OPERAND)
            memset(state_at(b, row, slot, 0), 0, bytes);
        else
            memcpy(state_at(b, row, slot, 0), element_at(b, operand, row, 0, 0), bytes);
    }
}

static void take_band(void *context, size_t index)
{
    const banding *all = context;
    const dn_problem *problem = &all->c->problem;
    const dn_recurrence *r = &all->c->work->job->recurrence;
    const int64_t bands = dn_divide_up(problem->rows, all->rows);
    band b = {all, (int64_t)index / bands, .first = (int64_t)index % bands * all->rows};
    b.rows = DN_MIN(all->rows, problem->rows - b.first);

    start_state(&b, hidden_slot(&b, 0), r->initial_hidden);
    if (r->cell == DUNNAGE_CELL_LSTM)
        start_state(&b, DN_CELL_SLOT, r->initial_cell);
    if (r->cell == DUNNAGE_CELL_GRU) /* The products take sequences that have not begun, too. */
        start_state(&b, DN_RESET_SLOT, DN_NO_OPERAND);
    for (; b.step < all->steps; b.step++) {
        b.time = r->reverse || b.direction > 0 ? all->steps - 1 - b.step : b.step;
        for (int turn = 0; turn < dn_cell_turns(r->cell); turn++) {
            b.second = turn;
            dn_pool_for(all->pool, (size_t)all->blocks, take_block, &b);
        }
    }
}

void dn_cpu_recurrence(const dn_computation *c)
{
    /* The multiply-adds of a step that pay for threads to meet after it. */
    enum { LEAST_SHARED = 1 << 17 };
    const dn_problem *problem = &c->problem;
    const dn_view *x = &c->work->job->operands[DN_INPUT];
    const int64_t threads = dn_pool_threads(c->cpu->pool), directions = problem->batches;
    const int64_t bands = DN_MAX(dn_divide_up(problem->rows, BAND_ROWS),
                                 DN_MIN(threads / directions, problem->rows / DN_PRODUCT_ROWS));
    banding all = {c,
                   recur_kernels_for(c->cpu->isa),
                   x->shape[DN_SLOT_AXIS],
                   problem->columns,
                   dn_divide_up(problem->columns, DN_BLOCK_UNITS),
                   .rows = dn_divide_up(problem->rows, bands)};
    const int64_t count = directions * dn_divide_up(problem->rows, all.rows);
    if (count < threads && all.rows * all.size * x->shape[DN_UNIT_AXIS] >= LEAST_SHARED)
        all.pool = c->cpu->pool;
    dn_pool_for(c->cpu->pool, (size_t)count, take_band, &all);
}
