#include "backend/cpu/kernels/compute/dot_kernels.h"

const dn_dot_kernels dn_dot_avx2 = DN_DOT_KERNELS;
