/* The public calls about a device's memory as a whole. */
#include "base/sized.h"
#include "runtime/staging.h"

#include <dunnage/memory.h>

dunnage_status dunnage_device_get_profile(const dunnage_device *device,
                                          dunnage_device_profile *profile)
{
    DN_REQUIRE(device, "device is NULL");
    return DN_SIZED_WRITE(profile, &device->backend->memory->table);
}
