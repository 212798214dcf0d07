/* Products of quantized or packed weights with an input that is rounded to int8, where the job
 * allows that. They are written once, in rounded_kernels.h, and compiled for each instruction set,
 * with and without its dot product. Each gives the same integer sums. */
#ifndef DN_BACKEND_CPU_COMPUTE_ROUNDED_H
#define DN_BACKEND_CPU_COMPUTE_ROUNDED_H

#include "backend/cpu/kernels/compute/strip.h"

enum { DN_LONGEST_UNIT = 32 };

/* A unit of one row: one run of the depth or two, which share a scale. */
typedef struct dn_rounded_unit {
    int8_t levels[DN_LONGEST_UNIT];
    float scale; /* The largest magnitude / 127. */
    float sum;   /* Of the levels. */
} dn_rounded_unit;

typedef struct dn_rounding {
    dn_rounded_unit *to;
    int64_t pitch; /* From one unit to the next. */
    const float *from;
    int64_t units;
    int unit;
    bool for_nibbles; /* Of each eight levels, the even ones come first, as the low nibbles do. */
} dn_rounding;

typedef struct dn_rounded_kernels {
    void (*round)(const dn_rounding *rounding);
    void (*multiply)(const dn_strip *strip); /* One that has `rounded`. */
} dn_rounded_kernels;

extern const dn_rounded_kernels dn_rounded_portable, dn_rounded_avx2, dn_rounded_avx2_vnni,
    dn_rounded_avx512, dn_rounded_avx512_vnni, dn_rounded_dotprod;

#endif
