/* Weights of a product, as floats. A patch is of the weights' matrix, with the depth in elements.
 */
#ifndef DN_BACKEND_CPU_COMPUTE_DECODE_H
#define DN_BACKEND_CPU_COMPUTE_DECODE_H

#include "backend/cpu/kernels/compute/compute.h"

/* Whether the weights lie along the depth so that the kernels of strips can read them. */
bool dn_weights_are_in_strips(const dn_computation *c);

/* Says where a patch of such weights is, and what to prefetch. The patch is at most a strip wide,
 * and starts at a multiple of 16 in the depth. The caller adds where the results go, and any input.
 */
dn_strip dn_weights_find_strip(const dn_computation *c, dn_patch patch);

/* Gives that strip its parameters, and has the kernel read it. */
void dn_weights_run_strip(const dn_computation *c, dn_patch patch, const dn_strip *strip,
                          void (*kernel)(const dn_strip *));

/* Converts a patch of any weights, of up to DN_STAGE_FLOATS, into rows a panel apart. */
void dn_weights_decode(const dn_computation *c, dn_patch patch, float *room);

#endif
