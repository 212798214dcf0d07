/* Steps: what happens to a value between being read, or computed, and being written.
 *
 * A job's steps run in order on one value, and each rounds its result to its own type, so a fused
 * chain gives what the separate ops would. Floats narrower than float32 are computed in float32.
 * The arithmetic is that of dunnage/elementwise.h and dunnage/quantization.h. */
#ifndef DN_LAYOUT_STEP_H
#define DN_LAYOUT_STEP_H

#include <dunnage/core.h>

/* With x the value, and a and b the arguments. These have x's type unless it says otherwise. The
 * shaders are compiled with the same numbers. */
typedef enum dn_step_op {
    DN_STEP_SET = 1,    /* a, of the step's type. It starts a move that has no source. */
    DN_STEP_BORDER = 2, /* a where a DN_MAP_BORDER axis in `axes` left the source, else x. */
    DN_STEP_WHERE = 3,  /* x where the bool b holds, else a. */
    DN_STEP_CAST = 4,
    DN_STEP_CAST_SATURATE = 5, /* To float8. */
    DN_STEP_QUANTIZE = 6,      /* x / a + b, with x and a any floats up to float32, divided in
                                  float32, and b of the step's type. */
    DN_STEP_DEQUANTIZE = 7,    /* (x - b) × a in float32, with a any float up to float32. */

    DN_STEP_NEGATE = 8,
    DN_STEP_RELU = 9,
    DN_STEP_NOT = 10,
    DN_STEP_SQRT = 11,
    DN_STEP_EXP = 12,
    DN_STEP_ERF = 13,
    DN_STEP_TANH = 14,
    DN_STEP_SIGMOID = 15,
    DN_STEP_GELU = 16,
    DN_STEP_GELU_TANH = 17,
    DN_STEP_HARD_SWISH = 18,
    DN_STEP_LEAKY_RELU = 19,   /* a is alpha, a float32 constant. */
    DN_STEP_HARD_SIGMOID = 20, /* a and b are alpha and beta, float32 constants. */

    DN_STEP_ADD = 21, /* x + a, and so on. */
    DN_STEP_SUBTRACT = 22,
    DN_STEP_MULTIPLY = 23,
    DN_STEP_DIVIDE = 24,
    DN_STEP_MOD = 25,
    DN_STEP_FMOD = 26,
    DN_STEP_MIN = 27,
    DN_STEP_MAX = 28,
    DN_STEP_POW = 29,
    DN_STEP_EQUAL = 30,
    DN_STEP_LESS = 31,
    DN_STEP_GREATER = 32,
    DN_STEP_AND = 33,
    DN_STEP_OR = 34,
} dn_step_op;

/* An operand's element at the destination's coordinate, or a constant. Zeroed, it is the constant
 * zero of whatever type the step expects. */
typedef struct dn_argument {
    int operand;         /* 0, which is the destination, means the constant. */
    dunnage_dtype dtype; /* The operand's or the constant's. */
    uint64_t bits;       /* The constant as it would be stored, zero-extended. */
} dn_argument;

typedef struct dn_step {
    dn_step_op op;
    dunnage_dtype dtype; /* Of the result. */
    dn_argument a, b;
    uint32_t axes; /* DN_STEP_BORDER: a bit for each axis. */
    bool swapped;  /* x and a change places: a - x. For DN_STEP_WHERE and the steps from ADD on. */
} dn_step;

/* The steps that can be swapped. Where their x is float32, a may also be float16 or bfloat16. */
static inline bool dn_step_has_two_sides(const dn_step *step)
{
    return step->op == DN_STEP_WHERE || step->op >= DN_STEP_ADD;
}

#endif
