/* dunnage/vulkan.h: the one file of the runtime that knows its backend. */
#include "backend/vulkan/instance.h"
#include "backend/vulkan/interop.h"
#include "backend/vulkan/memory.h"
#include "base/interrupt.h"
#include "base/sized.h"
#include "runtime/queue/enqueue.h"
#include "runtime/sharing/sharing.h"
#include "runtime/user/use.h"

#include <inttypes.h>
#include <stdlib.h>

/* Kernels take storages that start on a multiple of this. */
enum { STORAGE_START = 16 };

void dunnage_vulkan_require_features(VkPhysicalDeviceVulkan11Features *vulkan11,
                                     VkPhysicalDeviceVulkan12Features *vulkan12)
{
    if (!vulkan11 || !vulkan12)
        return;
    dn_vk_features features = {.v11 = *vulkan11, .v12 = *vulkan12};
    dn_vk_features_require(&features);
    *vulkan11 = features.v11;
    *vulkan12 = features.v12;
}

const char *dunnage_vulkan_optional_extension(size_t index)
{
    return dn_vk_extension_name(index);
}

static dunnage_status request_tensor_cores(const dunnage_vulkan_handles *given, void *features)
{
    dunnage_vulkan_handles handles;
    DN_TRY(DN_SIZED_READ(given, &handles));
    DN_REQUIRE(handles.instance && handles.physical_device,
               "instance and physical_device must both be set");
    DN_REQUIRE(features, "features is NULL; expected a chain of Vulkan's feature structs");
    return dn_vk_request_tensor_cores(&handles, features);
}

dunnage_status dunnage_vulkan_request_tensor_cores(const dunnage_vulkan_handles *handles,
                                                   void *features)
{
    return dn_within("vulkan_request_tensor_cores", request_tensor_cores(handles, features));
}

typedef struct adoption {
    const dunnage_vulkan_handles *handles;
    const VkDeviceCreateInfo *created;
} adoption;

static dunnage_status open_adopted(const void *context, const dunnage_device_options *options,
                                   dn_pool *pool, dn_backend **backend)
{
    (void)pool;
    const adoption *given = context;
    dunnage_vulkan_handles handles;
    DN_TRY(DN_SIZED_READ(given->handles, &handles));
    DN_REQUIRE(handles.instance && handles.physical_device && handles.device && handles.queue,
               "instance, physical_device, device and queue must all be set");
    DN_REQUIRE(!handles.lock_queue == !handles.unlock_queue,
               "only one of lock_queue and unlock_queue is set");
    DN_REQUIRE(given->created, "created is NULL; expected what vkCreateDevice was given");
    return dn_vk_adopt(&handles, given->created, options, backend);
}

dunnage_status dunnage_vulkan_adopt(const dunnage_vulkan_handles *handles,
                                    const VkDeviceCreateInfo *created,
                                    const dunnage_device_options *options, dunnage_device **device)
{
    return dn_within("vulkan_adopt", dn_device_create(open_adopted, &(adoption){handles, created},
                                                      options, device));
}

static dunnage_status check_device(const dunnage_device *device)
{
    DN_REQUIRE(device, "device is NULL");
    DN_REQUIRE(device->backend->info.kind != DUNNAGE_DEVICE_CPU,
               "the device is the CPU backend; expected a Vulkan device");
    return DUNNAGE_OK;
}

dunnage_status dunnage_vulkan_get_handles(const dunnage_device *device,
                                          dunnage_vulkan_handles *handles)
{
    DN_TRY(dn_within("vulkan_get_handles", check_device(device)));
    const dn_vk_device *own = dn_vk_device_of(device->backend);
    const dunnage_vulkan_handles known = {.instance = own->instance.handle,
                                          .physical_device = own->physical,
                                          .device = own->handle,
                                          .queue_family = own->lanes[DN_LANE_COMPUTE].family,
                                          .queue = own->lanes[DN_LANE_COMPUTE].queue,
                                          .get_instance_proc_addr = own->instance.find,
                                          .lock_queue = own->lock_queue,
                                          .unlock_queue = own->unlock_queue,
                                          .lock_context = own->lock_context};
    return dn_within("vulkan_get_handles", DN_SIZED_WRITE(handles, &known));
}

/* The block over an application's buffer. It is its storage's mirror only to end with it. */
typedef struct wrapped_buffer {
    dn_mirror mirror;
    dn_vk_block block;
    dunnage_device *device;
    dn_range range;
} wrapped_buffer;

static dunnage_status move_nothing(dn_mirror *mirror, dunnage_queue *queue, const dn_view *view)
{
    (void)mirror, (void)queue, (void)view;
    return DUNNAGE_OK;
}

static void end_wrapping(dn_mirror *mirror)
{
    wrapped_buffer *wrapped = (wrapped_buffer *)mirror;
    dn_interrupt_defer();
    (void)dn_device_await(wrapped->device, &wrapped->block.base, wrapped->range, true);
    dn_interrupt_allow();
    free(wrapped);
}

static dunnage_status describe_block(dunnage_device *device, VkBuffer buffer, uint64_t size,
                                     dn_vk_block *block)
{
    const dn_vk_device *own = dn_vk_device_of(device->backend);
    const VkBufferDeviceAddressInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                            .buffer = buffer};
    const uint64_t address = own->vk.vkGetBufferDeviceAddress(own->handle, &info);
    DN_REQUIRE(address && address % STORAGE_START == 0,
               "the buffer's address is 0x%" PRIx64 "; expected a multiple of %d", address,
               STORAGE_START);
    /* Its memory type is not known, and with no mapping it hardly matters. */
    *block = (dn_vk_block){.base = {.address = address, .size = size, .foreign = true},
                           .buffer = buffer};
    return DUNNAGE_OK;
}

