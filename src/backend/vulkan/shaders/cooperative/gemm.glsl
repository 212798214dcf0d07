// Matrix product and convolution on cooperative matrices of ELEMENT, with float32 sums. A workgroup
// computes one tile of the destination, and takes the depth in stages through shared memory, while
// the next stage is on its way into registers.
//
// Its subgroups form slices of DOWN × ACROSS, and each subgroup sums a patch of several matrices.
// The slices take the depth's matrices in turn, so only their number affects the order of summation.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

#include "../sliding.glsl"

// All are powers of two except SHARED_QUADS and PATCH_ROWS, and a matrix's sides are at least 8.
layout(local_size_x_id = 18) in;
layout(constant_id = 19) const uint MATRIX_ROWS = 16;
layout(constant_id = 20) const uint MATRIX_COLUMNS = 16;
layout(constant_id = 21) const uint MATRIX_DEPTH = 16;
layout(constant_id = 22) const uint SUBGROUP_SIZE = 32;
layout(constant_id = 23) const uint DOWN = 1;
layout(constant_id = 24) const uint ACROSS = 1;
layout(constant_id = 25) const uint SLICES = 1;
layout(constant_id = 26) const uint PATCH_ROWS = 1; // In matrices.
layout(constant_id = 27) const uint PATCH_COLUMNS = 1;
layout(constant_id = 28) const uint STAGE = 32;
layout(constant_id = 29) const uint BUFFERS = 1; // 0 where the depth is one stage, which stays.
layout(constant_id = 30) const uint SHARED_QUADS = 256;
// Neighbouring threads finish neighbouring rows, not quads, where that is how the destination lies.
layout(constant_id = 31) const bool RESULTS_BY_ROWS = false;

const uint THREADS = DOWN * ACROSS * SLICES * SUBGROUP_SIZE;
const uint ROUND_ROWS = DOWN * MATRIX_ROWS, TILE_ROWS = PATCH_ROWS * ROUND_ROWS;
const uint TILE_COLUMNS = ACROSS * PATCH_COLUMNS * MATRIX_COLUMNS, TILE_QUADS = TILE_COLUMNS / 4;
const uint STEPS = STAGE / (SLICES * MATRIX_DEPTH); // Of a stage, in each subgroup.

// A tile is finished in rounds, in each of which every subgroup hands over one row of its patch.
const uint ROUND_QUADS = ROUND_ROWS * TILE_QUADS, SUM_PITCH = TILE_QUADS + 1;
const uint RESULTS = ROUND_QUADS >= 8 * THREADS ? 8 : ROUND_QUADS >= 4 * THREADS ? 4 : ROUND_QUADS >= 2 * THREADS ? 2 : 1;
const uint EDGE_RESULTS = RESULTS > 2 ? 2 : RESULTS;

struct Shape {
    uint rows, columns, depth, batches;
    uint batch_rows, batch_columns, batch_depth; // How far the next batch is.
    uint inner_tiles, tiles;
    uint rows_first; // Neighbouring workgroups go down the destination, not across it.
    uvec2 by_inner_tiles, by_tiles, by_channels;
    Sliding sliding;
};

#include "../epilogue.glsl"
#include "../packed.glsl"

// The stages of both operands, and in the end a round's sums.
shared uvec4 staged[SHARED_QUADS];

uint batch, first_row, first_column;

#include "staging.glsl"

#define Sums coopmat<float, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_COLUMNS, gl_MatrixUseAccumulator>
#define Inputs coopmat<ELEMENT, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_DEPTH, gl_MatrixUseA>
#define Weights coopmat<ELEMENT, gl_ScopeSubgroup, MATRIX_DEPTH, MATRIX_COLUMNS, gl_MatrixUseB>

Sums sums[PATCH_ROWS * PATCH_COLUMNS];

// A patch's rows of matrices are ROUND_ROWS apart, so that the rows of a round are neighbours.
uint patch_row() { return gl_SubgroupID / ACROSS % DOWN * MATRIX_ROWS; }
uint patch_column() { return gl_SubgroupID % ACROSS * PATCH_COLUMNS * MATRIX_COLUMNS; }
uint own_slice() { return SLICES == 1 ? 0 : gl_SubgroupID / (DOWN * ACROSS); }

Inputs inputs[PATCH_ROWS];
Weights weights[PATCH_COLUMNS];

// Takes the matrices of one of a stage's steps from shared memory.
void load_step(uint buffer_index, uint step)
{
    const uint k = (step * SLICES + own_slice()) * MATRIX_DEPTH;
    const uint first_input = buffer_start(INPUT, buffer_index) + staged_offset(INPUT, patch_row(), k);
    const uint first_weight = buffer_start(WEIGHTS, buffer_index) + staged_offset(WEIGHTS, patch_column(), k);
    [[unroll]] for (uint i = 0; i < PATCH_ROWS; i++) {
        const uint at = first_input + staged_offset(INPUT, i * ROUND_ROWS, 0);
        if (lies_across(INPUT))
            coopMatLoad(inputs[i], staged, at, INPUT_PITCH, gl_CooperativeMatrixLayoutColumnMajor);
        else
            coopMatLoad(inputs[i], staged, at, INPUT_PITCH, gl_CooperativeMatrixLayoutRowMajor);
    }
    [[unroll]] for (uint j = 0; j < PATCH_COLUMNS; j++) {
        const uint at = first_weight + staged_offset(WEIGHTS, j * MATRIX_COLUMNS, 0);
        if (lies_across(WEIGHTS))
            coopMatLoad(weights[j], staged, at, WEIGHT_PITCH, gl_CooperativeMatrixLayoutRowMajor);
        else
            coopMatLoad(weights[j], staged, at, WEIGHT_PITCH, gl_CooperativeMatrixLayoutColumnMajor);
    }
}

