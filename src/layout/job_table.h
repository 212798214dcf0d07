/* Every kind of job, in the one table that C and GLSL both read. It holds nothing but macros.
 *
 *   number    Private to the library. Its order means nothing.
 *   name      In traces and messages.
 *   inputs    How many operands follow the destination in a fixed order: DN_INPUT, then DN_WEIGHTS
 *             or DN_CENTRE or DN_EARLIER. The parameters of quantized weights come on top. A move
 *             says itself which of its operands is what.
 *   form      How the destination's axes relate to the inputs', and so which of them can be split.
 *             See dn_job_form.
 *   in place  Whether DN_INPUT may be the same view as the destination.
 *
 * The kinds of the form ROWS work over `reduce.axes`. Those that cannot run in place leave them
 * with extent 1.
 *
 *   STANDARDISE   (x - mean) / sqrt(variance + epsilon).
 *   RMS_NORM      x / sqrt(mean(x^2) + epsilon).
 *   SQUARES       The sum of (x - centre)^2, and
 *   EXPONENTIALS  of exp(x - centre): the parts of a variance and of a softmax that are taken in
 *                 stages. The centre has the destination's shape.
 *
 * Those of the form PARTS give some results for each part of a row; see dn_parting.
 *
 *   SORT    The part's first `keep` elements in order.
 *   MERGE   The same, for parts of the sorted runs in DN_EARLIER.
 *   TOTALS  The part's sum.
 *   SCAN    The part's running sums.
 *   RESUME  The same, on top of the part's element of DN_EARLIER.
 *
 * attention.h describes the kinds of the form HEADS, and turns.h those of the form TURNS. */
#ifndef DN_LAYOUT_JOB_TABLE_H
#define DN_LAYOUT_JOB_TABLE_H

/* clang-format off */
#define DN_JOB_KINDS(ROW)                                                                          \
    ROW(0, MOVE,         "move",         0, MAPS,    false)                                        \
    ROW(1, CONV,         "conv",         2, WINDOW,  false)                                        \
    ROW(2, MATMUL,       "matmul",       2, PRODUCT, false)                                        \
    ROW(3, POOL,         "pool",         1, WINDOW,  false)                                        \
    ROW(4, REDUCE,       "reduce",       1, ROWS,    false)                                        \
    ROW(5, SOFTMAX,      "softmax",      1, ROWS,    true)                                         \
    ROW(6, STANDARDISE,  "standardise",  1, ROWS,    true)                                         \
    ROW(7, SQUARES,      "squares",      2, ROWS,    false)                                        \
    ROW(8, EXPONENTIALS, "exponentials", 2, ROWS,    false)                                        \
    ROW(9, UNPACK,       "unpack",       1, BLOCKS,  false)                                        \
    ROW(10, ATTENTION,   "attention",    3, HEADS,   false)                                        \
    ROW(11, JOIN,        "join",         1, HEADS,   false)                                        \
    ROW(12, RMS_NORM,    "rms norm",     1, ROWS,    true)                                         \
    ROW(13, SORT,        "sort",         1, PARTS,   false)                                        \
    ROW(14, MERGE,       "merge",        2, PARTS,   false)                                        \
    ROW(15, TOTALS,      "totals",       1, PARTS,   false)                                        \
    ROW(16, SCAN,        "scan",         1, PARTS,   true)                                         \
    ROW(17, RESUME,      "resumed scan", 2, PARTS,   true)                                         \
    ROW(18, RECURRENCE,  "recurrence",   2, TURNS,   false)                                        \
    ROW(19, SUPPRESSION, "suppression",  2, TURNS,   false)
/* clang-format on */

#endif
