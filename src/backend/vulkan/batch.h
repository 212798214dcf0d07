/* The Vulkan backend's code, and the batches that record it. */
#ifndef DN_BACKEND_VULKAN_BATCH_H
#define DN_BACKEND_VULKAN_BATCH_H

#include "backend/vulkan/device.h"

typedef struct dn_vk_batch dn_vk_batch;

/* The head of each record of code. */
typedef struct dn_vk_op {
    dunnage_status (*record)(dn_vk_batch *batch, const struct dn_vk_op *op);
    VkPipelineStageFlags stages;
} dn_vk_op;

typedef struct dn_vk_semaphore_point {
    VkSemaphore semaphore; /* Or none. */
    uint64_t value;
} dn_vk_semaphore_point;

/* What goes to the driver in one submission: a run of the batch's `buffers`. */
typedef struct dn_vk_part {
    size_t first, count;
    uint64_t cost;
    dn_vk_semaphore_point wait, signal; /* The application's. */
} dn_vk_part;

/* Parameter memory, with the descriptor through which the library's shaders read it. */
typedef struct dn_vk_page {
    dn_block *block;
    uint64_t used;
    VkDescriptorPool pool;
    VkDescriptorSet set;
} dn_vk_page;

/* Changing command buffers costs a device about as much as recording this many launches costs the
 * host, so a replay of no more is recorded anew in the batch that holds it. */
enum { DN_VK_MOST_INLINED = 4 };

struct dn_vk_batch {
    dn_batch base;
    dn_vk_device *device;
    bool replayed;

    /* These are kept, and used again by the next recording. */
    VkCommandPool pool;
    DN_ARRAY(VkCommandBuffer) own_buffers;
    DN_ARRAY(dn_vk_page) pages;
    DN_ARRAY(VkDescriptorPool) descriptor_pools;
    VkQueryPool queries;
    uint32_t query_capacity;
    size_t buffers_used, page_in_use, sets_used;

    DN_ARRAY(VkCommandBuffer) buffers; /* In order, with those of replayed batches among them. */
    DN_ARRAY(dn_vk_part) parts;
    DN_ARRAY(dn_times *) timed; /* Each has two queries. */
    /* The exportable buffers that it holds now; or, if it is replayed, that a replay must hold. */
    DN_ARRAY(VkBuffer) acquired;
    VkPipelineStageFlags stages;
    uint64_t submitted_at;
    size_t work_count, inlined_count;
    dn_entry inlined[DN_VK_MOST_INLINED]; /* All the entries, if replays record them anew. */

    /* While it records. */
    VkCommandBuffer open;
    VkPipeline bound;
    dn_vk_page borrowed; /* During an inlined replay, the page that holds its parameters already. */
    bool unordered;      /* Work has been recorded since the last barrier. */
    bool unseen;         /* ... since the last barrier that reaches the host. */
};

/* For ops: the command buffer in which to record work of this cost. */
dunnage_status dn_vk_batch_work(dn_vk_batch *batch, uint64_t cost, VkCommandBuffer *commands);
/* A barrier to everything, the host too. */
dunnage_status dn_vk_batch_publish(dn_vk_batch *batch);

/* For a barrier of an op's own. */
dunnage_status dn_vk_batch_commands(dn_vk_batch *batch, VkCommandBuffer *commands);

/* Ends the part, and gives the new one. */
dunnage_status dn_vk_batch_cut(dn_vk_batch *batch, dn_vk_part **part);

static inline void dn_vk_batch_bind(dn_vk_batch *batch, VkPipeline pipeline)
{
    if (batch->bound != pipeline)
        batch->device->vk.vkCmdBindPipeline(batch->open, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    batch->bound = pipeline;
}

/* scratch.c: what a batch lends to its ops. */

/* Copies up to DN_VK_PARAMETER_BYTES to where shaders can read them. */
dunnage_status dn_vk_batch_parameters(dn_vk_batch *batch, const void *data, size_t size,
                                      const dn_vk_page **page, uint32_t *offset);

/* For a layout of at most DN_MAX_PARAMETERS descriptors. */
dunnage_status dn_vk_batch_descriptors(dn_vk_batch *batch, VkDescriptorSetLayout layout,
                                       VkDescriptorSet *set);

void dn_vk_scratch_reset(dn_vk_batch *batch);
dunnage_status dn_vk_scratch_flush(dn_vk_batch *batch);
void dn_vk_scratch_destroy(dn_vk_batch *batch);

/* ownership.c: exportable buffers, which belong to their importers between batches. */

/* Does nothing if the batch holds the buffer already. */
dunnage_status dn_vk_batch_acquire(dn_vk_batch *batch, VkBuffer buffer);
dunnage_status dn_vk_batch_release_all(dn_vk_batch *batch);

/* timestamps.c: makes room for the entries that are timed, if the lane can time them. */
dunnage_status dn_vk_queries_reset(dn_vk_batch *batch, size_t count, const dn_entry *entries);

/* These are dn_backend_calls. */
dunnage_status dn_vk_prepare_works(dn_backend *backend, size_t count, const dn_work *works,
                                   bool compile_later, dn_code *code);
dunnage_status dn_vk_prepare_pair(dn_backend *backend, const dn_work works[2], dn_code *code);
dunnage_status dn_vk_compile(dn_backend *backend, dn_pool *pool, size_t count,
                             const dn_entry *entries);
dunnage_status dn_vk_prepare_copy(dn_backend *backend, dn_place to, dn_place from, uint64_t size,
                                  dn_code *code);
dunnage_status dn_vk_prepare_acquire(dn_block *block, dn_code *code);
dunnage_status dn_vk_prepare_replay(dn_batch *base, dn_code *code);
dunnage_status dn_vk_batch_create(dn_backend *backend, dn_lane lane, bool replayed,
                                  dn_batch **batch);
void dn_vk_batch_destroy(dn_batch *base);
dunnage_status dn_vk_batch_record(dn_batch *base, size_t count, const dn_entry *entries);
void dn_vk_batch_read_times(dn_batch *base);
dunnage_status dn_vk_submit(const dn_submission *submission);

void dn_vk_spare_batches_destroy(dn_vk_device *device);

/* Orders the code so far before the rest. */
dunnage_status dn_vk_prepare_barrier(dn_code *code);

#endif
