/* Finding Vulkan, and what its physical devices can do. */
#ifndef DN_BACKEND_VULKAN_INSTANCE_H
#define DN_BACKEND_VULKAN_INSTANCE_H

#include "backend/vulkan/device.h"

/* DUNNAGE_NO_DEVICE, with the reason, where there is no Vulkan. */
dunnage_status dn_vk_instance_create(dn_vk_instance *instance);

/* Fills the table for an instance that exists. With `find` NULL it asks the system's loader. */
dunnage_status dn_vk_instance_load(VkInstance handle, PFN_vkGetInstanceProcAddr find,
                                   dn_vk_instance *instance);

void dn_vk_load_device_table(dn_vk_device *device);

/* It leaves out the features of extensions that are not among these. */
void dn_vk_features_link(dn_vk_features *features, const dn_vk_extensions *extensions);

/* Sets the features that the library cannot do without, and leaves the others. */
void dn_vk_features_require(dn_vk_features *features);

/* The name of a required feature that is not set, or NULL. */
const char *dn_vk_features_missing(const dn_vk_features *features);

enum { DN_VK_MOST_EXTENSIONS = 8 };

/* What a physical device offers. */
typedef struct dn_vk_survey {
    dunnage_device_info info; /* Without its id. If it is unusable, the rest may be unset. */
    VkPhysicalDeviceProperties properties;
    uint64_t largest_block;
    dn_vk_limits limits;
    dn_vk_features features; /* Those worth enabling; not linked. */
    dn_vk_extensions extensions;
    uint32_t extension_count;
    const char *extension_names[DN_VK_MOST_EXTENSIONS];
    uint32_t family_count;
    VkQueueFamilyProperties families[16];
    uint32_t compute_family;
    uint32_t transfer_family; /* The compute family if no other is dedicated to transfers. */
} dn_vk_survey;

dunnage_status dn_vk_survey_device(const dn_vk_instance *instance, VkPhysicalDevice physical,
                                   dn_vk_survey *survey);

/* The part of the survey that finds tensor cores, once the extensions and features are known. */
dunnage_status dn_vk_survey_cooperation(const dn_vk_instance *instance, VkPhysicalDevice physical,
                                        dn_vk_survey *survey);

/* Forgets the matrices that the survey's extensions and features do not allow. */
void dn_vk_keep_enabled_cooperation(dn_vk_survey *survey);

/* Those that the library can use; NULL past the last. */
const char *dn_vk_extension_name(size_t index);

/* Notes an extension, if it is one that the library can use, and then returns its lasting name. */
const char *dn_vk_extensions_note(dn_vk_extensions *extensions, const char *name);

/* For a device whose handles, tables, families and lanes' queues are set, and which has what the
 * survey says enabled: makes the rest, and takes the device over even if that fails. */
dunnage_status dn_vk_start(dn_vk_device *device, const dn_vk_survey *survey,
                           const dunnage_device_options *options, dn_backend **backend);

#endif
