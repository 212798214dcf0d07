#version 450
#include <dunnage/view.glsl>
// result[i] += the source's i-th element × factor, for a source of any strides.
layout(local_size_x = 1) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Ints { int at[]; };
layout(push_constant) uniform Constants { int factor; DunnageView source; Ints result; };

void main()
{
    uint i = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
    if (i < source.count)
        result.at[i] += DunnageInt(dunnage_element(source, i)).value * factor;
}
