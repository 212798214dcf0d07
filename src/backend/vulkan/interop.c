#include "backend/vulkan/interop.h"

#include "backend/vulkan/instance.h"

#include <stdio.h>
#include <stdlib.h>

/* Features may be given in the structs of Vulkan's versions, or in those of the extensions that
 * these took in. */
static void read_features(const VkBaseInStructure *link, dn_vk_features *features)
{
#define TAKE(type, group, name) features->group.name = ((const type *)link)->name
    switch ((uint32_t)link->sType) {
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2:
        features->core = *(const VkPhysicalDeviceFeatures2 *)link;
        break;
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES:
        features->v11 = *(const VkPhysicalDeviceVulkan11Features *)link;
        break;
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES:
        features->v12 = *(const VkPhysicalDeviceVulkan12Features *)link;
        break;
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES:
        TAKE(VkPhysicalDevice16BitStorageFeatures, v11, storageBuffer16BitAccess);
        break;
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES:
        TAKE(VkPhysicalDevice8BitStorageFeatures, v12, storageBuffer8BitAccess);
        break;
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES:
        TAKE(VkPhysicalDeviceBufferDeviceAddressFeatures, v12, bufferDeviceAddress);
        break;
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES:
        TAKE(VkPhysicalDeviceTimelineSemaphoreFeatures, v12, timelineSemaphore);
        break;
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_UNIFORM_BUFFER_STANDARD_LAYOUT_FEATURES:
        TAKE(VkPhysicalDeviceUniformBufferStandardLayoutFeatures, v12, uniformBufferStandardLayout);
        break;
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_HOST_QUERY_RESET_FEATURES:
        TAKE(VkPhysicalDeviceHostQueryResetFeatures, v12, hostQueryReset);
        break;
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES:
        TAKE(VkPhysicalDeviceShaderFloat16Int8Features, v12, shaderFloat16);
        TAKE(VkPhysicalDeviceShaderFloat16Int8Features, v12, shaderInt8);
        break;
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES:
        TAKE(VkPhysicalDeviceVulkanMemoryModelFeatures, v12, vulkanMemoryModel);
        break;
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES:
        TAKE(VkPhysicalDeviceVulkan13Features, subgroups, subgroupSizeControl);
        TAKE(VkPhysicalDeviceVulkan13Features, subgroups, computeFullSubgroups);
        break;
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES:
        features->subgroups = *(const VkPhysicalDeviceSubgroupSizeControlFeatures *)link;
        break;
    case DN_VK_COOPERATIVE_FEATURES:
        features->cooperative = *(const dn_vk_cooperative_features *)link;
        break;
    case DN_VK_BFLOAT16_FEATURES:
        features->bfloat16 = *(const dn_vk_bfloat16_features *)link;
        break;
    default:
        break;
    }
#undef TAKE
}

/* Narrows what the device offers to what the application enabled. */
static dunnage_status keep_enabled(const VkDeviceCreateInfo *created, dn_vk_survey *survey)
{
    survey->features = (dn_vk_features){0};
    if (created->pEnabledFeatures)
        survey->features.core.features = *created->pEnabledFeatures;
    for (const VkBaseInStructure *link = created->pNext; link; link = link->pNext)
        read_features(link, &survey->features);
    const char *missing = dn_vk_features_missing(&survey->features);
    DN_REQUIRE(!missing, "the device was created without %s; see dunnage_vulkan_require_features",
               missing);
    survey->limits.float64 = survey->features.core.features.shaderFloat64;

    survey->extensions = (dn_vk_extensions){0};
    for (uint32_t i = 0; i < created->enabledExtensionCount; i++)
        dn_vk_extensions_note(&survey->extensions, created->ppEnabledExtensionNames[i]);
    dn_vk_keep_enabled_cooperation(survey);
    return DUNNAGE_OK;
}

static void request_features(const dn_vk_features *offered, VkBaseOutStructure *link)
{
#define GIVE(type, group, name) ((type *)link)->name |= offered->group.name
    switch ((uint32_t)link->sType) {
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES:
        GIVE(VkPhysicalDeviceVulkan12Features, v12, shaderFloat16);
        GIVE(VkPhysicalDeviceVulkan12Features, v12, vulkanMemoryModel);
        GIVE(VkPhysicalDeviceVulkan12Features, v12, vulkanMemoryModelDeviceScope);
        break;
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES:
        GIVE(VkPhysicalDeviceVulkan13Features, subgroups, subgroupSizeControl);
        GIVE(VkPhysicalDeviceVulkan13Features, subgroups, computeFullSubgroups);
        break;
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES:
        GIVE(VkPhysicalDeviceSubgroupSizeControlFeatures, subgroups, subgroupSizeControl);
        GIVE(VkPhysicalDeviceSubgroupSizeControlFeatures, subgroups, computeFullSubgroups);
        break;
    case DN_VK_COOPERATIVE_FEATURES:
        GIVE(dn_vk_cooperative_features, cooperative, cooperativeMatrix);
        break;
    case DN_VK_BFLOAT16_FEATURES:
        GIVE(dn_vk_bfloat16_features, bfloat16, shaderBFloat16Type);
        GIVE(dn_vk_bfloat16_features, bfloat16, shaderBFloat16CooperativeMatrix);
        break;
    default:
        break;
    }
#undef GIVE
}

