// A move through a tile in shared memory, for a source and a destination that run along different
// axes. Both sides use aligned 16-byte accesses, whatever the element size and the rows' alignment.
//
// The tile keeps the source's own layout, with each row at its address modulo 16. So a position in
// the tile is linear in the coordinates, and flips, steps and broadcasts need no care.
#include "program.glsl"

layout(local_size_x_id = 9) in;
layout(constant_id = 10) const uint VALUES = 1; // The elements in 16 bytes of the destination.
layout(constant_id = 11) const uint TILE_WORDS = 1;
layout(constant_id = 12) const uint GRID_AXES = 0;
layout(constant_id = 13) const uint SOURCE_LEVELS = 0;
layout(constant_id = 14) const uint RUN_LEVELS = 1;
layout(constant_id = 15) const uint ROW_LEVELS = 0;
layout(constant_id = 16) const uint LOADS = 1;
layout(constant_id = 17) const bool ALIGNED = false;    // Destination runs are whole chunks.
layout(constant_id = 18) const bool STRAIGHT = false;   // A chunk stays on the first level.
layout(constant_id = 19) const bool SAME_LANE = false;  // And its elements are whole words apart.

struct GridAxis {
    uvec2 per_count;
    uint count, tile, last_start;
    uint strides[MAX_OPERANDS];
};

// An offset is the sum over levels of (position / the level's size) × its weight. The source's
// weights lead into the tile, in bytes.
struct Level {
    uint reciprocal;
    uint weights[MAX_OPERANDS];
};

struct SourceLevel {
    uint reciprocal, memory_weight, tile_weight;
};

struct Side {
    uvec2 per_row;
    uint chunks_per_row, chunks, run;
};

struct Parameters {
    Program program;
    Side source, destination; // A source's run counts bytes; a destination's, elements.
    uint tiles;
    uint run_start;   // From a source row's coordinate zero back to its lowest byte.
    SourceLevel source_levels[MAX_RANK];
    Level run_levels[MAX_RANK], row_levels[MAX_RANK];
    GridAxis grid[MAX_RANK];
};

layout(binding = 0, std430) uniform Block { Parameters parameters[1]; };
#define p parameters[opaque_zero()]

#include "run_steps.glsl"

shared uint tile[TILE_WORDS];

// One to spare, or older glslang gives it the type of the parameters' arrays, which is invalid here.
uint origins[MAX_OPERANDS + 1];
uint row, column; // Of the chunk that this thread is storing.

// A word of padding after every 32 spreads both rows and columns over the banks.
uint banked(uint word)
{
    return word + (word >> 5);
}

// Exact, as positions in a tile and the sizes of levels are below 2^16.
uint quotient(uint position, uint level, uint reciprocal)
{
    uint high, low;
    umulExtended(position, reciprocal, high, low);
    return level == 0 ? position : high;
}

// A last tile that would overhang moves back instead, and repeats some of its neighbour's work.
void find_origins()
{
    [[unroll]] for (uint operand = 0; operand < MAX_OPERANDS; operand++)
        origins[operand] = p.program.origins[operand];
    uint rest = group_index();
    [[unroll]] for (uint axis = 0; axis < GRID_AXES; axis++) {
        const uint outer = axis + 1 < GRID_AXES ? divide(rest, p.grid[axis].per_count) : 0;
        const uint start =
            min((rest - outer * p.grid[axis].count) * p.grid[axis].tile, p.grid[axis].last_start);
        rest = outer;
        [[unroll]] for (uint operand = 0; operand < MAX_OPERANDS; operand++)
            origins[operand] += start * p.grid[axis].strides[operand];
    }
}

