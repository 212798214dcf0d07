/* What ONNX's normalizations share with ONNX Runtime's. */
#ifndef DN_FORMATS_ONNX_NORMALIZATION_H
#define DN_FORMATS_ONNX_NORMALIZATION_H

#include "formats/onnx/import.h"

/* A norm's statistics over the axes from `axis` on, unrounded. The spread is √(variance + epsilon),
 * with the variance taken around the mean if `centred`, and else around zero. */
dunnage_tensor *dn_import_mean_from(dn_import *node, dunnage_tensor *x, int axis);
dunnage_tensor *dn_import_inverse_spread(dn_import *node, dunnage_tensor *x, int axis,
                                         float epsilon, bool centred);

/* `x` has its channels on axis 1. The scale and the offset are the node's inputs 1 and 2. */
dunnage_tensor *dn_import_group_norm(dn_import *node, dunnage_tensor *x, int64_t groups);

#endif
