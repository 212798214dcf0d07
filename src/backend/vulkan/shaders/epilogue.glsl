// How a compute shader ends: its results go through the job's steps, and are stored. The including
// shader first says, as RESULTS, how many quads a thread finishes at one time.
#ifndef EPILOGUE_GLSL
#define EPILOGUE_GLSL

#include "matrices.glsl"

// The steps' words.
layout(constant_id = 8) const uint STEP_0 = 0;
layout(constant_id = 9) const uint STEP_1 = 0;
layout(constant_id = 10) const uint STEP_2 = 0;
layout(constant_id = 11) const uint STEP_3 = 0;
layout(constant_id = 12) const uint STEP_4 = 0;
layout(constant_id = 13) const uint STEP_5 = 0;
layout(constant_id = 14) const uint STEP_6 = 0;
layout(constant_id = 15) const uint STEP_7 = 0;
layout(constant_id = 16) const uint STEP_COUNT = 0;

// Four columns of the destination, whose row has `count` from the first of them on.
struct Result {
    vec4 value;
    uint row, column;
    int count;
};

Result results[RESULTS];

// A product of integers leaves its results here, until a step makes floats of them.
ivec4 integer_results[RESULTS];

// A step's argument at a result: the operand `m`, or else the constant.
vec4 argument_at(uint m, float constant, Result result)
{
    if (m == DESTINATION)
        return vec4(constant);
    return load_quad(m, row_offset(m, result.row), result.column, result.count);
}

// A shader that defines FETCHES_EARLY as true calls fetch_early() for each result, some time before it
// finishes them. The first step's argument is then already here.
#ifndef FETCHES_EARLY
#define FETCHES_EARLY false
#endif

uvec4 early_arguments[RESULTS];

void fetch_early(uint i, uint row, uint column, int count)
{
    const uint m = step_of(STEP_0, 0).a_operand;
    if (m != DESTINATION)
        early_arguments[i] = fetch_at(m, row_offset(m, row) + column_offsets(m, column), existing(m, count));
}

// The zero points of a product of integers: the input's in a row, and the weights' in four columns.
bool has_zero_points() { return step_of(STEP_0, 0).op == STEP_ZERO_POINTS; }

float input_zero_at(uint row)
{
    const uint m = step_of(STEP_0, 0).a_operand;
    if (!has_zero_points())
        return 0;
    return m == DESTINATION ? step_constants[0].x : to_float(load_bits(m, row_offset(m, row)), dtype_of(m));
}

vec4 weight_zeros_at(uint row, uint column, int count)
{
    if (!has_zero_points())
        return vec4(0);
    return argument_at(step_of(STEP_0, 0).b_operand, step_constants[0].y, Result(vec4(0), row, column, count));
}

// A device may round either way, so it converts only what float32 holds.
vec4 integers_to_floats(ivec4 x, uint dtype)
{
    uvec4 bits = encode(dtype, vec4(x));
    if (any(greaterThan(uvec4(abs(x)), uvec4(1 << 24)))) {
        [[unroll]] for (uint i = 0; i < 4; i++)
            bits[i] = cast_element(uvec2(x[i], 0), INT32, dtype, false).x;
    }
    return decode(dtype, bits);
}

// An int32 constant comes as its high and its low 16 bits.
ivec4 addend_at(uint m, vec2 halves, Result result)
{
    if (m == DESTINATION)
        return ivec4(int(halves.x) << 16 | int(halves.y));
    const uvec4 offsets = row_offset(m, result.row) + column_offsets(m, result.column);
    return ivec4(fetch_at(m, offsets, existing(m, result.count)));
}

// It is rounded before any addition that follows.
vec4 scaled_by(vec4 x, vec4 scale)
{
    precise vec4 product = x * scale;
    return product;
}

void run_integer_step(uint s, uint word, inout ivec4 x, inout Result result)
{
    const Step step = step_of(word, 0);
    if (step.op == STEP_ADD)
        x += addend_at(step.a_operand, step_constants[s], result);
    else if (step.op == STEP_CAST)
        result.value = integers_to_floats(x, step.to);
    else if (step.op == STEP_DEQUANTIZE)
        result.value = scaled_by(integers_to_floats(x, FLOAT32), argument_at(step.a_operand, step_constants[s].x, result));
}

vec4 quantize_quad(vec4 x, vec4 scale, vec4 zero, uint dtype)
{
    [[unroll]] for (uint i = 0; i < 4; i++)
        x[i] = to_float(truncate_to(nearest_level(x[i], scale[i]) + zero[i], dtype), dtype);
    return x;
}

vec4 run_step(uint s, uint word, Result result, uvec4 early)
{
    const Step step = step_of(word, 0);
    const vec4 a = FETCHES_EARLY && s == 0 && step.a_operand != DESTINATION
                       ? decode_quad(step.a_operand, early)
                       : argument_at(step.a_operand, step_constants[s].x, result);
    if (step.op == STEP_DEQUANTIZE)
        return scaled_by(result.value, a);
    if (step.op == STEP_QUANTIZE)
        return quantize_quad(result.value, a, argument_at(step.b_operand, step_constants[s].y, result), step.to);
    const vec4 first = step.swapped ? a : result.value, second = step.swapped ? result.value : a;
    vec4 x;
    [[unroll]] for (uint i = 0; i < 4; i++)
        x[i] = apply_step(step.op, first[i], second[i], step_constants[s].y);
    return s + 1 == STEP_COUNT ? x : round_to(step.to, x); // The store rounds the last.
}

void run_step_on(uint count, uint s, uint word)
{
    [[unroll]] for (uint i = 0; i < count; i++) {
        if (step_of(word, 0).from == INT32)
            run_integer_step(s, word, integer_results[i], results[i]);
        else
            results[i].value = run_step(s, word, results[i], early_arguments[i]);
    }
}

// An argument may be the destination's own memory, so no compiler moves a load above a store. With
// the stores last, all the loads are in flight together.
void finish_first_results(uint count)
{
    // A loop would hide which step is which until the driver had unrolled it.
    if (STEP_COUNT > 0) run_step_on(count, 0, STEP_0);
    if (STEP_COUNT > 1) run_step_on(count, 1, STEP_1);
    if (STEP_COUNT > 2) run_step_on(count, 2, STEP_2);
    if (STEP_COUNT > 3) run_step_on(count, 3, STEP_3);
    if (STEP_COUNT > 4) run_step_on(count, 4, STEP_4);
    if (STEP_COUNT > 5) run_step_on(count, 5, STEP_5);
    if (STEP_COUNT > 6) run_step_on(count, 6, STEP_6);
    if (STEP_COUNT > 7) run_step_on(count, 7, STEP_7);
    [[unroll]] for (uint i = 0; i < count; i++) {
        const uint row_start = row_offset(DESTINATION, results[i].row);
        if (dtype_of(DESTINATION) == INT32)
            store_quad_bits(DESTINATION, row_start, results[i].column, results[i].count, uvec4(integer_results[i]));
        else
            store_quad(DESTINATION, row_start, results[i].column, results[i].count, results[i].value);
    }
}

void finish_results()
{
    finish_first_results(RESULTS);
}

#endif
