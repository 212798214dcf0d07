/* Which memory type serves a use, and whether a transfer needs staging: pure functions of a
 * device's memory table. */
#ifndef DN_BACKEND_PLACEMENT_H
#define DN_BACKEND_PLACEMENT_H

#include "backend/memory.h"

#include <dunnage/tools.h>

/* VkMemoryPropertyFlagBits, for code that includes no Vulkan. */
enum {
    DN_TYPE_LOCAL = 0x1,
    DN_TYPE_VISIBLE = 0x2,
    DN_TYPE_COHERENT = 0x4,
    DN_TYPE_CACHED = 0x8,
};

/* One thread writes across a bus about as fast as into staging memory, which saves the device's
 * copy. Above this size several threads share the work, and the copy engine is the faster. */
enum { DN_DIRECT_WRITE_LIMIT = 256 << 10 };

typedef struct dn_placement {
    int count;                           /* 0 if no type will do. */
    int types[DUNNAGE_MAX_MEMORY_TYPES]; /* The best first. */
    const char *reason;                  /* For the first, or for there being none. */
} dn_placement;

/* `allowed` has a bit for each type that the buffer may use. */
dn_placement dn_placement_for(const dunnage_device_profile *table, uint32_t allowed,
                              dn_memory_use use, uint64_t size);

/* The types that ordinary buffers may use. */
uint32_t dn_buffer_types(const dunnage_device_profile *table);

dn_memory_route dn_route_upload(const dunnage_device_profile *table, int type, uint64_t size);
dn_memory_route dn_route_readback(const dunnage_device_profile *table, int type, uint64_t size);

/* Whether to pin the caller's memory for one transfer, in place of copying it through staging. */
bool dn_import_pays(const dunnage_device_profile *table, int threads, uint64_t size);

static inline bool dn_type_has(const dunnage_device_profile *table, int type, uint32_t flags)
{
    return (table->types[type].flags & flags) == flags;
}

static inline bool dn_has_bus(const dunnage_device_profile *table)
{
    return table->kind == DUNNAGE_DEVICE_DISCRETE_GPU;
}

#endif
