/* From jobs and copies to code: what the kernels launch, kept until a batch records it. */
#include "backend/vulkan/batch.h"
#include "backend/vulkan/memory.h"
#include "backend/vulkan/pipelines.h"
#include "base/integer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct launch_op {
    dn_vk_op base;
    dn_vk_variant *variant;
    uint64_t cost;
    uint32_t groups, parameter_size;
    uint8_t parameters[];
} launch_op;

/* Records `rows` rows of `columns` groups, from `first_row` on. */
static dunnage_status record_rows(dn_vk_batch *batch, const launch_op *launch, uint32_t columns,
                                  uint32_t first_row, uint32_t rows, uint64_t cost)
{
    const dn_vk_device *device = batch->device;
    VkPipelineLayout layout = device->pipelines->layout;
    VkCommandBuffer commands;
    DN_TRY(dn_vk_batch_work(batch, cost, &commands));
    dn_vk_batch_bind(batch, launch->variant->pipeline);
    if (launch->parameter_size > DN_VK_PUSH_BYTES) {
        const dn_vk_page *page;
        uint32_t offset;
        DN_TRY(dn_vk_batch_parameters(batch, launch->parameters, launch->parameter_size, &page,
                                      &offset));
        device->vk.vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1,
                                           &page->set, 1, &offset);
    } else if (launch->parameter_size) {
        device->vk.vkCmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                      launch->parameter_size, launch->parameters);
    }
    if (first_row)
        device->vk.vkCmdDispatchBase(commands, 0, first_row, 0, columns, rows, 1);
    else
        device->vk.vkCmdDispatch(commands, columns, rows, 1);
    return DUNNAGE_OK;
}

/* The groups are folded into rows where one row may not be that long, and where the launch is too
 * much for one submission, so that it can be cut between rows. */
static dunnage_status record_launch(dn_vk_batch *batch, const dn_vk_op *op)
{
    const launch_op *launch = (const launch_op *)op;
    const uint32_t *most = batch->base.backend->memory->table.workgroup_count;
    const uint64_t budget = batch->device->submission_cost;
    if (launch->groups <= most[0] && launch->cost <= budget)
        return record_rows(batch, launch, launch->groups, 0, 1, launch->cost);

    const int64_t slices = DN_MAX(dn_divide_up((int64_t)launch->cost, (int64_t)budget), 1);
    const int64_t fewest_rows = dn_divide_up(launch->groups, most[0]);
    const int64_t columns =
        dn_divide_up(launch->groups, DN_MAX(fewest_rows, DN_MIN(slices, most[1])));
    const int64_t rows = dn_divide_up(launch->groups, columns), step = DN_MAX(rows / slices, 1);
    for (int64_t row = 0; row < rows; row += step) {
        const int64_t count = DN_MIN(step, rows - row);
        DN_TRY(record_rows(batch, launch, (uint32_t)columns, (uint32_t)row, (uint32_t)count,
                           launch->cost / (uint64_t)rows * (uint64_t)count));
    }
    return DUNNAGE_OK;
}

typedef struct encoder {
    dn_vk_encoder base;
    dn_vk_device *device;
    dn_code *code;
    bool compile_later;
    uint64_t groups; /* Of all its launches. */
    bool uncompiled; /* One of them is. */
} encoder;

static dunnage_status add_launch(dn_vk_encoder *base, const dn_vk_launch *launch)
{
    encoder *self = (encoder *)base;
    const uint32_t *most = self->device->base.memory->table.workgroup_count;
    if (!launch->groups)
        return DUNNAGE_OK;
    if (launch->groups > (uint64_t)most[0] * most[1])
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "%s: the device cannot run %" PRIu32 " workgroups",
                       launch->shader->name, launch->groups);
    dn_vk_variant *variant;
    DN_TRY(dn_vk_variant_find(self->device, launch, &variant));
    if (!variant->pipeline && !self->compile_later)
        DN_TRY(dn_vk_variants_compile(self->device, NULL, 1, &variant));

    launch_op *op = dn_code_append(self->code, sizeof *op + launch->parameter_size);
    if (!op)
        return DUNNAGE_OUT_OF_MEMORY;
    *op = (launch_op){.base = {record_launch, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT},
                      .variant = variant,
                      .groups = launch->groups,
                      .parameter_size = (uint32_t)launch->parameter_size};
    if (launch->parameter_size)
        memcpy(op->parameters, launch->parameters, launch->parameter_size);
    self->groups += launch->groups;
    self->uncompiled |= !variant->pipeline;
    return DUNNAGE_OK;
}

