/* How a compute kernel finishes: its results go through the job's steps, and are stored. */
#ifndef DN_BACKEND_CPU_EPILOGUE_H
#define DN_BACKEND_CPU_EPILOGUE_H

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/tile.h"

/* Threads may share one. */
typedef struct dn_epilogue {
    const struct dn_simd *simd;
    const dn_work *work;

    /* The type of the kernel's values, and the first step that is left to do. A product of integers
     * itself takes off its zero points, adds an int32 bias, and converts its sums if float32 comes
     * next. */
    dunnage_dtype dtype;
    int first_step;
    const dn_argument *bias; /* The same in every row, or NULL. */

    /* The steps before `affine_end` are some of: multiply or divide, add, add, raise to `low`,
     * lower to `high`. `affine` says that nothing else is left to do. */
    int affine_end;
    bool affine, divides;
    const dn_argument *terms[3]; /* The factor and the two addends, or NULL. */
    float low, high;
} dn_epilogue;

/* Call it when the work runs, since it may read operands. */
void dn_epilogue_prepare(dn_epilogue *epilogue, dn_isa isa, const dn_work *work);

/* What is left of it once a kernel has taken the affine steps itself. */
dn_epilogue dn_epilogue_after_affine(const dn_epilogue *epilogue);

/* Finishes a tile of any size, whose rows of `values` are `pitch` floats apart. The tile places the
 * destination and the steps' operands. The steps start from `dtype`, and a result of another type
 * than the destination's is cast to it. `values` may be the destination's own elements.
 *
 * Affine float32 steps take one pass if each column stride is 0 or 1 and the destination's is 1. */
void dn_epilogue_apply(const dn_epilogue *epilogue, const dn_tile *tile, const float *values,
                       int64_t pitch);

/* Casts `count` packed elements, of 8 bits or more each, as dn_element_cast does. */
void dn_cpu_cast(dn_isa isa, void *to, dunnage_dtype to_dtype, const void *from,
                 dunnage_dtype from_dtype, int64_t count);

#endif
