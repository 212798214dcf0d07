// The steps' numbers, from layout/step_table.h, and the word that kernels/step_word.h packs one into.
#ifndef STEP_WORD_GLSL
#define STEP_WORD_GLSL

#include "dtype.glsl"

#include <layout/step_table.h>

#define STEP_CONSTANT(number, NAME, name, onnx, arity, parameters, cost, traits) \
    const uint STEP_##NAME = number;
DN_EACH_STEP(STEP_CONSTANT)

#define OR_IS_STEP(number, NAME, name, onnx, arity, parameters, cost, traits) || op == number

bool is_comparison(uint op)
{
    return false DN_STEPS(DN_SKIP_STEP, DN_SKIP_STEP, DN_SKIP_STEP, DN_SKIP_STEP, DN_SKIP_STEP, OR_IS_STEP);
}

uint field(uint word, uint first, uint bits)
{
    return word >> first & (1u << bits) - 1;
}

struct Step {
    uint op, from, to, a_operand, a_dtype, b_operand;
    uint b_float; // The type of b, where that is a float of its own.
    bool swapped;
};

// Every type is `sole_dtype`, unless that is 0.
Step step_of(uint word, uint sole_dtype)
{
    const bool sole = sole_dtype != 0;
    return Step(field(word, 0, 6), sole ? sole_dtype : field(word, 6, 5),
                sole ? sole_dtype : field(word, 11, 5), field(word, 16, 3),
                sole ? sole_dtype : field(word, 19, 5), field(word, 24, 3),
                sole || word >> 30 == 0 ? FLOAT32 : word >> 30 == 1 ? FLOAT16 : BFLOAT16,
                field(word, 27, 1) != 0);
}

#endif
