// Decodes the block formats of layout/blocks.h, whose row arrives as specialization constants. A block
// is named by its operand and its offset there in bytes.
#ifndef BLOCKS_GLSL
#define BLOCKS_GLSL

#include "matrices.glsl"

// As kernels/compute/packing.c packs them. FORMAT is 0 for an operand that is not in blocks.
layout(constant_id = 40) const uint FORMAT = 0;
layout(constant_id = 41) const uint LEVEL_FIELDS = 0;
layout(constant_id = 42) const uint GROUP_FIELDS = 0;
layout(constant_id = 43) const uint BIASES = 0;
layout(constant_id = 44) const uint ALIGNMENT = 1; // Of every block, or row of plain weights, in bytes.

const uint BLOCK_ELEMENTS = 1u << (FORMAT & 15), BLOCK_BYTES = FORMAT >> 4 & 511;
const uint SCALE_OFFSET = FORMAT >> 13 & 255, SCALE_TYPE = FORMAT >> 21 & 3;
const uint MINIMUM = FORMAT >> 23 & 3, GROUPING = FORMAT >> 25 & 3;
const uint GROUP_ELEMENTS = 16u << (FORMAT >> 27 & 1);
const bool HAS_CODEBOOK = FORMAT >> 28 != 0;
const uint LOW = LEVEL_FIELDS & 0xffff, HIGH = LEVEL_FIELDS >> 16;
const uint GROUP_LOW = GROUP_FIELDS & 0xffff, GROUP_HIGH = GROUP_FIELDS >> 16;

const uint SCALE_FLOAT16 = 0, SCALE_FLOAT32 = 1, SCALE_EXPONENT = 2;
const uint NO_MINIMUM = 0, MINIMUM_ADDED = 1, MINIMUM_SUBTRACTED = 2;
const uint UNGROUPED = 0, GROUP_SCALES = 1, GROUP_NIBBLES = 2, GROUP_SIXES = 3;

// Threads that read different entries of a uniform block take turns; of shared memory they do not.
// One to spare, or older glslang gives it the type of the parameters' array, which is invalid here.
shared float codebook[16 + 1];

// Every thread of the workgroup calls this first.
void load_codebook()
{
    if (!HAS_CODEBOOK)
        return;
    if (gl_LocalInvocationID.x < 16)
        codebook[gl_LocalInvocationID.x] = codebook_entries[gl_LocalInvocationID.x];
    barrier();
}

// ---- Bytes at any alignment. Only aligned words that hold some of them are read. ----

layout(buffer_reference, buffer_reference_align = 8) readonly restrict buffer ReadPairs { uvec2 at[]; };
layout(buffer_reference, buffer_reference_align = 16) readonly restrict buffer ReadQuads { uvec4 at[]; };

uint alignment_at(uint offset)
{
    return (ALIGNMENT | offset) & ~((ALIGNMENT | offset) - 1);
}

uint load_byte(uint m, uint at)
{
    return uint(Bytes(matrices[m].address).at[at]);
}

uint load_half(uint m, uint at, uint alignment)
{
    return alignment >= 2 ? uint(Halves(matrices[m].address).at[at / 2])
                          : load_byte(m, at) | load_byte(m, at + 1) << 8;
}

uint load_word(uint m, uint at, uint alignment)
{
    Words words = Words(matrices[m].address);
    if (alignment >= 4)
        return words.at[at / 4];
    const uint shift = at % 4 * 8;
    return words.at[at / 4] >> shift | words.at[(at + 3) / 4] << 1 << 31 - shift;
}

uvec4 load_sixteen(uint m, uint at, uint alignment)
{
    if (alignment >= 16)
        return ReadQuads(matrices[m].address).at[at / 16];
    ReadPairs pairs = ReadPairs(matrices[m].address);
    const uvec4 first = uvec4(pairs.at[at / 8], pairs.at[at / 8 + 1]);
    if (alignment == 8)
        return first;
    const uvec2 last = pairs.at[(at + 15) / 8];
    const bool odd = (at & 4) != 0;
    const uvec4 low = odd ? uvec4(first.yzw, last.x) : first;
    if (alignment == 4)
        return low;
    // The next words are shifted by multiplying, which on a GPU runs beside selections and masks.
    const uint shift = at % 4 * 8;
    return uvec4(low.yzw, odd ? last.y : last.x) * (2u << 31 - shift) + (low >> shift);
}

