/* Weights of a product, as floats. A patch is of the weights' matrix, with the depth in elements.
 */
#ifndef DN_BACKEND_CPU_COMPUTE_DECODE_H
#define DN_BACKEND_CPU_COMPUTE_DECODE_H

#include "backend/cpu/kernels/compute/compute.h"

/* Whether the weights lie along the depth so that the kernels of strips can read them. */
bool dn_weights_are_in_strips(const dn_computation *c);

/* Reads a patch of such weights. It is at most a strip wide, and starts at a multiple of 16 in the
 * depth. `to`, `input` and `upcoming` are those of a dn_strip. */
void dn_weights_read_strip(const dn_computation *c, dn_patch patch, float *to, const float *input,
                           uintptr_t upcoming);

/* Converts a patch of any weights, of up to DN_STAGE_FLOATS, into rows a panel apart. */
void dn_weights_decode(const dn_computation *c, dn_patch patch, float *room);

#endif
