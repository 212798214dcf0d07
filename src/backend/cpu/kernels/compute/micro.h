/* The inner loops of the compute kernels, on float32. They are written once, in micro_kernels.h,
 * and compiled for each instruction set. */
#ifndef DN_BACKEND_CPU_COMPUTE_MICRO_H
#define DN_BACKEND_CPU_COMPUTE_MICRO_H

#include "backend/cpu/kernels/kernels.h"

enum { DN_PRODUCT_ROWS = 6, DN_WIDEST_PANEL = 64 };

/* sums (+)= input × weights, for up to DN_PRODUCT_ROWS rows and one panel of columns. Weights are
 * read, and sums written, in whole vectors. Pitches count floats from one row to the next. */
typedef struct dn_product {
    float *sums;
    const float *input, *weights;
    int64_t sum_pitch, input_pitch, weight_pitch;
    int64_t input_step; /* Along the depth. */
    int64_t rows, columns, depth;
    bool continued;     /* Adds to the sums. */
    uintptr_t upcoming; /* A line from here is prefetched for every four of the depth. */
} dn_product;

typedef enum dn_tap_mode { DN_TAPS_SUM, DN_TAPS_MAX, DN_TAPS_WEIGHTED } dn_tap_mode;

/* Joins `count` blocks of rows × columns into the totals. Each has one row of weights. */
typedef struct dn_taps {
    float *totals;
    const float *const *inputs, *const *weights;
    int64_t total_pitch, input_pitch;
    int64_t rows, columns, count;
    bool continued;
    dn_tap_mode mode;
} dn_taps;

/* Of a value's distance from a centre. */
typedef enum dn_row_function { DN_OF_VALUES, DN_OF_SQUARES, DN_OF_EXPONENTIALS } dn_row_function;

typedef struct dn_micro_kernels {
    int panel; /* In floats. */
    void (*multiply)(const dn_product *product);
    void (*join_taps)(const dn_taps *taps);

    float (*largest)(const float *values, int64_t count);
    /* Writes the function's values, in whole vectors, and returns their sum. */
    float (*map)(dn_row_function function, float centre, float *to, const float *from,
                 int64_t count);
    void (*scale)(float *values, int64_t count, float factor); /* In whole vectors. */
} dn_micro_kernels;

extern const dn_micro_kernels dn_micro_portable, dn_micro_avx2, dn_micro_avx512;

#endif
