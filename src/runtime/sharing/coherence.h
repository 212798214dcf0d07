/* A buffer's bytes: a home on the host, one on the device, and which of them is right where. Where
 * one memory suits both sides the homes are the same, and nothing moves. */
#ifndef DN_RUNTIME_COHERENCE_H
#define DN_RUNTIME_COHERENCE_H

#include "runtime/scheduler/scheduler.h"

typedef DN_ARRAY(dn_range) dn_runs;

/* The runs of bytes that a view of whole bytes covers, in rising order. If there are too many to be
 * worth moving one by one, `*exact` is false and the one run is the view's range. */
dunnage_status dn_runs_of(const dn_view *view, dn_runs *runs, bool *exact);

/* A storage for tensors, whose mirror this is. `content` may be NULL. */
dunnage_status dn_coherent_storage_create(dunnage_device *device, uint64_t size,
                                          const void *content, dn_storage **storage);

/* Its first byte on the host. */
uint8_t *dn_coherent_data(const dn_storage *storage);

/* Blocks until the host may touch the runs so, and holds them until dn_scheduler_end_hold. */
dunnage_status dn_coherent_hold(const dn_storage *storage, const dn_runs *runs,
                                dunnage_access_mode mode, dn_command **hold);

/* The bytes that have been written since the storage was made. */
dunnage_status dn_coherent_changes(const dn_storage *storage, dn_runs *runs);

#endif
