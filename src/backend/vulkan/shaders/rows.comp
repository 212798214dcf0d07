// Reductions, softmax and standardising, in float32. A row is read once for each statistic, from
// the cache after the first time.
#version 460
#define Value float
#include "lanes.glsl"

const uint RESULTS = MODE < SOFTMAX ? 1 : TURN_QUADS;

#include "epilogue.glsl"

const uint OF_VALUES = 0, OF_SQUARES = 1, OF_EXPONENTIALS = 2;

float combine(bool largest, float a, float b)
{
    return largest ? max_of(vec4(a), vec4(b)).x : a + b;
}

// The sum or the maximum, over the row, of a function of each value's distance from `centre`.
float reduce_row(bool largest, uint function, float centre)
{
    const uint start = row_offset(INPUT, own_row());
    const vec4 nothing = vec4(largest ? uintBitsToFloat(SIGN_BIT | INFINITY_BITS) : 0);
    vec4 total = nothing;
    [[dont_unroll]] for (uint first = 0; first < shape.depth; first += TURN) {
        vec4 turn = nothing;
        [[unroll]] for (uint i = 0; i < TURN_QUADS; i++) {
            const uint column = first + 4 * (i * LANES + own_lane());
            const int count = columns_from(column);
            vec4 x = load_quad(INPUT, start, column, count);
            if (function != OF_VALUES)
                x = function == OF_SQUARES ? (x - centre) * (x - centre) : exp(x - centre);
            x = mix(nothing, x, first_of_four(count));
            turn = largest ? max_of(turn, x) : turn + x;
        }
        total = largest ? max_of(total, turn) : total + turn;
    }
    return join_lanes(largest, combine(largest, combine(largest, total.x, total.y),
                                       combine(largest, total.z, total.w)));
}

// Each turn finishes some of a row's columns, or its one result.
void write_row(float value, float factor)
{
    const uint start = row_offset(INPUT, own_row());
    const bool reduced = MODE < SOFTMAX;
    [[dont_unroll]] for (uint first = 0; first < (reduced ? 1 : shape.depth); first += TURN) {
        [[unroll]] for (uint i = 0; i < RESULTS; i++) {
            const uint column = first + 4 * (i * LANES + own_lane());
            if (reduced) {
                const int count = int(own_lane() == 0 && own_row() < shape.rows);
                results[i] = Result(vec4(value), own_row(), 0, count);
                continue;
            }
            const int count = columns_from(column);
            const vec4 x = load_quad(INPUT, start, column, count) - value;
            results[i] = Result((MODE == SOFTMAX ? exp(x) : x) * factor, own_row(), column, count);
        }
        finish_results();
    }
}

void main()
{
    const bool largest = MODE == MAX || MODE == SOFTMAX;
    float centre = reduce_row(largest, OF_VALUES, 0), spread = 0;
    if (MODE != SUM && !largest)
        centre = divide_exactly(centre, float(shape.depth));
    if (MODE >= VARIANCE)
        spread = reduce_row(false, MODE == SOFTMAX ? OF_EXPONENTIALS : OF_SQUARES, centre);
    const float variance = spread / float(shape.depth);
    write_row(MODE == VARIANCE ? variance : centre,
              MODE == SOFTMAX ? 1 / spread : inversesqrt(variance + shape.epsilon));
}
