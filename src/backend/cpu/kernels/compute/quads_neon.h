/* The dot products of quads.h on ARM. Each adds the products of the four bytes in each lane. */
#ifndef DN_BACKEND_CPU_COMPUTE_QUADS_NEON_H
#define DN_BACKEND_CPU_COMPUTE_QUADS_NEON_H

#include "backend/cpu/kernels/simd/vector.h"

#ifdef __ARM_FEATURE_DOTPROD

DN_INLINE dn_uints add_quads(dn_uints sums, dn_uints a, dn_uints b)
{
    return (dn_uints)vdotq_s32((int32x4_t)sums, (int8x16_t)a, (int8x16_t)b);
}

DN_INLINE dn_uints add_unsigned_quads(dn_uints sums, dn_uints a, dn_uints b)
{
    return vdotq_u32(sums, (uint8x16_t)a, (uint8x16_t)b);
}

/* Of four vectors, each with one lane of `b`, which then need not be broadcast. */
DN_INLINE dn_uints add_quads_by_lane(dn_uints sums, const dn_uints *a, dn_uints b)
{
    int32x4_t total = vdotq_laneq_s32((int32x4_t)sums, (int8x16_t)a[0], (int8x16_t)b, 0);
    total = vdotq_laneq_s32(total, (int8x16_t)a[1], (int8x16_t)b, 1);
    total = vdotq_laneq_s32(total, (int8x16_t)a[2], (int8x16_t)b, 2);
    return (dn_uints)vdotq_laneq_s32(total, (int8x16_t)a[3], (int8x16_t)b, 3);
}

#else

/* Eight bytes widen as they are multiplied, and neighbours are added as they widen again. So the
 * bytes are taken in two halves, with two of each lane. */
DN_INLINE uint8x8_t low_pairs(dn_uints quads)
{
    return (uint8x8_t)vmovn_u32(quads);
}

DN_INLINE uint8x8_t high_pairs(dn_uints quads)
{
    return (uint8x8_t)vshrn_n_u32(quads, 16);
}

DN_INLINE dn_uints add_quads(dn_uints sums, dn_uints a, dn_uints b)
{
    const int16x8_t low = vmull_s8((int8x8_t)low_pairs(a), (int8x8_t)low_pairs(b));
    const int16x8_t high = vmull_s8((int8x8_t)high_pairs(a), (int8x8_t)high_pairs(b));
    return (dn_uints)vpadalq_s16(vpadalq_s16((int32x4_t)sums, low), high);
}

DN_INLINE dn_uints add_unsigned_quads(dn_uints sums, dn_uints a, dn_uints b)
{
    const uint16x8_t low = vmull_u8(low_pairs(a), low_pairs(b));
    const uint16x8_t high = vmull_u8(high_pairs(a), high_pairs(b));
    return vpadalq_u16(vpadalq_u16(sums, low), high);
}

#endif

#endif