void multiply_step()
{
    [[unroll]] for (uint j = 0; j < PATCH_COLUMNS; j++) {
        [[unroll]] for (uint i = 0; i < PATCH_ROWS; i++)
            sums[i * PATCH_COLUMNS + j] = coopMatMulAdd(inputs[i], weights[j], sums[i * PATCH_COLUMNS + j]);
    }
}

void take_step(uint buffer_index, uint step)
{
    load_step(buffer_index, step);
    multiply_step();
}

// A software driver takes minutes to compile a hundred products in a row.
void take_steps(uint buffer_index, uint first, uint end)
{
    if (SOFTWARE_DEVICE && PATCH_ROWS > 1) {
        [[dont_unroll]] for (uint step = first; step < end; step++)
            take_step(buffer_index, step);
    } else {
        [[unroll]] for (uint step = first; step < end; step++)
            take_step(buffer_index, step);
    }
}

// The next stage goes into shared memory in the middle of this one, where products are left to hide
// it: early if it has a buffer of its own, and else once the last matrices are in registers.
//
// That happens after the last stage too, since NVIDIA's compiler waits for loads at the end of a
// branch. It stays out of the steps' loop, which that compiler would then find too long to unroll.
void take_stage(uint first)
{
    const uint buffer_index = BUFFERS == 1 ? 0 : first / STAGE % 2, handover = BUFFERS == 1 ? STEPS - 1 : 0;
    barrier();
    take_steps(buffer_index, 0, handover);
    load_step(buffer_index, handover);
    if (BUFFERS == 1)
        barrier();
    share_stage(BUFFERS - 1 - buffer_index);
    fetch_stage(first + 2 * STAGE);
    multiply_step();
    take_steps(buffer_index, handover + 1, STEPS);
}

// The sums stay in registers only while every index is a constant, so each row tests for its round.
void share_sums(uint round)
{
    const uint at = (own_slice() * ROUND_ROWS + patch_row()) * SUM_PITCH + patch_column() / 4;
    [[unroll]] for (uint i = 0; i < PATCH_ROWS; i++) {
        if (i == round) {
            [[unroll]] for (uint j = 0; j < PATCH_COLUMNS; j++)
                coopMatStore(sums[i * PATCH_COLUMNS + j], staged, at + j * MATRIX_COLUMNS / 4, SUM_PITCH,
                             gl_CooperativeMatrixLayoutRowMajor);
        }
    }
}

// The slices' total for the `index`th of this thread's quads in a round. Those are in one row or one
// column, so that they share some of their arguments.
Result result_at(uint round, uint index, bool inside)
{
    const uvec2 own = place_of(gl_LocalInvocationID.x, ROUND_ROWS, TILE_QUADS, RESULTS_BY_ROWS);
    const uvec2 place = own + place_of(index * THREADS, ROUND_ROWS, TILE_QUADS, RESULTS_BY_ROWS);
    const uint at = place.x * SUM_PITCH + place.y;
    precise vec4 total = uintBitsToFloat(staged[at]);
    [[unroll]] for (uint slice = 1; slice < SLICES; slice++)
        total += uintBitsToFloat(staged[at + slice * ROUND_ROWS * SUM_PITCH]);
    const uint row = first_row + round * ROUND_ROWS + place.x, column = first_column + 4 * place.y;
    return Result(total, batch * shape.batch_rows + row, batch * shape.batch_columns + column,
                  inside ? 4 : row < shape.rows ? int(shape.columns - column) : 0);
}

void finish_round(uint round, bool inside)
{
    const uint count = inside ? RESULTS : EDGE_RESULTS;
    [[dont_unroll]] for (uint first = 0; first * THREADS < ROUND_QUADS; first += count) {
        [[unroll]] for (uint i = 0; i < count; i++)
            results[i] = result_at(round, first + i, inside);
        finish_first_results(count);
    }
}

// The loops stay rolled, to keep the steps' code short. It is there a second time for rounds that
// are all inside the destination, where the tests for its edges would be half of the work.
void finish_tile()
{
    const uint rounds = min(PATCH_ROWS, (shape.rows - first_row + ROUND_ROWS - 1) / ROUND_ROWS);
    [[dont_unroll]] for (uint round = 0; round < rounds; round++) {
        barrier();
        share_sums(round);
        barrier();
        if (ROUND_QUADS >= THREADS || gl_LocalInvocationID.x < ROUND_QUADS) {
            if (first_row + (round + 1) * ROUND_ROWS <= shape.rows && first_column + TILE_COLUMNS <= shape.columns)
                finish_round(round, true);
            else
                finish_round(round, false);
        }
    }
}

void main()
{
    load_codebook();
    batch = divide(group_index(), shape.by_tiles);
    if (batch >= shape.batches)
        return;
    const uint tile = group_index() - batch * shape.tiles;
    const uint outer = divide(tile, shape.by_inner_tiles), inner = tile - outer * shape.inner_tiles;
    first_row = (shape.rows_first != 0 ? inner : outer) * TILE_ROWS;
    first_column = (shape.rows_first != 0 ? outer : inner) * TILE_COLUMNS;

    find_lines(INPUT);
    find_lines(WEIGHTS);
    fetch_stage(0);
    share_stage(0);
    [[unroll]] for (uint i = 0; i < PATCH_ROWS * PATCH_COLUMNS; i++)
        sums[i] = Sums(0);
    if (BUFFERS == 0) {
        barrier();
        take_steps(0, 0, STEPS);
    } else {
        fetch_stage(STAGE);
        uint first = 0;
        [[dont_unroll]] do {
            take_stage(first);
            first += STAGE;
        } while (first < shape.depth);
    }
    finish_tile();
}
