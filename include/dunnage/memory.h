/* Memory: where tensors live, how the host reaches them, and how much is in use. A tensor's options
 * choose its kind of memory (see tensor.h). Threads may make all of these calls at once. */
#ifndef DUNNAGE_MEMORY_H
#define DUNNAGE_MEMORY_H

#include <dunnage/profile.h>
#include <dunnage/tensor.h>

/* ---- Transfers ---- */

/* As dunnage_tensor_write and _read, for a host array with signed strides, counted in elements.
 * `data` points at coordinate zero and is aligned to an element. */
DUNNAGE_API dunnage_status dunnage_tensor_write_strided(dunnage_queue *queue,
                                                        dunnage_tensor *tensor, const void *data,
                                                        const int64_t *strides);
DUNNAGE_API dunnage_status dunnage_tensor_read_strided(dunnage_queue *queue,
                                                       const dunnage_tensor *tensor, void *data,
                                                       const int64_t *strides);

/* ---- Memory from and for others ---- */

/* What another API needs to import a tensor's memory as an opaque file descriptor. */
typedef struct dunnage_export {
    size_t struct_size;
    int descriptor; /* The caller's, to close or to hand to the importer. */
    uint64_t allocation_size;
    uint64_t offset; /* Of the tensor's storage in the allocation, in bytes. */
    bool dedicated;  /* The importer must be told that it is a dedicated allocation. */
    uint8_t device_uuid[16];
} dunnage_export;

#endif
