/* Runs steps on a tile of up to DN_TILE_VALUES values, one loop over all of them at a time. */
#ifndef DN_BACKEND_CPU_STEPS_EVALUATE_H
#define DN_BACKEND_CPU_STEPS_EVALUATE_H

#include "backend/cpu/kernels/steps/values.h"

/* The caller supplies x, which may lie in the first room, unless the first step sets it. */
typedef struct dn_evaluator {
    dn_values rooms[2], arguments[2], staging;
    const dn_simd *simd;
    const dn_work *work;
    const dn_tile *tile;
    const void *x;
    dunnage_dtype dtype; /* Of x. */
} dn_evaluator;

static inline void dn_evaluator_begin(dn_evaluator *evaluator, const dn_simd *simd,
                                      const dn_work *work, const dn_tile *tile)
{
    evaluator->simd = simd;
    evaluator->work = work;
    evaluator->tile = tile;
    evaluator->x = NULL;
    evaluator->dtype = DUNNAGE_DTYPE_DEFAULT;
}

/* The rows and columns of a tile from `begin` to before `end`. */
typedef struct dn_region {
    int64_t row_begin, row_end, column_begin, column_end;
} dn_region;

/* Any step but DN_STEP_BORDER and DN_STEP_ZERO_POINTS. */
void dn_evaluate(dn_evaluator *evaluator, const dn_step *step);

/* Takes a job's last step, and writes its results to `to` as they are computed. That saves a pass,
 * and hides the wait for memory. Returns false, having done nothing, unless the step is a function
 * of float32 and the tile's rows are whole vectors. */
bool dn_evaluate_into(dn_evaluator *evaluator, const dn_step *step, dn_elements to,
                      dn_tile_strides at);

/* DN_STEP_BORDER, given where the source was read. */
void dn_evaluate_border(dn_evaluator *evaluator, const dn_step *step, dn_region inside);

void dn_evaluate_cast(dn_evaluator *evaluator, dunnage_dtype dtype);

/* A function of two, between x and packed values of its type, which come first. */
void dn_evaluate_join(dn_evaluator *evaluator, dn_step_op op, const void *values);

#endif
