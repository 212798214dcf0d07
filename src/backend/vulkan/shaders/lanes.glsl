// How a workgroup shares rows: LANES threads take each one, and join what they found. The including
// shader first defines `Value`, and later combine().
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

struct Shape {
    uint rows, depth;
    float epsilon;
};

#include "matrices.glsl"

shared Value partials[LANES * GROUP_ROWS];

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
    const uint spacing = BY_ROWS ? GROUP_ROWS : 1;
    barrier();
    partials[thread] = value;
    [[unroll]] for (uint apart = LANES / 2; apart > 0; apart /= 2) {
        barrier();
        if (lane < apart) {
            value = combine(largest, value, partials[thread + apart * spacing]);
            partials[thread] = value;
        }
    }
    barrier();
    return partials[thread - lane * spacing];
}

#endif
