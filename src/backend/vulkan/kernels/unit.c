#include "backend/vulkan/kernels/unit.h"

/* Those of 64 warps are what Vulkan gets of an H100. The rest are their makers' figures for
 * consumer cards. */
const dn_vk_unit dn_vk_units[] = {
    [DN_VK_OTHER_GPU] = {65536, 128, 64 << 10, 128, 512},
    [DN_VK_NVIDIA_32_WARPS] = {65536, 256, 64 << 10, 64, 256},
    [DN_VK_NVIDIA_48_WARPS] = {65536, 256, 96 << 10, 128, 256},
    [DN_VK_NVIDIA_64_WARPS] = {65536, 256, 96 << 10, 128, 1400},
    [DN_VK_AMD] = {65536, 128, 64 << 10, 64, 256},
    [DN_VK_INTEL] = {131072, 128, 128 << 10, 128, 1024},
};

dn_vk_architecture dn_vk_architecture_of(uint32_t vendor, uint32_t warps)
{
    enum { AMD = 0x1002, INTEL = 0x8086 };
    if (warps > 0)
        return warps >= 64   ? DN_VK_NVIDIA_64_WARPS
               : warps >= 48 ? DN_VK_NVIDIA_48_WARPS
                             : DN_VK_NVIDIA_32_WARPS;
    return vendor == AMD ? DN_VK_AMD : vendor == INTEL ? DN_VK_INTEL : DN_VK_OTHER_GPU;
}
