#include "backend/cpu/kernels/compute/dot_kernels.h"

const dn_dot_kernels dn_dot_avx2_vnni = DN_DOT_KERNELS;
