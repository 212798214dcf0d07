/* The Vulkan backend's row in the registry. */
#ifndef DN_BACKEND_VULKAN_TYPE_H
#define DN_BACKEND_VULKAN_TYPE_H

#include "backend/backend.h"

/* Its limits are a dn_vk_limits. */
extern const dn_backend_type dn_vk_type;

dunnage_status dn_vk_list(dn_device_list *list);
dunnage_status dn_vk_open(int index, const dunnage_device_options *options, dn_pool *pool,
                          dn_backend **backend);

#endif
