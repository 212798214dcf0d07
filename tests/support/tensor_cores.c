#include "support/tensor_cores.h"

#include "backend/vulkan/pipelines.h"
#include "runtime/device/device.h"

bool has_tensor_cores(const test_device *on)
{
    return on->device->backend->info.tensor_cores;
}

size_t tensor_core_pipelines(const test_device *on)
{
    const dn_vk_variants *variants = &dn_vk_device_of(on->device->backend)->pipelines->variants;
    size_t count = 0;
    for (size_t i = 0; i < variants->capacity; i++) {
        const dn_vk_variant *variant = variants->table[i];
        count += variant && variant->pipeline && variant->shader->cooperative;
    }
    return count;
}
