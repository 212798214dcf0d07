/* What the ops of quantized models share. Their scales and zero points are inputs of the node: one
 * for a whole tensor, a list along an axis, or a tensor that broadcasts to theirs. */
#ifndef DN_FORMATS_ONNX_QUANTIZED_H
#define DN_FORMATS_ONNX_QUANTIZED_H

#include "formats/onnx/import.h"

/* An input, which must be int8 or uint8. */
dunnage_tensor *dn_import_bytes(dn_import *node, uint32_t index);

/* Quantizes `x` by a scale and the optional input `zero`, whose type it takes; else `dtype`. A NULL
 * scale is 1. A list runs along `axis`. */
dunnage_tensor *dn_import_quantize(dn_import *node, dunnage_tensor *x, dunnage_tensor *scale,
                                   uint32_t zero, dunnage_dtype dtype, int axis);

/* `x` with such parameters. */
dunnage_tensor *dn_import_quantized(dn_import *node, dunnage_tensor *x, dunnage_tensor *scale,
                                    dunnage_tensor *zero, int axis);

/* An optional input, or NULL if it is known to hold only zeros. */
dunnage_tensor *dn_import_zero_point(dn_import *node, uint32_t index);

/* The float32 product of `x`, quantized by its range, and weights with these parameters. */
dunnage_tensor *dn_import_dynamic_product(dn_import *node, dunnage_tensor *x, dunnage_tensor *bytes,
                                          dunnage_tensor *scale, dunnage_tensor *zero_point);

/* QAttention's queries, keys and values, side by side. */
dunnage_tensor *dn_import_project_integers(dn_import *node);

#endif
