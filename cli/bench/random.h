/* Repeatable random numbers for problems and their data. */
#ifndef CLI_BENCH_RANDOM_H
#define CLI_BENCH_RANDOM_H

#include <stdint.h>

/* Knuth's MMIX generator, with the weak low bits mixed from the high ones. */
static inline uint64_t bench_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state ^ *state >> 32;
}

/* From `least` to `most`, both included. */
static inline int64_t bench_between(uint64_t *state, int64_t least, int64_t most)
{
    return least + (int64_t)((bench_random(state) >> 16) % (uint64_t)(most - least + 1));
}

#endif
