/* Counts the device memory that a device takes from its driver, below the allocator and apart from
 * its books. One device at a time is metered. */
#ifndef TESTS_GRAPH_METER_H
#define TESTS_GRAPH_METER_H

#include <dunnage/core.h>

/* Before the device has allocated anything. */
void meter_attach(dunnage_device *device);

uint64_t meter_held_bytes(void);

/* The most that was held at once since the last call. */
uint64_t meter_take_peak(void);

#endif
