#version 460
// A gather of single elements or short rows. A workgroup stages a slab of the source in shared
// memory, where scattered reads are cheap, and keeps its places in registers for as many slabs as
// share their indices. The job is [outer, picks, inner], and a slab is some of the outer axis.
//
// A workgroup's slabs all lie alike within 16 bytes, on both sides, so its places suit aligned
// loads and stores in each. A slab that is too long is staged in pieces, and each place is picked
// from the piece that holds it.
#include "index.glsl"
#include "narrow.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint BITS = 8;
layout(constant_id = 2) const uint INDEX_DTYPE = INT64;
layout(constant_id = 3) const uint INDEX_MODE = 0;
layout(constant_id = 4) const uint STORES = 1;
layout(constant_id = 5) const uint LOADS = 1;
layout(constant_id = 6) const uint PIECE_CHUNKS = 1;
layout(constant_id = 7) const bool IN_PIECES = false;
layout(constant_id = 8) const uint BATCH = 1; // Slabs that are loaded together.

const uint BYTES = BITS / 8, WIDTH = 128 / BITS, PLACES = STORES * WIDTH;

// Counts are in elements. A slab's columns are its elements in the destination.
struct Parameters {
    uvec2 destination, source, indices, fault;
    uvec2 per_outer, per_inner;
    uint destination_origin, source_origin, index_origin;
    uint destination_pitch, source_pitch, index_pitch; // Of the outer axis.
    uint index_stride, index_extent, indexed_stride;
    uint outers, outers_per_slab, columns_per_outer, inner, source_per_outer;
    uint slabs_per_group, period, column_blocks, pieces; // Slabs a period apart lie alike.
};

layout(push_constant) uniform Block { Parameters parameters[1]; };
#define p parameters[opaque_zero()]

shared uvec4 staged[BATCH * PIECE_CHUNKS];

uvec4 chunks[BATCH * LOADS];
uint places[PLACES];  // Bytes from the slab's first chunk.
uint missing;         // A bit for each place whose index is dropped or bad.
uvec2 picked[PLACES]; // The words that hold their elements.
uint step, end;       // Of the workgroup's slabs.

// A slab is known by its first outer position. The last one may be short.
uint outers_in(uint slab)
{
    return min(p.outers - slab, p.outers_per_slab);
}

uint source_byte(uint slab)
{
    return (p.source_origin + slab * p.source_pitch) * BYTES;
}

uint destination_element(uint slab)
{
    return p.destination_origin + slab * p.destination_pitch;
}

uint chunks_in(uint slab, uint piece)
{
    const uint elements = (outers_in(slab) - 1) * p.source_pitch + p.source_per_outer;
    const uint all = (source_byte(slab) % 16 + elements * BYTES + 15) / 16;
    if (IN_PIECES)
        return min(all - min(piece * PIECE_CHUNKS, all), PIECE_CHUNKS);
    return slab < end ? all : 0;
}

void fetch(uint first, uint piece)
{
    [[unroll]] for (uint i = 0; i < BATCH * LOADS; i++) {
        const uint slab = first + i / LOADS * step;
        const uint chunk = i % LOADS * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
        if (chunk < chunks_in(slab, piece))
            chunks[i] = Quads(p.source).at[source_byte(slab) / 16 + piece * PIECE_CHUNKS + chunk];
    }
}

void stage(uint first, uint piece)
{
    [[unroll]] for (uint i = 0; i < BATCH * LOADS; i++) {
        const uint chunk = i % LOADS * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
        if (chunk < (IN_PIECES ? chunks_in(first, piece) : PIECE_CHUNKS))
            staged[i / LOADS * PIECE_CHUNKS + chunk] = chunks[i];
    }
}

// The element of the slab that a column takes.
uint element_for(uint slab, uint column, inout bool valid)
{
    const uint outer = divide(column, p.per_outer), rest = column - outer * p.columns_per_outer;
    const uint pick = divide(rest, p.per_inner);
    const uint at = p.index_origin + (slab + outer) * p.index_pitch + pick * p.index_stride;
    const uint index = resolve_index(load_bits(p.indices, at, bits_of(INDEX_DTYPE)).xy, INDEX_DTYPE,
                                     uvec2(p.index_extent, 0), INDEX_MODE, p.fault, 0, valid).x;
    return outer * p.source_pitch + index * p.indexed_stride + rest - pick * p.inner;
}

