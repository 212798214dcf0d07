#include "backend/cpu/kernels/compute/attend_kernels.h"

const dn_attend_kernels dn_attend_avx2 = DN_ATTEND_KERNELS;
