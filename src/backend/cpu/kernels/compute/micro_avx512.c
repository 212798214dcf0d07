#include "backend/cpu/kernels/compute/micro_kernels.h"

const dn_micro_kernels dn_micro_avx512 = DN_MICRO_KERNELS;
