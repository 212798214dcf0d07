// Where a window's taps fall (see layout/problem.h). Component 0 is the innermost spatial axis.
#ifndef SLIDING_GLSL
#define SLIDING_GLSL

#include "common.glsl"

// 0 where no tap reads padding, and the coordinates do not matter.
layout(constant_id = 17) const uint SPATIAL_RANK = 0;

struct Sliding {
    uvec3 places, taps, stride, dilation, before, extent, padded_extent;
    uvec2 by_places[3], by_taps[3];
};

// The coordinates that a row's first tap reads. Those before the input wrap to large numbers.
uvec3 corner_of(Sliding sliding, uint row)
{
    uvec3 corner = uvec3(0);
    [[unroll]] for (uint i = 0; i < SPATIAL_RANK; i++) {
        const uint outer = divide(row, sliding.by_places[i]);
        corner[i] = (row - outer * sliding.places[i]) * sliding.stride[i] - sliding.before[i];
        row = outer;
    }
    return corner;
}

// What a tap adds to them.
uvec3 reach_of(Sliding sliding, uint tap)
{
    uvec3 reach = uvec3(0);
    [[unroll]] for (uint i = 0; i < SPATIAL_RANK; i++) {
        const uint outer = i + 1 < SPATIAL_RANK ? divide(tap, sliding.by_taps[i]) : 0;
        reach[i] = (tap - outer * sliding.taps[i]) * sliding.dilation[i];
        tap = outer;
    }
    return reach;
}

bool is_within(uvec3 coordinates, uvec3 extent)
{
    // Between plain variables, && is one instruction and no branch.
    const bool x = SPATIAL_RANK < 1 ? true : coordinates.x < extent.x;
    const bool y = SPATIAL_RANK < 2 ? true : coordinates.y < extent.y;
    const bool z = SPATIAL_RANK < 3 ? true : coordinates.z < extent.z;
    return x && y && z;
}

#endif
