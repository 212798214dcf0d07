// Loading and storing elements of any size, alone or packed in up to 16 bytes. `at` counts from
// `base` in units of what is accessed. No store touches a neighbouring element.
#ifndef ACCESS_GLSL
#define ACCESS_GLSL

#include "common.glsl"

uvec4 load_bits(uvec2 base, uint at, uint bits)
{
    switch (bits) {
    case 4: return uvec4(uint(Bytes(base).at[at >> 1]) >> (at & 1) * 4 & 15, 0, 0, 0);
    case 8: return uvec4(uint(Bytes(base).at[at]), 0, 0, 0);
    case 16: return uvec4(uint(Halves(base).at[at]), 0, 0, 0);
    case 32: return uvec4(Words(base).at[at], 0, 0, 0);
    case 64: return uvec4(Pairs(base).at[at], 0, 0);
    default: return Quads(base).at[at];
    }
}

// The word that holds an element of up to 32 bits, and the element's place in it.
Words word_around(uvec2 base, uint at, uint bits, out int shift)
{
    const uvec2 address = advance(base, bits == 4 ? at >> 1 : at * (bits / 8));
    shift = int((address.x & 3) * 8 + (bits == 4 ? (at & 1) * 4 : 0));
    return Words(uvec2(address.x & ~3u, address.y));
}

void store_nibble(uvec2 base, uint at, uint value)
{
    int shift;
    Words word = word_around(base, at, 4, shift);
    atomicXor(word.at[0], (word.at[0] ^ value << shift) & 15u << shift);
}

void store_bits(uvec2 base, uint at, uint bits, uvec4 value)
{
    switch (bits) {
    case 4: store_nibble(base, at, value.x); break;
    case 8: Bytes(base).at[at] = uint8_t(value.x); break;
    case 16: Halves(base).at[at] = uint16_t(value.x); break;
    case 32: Words(base).at[at] = value.x; break;
    case 64: Pairs(base).at[at] = value.xy; break;
    default: Quads(base).at[at] = value;
    }
}

uvec2 element_of(uvec4 packed, uint i, uint bits)
{
    if (bits == 64)
        return i == 0 ? packed.xy : packed.zw;
    return uvec2(bitfieldExtract(packed[i * bits / 32], int(i * bits % 32), int(bits)), 0);
}

// Into bits that are zero.
void put_element(inout uvec4 packed, uint i, uint bits, uvec2 element)
{
    if (bits == 64)
        packed |= i == 0 ? uvec4(element, 0, 0) : uvec4(0, 0, element);
    else
        packed[i * bits / 32] |= element.x << i * bits % 32;
}

uint word_of(uvec4 packed, uint i)
{
    const uvec2 pair = (i & 2) != 0 ? packed.zw : packed.xy;
    return (i & 1) != 0 ? pair.y : pair.x;
}

// The 16 bytes after byte `skipped` % 4 of `before`, and on into `words`. A multiplication shifts a
// word into two, and on GPUs runs beside the selections and masks around it.
uvec4 shift_in(uint before, uvec4 words, uint skipped)
{
    const uint factor = 0x01000000u >> skipped % 4 * 8;
    uvec4 carried, unused;
    umulExtended(uvec4(before, words.xyz), uvec4(factor), carried, unused);
    return words * factor + carried;
}

// The 16 bytes after byte `skipped` of `low`, and on into `high`, for elements of `bits`.
uvec4 funnel(uvec4 low, uvec4 high, uint skipped, uint bits)
{
    const bool by_two = (skipped & 8) != 0, by_one = bits == 64 || (skipped & 4) != 0;
    const uvec4 near = by_two ? uvec4(low.zw, high.xy) : low;
    const uvec2 far = by_two ? high.zw : high.xy;
    const uvec4 words = by_one ? uvec4(near.zw, far) : uvec4(near.yzw, far.x);
    return bits >= 32 ? words : shift_in(by_one ? near.y : near.x, words, skipped);
}

// The bytes [begin, end) that lie within one word.
void store_word_part(uvec2 base, uint chunk, uvec4 value, uint begin, uint end, uint bits)
{
    const uint word = word_of(value, begin / 4), at = chunk * 16 + begin;
    [[unroll]] for (uint i = 0; i < 32 - bits; i += bits) {
        if (begin + i / 8 < end)
            store_bits(base, (at + i / 8) / (bits / 8), bits, uvec4(word >> begin % 4 * 8 + i));
    }
}

// Stores the bytes [begin, end) of an aligned 16-byte chunk, where both are multiples of `bits`.
// Each store is a transaction of its own, so a ragged end takes words before bytes.
void store_chunk(uvec2 base, uint chunk, uvec4 value, uint begin, uint end, uint bits)
{
    if (end - begin == 16) {
        Quads(base).at[chunk] = value;
        return;
    }
    [[unroll]] for (uint i = 0; i < 4; i++) {
        if (begin <= 4 * i && 4 * i + 4 <= end)
            Words(base).at[4 * chunk + i] = value[i];
    }
    if (bits < 32) {
        const uint head_end = min(begin + 3 & ~3u, end);
        store_word_part(base, chunk, value, begin, head_end, bits);
        store_word_part(base, chunk, value, max(end & ~3u, head_end), end, bits);
    }
}

#endif
