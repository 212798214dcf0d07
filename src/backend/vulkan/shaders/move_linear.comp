#version 460
// An aligned, contiguous copy: 16 bytes a thread.
#include "common.glsl"

layout(local_size_x_id = 0) in;

layout(push_constant) uniform Parameters {
    uvec2 destination, source;
    uint chunks;
} p;

void main()
{
    const uint chunk = group_index() * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
    if (chunk < p.chunks)
        Quads(p.destination).at[chunk] = Quads(p.source).at[chunk];
}
