/* One allocation under one buffer, in a real memory type. */
#ifndef DN_BACKEND_VULKAN_BLOCK_H
#define DN_BACKEND_VULKAN_BLOCK_H

#include "backend/vulkan/device.h"
#include "backend/vulkan/memory.h"

typedef struct dn_vk_block_request {
    uint64_t size;
    int type;
    bool map;
    bool exportable;
    void *import; /* Host memory to take in place of new memory, aligned as `size` is. */
} dn_vk_block_request;

/* The types that buffers may use. */
dunnage_status dn_vk_buffer_types(const dn_vk_device *device, uint32_t *types);

/* Fills in all of a zeroed block but its type. After a failure it must still be closed. */
dunnage_status dn_vk_block_open(const dn_vk_device *device, const dn_vk_block_request *request,
                                dn_vk_block *block);
void dn_vk_block_close(const dn_vk_device *device, dn_vk_block *block);

/* Widens the request's `import` and `size` to what the driver takes, and tells the types that the
 * memory may have. */
dunnage_status dn_vk_block_prepare_import(const dn_vk_device *device, dn_vk_block_request *request,
                                          uint32_t *types);

dunnage_status dn_vk_block_export(const dn_vk_device *device, const dn_vk_block *block,
                                  dunnage_export *handle);

#endif
