#include "runtime/sharing/host_access.h"

#include "backend/placement.h"
#include "base/integer.h"
#include "runtime/queue/queue.h"

static uint64_t atom_of(const dn_storage *storage)
{
    const dunnage_device_profile *table = &storage->device->backend->memory->table;
    return dn_type_has(table, storage->block->type, DN_TYPE_COHERENT) ? 1
                                                                      : table->non_coherent_atom;
}

/* A flush writes whole atoms back, so a write must wait for their other bytes too. */
static dn_range contested(const dn_storage *storage, dn_range range, bool write)
{
    const uint64_t atom = write ? atom_of(storage) : 1;
    range = dn_storage_range(storage, range);
    return (dn_range){range.begin - range.begin % atom, dn_round_up(range.end, atom)};
}

bool dn_host_may_write(const dn_storage *storage, dn_range range, bool wait)
{
    const dn_range wide = contested(storage, range, true);
    if (wait)
        return !dn_device_await(storage->device, storage->block, wide, false);
    return dn_device_is_idle(storage->device, storage->block, wide, false) &&
           dn_device_is_idle(storage->device, storage->block, wide, true);
}

static dunnage_status invalidate(const dn_storage *storage, uint64_t begin, uint64_t end)
{
    dn_backend *backend = storage->device->backend;
    return backend->memory->invalidate(backend, storage->block, begin, end - begin);
}

dunnage_status dn_host_access_begin(const dn_storage *storage, dn_range range,
                                    dn_host_access access)
{
    const bool write = access != DN_HOST_READ;
    const dn_range wide = contested(storage, range, write);
    DN_TRY(dn_device_await(storage->device, storage->block, wide, write));
    if (access != DN_HOST_OVERWRITE)
        return invalidate(storage, wide.begin, wide.end);

    /* Only the neighbours in the first and the last atom must be current. */
    const dn_range exact = dn_storage_range(storage, range);
    DN_TRY(invalidate(storage, wide.begin, exact.begin));
    return invalidate(storage, exact.end, wide.end);
}

dunnage_status dn_host_access_end(const dn_storage *storage, dn_range range)
{
    dn_backend *backend = storage->device->backend;
    return backend->memory->flush(backend, storage->block, storage->offset + range.begin,
                                  range.end - range.begin);
}
