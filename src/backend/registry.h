/* The backends that the library has. Nothing above this layer names one. */
#ifndef DN_BACKEND_REGISTRY_H
#define DN_BACKEND_REGISTRY_H

#include "backend/backend.h"

/* In the order in which their devices are listed; NULL past the last. */
const dn_backend_type *dn_backend_type_at(size_t index);

/* Appends the devices of every backend. */
dunnage_status dn_backends_list(dn_device_list *list);

/* `id` is as for dunnage_device_open. The pool outlives the backend. */
dunnage_status dn_backend_open(const char *id, const dunnage_device_options *options, dn_pool *pool,
                               dn_backend **backend);

/* Runs a work whose addresses are pointers, on this thread, with the host's kernels. */
void dn_backend_run_on_host(const dn_work *work);

/* A backend that needs no device, and on which graphs are planned as for the GPU of this profile.
 */
dunnage_status dn_backend_open_stand_in(const dunnage_device_profile *profile, dn_pool *pool,
                                        dn_backend **backend);

#endif
