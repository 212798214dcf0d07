/* The inner loops of the compute kernels, on float32. They are written once, in micro_kernels.h,
 * and compiled for each instruction set. */
#ifndef DN_BACKEND_CPU_COMPUTE_MICRO_H
#define DN_BACKEND_CPU_COMPUTE_MICRO_H

#include "backend/cpu/kernels/kernels.h"

/* Less than a panel of columns leaves registers for more rows, and needs them to hide latency. */
enum { DN_PRODUCT_ROWS = 6, DN_NARROW_PRODUCT_ROWS = 8, DN_WIDEST_PANEL = 64 };

/* Some of a product's depth, in which each row of the input lies together, `offset` floats from an
 * address of its own. */
typedef struct dn_input_run {
    int64_t length, offset;
    const uintptr_t *rows;
} dn_input_run;

/* What finishes a product's sums while they are in registers: up to two addends, and bounds. All
 * rows are whole vectors. */
typedef struct dn_ending {
    float *to;               /* In place of the sums. */
    const float *addends[2]; /* The second, or both, may be NULL. */
    int64_t to_pitch, addend_pitches[2];
    float low, high;
} dn_ending;

/* sums (+)= input × weights, for up to one panel of columns and as many rows as dn_product_rows
 * says. Weights are read, and sums written, in whole vectors. Pitches count floats from one row to
 * the next. */
typedef struct dn_product {
    float *sums;
    const float *input, *weights;
    int64_t sum_pitch, input_pitch, weight_pitch;
    int64_t input_step;       /* Along the depth. */
    const dn_input_run *runs; /* If not NULL, the input, which lies `shift` floats further on. */
    const dn_ending *ending;  /* May be NULL. */
    int64_t first_row, shift; /* The former is where the rows are in those two. */
    int64_t rows, columns, depth;
    bool continued;     /* Adds to the sums. */
    uintptr_t upcoming; /* A line from here is prefetched for every four of the depth. */
} dn_product;

typedef enum dn_tap_mode {
    DN_TAPS_SUM,
    DN_TAPS_MAX,
    DN_TAPS_WEIGHTED, /* A tap has a weight for each column. */
    DN_TAPS_SCALED,   /* It has one for all. */
} dn_tap_mode;

/* Joins blocks of rows × columns into the totals. The blocks lie in `count`
 * lines of `length`, which start that far past `inputs` and `weights` and go on by the steps. */
typedef struct dn_taps {
    float *totals;
    const float *const *inputs, *const *weights;
    int64_t total_pitch, input_pitch;
    int64_t rows, columns, count, length;
    int64_t input_start, input_step, weight_start, weight_step;
    bool continued;
    dn_tap_mode mode;
} dn_taps;

/* Of a value's distance from a centre. */
typedef enum dn_row_function { DN_OF_VALUES, DN_OF_SQUARES, DN_OF_EXPONENTIALS } dn_row_function;

/* A part of rows that are neighbours: `depth` positions, `pitch` floats apart, of `count` rows. */
enum { DN_MOST_ACROSS = 256 };
typedef struct dn_across {
    const float *values;
    int64_t pitch, depth, count;
    dn_row_function function;
    const float *centres; /* One for each row, in whole vectors. */
} dn_across;

typedef struct dn_micro_kernels {
    int width, panel; /* Of a vector and of a panel, in floats. */
    void (*multiply)(const dn_product *product);
    void (*join_taps)(const dn_taps *taps);

    float (*largest)(const float *values, int64_t count);
    /* Writes the function's values, in whole vectors, and returns their sum. */
    float (*map)(dn_row_function function, float centre, float *to, const float *from,
                 int64_t count);
    void (*scale)(float *values, int64_t count, float factor); /* In whole vectors. */

    /* The same with a row in each lane, and with the same bits. They write whole vectors. */
    void (*largest_across)(const dn_across *rows, float *largest);
    void (*sum_across)(const dn_across *rows, float *sums);
    /* Writes the function's values times each row's factor, as [depth, pitch]. */
    void (*map_across)(const dn_across *rows, const float *factors, float *to, int64_t pitch);
} dn_micro_kernels;

static inline int64_t dn_product_rows(const dn_micro_kernels *micro, int64_t columns)
{
    return columns <= micro->panel - micro->width ? DN_NARROW_PRODUCT_ROWS : DN_PRODUCT_ROWS;
}

extern const dn_micro_kernels dn_micro_portable, dn_micro_avx2, dn_micro_avx512;

#endif
