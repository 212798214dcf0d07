/* The paged cache. It reaches the device only through the public API. The host alone knows which
 * sequence holds which page, so creating, forking, truncating and freeing enqueue nothing. */
#ifndef DN_CACHE_CACHE_H
#define DN_CACHE_CACHE_H

#include "base/array.h"
#include "base/integer.h"
#include "base/refcount.h"

#include <dunnage/cache.h>

enum { DN_NO_PAGE = -1, DN_POOL_PARTS = 2 };

/* One layer's keys, or its values. */
typedef struct dn_cache_pool {
    dunnage_tensor *parts[DN_POOL_PARTS]; /* The stored elements, and for int8 their scales. */
    dunnage_tensor *entries;              /* The two as one tensor. */
    int64_t capacity; /* The pages in its storages: more than the cache's only while it resizes. */
} dn_cache_pool;

/* What two caches must share for one to restore the other's sequences. */
typedef struct dn_cache_geometry {
    dunnage_dtype dtype;
    int64_t layers, heads, sizes[2]; /* Of a key, and of a value. */
} dn_cache_geometry;

struct dunnage_cache {
    dn_refcount references;
    dunnage_device *device; /* Retained. NULL in a graph's cache, which has only pools. */
    dn_cache_geometry geometry;
    int64_t page_tokens, pages, most_pages;
    uint64_t token_bytes; /* In all pools. */
    uint64_t generation;

    size_t pool_count, parts_per_pool;
    dn_cache_pool *pools;
    dunnage_tensor **states; /* All pools' parts, borrowed from them. */

    DN_ARRAY(uint32_t) holders; /* For each page, how many sequences hold it. */
    DN_ARRAY(int32_t) free;     /* The last is taken first. It has room for every page. */
    dunnage_sequence *sequences;
};

struct dunnage_sequence {
    dunnage_cache *cache; /* Retained. */
    dunnage_sequence *next, **link;
    int64_t length;
    DN_ARRAY(int32_t) pages; /* As many as the length needs. */
    bool listed;             /* In the extension under way. */
};

static inline int64_t dn_cache_pages_for(const dunnage_cache *cache, int64_t tokens)
{
    return dn_divide_up(tokens, cache->page_tokens);
}

static inline uint64_t dn_cache_page_bytes(const dunnage_cache *cache)
{
    return cache->token_bytes * (uint64_t)cache->page_tokens;
}

static inline int32_t dn_sequence_slot(const dunnage_sequence *sequence, int64_t position)
{
    const int64_t tokens = sequence->cache->page_tokens;
    return (int32_t)(sequence->pages.items[position / tokens] * tokens + position % tokens);
}

/* cache.c: these fail for NULL and a graph's cache, and the second for another device's queue. */
dunnage_status dn_cache_check(const dunnage_cache *cache);
dunnage_status dn_cache_check_queue(const dunnage_cache *cache, const dunnage_queue *queue);

/* pools.c: the tensors. After a failure every page still has its content. */

/* Makes a new cache's pools: on its device, or as states of `graph`. */
dunnage_status dn_cache_create_pools(dunnage_cache *cache, dunnage_graph *graph);
void dn_cache_release_pools(dunnage_cache *cache);

/* The bytes of the pools' storages. */
uint64_t dn_cache_held_bytes(const dunnage_cache *cache);

/* Gives the pools this many pages, and keeps the content of those that remain. */
dunnage_status dn_cache_resize_pools(dunnage_queue *queue, dunnage_cache *cache, int64_t pages);

/* Copies a run of pages in every pool. */
dunnage_status dn_cache_copy_pages(dunnage_queue *queue, const dunnage_cache *cache, int64_t from,
                                   int64_t to, int64_t count);

/* pages.c: who holds them. */

/* Makes room to account for this many pages, and lists the free ones of those that there are. */
dunnage_status dn_cache_account(dunnage_cache *cache, int64_t pages);

/* Grows the pools until `count` pages are free. */
dunnage_status dn_cache_reserve(dunnage_queue *queue, dunnage_cache *cache, int64_t count);

/* One must be free. */
int32_t dn_cache_take_page(dunnage_cache *cache);
void dn_cache_drop_page(dunnage_cache *cache, int32_t page);

/* sequence.c: takes or drops pages for a new length. The cache and the list must have room. */
void dn_sequence_resize(dunnage_sequence *sequence, int64_t length);

#endif
