// Putting a chunk together from elements that still have their neighbours' bits above them.
#ifndef NARROW_GLSL
#define NARROW_GLSL

// Elements are set from the first on, and each overwrites what the one before left over.
void set_element(inout uvec4 packed, uint i, uint bits, uvec2 element)
{
    const uint word = i * bits / 32, shift = i * bits % 32;
    packed[word] =
        shift == 0 ? element.x : bitfieldInsert(packed[word], element.x, int(shift), int(bits));
    if (bits == 64)
        packed[word | 1] = element.y;
}

#endif