// A column outside the slab, which is not stored, takes the place of its last.
void find_places(uint slab, uint first_column)
{
    missing = 0;
    [[unroll]] for (uint i = 0; i < PLACES; i++) {
        const uint column = first_column + i / WIDTH * gl_WorkGroupSize.x * WIDTH + i % WIDTH;
        bool valid = true;
        const uint element =
            element_for(slab, min(column, outers_in(slab) * p.columns_per_outer - 1), valid);
        places[i] = source_byte(slab) % 16 + element * BYTES;
        missing |= uint(!valid) << i;
    }
}

// From the staged piece of one slab of the batch.
void pick(uint member, uint piece)
{
    [[unroll]] for (uint i = 0; i < PLACES; i++) {
        const uint word = places[i] / 4 - piece * PIECE_CHUNKS * 4;
        if (!IN_PIECES || word < PIECE_CHUNKS * 4) {
            const uint chunk = member * PIECE_CHUNKS + (word >> 2);
            picked[i] = uvec2(staged[chunk][word & 3],
                              BITS == 64 ? staged[chunk][word & 2 | 1] : 0);
        }
    }
}

void store(uint slab, uint first_column)
{
    if (missing != 0) {
        [[unroll]] for (uint i = 0; i < PLACES; i++)
            picked[i] = (missing >> i & 1) != 0 ? uvec2(0) : picked[i];
    }
    [[unroll]] for (uint s = 0; s < STORES; s++) {
        uvec4 packed;
        [[unroll]] for (uint i = s * WIDTH; i < (s + 1) * WIDTH; i++)
            set_element(packed, i % WIDTH, BITS, picked[i] >> (BITS < 32 ? places[i] * 8 & 31 : 0));
        const uint column = first_column + s * gl_WorkGroupSize.x * WIDTH;
        const int left = int(outers_in(slab) * p.columns_per_outer - column);
        if (left > 0) {
            store_chunk(p.destination, (destination_element(slab) + column) / WIDTH, packed,
                        max(-int(column), 0) * BYTES, min(left, int(WIDTH)) * BYTES, BITS);
        }
    }
}

void move_in_pieces(uint first, uint first_column)
{
    for (uint slab = first; slab < end; slab += step) {
        for (uint piece = 0; piece < p.pieces; piece++) {
            const bool last = piece + 1 == p.pieces;
            const uint next_slab = last ? slab + step : slab;
            stage(slab, piece);
            barrier();
            if (next_slab < end)
                fetch(next_slab, last ? 0 : piece + 1);
            pick(0, piece);
            if (!last)
                barrier();
        }
        store(slab, first_column);
        barrier();
    }
}

void move_in_batches(uint first, uint first_column)
{
    for (uint slab = first; slab < end; slab += BATCH * step) {
        stage(slab, 0);
        barrier();
        fetch(slab + BATCH * step, 0);
        [[dont_unroll]]
        for (uint member = 0; member < BATCH && slab + member * step < end; member++) {
            pick(member, 0);
            store(slab + member * step, first_column);
        }
        barrier();
    }
}

void main()
{
    const uint team = group_index() / p.column_blocks;
    step = p.period * p.outers_per_slab;
    const uint first =
        team / p.period * p.slabs_per_group * step + team % p.period * p.outers_per_slab;
    if (first >= p.outers)
        return;
    end = first + min(p.slabs_per_group * step, p.outers - first);
    const uint first_store = group_index() % p.column_blocks * STORES * gl_WorkGroupSize.x +
                             gl_LocalInvocationIndex;
    const uint first_column = first_store * WIDTH - destination_element(first) % WIDTH;
    fetch(first, 0);
    find_places(first, first_column);

    if (IN_PIECES)
        move_in_pieces(first, first_column);
    else
        move_in_batches(first, first_column);
}
