// Runs a move's steps on the elements that a thread holds. The includer declares VALUES and a
// uniform block `p` with a Program, and defines the two functions declared here.
#ifndef RUN_STEPS_GLSL
#define RUN_STEPS_GLSL

uvec2 value[VALUES], loaded[VALUES];

// Sets `loaded` to the operand's elements at the coordinates of `value`.
void load_operand(uint operand, uint bits);

// The axes on which value i lies outside the source, a bit for each.
uint borders_of(uint i);

uint outline(uint first, uint bits)
{
    return field(SPECIALISED ? OUTLINE : p.program.outline, first, bits);
}

uint destination_dtype() { return outline(0, 5); }
uint source_dtype() { return outline(5, 5); }
uint source_operand() { return outline(10, 3); }
uint step_count() { return outline(13, 4); }

struct Step {
    uint op, from, to, a_operand, a_dtype, b_operand;
    bool swapped;
};

Step step_at(uint s)
{
    const uvec4 four = s < 4 ? uvec4(STEP_0, STEP_1, STEP_2, STEP_3)
                             : uvec4(STEP_4, STEP_5, STEP_6, STEP_7);
    const uint word = SPECIALISED ? word_of(four, s) : p.program.steps[s];
    return Step(field(word, 0, 6), field(word, 6, 5), field(word, 11, 5), field(word, 16, 3),
                field(word, 19, 5), field(word, 24, 3), field(word, 27, 1) != 0);
}

uvec2 run_step(Step step, uvec2 x, uvec2 a, uvec2 b, bool on_border)
{
    const uvec2 left = step.swapped ? a : x, right = step.swapped ? x : a;
    switch (step.op) {
    case STEP_SET: return a;
    case STEP_BORDER: return on_border ? a : x;
    case STEP_WHERE: return b.x != 0 ? left : right;
    case STEP_QUANTIZE:
        return quantize(to_float(x.x, step.from), to_float(a.x, step.a_dtype), b, step.to);
    case STEP_DEQUANTIZE:
        x = uvec2(floatBitsToUint(dequantize(x, step.from, to_float(a.x, step.a_dtype), b)), 0);
        step.from = FLOAT32;
        // Falls through, to round to the step's type.
    case STEP_CAST:
    case STEP_CAST_SATURATE:
        return cast_element(x, step.from, step.to, step.op == STEP_CAST_SATURATE);
    default: return arithmetic_step(step.op, step.from, left, right, b);
    }
}

void load_argument(uint operand, uint dtype, uvec2 constant)
{
    if (operand != 0) {
        load_operand(operand, bits_of(dtype));
    } else {
        [[unroll]] for (uint i = 0; i < VALUES; i++)
            loaded[i] = constant & wide_mask(bits_of(dtype));
    }
}

void run_steps()
{
    [[unroll]] for (uint s = 0; s < step_count(); s++) {
        const Step step = step_at(s);
        const uint b_dtype = step.op == STEP_WHERE        ? BOOL
                             : step.op == STEP_QUANTIZE   ? step.to
                             : step.op == STEP_DEQUANTIZE ? step.from
                                                          : FLOAT32;
        uvec2 a[VALUES];
        load_argument(step.a_operand, step.a_dtype, p.program.constants[s][0]);
        [[unroll]] for (uint i = 0; i < VALUES; i++)
            a[i] = loaded[i];
        load_argument(step.b_operand, b_dtype, p.program.constants[s][1]);
        [[unroll]] for (uint i = 0; i < VALUES; i++) {
            const bool on_border = (borders_of(i) & p.program.border_axes[s]) != 0;
            value[i] = run_step(step, value[i], a[i], loaded[i], on_border);
        }
    }
}

#endif
