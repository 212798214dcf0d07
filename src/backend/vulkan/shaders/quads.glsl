// Four elements of a type that float32 holds, to floats and back.
#ifndef QUADS_GLSL
#define QUADS_GLSL

#include "cast.glsl"

vec4 decode(uint dtype, uvec4 bits)
{
    return vec4(to_float(bits.x, dtype), to_float(bits.y, dtype), to_float(bits.z, dtype),
                to_float(bits.w, dtype));
}

uvec4 encode(uint dtype, vec4 x)
{
    const uvec4 bits = floatBitsToUint(x);
    if (dtype == FLOAT32)
        return bits;
    if (dtype == BFLOAT16)
        return uvec4(float32_to_bfloat16(bits.x), float32_to_bfloat16(bits.y),
                     float32_to_bfloat16(bits.z), float32_to_bfloat16(bits.w));
    if (dtype == FLOAT16)
        return uvec4(float32_to_float16(bits.x), float32_to_float16(bits.y),
                     float32_to_float16(bits.z), float32_to_float16(bits.w));
    return uvec4(ivec4(max(x, dtype == INT8 ? -128 : 0)));
}

// Four neighbours of this many bits each, from the first of the words.
uvec4 elements_in(uvec4 words, uint bits)
{
    if (bits == 32)
        return words;
    return (bits == 16 ? words.xxyy : words.xxxx) >> uvec4(0, 1, 2, 3) * bits % 32 & (1u << bits) - 1;
}

#endif
