/* Sets problems up on a device, checks their results and times them. */
#ifndef CLI_BENCH_RIG_H
#define CLI_BENCH_RIG_H

#include "bench/problem.h"

typedef struct bench_result {
    double seconds; /* The median. */
    double ceiling; /* Bytes a second, read plus written, of a plain copy of the same traffic. */
    uint64_t kernels;
} bench_result;

/* Prints its own failure, a wrong result included, and returns the exit status. */
int bench_measure(dunnage_queue *queue, size_t count, const bench_problem *problems,
                  bench_result *results);

#endif
