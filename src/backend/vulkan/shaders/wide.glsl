// 64-bit integers as (low, high), since shaderInt64 is optional.
#ifndef WIDE_GLSL
#define WIDE_GLSL

const uvec2 WIDE_ZERO = uvec2(0), WIDE_ONE = uvec2(1, 0);

bool wide_is_negative(uvec2 a)
{
    return int(a.y) < 0;
}

bool wide_less(uvec2 a, uvec2 b)
{
    return a.y < b.y || (a.y == b.y && a.x < b.x);
}

int wide_top_bit(uvec2 a)
{
    return a.y != 0 ? 32 + findMSB(a.y) : findMSB(a.x);
}

uvec2 wide_add(uvec2 a, uvec2 b)
{
    uint carry;
    const uint low = uaddCarry(a.x, b.x, carry);
    return uvec2(low, a.y + b.y + carry);
}

uvec2 wide_subtract(uvec2 a, uvec2 b)
{
    return uvec2(a.x - b.x, a.y - b.y - uint(a.x < b.x));
}

uvec2 wide_negate_if(bool negate, uvec2 a)
{
    return negate ? wide_subtract(WIDE_ZERO, a) : a;
}

uvec2 wide_multiply(uvec2 a, uvec2 b)
{
    uint high, low;
    umulExtended(a.x, b.x, high, low);
    return uvec2(low, high + a.x * b.y + a.y * b.x);
}

// These two shift by less than 64.
uvec2 wide_left(uvec2 a, uint n)
{
    const uint m = n & 31;
    return n >= 32 ? uvec2(0, a.x << m) : uvec2(a.x << m, a.y << m | a.x >> 1 >> 31 - m);
}

uvec2 wide_right(uvec2 a, uint n)
{
    const uint m = n & 31;
    return n >= 32 ? uvec2(a.y >> m, 0) : uvec2(a.x >> m | a.y << 1 << 31 - m, a.y >> m);
}

// The low `bits` set, for 1 to 64 of them.
uvec2 wide_mask(uint bits)
{
    return wide_right(uvec2(~0u), 64 - bits);
}

uvec2 wide_sign_extend(uvec2 a, uint bits)
{
    if (bits == 64)
        return a;
    const int low = bitfieldExtract(int(a.x), 0, int(bits));
    return uvec2(low, low >> 31);
}

// Unsigned, by a divisor that is not zero.
uvec2 wide_divide(uvec2 a, uvec2 b, out uvec2 rest)
{
    if ((a.y | b.y) == 0) {
        rest = uvec2(a.x % b.x, 0);
        return uvec2(a.x / b.x, 0);
    }
    uvec2 quotient = WIDE_ZERO;
    for (int shift = wide_top_bit(a) - wide_top_bit(b); shift >= 0; shift--) {
        const uvec2 part = wide_left(b, shift);
        const bool fits = !wide_less(a, part);
        quotient = wide_left(quotient, 1) | uvec2(fits, 0);
        a = fits ? wide_subtract(a, part) : a;
    }
    rest = a;
    return quotient;
}

#endif
