#include "backend/cpu/kernels/simd/loops.h"

const dn_simd dn_simd_avx2 = DN_SIMD_LOOPS;
