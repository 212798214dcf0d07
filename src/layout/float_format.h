/* How each floating-point type lays out its bits. */
#ifndef DN_LAYOUT_FLOAT_FORMAT_H
#define DN_LAYOUT_FLOAT_FORMAT_H

#include "layout/dtype.h"

/* Magnitudes are bit patterns without the sign. The one after `largest` is what overflow gives:
 * infinity, or in a format without one, NaN. */
typedef struct dn_float_format {
    int sign_bit, fraction_bits, bias;
    uint64_t largest, quiet_nan;
} dn_float_format;

static inline dn_float_format dn_float_format_make(int bits, int fraction_bits, bool infinity)
{
    const uint64_t ones = UINT64_MAX >> (65 - bits), one = (uint64_t)1 << fraction_bits;
    const uint64_t overflow = infinity ? ones - (one - 1) : ones;
    return (dn_float_format){bits - 1, fraction_bits, (int)(ones / one / 2), overflow - 1,
                             overflow | one / 2};
}

#define DN_FLOAT_FORMAT(number, NAME, name, bits, fraction, trait, ...)                            \
    dtype == (number)                                                                              \
        ? dn_float_format_make(bits, fraction, DN_TRAIT_##trait != DN_TRAIT_NO_INFINITY)           \
        :

/* Zeros for a type that is no float. */
static inline dn_float_format dn_float_format_of(dunnage_dtype dtype)
{
    return DN_EACH_FLOAT_DTYPE(DN_FLOAT_FORMAT)(dn_float_format){0};
}

static inline bool dn_float_format_has_infinity(dn_float_format format)
{
    return format.largest + 1 != format.quiet_nan;
}

#endif
