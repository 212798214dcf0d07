/* Memory as a backend hands it out: few, large blocks. */
#ifndef DN_BACKEND_MEMORY_H
#define DN_BACKEND_MEMORY_H

#include <dunnage/core.h>

struct dn_backend;

/* Blocks, and the storages within them, start at and are padded to a multiple of this. So a shader
 * may load the whole aligned 16 bytes around any element. */
enum { DN_STORAGE_ALIGNMENT = 256 };

typedef enum dn_memory_use {
    DN_MEMORY_COMPUTE,
    DN_MEMORY_UPLOAD,     /* Mapped: the host writes, a transfer reads. */
    DN_MEMORY_READBACK,   /* Mapped: the device writes, the host reads. */
    DN_MEMORY_PARAMETERS, /* Mapped: the host writes a little, kernels read it. */
} dn_memory_use;

/* The head of each backend's own struct. */
typedef struct dn_block {
    uint64_t address; /* As kernels see it. The blocks of one device never overlap. */
    uint64_t size;
    uint8_t *mapped; /* NULL if the host cannot reach it. */
} dn_block;

/* Threads may call these at once. */
typedef struct dn_memory_calls {
    dunnage_status (*allocate)(struct dn_backend *backend, dn_memory_use use, uint64_t size,
                               dn_block **block);
    void (*free)(struct dn_backend *backend, dn_block *block);

    /* After the host wrote mapped bytes; before it reads them. */
    dunnage_status (*flush)(struct dn_backend *backend, dn_block *block, uint64_t offset,
                            uint64_t size);
    dunnage_status (*invalidate)(struct dn_backend *backend, dn_block *block, uint64_t offset,
                                 uint64_t size);
} dn_memory_calls;

#endif
