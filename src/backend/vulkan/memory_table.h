/* A Vulkan device's memory table, and the one that it shows under a profile. */
#ifndef DN_BACKEND_VULKAN_MEMORY_TABLE_H
#define DN_BACKEND_VULKAN_MEMORY_TABLE_H

#include "backend/vulkan/device.h"

/* All but `buffer_types`. */
void dn_vk_table_read(const dn_vk_device *device, dunnage_device_profile *table);

/* The profile's table, with the stricter of each limit. */
dunnage_status dn_vk_table_under(const dunnage_device_profile *real,
                                 const dunnage_device_profile *profile,
                                 dunnage_device_profile *table);

/* What the driver lets this device hold in a real heap, of which it holds `held` bytes now. */
uint64_t dn_vk_heap_budget(const dn_vk_device *device, uint32_t heap, uint64_t held);

#endif
