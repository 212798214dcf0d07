/* Tensors. A tensor is a view of a storage: an element type, a shape, signed strides and an offset,
 * all counted in elements. It never changes, so threads may share it; its elements change only
 * through a queue. A view keeps its storage alive. */
#ifndef DUNNAGE_TENSOR_H
#define DUNNAGE_TENSOR_H

#include <dunnage/core.h>

/* Kernels can use every kind. memory.h has the calls by which the host reaches the last two. */
typedef enum dunnage_memory_kind {
    DUNNAGE_MEMORY_DEVICE = 0, /* Fastest for kernels. The host only writes and reads copies. */
    DUNNAGE_MEMORY_HOST = 1,   /* The host's. A discrete GPU's kernels cross the bus for it. */
    DUNNAGE_MEMORY_SHARED = 2, /* Local to both, and moved as needed where they are apart. */
} dunnage_memory_kind;

typedef struct dunnage_arena dunnage_arena;

typedef struct dunnage_tensor_options {
    size_t struct_size;
    dunnage_memory_kind memory;
    bool zeroed;        /* By the device, without blocking. */
    uint64_t alignment; /* Of its device address: a power of two up to 2 MiB. Default: 256. */
    /* The rest are for device memory, and exclude each other. */
    bool often_written;   /* By the host. A small one then goes where writes need no staging. */
    bool exportable;      /* In an allocation of its own, for dunnage_tensor_export. */
    dunnage_arena *arena; /* From this arena, in place of the device's pool. */
    bool own_block; /* Of just its size, which goes back to the driver after it. It never spills. */
} dunnage_tensor_options;

/* A contiguous tensor in new storage, whose content is undefined. The rank is at most 12. */
DUNNAGE_API dunnage_status dunnage_tensor_create(dunnage_device *device, dunnage_dtype dtype,
                                                 int rank, const int64_t *shape,
                                                 const dunnage_tensor_options *options,
                                                 dunnage_tensor **tensor);

DUNNAGE_API dunnage_tensor *dunnage_tensor_retain(dunnage_tensor *tensor);

/* Safe while queued work still uses the tensor. */
DUNNAGE_API void dunnage_tensor_release(dunnage_tensor *tensor);

/* What these return lives as long as the tensor. */
DUNNAGE_API dunnage_device *dunnage_tensor_device(const dunnage_tensor *tensor);
DUNNAGE_API dunnage_dtype dunnage_tensor_dtype(const dunnage_tensor *tensor);
DUNNAGE_API int dunnage_tensor_rank(const dunnage_tensor *tensor);
DUNNAGE_API const int64_t *dunnage_tensor_shape(const dunnage_tensor *tensor);
DUNNAGE_API const int64_t *dunnage_tensor_strides(const dunnage_tensor *tensor);
DUNNAGE_API int64_t dunnage_tensor_offset(const dunnage_tensor *tensor);
DUNNAGE_API int64_t dunnage_tensor_element_count(const dunnage_tensor *tensor);

/* The size of the elements when packed, as dunnage_tensor_write and _read take them. */
DUNNAGE_API uint64_t dunnage_tensor_byte_count(const dunnage_tensor *tensor);

/* Whether the elements lie in row-major order without gaps. */
DUNNAGE_API bool dunnage_tensor_is_contiguous(const dunnage_tensor *tensor);

/* Sets the tensor, which may be any view, from packed row-major elements. `size` must be its byte
 * count. `data` is the caller's again on return; the call blocks only while staging is full, or for
 * 32 MiB and more. */
DUNNAGE_API dunnage_status dunnage_tensor_write(dunnage_queue *queue, dunnage_tensor *tensor,
                                                const void *data, size_t size);

/* The reverse. Blocks until the work that the tensor depends on is done, and reports that work's
 * data errors, such as a bad gather index. */
DUNNAGE_API dunnage_status dunnage_tensor_read(dunnage_queue *queue, const dunnage_tensor *tensor,
                                               void *data, size_t size);

/* Forgets the data errors of earlier work in the bytes that the tensor and its quantization span,
 * so that later work and reads take the elements as they are. After a scatter with a bad index, the
 * good updates have landed and all else is as it was. It is queued, and does not block. */
DUNNAGE_API dunnage_status dunnage_tensor_clear_error(dunnage_queue *queue, dunnage_tensor *tensor);

#endif
