/* Products of int8 and uint8, whose sums are int32. */
#ifndef DN_OPS_INTEGER_H
#define DN_OPS_INTEGER_H

#include "ops/op.h"

/* False for NULL. */
static inline bool dn_integer_is_operand(const dunnage_tensor *tensor)
{
    return tensor && !dn_tensor_is_packed(tensor) &&
           (tensor->view.dtype == DUNNAGE_INT8 || tensor->view.dtype == DUNNAGE_UINT8);
}

/* The input or the weights. Its quantization may vary only along the axes in `from`. */
typedef struct dn_factor {
    const char *name;
    const dunnage_tensor *tensor;
    int from[DN_MAX_RANK]; /* For each axis of the result, the factor's or DN_NEW_AXIS. */
} dn_factor;

/* dn_op_begin for an int32 result, which if it is new has the product of the factors' scales. Gives
 * the task, which has its two inputs and no steps, that destination and the zero points. */
dunnage_status dn_integer_begin(dunnage_queue *queue, dn_task *task, const dn_view *wanted,
                                const dn_factor factors[2], dunnage_tensor *const *result,
                                dunnage_tensor **destination);

#endif
