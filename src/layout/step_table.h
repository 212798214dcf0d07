/* Every step, in the one table that C and GLSL both read. It holds nothing but macros.
 *
 * A row begins with what the step works on, and a reader passes a macro for each of those classes,
 * or DN_SKIP_STEP. With x the value, and a and b the step's arguments:
 *
 *   BASIC    Chooses or converts elements of any type; see below.
 *   LOGIC    A function of bools.
 *   INTEGER  A function of integers.
 *   FLOAT    A function of floats.
 *   NUMBER   A function of integers or of floats.
 *   COMPARE  The same, but it gives a bool.
 *
 * The function NAME is the public DUNNAGE_NAME, which dunnage/elementwise.h defines. The columns:
 *
 *   number      Below 64. It is private to the library, and its order means nothing.
 *   name        In messages and in Python.
 *   ONNX        The op that is exactly this function, if there is one.
 *   arity       How many tensors it reads. A function of two gives x op a.
 *   parameters  How many float32 constants a function of one takes, in a and then b.
 *   cost        CHEAP: less than moving the element. COSTLY: not worth computing twice.
 *               ITERATIVE: it loops, and has no vector form on the CPU.
 *   traits      FUSES: compute kernels can apply it to their results. COMMUTES: x and a may change
 *               places. INEXACT: on floats, backends may differ in the last bits. BOOLS_TOO: it
 *               also takes bools. */
#ifndef DN_LAYOUT_STEP_TABLE_H
#define DN_LAYOUT_STEP_TABLE_H

/* The basic steps. Their arguments have x's type unless it says otherwise.
 *
 *   SET            a, of the step's type. It starts a move that has no source.
 *   BORDER         a where a DN_MAP_BORDER axis in the step's `axes` left the source, else x.
 *   WHERE          x where the bool b holds, else a.
 *   CAST_SATURATE  To float8.
 *   QUANTIZE       x / a + b, with x and a any floats up to float32, divided in float32, and b of
 *                  the step's type.
 *   DEQUANTIZE     (x - b) * a in float32, with a any float up to float32.
 *   MULTIPLY_ADD   x + a * b, with x float32 and a and b any floats up to float32. The product is
 *                  rounded to float32.
 *   ZERO_POINTS    Only as the first step of a product of integers: its sum with a taken from each
 *                  input and b from each weight. a has the input's type and one value in a row, or
 *                  in all of a convolution; b has the weights', and one in a column of a batch. */

