/* The library's entry points. The factory is static and is never freed, since ONNX Runtime calls it
 * to free a value's allocator even after it has released it. */
#include "allocator.h"
#include "session.h"

static OrtMemoryInfo *memory;

static const char *get_name(const OrtEpFactory *factory)
{
    (void)factory;
    return EP_NAME;
}

static const char *get_vendor(const OrtEpFactory *factory)
{
    (void)factory;
    return "Dunnage";
}

static uint32_t get_vendor_id(const OrtEpFactory *factory)
{
    (void)factory;
    return EP_VENDOR;
}

static const char *get_version(const OrtEpFactory *factory)
{
    (void)factory;
    return dunnage_version();
}

/* ONNX Runtime finds no GPU in many containers, and those that it finds are not Vulkan's list. So
 * the provider has one entry, under the CPU, and its option chooses the device. */
static OrtStatus *get_devices(OrtEpFactory *factory, const OrtHardwareDevice *const *hardware,
                              size_t count, OrtEpDevice **entries, size_t capacity, size_t *made)
{
    *made = 0;
    for (size_t i = 0; i < count && capacity > 0; i++) {
        if (ort->HardwareDevice_Type(hardware[i]) != OrtHardwareDeviceType_CPU)
            continue;
        EP_TRY(ort_ep->CreateEpDevice(factory, hardware[i], NULL, NULL, &entries[0]));
        *made = 1;
        return ort_ep->EpDevice_AddAllocatorInfo(entries[0], memory);
    }
    return NULL;
}

static OrtStatus *create_session(OrtEpFactory *factory, const OrtHardwareDevice *const *hardware,
                                 const OrtKeyValuePairs *const *metadata, size_t count,
                                 const OrtSessionOptions *options, const OrtLogger *logger,
                                 OrtEp **session)
{
    (void)factory, (void)hardware, (void)metadata, (void)count;
    return ep_session_create(options, logger, memory, session);
}

static void release_session(OrtEpFactory *factory, OrtEp *session)
{
    (void)factory;
    ep_session_release(session);
}

static OrtStatus *create_allocator(OrtEpFactory *factory, const OrtMemoryInfo *info,
                                   const OrtKeyValuePairs *options, OrtAllocator **allocator)
{
    (void)factory, (void)info, (void)options;
    return ep_allocator_create(memory, NULL, allocator);
}

static void release_allocator(OrtEpFactory *factory, OrtAllocator *allocator)
{
    (void)factory;
    ep_allocator_release(allocator);
}

static OrtStatus *create_transfer(OrtEpFactory *factory, OrtDataTransferImpl **transfer)
{
    (void)factory;
    *transfer = &ep_data_transfer;
    return NULL;
}

/* The library orders work by the bytes that it touches, and needs no streams for that. */
static bool has_streams(const OrtEpFactory *factory)
{
    (void)factory;
    return false;
}

static OrtStatus *create_stream(OrtEpFactory *factory, const OrtMemoryDevice *device,
                                const OrtKeyValuePairs *options, OrtSyncStreamImpl **stream)
{
    (void)factory, (void)device, (void)options;
    *stream = NULL;
    return NULL;
}

static OrtEpFactory the_factory = {
    .ort_version_supported = EP_API_VERSION,
    .GetName = get_name,
    .GetVendor = get_vendor,
    .GetVendorId = get_vendor_id,
    .GetVersion = get_version,
    .GetSupportedDevices = get_devices,
    .CreateEp = create_session,
    .ReleaseEp = release_session,
    .CreateAllocator = create_allocator,
    .ReleaseAllocator = release_allocator,
    .CreateDataTransfer = create_transfer,
    .IsStreamAware = has_streams,
    .CreateSyncStreamForDevice = create_stream,
};

DUNNAGE_API OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base,
                                         const OrtLogger *logger, OrtEpFactory **factories,
                                         size_t capacity, size_t *count);
DUNNAGE_API OrtStatus *ReleaseEpFactory(OrtEpFactory *factory);

OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
                             OrtEpFactory **factories, size_t capacity, size_t *count)
{
    (void)name, (void)logger;
    if (!(ort = base->GetApi(EP_API_VERSION))) {
        ort = base->GetApi(1);
        return ep_fail(ORT_FAIL, "ONNX Runtime is %s; expected 1.%d or later",
                       base->GetVersionString(), EP_API_VERSION);
    }
    ort_ep = ort->GetEpApi();
    ort_release = strtol(base->GetVersionString() + strlen("1."), NULL, 10);
    if (!memory)
        EP_TRY(ort->CreateMemoryInfo_V2("Dunnage", OrtMemoryInfoDeviceType_GPU, EP_VENDOR, 0,
                                        OrtDeviceMemoryType_DEFAULT, 0, OrtDeviceAllocator,
                                        &memory));
    *count = capacity > 0;
    if (capacity > 0)
        factories[0] = &the_factory;
    return NULL;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *factory)
{
    (void)factory;
    return NULL;
}
