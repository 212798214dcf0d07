/* What a physical device offers, and whether that reaches the floor. */
#include "backend/vulkan/instance.h"

#include "base/integer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRED_FEATURES(X)                                                                       \
    X(v12, bufferDeviceAddress)                                                                    \
    X(v12, timelineSemaphore)                                                                      \
    X(v12, storageBuffer8BitAccess)                                                                \
    X(v11, storageBuffer16BitAccess)                                                               \
    X(v12, uniformBufferStandardLayout)                                                            \
    X(v12, hostQueryReset)

/* The library uses these where it has them. Once the memory model is enabled, atomics need its
 * device scope too. */
#define USED_FEATURES(X)                                                                           \
    X(core.features, shaderFloat64)                                                                \
    X(v12, shaderFloat16)                                                                          \
    X(v12, vulkanMemoryModel)                                                                      \
    X(v12, vulkanMemoryModelDeviceScope)                                                           \
    X(subgroups, subgroupSizeControl)                                                              \
    X(subgroups, computeFullSubgroups)                                                             \
    X(cooperative, cooperativeMatrix)                                                              \
    X(bfloat16, shaderBFloat16Type)                                                                \
    X(bfloat16, shaderBFloat16CooperativeMatrix)

/* These cost nothing, and users' kernels may want them. */
#define OTHER_FEATURES(X)                                                                          \
    X(core.features, shaderInt64)                                                                  \
    X(core.features, shaderInt16)                                                                  \
    X(core.features, shaderStorageImageExtendedFormats)                                            \
    X(core.features, shaderStorageImageReadWithoutFormat)                                          \
    X(core.features, shaderStorageImageWriteWithoutFormat)                                         \
    X(v11, uniformAndStorageBuffer16BitAccess)                                                     \
    X(v11, storagePushConstant16)                                                                  \
    X(v11, variablePointers)                                                                       \
    X(v11, variablePointersStorageBuffer)                                                          \
    X(v12, uniformAndStorageBuffer8BitAccess)                                                      \
    X(v12, storagePushConstant8)                                                                   \
    X(v12, shaderInt8)                                                                             \
    X(v12, shaderBufferInt64Atomics)                                                               \
    X(v12, shaderSharedInt64Atomics)                                                               \
    X(v12, shaderSubgroupExtendedTypes)                                                            \
    X(v12, scalarBlockLayout)

void dn_vk_features_link(dn_vk_features *features, const dn_vk_extensions *extensions)
{
    void *next = NULL;
#define LINK(group, type, wanted)                                                                  \
    features->group.sType = (type);                                                                \
    features->group.pNext = next;                                                                  \
    next = (wanted) ? &features->group : next
    LINK(bfloat16, DN_VK_BFLOAT16_FEATURES, extensions->shader_bfloat16);
    LINK(cooperative, DN_VK_COOPERATIVE_FEATURES, extensions->cooperative_matrix);
    LINK(subgroups, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES,
         extensions->subgroup_size_control);
    LINK(v12, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, true);
    LINK(v11, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, true);
#undef LINK
    features->core.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
    features->core.pNext = next;
}

void dn_vk_features_require(dn_vk_features *features)
{
#define REQUIRE(group, name) features->group.name = VK_TRUE;
    REQUIRED_FEATURES(REQUIRE)
#undef REQUIRE
}

const char *dn_vk_features_missing(const dn_vk_features *features)
{
#define CHECK(group, name)                                                                         \
    if (!features->group.name)                                                                     \
        return #name;
    REQUIRED_FEATURES(CHECK)
#undef CHECK
    return NULL;
}

static void survey_features(const dn_vk_instance *instance, VkPhysicalDevice physical,
                            dn_vk_survey *survey)
{
    dn_vk_features offered = {0};
    dn_vk_features_link(&offered, &survey->extensions);
    instance->vkGetPhysicalDeviceFeatures2(physical, &offered.core);
#define TAKE(group, name) survey->features.group.name = offered.group.name;
    REQUIRED_FEATURES(TAKE)
    USED_FEATURES(TAKE)
    OTHER_FEATURES(TAKE)
#undef TAKE
    const char *missing = dn_vk_features_missing(&offered);
    if (missing)
        snprintf(survey->info.unusable, sizeof survey->info.unusable, "it lacks %s", missing);
}

static const struct {
    const char *name;
    size_t flag;
} optional_extensions[DN_VK_MOST_EXTENSIONS] = {
    {VK_EXT_MEMORY_BUDGET_EXTENSION_NAME, offsetof(dn_vk_extensions, memory_budget)},
    {VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME, offsetof(dn_vk_extensions, external_memory_host)},
    {VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME, offsetof(dn_vk_extensions, external_memory_fd)},
    {VK_EXT_CALIBRATED_TIMESTAMPS_EXTENSION_NAME,
     offsetof(dn_vk_extensions, calibrated_timestamps)},
    /* Only Vulkan's beta header has a macro for its name. */
    {"VK_KHR_portability_subset", offsetof(dn_vk_extensions, portability_subset)},
    {VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME,
     offsetof(dn_vk_extensions, subgroup_size_control)},
    {DN_VK_COOPERATIVE_EXTENSION, offsetof(dn_vk_extensions, cooperative_matrix)},
    {DN_VK_BFLOAT16_EXTENSION, offsetof(dn_vk_extensions, shader_bfloat16)},
};

