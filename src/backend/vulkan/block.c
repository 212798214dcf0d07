#include "backend/vulkan/block.h"

#include "base/integer.h"

#include <dunnage/vulkan.h>

#include <string.h>

#define HOST_HANDLE VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT
#define FILE_HANDLE VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT

static dunnage_status create_buffer(const dn_vk_device *device, uint64_t size,
                                    VkExternalMemoryHandleTypeFlags handles, VkBuffer *buffer,
                                    VkMemoryRequirements *needs)
{
    const VkExternalMemoryBufferCreateInfo external = {
        .sType = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, .handleTypes = handles};
    /* Only the compute lane touches exportable memory, so that it has one owner at a time. */
    const bool concurrent = device->family_count > 1 && !(handles & FILE_HANDLE);
    const VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .pNext = handles ? &external : NULL,
        .size = size,
        /* Memory that others share keeps the usage that they know, and holds no launch's grid. */
        .usage = DUNNAGE_VULKAN_BUFFER_USAGE | (handles ? 0 : VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT),
        .sharingMode = concurrent ? VK_SHARING_MODE_CONCURRENT : VK_SHARING_MODE_EXCLUSIVE,
        .queueFamilyIndexCount = device->family_count,
        .pQueueFamilyIndices = device->families,
    };
    VkBuffer made;
    DN_TRY(dn_vk_check(device->vk.vkCreateBuffer(device->handle, &info, NULL, &made),
                       "create a buffer"));
    device->vk.vkGetBufferMemoryRequirements(device->handle, made, needs);
    *buffer = made;
    return DUNNAGE_OK;
}

dunnage_status dn_vk_buffer_types(const dn_vk_device *device, uint32_t *types)
{
    VkBuffer buffer;
    VkMemoryRequirements needs;
    DN_TRY(create_buffer(device, DN_STORAGE_ALIGNMENT, 0, &buffer, &needs));
    device->vk.vkDestroyBuffer(device->handle, buffer, NULL);
    *types = needs.memoryTypeBits;
    return DUNNAGE_OK;
}

static VkExternalMemoryFeatureFlags export_features(const dn_vk_device *device)
{
    if (!device->extensions.external_memory_fd)
        return 0;
    const VkPhysicalDeviceExternalBufferInfo info = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_BUFFER_INFO,
        .usage = DUNNAGE_VULKAN_BUFFER_USAGE,
        .handleType = FILE_HANDLE};
    VkExternalBufferProperties properties = {.sType = VK_STRUCTURE_TYPE_EXTERNAL_BUFFER_PROPERTIES};
    device->instance.vkGetPhysicalDeviceExternalBufferProperties(device->physical, &info,
                                                                 &properties);
    return properties.externalMemoryProperties.externalMemoryFeatures;
}

static bool exports_dedicated(const dn_vk_device *device)
{
    return export_features(device) & VK_EXTERNAL_MEMORY_FEATURE_DEDICATED_ONLY_BIT;
}

static dunnage_status allocate_memory(const dn_vk_device *device,
                                      const dn_vk_block_request *request, dn_vk_block *block)
{
    const VkMemoryDedicatedAllocateInfo dedicated = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO, .buffer = block->buffer};
    const VkExportMemoryAllocateInfo exported = {
        .sType = VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO,
        .pNext = request->exportable && exports_dedicated(device) ? &dedicated : NULL,
        .handleTypes = FILE_HANDLE};
    const VkImportMemoryHostPointerInfoEXT imported = {
        .sType = VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT,
        .handleType = HOST_HANDLE,
        .pHostPointer = request->import};
    VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                       .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    if (request->exportable)
        flags.pNext = &exported;
    else if (request->import)
        flags.pNext = &imported;
    const VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                       .pNext = &flags,
                                       .allocationSize = block->allocation_size,
                                       .memoryTypeIndex = (uint32_t)request->type};
    VkDeviceMemory memory;
    DN_TRY(dn_vk_check(device->vk.vkAllocateMemory(device->handle, &info, NULL, &memory),
                       request->import ? "import host memory" : "allocate memory"));
    block->memory = memory;
    return DUNNAGE_OK;
}

