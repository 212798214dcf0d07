/* The Vulkan backend among an application's own objects. */
#ifndef DN_BACKEND_VULKAN_INTEROP_H
#define DN_BACKEND_VULKAN_INTEROP_H

#include "backend/vulkan/batch.h"

#include <dunnage/vulkan.h>

/* `handles` are checked for NULL. */
dunnage_status dn_vk_request_tensor_cores(const dunnage_vulkan_handles *handles, void *chain);

dunnage_status dn_vk_adopt(const dunnage_vulkan_handles *handles, const VkDeviceCreateInfo *created,
                           const dunnage_device_options *options, dn_backend **backend);

dunnage_status dn_vk_prepare_semaphore(dn_vk_semaphore_point point, bool signal, dn_code *code);

#endif
