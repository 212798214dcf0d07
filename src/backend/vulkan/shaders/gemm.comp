// Matrix product and convolution. A workgroup computes one tile of the destination, and takes the
// depth in stages through shared memory, while the next stage is on its way into registers.
//
// Its threads form slices, each of which covers the whole tile for a share of every stage. Many
// slices of a small tile keep a large device busy on a small product, with no scratch memory.
#version 460
#include "sliding.glsl"

// All are powers of two. A quad is four columns, and a thread sums one for each of its rows.
layout(local_size_x_id = 18) in;
layout(constant_id = 19) const uint TILE_ROWS = 4;
layout(constant_id = 20) const uint TILE_QUADS = 1;
layout(constant_id = 21) const uint THREAD_ROWS = 4;
layout(constant_id = 22) const uint SLICES = 1;
layout(constant_id = 23) const uint STAGE_QUADS = 1;
layout(constant_id = 24) const uint INPUT_PITCH = 4;
layout(constant_id = 25) const uint WEIGHT_PITCH = 1;
layout(constant_id = 26) const uint SHARED_QUADS = 8;
// Neighbouring threads take neighbouring rows, not quads, where that is how the operand lies.
layout(constant_id = 27) const bool INPUT_BY_ROWS = false;
layout(constant_id = 28) const bool WEIGHTS_BY_ROWS = false;
layout(constant_id = 29) const bool RESULTS_BY_ROWS = false;

const uint DOWN = TILE_ROWS / THREAD_ROWS, SLICE_THREADS = DOWN * TILE_QUADS;
const uint THREADS = SLICE_THREADS * SLICES, STAGE = 4 * STAGE_QUADS;

// The rows of each block that one load of all threads covers, and the loads that it so takes.
const uint INPUT_STEP = TILE_ROWS < THREADS / STAGE_QUADS ? TILE_ROWS : THREADS / STAGE_QUADS;
const uint WEIGHT_STEP = STAGE < THREADS / TILE_QUADS ? STAGE : THREADS / TILE_QUADS;
const uint INPUT_LOADS = TILE_ROWS / INPUT_STEP, WEIGHT_LOADS = STAGE / WEIGHT_STEP;

// A tile is finished in rounds, of four sums from each thread, which the slices share out.
// The sums go through shared memory if another thread is to finish them.
const uint ROUND = 4, RESULTS = SLICES < ROUND ? ROUND / SLICES : 1;
const bool EXCHANGED = SLICES > 1 || RESULTS_BY_ROWS;

struct Shape {
    uint rows, columns, depth, batches;
    uint batch_rows, batch_columns, batch_depth; // How far the next batch is.
    uint column_tiles, tiles;
    uvec2 by_column_tiles, by_tiles, by_channels;
    Sliding sliding;
};

#include "epilogue.glsl"
#include "packed.glsl"

// Packed weights are decoded as they are fetched, in quads that go down a column if that is how they
// lie. There are as many of those in a stage as of quads across.
const bool WEIGHTS_DOWN = PACKED && WEIGHTS_BY_ROWS;

// Bytes less their zero points are multiplied as floats too, which devices do fastest. float32 holds
// the sum of 256 such products exactly, and those sums are added as integers.
bool sums_integers() { return !is_float(dtype_of(INPUT)); }
const uint EXACT_DEPTH = 256 * SLICES;

// The input as [STAGE_QUADS][TILE_ROWS], then the weights as [STAGE][TILE_QUADS], as floats' bits.
shared uvec4 staged[SHARED_QUADS];
const uint WEIGHTS_AT = STAGE_QUADS * INPUT_PITCH;

// These arrays stay in registers only while every index is a constant, and drivers may leave a loop
// rolled if it is long or holds a barrier. No such loop indexes them.
uint batch, first_row, first_column;
uint input_starts[INPUT_LOADS];
uvec3 corners[INPUT_LOADS];
uvec4 weight_columns;
uvec4 next_input[INPUT_LOADS], next_weights[WEIGHT_LOADS];
vec4 sums[THREAD_ROWS];
ivec4 integer_sums[THREAD_ROWS];
float input_zeros[INPUT_LOADS];
vec4 weight_zeros;

// The first row of a block that this thread loads, and its quad. It keeps to that quad, since
// finding a column costs divisions.
uvec2 place_of(uint rows, uint quads, bool by_rows)
{
    const uint thread = gl_LocalInvocationID.x;
    return by_rows ? uvec2(thread % rows, thread / rows) : uvec2(thread / quads, thread % quads);
}

uvec2 input_place() { return place_of(INPUT_STEP, STAGE_QUADS, INPUT_BY_ROWS); }
uvec2 weight_place() { return place_of(WEIGHT_STEP, TILE_QUADS, WEIGHTS_BY_ROWS); }

// Whether a load of this many quads has one for this thread.
bool takes_part(uint quads)
{
    return quads >= THREADS ? true : gl_LocalInvocationID.x < quads;
}

