#include "backend/cpu/kernels/compute/strip_kernels.h"

const dn_strip_kernels dn_strip_avx512 = DN_STRIP_KERNELS;
