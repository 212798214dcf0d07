// Any move: each thread finds the coordinates of RUNS runs of WIDTH elements along the last axis,
// and loads, converts and stores them. Unspecialised, a few pipelines interpret all small jobs.
#include "program.glsl"

#include "axis_map.glsl"
#include "group_order.glsl"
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
// Runs are aligned pieces of a contiguous destination, and may end in the next row.
layout(constant_id = 19) const bool STRADDLES = false;
// A thread's runs differ only on the axis after RANK, and so share the work of being located.
layout(constant_id = 20) const bool BY_PLANES = false;
// The job is so small that its time is that of waiting.
layout(constant_id = 21) const bool BRIEF = false;

const uint VALUES = WIDTH * RUNS;
const uint ACCESS_STRIDED = 0, ACCESS_SAME = 1, ACCESS_PACKED = 2, ACCESS_REVERSED = 3;
const uint UNINDEXED = 0, GATHER = 1, SCATTER = 2, SCATTER_WORDS = 3, SCATTER_WITHIN_WORDS = 4,
           SCATTER_IN_ORDER = 5, SCATTER_HALVES = 6;

// The last axis comes first.
struct Axis {
    AxisMap map;
    uvec2 per_extent;
    uint extent;
    uint strides[MAX_OPERANDS];
};

struct Parameters {
    Program program;
    GroupOrder order;
    uvec2 map_modes;
    uint rank, indexing;
    uint run_count;
    uint index_spacing;
    uint last_start;           // STRADDLES only: of a run that ends with the destination.
    uint identity;             // SCATTER_WORDS only: the value that joins to no effect.
    uint first_turn, end_turn; // Of SCATTER_IN_ORDER, or of the two of SCATTER_HALVES.
    uvec2 fault;
    uvec2 index_extents[MAX_RANK], index_strides[MAX_RANK];
    Axis axes[MAX_RANK];
};

layout(binding = 0, std430) uniform Block { Parameters parameters[1]; };
#define p parameters[opaque_zero()]

// A thread waits for each cache line of the parameters in turn. So every 32 threads first ask for
// another line, and those waits overlap. This gives 0, which no compiler can know.
layout(binding = 0, std430) uniform Lines { uint parameter_words[256]; };

uint request_parameters()
{
    return BRIEF ? parameter_words[gl_LocalInvocationIndex & 0xe0] & gl_WorkGroupID.z : 0;
}

#include "run_steps.glsl"

struct Row {
    uint offsets[MAX_OPERANDS];
    uint borders;
};

// A run starts at `column` of its head row. Where it STRADDLES, it goes on in its tail row.
struct Run {
    Row head, tail;
    uint column;
};

Run runs[RUNS];

uint indexing(uint first, uint bits)
{
    return field(SPECIALISED ? INDEXING : p.indexing, first, bits);
}

uint index_operand() { return indexing(0, 3); }
uint index_dtype() { return indexing(3, 5); }
uint index_count() { return indexing(8, 4); }
uint index_mode() { return indexing(12, 2); }

uint mode_of(uint axis)
{
    return map_mode(SPECIALISED ? uvec2(MAP_MODES_LOW, MAP_MODES_HIGH) : p.map_modes, axis);
}

Row locate_row(uint rest)
{
    const uint rank = SPECIALISED ? RANK : p.rank;
    Row row = Row(p.program.origins, 0);
    [[unroll]] for (uint axis = 1; axis < rank; axis++) {
        const uint outer = axis + 1 < rank ? divide(rest, p.axes[axis].per_extent) : 0;
        const uint i = rest - outer * p.axes[axis].extent;
        rest = outer;
        bool on_border;
        const uint mapped = apply_map(p.axes[axis].map, mode_of(axis), i, on_border);
        row.borders |= uint(on_border) << axis;
        [[unroll]] for (uint operand = 0; operand < MAX_OPERANDS; operand++) {
            const bool is_source = operand != 0 && operand == source_operand();
            row.offsets[operand] += (is_source ? mapped : i) * p.axes[axis].strides[operand];
        }
    }
    return row;
}

// The element that a run would start at, were it not moved to stay inside the destination.
int start_of(uint run)
{
    return int(run * WIDTH - (STRADDLES ? p.program.origins[0] % WIDTH : 0));
}

Run locate(uint run)
{
    const uint start = STRADDLES ? clamp(start_of(run), 0, int(p.last_start)) : start_of(run);
    const uint row = SPECIALISED && RANK == 1 ? 0 : divide(start, p.axes[0].per_extent);
    const uint column = start - row * p.axes[0].extent;
    return Run(locate_row(row), locate_row(row + uint(STRADDLES && column + WIDTH > p.axes[0].extent)),
               column);
}

Run in_plane(Run run, uint plane)
{
    [[unroll]] for (uint operand = 0; operand < MAX_OPERANDS; operand++) {
        run.head.offsets[operand] += plane * p.axes[RANK].strides[operand];
        run.tail.offsets[operand] += plane * p.axes[RANK].strides[operand];
    }
    return run;
}

bool is_in_tail(uint r, uint v)
{
    return STRADDLES && v > 0 && runs[r].column + v >= p.axes[0].extent;
}