const char *dn_vk_extension_name(size_t index)
{
    return index < DN_VK_MOST_EXTENSIONS ? optional_extensions[index].name : NULL;
}

const char *dn_vk_extensions_note(dn_vk_extensions *extensions, const char *name)
{
    for (size_t i = 0; i < DN_VK_MOST_EXTENSIONS; i++) {
        bool *flag = (bool *)extensions + optional_extensions[i].flag;
        if (!*flag && !strcmp(name, optional_extensions[i].name)) {
            *flag = true;
            return optional_extensions[i].name;
        }
    }
    return NULL;
}

/* Extensions that are only asked for their properties, for which they need not be enabled. */
typedef struct property_extensions {
    bool nvidia, amd; /* These count the compute units. */
    bool maintenance4;
} property_extensions;

static dunnage_status survey_extensions(const dn_vk_instance *instance, VkPhysicalDevice physical,
                                        dn_vk_survey *survey, property_extensions *has)
{
    const char *action = "list a device's extensions";
    uint32_t count;
    DN_TRY(dn_vk_check(instance->vkEnumerateDeviceExtensionProperties(physical, NULL, &count, NULL),
                       action));
    VkExtensionProperties *offered = calloc(count + (size_t)1, sizeof *offered);
    if (!offered)
        return DN_FAIL_MEMORY();
    const dunnage_status status = dn_vk_check(
        instance->vkEnumerateDeviceExtensionProperties(physical, NULL, &count, offered), action);
    for (uint32_t i = 0; !status && i < count; i++) {
        const char *name = offered[i].extensionName;
        has->nvidia |= !strcmp(name, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME);
        has->amd |= !strcmp(name, VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME);
        has->maintenance4 |= !strcmp(name, VK_KHR_MAINTENANCE_4_EXTENSION_NAME);
        const char *used = dn_vk_extensions_note(&survey->extensions, name);
        if (used)
            survey->extension_names[survey->extension_count++] = used;
    }
    free(offered);
    return status;
}

static dunnage_device_kind kind_of(VkPhysicalDeviceType type)
{
    if (type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU)
        return DUNNAGE_DEVICE_DISCRETE_GPU;
    return type == VK_PHYSICAL_DEVICE_TYPE_CPU ? DUNNAGE_DEVICE_SOFTWARE
                                               : DUNNAGE_DEVICE_INTEGRATED_GPU;
}

static uint32_t likely_compute_units(dunnage_device_kind kind)
{
    if (kind == DUNNAGE_DEVICE_SOFTWARE)
        return (uint32_t)dn_usable_cores();
    return kind == DUNNAGE_DEVICE_DISCRETE_GPU ? 32 : 8;
}

