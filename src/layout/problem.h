/* The normal form of the jobs that compute: a few kinds of problem over matrices, which the kernels
 * of every backend solve. */
#ifndef DN_LAYOUT_PROBLEM_H
#define DN_LAYOUT_PROBLEM_H

#include "layout/job.h"
#include "layout/matrix.h"

typedef enum dn_problem_kind {
    /* For each batch, [rows, depth] of the input times [depth, columns] of the weights. In a
     * convolution a row is a place of the window, and the depth counts through its taps and then
     * the channels: the input's matrix is what im2col would make, but only as strides. */
    DN_PROBLEM_GEMM,

    /* Pooling and depthwise convolution. The input is as above, with `depth` taps of `columns`
     * channels each, and the channels stay apart. Weights are [depth, columns]. */
    DN_PROBLEM_WINDOW,

    /* Each row of the input, `depth` long, is reduced or normalised. */
    DN_PROBLEM_ROWS,

    /* Each row of the input is the bytes of a block, which is decoded into `columns` results. */
    DN_PROBLEM_BLOCKS,

    /* A batch is one key head of one sequence, and its rows count through the heads of its group
     * and then the queries. The operands are no matrices: kernels read the job's views. */
    DN_PROBLEM_ATTENTION,

    /* Each row of the input holds the parts of a row of attention's results. */
    DN_PROBLEM_JOIN,

    /* Each row, `depth` long, is sorted or summed in parts. See dn_parting and dn_job_parted. */
    DN_PROBLEM_SORT,
    DN_PROBLEM_SCAN,

    /* `depth` turns, for `rows` sequences of `columns` units in each of `batches` directions, or
     * for `rows` classes of `columns` boxes. Kernels read the job's views. */
    DN_PROBLEM_RECURRENCE,
    DN_PROBLEM_SUPPRESSION,
} dn_problem_kind;

/* On one spatial axis, tap t at place p reads the coordinate p × stride + t × dilation − before.
 * Outside [0, extent) is padding, where the input's matrix must not be read. */
typedef struct dn_slide {
    int64_t places, taps, stride, dilation, before, after, extent;
} dn_slide;

typedef struct dn_problem {
    dn_problem_kind kind;
    int64_t rows, columns, depth; /* The first two are the destination's, in one batch. */

    /* Batches follow each other down the rows of the weights, and down the rows of the other
     * operands too, unless they are a convolution's groups, which lie along the columns. */
    int64_t batches;
    bool grouped;

    /* The rows of one batch in the weights' matrix, which count bytes in a block format, and in the
     * matrices of their parameters. See dn_packing. */
    int64_t weight_rows, parameter_rows;

    dn_whole whole; /* This problem's own facts, unless it is a piece of another. */

    int spatial_rank;
    dn_slide slides[DN_MAX_SPATIAL];
    bool padded;      /* Some tap reads padding. */
    int64_t channels; /* Columns of the input for each tap. */

    dn_matrix operands[DN_MAX_OPERANDS];
} dn_problem;

/* For any job but a move, with a destination that is not empty. */
void dn_problem_of(const dn_job *job, dn_problem *problem);

/* The coordinates that tap 0 reads for a row; what a tap adds to them. */
void dn_problem_corner(const dn_problem *problem, int64_t row, int64_t *corner);
void dn_problem_reach(const dn_problem *problem, int64_t tap, int64_t *reach);

#endif
