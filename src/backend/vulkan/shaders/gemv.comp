// A product of up to 16 rows, whose time is that of reading the weights. They go straight from memory
// to registers, and are used there for every row.
//
// A team of LANES threads computes a few columns. The depth is cut into units, of as many weights as
// 16 bytes hold, and the lanes take the units in turn and then add up their sums. That order is the
// same however the weights lie.
#version 460
#include "common.glsl"

// All are powers of two.
layout(local_size_x_id = 18) in;
layout(constant_id = 19) const uint ROWS = 1;
layout(constant_id = 20) const uint COLUMN_QUADS = 1; // Of one team.
layout(constant_id = 21) const uint LANES = 4;
layout(constant_id = 22) const uint TEAMS = 1;
layout(constant_id = 23) const uint UNIT = 4;
// A column's units are whole and lie together, so neighbouring threads are neighbouring lanes.
// Otherwise they take neighbouring columns, in neighbouring teams.
layout(constant_id = 24) const bool ALONG_DEPTH = false;
layout(constant_id = 25) const bool INPUT_IN_OCTETS = false; // Of 16-bit elements, aligned.

const uint THREADS = LANES * TEAMS, COLUMNS = 4 * COLUMN_QUADS, SUMS = ROWS * COLUMN_QUADS;
const uint RUN = UNIT < 16 ? UNIT : 16, RUNS = UNIT / RUN;
const uint RESULTS = 1;

struct Shape {
    uint rows, columns, depth, batches;
    uint units, tiles;
    uvec2 by_tiles;
};

#include "epilogue.glsl"
#include "packed.glsl"

// With few rows it costs less to scale each run's sum than each of its weights.
const bool SCALES_SUMS = PACKED && ROWS <= 2;

uint batch, first_column;
uint input_starts[ROWS];
uint column_starts[COLUMNS]; // In bytes.
vec4 sums[SUMS];

// What is held of each column for the unit, and for the run, that is being multiplied.
uvec4 unit_bytes[COLUMNS], run_levels[COLUMNS];
Run runs[COLUMNS];

uint units_per_block() { return BLOCK_ELEMENTS / UNIT; }

uint block_of(uint c, uint unit)
{
    return column_starts[c] + unit / units_per_block() * BLOCK_BYTES;
}

// Where a unit's run starts in the depth. In a block, the runs of a unit are a span apart.
uint first_of_run(uint unit, uint run)
{
    const uint span = FORMAT != 0 ? field_span(LOW) : RUN, per_span = span / RUN;
    return unit / per_span * span * RUNS | run * span | unit % per_span * RUN;
}

void fetch_unit(uint unit)
{
    [[unroll]] for (uint c = 0; c < COLUMNS; c++) {
        if (FORMAT != 0) {
            const uint at = block_of(c, unit) + field_offset(LOW) + unit % units_per_block() * 16;
            unit_bytes[c] = load_sixteen(WEIGHTS, at, alignment_at(field_offset(LOW)));
        } else {
            unit_bytes[c] = load_sixteen(WEIGHTS, column_starts[c] + 16 * unit, ALIGNMENT);
        }
    }
}

void open_run(uint unit, uint run, uint k)
{
    [[unroll]] for (uint c = 0; c < COLUMNS; c++) {
        if (FORMAT != 0) {
            const uint block = block_of(c, unit), i = k % BLOCK_ELEMENTS;
            runs[c] = load_run(WEIGHTS, block, i);
            run_levels[c] = sixteen_items_in(LOW, unit_bytes[c], run * field_bits(LOW)) |
                            load_sixteen_items(WEIGHTS, block, HIGH, i) << field_bits(LOW);
        } else {
            runs[c] = load_parameters(batch, min(k, shape.depth - 1), min(first_column + c, shape.columns - 1));
        }
    }
}

// Quad q of a unit of plain or quantized weights, less the zero point.
vec4 numbers_in(uvec4 bytes, uint q, float zero)
{
    const uint dtype = dtype_of(WEIGHTS), bits = bits_of(dtype);
    const bool signed = is_signed_integer(dtype);
    if (bits == 4) {
        const uint nibbles = (bytes[q / 2] ^ (signed ? 0x88888888u : 0)) >> q % 2 * 16;
        return less_zero(nibbles & uvec4(0xf, 0xf0, 0xf00, 0xf000),
                         vec4(1 << 23, 1 << 19, 1 << 15, 1 << 11), signed ? zero + 8 : zero);
    }
    if (!is_float(dtype))
        return bytes_less_zero(bytes[q] ^ (signed ? 0x80808080u : 0), signed ? zero + 128 : zero);
    const uvec4 words = bits == 32 ? bytes : bits == 16 ? (q == 0 ? bytes.xyxy : bytes.zwzw) : uvec4(bytes[q]);
    const vec4 numbers = decode(dtype, elements_in(words, bits));
    return PARAMETERS > 1 ? numbers - zero : numbers;
}

// Quad q of the run, for four columns: column c is weights[c].
mat4 weights_of(uint quad, uint run, uint q, uint k)
{
    mat4 weights;
    [[unroll]] for (uint i = 0; i < 4 && !ALONG_DEPTH; i++) {
        const uint column = first_column + 4 * quad, start = row_offset(WEIGHTS, batch * shape.depth + k + i);
        weights[i] = load_quad(WEIGHTS, start, column, k + i < shape.depth ? int(shape.columns - column) : 0);
    }
    if (!ALONG_DEPTH)
        weights = transpose(weights);
    [[unroll]] for (uint i = 0; i < 4; i++) {
        const uint c = 4 * quad + i;
        if (FORMAT != 0)
            weights[i] = numbers_of(run_levels[c][q], runs[c]);
        else if (ALONG_DEPTH)
            weights[i] = numbers_in(unit_bytes[c], run * RUN / 4 + q, runs[c].zero);
        else if (PARAMETERS > 1)
            weights[i] -= runs[c].zero;
        if (PACKED && !SCALES_SUMS)
            weights[i] = scale_numbers(weights[i], runs[c]);
    }
    return weights;
}

