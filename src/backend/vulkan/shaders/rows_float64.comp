// Reductions of float64. A shader of its own, since only some devices can load it.
#version 460
#include "rows_exact.glsl"

Value widen(uvec2 bits)
{
    return bits;
}

Value lowest()
{
    return uvec2(0, 0xfff00000u);
}

bool is_nan(Value x)
{
    return (x.y & ~SIGN_BIT | uint(x.x != 0)) > 0x7ff00000u;
}

Value combine(bool largest, Value a, Value b)
{
    if (!largest)
        return unpackDouble2x32(packDouble2x32(a) + packDouble2x32(b));
    return is_nan(b) || (!is_nan(a) && packDouble2x32(b) > packDouble2x32(a)) ? b : a;
}

Value mean_of(Value sum)
{
    if (shape.depth == 0)
        return uvec2(0, 0x7ff80000u);
    return unpackDouble2x32(packDouble2x32(sum) / double(shape.depth));
}
