#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
// Needs the addresses at offsets 8, 16, 24 and 40, each in another way. The rest may be null.
// Mesa 26 loads from an address that a whole group shares even in a branch that is not taken, so
// what may be null is read at an index that differs within the group.
layout(local_size_x = 2) in;
layout(constant_id = 0) const bool SPECIALIZED = false;
layout(buffer_reference, buffer_reference_align = 4) buffer Ints { int at[]; };
layout(push_constant) uniform Constants {
    uint count;
    uint flags;
    Ints result;
    Ints passed;
    uvec2 raw;
    Ints pair[2];
    Ints unused, flagged, tested, specialized, skipped, late;
};

int element(Ints from, uint i)
{
    return from.at[i];
}

void main()
{
    uint i = gl_GlobalInvocationID.x;
    if (i >= count || gl_GlobalInvocationID.y >= count)
        return;
    int sum = element(passed, i);
    if (flags > 0)
        sum += element(flagged, i);
    Ints maybe = tested;
    if (uvec2(maybe) != uvec2(0))
        sum += maybe.at[i];
    if (SPECIALIZED)
        sum += specialized.at[i];
    for (uint k = 0; k < count; k++)
        sum += Ints(raw).at[k];
    atomicAdd(result.at[i], sum + pair[1].at[i]);
    for (uint k = 0; k < count; k++) {
        if ((flags & 2) == 0)
            break;
        result.at[i] += skipped.at[i + k];
    }
    if (flags == 0)
        return;
    result.at[i] += late.at[i];
}
