#include "base/workspace.h"

#include "base/integer.h"
#include "base/system.h"

#include <stdlib.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

enum { CACHE_LINE = 64 };

static _Thread_local struct {
    uint8_t *bytes;
    size_t used;
} own;

static _Alignas(CACHE_LINE) uint8_t spare[DN_WORKSPACE_BYTES];
static dn_mutex spare_mutex = DN_MUTEX_INITIALISER;

static dn_thread_key key;
static bool has_key;

static void create_key(void)
{
    has_key = dn_thread_key_create(&key);
}

static uint8_t *allocate(void)
{
    static dn_once once = DN_ONCE_INITIALISER;
    dn_once_run(&once, create_key);
    uint8_t *bytes = dn_aligned_allocate(CACHE_LINE, DN_WORKSPACE_BYTES);
    if (bytes && has_key && dn_thread_key_set(key, bytes))
        return bytes;
    dn_aligned_free(bytes);
    dn_mutex_lock(&spare_mutex);
    return spare;
}

void *dn_workspace_take(size_t size)
{
    /* The key no longer has the memory if another key's destructor calls as the thread ends.
     * On Windows it has another for each fiber. */
    if (own.used == 0 && own.bytes)
        own.bytes = dn_thread_key_get(key);
    if (!own.bytes) {
        own.bytes = allocate();
        ASAN_POISON_MEMORY_REGION(own.bytes, DN_WORKSPACE_BYTES);
    }
    uint8_t *taken = own.bytes + own.used;
    own.used += dn_round_up(size, CACHE_LINE);
    if (own.used > DN_WORKSPACE_BYTES)
        abort(); /* Sizes are fixed when the library is built, so no input leads here. */
    ASAN_UNPOISON_MEMORY_REGION(taken, size);
    return taken;
}

void dn_workspace_give_back(void *taken)
{
    const size_t kept = (size_t)((uint8_t *)taken - own.bytes);
    ASAN_POISON_MEMORY_REGION(taken, own.used - kept);
    own.used = kept;
    if (kept == 0 && own.bytes == spare) {
        own.bytes = NULL;
        dn_mutex_unlock(&spare_mutex);
    }
}
