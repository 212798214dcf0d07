// What the shaders of the form PARTS share; see dn_parting. Each part of each row is a row to
// lanes.glsl.
#ifndef PARTS_GLSL
#define PARTS_GLSL

struct Shape {
    uint rows, depth; // How many parts there are in all, and how long a whole one is.
    uint row_count, row_parts, row_length;
    uint keep, run;
};

#define Value uvec2
#include "lanes.glsl"

layout(constant_id = 24) const bool HAS_EARLIER = false;

const uint EARLIER = 2;

// The `number`th of a row. One past the last has no elements.
struct Part {
    uint row, number, first, count;
};

Part part_at(uint index)
{
    const uint row = BY_ROWS ? index % shape.row_count : index / shape.row_parts;
    const uint number = BY_ROWS ? index / shape.row_count : index % shape.row_parts;
    const uint first = number * shape.depth;
    return Part(row, number, first, index < shape.rows ? min(shape.depth, shape.row_length - first) : 0);
}

uvec2 load_element(uint m, uint row, uint column)
{
    const uint offset = row_offset(m, row) + column_offset(m, column);
    return bytes_of(m) == 8 ? Pairs(matrices[m].address).at[offset] : uvec2(load_bits(m, offset), 0);
}

void store_element(uint row, uint column, uvec2 bits)
{
    const uint offset = row_offset(DESTINATION, row) + column_offset(DESTINATION, column);
    if (bytes_of(DESTINATION) == 8)
        Pairs(matrices[DESTINATION].address).at[offset] = bits;
    else
        store_bits(DESTINATION, offset, bits.x);
}

#endif
