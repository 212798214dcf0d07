// Reductions of the types that float32 cannot hold. A value is 64 bits, and the including shader
// gives them their meaning.
#ifndef ROWS_EXACT_GLSL
#define ROWS_EXACT_GLSL

struct Shape {
    uint rows, depth;
    float epsilon;
};

#define Value uvec2
#include "lanes.glsl"

Value widen(uvec2 bits);
Value lowest();
Value mean_of(Value sum);

void main()
{
    const uint start = row_offset(INPUT, own_row());
    Value total = MODE == MAX ? lowest() : uvec2(0);
    [[dont_unroll]] for (uint first = 0; first < shape.depth; first += TURN) {
        [[unroll]] for (uint i = 0; i < 4 * TURN_QUADS; i++) {
            const uint column = first + i * LANES + own_lane();
            const uint offset = start + column_offset(INPUT, column);
            if (columns_from(column) <= 0)
                continue;
            const uvec2 bits = bytes_of(INPUT) == 8 ? Pairs(matrices[INPUT].address).at[offset]
                                                    : uvec2(load_bits(INPUT, offset), 0);
            total = combine(MODE == MAX, total, widen(bits));
        }
    }
    total = join_lanes(MODE == MAX, total);
    if (own_lane() != 0 || own_row() >= shape.rows)
        return;
    if (MODE == MEAN)
        total = mean_of(total);
    const uint offset = row_offset(DESTINATION, own_row());
    if (bytes_of(DESTINATION) == 8)
        Pairs(matrices[DESTINATION].address).at[offset] = total;
    else
        store_bits(DESTINATION, offset, total.x);
}

#endif
