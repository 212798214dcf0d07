#include "backend/vulkan/memory_table.h"

#include "backend/profile.h"
#include "base/integer.h"
#include "base/pages.h"

#include <string.h>

void dn_vk_table_read(const dn_vk_device *device, dunnage_device_profile *table)
{
    VkPhysicalDeviceMemoryProperties memory;
    device->instance.vkGetPhysicalDeviceMemoryProperties(device->physical, &memory);
    const VkPhysicalDeviceLimits *limits = &device->properties.limits;
    *table = (dunnage_device_profile){
        .struct_size = sizeof *table,
        .kind = device->base.info.kind,
        .heap_count = memory.memoryHeapCount,
        .type_count = memory.memoryTypeCount,
        .dedicated_transfer_queue = device->dedicated_transfer_queue,
        .largest_allocation = device->largest_block,
        .allocation_count = limits->maxMemoryAllocationCount,
        .non_coherent_atom = limits->nonCoherentAtomSize,
        .storage_buffer_range = limits->maxStorageBufferRange,
        .storage_buffer_alignment = limits->minStorageBufferOffsetAlignment,
        .push_constant_bytes = limits->maxPushConstantsSize,
    };
    memcpy(table->name, device->properties.deviceName, sizeof table->name);
    memcpy(table->workgroup_count, limits->maxComputeWorkGroupCount, sizeof table->workgroup_count);
    for (uint32_t i = 0; i < table->heap_count; i++)
        table->heaps[i] =
            (dunnage_memory_heap){memory.memoryHeaps[i].size, memory.memoryHeaps[i].flags};
    for (uint32_t i = 0; i < table->type_count; i++)
        table->types[i] = (dunnage_memory_type){memory.memoryTypes[i].propertyFlags,
                                                memory.memoryTypes[i].heapIndex};
}

static uint64_t smaller(uint64_t real, uint64_t given)
{
    return given ? DN_MIN(real, given) : real;
}

dunnage_status dn_vk_table_under(const dunnage_device_profile *real,
                                 const dunnage_device_profile *profile,
                                 dunnage_device_profile *table)
{
    DN_TRY(dn_profile_read(profile, table));
    table->largest_allocation = smaller(real->largest_allocation, table->largest_allocation);
    table->largest_allocation -= table->largest_allocation % DN_STORAGE_ALIGNMENT;
    table->allocation_count = smaller(real->allocation_count, table->allocation_count);
    table->storage_buffer_range = smaller(real->storage_buffer_range, table->storage_buffer_range);
    table->push_constant_bytes =
        (uint32_t)smaller(real->push_constant_bytes, table->push_constant_bytes);
    for (int axis = 0; axis < 3; axis++)
        table->workgroup_count[axis] =
            (uint32_t)smaller(real->workgroup_count[axis], table->workgroup_count[axis]);
    table->storage_buffer_alignment =
        DN_MAX(real->storage_buffer_alignment, table->storage_buffer_alignment);
    if (!table->non_coherent_atom)
        table->non_coherent_atom = real->non_coherent_atom;
    return DUNNAGE_OK;
}

uint64_t dn_vk_heap_budget(const dn_vk_device *device, uint32_t heap, uint64_t held)
{
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budgets = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 properties = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
        .pNext = device->extensions.memory_budget ? &budgets : NULL};
    device->instance.vkGetPhysicalDeviceMemoryProperties2(device->physical, &properties);

    /* A software driver's heap size is made up: it takes ordinary memory for as long as there is.
     */
    if (device->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU)
        return dn_pages_installed();
    if (!device->extensions.memory_budget)
        return properties.memoryProperties.memoryHeaps[heap].size;
    const uint64_t others = budgets.heapUsage[heap] - DN_MIN(held, budgets.heapUsage[heap]);
    return budgets.heapBudget[heap] - DN_MIN(others, budgets.heapBudget[heap]);
}
