/* Finds the cooperative matrices of a device that the kernels can use. */
#include "backend/vulkan/instance.h"

#include "base/integer.h"

#include <stdlib.h>

/* Shared memory is addressed in eight elements, and no tile's stage is shorter than 32. */
static bool is_usable_side(uint32_t side)
{
    return side == 8 || side == 16;
}

/* The largest that multiplies this type into float32 sums, or zeros. */
static dn_vk_matrix_shape best_shape(size_t count, const dn_vk_matrix_properties *offered,
                                     uint32_t type)
{
    dn_vk_matrix_shape best = {0};
    for (const dn_vk_matrix_properties *p = offered; p < offered + count; p++) {
        if (p->AType == type && p->BType == type && p->CType == DN_VK_COMPONENT_FLOAT32 &&
            p->ResultType == DN_VK_COMPONENT_FLOAT32 && p->scope == DN_VK_SCOPE_SUBGROUP &&
            !p->saturatingAccumulation && is_usable_side(p->MSize) && is_usable_side(p->NSize) &&
            is_usable_side(p->KSize) &&
            p->MSize * p->NSize * p->KSize > best.rows * best.columns * best.depth)
            best = (dn_vk_matrix_shape){p->MSize, p->NSize, p->KSize};
    }
    return best;
}

static bool has_half_sums(size_t count, const dn_vk_matrix_properties *offered,
                          dn_vk_matrix_shape shape)
{
    for (const dn_vk_matrix_properties *p = offered; p < offered + count; p++) {
        if (p->CType == DN_VK_COMPONENT_FLOAT16 && p->scope == DN_VK_SCOPE_SUBGROUP &&
            p->MSize == shape.rows && p->NSize == shape.columns)
            return true;
    }
    return false;
}

/* Where there is a choice, the smallest: Intel's matrices exist for no other, and on AMD's larger
 * one each operand takes twice the registers. */
static void survey_subgroups(const dn_vk_instance *instance, VkPhysicalDevice physical,
                             dn_vk_survey *survey)
{
    VkPhysicalDeviceSubgroupSizeControlProperties sizes = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
    VkPhysicalDeviceSubgroupProperties usual = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES, .pNext = &sizes};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &usual};
    instance->vkGetPhysicalDeviceProperties2(physical, &all);

    dn_vk_cooperation *found = &survey->limits.cooperation;
    found->sets_subgroup_size = sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
    found->subgroup_size =
        found->sets_subgroup_size
            ? DN_MIN(DN_MAX(sizes.minSubgroupSize, DN_VK_LEAST_SUBGROUP), sizes.maxSubgroupSize)
            : usual.subgroupSize;
    found->votes = usual.supportedOperations & VK_SUBGROUP_FEATURE_VOTE_BIT;
    found->most_subgroups = found->sets_subgroup_size ? sizes.maxComputeWorkgroupSubgroups : ~0U;
}

dunnage_status dn_vk_survey_cooperation(const dn_vk_instance *instance, VkPhysicalDevice physical,
                                        dn_vk_survey *survey)
{
    const char *action = "list a device's cooperative matrices";
    const dn_vk_list_matrices list = (dn_vk_list_matrices)instance->find(
        instance->handle, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    if (!list || !survey->extensions.cooperative_matrix ||
        !survey->extensions.subgroup_size_control)
        return DUNNAGE_OK;
    survey_subgroups(instance, physical, survey);

    uint32_t count;
    DN_TRY(dn_vk_check(list(physical, &count, NULL), action));
    dn_vk_matrix_properties *offered = calloc(count + (size_t)1, sizeof *offered);
    if (!offered)
        return DN_FAIL_MEMORY();
    for (uint32_t i = 0; i < count; i++)
        offered[i].sType = DN_VK_MATRIX_PROPERTIES;
    const dunnage_status status = dn_vk_check(list(physical, &count, offered), action);
    dn_vk_cooperation *found = &survey->limits.cooperation;
    if (!status && found->subgroup_size >= DN_VK_LEAST_SUBGROUP) {
        found->float16 = best_shape(count, offered, DN_VK_COMPONENT_FLOAT16);
        found->bfloat16 = best_shape(count, offered, DN_VK_COMPONENT_BFLOAT16);
        found->half_sums = has_half_sums(count, offered, found->float16);
    }
    /* Vulkan does not count registers. Intel's GPUs, whose matrices have 8 rows, have half as many
     * as the others. */
    found->registers = found->float16.rows == 8 && !survey->limits.software ? 128 : 256;
    free(offered);
    dn_vk_keep_enabled_cooperation(survey);
    return status;
}

void dn_vk_keep_enabled_cooperation(dn_vk_survey *survey)
{
    const dn_vk_features *has = &survey->features;
    dn_vk_cooperation *found = &survey->limits.cooperation;
    const bool any = survey->extensions.cooperative_matrix && has->cooperative.cooperativeMatrix &&
                     has->v12.vulkanMemoryModel && has->subgroups.subgroupSizeControl &&
                     has->subgroups.computeFullSubgroups;
    if (!any || !has->v12.shaderFloat16)
        found->float16 = (dn_vk_matrix_shape){0};
    if (!any || !survey->extensions.shader_bfloat16 || !has->bfloat16.shaderBFloat16Type ||
        !has->bfloat16.shaderBFloat16CooperativeMatrix)
        found->bfloat16 = (dn_vk_matrix_shape){0};
    survey->info.tensor_cores = found->float16.rows != 0;
}
