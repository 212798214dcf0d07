/* How each floating-point type lays out its bits. */
#ifndef DN_LAYOUT_FLOAT_FORMAT_H
#define DN_LAYOUT_FLOAT_FORMAT_H

#include <dunnage/core.h>

/* Magnitudes are bit patterns without the sign. The one after `largest` is what overflow gives:
 * infinity, or in a format without one, NaN. */
typedef struct dn_float_format {
    int sign_bit, fraction_bits, bias;
    uint64_t largest, quiet_nan;
} dn_float_format;

static inline dn_float_format dn_float_format_of(dunnage_dtype dtype)
{
    switch (dtype) {
    case DUNNAGE_FLOAT8_E4M3FN:
        return (dn_float_format){7, 3, 7, 0x7e, 0x7f};
    case DUNNAGE_FLOAT8_E5M2:
        return (dn_float_format){7, 2, 15, 0x7b, 0x7e};
    case DUNNAGE_FLOAT16:
        return (dn_float_format){15, 10, 15, 0x7bff, 0x7e00};
    case DUNNAGE_BFLOAT16:
        return (dn_float_format){15, 7, 127, 0x7f7f, 0x7fc0};
    case DUNNAGE_FLOAT32:
        return (dn_float_format){31, 23, 127, 0x7f7fffff, 0x7fc00000};
    default:
        return (dn_float_format){63, 52, 1023, 0x7fefffffffffffff, 0x7ff8000000000000};
    }
}

static inline bool dn_float_format_has_infinity(dn_float_format format)
{
    return format.largest + 1 != format.quiet_nan;
}

#endif
