/* Vectors of bytes, as lanes of 16. Shuffles stay within a lane, where every processor's are fast;
 * loads and stores put the lanes in their places. */
#ifndef DN_BACKEND_CPU_SIMD_LANES_H
#define DN_BACKEND_CPU_SIMD_LANES_H

#include "backend/cpu/kernels/simd/vector.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { DN_LANE_BYTES = 16, DN_LANES = DN_VECTOR_BYTES / DN_LANE_BYTES };

typedef uint8_t dn_lanes __attribute__((vector_size(DN_VECTOR_BYTES)));

DN_INLINE dn_lanes dn_lanes_load(const uint8_t *from)
{
    return (dn_lanes)dn_floats_load(from);
}

DN_INLINE void dn_lanes_store(uint8_t *to, dn_lanes vector)
{
    dn_floats_store(to, (dn_floats)vector);
}

/* To an aligned address. A streaming store neither reads the line first nor keeps it in the cache.
 */
DN_INLINE void dn_lanes_stream(uint8_t *to, dn_lanes vector)
{
#if DN_VECTOR_BYTES == 64
    _mm512_stream_si512((void *)to, (__m512i)vector);
#elif DN_VECTOR_BYTES == 32
    _mm256_stream_si256((void *)to, (__m256i)vector);
#elif defined(__SSE2__)
    _mm_stream_si128((void *)to, (__m128i)vector);
#else
    dn_lanes_store(to, vector);
#endif
}

DN_INLINE void dn_line_copy(uint8_t *to, const uint8_t *from, bool streaming)
{
#pragma GCC unroll 4
    for (int at = 0; at < DN_LINE_BYTES; at += DN_VECTOR_BYTES) {
        if (streaming)
            dn_lanes_stream(to + at, dn_lanes_load(from + at));
        else
            dn_lanes_store(to + at, dn_lanes_load(from + at));
    }
}

/* Into the second cache, which can wait for more lines at once than the first. */
DN_INLINE void dn_prefetch(const void *address)
{
    __builtin_prefetch(address, 0, 2);
}

/* With the lanes `spacing` bytes apart in memory. */
DN_INLINE dn_lanes dn_lanes_load_spaced(const uint8_t *from, int64_t spacing)
{
#if DN_VECTOR_BYTES == 64
    __m512i vector = _mm512_castsi128_si512(_mm_loadu_si128((const void *)from));
    vector = _mm512_inserti32x4(vector, _mm_loadu_si128((const void *)(from + spacing)), 1);
    vector = _mm512_inserti32x4(vector, _mm_loadu_si128((const void *)(from + 2 * spacing)), 2);
    vector = _mm512_inserti32x4(vector, _mm_loadu_si128((const void *)(from + 3 * spacing)), 3);
    return (dn_lanes)vector;
#elif DN_VECTOR_BYTES == 32
    return (dn_lanes)_mm256_loadu2_m128i((const void *)(from + spacing), (const void *)from);
#else
    (void)spacing;
    return dn_lanes_load(from);
#endif
}

DN_INLINE void dn_lanes_store_spaced(uint8_t *to, int64_t spacing, dn_lanes vector)
{
#if DN_VECTOR_BYTES == 64
    _mm_storeu_si128((void *)to, _mm512_castsi512_si128((__m512i)vector));
    _mm_storeu_si128((void *)(to + spacing), _mm512_extracti32x4_epi32((__m512i)vector, 1));
    _mm_storeu_si128((void *)(to + 2 * spacing), _mm512_extracti32x4_epi32((__m512i)vector, 2));
    _mm_storeu_si128((void *)(to + 3 * spacing), _mm512_extracti32x4_epi32((__m512i)vector, 3));
#elif DN_VECTOR_BYTES == 32
    _mm256_storeu2_m128i((void *)(to + spacing), (void *)to, (__m256i)vector);
#else
    (void)spacing;
    dn_lanes_store(to, vector);
#endif
}

