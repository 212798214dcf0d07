// A product of up to 16 rows, whose time is that of reading the weights. They go straight from memory
// to registers, and are used there for every row.
//
// A team of LANES threads computes a few quads of columns. The depth is cut into units, of as many
// weights as 16 bytes hold, and the lanes take the units in turn and then add up their sums. That order
// is the same however the weights lie.
#version 460
#include "common.glsl"

// All but QUADS are powers of two.
layout(local_size_x_id = 18) in;
layout(constant_id = 19) const uint ROWS = 1;
layout(constant_id = 20) const uint QUADS = 1; // Of one team.
layout(constant_id = 21) const uint LANES = 4;
layout(constant_id = 22) const uint TEAMS = 1;
layout(constant_id = 23) const uint UNIT = 4;
layout(constant_id = 24) const bool WHOLE_UNITS = false;
// A column's units are whole and lie together, so neighbouring threads are neighbouring lanes.
// Otherwise they take neighbouring columns, in neighbouring teams.
layout(constant_id = 25) const bool ALONG_DEPTH = false;
layout(constant_id = 26) const bool INPUT_IN_OCTETS = false; // Of 16-bit elements, aligned.
// A launch may first compute another product of the input, whose result is an argument of the steps,
// as a gate's is. These operands are that argument and the other weights, which lie as the job's do.
// The other product's steps follow the job's.
layout(constant_id = 27) const uint EARLIER_RESULT = 0;
layout(constant_id = 28) const uint EARLIER_WEIGHTS = 0;

const uint THREADS = LANES * TEAMS;
const uint RUN = UNIT < 16 ? UNIT : 16, RUNS = UNIT / RUN;
const uint RESULTS = 1;

struct Shape {
    uint rows, columns, depth, batches;
    uint units, tiles;
    uvec2 by_tiles;
};

#include "packed.glsl"

// A residual is then on its way while the weights are. Packed ones leave no registers for that.
#define FETCHES_EARLY (!PACKED && ROWS <= 4)
#include "epilogue.glsl"

// With so few rows, a unit of the input stays in registers while the team's quads pass by. Packed
// weights are then not scaled one by one: each run's sum is, and its zero point and offset count once,
// times the sum of its inputs.
const bool FEW_ROWS = ROWS <= 2, SCALES_SUMS = PACKED && FEW_ROWS;

// The lanes' sums are added a few at a time. Several quads keep theirs here all along.
const uint SUMS = ROWS * QUADS, ROUND = QUADS > 1 ? SUMS : SUMS < 4 ? SUMS : 4;
shared vec4 partials[ROUND * THREADS];

uint batch;
uint source; // The operand that holds the weights.
uint input_starts[ROWS];
vec4 held_input[(FEW_ROWS ? ROWS : 1) * UNIT / 4];
float input_sums[(FEW_ROWS ? ROWS : 1) * RUNS];
vec4 sums[ROWS];

// Of each column in the quad: a unit's bytes, and what goes with each of its runs.
uvec4 unit_bytes[4], high_bits[RUNS * 4];
Run runs[RUNS * 4];

// ---- Units ----

// Where a unit's run starts in the depth. In a block, the runs of a unit are a span apart.
uint first_of_run(uint unit, uint run)
{
    const uint span = FORMAT != 0 ? field_span(LOW) : RUN, per_span = span / RUN;
    return unit / per_span * span * RUNS | run * span | unit % per_span * RUN;
}

// Columns past the last repeat it, and are never stored.
uint block_of(uint column, uint unit)
{
    // The mask changes nothing, but spares each load of 16 bytes its own.
    const uint start = column_start(batch, min(column, shape.columns - 1)) & (ALIGNMENT >= 16 ? ~15u : ~0u);
    return start + unit / (BLOCK_ELEMENTS / UNIT) * BLOCK_BYTES;
}

layout(buffer_reference, buffer_reference_align = 4) readonly restrict buffer ReadWords { uint at[]; };

