/* Users' kernels and images on Vulkan. */
#ifndef DN_BACKEND_VULKAN_USER_H
#define DN_BACKEND_VULKAN_USER_H

#include "backend/vulkan/device.h"

/* After its first command an image stays in the general layout, which serves every use. So commands
 * may be recorded, and reordered, without knowing what came before them. */
typedef struct dn_vk_image {
    dn_resource resource;
    const dn_vk_device *device;
    dn_image_format format;
    bool storable;
    VkImage handle;
    VkDeviceMemory memory;
    VkImageView view;
    VkSampler sampler;
} dn_vk_image;

typedef struct dn_vk_kernel {
    dn_resource resource;
    dn_vk_device *device;
    uint32_t set_count, push_bytes;
    uint32_t constant_addresses; /* Bit i: a launch's constants need an address at offset 8 × i. */
    VkDescriptorSetLayout set_layouts[DN_MAX_SETS];
    VkPipelineLayout layout;
    VkPipeline pipeline;
} dn_vk_kernel;

/* For a passing by binding. */
VkDescriptorType dn_vk_descriptor_type(dunnage_passing passing);

/* These are dn_backend_calls. */
dunnage_status dn_vk_kernel_create(dn_backend *backend, const dunnage_kernel_options *options,
                                   dn_resource **kernel);
dunnage_status dn_vk_prepare_launch(dn_resource *resource, const dn_launch *launch, dn_code *code);
dunnage_status dn_vk_image_create(dn_backend *backend, const dn_image_format *format,
                                  dn_resource **image);
dunnage_status dn_vk_prepare_image(dn_resource *image, dn_image_action action, dn_place texels,
                                   dn_code *code);

#endif
