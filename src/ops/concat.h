/* Between concat and the joining of its sources' quantizations. */
#ifndef DN_OPS_CONCAT_H
#define DN_OPS_CONCAT_H

#include "ops/parameters.h"

/* Checked sources, of one rank, whose extents differ only on `axis`. */
typedef struct dn_parts {
    size_t count;
    dunnage_tensor *const *tensors;
    int axis;
} dn_parts;

/* Room for `count` tensors, all NULL; and its end, which releases them. */
dunnage_status dn_tensors_create(size_t count, dunnage_tensor ***tensors);
void dn_tensors_release(size_t count, dunnage_tensor **tensors);

/* The quantization under which the parts' stored values, side by side, keep their meaning. Unless
 * `per_axis`, it fails where that would make parameters vary along the axis for the first time. */
dunnage_status dn_quantization_join(dunnage_queue *queue, dn_parts parts, bool per_axis,
                                    dn_quantization *result);

#endif
