/* Matrix product and convolution of int8 and uint8, in the blocks and stages of the float kernel.
 *
 * The bytes are multiplied as they are, and the zero points are taken off afterwards:
 *
 *     Σ (x − x₀)(w − w₀) = Σ xw − x₀ Σ w − w₀ Σ (x − x₀)
 *
 * Staging the input gives Σ x, and a row of ones below it gives Σ w. Padding reads as x₀. */
#include "backend/cpu/kernels/compute/gemm.h"
#include "backend/cpu/kernels/simd/simd.h"
#include "base/integer.h"
#include "base/workspace.h"

/* The input's rows are an odd number of lines apart, which spreads them over the cache. */
enum { STAGE_DEPTH = 1024, INPUT_PITCH = STAGE_DEPTH + DN_LINE_BYTES };

typedef struct integer_room {
    _Alignas(64) uint32_t sums[(DN_BLOCK_ROWS + 1) * DN_BLOCK_COLUMNS];
    _Alignas(64) uint8_t input[(DN_BLOCK_ROWS + 1) * INPUT_PITCH];
    _Alignas(64) uint8_t weights[STAGE_DEPTH * DN_WIDEST_PANEL];
    _Alignas(64) uint32_t column_zeros[DN_BLOCK_COLUMNS], bias[DN_BLOCK_COLUMNS];
    uint32_t row_zeros[DN_BLOCK_ROWS], row_sums[DN_BLOCK_ROWS];
} integer_room;

typedef struct turn {
    const dn_computation *c;
    dn_gemm_block block;
    integer_room *room;
    bool signed_weights;
    uint8_t flip;                 /* Gives the input the signedness that the kernels take. */
    bool row_zeros, column_zeros; /* Some are not 0. */
} turn;

/* ---- Staging ---- */

static void stage_input(const turn *t, int64_t first, int64_t depth)
{
    const dn_patch block = t->block.patch;
    const int64_t whole = (int64_t)dn_round_up((uint64_t)depth, DN_LINE_BYTES);
    integer_room *room = t->room;
    dn_gemm_copy_bytes(
        t->c,
        (dn_patch){block.row, block.rows, t->block.group * t->c->problem.depth + first, depth},
        (uint8_t)(room->row_zeros[0] ^ t->flip), room->input, INPUT_PITCH);
    for (int64_t i = 0; i < block.rows; i++) {
        uint8_t *row = room->input + i * INPUT_PITCH;
        if (depth < whole)
            memset(row + depth, t->flip, (size_t)(whole - depth));
        if (t->flip || t->column_zeros)
            room->row_sums[i] += t->c->dot->flip_and_sum(row, whole, t->flip, t->signed_weights);
    }
    memset(room->input + block.rows * INPUT_PITCH, 1, (size_t)whole);
}

/* Copies rows that have one stride, from row `k` of the stage on, and returns how many it took. */
static int64_t interleave(const dn_simd *simd, dn_plane plane, int64_t k, int64_t panel)
{
    plane.to += k / DN_QUAD * DN_QUAD * panel + k % DN_QUAD;
    const bool has_quads = plane.from_row == 1 && plane.from_column % DN_QUAD == 0 &&
                           k % DN_QUAD == 0 && plane.rows >= DN_QUAD;
    if (has_quads) {
        simd->copy(&(dn_plane){plane.to, plane.from, plane.rows / DN_QUAD, plane.columns, panel, 1,
                               1, plane.from_column / DN_QUAD, DN_QUAD});
        return plane.rows / DN_QUAD * DN_QUAD;
    }
    plane.rows = DN_MIN(plane.rows, DN_QUAD - k % DN_QUAD);
    simd->copy(&plane);
    return plane.rows;
}

/* Whether the weights are as the kernels read them: dense quads, in panels of their width. */
static bool lies_in_quads(const dn_computation *c)
{
    const dn_matrix *weights = &c->problem.operands[DN_WEIGHTS];
    const dn_walk *rows = &weights->rows;
    const int64_t panel = c->micro->panel, quads = c->problem.depth / DN_QUAD;
    if (!dn_job_has_quads(c->work->job) || dn_walk_stride(rows) != 1 ||
        dn_walk_stride(&weights->columns) != DN_QUAD ||
        weights->columns.extents[weights->columns.rank - 1] % panel != 0)
        return false;
    return quads == 1 || (rows->rank > 1 && rows->strides[rows->rank - 2] == DN_QUAD * panel &&
                          rows->extents[rows->rank - 2] % quads == 0);
}

