// A product's weights where they must be decoded: see dn_packing.
#ifndef PACKED_GLSL
#define PACKED_GLSL

#include "blocks.glsl"

layout(constant_id = 45) const uint PARAMETERS = 0;
layout(constant_id = 46) const bool IN_RUNS = false; // Parameters are the same for runs of 16.

const uint SCALE = 3, ZERO = 4;
const bool PACKED = FORMAT != 0 || PARAMETERS != 0;

float load_number(uint m, uint row, uint column)
{
    return to_float(load_bits(m, row_offset(m, row) + column_offset(m, column)), dtype_of(m));
}

uint parameter_row(uint batch, uint k)
{
    return batch * packing.parameter_rows + divide(k, packing.by_block);
}

Run load_parameters(uint batch, uint k, uint column)
{
    const uint row = parameter_row(batch, k);
    return Run(PARAMETERS > 0 ? load_number(SCALE, row, column) : 1,
               PARAMETERS > 1 ? load_number(ZERO, row, column) : 0, 0);
}

// Where a column's first block or first element is.
uint column_start(uint batch, uint column)
{
    return row_offset(WEIGHTS, batch * packing.weight_rows) + column_offset(WEIGHTS, column);
}

// Four weights of one row, or zeros past the `count` that it has from `column` on. Not for blocks.
vec4 load_weights_across(uint batch, uint k, uint column, int count)
{
    vec4 weights = load_quad(WEIGHTS, row_offset(WEIGHTS, batch * packing.weight_rows + k), column, count);
    const uint row = parameter_row(batch, k);
    if (PARAMETERS > 1)
        weights -= load_quad(ZERO, row_offset(ZERO, row), column, count);
    return weights * load_quad(SCALE, row_offset(SCALE, row), column, count);
}

// Four weights of one column, from a multiple of four, or zeros past the depth.
vec4 load_weights_down(uint batch, uint k, uint column, uint depth)
{
    if (k >= depth)
        return vec4(0);
    if (FORMAT != 0) {
        const uint block = column_start(batch, column) + k / BLOCK_ELEMENTS * BLOCK_BYTES;
        return load_block_quad(WEIGHTS, block, k % BLOCK_ELEMENTS);
    }
    vec4 weights;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        const uint row = min(k + i, depth - 1);
        const Run run = load_parameters(batch, IN_RUNS ? k : row, column);
        const float stored = load_number(WEIGHTS, batch * packing.weight_rows + row, column);
        weights[i] = k + i < depth ? (stored - run.zero) * run.scale : 0;
    }
    return weights;
}

#endif
