// A source's per-axis maps, as kernels/move/axis_map.h lays them out.
#ifndef AXIS_MAP_GLSL
#define AXIS_MAP_GLSL

#include "common.glsl"

const uint MAP_NONE = 0, MAP_BORDER = 1, MAP_EDGE = 2, MAP_REFLECT = 3, MAP_WRAP = 4,
           MAP_REFLECT_ONCE = 5;

struct AxisMap {
    uvec2 per_period;
    uint period, last;
    int start, step;
};

// Four bits for each axis.
uint map_mode(uvec2 modes, uint axis)
{
    return (axis < 8 ? modes.x : modes.y) >> axis % 8 * 4 & 15;
}

// The source coordinate for destination coordinate i. On a border it is still a valid one.
uint apply_map(AxisMap map, uint mode, uint i, out bool on_border)
{
    const int at = map.start + map.step * int(i);
    on_border = mode == MAP_BORDER && uint(at) > map.last;
    switch (mode) {
    case MAP_NONE: return i;
    case MAP_BORDER:
    case MAP_EDGE: return uint(clamp(at, 0, int(map.last)));
    case MAP_REFLECT_ONCE: return min(uint(abs(at)), map.period - uint(abs(at)));
    }
    const uint phase = uint(at) - divide(uint(at), map.per_period) * map.period;
    return mode == MAP_WRAP ? phase : min(phase, map.period - phase);
}

#endif
