#version 460
// Between a few planes and their interleaved form, in registers: a thread holds one chunk of each
// plane, and every element's new place is known when the pipeline is made.
#include "access.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint BITS = 8;
layout(constant_id = 2) const uint CHANNELS = 2;
layout(constant_id = 3) const bool INTERLEAVES = false; // The planes are the source.
layout(constant_id = 4) const uint RANK = 1;

const uint WIDTH = 128 / BITS;

// All counts are in chunks. The axis along the planes comes first, and the channels' is left out.
struct Axis {
    uvec2 per_extent;
    uint extent, planar_stride, interleaved_stride;
};

layout(binding = 0, std430) uniform Parameters {
    uvec2 planar, interleaved;
    uint planar_origin, interleaved_origin, channel_stride, count;
    Axis axes[12];
} p;

void main()
{
    uint rest = group_index() * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
    if (rest >= p.count)
        return;
    uint planar = p.planar_origin, interleaved = p.interleaved_origin;
    [[unroll]] for (uint axis = 0; axis < RANK; axis++) {
        const uint outer = axis + 1 < RANK ? divide(rest, p.axes[axis].per_extent) : 0;
        const uint i = rest - outer * p.axes[axis].extent;
        rest = outer;
        planar += i * p.axes[axis].planar_stride;
        interleaved += i * p.axes[axis].interleaved_stride;
    }

    uvec4 chunks[CHANNELS];
    [[unroll]] for (uint c = 0; c < CHANNELS; c++) {
        chunks[c] = INTERLEAVES ? Quads(p.planar).at[planar + c * p.channel_stride]
                                : Quads(p.interleaved).at[interleaved + c];
    }
    [[unroll]] for (uint c = 0; c < CHANNELS; c++) {
        uvec4 packed = uvec4(0);
        [[unroll]] for (uint v = 0; v < WIDTH; v++) {
            const uint place = INTERLEAVES ? c * WIDTH + v : v * CHANNELS + c;
            put_element(packed, v, BITS,
                        INTERLEAVES ? element_of(chunks[place % CHANNELS], place / CHANNELS, BITS)
                                    : element_of(chunks[place / WIDTH], place % WIDTH, BITS));
        }
        if (INTERLEAVES)
            Quads(p.interleaved).at[interleaved + c] = packed;
        else
            Quads(p.planar).at[planar + c * p.channel_stride] = packed;
    }
}
