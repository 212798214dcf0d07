// Element types, from layout/dtype_table.h.
#ifndef DTYPE_GLSL
#define DTYPE_GLSL

#include <layout/dtype_table.h>

#define DTYPE_CONSTANT(number, NAME, name, bits, fraction, trait, onnx, numpy, wider) \
    const uint NAME = number;
DN_EACH_DTYPE(DTYPE_CONSTANT)

bool is_float(uint dtype)
{
    return (DN_FLOAT_DTYPES >> dtype & 1) != 0;
}

bool is_signed_integer(uint dtype)
{
    return (DN_SIGNED_DTYPES >> dtype & 1) != 0;
}

const uint TRAIT_NONE = 0, TRAIT_NO_INFINITY = 1, TRAIT_COMPUTES = 2;

#define LACKS_INFINITY(number, NAME, name, bits, fraction, trait, onnx, numpy, wider) \
    | uint(TRAIT_##trait == TRAIT_NO_INFINITY) << number

bool lacks_infinity(uint dtype)
{
    const uint set = 0 DN_EACH_FLOAT_DTYPE(LACKS_INFINITY);
    return (set >> dtype & 1) != 0;
}

// A size is 4 << n, and bit k of each type's n is in the set SIZES_k. Unlike an array, sets are
// followed by the code that specialises shaders.
#define SIZES_0(number, NAME, name, bits, fraction, trait, onnx, numpy, wider) \
    | uint(bits == 8 || bits == 32) << number
#define SIZES_1(number, NAME, name, bits, fraction, trait, onnx, numpy, wider) \
    | uint(bits == 16 || bits == 32) << number
#define SIZES_2(number, NAME, name, bits, fraction, trait, onnx, numpy, wider) \
    | uint(bits == 64) << number

uint bits_of(uint dtype)
{
    const uint set_0 = 0 DN_EACH_DTYPE(SIZES_0), set_1 = 0 DN_EACH_DTYPE(SIZES_1),
               set_2 = 0 DN_EACH_DTYPE(SIZES_2);
    return 4u << (set_0 >> dtype & 1 | (set_1 >> dtype & 1) << 1 | (set_2 >> dtype & 1) << 2);
}

#define FRACTION_BITS(number, NAME, name, bits, fraction, trait, onnx, numpy, wider) \
    dtype == NAME ? fraction :

uint fraction_bits(uint dtype)
{
    return DN_EACH_FLOAT_DTYPE(FRACTION_BITS) 0;
}

#endif
