// Joins the parts of attention. A thread takes one quad of a row in up to THREAD_PARTS parts, and
// requests them all at once, since the launch is so small that only its latency counts. Where there
// are more parts, SLICES threads share them.
#version 460
#include "attention.glsl"

layout(constant_id = 11) const uint QUADS = 8; // Of a workgroup.
layout(constant_id = 12) const uint SLICES = 1;

const uint PARTS = QUERIES, THREAD_PARTS = 4;

// What a part holds for a quad. Its extras are its largest score and its total.
struct Share {
    vec4 sums;
    vec2 extras;
};

shared Share slices[SLICES * QUADS];

void add_share(inout Share joined, Share share)
{
    const float factor = weight_of(share.extras.x, joined.extras.x);
    joined.sums = fma(vec4(factor), share.sums, joined.sums);
    joined.extras.y = fma(factor, share.extras.y, joined.extras.y);
}

vec4 load_quad(uint start, uint column, uint size)
{
    return decode_quad(PARTS, fetch_quad(PARTS, start, column, size), column, size);
}

Share join_parts(uint row, uint column, uint slice)
{
    const uint size = shape.value_size, stride = operands[PARTS].element;
    Share shares[THREAD_PARTS], joined = Share(vec4(0), vec2(LOWEST, 0));
    [[unroll]] for (uint i = 0; i < THREAD_PARTS; i++) {
        const uint index = slice + i * SLICES, exists = uint(index < shape.joined_parts);
        const uint start = row_offset(PARTS, row) + index * (size + PART_EXTRAS) * stride;
        const vec4 extras = load_quad(start + size * stride, 0, 2 * exists);
        shares[i] = Share(load_quad(start, column, size * exists),
                          vec2(exists != 0 ? extras.x : LOWEST, extras.y));
        joined.extras.x = larger(joined.extras.x, shares[i].extras.x);
    }
    [[unroll]] for (uint i = 0; i < THREAD_PARTS; i++)
        add_share(joined, shares[i]);
    return joined;
}

void main()
{
    if (!place_group())
        return;
    const uint thread = gl_LocalInvocationID.x, column = 4 * (column_tile * QUADS + thread % QUADS);
    Share joined = join_parts(row_tile, column, thread / QUADS);
    if (SLICES > 1) {
        slices[thread] = joined;
        barrier();
        if (thread >= QUADS)
            return;
        joined = Share(vec4(0), vec2(LOWEST, 0));
        [[unroll]] for (uint i = 0; i < SLICES; i++)
            joined.extras.x = larger(joined.extras.x, slices[i * QUADS + thread].extras.x);
        [[unroll]] for (uint i = 0; i < SLICES; i++)
            add_share(joined, slices[i * QUADS + thread]);
    }
    store_quad(row_offset(DESTINATION, row_tile), column, shape.value_size,
               normalised(joined.sums, joined.extras.y));
}