uint column_of(uint r, uint v)
{
    const uint column = runs[r].column + v;
    return STRADDLES && v > 0 ? min(column, column - p.axes[0].extent) : column;
}

// Of element v of run r.
uint offset_of(uint r, uint v, uint operand)
{
    bool on_border;
    const uint mode = operand != 0 && operand == source_operand() ? mode_of(0) : MAP_NONE;
    const uint column = apply_map(p.axes[0].map, mode, column_of(r, v), on_border);
    return (is_in_tail(r, v) ? runs[r].tail.offsets[operand] : runs[r].head.offsets[operand]) +
           column * p.axes[0].strides[operand];
}

uint borders_of(uint i)
{
    const uint r = i / WIDTH, v = i % WIDTH;
    bool on_border;
    apply_map(p.axes[0].map, mode_of(0), column_of(r, v), on_border);
    return (is_in_tail(r, v) ? runs[r].tail.borders : runs[r].head.borders) | uint(on_border);
}

// Loads run r into `loaded`, from `extra` elements past `base`.
void load_run(uint r, uint operand, uint bits, uvec2 base, uint extra)
{
    const uint access = field(ACCESS, 2 * operand, 2);
    uvec4 head, tail;
    if (access == ACCESS_SAME) {
        head = load_bits(base, extra + runs[r].head.offsets[operand], bits);
        tail = load_bits(base, extra + runs[r].tail.offsets[operand], bits);
    } else if (access != ACCESS_STRIDED) {
        head = load_bits(base, (extra + offset_of(r, 0, operand)) / WIDTH, bits * WIDTH);
    }
    [[unroll]] for (uint v = 0; v < WIDTH; v++) {
        const uint i = r * WIDTH + v;
        if (access == ACCESS_STRIDED)
            loaded[i] = load_bits(base, extra + offset_of(r, v, operand), bits).xy;
        else if (access == ACCESS_SAME)
            loaded[i] = is_in_tail(r, v) ? tail.xy : head.xy;
        else
            loaded[i] = element_of(head, access == ACCESS_PACKED ? v : WIDTH - 1 - v, bits);
    }
}

void load_operand(uint operand, uint bits)
{
    [[unroll]] for (uint r = 0; r < RUNS; r++)
        load_run(r, operand, bits, p.program.bases[operand], 0);
}

uvec2 load_index(uint r, uint k)
{
    const uint at = offset_of(r, 0, index_operand()) + k * p.index_spacing;
    return load_bits(p.program.bases[index_operand()], at, bits_of(index_dtype())).xy;
}

