/* A device's staging memory: mapped rings that transfers pass through. Threads may share it. */
#ifndef DN_RUNTIME_STAGING_H
#define DN_RUNTIME_STAGING_H

#include "runtime/device.h"

typedef struct dn_staging dn_staging;

/* Allocates no ring yet, and does not retain the device. */
dunnage_status dn_staging_create(dunnage_device *device, dn_staging **staging);

/* Once the device's work is over. NULL is harmless. */
void dn_staging_destroy(dn_staging *staging);

#endif
