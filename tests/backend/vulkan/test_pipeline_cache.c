#include "support/bytes.h"

#include "backend/vulkan/pipelines.h"
#include "runtime/device.h"

#include <dunnage/tools.h>

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct visit {
    bool loaded;
    char path[256]; /* Empty if the device keeps no cache. */
} visit;

/* Opens the device, has it compile something, and closes it. */
static visit use_device(const test_device *like, bool no_cache)
{
    test_device on =
        reopen_test_device(like, (dunnage_device_options){.no_pipeline_cache = no_cache});
    const dn_vk_pipelines *pipelines = dn_vk_device_of(on.device->backend)->pipelines;
    visit seen = {.loaded = pipelines->cache_hash != 0};
    snprintf(seen.path, sizeof seen.path, "%s", pipelines->cache_path ? pipelines->cache_path : "");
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

/* Drivers and layers leave caches of their own there too. */
static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static void the_cache_is_kept_checked_and_optional(void **state)
{
    const test_device *like = *state;
    if (table_of(like).kind == DUNNAGE_DEVICE_CPU)
        skip();
    char root[] = "/tmp/dunnage-cache-XXXXXX", folder[64];
    assert_non_null(mkdtemp(root));
    snprintf(folder, sizeof folder, "%s/dunnage", root);
    unsetenv("DUNNAGE_CACHE_DIR");
    setenv("XDG_CACHE_HOME", root, true);
    assert_string_equal(use_device(like, true).path, "");
    assert_int_not_equal(access(folder, F_OK), 0);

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
    assert_int_equal(nftw(root, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_cache_is_kept_checked_and_optional)};
    return RUN_ON_DEVICES(tests);
}
