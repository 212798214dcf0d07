#include "backend/cpu/kernels/steps/values.h"

/* Four bytes become eight values, and back, within one word. */
static uint64_t spread_nibbles(uint64_t word)
{
    word = (word | word << 16) & 0x0000ffff0000ffff;
    word = (word | word << 8) & 0x00ff00ff00ff00ff;
    return (word | word << 4) & 0x0f0f0f0f0f0f0f0f;
}

static uint64_t pack_nibbles(uint64_t word)
{
    word = (word | word >> 4) & 0x00ff00ff00ff00ff;
    word = (word | word >> 8) & 0x0000ffff0000ffff;
    return word | word >> 16;
}

static void load_nibbles(uint8_t *values, const uint8_t *bytes, int64_t position, int64_t stride,
                         int64_t count)
{
    if (stride == 0) {
        memset(values, dn_nibble_get(bytes, position), (size_t)count);
        return;
    }
    int64_t i = 0;
    if (stride == 1) {
        if (position % 2)
            values[i++] = dn_nibble_get(bytes, position);
        for (; i + 8 <= count; i += 8)
            dn_bits_set(values + i, 0, 8,
                        spread_nibbles(dn_bits_get(bytes + (position + i) / 2, 0, 4)));
    }
    for (; i < count; i++)
        values[i] = dn_nibble_get(bytes, position + i * stride);
}

static void store_nibbles(const uint8_t *values, uint8_t *bytes, int64_t position, int64_t stride,
                          int64_t count)
{
    int64_t i = 0;
    if (stride == 1) {
        if (position % 2)
            dn_nibble_set(bytes, position, values[i++]);
        for (; i + 8 <= count; i += 8)
            dn_bits_set(bytes + (position + i) / 2, 0, 4,
                        pack_nibbles(dn_bits_get(values + i, 0, 8)));
        for (; i + 2 <= count; i += 2)
            bytes[(position + i) / 2] = (uint8_t)(values[i] | values[i + 1] << 4);
    }
    for (; i < count; i++)
        dn_nibble_set(bytes, position + i * stride, values[i]);
}

void dn_values_load(const dn_simd *simd, dn_target target, dn_elements from, dn_tile_strides at,
                    int64_t rows, int64_t columns)
{
    const int size = from.bits / 8;
    if (size) {
        simd->copy(&(dn_plane){target.values, from.bytes + at.offset * size, rows, columns,
                               target.row_stride, target.column_stride, at.row_stride,
                               at.column_stride, size});
        return;
    }
    for (int64_t row = 0; row < rows; row++)
        load_nibbles(target.values + row * target.row_stride, from.bytes,
                     at.offset + row * at.row_stride, at.column_stride, columns);
}

void dn_values_store(const dn_simd *simd, const void *values, dn_elements to, dn_tile_strides at,
                     int64_t rows, int64_t columns)
{
    const int size = to.bits / 8;
    if (size) {
        simd->copy(&(dn_plane){to.bytes + at.offset * size, values, rows, columns, at.row_stride,
                               at.column_stride, columns, 1, size});
        return;
    }
    for (int64_t row = 0; row < rows; row++)
        store_nibbles((const uint8_t *)values + row * columns, to.bytes,
                      at.offset + row * at.row_stride, at.column_stride, columns);
}

const void *dn_values_view(const dn_simd *simd, dn_values *room, dn_elements from,
                           dn_tile_strides at, int64_t rows, int64_t columns)
{
    const bool packed = at.column_stride == 1 && (rows == 1 || at.row_stride == columns);
    if (packed && from.bits >= 8 && rows * columns % DN_SIMD_VALUES == 0)
        return from.bytes + at.offset * (from.bits / 8);
    dn_values_load(simd, (dn_target){room->bytes, columns, 1}, from, at, rows, columns);
    return room;
}
