/* Cooperative matrices, which are how Vulkan offers tensor cores. */
#ifndef DN_BACKEND_VULKAN_COOPERATIVE_H
#define DN_BACKEND_VULKAN_COOPERATIVE_H

#include <volk.h>

/* VK_KHR_cooperative_matrix and VK_KHR_shader_bfloat16 are newer than Debian 12's headers, so what
 * the library uses of them is declared here, under names that newer headers do not have. */
#define DN_VK_COOPERATIVE_EXTENSION "VK_KHR_cooperative_matrix"
#define DN_VK_BFLOAT16_EXTENSION "VK_KHR_shader_bfloat16"
#define DN_VK_COOPERATIVE_FEATURES ((VkStructureType)1000506000)
#define DN_VK_MATRIX_PROPERTIES ((VkStructureType)1000506001)
#define DN_VK_BFLOAT16_FEATURES ((VkStructureType)1000141000)

typedef struct dn_vk_cooperative_features {
    VkStructureType sType;
    void *pNext;
    VkBool32 cooperativeMatrix, cooperativeMatrixRobustBufferAccess;
} dn_vk_cooperative_features;

typedef struct dn_vk_bfloat16_features {
    VkStructureType sType;
    void *pNext;
    VkBool32 shaderBFloat16Type, shaderBFloat16DotProduct, shaderBFloat16CooperativeMatrix;
} dn_vk_bfloat16_features;

/* One shape of matrices that a device multiplies, with its types. */
typedef struct dn_vk_matrix_properties {
    VkStructureType sType;
    void *pNext;
    uint32_t MSize, NSize, KSize;
    uint32_t AType, BType, CType, ResultType;
    VkBool32 saturatingAccumulation;
    uint32_t scope;
} dn_vk_matrix_properties;

enum {
    DN_VK_COMPONENT_FLOAT16 = 0,
    DN_VK_COMPONENT_FLOAT32 = 1,
    DN_VK_COMPONENT_BFLOAT16 = 1000141000,
    DN_VK_SCOPE_SUBGROUP = 3,
};

typedef VkResult(VKAPI_PTR *dn_vk_list_matrices)(VkPhysicalDevice physical, uint32_t *count,
                                                 dn_vk_matrix_properties *properties);

#endif