static dunnage_status add_barrier(dn_vk_encoder *base)
{
    return dn_vk_prepare_barrier(((encoder *)base)->code);
}

/* A pipeline that the job is likely to need at other extents. It runs nothing. */
typedef struct foreseen_op {
    dn_vk_op base;
    dn_vk_variant *variant;
} foreseen_op;

static dunnage_status record_foreseen(dn_vk_batch *batch, const dn_vk_op *op)
{
    (void)batch, (void)op;
    return DUNNAGE_OK;
}

static dunnage_status add_foreseen(dn_vk_encoder *base, const dn_vk_launch *launch)
{
    encoder *self = (encoder *)base;
    dn_vk_variant *variant;
    DN_TRY(dn_vk_variant_find(self->device, launch, &variant));
    foreseen_op *op = dn_code_append(self->code, sizeof *op);
    if (!op)
        return DUNNAGE_OUT_OF_MEMORY;
    *op = (foreseen_op){.base.record = record_foreseen, .variant = variant};
    return DUNNAGE_OK;
}

static dunnage_status skip_barrier(dn_vk_encoder *base)
{
    (void)base;
    return DUNNAGE_OK;
}

/* A job that its kernel would refuse at other extents is no failure now. */
static dunnage_status foresee(encoder *self, const dn_work *work)
{
    self->base.launch = add_foreseen;
    self->base.barrier = skip_barrier;
    const dunnage_status status = work->job->kind == DN_JOB_MOVE
                                      ? dn_vk_foresee_move(&self->base, work)
                                      : dn_vk_foresee_compute(&self->base, work);
    return status == DUNNAGE_UNSUPPORTED ? DUNNAGE_OK : status;
}

/* Each launch takes a share of the works' cost, by its groups. */
static void share_cost(const encoder *self, size_t count, const dn_work *works)
{
    double cost = 0;
    for (size_t i = 0; i < count; i++)
        cost += (double)dn_job_cost(works[i].job);
    launch_op *op;
    for (size_t position = 0; (op = dn_code_next(self->code, &position));) {
        if (op->base.record == record_launch)
            op->cost = (uint64_t)(cost * op->groups / (double)self->groups);
    }
}

/* The check of a compute job rehearses its encoding, which refuses the same jobs. So it is only
 * worth its time for one so large that it may have too many parts. */
static dunnage_status check_work(const dn_vk_device *device, const dn_work *work)
{
    const bool checks =
        work->job->kind == DN_JOB_MOVE || dn_job_cost(work->job) > device->submission_cost;
    return checks ? dn_backend_check(&device->base, work->job) : DUNNAGE_OK;
}

dunnage_status dn_vk_prepare_works(dn_backend *backend, size_t count, const dn_work *works,
                                   bool compile_later, dn_code *code)
{
    dn_vk_device *device = dn_vk_device_of(backend);
    encoder self = {.base = {&device->limits, add_launch, add_barrier, .replayed = compile_later},
                    .device = device,
                    .code = code,
                    .compile_later = compile_later};
    for (size_t i = 0; i < count; i++)
        DN_TRY(check_work(device, &works[i]));
    for (size_t first = 0, moves; first < count; first += moves) {
        moves = dn_leading_moves(count - first, &works[first]);
        DN_TRY(moves ? dn_vk_encode_move(&self.base, moves, &works[first])
                     : dn_vk_encode_compute(&self.base, &works[first++]));
    }
    share_cost(&self, count, works);
    /* Only a program that has to wait for the compiler anyway looks ahead. */
    const bool looks_ahead =
        self.uncompiled && count == 1 && dn_job_is_varying(works->job) && !device->limits.software;
    return looks_ahead ? foresee(&self, works) : DUNNAGE_OK;
}

