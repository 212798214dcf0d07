/* Planning a graph asks only two things of a device: the size of its weights' panels, and its
 * largest allocation. So the CPU backend can give a GPU's answers where there is no Vulkan. */
#include "backend/kernel_tally.h"
#include "backend/profile.h"
#include "base/integer.h"
#include "runtime/device/device.h"

#include <stdio.h>

static dunnage_status open_stand_in(const void *given, const dunnage_device_options *options,
                                    dn_pool *pool, dn_backend **backend)
{
    (void)options;
    dunnage_device_profile profile;
    DN_TRY(dn_profile_read(given, &profile));
    DN_TRY(dn_cpu_open(pool, backend));

    dunnage_device_info *info = &(*backend)->info;
    *info = (dunnage_device_info){.id = "vulkan", .driver = "profile", .kind = profile.kind};
    snprintf(info->name, sizeof info->name, "%s", profile.name);
    for (uint32_t heap = 0; heap < profile.heap_count; heap++)
        info->largest_allocation = DN_MAX(info->largest_allocation, profile.heaps[heap].size);
    if (profile.largest_allocation)
        info->largest_allocation = profile.largest_allocation;
    (*backend)->weight_panel = dn_vk_typical_weight_panel();
    return DUNNAGE_OK;
}

dunnage_status dn_device_open_stand_in(const dunnage_device_profile *profile,
                                       dunnage_device **device)
{
    return dn_device_create(open_stand_in, profile,
                            DUNNAGE_OPTIONS(dunnage_device_options, .threads = 1), device);
}
