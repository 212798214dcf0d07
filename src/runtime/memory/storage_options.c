/* From a tensor's options to its storage. */
#include "backend/placement.h"
#include "runtime/memory/arena.h"
#include "runtime/memory/fill.h"
#include "runtime/sharing/sharing.h"

#include <inttypes.h>

enum { LARGEST_ALIGNMENT = 2 << 20 };

static dunnage_status check(const dunnage_tensor_options *options)
{
    DN_REQUIRE((unsigned)options->memory <= DUNNAGE_MEMORY_SHARED,
               "memory is %d; expected a dunnage_memory_kind", (int)options->memory);
    const uint64_t alignment = options->alignment;
    DN_REQUIRE(alignment <= LARGEST_ALIGNMENT && (alignment & (alignment - 1)) == 0,
               "alignment is %" PRIu64 "; expected a power of two up to 2 MiB", alignment);
    const int sources = options->often_written + options->exportable + (options->arena != NULL) +
                        options->own_block + (options->memory != DUNNAGE_MEMORY_DEVICE);
    DN_REQUIRE(sources <= 1, "often_written, exportable, arena and own_block exclude each other, "
                             "and host or shared memory");
    DN_REQUIRE(!(options->exportable || options->own_block) || alignment <= DN_STORAGE_ALIGNMENT,
               "%s starts its allocation, so it takes no alignment",
               options->exportable ? "an exportable tensor" : "a tensor with its own block");
    return DUNNAGE_OK;
}

static dunnage_status create(dunnage_device *device, const dunnage_tensor_options *options,
                             uint64_t size, dn_storage **storage)
{
    if (options->arena)
        return dn_arena_take(options->arena, device, size, options->alignment, storage);
    /* The debug mode's guards need room around a tensor. */
    if (options->exportable || (options->own_block && !dn_allocator_guards(device->allocator)))
        return dn_storage_create_alone(
            device, (dn_block_request){.size = size, .exportable = options->exportable}, storage);

    const bool shared = options->memory == DUNNAGE_MEMORY_SHARED;
    const bool apart = shared && dn_has_bus(&device->backend->memory->table);
    dn_memory_use use = options->often_written ? DN_MEMORY_INPUT : DN_MEMORY_COMPUTE;
    if (options->memory != DUNNAGE_MEMORY_DEVICE && !apart)
        use = shared ? DN_MEMORY_SHARED : DN_MEMORY_READBACK;
    const dn_lease_request request = {.use = use, .size = size, .snug = options->own_block};
    DN_TRY(dn_storage_create_as(device, request, options->alignment, storage));
    if (options->memory == DUNNAGE_MEMORY_DEVICE)
        return DUNNAGE_OK;
    return dn_sharing_attach(*storage, options->memory, apart && !(*storage)->spilled);
}

dunnage_status dn_storage_create_with(dunnage_device *device, const dunnage_tensor_options *options,
                                      uint64_t size, dn_storage **storage)
{
    DN_TRY(check(options));
    dn_storage *made = NULL;
    dunnage_status status = create(device, options, size, &made);
    if (!status && options->zeroed)
        status = dn_storage_fill(made, (dn_range){0, size}, 0);
    if (status)
        dn_storage_release(made);
    else
        *storage = made;
    return status;
}
