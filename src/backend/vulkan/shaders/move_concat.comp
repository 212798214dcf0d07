#version 460
// Joins many inputs side by side in one launch. Threads follow the destination, so that its rows
// are written whole, and search for the part that each unit comes from. A thread's stores are whole
// rows apart, so one search serves them all.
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
    uvec2 destination, per_row, per_lap;
    uint origin, pitch, columns;
    uint head, stores, loose; // Units before the first store; those and the ones after the last.
    uint lap, rows_per_lap;   // Stores from one of a thread's to the next.
    Part parts[128];
} p;

// Where a unit comes from, and how far on the same column is a lap later.
struct Origin {
    uvec2 base;
    uint at, step;
};

Origin find(uint unit)
{
    const uint row = divide(unit, p.per_row), column = unit - row * p.columns;
    uint part = 0;
    [[unroll]] for (uint step = 1; step <= SEARCH_STEPS; step++) {
        const uint probe = part + (1u << SEARCH_STEPS - step);
        part = column >= p.parts[probe].first_column ? probe : part;
    }
    const Part found = p.parts[part];
    return Origin(found.source, row * found.pitch + column - found.first_column,
                  p.rows_per_lap * found.pitch);
}

uint destination_of(uint unit)
{
    return p.origin + unit + divide(unit, p.per_row) * (p.pitch - p.columns);
}

void move_loose(uint unit)
{
    const Origin origin = find(unit);
    store_bits(p.destination, destination_of(unit), BITS, load_bits(origin.base, origin.at, BITS));
}

void main()
{
    const uint thread = group_index() * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
    if (WIDTH > 1 && thread < p.loose)
        move_loose(thread < p.head ? thread : thread + p.stores * WIDTH);
    const uint first = thread + (STORES > 1 ? divide(thread, p.per_lap) * (STORES - 1) * p.lap : 0);
    if (first >= p.stores)
        return;

    // Past the end, a thread repeats its last store.
    const uint unit = p.head + first * WIDTH, last = divide(p.stores - 1 - first, p.per_lap);
    uvec4 packed[STORES];
    [[unroll]] for (uint v = 0; v < WIDTH; v++) {
        const Origin origin = find(unit + v);
        [[unroll]] for (uint s = 0; s < STORES; s++) {
            const uint at = origin.at + min(s, last) * origin.step;
            const uvec4 loaded = load_bits(origin.base, at, BITS);
            if (v == 0)
                packed[s] = loaded;
            else
                put_element(packed[s], v, BITS, loaded.xy);
        }
    }
    const uint at = destination_of(unit) / WIDTH, step = p.rows_per_lap * p.pitch / WIDTH;
    [[unroll]] for (uint s = 0; s < STORES; s++)
        store_bits(p.destination, at + min(s, last) * step, BITS * WIDTH, packed[s]);
}
