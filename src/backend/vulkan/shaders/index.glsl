// Indices that come from a tensor: checked, clamped, wrapped or dropped, in 64 bits.
#ifndef INDEX_GLSL
#define INDEX_GLSL

#include "access.glsl"
#include "cast.glsl"

const uint INDEX_CHECK = 0, INDEX_CLAMP = 1, INDEX_WRAP = 2, INDEX_DROP = 3;

// Fills in a dn_fault, if no other thread has.
void raise_fault(uvec2 fault, uint component, uvec2 index)
{
    if (Words(fault).at[0] == 0 && atomicExchange(Words(fault).at[0], 1) == 0) {
        Words(fault).at[1] = component;
        Pairs(fault).at[1] = index;
    }
}

// The position within `extent` that a stored index means. One that is dropped, or fails its
// check and raises the fault, clears `valid` and gives 0.
uvec2 resolve_index(uvec2 stored, uint dtype, uvec2 extent, uint mode, uvec2 fault, uint component,
                    inout bool valid)
{
    const uvec2 index = extend_integer(stored, dtype);
    if (wide_less(index, extent))
        return index;

    const bool negative = is_signed_integer(dtype) && wide_is_negative(index);
    if (mode == INDEX_CLAMP)
        return negative ? WIDE_ZERO : wide_subtract(extent, WIDE_ONE);
    if (mode == INDEX_WRAP) {
        uvec2 rest;
        wide_divide(wide_negate_if(negative, index), extent, rest);
        return negative && rest != WIDE_ZERO ? wide_subtract(extent, rest) : rest;
    }
    const uvec2 from_end = wide_add(index, extent);
    if (mode == INDEX_CHECK && negative && !wide_is_negative(from_end))
        return from_end;
    if (mode == INDEX_CHECK)
        raise_fault(fault, component, index);
    valid = false;
    return WIDE_ZERO;
}

#endif