// ---- Fields. Several items are held a byte each. ----

uint field_offset(uint f) { return f & 255; }
uint field_bits(uint f) { return f >> 8 & 15; }
uint field_span(uint f) { return 1u << (f >> 12); }

uint byte_of_item(uint f, uint i)
{
    const uint span = field_span(f);
    return field_offset(f) + i / (span * 8 / field_bits(f)) * span + i % span;
}

uint shift_of_item(uint f, uint i)
{
    return i / field_span(f) * field_bits(f) % 8;
}

uint items_in(uint f, uint bytes, uint shift)
{
    const uint bits = field_bits(f);
    return bits == 8 ? bytes ^ 0x80808080u : bytes >> shift & ((1u << bits) - 1) * 0x01010101u;
}

// Four bits, into the lowest of a byte each.
uint spread(uint bits)
{
    return (bits & 15) * 0x00204081u & 0x01010101u;
}

uint load_item(uint m, uint block, uint f, uint i)
{
    if (field_bits(f) == 0)
        return 0;
    return items_in(f, load_byte(m, block + byte_of_item(f, i)), shift_of_item(f, i)) & 255;
}

// These two are for fields of levels, whose span is 16 or more unless they are plain rows of bits.
uint load_four_items(uint m, uint block, uint f, uint i)
{
    if (field_bits(f) == 0)
        return 0;
    const uint at = block + byte_of_item(f, i);
    if (field_span(f) == 1)
        return spread(load_byte(m, at) >> i % 8);
    return items_in(f, load_word(m, at, alignment_at(field_offset(f))), shift_of_item(f, i));
}

uvec4 sixteen_items_in(uint f, uvec4 bytes, uint shift)
{
    return uvec4(items_in(f, bytes.x, shift), items_in(f, bytes.y, shift),
                 items_in(f, bytes.z, shift), items_in(f, bytes.w, shift));
}

uvec4 load_sixteen_items(uint m, uint block, uint f, uint i)
{
    if (field_bits(f) == 0)
        return uvec4(0);
    const uint at = block + byte_of_item(f, i), alignment = alignment_at(field_offset(f));
    if (field_span(f) > 1)
        return sixteen_items_in(f, load_sixteen(m, at, alignment), shift_of_item(f, i));
    const uint bits = load_half(m, at, alignment);
    return uvec4(spread(bits), spread(bits >> 4), spread(bits >> 8), spread(bits >> 12));
}

// ---- Values ----

// What a run of 16 neighbours shares: each is scale × (level - zero) + offset.
struct Run {
    float scale, zero, offset;
};

// Bits that are put into the mantissa of a power of two add their value to it. A GPU does that and a
// subtraction several times sooner than it converts an integer.
vec4 less_zero(uvec4 placed, vec4 powers, float zero)
{
    precise vec4 difference = uintBitsToFloat(placed | floatBitsToUint(powers)) - (powers + zero);
    return difference;
}

vec4 bytes_less_zero(uint bytes, float zero)
{
    const uvec4 placed = uvec2(bytes, bytes >> 16).xxyy & uvec2(0xff, 0xff00).xyxy;
    return less_zero(placed, vec2(1 << 23, 1 << 15).xyxy, zero);
}

// Sooner still, where a factor does no harm: integers below 1,024 are float16 denormals, which one
// instruction widens. These two give them times WIDENED_ONE.
const float WIDENED_ONE = 1.0 / (1 << 24);

vec2 widen_halves(uint pair)
{
    return UNPACKS_EXACTLY ? unpackHalf2x16(pair) : vec2(pair & 0xffff, pair >> 16) * WIDENED_ONE;
}

