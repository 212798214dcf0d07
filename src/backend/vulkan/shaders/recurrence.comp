// Turns of a recurrence; see layout/turns.h. A workgroup takes UNITS units of four sequences in one
// direction. SLICES threads share each unit's sums, and the first four then finish one sequence
// each. A launch has several turns only if one workgroup has all the units.
#version 460
#include "common.glsl"
#include "steps.glsl"

// As dunnage_cell and dunnage_activation_kind.
const uint LSTM = 0, GRU = 1, GRU_RESET_AFTER = 2, PLAIN = 3;
const uint SIGMOID = 1, TANH = 2, RELU = 3, AFFINE = 4, LEAKY_RELU = 5, THRESHOLDED_RELU = 6,
           SCALED_TANH = 7, HARD_SIGMOID = 8, ELU = 9, SOFTSIGN = 10, SOFTPLUS = 11;

const uint DESTINATION = 0, INPUT = 1, INITIAL_HIDDEN = 2, INITIAL_CELL = 3, LENGTHS = 4, EXTRAS = 5;
const uint CELL_SLOT = 2, UPDATE_SLOT = 2, RESET_SLOT = 3, STRIP_UNITS = 16;
const uint F = 0, G = 1, H = 2;

layout(constant_id = 0) const uint CELL = LSTM;
layout(constant_id = 1) const uint GATES = 4;
layout(constant_id = 2) const uint PRESENT = 0;     // A bit for each operand,
layout(constant_id = 3) const uint ACTIVATIONS = 0; // and for each kind that is used.
layout(constant_id = 4) const uint UNITS = 16;
layout(constant_id = 5) const uint SLICES = 4;
layout(local_size_x_id = 6) in;

const uint THREADS = UNITS * SLICES;

// Offsets count elements, and wrap: a negative stride is its two's complement.
struct Operand {
    uvec2 address;
    uint origin, sequence, direction, slot;
};

struct Activation {
    uint kind;
    float alpha, beta;
};

layout(std430, set = 0, binding = 0) uniform Parameters {
    uvec2 weights;
    uint sequences, directions, steps, size;
    uint first_turn, end_turn, reverse, coupled;
    Operand operands[6];
    Activation activations[6];
    float clip;
};

// Other threads of the workgroup read in the next turn what one stores.
layout(buffer_reference, buffer_reference_align = 4) coherent buffer States { float at[]; };

shared vec4 staged[THREADS], partial[GATES * THREADS]; // Of the four sequences.

uint direction, first_sequence, sequence, unit, step;

// ---- Operands ----

bool has(uint m) { return (PRESENT >> m & 1) != 0; }

uint offset_of(uint m, uint row, uint slot, uint column)
{
    return operands[m].origin + row * operands[m].sequence + direction * operands[m].direction +
           slot * operands[m].slot + column;
}

// Zero where the operand is absent.
float load(uint m, uint row, uint slot, uint column)
{
    return has(m) ? uintBitsToFloat(Words(operands[m].address).at[offset_of(m, row, slot, column)]) : 0;
}

float load_state(uint row, uint slot, uint column)
{
    return States(operands[DESTINATION].address).at[offset_of(DESTINATION, row, steps + slot, column)];
}

void store(uint slot, float value)
{
    States(operands[DESTINATION].address).at[offset_of(DESTINATION, sequence, slot, unit)] = value;
}

float hidden_before(uint row, uint column)
{
    if (step == 0)
        return load(INITIAL_HIDDEN, row, 0, column);
    return load_state(row, (steps - step) % 2, column);
}

// ---- Activations ----

// log(1 + small) is log(sum) × small / (sum − 1), which undoes the rounding of the sum.
float softplus_of(float x)
{
    const float small = exp_of(-abs(x));
    precise float sum = 1.0 + small, kept = sum - 1.0;
    return relu_of(x) + (kept == 0 ? small : log_of(sum) * small / kept);
}

bool is(uint kind, uint wanted)
{
    return (ACTIVATIONS >> wanted & 1) != 0 ? kind == wanted : false;
}

float activate(uint role, float x)
{
    const uint index = 3 * direction + role, kind = activations[index].kind;
    const float alpha = activations[index].alpha, beta = activations[index].beta;
    if (is(kind, SIGMOID)) return sigmoid_of(x);
    if (is(kind, TANH)) return tanh_of(x);
    if (is(kind, RELU)) return relu_of(x);
    if (is(kind, AFFINE)) return alpha * x + beta;
    if (is(kind, LEAKY_RELU)) return x < 0 ? alpha * x : x;
    if (is(kind, THRESHOLDED_RELU)) return is_nan(x) || x > alpha ? x : 0;
    if (is(kind, SCALED_TANH)) return alpha * tanh_of(beta * x);
    if (is(kind, HARD_SIGMOID)) return unit_interval(alpha * x + beta);
    if (is(kind, ELU)) return x < 0 ? alpha * (exp_of(x) - 1.0) : x;
    if (is(kind, SOFTSIGN)) return divide_exactly(x, 1.0 + abs(x));
    if (is(kind, SOFTPLUS)) return softplus_of(x);
    return x;
}

float gate(uint role, float sum)
{
    const bool over = !is_nan(sum) && magnitude_bits(sum) > magnitude_bits(clip);
    return activate(role, over ? with_sign_of(clip, sum) : sum);
}

// ---- A turn ----

// What the weights multiply. Sequences past the last repeat it, and are never stored.
vec4 load_factors(bool second, uint column)
{
    vec4 factors;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        const uint row = min(first_sequence + i, sequences - 1);
        if (second)
            factors[i] = load_state(row, RESET_SLOT, column);
        else
            factors[i] = hidden_before(row, column);
    }
    return factors;
}

