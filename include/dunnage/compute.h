/* The compute ops of inference. Shapes are always [batch, channels, spatial...], whatever the
 * strides: a layout is a view. Unless an op says otherwise, its tensors share one type, which is
 * float32, float16 or bfloat16, and it computes in float32 and rounds once. A given `*result` may
 * be float32 where the inputs are narrower, and then takes the values unrounded. For the rules of
 * ops, see move.h. */
#ifndef DUNNAGE_COMPUTE_H
#define DUNNAGE_COMPUTE_H

#include <dunnage/core.h>

/* A convolution or a product of int8 or uint8 by int8 or uint8 gives exact int32 sums, which wrap,
 * and takes an int32 bias. Quantized operands have their zero points subtracted, and a new result
 * has the product of their scales. Parameters may vary only along axes that the result has, and
 * those of a convolution's `x` not at all. */

/* How a window slides over one to three spatial axes. Each list has a value for each of them. */
typedef struct dunnage_window_options {
    size_t struct_size;
    const int64_t *strides;    /* Default: 1. */
    const int64_t *dilations;  /* Default: 1. */
    const int64_t *pad_before; /* Default: 0. */
    const int64_t *pad_after;
    int64_t groups;     /* Convolution only. Default: 1. */
    bool ceil_mode;     /* Pooling only: keep a last window that overhangs the padding. */
    bool count_padding; /* Average pooling only: padding counts towards the divisor. */
    bool column_major;  /* dunnage_op_pool_argmax only: the first spatial axis counts fastest. */
    int : 32;           /* Programs built for 0.1.0 leave this undefined. */
    /* Convolution only: as a product's, but DUNNAGE_INT8 rounds nothing. */
    dunnage_dtype precision;
} dunnage_window_options;

/* `weights` is [output channels, input channels / groups, window...]. They may be float16 or
 * bfloat16 whatever `x` is, or quantized. `bias` may be NULL. A new result has its channels
 * innermost in memory, which is also the fastest layout for `x`. */
DUNNAGE_API dunnage_status dunnage_op_conv(dunnage_queue *queue, const dunnage_tensor *x,
                                           const dunnage_tensor *weights,
                                           const dunnage_tensor *bias,
                                           const dunnage_window_options *options,
                                           dunnage_tensor **result);

/* As NumPy's matmul. Either operand may be quantized or packed, and `b` may be float16 or bfloat16
 * whatever `a` is. Such weights are read as they are stored, and the result has the other operand's
 * type. Into a given float32 result, the two may be any mix of floats. */
DUNNAGE_API dunnage_status dunnage_op_matmul(dunnage_queue *queue, const dunnage_tensor *a,
                                             const dunnage_tensor *b, dunnage_tensor **result);

typedef struct dunnage_matmul_options {
    size_t struct_size;
    /* DUNNAGE_INT8 lets a device round the floats that multiply quantized or packed weights: to 8
     * bits, with a scale for every 16 or 32 along the summed axis. The CPU backend does so where it
     * is faster. DUNNAGE_FLOAT16 and DUNNAGE_BFLOAT16 round float32 operands to that type, for
     * tensor cores; the sums and the result stay float32. Default, and DUNNAGE_FLOAT32: nothing is
     * rounded. */
    dunnage_dtype precision;
} dunnage_matmul_options;

DUNNAGE_API dunnage_status dunnage_op_matmul_with(dunnage_queue *queue, const dunnage_tensor *a,
                                                  const dunnage_tensor *b,
                                                  const dunnage_matmul_options *options,
                                                  dunnage_tensor **result);

typedef enum dunnage_reduction {
    DUNNAGE_REDUCE_SUM = 1,
    DUNNAGE_REDUCE_MEAN = 2,
    DUNNAGE_REDUCE_MAX = 3,      /* NaN wins. Of nothing, it is the type's lowest value. */
    DUNNAGE_REDUCE_VARIANCE = 4, /* The mean squared distance from the mean. Not for pooling. */
} dunnage_reduction;

/* `window` has an extent for each spatial axis. A maximum also takes int8 and uint8. */
DUNNAGE_API dunnage_status dunnage_op_pool(dunnage_queue *queue, dunnage_reduction reduction,
                                           const dunnage_tensor *x, const int64_t *window,
                                           const dunnage_window_options *options,
                                           dunnage_tensor **result);

/* Where the first maximum of each window is: its int64 position in `x`, counted row-major. */
DUNNAGE_API dunnage_status dunnage_op_pool_argmax(dunnage_queue *queue, const dunnage_tensor *x,
                                                  const int64_t *window,
                                                  const dunnage_window_options *options,
                                                  dunnage_tensor **result);

/* The reduced axes stay, with extent 1. All but the variance also take float64 and integers of 8
 * bits or more, whose sums wrap at 64 bits and whose means truncate. A maximum also takes bool. */
DUNNAGE_API dunnage_status dunnage_op_reduce(dunnage_queue *queue, dunnage_reduction reduction,
                                             const dunnage_tensor *x, int count,
                                             const int64_t *axes, dunnage_tensor **result);

DUNNAGE_API dunnage_status dunnage_op_softmax(dunnage_queue *queue, const dunnage_tensor *x,
                                              int axis, dunnage_tensor **result);

