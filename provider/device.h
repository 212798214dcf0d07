/* The devices that sessions use. Sessions without a budget share one, so that a value can pass
 * between them where it lies. Threads may share all of this. */
#ifndef EP_DEVICE_H
#define EP_DEVICE_H

#include "provider.h"

#include <pthread.h>

typedef struct ep_device {
    dunnage_device *handle;
    dunnage_queue *transfers;
    char *name; /* By which it was opened, such as "auto". */
    uint64_t budget;
    dunnage_device_info info;
    size_t users;
    struct ep_device *next;

    /* Only with a budget, and so for one session. */
    struct ep_runner *runners;
    size_t runner_count;
    pthread_mutex_t turn; /* Held while any of them runs. */
} ep_device;

OrtStatus *ep_device_open(const char *id, uint64_t budget, ep_device **result);

/* Both take NULL. */
ep_device *ep_device_retain(ep_device *device);
void ep_device_release(ep_device *device);

/* The totals of all devices that the provider has opened in this process. */
DUNNAGE_API void dunnage_provider_get_counters(dunnage_counters *counters);

#endif
