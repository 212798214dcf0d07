// A sort that keeps one entry of each part, which is a reduction.
#version 460
#include "order.glsl"

void main()
{
    const Part part = part_at(own_row());
    uvec2 best = NO_ENTRY;
    [[dont_unroll]] for (uint first = own_lane(); first < part.count; first += TURN) {
        uvec2 fetched[4 * TURN_QUADS];
        [[unroll]] for (uint i = 0; i < 4 * TURN_QUADS; i++)
            fetched[i] = fetch_entry(part, first + i * LANES);
        [[unroll]] for (uint i = 0; i < 4 * TURN_QUADS; i++)
            best = combine(true, best, entry_of(part, first + i * LANES, fetched[i]));
    }
    best = join_lanes(true, best);
    store_entry(part, own_lane(), best);
}
