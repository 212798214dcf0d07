/* The driver's compiled code, kept in a file that processes share. Nothing here can fail: without a
 * cache, things are only slower. */
#ifndef DN_BACKEND_VULKAN_PIPELINE_CACHE_H
#define DN_BACKEND_VULKAN_PIPELINE_CACHE_H

#include "backend/vulkan/device.h"

/* Zero-initialised, it keeps nothing. */
typedef struct dn_vk_cache {
    VkPipelineCache handle;
    char *path;
    bool loaded; /* The file was there, and could be used. */

    atomic_uint_fast64_t unsaved_time; /* Spent on compiling since the last save. */
    atomic_bool saving;                /* Whoever sets it has the next two. */
    uint64_t save_time;                /* What one save is expected to take. */
    size_t saved_size;                 /* Of the driver's data, when the file last had all of it. */
} dn_vk_cache;

void dn_vk_cache_open(const dn_vk_device *device, dn_vk_cache *cache);

/* For after compiling, since a process may never close its device. Threads may call it at once. */
void dn_vk_cache_save_if_due(const dn_vk_device *device, dn_vk_cache *cache);

void dn_vk_cache_close(const dn_vk_device *device, dn_vk_cache *cache);

#endif
