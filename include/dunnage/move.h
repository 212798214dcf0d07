/* Ops that move elements, bit for bit, between any views.
 *
 * These rules hold for every dunnage_op_ call. It checks its arguments, enqueues its work and
 * returns without blocking; on a graph's queue it adds to the graph instead. If `*result` is NULL
 * the op makes a tensor, which the caller releases: dense, with its axes in the memory order of the
 * main input unless the op says otherwise. If not, it writes into that view, which must have the
 * result's shape, type and quantization, and may overlap an input: the inputs then act as if read
 * first.
 */
#ifndef DUNNAGE_MOVE_H
#define DUNNAGE_MOVE_H

#include <dunnage/quantization.h>

/* A new result is contiguous. Into a given one, `source` is broadcast. */
DUNNAGE_API dunnage_status dunnage_op_copy(dunnage_queue *queue, const dunnage_tensor *source,
                                           dunnage_tensor **result);

/* These two give a view where one will do and a contiguous copy where not. They always set
 * `*result` to a new handle. */
DUNNAGE_API dunnage_status dunnage_op_contiguous(dunnage_queue *queue, const dunnage_tensor *source,
                                                 dunnage_tensor **result);
DUNNAGE_API dunnage_status dunnage_op_reshape(dunnage_queue *queue, const dunnage_tensor *source,
                                              int rank, const int64_t *shape,
                                              dunnage_tensor **result);

/* For a quantized tensor the value is a real one. */
DUNNAGE_API dunnage_status dunnage_op_fill(dunnage_queue *queue, dunnage_tensor *tensor,
                                           dunnage_scalar value);

/* What becomes of sources whose quantizations differ, which they do unless they share the same
 * parameter tensors. Parameters that already vary along the axis are always joined. */
typedef enum dunnage_concat_policy {
    DUNNAGE_CONCAT_REFUSE = 0,
    DUNNAGE_CONCAT_PER_AXIS = 1,   /* Each keeps its own: the result's vary along the axis. */
    DUNNAGE_CONCAT_REQUANTIZE = 2, /* All, floats too, are rounded to the given quantization. */
} dunnage_concat_policy;

typedef struct dunnage_concat_options {
    size_t struct_size;
    dunnage_concat_policy policy;
    const dunnage_quantization *quantization; /* Of the result, for DUNNAGE_CONCAT_REQUANTIZE. */
    dunnage_dtype dtype; /* Likewise. Default: the zero point's, or else the first source's. */
} dunnage_concat_options;

/* Joins along an existing axis; along a new one. */
DUNNAGE_API dunnage_status dunnage_op_concat(dunnage_queue *queue, size_t count,
                                             dunnage_tensor *const *sources, int axis,
                                             const dunnage_concat_options *options,
                                             dunnage_tensor **result);
DUNNAGE_API dunnage_status dunnage_op_stack(dunnage_queue *queue, size_t count,
                                            dunnage_tensor *const *sources, int axis,
                                            const dunnage_concat_options *options,
                                            dunnage_tensor **result);

typedef enum dunnage_pad_mode {
    DUNNAGE_PAD_CONSTANT = 0,
    DUNNAGE_PAD_EDGE = 1,
    DUNNAGE_PAD_REFLECT = 2, /* About the edge element, which is not repeated. */
    DUNNAGE_PAD_WRAP = 3,
} dunnage_pad_mode;

typedef struct dunnage_pad_options {
    size_t struct_size;
    dunnage_pad_mode mode;
    dunnage_scalar value; /* The constant. For a quantized tensor it is a real value. */
} dunnage_pad_options;

/* `before` and `after` hold a width for each axis. Negative widths crop, before any padding. */
DUNNAGE_API dunnage_status dunnage_op_pad(dunnage_queue *queue, const dunnage_tensor *source,
                                          const int64_t *before, const int64_t *after,
                                          const dunnage_pad_options *options,
                                          dunnage_tensor **result);

/* `repeats` and `shifts` hold a value for each axis. */
DUNNAGE_API dunnage_status dunnage_op_tile(dunnage_queue *queue, const dunnage_tensor *source,
                                           const int64_t *repeats, dunnage_tensor **result);
