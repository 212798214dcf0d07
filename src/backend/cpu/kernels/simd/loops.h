/* Every loop, for the instruction set that the including file is compiled for. */
#ifndef DN_BACKEND_CPU_SIMD_LOOPS_H
#define DN_BACKEND_CPU_SIMD_LOOPS_H

#include "backend/cpu/kernels/simd/arithmetic.h"
#include "backend/cpu/kernels/simd/convert.h"
#include "backend/cpu/kernels/simd/copy.h"
#include "backend/cpu/kernels/simd/stream.h"
#include "backend/cpu/kernels/simd/write_out.h"

#define DN_SIMD_LOOPS                                                                              \
    {                                                                                              \
        .copy = copy_plane, .gather_rows = gather_rows, .gather_near = gather_near,                \
        .stream_rows = stream_rows, .stream_padded = stream_padded, .write_out = write_out,        \
        .to_floats = to_floats, .from_floats = from_floats, .to_ints = to_ints,                    \
        .from_ints = from_ints, .float_step = float_step, .int_step = int_step,                    \
        .select = select_values, .affine = affine_tile, .quantize_bytes = quantize_bytes,          \
    }

#endif
