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

vec4 run_step(uint s, uint word, Result result)
{
    const Step step = step_of(word, 0);
    const uint m = step.a_operand;
    vec4 a = vec4(step_constants[s].x);
    if (m != DESTINATION)
        a = load_quad(m, row_offset(m, result.row), result.column, result.count);
    const vec4 first = step.swapped ? a : result.value, second = step.swapped ? result.value : a;
    vec4 x;
    [[unroll]] for (uint i = 0; i < 4; i++)
        x[i] = apply_step(step.op, first[i], second[i], step_constants[s].y);
    return decode(step.to, encode(step.to, x));
}

void run_step_on_all(uint s, uint word)
{
    [[unroll]] for (uint i = 0; i < RESULTS; i++)
        results[i].value = run_step(s, word, results[i]);
}

// An argument may be the destination's own memory, so no compiler moves a load above a store. With
// the stores last, all the loads are in flight together.
void finish_results()
{
    // A loop would hide which step is which until the driver had unrolled it.
    if (STEP_COUNT > 0) run_step_on_all(0, STEP_0);
    if (STEP_COUNT > 1) run_step_on_all(1, STEP_1);
    if (STEP_COUNT > 2) run_step_on_all(2, STEP_2);
    if (STEP_COUNT > 3) run_step_on_all(3, STEP_3);
    if (STEP_COUNT > 4) run_step_on_all(4, STEP_4);
    if (STEP_COUNT > 5) run_step_on_all(5, STEP_5);
    if (STEP_COUNT > 6) run_step_on_all(6, STEP_6);
    if (STEP_COUNT > 7) run_step_on_all(7, STEP_7);
    [[unroll]] for (uint i = 0; i < RESULTS; i++) {
        store_quad(DESTINATION, row_offset(DESTINATION, results[i].row), results[i].column,
                   results[i].count, results[i].value);
    }
}

#endif
