#version 460
// A gather along the last axis. A workgroup stages a source row in shared memory, where scattered
// reads are cheap, and keeps its indices in registers for as many rows as share them.
#include "index.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint BITS = 8;
layout(constant_id = 2) const uint INDEX_DTYPE = INT64;
layout(constant_id = 3) const uint INDEX_MODE = 0;
layout(constant_id = 4) const uint WIDTH = 1; // Elements in a store.
layout(constant_id = 5) const uint STORES = 1;
layout(constant_id = 6) const uint LOADS = 1;
layout(constant_id = 7) const uint ROW_WORDS = 4;

const uint BYTES = BITS / 8, INVALID = ~0u;

// Origins and pitches count elements.
layout(push_constant) uniform Parameters {
    uvec2 destination, source, indices, fault;
    uint destination_origin, source_origin, index_origin;
    uint destination_pitch, source_pitch, index_pitch, index_stride;
    uint rows, rows_per_group, columns, column_blocks, source_columns;
} p;

shared uint staged[ROW_WORDS];

uvec4 chunks[LOADS];

uint row_start(uint row)
{
    return (p.source_origin + row * p.source_pitch) * BYTES;
}

bool is_in_row(uint row, uint chunk)
{
    return chunk * 16 < row_start(row) % 16 + p.source_columns * BYTES;
}

void fetch(uint row)
{
    [[unroll]] for (uint i = 0; i < LOADS; i++) {
        const uint chunk = i * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
        if (is_in_row(row, chunk))
            chunks[i] = Quads(p.source).at[row_start(row) / 16 + chunk];
    }
}

void stage(uint row)
{
    [[unroll]] for (uint i = 0; i < LOADS; i++) {
        const uint chunk = i * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
        if (is_in_row(row, chunk)) {
            [[unroll]] for (uint word = 0; word < 4; word++)
                staged[chunk * 4 + word] = chunks[i][word];
        }
    }
}

uvec2 pick(uint byte)
{
    const uint low = staged[byte / 4];
    return BITS == 64 ? uvec2(low, staged[byte / 4 + 1])
                      : uvec2(bitfieldExtract(low, int(byte % 4 * 8), int(BITS)), 0);
}

void main()
{
    const uint first_row = group_index() / p.column_blocks * p.rows_per_group;
    const uint end_row = min(first_row + p.rows_per_group, p.rows);
    const uint first_store = group_index() % p.column_blocks * STORES * gl_WorkGroupSize.x +
                             gl_LocalInvocationIndex;
    if (first_row >= p.rows)
        return;
    fetch(first_row);

    uint places[STORES * WIDTH];
    [[unroll]] for (uint i = 0; i < STORES * WIDTH; i++) {
        const uint column = (first_store + i / WIDTH * gl_WorkGroupSize.x) * WIDTH + i % WIDTH;
        const uint at = p.index_origin + first_row * p.index_pitch +
                        min(column, p.columns - 1) * p.index_stride;
        bool valid = true;
        const uvec2 index = resolve_index(load_bits(p.indices, at, bits_of(INDEX_DTYPE)).xy, INDEX_DTYPE,
                                          uvec2(p.source_columns, 0), INDEX_MODE, p.fault, 0, valid);
        places[i] = valid ? index.x * BYTES : INVALID;
    }

    for (uint row = first_row; row < end_row; row++) {
        stage(row);
        barrier();
        if (row + 1 < end_row)
            fetch(row + 1);
        [[unroll]] for (uint s = 0; s < STORES; s++) {
            const uint store = first_store + s * gl_WorkGroupSize.x;
            uvec4 packed = uvec4(0);
            [[unroll]] for (uint v = 0; v < WIDTH; v++) {
                const uint place = places[s * WIDTH + v];
                if (place != INVALID)
                    put_element(packed, v, BITS, pick(place + row_start(row) % 16));
            }
            if (store * WIDTH < p.columns) {
                const uint start = p.destination_origin + row * p.destination_pitch;
                store_bits(p.destination, start / WIDTH + store, BITS * WIDTH, packed);
            }
        }
        barrier();
    }
}
