#include "memory.h"

#include <pthread.h>
#include <search.h>

/* From this size a copy on the device is cheaper than one on the host, so a session's input is
 * uploaded at once. A smaller one goes from the host straight into the program's arena. */
enum { EAGER_BYTES = 64 * 1024, ALIGNMENT = 64 };

typedef struct memory_block {
    char *start;
    size_t size;

    pthread_mutex_t lock;   /* For the rest. */
    ep_device *device;      /* Of the session that made it, and later of its tensor. */
    dunnage_tensor *tensor; /* NULL while the host has the bytes. */
    size_t filled;          /* The host's bytes past these were never written. */
    bool was_read;          /* By a run, since the host wrote it. */
} memory_block;

static pthread_mutex_t tree_lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree;

/* Ranges that overlap are equal. */
static int compare_blocks(const void *left, const void *right)
{
    const memory_block *a = left, *b = right;
    if ((uintptr_t)a->start + a->size <= (uintptr_t)b->start)
        return -1;
    return (uintptr_t)b->start + b->size <= (uintptr_t)a->start;
}

static memory_block *find_block(const void *address)
{
    const memory_block key = {.start = (char *)address, .size = 1};
    pthread_mutex_lock(&tree_lock);
    memory_block **node = tfind(&key, &tree, compare_blocks);
    memory_block *block = node ? *node : NULL;
    pthread_mutex_unlock(&tree_lock);
    return block;
}

void *ep_memory_allocate(ep_device *device, size_t size)
{
    void *start = NULL;
    memory_block *block = malloc(sizeof *block);
    bool added = block && size && !posix_memalign(&start, ALIGNMENT, size);
    if (added) {
        *block = (memory_block){.start = start, .size = size, .lock = PTHREAD_MUTEX_INITIALIZER};
        pthread_mutex_lock(&tree_lock);
        added = tsearch(block, &tree, compare_blocks);
        pthread_mutex_unlock(&tree_lock);
    }
    if (!added) {
        free(start);
        free(block);
        return NULL;
    }
    block->device = ep_device_retain(device);
    return start;
}

void ep_memory_free(void *address)
{
    memory_block *block = find_block(address);
    if (!block)
        return;
    pthread_mutex_lock(&tree_lock);
    tdelete(block, &tree, compare_blocks);
    pthread_mutex_unlock(&tree_lock);
    dunnage_tensor_release(block->tensor);
    ep_device_release(block->device);
    free(block->start);
    free(block);
}

/* ---- With the block locked ---- */

static size_t offset_in(const memory_block *block, const void *address)
{
    return (size_t)((const char *)address - block->start);
}

static OrtStatus *lock_block(const void *address, size_t size, memory_block **block)
{
    *block = find_block(address);
    if (!*block || size > (*block)->size - offset_in(*block, address))
        return ep_fail(ORT_INVALID_ARGUMENT,
                       "a value's %zu bytes at %p are not memory that the provider allocated", size,
                       address);
    pthread_mutex_lock(&(*block)->lock);
    return NULL;
}

static dunnage_status slice(const dunnage_tensor *bytes, size_t offset, size_t size,
                            dunnage_tensor **view)
{
    return dunnage_tensor_slice(bytes, 0, (int64_t)offset, (int64_t)(offset + size), 1, view);
}

static dunnage_status upload(ep_device *device, dunnage_tensor *bytes, size_t offset,
                             const void *data, size_t size)
{
    dunnage_tensor *view = NULL;
    dunnage_status status = slice(bytes, offset, size, &view);
    if (!status)
        status = dunnage_tensor_write(device->transfers, view, data, size);
    dunnage_tensor_release(view);
    return status;
}

static dunnage_status download(const memory_block *block, size_t offset, void *data, size_t size)
{
    dunnage_tensor *view = NULL;
    dunnage_status status = slice(block->tensor, offset, size, &view);
    if (!status)
        status = dunnage_tensor_read(block->device->transfers, view, data, size);
    dunnage_tensor_release(view);
    return status;
}

