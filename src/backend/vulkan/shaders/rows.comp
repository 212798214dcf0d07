// Reductions, softmax and norms, in float32. A row that takes one turn stays in registers.
// A longer one is read again for each statistic, from the cache.
#version 460

struct Shape {
    uint rows, depth;
    float epsilon;
};

#define Value float
#include "lanes.glsl"

#include <layout/job_table.h>

#define JOB_CONSTANT(number, NAME, name, inputs, form, in_place) const uint JOB_##NAME = number;
DN_JOB_KINDS(JOB_CONSTANT)

layout(constant_id = 24) const bool ONE_TURN = false;
layout(constant_id = 25) const uint KIND = JOB_REDUCE;
layout(constant_id = 26) const bool MAGNITUDES = false;

#define BIT_IF_IN_PLACE(number, NAME, name, inputs, form, in_place) | uint(in_place) << number
#define BIT_IF_CENTRED(number, NAME, name, inputs, form, in_place) | uint(inputs > 1) << number

const uint CENTRE = 2;
const bool KEEPS_SHAPE = ((0 DN_JOB_KINDS(BIT_IF_IN_PLACE)) >> KIND & 1) != 0;
const bool GIVEN_CENTRE = ((0 DN_JOB_KINDS(BIT_IF_CENTRED)) >> KIND & 1) != 0;
const uint RESULTS = KEEPS_SHAPE ? TURN_QUADS : 1;

// Where a workgroup has one row, little else hides the wait for a norm's scale. So that is fetched
// together with the row.
#define FETCHES_EARLY (KEEPS_SHAPE && ONE_TURN && GROUP_ROWS == 1)
#include "epilogue.glsl"

const uint OF_VALUES = 0, OF_SQUARES = 1, OF_EXPONENTIALS = 2;

// What each kind sums once it knows a row's centre. One that is missing here does not compile.
#define SPREAD_REDUCE OF_SQUARES
#define SPREAD_SOFTMAX OF_EXPONENTIALS
#define SPREAD_STANDARDISE OF_SQUARES
#define SPREAD_RMS_NORM OF_SQUARES
#define SPREAD_SQUARES OF_SQUARES
#define SPREAD_EXPONENTIALS OF_EXPONENTIALS

#define IF_MAPS(code)
#define IF_WINDOW(code)
#define IF_PRODUCT(code)
#define IF_BLOCKS(code)
#define IF_PARTS(code)
#define IF_TURNS(code)
#define IF_ROWS(code) code
#define IF_HEADS(code)
#define SPREAD_CASE(number, NAME, name, inputs, form, in_place) \
    IF_##form(KIND == number ? SPREAD_##NAME :)

uint spread_function()
{
    return DN_JOB_KINDS(SPREAD_CASE) OF_VALUES;
}

vec4 held[TURN_QUADS];

uint own_column(uint first, uint i)
{
    return first + 4 * i * LANES + column_of(INPUT, own_lane());
}

void load_turn(uint first)
{
    const uint start = row_offset(INPUT, own_row());
    uvec4 stored[TURN_QUADS];
    [[unroll]] for (uint i = 0; i < TURN_QUADS; i++) {
        const uint column = own_column(first, i);
        stored[i] = fetch_at(INPUT, start + column_offsets(INPUT, column), existing(INPUT, columns_from(column)));
    }
    [[unroll]] for (uint i = 0; i < TURN_QUADS; i++)
        held[i] = decode_quad(INPUT, stored[i]);
}

float combine(bool largest, float a, float b)
{
    return largest ? max_of(vec4(a), vec4(b)).x : a + b;
}

// The sum or the maximum, over the row, of a function of each value's distance from `centre`.
float reduce_row(bool largest, uint function, float centre)
{
    const vec4 nothing = vec4(largest ? uintBitsToFloat(SIGN_BIT | INFINITY_BITS) : 0);
    vec4 total = nothing;
    [[dont_unroll]] for (uint first = 0; first < (ONE_TURN ? 1 : shape.depth); first += TURN) {
        if (!ONE_TURN)
            load_turn(first);
        vec4 turn = nothing;
        [[unroll]] for (uint i = 0; i < TURN_QUADS; i++) {
            vec4 x = held[i];
            if (MAGNITUDES)
                x = uintBitsToFloat(floatBitsToUint(x) & ~SIGN_BIT);
            if (function != OF_VALUES)
                x = function == OF_SQUARES ? (x - centre) * (x - centre) : exp_of(x - centre);
            x = mix(nothing, x, existing(INPUT, columns_from(own_column(first, i))));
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
    const bool reduced = !KEEPS_SHAPE, once = reduced || ONE_TURN;
    [[dont_unroll]] for (uint first = 0; first < (once ? 1 : shape.depth); first += TURN) {
        if (!once)
            load_turn(first);
        [[unroll]] for (uint i = 0; i < RESULTS; i++) {
            if (reduced) {
                const int count = int(own_lane() == 0 && own_row() < shape.rows);
                results[i] = Result(vec4(value), own_row(), 0, count);
                continue;
            }
            const uint column = own_column(first, i);
            const vec4 x = KIND == JOB_SOFTMAX ? exp_of(held[i] - value) : held[i] - value;
            results[i] = Result(x * factor, own_row(), column, columns_from(column));
        }
        finish_results();
    }
}

void main()
{
    [[unroll]] for (uint i = 0; i < (FETCHES_EARLY ? RESULTS : 0); i++)
        fetch_early(i, own_row(), own_column(0, i), columns_from(own_column(0, i)));
    if (ONE_TURN)
        load_turn(0);
    // Or a compiler puts the early loads after the wait for the row's, to save registers.
    if (FETCHES_EARLY)
        barrier();
    const bool largest = MODE == MAX || KIND == JOB_SOFTMAX;
    float centre = 0, spread = 0;
    if (GIVEN_CENTRE)
        centre = load_quad(CENTRE, row_offset(CENTRE, own_row()), 0, int(own_row() < shape.rows)).x;
    else if (KIND != JOB_RMS_NORM)
        centre = reduce_row(largest, OF_VALUES, 0);
    if (MODE == MEAN || MODE == VARIANCE || KIND == JOB_STANDARDISE)
        centre = divide_exactly(centre, float(shape.depth));
    if (MODE == VARIANCE || KIND != JOB_REDUCE)
        spread = reduce_row(false, spread_function(), centre);
    const float variance = spread / float(shape.depth);
    write_row(GIVEN_CENTRE ? spread : MODE == VARIANCE ? variance : centre,
              KIND == JOB_SOFTMAX ? 1 / spread : inversesqrt(variance + shape.epsilon));
}
