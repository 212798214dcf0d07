/* The pools' tensors. Each pool is ordinary storage, so that every command still declares its
 * bytes, and so changing its size means a copy. Pools are replaced one at a time, which takes only
 * one pool's memory extra. Their tensors change shape together, so a failure leaves them alike. */
#include "cache/cache.h"

#include <dunnage/move.h>
#include <dunnage/queue.h>
#include <dunnage/tensor.h>
#include <dunnage/view.h>

#include <stdio.h>
#include <stdlib.h>

enum { RANK = 4, STORED = 0, SCALES = 1, LARGE_BYTES = 2 << 20 };

static void release_pool(const dn_cache_pool *pool)
{
    dunnage_tensor_release(pool->entries);
    for (size_t part = 0; part < DN_POOL_PARTS; part++)
        dunnage_tensor_release(pool->parts[part]);
}

/* In the device's shared blocks, large pools that keep doubling would leave a third as much again
 * unused. */
static dunnage_status create_part(dunnage_device *device, dunnage_dtype dtype, const int64_t *shape,
                                  dunnage_tensor **part)
{
    const int64_t count = shape[0] * shape[1] * shape[2] * shape[3];
    const bool large = count * (dunnage_dtype_bits(dtype) / 8) >= LARGE_BYTES;
    return dunnage_tensor_create(device, dtype, RANK, shape,
                                 DUNNAGE_OPTIONS(dunnage_tensor_options, .own_block = large), part);
}

/* Fills in the parts of a zeroed pool with new storages, or a graph's states. */
static dunnage_status allocate(const dunnage_cache *cache, dunnage_graph *graph, size_t index,
                               int64_t pages, dn_cache_pool *pool)
{
    const dn_cache_geometry *geometry = &cache->geometry;
    pool->capacity = pages;
    for (size_t part = 0; part < cache->parts_per_pool; part++) {
        const dunnage_dtype dtype = part == SCALES ? DUNNAGE_FLOAT32 : geometry->dtype;
        const int64_t shape[RANK] = {pages, cache->page_tokens, geometry->heads,
                                     part == SCALES ? 1 : geometry->sizes[index % 2]};
        char name[48];
        snprintf(name, sizeof name, "%s.%zu%s", index % 2 ? "values" : "keys", index / 2,
                 part == SCALES ? ".scales" : "");
        dunnage_tensor **made = &pool->parts[part];
        DN_TRY(graph ? dunnage_graph_add_state(graph, name, dtype, RANK, shape, made)
                     : create_part(cache->device, dtype, shape, made));
    }
    return DUNNAGE_OK;
}

/* Fills in a zeroed pool with views of the first pages of another's storages. */
static dunnage_status view_pages(const dn_cache_pool *source, int64_t pages, dn_cache_pool *pool)
{
    pool->capacity = source->capacity;
    for (size_t part = 0; part < DN_POOL_PARTS && source->parts[part]; part++) {
        const int64_t *old = dunnage_tensor_shape(source->parts[part]);
        const int64_t shape[RANK] = {pages, old[1], old[2], old[3]};
        const int64_t strides[RANK] = {old[1] * old[2] * old[3], old[2] * old[3], old[3], 1};
        DN_TRY(dunnage_tensor_restride(source->parts[part], RANK, shape, strides, 0,
                                       &pool->parts[part]));
    }
    const dunnage_quantization *by_row =
        DUNNAGE_OPTIONS(dunnage_quantization, .scale = pool->parts[SCALES], .axis = RANK - 1,
                        .block = dunnage_tensor_shape(pool->parts[STORED])[RANK - 1]);
    return dunnage_tensor_with_quantization(pool->parts[STORED], by_row->scale ? by_row : NULL,
                                            &pool->entries);
}

static void install(dunnage_cache *cache, size_t index, const dn_cache_pool *pool)
{
    release_pool(&cache->pools[index]);
    cache->pools[index] = *pool;
    for (size_t part = 0; part < cache->parts_per_pool; part++)
        cache->states[index * cache->parts_per_pool + part] = pool->parts[part];
}

