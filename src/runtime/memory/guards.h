/* The debug mode: storages lie between guard bytes and start poisoned. Once released they are
 * poisoned again and rest for a while, so that late reads show and late writes are found. */
#ifndef DN_RUNTIME_GUARDS_H
#define DN_RUNTIME_GUARDS_H

#include "runtime/memory/storage.h"

enum { DN_GUARD_BYTES = DN_STORAGE_ALIGNMENT };

typedef struct dn_guards dn_guards;
typedef struct dn_guarded dn_guarded;

/* Does not retain the device. */
dunnage_status dn_guards_create(dunnage_device *device, dn_guards **guards);

/* NULL is harmless. */
void dn_guards_destroy(dn_guards *guards);

/* As dn_allocator_take, after checking and freeing the storages that have rested long enough. */
dunnage_status dn_guards_take(dn_guards *guards, dn_lease_request request, dn_lease *lease);

/* Takes over a lease of `size` bytes, also on failure, within which the storage lies. */
dunnage_status dn_guards_watch(dn_guards *guards, const dn_lease *lease, uint64_t size,
                               dn_storage *storage);

/* Does not block. */
void dn_guards_release(dn_guards *guards, dn_guarded *guarded);

/* Checks and frees every released storage. NULL is harmless. */
void dn_guards_trim(dn_guards *guards);

#endif
