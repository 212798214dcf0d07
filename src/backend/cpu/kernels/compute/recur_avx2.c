#include "backend/cpu/kernels/compute/recur_kernels.h"

const dn_recur_kernels dn_recur_avx2 = DN_RECUR_KERNELS;
