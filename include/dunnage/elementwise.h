/* Ops on each element, with NumPy's broadcasting. They read views directly, and do not convert
 * types unless they say so. For the rules of ops, see move.h. */
#ifndef DUNNAGE_ELEMENTWISE_H
#define DUNNAGE_ELEMENTWISE_H

#include <dunnage/core.h>

typedef struct dunnage_cast_options {
    size_t struct_size;
    bool saturate; /* To a float8 type: overflow gives the largest value, not infinity or NaN. */
} dunnage_cast_options;

/* To floats: rounds to nearest even. Floats to integers: truncates and saturates, and NaN gives 0.
 * Between integers: keeps the low bits. To bool: not zero. All backends give the same bits. */
DUNNAGE_API dunnage_status dunnage_op_cast(dunnage_queue *queue, const dunnage_tensor *source,
                                           dunnage_dtype dtype, const dunnage_cast_options *options,
                                           dunnage_tensor **result);

/* source × scale + bias in one pass, computed in the type of `scale` and cast to `dtype`. This is
 * how a picture's bytes become a model's input. `bias` may be NULL. A new result is contiguous.
 * `scale` and `bias` may mix float32, float16 and bfloat16, which are all computed in float32. */
DUNNAGE_API dunnage_status dunnage_op_rescale(dunnage_queue *queue, const dunnage_tensor *source,
                                              const dunnage_tensor *scale,
                                              const dunnage_tensor *bias, dunnage_dtype dtype,
                                              dunnage_tensor **result);

typedef enum dunnage_unary {
    DUNNAGE_NEGATE = 1,
    DUNNAGE_RELU = 2,
    DUNNAGE_NOT = 3, /* Of bool. */
    /* These take floats. */
    DUNNAGE_SQRT = 4,
    DUNNAGE_EXP = 5,
    DUNNAGE_ERF = 6,
    DUNNAGE_TANH = 7,
    DUNNAGE_SIGMOID = 8,
    DUNNAGE_GELU = 9,
    DUNNAGE_GELU_TANH = 10,
    DUNNAGE_HARD_SWISH = 11,
    DUNNAGE_LEAKY_RELU = 12,   /* alpha × x below zero. */
    DUNNAGE_HARD_SIGMOID = 13, /* alpha × x + beta, held between 0 and 1. */
    DUNNAGE_LOG = 14,          /* The natural logarithm. */
    DUNNAGE_SIN = 15,
    DUNNAGE_COS = 16,
    DUNNAGE_ATAN = 17,
    DUNNAGE_BITWISE_NOT = 18, /* Of integers. */
    DUNNAGE_SILU = 19,        /* x × sigmoid(x), of floats. */
} dunnage_unary;

/* `parameters` holds alpha, and then beta, for the functions that have them; else it is NULL. */
DUNNAGE_API dunnage_status dunnage_op_unary(dunnage_queue *queue, dunnage_unary function,
                                            const dunnage_tensor *x, const float *parameters,
                                            dunnage_tensor **result);

/* Integers wrap, and an integer divided by zero gives 0. */
typedef enum dunnage_binary {
    DUNNAGE_ADD = 1,
    DUNNAGE_SUBTRACT = 2,
    DUNNAGE_MULTIPLY = 3,
    DUNNAGE_DIVIDE = 4, /* Integers truncate. */
    DUNNAGE_MOD = 5,    /* With the divisor's sign, as in Python. */
    DUNNAGE_FMOD = 6,   /* With the dividend's sign, as in C. */
    DUNNAGE_MIN = 7,    /* NaN wins, here and in DUNNAGE_MAX. */
    DUNNAGE_MAX = 8,
    DUNNAGE_POW = 9,
    /* These give bool. */
    DUNNAGE_EQUAL = 10,
    DUNNAGE_LESS = 11,
    DUNNAGE_GREATER = 12,
    DUNNAGE_AND = 13, /* Of bool. */
    DUNNAGE_OR = 14,
    /* These take integers. A shift by a negative count, or by the type's width or more, moves every
     * bit out. */
    DUNNAGE_BITWISE_AND = 15,
    DUNNAGE_BITWISE_OR = 16,
    DUNNAGE_BITWISE_XOR = 17,
    DUNNAGE_SHIFT_LEFT = 18,
    DUNNAGE_SHIFT_RIGHT = 19, /* A signed type's sign moves in. */
    DUNNAGE_PRELU = 20,       /* a × b where a is below zero, and else a. */
} dunnage_binary;

DUNNAGE_API dunnage_status dunnage_op_binary(dunnage_queue *queue, dunnage_binary function,
                                             const dunnage_tensor *a, const dunnage_tensor *b,
                                             dunnage_tensor **result);

/* The same with a number for one operand, which takes no memory and no kernel. It takes the
 * tensor's type: a float rounds it, and an integer or bool must hold it exactly. */
DUNNAGE_API dunnage_status dunnage_op_binary_scalar(dunnage_queue *queue, dunnage_binary function,
                                                    const dunnage_tensor *a, dunnage_scalar b,
                                                    dunnage_tensor **result);
DUNNAGE_API dunnage_status dunnage_op_scalar_binary(dunnage_queue *queue, dunnage_binary function,
                                                    dunnage_scalar a, const dunnage_tensor *b,
                                                    dunnage_tensor **result);

/* Such a number as a tensor of rank 0, for any other op. In a graph it is a constant. */
DUNNAGE_API dunnage_status dunnage_op_scalar(dunnage_queue *queue, dunnage_dtype dtype,
                                             dunnage_scalar value, dunnage_tensor **result);

/* `a` where the bool `condition` holds, else `b`. */
DUNNAGE_API dunnage_status dunnage_op_where(dunnage_queue *queue, const dunnage_tensor *condition,
                                            const dunnage_tensor *a, const dunnage_tensor *b,
                                            dunnage_tensor **result);

#endif
