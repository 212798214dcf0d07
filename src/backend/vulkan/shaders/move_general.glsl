// Any move: each thread finds the coordinates of RUNS runs of WIDTH elements along the last axis,
// and loads, converts and stores them. Unspecialised, a few pipelines interpret all small jobs.
#include "program.glsl"

#include "axis_map.glsl"
#include "index.glsl"

layout(local_size_x_id = 9) in;
layout(constant_id = 10) const uint WIDTH = 1;
layout(constant_id = 11) const uint RUNS = 1;
layout(constant_id = 12) const uint INDEX_USE = 0;
layout(constant_id = 13) const uint SCATTER_STEP = 0;
// These are set only where SPECIALISED.
layout(constant_id = 14) const uint RANK = 1;
layout(constant_id = 15) const uint MAP_MODES_LOW = 0;
layout(constant_id = 16) const uint MAP_MODES_HIGH = 0;
layout(constant_id = 17) const uint INDEXING = 0;
layout(constant_id = 18) const uint ACCESS = 0; // Two bits for each operand.

const uint VALUES = WIDTH * RUNS;
const uint ACCESS_STRIDED = 0, ACCESS_SAME = 1, ACCESS_PACKED = 2, ACCESS_REVERSED = 3;
const uint UNINDEXED = 0, GATHER = 1, SCATTER = 2, SCATTER_ATOMIC = 3, SCATTER_IN_ORDER = 4;

// The last axis comes first.
struct Axis {
    AxisMap map;
    uvec2 per_extent;
    uint extent;
    uint strides[MAX_OPERANDS];
};

struct Parameters {
    Program program;
    uvec2 map_modes;
    uint rank, indexing;
    uint run_count;
    uint index_spacing;
    uint first_turn, end_turn; // SCATTER_IN_ORDER only.
    uvec2 fault;
    uvec2 index_extents[MAX_RANK], index_strides[MAX_RANK];
    Axis axes[MAX_RANK];
};

layout(binding = 0, std430) uniform Block { Parameters parameters[1]; };
#define p parameters[opaque_zero()]

#include "run_steps.glsl"

uint offsets[RUNS][MAX_OPERANDS];
uint source_offsets[VALUES], borders[VALUES];

uint indexing(uint first, uint bits)
{
    return field(SPECIALISED ? INDEXING : p.indexing, first, bits);
}

uint index_operand() { return indexing(0, 3); }
uint index_dtype() { return indexing(3, 5); }
uint index_count() { return indexing(8, 4); }
uint index_mode() { return indexing(12, 2); }

uint borders_of(uint i)
{
    return borders[i];
}

void locate(uint r, uint run)
{
    const uint rank = SPECIALISED ? RANK : p.rank, source = source_operand();
    const uvec2 modes = SPECIALISED ? uvec2(MAP_MODES_LOW, MAP_MODES_HIGH) : p.map_modes;
    [[unroll]] for (uint operand = 0; operand < MAX_OPERANDS; operand++)
        offsets[r][operand] = p.program.origins[operand];

    uint rest = run, column = 0, row_offset = p.program.origins[source], row_borders = 0;
    bool on_border;
    [[unroll]] for (uint axis = 0; axis < rank; axis++) {
        const uint outer = axis + 1 < rank ? divide(rest, p.axes[axis].per_extent) : 0;
        const uint i = (rest - outer * p.axes[axis].extent) * (axis == 0 ? WIDTH : 1);
        rest = outer;
        [[unroll]] for (uint operand = 0; operand < MAX_OPERANDS; operand++)
            offsets[r][operand] += i * p.axes[axis].strides[operand];
        if (axis == 0) {
            column = i;
        } else {
            const uint at = apply_map(p.axes[axis].map, map_mode(modes, axis), i, on_border);
            row_offset += at * p.axes[axis].strides[source];
            row_borders |= uint(on_border) << axis;
        }
    }
    [[unroll]] for (uint v = 0; v < WIDTH; v++) {
        const uint at = apply_map(p.axes[0].map, map_mode(modes, 0), column + v, on_border);
        source_offsets[r * WIDTH + v] = row_offset + at * p.axes[0].strides[source];
        borders[r * WIDTH + v] = row_borders | uint(on_border);
    }
}

// Loads run r into `loaded`. A source's elements each have their own offset, for its maps.
void load_run(uint r, uint operand, uint bits, uvec2 base, uint offset, bool is_source)
{
    const uint access = field(ACCESS, 2 * operand, 2);
    const uint first = offset + (is_source ? source_offsets[r * WIDTH] : 0);
    const uvec4 packed = access == ACCESS_STRIDED ? uvec4(0)
                         : access == ACCESS_SAME  ? load_bits(base, first, bits)
                                                  : load_bits(base, first / WIDTH, bits * WIDTH);
    [[unroll]] for (uint v = 0; v < WIDTH; v++) {
        const uint i = r * WIDTH + v;
        const uint at = offset + (is_source ? source_offsets[i] : v * p.axes[0].strides[operand]);
        loaded[i] = access == ACCESS_STRIDED  ? load_bits(base, at, bits).xy
                    : access == ACCESS_SAME   ? packed.xy
                    : access == ACCESS_PACKED ? element_of(packed, v, bits)
                                              : element_of(packed, WIDTH - 1 - v, bits);
    }
}

