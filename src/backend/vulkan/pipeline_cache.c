/* The pipeline cache's file. Drivers have crashed on caches that were cut short or came from
 * another version, so they are given only what a header of the library's own vouches for. */
#include "backend/vulkan/pipelines.h"

#include "base/hash.h"

#include <dunnage/tools.h>

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* A cache only grows. One above this is dropped, and so starts again with what is in use. */
enum { LARGEST_CACHE = 64 << 20 };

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
    const char *base = getenv("DUNNAGE_CACHE_DIR"), *below = "";
    if (!base && (base = getenv("XDG_CACHE_HOME")))
        below = "/dunnage";
    if (!base || (*below && *base != '/')) {
        base = getenv("HOME");
        below = "/.cache/dunnage";
    }
    if (!base || !*base)
        return NULL;
    char path[PATH_MAX];
    const int length = snprintf(path, sizeof path, "%s%s/pipelines-%04" PRIx32 "-%04" PRIx32, base,
                                below, device->properties.vendorID, device->properties.deviceID);
    return length > 0 && length < PATH_MAX ? strdup(path) : NULL;
}

/* Empty unless the file is whole and of this very driver. */
static dn_bytes vouched_data(const dn_vk_device *device, const dn_file *file, uint64_t *hash)
{
    if (file->size <= sizeof(cache_header) || file->size > LARGEST_CACHE)
        return (dn_bytes){0};
    const dn_bytes data = {file->data + sizeof(cache_header), file->size - sizeof(cache_header)};
    const cache_header expected = header_for(device, data);
    if (memcmp(file->data, &expected, sizeof expected) != 0)
        return (dn_bytes){0};
    *hash = expected.hash;
    return data;
}

void dn_vk_cache_open(dn_vk_device *device, dn_vk_pipelines *pipelines)
{
    pipelines->cache_path = find_path(device);
    if (!pipelines->cache_path)
        return;
    dn_file file = {0};
    (void)dn_file_open(pipelines->cache_path, &file);
    const dn_bytes data = vouched_data(device, &file, &pipelines->cache_hash);
    const VkPipelineCacheCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                            .initialDataSize = data.size,
                                            .pInitialData = data.data};
    if (device->vk.vkCreatePipelineCache(device->handle, &info, NULL, &pipelines->cache))
        pipelines->cache = VK_NULL_HANDLE;
    dn_file_close(&file);
}

static void save(const dn_vk_device *device, dn_vk_pipelines *pipelines, dn_bytes data)
{
    const cache_header header = header_for(device, data);
    if (header.hash == pipelines->cache_hash)
        return;
    char *name = strrchr(pipelines->cache_path, '/');
    *name = '\0';
    const dunnage_status status = dn_folder_create(pipelines->cache_path);
    *name = '/';
    if (!status)
        (void)dn_file_write(pipelines->cache_path, 2, (dn_bytes[]){{&header, sizeof header}, data});
}

void dn_vk_cache_close(dn_vk_device *device, dn_vk_pipelines *pipelines)
{
    const struct VolkDeviceTable *vk = &device->vk;
    size_t size = 0;
    if (pipelines->cache && pipelines->compiled &&
        !vk->vkGetPipelineCacheData(device->handle, pipelines->cache, &size, NULL) && size) {
        /* A device often closes on the way out of a failure, whose message must survive this. */
        char *message = strdup(dunnage_error_message());
        void *data = malloc(size);
        if (message && data &&
            !vk->vkGetPipelineCacheData(device->handle, pipelines->cache, &size, data)) {
            save(device, pipelines, (dn_bytes){data, size});
            dn_message_set("%s", message);
        }
        free(data);
        free(message);
    }
    vk->vkDestroyPipelineCache(device->handle, pipelines->cache, NULL);
    free(pipelines->cache_path);
}
