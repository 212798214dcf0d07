#include "support/bytes.h"
#include "support/files.h"

#include "backend/vulkan/pipelines.h"
#include "runtime/device/device.h"

#include <dunnage/tools.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct visit {
    bool loaded;
    char path[256]; /* Empty if the device keeps no cache. */
} visit;

/* Opens the device, has it compile something, and closes it. */
static visit use_device(const test_device *like, bool no_cache)
{
    test_device on =
        reopen_test_device(like, (dunnage_device_options){.no_pipeline_cache = no_cache});
    const dn_vk_cache *cache = &dn_vk_device_of(on.device->backend)->pipelines->cache;
    visit seen = {.loaded = cache->loaded};
    snprintf(seen.path, sizeof seen.path, "%s", cache->path ? cache->path : "");
    dunnage_tensor *x = vector_from(on.queue, 4, 1), *y = vector_from(on.queue, 4, 0);
    vector_copy(on.queue, y, x);
    assert_vector(on.queue, y, 1, 2, 3, 4);
    RELEASE(x, y);
    close_test_device(&on);
    return seen;
}

/* Rewrites the file without its last `cut` bytes, and with the byte at `flipped` changed. */
static void damage(const char *path, size_t cut, size_t flipped)
{
    dn_file file;
    assert_ok(dn_file_open(path, &file));
    uint8_t *bytes = malloc(file.size);
    assert_non_null(bytes);
    memcpy(bytes, file.data, file.size);
    bytes[flipped % file.size] ^= !cut;
    assert_ok(dn_file_write(path, 1, &(dn_bytes){bytes, file.size - cut}));
    free(bytes);
    dn_file_close(&file);
}

#ifdef _WIN32
#define CACHE_HOME "LOCALAPPDATA"
#else
#define CACHE_HOME "XDG_CACHE_HOME"
#endif

static void the_cache_is_kept_checked_and_optional(void **state)
{
    const test_device *like = *state;
    if (table_of(like).kind == DUNNAGE_DEVICE_CPU)
        skip();
    char root[DN_PATH_BYTES], home[DN_PATH_BYTES + 16], folder[DN_PATH_BYTES + 32];
    fresh_path(root);
    snprintf(home, sizeof home, "%s/ñ模🦙", root);
    snprintf(folder, sizeof folder, "%s/dunnage", home);
    unsetenv("DUNNAGE_CACHE_DIR");
    setenv(CACHE_HOME, home, true);
    assert_string_equal(use_device(like, true).path, "");
    assert_int_equal(dn_path_kind_of(folder), DN_PATH_ABSENT);

    const visit first = use_device(like, false);
    assert_false(first.loaded);
    assert_memory_equal(first.path, folder, strlen(folder));
    assert_true(use_device(like, false).loaded);

    /* Cut short; of another driver; changed in the driver's own data. Each is then replaced. */
    static const size_t harms[][2] = {{1, 0}, {0, 8}, {0, 40}};
    for (size_t i = 0; i < 3; i++) {
        damage(first.path, harms[i][0], harms[i][1]);
        assert_false(use_device(like, false).loaded);
    }
    assert_true(use_device(like, false).loaded);

    setenv("DUNNAGE_CACHE_DIR", first.path, true); /* A file, in which no folder can be made. */
    assert_false(use_device(like, false).loaded);
    setenv("DUNNAGE_CACHE_DIR", "", true);
    assert_string_equal(use_device(like, false).path, "");
    remove_all(root);
}

/* lavapipe's caches are always empty, so here is a driver whose cache is a list of letters, one for
 * each pipeline. */
enum { LETTERS = 8 };

static VkResult create_cache(VkDevice device, const VkPipelineCacheCreateInfo *info,
                             const VkAllocationCallbacks *host, VkPipelineCache *cache)
{
    (void)device, (void)host;
    char *letters = calloc(LETTERS, 1);
    if (letters && info->initialDataSize)
        memcpy(letters, info->pInitialData, info->initialDataSize);
    *cache = (VkPipelineCache)letters;
    return letters ? VK_SUCCESS : VK_ERROR_OUT_OF_HOST_MEMORY;
}

static void destroy_cache(VkDevice device, VkPipelineCache cache, const VkAllocationCallbacks *host)
{
    (void)device, (void)host;
    free(cache);
}

static VkResult get_data(VkDevice device, VkPipelineCache cache, size_t *size, void *data)
{
    (void)device;
    *size = strlen((char *)cache);
    if (data)
        memcpy(data, cache, *size);
    return VK_SUCCESS;
}

static void add_letter(VkPipelineCache cache, char letter)
{
    char *letters = (char *)cache;
    if (!strchr(letters, letter))
        letters[strlen(letters)] = letter;
}

static VkResult merge_caches(VkDevice device, VkPipelineCache to, uint32_t count,
                             const VkPipelineCache *from)
{
    (void)device;
    assert_int_equal(count, 1);
    for (const char *letter = (char *)*from; *letter; letter++)
        add_letter(to, *letter);
    return VK_SUCCESS;
}

static const dn_vk_device lettering = {.vk = {.vkCreatePipelineCache = create_cache,
                                              .vkDestroyPipelineCache = destroy_cache,
                                              .vkGetPipelineCacheData = get_data,
                                              .vkMergePipelineCaches = merge_caches}};

static void compile_letter(dn_vk_cache *cache, char letter, uint64_t nanoseconds)
{
    add_letter(cache->handle, letter);
    cache->unsaved_time += nanoseconds;
    dn_vk_cache_save_if_due(&lettering, cache);
}

static void assert_saved(const char *letters)
{
    dn_vk_cache cache = {0};
    dn_vk_cache_open(&lettering, &cache);
    assert_string_equal((char *)cache.handle, letters);
    dn_vk_cache_close(&lettering, &cache);
}

static void open_devices_add_to_one_file(void **state)
{
    (void)state;
    const uint64_t long_time = UINT64_MAX / 2, short_time = 1;
    char root[DN_PATH_BYTES];
    fresh_path(root);
    setenv("DUNNAGE_CACHE_DIR", root, true);
    dn_vk_cache first = {0}, second = {0};
    dn_vk_cache_open(&lettering, &first);
    dn_vk_cache_open(&lettering, &second);

    compile_letter(&first, 'a', long_time);
    assert_saved("a");
    compile_letter(&second, 'b', long_time);
    assert_saved("ab");
    compile_letter(&first, 'c', short_time);
    compile_letter(&second, 'd', short_time);
    assert_saved("ab");
    dn_vk_cache_close(&lettering, &second);
    dn_vk_cache_close(&lettering, &first);
    assert_saved("abdc");
    remove_all(root);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_cache_is_kept_checked_and_optional),
                                       cmocka_unit_test(open_devices_add_to_one_file)};
    return RUN_ON_DEVICES(tests);
}