void fetch_input(uint first)
{
    const uint k = first + 4 * input_place().y;
    const uvec4 columns = column_offsets(INPUT, batch * shape.batch_depth + k);
    bvec4 wanted[INPUT_LOADS];
    [[unroll]] for (uint i = 0; i < 4; i++) {
        const uvec3 reach = reach_of(shape.sliding, divide(k + i, shape.by_channels));
        [[unroll]] for (uint load = 0; load < INPUT_LOADS; load++) {
            const bool inside = is_within(corners[load] + reach, shape.sliding.extent);
            wanted[load][i] = all(bvec2(k + i < shape.depth, inside));
        }
    }
    [[unroll]] for (uint load = 0; load < INPUT_LOADS; load++) {
        const uint zero = sums_integers() ? uint(int(input_zeros[load])) & 0xff : 0;
        const uvec4 padding = uvec4(has_quads(INPUT) ? zero * 0x01010101 : zero);
        next_input[load] = fetch_or(INPUT, input_starts[load] + columns, wanted[load], padding);
    }
}

// The quad of the stage, and the column of the tile, of a thread's load if WEIGHTS_DOWN.
uvec2 place_down(uint load)
{
    const uint index = gl_LocalInvocationID.x + load * WEIGHT_STEP * TILE_QUADS;
    return uvec2(index % STAGE_QUADS, index / STAGE_QUADS);
}

void fetch_packed_weights(uint first)
{
    [[unroll]] for (uint load = 0; load < WEIGHT_LOADS; load++) {
        vec4 weights;
        if (WEIGHTS_DOWN) {
            const uint column = min(first_column + place_down(load).y, shape.columns - 1);
            weights = load_weights_down(batch, first + 4 * place_down(load).x, column, shape.depth);
        } else {
            const uint k = first + weight_place().x + load * WEIGHT_STEP;
            const uint column = first_column + column_of(WEIGHTS, weight_place().y);
            weights = load_weights_across(batch, k, column, k < shape.depth ? int(shape.columns - column) : 0);
        }
        next_weights[load] = floatBitsToUint(weights);
    }
}

void share_weights_down(uint load)
{
    const uint column = place_down(load).y;
    const bool spaced = spacing_of(WEIGHTS) > 1;
    const uint at = WEIGHTS_AT + 4 * place_down(load).x * WEIGHT_PITCH + (spaced ? column % TILE_QUADS : column / 4);
    [[unroll]] for (uint i = 0; i < 4; i++)
        staged[at + i * WEIGHT_PITCH][spaced ? column / TILE_QUADS : column % 4] = next_weights[load][i];
}

void fetch_weights(uint first)
{
    if (PACKED) {
        fetch_packed_weights(first);
        return;
    }
    const int count = int(shape.columns - first_column - column_of(WEIGHTS, weight_place().y));
    [[unroll]] for (uint load = 0; load < WEIGHT_LOADS; load++) {
        const uint k = first + weight_place().x + load * WEIGHT_STEP;
        const uint start = row_offset(WEIGHTS, batch * shape.depth + k);
        const bvec4 wanted = existing(WEIGHTS, k < shape.depth ? count : 0);
        next_weights[load] = fetch_at(WEIGHTS, start + weight_columns, wanted);
    }
}

void fetch_stage(uint first)
{
    if (takes_part(WEIGHT_STEP * TILE_QUADS))
        fetch_weights(first);
    if (takes_part(INPUT_STEP * STAGE_QUADS))
        fetch_input(first);
}

uvec4 centred(uint m, uvec4 bits, vec4 zeros)
{
    const vec4 values = decode_quad(m, bits);
    return floatBitsToUint(sums_integers() ? values - zeros : values);
}

void share_stage()
{
    if (takes_part(INPUT_STEP * STAGE_QUADS)) {
        const uint at = input_place().y * INPUT_PITCH + input_place().x;
        [[unroll]] for (uint load = 0; load < INPUT_LOADS; load++)
            staged[at + load * INPUT_STEP] = centred(INPUT, next_input[load], vec4(input_zeros[load]));
    }
    if (takes_part(WEIGHT_STEP * TILE_QUADS)) {
        const uint at = WEIGHTS_AT + weight_place().x * WEIGHT_PITCH + weight_place().y;
        [[unroll]] for (uint load = 0; load < WEIGHT_LOADS; load++) {
            if (WEIGHTS_DOWN)
                share_weights_down(load);
            else
                staged[at + load * WEIGHT_STEP * WEIGHT_PITCH] =
                    PACKED ? next_weights[load] : centred(WEIGHTS, next_weights[load], weight_zeros);
        }
    }
}

// A thread's rows are DOWN apart, so neighbours read neighbouring banks.
void multiply_stage(uint across, uint down, uint slice)
{
    [[unroll]] for (uint turn = 0; turn < STAGE_QUADS / SLICES; turn++) {
        const uint quad = turn * SLICES + slice;
        vec4 inputs[THREAD_ROWS];
        [[unroll]] for (uint i = 0; i < THREAD_ROWS; i++)
            inputs[i] = uintBitsToFloat(staged[quad * INPUT_PITCH + down + i * DOWN]);
        [[unroll]] for (uint k = 0; k < 4; k++) {
            const vec4 weights = uintBitsToFloat(staged[WEIGHTS_AT + (4 * quad + k) * WEIGHT_PITCH + across]);
            [[unroll]] for (uint i = 0; i < THREAD_ROWS; i++)
                sums[i] = fma(vec4(inputs[i][k]), weights, sums[i]);
        }
    }
}

