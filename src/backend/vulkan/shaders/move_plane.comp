#version 460
// Transposes planes of any extents and alignment. A plane's two sides are each some axes taken as
// one: its height is contiguous in the destination, and its width in the source.
//
// A thread loads 16 bytes of four source rows, turns them in its registers, and puts them in shared
// memory as whole words of the destination's rows. Tiles overlap in height, so that each row can be
// cut where its own addresses are aligned.
#include "access.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint BITS = 8;
layout(constant_id = 2) const uint TILE_WORDS = 1;
layout(constant_id = 3) const uint GRID_AXES = 2;
layout(constant_id = 4) const uint SOURCE_LEVELS = 1;
layout(constant_id = 5) const uint DESTINATION_LEVELS = 1;
layout(constant_id = 6) const bool SOURCE_ALIGNED = false;
layout(constant_id = 7) const bool DESTINATION_ALIGNED = false;

const uint BYTES = BITS / 8, WIDTH = 128 / BITS, ROWS = 4, SECTOR = 32;
const uint MARGIN = 16; // Bytes before the tile, for a first chunk that starts before its row.

// A row starts at the sum over levels of (its number / the level's size) × the level's weight.
struct Level {
    uvec2 per_size;
    uint weight;
};

struct GridAxis {
    uvec2 per_count;
    uint count;
    uint source_stride, destination_stride, down, across;
};

struct Slots {
    uvec2 per_count;
    uint count;
};

// Addresses and strides count bytes; the plane and its tiles, elements.
struct Parameters {
    uvec2 source, destination;
    uint source_origin, destination_origin;
    uint height, width, tile_height, tile_step, tile_width, tiles;
    uint row_pitch, chunk_pitch; // In words: between a chunk's rows in the tile, and between chunks.
    Slots loads, stores[2]; // Chunks in a row; the second for the first and last tiles.
    Level source_levels[4], destination_levels[4];
    GridAxis grid[12];
};

layout(binding = 0, std430) uniform Block { Parameters parameters[1]; };
#define p parameters[opaque_zero()]

shared uint tile[TILE_WORDS];

uint source_origin, destination_origin, top, left;

void find_tile()
{
    source_origin = p.source_origin;
    destination_origin = p.destination_origin;
    top = left = 0;
    uint rest = group_index();
    [[unroll]] for (uint axis = 0; axis < GRID_AXES; axis++) {
        const uint outer = axis + 1 < GRID_AXES ? divide(rest, p.grid[axis].per_count) : 0;
        const uint i = rest - outer * p.grid[axis].count;
        rest = outer;
        source_origin += i * p.grid[axis].source_stride;
        destination_origin += i * p.grid[axis].destination_stride;
        top += i * p.grid[axis].down;
        left += i * p.grid[axis].across;
    }
}

uint source_row(uint row)
{
    uint start = source_origin + row * p.source_levels[0].weight;
    [[unroll]] for (uint level = 1; level < SOURCE_LEVELS; level++)
        start += divide(row, p.source_levels[level].per_size) * p.source_levels[level].weight;
    return start;
}

uint destination_row(uint row)
{
    uint start = destination_origin + row * p.destination_levels[0].weight;
    [[unroll]] for (uint level = 1; level < DESTINATION_LEVELS; level++)
        start += divide(row, p.destination_levels[level].per_size) * p.destination_levels[level].weight;
    return start;
}

void load_tile()
{
    const uint block = divide(gl_LocalInvocationIndex, p.loads.per_count);
    const uint chunk = gl_LocalInvocationIndex - block * p.loads.count;
    const uint row = top + block * ROWS, column = left + chunk * WIDTH;
    if (block * ROWS >= p.tile_height || row >= p.height || column >= p.width)
        return;

    const uint wanted = min(p.width - column, WIDTH) * BYTES;
    uvec4 low[ROWS], high[ROWS];
    uint skipped[ROWS];
    [[unroll]] for (uint r = 0; r < ROWS; r++) {
        const uint before = source_row(min(row + r, p.height - 1)) + column * BYTES - 1;
        skipped[r] = SOURCE_ALIGNED ? 15 : before % 16;
        if (skipped[r] < 15)
            low[r] = Quads(p.source).at[before / 16];
        if (SOURCE_ALIGNED || skipped[r] + wanted > 15)
            high[r] = Quads(p.source).at[(before + 16) / 16];
    }
    [[unroll]] for (uint r = 0; r < ROWS; r++)
        low[r] = SOURCE_ALIGNED ? high[r] : funnel(low[r], high[r], skipped[r], BITS);

    const uint first = MARGIN / 4 + chunk * p.chunk_pitch + block * BYTES;
    [[unroll]] for (uint i = 0; i < 16; i++) {
        const uint element = i / BYTES, word = i % BYTES;
        uint turned = 0;
        if (BITS >= 32) {
            turned = low[word * 4 / BYTES][element * BYTES / 4 + word % max(BYTES / 4, 1)];
        } else {
            [[unroll]] for (uint k = 0; k < 4 / BYTES; k++) {
                turned = bitfieldInsert(turned, element_of(low[word * 4 / BYTES + k], element, BITS).x,
                                        int(k * BITS), int(BITS));
            }
        }
        tile[first + element * p.row_pitch + word] = turned;
    }
}

// The 16 bytes of a row of the tile from byte `column` on.
uvec4 read_tile(uint row, int column)
{
    const uint at = uint(column + MARGIN) + 4 * (row / WIDTH * p.chunk_pitch + row % WIDTH * p.row_pitch);
    const bool whole_words = DESTINATION_ALIGNED || BITS >= 32;
    const uint word = whole_words ? at / 4 : (at + 3) / 4;
    const uvec4 words = uvec4(tile[word], tile[word + 1], tile[word + 2], tile[word + 3]);
    return whole_words ? words : shift_in(tile[word - 1], words, at + 3);
}

void store_tile()
{
    const bool first = top == 0, last = top + p.tile_height >= p.height;
    const Slots slots = p.stores[uint(first || last)];
    const uint items = min(p.tile_width, p.width - left) * slots.count;
    for (uint item = gl_LocalInvocationIndex; item < items; item += gl_WorkGroupSize.x) {
        const uint row = divide(item, slots.per_count);
        const uint start = destination_row(left + row) + top * BYTES;
        const int cut = DESTINATION_ALIGNED ? 0 : int(-start & SECTOR - 1);
        const int end = last ? int((p.height - top) * BYTES) : int(p.tile_step * BYTES) + cut;
        const int column = int(item - row * slots.count) * 16 +
                           (first && !DESTINATION_ALIGNED ? -int(start % 16) : cut);
        if (column < end) {
            store_chunk(p.destination, (start + column) / 16, read_tile(row, column),
                        DESTINATION_ALIGNED ? 0 : max(-column, 0),
                        DESTINATION_ALIGNED ? 16 : min(end - column, 16), BITS);
        }
    }
}

void main()
{
    if (group_index() >= p.tiles)
        return;
    find_tile();
    load_tile();
    barrier();
    store_tile();
}
