/* Recording a batch into command buffers, cut into parts that no watchdog minds, and submitting it.
 */
#include "backend/vulkan/batch.h"

#include <dunnage/tools.h>

#include <stdlib.h>

dunnage_status dn_vk_batch_create(dn_backend *backend, dn_lane lane, bool replayed,
                                  dn_batch **batch)
{
    dn_vk_device *device = dn_vk_device_of(backend);
    for (size_t i = 0; replayed && i < DN_COUNT_OF(device->spare_batches); i++) {
        dn_vk_batch *spare = atomic_exchange(&device->spare_batches[i], NULL);
        if (spare) {
            *batch = &spare->base;
            return DUNNAGE_OK;
        }
    }
    dn_vk_batch *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dn_vk_batch){.base = {backend, lane}, .device = device, .replayed = replayed};
    const VkCommandPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .queueFamilyIndex = device->lanes[lane].family};
    const dunnage_status status =
        dn_vk_check(device->vk.vkCreateCommandPool(device->handle, &info, NULL, &made->pool),
                    "create a command pool");
    if (status)
        free(made);
    else
        *batch = &made->base;
    return status;
}

static void destroy(dn_vk_batch *batch)
{
    if (!batch)
        return;
    const dn_vk_device *device = batch->device;
    device->vk.vkDestroyCommandPool(device->handle, batch->pool, NULL);
    device->vk.vkDestroyQueryPool(device->handle, batch->queries, NULL);
    dn_vk_scratch_destroy(batch);
    free(batch->own_buffers.items);
    free(batch->buffers.items);
    free(batch->parts.items);
    free(batch->timed.items);
    free(batch->acquired.items);
    free(batch);
}

void dn_vk_batch_destroy(dn_batch *base)
{
    dn_vk_batch *batch = (dn_vk_batch *)base;
    dn_vk_device *device = batch->device;
    enum { MOST_SPARE_PAGES = 2 }; /* They hold the parameters of over 200 launches. */
    const bool worth_keeping = batch->replayed && batch->pages.count <= MOST_SPARE_PAGES;
    for (size_t i = 0; worth_keeping && batch && i < DN_COUNT_OF(device->spare_batches); i++)
        batch = atomic_exchange(&device->spare_batches[i], batch);
    destroy(batch);
}

void dn_vk_spare_batches_destroy(dn_vk_device *device)
{
    for (size_t i = 0; i < DN_COUNT_OF(device->spare_batches); i++)
        destroy(device->spare_batches[i]);
}

static dn_vk_part *last_part(const dn_vk_batch *batch)
{
    return &batch->parts.items[batch->parts.count - 1];
}

static dunnage_status append_buffer(dn_vk_batch *batch, VkCommandBuffer buffer)
{
    DN_TRY(DN_ARRAY_PUSH(&batch->buffers, buffer));
    last_part(batch)->count++;
    return DUNNAGE_OK;
}

static dunnage_status open_buffer(dn_vk_batch *batch)
{
    const dn_vk_device *device = batch->device;
    if (batch->open)
        return DUNNAGE_OK;
    if (batch->buffers_used == batch->own_buffers.count) {
        DN_TRY(DN_ARRAY_RESERVE(&batch->own_buffers, batch->buffers_used + 1));
        const VkCommandBufferAllocateInfo info = {
            .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
            .commandPool = batch->pool,
            .commandBufferCount = 1};
        DN_TRY(
            dn_vk_check(device->vk.vkAllocateCommandBuffers(
                            device->handle, &info, &batch->own_buffers.items[batch->buffers_used]),
                        "allocate a command buffer"));
        batch->own_buffers.count++;
    }
    VkCommandBuffer buffer = batch->own_buffers.items[batch->buffers_used++];
    const VkCommandBufferBeginInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
        .flags = batch->replayed ? VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT
                                 : VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    DN_TRY(dn_vk_check(device->vk.vkBeginCommandBuffer(buffer, &info), "begin recording"));
    batch->open = buffer;
    batch->bound = VK_NULL_HANDLE;
    return append_buffer(batch, buffer);
}

