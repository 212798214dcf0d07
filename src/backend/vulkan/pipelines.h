/* Compute pipelines: the library's own, made on first use, and the cache on disk behind all. */
#ifndef DN_BACKEND_VULKAN_PIPELINES_H
#define DN_BACKEND_VULKAN_PIPELINES_H

#include "backend/vulkan/device.h"

typedef struct dn_vk_pipelines {
    /* Every shader of the library has DN_VK_PUSH_BYTES and one dynamic uniform block. */
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;

    dn_mutex mutex;
    struct dn_vk_variant *table; /* Open addressing; its capacity is a power of two. */
    size_t count, capacity;

    VkPipelineCache cache;
    char *cache_path;     /* NULL if nothing is kept on disk. */
    uint64_t cache_hash;  /* Of what the file held. */
    atomic_bool compiled; /* Something, since the device opened. */
} dn_vk_pipelines;

dunnage_status dn_vk_pipelines_create(dn_vk_device *device, bool on_disk);

/* Saves the cache. Harmless if creating failed. */
void dn_vk_pipelines_destroy(dn_vk_device *device);

/* The pipeline for a launch's shader and constants, which lives as long as the device. Threads may
 * call this, and the next, at once. */
dunnage_status dn_vk_pipeline_find(dn_vk_device *device, const dn_vk_launch *launch,
                                   VkPipeline *pipeline);

dunnage_status dn_vk_layout_create(const dn_vk_device *device, uint32_t set_count,
                                   const VkDescriptorSetLayout *sets, uint32_t push_bytes,
                                   VkPipelineLayout *layout);

typedef struct dn_vk_pipeline_source {
    const uint32_t *code;
    size_t size;
    const char *entry;
    const VkSpecializationInfo *constants;
    VkPipelineLayout layout;
    VkPipelineCreateFlags flags;
} dn_vk_pipeline_source;

/* The caller destroys it. */
dunnage_status dn_vk_pipeline_create(dn_vk_device *device, const dn_vk_pipeline_source *source,
                                     VkPipeline *pipeline);

/* pipeline_cache.c. Neither can fail: without a cache, things are only slower. */
void dn_vk_cache_open(dn_vk_device *device, dn_vk_pipelines *pipelines);
void dn_vk_cache_close(dn_vk_device *device, dn_vk_pipelines *pipelines);

#endif
