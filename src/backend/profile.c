#include "backend/profile.h"

#include "backend/placement.h"
#include "base/sized.h"

#include <inttypes.h>

static dunnage_status check_table(const dunnage_device_profile *profile)
{
    DN_REQUIRE(profile->kind >= DUNNAGE_DEVICE_DISCRETE_GPU &&
                   profile->kind <= DUNNAGE_DEVICE_SOFTWARE,
               "kind is %d; expected a kind of Vulkan device", (int)profile->kind);
    DN_REQUIRE(profile->heap_count >= 1 && profile->heap_count <= DUNNAGE_MAX_HEAPS,
               "there are %" PRIu32 " heaps; expected 1 to %d", profile->heap_count,
               DUNNAGE_MAX_HEAPS);
    DN_REQUIRE(profile->type_count >= 1 && profile->type_count <= DUNNAGE_MAX_MEMORY_TYPES,
               "there are %" PRIu32 " memory types; expected 1 to %d", profile->type_count,
               DUNNAGE_MAX_MEMORY_TYPES);
    for (uint32_t type = 0; type < profile->type_count; type++)
        DN_REQUIRE(profile->types[type].heap < profile->heap_count,
                   "memory type %" PRIu32 " is in heap %" PRIu32 ", but there are %" PRIu32, type,
                   profile->types[type].heap, profile->heap_count);

    const uint32_t allowed = dn_buffer_types(profile);
    DN_REQUIRE(dn_placement_for(profile, allowed, DN_MEMORY_COMPUTE, 1).count,
               "no memory type suits tensors; expected an ordinary device-local one");
    DN_REQUIRE(dn_placement_for(profile, allowed, DN_MEMORY_READBACK, 1).count,
               "no memory type suits transfers; expected a host-visible one in host memory");
    return DUNNAGE_OK;
}

static dunnage_status check_alignment(const char *name, uint64_t value)
{
    DN_REQUIRE(value <= DN_STORAGE_ALIGNMENT && (value & (value - 1)) == 0,
               "the %s is %" PRIu64 "; expected a power of two up to 256", name, value);
    return DUNNAGE_OK;
}

static dunnage_status check_floor(const char *name, uint64_t value, uint64_t floor)
{
    DN_REQUIRE(value == 0 || value >= floor, "the %s is %" PRIu64 "; expected at least %" PRIu64,
               name, value, floor);
    return DUNNAGE_OK;
}

static dunnage_status check(const dunnage_device_profile *profile)
{
    DN_TRY(check_table(profile));
    DN_TRY(check_alignment("non-coherent atom", profile->non_coherent_atom));
    DN_TRY(check_alignment("storage buffer alignment", profile->storage_buffer_alignment));
    /* Far below Vulkan's own floor, so that tests reach it with small tensors. */
    DN_TRY(check_floor("largest allocation", profile->largest_allocation, 1 << 20));
    DN_TRY(check_floor("push constant limit", profile->push_constant_bytes, 128));
    for (int axis = 0; axis < 3; axis++)
        DN_TRY(check_floor("workgroup count limit", profile->workgroup_count[axis], 65535));
    return DUNNAGE_OK;
}

dunnage_status dn_profile_read(const dunnage_device_profile *given, dunnage_device_profile *profile)
{
    const dunnage_status status = DN_SIZED_READ(given, profile);
    profile->struct_size = sizeof *profile;
    profile->name[sizeof profile->name - 1] = '\0';
    return dn_within("profile", status ? status : check(profile));
}

static dn_memory_choice choice_for(const dunnage_device_profile *table, dn_memory_use use)
{
    const dn_placement placement = dn_placement_for(table, dn_buffer_types(table), use, 1);
    return (dn_memory_choice){placement.types[0], placement.reason};
}

dunnage_status dn_memory_explain(const dunnage_device_profile *table, dn_memory_choices *choices)
{
    if (table->kind != DUNNAGE_DEVICE_CPU)
        DN_TRY(check(table));
    choices->device = choice_for(table, DN_MEMORY_COMPUTE);
    choices->upload = choice_for(table, DN_MEMORY_UPLOAD);
    choices->readback = choice_for(table, DN_MEMORY_READBACK);
    choices->write = dn_route_upload(table, choices->device.type, UINT64_MAX);
    choices->read = dn_route_readback(table, choices->device.type, UINT64_MAX);
    return DUNNAGE_OK;
}
