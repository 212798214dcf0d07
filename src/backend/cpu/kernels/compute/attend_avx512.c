#include "backend/cpu/kernels/compute/attend_kernels.h"

const dn_attend_kernels dn_attend_avx512 = DN_ATTEND_KERNELS;