// Sixteen bytes at an even offset, with the two before them, lie in five words. That takes one address
// and one choice, where load_sixteen() needs three of each.
uvec4 load_after_half(uint at)
{
    ReadWords words = ReadWords(advance(matrices[source].address, at - 2 & ~3u));
    const uvec4 last = uvec4(words.at[1], words.at[2], words.at[3], words.at[4]);
    const uvec4 first = uvec4(words.at[0], last.xyz);
    return (at & 2) != 0 ? first >> 16 | last << 16 : last;
}

uvec4 fetch_unit(uint column, uint unit)
{
    if (FORMAT != 0) {
        const uint at = block_of(column, unit) + field_offset(LOW) + unit % (BLOCK_ELEMENTS / UNIT) * 16;
        const uint alignment = alignment_at(field_offset(LOW));
        return alignment == 2 && field_offset(LOW) > 0 ? load_after_half(at) : load_sixteen(source, at, alignment);
    }
    const uint start = column_start(batch, min(column, shape.columns - 1));
    const uint bytes = bytes_of(WEIGHTS) == 0 ? start / 2 : start * bytes_of(WEIGHTS);
    return load_sixteen(source, bytes + 16 * unit, ALIGNMENT);
}

void fetch_quad(uint column, uint unit)
{
    [[unroll]] for (uint c = 0; c < 4; c++) {
        if (ALONG_DEPTH)
            unit_bytes[c] = fetch_unit(column + c, unit);
    }
    [[unroll]] for (uint i = 0; i < RUNS * 4; i++) {
        const uint k = first_of_run(unit, i / 4), own = column + i % 4;
        if (FORMAT != 0) {
            runs[i] = load_run(source, block_of(own, unit), k % BLOCK_ELEMENTS);
            high_bits[i] = load_sixteen_items(source, block_of(own, unit), HIGH, k % BLOCK_ELEMENTS);
        } else {
            runs[i] = load_parameters(batch, min(k, shape.depth - 1), min(own, shape.columns - 1));
        }
    }
}

// ---- Weights ----

// Where sums are scaled, levels are multiplied as widen_bytes() gives them, and so must be unsigned.
bool has_raw_levels()
{
    return SCALES_SUMS && !HAS_CODEBOOK && !is_float(dtype_of(WEIGHTS));
}

uint weight_bias()
{
    return is_signed_integer(dtype_of(WEIGHTS)) ? 1u << bits_of(dtype_of(WEIGHTS)) - 1 : 0;
}

// Raw levels with no high bits stay where they lie in their bytes, this many bits up.
uint level_shift(uint run)
{
    return FORMAT != 0 && has_raw_levels() && field_bits(HIGH) == 0 ? run * field_bits(LOW) : 0;
}

// Quad q of a run of a column in blocks: raw levels, or numbers less the bias.
vec4 numbers_in_block(uint c, uint run, uint q)
{
    const uint bytes = unit_bytes[c][q], bits = field_bits(LOW);
    if (has_raw_levels() && field_bits(HIGH) == 0 && bits < 8) {
        const uint mask = ((1u << bits) - 1 << level_shift(run)) * 0x00010001;
        return vec4(widen_halves(bytes & mask), widen_halves(bytes >> 8 & mask)).xzyw;
    }
    const uint levels = items_in(LOW, bytes, run * bits) | high_bits[4 * run + c][q] << bits;
    return has_raw_levels() ? widen_bytes(levels) : numbers_of(levels, runs[4 * run + c]);
}

