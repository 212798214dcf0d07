#version 460
// Copies rows that are contiguous on both sides but not aligned alike. Each thread stores one
// aligned 16-byte chunk, cut from the two aligned chunks that hold its bytes in the source. Rows
// that follow each other in the destination form one run, so a chunk may straddle two of them.
#include "axis_map.glsl"
#include "group_order.glsl"
#include "index.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint BITS = 8;
layout(constant_id = 2) const uint RANK = 1;
layout(constant_id = 3) const uint MAP_MODES_LOW = 0;
layout(constant_id = 4) const uint MAP_MODES_HIGH = 0;
layout(constant_id = 5) const uint INDEX_DTYPE = 0; // 0 without a gather.
layout(constant_id = 6) const uint INDEX_MODE = 0;
layout(constant_id = 7) const bool ONE_RUN = false;
layout(constant_id = 8) const bool STRADDLES = false;
layout(constant_id = 9) const bool REVERSED = false; // The source's rows run backwards.

// The last axis comes first. Strides count bytes, but the indices' count elements.
struct Axis {
    AxisMap map;
    uvec2 per_extent;
    uint extent, destination_stride, source_stride, index_stride;
};

struct Parameters {
    uvec2 destination, source, indices, fault, index_extent;
    uvec2 border; // Repeated to fill 64 bits.
    GroupOrder order;
    uvec2 per_run, per_row;
    uint destination_origin, source_origin, index_origin, indexed_stride;
    uint chunks, chunks_per_run, rows_per_run, run_bytes, row_bytes;
    int source_column;            // The source's byte for the first of a destination row.
    int first_column, end_column; // The bytes of a destination row that the source has.
    Axis axes[12];
};

layout(binding = 0, std430) uniform Block { Parameters parameters[1]; };
#define p parameters[opaque_zero()]

struct Row {
    uint destination, source;
    bool on_border;
};

uint mode_of(uint axis)
{
    return map_mode(uvec2(MAP_MODES_LOW, MAP_MODES_HIGH), axis);
}

Row locate(uint rest, bool with_index)
{
    Row row = Row(p.destination_origin, p.source_origin, false);
    uint index_at = p.index_origin;
    [[unroll]] for (uint axis = 1; axis < RANK; axis++) {
        const uint outer = axis + 1 < RANK ? divide(rest, p.axes[axis].per_extent) : 0;
        const uint i = rest - outer * p.axes[axis].extent;
        rest = outer;
        bool on_border;
        row.source += apply_map(p.axes[axis].map, mode_of(axis), i, on_border) *
                      p.axes[axis].source_stride;
        row.on_border = row.on_border || on_border;
        row.destination += i * p.axes[axis].destination_stride;
        index_at += i * p.axes[axis].index_stride;
    }
    if (INDEX_DTYPE != 0 && with_index) {
        bool valid = true;
        const uvec2 stored = load_bits(p.indices, index_at, bits_of(INDEX_DTYPE)).xy;
        row.source += p.indexed_stride *
                      resolve_index(stored, INDEX_DTYPE, p.index_extent, INDEX_MODE, p.fault, 0, valid).x;
        row.on_border = !valid;
    }
    return row;
}

// The bytes [begin, end) of a chunk. Each byte holds 128 + its number, and keeps its top bit while
// no more than that number is taken from it.
uvec4 mask_between(int begin, int end)
{
    const uvec4 numbers = uvec4(0x83828180, 0x87868584, 0x8b8a8988, 0x8f8e8d8c);
    const uvec4 from_begin = numbers - begin * 0x01010101, from_end = numbers - end * 0x01010101;
    return ((from_begin & ~from_end & 0x80808080) >> 7) * 255;
}

// What a row gives to a chunk: the bytes [begin, end), still as they were loaded.
struct Piece {
    uvec4 low, high;
    uint skipped;
    int begin, end;
};

// `column` is the place of the chunk's first byte in the destination's row.
Piece fetch(uint row_number, int column, bool exists)
{
    Piece piece;
    const Row row = locate(row_number, exists);
    const uint before =
        row.source + uint(REVERSED ? int(BITS / 8) - 16 - column : column + p.source_column) - 1;
    piece.skipped = before % 16;
    piece.begin = clamp(p.first_column - column, 0, 16);
    piece.end = exists && !row.on_border ? clamp(p.end_column - column, 0, 16) : 0;
    const bool any = piece.begin < piece.end;
    if (any && piece.skipped + (REVERSED ? 16 - piece.end : piece.begin) < 15)
        piece.low = Quads(p.source).at[before / 16];
    if (any && piece.skipped + (REVERSED ? 16 - piece.begin : piece.end) > 15)
        piece.high = Quads(p.source).at[(before + 16) / 16];
    return piece;
}

uvec4 reversed(uvec4 chunk)
{
    uvec4 result = uvec4(0);
    [[unroll]] for (uint i = 0; i < 128 / BITS; i++)
        put_element(result, i, BITS, element_of(chunk, 128 / BITS - 1 - i, BITS));
    return result;
}

uvec4 merge(uvec4 chunk, Piece piece, bool masked)
{
    const uvec4 mask = masked ? mask_between(piece.begin, piece.end) : uvec4(~0u);
    const uvec4 bytes = funnel(piece.low, piece.high, piece.skipped, BITS);
    return chunk & ~mask | (REVERSED ? reversed(bytes) : bytes) & mask;
}

void main()
{
    const uint item = ordered_group(p.order) * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
    const uint run = ONE_RUN ? 0 : divide(item, p.per_run);
    const uint start = locate(run * p.rows_per_run, false).destination;
    const int position = int((item - run * p.chunks_per_run) * 16 - start % 16);
    if (item >= p.chunks || position >= int(p.run_bytes))
        return;

    const uint row = divide(uint(max(position, 0)), p.per_row);
    const int column = position - int(row * p.row_bytes);
    const bool straddles = STRADDLES && column + 16 > int(p.row_bytes) && row + 1 < p.rows_per_run;
    const Piece head = fetch(run * p.rows_per_run + row, column, true);
    const Piece tail = fetch(run * p.rows_per_run + row + 1, column - int(p.row_bytes), straddles);

    const bool has_gaps = (MAP_MODES_LOW | MAP_MODES_HIGH | INDEX_DTYPE) != 0;
    uvec4 chunk = merge(p.border.xyxy, head, has_gaps);
    if (tail.end != 0)
        chunk = merge(chunk, tail, true);
    store_chunk(p.destination, (start + uint(position)) / 16, chunk, max(-position, 0),
                min(int(p.run_bytes) - position, 16), BITS);
}
