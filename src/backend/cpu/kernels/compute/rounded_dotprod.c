#include "backend/cpu/kernels/compute/rounded_kernels.h"

const dn_rounded_kernels dn_rounded_dotprod = {round_units, multiply};
