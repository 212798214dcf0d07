/* Moves that need no tiling. */
#ifndef DN_BACKEND_CPU_MOVE_SMALL_H
#define DN_BACKEND_CPU_MOVE_SMALL_H

#include "backend/cpu/kernels/simd/simd.h"

/* Runs the move if it has neither maps nor indices, and is one tile. Returns whether it did. */
bool dn_small_move_run(const dn_simd *simd, const dn_work *work);

#endif
