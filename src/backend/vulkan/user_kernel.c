/* Making a pipeline of a user's SPIR-V, once it is known to fit its parameters and the device. */
#include "backend/vulkan/pipelines.h"
#include "backend/vulkan/spirv/interface.h"
#include "backend/vulkan/user.h"
#include "base/integer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(DN_SPIRV_MOST_ADDRESSES == DN_MAX_CONSTANT_BYTES / DN_SPIRV_ADDRESS_BYTES,
               "a set of addresses has a bit for each that a parameter can give");

static const char *const passing_names[] = {[DUNNAGE_AS_STORAGE_BUFFER] = "storage buffer",
                                            [DUNNAGE_AS_UNIFORM_BUFFER] = "uniform buffer",
                                            [DUNNAGE_AS_SAMPLED_IMAGE] = "sampled image",
                                            [DUNNAGE_AS_STORAGE_IMAGE] = "storage image"};

VkDescriptorType dn_vk_descriptor_type(dunnage_passing passing)
{
    static const VkDescriptorType types[] = {
        [DUNNAGE_AS_STORAGE_BUFFER] = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
        [DUNNAGE_AS_UNIFORM_BUFFER] = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
        [DUNNAGE_AS_SAMPLED_IMAGE] = VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER,
        [DUNNAGE_AS_STORAGE_IMAGE] = VK_DESCRIPTOR_TYPE_STORAGE_IMAGE};
    return types[passing];
}

static dunnage_status check_binding(const dunnage_kernel_options *options,
                                    const dn_spirv_binding *used)
{
    for (size_t i = 0; i < options->parameter_count; i++) {
        const dunnage_parameter *given = &options->parameters[i];
        if (!dn_passes_by_binding(given->passing) || given->set != used->set ||
            given->binding != used->binding)
            continue;
        DN_REQUIRE(given->passing == used->passing, "parameter %zu is a %s; the shader has a %s", i,
                   passing_names[given->passing], passing_names[used->passing]);
        DN_REQUIRE(given->mode != DUNNAGE_ACCESS_READ || !used->written,
                   "parameter %zu is declared as read, but the shader writes it", i);
        return DUNNAGE_OK;
    }
    return DN_FAIL(DUNNAGE_INVALID_ARGUMENT,
                   "no parameter gives the shader's %s at set %u, binding %u",
                   passing_names[used->passing], used->set, used->binding);
}

static dunnage_status check_features(const dn_vk_device *device, uint64_t capabilities)
{
    const dn_vk_features *enabled = &device->features;
    const struct {
        int capability;
        VkBool32 enabled;
        const char *name;
    } features[] = {
        {SpvCapabilityFloat16, enabled->v12.shaderFloat16, "shaderFloat16"},
        {SpvCapabilityFloat64, enabled->core.features.shaderFloat64, "shaderFloat64"},
        {SpvCapabilityInt8, enabled->v12.shaderInt8, "shaderInt8"},
        {SpvCapabilityInt16, enabled->core.features.shaderInt16, "shaderInt16"},
        {SpvCapabilityInt64, enabled->core.features.shaderInt64, "shaderInt64"},
    };
    for (size_t i = 0; i < DN_COUNT_OF(features); i++) {
        if (capabilities >> features[i].capability & 1 && !features[i].enabled)
            return DN_FAIL(DUNNAGE_UNSUPPORTED,
                           "the shader needs %s, which the device has not enabled",
                           features[i].name);
    }
    return DUNNAGE_OK;
}

