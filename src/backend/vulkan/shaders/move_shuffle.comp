#version 460
// A plain copy of narrow elements through a tile. Where a chunk runs over several short axes,
// finding an element costs more than moving it. So a workgroup takes several tiles that lie alike
// within 16 bytes, and keeps its places in registers.
#define PLAIN
#include "narrow.glsl"
#include "tile.glsl"

layout(constant_id = 21) const uint STORES = 1;

const uint NOWHERE = 1u << 30; // The column of a chunk that the tile does not have.

uint places[STORES * VALUES]; // In bits.
uint row_starts[STORES], columns[STORES];

// From the origins, of which only the places within a chunk matter.
void find_places()
{
    [[unroll]] for (uint s = 0; s < STORES; s++) {
        const uint item = s * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
        row_starts[s] = find_chunk(min(item, p.destination.chunks - 1)) - origins[0];
        columns[s] = item < p.destination.chunks ? column : NOWHERE;
        [[unroll]] for (uint i = 0; i < VALUES; i++) {
            const uint at = element_offset(source_operand(), i);
            places[s * VALUES + i] = at * 8 + (at >> BANK_SHIFT + 2) * 32;
        }
    }
}

void store_tile()
{
    [[unroll]] for (uint s = 0; s < STORES; s++) {
        if (int(columns[s]) < int(p.destination.run)) {
            uvec4 packed;
            [[unroll]] for (uint i = 0; i < VALUES; i++) {
                const uint place = places[s * VALUES + i];
                set_element(packed, i, 128 / VALUES, uvec2(tile[place >> 5] >> (place & 31), 0));
            }
            store_run_chunk(origins[0] + row_starts[s], columns[s], packed);
        }
    }
}

// Of a tile along the grid's last axis, from that of the first.
uint origin_of(uint operand, uint first_origin, uint number)
{
    return first_origin + start_along(GRID_AXES, number) * p.grid[GRID_AXES].strides[operand];
}

void main()
{
    const uint source = source_operand(), team = find_origins(), period = p.walk.period;
    const uint first = (team & -period) * p.walk.turns + (team & period - 1);
    const uint end = min(first + p.walk.turns * period, p.walk.count);
    if (group_index() >= p.groups || first >= end)
        return;
    const uint from = origins[source], to = origins[0];

    uint known = ~0u;
    fetch_tile(origin_of(source, from, first));
    for (uint number = first; number < end; number += period) {
        origins[0] = origin_of(0, to, number);
        origins[source] = stage_tile(origin_of(source, from, number));
        barrier();
        if (number + period < end)
            fetch_tile(origin_of(source, from, number + period));
        // A last tile that has moved back may lie otherwise.
        const uint alignment = origins[source] * VALUES + origins[0] % VALUES;
        if (alignment != known)
            find_places();
        known = alignment;
        store_tile();
        barrier();
    }
}
