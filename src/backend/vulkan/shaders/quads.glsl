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

// The same for 16-bit types, two to a word.
vec4 decode_pairs(uint dtype, uvec2 pairs)
{
    if (dtype == FLOAT16 && UNPACKS_EXACTLY)
        return vec4(unpackHalf2x16(pairs.x), unpackHalf2x16(pairs.y));
    return decode(dtype, pairs.xxyy >> uvec4(0, 16, 0, 16) & 0xffff);
}

uvec2 encode_pairs(uint dtype, vec4 x)
{
    if (dtype == FLOAT16 && PACKS_TO_NEAREST) {
        // The device makes 0x7fff of any NaN, and everything else here makes 0x7e00.
        const uvec2 pairs = uvec2(packHalf2x16(x.xy), packHalf2x16(x.zw));
        return pairs - (((pairs & 0x7fff7fff) + 0x00010001 & 0x80008000) >> 15) * 0x1ff;
    }
    const uvec4 bits = encode(dtype, x);
    return bits.xz | bits.yw << 16;
}

// As they would be after a store and a load. A compiler drops a packing and an unpacking that have
// nothing between them, and cannot know that this index is 0.
vec4 round_to(uint dtype, vec4 x)
{
    if (dtype == FLOAT16 && PACKS_TO_NEAREST)
        return decode_pairs(dtype, uvec2(packHalf2x16(x.xy), packHalf2x16(x.zw)) ^ gl_WorkGroupID.z);
    return decode(dtype, encode(dtype, x));
}

// Four neighbours of this many bits each, from the first of the words.
uvec4 elements_in(uvec4 words, uint bits)
{
    if (bits == 32)
        return words;
    return (bits == 16 ? words.xxyy : words.xxxx) >> uvec4(0, 1, 2, 3) * bits % 32 & (1u << bits) - 1;
}

#endif