static dunnage_status wrap(dunnage_device *device, VkBuffer buffer, uint64_t size, uint64_t offset,
                           dn_view *view, dunnage_tensor **tensor)
{
    DN_TRY(check_device(device));
    DN_REQUIRE(buffer && tensor, "buffer or tensor is NULL");
    const uint64_t bytes = dn_view_range(view).end, element = dn_dtype_bytes(view->dtype, 1);
    DN_REQUIRE(offset % element == 0, "offset is %" PRIu64 "; expected a multiple of %" PRIu64,
               offset, element);
    DN_REQUIRE(offset <= size && bytes <= size - offset,
               "%" PRIu64 " bytes at offset %" PRIu64 " do not fit a buffer of %" PRIu64, bytes,
               offset, size);
    dn_vk_block block;
    DN_TRY(describe_block(device, buffer, size, &block));

    dn_storage *storage;
    DN_TRY(dn_storage_create(device, DN_MEMORY_COMPUTE, 0, &storage));
    wrapped_buffer *wrapped = malloc(sizeof *wrapped);
    dunnage_status status = wrapped ? DUNNAGE_OK : DN_FAIL_MEMORY();
    if (wrapped) {
        const uint64_t lead = offset % STORAGE_START;
        *wrapped = (wrapped_buffer){{move_nothing, move_nothing, end_wrapping},
                                    block,
                                    device,
                                    {offset - lead, offset + bytes}};
        storage->mirror = &wrapped->mirror;
        storage->block = &wrapped->block.base;
        storage->offset = offset - lead;
        storage->size = lead + bytes;
        view->offset = (int64_t)lead * 8 / dunnage_dtype_bits(view->dtype);
        status = dn_tensor_wrap(storage, view, tensor);
    }
    dn_storage_release(storage);
    return status;
}

dunnage_status dunnage_vulkan_wrap_buffer(dunnage_device *device, VkBuffer buffer, uint64_t size,
                                          uint64_t offset, dunnage_dtype dtype, int rank,
                                          const int64_t *shape, dunnage_tensor **tensor)
{
    dn_view view;
    const dunnage_status status = dn_view_contiguous(dtype, rank, shape, &view);
    return dn_within("vulkan_wrap_buffer",
                     status ? status : wrap(device, buffer, size, offset, &view, tensor));
}

static dunnage_status locate(const dunnage_tensor *tensor, dunnage_vulkan_location *location)
{
    DN_REQUIRE(tensor, "tensor is NULL");
    dn_storage *storage = tensor->storage;
    DN_TRY(check_device(storage->device));
    const dn_place place = dn_use_place(&(dn_use){.storage = storage, .view = tensor->view});
    DN_REQUIRE(place.block, "the tensor is empty or belongs to a graph, and so has no memory");
    DN_REQUIRE(tensor->view.offset * dunnage_dtype_bits(tensor->view.dtype) % 8 == 0,
               "the tensor starts in the middle of a byte");
    DN_REQUIRE(!storage->mirror || place.block->foreign || dn_sharing_has_one_home(storage),
               "the tensor moves between the host and the device, and so has no one place");
    const dunnage_vulkan_location known = {.buffer = dn_vk_block_buffer(place.block),
                                           .offset = place.offset,
                                           .address = dn_place_address(place)};
    return DN_SIZED_WRITE(location, &known);
}

dunnage_status dunnage_vulkan_locate(const dunnage_tensor *tensor,
                                     dunnage_vulkan_location *location)
{
    return dn_within("vulkan_locate", locate(tensor, location));
}

static dunnage_status add_semaphore(dunnage_queue *queue, dn_vk_semaphore_point point, bool signal)
{
    DN_TRY(dn_queue_check_real(queue));
    DN_TRY(check_device(queue->device));
    DN_REQUIRE(point.semaphore, "timeline is VK_NULL_HANDLE");
    DN_REQUIRE(point.value || !signal, "value is 0, which a timeline has always reached");
    dn_scheduler *scheduler = queue->device->scheduler;
    /* In one submission with a wait, earlier work could not be seen to end before it. */
    if (!signal)
        DN_TRY(dn_scheduler_flush(scheduler));

    dn_command *command;
    DN_TRY(dn_scheduler_draft(scheduler, 0, &command));
    command->fence = true;
    command->open_ended = !signal;
    DN_TRY(dn_queue_add(queue, dn_vk_prepare_semaphore(point, signal, &command->body.code),
                        signal ? "signal semaphore" : "wait for semaphore", command));
    return signal ? dn_scheduler_flush(scheduler) : DUNNAGE_OK;
}

dunnage_status dunnage_vulkan_wait(dunnage_queue *queue, VkSemaphore timeline, uint64_t value)
{
    return dn_within("vulkan_wait",
                     add_semaphore(queue, (dn_vk_semaphore_point){timeline, value}, false));
}

dunnage_status dunnage_vulkan_signal(dunnage_queue *queue, VkSemaphore timeline, uint64_t value)
{
    return dn_within("vulkan_signal",
                     add_semaphore(queue, (dn_vk_semaphore_point){timeline, value}, true));
}
