/* Device profiles: a GPU's memory table and limits, under Vulkan's flag bits. Given in a device's
 * options, a profile makes the Vulkan backend behave as that GPU on top of the real one. */
#ifndef DUNNAGE_PROFILE_H
#define DUNNAGE_PROFILE_H

#include <dunnage/device.h>

enum { DUNNAGE_MAX_HEAPS = 16, DUNNAGE_MAX_MEMORY_TYPES = 32 };

typedef struct dunnage_memory_heap {
    uint64_t size;
    uint32_t flags; /* VkMemoryHeapFlags */
} dunnage_memory_heap;

typedef struct dunnage_memory_type {
    uint32_t flags; /* VkMemoryPropertyFlags */
    uint32_t heap;
} dunnage_memory_type;

/* A limit of 0 means the real device's; any other holds where it is the stricter. */
struct dunnage_device_profile {
    size_t struct_size;
    char name[256];
    dunnage_device_kind kind;
    uint32_t heap_count, type_count;
    dunnage_memory_heap heaps[DUNNAGE_MAX_HEAPS];
    dunnage_memory_type types[DUNNAGE_MAX_MEMORY_TYPES];
    uint32_t buffer_types; /* A bit for each type that buffers may use. 0 means all. */
    bool dedicated_transfer_queue;
    uint64_t largest_allocation;
    uint64_t allocation_count;
    uint64_t non_coherent_atom;
    uint64_t storage_buffer_range;
    uint64_t storage_buffer_alignment;
    uint32_t workgroup_count[3];
    uint32_t push_constant_bytes;
};

/* The table and limits that an open device works by: its own, or its profile's. The CPU backend has
 * one heap and one type. */
DUNNAGE_API dunnage_status dunnage_device_get_profile(const dunnage_device *device,
                                                      dunnage_device_profile *profile);

#endif
