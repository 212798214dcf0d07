// Matrix product and convolution. A workgroup computes one tile of the destination, and takes the
// depth in stages through shared memory, while the next stage is on its way into registers.
//
// Its threads form slices, each of which covers the whole tile for a share of every stage. Many
// slices of a small tile keep a large device busy on a small product, with no scratch memory.
#version 460
#include "sliding.glsl"

// All are powers of two. A quad is four neighbouring columns.
layout(local_size_x_id = 18) in;
layout(constant_id = 19) const uint TILE_ROWS = 4;
layout(constant_id = 20) const uint TILE_QUADS = 1;
layout(constant_id = 21) const uint THREAD_ROWS = 4;
layout(constant_id = 22) const uint THREAD_QUADS = 1;
layout(constant_id = 23) const uint SLICES = 1;
layout(constant_id = 24) const uint STAGE_QUADS = 1;
layout(constant_id = 25) const uint INPUT_PITCH = 4;
layout(constant_id = 26) const uint WEIGHT_PITCH = 1;
layout(constant_id = 27) const uint SHARED_QUADS = 8;
// Neighbouring threads load neighbouring rows, not quads, where that is how the operand lies.
layout(constant_id = 28) const bool INPUT_BY_ROWS = false;
layout(constant_id = 29) const bool WEIGHTS_BY_ROWS = false;

const uint ACROSS = TILE_QUADS / THREAD_QUADS, DOWN = TILE_ROWS / THREAD_ROWS;
const uint THREADS = ACROSS * DOWN * SLICES, STAGE = 4 * STAGE_QUADS;
const uint INPUT_LOADS = (TILE_ROWS * STAGE_QUADS + THREADS - 1) / THREADS;
const uint WEIGHT_LOADS = (STAGE * TILE_QUADS + THREADS - 1) / THREADS;
const uint SUMS = THREAD_ROWS * THREAD_QUADS;
const uint OWNED = (SUMS + SLICES - 1) / SLICES; // Sums that a thread finishes.
const uint RESULTS = OWNED < 4 ? OWNED : 4;
const uint EXCHANGED = 4; // Sums of each thread that shared memory holds at once. At most SUMS.

struct Shape {
    uint rows, columns, depth, batches;
    uint batch_rows, batch_columns, batch_depth; // How far the next batch is.
    uint column_tiles, tiles;
    uvec2 by_column_tiles, by_tiles, by_channels;
    Sliding sliding;
};

#include "epilogue.glsl"

// The input as [STAGE_QUADS][TILE_ROWS], then the weights as [STAGE][TILE_QUADS].
shared vec4 staged[SHARED_QUADS];
const uint WEIGHTS_AT = STAGE_QUADS * INPUT_PITCH;

uint batch, first_row, first_column;
uint input_starts[INPUT_LOADS];
uvec3 corners[INPUT_LOADS];
uvec4 next_input[INPUT_LOADS], next_weights[WEIGHT_LOADS];
vec4 sums[SUMS];

// The row and quad of a block that are this thread's to load. The constant part is kept apart, so
// that a thread's loads share whatever they have in common.
uvec2 place_of(uint load, uint rows, uint quads, bool by_rows)
{
    const uint thread = gl_LocalInvocationID.x, skipped = load * THREADS;
    const uint inner = by_rows ? rows : quads;
    const uvec2 place = uvec2(thread / inner + skipped / inner, thread % inner + skipped % inner);
    return by_rows ? place.yx : place;
}

uvec2 input_place(uint load)
{
    return place_of(load, TILE_ROWS, STAGE_QUADS, INPUT_BY_ROWS);
}

uvec2 weight_place(uint load)
{
    return place_of(load, STAGE, TILE_QUADS, WEIGHTS_BY_ROWS);
}

// Whether a block of this many quads has one for this thread.
bool takes_part(uint quads)
{
    return quads >= THREADS ? true : gl_LocalInvocationID.x < quads;
}

bool reads_input(uint load, uint k)
{
    const uvec3 reach = reach_of(shape.sliding, divide(k, shape.by_channels));
    return all(bvec2(k < shape.depth, is_within(corners[load] + reach, shape.sliding.extent)));
}

void fetch_stage(uint first)
{
    [[unroll]] for (uint load = 0; load < INPUT_LOADS; load++) {
        if (!takes_part(TILE_ROWS * STAGE_QUADS))
            continue;
        const uint k = first + 4 * input_place(load).y, column = batch * shape.batch_depth + k;
        if (has_quads(INPUT)) {
            const int count = reads_input(load, k) ? 4 : 0;
            next_input[load] = fetch_quad(INPUT, input_starts[load], column, count);
            continue;
        }
        next_input[load] = uvec4(0);
        [[unroll]] for (uint i = 0; i < 4; i++) {
            const uint offset = input_starts[load] + column_offset(INPUT, column + i);
            if (reads_input(load, k + i))
                next_input[load][i] = load_bits(INPUT, offset);
        }
    }
    [[unroll]] for (uint load = 0; load < WEIGHT_LOADS; load++) {
        if (!takes_part(STAGE * TILE_QUADS))
            continue;
        const uvec2 place = weight_place(load);
        const uint k = first + place.x, column = first_column + 4 * place.y;
        next_weights[load] = fetch_quad(WEIGHTS, row_offset(WEIGHTS, batch * shape.depth + k),
                                        column, k < shape.depth ? int(shape.columns - column) : 0);
    }
}

