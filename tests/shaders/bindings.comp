#version 450
// An ordinary shader, which knows nothing of the library: result = source × SCALE + bias + offset.
layout(local_size_x_id = 0) in;
layout(constant_id = 7) const int SCALE = 1;
layout(set = 0, binding = 3) readonly buffer Source { int source[]; };
layout(set = 0, binding = 5) buffer Unused { int unused[]; };
layout(set = 2, binding = 0) buffer Result { int result[]; };
layout(set = 2, binding = 1) uniform Bias { int bias; };
layout(push_constant) uniform Constants { int offset; };

void main()
{
    uint i = gl_GlobalInvocationID.x;
    if (i < result.length())
        result[i] = source[i] * SCALE + bias + offset;
}
