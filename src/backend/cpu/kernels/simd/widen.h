/* Narrow floats to float32. A NaN stays one, but may keep its payload. */
#ifndef DN_BACKEND_CPU_SIMD_WIDEN_H
#define DN_BACKEND_CPU_SIMD_WIDEN_H

#include "backend/cpu/kernels/simd/vector.h"
#include "layout/float_format.h"

/* The float whose last place is worth the least number of a format narrower than bfloat16. */
DN_INLINE dn_floats dn_denormal_shifter(dn_float_format format)
{
    return (dn_floats)dn_ints_of((127 + 23 + 1 - format.bias - format.fraction_bits) << 23);
}

/* From the low bits of each value. The others are 0. */
DN_INLINE dn_floats dn_widen_floats(dn_ints bits, dunnage_dtype dtype)
{
    const dn_float_format format = dn_float_format_of(dtype);
    const dn_floats sign = (dn_floats)((dn_uints)bits << (31 - format.sign_bit));
    if (dtype == DUNNAGE_BFLOAT16 || dtype == DUNNAGE_FLOAT32)
        return sign;

    const dn_ints magnitude = bits & ((1 << format.sign_bit) - 1);
    const dn_floats shifter = dn_denormal_shifter(format);
    const dn_ints denormal = (dn_ints)((dn_floats)((dn_ints)shifter | magnitude) - shifter);
    dn_ints wide = (magnitude << (23 - format.fraction_bits)) + ((127 - format.bias) << 23);
    wide = dn_ints_select(magnitude < (1 << format.fraction_bits), denormal, wide);
    wide = dn_ints_select(magnitude > (int32_t)format.largest, dn_ints_of(0x7fc00000), wide);
    if (dn_float_format_has_infinity(format))
        wide ^= (magnitude == (int32_t)format.largest + 1) & 0x00400000;
    return dn_with_sign_of((dn_floats)wide, sign);
}

DN_INLINE dn_floats dn_load_floats(const void *from, dunnage_dtype dtype)
{
#ifdef DN_X86
    if (dtype == DUNNAGE_FLOAT16) {
        long long halves __attribute__((vector_size(DN_VECTOR_BYTES / 2)));
        memcpy(&halves, from, sizeof halves);
        return DN_X86(cvtph_ps)(halves);
    }
#elif defined(DN_NEON)
    if (dtype == DUNNAGE_FLOAT16) {
        float16x4_t halves;
        memcpy(&halves, from, sizeof halves);
        return vcvt_f32_f16(halves);
    }
#endif
    const int size = (dn_float_format_of(dtype).sign_bit + 1) / 8;
    return dn_widen_floats(dn_load_widened(from, size), dtype);
}

#endif
