// A paged cache, for kernels that take its page table and its pools as DUNNAGE_AS_VIEW parameters:
//
//     for (int position = 0; position < dunnage_sequence_length(table, row); position++) {
//         int slot = dunnage_sequence_slot(table, keys, row, position);
//         if (slot != DUNNAGE_NO_SLOT)
//             sum += dunnage_load_float16(dunnage_pool_entry(keys, slot, head, i));
//     }
//
// An int8 pool's scales are a pool too, of float32 entries of size 1. Nothing here needs 8-, 16- or
// 64-bit types.
#ifndef DUNNAGE_CACHE_GLSL
#define DUNNAGE_CACHE_GLSL

#include "view.glsl"

const int DUNNAGE_NO_SLOT = -1;

int dunnage_table_cell(DunnageView table, int row, int column)
{
    return DunnageInt(dunnage_offset(table, row * table.strides[0] + column * table.strides[1])).value;
}

// How many tokens the sequence in a row of the table has.
int dunnage_sequence_length(DunnageView table, int row)
{
    return dunnage_table_cell(table, row, 0);
}

// The number of the sequence's `index`th page, or -1 if it has none.
int dunnage_sequence_page(DunnageView table, int row, int index)
{
    return uint(index) < table.shape[1] - 1u ? dunnage_table_cell(table, row, 1 + index) : -1;
}

// Where the token at `position` lies, in `pool` and in every other of its cache. Whatever the table
// holds, this is a slot within the pool, or DUNNAGE_NO_SLOT.
int dunnage_sequence_slot(DunnageView table, DunnageView pool, int row, int position)
{
    if (position < 0 || position >= dunnage_sequence_length(table, row))
        return DUNNAGE_NO_SLOT;
    int tokens = int(pool.shape[1]);
    int page = dunnage_sequence_page(table, row, position >> findMSB(tokens));
    return uint(page) < pool.shape[0] ? page * tokens + (position & (tokens - 1)) : DUNNAGE_NO_SLOT;
}

// The address of element `i` of a head's entry in a slot, which is not DUNNAGE_NO_SLOT.
uvec2 dunnage_pool_entry(DunnageView pool, int slot, int head, int i)
{
    int tokens = int(pool.shape[1]);
    return dunnage_offset(pool, (slot >> findMSB(tokens)) * pool.strides[0] +
                                    (slot & (tokens - 1)) * pool.strides[1] +
                                    head * pool.strides[2] + i * pool.strides[3]);
}

// The aligned word that holds an address, shifted so that the addressed byte is its lowest.
uint dunnage_load_bits(uvec2 address)
{
    return DunnageUint(uvec2(address.x & ~3u, address.y)).value >> (address.x & 3u) * 8u;
}

// The element at an address. float32 needs no function: it is DunnageFloat(address).value.
float dunnage_load_float16(uvec2 address)
{
    return unpackHalf2x16(dunnage_load_bits(address)).x;
}

float dunnage_load_bfloat16(uvec2 address)
{
    return uintBitsToFloat(dunnage_load_bits(address) << 16);
}

int dunnage_load_int8(uvec2 address)
{
    return bitfieldExtract(int(dunnage_load_bits(address)), 0, 8);
}

#endif
