// A word for each operand of a compute shader, which says how it is stored.
#ifndef FORMATS_GLSL
#define FORMATS_GLSL

layout(constant_id = 0) const uint FORMAT_0 = 0;
layout(constant_id = 1) const uint FORMAT_1 = 0;
layout(constant_id = 2) const uint FORMAT_2 = 0;
layout(constant_id = 3) const uint FORMAT_3 = 0;
layout(constant_id = 4) const uint FORMAT_4 = 0;
layout(constant_id = 5) const uint FORMAT_5 = 0;
layout(constant_id = 6) const uint FORMAT_6 = 0;
layout(constant_id = 7) const uint FORMAT_7 = 0;

uint format_of(uint m)
{
    return m == 0 ? FORMAT_0 : m == 1 ? FORMAT_1 : m == 2 ? FORMAT_2 : m == 3 ? FORMAT_3
         : m == 4 ? FORMAT_4 : m == 5 ? FORMAT_5 : m == 6 ? FORMAT_6 : FORMAT_7;
}

#endif
