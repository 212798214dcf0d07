// A strided view, for kernels with a DUNNAGE_AS_VIEW parameter. Put a DunnageView in the push
// constants, at the parameter's offset:
//
//     layout(push_constant) uniform Arguments { DunnageView x; };
//     if (i < x.count) DunnageFloat(dunnage_element(x, i)).value *= 2.0;
//
// It needs no 64-bit integers, so a view has fewer than 2^31 elements and reaches no further.
// Compiled shaders depend on the members' places, so a later version can only append to them.
#ifndef DUNNAGE_VIEW_GLSL
#define DUNNAGE_VIEW_GLSL

#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require

layout(buffer_reference, std430, buffer_reference_align = 8) readonly buffer DunnageView {
    uvec2 address; // Of coordinate zero.
    uint element_bytes;
    uint count;
    uint rank;
    uint shape[12];
    int strides[12]; // In elements.
};

// One element at an address. Other types can be declared alike.
layout(buffer_reference, buffer_reference_align = 4) buffer DunnageFloat { float value; };
layout(buffer_reference, buffer_reference_align = 4) buffer DunnageInt { int value; };
layout(buffer_reference, buffer_reference_align = 4) buffer DunnageUint { uint value; };

// The address `offset` elements from coordinate zero: a sum of coordinates times strides.
uvec2 dunnage_offset(DunnageView view, int offset)
{
    int high, low;
    imulExtended(offset, int(view.element_bytes), high, low);
    uint carry;
    uint sum = uaddCarry(view.address.x, uint(low), carry);
    return uvec2(sum, view.address.y + uint(high) + carry);
}

// The address of the element that comes `index`th in row-major order.
uvec2 dunnage_element(DunnageView view, uint index)
{
    int offset = 0;
    for (int axis = int(view.rank) - 1; axis >= 0; axis--) {
        offset += int(index % view.shape[axis]) * view.strides[axis];
        index /= view.shape[axis];
    }
    return dunnage_offset(view, offset);
}

#endif
