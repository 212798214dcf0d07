#include "backend/cpu/kernels/simd/loops.h"

const dn_simd dn_simd_avx512 = DN_SIMD_LOOPS;