static dunnage_status check_limits(const VkPhysicalDeviceLimits *limits,
                                   const dunnage_kernel_options *options, const uint32_t *size)
{
    const uint32_t *most = limits->maxComputeWorkGroupSize;
    if (size[0] > most[0] || size[1] > most[1] || size[2] > most[2] ||
        (uint64_t)size[0] * size[1] * size[2] > limits->maxComputeWorkGroupInvocations)
        return DN_FAIL(
            DUNNAGE_UNSUPPORTED,
            "a workgroup of %u × %u × %u is above the device's limit of %u × %u × %u, and "
            "%u in all",
            size[0], size[1], size[2], most[0], most[1], most[2],
            limits->maxComputeWorkGroupInvocations);

    uint32_t room[] = {[DUNNAGE_AS_STORAGE_BUFFER] = limits->maxPerStageDescriptorStorageBuffers,
                       [DUNNAGE_AS_UNIFORM_BUFFER] = limits->maxPerStageDescriptorUniformBuffers,
                       [DUNNAGE_AS_SAMPLED_IMAGE] =
                           DN_MIN(limits->maxPerStageDescriptorSamplers,
                                  limits->maxPerStageDescriptorSampledImages),
                       [DUNNAGE_AS_STORAGE_IMAGE] = limits->maxPerStageDescriptorStorageImages};
    for (size_t i = 0; i < options->parameter_count; i++) {
        const dunnage_passing passing = options->parameters[i].passing;
        if (dn_passes_by_binding(passing) && room[passing]-- == 0)
            return DN_FAIL(DUNNAGE_UNSUPPORTED,
                           "parameter %zu is one %s more than the device takes", i,
                           passing_names[passing]);
    }
    return DUNNAGE_OK;
}

/* A plain address that no parameter gives may still come with each launch's constants, so it is
 * noted for then. A view can only come from the library. */
static dunnage_status check_push_constants(dn_vk_kernel *kernel,
                                           const dunnage_kernel_options *options,
                                           dn_spirv_push_use use)
{
    for (size_t i = 0; i < options->parameter_count; i++) {
        const dunnage_parameter *parameter = &options->parameters[i];
        if (dn_passes_by_binding(parameter->passing))
            continue;
        if (parameter->offset >= kernel->push_bytes)
            return DN_FAIL(
                DUNNAGE_UNSUPPORTED,
                "parameter %zu is at offset %u; the device has %u bytes of push constants", i,
                parameter->offset, kernel->push_bytes);
        const uint32_t place = 1U << parameter->offset / DN_SPIRV_ADDRESS_BYTES;
        DN_REQUIRE(parameter->passing == DUNNAGE_AS_VIEW || !(use.views & place),
                   "parameter %zu is an address; the shader has a DunnageView at offset %u", i,
                   parameter->offset);
        use.followed &= ~place;
    }
    if (use.end > kernel->push_bytes)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "the shader reads %" PRIu64 " bytes of push constants; the device has %u",
                       use.end, kernel->push_bytes);
    DN_REQUIRE(!(use.followed & use.views),
               "no parameter gives the DunnageView at offset %d of the shader's push constants",
               __builtin_ctz(use.followed & use.views) * DN_SPIRV_ADDRESS_BYTES);
    kernel->constant_addresses = use.followed;
    return DUNNAGE_OK;
}

static dunnage_status check(dn_vk_kernel *kernel, const dunnage_kernel_options *options,
                            const uint32_t *words)
{
    dn_spirv_interface interface;
    DN_TRY(dn_spirv_read(words, options->spirv_size / sizeof *words, options, &interface));
    for (size_t i = 0; i < interface.binding_count; i++)
        DN_TRY(check_binding(options, &interface.bindings[i]));
    DN_TRY(check_push_constants(kernel, options, interface.push));
    DN_TRY(check_features(kernel->device, interface.capabilities));
    return check_limits(&kernel->device->properties.limits, options, interface.group_size);
}