void bank_sums()
{
    [[unroll]] for (uint i = 0; i < THREAD_ROWS; i++) {
        integer_sums[i] += ivec4(sums[i]);
        sums[i] = vec4(0);
    }
}

uvec4 sum_bits(uint i) { return sums_integers() ? uvec4(integer_sums[i]) : floatBitsToUint(sums[i]); }

// The total, in a fixed order, of what the slices have handed this thread as their sums[held].
uvec4 joined_sum(uint held)
{
    const uint at = held * THREADS + gl_LocalInvocationID.x % SLICE_THREADS;
    uvec4 total = staged[at];
    [[unroll]] for (uint slice = 1; slice < SLICES; slice++) {
        const uvec4 part = staged[at + slice * SLICE_THREADS];
        total = sums_integers() ? total + part : floatBitsToUint(uintBitsToFloat(total) + uintBitsToFloat(part));
    }
    return total;
}

// Each round takes the first sums and moves the others up, so that the steps' code is there once.
void finish_tile(uint across, uint down, uint slice)
{
    uint finisher = gl_LocalInvocationID.x;
    if (RESULTS_BY_ROWS) {
        finisher = slice * SLICE_THREADS + across * DOWN + down;
        down = gl_LocalInvocationID.x % DOWN;
        across = gl_LocalInvocationID.x / DOWN % TILE_QUADS;
    }
    const uint column = first_column + column_of(DESTINATION, across);
    [[dont_unroll]] for (uint first = 0; first < THREAD_ROWS; first += ROUND) {
        if (EXCHANGED) {
            barrier();
            [[unroll]] for (uint i = 0; i < ROUND; i++)
                staged[i * THREADS + finisher] = sum_bits(i);
            barrier();
        }
        if (slice < ROUND) {
            [[unroll]] for (uint i = 0; i < RESULTS; i++) {
                const uint held = i * SLICES + slice;
                const uint row = first_row + down + (first + held) * DOWN;
                const uvec4 total = EXCHANGED ? joined_sum(held) : sum_bits(i);
                integer_results[i] = ivec4(total);
                results[i] = Result(uintBitsToFloat(total),
                                    batch * shape.batch_rows + row,
                                    batch * shape.batch_columns + column,
                                    row < shape.rows ? int(shape.columns - column) : 0);
            }
            finish_results();
        }
        [[unroll]] for (uint i = ROUND; i < THREAD_ROWS; i++) {
            sums[i - ROUND] = sums[i];
            integer_sums[i - ROUND] = integer_sums[i];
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
    const uint row_tile = divide(tile, shape.by_column_tiles);
    first_row = row_tile * TILE_ROWS;
    first_column = (tile - row_tile * shape.column_tiles) * 4 * TILE_QUADS;

    // Rows past the last repeat it, and are never stored.
    [[unroll]] for (uint load = 0; load < INPUT_LOADS; load++) {
        const uint row = min(first_row + input_place().x + load * INPUT_STEP, shape.rows - 1);
        input_starts[load] = row_offset(INPUT, batch * shape.batch_rows + row);
        corners[load] = corner_of(shape.sliding, row);
        input_zeros[load] = input_zero_at(batch * shape.batch_rows + row);
    }
    const uint column = first_column + column_of(WEIGHTS, weight_place().y);
    weight_columns = column_offsets(WEIGHTS, column);
    weight_zeros = weight_zeros_at(batch * shape.batch_rows, batch * shape.batch_columns + column, int(shape.columns - column));
    [[unroll]] for (uint i = 0; i < THREAD_ROWS; i++) {
        sums[i] = vec4(0);
        integer_sums[i] = ivec4(0);
    }

    // Pairs of threads read the same weights, and alternate threads the same input. Shared memory
    // serves that sooner than a run of different quads.
    const uint thread = gl_LocalInvocationID.x, pair = DOWN > 1 ? 2 : 1;
    const uint across = thread / pair % TILE_QUADS;
    const uint down = (thread % pair + thread / (pair * TILE_QUADS) * pair) % DOWN;
    const uint slice = SLICES == 1 ? 0 : thread / SLICE_THREADS;
    // The first turn only fetches, so that the code for that is there once.
    [[dont_unroll]] for (uint first = 0;; first += STAGE) {
        fetch_stage(first);
        if (first > 0)
            multiply_stage(across, down, slice);
        if (sums_integers() && (first % EXACT_DEPTH == 0 || first >= shape.depth))
            bank_sums();
        if (first >= shape.depth)
            break;
        barrier();
        share_stage();
        barrier();
    }
    finish_tile(across, down, slice);
}
