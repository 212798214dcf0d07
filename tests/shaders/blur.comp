#version 450
#include <dunnage/view.glsl>
// Of [1, channels, rows, columns]: each element, plus the one two rows up and the one to its right,
// which are held at the edges, times its channel's gain.
layout(local_size_x = 4, local_size_y = 3) in;
layout(push_constant) uniform Arguments { DunnageView x; DunnageView y; };
layout(binding = 0) readonly buffer Gains { float gains[]; };

uvec2 at(DunnageView view, uint row, uint column)
{
    const ivec3 strides = ivec3(view.strides[1], view.strides[2], view.strides[3]);
    const ivec3 offsets = ivec3(gl_WorkGroupID.z, row, column) * strides;
    return dunnage_offset(view, offsets.x + offsets.y + offsets.z);
}

void main()
{
    const uint row = gl_GlobalInvocationID.y, column = gl_GlobalInvocationID.x;
    if (row >= y.shape[2] || column >= y.shape[3])
        return;
    const float sum = DunnageFloat(at(x, row, column)).value +
                      DunnageFloat(at(x, max(row, 2) - 2, column)).value +
                      DunnageFloat(at(x, row, min(column + 1, x.shape[3] - 1))).value;
    DunnageFloat(at(y, row, column)).value = sum * gains[gl_WorkGroupID.z];
}