dunnage_status dn_vk_block_open(const dn_vk_device *device, const dn_vk_block_request *request,
                                dn_vk_block *block)
{
    if (request->exportable &&
        !(export_features(device) & VK_EXTERNAL_MEMORY_FEATURE_EXPORTABLE_BIT))
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the driver cannot export memory by file descriptor");
    VkMemoryRequirements needs;
    const VkExternalMemoryHandleTypeFlags handles =
        (request->exportable ? FILE_HANDLE : 0) | (request->import ? HOST_HANDLE : 0);
    DN_TRY(create_buffer(device, request->size, handles, &block->buffer, &needs));
    if (!(needs.memoryTypeBits >> request->type & 1) ||
        (request->import && needs.size > request->size))
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the driver cannot put this buffer in memory type %d",
                       request->type);

    block->allocation_size = DN_MAX(needs.size, request->size);
    block->real_type = (uint32_t)request->type;
    DN_TRY(allocate_memory(device, request, block));
    DN_TRY(
        dn_vk_check(device->vk.vkBindBufferMemory(device->handle, block->buffer, block->memory, 0),
                    "bind memory"));
    void *mapping = request->import;
    if (request->map)
        DN_TRY(dn_vk_check(
            device->vk.vkMapMemory(device->handle, block->memory, 0, VK_WHOLE_SIZE, 0, &mapping),
            "map memory"));

    const VkBufferDeviceAddressInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                            .buffer = block->buffer};
    block->base.address = device->vk.vkGetBufferDeviceAddress(device->handle, &info);
    block->base.size = request->size;
    block->base.mapped = mapping;
    return DUNNAGE_OK;
}

void dn_vk_block_close(const dn_vk_device *device, dn_vk_block *block)
{
    device->vk.vkDestroyBuffer(device->handle, block->buffer, NULL);
    device->vk.vkFreeMemory(device->handle, block->memory, NULL);
}

dunnage_status dn_vk_block_prepare_import(const dn_vk_device *device, dn_vk_block_request *request,
                                          uint32_t *types)
{
    if (!device->extensions.external_memory_host)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "the driver cannot import host memory (VK_EXT_external_memory_host)");
    VkPhysicalDeviceExternalMemoryHostPropertiesEXT host = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT};
    VkPhysicalDeviceProperties2 properties = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &host};
    device->instance.vkGetPhysicalDeviceProperties2(device->physical, &properties);

    const uint64_t alignment = DN_MAX(host.minImportedHostPointerAlignment, DN_STORAGE_ALIGNMENT);
    const uint64_t before = (uintptr_t)request->import % alignment;
    request->import = (uint8_t *)request->import - before;
    request->size = dn_round_up(before + request->size, alignment);

    VkMemoryHostPointerPropertiesEXT pointer = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
    if (device->vk.vkGetMemoryHostPointerPropertiesEXT(device->handle, HOST_HANDLE, request->import,
                                                       &pointer))
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the driver cannot import this host memory");
    *types = pointer.memoryTypeBits;
    return DUNNAGE_OK;
}

dunnage_status dn_vk_block_export(const dn_vk_device *device, const dn_vk_block *block,
                                  dunnage_export *handle)
{
    VkPhysicalDeviceIDProperties ids = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
    VkPhysicalDeviceProperties2 properties = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &ids};
    device->instance.vkGetPhysicalDeviceProperties2(device->physical, &properties);
    memcpy(handle->device_uuid, ids.deviceUUID, sizeof handle->device_uuid);
    memcpy(handle->driver_uuid, ids.driverUUID, sizeof handle->driver_uuid);
    handle->allocation_size = block->allocation_size;
    handle->buffer_size = block->base.size;
    handle->memory_type_index = block->real_type;
    handle->dedicated = exports_dedicated(device);

    const VkMemoryGetFdInfoKHR info = {.sType = VK_STRUCTURE_TYPE_MEMORY_GET_FD_INFO_KHR,
                                       .memory = block->memory,
                                       .handleType = FILE_HANDLE};
    return dn_vk_check(device->vk.vkGetMemoryFdKHR(device->handle, &info, &handle->descriptor),
                       "export memory");
}