// Quad q of a unit of plain or quantized weights: raw levels, or numbers less the zero point.
vec4 numbers_in(uvec4 bytes, uint q, float zero)
{
    const uint dtype = dtype_of(WEIGHTS), bits = bits_of(dtype), bias = weight_bias();
    if (bits == 4) {
        const uint word = bytes[q / 2] ^ bias * 0x11111111u;
        if (!has_raw_levels())
            return less_zero(word >> q % 2 * 16 & uvec4(0xf, 0xf0, 0xf00, 0xf000),
                             vec4(1 << 23, 1 << 19, 1 << 15, 1 << 11), zero + bias);
        const uvec4 pairs = uvec4(word) >> uvec4(0, 4, 8, 12) & 0x000f000f;
        return vec4(widen_halves(pairs.x)[q % 2], widen_halves(pairs.y)[q % 2],
                    widen_halves(pairs.z)[q % 2], widen_halves(pairs.w)[q % 2]);
    }
    if (!is_float(dtype)) {
        const uint word = bytes[q] ^ bias * 0x01010101u;
        return has_raw_levels() ? widen_bytes(word) : bytes_less_zero(word, zero + bias);
    }
    const uvec4 words = bits == 32 ? bytes : bits == 16 ? (q == 0 ? bytes.xyxy : bytes.zwzw) : uvec4(bytes[q]);
    const vec4 numbers = decode(dtype, elements_in(words, bits));
    return PARAMETERS > 1 ? numbers - zero : numbers;
}

// Four columns of one row of the weights. What lies past their end repeats it, since a load that
// depends on a test is not begun until the one before it has ended.
vec4 load_across(uint k, uint column)
{
    const uint row = batch * shape.depth + (WHOLE_UNITS ? k : min(k, shape.depth - 1));
    const uint last = has_quads(WEIGHTS) ? shape.columns - 1 & ~3u : shape.columns - 1;
    uvec4 offsets;
    [[unroll]] for (uint i = 0; i < 4; i++)
        offsets[i] = row_offset(WEIGHTS, row) + column_offset(WEIGHTS, min(column + i, last));
    const vec4 numbers = decode_quad(WEIGHTS, fetch_at(source, offsets, bvec4(true)));
    return WHOLE_UNITS || k < shape.depth ? numbers : vec4(0);
}

// Quad q of the run that starts at k, for four columns: column c is weights[c].
mat4 weights_of(uint column, uint run, uint k, uint q)
{
    mat4 weights;
    if (!ALONG_DEPTH) {
        [[unroll]] for (uint i = 0; i < 4; i++)
            weights[i] = load_across(k + 4 * q + i, column);
        weights = transpose(weights);
    }
    [[unroll]] for (uint c = 0; c < 4; c++) {
        const Run own = runs[4 * run + c];
        if (FORMAT != 0)
            weights[c] = numbers_in_block(c, run, q);
        else if (ALONG_DEPTH)
            weights[c] = numbers_in(unit_bytes[c], run * RUN / 4 + q, own.zero);
        else if (has_raw_levels())
            weights[c] = (weights[c] + weight_bias()) * WIDENED_ONE;
        else if (PARAMETERS > 1)
            weights[c] -= own.zero;
        if (PACKED && !SCALES_SUMS)
            weights[c] = scale_numbers(weights[c], own);
    }
    return weights;
}

// ---- Products ----

// Quad q of the run that starts at k.
vec4 load_input(uint row, uint k, uint q)
{
    if (INPUT_IN_OCTETS) {
        const uvec4 octet = Quads(matrices[INPUT].address).at[(input_starts[row] + k) / 8 + q / 2];
        return decode_quad(INPUT, q % 2 == 0 ? octet.xyxy : octet.zwzw);
    }
    return load_quad(INPUT, input_starts[row], k + 4 * q, WHOLE_UNITS ? 4 : int(shape.depth - k - 4 * q));
}

void hold_input(uint unit)
{
    [[unroll]] for (uint i = 0; i < ROWS * RUNS; i++) {
        [[unroll]] for (uint q = 0; q < RUN / 4; q++)
            held_input[i * RUN / 4 + q] = load_input(i / RUNS, first_of_run(unit, i % RUNS), q);
        vec4 total = held_input[i * RUN / 4];
        [[unroll]] for (uint q = 1; q < RUN / 4; q++)
            total += held_input[i * RUN / 4 + q];
        input_sums[i] = (total.x + total.y) + (total.z + total.w);
    }
}