/* (x − mean) / √(variance + epsilon) × scale + bias, with a value of each for every channel. These
 * four may differ from `x` in type. In a graph it folds into the convolution before it. */
DUNNAGE_API dunnage_status dunnage_op_batch_norm(dunnage_queue *queue, const dunnage_tensor *x,
                                                 const dunnage_tensor *scale,
                                                 const dunnage_tensor *bias,
                                                 const dunnage_tensor *mean,
                                                 const dunnage_tensor *variance, float epsilon,
                                                 dunnage_tensor **result);

/* The same with the mean and variance of the axes from `axis` on. `scale` and `bias` are broadcast
 * to `x`, and either may be NULL. */
DUNNAGE_API dunnage_status dunnage_op_layer_norm(dunnage_queue *queue, const dunnage_tensor *x,
                                                 const dunnage_tensor *scale,
                                                 const dunnage_tensor *bias, int axis,
                                                 float epsilon, dunnage_tensor **result);

/* x / √(mean(x²) + epsilon) × scale, over the axes from `axis` on. `scale` is broadcast to `x`, and
 * may be NULL. It and a given `*result` may each be float32, float16 or bfloat16, whatever `x` is.
 */
DUNNAGE_API dunnage_status dunnage_op_rms_norm(dunnage_queue *queue, const dunnage_tensor *x,
                                               const dunnage_tensor *scale, int axis, float epsilon,
                                               dunnage_tensor **result);

typedef struct dunnage_rotary_options {
    size_t struct_size;
    bool interleaved; /* Pair i is the elements 2i and 2i + 1, and not i and i + P. */
} dunnage_rotary_options;

/* Rotary embedding: turns P pairs (a, b) on the last axis into (a × cos − b × sin, b × cos + a ×
 * sin), and copies the elements after the first 2P. `cos` and `sin` have P on their last axis, and
 * their others are broadcast to those of `x`, whose rank is at most 11. They and a given `*result`
 * may each be float32, float16 or bfloat16, whatever `x` is. */
DUNNAGE_API dunnage_status dunnage_op_rotary(dunnage_queue *queue, const dunnage_tensor *x,
                                             const dunnage_tensor *cos, const dunnage_tensor *sin,
                                             const dunnage_rotary_options *options,
                                             dunnage_tensor **result);

/* Argmax and top-k take every type, and an axis of fewer than 2^31 elements; on Vulkan, up to 2^30.
 * −0 equals 0. */

typedef struct dunnage_argmax_options {
    size_t struct_size;
    bool smallest; /* Argmin. */
    bool last;     /* Of equal elements, the last and not the first. */
} dunnage_argmax_options;

/* The int64 position of the largest element along an axis, which must not be empty, and stays with
 * extent 1. NaN wins, also with `smallest`. */
DUNNAGE_API dunnage_status dunnage_op_argmax(dunnage_queue *queue, const dunnage_tensor *x,
                                             int axis, const dunnage_argmax_options *options,
                                             dunnage_tensor **result);

typedef struct dunnage_top_k_options {
    size_t struct_size;
    bool smallest; /* The smallest, in rising order. */
} dunnage_top_k_options;

/* The `k` largest elements along an axis, in falling order, and their int64 positions. Equal ones
 * keep their order, and NaN is the largest of all. `k` is from 0 to the axis's extent, which sorts
 * it. `values` or `indices` may be NULL, for a result that is not wanted. */
DUNNAGE_API dunnage_status dunnage_op_top_k(dunnage_queue *queue, const dunnage_tensor *x, int axis,
                                            int64_t k, const dunnage_top_k_options *options,
                                            dunnage_tensor **values, dunnage_tensor **indices);

typedef struct dunnage_cumsum_options {
    size_t struct_size;
    bool exclusive; /* Each sum leaves out its own element, so the first is 0. */
    bool reverse;   /* From the end of the axis. */
} dunnage_cumsum_options;

/* Running sums along an axis. It also takes float64, integers of 8 bits or more, whose sums wrap,
 * and bool, which gives int64. For the last two, a given `*result` may be any such integer. */
DUNNAGE_API dunnage_status dunnage_op_cumsum(dunnage_queue *queue, const dunnage_tensor *x,
                                             int axis, const dunnage_cumsum_options *options,
                                             dunnage_tensor **result);

#define DUNNAGE_MAX_BOXES (1 << 20)

typedef struct dunnage_nms_options {
    size_t struct_size;
    bool has_score_threshold;
    float score_threshold; /* Only boxes with a higher score count. */
} dunnage_nms_options;

/* Non-maximum suppression, in float32. `boxes` is [B, N, 4], two opposite corners of each, and
 * `scores` is [B, classes, N]. Each class takes its boxes from the highest score down, equal ones
 * in their order and NaN never. It chooses a box unless the intersection with a chosen one is more
 * than `overlap`, 0 to 1, of their union. The result is int32 [B, classes, most]: the numbers of
 * the first `most` choices, 0 to N of them, filled up with −1. */
DUNNAGE_API dunnage_status dunnage_op_nms(dunnage_queue *queue, const dunnage_tensor *boxes,
                                          const dunnage_tensor *scores, float overlap, int64_t most,
                                          const dunnage_nms_options *options,
                                          dunnage_tensor **result);

#endif
