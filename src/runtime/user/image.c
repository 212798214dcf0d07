#include "runtime/user/image.h"

#include "base/integer.h"
#include "base/sized.h"
#include "runtime/scheduler/scheduler.h"
#include "runtime/user/use.h"

#include <inttypes.h>
#include <stdlib.h>

/* Addresses have 57 bits at most, and are extended with zeros or with ones. */
#define IMAGE_ADDRESSES ((uint64_t)1 << 62)

dunnage_status dn_image_check(const dunnage_queue *queue, const dunnage_image *image)
{
    DN_REQUIRE(image, "an image is NULL");
    DN_REQUIRE(image->device == dunnage_queue_device(queue),
               "an image is on another device than the queue");
    const dn_tracer *tracer = dn_queue_tracer(queue);
    if (tracer && !tracer->takes_images)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "a graph takes no images; a recording does");
    return DUNNAGE_OK;
}

dunnage_status dn_image_declare(dn_body *body, const dunnage_image *image, dunnage_access_mode mode)
{
    DN_TRY(dn_body_keep(body, image->resource));
    /* Writing part of it must not clear an error in the rest. */
    if (mode != DUNNAGE_ACCESS_DISCARD)
        DN_TRY(DN_ARRAY_PUSH(&body->accesses, (dn_access){.range = image->range}));
    if (mode == DUNNAGE_ACCESS_READ)
        return DUNNAGE_OK;
    return DN_ARRAY_PUSH(&body->accesses, (dn_access){image->range, true, 1});
}

static dunnage_status clear(const dunnage_image *image)
{
    const dunnage_device *device = image->device;
    dn_command *command;
    DN_TRY(dn_scheduler_draft(device->scheduler, 0, &command));
    dunnage_status status = dn_image_declare(&command->body, image, DUNNAGE_ACCESS_DISCARD);
    if (!status)
        status = device->backend->calls->prepare_image(image->resource, DN_IMAGE_CLEAR,
                                                       (dn_place){0}, &command->body.code);
    if (!status)
        return dn_scheduler_add(device->scheduler, NULL, "clear image", command);
    dn_scheduler_drop(device->scheduler, command);
    return status;
}

static dunnage_status create(dunnage_device *device, const dn_image_format *format,
                             dunnage_image **image)
{
    dn_backend *backend = device->backend;
    if (!backend->calls->image_create)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "only a Vulkan device has images");
    dunnage_image *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    /* Far enough apart that merged accesses never reach from one to the next. */
    const uint64_t address = IMAGE_ADDRESSES + device->images_made++ * 2 * DN_STORAGE_ALIGNMENT;
    *made = (dunnage_image){.references = 1,
                            .device = dunnage_device_retain(device),
                            .format = *format,
                            .range = {address, address + 1}};
    dunnage_status status = backend->calls->image_create(backend, format, &made->resource);
    if (!status)
        status = clear(made);
    if (status)
        dunnage_image_release(made);
    else
        *image = made;
    return status;
}

static dunnage_status describe(dunnage_dtype dtype, int64_t height, int64_t width, int channels,
                               const dunnage_image_options *given, dn_image_format *format)
{
    dunnage_image_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    DN_REQUIRE(dtype == DUNNAGE_UINT8 || dtype == DUNNAGE_FLOAT16 || dtype == DUNNAGE_FLOAT32,
               "dtype is %s; expected uint8, float16 or float32", dunnage_dtype_name(dtype));
    DN_REQUIRE(channels == 1 || channels == 4, "channels is %d; expected 1 or 4", channels);
    DN_REQUIRE(height > 0 && width > 0 && height <= INT32_MAX && width <= INT32_MAX,
               "the image is %" PRId64 " × %" PRId64 "; expected sides from 1 to 2^31 - 1", height,
               width);
    *format = (dn_image_format){dtype,          channels,      (uint32_t)width, (uint32_t)height,
                                options.linear, options.repeat};
    return DUNNAGE_OK;
}

dunnage_status dunnage_image_create(dunnage_device *device, dunnage_dtype dtype, int64_t height,
                                    int64_t width, int channels,
                                    const dunnage_image_options *options, dunnage_image **image)
{
    DN_REQUIRE(device && image, "image_create: device or image is NULL");
    dn_image_format format;
    const dunnage_status status = describe(dtype, height, width, channels, options, &format);
    return dn_within("image_create", status ? status : create(device, &format, image));
}

