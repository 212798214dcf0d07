#include "backend/cpu/kernels/compute/strip_kernels.h"

const dn_strip_kernels dn_strip_portable = DN_STRIP_KERNELS;
