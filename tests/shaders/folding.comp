// Each thread writes what all manner of constructs make of two constants and of its own number.
#version 460
layout(local_size_x = 4) in;
layout(binding = 0) buffer Results { uint results[4][64]; };
layout(constant_id = 0) const uint A = 0;
layout(constant_id = 1) const uint B = 0;
layout(constant_id = 2) const bool C = true;

const uint DERIVED = A * 3 + (B >> 1);

uint count = 0;

uint put(uint value)
{
    results[gl_LocalInvocationIndex][count++] = value;
    return 7;
}

void put(bool value)
{
    put(uint(value));
}

void operators(uint a, uint b)
{
    put(a + b), put(a - b), put(a * b), put(a / max(b, 1)), put(a % max(b, 1)), put(uint(-int(a)));
    put(a << b % 32), put(a >> b % 32), put(a | b), put(a & b), put(a ^ b), put(~a);
    put(min(a, b)), put(uint(min(int(a), int(b)))), put(uint(max(int(a), int(b))));
    put(a < b), put(a <= b), put(a > b), put(a >= b), put(a == b), put(a != b);
    put(int(a) < int(b)), put(int(a) <= int(b)), put(int(a) > int(b)), put(int(a) >= int(b));
    const bool p = a != 0, q = b != 0;
    put(p == q), put(p != q), put(!p), put(p && q), put(p || q);
}

struct Mixed {
    uint table[2];
    uvec2 pair;
    uint tag;
};

// Only the tag is the same on both ways out.
Mixed mixed(uint x, uint a)
{
    if (x > 1)
        return Mixed(uint[](a, x), uvec2(a, 1), a + 1);
    return Mixed(uint[](x, a), uvec2(a, 2), a + 1);
}

uint choose(uint tag, uint x)
{
    uint sum = 0;
    switch (tag) {
    case 1:
        if (x == 2)
            break;
        sum += 10; // And on into the next.
    case 2: sum += x; break;
    case 6: return atomicXor(results[x][63], 5);
    default: return 99;
    }
    return sum;
}

void through_pointers(uint a, inout uint changed, out uint given, out uvec2 partly, uint x)
{
    given = a++ + 4;
    partly = uvec2(a, x);
    if (a > 2)
        changed += x;
}

void main()
{
    const uint x = gl_LocalInvocationIndex;
    uint a = A, b = B;
    operators(a, b);
    put(DERIVED), put(C), put(a * x), put(a & x), put(a == 0 ? x : b);
    put(a != 0 && put(x) == 7), put(x != 0 || b + put(1) == 7);

    const Mixed m = mixed(x, a);
    put(m.table[0] + 3 * m.table[1]), put(m.pair.x), put(m.pair.y), put(mixed(x, b).tag);
    put(choose(m.tag, x));

    uint changed = b, given;
    uvec2 partly;
    through_pointers(a, changed, given, partly, x);
    put(changed), put(given), put(partly.x + partly.y);

    uvec4 lanes = uvec4(a), fixed_lanes = uvec4(a, b, 1, 2);
    lanes[x] = b;
    put(lanes.x), put(lanes.w), put(fixed_lanes[x]);

    uint turns = 0, late = 1;
    for (uint i = 0; i < a % 4; i++) {
        if (b == 0)
            continue;
        turns += late;
        late = 5;
        if (b == 1)
            break;
    }
    do
        turns += 100;
    while (a == 1 && turns < 300);
    put(turns);
}