dunnage_status dn_vk_batch_commands(dn_vk_batch *batch, VkCommandBuffer *commands)
{
    DN_TRY(open_buffer(batch));
    *commands = batch->open;
    return DUNNAGE_OK;
}

static dunnage_status close_buffer(dn_vk_batch *batch)
{
    VkCommandBuffer buffer = batch->open;
    batch->open = VK_NULL_HANDLE;
    return buffer ? dn_vk_check(batch->device->vk.vkEndCommandBuffer(buffer), "record commands")
                  : DUNNAGE_OK;
}

dunnage_status dn_vk_batch_cut(dn_vk_batch *batch, dn_vk_part **part)
{
    DN_TRY(close_buffer(batch));
    DN_TRY(DN_ARRAY_PUSH(&batch->parts, (dn_vk_part){.first = batch->buffers.count}));
    *part = last_part(batch);
    return DUNNAGE_OK;
}

static dunnage_status charge(dn_vk_batch *batch, uint64_t cost)
{
    dn_vk_part *part = last_part(batch);
    if (part->cost && part->cost + cost > batch->device->submission_cost)
        DN_TRY(dn_vk_batch_cut(batch, &part));
    part->cost += cost;
    return DUNNAGE_OK;
}

dunnage_status dn_vk_batch_work(dn_vk_batch *batch, uint64_t cost, VkCommandBuffer *commands)
{
    DN_TRY(charge(batch, cost));
    DN_TRY(open_buffer(batch));
    batch->unordered = batch->unseen = true;
    batch->work_count++;
    *commands = batch->open;
    return DUNNAGE_OK;
}

/* Always of memory too, since some drivers drop a barrier that only orders execution. */
static dunnage_status record_barrier(dn_vk_batch *batch, VkPipelineStageFlags from,
                                     VkAccessFlags writes, VkPipelineStageFlags to,
                                     VkAccessFlags accesses)
{
    DN_TRY(open_buffer(batch));
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, writes, accesses};
    batch->device->vk.vkCmdPipelineBarrier(batch->open, from, to, 0, 1, &barrier, 0, NULL, 0, NULL);
    batch->unordered = false;
    return DUNNAGE_OK;
}

/* It names only the stages that the batch uses, which is cheaper on most devices. */
static dunnage_status order_work(dn_vk_batch *batch)
{
    if (!batch->unordered)
        return DUNNAGE_OK;
    VkAccessFlags writes = 0, reads = 0;
    if (batch->stages & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT) {
        writes |= VK_ACCESS_SHADER_WRITE_BIT;
        reads |= VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_UNIFORM_READ_BIT;
    }
    if (batch->stages & VK_PIPELINE_STAGE_TRANSFER_BIT) {
        writes |= VK_ACCESS_TRANSFER_WRITE_BIT;
        reads |= VK_ACCESS_TRANSFER_READ_BIT;
    }
    if (batch->stages & VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT)
        reads |= VK_ACCESS_INDIRECT_COMMAND_READ_BIT;
    return record_barrier(batch, batch->stages, writes, batch->stages, writes | reads);
}

dunnage_status dn_vk_batch_publish(dn_vk_batch *batch)
{
    if (!batch->unseen)
        return DUNNAGE_OK;
    batch->unseen = false;
    return record_barrier(batch, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_WRITE_BIT,
                          VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT,
                          VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT |
                              VK_ACCESS_HOST_READ_BIT);
}

static dunnage_status run_barrier(dn_vk_batch *batch, const dn_vk_op *op)
{
    (void)op;
    return order_work(batch);
}

dunnage_status dn_vk_prepare_barrier(dn_code *code)
{
    dn_vk_op *op = dn_code_append(code, sizeof *op);
    if (!op)
        return DUNNAGE_OUT_OF_MEMORY;
    *op = (dn_vk_op){run_barrier, 0};
    return DUNNAGE_OK;
}

