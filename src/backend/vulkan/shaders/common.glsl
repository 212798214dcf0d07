// What every shader starts with: memory by device address, and indices in 32 bits.
#ifndef COMMON_GLSL
#define COMMON_GLSL

#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_scalar_block_layout : require // Only for std430 uniform blocks.
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require

layout(buffer_reference, buffer_reference_align = 1) buffer Bytes { uint8_t at[]; };
layout(buffer_reference, buffer_reference_align = 2) buffer Halves { uint16_t at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(buffer_reference, buffer_reference_align = 8) buffer Pairs { uvec2 at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer Quads { uvec4 at[]; };

// A launch's groups are one row, which the host folds where the device's limit is lower.
uint group_index()
{
    return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
}

// What the device's floats can be relied on for; see dn_vk_limits.
layout(constant_id = 60) const bool KEEPS_SPECIALS = false;  // Infinity, NaN and -0, in float32.
layout(constant_id = 61) const bool UNPACKS_EXACTLY = false; // unpackHalf2x16 keeps denormals too.
layout(constant_id = 62) const bool PACKS_TO_NEAREST = false;

// Mesa's software driver compiles a shader anew for each launch if its branches or arrays follow
// from parameters alone. Read at this index, they do not; on other devices it is a plain 0.
layout(constant_id = 63) const bool SOFTWARE_DEVICE = false;

uint opaque_zero()
{
    return SOFTWARE_DEVICE ? gl_WorkGroupID.z : 0;
}

uvec2 advance(uvec2 address, uint bytes)
{
    uint carry;
    address.x = uaddCarry(address.x, bytes, carry);
    address.y += carry;
    return address;
}

// Division by multiplying, for n below 2^31. The host makes `by` with dn_vk_divisor_of().
uint divide(uint n, uvec2 by)
{
    uint high, low;
    umulExtended(n, by.x, high, low);
    return (high + n) >> by.y;
}

#endif
