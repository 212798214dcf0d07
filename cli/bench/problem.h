/* A movement problem, as plain data: an op on a view of a contiguous input. */
#ifndef CLI_BENCH_PROBLEM_H
#define CLI_BENCH_PROBLEM_H

#include "cli.h"

enum { BENCH_MAX_RANK = 6, BENCH_MAX_PARTS = 64 };

typedef enum bench_op {
    BENCH_COPY,
    BENCH_PAD,
    BENCH_CONCAT,
    BENCH_GATHER,
    BENCH_PIXEL_SHUFFLE,
} bench_op;

typedef enum bench_indices {
    BENCH_SHUFFLED,  /* Each position once. */
    BENCH_SCATTERED, /* Drawn from all positions. */
    BENCH_HOT,       /* Drawn from a few, which stay in the cache. */
    BENCH_CONSECUTIVE,
} bench_indices;

typedef struct bench_problem {
    const char *name;
    bench_op op;
    dunnage_dtype dtype;
    int64_t shape[BENCH_MAX_RANK];       /* The first 0 ends it. */
    int64_t input_offset, output_offset; /* Elements past an aligned address. */

    /* The view: each axis cropped at both ends, then stepped (0 means 1), then permuted. */
    int64_t crops[BENCH_MAX_RANK], steps[BENCH_MAX_RANK];
    int64_t order[BENCH_MAX_RANK]; /* All 0 keeps the order. */

    int64_t margins[BENCH_MAX_RANK]; /* A pad's, at both ends of the view's axes. */
    dunnage_pad_mode pad_mode;
    int axis;                    /* Of a concat or a gather. */
    int64_t parts, later_extent; /* A concat's inputs; the extent of all but the first. */
    int64_t picks;               /* A gather's indices; 0 means as many as its axis is long. */
    bench_indices indices;
    dunnage_dtype normalised; /* If set, the result is scaled and shifted along axis 1, as this. */
} bench_problem;

/* Coordinates to positions in the pool that all inputs are cut from. */
typedef struct bench_view {
    int rank;
    int64_t offset, shape[BENCH_MAX_RANK], strides[BENCH_MAX_RANK];
} bench_view;

int bench_rank(const bench_problem *problem);
int64_t bench_count(const bench_view *view);

/* The view that the op reads. Only a concat has more than part 0. */
bench_view bench_input(const bench_problem *problem, int64_t part);

/* The elements of the pool that the inputs need. */
int64_t bench_input_span(const bench_problem *problem);

bench_view bench_output(const bench_problem *problem);
dunnage_dtype bench_output_dtype(const bench_problem *problem);

/* Each output element read once and written once; with a cast, the view's bytes and the output's.
 */
uint64_t bench_useful_bytes(const bench_problem *problem);

/* The pool position that the output's element comes from, or -1 for a constant border. This shares
 * no code with the library, whose results it checks. */
int64_t bench_origin_of(const bench_problem *problem, const int64_t *indices, int64_t element);

/* Such as "float32 8192x8192". */
cli_text bench_input_text(const bench_problem *problem);

/* All of the problem, so that a script can give peers the same. */
json_t *bench_problem_json(const bench_problem *problem);

/* The fixed cases of a set, up to one with no name; NULL if there is no such set. */
const bench_problem *bench_cases(const char *set);

/* The next problem of a seeded sequence, with about `bytes` of output. */
bench_problem bench_random_problem(uint64_t *state, int64_t bytes);

#endif