/* Copies of one element. */
DN_INLINE dn_lanes dn_lanes_of(const uint8_t *element, int size)
{
    typedef uint64_t words __attribute__((vector_size(DN_VECTOR_BYTES)));
    const uint64_t ones = UINT64_MAX / (UINT64_MAX >> (64 - 8 * size));
    return (dn_lanes)(dn_bits_get(element, 0, size) * ones + (words){0});
}

#if defined(DN_X86) || defined(DN_NEON)
#define DN_PICKS_BYTES

/* Each byte's position in its lane. */
DN_INLINE dn_lanes dn_lanes_positions(void)
{
#define LANE 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#if DN_VECTOR_BYTES == 64
    return (dn_lanes){LANE, LANE, LANE, LANE};
#elif DN_VECTOR_BYTES == 32
    return (dn_lanes){LANE, LANE};
#else
    return (dn_lanes){LANE};
#endif
#undef LANE
}

/* The bytes at these positions of each lane, and 0 for a position of 255. */
DN_INLINE dn_lanes dn_lanes_pick(dn_lanes vector, dn_lanes positions)
{
#ifdef DN_X86
    return (dn_lanes)DN_X86(shuffle_epi8)((dn_x86_ints)vector, (dn_x86_ints)positions);
#else
    return vqtbl1q_u8(vector, positions);
#endif
}

/* The same for one lane, in memory. */
DN_INLINE void dn_lane_pick(void *to, const void *from, const void *positions)
{
#ifdef DN_X86
    _mm_storeu_si128(to, _mm_shuffle_epi8(_mm_loadu_si128(from), _mm_loadu_si128(positions)));
#else
    dn_lanes_store(to, dn_lanes_pick(dn_lanes_load(from), dn_lanes_load(positions)));
#endif
}

#endif

#ifdef DN_X86

#define DN_ZIP(half, a, b, size)                                                                   \
    (dn_lanes)((size) == 1   ? DN_X86(unpack##half##_epi8)((dn_x86_ints)(a), (dn_x86_ints)(b))     \
               : (size) == 2 ? DN_X86(unpack##half##_epi16)((dn_x86_ints)(a), (dn_x86_ints)(b))    \
               : (size) == 4 ? DN_X86(unpack##half##_epi32)((dn_x86_ints)(a), (dn_x86_ints)(b))    \
                             : DN_X86(unpack##half##_epi64)((dn_x86_ints)(a), (dn_x86_ints)(b)))

#else

#ifdef __clang__
#define DN_PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define DN_PICK(a, b, ...) __builtin_shuffle(a, b, (dn_lanes){__VA_ARGS__})
#endif

/* Where in a and b byte i of a zip comes from. */
#define DN_ZIP_lo(i, size) ((i) / (size) % 2 * 16 + (i) / (size) / 2 * (size) + (i) % (size))
#define DN_ZIP_hi(i, size) (DN_ZIP_lo(i, size) + 8)
#define DN_ZIP_FOUR(at, i, size)                                                                   \
    at(i, size), at((i) + 1, size), at((i) + 2, size), at((i) + 3, size)
#define DN_ZIP_SIZED(at, a, b, size)                                                               \
    DN_PICK(a, b, DN_ZIP_FOUR(at, 0, size), DN_ZIP_FOUR(at, 4, size), DN_ZIP_FOUR(at, 8, size),    \
            DN_ZIP_FOUR(at, 12, size))
#define DN_ZIP(half, a, b, size) DN_FOR_SIZE(size, DN_ZIP_SIZED, DN_ZIP_##half, a, b)

#endif

/* Elements from a and b in turn, out of the low or the high half of each lane. */
DN_INLINE dn_lanes dn_lanes_zip_low(dn_lanes a, dn_lanes b, int size)
{
    return DN_ZIP(lo, a, b, size);
}

DN_INLINE dn_lanes dn_lanes_zip_high(dn_lanes a, dn_lanes b, int size)
{
    return DN_ZIP(hi, a, b, size);
}

#endif
