#include "backend/cpu/kernels/compute/micro_kernels.h"

const dn_micro_kernels dn_micro_portable = DN_MICRO_KERNELS;
