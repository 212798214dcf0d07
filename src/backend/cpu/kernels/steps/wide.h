/* Steps on 64-bit values, for the types and the functions that the vector loops lack. */
#ifndef DN_BACKEND_CPU_STEPS_WIDE_H
#define DN_BACKEND_CPU_STEPS_WIDE_H

#include "backend/cpu/kernels/simd/simd.h"

/* As dn_simd's float_step, in int64, uint64 or float64. */
void dn_wide_step(dn_step_op op, dunnage_dtype dtype, void *to, const dn_input *inputs,
                  int64_t count);

#endif
