#version 450
#include <dunnage/view.glsl>

layout(local_size_x = 64) in;
layout(push_constant) uniform Arguments {
    float factor;
    DunnageView x; // At offset 8.
};

void main()
{
    uint i = gl_GlobalInvocationID.x;
    if (i < x.count)
        DunnageFloat(dunnage_element(x, i)).value *= factor;
}