DUNNAGE_API dunnage_status dunnage_op_roll(dunnage_queue *queue, const dunnage_tensor *source,
                                           const int64_t *shifts, dunnage_tensor **result);

/* Where the position within a block sits on the channel axis. */
typedef enum dunnage_block_order {
    DUNNAGE_BLOCK_MAJOR = 0,   /* ONNX's DCR. */
    DUNNAGE_CHANNEL_MAJOR = 1, /* ONNX's CRD: PyTorch's pixel shuffle. */
} dunnage_block_order;

/* Between [N, C·block², H, W] and [N, C, H·block, W·block]. */
DUNNAGE_API dunnage_status dunnage_op_depth_to_space(dunnage_queue *queue,
                                                     const dunnage_tensor *source, int64_t block,
                                                     dunnage_block_order order,
                                                     dunnage_tensor **result);
DUNNAGE_API dunnage_status dunnage_op_space_to_depth(dunnage_queue *queue,
                                                     const dunnage_tensor *source, int64_t block,
                                                     dunnage_block_order order,
                                                     dunnage_tensor **result);

/* What an index outside its axis does. Nothing outside a tensor is ever touched. */
typedef enum dunnage_index_mode {
    DUNNAGE_INDEX_CHECK = 0, /* -n to n-1 are valid. Reading the result reports any other. */
    DUNNAGE_INDEX_CLAMP = 1, /* To 0 or n-1, as NumPy's "clip". */
    DUNNAGE_INDEX_WRAP = 2,
    /* Only 0 to n-1 count, so -1 can be padding. For any other a scatter writes nothing, and a
     * gather gives zero; it takes no source with a zero point. */
    DUNNAGE_INDEX_DROP = 3,
} dunnage_index_mode;

/* How a scatter joins an update with the element that it lands on. */
typedef enum dunnage_scatter_reduction {
    DUNNAGE_SCATTER_REPLACE = 0, /* Of updates with the same index, one lands, whole. */
    DUNNAGE_SCATTER_ADD = 1,
    DUNNAGE_SCATTER_MULTIPLY = 2,
    DUNNAGE_SCATTER_MIN = 3,
    DUNNAGE_SCATTER_MAX = 4,
} dunnage_scatter_reduction;

typedef struct dunnage_index_options {
    size_t struct_size;
    dunnage_index_mode mode;
    dunnage_scatter_reduction reduction; /* Scatters only. */
    int batch_axes;                      /* dunnage_op_gather_nd only. */
} dunnage_index_options;

/* As the ONNX ops of the same names. Indices have any integer type of 8 bits or more. A new result
 * is contiguous. */
DUNNAGE_API dunnage_status dunnage_op_gather(dunnage_queue *queue, const dunnage_tensor *source,
                                             const dunnage_tensor *indices, int axis,
                                             const dunnage_index_options *options,
                                             dunnage_tensor **result);
DUNNAGE_API dunnage_status dunnage_op_gather_elements(dunnage_queue *queue,
                                                      const dunnage_tensor *source,
                                                      const dunnage_tensor *indices, int axis,
                                                      const dunnage_index_options *options,
                                                      dunnage_tensor **result);
DUNNAGE_API dunnage_status dunnage_op_gather_nd(dunnage_queue *queue, const dunnage_tensor *source,
                                                const dunnage_tensor *indices,
                                                const dunnage_index_options *options,
                                                dunnage_tensor **result);

/* The result is `source` with the updates applied. With `source` as the result, nothing else is
 * copied. A quantized source keeps its parameters: updates that share them replace bit for bit, and
 * float updates, like the outcome of a reduction, are rounded to them. */
DUNNAGE_API dunnage_status dunnage_op_scatter_elements(dunnage_queue *queue,
                                                       const dunnage_tensor *source,
                                                       const dunnage_tensor *indices,
                                                       const dunnage_tensor *updates, int axis,
                                                       const dunnage_index_options *options,
                                                       dunnage_tensor **result);
DUNNAGE_API dunnage_status dunnage_op_scatter_nd(dunnage_queue *queue, const dunnage_tensor *source,
                                                 const dunnage_tensor *indices,
                                                 const dunnage_tensor *updates,
                                                 const dunnage_index_options *options,
                                                 dunnage_tensor **result);

#endif