static dunnage_status move_to_device(memory_block *block, ep_device *device)
{
    if (device->runner_count > 1) /* A later part may need the room. */
        return DUNNAGE_OK;
    dunnage_tensor *tensor;
    dunnage_status status = dunnage_tensor_create(
        device->handle, DUNNAGE_UINT8, DUNNAGE_LIST((int64_t)block->size), NULL, &tensor);
    if (status)
        return status == DUNNAGE_OUT_OF_MEMORY ? DUNNAGE_OK : status;
    if (block->filled && (status = upload(device, tensor, 0, block->start, block->filled))) {
        dunnage_tensor_release(tensor);
        return status;
    }
    ep_device *before = block->device;
    block->tensor = tensor;
    block->device = ep_device_retain(device);
    ep_device_release(before);
    return DUNNAGE_OK;
}

static dunnage_status move_to_host(memory_block *block)
{
    const dunnage_status status = download(block, 0, block->start, block->size);
    if (!status) {
        dunnage_tensor_release(block->tensor);
        block->tensor = NULL;
        block->filled = block->size;
    }
    return status;
}

static void note_host_write(memory_block *block, size_t end)
{
    block->filled = end > block->filled ? end : block->filled;
    block->was_read = false;
}

/* ---- Access ---- */

OrtStatus *ep_memory_write(void *address, const void *data, size_t size)
{
    memory_block *block;
    EP_TRY(lock_block(address, size, &block));
    const size_t offset = offset_in(block, address);
    dunnage_status status = DUNNAGE_OK;
    /* Under a budget, the model has the first claim to the device's memory. */
    if (!block->tensor && block->device && !block->device->budget && size >= EAGER_BYTES)
        status = move_to_device(block, block->device);
    if (block->tensor) {
        status = upload(block->device, block->tensor, offset, data, size);
    } else if (!status) {
        memcpy(address, data, size);
        note_host_write(block, offset + size);
    }
    pthread_mutex_unlock(&block->lock);
    return ep_check(status);
}

OrtStatus *ep_memory_read(const void *address, void *data, size_t size)
{
    memory_block *block;
    EP_TRY(lock_block(address, size, &block));
    dunnage_status status = DUNNAGE_OK;
    if (block->tensor)
        status = download(block, offset_in(block, address), data, size);
    else
        memcpy(data, address, size);
    pthread_mutex_unlock(&block->lock);
    return ep_check(status);
}

OrtStatus *ep_memory_view(ep_device *device, const void *address, size_t size,
                          dunnage_access_mode mode, dunnage_tensor **bytes)
{
    memory_block *block;
    EP_TRY(lock_block(address, size, &block));
    const size_t offset = offset_in(block, address);
    const bool writes = mode != DUNNAGE_ACCESS_READ;
    /* Most of a session's inputs are read once. Bound ones come again. */
    const bool stays = writes || block->was_read || block->device != device;
    block->was_read = true;

    dunnage_status status = DUNNAGE_OK;
    if (block->tensor && block->device != device)
        status = move_to_host(block);
    if (!status && !block->tensor && stays)
        status = move_to_device(block, device);
    *bytes = NULL;
    if (!status && block->tensor)
        status = slice(block->tensor, offset, size, bytes);
    else if (!status && writes)
        note_host_write(block, offset + size);
    pthread_mutex_unlock(&block->lock);
    return ep_check(status);
}

static OrtStatus *copy_through_host(void *to, const void *from, size_t size)
{
    void *data = malloc(size);
    OrtStatus *status = data ? ep_memory_read(from, data, size) : ep_fail_memory();
    if (!status)
        status = ep_memory_write(to, data, size);
    free(data);
    return status;
}

OrtStatus *ep_memory_copy(void *to, const void *from, size_t size)
{
    memory_block *block;
    EP_TRY(lock_block(from, size, &block));
    ep_device *device = ep_device_retain(block->tensor ? block->device : NULL);
    pthread_mutex_unlock(&block->lock);

    dunnage_tensor *source = NULL, *target = NULL;
    OrtStatus *status =
        device ? ep_memory_view(device, from, size, DUNNAGE_ACCESS_READ, &source) : NULL;
    if (source)
        status = ep_memory_view(device, to, size, DUNNAGE_ACCESS_DISCARD, &target);
    if (target)
        status = ep_check(dunnage_op_copy(device->transfers, source, &target));
    else if (!status)
        status = copy_through_host(to, from, size);
    dunnage_tensor_release(source);
    dunnage_tensor_release(target);
    ep_device_release(device);
    return status;
}
