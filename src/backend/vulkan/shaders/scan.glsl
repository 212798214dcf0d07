// Running sums, and the totals of parts. In each turn a lane sums a few neighbours, and learns the
// sum of the lanes before it. A value is a float32, an integer of 64 bits or, under WITH_FLOAT64, a
// float64.
#ifndef SCAN_GLSL
#define SCAN_GLSL

#include "parts.glsl"

layout(constant_id = 25) const bool EXCLUSIVE = false;
layout(constant_id = 26) const bool ONLY_TOTALS = false;

const uint EACH = 4 * TURN_QUADS;

Value add(Value a, Value b)
{
#ifdef WITH_FLOAT64
    precise double sum = packDouble2x32(a) + packDouble2x32(b);
    return unpackDouble2x32(sum);
#else
    if (!is_float(dtype_of(INPUT)))
        return wide_add(a, b);
    return uvec2(floatBitsToUint(sum_of(uintBitsToFloat(a.x), uintBitsToFloat(b.x))), 0);
#endif
}

Value combine(bool largest, Value a, Value b)
{
    return add(a, b);
}

Value widen(uvec2 bits)
{
    const uint dtype = dtype_of(INPUT);
    if (dtype == FLOAT64)
        return bits;
    return is_float(dtype) ? uvec2(to_float_bits(bits.x, dtype), 0) : extend_integer(bits, dtype);
}

uvec2 narrow(Value sum)
{
    const uint dtype = dtype_of(DESTINATION);
    return dtype == FLOAT16 || dtype == BFLOAT16 ? cast_element(sum, FLOAT32, dtype, false) : sum;
}

// The sum of the earlier lanes' values. As join_lanes(), but a set's lanes are neighbours.
Value sum_before(Value value, out Value total)
{
    total = value;
    if (LANES == 1)
        return WIDE_ZERO;
    const uint SET = LANES / FAN, thread = gl_LocalInvocationID.x, lane = own_lane();
    const uint first = thread - lane * LANE_SPACING, set = lane / SET, place = lane % SET;
    of_lanes[thread] = value;
    barrier();
    Value within = WIDE_ZERO;
    [[unroll]] for (uint i = 0; i < SET - 1; i++) {
        if (i < place)
            within = add(within, of_lanes[first + (set * SET + i) * LANE_SPACING]);
    }
    if (place == SET - 1)
        of_sets[first + set * LANE_SPACING] = add(within, value);
    barrier();
    Value before = WIDE_ZERO;
    total = WIDE_ZERO;
    [[unroll]] for (uint i = 0; i < FAN; i++) {
        before = i == set ? total : before;
        total = add(total, of_sets[first + i * LANE_SPACING]);
    }
    return add(before, within);
}

void main()
{
    const Part part = part_at(own_row());
    const Value start = HAS_EARLIER && part.count > 0 ? load_element(EARLIER, part.row, part.number) : WIDE_ZERO;
    Value so_far = WIDE_ZERO;
    [[dont_unroll]] for (uint turn = 0; turn < shape.depth + opaque_zero(); turn += TURN) {
        const uint first = turn + own_lane() * EACH;
        Value sums[EACH];
        [[unroll]] for (uint i = 0; i < EACH; i++)
            sums[i] = first + i < part.count ? load_element(INPUT, part.row, part.first + first + i) : WIDE_ZERO;
        Value sum = WIDE_ZERO;
        [[unroll]] for (uint i = 0; i < EACH; i++) {
            const Value next = add(sum, widen(sums[i]));
            sums[i] = EXCLUSIVE ? sum : next;
            sum = next;
        }
        Value total;
        const Value before = add(so_far, sum_before(sum, total));
        so_far = add(so_far, total);
        [[unroll]] for (uint i = 0; i < (ONLY_TOTALS ? 0 : EACH); i++) {
            if (first + i < part.count)
                store_element(part.row, part.first + first + i, narrow(add(start, add(before, sums[i]))));
        }
    }
    if (ONLY_TOTALS && own_lane() == 0 && part.count > 0)
        store_element(part.row, part.number, so_far);
}

#endif
