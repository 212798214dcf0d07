/* Stands between a device's runtime and its backend, and judges from what passes there alone
 * whether the barriers and waits order every pair of commands that conflict. It shares no code with
 * the hazards. There is one checker at a time. */
#ifndef TESTS_MODEL_ORDER_CHECKER_H
#define TESTS_MODEL_ORDER_CHECKER_H

#include <dunnage/dunnage.h>

void order_checker_begin(dunnage_device *device);
void order_checker_end(void);

typedef struct order_verdict {
    size_t conflicts, unordered;
    size_t across_lanes; /* Of the conflicts. */
} order_verdict;

/* Adds its findings since the last time. All the work must be done. */
void order_checker_judge(order_verdict *verdict);

#endif
