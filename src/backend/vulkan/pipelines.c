#include "backend/vulkan/pipelines.h"

#include "base/hash.h"

#include <stdlib.h>

enum { SOFTWARE_DEVICE_CONSTANT = 63 }; /* Its number in shaders/common.glsl. */

typedef struct dn_vk_variant {
    uint64_t hash;
    const dn_vk_shader *shader; /* NULL in a free place. */
    VkPipeline pipeline;
    int constant_count;
    uint32_t constants[DN_VK_MAX_CONSTANTS];
} variant;

dunnage_status dn_vk_layout_create(const dn_vk_device *device, uint32_t set_count,
                                   const VkDescriptorSetLayout *sets, uint32_t push_bytes,
                                   VkPipelineLayout *layout)
{
    const VkPushConstantRange push = {VK_SHADER_STAGE_COMPUTE_BIT, 0, push_bytes};
    const VkPipelineLayoutCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                             .setLayoutCount = set_count,
                                             .pSetLayouts = sets,
                                             .pushConstantRangeCount = 1,
                                             .pPushConstantRanges = &push};
    return dn_vk_check(device->vk.vkCreatePipelineLayout(device->handle, &info, NULL, layout),
                       "create a pipeline layout");
}

static dunnage_status create_layouts(const dn_vk_device *device, dn_vk_pipelines *pipelines)
{
    const VkDescriptorSetLayoutBinding block = {.descriptorType =
                                                    VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC,
                                                .descriptorCount = 1,
                                                .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT};
    const VkDescriptorSetLayoutCreateInfo set = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = 1,
        .pBindings = &block};
    DN_TRY(dn_vk_check(
        device->vk.vkCreateDescriptorSetLayout(device->handle, &set, NULL, &pipelines->set_layout),
        "create a descriptor set layout"));
    return dn_vk_layout_create(device, 1, &pipelines->set_layout, DN_VK_PUSH_BYTES,
                               &pipelines->layout);
}

dunnage_status dn_vk_pipelines_create(dn_vk_device *device, bool on_disk)
{
    dn_vk_pipelines *pipelines = device->pipelines = calloc(1, sizeof *pipelines);
    if (!pipelines)
        return DN_FAIL_MEMORY();
    dn_mutex_init(&pipelines->mutex);
    if (on_disk)
        dn_vk_cache_open(device, pipelines);
    return create_layouts(device, pipelines);
}

void dn_vk_pipelines_destroy(dn_vk_device *device)
{
    dn_vk_pipelines *pipelines = device->pipelines;
    if (!pipelines)
        return;
    dn_vk_cache_close(device, pipelines);
    for (size_t i = 0; i < pipelines->capacity; i++) {
        if (pipelines->table[i].shader)
            device->vk.vkDestroyPipeline(device->handle, pipelines->table[i].pipeline, NULL);
    }
    device->vk.vkDestroyPipelineLayout(device->handle, pipelines->layout, NULL);
    device->vk.vkDestroyDescriptorSetLayout(device->handle, pipelines->set_layout, NULL);
    dn_mutex_destroy(&pipelines->mutex);
    free(pipelines->table);
    free(pipelines);
}

dunnage_status dn_vk_pipeline_create(dn_vk_device *device, const dn_vk_pipeline_source *source,
                                     VkPipeline *pipeline)
{
    const VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                           .codeSize = source->size,
                                           .pCode = source->code};
    VkShaderModule module;
    DN_TRY(dn_vk_check(device->vk.vkCreateShaderModule(device->handle, &code, NULL, &module),
                       "load the shader"));
    const VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .flags = source->flags,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module,
                  .pName = source->entry,
                  .pSpecializationInfo = source->constants},
        .layout = source->layout};
    const VkResult result = device->vk.vkCreateComputePipelines(
        device->handle, device->pipelines->cache, 1, &info, NULL, pipeline);
    device->pipelines->compiled = true;
    device->vk.vkDestroyShaderModule(device->handle, module, NULL);
    return dn_vk_check(result, "compile the shader");
}

