/* The profiles of real GPUs. The numbered reports were sent to vulkan.gpuinfo.org by its users, and
 * are under CC BY 4.0 (https://creativecommons.org/licenses/by/4.0/). These rows keep only their
 * memory tables and a few limits, with the heaps rounded down to MiB. */
#include "base/integer.h"
#include "base/sized.h"

#include <dunnage/gpus.h>

#include <stdio.h>
#include <string.h>

enum { MOST_HEAPS = 3, MOST_TYPES = 16 };

#define DISCRETE DUNNAGE_DEVICE_DISCRETE_GPU
#define INTEGRATED DUNNAGE_DEVICE_INTEGRATED_GPU

typedef struct known_gpu {
    const char *name, *device_name;
    dunnage_device_kind kind;
    bool dedicated_transfer_queue;
    dunnage_memory_heap heaps[MOST_HEAPS];
    uint32_t type_count;
    dunnage_memory_type types[MOST_TYPES];
    struct {
        uint64_t largest_allocation, allocation_count, non_coherent_atom;
        uint64_t storage_buffer_range, storage_buffer_alignment;
        uint32_t push_constant_bytes, workgroup_count[3];
    } limits;
} known_gpu;

/* clang-format off */
static const known_gpu gpus[] = {
    /* For those who know only that their GPU is a card. No budget is above its heap. */
    {"discrete", "a typical discrete GPU", DISCRETE, true,
     {{1024 * DN_GIB, 1}, {1024 * DN_GIB, 0}},
     3, {{1, 0}, {6, 1}, {14, 1}},
     {.largest_allocation = 4 * DN_GIB}},
    /* Report 38751 */
    {"gtx1060", "NVIDIA GeForce GTX 1060 3GB", DISCRETE, true,
     {{2965 * DN_MIB, 1}, {4051 * DN_MIB, 0}, {214 * DN_MIB, 1}},
     11, {{0, 1}, {0, 1}, {0, 1}, {0, 1}, {0, 1}, {0, 1}, {0, 1}, {1, 0}, {6, 1}, {14, 1}, {7, 2}},
     {4094 * DN_MIB, UINT32_MAX, 64, UINT32_MAX, 16, 256, {INT32_MAX, 65535, 65535}}},
    /* Report 38846 */
    {"rtx2060super", "NVIDIA GeForce RTX 2060 SUPER", DISCRETE, true,
     {{8 * DN_GIB, 1}, {10397 * DN_MIB, 0}, {246 * DN_MIB, 1}},
     6, {{0, 1}, {1, 0}, {1, 0}, {6, 1}, {14, 1}, {7, 2}},
     {4094 * DN_MIB, UINT32_MAX, 64, UINT32_MAX, 16, 256, {INT32_MAX, 65535, 65535}}},
    /* Report 38870 */
    {"rtx4090", "NVIDIA GeForce RTX 4090", DISCRETE, true,
     {{24142 * DN_MIB, 1}, {48924 * DN_MIB, 0}},
     5, {{0, 1}, {1, 0}, {6, 1}, {14, 1}, {7, 0}},
     {4094 * DN_MIB, UINT32_MAX, 64, UINT32_MAX, 16, 256, {INT32_MAX, 65535, 65535}}},
    /* Read with vulkaninfo, driver 580.178.04 */
    {"h100", "NVIDIA H100 80GB HBM3", DISCRETE, true,
     {{81559 * DN_MIB, 1}, {96651 * DN_MIB, 0}},
     5, {{0, 1}, {1, 0}, {6, 1}, {14, 1}, {7, 0}},
     {4094 * DN_MIB, UINT32_MAX, 64, UINT32_MAX, 16, 256, {INT32_MAX, 65535, 65535}}},
    /* Report 35535 */
    {"rx6800-mac", "AMD Radeon RX 6800", DISCRETE, false,
     {{16368 * DN_MIB, 1}, {32 * DN_GIB, 0}},
     3, {{1, 0}, {14, 1}, {11, 0}},
     {3584 * DN_MIB, 1 << 30, 256, 3584 * DN_MIB, 16, 4096, {1 << 30, 1 << 30, 1 << 30}}},
    /* Report 38848 */
    {"rx6800xt", "AMD Radeon RX 6800 XT", DISCRETE, true,
     {{16112 * DN_MIB, 3}, {32710 * DN_MIB, 0}, {256 * DN_MIB, 3}},
     16, {{1, 0}, {6, 1}, {7, 2}, {14, 1}, {193, 0}, {198, 1}, {199, 2}, {206, 1}, {1, 0}, {6, 1},
      {7, 2}, {14, 1}, {193, 0}, {198, 1}, {199, 2}, {206, 1}},
     {2 * DN_GIB, UINT32_MAX, 128, UINT32_MAX, 4, 256, {UINT32_MAX, 65535, 65535}}},
    /* Report 38835 */
    {"rx7800xt", "AMD Radeon RX 7800 XT (RADV NAVI32)", DISCRETE, false,
     {{46205 * DN_MIB, 0}, {16368 * DN_MIB, 1}},
     11, {{1, 1}, {1, 1}, {6, 0}, {7, 1}, {7, 1}, {14, 0}, {14, 0}, {193, 1}, {198, 0}, {199, 1},
      {206, 0}},
     {4294967292, UINT32_MAX, 64, UINT32_MAX, 4, 256, {UINT32_MAX, 65535, 65535}}},
    /* Report 38813 */
    {"rx7900xtx", "AMD Radeon RX 7900 XTX (RADV NAVI31)", DISCRETE, false,
     {{24320 * DN_MIB, 1}, {16002 * DN_MIB, 0}, {256 * DN_MIB, 1}},
     11, {{1, 0}, {1, 0}, {6, 1}, {7, 2}, {7, 2}, {14, 1}, {14, 1}, {193, 0}, {198, 1}, {199, 2},
      {206, 1}},
     {4294967292, UINT32_MAX, 64, UINT32_MAX, 4, 256, {UINT32_MAX, 65535, 65535}}},
    /* Report 38855 */
    {"renoir", "AMD Radeon Graphics (RADV RENOIR)", INTEGRATED, false,
     {{2807 * DN_MIB, 0}, {5614 * DN_MIB, 1}},
     11, {{1, 1}, {1, 1}, {6, 0}, {7, 1}, {7, 1}, {14, 0}, {14, 0}, {193, 1}, {198, 0}, {199, 1},
      {206, 0}},
     {4294967292, UINT32_MAX, 64, UINT32_MAX, 4, 256, {UINT32_MAX, 65535, 65535}}},
    /* Report 37471 */
    {"radeon780m", "AMD Radeon(TM) 780M", INTEGRATED, true,
     {{1792 * DN_MIB, 3}, {31646 * DN_MIB, 0}, {256 * DN_MIB, 3}},
     16, {{1, 0}, {6, 1}, {7, 2}, {14, 1}, {193, 0}, {198, 1}, {199, 2}, {206, 1}, {1, 0}, {6, 1},
      {7, 2}, {14, 1}, {193, 0}, {198, 1}, {199, 2}, {206, 1}},
     {2 * DN_GIB, UINT32_MAX, 128, UINT32_MAX, 4, 256, {UINT32_MAX, 65535, 65535}}},
    /* Report 38715 */
    {"intel-hd505", "Intel(R) HD Graphics 505 (APL 3)", INTEGRATED, false,
     {{3876 * DN_MIB, 1}},
     4, {{7, 0}, {11, 0}, {7, 0}, {11, 0}},
     {4065083392, UINT32_MAX, 64, 4065083392, 4, 128, {65535, 65535, 65535}}},
    /* Report 38853 */
    {"intel-uhd", "Intel(R) UHD Graphics", INTEGRATED, false,
     {{16235 * DN_MIB, 1}},
     3, {{1, 0}, {7, 0}, {15, 0}},
     {4294901760, 4189063, 1, 1073741820, 64, 256, {65536, 65536, 65536}}},
    /* Report 38773 */
    {"apple-m4", "Apple M4", INTEGRATED, false,
     {{16 * DN_GIB, 1}},
     3, {{1, 0}, {15, 0}, {17, 0}},
     {8 * DN_GIB, 1 << 30, 16, UINT32_MAX, 16, 4096, {1 << 30, 1 << 30, 1 << 30}}},
    /* Report 38845 */
    {"adreno730", "Adreno (TM) 730", INTEGRATED, false,
     {{7220 * DN_MIB, 1}, {256 * DN_MIB, 1}},
     9, {{1, 0}, {1, 0}, {1, 0}, {11, 0}, {7, 0}, {7, 0}, {15, 0}, {33, 1}, {17, 0}},
     {1 * DN_GIB, 4096, 1, 128 * DN_MIB, 64, 256, {65535, 65535, 65535}}},
    /* Report 38851 */
    {"mali-g615", "Mali-G615 MC2", INTEGRATED, false,
     {{7454 * DN_MIB, 1}, {100 * DN_MIB, 1}},
     4, {{7, 0}, {11, 0}, {17, 0}, {33, 1}},
     {7816286208, 16384, 64, 2 * DN_GIB, 64, 256, {UINT32_MAX, UINT32_MAX, UINT32_MAX}}},
    /* Report 38811 */
    {"raspberry-pi5", "V3D 7.1.7.0", INTEGRATED, false,
     {{4 * DN_GIB, 1}},
     1, {{7, 0}},
     {1 * DN_GIB, 1 << 30, 256, 1 * DN_GIB, 32, 128, {65535, 65535, 65535}}},
    /* Report 22918 */
    {"tegra-x1", "NVIDIA Tegra X1 (nvgpu)", INTEGRATED, false,
     {{2660 * DN_MIB, 1}},
     4, {{1, 0}, {1, 0}, {7, 0}, {11, 0}},
     {4094 * DN_MIB, UINT32_MAX, 64, UINT32_MAX, 32, 256, {INT32_MAX, 65535, 65535}}},
    /* Report 26763 */
    {"tegra-orin", "NVIDIA Tegra Orin (nvgpu)", INTEGRATED, true,
     {{7620 * DN_MIB, 1}},
     3, {{1, 0}, {7, 0}, {15, 0}},
     {4094 * DN_MIB, UINT32_MAX, 64, UINT32_MAX, 16, 256, {INT32_MAX, 65535, 65535}}},
};
/* clang-format on */

