#version 450
// Counts its groups, and notes the grid.
layout(local_size_x = 1) in;
layout(binding = 0) buffer Tally { uint groups, x, y, z; };

void main()
{
    atomicAdd(groups, 1u);
    if (gl_WorkGroupID == uvec3(0)) {
        x = gl_NumWorkGroups.x;
        y = gl_NumWorkGroups.y;
        z = gl_NumWorkGroups.z;
    }
}
