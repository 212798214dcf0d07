#version 460
// Joins many inputs side by side in one launch. Threads follow the destination, so that its rows
// are written whole, and search for the part that each unit comes from.
#include "access.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint BITS = 8;  // Of a unit, which no part's edge divides.
layout(constant_id = 2) const uint WIDTH = 1; // Units in a store.
layout(constant_id = 3) const uint STORES = 1;
layout(constant_id = 4) const uint SEARCH_STEPS = 1;

// All counts are in units.
struct Part {
    uvec2 source;
    uint pitch, first_column;
};

layout(binding = 0, std430) uniform Parameters {
    uvec2 destination, per_row;
    uint pitch, columns, stores;
    Part parts[128];
} p;

uvec4 load_unit(uint unit)
{
    const uint row = divide(unit, p.per_row), column = unit - row * p.columns;
    uint part = 0;
    [[unroll]] for (uint step = 1; step <= SEARCH_STEPS; step++) {
        const uint probe = part + (1u << SEARCH_STEPS - step);
        part = column >= p.parts[probe].first_column ? probe : part;
    }
    const Part found = p.parts[part];
    return load_bits(found.source, row * found.pitch + column - found.first_column, BITS);
}

void main()
{
    const uint first = group_index() * gl_WorkGroupSize.x * STORES + gl_LocalInvocationIndex;
    uvec4 packed[STORES];
    [[unroll]] for (uint s = 0; s < STORES; s++) {
        const uint unit = min(first + s * gl_WorkGroupSize.x, p.stores - 1) * WIDTH;
        packed[s] = load_unit(unit);
        [[unroll]] for (uint v = 1; v < WIDTH; v++)
            put_element(packed[s], v, BITS, load_unit(unit + v).xy);
    }
    [[unroll]] for (uint s = 0; s < STORES; s++) {
        const uint store = first + s * gl_WorkGroupSize.x, row = divide(store * WIDTH, p.per_row);
        if (store < p.stores) {
            const uint at = store * WIDTH + row * (p.pitch - p.columns);
            store_bits(p.destination, at / WIDTH, BITS * WIDTH, packed[s]);
        }
    }
}
