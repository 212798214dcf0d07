// Reductions of integers and bool, in two words.
#version 460
#include "rows_exact.glsl"

bool input_is_signed()
{
    return is_signed_integer(dtype_of(INPUT));
}

Value widen(uvec2 bits)
{
    if (bytes_of(INPUT) == 8 || !input_is_signed())
        return bits;
    const int low = bitfieldExtract(int(bits.x), 0, int(8 * bytes_of(INPUT)));
    return uvec2(low, low >> 31);
}

Value lowest()
{
    if (!input_is_signed())
        return uvec2(0);
    const uint bits = bits_of(dtype_of(INPUT));
    return bits == 64 ? uvec2(0, SIGN_BIT) : uvec2(~0u << bits - 1, ~0u);
}

Value combine(bool largest, Value a, Value b)
{
    if (!largest)
        return advance(a, b.x) + uvec2(0, b.y);
    const uint flip = input_is_signed() ? SIGN_BIT : 0;
    return (a.y == b.y ? a.x < b.x : (a.y ^ flip) < (b.y ^ flip)) ? b : a;
}

// Long division, which truncates. The depth is below 2^31, so twice a remainder fits.
Value mean_of(Value sum)
{
    const bool negative = input_is_signed() && int(sum.y) < 0;
    const uint divisor = max(shape.depth, 1);
    const Value top = negative ? advance(~sum, 1) : sum;
    Value quotient = uvec2(0, top.y / divisor);
    uint rest = top.y % divisor;
    for (int bit = 31; bit >= 0; bit--) {
        rest = rest << 1 | top.x >> bit & 1;
        if (rest >= divisor) {
            rest -= divisor;
            quotient.x |= 1u << bit;
        }
    }
    return negative ? advance(~quotient, 1) : quotient;
}
