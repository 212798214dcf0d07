#include "backend/cpu/kernels/compute/dot_kernels.h"

const dn_dot_kernels dn_dot_dotprod = DN_DOT_KERNELS;
