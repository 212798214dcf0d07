// Pooling and depthwise convolution. A thread takes four channels at one place of the window.
#version 460
#include "sliding.glsl"

const uint SUM = 1, MEAN = 2, MAX = 3, PADDED_MEAN = 4, ARGMAX = 5, WEIGHTED = 6;

layout(local_size_x_id = 18) in;
layout(constant_id = 19) const uint MODE = SUM;
layout(constant_id = 20) const uint TURN_TAPS = 1; // Whose loads are in flight together.
layout(constant_id = 21) const bool BY_ROWS = false; // Neighbouring threads take neighbouring rows.

const uint RESULTS = 1;

struct Shape {
    uint rows, channels, taps;
    uint inner_count; // Of rows if BY_ROWS, else of quads.
    uvec2 by_inner_count;
    uvec2 by_image_rows; // The rest is for ARGMAX.
    uvec3 index_strides;
    uint channel_stride, image_stride, origin;
    Sliding sliding;
};

#include "epilogue.glsl"

void store_indices(uint row, uint channel, int count, ivec4 positions)
{
    const uint first = shape.origin + divide(row, shape.by_image_rows) * shape.image_stride;
    [[unroll]] for (int i = 0; i < 4; i++) {
        const uint offset = row_offset(DESTINATION, row) + column_offset(DESTINATION, channel + i);
        const uvec2 index = uvec2(first + (channel + i) * shape.channel_stride + positions[i], 0);
        if (i < count)
            Pairs(matrices[DESTINATION].address).at[offset] = positions[i] < 0 ? uvec2(~0u) : index;
    }
}

void main()
{
    const uint index = group_index() * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
    const uint outer = divide(index, shape.by_inner_count);
    const uint inner = index - outer * shape.inner_count;
    const uint row = BY_ROWS ? inner : outer, channel = 4 * (BY_ROWS ? outer : inner);
    if (row >= shape.rows || channel >= shape.channels)
        return;
    const int count = int(shape.channels - channel);
    const uint start = row_offset(INPUT, row);
    const uvec3 corner = corner_of(shape.sliding, row);

    const bool largest = MODE == MAX || MODE == ARGMAX;
    vec4 total = vec4(largest ? uintBitsToFloat(SIGN_BIT | INFINITY_BITS) : 0);
    ivec4 positions = ivec4(-1);
    uint counted = 0;
    const float input_zero = input_zero_at(row);
    const vec4 weight_zeros = weight_zeros_at(row, channel, count);
    integer_results[0] = ivec4(0);
    [[dont_unroll]] for (uint first = 0; first < shape.taps; first += TURN_TAPS) {
        [[unroll]] for (uint i = 0; i < TURN_TAPS; i++) {
            const uint tap = first + i;
            const uvec3 at = corner + reach_of(shape.sliding, tap);
            const bool exists = tap < shape.taps;
            const bool inside = all(bvec2(exists, is_within(at, shape.sliding.extent)));
            const vec4 x =
                load_quad(INPUT, start, tap * shape.channels + channel, inside ? count : 0);
            if (MODE == WEIGHTED) {
                const vec4 weights =
                    load_quad(WEIGHTS, row_offset(WEIGHTS, tap), channel, exists ? count : 0);
                if (is_float(dtype_of(INPUT)))
                    total = fma(x, weights, total);
                else if (inside)
                    integer_results[0] += ivec4((x - input_zero) * (weights - weight_zeros));
            } else if (!largest) {
                const uvec3 padded_at = at + shape.sliding.before;
                const bool padded = exists && is_within(padded_at, shape.sliding.padded_extent);
                counted += uint(MODE == PADDED_MEAN ? padded : inside);
                total += x;
            } else if (inside) {
                const vec4 larger = max_of(total, x);
                const uvec3 terms = at * shape.index_strides;
                [[unroll]] for (uint j = 0; j < 4; j++) {
                    const bool rose = floatBitsToUint(larger[j]) != floatBitsToUint(total[j]);
                    if (positions[j] < 0 || (rose && !is_nan(total[j])))
                        positions[j] = int(terms.x + terms.y + terms.z);
                }
                total = larger;
            }
        }
    }

    if (MODE == ARGMAX) {
        store_indices(row, channel, count, positions);
        return;
    }
    if (MODE == MEAN || MODE == PADDED_MEAN)
        total /= float(max(counted, 1));
    results[0] = Result(total, row, channel, count);
    finish_results();
}
