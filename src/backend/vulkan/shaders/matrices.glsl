// The operands of a compute shader, as matrices (see layout/matrix.h), read and written four columns
// at a time. The including shader first declares its own parameters, as `struct Shape`.
#ifndef MATRICES_GLSL
#define MATRICES_GLSL

#include "common.glsl"
#include "formats.glsl"
#include "quads.glsl"
#include "steps.glsl"

const uint DESTINATION = 0, INPUT = 1, WEIGHTS = 2, MAX_OPERANDS = 8, MAX_STEPS = 8;

// Offsets count elements, and wrap: a negative stride is its two's complement.
struct Matrix {
    uvec2 address;
    uint origin;
    uint row_stride, column_stride; // Of the outermost axes, which need no division.
};

struct Axis {
    uvec2 by_extent;
    uint extent, stride;
};

// See dn_packing and dn_problem.
struct Packing {
    uvec2 by_block;
    uint weight_rows, parameter_rows;
};

layout(std430, set = 0, binding = 0) uniform Parameters {
    Shape shape;
    Packing packing;
    Matrix matrices[MAX_OPERANDS];
    vec2 step_constants[MAX_STEPS];
    float codebook_entries[16];
    Axis inner_axes[MAX_OPERANDS * 11]; // Of each operand's rows, then columns, innermost first.
};

// The fields of a format are those that kernels/compute/matrices.c packs.
uint dtype_of(uint m) { return format_of(m) & 0xff; }
uint row_rank(uint m) { return format_of(m) >> 8 & 0xf; }
uint column_rank(uint m) { return format_of(m) >> 12 & 0xf; }
uint first_axis(uint m) { return format_of(m) >> 16 & 0xff; }
uint bytes_of(uint m) { return bits_of(dtype_of(m)) / 8; }
bool has_quads(uint m) { return (format_of(m) >> 24 & 1) != 0; }

// How far apart a thread's four columns are. Where rows are not aligned, neighbouring threads take
// neighbouring columns instead, so that together they still write whole lines.
uint spacing_of(uint m) { return 1u << (format_of(m) >> 25); }

// The first column of the four that a thread takes, as the `index`th of a run of such threads.
uint column_of(uint m, uint index) { return spacing_of(m) > 1 ? index : 4 * index; }

uint walk(uint index, uint rank, uint first, uint outer_stride)
{
    uint offset = 0;
    [[unroll]] for (uint i = 1; i < rank; i++) {
        const Axis axis = inner_axes[first + i - 1];
        const uint outer = divide(index, axis.by_extent);
        offset += (index - outer * axis.extent) * axis.stride;
        index = outer;
    }
    return rank == 0 ? 0 : offset + index * outer_stride;
}

uint row_offset(uint m, uint row)
{
    return matrices[m].origin + walk(row, row_rank(m), first_axis(m), matrices[m].row_stride);
}

uint column_offset(uint m, uint column)
{
    const uint first = first_axis(m) + max(row_rank(m), 1) - 1;
    return walk(column, column_rank(m), first, matrices[m].column_stride);
}

// One element's bits, up to 32.
uint load_bits(uint m, uint offset)
{
    const uvec2 address = matrices[m].address;
    if (bytes_of(m) == 4)
        return Words(address).at[offset];
    if (bytes_of(m) == 0)
        return uint(Bytes(address).at[offset / 2]) >> offset % 2 * 4 & 15;
    return bytes_of(m) == 2 ? uint(Halves(address).at[offset]) : uint(Bytes(address).at[offset]);
}

void store_bits(uint m, uint offset, uint bits)
{
    const uvec2 address = matrices[m].address;
    if (bytes_of(m) == 4)
        Words(address).at[offset] = bits;
    else if (bytes_of(m) == 2)
        Halves(address).at[offset] = uint16_t(bits);
    else
        Bytes(address).at[offset] = uint8_t(bits);
}

// Of four columns. Where they are one quad, only the first counts.
uvec4 column_offsets(uint m, uint column)
{
    uvec4 offsets = uvec4(column_offset(m, column));
    if (!has_quads(m)) {
        [[unroll]] for (uint i = 1; i < 4; i++)
            offsets[i] = column_offset(m, column + i * spacing_of(m));
    }
    return offsets;
}

// Which of four columns exist, if a row has `count` from the first on. None for 0 or less.
bvec4 existing(uint m, int count)
{
    return lessThan(ivec4(0, 1, 2, 3) * int(spacing_of(m)), ivec4(count));
}

// Four columns as they are stored, or else these bits. Converting them would wait for the load, so
// that is left to decode_quad().
uvec4 fetch_or(uint m, uvec4 offsets, bvec4 wanted, uvec4 bits)
{
    if (!has_quads(m)) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            if (wanted[i])
                bits[i] = load_bits(m, offsets[i]);
        }
    } else if (wanted.x) {
        if (bytes_of(m) == 4)
            bits = Quads(matrices[m].address).at[offsets.x / 4];
        else if (bytes_of(m) == 2)
            bits.xy = Pairs(matrices[m].address).at[offsets.x / 4];
        else if (bytes_of(m) == 1)
            bits.x = Words(matrices[m].address).at[offsets.x / 4];
        else
            bits.x = uint(Halves(matrices[m].address).at[offsets.x / 4]);
    }
    return bits;
}

uvec4 fetch_at(uint m, uvec4 offsets, bvec4 wanted)
{
    return fetch_or(m, offsets, wanted, uvec4(0));
}

vec4 decode_quad(uint m, uvec4 bits)
{
    if (has_quads(m) && bytes_of(m) == 2)
        return decode_pairs(dtype_of(m), bits.xy);
    return decode(dtype_of(m), has_quads(m) ? elements_in(bits, bits_of(dtype_of(m))) : bits);
}

vec4 load_quad(uint m, uint row_start, uint column, int count)
{
    const uvec4 offsets = row_start + column_offsets(m, column);
    return decode_quad(m, fetch_at(m, offsets, existing(m, count)));
}

void store_quad_bits(uint m, uint row_start, uint column, int count, uvec4 bits)
{
    const uvec4 offsets = row_start + column_offsets(m, column);
    const bvec4 wanted = existing(m, count);
    if (!has_quads(m)) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            if (wanted[i])
                store_bits(m, offsets[i], bits[i]);
        }
    } else if (wanted.x) {
        if (bytes_of(m) == 4)
            Quads(matrices[m].address).at[offsets.x / 4] = bits;
        else
            Pairs(matrices[m].address).at[offsets.x / 4] = bits.xz | bits.yw << 16;
    }
}

void store_quad(uint m, uint row_start, uint column, int count, vec4 x)
{
    if (has_quads(m) && bytes_of(m) == 2) {
        const uvec2 pairs = encode_pairs(dtype_of(m), x);
        if (count > 0)
            Pairs(matrices[m].address).at[(row_start + column_offset(m, column)) / 4] = pairs;
    } else {
        store_quad_bits(m, row_start, column, count, encode(dtype_of(m), x));
    }
}

bvec4 are_nan(vec4 x)
{
    return greaterThan(floatBitsToUint(x) & ~SIGN_BIT, uvec4(INFINITY_BITS));
}

// The larger, or NaN if either is. The inner choice may become max(), which loses NaN.
vec4 max_of(vec4 a, vec4 b)
{
    return mix(mix(mix(a, b, greaterThan(b, a)), a, are_nan(a)), b, are_nan(b));
}

#endif