/* A patch of up to one panel, in quads: where it is if it lies so, else filled up with zeros. */
static const uint8_t *stage_weights(const turn *t, dn_patch patch)
{
    const dn_computation *c = t->c;
    const dn_matrix *weights = &c->problem.operands[DN_WEIGHTS];
    const uint8_t *bytes = dn_computation_storage(c, DN_WEIGHTS);
    if (lies_in_quads(c))
        return bytes + dn_matrix_offset(weights, patch.row, patch.column);

    const int64_t panel = c->micro->panel;
    uint8_t *room = t->room->weights;
    if (patch.rows % DN_QUAD || patch.columns < panel)
        memset(room, 0, dn_round_up((uint64_t)patch.rows, DN_QUAD) * (size_t)panel);
    for (int64_t j = 0, width; j < patch.columns; j += width) {
        width = dn_walk_run(&weights->columns, patch.column + j, patch.columns - j);
        for (int64_t k = 0; k < patch.rows;) {
            const dn_plane plane = {
                .to = room + j * DN_QUAD,
                .from = bytes + dn_matrix_offset(weights, patch.row + k, patch.column + j),
                .rows = dn_walk_run(&weights->rows, patch.row + k, patch.rows - k),
                .columns = width,
                .to_row = 1,
                .to_column = DN_QUAD,
                .from_row = dn_walk_stride(&weights->rows),
                .from_column = dn_walk_stride(&weights->columns),
                .size = 1};
            k += interleave(c->epilogue.simd, plane, k, panel);
        }
    }
    return room;
}

/* ---- A block ---- */

static void multiply_stage(const turn *t, int64_t first, int64_t depth)
{
    const dn_computation *c = t->c;
    const dn_patch block = t->block.patch;
    const int64_t panel = c->micro->panel;
    for (int64_t j = 0; j < block.columns; j += panel) {
        const dn_patch patch = {t->block.batch * c->problem.depth + first, depth, block.column + j,
                                DN_MIN(panel, block.columns - j)};
        c->dot->multiply(&(dn_dot_product){
            .sums = t->room->sums + j,
            .input = t->room->input,
            .weights = stage_weights(t, patch),
            .sum_pitch = t->block.pitch,
            .input_pitch = INPUT_PITCH,
            .rows = block.rows + t->row_zeros,
            .columns = patch.columns,
            .quads = dn_divide_up(depth, DN_QUAD),
            .signed_weights = t->signed_weights,
            .continued = first > 0,
            .upcoming = dn_gemm_upcoming_weights(c, block, patch),
        });
    }
}

static bool any(const uint32_t *values, int64_t count)
{
    uint32_t bits = 0;
    for (int64_t i = 0; i < count; i++)
        bits |= values[i];
    return bits != 0;
}

static void read_zero_points(turn *t, dn_patch results)
{
    integer_room *room = t->room;
    dn_computation_offsets(t->c, results, room->row_zeros, room->column_zeros, room->bias);
    /* A flipped byte is 128 more if it has become unsigned, and else 128 less. */
    const uint32_t shift = t->signed_weights != t->c->dot->same_signs ? t->flip : 0U - t->flip;
    for (int64_t i = 0; i < results.rows; i++) {
        room->row_zeros[i] += shift;
        room->row_sums[i] = (0U - room->row_zeros[i]) * (uint32_t)t->c->problem.depth;
    }
    t->row_zeros = any(room->row_zeros, results.rows);
    t->column_zeros = any(room->column_zeros, results.columns);
}

static void compute_block(void *context, size_t index)
{
    const dn_blocking *blocking = context;
    const dn_computation *c = blocking->c;
    const dn_problem *problem = &c->problem;
    const dunnage_dtype weight_dtype = problem->operands[DN_WEIGHTS].dtype;
    const bool same_signs = problem->operands[DN_INPUT].dtype == weight_dtype;
    integer_room *room = dn_workspace_take(sizeof *room);
    turn t = {.c = c,
              .block = dn_gemm_block_at(blocking, (int64_t)index),
              .room = room,
              .signed_weights = weight_dtype == DUNNAGE_INT8,
              .flip = same_signs != c->dot->same_signs ? 0x80 : 0};
    dn_patch results = t.block.patch;
    results.column += t.block.group * problem->columns;

    read_zero_points(&t, results);
    if (problem->depth == 0)
        memset(room->sums, 0, sizeof room->sums);
    for (int64_t first = 0; first < problem->depth; first += blocking->stage) {
        const int64_t depth = DN_MIN(blocking->stage, problem->depth - first);
        stage_input(&t, first, depth);
        multiply_stage(&t, first, depth);
    }
    c->dot->correct(&(dn_dot_correction){
        .sums = room->sums,
        .row_zeros = room->row_zeros,
        .row_sums = room->row_sums,
        .column_zeros = room->column_zeros,
        .column_sums = t.row_zeros ? room->sums + results.rows * t.block.pitch : room->column_zeros,
        .bias = room->bias,
        .rows = results.rows,
        .columns = results.columns,
        .pitch = t.block.pitch,
        .to_floats = c->epilogue.dtype == DUNNAGE_FLOAT32,
    });
    dn_computation_finish(c, results, (const void *)room->sums, t.block.pitch);
    dn_workspace_give_back(room);
}

void dn_cpu_gemm_integer(const dn_computation *c)
{
    dn_gemm_for_blocks(c, STAGE_DEPTH, compute_block);
}