static dunnage_status create_layouts(dn_vk_kernel *kernel, const dunnage_kernel_options *options)
{
    const dn_vk_device *device = kernel->device;
    VkDescriptorSetLayoutBinding bindings[DN_MAX_SETS][DN_MAX_PARAMETERS];
    uint32_t counts[DN_MAX_SETS] = {0};
    for (size_t i = 0; i < options->parameter_count; i++) {
        const dunnage_parameter *parameter = &options->parameters[i];
        if (!dn_passes_by_binding(parameter->passing))
            continue;
        kernel->set_count = DN_MAX(kernel->set_count, parameter->set + 1);
        bindings[parameter->set][counts[parameter->set]++] = (VkDescriptorSetLayoutBinding){
            parameter->binding, dn_vk_descriptor_type(parameter->passing), 1,
            VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    }
    for (uint32_t set = 0; set < kernel->set_count; set++) {
        const VkDescriptorSetLayoutCreateInfo info = {
            .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
            .bindingCount = counts[set],
            .pBindings = bindings[set]};
        DN_TRY(dn_vk_check(device->vk.vkCreateDescriptorSetLayout(device->handle, &info, NULL,
                                                                  &kernel->set_layouts[set]),
                           "create a descriptor set layout"));
    }
    return dn_vk_layout_create(device, kernel->set_count, kernel->set_layouts, kernel->push_bytes,
                               &kernel->layout);
}

static dunnage_status compile(dn_vk_kernel *kernel, const dunnage_kernel_options *options,
                              const uint32_t *words)
{
    const size_t count = options->specialization_count;
    VkSpecializationMapEntry *entries = calloc(count + 1, sizeof *entries);
    if (!entries)
        return DN_FAIL_MEMORY();
    for (size_t i = 0; i < count; i++) {
        const size_t offset =
            i * sizeof(dunnage_specialization) + offsetof(dunnage_specialization, value);
        entries[i] = (VkSpecializationMapEntry){options->specializations[i].id, (uint32_t)offset,
                                                sizeof(uint32_t)};
    }
    const VkSpecializationInfo constants = {
        (uint32_t)count, entries, count * sizeof(dunnage_specialization), options->specializations};
    const dn_vk_pipeline_source source = {.code = words,
                                          .size = options->spirv_size,
                                          .entry = options->entry,
                                          .constants = &constants,
                                          .layout = kernel->layout};
    const dunnage_status status = dn_vk_check(
        dn_vk_pipeline_create(kernel->device, &source, &kernel->pipeline), "compile the shader");
    dn_vk_cache_save_if_due(kernel->device, &kernel->device->pipelines->cache);
    free(entries);
    return status;
}

static void destroy_kernel(dn_resource *resource)
{
    dn_vk_kernel *kernel = (dn_vk_kernel *)resource;
    const dn_vk_device *device = kernel->device;
    device->vk.vkDestroyPipeline(device->handle, kernel->pipeline, NULL);
    device->vk.vkDestroyPipelineLayout(device->handle, kernel->layout, NULL);
    for (uint32_t set = 0; set < kernel->set_count; set++)
        device->vk.vkDestroyDescriptorSetLayout(device->handle, kernel->set_layouts[set], NULL);
    free(kernel);
}

dunnage_status dn_vk_kernel_create(dn_backend *backend, const dunnage_kernel_options *options,
                                   dn_resource **kernel)
{
    if (!options->spirv)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "spirv is NULL, and a Vulkan device needs it");
    DN_REQUIRE(options->spirv_size && options->spirv_size % sizeof(uint32_t) == 0,
               "spirv_size is %zu; expected whole words of 4 bytes", options->spirv_size);
    /* The caller's bytes need not be aligned. */
    uint32_t *words = malloc(options->spirv_size);
    dn_vk_kernel *made = words ? malloc(sizeof *made) : NULL;
    if (!made) {
        free(words);
        return DN_FAIL_MEMORY();
    }
    memcpy(words, options->spirv, options->spirv_size);
    *made = (dn_vk_kernel){
        .resource = {1, destroy_kernel},
        .device = dn_vk_device_of(backend),
        .push_bytes =
            DN_MIN(backend->memory->table.push_constant_bytes, DN_MAX_CONSTANT_BYTES) / 8 * 8};

    dunnage_status status = check(made, options, words);
    if (!status)
        status = create_layouts(made, options);
    if (!status)
        status = compile(made, options, words);
    free(words);
    if (status)
        destroy_kernel(&made->resource);
    else
        *kernel = &made->resource;
    return status;
}
