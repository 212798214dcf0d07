#include "allocator.h"

#include "memory.h"

typedef struct ep_allocator {
    OrtAllocator calls;
    const OrtMemoryInfo *info;
    ep_device *device;
} ep_allocator;

static void *allocate(OrtAllocator *allocator, size_t size)
{
    return ep_memory_allocate(((ep_allocator *)allocator)->device, size);
}

static void deallocate(OrtAllocator *allocator, void *address)
{
    (void)allocator;
    ep_memory_free(address);
}

static const OrtMemoryInfo *get_info(const OrtAllocator *allocator)
{
    return ((const ep_allocator *)allocator)->info;
}

OrtStatus *ep_allocator_create(const OrtMemoryInfo *info, ep_device *device, OrtAllocator **result)
{
    ep_allocator *allocator = malloc(sizeof *allocator);
    if (!allocator)
        return ep_fail_memory();
    *allocator = (ep_allocator){
        {.version = EP_API_VERSION, .Alloc = allocate, .Free = deallocate, .Info = get_info},
        info,
        ep_device_retain(device),
    };
    *result = &allocator->calls;
    return NULL;
}

void ep_allocator_release(OrtAllocator *allocator)
{
    ep_device_release(((ep_allocator *)allocator)->device);
    free(allocator);
}

/* ---- Transfers ---- */

static bool is_ours(const OrtMemoryDevice *memory)
{
    return ort_ep->MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_GPU &&
           ort_ep->MemoryDevice_GetVendorId(memory) == EP_VENDOR;
}

static bool is_hosts(const OrtMemoryDevice *memory)
{
    return ort_ep->MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_CPU;
}

bool ep_holds(const OrtValue *value)
{
    return is_ours(ort_ep->Value_GetMemoryDevice(value));
}

static bool can_copy(const OrtDataTransferImpl *transfer, const OrtMemoryDevice *from,
                     const OrtMemoryDevice *to)
{
    (void)transfer;
    return is_ours(from) ? is_ours(to) || is_hosts(to) : is_hosts(from) && is_ours(to);
}

static OrtStatus *copy_value(const OrtValue *from, OrtValue *to)
{
    size_t size, room;
    const void *source;
    void *target;
    EP_TRY(ort->GetTensorSizeInBytes(from, &size));
    EP_TRY(ort->GetTensorSizeInBytes(to, &room));
    if (size != room)
        return ep_fail(ORT_INVALID_ARGUMENT, "a value of %zu bytes is copied to one of %zu", size,
                       room);
    if (size == 0)
        return NULL;
    EP_TRY(ort->GetTensorData(from, &source));
    EP_TRY(ort->GetTensorMutableData(to, &target));
    if (!ep_holds(to))
        return ep_memory_read(source, target, size);
    return (ep_holds(from) ? ep_memory_copy : ep_memory_write)(target, source, size);
}

static OrtStatus *copy_values(OrtDataTransferImpl *transfer, const OrtValue **from, OrtValue **to,
                              OrtSyncStream **streams, size_t count)
{
    (void)transfer, (void)streams;
    for (size_t i = 0; i < count; i++)
        EP_TRY(copy_value(from[i], to[i]));
    return NULL;
}

static void keep_transfer(OrtDataTransferImpl *transfer)
{
    (void)transfer;
}

OrtDataTransferImpl ep_data_transfer = {
    .ort_version_supported = EP_API_VERSION,
    .Release = keep_transfer,
    .CanCopy = can_copy,
    .CopyTensors = copy_values,
};
