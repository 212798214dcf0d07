// A tile in shared memory: its parameters, how it is loaded, and where its elements lie.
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
layout(constant_id = 20) const uint BANK_SHIFT = 5;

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

// The tiles that one workgroup takes in turn, a period apart along the grid's last axis.
struct Walk {
    uint count, period, turns;
};

struct Parameters {
    Program program;
    Side source, destination; // A source's run counts bytes; a destination's, elements.
    uint groups;
    uint run_start;   // From a source row's coordinate zero back to its lowest byte.
    SourceLevel source_levels[MAX_RANK];
    Level run_levels[MAX_RANK], row_levels[MAX_RANK];
    GridAxis grid[MAX_RANK];
    Walk walk;
};

layout(binding = 0, std430) uniform Block { Parameters parameters[1]; };
#define p parameters[opaque_zero()]

#include "run_steps.glsl"

shared uint tile[TILE_WORDS];

// One to spare, or older glslang gives it the type of the parameters' arrays, which is invalid here.
uint origins[MAX_OPERANDS + 1];
uint row, column; // Of the chunk that this thread is storing.

uvec4 fetched[LOADS];
uint fetched_words[LOADS]; // Where they go in the tile.

// A word of padding now and then spreads both rows and columns over the banks.
uint banked(uint word)
{
    return word + (word >> BANK_SHIFT);
}

// Exact, as positions in a tile and the sizes of levels are below 2^16.
uint quotient(uint position, uint level, uint reciprocal)
{
    uint high, low;
    umulExtended(position, reciprocal, high, low);
    return level == 0 ? position : high;
}

// A last tile that would overhang moves back instead, and repeats some of its neighbour's work.
uint start_along(uint axis, uint tile)
{
    return min(tile * p.grid[axis].tile, p.grid[axis].last_start);
}

// Along the first GRID_AXES. Returns what is left of the workgroup's number.
uint find_origins()
{
    [[unroll]] for (uint operand = 0; operand < MAX_OPERANDS; operand++)
        origins[operand] = p.program.origins[operand];
    uint rest = group_index();
    [[unroll]] for (uint axis = 0; axis < GRID_AXES; axis++) {
        const uint outer = divide(rest, p.grid[axis].per_count);
        const uint start = start_along(axis, rest - outer * p.grid[axis].count);
        rest = outer;
        [[unroll]] for (uint operand = 0; operand < MAX_OPERANDS; operand++)
            origins[operand] += start * p.grid[axis].strides[operand];
    }
    return rest;
}

uint lowest_byte(uint source_origin)
{
    return source_origin * (bits_of(source_dtype()) / 8) - p.run_start;
}

void fetch_tile(uint source_origin)
{
    const uint first = lowest_byte(source_origin);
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
        fetched_words[i] = needed ? banked((in_tile / 16 + chunk) * 4) : ~0u;
        if (needed)
            fetched[i] = Quads(p.program.bases[source_operand()]).at[in_memory / 16 + chunk];
    }
}

// Returns the place of coordinate zero in the tile.
uint stage_tile(uint source_origin)
{
    [[unroll]] for (uint i = 0; i < LOADS; i++) {
        if (fetched_words[i] != ~0u) {
            [[unroll]] for (uint word = 0; word < 4; word++)
                tile[fetched_words[i] + word] = fetched[i][word];
        }
    }
    return lowest_byte(source_origin) % 16 + p.run_start;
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

// Sets the row and the column of one of the tile's chunks. Returns where that row starts.
uint find_chunk(uint item)
{
    row = ROW_LEVELS > 0 ? divide(item, p.destination.per_row) : 0;
    const uint start = row_offset(0);
    column = (item - row * p.destination.chunks_per_row) * VALUES - (ALIGNED ? 0 : start % VALUES);
    return start;
}

void store_run_chunk(uint row_start, uint first_column, uvec4 packed)
{
    const uint bytes = 16 / VALUES;
    const int begin = max(-int(first_column), 0);
    const int end = min(int(p.destination.run - first_column), int(VALUES));
    store_chunk(p.program.bases[0], (row_start + first_column) / VALUES, packed,
                ALIGNED ? 0 : begin * bytes, ALIGNED ? 16 : end * bytes, bytes * 8);
}