void share_stage()
{
    [[unroll]] for (uint load = 0; load < INPUT_LOADS; load++) {
        const uvec2 place = input_place(load);
        if (takes_part(TILE_ROWS * STAGE_QUADS))
            staged[place.y * INPUT_PITCH + place.x] = decode_quad(INPUT, next_input[load]);
    }
    [[unroll]] for (uint load = 0; load < WEIGHT_LOADS; load++) {
        const uvec2 place = weight_place(load);
        if (takes_part(STAGE * TILE_QUADS))
            staged[WEIGHTS_AT + place.x * WEIGHT_PITCH + place.y] =
                decode_quad(WEIGHTS, next_weights[load]);
    }
}

// A thread's rows are DOWN apart and its quads ACROSS, so neighbours read neighbouring banks.
void multiply_stage(uint across, uint down, uint slice)
{
    [[unroll]] for (uint turn = 0; turn < STAGE_QUADS / SLICES; turn++) {
        const uint quad = turn * SLICES + slice;
        vec4 inputs[THREAD_ROWS];
        [[unroll]] for (uint i = 0; i < THREAD_ROWS; i++)
            inputs[i] = staged[quad * INPUT_PITCH + down + i * DOWN];
        [[unroll]] for (uint k = 0; k < 4; k++) {
            [[unroll]] for (uint j = 0; j < THREAD_QUADS; j++) {
                const vec4 weights =
                    staged[WEIGHTS_AT + (4 * quad + k) * WEIGHT_PITCH + across + j * ACROSS];
                [[unroll]] for (uint i = 0; i < THREAD_ROWS; i++) {
                    const uint sum = i * THREAD_QUADS + j;
                    sums[sum] = fma(vec4(inputs[i][k]), weights, sums[sum]);
                }
            }
        }
    }
}

// Adds up the slices, in a fixed order. Sum i × SLICES + slice of each place ends in sums[i].
void join_slices(uint slice)
{
    const uint thread = gl_LocalInvocationID.x, place = thread % (ACROSS * DOWN);
    vec4 joined[OWNED];
    [[unroll]] for (uint i = 0; i < OWNED; i++)
        joined[i] = vec4(0);
    [[unroll]] for (uint first = 0; first < SUMS; first += EXCHANGED) {
        barrier();
        [[unroll]] for (uint i = 0; i < EXCHANGED; i++)
            staged[i * THREADS + thread] = sums[first + i];
        barrier();
        [[unroll]] for (uint n = 0; n < (EXCHANGED + SLICES - 1) / SLICES; n++) {
            const uint i = first / SLICES + n, held = i * SLICES + slice - first;
            if (held >= EXCHANGED)
                continue;
            [[unroll]] for (uint other = 0; other < SLICES; other++)
                joined[i] += staged[held * THREADS + other * ACROSS * DOWN + place];
        }
    }
    [[unroll]] for (uint i = 0; i < OWNED; i++)
        sums[i] = joined[i];
}

void finish_tile(uint across, uint down, uint slice)
{
    [[unroll]] for (uint first = 0; first < OWNED; first += RESULTS) {
        [[unroll]] for (uint i = 0; i < RESULTS; i++) {
            const uint sum = (first + i) * SLICES + slice;
            const uint row = first_row + down + sum / THREAD_QUADS * DOWN;
            const uint column = first_column + 4 * (across + sum % THREAD_QUADS * ACROSS);
            const bool exists = all(bvec2(sum < SUMS, row < shape.rows));
            results[i] = Result(sums[first + i], batch * shape.batch_rows + row,
                                batch * shape.batch_columns + column,
                                exists ? int(shape.columns - column) : 0);
        }
        finish_results();
    }
}

void main()
{
    batch = divide(group_index(), shape.by_tiles);
    if (batch >= shape.batches)
        return;
    const uint tile = group_index() - batch * shape.tiles;
    const uint row_tile = divide(tile, shape.by_column_tiles);
    first_row = row_tile * TILE_ROWS;
    first_column = (tile - row_tile * shape.column_tiles) * 4 * TILE_QUADS;

    // Rows past the last repeat it, and are never stored.
    [[unroll]] for (uint load = 0; load < INPUT_LOADS; load++) {
        const uint row = min(first_row + input_place(load).x, shape.rows - 1);
        input_starts[load] = row_offset(INPUT, batch * shape.batch_rows + row);
        corners[load] = corner_of(shape.sliding, row);
    }
    [[unroll]] for (uint i = 0; i < SUMS; i++)
        sums[i] = vec4(0);

    const uint thread = gl_LocalInvocationID.x;
    const uint across = thread % ACROSS, down = thread / ACROSS % DOWN;
    const uint slice = SLICES == 1 ? 0 : thread / (ACROSS * DOWN);
    // The first turn only fetches, so that the code for that is there once.
    [[dont_unroll]] for (uint first = 0;; first += STAGE) {
        fetch_stage(first);
        if (first > 0)
            multiply_stage(across, down, slice);
        if (first >= shape.depth)
            break;
        barrier();
        share_stage();
        barrier();
    }
    if (SLICES > 1)
        join_slices(slice);
    finish_tile(across, down, slice);
}