/* Moves a pool to new storages of this capacity, or with no queue makes its first. */
static dunnage_status replace(dunnage_queue *queue, dunnage_cache *cache, dunnage_graph *graph,
                              size_t index, int64_t capacity)
{
    dn_cache_pool whole = {0}, pool = {0};
    dunnage_status status = allocate(cache, graph, index, capacity, &whole);
    if (!status)
        status = view_pages(&whole, cache->pages, &pool);
    for (size_t part = 0; queue && !status && part < cache->parts_per_pool; part++)
        status = dunnage_op_copy(queue, cache->pools[index].parts[part], &pool.parts[part]);
    release_pool(&whole);
    if (status)
        release_pool(&pool);
    else
        install(cache, index, &pool);
    return status;
}

dunnage_status dn_cache_create_pools(dunnage_cache *cache, dunnage_graph *graph)
{
    const size_t count = 2 * (size_t)cache->geometry.layers;
    cache->parts_per_pool = cache->geometry.dtype == DUNNAGE_INT8 ? 2 : 1;
    cache->pools = calloc(count, sizeof *cache->pools);
    cache->states = calloc(count * cache->parts_per_pool, sizeof(dunnage_tensor *));
    if (!cache->pools || !cache->states)
        return DN_FAIL_MEMORY();
    cache->pool_count = count;
    for (size_t i = 0; i < count; i++)
        DN_TRY(replace(NULL, cache, graph, i, cache->pages));
    return DUNNAGE_OK;
}

void dn_cache_release_pools(dunnage_cache *cache)
{
    for (size_t i = 0; i < cache->pool_count; i++)
        release_pool(&cache->pools[i]);
    free(cache->pools);
    free(cache->states);
}

uint64_t dn_cache_held_bytes(const dunnage_cache *cache)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < dunnage_cache_state_count(cache); i++)
        bytes += dunnage_tensor_byte_count(cache->states[i]) / (uint64_t)cache->pages *
                 (uint64_t)cache->pools[i / cache->parts_per_pool].capacity;
    return bytes;
}

/* Every pool has the capacity. */
static dunnage_status reshape(dunnage_cache *cache, int64_t pages)
{
    assert(cache->pool_count > 0);
    dn_cache_pool *pools = calloc(cache->pool_count, sizeof *pools);
    if (!pools)
        return DN_FAIL_MEMORY();
    dunnage_status status = DUNNAGE_OK;
    for (size_t i = 0; !status && i < cache->pool_count; i++)
        status = view_pages(&cache->pools[i], pages, &pools[i]);
    for (size_t i = 0; i < cache->pool_count; i++) {
        if (status)
            release_pool(&pools[i]);
        else
            install(cache, i, &pools[i]);
    }
    free(pools);
    DN_TRY(status);
    cache->pages = pages;
    cache->generation++;
    return DUNNAGE_OK;
}

dunnage_status dn_cache_resize_pools(dunnage_queue *queue, dunnage_cache *cache, int64_t pages)
{
    if (pages < cache->pages)
        DN_TRY(reshape(cache, pages));
    for (size_t i = 0; i < cache->pool_count; i++) {
        if (cache->pools[i].capacity == pages)
            continue;
        /* The device gives the last pool's old memory back only once its copy is done. */
        DN_TRY(dunnage_queue_finish(queue));
        DN_TRY(replace(queue, cache, NULL, i, pages));
        cache->generation++;
    }
    return pages > cache->pages ? reshape(cache, pages) : DUNNAGE_OK;
}

dunnage_status dn_cache_copy_pages(dunnage_queue *queue, const dunnage_cache *cache, int64_t from,
                                   int64_t to, int64_t count)
{
    dunnage_status status = DUNNAGE_OK;
    for (size_t i = 0; !status && i < dunnage_cache_state_count(cache); i++) {
        dunnage_tensor *source = NULL, *target = NULL;
        status = dunnage_tensor_slice(cache->states[i], 0, from, from + count, 1, &source);
        if (!status)
            status = dunnage_tensor_slice(cache->states[i], 0, to, to + count, 1, &target);
        if (!status)
            status = dunnage_op_copy(queue, source, &target);
        dunnage_tensor_release(source);
        dunnage_tensor_release(target);
    }
    return status;
}
