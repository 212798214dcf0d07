/* The library's own pipelines: one for each shader and list of constants that has been launched.
 * Threads may use them at once, and wait only for the very pipeline that they need. */
#ifndef DN_BACKEND_VULKAN_VARIANTS_H
#define DN_BACKEND_VULKAN_VARIANTS_H

#include "backend/vulkan/device.h"

typedef struct dn_vk_variant {
    _Atomic(VkPipeline) pipeline; /* None until it is compiled. */
    dn_mutex compiling;
    uint64_t hash;
    const dn_vk_shader *shader;
    uint32_t constant_count;
    uint32_t constants[];
} dn_vk_variant;

typedef struct dn_vk_variants {
    dn_mutex mutex;
    dn_vk_variant **table; /* Open addressing; its capacity is a power of two. */
    size_t count, capacity;
} dn_vk_variants;

void dn_vk_variants_destroy(const dn_vk_device *device, dn_vk_variants *variants);

/* The launch's variant, which lives as long as the device. It may not be compiled yet. */
dunnage_status dn_vk_variant_find(dn_vk_device *device, const dn_vk_launch *launch,
                                  dn_vk_variant **variant);

/* Compiles the variants that still need it, side by side. The pool may be NULL. */
dunnage_status dn_vk_variants_compile(dn_vk_device *device, dn_pool *pool, size_t count,
                                      dn_vk_variant *const *variants);

#endif
