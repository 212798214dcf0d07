/* Stands between a device's runtime and its backend, and judges from what passes there alone
 * whether the barriers and waits order every pair of commands that conflict. It shares no code with
 * the hazards. There is one witness at a time. */
#ifndef TESTS_MODEL_WITNESS_H
#define TESTS_MODEL_WITNESS_H

#include <dunnage/dunnage.h>

void witness_begin(dunnage_device *device);
void witness_end(void);

typedef struct witness_verdict {
    size_t conflicts, unordered;
    size_t across_lanes; /* Of the conflicts. */
} witness_verdict;

/* Adds its findings since the last time. All the work must be done. */
void witness_judge(witness_verdict *verdict);

#endif