dunnage_status dn_vk_request_tensor_cores(const dunnage_vulkan_handles *handles, void *chain)
{
    dn_vk_instance instance;
    dn_vk_survey survey;
    DN_TRY(dn_vk_instance_load(handles->instance, handles->get_instance_proc_addr, &instance));
    DN_TRY(dn_vk_survey_device(&instance, handles->physical_device, &survey));
    for (VkBaseOutStructure *link = chain; link && survey.info.tensor_cores; link = link->pNext)
        request_features(&survey.features, link);
    return DUNNAGE_OK;
}

static dunnage_status take_over(dn_vk_device *device, const dunnage_vulkan_handles *handles,
                                const VkDeviceCreateInfo *created, dn_vk_survey *survey)
{
    DN_TRY(
        dn_vk_instance_load(handles->instance, handles->get_instance_proc_addr, &device->instance));
    DN_TRY(dn_vk_survey_device(&device->instance, handles->physical_device, survey));
    if (survey->info.unusable[0])
        return DN_FAIL(DUNNAGE_NO_DEVICE, "%s cannot be used: %s", survey->info.name,
                       survey->info.unusable);
    snprintf(survey->info.id, sizeof survey->info.id, "vulkan:adopted");
    DN_TRY(keep_enabled(created, survey));
    const uint32_t family = handles->queue_family;
    DN_REQUIRE(family < survey->family_count &&
                   survey->families[family].queueFlags & VK_QUEUE_COMPUTE_BIT,
               "queue_family is %u; expected a family that can compute", family);

    device->physical = handles->physical_device;
    device->handle = handles->device;
    dn_vk_load_device_table(device);
    if (!device->vk.vkWaitSemaphores) {
        device->handle = VK_NULL_HANDLE;
        return DN_FAIL(DUNNAGE_INVALID_ARGUMENT, "the instance did not ask for Vulkan 1.2");
    }
    device->family_count = 1;
    device->families[0] = device->families[1] = family;
    for (int lane = 0; lane < DN_LANE_COUNT; lane++)
        device->lanes[lane] =
            (dn_vk_lane){.queue = handles->queue,
                         .family = family,
                         .timestamp_bits = survey->families[family].timestampValidBits};
    return DUNNAGE_OK;
}

dunnage_status dn_vk_adopt(const dunnage_vulkan_handles *handles, const VkDeviceCreateInfo *created,
                           const dunnage_device_options *options, dn_backend **backend)
{
    dn_vk_device *device = calloc(1, sizeof *device);
    if (!device)
        return DN_FAIL_MEMORY();
    device->adopted = true;
    device->lock_queue = handles->lock_queue;
    device->unlock_queue = handles->unlock_queue;
    device->lock_context = handles->lock_context;
    dn_vk_survey survey;
    const dunnage_status status = take_over(device, handles, created, &survey);
    if (status) {
        dn_vk_close(&device->base);
        return status;
    }
    return dn_vk_start(device, &survey, options, backend);
}

typedef struct semaphore_op {
    dn_vk_op base;
    dn_vk_semaphore_point point;
    bool signal;
} semaphore_op;

/* A wait comes before all else in its part, and a signal after. Either may hand exported memory
 * over. */
static dunnage_status record_semaphore(dn_vk_batch *batch, const dn_vk_op *base)
{
    const semaphore_op *op = (const semaphore_op *)base;
    if (op->signal) {
        DN_TRY(dn_vk_batch_publish(batch));
        batch->parts.items[batch->parts.count - 1].signal = op->point;
    }
    DN_TRY(dn_vk_batch_release_all(batch));
    dn_vk_part *part;
    DN_TRY(dn_vk_batch_cut(batch, &part));
    if (!op->signal)
        part->wait = op->point;
    return DUNNAGE_OK;
}

dunnage_status dn_vk_prepare_semaphore(dn_vk_semaphore_point point, bool signal, dn_code *code)
{
    semaphore_op *op = dn_code_append(code, sizeof *op);
    if (!op)
        return DUNNAGE_OUT_OF_MEMORY;
    *op = (semaphore_op){{record_semaphore, 0}, point, signal};
    return DUNNAGE_OK;
}
