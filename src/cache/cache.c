/* Making a cache, and asking about it. */
#include "cache/cache.h"

#include "base/sized.h"

#include <dunnage/device.h>
#include <dunnage/queue.h>

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_LAYERS = 4096, MOST_EXTENT = 1 << 16, PAGE_TOKENS = 16, FIRST_TOKENS = 256 };

static dunnage_status check_range(const char *name, int64_t value, int most)
{
    DN_REQUIRE(value >= 1 && value <= most, "%s is %" PRId64 "; expected 1 to %d", name, value,
               most);
    return DUNNAGE_OK;
}

static dunnage_status check_shape(const dunnage_cache *cache)
{
    const dn_cache_geometry *geometry = &cache->geometry;
    const dunnage_dtype dtype = geometry->dtype;
    DN_REQUIRE(dtype == DUNNAGE_FLOAT16 || dtype == DUNNAGE_BFLOAT16 || dtype == DUNNAGE_FLOAT32 ||
                   dtype == DUNNAGE_INT8,
               "dtype is %s; expected float16, bfloat16, float32 or int8",
               dunnage_dtype_name(dtype));
    DN_TRY(check_range("layers", geometry->layers, MOST_LAYERS));
    DN_TRY(check_range("heads", geometry->heads, MOST_EXTENT));
    DN_TRY(check_range("size", geometry->sizes[0], MOST_EXTENT));
    DN_TRY(check_range("value_size", geometry->sizes[1], MOST_EXTENT));
    DN_TRY(check_range("page_tokens", cache->page_tokens, MOST_EXTENT));
    DN_REQUIRE((cache->page_tokens & (cache->page_tokens - 1)) == 0,
               "page_tokens is %" PRId64 "; expected a power of two", cache->page_tokens);
    return DUNNAGE_OK;
}

/* A pool is one allocation, and a slot is an int32. */
static dunnage_status find_limit(dunnage_cache *cache, uint64_t memory_budget)
{
    dunnage_device_info info = {.struct_size = sizeof info};
    DN_TRY(dunnage_device_describe(cache->device, &info));
    const dn_cache_geometry *geometry = &cache->geometry;
    const int64_t element = dunnage_dtype_bits(geometry->dtype) / 8;
    const int64_t scale = geometry->dtype == DUNNAGE_INT8 ? sizeof(float) : 0;
    const int64_t key = geometry->sizes[0] * element, value = geometry->sizes[1] * element;
    cache->token_bytes = (uint64_t)(geometry->layers * geometry->heads * (key + value + 2 * scale));

    const uint64_t widest = (uint64_t)(geometry->heads * DN_MAX(DN_MAX(key, value), scale));
    assert(widest > 0 && cache->token_bytes > 0);
    const uint64_t tokens = DN_MIN(info.largest_allocation / widest, (uint64_t)INT32_MAX);
    const uint64_t allowed = (memory_budget ? memory_budget : INT64_MAX) / cache->token_bytes;
    cache->most_pages = (int64_t)DN_MIN(tokens, allowed) / cache->page_tokens;
    return DUNNAGE_OK;
}

static dunnage_status choose_pages(dunnage_cache *cache, int64_t given)
{
    DN_REQUIRE(given >= 0, "pages is %" PRId64 "; expected 0 or more", given);
    const int64_t usual = DN_MIN(dn_cache_pages_for(cache, FIRST_TOKENS), cache->most_pages);
    cache->pages = given ? given : DN_MAX(usual, 1);
    if (cache->pages > cache->most_pages)
        return DN_FAIL(DUNNAGE_OUT_OF_MEMORY,
                       "%" PRId64 " pages are asked for; memory_budget and the device's largest "
                       "allocation allow %" PRId64,
                       cache->pages, cache->most_pages);
    return DUNNAGE_OK;
}

/* A cache like `model`, with pools of its own. */
static dunnage_status build(const dunnage_cache *model, dunnage_graph *graph, dunnage_cache **cache)
{
    dunnage_cache *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dunnage_cache){.references = 1,
                            .device = graph ? NULL : dunnage_device_retain(model->device),
                            .geometry = model->geometry,
                            .page_tokens = model->page_tokens,
                            .pages = model->pages,
                            .most_pages = model->most_pages,
                            .token_bytes = model->token_bytes};
    dunnage_status status = dn_cache_create_pools(made, graph);
    if (!status && !graph)
        status = dn_cache_account(made, made->pages);
    if (status)
        dunnage_cache_release(made);
    else
        *cache = made;
    return status;
}

