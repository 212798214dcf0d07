#include "device.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ep_device *open_devices;
static dunnage_counters closed_counters;

static void add_counters(dunnage_counters *sum, const ep_device *device)
{
    dunnage_counters more = {.struct_size = sizeof more};
    (void)dunnage_device_get_counters(device->handle, &more);
    sum->allocations += more.allocations;
    sum->driver_allocations += more.driver_allocations;
    sum->uploaded_bytes += more.uploaded_bytes;
    sum->downloaded_bytes += more.downloaded_bytes;
    sum->kernels += more.kernels;
    sum->barriers += more.barriers;
    sum->submissions += more.submissions;
    sum->staging_copies += more.staging_copies;
    sum->spills += more.spills;
    sum->fallbacks += more.fallbacks;
    sum->spilled_bytes += more.spilled_bytes;
    if (more.peak_device_bytes > sum->peak_device_bytes)
        sum->peak_device_bytes = more.peak_device_bytes;
}

void dunnage_provider_get_counters(dunnage_counters *counters)
{
    pthread_mutex_lock(&lock);
    dunnage_counters sum = closed_counters;
    for (const ep_device *device = open_devices; device; device = device->next)
        add_counters(&sum, device);
    pthread_mutex_unlock(&lock);
    sum.struct_size = counters->struct_size;
    memcpy(counters, &sum, sum.struct_size < sizeof sum ? sum.struct_size : sizeof sum);
}

static void close_device(ep_device *device)
{
    dunnage_queue_release(device->transfers);
    dunnage_device_release(device->handle);
    free(device->name);
    free(device);
}

static OrtStatus *open_device(const char *id, uint64_t budget, ep_device **result)
{
    ep_device *device = malloc(sizeof *device);
    if (!device)
        return ep_fail_memory();
    *device = (ep_device){
        .name = strdup(id),
        .budget = budget,
        .info.struct_size = sizeof device->info,
        .users = 1,
        .turn = PTHREAD_MUTEX_INITIALIZER,
    };
    if (!device->name) {
        free(device);
        return ep_fail_memory();
    }
    dunnage_status status = dunnage_device_open(
        id, DUNNAGE_OPTIONS(dunnage_device_options, .memory_budget = budget), &device->handle);
    if (!status)
        status = dunnage_device_describe(device->handle, &device->info);
    if (!status)
        status = dunnage_queue_create(device->handle, NULL, &device->transfers);
    OrtStatus *failure = ep_check(status);
    if (failure)
        close_device(device);
    else
        *result = device;
    return failure;
}

/* With the lock held. The device gains a user. */
static ep_device *share(const char *id)
{
    for (ep_device *device = open_devices; device; device = device->next) {
        if (!device->budget && (!strcmp(id, device->name) || !strcmp(id, device->info.id))) {
            device->users++;
            return device;
        }
    }
    return NULL;
}

OrtStatus *ep_device_open(const char *id, uint64_t budget, ep_device **result)
{
    pthread_mutex_lock(&lock);
    *result = budget ? NULL : share(id);
    pthread_mutex_unlock(&lock);
    if (*result)
        return NULL;

    /* Only opening, which is slow on a GPU, tells which device a new name stands for. */
    ep_device *opened;
    EP_TRY(open_device(id, budget, &opened));
    pthread_mutex_lock(&lock);
    *result = budget ? NULL : share(opened->info.id);
    if (!*result) {
        opened->next = open_devices;
        *result = open_devices = opened;
    }
    pthread_mutex_unlock(&lock);
    if (*result != opened)
        close_device(opened);
    return NULL;
}

ep_device *ep_device_retain(ep_device *device)
{
    pthread_mutex_lock(&lock);
    if (device)
        device->users++;
    pthread_mutex_unlock(&lock);
    return device;
}

void ep_device_release(ep_device *device)
{
    pthread_mutex_lock(&lock);
    const bool last = device && --device->users == 0;
    if (last) {
        ep_device **link = &open_devices;
        while (*link != device)
            link = &(*link)->next;
        *link = device->next;
        add_counters(&closed_counters, device);
    }
    pthread_mutex_unlock(&lock);
    if (last)
        close_device(device);
}
