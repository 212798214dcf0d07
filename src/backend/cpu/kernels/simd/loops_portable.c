#include "backend/cpu/kernels/simd/loops.h"

const dn_simd dn_simd_portable = DN_SIMD_LOOPS;