/* clang-format off */
#define DN_STEPS(BASIC, LOGIC, INTEGER, FLOAT, NUMBER, COMPARE)                                    \
    BASIC(    1, SET,           "set",          "",          1, 0, CHEAP,     0)                   \
    BASIC(    2, BORDER,        "border",       "",          2, 0, CHEAP,     0)                   \
    BASIC(    3, WHERE,         "where",        "",          3, 0, CHEAP,     0)                   \
    BASIC(    4, CAST,          "cast",         "",          1, 0, CHEAP,     FUSES)               \
    BASIC(    5, CAST_SATURATE, "saturate",     "",          1, 0, CHEAP,     0)                   \
    BASIC(    6, QUANTIZE,      "quantize",     "",          3, 0, CHEAP,     0)                   \
    BASIC(    7, DEQUANTIZE,    "dequantize",   "",          3, 0, CHEAP,     0)                   \
    BASIC(   62, MULTIPLY_ADD,  "multiply-add", "",          3, 0, CHEAP,     0)                   \
    BASIC(   63, ZERO_POINTS,   "zero points",  "",          3, 0, CHEAP,     0)                   \
    NUMBER(   8, NEGATE,        "negate",       "Neg",       1, 0, CHEAP,     FUSES)               \
    NUMBER(   9, RELU,          "relu",         "Relu",      1, 0, CHEAP,     FUSES)               \
    LOGIC(   10, NOT,           "not",          "Not",       1, 0, CHEAP,     0)                   \
    FLOAT(   11, SQRT,          "sqrt",         "Sqrt",      1, 0, COSTLY,    FUSES | INEXACT)     \
    FLOAT(   12, EXP,           "exp",          "Exp",       1, 0, COSTLY,    FUSES | INEXACT)     \
    FLOAT(   13, ERF,           "erf",          "Erf",       1, 0, COSTLY,    FUSES | INEXACT)     \
    FLOAT(   14, TANH,          "tanh",         "Tanh",      1, 0, COSTLY,    FUSES | INEXACT)     \
    FLOAT(   15, SIGMOID,       "sigmoid",      "Sigmoid",   1, 0, COSTLY,    FUSES | INEXACT)     \
    FLOAT(   61, SILU,          "silu",         "",          1, 0, COSTLY,    FUSES | INEXACT)     \
    FLOAT(   16, GELU,          "gelu",         "",          1, 0, COSTLY,    FUSES | INEXACT)     \
    FLOAT(   17, GELU_TANH,     "gelu_tanh",    "",          1, 0, COSTLY,    FUSES | INEXACT)     \
    FLOAT(   18, HARD_SWISH,    "hard_swish",   "HardSwish", 1, 0, CHEAP,     FUSES | INEXACT)     \
    FLOAT(   19, LEAKY_RELU,    "leaky_relu",   "",          1, 1, CHEAP,     FUSES)               \
    FLOAT(   20, HARD_SIGMOID,  "hard_sigmoid", "",          1, 2, CHEAP,     FUSES | INEXACT)     \
    FLOAT(   35, LOG,           "log",          "Log",       1, 0, COSTLY,    FUSES | INEXACT)     \
    FLOAT(   36, SIN,           "sin",          "Sin",       1, 0, COSTLY,    FUSES | INEXACT)     \
    FLOAT(   37, COS,           "cos",          "Cos",       1, 0, COSTLY,    FUSES | INEXACT)     \
    FLOAT(   38, ATAN,          "atan",         "Atan",      1, 0, COSTLY,    FUSES | INEXACT)     \
    NUMBER(  21, ADD,           "add",          "Add",       2, 0, CHEAP,     FUSES | COMMUTES)    \
    NUMBER(  22, SUBTRACT,      "subtract",     "Sub",       2, 0, CHEAP,     FUSES)               \
    NUMBER(  23, MULTIPLY,      "multiply",     "Mul",       2, 0, CHEAP,     FUSES | COMMUTES)    \
    NUMBER(  24, DIVIDE,        "divide",       "Div",       2, 0, CHEAP,     FUSES)               \
    NUMBER(  25, MOD,           "mod",          "",          2, 0, ITERATIVE, FUSES)               \
    NUMBER(  26, FMOD,          "fmod",         "",          2, 0, ITERATIVE, FUSES)               \
    NUMBER(  27, MIN,           "min",          "",          2, 0, CHEAP,     FUSES)               \
    NUMBER(  28, MAX,           "max",          "",          2, 0, CHEAP,     FUSES)               \
    NUMBER(  29, POW,           "pow",          "",          2, 0, ITERATIVE, FUSES | INEXACT)     \
    NUMBER(  45, PRELU,         "prelu",        "",          2, 0, CHEAP,     FUSES)               \
    COMPARE( 30, EQUAL,         "equal",        "Equal",     2, 0, CHEAP,     COMMUTES | BOOLS_TOO)\
    COMPARE( 31, LESS,          "less",         "Less",      2, 0, CHEAP,     0)                   \
    COMPARE( 32, GREATER,       "greater",      "Greater",   2, 0, CHEAP,     0)                   \
    LOGIC(   33, AND,           "and",          "And",       2, 0, CHEAP,     COMMUTES)            \
    LOGIC(   34, OR,            "or",           "Or",        2, 0, CHEAP,     COMMUTES)            \
    INTEGER( 39, BITWISE_NOT,   "bitwise_not",  "BitwiseNot", 1, 0, CHEAP,    0)                   \
    INTEGER( 40, BITWISE_AND,   "bitwise_and",  "BitwiseAnd", 2, 0, CHEAP,    COMMUTES)            \
    INTEGER( 41, BITWISE_OR,    "bitwise_or",   "BitwiseOr", 2, 0, CHEAP,     COMMUTES)            \
    INTEGER( 42, BITWISE_XOR,   "bitwise_xor",  "BitwiseXor", 2, 0, CHEAP,    COMMUTES)            \
    INTEGER( 43, SHIFT_LEFT,    "shift_left",   "",          2, 0, CHEAP,     0)                   \
    INTEGER( 44, SHIFT_RIGHT,   "shift_right",  "",          2, 0, CHEAP,     0)
/* clang-format on */

#define DN_SKIP_STEP(number, NAME, name, onnx, arity, parameters, cost, traits)

/* The readers that most need: all rows; those that are public functions; those that compute a
 * float from floats; and those that compute anything from integers or bools. */
#define DN_EACH_STEP(ROW) DN_STEPS(ROW, ROW, ROW, ROW, ROW, ROW)
#define DN_EACH_FUNCTION(ROW) DN_STEPS(DN_SKIP_STEP, ROW, ROW, ROW, ROW, ROW)
#define DN_EACH_FLOAT_STEP(ROW)                                                                    \
    DN_STEPS(DN_SKIP_STEP, DN_SKIP_STEP, DN_SKIP_STEP, ROW, ROW, DN_SKIP_STEP)
#define DN_EACH_INTEGER_STEP(ROW) DN_STEPS(DN_SKIP_STEP, ROW, ROW, DN_SKIP_STEP, ROW, ROW)

#endif
