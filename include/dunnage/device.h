/* Devices: where tensors live and work runs. Threads may share a device. */
#ifndef DUNNAGE_DEVICE_H
#define DUNNAGE_DEVICE_H

#include <dunnage/core.h>

typedef struct dunnage_device_profile dunnage_device_profile;

typedef struct dunnage_device_options {
    size_t struct_size;
    int threads; /* Host threads for CPU kernels and staging. Default: one for each usable core. */
    const dunnage_device_profile *profile; /* Behave as this GPU; see profile.h. It is copied. */
    uint64_t memory_budget; /* The most bytes to take for tensors in device memory. */
    bool allow_spill;       /* Past a budget, tensors go to host memory instead of failing. */
    bool strict_memory;     /* Any spill or fallback is an error. */
    bool debug_memory;      /* Poison and guard memory; see dunnage_device_check_memory. */
    /* Compiled pipelines are kept between runs in $DUNNAGE_CACHE_DIR, or else in dunnage/ in the
     * user's cache folder. This option, or DUNNAGE_CACHE_DIR set to nothing, turns that off. */
    bool no_pipeline_cache;
    int : 32;             /* Programs built for 0.1.0 leave this undefined. */
    bool no_tensor_cores; /* Products of 16-bit floats run on the kernels that float32 does. */
} dunnage_device_options;

typedef enum dunnage_device_kind {
    DUNNAGE_DEVICE_CPU = 0,            /* The CPU backend. */
    DUNNAGE_DEVICE_DISCRETE_GPU = 1,   /* Its memory is across a bus. */
    DUNNAGE_DEVICE_INTEGRATED_GPU = 2, /* It shares the host's memory. */
    DUNNAGE_DEVICE_SOFTWARE = 3,       /* Vulkan on the CPU, such as lavapipe. */
} dunnage_device_kind;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): new fields must come last. */
typedef struct dunnage_device_info {
    size_t struct_size;
    char id[32]; /* What dunnage_device_open takes: "cpu", "vulkan:0", ... */
    char name[256];
    char driver[256];
    char unusable[256]; /* Why the device cannot be opened; empty if it can. */
    dunnage_device_kind kind;
    uint64_t largest_allocation; /* In bytes. No tensor's storage is larger. */
    bool tensor_cores;           /* Products and convolutions of float16 run on them. */
} dunnage_device_info;

/* Describes up to `capacity` devices, the CPU first, and counts all of them. Having no Vulkan is no
 * failure. */
DUNNAGE_API dunnage_status dunnage_device_list(size_t capacity, dunnage_device_info *infos,
                                               size_t *count);

/* Opens "cpu", "vulkan" (the best Vulkan device), "vulkan:N", or "auto" or NULL (a real GPU where
 * there is one, else the CPU). Blocks while the driver starts. */
DUNNAGE_API dunnage_status dunnage_device_open(const char *id,
                                               const dunnage_device_options *options,
                                               dunnage_device **device);

DUNNAGE_API dunnage_device *dunnage_device_retain(dunnage_device *device);

/* The device closes, after waiting for its work, once its tensors and queues are released too. */
DUNNAGE_API void dunnage_device_release(dunnage_device *device);

DUNNAGE_API dunnage_status dunnage_device_describe(const dunnage_device *device,
                                                   dunnage_device_info *info);

/* Totals since the device was opened. */
typedef struct dunnage_counters {
    size_t struct_size;
    uint64_t allocations;        /* Storages handed out. */
    uint64_t driver_allocations; /* Blocks taken from the driver or the system. */
    uint64_t uploaded_bytes;
    uint64_t downloaded_bytes;
    uint64_t kernels; /* Enqueued, replays included. */
    uint64_t barriers;
    uint64_t submissions;
    uint64_t staging_copies; /* Pieces of transfers that went through staging memory. */
    uint64_t spills;         /* Storages meant for device memory that are in host memory. */
    uint64_t fallbacks;      /* Blocks in a memory type that was not the first choice. */
    uint64_t spilled_bytes;  /* Of the spills. */
    /* No total: the most that was held at once of what `memory_budget` counts. */
    uint64_t peak_device_bytes;
} dunnage_counters;

DUNNAGE_API dunnage_status dunnage_device_get_counters(const dunnage_device *device,
                                                       dunnage_counters *counters);

#endif
