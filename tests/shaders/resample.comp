#version 450
// Samples the source at the centre of each texel of the result.
layout(local_size_x = 1) in;
layout(binding = 0) uniform sampler2D source;
layout(binding = 1, rgba32f) writeonly uniform image2D result;

void main()
{
    vec2 centre = (vec2(gl_WorkGroupID.xy) + 0.5) / vec2(gl_NumWorkGroups.xy);
    imageStore(result, ivec2(gl_WorkGroupID.xy), textureLod(source, centre, 0));
}