float add_run(float total, float sum, float input_sum, Run own, uint shift)
{
    if (has_raw_levels()) {
        const float factor = 1 / (WIDENED_ONE * (1 << shift));
        const bool centred = FORMAT != 0 ? (BIASES & 255) != 0 : PARAMETERS > 1 || weight_bias() != 0;
        sum = centred ? fma(sum, factor, -(own.zero + weight_bias()) * input_sum) : sum * factor;
    }
    total = fma(sum, own.scale, total);
    return MINIMUM == NO_MINIMUM ? total : fma(input_sum, own.offset, total);
}

void multiply_run(uint column, uint unit, uint run)
{
    const uint k = first_of_run(unit, run);
    vec4 run_sums[ROWS];
    [[unroll]] for (uint row = 0; row < ROWS; row++)
        run_sums[row] = SCALES_SUMS ? vec4(0) : sums[row];
    [[unroll]] for (uint q = 0; q < RUN / 4; q++) {
        const mat4 by_depth = transpose(weights_of(column, run, k, q));
        [[unroll]] for (uint row = 0; row < ROWS; row++) {
            const vec4 x = FEW_ROWS ? held_input[(row * RUNS + run) * RUN / 4 + q] : load_input(row, k, q);
            [[unroll]] for (uint i = 0; i < 4; i++)
                run_sums[row] = fma(vec4(x[i]), by_depth[i], run_sums[row]);
        }
    }
    [[unroll]] for (uint row = 0; row < ROWS; row++) {
        [[unroll]] for (uint c = 0; c < 4; c++) {
            sums[row][c] = SCALES_SUMS ? add_run(sums[row][c], run_sums[row][c], input_sums[row * RUNS + run],
                                                 runs[4 * run + c], level_shift(run))
                                       : run_sums[row][c];
        }
    }
}

// The teams' first quads lie side by side, then their second ones, and so on. So at any moment the
// device reads one stretch of the weights, which memory delivers faster than many short ones.
uint quad_column(uint tile, uint team, uint quad)
{
    return 4 * ((quad * shape.tiles + tile) * TEAMS + team);
}

// `slot` is this thread's place in each row of `partials`.
void multiply_unit(uint tile, uint team, uint unit, uint slot)
{
    if (FEW_ROWS)
        hold_input(unit);
    [[dont_unroll]] for (uint quad = 0; quad < QUADS; quad++) {
        const uint column = quad_column(tile, team, quad);
        // The test keeps the loads together. A compiler would put each just before its use, to save
        // registers, and the thread would then wait for memory several times over. A block's one scale
        // arrives with its levels anyway.
        [[dont_flatten]] if ((FORMAT != 0 && GROUPING == UNGROUPED) || column < shape.columns)
            fetch_quad(column, unit);
        [[unroll]] for (uint row = 0; row < (QUADS > 1 ? ROWS : 0); row++)
            sums[row] = partials[(row * QUADS + quad) * THREADS + slot];
        [[unroll]] for (uint run = 0; run < RUNS; run++)
            multiply_run(column, unit, run);
        [[unroll]] for (uint row = 0; row < (QUADS > 1 ? ROWS : 0); row++)
            partials[(row * QUADS + quad) * THREADS + slot] = sums[row];
    }
}

void multiply_tile(uint weights, uint tile, uint team, uint lane)
{
    const uint slot = team * LANES + lane;
    source = weights;
    [[unroll]] for (uint row = 0; row < ROWS; row++)
        sums[row] = vec4(0);
    [[unroll]] for (uint s = 0; s < (QUADS > 1 ? SUMS : 0); s++)
        partials[s * THREADS + slot] = vec4(0);
    [[dont_unroll]] for (uint unit = lane; unit < shape.units; unit += LANES)
        multiply_unit(tile, team, unit, slot);
}

// ---- Results ----

