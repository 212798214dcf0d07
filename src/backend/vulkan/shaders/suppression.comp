// Turns of non-maximum suppression; see layout/turns.h. A workgroup takes one class. In each turn
// it drops the boxes that the last choice overlaps, and chooses the best of the rest.
//
// A thread owns every THREADS-th element of the row's choices and of its room. There it lists its
// own boxes that are left, up to a NONE. So only shared memory passes between threads in a launch.
#version 460
#include "common.glsl"
#include "float.glsl"

layout(constant_id = 0) const uint THREADS = 128;
layout(local_size_x_id = 1) in;

// Offsets count elements, and wrap: a negative stride is its two's complement.
struct Operand {
    uvec2 address;
    uint origin, batch, row;
};

layout(std430, push_constant) uniform Parameters {
    Operand destination, scores, boxes;
    uint rows, classes, count, most, first_turn, end_turn;
    float least_score, most_overlap;
};

const uint NONE = ~0u, FAN = 16;

// A box's key and its number. The key of NONE is 0, which is below that of every score.
shared uvec2 of_threads[THREADS], of_sets[FAN];

// Keys rise as scores do, and both zeros have one.
uint key_of(float score)
{
    return has_sign(score) ? SIGN_BIT - magnitude_bits(score) : SIGN_BIT + magnitude_bits(score);
}

uvec2 better(uvec2 a, uvec2 b)
{
    return a.x > b.x || (a.x == b.x && a.y < b.y) ? a : b;
}

uint choose(uvec2 best)
{
    const uint thread = gl_LocalInvocationID.x;
    of_threads[thread] = best;
    barrier();
    if (thread < FAN) {
        [[unroll]] for (uint i = 1; i < THREADS / FAN; i++)
            best = better(best, of_threads[i * FAN + thread]);
        of_sets[thread] = best;
    }
    barrier();
    [[unroll]] for (uint i = 0; i < FAN; i++)
        best = better(best, of_sets[i]);
    return best.y;
}

// Its low corner, and its high one. A box with a NaN is empty.
vec4 load_box(uint batch, uint number)
{
    const uint at = boxes.origin + batch * boxes.batch + number * boxes.row;
    Words words = Words(boxes.address);
    const uvec4 bits = uvec4(words.at[at], words.at[at + 1], words.at[at + 2], words.at[at + 3]);
    const vec4 box = uintBitsToFloat(bits);
    if (any(greaterThan(bits & ~SIGN_BIT, uvec4(INFINITY_BITS))))
        return vec4(0);
    return vec4(min(box.xy, box.zw), max(box.xy, box.zw));
}

bool overlaps(vec4 a, vec4 b)
{
    precise vec2 sides = min(a.zw, b.zw) - max(a.xy, b.xy);
    if (!(sides.x > 0 && sides.y > 0))
        return false;
    precise float both = sides.x * sides.y;
    precise float either = (a.z - a.x) * (a.w - a.y) + (b.z - b.x) * (b.w - b.y) - both;
    return divide_exactly(both, either) > most_overlap;
}

void main()
{
    if (group_index() >= rows)
        return;
    const uint thread = gl_LocalInvocationID.x, batch = group_index() / classes, row = group_index() % classes;
    const uint choices = destination.origin + batch * destination.batch + row * destination.row;
    const uint room = choices + most, first_score = scores.origin + batch * scores.batch + row * scores.row;
    Words results = Words(destination.address);

    uint chosen = NONE;
    if (first_turn == 0) {
        [[dont_unroll]] for (uint i = thread; i < most; i += THREADS)
            results.at[choices + i] = NONE;
    } else {
        chosen = results.at[choices + first_turn - 1];
    }
    [[dont_unroll]] for (uint turn = first_turn; turn < end_turn + opaque_zero(); turn++) {
        if (turn > 0 && chosen == NONE)
            break;
        const vec4 last = load_box(batch, turn > 0 ? chosen : 0);
        uvec2 best = uvec2(0, NONE);
        uint kept = thread;
        [[dont_unroll]] for (uint at = thread; at < count; at += THREADS) {
            uint number = at;
            if (turn > 0)
                number = results.at[room + at];
            if (number == NONE)
                break;
            const float score = uintBitsToFloat(Words(scores.address).at[first_score + number]);
            if (turn == 0 ? is_nan(score) || key_of(score) < key_of(least_score)
                          : number == chosen || overlaps(load_box(batch, number), last))
                continue;
            if (turn == 0 || kept != at)
                results.at[room + kept] = number;
            kept += THREADS;
            best = better(best, uvec2(key_of(score), number));
        }
        if (kept < count)
            results.at[room + kept] = NONE;
        chosen = choose(best);
        if (thread == turn % THREADS)
            results.at[choices + turn] = chosen;
    }
}