void load_operand(uint operand, uint bits)
{
    [[unroll]] for (uint r = 0; r < RUNS; r++)
        load_run(r, operand, bits, p.program.bases[operand], offsets[r][operand], false);
}

// How many elements run r's indices move it, with a sign.
uvec2 displacement_of(uint r, inout bool valid)
{
    const uint operand = index_operand(), dtype = index_dtype();
    uvec2 sum = WIDE_ZERO;
    [[unroll]] for (uint k = 0; k < index_count(); k++) {
        const uint at = offsets[r][operand] + k * p.index_spacing;
        const uvec2 stored = load_bits(p.program.bases[operand], at, bits_of(dtype)).xy;
        const uvec2 index =
            resolve_index(stored, dtype, p.index_extents[k], index_mode(), p.fault, k, valid);
        sum = wide_add(sum, wide_multiply(index, p.index_strides[k]));
    }
    return sum;
}

// A displacement may pass 32 bits, so it moves the base. Only an odd nibble is left over.
uvec2 displace(uvec2 base, uvec2 displacement, uint bits, out uint left_over)
{
    left_over = bits == 4 ? displacement.x & 1 : 0;
    const uvec2 halved = wide_right(displacement, 1) | displacement & uvec2(0, SIGN_BIT);
    return wide_add(base, bits == 4 ? halved : wide_left(displacement, findLSB(bits / 8)));
}

void scatter(uvec2 displacement, uint offset, uvec2 update)
{
    const uint dtype = destination_dtype(), bits = bits_of(dtype);
    uint left_over;
    const uvec2 base = displace(p.program.bases[0], displacement, bits, left_over);
    const uint at = offset + left_over;
    const bool atomic = INDEX_USE == SCATTER_ATOMIC || bits == 4;

    // Without contention, one turn: the exchange is only tried where others may store too.
    int shift = 0;
    Words word = word_around(base, at, min(bits, 32), shift);
    uint seen = atomic ? word.at[0] : 0, expected;
    do {
        uvec2 joined = update;
#ifndef PLAIN
        if (SCATTER_STEP != 0) {
            const uvec2 old = atomic ? uvec2(bitfieldExtract(seen, shift, int(bits)), 0)
                                     : load_bits(base, at, bits).xy;
            const Result result = arithmetic_step(SCATTER_STEP, dtype, old, update, WIDE_ZERO);
            joined = cast_element(result.bits, result.dtype, dtype, false);
        }
#endif
        expected = seen;
        if (atomic)
            seen = atomicCompSwap(word.at[0], seen, bitfieldInsert(seen, joined.x, shift, int(bits)));
        else
            store_bits(base, at, bits, uvec4(joined, 0, 0));
    } while (seen != expected);
}

void store_run(uint r)
{
    const uint bits = bits_of(destination_dtype());
    const bool packs = field(ACCESS, 0, 2) == ACCESS_PACKED;
    uvec4 packed = uvec4(0);
    [[unroll]] for (uint v = 0; v < WIDTH; v++) {
        const uvec2 element = value[r * WIDTH + v];
        if (packs)
            put_element(packed, v, bits, element);
        else
            store_bits(p.program.bases[0], offsets[r][0] + v * p.axes[0].strides[0], bits,
                       uvec4(element, 0, 0));
    }
    if (packs)
        store_bits(p.program.bases[0], offsets[r][0] / WIDTH, bits * WIDTH, packed);
}

// The runs from `first`, a workgroup's width apart, up to `end`. All are loaded before any is
// stored, to have them in flight together.
void move_runs(uint first, uint end)
{
    const uint source = source_operand(), bits = bits_of(source_dtype());
    const bool gathers = INDEX_USE <= GATHER;
    uvec2 displacements[RUNS];
    bool valid[RUNS];
    [[unroll]] for (uint r = 0; r < RUNS; r++) {
        locate(r, min(first + r * gl_WorkGroupSize.x, end - 1));
        valid[r] = true;
        displacements[r] = INDEX_USE == UNINDEXED ? WIDE_ZERO : displacement_of(r, valid[r]);
    }
    [[unroll]] for (uint r = 0; r < RUNS; r++) {
        uint left_over;
        const uvec2 base = displace(p.program.bases[source], gathers ? displacements[r] : WIDE_ZERO,
                                    bits, left_over);
        if (source != 0)
            load_run(r, source, bits, base, left_over, true);
        [[unroll]] for (uint v = 0; v < WIDTH; v++)
            value[r * WIDTH + v] = source != 0 && valid[r] ? loaded[r * WIDTH + v] : WIDE_ZERO;
    }
    run_steps();
    [[unroll]] for (uint r = 0; r < RUNS; r++) {
        const bool in_range = first + r * gl_WorkGroupSize.x < end;
        if (in_range && gathers)
            store_run(r);
        else if (in_range && valid[r])
            scatter(displacements[r], offsets[r][0], value[r]);
    }
}

// In order, a thread applies all the updates that can land on the same elements, turn by turn.
void main()
{
    const uint run = group_index() * gl_WorkGroupSize.x * RUNS + gl_LocalInvocationIndex;
    const bool in_order = INDEX_USE == SCATTER_IN_ORDER;
    if (run >= p.run_count)
        return;
    uint turn = in_order ? p.first_turn : 0;
    do {
        move_runs(turn * p.run_count + run, (turn + 1) * p.run_count);
    } while (in_order && ++turn < p.end_turn);
}
