/* Views: new tensors over the same storage. None moves an element, blocks or needs a queue, and
 * each but a bitcast carries the tensor's quantization along. The caller releases `*view`. */
#ifndef DUNNAGE_VIEW_H
#define DUNNAGE_VIEW_H

#include <dunnage/core.h>

/* One extent may be -1, to be inferred. Where strides cannot express the shape this fails with
 * DUNNAGE_UNSUPPORTED and the reason; dunnage_op_reshape copies instead. */
DUNNAGE_API dunnage_status dunnage_tensor_reshape(const dunnage_tensor *tensor, int rank,
                                                  const int64_t *shape, dunnage_tensor **view);

/* Merges the axes from `first` to `last`, both included. Fails where a reshape would. */
DUNNAGE_API dunnage_status dunnage_tensor_flatten(const dunnage_tensor *tensor, int first, int last,
                                                  dunnage_tensor **view);

/* Removes the given axes, which must have extent 1. */
DUNNAGE_API dunnage_status dunnage_tensor_squeeze(const dunnage_tensor *tensor, int count,
                                                  const int64_t *axes, dunnage_tensor **view);

/* Adds axes of extent 1, at the given positions of the result. */
DUNNAGE_API dunnage_status dunnage_tensor_unsqueeze(const dunnage_tensor *tensor, int count,
                                                    const int64_t *axes, dunnage_tensor **view);

/* Axis i of the view is axis `axes[i]` of the tensor. */
DUNNAGE_API dunnage_status dunnage_tensor_permute(const dunnage_tensor *tensor, int rank,
                                                  const int64_t *axes, dunnage_tensor **view);

/* As ONNX's Slice on one axis: negative bounds count from the end, and bounds are clamped. */
DUNNAGE_API dunnage_status dunnage_tensor_slice(const dunnage_tensor *tensor, int axis,
                                                int64_t start, int64_t end, int64_t step,
                                                dunnage_tensor **view);

/* One position of an axis, without that axis. A negative index counts from the end. */
DUNNAGE_API dunnage_status dunnage_tensor_select(const dunnage_tensor *tensor, int axis,
                                                 int64_t index, dunnage_tensor **view);

DUNNAGE_API dunnage_status dunnage_tensor_flip(const dunnage_tensor *tensor, int count,
                                               const int64_t *axes, dunnage_tensor **view);

/* By NumPy's rules. A view that repeats elements can be read, not written. */
DUNNAGE_API dunnage_status dunnage_tensor_broadcast(const dunnage_tensor *tensor, int rank,
                                                    const int64_t *shape, dunnage_tensor **view);

/* Cuts an axis into `count` views of the given extents. With `extents` NULL they are equal, rounded
 * up, and the last takes what is left: 10 into 4 is 3, 3, 3, 1. */
DUNNAGE_API dunnage_status dunnage_tensor_split(const dunnage_tensor *tensor, int axis, int count,
                                                const int64_t *extents, dunnage_tensor **views);

/* Any view that stays within the tensor's storage. `offset` counts from the storage's start. */
DUNNAGE_API dunnage_status dunnage_tensor_restride(const dunnage_tensor *tensor, int rank,
                                                   const int64_t *shape, const int64_t *strides,
                                                   int64_t offset, dunnage_tensor **view);

/* The same bytes as elements of `dtype`, without any quantization or packing. Where the types
 * differ in size, the last axis must have stride 1 and changes its extent, and that extent, the
 * other strides and the offset must each come to whole elements. Bytes that are read as bools must
 * be 0 or 1. */
DUNNAGE_API dunnage_status dunnage_tensor_bitcast(const dunnage_tensor *tensor, dunnage_dtype dtype,
                                                  dunnage_tensor **view);

/* Where the element at `coordinate`, which has a position for each axis, lies in the storage. For a
 * 4-bit type this is the byte that holds it. */
DUNNAGE_API dunnage_status dunnage_tensor_get_byte_offset(const dunnage_tensor *tensor,
                                                          const int64_t *coordinate,
                                                          uint64_t *offset);

/* Whether the two share memory; x[0::2] and x[1::2] do not. The answer is exact, except that
 * contrived explicit strides, which would take long to decide, count as overlapping. */
DUNNAGE_API bool dunnage_tensor_can_overlap(const dunnage_tensor *a, const dunnage_tensor *b);

#endif
