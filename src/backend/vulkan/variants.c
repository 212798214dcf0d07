#include "backend/vulkan/variants.h"

#include "backend/vulkan/pipelines.h"
#include "backend/vulkan/spirv/float_controls.h"
#include "backend/vulkan/spirv/specialise.h"
#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_DEVICE_CONSTANT = 60 }; /* Its number in shaders/common.glsl. */

void dn_vk_variants_destroy(const dn_vk_device *device, dn_vk_variants *variants)
{
    for (size_t i = 0; i < variants->capacity; i++) {
        dn_vk_variant *variant = variants->table[i];
        if (!variant)
            continue;
        device->vk.vkDestroyPipeline(device->handle, variant->pipeline, NULL);
        dn_mutex_destroy(&variant->compiling);
        free(variant);
    }
    dn_mutex_destroy(&variants->mutex);
    free(variants->table);
}

static size_t constant_bytes(const dn_vk_launch *launch)
{
    return (size_t)launch->constant_count * sizeof *launch->constants;
}

static bool serves(const dn_vk_variant *variant, const dn_vk_launch *launch)
{
    return variant->shader == launch->shader &&
           variant->constant_count == (uint32_t)launch->constant_count &&
           !memcmp(variant->constants, launch->constants, constant_bytes(launch));
}

/* The place of the launch's variant, or the free one where it belongs. */
static dn_vk_variant **place_of(const dn_vk_variants *variants, uint64_t hash,
                                const dn_vk_launch *launch)
{
    for (uint64_t at = hash;; at++) {
        dn_vk_variant **place = &variants->table[at & (variants->capacity - 1)];
        if (!*place || (launch && (*place)->hash == hash && serves(*place, launch)))
            return place;
    }
}

static dunnage_status keep_half_free(dn_vk_variants *variants)
{
    if (2 * variants->count < variants->capacity)
        return DUNNAGE_OK;
    dn_vk_variant **old = variants->table;
    const size_t old_capacity = variants->capacity;
    const size_t capacity = old_capacity ? 2 * old_capacity : 64;
    dn_vk_variant **table = calloc(capacity, sizeof(dn_vk_variant *));
    if (!table)
        return DN_FAIL_MEMORY();
    variants->table = table;
    variants->capacity = capacity;
    for (size_t i = 0; i < old_capacity; i++) {
        if (old[i])
            *place_of(variants, old[i]->hash, NULL) = old[i];
    }
    free(old);
    return DUNNAGE_OK;
}

static dunnage_status find(dn_vk_variants *variants, uint64_t hash, const dn_vk_launch *launch,
                           dn_vk_variant **variant)
{
    DN_TRY(keep_half_free(variants));
    dn_vk_variant **place = place_of(variants, hash, launch);
    if (!*place) {
        dn_vk_variant *made = calloc(1, sizeof *made + constant_bytes(launch));
        if (!made)
            return DN_FAIL_MEMORY();
        dn_mutex_init(&made->compiling);
        made->hash = hash;
        made->shader = launch->shader;
        made->constant_count = (uint32_t)launch->constant_count;
        memcpy(made->constants, launch->constants, constant_bytes(launch));
        *place = made;
        variants->count++;
    }
    *variant = *place;
    return DUNNAGE_OK;
}

dunnage_status dn_vk_variant_find(dn_vk_device *device, const dn_vk_launch *launch,
                                  dn_vk_variant **variant)
{
    dn_vk_variants *variants = &device->pipelines->variants;
    const uint64_t hash =
        dn_hash_bytes((uintptr_t)launch->shader, launch->constants, constant_bytes(launch));
    dn_mutex_lock(&variants->mutex);
    const dunnage_status status = find(variants, hash, launch, variant);
    dn_mutex_unlock(&variants->mutex);
    return status;
}

