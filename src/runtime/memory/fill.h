/* Setting bytes on the device, for callers that have no queue. */
#ifndef DN_RUNTIME_FILL_H
#define DN_RUNTIME_FILL_H

#include "runtime/memory/storage.h"

/* Does not block: hazards order it before whatever uses the bytes next. */
dunnage_status dn_storage_fill(dn_storage *storage, dn_range range, uint8_t byte);

#endif
