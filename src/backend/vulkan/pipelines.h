/* Compute pipelines, the library's and the user's, and the cache on disk behind all. */
#ifndef DN_BACKEND_VULKAN_PIPELINES_H
#define DN_BACKEND_VULKAN_PIPELINES_H

#include "backend/vulkan/pipeline_cache.h"
#include "backend/vulkan/variants.h"

typedef struct dn_vk_pipelines {
    /* Every shader of the library has DN_VK_PUSH_BYTES and one dynamic uniform block. */
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;

    dn_vk_variants variants;
    dn_vk_cache cache;
} dn_vk_pipelines;

dunnage_status dn_vk_pipelines_create(dn_vk_device *device, bool on_disk);

/* Saves the cache. Harmless if creating failed. */
void dn_vk_pipelines_destroy(dn_vk_device *device);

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
    bool cooperative; /* It gets whole subgroups, of the size that the device's matrices have. */
} dn_vk_pipeline_source;

/* Threads may call this at once. The caller destroys the pipeline. */
VkResult dn_vk_pipeline_create(dn_vk_device *device, const dn_vk_pipeline_source *source,
                               VkPipeline *pipeline);

#endif
