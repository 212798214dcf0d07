/* Host and shared memory: storages at which the host and the device take turns. Shared memory on a
 * discrete GPU has a home on each side of the bus, and bytes move to the side that needs them. */
#ifndef DN_RUNTIME_SHARING_H
#define DN_RUNTIME_SHARING_H

#include "runtime/memory/storage.h"

#include <dunnage/memory.h>

/* Makes a new storage one of this kind. Unless it is given a second home, it is mapped. */
dunnage_status dn_sharing_attach(dn_storage *storage, dunnage_memory_kind kind, bool two_homes);

/* The same for a block that the caller lent, which the storage takes over if this succeeds. */
dunnage_status dn_sharing_attach_lent(dn_storage *storage, const dunnage_wrap_options *options);

/* These take any storage. */
dunnage_memory_kind dn_sharing_kind(const dn_storage *storage);
bool dn_sharing_has_one_home(const dn_storage *storage);

/* As dunnage_tensor_map and _unmap, for host or shared memory. `*start` is the storage's first byte
 * on the host, or NULL for an empty view. */
dunnage_status dn_sharing_map(const dn_storage *storage, dunnage_queue *queue, const dn_view *view,
                              dunnage_access_mode mode, uint8_t **start);
dunnage_status dn_sharing_unmap(const dn_storage *storage);

/* As dunnage_tensor_prefetch. */
dunnage_status dn_sharing_prefetch(const dn_storage *storage, dunnage_queue *queue, dn_range range,
                                   bool to_host);

/* Fails if a mapping, or the lender, forbids the access. */
dunnage_status dn_sharing_admit(const dn_storage *storage, bool write);

#endif
