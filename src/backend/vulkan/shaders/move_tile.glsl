// A move through a tile in shared memory, for a source and a destination that run along different
// axes. Both sides use aligned 16-byte accesses, whatever the element size and the rows' alignment.
#include "narrow.glsl"
#include "tile.glsl"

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

// Without steps, narrow elements go from their words straight into the chunk. Their places count
// bits, which serve as shifts as they are.
uvec4 read_narrow_chunk()
{
    const uint source = source_operand(), start = row_offset(source) * 8;
    uvec4 chunk;
    [[unroll]] for (uint i = 0; i < VALUES; i++) {
        const uint position = ALIGNED ? column + i : min(column + i, p.destination.run - 1);
        uint at = start;
        [[unroll]] for (uint level = 0; level < RUN_LEVELS; level++) {
            at += quotient(position, level, p.run_levels[level].reciprocal) *
                  (p.run_levels[level].weights[source] * 8);
        }
        const uint word = tile[(at >> 5) + (at >> 5 + BANK_SHIFT)];
        set_element(chunk, i, 128 / VALUES, uvec2(word >> (at & 31), 0));
    }
    return chunk;
}

uvec4 compute_chunk()
{
    read_tile();
    run_steps();
    uvec4 chunk = uvec4(0);
    [[unroll]] for (uint i = 0; i < VALUES; i++)
        put_element(chunk, i, 128 / VALUES, value[i]);
    return chunk;
}

void main()
{
    if (group_index() >= p.groups)
        return;
    find_origins();
    fetch_tile(origins[source_operand()]);
    origins[source_operand()] = stage_tile(origins[source_operand()]);
    barrier();

    for (uint item = gl_LocalInvocationIndex; item < p.destination.chunks;
         item += gl_WorkGroupSize.x) {
        const uint start = find_chunk(item);
        if (!ALIGNED && int(column) >= int(p.destination.run))
            continue;

        if (step_count() == 0 && VALUES > 4 && !STRAIGHT)
            store_run_chunk(start, column, read_narrow_chunk());
        else
            store_run_chunk(start, column, compute_chunk());
    }
}