static dunnage_status record_timestamp(dn_vk_batch *batch, size_t query)
{
    DN_TRY(open_buffer(batch));
    batch->device->vk.vkCmdWriteTimestamp(batch->open, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                          batch->queries, (uint32_t)query);
    return DUNNAGE_OK;
}

static dunnage_status record_entry(dn_vk_batch *batch, const dn_entry *entry)
{
    const bool timed = entry->times && batch->queries;
    if (entry->barrier)
        DN_TRY(order_work(batch));
    if (timed)
        DN_TRY(record_timestamp(batch, 2 * batch->timed.count));
    const dn_vk_op *op;
    for (size_t position = 0; (op = dn_code_next(entry->code, &position));)
        DN_TRY(op->record(batch, op));
    if (!timed)
        return DUNNAGE_OK;
    DN_TRY(record_timestamp(batch, 2 * batch->timed.count + 1));
    return DN_ARRAY_PUSH(&batch->timed, entry->times);
}

typedef struct replay_op {
    dn_vk_op base;
    const dn_vk_batch *batch;
} replay_op;

static dunnage_status record_inlined(dn_vk_batch *batch, const dn_vk_op *op)
{
    const dn_vk_batch *replayed = ((const replay_op *)op)->batch;
    if (replayed->pages.count) {
        batch->borrowed = replayed->pages.items[0];
        batch->borrowed.used = 0;
    }
    dunnage_status status = DUNNAGE_OK;
    for (size_t i = 0; !status && i < replayed->inlined_count; i++)
        status = record_entry(batch, &replayed->inlined[i]);
    batch->borrowed = (dn_vk_page){0};
    return status ? status : order_work(batch);
}

static dunnage_status record_replay(dn_vk_batch *batch, const dn_vk_op *op)
{
    const dn_vk_batch *replayed = ((const replay_op *)op)->batch;
    if (!replayed->buffers.count)
        return DUNNAGE_OK;
    for (size_t i = 0; i < replayed->acquired.count; i++)
        DN_TRY(dn_vk_batch_acquire(batch, replayed->acquired.items[i]));
    DN_TRY(close_buffer(batch));
    for (size_t i = 0; i < replayed->parts.count; i++) {
        const dn_vk_part *part = &replayed->parts.items[i];
        DN_TRY(charge(batch, part->cost));
        for (size_t k = 0; k < part->count; k++)
            DN_TRY(append_buffer(batch, replayed->buffers.items[part->first + k]));
    }
    /* The barrier that ends it serves this batch too. */
    batch->unordered = batch->unseen = false;
    return DUNNAGE_OK;
}

dunnage_status dn_vk_prepare_replay(dn_batch *base, dn_code *code)
{
    const dn_vk_batch *batch = (const dn_vk_batch *)base;
    if (code->count)
        DN_TRY(dn_vk_prepare_barrier(code));
    replay_op *op = dn_code_append(code, sizeof *op);
    if (!op)
        return DUNNAGE_OUT_OF_MEMORY;
    *op =
        (replay_op){{batch->inlined_count ? record_inlined : record_replay, batch->stages}, batch};
    return DUNNAGE_OK;
}

static dunnage_status reset(dn_vk_batch *batch)
{
    const dn_vk_device *device = batch->device;
    if (batch->buffers_used)
        DN_TRY(dn_vk_check(device->vk.vkResetCommandPool(device->handle, batch->pool, 0),
                           "reset a command pool"));
    dn_vk_scratch_reset(batch);
    batch->buffers_used = batch->buffers.count = batch->parts.count = batch->timed.count = 0;
    batch->open = VK_NULL_HANDLE;
    batch->stages = 0;
    batch->work_count = batch->inlined_count = batch->acquired.count = 0;
    batch->unordered = batch->unseen = false;
    return DN_ARRAY_PUSH(&batch->parts, (dn_vk_part){0});
}

/* Descriptor sets and further pages would have to be allocated again, which a replay must not. */
static bool suits_inlining(const dn_vk_batch *batch, size_t entry_count)
{
    return batch->replayed && entry_count <= DN_VK_MOST_INLINED &&
           batch->work_count <= DN_VK_MOST_INLINED && batch->page_in_use == 0 &&
           batch->sets_used == 0 && batch->stages == VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
}