// Quad q of the run that starts at k.
vec4 load_input(uint row, uint k, uint q)
{
    if (INPUT_IN_OCTETS) {
        const uvec4 octet = Quads(matrices[INPUT].address).at[(input_starts[row] + k) / 8 + q / 2];
        return decode_quad(INPUT, q % 2 == 0 ? octet.xyxy : octet.zwzw);
    }
    return load_quad(INPUT, input_starts[row], k + 4 * q, ALONG_DEPTH ? 4 : int(shape.depth - k - 4 * q));
}

vec4 add_products(vec4 total, vec4 x, mat4 weights)
{
    const mat4 by_depth = transpose(weights);
    [[unroll]] for (uint i = 0; i < 4; i++)
        total = fma(vec4(x[i]), by_depth[i], total);
    return total;
}

void multiply_run(uint run, uint k)
{
    vec4 run_sums[SUMS];
    float input_sums[ROWS];
    [[unroll]] for (uint s = 0; s < SUMS; s++) {
        run_sums[s] = SCALES_SUMS ? vec4(0) : sums[s];
        input_sums[s / COLUMN_QUADS] = 0;
    }
    [[unroll]] for (uint q = 0; q < RUN / 4; q++) {
        mat4 weights[COLUMN_QUADS];
        [[unroll]] for (uint quad = 0; quad < COLUMN_QUADS; quad++)
            weights[quad] = weights_of(quad, run, q, k + 4 * q);
        [[unroll]] for (uint row = 0; row < ROWS; row++) {
            const vec4 x = load_input(row, k, q);
            input_sums[row] += (x.x + x.y) + (x.z + x.w);
            [[unroll]] for (uint quad = 0; quad < COLUMN_QUADS; quad++) {
                const uint s = row * COLUMN_QUADS + quad;
                run_sums[s] = add_products(run_sums[s], x, weights[quad]);
            }
        }
    }
    [[unroll]] for (uint s = 0; s < SUMS; s++) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            const Run own = runs[s % COLUMN_QUADS * 4 + i];
            sums[s][i] = SCALES_SUMS ? fma(run_sums[s][i], own.scale, sums[s][i]) : run_sums[s][i];
            if (SCALES_SUMS && MINIMUM != NO_MINIMUM)
                sums[s][i] = fma(input_sums[s / COLUMN_QUADS], own.offset, sums[s][i]);
        }
    }
}

// The lanes' sums are added in two steps, first within segments, for a few sums at a time.
const uint ROUND = SUMS < 4 ? SUMS : 4, SEGMENTS = LANES < 32 ? LANES / 4 : 8;
shared vec4 partials[ROUND * THREADS];

vec4 add_partials(uint first, uint count, uint apart)
{
    vec4 total = partials[first];
    [[unroll]] for (uint i = 1; i < count; i++)
        total += partials[first + i * apart];
    return total;
}

// Each round takes the first sums and moves the others up, so that they keep constant indices.
void finish_tile(uint tile_column, uint team, uint lane)
{
    const uint thread = gl_LocalInvocationID.x;
    [[dont_unroll]] for (uint first = 0; first < SUMS; first += ROUND) {
        if (first > 0)
            barrier();
        [[unroll]] for (uint s = 0; s < ROUND; s++)
            partials[s * THREADS + team * LANES + lane] = sums[s];
        barrier();
        const uint segment = thread / SEGMENTS * LANES + thread % SEGMENTS;
        if (thread < ROUND * TEAMS * SEGMENTS)
            partials[segment] = add_partials(segment, LANES / SEGMENTS, SEGMENTS);
        barrier();
        if (thread < ROUND * TEAMS) {
            const uint s = first + thread / TEAMS, row = s / COLUMN_QUADS;
            const uint column = tile_column + thread % TEAMS * COLUMNS + s % COLUMN_QUADS * 4;
            results[0] = Result(add_partials(thread * LANES, SEGMENTS, 1), batch * shape.rows + row, column,
                                row < shape.rows ? int(shape.columns - column) : 0);
            finish_results();
        }
        [[unroll]] for (uint s = ROUND; s < SUMS; s++)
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
    const uint lane = ALONG_DEPTH ? thread % LANES : thread / TEAMS;
    const uint tile_column = (group_index() - batch * shape.tiles) * TEAMS * COLUMNS;
    first_column = tile_column + team * COLUMNS;

    // Rows and columns past the last repeat it, and are never stored.
    [[unroll]] for (uint row = 0; row < ROWS; row++)
        input_starts[row] = row_offset(INPUT, batch * shape.rows + min(row, shape.rows - 1));
    [[unroll]] for (uint c = 0; c < COLUMNS; c++) {
        const uint start = column_start(batch, min(first_column + c, shape.columns - 1));
        column_starts[c] = bytes_of(WEIGHTS) == 0 ? start / 2 : start * bytes_of(WEIGHTS);
    }
    [[unroll]] for (uint s = 0; s < SUMS; s++)
        sums[s] = vec4(0);

    [[dont_unroll]] for (uint unit = lane; unit < shape.units; unit += LANES) {
        if (ALONG_DEPTH)
            fetch_unit(unit);
        [[unroll]] for (uint run = 0; run < RUNS; run++) {
            const uint k = first_of_run(unit, run);
            open_run(unit, run, k);
            multiply_run(run, k);
        }
    }
    finish_tile(tile_column, team, lane);
}