// Leaves each thread's share of the products in `partial`. Of a GRU's two turns, the first takes
// two gates and the `second` the third.
void multiply(bool second)
{
    const uint thread = gl_LocalInvocationID.x, strip = size * STRIP_UNITS;
    const uint matrix = (size + STRIP_UNITS - 1) / STRIP_UNITS * strip;
    const uint start = direction * GATES * matrix + unit / STRIP_UNITS * strip + unit % STRIP_UNITS;
    vec4 sums[4] = vec4[](vec4(0), vec4(0), vec4(0), vec4(0));
    [[dont_unroll]] for (uint first = 0; first < size + opaque_zero(); first += THREADS) {
        barrier();
        const vec4 factors = load_factors(second, min(first + thread, size - 1));
        staged[thread] = first + thread < size ? factors : vec4(0);
        barrier();
        [[dont_unroll]] for (uint k = thread / UNITS; k < min(THREADS, size - first); k += 4 * SLICES) {
            [[unroll]] for (uint g = 0; g < GATES; g++) {
                if (CELL == GRU && (g == 2) != second)
                    continue;
                [[unroll]] for (uint i = 0; i < 4; i++) {
                    const uint at = k + i * SLICES, depth = min(first + at, size - 1);
                    const uint bits = Words(weights).at[start + g * matrix + depth * STRIP_UNITS];
                    sums[g] = fma(vec4(uintBitsToFloat(first + at < size ? bits : 0)), staged[at], sums[g]);
                }
            }
        }
    }
    [[unroll]] for (uint g = 0; g < GATES; g++)
        partial[g * THREADS + thread] = sums[g];
    barrier();
}

// Of each gate.
vec4 join_products()
{
    const uint thread = gl_LocalInvocationID.x;
    vec4 products = vec4(0);
    [[unroll]] for (uint g = 0; g < GATES; g++) {
        [[unroll]] for (uint i = 0; i < SLICES; i++)
            products[g] += partial[g * THREADS + i * UNITS + thread % UNITS][thread / UNITS];
    }
    return products;
}

float finish_lstm(vec4 sums, vec3 peepholes, inout float c)
{
    const float i = gate(F, has(EXTRAS) ? sums.x + peepholes.x * c : sums.x);
    const float f = coupled != 0 ? 1.0 - i : gate(F, has(EXTRAS) ? sums.z + peepholes.z * c : sums.z);
    c = f * c + i * gate(G, sums.w);
    return gate(F, has(EXTRAS) ? sums.y + peepholes.y * c : sums.y) * activate(H, c);
}

void take_turn(uint turn, bool finishes)
{
    const bool second = CELL == GRU && turn % 2 == 1;
    step = CELL == GRU ? turn / 2 : turn;
    const uint time = direction + reverse != 0 ? steps - 1 - step : step;

    // These are requested before the products, so that their latency is hidden. `kept` is an LSTM's
    // c or a GRU's F(z).
    vec4 x = vec4(0);
    vec3 extras = vec3(0);
    float before = 0, kept = 0;
    bool live = true;
    if (finishes) {
        [[unroll]] for (uint g = 0; g < GATES; g++)
            x[g] = load(INPUT, sequence, time, g * size + unit);
        [[unroll]] for (uint i = 0; i < (CELL == LSTM ? 3 : 1); i++)
            extras[i] = load(EXTRAS, sequence, 0, i * size + unit);
        before = hidden_before(sequence, unit);
        if (CELL == LSTM && step == 0)
            kept = load(INITIAL_CELL, sequence, 0, unit);
        else if (CELL == LSTM || second)
            kept = load_state(sequence, CELL_SLOT, unit);
        if (has(LENGTHS))
            live = int(time) < int(Words(operands[LENGTHS].address).at[offset_of(LENGTHS, sequence, 0, 0)]);
    }
    multiply(second);
    if (!finishes)
        return;

    const vec4 products = join_products(), sums = x + products;
    float after;
    if (CELL == LSTM) {
        float c = kept;
        after = finish_lstm(sums, extras, c);
        store(steps + CELL_SLOT, live ? c : kept);
    } else if (CELL == PLAIN) {
        after = gate(F, sums.x);
    } else if (CELL == GRU && !second) {
        store(steps + UPDATE_SLOT, gate(F, sums.x));
        store(steps + RESET_SLOT, gate(F, sums.y) * before);
        return;
    } else {
        const float z = CELL == GRU ? kept : gate(F, sums.x);
        const float n = CELL == GRU ? sums.z : x.z + gate(F, sums.y) * (products.z + extras.x);
        after = z * before + (1.0 - z) * gate(G, n);
    }
    store(time, live ? after : 0);
    store(steps + (steps - 1 - step) % 2, live ? after : before);
}

void main()
{
    const uint thread = gl_LocalInvocationID.x, tiles = (size + UNITS - 1) / UNITS;
    const uint own_unit = group_index() % tiles * UNITS + thread % UNITS, rest = group_index() / tiles;
    direction = rest % directions;
    first_sequence = rest / directions * 4;
    if (first_sequence >= sequences)
        return;
    sequence = first_sequence + thread / UNITS;
    unit = min(own_unit, size - 1);
    const bool finishes = thread / UNITS < 4 && sequence < sequences && own_unit < size;
    [[dont_unroll]] for (uint turn = first_turn; turn < end_turn + opaque_zero(); turn++) {
        take_turn(turn, finishes);
        if (turn + 1 < end_turn)
            memoryBarrierBuffer(); // The next turn has a barrier before it reads others' units.
    }
}
