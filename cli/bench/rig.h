/* Sets a problem up on a device, times it and checks its result. */
#ifndef CLI_BENCH_RIG_H
#define CLI_BENCH_RIG_H

#include "bench/problem.h"

/* Storage that serves one problem after another, so that few bytes cross the bus. */
typedef struct bench_pool {
    dunnage_tensor *input, *output;
} bench_pool;

/* Zero-initialised but for the queue, which it borrows. */
typedef struct bench_rig {
    dunnage_queue *queue;
    bench_pool pools[DUNNAGE_FLOAT64 + 1];
    uint8_t *noise, *result; /* What every input pool starts with; the last output. */
    size_t noise_size, result_size;
    bool warm;
} bench_rig;

typedef struct bench_result {
    double seconds; /* The median. */
    double ceiling; /* Bytes a second, read plus written, of a plain copy of the same traffic. */
    uint64_t passes;
} bench_result;

/* Prints its own failure, a wrong result included, and returns the exit status. */
int bench_measure(bench_rig *rig, const bench_problem *problem, bench_result *result);

void bench_rig_free(bench_rig *rig);

#endif