/* Fills an empty array with the code to give the driver. It fails only for lack of memory. */
static dunnage_status adapt(const dn_vk_shader *shader, const VkSpecializationInfo *constants,
                            const dn_vk_limits *limits, dn_spirv_words *code)
{
    const size_t count = shader->size / sizeof *shader->code;
    const dunnage_status status = dn_spirv_specialise(shader->code, count, constants, code);
    if (status == DUNNAGE_UNSUPPORTED) {
        /* Another glslc may write what is not understood. Then compiling only takes longer. */
        DN_TRY(DN_ARRAY_RESERVE(code, count));
        memcpy(code->items, shader->code, shader->size);
        code->count = count;
    } else if (status) {
        return status;
    }
    return dn_spirv_declare_float_controls(code, limits->keeps_specials, limits->keeps_denormals);
}

static VkResult compile(dn_vk_device *device, dn_vk_variant *variant)
{
    const dn_vk_limits *limits = &device->limits;
    const bool keeps_specials = limits->keeps_specials & 32;
    const bool unpacks_exactly =
        limits->packs_to_nearest || (keeps_specials && limits->keeps_denormals & 16);
    const uint32_t of_device[] = {keeps_specials, unpacks_exactly, limits->packs_to_nearest,
                                  device->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU};
    const uint32_t own = variant->constant_count, count = own + DN_COUNT_OF(of_device);
    uint32_t values[DN_VK_MAX_CONSTANTS + DN_COUNT_OF(of_device)];
    VkSpecializationMapEntry entries[DN_COUNT_OF(values)];
    for (uint32_t i = 0; i < count; i++) {
        values[i] = i < own ? variant->constants[i] : of_device[i - own];
        entries[i] = (VkSpecializationMapEntry){i < own ? i : FIRST_DEVICE_CONSTANT + i - own,
                                                i * (uint32_t)sizeof i, sizeof i};
    }
    const VkSpecializationInfo constants = {count, entries, count * sizeof *values, values};
    dn_spirv_words code = {0};
    const dunnage_status status = adapt(variant->shader, &constants, &device->limits, &code);
    const dn_vk_pipeline_source source = {.code = code.items,
                                          .size = code.count * sizeof *code.items,
                                          .entry = "main",
                                          .constants = &constants,
                                          .layout = device->pipelines->layout,
                                          .flags = VK_PIPELINE_CREATE_DISPATCH_BASE_BIT,
                                          .cooperative = variant->shader->cooperative};
    VkPipeline pipeline;
    const VkResult result =
        status ? VK_ERROR_OUT_OF_HOST_MEMORY : dn_vk_pipeline_create(device, &source, &pipeline);
    free(code.items);
    if (!result)
        variant->pipeline = pipeline;
    return result;
}

/* A message belongs to its thread, so the first failure is kept for the caller to put in words. */
typedef struct compilation {
    dn_vk_device *device;
    dn_vk_variant *const *variants;
    _Atomic(VkResult) failure;
    const dn_vk_shader *failed;
} compilation;

static void compile_turn(void *context, size_t index)
{
    compilation *all = context;
    dn_vk_variant *variant = all->variants[index];
    dn_mutex_lock(&variant->compiling);
    const VkResult result =
        variant->pipeline || all->failure ? VK_SUCCESS : compile(all->device, variant);
    dn_mutex_unlock(&variant->compiling);
    if (result && atomic_compare_exchange_strong(&all->failure, &(VkResult){VK_SUCCESS}, result))
        all->failed = variant->shader;
}

dunnage_status dn_vk_variants_compile(dn_vk_device *device, dn_pool *pool, size_t count,
                                      dn_vk_variant *const *variants)
{
    compilation all = {.device = device, .variants = variants};
    dn_pool_for(pool, count, compile_turn, &all);
    dn_vk_cache_save_if_due(device, &device->pipelines->cache);
    if (!all.failed)
        return DUNNAGE_OK;
    return dn_within(all.failed->name, dn_vk_check(all.failure, "compile the shader"));
}
