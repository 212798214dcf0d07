/* A tile's values, packed row after row while they are worked on. One of 4 bits takes a byte. */
#ifndef DN_BACKEND_CPU_STEPS_VALUES_H
#define DN_BACKEND_CPU_STEPS_VALUES_H

#include "backend/cpu/kernels/simd/simd.h"
#include "backend/cpu/kernels/tile.h"

/* Enough to hide the cost of choosing each loop, and few enough to stay in the first cache. */
enum { DN_TILE_VALUES = 2048 };

typedef union __attribute__((may_alias)) dn_values {
    _Alignas(64) uint8_t bytes[DN_TILE_VALUES * 8];
    int64_t integers[DN_TILE_VALUES];
} dn_values;

static inline int dn_value_size(dunnage_dtype dtype)
{
    return (dunnage_dtype_bits(dtype) + 7) / 8;
}

/* An operand's storage. */
typedef struct dn_elements {
    uint8_t *bytes;
    int bits;
} dn_elements;

static inline dn_elements dn_elements_of(const dn_work *work, int operand)
{
    return (dn_elements){(uint8_t *)(uintptr_t)work->addresses[operand],
                         dunnage_dtype_bits(work->job->operands[operand].dtype)};
}

static inline uint8_t dn_nibble_get(const uint8_t *bytes, int64_t position)
{
    return __atomic_load_n(bytes + position / 2, __ATOMIC_RELAXED) >> position % 2 * 4 & 0xf;
}

/* Another thread may be writing the byte's other half. */
static inline void dn_nibble_set(uint8_t *bytes, int64_t position, uint8_t value)
{
    const uint8_t change = (uint8_t)((dn_nibble_get(bytes, position) ^ value) << position % 2 * 4);
    __atomic_fetch_xor(bytes + position / 2, change, __ATOMIC_RELAXED);
}

/* Where a tile is put: the destination itself, or packed values. Strides count values. */
typedef struct dn_target {
    uint8_t *values;
    int64_t row_stride, column_stride;
} dn_target;

/* A target of 4-bit values has a column stride of 1. */
void dn_values_load(const dn_simd *simd, dn_target target, dn_elements from, dn_tile_strides at,
                    int64_t rows, int64_t columns);

/* From packed values. */
void dn_values_store(const dn_simd *simd, const void *values, dn_elements to, dn_tile_strides at,
                     int64_t rows, int64_t columns);

/* Packed values: the storage itself where the loops can read it as it is, else `room`. */
const void *dn_values_view(const dn_simd *simd, dn_values *room, dn_elements from,
                           dn_tile_strides at, int64_t rows, int64_t columns);

/* As dn_element_cast, for up to DN_TILE_VALUES, rounded up to DN_SIMD_VALUES. The two sides do not
 * overlap. */
void dn_values_cast(const dn_simd *simd, void *to, dunnage_dtype to_dtype, const void *from,
                    dunnage_dtype from_dtype, bool saturate, int64_t count);

#endif
