/* One problem's tensors, and the calls that run it. */
#ifndef CLI_BENCH_TRIAL_H
#define CLI_BENCH_TRIAL_H

#include "bench/problem.h"

/* Zero-initialised but for `problem`. */
typedef struct bench_trial {
    const bench_problem *problem;
    dunnage_tensor *inputs[BENCH_MAX_PARTS], *output;
    dunnage_tensor *indices, *scale, *bias;
    int64_t *host_indices;
    dunnage_program *program; /* Where the problem is a chain of ops. */
} bench_trial;

/* Cuts the tensors from flat ones. Free the trial also if this fails. */
dunnage_status bench_trial_prepare(bench_trial *trial, dunnage_queue *queue,
                                   const dunnage_tensor *input_pool,
                                   const dunnage_tensor *output_pool);
dunnage_status bench_trial_run(bench_trial *trial, dunnage_queue *queue);
void bench_trial_free(bench_trial *trial);

/* Looks at both ends of the output and at a random sample of it. Returns the number of a wrong
 * element, or -1. `pool` and `output` are the host's copies. */
int64_t bench_trial_check(const bench_trial *trial, const uint8_t *pool, const uint8_t *output);

#endif
