/* Launching a user's kernel: its arguments checked against the device's limits, and bound. */
#include "backend/vulkan/batch.h"
#include "backend/vulkan/memory.h"
#include "backend/vulkan/user.h"

#include <inttypes.h>
#include <string.h>

/* DunnageView of dunnage/view.glsl. */
typedef struct shader_view {
    uint64_t address;
    uint32_t element_bytes, count, rank;
    uint32_t shape[DN_MAX_RANK];
    int32_t strides[DN_MAX_RANK];
} shader_view;

_Static_assert(DN_MAX_RANK == 12, "view.glsl has room for 12 axes");

typedef struct bound_argument {
    dunnage_parameter parameter;
    union {
        shader_view view;
        VkDescriptorBufferInfo buffer;
        VkDescriptorImageInfo image;
    };
} bound_argument;

typedef struct user_launch_op {
    dn_vk_op base;
    const dn_vk_kernel *kernel;
    uint64_t cost;
    uint32_t groups[3];
    VkDescriptorBufferInfo indirect; /* Where the groups are read instead, if it has a buffer. */
    uint8_t constants[DN_MAX_CONSTANT_BYTES];
    size_t count;
    bound_argument arguments[];
} user_launch_op;

static dunnage_status bind_sets(dn_vk_batch *batch, const user_launch_op *launch)
{
    const dn_vk_device *device = batch->device;
    const dn_vk_kernel *kernel = launch->kernel;
    VkDescriptorSet sets[DN_MAX_SETS] = {0};
    for (uint32_t set = 0; set < kernel->set_count; set++)
        DN_TRY(dn_vk_batch_descriptors(batch, kernel->set_layouts[set], &sets[set]));

    VkWriteDescriptorSet writes[DN_MAX_PARAMETERS];
    uint32_t count = 0;
    for (size_t i = 0; i < launch->count; i++) {
        const bound_argument *argument = &launch->arguments[i];
        const dunnage_parameter *parameter = &argument->parameter;
        if (dn_passes_by_binding(parameter->passing))
            writes[count++] =
                (VkWriteDescriptorSet){.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                       .dstSet = sets[parameter->set],
                                       .dstBinding = parameter->binding,
                                       .descriptorCount = 1,
                                       .descriptorType = dn_vk_descriptor_type(parameter->passing),
                                       .pImageInfo = &argument->image,
                                       .pBufferInfo = &argument->buffer};
    }
    device->vk.vkUpdateDescriptorSets(device->handle, count, writes, 0, NULL);
    device->vk.vkCmdBindDescriptorSets(batch->open, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->layout,
                                       0, kernel->set_count, sets, 0, NULL);
    return DUNNAGE_OK;
}

static dunnage_status record_launch(dn_vk_batch *batch, const dn_vk_op *op)
{
    const user_launch_op *launch = (const user_launch_op *)op;
    const dn_vk_kernel *kernel = launch->kernel;
    uint8_t constants[DN_MAX_CONSTANT_BYTES];
    memcpy(constants, launch->constants, sizeof constants);
    for (size_t i = 0; i < launch->count; i++) {
        const bound_argument *argument = &launch->arguments[i];
        if (argument->parameter.passing != DUNNAGE_AS_VIEW)
            continue;
        const dn_vk_page *page;
        uint32_t offset;
        DN_TRY(
            dn_vk_batch_parameters(batch, &argument->view, sizeof argument->view, &page, &offset));
        const uint64_t address = page->block->address + offset;
        memcpy(&constants[argument->parameter.offset], &address, sizeof address);
    }

    VkCommandBuffer commands;
    DN_TRY(dn_vk_batch_work(batch, launch->cost, &commands));
    dn_vk_batch_bind(batch, kernel->pipeline);
    if (kernel->set_count)
        DN_TRY(bind_sets(batch, launch));
    const struct VolkDeviceTable *vk = &batch->device->vk;
    vk->vkCmdPushConstants(commands, kernel->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                           kernel->push_bytes, constants);
    if (launch->indirect.buffer)
        vk->vkCmdDispatchIndirect(commands, launch->indirect.buffer, launch->indirect.offset);
    else
        vk->vkCmdDispatch(commands, launch->groups[0], launch->groups[1], launch->groups[2]);
    return DUNNAGE_OK;
}

static dunnage_status describe_view(const dn_view *view, uint64_t address, shader_view *described)
{
    const int64_t count = dn_view_count(view);
    const dn_span span = count ? dn_view_span(view) : (dn_span){view->offset, view->offset};
    if (count > INT32_MAX || span.last - span.first > INT32_MAX)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "a view for a shader must stay within 2^31 elements");
    *described = (shader_view){.address = address,
                               .element_bytes = (uint32_t)dn_dtype_bytes(view->dtype, 1),
                               .count = (uint32_t)count,
                               .rank = (uint32_t)view->rank};
    for (int axis = 0; axis < view->rank; axis++) {
        described->shape[axis] = (uint32_t)view->shape[axis];
        described->strides[axis] = view->shape[axis] > 1 ? (int32_t)view->strides[axis] : 0;
    }
    return DUNNAGE_OK;
}

