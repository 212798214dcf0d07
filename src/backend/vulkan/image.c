#include "backend/vulkan/batch.h"
#include "backend/vulkan/memory.h"
#include "backend/vulkan/user.h"

#include <stdlib.h>

static const VkImageSubresourceRange whole_image = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};

static VkFormat format_of(const dn_image_format *format)
{
    const bool one = format->channels == 1;
    if (format->dtype == DUNNAGE_UINT8)
        return one ? VK_FORMAT_R8_UNORM : VK_FORMAT_R8G8B8A8_UNORM;
    if (format->dtype == DUNNAGE_FLOAT16)
        return one ? VK_FORMAT_R16_SFLOAT : VK_FORMAT_R16G16B16A16_SFLOAT;
    return one ? VK_FORMAT_R32_SFLOAT : VK_FORMAT_R32G32B32A32_SFLOAT;
}

/* Every device can sample and copy these formats; blending and storing are not certain. */
static dunnage_status create_handle(dn_vk_image *image)
{
    const dn_vk_device *device = image->device;
    const dn_image_format *format = &image->format;
    const uint32_t most = device->properties.limits.maxImageDimension2D;
    if (format->width > most || format->height > most)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the image is %u × %u; the device's limit is %u a side",
                       format->height, format->width, most);
    VkFormatProperties support;
    device->instance.vkGetPhysicalDeviceFormatProperties(device->physical, format_of(format),
                                                         &support);
    if (format->linear &&
        !(support.optimalTilingFeatures & VK_FORMAT_FEATURE_SAMPLED_IMAGE_FILTER_LINEAR_BIT))
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the device cannot blend texels of %s",
                       dunnage_dtype_name(format->dtype));
    image->storable = support.optimalTilingFeatures & VK_FORMAT_FEATURE_STORAGE_IMAGE_BIT;

    const VkImageCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
        .imageType = VK_IMAGE_TYPE_2D,
        .format = format_of(format),
        .extent = {format->width, format->height, 1},
        .mipLevels = 1,
        .arrayLayers = 1,
        .samples = VK_SAMPLE_COUNT_1_BIT,
        .usage = VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT |
                 VK_IMAGE_USAGE_SAMPLED_BIT | (image->storable ? VK_IMAGE_USAGE_STORAGE_BIT : 0)};
    return dn_vk_check(device->vk.vkCreateImage(device->handle, &info, NULL, &image->handle),
                       "create an image");
}

/* Vulkan lists the types of fewer flags first, so the first device-local one is the plainest. */
static uint32_t choose_type(const dn_vk_device *device, uint32_t allowed)
{
    VkPhysicalDeviceMemoryProperties memory;
    device->instance.vkGetPhysicalDeviceMemoryProperties(device->physical, &memory);
    for (uint32_t type = 0; type < memory.memoryTypeCount; type++) {
        if (allowed >> type & 1 &&
            memory.memoryTypes[type].propertyFlags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)
            return type;
    }
    return (uint32_t)__builtin_ctz(allowed);
}

static dunnage_status bind_memory(dn_vk_image *image)
{
    const dn_vk_device *device = image->device;
    VkMemoryRequirements needs;
    device->vk.vkGetImageMemoryRequirements(device->handle, image->handle, &needs);
    if (needs.size > device->base.info.largest_allocation)
        return DN_FAIL(DUNNAGE_OUT_OF_MEMORY, "the image is above the device's largest allocation");
    const VkMemoryDedicatedAllocateInfo dedicated = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO, .image = image->handle};
    const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &dedicated,
                                       needs.size, choose_type(device, needs.memoryTypeBits)};
    DN_TRY(dn_vk_check(device->vk.vkAllocateMemory(device->handle, &info, NULL, &image->memory),
                       "allocate an image"));
    device->base.memory->driver_allocations++;
    return dn_vk_check(
        device->vk.vkBindImageMemory(device->handle, image->handle, image->memory, 0),
        "bind an image's memory");
}

