#include "backend/cpu/kernels/compute/attend_kernels.h"

const dn_attend_kernels dn_attend_portable = DN_ATTEND_KERNELS;
