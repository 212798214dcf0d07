// How a compute shader ends: its results go through the job's steps, and are stored. The including
// shader first says, as RESULTS, how many quads a thread finishes at one time.
#ifndef EPILOGUE_GLSL
#define EPILOGUE_GLSL

#include "matrices.glsl"

// Each holds a step's op, its type, its argument's operand and whether it is swapped.
layout(constant_id = 8) const uint STEP_0 = 0;
layout(constant_id = 9) const uint STEP_1 = 0;
layout(constant_id = 10) const uint STEP_2 = 0;
layout(constant_id = 11) const uint STEP_3 = 0;
layout(constant_id = 12) const uint STEP_4 = 0;
layout(constant_id = 13) const uint STEP_5 = 0;
layout(constant_id = 14) const uint STEP_6 = 0;
layout(constant_id = 15) const uint STEP_7 = 0;
layout(constant_id = 16) const uint STEP_COUNT = 0;

uint step_at(uint s)
{
    return s == 0 ? STEP_0 : s == 1 ? STEP_1 : s == 2 ? STEP_2 : s == 3 ? STEP_3
         : s == 4 ? STEP_4 : s == 5 ? STEP_5 : s == 6 ? STEP_6 : STEP_7;
}

// Four neighbouring columns of the destination, of which the first `count` exist.
struct Result {
    vec4 value;
    uint row, column;
    int count;
};

Result results[RESULTS];

vec4 run_step(uint s, Result result)
{
    const uint op = step_at(s) & 0xff, dtype = step_at(s) >> 8 & 0xff, m = step_at(s) >> 16 & 0xff;
    const bool swapped = step_at(s) >> 24 != 0;
    vec4 a = vec4(step_constants[s].x);
    if (m != DESTINATION)
        a = load_quad(m, row_offset(m, result.row), result.column, result.count);
    const vec4 first = swapped ? a : result.value, second = swapped ? result.value : a;
    vec4 x;
    [[unroll]] for (uint i = 0; i < 4; i++)
        x[i] = apply_step(op, first[i], second[i], step_constants[s].y);
    return decode(dtype, encode(dtype, x));
}

// An argument may be the destination's own memory, so no compiler moves a load above a store. With
// the stores last, all the loads are in flight together.
void finish_results()
{
    [[unroll]] for (uint s = 0; s < STEP_COUNT; s++) {
        [[unroll]] for (uint i = 0; i < RESULTS; i++)
            results[i].value = run_step(s, results[i]);
    }
    [[unroll]] for (uint i = 0; i < RESULTS; i++) {
        store_quad(DESTINATION, row_offset(DESTINATION, results[i].row), results[i].column,
                   results[i].count, results[i].value);
    }
}

#endif
