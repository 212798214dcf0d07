#version 460
// Splits a few interleaved channels into planes, or joins 2 or 4 planes, in a thread's registers.
// Every element's new place is known when the pipeline is made, so it runs like a copy.
#include "access.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint BITS = 8;
layout(constant_id = 2) const uint CHANNELS = 2;
layout(constant_id = 3) const bool SPLITS = false;
layout(constant_id = 4) const uint RANK = 1;

const uint WIDTH = 128 / BITS, STORES = SPLITS ? CHANNELS : 1, PIXELS = WIDTH * STORES / CHANNELS;

// The source counts loads, and the destination stores. The axis of neighbouring threads is first.
struct Axis {
    uvec2 per_extent;
    uint extent, source_stride, destination_stride;
};

layout(binding = 0, std430) uniform Parameters {
    uvec2 source, destination;
    uint source_origin, destination_origin;
    uint plane_pitch;
    uint count;
    Axis axes[12];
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

    uvec4 loads[CHANNELS];
    [[unroll]] for (uint c = 0; c < CHANNELS; c++)
        loads[c] = load_bits(p.source, from + c * (SPLITS ? 1 : p.plane_pitch), PIXELS * BITS);
    [[unroll]] for (uint c = 0; c < STORES; c++) {
        uvec4 packed = uvec4(0);
        [[unroll]] for (uint v = 0; v < WIDTH; v++) {
            const uint place = v * CHANNELS + c;
            put_element(packed, v, BITS,
                        SPLITS ? element_of(loads[place / WIDTH], place % WIDTH, BITS)
                               : element_of(loads[v % CHANNELS], v / CHANNELS, BITS));
        }
        Quads(p.destination).at[to + c * p.plane_pitch] = packed;
    }
}
