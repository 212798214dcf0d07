#version 460
// A gather of single elements or short rows. A workgroup stages a slab of the source in shared
// memory, where scattered reads are cheap, and keeps its places in registers for as many slabs as
// share their indices. The job is [outer, picks, inner], and a slab is some of the outer axis.
#include "index.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint BITS = 8;
layout(constant_id = 2) const uint INDEX_DTYPE = INT64;
layout(constant_id = 3) const uint INDEX_MODE = 0;
layout(constant_id = 4) const uint WIDTH = 1; // Elements in a store.
layout(constant_id = 5) const uint STORES = 1;
layout(constant_id = 6) const uint LOADS = 1;
layout(constant_id = 7) const uint SLAB_WORDS = 4;

const uint BYTES = BITS / 8, INVALID = ~0u;

// Counts are in elements. A slab's columns are its elements in the destination.
struct Parameters {
    uvec2 destination, source, indices, fault;
    uvec2 per_outer, per_inner;
    uint destination_origin, source_origin, index_origin;
    uint destination_pitch, source_pitch, index_pitch; // Of the outer axis.
    uint index_stride, index_extent, indexed_stride;
    uint outers, outers_per_slab, columns_per_outer, inner, source_per_outer;
    uint slabs_per_group, column_blocks;
};

layout(push_constant) uniform Block { Parameters parameters[1]; };
#define p parameters[opaque_zero()]

shared uint staged[SLAB_WORDS];

uvec4 chunks[LOADS];

// A slab is known by its first outer position. The last one may be short.
uint outers_in(uint slab)
{
    return min(p.outers - slab, p.outers_per_slab);
}

uint start_of(uint slab)
{
    return (p.source_origin + slab * p.source_pitch) * BYTES;
}

bool holds(uint slab, uint chunk)
{
    const uint elements = (outers_in(slab) - 1) * p.source_pitch + p.source_per_outer;
    return chunk * 16 < start_of(slab) % 16 + elements * BYTES;
}

void fetch(uint slab)
{
    [[unroll]] for (uint i = 0; i < LOADS; i++) {
        const uint chunk = i * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
        if (holds(slab, chunk))
            chunks[i] = Quads(p.source).at[start_of(slab) / 16 + chunk];
    }
}

void stage(uint slab)
{
    [[unroll]] for (uint i = 0; i < LOADS; i++) {
        const uint chunk = i * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
        if (holds(slab, chunk)) {
            [[unroll]] for (uint word = 0; word < 4; word++)
                staged[chunk * 4 + word] = chunks[i][word];
        }
    }
}

// The byte of the slab that a column takes.
uint place_of(uint slab, uint column)
{
    const uint outer = divide(column, p.per_outer), rest = column - outer * p.columns_per_outer;
    const uint pick = divide(rest, p.per_inner);
    const uint at = p.index_origin + (slab + outer) * p.index_pitch + pick * p.index_stride;
    bool valid = true;
    const uint index = resolve_index(load_bits(p.indices, at, bits_of(INDEX_DTYPE)).xy, INDEX_DTYPE,
                                     uvec2(p.index_extent, 0), INDEX_MODE, p.fault, 0, valid).x;
    const uint element = outer * p.source_pitch + index * p.indexed_stride + rest - pick * p.inner;
    return valid ? element * BYTES : INVALID;
}

uvec2 element_at(uint byte)
{
    const uint low = staged[byte / 4];
    return BITS == 64 ? uvec2(low, staged[byte / 4 + 1])
                      : uvec2(bitfieldExtract(low, int(byte % 4 * 8), int(BITS)), 0);
}

void main()
{
    const uint first = group_index() / p.column_blocks * p.slabs_per_group * p.outers_per_slab;
    const uint end = min(first + p.slabs_per_group * p.outers_per_slab, p.outers);
    const uint first_store = group_index() % p.column_blocks * STORES * gl_WorkGroupSize.x +
                             gl_LocalInvocationIndex;
    if (first >= p.outers)
        return;
    fetch(first);

    uint places[STORES * WIDTH];
    [[unroll]] for (uint i = 0; i < STORES * WIDTH; i++) {
        const uint column = (first_store + i / WIDTH * gl_WorkGroupSize.x) * WIDTH + i % WIDTH;
        places[i] = place_of(first, min(column, outers_in(first) * p.columns_per_outer - 1));
    }

    for (uint slab = first; slab < end; slab += p.outers_per_slab) {
        stage(slab);
        barrier();
        if (slab + p.outers_per_slab < end)
            fetch(slab + p.outers_per_slab);
        [[unroll]] for (uint s = 0; s < STORES; s++) {
            const uint store = first_store + s * gl_WorkGroupSize.x;
            uvec4 packed = uvec4(0);
            [[unroll]] for (uint v = 0; v < WIDTH; v++) {
                const uint place = places[s * WIDTH + v];
                if (place != INVALID)
                    put_element(packed, v, BITS, element_at(place + start_of(slab) % 16));
            }
            if (store * WIDTH < outers_in(slab) * p.columns_per_outer) {
                const uint start = p.destination_origin + slab * p.destination_pitch;
                store_bits(p.destination, start / WIDTH + store, BITS * WIDTH, packed);
            }
        }
        barrier();
    }
}
