/* Division by a multiplication and a shift, since GPUs have no integer divider. */
#ifndef DN_BACKEND_VULKAN_DIVISOR_H
#define DN_BACKEND_VULKAN_DIVISOR_H

#include <stdint.h>

/* A shader's uvec2, for divide() in common.glsl. */
typedef struct dn_vk_divisor {
    _Alignas(8) uint32_t multiplier;
    uint32_t shift;
} dn_vk_divisor;

/* Granlund and Montgomery's round-up method, for a divisor from 1 to 2^31. */
static inline dn_vk_divisor dn_vk_divisor_of(int64_t divisor)
{
    const uint64_t d = divisor > 1 ? (uint64_t)divisor : 1;
    const uint32_t shift = d > 1 ? 64 - (uint32_t)__builtin_clzll(d - 1) : 0;
    return (dn_vk_divisor){(uint32_t)(((((uint64_t)1 << shift) - d) << 32) / d + 1), shift};
}

#endif
