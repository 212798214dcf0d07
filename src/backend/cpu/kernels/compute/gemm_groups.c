/* A convolution in many narrow groups. Each has too little arithmetic to pay for finding its input
 * and finishing its results, so a turn takes several, which read the same runs at a shift. The
 * results are those of the general product, bit for bit. */
#include "backend/cpu/kernels/compute/gemm.h"

#include "backend/cpu/kernels/simd/simd.h"
#include "base/integer.h"
#include "base/workspace.h"

/* Sums are written in whole vectors, so each group spills into the next before that is computed. */
enum { PITCH = DN_BLOCK_COLUMNS + DN_SIMD_VALUES };

typedef struct groups_room {
    _Alignas(64) float sums[DN_BLOCK_ROWS * PITCH], weights[DN_STAGE_DEPTH * DN_WIDEST_PANEL];
    dn_input_room input;
} groups_room;

static void take_groups(const dn_computation *c, dn_patch rows, int64_t first, int64_t count,
                        groups_room *room)
{
    const int64_t depth = c->problem.depth, columns = c->problem.columns;
    dn_gemm_locate_input(c, (dn_patch){rows.row, rows.rows, first * depth, depth}, &room->input);
    for (int64_t i = 0; i < count; i++) {
        const dn_patch patch = {(first + i) * depth, depth, 0, columns};
        const dn_float_rows weights = dn_gemm_stage_weights(c, patch, room->weights);
        dn_gemm_multiply_panel(c, (dn_product){.sums = room->sums + i * columns,
                                               .weights = weights.values,
                                               .sum_pitch = PITCH,
                                               .weight_pitch = weights.pitch,
                                               .runs = room->input.runs,
                                               .shift = i * c->problem.channels,
                                               .rows = rows.rows,
                                               .columns = columns,
                                               .depth = depth,
                                               .upcoming = (uintptr_t)weights.values});
    }
    dn_computation_finish(c, (dn_patch){rows.row, rows.rows, first * columns, count * columns},
                          room->sums, PITCH);
}

static void take_rows(const dn_computation *c, int64_t first, int64_t end)
{
    const dn_problem *problem = &c->problem;
    const int64_t most =
        DN_MIN(DN_BLOCK_COLUMNS / problem->columns, DN_MOST_RUN_SHIFT / problem->channels);
    const int64_t height = dn_divide_up(end - first, dn_divide_up(end - first, DN_BLOCK_ROWS));
    groups_room *room = dn_workspace_take(sizeof *room);
    for (int64_t row = first; row < end; row += height) {
        for (int64_t group = 0; group < problem->batches; group += most)
            take_groups(c, (dn_patch){.row = row, .rows = DN_MIN(height, end - row)}, group,
                        DN_MIN(most, problem->batches - group), room);
    }
    dn_workspace_give_back(room);
}

bool dn_cpu_gemm_groups(const dn_computation *c)
{
    const dn_problem *problem = &c->problem;
    const dn_job *job = c->work->job;
    if (!problem->grouped || problem->depth == 0 || problem->depth > DN_STAGE_DEPTH ||
        2 * problem->columns > c->micro->panel ||
        job->operands[DN_WEIGHTS].dtype != DUNNAGE_FLOAT32 ||
        job->operands[DN_INPUT].strides[DN_CHANNEL_AXIS] != 1 ||
        !dn_gemm_can_locate(problem, problem->depth))
        return false;
    /* A turn reads all the weights, so it takes at least a few tiles of rows. */
    dn_computation_for_rows(c, DN_MIN(problem->batches * problem->depth, 512), take_rows);
    return true;
}
