/* Random programs: overlapping views, frees and reuse, transfers, host tasks, replays and events,
 * on several queues from several threads, beside a model that runs them one by one. */
#ifndef TESTS_MODEL_PROGRAM_H
#define TESTS_MODEL_PROGRAM_H

#include <dunnage/dunnage.h>

/* Runs the seed's program to its end, and returns whether every call succeeded and every value was
 * the model's. With `ops_only` there is one thread, and the host neither touches nor waits. */
bool run_random_program(dunnage_device *device, uint64_t seed, bool ops_only);

#endif
