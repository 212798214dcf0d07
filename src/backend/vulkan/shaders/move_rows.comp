#version 460
// Copies rows that are contiguous on both sides but not aligned alike. Each thread stores one
// aligned 16-byte chunk, cut from the two aligned chunks that hold its bytes in the source. Rows
// that follow each other in the destination form one run, so a chunk may straddle two of them.
#include "axis_map.glsl"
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
layout(constant_id = 9) const uint CHUNKS = 1; // For each thread.

const uint BYTES = BITS / 8;

// The last axis comes first. Strides count bytes, but the indices' count elements.
struct Axis {
    AxisMap map;
    uvec2 per_extent;
    uint extent, destination_stride, source_stride, index_stride;
};

struct Parameters {
    uvec2 destination, source, indices, fault, index_extent;
    uvec2 border; // Repeated to fill 64 bits.
    uvec2 per_run, per_row;
    uint destination_origin, source_origin, index_origin, indexed_stride;
    uint chunks, chunks_per_run, rows_per_run, run_bytes, row_bytes, source_row_bytes;
    int source_column; // The source's byte for the first of a destination row.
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

// The bytes of a chunk from `begin` on.
uvec4 mask_from(int begin)
{
    const ivec4 skipped = ivec4(begin * 8) - ivec4(0, 32, 64, 96);
    if (BITS >= 32)
        return uvec4((skipped - 1) >> 31);
    return mix(uvec4(~0u) << clamp(skipped, 0, 31), uvec4(0), greaterThan(skipped, ivec4(31)));
}

// The 16 bytes from byte `shift` of `low`, and on into `high`.
uvec4 funnel(uvec4 low, uvec4 high, uint shift)
{
    const bool by_two = (shift & 8) != 0, by_one = (shift & 4) != 0;
    const uvec4 near = by_two ? uvec4(low.zw, high.xy) : low;
    const uvec2 far = by_two ? high.zw : high.xy;
    const uvec4 words = by_one ? uvec4(near.yzw, far.x) : near;
    if (BITS >= 32)
        return words;
    const uint bits = shift % 4 * 8;
    return words >> bits | uvec4(words.yzw, by_one ? far.y : far.x) << 1 << 31 - bits;
}

// What a row gives to a chunk: the source's bytes [begin, end), still as they were loaded.
struct Piece {
    uvec4 low, high;
    uint source;
    int begin, end;
};

// `column` is the place of the chunk's first byte in the destination's row.
Piece fetch(uint row_number, int column, bool exists)
{
    Piece piece = Piece(uvec4(0), uvec4(0), 0, 0, 0);
    const Row row = locate(exists ? row_number : 0, exists);
    const int at = column + p.source_column;
    piece.source = row.source + uint(at);
    piece.begin = max(-min(at, column), 0);
    piece.end = min(min(int(p.source_row_bytes) - at, int(p.row_bytes) - column), 16);
    if (!exists || row.on_border || piece.end <= piece.begin)
        piece.begin = piece.end = 0;

    const int shift = int(piece.source % 16);
    if (piece.begin < piece.end && shift + piece.begin < 16)
        piece.low = Quads(p.source).at[piece.source / 16];
    if (shift + piece.end > 16)
        piece.high = Quads(p.source).at[(piece.source + 16) / 16];
    return piece;
}

uvec4 merge(uvec4 chunk, Piece piece)
{
    const uvec4 mask = mask_from(piece.begin) & ~mask_from(piece.end);
    return chunk & ~mask | funnel(piece.low, piece.high, piece.source % 16) & mask;
}

// Fills the bytes [begin, end) from beyond a row's ends, where its map repeats its own elements.
uvec4 fill_margin(uvec4 chunk, uint row_number, int column, int begin, int end)
{
    for (int byte = begin; byte < end; byte += int(BYTES)) {
        const Row row = locate(row_number, false);
        bool unused;
        const uint at = apply_map(p.axes[0].map, mode_of(0), uint(column + byte) / BYTES, unused);
        uvec2 element = load_bits(p.source, row.source / BYTES + at, BITS).xy;
        element.x *= BITS == 8 ? 0x01010101 : BITS == 16 ? 0x00010001 : 1;
        const uvec4 mask = mask_from(byte) & ~mask_from(byte + int(BYTES));
        chunk = row.on_border ? chunk : chunk & ~mask | (BITS == 64 ? element.xyxy : element.xxxx) & mask;
    }
    return chunk;
}

uvec4 fill_margins(uvec4 chunk, uint row_number, int column, Piece piece)
{
    const int begin = max(-column, 0), end = min(int(p.row_bytes) - column, 16);
    chunk = fill_margin(chunk, row_number, column, begin, piece.begin);
    return fill_margin(chunk, row_number, column, max(piece.end, begin), end);
}

void main()
{
    const uint first = group_index() * gl_WorkGroupSize.x * CHUNKS + gl_LocalInvocationIndex;
    Piece heads[CHUNKS], tails[CHUNKS];
    uint rows[CHUNKS], places[CHUNKS];
    int columns[CHUNKS], positions[CHUNKS];
    bool exists[CHUNKS], straddles[CHUNKS];
    [[unroll]] for (uint c = 0; c < CHUNKS; c++) {
        const uint item = first + c * gl_WorkGroupSize.x;
        const uint run = ONE_RUN ? 0 : divide(item, p.per_run);
        const uint start = locate(run * p.rows_per_run, false).destination;
        positions[c] = int((item - run * p.chunks_per_run) * 16 - start % 16);
        places[c] = (start + uint(positions[c])) / 16;
        exists[c] = item < p.chunks && positions[c] < int(p.run_bytes);

        const uint row = divide(uint(max(positions[c], 0)), p.per_row);
        rows[c] = run * p.rows_per_run + row;
        columns[c] = positions[c] - int(row * p.row_bytes);
        straddles[c] = STRADDLES && exists[c] && columns[c] + 16 > int(p.row_bytes) &&
                       row + 1 < p.rows_per_run;
        heads[c] = fetch(rows[c], columns[c], exists[c]);
        if (STRADDLES)
            tails[c] = fetch(rows[c] + 1, columns[c] - int(p.row_bytes), straddles[c]);
    }
    [[unroll]] for (uint c = 0; c < CHUNKS; c++) {
        if (!exists[c])
            continue;
        uvec4 chunk = merge(p.border.xyxy, heads[c]);
        if (straddles[c])
            chunk = merge(chunk, tails[c]);
        if (mode_of(0) > MAP_BORDER) {
            chunk = fill_margins(chunk, rows[c], columns[c], heads[c]);
            if (straddles[c])
                chunk = fill_margins(chunk, rows[c] + 1, columns[c] - int(p.row_bytes), tails[c]);
        }
        store_chunk(p.destination, places[c], chunk, max(-positions[c], 0),
                    min(int(p.run_bytes) - positions[c], 16), BITS);
    }
}
