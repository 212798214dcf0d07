/* Vectors of numbers, as wide as the instruction set that the including file is compiled for. C's
 * operators work on them, and a comparison gives -1 where it holds and 0 where not. */
#ifndef DN_BACKEND_CPU_SIMD_VECTOR_H
#define DN_BACKEND_CPU_SIMD_VECTOR_H

#include "backend/cpu/kernels/simd/simd.h"

#include <math.h>

#if defined(__AVX512BW__)
#include <immintrin.h>
#define DN_VECTOR_BYTES 64
#define DN_X86(name) _mm512_##name
typedef __m512i dn_x86_ints;
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#include <immintrin.h>
#define DN_VECTOR_BYTES 32
#define DN_X86(name) _mm256_##name
typedef __m256i dn_x86_ints;
#elif defined(__aarch64__)
#include <arm_neon.h>
#define DN_VECTOR_BYTES 16
#define DN_NEON
#else
#define DN_VECTOR_BYTES 16
#endif

#if DN_VECTOR_BYTES == 64 || defined(DN_NEON)
#define DN_VECTOR_REGISTERS 32
#else
#define DN_VECTOR_REGISTERS 16
#endif

enum { DN_VECTOR_VALUES = DN_VECTOR_BYTES / 4 };

typedef float dn_floats __attribute__((vector_size(DN_VECTOR_BYTES)));
typedef int32_t dn_ints __attribute__((vector_size(DN_VECTOR_BYTES)));
typedef uint32_t dn_uints __attribute__((vector_size(DN_VECTOR_BYTES)));

DN_INLINE dn_floats dn_floats_load(const void *from)
{
    dn_floats vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

DN_INLINE void dn_floats_store(void *to, dn_floats vector)
{
    memcpy(to, &vector, sizeof vector);
}

DN_INLINE dn_floats dn_floats_of(float value)
{
    return value - (dn_floats){0};
}

DN_INLINE dn_ints dn_ints_of(int32_t value)
{
    return value + (dn_ints){0};
}

DN_INLINE bool dn_any(dn_ints holds)
{
#if DN_VECTOR_BYTES == 64
    return _mm512_test_epi32_mask((__m512i)holds, (__m512i)holds);
#elif DN_VECTOR_BYTES == 32
    return _mm256_movemask_epi8((__m256i)holds);
#elif defined(DN_NEON)
    return vmaxvq_u32((uint32x4_t)holds);
#else
    return holds[0] | holds[1] | holds[2] | holds[3];
#endif
}

DN_INLINE dn_ints dn_ints_select(dn_ints holds, dn_ints a, dn_ints b)
{
    return (holds & a) | (~holds & b);
}

DN_INLINE dn_floats dn_floats_select(dn_ints holds, dn_floats a, dn_floats b)
{
    return (dn_floats)dn_ints_select(holds, (dn_ints)a, (dn_ints)b);
}

DN_INLINE dn_floats dn_magnitude(dn_floats x)
{
    return (dn_floats)((dn_ints)x & INT32_MAX);
}

DN_INLINE dn_floats dn_with_sign_of(dn_floats magnitude, dn_floats x)
{
    return (dn_floats)((dn_ints)magnitude | ((dn_ints)x & INT32_MIN));
}

DN_INLINE dn_ints dn_is_nan(dn_floats x)
{
    return x != x; /* NOLINT(misc-redundant-expression) */
}

/* These three let a NaN in x through. */
DN_INLINE dn_floats dn_at_least(dn_floats x, dn_floats low)
{
#ifdef DN_X86
    return DN_X86(max_ps)(low, x);
#else
    return dn_floats_select(x < low, low, x);
#endif
}

DN_INLINE dn_floats dn_at_most(dn_floats x, dn_floats high)
{
#ifdef DN_X86
    return DN_X86(min_ps)(high, x);
#else
    return dn_floats_select(x > high, high, x);
#endif
}

DN_INLINE dn_floats dn_clamp(dn_floats x, float low, float high)
{
    return dn_at_most(dn_at_least(x, dn_floats_of(low)), dn_floats_of(high));
}

/* a × b + c, rounded once or twice. */
DN_INLINE dn_floats dn_multiply_add(dn_floats a, dn_floats b, dn_floats c)
{
#ifdef DN_X86
    return DN_X86(fmadd_ps)(a, b, c);
#elif defined(DN_NEON)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

DN_INLINE dn_floats dn_sqrt(dn_floats x)
{
#ifdef DN_X86
    return DN_X86(sqrt_ps)(x);
#elif defined(DN_NEON)
    return vsqrtq_f32(x);
#else
    for (int i = 0; i < DN_VECTOR_VALUES; i++)
        x[i] = sqrtf(x[i]);
    return x;
#endif
}

/* Between packed elements of 1, 2 or 4 bytes and the low bits of a vector's values. */
DN_INLINE dn_ints dn_load_widened(const void *from, int size)
{
    if (size == 4)
        return (dn_ints)dn_floats_load(from);
#if DN_VECTOR_BYTES == 64
    return (dn_ints)(size == 1 ? _mm512_cvtepu8_epi32(_mm_loadu_si128(from))
                               : _mm512_cvtepu16_epi32(_mm256_loadu_si256(from)));
#elif DN_VECTOR_BYTES == 32
    return (dn_ints)(size == 1 ? _mm256_cvtepu8_epi32(_mm_loadl_epi64(from))
                               : _mm256_cvtepu16_epi32(_mm_loadu_si128(from)));
#elif defined(DN_NEON)
    const uint64_t packed = dn_bits_get(from, 0, 4 * size);
    return (dn_ints)vmovl_u16(size == 1 ? vget_low_u16(vmovl_u8(vcreate_u8(packed)))
                                        : vcreate_u16(packed));
#else
    return (dn_ints){(int32_t)dn_bits_get(from, 0, size), (int32_t)dn_bits_get(from, 1, size),
                     (int32_t)dn_bits_get(from, 2, size), (int32_t)dn_bits_get(from, 3, size)};
#endif
}

DN_INLINE void dn_store_narrowed(void *to, dn_ints vector, int size)
{
    if (size == 4) {
        dn_floats_store(to, (dn_floats)vector);
        return;
    }
#if DN_VECTOR_BYTES == 64
    if (size == 1)
        _mm_storeu_si128(to, _mm512_cvtepi32_epi8((__m512i)vector));
    else
        _mm256_storeu_si256(to, _mm512_cvtepi32_epi16((__m512i)vector));
#elif DN_VECTOR_BYTES == 32
    const __m256i kept = (__m256i)(vector & (size == 1 ? 0xff : 0xffff));
    const __m128i halves =
        _mm_packus_epi32(_mm256_castsi256_si128(kept), _mm256_extracti128_si256(kept, 1));
    if (size == 1)
        _mm_storel_epi64(to, _mm_packus_epi16(halves, halves));
    else
        _mm_storeu_si128(to, halves);
#elif defined(DN_NEON)
    const uint16x4_t halves = vmovn_u32((uint32x4_t)vector);
    const uint8x8_t packed =
        size == 1 ? vuzp1_u8((uint8x8_t)halves, (uint8x8_t)halves) : (uint8x8_t)halves;
    memcpy(to, &packed, 4 * (size_t)size);
#else
    for (int i = 0; i < DN_VECTOR_VALUES; i++)
        dn_bits_set(to, i, size, (uint32_t)vector[i]);
#endif
}

#endif
