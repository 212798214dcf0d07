/* Quantization: real = scale × (stored − zero point). Every view and movement op carries it along,
 * so that dequantize(op(q)) equals op(dequantize(q)). For the rules of ops, see move.h. */
#ifndef DUNNAGE_QUANTIZATION_H
#define DUNNAGE_QUANTIZATION_H

#include <dunnage/core.h>

/* The scale's shape gives the kind, as in ONNX. Rank 0: one for the tensor. Rank 1: one for each
 * position of `axis`. With a `block`: the tensor's shape, but one for every `block` positions of
 * `axis`. */
typedef struct dunnage_quantization {
    size_t struct_size;
    dunnage_tensor *scale;      /* float32, float16 or bfloat16. */
    dunnage_tensor *zero_point; /* The stored type, in the scale's shape. NULL means 0. */
    int axis;
    int64_t block;
} dunnage_quantization;

/* A view of the same stored values that means them under `quantization`, or bare if it is NULL.
 * They are integers of up to 32 bits, or float8. The parameters are shared, not copied. */
DUNNAGE_API dunnage_status dunnage_tensor_with_quantization(
    const dunnage_tensor *tensor, const dunnage_quantization *quantization, dunnage_tensor **view);

/* Fills in `quantization`, whose `struct_size` the caller sets, in the simplest of the three kinds.
 * The caller releases its scale and zero point. The scale is NULL for a bare tensor. */
DUNNAGE_API dunnage_status dunnage_tensor_get_quantization(const dunnage_tensor *tensor,
                                                           dunnage_quantization *quantization);

/* Block formats keep a run of elements and their scales together in a few bytes: GGUF's "Q4_0",
 * "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K" to "Q6_K", "IQ4_NL", "IQ4_XS" and "MXFP4", and "NF4",
 * "NF4_32", "FP4" and "FP4_32". This gives the size of one block; either pointer may be NULL. */
DUNNAGE_API dunnage_status dunnage_packing_get_block(const char *format, int64_t *elements,
                                                     int64_t *bytes);

/* A view of uint8 rows as the elements that they hold in a block format, or with `format` NULL the
 * reverse. A packed tensor's shape counts elements. Its type, strides and offset are those of its
 * bytes, which are what reads, writes, mappings, exports, users' kernels and host tasks get. It can
 * be dequantized, be the weights of a product, and be viewed, gathered, copied, concatenated and
 * stacked so long as its blocks stay whole; they stay innermost in memory. All else refuses it. */
DUNNAGE_API dunnage_status dunnage_tensor_with_packing(const dunnage_tensor *tensor,
                                                       const char *format, dunnage_tensor **view);

/* Its block format, or NULL if it has none. `axis`, which may be NULL, gets the one that the blocks
 * run along. */
DUNNAGE_API const char *dunnage_tensor_packing(const dunnage_tensor *tensor, int *axis);

/* Divides exactly, rounds half to even, adds the zero point and saturates. NaN becomes the zero
 * point, or stays NaN in a float8 type. `source` is a float of up to 32 bits, or is quantized
 * already and is then requantized through float32, in one pass. A given `*result` is bare or has
 * this quantization, which may then be NULL. */
DUNNAGE_API dunnage_status dunnage_op_quantize(dunnage_queue *queue, const dunnage_tensor *source,
                                               dunnage_dtype dtype,
                                               const dunnage_quantization *quantization,
                                               dunnage_tensor **result);

/* `dtype` defaults to the scale's, and for a block format to float32. */
DUNNAGE_API dunnage_status dunnage_op_dequantize(dunnage_queue *queue, const dunnage_tensor *source,
                                                 dunnage_dtype dtype, dunnage_tensor **result);

#endif