static dunnage_status describe_buffer(const dn_vk_device *device, dunnage_passing passing,
                                      dn_place place, uint64_t size, VkDescriptorBufferInfo *info)
{
    const dunnage_device_profile *table = &device->base.memory->table;
    const VkPhysicalDeviceLimits *limits = &device->properties.limits;
    const bool uniform = passing == DUNNAGE_AS_UNIFORM_BUFFER;
    const uint64_t alignment =
        uniform ? limits->minUniformBufferOffsetAlignment : table->storage_buffer_alignment;
    const uint64_t range = uniform ? limits->maxUniformBufferRange : table->storage_buffer_range;
    DN_REQUIRE(place.block, "an empty tensor cannot be bound as a buffer");
    if (place.offset % alignment)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "it starts %" PRIu64 " bytes past a multiple of %" PRIu64
                       ", the device's alignment for such a buffer",
                       place.offset % alignment, alignment);
    if (size > range)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "it has %" PRIu64 " bytes; the device binds at most %" PRIu64
                       " as such a buffer",
                       size, range);
    *info = (VkDescriptorBufferInfo){dn_vk_block_buffer(place.block), place.offset, size};
    return DUNNAGE_OK;
}

static dunnage_status bind_argument(user_launch_op *op, const dn_launch_argument *given,
                                    bound_argument *bound)
{
    const dunnage_passing passing = bound->parameter.passing;
    if (dn_passes_image(passing)) {
        const dn_vk_image *image = (const dn_vk_image *)given->image;
        if (passing == DUNNAGE_AS_STORAGE_IMAGE && !image->storable)
            return DN_FAIL(DUNNAGE_UNSUPPORTED,
                           "the device cannot store to an image of this format");
        bound->image =
            (VkDescriptorImageInfo){image->sampler, image->view, VK_IMAGE_LAYOUT_GENERAL};
        op->cost += dn_texel_bytes(&image->format) * image->format.width * image->format.height;
        return DUNNAGE_OK;
    }

    const uint64_t size = dn_dtype_bytes(given->view->dtype, dn_view_count(given->view));
    const uint64_t address = given->place.block ? dn_place_address(given->place) : 0;
    op->cost += size;
    if (passing == DUNNAGE_AS_VIEW)
        return describe_view(given->view, address, &bound->view);
    if (passing != DUNNAGE_AS_ADDRESS)
        return describe_buffer(op->kernel->device, passing, given->place, size, &bound->buffer);
    memcpy(&op->constants[bound->parameter.offset], &address, sizeof address);
    return DUNNAGE_OK;
}

static dunnage_status check_addresses(const dn_vk_kernel *kernel, const dn_launch *launch)
{
    for (uint32_t left = kernel->constant_addresses; left; left &= left - 1) {
        uint64_t address;
        const size_t offset = (size_t)__builtin_ctz(left) * sizeof address;
        memcpy(&address, &launch->constants[offset], sizeof address);
        DN_REQUIRE(address && offset + sizeof address <= launch->constants_size,
                   "the shader follows the address at offset %zu of its push constants, which "
                   "neither a parameter nor the constants give",
                   offset);
    }
    return DUNNAGE_OK;
}

dunnage_status dn_vk_prepare_launch(dn_resource *resource, const dn_launch *launch, dn_code *code)
{
    const dn_vk_kernel *kernel = (const dn_vk_kernel *)resource;
    const uint32_t *most = kernel->device->base.memory->table.workgroup_count;
    for (int axis = 0; axis < 3; axis++) {
        if (launch->groups[axis] > most[axis])
            return DN_FAIL(DUNNAGE_UNSUPPORTED, "%u groups on axis %d; the device's limit is %u",
                           launch->groups[axis], axis, most[axis]);
    }
    if (launch->constants_size > kernel->push_bytes)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "constants_size is %zu; the device's limit is %u",
                       launch->constants_size, kernel->push_bytes);
    DN_TRY(check_addresses(kernel, launch));

    user_launch_op *op = dn_code_append(code, sizeof *op + launch->count * sizeof(bound_argument));
    if (!op)
        return DUNNAGE_OUT_OF_MEMORY;
    *op = (user_launch_op){.base = {record_launch, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT},
                           .kernel = kernel,
                           .count = launch->count};
    if (launch->indirect.block) {
        op->base.stages |= VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT;
        op->indirect.buffer = dn_vk_block_buffer(launch->indirect.block);
        op->indirect.offset = launch->indirect.offset;
    }
    memcpy(op->groups, launch->groups, sizeof op->groups);
    memcpy(op->constants, launch->constants, sizeof op->constants);
    for (size_t i = 0; i < launch->count; i++) {
        op->arguments[i] = (bound_argument){.parameter = launch->parameters[i]};
        const dunnage_status status = bind_argument(op, &launch->arguments[i], &op->arguments[i]);
        if (status) {
            dn_message_prefix("parameter %zu", i);
            return status;
        }
    }
    return DUNNAGE_OK;
}
