/* What a batch lends to its ops, and takes back when it records anew: parameter memory and
 * descriptor sets. */
#include "backend/vulkan/batch.h"
#include "backend/vulkan/memory.h"
#include "backend/vulkan/pipelines.h"
#include "base/integer.h"

#include <stdlib.h>
#include <string.h>

/* Pages double, so that even a batch of very many launches takes few allocations. */
enum { FIRST_PAGE_BYTES = 64 << 10, MOST_DOUBLINGS = 8, SETS_PER_POOL = 64 };

static dunnage_status create_pool(const dn_vk_device *device, uint32_t sets, uint32_t count,
                                  const VkDescriptorPoolSize *sizes, VkDescriptorPool *pool)
{
    const VkDescriptorPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                             .maxSets = sets,
                                             .poolSizeCount = count,
                                             .pPoolSizes = sizes};
    return dn_vk_check(device->vk.vkCreateDescriptorPool(device->handle, &info, NULL, pool),
                       "create a descriptor pool");
}

static dunnage_status allocate_set(const dn_vk_device *device, VkDescriptorPool pool,
                                   VkDescriptorSetLayout layout, VkDescriptorSet *set)
{
    const VkDescriptorSetAllocateInfo info = {.sType =
                                                  VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                              .descriptorPool = pool,
                                              .descriptorSetCount = 1,
                                              .pSetLayouts = &layout};
    return dn_vk_check(device->vk.vkAllocateDescriptorSets(device->handle, &info, set),
                       "allocate a descriptor set");
}

static void destroy_page(dn_vk_device *device, const dn_vk_page *page)
{
    device->vk.vkDestroyDescriptorPool(device->handle, page->pool, NULL);
    if (page->block)
        device->base.memory->free(&device->base, page->block);
}

static dunnage_status fill_page(dn_vk_device *device, uint64_t size, dn_vk_page *page)
{
    const VkDescriptorPoolSize one = {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1};
    DN_TRY(device->base.memory->allocate(&device->base, DN_MEMORY_PARAMETERS, size, &page->block));
    DN_TRY(create_pool(device, 1, 1, &one, &page->pool));
    DN_TRY(allocate_set(device, page->pool, device->pipelines->set_layout, &page->set));
    const VkDescriptorBufferInfo window = {dn_vk_block_buffer(page->block), 0,
                                           DN_VK_PARAMETER_BYTES};
    const VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                        .dstSet = page->set,
                                        .descriptorCount = 1,
                                        .descriptorType = one.type,
                                        .pBufferInfo = &window};
    device->vk.vkUpdateDescriptorSets(device->handle, 1, &write, 0, NULL);
    return DUNNAGE_OK;
}

static dunnage_status add_page(dn_vk_batch *batch)
{
    DN_TRY(DN_ARRAY_RESERVE(&batch->pages, batch->pages.count + 1));
    const uint64_t size = (uint64_t)FIRST_PAGE_BYTES << DN_MIN(batch->pages.count, MOST_DOUBLINGS);
    dn_vk_page page = {0};
    const dunnage_status status = fill_page(batch->device, size, &page);
    if (status)
        destroy_page(batch->device, &page);
    else
        batch->pages.items[batch->pages.count++] = page;
    return status;
}

static uint32_t take_room(const dn_vk_device *device, dn_vk_page *page, size_t size)
{
    const uint64_t alignment = device->properties.limits.minUniformBufferOffsetAlignment;
    const uint64_t offset = page->used;
    page->used = dn_round_up(offset + size, DN_MAX(alignment, 16));
    return (uint32_t)offset;
}

dunnage_status dn_vk_batch_parameters(dn_vk_batch *batch, const void *data, size_t size,
                                      const dn_vk_page **page, uint32_t *offset)
{
    /* The same requests come in the same order as when that page was filled. */
    if (batch->borrowed.block) {
        *page = &batch->borrowed;
        *offset = take_room(batch->device, &batch->borrowed, size);
        return DUNNAGE_OK;
    }
    if (batch->page_in_use == batch->pages.count)
        DN_TRY(add_page(batch));
    dn_vk_page *current = &batch->pages.items[batch->page_in_use];
    *page = current;
    *offset = take_room(batch->device, current, size);
    memcpy(current->block->mapped + *offset, data, size);
    /* A descriptor's whole window must lie within the buffer, however little of it is read. */
    batch->page_in_use += current->used + DN_VK_PARAMETER_BYTES > current->block->size;
    return DUNNAGE_OK;
}

dunnage_status dn_vk_batch_descriptors(dn_vk_batch *batch, VkDescriptorSetLayout layout,
                                       VkDescriptorSet *set)
{
    enum { EACH = SETS_PER_POOL * DN_MAX_PARAMETERS };
    static const VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, EACH},
                                                 {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, EACH},
                                                 {VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER, EACH},
                                                 {VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, EACH}};
    const size_t index = batch->sets_used / SETS_PER_POOL;
    if (index == batch->descriptor_pools.count) {
        DN_TRY(DN_ARRAY_RESERVE(&batch->descriptor_pools, index + 1));
        DN_TRY(create_pool(batch->device, SETS_PER_POOL, DN_COUNT_OF(sizes), sizes,
                           &batch->descriptor_pools.items[index]));
        batch->descriptor_pools.count++;
    }
    DN_TRY(allocate_set(batch->device, batch->descriptor_pools.items[index], layout, set));
    batch->sets_used++;
    return DUNNAGE_OK;
}

void dn_vk_scratch_reset(dn_vk_batch *batch)
{
    const dn_vk_device *device = batch->device;
    for (size_t i = 0; i < batch->pages.count; i++)
        batch->pages.items[i].used = 0;
    for (size_t i = 0; i * SETS_PER_POOL < batch->sets_used; i++)
        (void)device->vk.vkResetDescriptorPool(device->handle, batch->descriptor_pools.items[i], 0);
    batch->page_in_use = batch->sets_used = 0;
}

dunnage_status dn_vk_scratch_flush(dn_vk_batch *batch)
{
    dn_backend *backend = batch->base.backend;
    for (size_t i = 0; i < batch->pages.count && batch->pages.items[i].used; i++) {
        const dn_vk_page *page = &batch->pages.items[i];
        DN_TRY(backend->memory->flush(backend, page->block, 0, page->used));
    }
    return DUNNAGE_OK;
}

void dn_vk_scratch_destroy(dn_vk_batch *batch)
{
    dn_vk_device *device = batch->device;
    for (size_t i = 0; i < batch->pages.count; i++)
        destroy_page(device, &batch->pages.items[i]);
    for (size_t i = 0; i < batch->descriptor_pools.count; i++)
        device->vk.vkDestroyDescriptorPool(device->handle, batch->descriptor_pools.items[i], NULL);
    free(batch->pages.items);
    free(batch->descriptor_pools.items);
}
