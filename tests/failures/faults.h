/* Makes one of the library's calls to the system or the driver fail. The linker routes them here.
 */
#ifndef TESTS_FAILURES_FAULTS_H
#define TESTS_FAILURES_FAULTS_H

#include <stdbool.h>
#include <stddef.h>

typedef enum fault_kind {
    FAULT_HOST,   /* Allocating or mapping host memory, or starting a thread. */
    FAULT_DRIVER, /* Any Vulkan call that may run out of memory. */
    FAULT_LOSS,   /* A submission loses the device, for good. */
} fault_kind;

/* Fails the call of that kind that comes after `skipped` others. */
void fault_arm(fault_kind kind, long skipped);

/* Whether it came to that call. A lost device stays lost. */
bool fault_disarm(void);

/* Host allocations, mappings, buffers and device memory that were made and not yet freed. */
long fault_live_objects(void);

#endif