static uint64_t largest_heap(const dn_vk_instance *instance, VkPhysicalDevice physical)
{
    VkPhysicalDeviceMemoryProperties memory;
    instance->vkGetPhysicalDeviceMemoryProperties(physical, &memory);
    uint64_t largest = 0;
    for (uint32_t i = 0; i < memory.memoryHeapCount; i++) {
        if (memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
            largest = DN_MAX(largest, memory.memoryHeaps[i].size);
    }
    return largest;
}

static uint32_t widths_keeping_specials(const VkPhysicalDeviceVulkan12Properties *offered)
{
    return (offered->shaderSignedZeroInfNanPreserveFloat16 ? 16U : 0) |
           (offered->shaderSignedZeroInfNanPreserveFloat32 ? 32U : 0) |
           (offered->shaderSignedZeroInfNanPreserveFloat64 ? 64U : 0);
}

/* Float16's denormals are everyday values. Float32's are not, and keeping them slows some GPUs, so
 * nothing is asked of a device that must treat all widths alike. */
static uint32_t widths_keeping_denormals(const VkPhysicalDeviceVulkan12Properties *offered)
{
    if (!offered->shaderDenormPreserveFloat16)
        return 0;
    switch (offered->denormBehaviorIndependence) {
    case VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL:
        return 16;
    case VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY:
        return offered->shaderDenormPreserveFloat64 ? 16 | 64 : 0;
    default:
        return 0;
    }
}

static void survey_properties(const dn_vk_instance *instance, VkPhysicalDevice physical,
                              property_extensions has, dn_vk_survey *survey)
{
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
    VkPhysicalDeviceShaderCorePropertiesAMD amd = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD};
    VkPhysicalDeviceVulkan12Properties v12 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
    VkPhysicalDeviceVulkan11Properties v11 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, .pNext = &v12};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &v11};
    if (has.nvidia || has.amd)
        v12.pNext = has.nvidia ? (void *)&nvidia : (void *)&amd;
    VkPhysicalDeviceMaintenance4Properties buffers = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES,
        .pNext = all.pNext,
        .maxBufferSize = UINT64_MAX};
    if (has.maintenance4)
        all.pNext = &buffers;
    instance->vkGetPhysicalDeviceProperties2(physical, &all);

    dunnage_device_info *info = &survey->info;
    snprintf(info->driver, sizeof info->driver, "%.100s %.150s", v12.driverName, v12.driverInfo);
    const uint64_t largest = DN_MIN(v11.maxMemoryAllocationSize, buffers.maxBufferSize);
    survey->largest_block = largest - largest % DN_STORAGE_ALIGNMENT;
    const uint64_t heap = largest_heap(instance, physical);
    info->largest_allocation = DN_MIN(survey->largest_block, heap);

    const VkPhysicalDeviceLimits *limits = &all.properties.limits;
    const uint32_t units = nvidia.shaderSMCount + amd.shaderEngineCount *
                                                      amd.shaderArraysPerEngineCount *
                                                      amd.computeUnitsPerShaderArray;
    survey->limits = (dn_vk_limits){
        .shared_bytes = limits->maxComputeSharedMemorySize,
        .group_threads =
            DN_MIN(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]),
        .compute_units = units ? units : likely_compute_units(info->kind),
        .software = info->kind == DUNNAGE_DEVICE_SOFTWARE,
        .packs_to_nearest = v12.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY,
        .float64 = survey->features.core.features.shaderFloat64,
        .keeps_specials = widths_keeping_specials(&v12),
        .keeps_denormals = widths_keeping_denormals(&v12),
        .architecture = dn_vk_architecture_of(all.properties.vendorID, nvidia.shaderWarpsPerSM),
    };
}

/* Beside graphics, NVIDIA's driver leaves compute work half of a compute unit's shared memory, and
 * so half as many workgroups. */
static bool is_for_compute_alone(const VkQueueFamilyProperties *family)
{
    return !(family->queueFlags & VK_QUEUE_GRAPHICS_BIT) && family->timestampValidBits;
}

static void survey_families(const dn_vk_instance *instance, VkPhysicalDevice physical,
                            dn_vk_survey *survey)
{
    survey->family_count = DN_COUNT_OF(survey->families);
    instance->vkGetPhysicalDeviceQueueFamilyProperties(physical, &survey->family_count,
                                                       survey->families);
    uint32_t compute = survey->family_count, transfer = survey->family_count;
    for (uint32_t i = survey->family_count; i-- > 0;) {
        const VkQueueFlags flags = survey->families[i].queueFlags;
        if (flags & VK_QUEUE_COMPUTE_BIT && (compute == survey->family_count ||
                                             is_for_compute_alone(&survey->families[i]) >=
                                                 is_for_compute_alone(&survey->families[compute])))
            compute = i;
        if ((flags & ~(VkQueueFlags)(VK_QUEUE_SPARSE_BINDING_BIT | VK_QUEUE_PROTECTED_BIT)) ==
            VK_QUEUE_TRANSFER_BIT)
            transfer = i;
    }
    if (compute == survey->family_count)
        snprintf(survey->info.unusable, sizeof survey->info.unusable, "it has no compute queue");
    survey->compute_family = compute;
    survey->transfer_family = transfer < survey->family_count ? transfer : compute;
}

dunnage_status dn_vk_survey_device(const dn_vk_instance *instance, VkPhysicalDevice physical,
                                   dn_vk_survey *survey)
{
    *survey = (dn_vk_survey){0};
    dunnage_device_info *info = &survey->info;
    instance->vkGetPhysicalDeviceProperties(physical, &survey->properties);
    snprintf(info->name, sizeof info->name, "%s", survey->properties.deviceName);
    info->kind = kind_of(survey->properties.deviceType);
    const uint32_t version = survey->properties.apiVersion;
    if (version < VK_API_VERSION_1_2) {
        snprintf(info->unusable, sizeof info->unusable, "it has Vulkan %u.%u; 1.2 is needed",
                 VK_API_VERSION_MAJOR(version), VK_API_VERSION_MINOR(version));
        return DUNNAGE_OK;
    }

    property_extensions has = {.maintenance4 = version >= VK_API_VERSION_1_3};
    DN_TRY(survey_extensions(instance, physical, survey, &has));
    survey_families(instance, physical, survey);
    survey_features(instance, physical, survey);
    survey_properties(instance, physical, has, survey);
    return dn_vk_survey_cooperation(instance, physical, survey);
}
