/* The pipeline cache's file. Drivers have crashed on caches that were cut short or came from
 * another version, so they are given only what a header of the library's own vouches for. */
#include "backend/vulkan/pipeline_cache.h"

#include "base/hash.h"
#include "base/system.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* A cache only grows. One above this is dropped, and so starts again with what is in use. */
    LARGEST_CACHE = 64 << 20,
    /* A save is due once compiling has taken this many times as long as the save will. That bounds
     * both the cost of saving and what a process can lose. */
    COMPILING_PER_SAVING = 8,
    /* A process that is stopped may hold the lock for ever. */
    LOCK_TRIES = 500,
    LOCK_PAUSE_NANOSECONDS = 2000000,
};

typedef struct cache_header {
    char magic[8];
    uint64_t driver; /* As driver_identity gives it. */
    uint64_t size, hash;
} cache_header;

static uint64_t driver_identity(const dn_vk_device *device)
{
    const VkPhysicalDeviceProperties *properties = &device->properties;
    const uint32_t numbers[] = {properties->vendorID, properties->deviceID,
                                properties->driverVersion, sizeof(void *)};
    return dn_hash_bytes(dn_hash_bytes(0, numbers, sizeof numbers), properties->pipelineCacheUUID,
                         VK_UUID_SIZE);
}

static cache_header header_for(const dn_vk_device *device, dn_bytes data)
{
    return (cache_header){"dunnage", driver_identity(device), data.size,
                          dn_hash_bytes(0, data.data, data.size)};
}

/* One file for each model of GPU, so that a new driver's cache replaces the old one's. */
static char *find_path(const dn_vk_device *device)
{
    char base[DN_PATH_BYTES], path[DN_PATH_BYTES];
    const int given = dn_system_variable("DUNNAGE_CACHE_DIR", base);
    const int base_length = given < 0 ? dn_system_cache_folder(base) : given;
    if (base_length <= 0 || base_length >= DN_PATH_BYTES)
        return NULL;
    const char *below = given < 0 ? "/dunnage" : "";
    const int length = snprintf(path, sizeof path, "%s%s/pipelines-%04" PRIx32 "-%04" PRIx32, base,
                                below, device->properties.vendorID, device->properties.deviceID);
    return length > 0 && length < DN_PATH_BYTES ? strdup(path) : NULL;
}

/* Empty unless the file is whole and of this very driver. */
static dn_bytes vouched_data(const dn_vk_device *device, const dn_file *file)
{
    if (file->size <= sizeof(cache_header) || file->size > LARGEST_CACHE)
        return (dn_bytes){0};
    const dn_bytes data = {file->data + sizeof(cache_header), file->size - sizeof(cache_header)};
    const cache_header expected = header_for(device, data);
    return memcmp(file->data, &expected, sizeof expected) == 0 ? data : (dn_bytes){0};
}

/* A cache with what the file holds, or none. `*size` is how much that was. */
static VkPipelineCache read_cache(const dn_vk_device *device, const char *path, size_t *size)
{
    dn_file file = {0};
    (void)dn_file_open(path, &file);
    const dn_bytes data = vouched_data(device, &file);
    const VkPipelineCacheCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                            .initialDataSize = data.size,
                                            .pInitialData = data.data};
    VkPipelineCache handle;
    const VkResult result = device->vk.vkCreatePipelineCache(device->handle, &info, NULL, &handle);
    dn_file_close(&file);
    *size = data.size;
    return result ? VK_NULL_HANDLE : handle;
}

/* 0 if the driver does not say. */
static size_t data_size(const dn_vk_device *device, VkPipelineCache handle)
{
    size_t size;
    return device->vk.vkGetPipelineCacheData(device->handle, handle, &size, NULL) ? 0 : size;
}

static bool write_cache(const dn_vk_device *device, VkPipelineCache handle, const char *path)
{
    size_t size = data_size(device, handle);
    void *data = size ? malloc(size) : NULL;
    bool written = false;
    if (data && !device->vk.vkGetPipelineCacheData(device->handle, handle, &size, data)) {
        const cache_header header = header_for(device, (dn_bytes){data, size});
        written = !dn_file_write(path, 2, (dn_bytes[]){{&header, sizeof header}, {data, size}});
    }
    free(data);
    return written;
}

void dn_vk_cache_open(const dn_vk_device *device, dn_vk_cache *cache)
{
    cache->path = find_path(device);
    if (!cache->path)
        return;
    const uint64_t start = dn_clock_now();
    size_t size;
    cache->handle = read_cache(device, cache->path, &size);
    cache->loaded = cache->handle && size;
    cache->saved_size = cache->loaded ? data_size(device, cache->handle) : 0;
    cache->save_time = 2 * (dn_clock_now() - start);
}

/* Makes the file's folder, and gives a handle that locks it until it is closed, or none. Files
 * are replaced whole, so the worst that comes of going on without the lock is a lost pipeline. */
static dn_handle lock_folder(const char *path)
{
    char folder[DN_PATH_BYTES];
    snprintf(folder, sizeof folder, "%.*s", (int)(strrchr(path, '/') - path), path);
    const dn_handle lock =
        dn_folder_create(folder) ? DN_NO_HANDLE : dn_system_open(folder, DN_TO_LOCK);
    for (int turn = 0; lock != DN_NO_HANDLE && turn < LOCK_TRIES; turn++) {
        if (dn_system_lock(lock))
            break;
        dn_thread_sleep(LOCK_PAUSE_NANOSECONDS);
    }
    return lock;
}

/* Keeps what other processes have put there since this one read it. */
static bool add_to_file(const dn_vk_device *device, const dn_vk_cache *cache)
{
    const dn_handle lock = lock_folder(cache->path);
    if (lock == DN_NO_HANDLE)
        return false;
    size_t size;
    VkPipelineCache all = read_cache(device, cache->path, &size);
    const bool added = all &&
                       !device->vk.vkMergePipelineCaches(device->handle, all, 1, &cache->handle) &&
                       write_cache(device, all, cache->path);
    device->vk.vkDestroyPipelineCache(device->handle, all, NULL);
    /* A child that was forked meanwhile shares the handle, and would keep the lock. */
    dn_system_unlock(lock);
    dn_system_close(lock);
    return added;
}

static void save(const dn_vk_device *device, dn_vk_cache *cache)
{
    const uint64_t start = dn_clock_now();
    cache->unsaved_time = 0;
    const size_t size = data_size(device, cache->handle);
    /* A device often closes on the way out of a failure, whose message must survive this. */
    char *message = size != cache->saved_size ? strdup(dunnage_error_message()) : NULL;
    if (!message)
        return;
    if (add_to_file(device, cache))
        cache->saved_size = size;
    dn_message_set("%s", message);
    free(message);
    cache->save_time = dn_clock_now() - start;
}

void dn_vk_cache_save_if_due(const dn_vk_device *device, dn_vk_cache *cache)
{
    if (!cache->handle || atomic_exchange(&cache->saving, true))
        return;
    if (cache->unsaved_time > COMPILING_PER_SAVING * cache->save_time)
        save(device, cache);
    cache->saving = false;
}

void dn_vk_cache_close(const dn_vk_device *device, dn_vk_cache *cache)
{
    if (cache->handle && cache->unsaved_time)
        save(device, cache);
    device->vk.vkDestroyPipelineCache(device->handle, cache->handle, NULL);
    free(cache->path);
}
