/* Bump arenas. */
#ifndef DN_RUNTIME_ARENA_H
#define DN_RUNTIME_ARENA_H

#include "runtime/memory/storage.h"

/* The arena's next bytes. `alignment` is 0 or a power of two. */
dunnage_status dn_arena_take(dunnage_arena *arena, const dunnage_device *device, uint64_t size,
                             uint64_t alignment, dn_storage **storage);

#endif
