/* What one compute unit of a GPU has and does, which the kernels' cost models go by. Vulkan reports
 * little of that, but enough to tell the architecture. */
#ifndef DN_BACKEND_VULKAN_UNIT_H
#define DN_BACKEND_VULKAN_UNIT_H

#include <stdint.h>

typedef enum dn_vk_architecture {
    DN_VK_OTHER_GPU,
    DN_VK_NVIDIA_32_WARPS, /* Turing. */
    DN_VK_NVIDIA_48_WARPS, /* GeForce and Jetson, since Ampere. */
    DN_VK_NVIDIA_64_WARPS, /* Those for data centres, and any from before tensor cores. */
    DN_VK_AMD,
    DN_VK_INTEL,
} dn_vk_architecture;

typedef struct dn_vk_unit {
    uint32_t registers;        /* In words. */
    uint32_t thread_registers; /* With more, a thread spills, or too few others fit beside it. */
    uint32_t shared_bytes;
    uint32_t products;        /* Multiply-adds of float32 in a clock cycle. */
    uint32_t matrix_products; /* Those of float16 on tensor cores, with float32 sums. */
} dn_vk_unit;

/* For each architecture. */
extern const dn_vk_unit dn_vk_units[];

/* `warps` is VK_NV_shader_sm_builtins' count for one unit, or 0. */
dn_vk_architecture dn_vk_architecture_of(uint32_t vendor, uint32_t warps);

#endif
