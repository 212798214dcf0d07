/* The Vulkan backend's memory: each block is one allocation under one buffer. */
#ifndef DN_BACKEND_VULKAN_MEMORY_H
#define DN_BACKEND_VULKAN_MEMORY_H

#include "backend/backend.h"

#include <volk.h>

typedef struct dn_vk_block {
    dn_block base;
    VkBuffer buffer; /* Over the whole block: for transfers, storage, uniforms and its address. */
    VkDeviceMemory memory;
    uint64_t allocation_size;
    uint32_t real_type;
} dn_vk_block;

static inline VkBuffer dn_vk_block_buffer(const dn_block *block)
{
    return ((const dn_vk_block *)block)->buffer;
}

/* For an open device. Sets `backend->memory`, whose table is the profile's if the options have one,
 * and `backend->info.largest_allocation`. */
dunnage_status dn_vk_memory_create(dn_backend *backend, const dunnage_device_options *options);

/* Once every block is freed. Harmless if creating failed. */
void dn_vk_memory_destroy(dn_backend *backend);

#endif
