/* The dot product of bytes, with its own instruction (VNNI, or ARM's SDOT) where the including file
 * has that. x86 multiplies unsigned by signed bytes, and ARM bytes of one signedness. */
#ifndef DN_BACKEND_CPU_COMPUTE_QUADS_H
#define DN_BACKEND_CPU_COMPUTE_QUADS_H

#include "backend/cpu/kernels/simd/lanes.h"

#if DN_VECTOR_BYTES == 64 && defined(__AVX512VNNI__)
#define DOT_INSTRUCTION _mm512_dpbusd_epi32
#elif DN_VECTOR_BYTES == 32 && defined(__AVXVNNI__)
#define DOT_INSTRUCTION _mm256_dpbusd_avx_epi32
#elif defined(DN_NEON) && defined(__ARM_FEATURE_DOTPROD)
#define DOT_INSTRUCTION
#endif

#ifdef DN_NEON
#include "backend/cpu/kernels/compute/quads_neon.h"
enum { SAME_SIGNS = true };
#else
enum { SAME_SIGNS = false };
#endif

#if defined(DN_X86) && defined(DOT_INSTRUCTION)

/* Adds the products of the four bytes in each lane. */
DN_INLINE dn_uints add_quads(dn_uints sums, dn_uints unsigned_bytes, dn_uints signed_bytes)
{
    return (dn_uints)DOT_INSTRUCTION((dn_x86_ints)sums, (dn_x86_ints)unsigned_bytes,
                                     (dn_x86_ints)signed_bytes);
}

#elif !defined(DN_NEON)

typedef int16_t shorts __attribute__((vector_size(DN_VECTOR_BYTES)));
typedef uint16_t ushorts __attribute__((vector_size(DN_VECTOR_BYTES)));

/* The sum of the products of the two halves in each lane, which hold no more than a byte each. */
DN_INLINE dn_uints multiply_pairs(shorts a, shorts b)
{
#ifdef DN_X86
    return (dn_uints)DN_X86(madd_epi16)((dn_x86_ints)a, (dn_x86_ints)b);
#elif defined(__SSE2__)
    return (dn_uints)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
    const dn_uints products = (dn_uints)(a * b);
    return (dn_uints)(((dn_ints)(products << 16) >> 16) + ((dn_ints)products >> 16));
#endif
}

/* The instruction that multiplies bytes without VNNI saturates at 16 bits, so they are widened. */
DN_INLINE dn_uints add_quads(dn_uints sums, dn_uints unsigned_bytes, dn_uints signed_bytes)
{
    const ushorts u = (ushorts)unsigned_bytes, s = (ushorts)signed_bytes;
    sums += multiply_pairs((shorts)(u & 0xff), (shorts)(s << 8) >> 8);
    return sums + multiply_pairs((shorts)(u >> 8), (shorts)s >> 8);
}

#endif

#endif
