/* Layouts of [batch, channels, spatial...] tensors, with any number of spatial axes. For the rules
 * of ops, see move.h. */
#ifndef DUNNAGE_LAYOUT_H
#define DUNNAGE_LAYOUT_H

#include <dunnage/core.h>

/* NCHW and NHWC differ only in strides: the shape is [N, C, H, W] in both. A blocked tensor, such
 * as NC/4HW4, has the shape [N, ⌈C / block⌉, H, W, block] and knows its true channel count. */
typedef enum dunnage_layout {
    DUNNAGE_LAYOUT_DEFAULT = 0, /* In options only: the library chooses. */
    DUNNAGE_LAYOUT_NCHW = 1,
    DUNNAGE_LAYOUT_NHWC = 2,
    DUNNAGE_LAYOUT_BLOCKED = 3,
} dunnage_layout;

/* Copies from any layout to this one. `block`, at most 1024, counts only for
 * DUNNAGE_LAYOUT_BLOCKED, whose last block is padded with zero (if quantized, a real zero). */
DUNNAGE_API dunnage_status dunnage_op_convert_layout(dunnage_queue *queue,
                                                     const dunnage_tensor *source,
                                                     dunnage_layout layout, int64_t block,
                                                     dunnage_tensor **result);

/* Whether the elements lie in this layout, without gaps. */
DUNNAGE_API bool dunnage_tensor_has_layout(const dunnage_tensor *tensor, dunnage_layout layout);

/* The true channel count of a blocked tensor; -1 for any other. Copies and elementwise ops keep it,
 * as do slices, flips, pads, tiles, rolls and concats that leave both channel axes alone. */
DUNNAGE_API int64_t dunnage_tensor_channels(const dunnage_tensor *tensor);

/* A view, which the caller releases, that takes the same elements as blocked, with this many true
 * channels; with -1, as not blocked. */
DUNNAGE_API dunnage_status dunnage_tensor_with_channels(const dunnage_tensor *tensor,
                                                        int64_t channels, dunnage_tensor **view);

#endif