vec4 add_partials(uint first, uint count, uint apart)
{
    vec4 total = partials[first];
    [[unroll]] for (uint i = 1; i < count; i++)
        total += partials[first + i * apart];
    return total;
}

// Where this thread's result lies, in the round that starts with the sum `first`.
Result own_result(uint tile, uint first)
{
    const uint thread = gl_LocalInvocationID.x, s = first + thread / TEAMS, row = s / QUADS;
    const uint column = quad_column(tile, thread % TEAMS, s % QUADS);
    const bool exists = thread < ROUND * TEAMS && row < shape.rows;
    return Result(vec4(0), batch * shape.rows + row, column, exists ? int(shape.columns - column) : 0);
}

// The thread that stores a result of the earlier product is the one that reads it.
void finish_earlier()
{
    if (STEP_COUNT <= 1 && STEP_1 != 0) run_step_on(1, 1, STEP_1);
    if (STEP_COUNT <= 2 && STEP_2 != 0) run_step_on(1, 2, STEP_2);
    if (STEP_COUNT <= 3 && STEP_3 != 0) run_step_on(1, 3, STEP_3);
    if (STEP_COUNT <= 4 && STEP_4 != 0) run_step_on(1, 4, STEP_4);
    if (STEP_COUNT <= 5 && STEP_5 != 0) run_step_on(1, 5, STEP_5);
    if (STEP_COUNT <= 6 && STEP_6 != 0) run_step_on(1, 6, STEP_6);
    if (STEP_COUNT <= 7 && STEP_7 != 0) run_step_on(1, 7, STEP_7);
    const Result own = results[0];
    store_quad(EARLIER_RESULT, row_offset(EARLIER_RESULT, own.row), own.column, own.count, own.value);
}

// A team's sums are added in two steps, first within segments. Each round takes the first sums and
// moves the others up, so that they keep constant indices.
void finish_tile(uint tile, uint slot, bool earlier)
{
    const uint thread = gl_LocalInvocationID.x, segments = LANES < 32 ? LANES / 4 : 8;
    [[dont_unroll]] for (uint first = 0; first < SUMS; first += ROUND) {
        if (first > 0)
            barrier();
        [[unroll]] for (uint s = 0; s < (QUADS > 1 ? 0 : ROUND); s++)
            partials[s * THREADS + slot] = sums[s];
        barrier();
        const uint segment = thread / segments * LANES + thread % segments;
        if (thread < ROUND * TEAMS * segments)
            partials[segment] = add_partials(segment, LANES / segments, segments);
        barrier();
        if (thread < ROUND * TEAMS) {
            results[0] = own_result(tile, first);
            results[0].value = add_partials(thread * LANES, segments, 1);
            if (earlier)
                finish_earlier();
            else
                finish_results();
        }
        [[unroll]] for (uint s = ROUND; s < ROWS; s++)
            sums[s - ROUND] = sums[s];
    }
}

void main()
{
    load_codebook();
    batch = divide(group_index(), shape.by_tiles);
    if (batch >= shape.batches)
        return;
    const uint thread = gl_LocalInvocationID.x;
    const uint team = ALONG_DEPTH ? thread / LANES : thread % TEAMS;
    const uint lane = ALONG_DEPTH ? thread % LANES : thread / TEAMS, slot = team * LANES + lane;
    const uint tile = group_index() - batch * shape.tiles;

    // Rows past the last repeat it, and are never stored.
    [[unroll]] for (uint row = 0; row < ROWS; row++)
        input_starts[row] = row_offset(INPUT, batch * shape.rows + min(row, shape.rows - 1));
    if (EARLIER_RESULT != 0) {
        multiply_tile(EARLIER_WEIGHTS, tile, team, lane);
        finish_tile(tile, slot, true);
        barrier();
    }
    if (FETCHES_EARLY) {
        const Result own = own_result(tile, 0);
        fetch_early(0, own.row, own.column, own.count);
    }
    multiply_tile(WEIGHTS, tile, team, lane);
    finish_tile(tile, slot, false);
}
