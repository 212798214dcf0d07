#include "backend/vulkan/pipelines.h"

#include <dunnage/tools.h>

#include <stdlib.h>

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
    dn_mutex_init(&pipelines->variants.mutex);
    if (on_disk)
        dn_vk_cache_open(device, &pipelines->cache);
    return create_layouts(device, pipelines);
}

void dn_vk_pipelines_destroy(dn_vk_device *device)
{
    dn_vk_pipelines *pipelines = device->pipelines;
    if (!pipelines)
        return;
    dn_vk_cache_close(device, &pipelines->cache);
    dn_vk_variants_destroy(device, &pipelines->variants);
    device->vk.vkDestroyPipelineLayout(device->handle, pipelines->layout, NULL);
    device->vk.vkDestroyDescriptorSetLayout(device->handle, pipelines->set_layout, NULL);
    free(pipelines);
}

VkResult dn_vk_pipeline_create(dn_vk_device *device, const dn_vk_pipeline_source *source,
                               VkPipeline *pipeline)
{
    dn_vk_cache *cache = &device->pipelines->cache;
    const uint64_t start = dn_clock_now();
    const VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                           .codeSize = source->size,
                                           .pCode = source->code};
    VkShaderModule module;
    VkResult result = device->vk.vkCreateShaderModule(device->handle, &code, NULL, &module);
    if (result)
        return result;
    const dn_vk_cooperation *cooperation = &device->limits.cooperation;
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = cooperation->subgroup_size};
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .flags = source->flags,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module,
                  .pName = source->entry,
                  .pSpecializationInfo = source->constants},
        .layout = source->layout};
    if (source->cooperative) {
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
        info.stage.pNext = cooperation->sets_subgroup_size ? &subgroups : NULL;
    }
    result = device->vk.vkCreateComputePipelines(device->handle, cache->handle, 1, &info, NULL,
                                                 pipeline);
    device->vk.vkDestroyShaderModule(device->handle, module, NULL);
    cache->unsaved_time += dn_clock_now() - start;
    return result;
}