vec4 widen_bytes(uint bytes)
{
    return vec4(widen_halves(bytes & 0x00ff00ff), widen_halves(bytes >> 8 & 0x00ff00ff)).xzyw;
}

// Four levels as numbers, before their run's scale and offset.
vec4 numbers_of(uint levels, Run run)
{
    if (!HAS_CODEBOOK)
        return bytes_less_zero(levels, run.zero);
    return vec4(codebook[levels & 15], codebook[levels >> 8 & 15], codebook[levels >> 16 & 15],
                codebook[levels >> 24]);
}

vec4 scale_numbers(vec4 numbers, Run run)
{
    return MINIMUM == NO_MINIMUM ? numbers * run.scale : fma(numbers, vec4(run.scale), vec4(run.offset));
}

// The block's scale, and its minimum if it has one.
vec2 load_factors(uint m, uint block)
{
    const uint at = block + SCALE_OFFSET, alignment = alignment_at(SCALE_OFFSET);
    if (SCALE_TYPE == SCALE_FLOAT32)
        return vec2(uintBitsToFloat(load_word(m, at, alignment)), 0);
    if (SCALE_TYPE == SCALE_EXPONENT) {
        const uint exponent = load_byte(m, at);
        return vec2(uintBitsToFloat(exponent < 2 ? 0x00200000u << exponent : exponent - 1 << 23), 0);
    }
    uint both;
    if (GROUPING == GROUP_SIXES) // The same load as the groups', which follow.
        both = load_sixteen(m, at, alignment).x;
    else
        both = MINIMUM == NO_MINIMUM ? load_half(m, at, alignment) : load_word(m, at, alignment);
    return uintBitsToFloat(uvec2(float16_to_float32(both & 0xffff), float16_to_float32(both >> 16)));
}

// The scales of two neighbouring groups of GROUP_SIXES, and then their minima, a byte each. A unit of
// weights has both groups, so the work is shared. The later groups have only their upper two bits
// where the earlier ones have all six, and one mask that says so takes fewer instructions than a choice.
uint load_sixes(uint m, uint block, uint pair)
{
    const uvec3 words = load_sixteen(m, block, ALIGNMENT).yzw;
    const uint shift = pair % 2 * 16, later = pair & 2, mask = 0x3f3f - later / 2 * 0x0f0f;
    const uvec2 both = words.xy >> shift + later & mask | words.zz >> shift + uvec2(0, 4) & ~mask;
    return (both.x & 0xffff | both.y << 16) & 0x3f3f3f3f;
}

// A group's scale and minimum.
vec2 load_group(uint m, uint block, uint group)
{
    uint both; // In the two halves.
    if (GROUPING == GROUP_SCALES) {
        both = load_item(m, block, GROUP_LOW, group) |
               load_item(m, block, GROUP_HIGH, group) << field_bits(GROUP_LOW);
    } else if (GROUPING == GROUP_NIBBLES) {
        both = load_byte(m, block + field_offset(GROUP_LOW) + group) * 0x1001 & 0x000f000f;
    } else {
        both = load_sixes(m, block, group / 2) >> group % 2 * 8 & 0x00ff00ff;
    }
    return fma(widen_halves(both), vec2(1 / WIDENED_ONE), vec2(-float(BIASES >> 8)));
}

// Of the block's element i.
Run load_run(uint m, uint block, uint i)
{
    vec2 factors = load_factors(m, block);
    if (GROUPING != UNGROUPED)
        factors *= load_group(m, block, i / GROUP_ELEMENTS);
    return Run(factors.x, float(BIASES & 255), MINIMUM == MINIMUM_SUBTRACTED ? -factors.y : factors.y);
}

// The block's four values from element i, a multiple of four.
vec4 load_block_quad(uint m, uint block, uint i)
{
    const uint levels = load_four_items(m, block, LOW, i) | load_four_items(m, block, HIGH, i) << field_bits(LOW);
    const Run run = load_run(m, block, i);
    return scale_numbers(numbers_of(levels, run), run);
}

#endif