static size_t constant_bytes(const dn_vk_launch *launch)
{
    return (size_t)launch->constant_count * sizeof *launch->constants;
}

/* The launch's variant, or the free place where it belongs. */
static variant *place_of(const dn_vk_pipelines *pipelines, uint64_t hash,
                         const dn_vk_launch *launch)
{
    for (uint64_t at = hash;; at++) {
        variant *place = &pipelines->table[at & (pipelines->capacity - 1)];
        if (!place->shader ||
            (launch && place->hash == hash && place->shader == launch->shader &&
             place->constant_count == launch->constant_count &&
             !memcmp(place->constants, launch->constants, constant_bytes(launch))))
            return place;
    }
}

static dunnage_status keep_half_free(dn_vk_pipelines *pipelines)
{
    if (2 * pipelines->count < pipelines->capacity)
        return DUNNAGE_OK;
    variant *old = pipelines->table;
    const size_t old_capacity = pipelines->capacity;
    const size_t capacity = old_capacity ? 2 * old_capacity : 64;
    variant *table = calloc(capacity, sizeof *table);
    if (!table)
        return DN_FAIL_MEMORY();
    pipelines->table = table;
    pipelines->capacity = capacity;
    for (size_t i = 0; i < old_capacity; i++) {
        if (old[i].shader)
            *place_of(pipelines, old[i].hash, NULL) = old[i];
    }
    free(old);
    return DUNNAGE_OK;
}

static dunnage_status compile(dn_vk_device *device, const dn_vk_launch *launch,
                              VkPipeline *pipeline)
{
    const uint32_t count = (uint32_t)launch->constant_count;
    uint32_t values[DN_VK_MAX_CONSTANTS + 1];
    VkSpecializationMapEntry entries[DN_VK_MAX_CONSTANTS + 1];
    memcpy(values, launch->constants, constant_bytes(launch));
    values[count] = device->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    for (uint32_t i = 0; i <= count; i++) {
        entries[i] = (VkSpecializationMapEntry){i < count ? i : SOFTWARE_DEVICE_CONSTANT,
                                                i * (uint32_t)sizeof i, sizeof i};
    }
    const VkSpecializationInfo constants = {count + 1, entries, (count + 1) * sizeof *values,
                                            values};
    const dn_vk_pipeline_source source = {.code = launch->shader->code,
                                          .size = launch->shader->size,
                                          .entry = "main",
                                          .constants = &constants,
                                          .layout = device->pipelines->layout,
                                          .flags = VK_PIPELINE_CREATE_DISPATCH_BASE_BIT};
    return dn_within(launch->shader->name, dn_vk_pipeline_create(device, &source, pipeline));
}

static dunnage_status find(dn_vk_device *device, uint64_t hash, const dn_vk_launch *launch,
                           VkPipeline *pipeline)
{
    dn_vk_pipelines *pipelines = device->pipelines;
    DN_TRY(keep_half_free(pipelines));
    variant *place = place_of(pipelines, hash, launch);
    if (!place->shader) {
        DN_TRY(compile(device, launch, &place->pipeline));
        place->hash = hash;
        place->shader = launch->shader;
        place->constant_count = launch->constant_count;
        memcpy(place->constants, launch->constants, constant_bytes(launch));
        pipelines->count++;
    }
    *pipeline = place->pipeline;
    return DUNNAGE_OK;
}

dunnage_status dn_vk_pipeline_find(dn_vk_device *device, const dn_vk_launch *launch,
                                   VkPipeline *pipeline)
{
    const uint64_t hash =
        dn_hash_bytes((uintptr_t)launch->shader, launch->constants, constant_bytes(launch));
    dn_mutex_lock(&device->pipelines->mutex);
    const dunnage_status status = find(device, hash, launch, pipeline);
    dn_mutex_unlock(&device->pipelines->mutex);
    return status;
}