dunnage_status dn_vk_batch_record(dn_batch *base, size_t count, const dn_entry *entries)
{
    dn_vk_batch *batch = (dn_vk_batch *)base;
    DN_TRY(reset(batch));
    DN_TRY(dn_vk_queries_reset(batch, count, entries));
    for (size_t i = 0; i < count; i++) {
        const dn_vk_op *op;
        for (size_t position = 0; (op = dn_code_next(entries[i].code, &position));)
            batch->stages |= op->stages;
    }
    for (size_t i = 0; i < count; i++)
        DN_TRY(record_entry(batch, &entries[i]));
    for (size_t i = 0; suits_inlining(batch, count) && i < count; i++)
        batch->inlined[batch->inlined_count++] = entries[i];
    DN_TRY(dn_vk_batch_publish(batch));
    DN_TRY(dn_vk_batch_release_all(batch));
    DN_TRY(close_buffer(batch));
    return dn_vk_scratch_flush(batch);
}

typedef struct semaphore_list {
    uint32_t count;
    VkSemaphore semaphores[DN_LANE_COUNT + 1];
    uint64_t values[DN_LANE_COUNT + 1];
} semaphore_list;

static void list_add(semaphore_list *list, dn_vk_semaphore_point point)
{
    if (point.semaphore && point.value) {
        list->semaphores[list->count] = point.semaphore;
        list->values[list->count++] = point.value;
    }
}

static VkResult submit_part(const dn_vk_batch *batch, const dn_submission *submission, size_t index)
{
    const dn_vk_device *device = batch->device;
    const dn_vk_lane *lane = &device->lanes[batch->base.lane];
    const dn_vk_part *part = &batch->parts.items[index];
    semaphore_list waits = {0}, signals = {0};
    list_add(&waits, part->wait);
    list_add(&signals, part->signal);
    for (int other = 0; index == 0 && other < DN_LANE_COUNT; other++)
        list_add(&waits,
                 (dn_vk_semaphore_point){device->lanes[other].timeline, submission->after[other]});
    if (index == batch->parts.count - 1)
        list_add(&signals, (dn_vk_semaphore_point){lane->timeline, submission->point});

    VkPipelineStageFlags stages[DN_LANE_COUNT + 1];
    for (size_t i = 0; i < DN_COUNT_OF(stages); i++)
        stages[i] = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    const VkTimelineSemaphoreSubmitInfo values = {
        .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
        .waitSemaphoreValueCount = waits.count,
        .pWaitSemaphoreValues = waits.values,
        .signalSemaphoreValueCount = signals.count,
        .pSignalSemaphoreValues = signals.values};
    const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                               .pNext = &values,
                               .waitSemaphoreCount = waits.count,
                               .pWaitSemaphores = waits.semaphores,
                               .pWaitDstStageMask = stages,
                               .commandBufferCount = (uint32_t)part->count,
                               .pCommandBuffers =
                                   part->count ? &batch->buffers.items[part->first] : NULL,
                               .signalSemaphoreCount = signals.count,
                               .pSignalSemaphores = signals.semaphores};
    dn_vk_lock_queue(device);
    const VkResult result = device->vk.vkQueueSubmit(lane->queue, 1, &info, VK_NULL_HANDLE);
    dn_vk_unlock_queue(device);
    return result;
}

dunnage_status dn_vk_submit(const dn_submission *submission)
{
    dn_vk_batch *batch = (dn_vk_batch *)submission->batch;
    if (batch->timed.count)
        batch->submitted_at = dn_clock_now();
    for (size_t i = 0; i < batch->parts.count; i++) {
        const dunnage_status status = dn_vk_check(submit_part(batch, submission, i), "submit work");
        /* Work that has half run can be neither repeated nor taken back. */
        if (status)
            return i == 0 ? status : DUNNAGE_DEVICE_LOST;
        batch->base.backend->submissions++;
    }
    return DUNNAGE_OK;
}
