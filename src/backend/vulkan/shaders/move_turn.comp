#version 460
// Transposes in registers: a thread loads a few chunks and stores as many, and every element's new
// place is known when the pipeline is made. With no shared memory and no barrier, it runs like a copy.
#include "access.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint BITS = 8;
layout(constant_id = 2) const uint CHUNKS = 2;
layout(constant_id = 3) const bool INTERLEAVES = false; // Else the stored chunks are dealt out.
layout(constant_id = 4) const uint RANK = 1;

const uint WIDTH = 128 / BITS;

// All counts are in chunks. The axis of neighbouring threads comes first.
struct Axis {
    uvec2 per_extent;
    uint extent, source_stride, destination_stride;
};

layout(binding = 0, std430) uniform Parameters {
    uvec2 source, destination;
    uint source_origin, destination_origin;
    uint source_step, destination_step; // Between a thread's chunks.
    uint count;
    Axis axes[16];
} p;

void main()
{
    uint rest = group_index() * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
    if (rest >= p.count)
        return;
    uint from = p.source_origin, to = p.destination_origin;
    [[unroll]] for (uint axis = 0; axis < RANK; axis++) {
        const uint outer = axis + 1 < RANK ? divide(rest, p.axes[axis].per_extent) : 0;
        const uint i = rest - outer * p.axes[axis].extent;
        rest = outer;
        from += i * p.axes[axis].source_stride;
        to += i * p.axes[axis].destination_stride;
    }

    uvec4 chunks[CHUNKS];
    [[unroll]] for (uint c = 0; c < CHUNKS; c++)
        chunks[c] = Quads(p.source).at[from + c * p.source_step];
    [[unroll]] for (uint c = 0; c < CHUNKS; c++) {
        uvec4 packed = uvec4(0);
        [[unroll]] for (uint v = 0; v < WIDTH; v++) {
            const uint place = INTERLEAVES ? c * WIDTH + v : v * CHUNKS + c;
            put_element(packed, v, BITS,
                        INTERLEAVES ? element_of(chunks[place % CHUNKS], place / CHUNKS, BITS)
                                    : element_of(chunks[place / WIDTH], place % WIDTH, BITS));
        }
        Quads(p.destination).at[to + c * p.destination_step] = packed;
    }
}
