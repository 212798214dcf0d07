/* More pieces of formulas, for the ops that are written with many. They follow import.h's rules. */
#ifndef DN_FORMATS_ONNX_FORMULAS_H
#define DN_FORMATS_ONNX_FORMULAS_H

#include "formats/onnx/import.h"

/* A binary function between its operands, of which the second is a tensor or a number:
 * DN_APPLY(node, x, SUBTRACT, 1). */
#define DN_APPLY(node, a, FUNCTION, b)                                                             \
    _Generic((b), dunnage_tensor *                                                                 \
             : dn_import_binary, default                                                           \
             : dn_import_with_number)(node, DUNNAGE_##FUNCTION, a, b)

#define DN_RESHAPE(node, x, ...) DN_OP(node, dunnage_op_reshape, x, DUNNAGE_LIST(__VA_ARGS__))
#define DN_PERMUTE(node, x, ...) DN_VIEW(node, dunnage_tensor_permute, x, DUNNAGE_LIST(__VA_ARGS__))

static inline bool dn_import_has_attribute(const dn_import *node, const char *name)
{
    return dn_onnx_attribute_of(node->values->model, node->source, name);
}

/* An input that must hold floats, widened. */
dunnage_tensor *dn_import_wide_input(dn_import *node, uint32_t index);

/* The end of a formula: `y` in the type of the first input. */
dunnage_tensor *dn_import_narrow(dn_import *node, dunnage_tensor *y);

/* Fails unless the tensor has this shape. True while there has been no failure. */
bool dn_import_expect_shape(dn_import *node, const dunnage_tensor *x, const char *name, int rank,
                            const int64_t *shape);
bool dn_import_expect_rank(dn_import *node, const dunnage_tensor *x, const char *name, int rank);

/* A host operand of one number, from `least` to INT32_MAX. */
int64_t dn_import_extent_input(dn_import *node, uint32_t index, const char *name, int64_t least);

/* 0 to count − 1, as int32. */
dunnage_tensor *dn_import_count(dn_import *node, int64_t count);

/* An array of float64 that the function has filled, as a constant of another type. */
dunnage_tensor *dn_import_table(dn_import *node, dn_ndarray *array, dunnage_dtype dtype);

/* Zeros that can only be read. */
dunnage_tensor *dn_import_zeros(dn_import *node, dunnage_dtype dtype, int rank,
                                const int64_t *shape);

dunnage_tensor *dn_import_slice(dn_import *node, dunnage_tensor *x, int axis, int64_t start,
                                int64_t end);

/* With zeros, on one axis. Negative widths crop. */
dunnage_tensor *dn_import_pad_axis(dn_import *node, dunnage_tensor *x, int axis, int64_t before,
                                   int64_t after);

/* The other axes keep their order. */
dunnage_tensor *dn_import_move_axis(dn_import *node, dunnage_tensor *x, int from, int to);

/* With an axis of extent 1 at this position of the result. */
dunnage_tensor *dn_import_add_axis(dn_import *node, dunnage_tensor *x, int64_t axis);

dunnage_tensor *dn_import_where(dn_import *node, dunnage_tensor *condition, dunnage_tensor *a,
                                dunnage_tensor *b);

/* `number` where the condition holds, and else `x`. */
dunnage_tensor *dn_import_replace(dn_import *node, dunnage_tensor *condition, double number,
                                  dunnage_tensor *x);

/* number − x */
dunnage_tensor *dn_import_subtract_from(dn_import *node, double number, dunnage_tensor *x);

/* NaN stays NaN. */
dunnage_tensor *dn_import_clamp(dn_import *node, dunnage_tensor *x, double least, double most);

/* Of float32 or float64: an infinity becomes the largest finite value. */
dunnage_tensor *dn_import_finite(dn_import *node, dunnage_tensor *x);

/* Of float32 or float64: log(1 + x), with all its digits near zero. Either zero gives +0. */
dunnage_tensor *dn_import_log1p(dn_import *node, dunnage_tensor *x);

#endif
