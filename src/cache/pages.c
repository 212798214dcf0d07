/* Which pages are held, and when the pools grow and shrink. */
#include "cache/cache.h"

#include <dunnage/memory.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Low pages are taken first, which leaves a trim little to move. */
static void list_free_pages(dunnage_cache *cache)
{
    cache->free.count = 0;
    for (int64_t page = cache->pages; page-- > 0;) {
        if (cache->holders.items[page] == 0)
            cache->free.items[cache->free.count++] = (int32_t)page;
    }
}

dunnage_status dn_cache_account(dunnage_cache *cache, int64_t pages)
{
    DN_TRY(DN_ARRAY_RESERVE(&cache->free, (size_t)pages));
    DN_TRY(DN_ARRAY_RESERVE(&cache->holders, (size_t)pages));
    while (cache->holders.count < (size_t)pages)
        cache->holders.items[cache->holders.count++] = 0;
    list_free_pages(cache);
    return DUNNAGE_OK;
}

int32_t dn_cache_take_page(dunnage_cache *cache)
{
    assert(cache->free.count > 0);
    const int32_t page = cache->free.items[--cache->free.count];
    cache->holders.items[page] = 1;
    return page;
}

void dn_cache_drop_page(dunnage_cache *cache, int32_t page)
{
    assert(cache->holders.items[page] > 0);
    if (--cache->holders.items[page] == 0)
        cache->free.items[cache->free.count++] = page;
}

static dunnage_status resize(dunnage_queue *queue, dunnage_cache *cache, int64_t pages)
{
    DN_TRY(dn_cache_account(cache, pages));
    const dunnage_status status = dn_cache_resize_pools(queue, cache, pages);
    list_free_pages(cache);
    return status;
}

/* The most pages that the device has memory for, with one pool there twice while it is copied. */
static int64_t affordable_pages(const dunnage_cache *cache)
{
    const uint64_t all = dunnage_device_available_bytes(cache->device) + dn_cache_held_bytes(cache);
    const uint64_t page_bytes = dn_cache_page_bytes(cache);
    const uint64_t layer = page_bytes / (uint64_t)cache->geometry.layers * (uint64_t)cache->pages;
    const int64_t *sizes = cache->geometry.sizes;
    const uint64_t copied = sizes[0] == sizes[1] ? layer / 2 : layer;
    return (int64_t)((all - DN_MIN(copied, all)) / page_bytes);
}

/* Hands back what the pools that had grown already took, as far as that works. */
static dunnage_status abandon_growth(dunnage_queue *queue, dunnage_cache *cache,
                                     dunnage_status status)
{
    char reason[512];
    snprintf(reason, sizeof reason, "%s", dunnage_error_message());
    (void)resize(queue, cache, cache->pages);
    return DN_FAIL(status, "the pool is full, and cannot grow: %s", reason);
}

dunnage_status dn_cache_reserve(dunnage_queue *queue, dunnage_cache *cache, int64_t count)
{
    const int64_t needed = cache->pages - (int64_t)cache->free.count + count;
    if (needed <= cache->pages)
        return DUNNAGE_OK;
    /* A full pool is an everyday event for a server, so it is refused before anything is copied. */
    const int64_t affordable = affordable_pages(cache);
    if (needed > DN_MIN(affordable, cache->most_pages))
        return DN_FAIL(DUNNAGE_OUT_OF_MEMORY,
                       "the pool is full: %" PRId64 " pages of %" PRIu64
                       " bytes are needed, and %s "
                       "allows %" PRId64,
                       needed, dn_cache_page_bytes(cache),
                       affordable < cache->most_pages ? "the device's budget" : "the cache's limit",
                       DN_MAX(DN_MIN(affordable, cache->most_pages), cache->pages));

    int64_t pages = cache->pages;
    while (pages < needed)
        pages *= 2;
    pages = DN_MIN(pages, DN_MAX(needed, cache->pages + (affordable - cache->pages) / 2));
    pages = DN_MIN(pages, cache->most_pages);
    dunnage_status status = resize(queue, cache, pages);
    if (status == DUNNAGE_OUT_OF_MEMORY && pages > needed)
        status = resize(queue, cache, needed);
    return status ? abandon_growth(queue, cache, status) : DUNNAGE_OK;
}

/* The first page from `page` on that is held, or that is not; `end` if there is none. */
static int64_t find_page(const dunnage_cache *cache, int64_t page, int64_t end, bool held)
{
    while (page < end && (cache->holders.items[page] > 0) != held)
        page++;
    return page;
}

/* Copies the held pages from `end` on to free ones below it. `moved` gets their new numbers. */
static dunnage_status copy_down(dunnage_queue *queue, const dunnage_cache *cache, int64_t end,
                                int32_t *moved)
{
    int64_t from = end, to = 0;
    while ((from = find_page(cache, from, cache->pages, true)) < cache->pages) {
        to = find_page(cache, to, end, false);
        const int64_t room = find_page(cache, to, DN_MIN(end, to + cache->pages - from), true) - to;
        const int64_t count = find_page(cache, from, from + room, false) - from;
        assert(count > 0);
        DN_TRY(dn_cache_copy_pages(queue, cache, from, to, count));
        for (int64_t i = 0; i < count; i++)
            moved[from++ - end] = (int32_t)to++;
    }
    return DUNNAGE_OK;
}

static void renumber(dunnage_cache *cache, int64_t end, const int32_t *moved)
{
    for (dunnage_sequence *sequence = cache->sequences; sequence; sequence = sequence->next) {
        for (size_t i = 0; i < sequence->pages.count; i++) {
            int32_t *page = &sequence->pages.items[i];
            if (*page < end)
                continue;
            cache->holders.items[*page]--;
            *page = moved[*page - end];
            cache->holders.items[*page]++;
        }
    }
    list_free_pages(cache);
}

static dunnage_status trim(dunnage_queue *queue, dunnage_cache *cache, int64_t pages)
{
    DN_TRY(dn_cache_check_queue(cache, queue));
    DN_REQUIRE(pages >= 0, "pages is %" PRId64 "; expected 0 or more", pages);
    DN_TRY(dunnage_queue_finish(queue));
    const int64_t used = cache->pages - (int64_t)cache->free.count;
    pages = DN_MIN(DN_MAX(pages, DN_MAX(used, 1)), cache->pages);

    int32_t *moved = calloc((size_t)(cache->pages - pages) + 1, sizeof *moved);
    const dunnage_status status = moved ? copy_down(queue, cache, pages, moved) : DN_FAIL_MEMORY();
    if (!status)
        renumber(cache, pages, moved);
    free(moved);
    return status ? status : resize(queue, cache, pages);
}

dunnage_status dunnage_cache_trim(dunnage_queue *queue, dunnage_cache *cache, int64_t pages)
{
    return dn_within("cache_trim", trim(queue, cache, pages));
}
