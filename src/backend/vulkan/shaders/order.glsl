// The order of a sort. An element becomes a key, which is an unsigned integer that rises in that
// order, and an entry is 32 bits of that key above the element's position. So entries compare as
// plain integers, and only those of 64-bit types have to look at the input again, where they tie.
#ifndef ORDER_GLSL
#define ORDER_GLSL

#include "parts.glsl"

layout(constant_id = 25) const bool SMALLEST = false;
layout(constant_id = 26) const bool NAN_FIRST = false;
layout(constant_id = 27) const bool LAST = false;

// It comes after every entry, since positions have 31 bits.
const uvec2 NO_ENTRY = uvec2(~0u);

// Where the last of equals comes first, positions are complemented.
uint in_order(uint position)
{
    return LAST ? position ^ ~SIGN_BIT : position;
}

uvec2 key_of(uvec2 stored)
{
    const uint dtype = dtype_of(INPUT), spare = 64 - bits_of(dtype);
    const uvec2 sign = uvec2(0, SIGN_BIT), bits = wide_left(stored, spare);
    uvec2 key = is_signed_integer(dtype) ? bits ^ sign : bits;
    if (is_float(dtype)) {
        const uvec2 largest = overflow_code(dtype) - uvec2(lacks_infinity(dtype), 0);
        if (wide_less(wide_left(largest, spare), bits & ~sign))
            return uvec2(SMALLEST && !NAN_FIRST ? ~0u : 0);
        key = wide_negate_if(wide_is_negative(bits), bits & ~sign) ^ sign;
    }
    return SMALLEST ? key : ~key;
}

// Integers are mostly small, so of 64-bit ones it is the low half, saturated.
uint short_key_of(uvec2 stored)
{
    if (dtype_of(INPUT) != INT64 && dtype_of(INPUT) != UINT64)
        return key_of(stored).y;
    const bool signed = dtype_of(INPUT) == INT64;
    const uvec2 raised = wide_add(stored, uvec2(signed ? SIGN_BIT : 0, 0));
    const uint held = raised.y == 0 ? raised.x : signed && wide_is_negative(stored) ? 0 : ~0u;
    return SMALLEST ? held : ~held;
}

// The two halves of reading a part's entry, so that several loads can be in flight.
uvec2 fetch_entry(Part part, uint i)
{
    return i < part.count ? load_element(HAS_EARLIER ? EARLIER : INPUT, part.row, part.first + i) : NO_ENTRY;
}

uvec2 entry_of(Part part, uint i, uvec2 fetched)
{
    return HAS_EARLIER || i >= part.count ? fetched : uvec2(in_order(part.first + i), short_key_of(fetched));
}

bool precedes(uint row, uvec2 a, uvec2 b)
{
    if (bytes_of(INPUT) == 8 && a.y == b.y && a.x != NO_ENTRY.x && b.x != NO_ENTRY.x) {
        const uvec2 first = key_of(load_element(INPUT, row, in_order(a.x)));
        const uvec2 second = key_of(load_element(INPUT, row, in_order(b.x)));
        if (first != second)
            return wide_less(first, second);
    }
    return wide_less(a, b);
}

void store_entry(Part part, uint place, uvec2 entry)
{
    if (place < min(shape.keep, part.count))
        store_element(part.row, part.number * shape.keep + place,
                      dtype_of(DESTINATION) == INT64 ? uvec2(in_order(entry.x), 0) : entry);
}

Value combine(bool largest, Value a, Value b)
{
    return precedes(part_at(own_row()).row, b, a) ? b : a;
}

#endif