dunnage_image *dunnage_image_retain(dunnage_image *image)
{
    if (image)
        dn_refcount_retain(&image->references);
    return image;
}

void dunnage_image_release(dunnage_image *image)
{
    if (!image || !dn_refcount_release(&image->references))
        return;
    dn_scheduler_forget(image->device->scheduler, image->range);
    dn_resource_release(image->resource);
    dunnage_device_release(image->device);
    free(image);
}

typedef struct copy_call {
    dn_call base;
    dunnage_image *image; /* Retained. */
} copy_call;

static dunnage_status prepare_copy(const dn_call *call, size_t count, const dn_use *texels,
                                   dn_body *body)
{
    (void)count;
    const dunnage_image *image = ((const copy_call *)call)->image;
    const bool into_image = texels->mode == DUNNAGE_ACCESS_READ;
    DN_TRY(
        dn_image_declare(body, image, into_image ? DUNNAGE_ACCESS_DISCARD : DUNNAGE_ACCESS_READ));
    return image->device->backend->calls->prepare_image(image->resource,
                                                        into_image ? DN_IMAGE_WRITE : DN_IMAGE_READ,
                                                        dn_use_place(texels), &body->code);
}

static void destroy_copy(dn_call *call)
{
    dunnage_image_release(((copy_call *)call)->image);
    free(call);
}

static dunnage_status copy_packed(dunnage_queue *queue, dunnage_image *image, const dn_use *texels)
{
    copy_call *call = malloc(sizeof *call);
    if (!call)
        return DN_FAIL_MEMORY();
    const char *label = texels->mode == DUNNAGE_ACCESS_READ ? "copy to image" : "copy from image";
    *call = (copy_call){
        {.references = 1, .label = label, .prepare = prepare_copy, .destroy = destroy_copy},
        dunnage_image_retain(image)};
    const dunnage_status status = dn_queue_call(queue, &call->base, 1, texels);
    dn_call_release(&call->base);
    return status;
}

static dunnage_status check_texels(const dn_image_format *format, const dn_view *view)
{
    const dn_view wanted = {.rank = view->rank == 2 && format->channels == 1 ? 2 : 3,
                            .shape = {format->height, format->width, format->channels}};
    DN_REQUIRE(view->dtype == format->dtype && dn_view_same_shape(view, &wanted),
               "the tensor is %s %s; expected %s %s", dunnage_dtype_name(view->dtype),
               dn_shape_text(view->rank, view->shape).text, dunnage_dtype_name(format->dtype),
               dn_shape_text(wanted.rank, wanted.shape).text);
    return DUNNAGE_OK;
}

static dunnage_status copy(dunnage_queue *queue, dunnage_image *image, const dunnage_tensor *tensor,
                           dunnage_access_mode mode)
{
    DN_REQUIRE(queue, "queue is NULL");
    DN_TRY(dn_image_check(queue, image));
    dn_use use, packed;
    DN_TRY(dn_use_of(queue, 0, tensor, mode, &use));
    DN_TRY(dn_tensor_check_unpacked("the tensor", tensor));
    DN_TRY(check_texels(&image->format, &use.view));
    const uint64_t alignment = DN_MAX(dn_texel_bytes(&image->format), 4);
    if (dn_view_is_contiguous(&use.view) && dn_use_place(&use).offset % alignment == 0)
        return copy_packed(queue, image, &use);

    dn_storage *storage;
    DN_TRY(dn_storage_create(image->device, DN_MEMORY_COMPUTE, dn_use_packed_size(&use), &storage));
    dunnage_status status = dn_use_stand_in(queue, &use, storage, &packed);
    if (!status)
        status = copy_packed(queue, image, &packed);
    if (!status)
        status = dn_use_write_back(queue, &use, &packed);
    dn_storage_release(storage);
    return status;
}

dunnage_status dunnage_image_copy_from_tensor(dunnage_queue *queue, dunnage_image *image,
                                              const dunnage_tensor *tensor)
{
    return dn_within("image_copy_from_tensor", copy(queue, image, tensor, DUNNAGE_ACCESS_READ));
}

dunnage_status dunnage_image_copy_to_tensor(dunnage_queue *queue, dunnage_image *image,
                                            dunnage_tensor *tensor)
{
    return dn_within("image_copy_to_tensor", copy(queue, image, tensor, DUNNAGE_ACCESS_DISCARD));
}
