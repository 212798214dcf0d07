#include "backend/cpu/kernels/compute/recur_kernels.h"

const dn_recur_kernels dn_recur_portable = DN_RECUR_KERNELS;
