// A bitonic sort in shared memory. Each part is filled up to a power of two, and a workgroup takes as
// many as fit. Once runs are as long as what is kept, a merge orders only the half that can be.
#version 460
#include "order.glsl"

const uint TILE = 2048; // DN_LONGEST_SORT.

shared uvec2 entries[TILE];

uint log_slot;

uint log_above(uint n)
{
    return findMSB(n - 1 + opaque_zero()) + 1;
}

Part part_around(uint i)
{
    return part_at(group_index() * (TILE >> log_slot) + (i >> log_slot));
}

uint low_bits(uint i, uint count)
{
    return i & (1u << count) - 1;
}

void order_pair(uint low, uint high)
{
    const uvec2 a = entries[low], b = entries[high];
    if (precedes(bytes_of(INPUT) == 8 ? part_around(low).row : 0, b, a)) {
        entries[low] = b;
        entries[high] = a;
    }
}

// Each block of 1 << log_block has a sorted run at its start and one in its middle.
void merge_blocks(uint log_block, uint log_keep)
{
    const uint thread = gl_LocalInvocationID.x, blocks = TILE >> log_block;
    const uint log_run = min(log_block - 1, log_keep), log_pairs = min(log_block, log_keep) - 1;
    barrier();
    for (uint pair = thread; pair < blocks << log_run; pair += gl_WorkGroupSize.x) {
        const uint start = pair >> log_run << log_block, i = low_bits(pair, log_run);
        order_pair(start + i, start + (1u << log_block - 1) + low_bits(~i, log_run));
    }
    for (uint apart = 1u << log_run >> 1; apart > 0; apart /= 2) {
        barrier();
        for (uint pair = thread; pair < blocks << log_pairs; pair += gl_WorkGroupSize.x) {
            const uint i = low_bits(pair, log_pairs);
            const uint low = (pair >> log_pairs << log_block) + i + (i & ~(apart - 1));
            order_pair(low, low + apart);
        }
    }
}

void load_tile()
{
    const uint EACH = 8, threads = gl_WorkGroupSize.x;
    for (uint first = gl_LocalInvocationID.x; first < TILE; first += EACH * threads) {
        uvec2 fetched[EACH];
        [[unroll]] for (uint k = 0; k < EACH; k++) {
            const uint i = first + k * threads;
            fetched[k] = fetch_entry(part_around(i), low_bits(i, log_slot));
        }
        [[unroll]] for (uint k = 0; k < EACH; k++) {
            const uint i = first + k * threads;
            entries[i] = entry_of(part_around(i), low_bits(i, log_slot), fetched[k]);
        }
    }
}

void main()
{
    log_slot = log_above(shape.depth);
    load_tile();
    for (uint log_block = 1; log_block <= log_slot; log_block++)
        merge_blocks(log_block, log_above(shape.keep));
    barrier();
    for (uint i = gl_LocalInvocationID.x; i < TILE; i += gl_WorkGroupSize.x)
        store_entry(part_around(i), low_bits(i, log_slot), entries[i]);
}
