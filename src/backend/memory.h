/* Memory as a backend hands it out: few, large blocks. */
#ifndef DN_BACKEND_MEMORY_H
#define DN_BACKEND_MEMORY_H

#include <dunnage/memory.h>

#include <stdatomic.h>

struct dn_backend;

/* Blocks, and the storages within them, start at and are padded to a multiple of this. So a shader
 * may load the whole aligned 16 bytes around any element, and no two storages share an atom of
 * non-coherent memory. */
enum { DN_STORAGE_ALIGNMENT = 256 };

typedef enum dn_memory_use {
    DN_MEMORY_COMPUTE,
    DN_MEMORY_UPLOAD,     /* Mapped: the host writes, a transfer reads. */
    DN_MEMORY_READBACK,   /* Mapped: the device writes, the host reads. */
    DN_MEMORY_PARAMETERS, /* Mapped: the host writes a little, kernels read it. */
    DN_MEMORY_INPUT,      /* As for compute, and mapped where that costs kernels nothing. */
    DN_MEMORY_SHARED,     /* Mapped: the host and kernels both read and write it. */
} dn_memory_use;

enum { DN_MEMORY_USE_COUNT = DN_MEMORY_SHARED + 1 };

/* The head of each backend's own struct. */
typedef struct dn_block {
    uint64_t address; /* As kernels see it. Only blocks that the caller lent may overlap. */
    uint64_t size;
    uint8_t *mapped; /* NULL if the host cannot reach it. */
    int type;        /* In the device's table. */
    bool foreign;    /* The application's buffer, which only the compute lane may touch. */
    uint64_t serial; /* The allocator's, for the blocks that it obtains. Never used again. */
} dn_block;

typedef struct dn_place {
    dn_block *block;
    uint64_t offset;
} dn_place;

static inline uint64_t dn_place_address(dn_place place)
{
    return place.block->address + place.offset;
}

/* A backend's memory, and the head of its own struct for that. Threads may share it. */
typedef struct dn_memory {
    /* In the best type for the use that has room. Compute memory never leaves a discrete GPU. */
    dunnage_status (*allocate)(struct dn_backend *backend, dn_memory_use use, uint64_t size,
                               dn_block **block);
    void (*free)(struct dn_backend *backend, dn_block *block);

    /* After the host wrote mapped bytes; before it reads them. Both widen to whole atoms. */
    dunnage_status (*flush)(struct dn_backend *backend, dn_block *block, uint64_t offset,
                            uint64_t size);
    dunnage_status (*invalidate)(struct dn_backend *backend, dn_block *block, uint64_t offset,
                                 uint64_t size);

    /* In exactly this type. */
    dunnage_status (*allocate_in)(struct dn_backend *backend, int type, uint64_t size,
                                  dn_block **block);

    /* A block around the caller's bytes, which start at or after its `mapped`. */
    dunnage_status (*import)(struct dn_backend *backend, void *data, uint64_t size,
                             dn_block **block);

    /* Compute memory for which `export` opens a new file descriptor. NULL on the CPU. */
    dunnage_status (*allocate_exportable)(struct dn_backend *backend, uint64_t size,
                                          dn_block **block);
    dunnage_status (*export)(struct dn_backend *backend, dn_block *block, dunnage_export *handle);

    /* The most that this device should hold in a heap, as things stand. */
    uint64_t (*budget)(struct dn_backend *backend, uint32_t heap);

    dunnage_device_profile table;
    atomic_uint_fast64_t heap_bytes[DUNNAGE_MAX_HEAPS];

    /* As in dunnage_counters. The backend counts the first two, and the runtime the rest. */
    atomic_uint_fast64_t driver_allocations, fallbacks;
    atomic_uint_fast64_t allocations, spills, uploaded_bytes, downloaded_bytes, staging_copies;
} dn_memory;

#endif
