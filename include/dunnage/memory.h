/* Memory: where tensors live, how the host reaches them, and how much is in use. A tensor's options
 * choose its kind of memory (see tensor.h). Threads may make all of these calls at once. */
#ifndef DUNNAGE_MEMORY_H
#define DUNNAGE_MEMORY_H

#include <dunnage/profile.h>
#include <dunnage/queue.h>
#include <dunnage/tensor.h>

/* ---- Host and shared memory ---- */

/* Gives the host its turn at a tensor in host or shared memory. Blocks until the commands that
 * conflict with `mode` are done and the elements are on the host. `*data` points at coordinate
 * zero, is the same each time, and goes with the tensor's strides; it is NULL for an empty tensor.
 * Every mode but DUNNAGE_ACCESS_DISCARD reports a data error in the elements.
 *
 * The host may touch the tensor's elements from this call until dunnage_tensor_unmap, and at no
 * other time. A storage has one mapping that writes, or any number that only read. Meanwhile a
 * command or mapping that would conflict with that, on any part of the storage, is refused. */
DUNNAGE_API dunnage_status dunnage_tensor_map(dunnage_queue *queue, dunnage_tensor *tensor,
                                              dunnage_access_mode mode, void **data);

/* Does not block. What the host wrote moves when a command first needs it. */
DUNNAGE_API dunnage_status dunnage_tensor_unmap(dunnage_tensor *tensor);

/* Starts moving what is stale of a shared tensor to DUNNAGE_MEMORY_DEVICE or _HOST, ahead of its
 * use there. Does not block, and does nothing for other tensors. */
DUNNAGE_API dunnage_status dunnage_tensor_prefetch(dunnage_queue *queue,
                                                   const dunnage_tensor *tensor,
                                                   dunnage_memory_kind to);

/* ---- Transfers ---- */

/* As dunnage_tensor_write and _read, for a host array with signed strides, counted in elements.
 * `data` points at coordinate zero and is aligned to an element. */
DUNNAGE_API dunnage_status dunnage_tensor_write_strided(dunnage_queue *queue,
                                                        dunnage_tensor *tensor, const void *data,
                                                        const int64_t *strides);
DUNNAGE_API dunnage_status dunnage_tensor_read_strided(dunnage_queue *queue,
                                                       const dunnage_tensor *tensor, void *data,
                                                       const int64_t *strides);

/* Enqueues a copy for the copy engine, which runs beside kernels: the fastest way between host and
 * device memory. The tensors have one type and shape, are contiguous in whole bytes, and do not
 * overlap; dunnage_op_copy takes any others. Does not block. */
DUNNAGE_API dunnage_status dunnage_queue_transfer(dunnage_queue *queue, const dunnage_tensor *from,
                                                  dunnage_tensor *to);

/* Copies any view from the device of `queue` to that of `to_queue`. It blocks, and reports data
 * errors, as a read of `source` does; the result is then written, or queued on `to_queue`. If
 * `*result` is NULL it is made: contiguous, with the source's quantization or packing. A given one
 * is any view of the same type, shape and packing, and then neither is quantized. Between queues of
 * one device this is dunnage_op_copy. */
DUNNAGE_API dunnage_status dunnage_tensor_send(dunnage_queue *queue, const dunnage_tensor *source,
                                               dunnage_queue *to_queue, dunnage_tensor **result);

/* ---- Memory from and for others ---- */

typedef struct dunnage_wrap_options {
    size_t struct_size;
    bool read_only;                 /* Whatever would write the tensor is refused. */
    void (*release)(void *context); /* Called once the memory is the caller's again. */
    void *context;
} dunnage_wrap_options;

/* A tensor in host memory over the caller's own, with no copy. `data` points at coordinate zero and
 * is aligned to an element; NULL strides mean packed. The memory must stay valid until the last
 * view is released, which blocks until queued work is done with it. On Vulkan this pins the pages,
 * which pays for memory that is used many times, and is DUNNAGE_UNSUPPORTED where the driver
 * cannot. There, wrap any bytes only once at a time: commands on two such tensors are not ordered.
 */
DUNNAGE_API dunnage_status dunnage_tensor_wrap_host(dunnage_device *device, dunnage_dtype dtype,
                                                    int rank, const int64_t *shape,
                                                    const int64_t *strides, void *data,
                                                    const dunnage_wrap_options *options,
                                                    dunnage_tensor **tensor);