const char *dunnage_gpu_name(size_t index)
{
    return index < DN_COUNT_OF(gpus) ? gpus[index].name : NULL;
}

static dunnage_device_profile profile_of(const known_gpu *gpu)
{
    dunnage_device_profile profile = {
        .struct_size = sizeof profile,
        .kind = gpu->kind,
        .type_count = gpu->type_count,
        .dedicated_transfer_queue = gpu->dedicated_transfer_queue,
        .largest_allocation = gpu->limits.largest_allocation,
        .allocation_count = gpu->limits.allocation_count,
        .non_coherent_atom = gpu->limits.non_coherent_atom,
        .storage_buffer_range = gpu->limits.storage_buffer_range,
        .storage_buffer_alignment = gpu->limits.storage_buffer_alignment,
        .push_constant_bytes = gpu->limits.push_constant_bytes,
    };
    snprintf(profile.name, sizeof profile.name, "%s", gpu->device_name);
    memcpy(profile.heaps, gpu->heaps, sizeof gpu->heaps);
    memcpy(profile.types, gpu->types, sizeof gpu->types);
    memcpy(profile.workgroup_count, gpu->limits.workgroup_count, sizeof profile.workgroup_count);
    while (profile.heaps[profile.heap_count].size)
        profile.heap_count++;
    return profile;
}

static dunnage_status fail_unknown(const char *name)
{
    char known[16 * DN_COUNT_OF(gpus)] = "";
    for (size_t i = 0; i < DN_COUNT_OF(gpus); i++) {
        const size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", gpus[i].name);
    }
    return DN_FAIL(DUNNAGE_INVALID_ARGUMENT, "no profile is named '%.64s'; the names are %s", name,
                   known);
}

dunnage_status dunnage_gpu_get_profile(const char *name, dunnage_device_profile *profile)
{
    DN_REQUIRE(name, "name is NULL; expected the name of a profile");
    for (size_t i = 0; i < DN_COUNT_OF(gpus); i++) {
        if (strcmp(name, gpus[i].name) == 0) {
            const dunnage_device_profile found = profile_of(&gpus[i]);
            return DN_SIZED_WRITE(profile, &found);
        }
    }
    return fail_unknown(name);
}
