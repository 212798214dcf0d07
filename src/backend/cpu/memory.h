/* The CPU backend's memory: one heap and one type, in which an address is a pointer. */
#ifndef DN_BACKEND_CPU_MEMORY_H
#define DN_BACKEND_CPU_MEMORY_H

#include "backend/backend.h"

/* Sets `backend->memory` and `backend->info.largest_allocation`. */
dunnage_status dn_cpu_memory_create(dn_backend *backend);
void dn_cpu_memory_destroy(dn_backend *backend);

#endif