// How many elements run r's indices move it, with a sign. The first is loaded already.
uvec2 displacement_of(uint r, uvec2 first_index, inout bool valid)
{
    const uint dtype = index_dtype();
    uvec2 sum = WIDE_ZERO;
    [[unroll]] for (uint k = 0; k < index_count(); k++) {
        const uvec2 stored = k == 0 ? first_index : load_index(r, k);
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

uvec2 join(uvec2 old, uvec2 update)
{
#ifndef PLAIN
    if (SCATTER_STEP != 0) {
        const uint dtype = destination_dtype();
        const Result result = arithmetic_step(SCATTER_STEP, dtype, old, dtype, update, WIDE_ZERO);
        return cast_element(result.bits, result.dtype, dtype, false);
    }
#endif
    return update;
}

// Takes the element out, leaving the identity, and puts it back joined. Whatever another thread put
// there meanwhile is the next update. Unlike a compare-and-swap, no turn is wasted, however many
// threads meet.
void join_word(Words word, uint update)
{
    do {
        const uint old = atomicExchange(word.at[0], p.identity);
        update = atomicExchange(word.at[0], join(uvec2(old, 0), uvec2(update, 0)).x);
    } while (update != p.identity);
}

void join_within_word(Words word, int shift, int bits, uvec2 update)
{
    uint seen = word.at[0], expected;
    do {
        expected = seen;
        const uint joined = join(uvec2(bitfieldExtract(seen, shift, bits), 0), update).x;
        seen = atomicCompSwap(word.at[0], expected, bitfieldInsert(seen, joined, shift, bits));
    } while (seen != expected);
}

layout(buffer_reference, buffer_reference_align = 4) buffer SignedWords { int at[]; };

// Whether the update's high half displaced the element's.
bool wins_high_half(Words halves, uint high)
{
    if (destination_dtype() == INT64) {
        SignedWords signed = SignedWords(halves);
        return SCATTER_STEP == STEP_MIN ? atomicMin(signed.at[1], int(high)) > int(high)
                                        : atomicMax(signed.at[1], int(high)) < int(high);
    }
    return SCATTER_STEP == STEP_MIN ? atomicMin(halves.at[1], high) > high
                                    : atomicMax(halves.at[1], high) < high;
}

// The first turn settles the high half. In the second, only updates that have that high half compete
// for the low one, so the element is some update's, whole.
void scatter_halves(Words halves, uvec2 update)
{
    if (SCATTER_STEP == STEP_ADD) {
        const bool carries = atomicAdd(halves.at[0], update.x) > ~update.x;
        atomicAdd(halves.at[1], update.y + uint(carries));
    } else if (p.first_turn == 0) {
        if (SCATTER_STEP == 0)
            halves.at[1] = update.y;
        else if (wins_high_half(halves, update.y))
            halves.at[0] = SCATTER_STEP == STEP_MIN ? ~0u : 0;
    } else if (halves.at[1] == update.y) {
        if (SCATTER_STEP == 0)
            halves.at[0] = update.x;
        else if (SCATTER_STEP == STEP_MIN)
            atomicMin(halves.at[0], update.x);
        else
            atomicMax(halves.at[0], update.x);
    }
}

void scatter(uvec2 displacement, uint offset, uvec2 update)
{
    const uint bits = bits_of(destination_dtype());
    uint left_over;
    const uvec2 base = displace(p.program.bases[0], displacement, bits, left_over);
    const uint at = offset + left_over;
    int shift;
    Words word = word_around(base, at, min(bits, 32), shift);
    if (INDEX_USE == SCATTER_HALVES)
        scatter_halves(Words(advance(base, at * 8)), update);
    else if (INDEX_USE == SCATTER_WORDS)
        join_word(word, update.x);
    else if (INDEX_USE == SCATTER_WITHIN_WORDS || (INDEX_USE == SCATTER && bits == 4))
        join_within_word(word, shift, int(bits), update);
    else
        store_bits(base, at, bits, uvec4(join(load_bits(base, at, bits).xy, update), 0, 0));
}

void store_run(uint r, uint run)
{
    const uint bits = bits_of(destination_dtype());
    const bool is_flat = STRADDLES && !BY_PLANES;
    const uint at = is_flat ? p.program.origins[0] + start_of(run) : offset_of(r, 0, 0);
    const int moved = is_flat ? clamp(start_of(run), 0, int(p.last_start)) - start_of(run) : 0;
    uvec4 packed = uvec4(0);
    [[unroll]] for (uint v = 0; v < WIDTH; v++)
        put_element(packed, v, bits, value[r * WIDTH + v]);
    if (moved == 0) {
        store_bits(p.program.bases[0], at / WIDTH, bits * WIDTH, packed);
        return;
    }
    for (int v = max(-moved, 0); v < min(int(WIDTH) - moved, int(WIDTH)); v++) {
        const uint word = word_of(packed, v * bits / 32) >> v * bits % 32;
        store_bits(p.program.bases[0], at + moved + v, bits, uvec4(word, word_of(packed, v * 2 + 1), 0, 0));
    }
}

// The runs from `first`, a workgroup's width apart, up to `end`. All are loaded before any is
// stored, to have them in flight together. For the same reason a scatter looks at its index last.
void move_runs(uint first, uint end)
{
    const uint source = source_operand(), bits = bits_of(source_dtype());
    const bool gathers = INDEX_USE <= GATHER;
    uvec2 first_indices[RUNS], displacements[RUNS];
    bool valid[RUNS];
    [[unroll]] for (uint r = 0; r < RUNS; r++) {
        runs[r] = BY_PLANES && r > 0 ? in_plane(runs[0], r)
                                     : locate(min(first + r * gl_WorkGroupSize.x, end - 1));
        valid[r] = true;
        first_indices[r] = INDEX_USE == UNINDEXED || index_count() == 0 ? WIDE_ZERO : load_index(r, 0);
        displacements[r] = INDEX_USE == GATHER ? displacement_of(r, first_indices[r], valid[r]) : WIDE_ZERO;
    }
    [[unroll]] for (uint r = 0; r < RUNS; r++) {
        uint left_over;
        const uvec2 base = displace(p.program.bases[source], displacements[r], bits, left_over);
        if (source != 0)
            load_run(r, source, bits, base, left_over);
        [[unroll]] for (uint v = 0; v < WIDTH; v++)
            value[r * WIDTH + v] = source != 0 && valid[r] ? loaded[r * WIDTH + v] : WIDE_ZERO;
    }
    run_steps();
    [[unroll]] for (uint r = 0; r < RUNS; r++) {
        const uint run = first + (BY_PLANES ? 0 : r * gl_WorkGroupSize.x);
        if (!gathers)
            displacements[r] = displacement_of(r, first_indices[r], valid[r]);
        if (run < end && gathers)
            store_run(r, run);
        else if (run < end && valid[r])
            scatter(displacements[r], offset_of(r, 0, 0), value[r]);
    }
}

// In order, a thread applies all the updates that can land on the same elements, turn by turn.
void main()
{
    const uint zero = request_parameters();
    const uint group = SPECIALISED ? ordered_group(p.order) : group_index();
    const uint run = group * gl_WorkGroupSize.x * (BY_PLANES ? 1 : RUNS) + gl_LocalInvocationIndex;
    const bool in_order = INDEX_USE == SCATTER_IN_ORDER;
    if (run + zero >= p.run_count)
        return;
    uint turn = in_order ? p.first_turn : 0;
    do {
        move_runs(turn * p.run_count + run, (turn + 1) * p.run_count);
    } while (in_order && ++turn < p.end_turn);
}