static dunnage_status create_parts(dn_vk_image *image)
{
    const dn_vk_device *device = image->device;
    DN_TRY(create_handle(image));
    DN_TRY(bind_memory(image));
    const VkImageViewCreateInfo view = {.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                                        .image = image->handle,
                                        .viewType = VK_IMAGE_VIEW_TYPE_2D,
                                        .format = format_of(&image->format),
                                        .subresourceRange = whole_image};
    DN_TRY(dn_vk_check(device->vk.vkCreateImageView(device->handle, &view, NULL, &image->view),
                       "create an image's view"));

    const VkFilter filter = image->format.linear ? VK_FILTER_LINEAR : VK_FILTER_NEAREST;
    const VkSamplerAddressMode outside = image->format.repeat
                                             ? VK_SAMPLER_ADDRESS_MODE_REPEAT
                                             : VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE;
    const VkSamplerCreateInfo sampler = {.sType = VK_STRUCTURE_TYPE_SAMPLER_CREATE_INFO,
                                         .magFilter = filter,
                                         .minFilter = filter,
                                         .addressModeU = outside,
                                         .addressModeV = outside};
    return dn_vk_check(device->vk.vkCreateSampler(device->handle, &sampler, NULL, &image->sampler),
                       "create a sampler");
}

static void destroy_image(dn_resource *resource)
{
    dn_vk_image *image = (dn_vk_image *)resource;
    const dn_vk_device *device = image->device;
    device->vk.vkDestroySampler(device->handle, image->sampler, NULL);
    device->vk.vkDestroyImageView(device->handle, image->view, NULL);
    device->vk.vkDestroyImage(device->handle, image->handle, NULL);
    device->vk.vkFreeMemory(device->handle, image->memory, NULL);
    free(image);
}

dunnage_status dn_vk_image_create(dn_backend *backend, const dn_image_format *format,
                                  dn_resource **image)
{
    dn_vk_image *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dn_vk_image){
        .resource = {1, destroy_image}, .device = dn_vk_device_of(backend), .format = *format};
    const dunnage_status status = create_parts(made);
    if (status)
        destroy_image(&made->resource);
    else
        *image = &made->resource;
    return status;
}

typedef struct image_op {
    dn_vk_op base;
    const dn_vk_image *image;
    dn_image_action action;
    VkBuffer buffer;
    uint64_t offset;
} image_op;

static void record_clear(const dn_vk_image *image, VkCommandBuffer commands)
{
    const struct VolkDeviceTable *vk = &image->device->vk;
    const VkImageMemoryBarrier transition = {.sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                             .dstAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
                                             .oldLayout = VK_IMAGE_LAYOUT_UNDEFINED,
                                             .newLayout = VK_IMAGE_LAYOUT_GENERAL,
                                             .srcQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
                                             .dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
                                             .image = image->handle,
                                             .subresourceRange = whole_image};
    vk->vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT,
                             VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, NULL, 0, NULL, 1, &transition);
    vk->vkCmdClearColorImage(commands, image->handle, VK_IMAGE_LAYOUT_GENERAL,
                             &(VkClearColorValue){.uint32 = {0}}, 1, &whole_image);
}

static dunnage_status record_image(dn_vk_batch *batch, const dn_vk_op *base)
{
    const image_op *op = (const image_op *)base;
    const dn_vk_image *image = op->image;
    const dn_image_format *format = &image->format;
    VkCommandBuffer commands;
    DN_TRY(dn_vk_batch_work(batch, 2 * dn_texel_bytes(format) * format->width * format->height,
                            &commands));
    const VkBufferImageCopy region = {.bufferOffset = op->offset,
                                      .imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1},
                                      .imageExtent = {format->width, format->height, 1}};
    const struct VolkDeviceTable *vk = &batch->device->vk;
    if (op->action == DN_IMAGE_CLEAR)
        record_clear(image, commands);
    else if (op->action == DN_IMAGE_WRITE)
        vk->vkCmdCopyBufferToImage(commands, op->buffer, image->handle, VK_IMAGE_LAYOUT_GENERAL, 1,
                                   &region);
    else
        vk->vkCmdCopyImageToBuffer(commands, image->handle, VK_IMAGE_LAYOUT_GENERAL, op->buffer, 1,
                                   &region);
    return DUNNAGE_OK;
}

dunnage_status dn_vk_prepare_image(dn_resource *image, dn_image_action action, dn_place texels,
                                   dn_code *code)
{
    image_op *op = dn_code_append(code, sizeof *op);
    if (!op)
        return DUNNAGE_OUT_OF_MEMORY;
    *op = (image_op){{record_image, VK_PIPELINE_STAGE_TRANSFER_BIT},
                     (const dn_vk_image *)image,
                     action,
                     texels.block ? dn_vk_block_buffer(texels.block) : VK_NULL_HANDLE,
                     texels.offset};
    return DUNNAGE_OK;
}
