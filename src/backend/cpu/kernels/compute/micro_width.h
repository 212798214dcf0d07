/* The widths that inner loops are built on, for the instruction set of the including file. */
#ifndef DN_BACKEND_CPU_COMPUTE_MICRO_WIDTH_H
#define DN_BACKEND_CPU_COMPUTE_MICRO_WIDTH_H

#include "backend/cpu/kernels/simd/vector.h"

/* A product's sums, a row of the panel and one input fill the registers. */
enum {
    WIDTH = DN_VECTOR_VALUES,
    PANEL_VECTORS = DN_VECTOR_REGISTERS / 8,
    PANEL = PANEL_VECTORS * WIDTH,
};

#define UNROLLED _Pragma("GCC unroll 8")

#endif
