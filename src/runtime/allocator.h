/* A device's pools: storages are cut from few, large blocks. Threads may share it. */
#ifndef DN_RUNTIME_ALLOCATOR_H
#define DN_RUNTIME_ALLOCATOR_H

#include "runtime/device.h"

typedef struct dn_allocator dn_allocator;

/* Allocates no block yet, and does not retain the device. */
dunnage_status dn_allocator_create(dunnage_device *device, const dunnage_device_options *options,
                                   dn_allocator **allocator);

/* Once the device's work is over and its staging is destroyed. NULL is harmless. */
void dn_allocator_destroy(dn_allocator *allocator);

/* Fills in the counters about memory and transfers. */
void dn_allocator_count(const dunnage_device *device, dunnage_counters *counters);

#endif