// Returns the place of coordinate zero in the tile.
uint load_tile()
{
    const uint source = source_operand();
    const uint first = origins[source] * (bits_of(source_dtype()) / 8) - p.run_start;
    uvec4 chunks[LOADS];
    uint places[LOADS];
    [[unroll]] for (uint i = 0; i < LOADS; i++) {
        const uint item = i * gl_WorkGroupSize.x + gl_LocalInvocationIndex;
        const uint source_row = SOURCE_LEVELS > 0 ? divide(item, p.source.per_row) : 0;
        const uint chunk = item - source_row * p.source.chunks_per_row;
        uint in_memory = first, in_tile = first % 16;
        [[unroll]] for (uint level = 0; level < SOURCE_LEVELS; level++) {
            const uint q = quotient(source_row, level, p.source_levels[level].reciprocal);
            in_memory += q * p.source_levels[level].memory_weight;
            in_tile += q * p.source_levels[level].tile_weight;
        }
        const bool needed = item < p.source.chunks && chunk * 16 < in_memory % 16 + p.source.run;
        places[i] = needed ? banked((in_tile / 16 + chunk) * 4) : ~0u;
        if (needed)
            chunks[i] = Quads(p.program.bases[source]).at[in_memory / 16 + chunk];
    }
    [[unroll]] for (uint i = 0; i < LOADS; i++) {
        if (places[i] != ~0u) {
            [[unroll]] for (uint word = 0; word < 4; word++)
                tile[places[i] + word] = chunks[i][word];
        }
    }
    return first % 16 + p.run_start;
}

uint row_offset(uint operand)
{
    uint offset = origins[operand];
    [[unroll]] for (uint level = 0; level < ROW_LEVELS; level++) {
        offset += quotient(row, level, p.row_levels[level].reciprocal) *
                  p.row_levels[level].weights[operand];
    }
    return offset;
}

// Of the chunk's element i. One outside the run, which is not stored, reads the run's last.
uint element_offset(uint operand, uint i)
{
    const uint position = STRAIGHT ? column : ALIGNED ? column + i : min(column + i, p.destination.run - 1);
    uint offset = row_offset(operand);
    [[unroll]] for (uint level = 0; level < RUN_LEVELS; level++) {
        offset += quotient(position, level, p.run_levels[level].reciprocal) *
                  p.run_levels[level].weights[operand];
    }
    return STRAIGHT ? offset + i * p.run_levels[0].weights[operand] : offset;
}

void load_operand(uint operand, uint bits)
{
    [[unroll]] for (uint i = 0; i < VALUES; i++)
        loaded[i] = load_bits(p.program.bases[operand], element_offset(operand, i), bits).xy;
}

uint borders_of(uint i)
{
    return 0;
}

void read_tile()
{
    const uint source = source_operand(), bits = bits_of(source_dtype());
    const uint first = element_offset(source, 0);
    [[unroll]] for (uint i = 0; i < VALUES; i++) {
        const uint at = SAME_LANE ? first : element_offset(source, i);
        const uint word = at / 4 + (SAME_LANE ? i * uint(int(p.run_levels[0].weights[source]) >> 2) : 0);
        const uint low = tile[banked(word)];
        value[i] = bits == 64   ? uvec2(low, tile[banked(word) + 1])
                   : bits == 32 ? uvec2(low, 0)
                                : uvec2(low >> at % 4 * 8 & (1u << bits) - 1, 0);
    }
}

void main()
{
    if (group_index() >= p.tiles)
        return;
    find_origins();
    origins[source_operand()] = load_tile();
    barrier();

    const uint bits = 128 / VALUES;
    for (uint item = gl_LocalInvocationIndex; item < p.destination.chunks;
         item += gl_WorkGroupSize.x) {
        row = ROW_LEVELS > 0 ? divide(item, p.destination.per_row) : 0;
        const uint start = row_offset(0);
        column = (item - row * p.destination.chunks_per_row) * VALUES - (ALIGNED ? 0 : start % VALUES);
        const int begin = max(-int(column), 0), end = min(int(p.destination.run - column), int(VALUES));
        if (!ALIGNED && begin >= end)
            continue;

        read_tile();
        run_steps();
        uvec4 packed = uvec4(0);
        [[unroll]] for (uint i = 0; i < VALUES; i++)
            put_element(packed, i, bits, value[i]);
        store_chunk(p.program.bases[0], (start + column) / VALUES, packed,
                    ALIGNED ? 0 : begin * bits / 8, ALIGNED ? 16 : end * bits / 8, bits);
    }
}