static dunnage_status create(dunnage_device *device, int64_t layers, int64_t heads, int64_t size,
                             const dunnage_cache_options *given, dunnage_cache **cache)
{
    DN_REQUIRE(device, "device is NULL");
    DN_REQUIRE(cache, "cache is NULL; expected where to put it");
    dunnage_cache_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    dunnage_cache model = {
        .device = device,
        .geometry = {.dtype = options.dtype ? options.dtype : DUNNAGE_FLOAT16,
                     .layers = layers,
                     .heads = heads,
                     .sizes = {size, options.value_size ? options.value_size : size}},
        .page_tokens = options.page_tokens ? options.page_tokens : PAGE_TOKENS};
    DN_TRY(check_shape(&model));
    DN_TRY(find_limit(&model, options.memory_budget));
    DN_TRY(choose_pages(&model, options.pages));
    return build(&model, NULL, cache);
}

dunnage_status dunnage_cache_create(dunnage_device *device, int64_t layers, int64_t heads,
                                    int64_t size, const dunnage_cache_options *options,
                                    dunnage_cache **cache)
{
    return dn_within("cache_create", create(device, layers, heads, size, options, cache));
}

dunnage_status dunnage_graph_add_cache(dunnage_graph *graph, const dunnage_cache *cache,
                                       dunnage_cache **added)
{
    DN_REQUIRE(graph && cache && added, "graph_add_cache: graph, cache or added is NULL");
    return dn_within("graph_add_cache", build(cache, graph, added));
}

void dunnage_cache_release(dunnage_cache *cache)
{
    if (!cache || !dn_refcount_release(&cache->references))
        return;
    dn_cache_release_pools(cache);
    free(cache->holders.items);
    free(cache->free.items);
    dunnage_device_release(cache->device);
    free(cache);
}

dunnage_status dn_cache_check(const dunnage_cache *cache)
{
    DN_REQUIRE(cache, "cache is NULL");
    DN_REQUIRE(cache->device, "the cache belongs to a graph, and has no memory");
    return DUNNAGE_OK;
}

dunnage_status dn_cache_check_queue(const dunnage_cache *cache, const dunnage_queue *queue)
{
    DN_TRY(dn_cache_check(cache));
    DN_REQUIRE(queue, "queue is NULL");
    DN_REQUIRE(dunnage_queue_device(queue) == cache->device,
               "the cache is on another device than the queue");
    return DUNNAGE_OK;
}

static dunnage_tensor *entries_of(const dunnage_cache *cache, int64_t layer, int side)
{
    const bool exists = cache && layer >= 0 && layer < cache->geometry.layers;
    return exists ? cache->pools[2 * layer + side].entries : NULL;
}

dunnage_tensor *dunnage_cache_keys(const dunnage_cache *cache, int64_t layer)
{
    return entries_of(cache, layer, 0);
}

dunnage_tensor *dunnage_cache_values(const dunnage_cache *cache, int64_t layer)
{
    return entries_of(cache, layer, 1);
}

uint64_t dunnage_cache_generation(const dunnage_cache *cache)
{
    return cache->generation;
}

size_t dunnage_cache_state_count(const dunnage_cache *cache)
{
    return cache->pool_count * cache->parts_per_pool;
}

dunnage_tensor *const *dunnage_cache_states(const dunnage_cache *cache)
{
    return cache->states;
}

dunnage_status dunnage_cache_describe(const dunnage_cache *cache, dunnage_cache_report *report)
{
    DN_TRY(dn_within("cache_describe", dn_cache_check(cache)));
    dunnage_cache_report known = {.page_tokens = cache->page_tokens,
                                  .pages = cache->pages,
                                  .used_pages = cache->pages - (int64_t)cache->free.count,
                                  .page_bytes = dn_cache_page_bytes(cache),
                                  .bytes = dn_cache_held_bytes(cache)};
    for (int64_t page = 0; page < cache->pages; page++)
        known.shared_pages += cache->holders.items[page] > 1;
    for (const dunnage_sequence *sequence = cache->sequences; sequence; sequence = sequence->next)
        known.sequences++;
    return dn_within("cache_describe", DN_SIZED_WRITE(report, &known));
}
