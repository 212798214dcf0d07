/* Integer arithmetic, checked where sizes come from outside. */
#ifndef DN_BASE_INTEGER_H
#define DN_BASE_INTEGER_H

#include <stdbool.h>
#include <stdint.h>

/* True if the exact result fits `*result`, whose type may be any integer's. */
#define DN_ADD_FITS(a, b, result) (!__builtin_add_overflow(a, b, result))
#define DN_MUL_FITS(a, b, result) (!__builtin_mul_overflow(a, b, result))

/* These evaluate an argument twice. */
#define DN_MIN(a, b) ((a) < (b) ? (a) : (b))
#define DN_MAX(a, b) ((a) > (b) ? (a) : (b))

#define DN_MIB ((int64_t)1 << 20)
#define DN_GIB ((int64_t)1 << 30)

static inline int64_t dn_abs(int64_t value)
{
    return value < 0 ? -value : value;
}

/* For `value` >= 0 and `divisor` > 0. */
static inline int64_t dn_divide_up(int64_t value, int64_t divisor)
{
    return value / divisor + (value % divisor != 0);
}

static inline uint64_t dn_round_up(uint64_t value, uint64_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

/* The remainder in [0, divisor), also for a negative value. */
static inline int64_t dn_floor_mod(int64_t value, int64_t divisor)
{
    const int64_t remainder = value % divisor;
    return remainder < 0 ? remainder + divisor : remainder;
}

/* For values >= 0. */
static inline int64_t dn_gcd(int64_t a, int64_t b)
{
    while (b != 0) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

#endif
