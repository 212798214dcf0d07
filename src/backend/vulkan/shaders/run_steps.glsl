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

uint dtype_or_sole(uint dtype)
{
    return SOLE_DTYPE != 0 ? SOLE_DTYPE : dtype;
}

uint destination_dtype() { return dtype_or_sole(outline(0, 5)); }
uint source_dtype() { return dtype_or_sole(outline(5, 5)); }
uint source_operand() { return outline(10, 3); }
uint step_count() { return outline(13, 4); }

#ifndef PLAIN

Result result_of(Step step, uvec2 x, uvec2 a, uvec2 b, bool on_border)
{
    if (step.op == STEP_SET || step.op == STEP_BORDER)
        return Result(step.op == STEP_SET || on_border ? a : x, step.to);
    if (step.op == STEP_QUANTIZE)
        return quantize(to_float(x.x, step.from), to_float(a.x, step.a_dtype), b, step.to);
    if (step.op == STEP_DEQUANTIZE)
        return dequantize(x, step.from, to_float(a.x, step.a_dtype), b);
    if (step.op == STEP_MULTIPLY_ADD) {
        const float product = product_of(to_float(a.x, step.a_dtype), to_float(b.x, step.b_float));
        return float_result(sum_of(uintBitsToFloat(x.x), product));
    }
    if (step.op == STEP_CAST || step.op == STEP_CAST_SATURATE)
        return Result(x, step.from);

    const bool widens = step.from == FLOAT32 && step.a_dtype != FLOAT32;
    const uvec2 other = widens ? uvec2(to_float_bits(a.x, step.a_dtype), 0) : a;
    const uvec2 left = step.swapped ? other : x, right = step.swapped ? x : other;
    if (step.op == STEP_WHERE)
        return Result(b.x != 0 ? left : right, step.from);
    return arithmetic_step(step.op, step.from, left, widens ? FLOAT32 : step.a_dtype, right, b);
}

// Every step ends in the one cast, which keeps the unspecialised shader small.
uvec2 run_step(Step step, uvec2 x, uvec2 a, uvec2 b, bool on_border)
{
    const Result result = result_of(step, x, a, b, on_border);
    return cast_element(result.bits, result.dtype, step.to,
                        step.op == STEP_CAST_SATURATE || step.op == STEP_QUANTIZE);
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

#endif

void run_step_on_all(uint s, uint word)
{
    const Step step = step_of(word, SOLE_DTYPE);
#ifdef PLAIN
    [[unroll]] for (uint i = 0; i < VALUES; i++) {
        if (step.op == STEP_SET || (borders_of(i) & p.program.border_axes[s]) != 0)
            value[i] = p.program.constants[s][0];
    }
#else
    const uint b_dtype = step.op == STEP_WHERE        ? BOOL
                         : step.op == STEP_QUANTIZE   ? step.to
                         : step.op == STEP_DEQUANTIZE ? step.from
                                                      : step.b_float;
    uvec2 a[VALUES];
    load_argument(step.a_operand, step.a_dtype, p.program.constants[s][0]);
    [[unroll]] for (uint i = 0; i < VALUES; i++)
        a[i] = loaded[i];
    load_argument(step.b_operand, b_dtype, p.program.constants[s][1]);
    [[unroll]] for (uint i = 0; i < VALUES; i++) {
        const bool on_border = (borders_of(i) & p.program.border_axes[s]) != 0;
        value[i] = run_step(step, value[i], a[i], loaded[i], on_border);
    }
#endif
}

// Written out, since a loop would hide which step is which until the driver had unrolled it.
void run_steps()
{
    if (!SPECIALISED) {
        for (uint s = 0; s < step_count(); s++)
            run_step_on_all(s, p.program.steps[s]);
    }
    if (STEP_0 != 0) run_step_on_all(0, STEP_0);
    if (STEP_1 != 0) run_step_on_all(1, STEP_1);
    if (STEP_2 != 0) run_step_on_all(2, STEP_2);
    if (STEP_3 != 0) run_step_on_all(3, STEP_3);
    if (STEP_4 != 0) run_step_on_all(4, STEP_4);
    if (STEP_5 != 0) run_step_on_all(5, STEP_5);
    if (STEP_6 != 0) run_step_on_all(6, STEP_6);
    if (STEP_7 != 0) run_step_on_all(7, STEP_7);
}

#endif
