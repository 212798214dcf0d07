/* Memory keeps its contents from one API or instance to another only if one releases it and the
 * other acquires it. The library cannot know when an importer takes its turn, so exportable memory
 * is the importers' except while a batch uses it. Imported host memory needs none of this: the host
 * is no queue, and reaches it as it does any mapped memory. */
#include "backend/vulkan/batch.h"
#include "backend/vulkan/memory.h"

static dunnage_status record_transfer(dn_vk_batch *batch, VkBuffer buffer, bool release)
{
    VkCommandBuffer commands;
    DN_TRY(dn_vk_batch_commands(batch, &commands));
    const uint32_t own = batch->device->lanes[batch->base.lane].family;
    const VkBufferMemoryBarrier barrier = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_MEMORY_BARRIER,
        .srcAccessMask = release ? VK_ACCESS_MEMORY_WRITE_BIT : 0,
        .dstAccessMask = release ? 0 : VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT,
        .srcQueueFamilyIndex = release ? own : VK_QUEUE_FAMILY_EXTERNAL,
        .dstQueueFamilyIndex = release ? VK_QUEUE_FAMILY_EXTERNAL : own,
        .buffer = buffer,
        .size = VK_WHOLE_SIZE};
    batch->device->vk.vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                                           VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, NULL, 1,
                                           &barrier, 0, NULL);
    return DUNNAGE_OK;
}

dunnage_status dn_vk_batch_acquire(dn_vk_batch *batch, VkBuffer buffer)
{
    for (size_t i = 0; i < batch->acquired.count; i++) {
        if (batch->acquired.items[i] == buffer)
            return DUNNAGE_OK;
    }
    DN_TRY(DN_ARRAY_PUSH(&batch->acquired, buffer));
    return batch->replayed ? DUNNAGE_OK : record_transfer(batch, buffer, false);
}

dunnage_status dn_vk_batch_release_all(dn_vk_batch *batch)
{
    while (!batch->replayed && batch->acquired.count)
        DN_TRY(record_transfer(batch, batch->acquired.items[--batch->acquired.count], true));
    return DUNNAGE_OK;
}

typedef struct acquire_op {
    dn_vk_op base;
    VkBuffer buffer;
} acquire_op;

static dunnage_status record_acquire(dn_vk_batch *batch, const dn_vk_op *op)
{
    return dn_vk_batch_acquire(batch, ((const acquire_op *)op)->buffer);
}

dunnage_status dn_vk_prepare_acquire(dn_block *block, dn_code *code)
{
    acquire_op *op = dn_code_append(code, sizeof *op);
    if (!op)
        return DUNNAGE_OUT_OF_MEMORY;
    *op = (acquire_op){{record_acquire, 0}, dn_vk_block_buffer(block)};
    return DUNNAGE_OK;
}
