/* A device's staging memory: mapped rings that transfers pass through. Threads may share it. */
#ifndef DN_RUNTIME_STAGING_H
#define DN_RUNTIME_STAGING_H

#include "backend/copier.h"
#include "runtime/memory/storage.h"

typedef struct dn_staging dn_staging;

/* A ring holds at least this many pieces, so that the host and the device both have one to work on
 * while others wait. */
enum { DN_RING_PIECES = 4 };

/* One transfer at a time has a ring to itself, so a thread that waits holds up no other. */
typedef struct dn_ring {
    dn_storage storage; /* Does not retain the device, which owns it. */
    dn_memory_use use;
    uint64_t head;  /* Where the next piece goes. */
    uint64_t clear; /* No queued work uses the bytes from `head` to here. */
    struct dn_ring *next;
} dn_ring;

/* Allocates no ring yet, and does not retain the device. */
dunnage_status dn_staging_create(dunnage_device *device, dn_staging **staging);

/* Once the device's work is over. NULL is harmless. */
void dn_staging_destroy(dn_staging *staging);

const dn_copier *dn_staging_copier(const dn_staging *staging);

/* A ring for DN_MEMORY_UPLOAD or _READBACK, with room for pieces of this size. */
dunnage_status dn_staging_borrow(dn_staging *staging, dn_memory_use use, uint64_t piece_size,
                                 dn_ring **ring);
void dn_staging_return(dn_staging *staging, dn_ring *ring);

/* Gives up the rings that no transfer has borrowed. */
void dn_staging_trim(dn_staging *staging);

/* The ring's next bytes for the host to write. Blocks while the device still reads them. */
dunnage_status dn_ring_reserve(dn_ring *ring, uint64_t size, uint64_t *offset);

#endif
