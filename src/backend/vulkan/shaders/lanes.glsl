// How a workgroup shares rows: LANES threads take each one, and join what they found. The including
// shader first defines `Value` and a `Shape` with `rows` and `depth`, and later combine().
#ifndef LANES_GLSL
#define LANES_GLSL

#include "common.glsl"

// As dunnage_reduction. MODE is one of these for a reduction, and 0 for another kind of job.
const uint SUM = 1, MEAN = 2, MAX = 3, VARIANCE = 4;

layout(local_size_x_id = 18) in;
layout(constant_id = 19) const uint MODE = SUM;
layout(constant_id = 20) const uint LANES = 1;
layout(constant_id = 21) const uint GROUP_ROWS = 1;
layout(constant_id = 22) const uint TURN_QUADS = 1; // Whose loads are in flight together.
layout(constant_id = 23) const bool BY_ROWS = false; // Neighbouring threads take neighbouring rows.

const uint TURN = 4 * TURN_QUADS * LANES;

#include "matrices.glsl"

// Lanes join in two rounds, each behind one barrier: in FAN sets, and then the sets. Each round has
// an array of its own, so all have read it before the next join writes it.
const uint FAN = LANES > 128 ? 16 : LANES > 32 ? 8 : LANES > 8 ? 4 : LANES > 2 ? 2 : 1;
const uint LANE_SPACING = BY_ROWS ? GROUP_ROWS : 1;

shared Value of_lanes[LANES * GROUP_ROWS], of_sets[LANES * GROUP_ROWS];

uint own_lane()
{
    return BY_ROWS ? gl_LocalInvocationID.x / GROUP_ROWS : gl_LocalInvocationID.x % LANES;
}

uint own_row()
{
    const uint thread = gl_LocalInvocationID.x;
    return group_index() * GROUP_ROWS + (BY_ROWS ? thread % GROUP_ROWS : thread / LANES);
}

// The columns from this one on. A thread past the last row has none, but must reach the barriers.
int columns_from(uint column)
{
    return own_row() < shape.rows ? int(shape.depth - column) : 0;
}

Value combine(bool largest, Value a, Value b);

// Gives every lane of a row the same total.
Value join_lanes(bool largest, Value value)
{
    if (LANES == 1)
        return value;
    const uint thread = gl_LocalInvocationID.x, lane = own_lane();
    of_lanes[thread] = value;
    barrier();
    if (lane < FAN) {
        [[unroll]] for (uint i = FAN; i < LANES; i += FAN)
            value = combine(largest, value, of_lanes[thread + i * LANE_SPACING]);
        of_sets[thread] = value;
    }
    barrier();
    const uint first = thread - lane * LANE_SPACING;
    value = of_sets[first];
    [[unroll]] for (uint i = 1; i < FAN; i++)
        value = combine(largest, value, of_sets[first + i * LANE_SPACING]);
    return value;
}

#endif