/* What another API needs to import a tensor's memory as an opaque file descriptor. */
typedef struct dunnage_export {
    size_t struct_size;
    int descriptor; /* The caller's, to close or to hand to the importer. */
    uint64_t allocation_size;
    uint64_t offset; /* Of the tensor's storage in the allocation, in bytes. */
    bool dedicated;  /* The importer must be told that it is a dedicated allocation. */
    uint8_t device_uuid[16];
    /* The rest is for Vulkan, whose importer must have the same two UUIDs and memory type. */
    uint64_t buffer_size; /* Of the exclusive buffer, of DUNNAGE_VULKAN_BUFFER_USAGE, over it. */
    uint8_t driver_uuid[16];
    uint32_t memory_type_index; /* The real device's, also under a profile. */
} dunnage_export;

/* For a view of a tensor that was created exportable. Does not wait for the tensor's work. Queued
 * work acquires the memory from VK_QUEUE_FAMILY_EXTERNAL, and has released it again by the time
 * that it is done, or that a later dunnage_vulkan_signal is seen. */
DUNNAGE_API dunnage_status dunnage_tensor_export(const dunnage_tensor *tensor,
                                                 dunnage_export *handle);

/* ---- Arenas ---- */

/* `size` bytes of device memory, from which tensors are cut one after another. Each is rounded up
 * to 256 bytes. They keep the memory alive. */
DUNNAGE_API dunnage_status dunnage_arena_create(dunnage_device *device, uint64_t size,
                                                dunnage_arena **arena);

DUNNAGE_API void dunnage_arena_release(dunnage_arena *arena);

/* Starts again from the first byte, without blocking: queued work is still ordered. Earlier tensors
 * stay valid handles, but share their bytes with later ones. */
DUNNAGE_API void dunnage_arena_reset(dunnage_arena *arena);

DUNNAGE_API uint64_t dunnage_arena_used(const dunnage_arena *arena);

/* ---- Accounting ---- */

typedef struct dunnage_tensor_placement {
    size_t struct_size;
    dunnage_memory_kind memory;
    int type;     /* In the device's table, of the bytes that kernels use; -1 if there are none. */
    bool spilled; /* Meant for device memory, but in host memory. */
} dunnage_tensor_placement;

DUNNAGE_API dunnage_status dunnage_tensor_get_placement(const dunnage_tensor *tensor,
                                                        dunnage_tensor_placement *placement);

typedef struct dunnage_heap_usage {
    size_t struct_size;
    uint64_t budget_bytes; /* What the driver would let this device hold now. */
    uint64_t held_bytes;   /* In blocks from the driver. */
    uint64_t used_bytes;   /* Of those, by tensors and staging. */
} dunnage_heap_usage;

/* For a heap of the table that dunnage_device_get_profile gives. */
DUNNAGE_API dunnage_status dunnage_device_get_heap_usage(const dunnage_device *device,
                                                         uint32_t heap, dunnage_heap_usage *usage);

/* How many more bytes tensors in device memory could take now, under both the `memory_budget` and
 * the driver's. It counts the gaps between tensors, so one tensor of this size may not fit. */
DUNNAGE_API uint64_t dunnage_device_available_bytes(const dunnage_device *device);

/* Returns unused blocks and staging memory to the driver, blocking until the work that used them is
 * done. Otherwise they are kept for reuse until memory runs short. */
DUNNAGE_API void dunnage_device_trim(dunnage_device *device);

/* ---- The debug mode ---- */

/* With `debug_memory`, every byte of a new tensor is the first of these, and every byte of a
 * released one the second. Both are NaN or huge in each float type. */
enum { DUNNAGE_POISON_FRESH = 0xff, DUNNAGE_POISON_FREED = 0xfe };

typedef enum dunnage_memory_verdict {
    DUNNAGE_MEMORY_NOT_ESTABLISHED = 0, /* The check could not show that it would see a fault. */
    DUNNAGE_MEMORY_INTACT = 1,
    DUNNAGE_MEMORY_DAMAGED = 2,
} dunnage_memory_verdict;

typedef struct dunnage_memory_check {
    size_t struct_size;
    dunnage_memory_verdict verdict;
    uint64_t storages; /* Checked since the device was opened. */
    char text[256];    /* The verdict in words, with the first damage or the reason. */
} dunnage_memory_check;

/* Looks for writes past either end of a storage, and to released ones. It first plants a stale read
 * and a stray write of its own, and must see both. Blocks until the device's work is done. */
DUNNAGE_API dunnage_status dunnage_device_check_memory(dunnage_device *device,
                                                       dunnage_memory_check *check);

#endif
