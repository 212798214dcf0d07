/* Tensors in a block format. Such a tensor's view is of its bytes, so whatever only moves whole
 * rows of blocks is the op on those bytes. An op that does not say otherwise refuses them. */
#ifndef DN_OPS_PACKED_H
#define DN_OPS_PACKED_H

#include "ops/op.h"

/* Makes a new tensor of bytes, which nobody else holds yet, mean blocks along `axis`. */
void dn_tensor_set_packing(dunnage_tensor *bytes, const dn_block_format *format, int axis);

/* The slice of bytes for one of elements along the packed axis, which must be of whole blocks. */
dunnage_status dn_packed_slice(const dunnage_tensor *tensor, dn_slice *slice);

/* Fails, saying that an op would cut the tensor's blocks. */
dunnage_status dn_packed_refuse_cut(const dunnage_tensor *tensor);

/* As dunnage_op_reshape, or with `queue` NULL as dunnage_tensor_reshape. */
dunnage_status dn_packed_reshape(dunnage_queue *queue, const dunnage_tensor *tensor, int rank,
                                 const int64_t *shape, dunnage_tensor **result);

/* As dunnage_tensor_broadcast. */
dunnage_status dn_packed_broadcast(const dunnage_tensor *tensor, int rank, const int64_t *shape,
                                   dunnage_tensor **view);

/* An op on bare tensors along `axis`, with its other arguments in `context`. It may replace that
 * axis by any number of others, or with DN_NO_AXIS the axes in front. */
typedef dunnage_status dn_row_op(dunnage_queue *queue, size_t count, dunnage_tensor *const *sources,
                                 int axis, const void *context, dunnage_tensor **result);

enum { DN_NO_AXIS = DN_MAX_RANK };

/* Applies an op that leaves blocks whole. If the sources are packed, it is applied to their bytes,
 * with the packed axis moved last, and the result is packed as they are. */
dunnage_status dn_op_on_rows(dunnage_queue *queue, size_t count, dunnage_tensor *const *sources,
                             int axis, dn_row_op *op, const void *context, dunnage_tensor **result);

/* As dunnage_op_dequantize, for a source that has passed dn_op_check_weights. */
dunnage_status dn_packed_dequantize(dunnage_queue *queue, const dunnage_tensor *source,
                                    dunnage_dtype dtype, dunnage_tensor **result);

#endif
