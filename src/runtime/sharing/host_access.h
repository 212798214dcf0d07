/* The host's turn at a mapped storage: waiting for the device, and keeping non-coherent memory
 * right. Ranges count from the storage's start. */
#ifndef DN_RUNTIME_HOST_ACCESS_H
#define DN_RUNTIME_HOST_ACCESS_H

#include "runtime/memory/storage.h"

typedef enum dn_host_access {
    DN_HOST_READ,
    DN_HOST_UPDATE,    /* Writes some of the range. */
    DN_HOST_OVERWRITE, /* Writes all of it. */
} dn_host_access;

/* Whether a write can begin at once, or with `wait` at all. Not where there is a data error, which
 * beginning would clear for more bytes than the host may replace. */
bool dn_host_may_write(const dn_storage *storage, dn_range range, bool wait);

dunnage_status dn_host_access_begin(const dn_storage *storage, dn_range range,
                                    dn_host_access access);

/* After a write. */
dunnage_status dn_host_access_end(const dn_storage *storage, dn_range range);

#endif