dunnage_status dn_vk_prepare_pair(dn_backend *backend, const dn_work works[2], dn_code *code)
{
    dn_vk_device *device = dn_vk_device_of(backend);
    encoder self = {.base = {&device->limits, add_launch, add_barrier, .replayed = true},
                    .device = device,
                    .code = code,
                    .compile_later = true};
    DN_TRY(dn_vk_encode_pair(&self.base, works));
    share_cost(&self, 2, works);
    return DUNNAGE_OK;
}

typedef DN_ARRAY(dn_vk_variant *) variant_list;

/* Of a launch, or with `foreseen` of a foreseen_op; else NULL. */
static dn_vk_variant *variant_of(const dn_vk_op *op, bool foreseen)
{
    if (foreseen)
        return op->record == record_foreseen ? ((const foreseen_op *)op)->variant : NULL;
    return op->record == record_launch ? ((const launch_op *)op)->variant : NULL;
}

/* Each is listed once, so that no thread waits for another's. */
static dunnage_status list_uncompiled(size_t count, const dn_entry *entries, bool foreseen,
                                      variant_list *list)
{
    for (const dn_entry *entry = entries; entry < entries + count; entry++) {
        const dn_vk_op *op;
        for (size_t position = 0; (op = dn_code_next(entry->code, &position));) {
            dn_vk_variant *variant = variant_of(op, foreseen);
            bool wanted = variant && !variant->pipeline;
            for (size_t i = 0; wanted && i < list->count; i++)
                wanted = list->items[i] != variant;
            if (wanted)
                DN_TRY(DN_ARRAY_PUSH(list, variant));
        }
    }
    return DUNNAGE_OK;
}

dunnage_status dn_vk_compile(dn_backend *backend, dn_pool *pool, size_t count,
                             const dn_entry *entries)
{
    /* Looking ahead delays a first run by no more than this many compilations. */
    enum { FORESEEN_PER_THREAD = 4 };
    variant_list list = {0};
    dunnage_status status = list_uncompiled(count, entries, false, &list);
    const size_t most = list.count + (size_t)dn_pool_threads(pool) * FORESEEN_PER_THREAD;
    if (!status && list.count > 0)
        status = list_uncompiled(count, entries, true, &list);
    list.count = DN_MIN(list.count, most);
    if (!status)
        status = dn_vk_variants_compile(dn_vk_device_of(backend), pool, list.count, list.items);
    free(list.items);
    return status;
}

typedef struct copy_op {
    dn_vk_op base;
    VkBuffer to, from;
    VkBufferCopy region;
} copy_op;

static dunnage_status record_copy(dn_vk_batch *batch, const dn_vk_op *op)
{
    const copy_op *copy = (const copy_op *)op;
    const uint64_t most = batch->device->submission_cost / 2;
    for (uint64_t done = 0; done < copy->region.size; done += most) {
        const VkBufferCopy piece = {copy->region.srcOffset + done, copy->region.dstOffset + done,
                                    DN_MIN(copy->region.size - done, most)};
        VkCommandBuffer commands;
        DN_TRY(dn_vk_batch_work(batch, 2 * piece.size, &commands));
        batch->device->vk.vkCmdCopyBuffer(commands, copy->from, copy->to, 1, &piece);
    }
    return DUNNAGE_OK;
}

dunnage_status dn_vk_prepare_copy(dn_backend *backend, dn_place to, dn_place from, uint64_t size,
                                  dn_code *code)
{
    (void)backend;
    copy_op *op = dn_code_append(code, sizeof *op);
    if (!op)
        return DUNNAGE_OUT_OF_MEMORY;
    *op = (copy_op){{record_copy, VK_PIPELINE_STAGE_TRANSFER_BIT},
                    dn_vk_block_buffer(to.block),
                    dn_vk_block_buffer(from.block),
                    {from.offset, to.offset, size}};
    return DUNNAGE_OK;
}
