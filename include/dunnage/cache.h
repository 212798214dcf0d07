/* A paged cache of attention's keys and values. Each layer has a pool of pages for each of the two,
 * and a sequence is a list of page numbers that holds for all pools. A step extends its sequences,
 * which writes a page table and the new tokens' slots; appends each layer's entries at those slots;
 * and attends through the table. All that changes is data, so one program serves every step.
 *
 * One thread at a time may use a cache and its sequences. */
#ifndef DUNNAGE_CACHE_H
#define DUNNAGE_CACHE_H

#include <dunnage/graph.h>

typedef struct dunnage_cache dunnage_cache;
typedef struct dunnage_sequence dunnage_sequence;

/* ---- Caches ---- */

typedef struct dunnage_cache_options {
    size_t struct_size;
    /* float16, the default; bfloat16; float32; or int8, with a scale for each token and head. */
    dunnage_dtype dtype;
    int64_t value_size;     /* Default: the keys' size. */
    int64_t page_tokens;    /* A power of two up to 65,536. Default: 16. */
    int64_t pages;          /* To begin with. Default: enough for 256 tokens, within the limit. */
    uint64_t memory_budget; /* Of all pools together. Default: what the device's budget leaves. */
} dunnage_cache_options;

/* For up to 4,096 layers, each with `heads` keys of `size` elements for a token. */
DUNNAGE_API dunnage_status dunnage_cache_create(dunnage_device *device, int64_t layers,
                                                int64_t heads, int64_t size,
                                                const dunnage_cache_options *options,
                                                dunnage_cache **cache);

/* Its sequences keep it alive. Safe while work on it is queued. */
DUNNAGE_API void dunnage_cache_release(dunnage_cache *cache);

/* A layer's pools, [pages, page_tokens, heads, size], as dunnage_op_append and dunnage_op_attention
 * take them; NULL past the last layer. Slots that no sequence holds are undefined. */
DUNNAGE_API dunnage_tensor *dunnage_cache_keys(const dunnage_cache *cache, int64_t layer);
DUNNAGE_API dunnage_tensor *dunnage_cache_values(const dunnage_cache *cache, int64_t layer);

/* Rises whenever the pools become other tensors, which an extension, a restore or a trim may cause,
 * even one that fails. The tensors and states that the cache gave before are then no longer its
 * own, and a program that uses them must be built again. */
DUNNAGE_API uint64_t dunnage_cache_generation(const dunnage_cache *cache);

/* Adds the pools to a graph as states. Like a graph's tensors, `*added` has no memory: it only
 * gives keys and values for the graph's ops. The program then runs with any cache of the same
 * type, shape and number of pages, and keeps none alive. */
DUNNAGE_API dunnage_status dunnage_graph_add_cache(dunnage_graph *graph, const dunnage_cache *cache,
                                                   dunnage_cache **added);

/* The states to bind for those: each layer's keys and then its values, with no quantization. An
 * int8 pool is followed by its scales, float32 [pages, page_tokens, heads, 1]. */
DUNNAGE_API size_t dunnage_cache_state_count(const dunnage_cache *cache);
DUNNAGE_API dunnage_tensor *const *dunnage_cache_states(const dunnage_cache *cache);

/* Shrinks the pools to `pages`, or to the pages in use if those are more, and blocks meanwhile.
 * Pages move, so earlier tables and slots no longer hold. No failure harms a sequence. */
DUNNAGE_API dunnage_status dunnage_cache_trim(dunnage_queue *queue, dunnage_cache *cache,
                                              int64_t pages);

typedef struct dunnage_cache_report {
    size_t struct_size;
    int64_t page_tokens;
    int64_t pages;        /* Of each pool. */
    int64_t used_pages;   /* Of those, the ones that some sequence holds, */
    int64_t shared_pages; /* and that several do. */
    int64_t sequences;
    uint64_t page_bytes; /* Of one page in all pools. */
    uint64_t bytes;      /* Of all pools. */
} dunnage_cache_report;

DUNNAGE_API dunnage_status dunnage_cache_describe(const dunnage_cache *cache,
                                                  dunnage_cache_report *report);

/* ---- Sequences. Only saving and restoring touch the device. ---- */

/* An empty one. */
DUNNAGE_API dunnage_status dunnage_sequence_create(dunnage_cache *cache,
                                                   dunnage_sequence **sequence);

/* Another with the same tokens. The two share their pages, until one appends to a shared page. */
DUNNAGE_API dunnage_status dunnage_sequence_fork(const dunnage_sequence *sequence,
                                                 dunnage_sequence **fork);

/* Frees the pages that no other holds. Safe while work on them is queued. */
DUNNAGE_API void dunnage_sequence_release(dunnage_sequence *sequence);

DUNNAGE_API int64_t dunnage_sequence_length(const dunnage_sequence *sequence);

/* Keeps the first `length` tokens, which are at most all. */
DUNNAGE_API dunnage_status dunnage_sequence_truncate(dunnage_sequence *sequence, int64_t length);

/* Of what dunnage_sequence_save writes. */
DUNNAGE_API uint64_t dunnage_sequence_byte_count(const dunnage_sequence *sequence);

/* Copies the entries to the host, blocking until they are there. `size` must be the byte count. It
 * takes no device memory, so it also works when that is full. */
DUNNAGE_API dunnage_status dunnage_sequence_save(dunnage_queue *queue,
                                                 const dunnage_sequence *sequence, void *data,
                                                 size_t size);

/* A new sequence from saved bytes, bit for bit, in any cache with the same type, layers, heads and
 * sizes. Its device and its pages' size may differ. Damaged bytes are DUNNAGE_BAD_FILE. */
DUNNAGE_API dunnage_status dunnage_sequence_restore(dunnage_queue *queue, dunnage_cache *cache,
                                                    const void *data, size_t size,
                                                    dunnage_sequence **sequence);

/* ---- A step ---- */

/* The slot of a column that holds no token, which dunnage_op_append drops. */
enum { DUNNAGE_NO_SLOT = -1 };

/* Lengthens each of `count` sequences of one cache by `tokens`, and writes a row for each into two
 * int32 tensors. `table`, [count, 1 + P], gets the new length and then the page numbers, and -1
 * after those. `slots`, [count, tokens], gets page × page_tokens + offset for each new token. A
 * sequence that is NULL is an idle row, of length 0 and with no slots.
 *
 * A shared page that is appended to is copied first. If too few pages are free the pools grow,
 * which blocks: they double, or take half of the memory that is left. A sequence that would have
 * more than P pages is DUNNAGE_OUT_OF_RANGE, and pools that cannot grow are DUNNAGE_OUT_OF_MEMORY.
 * After any failure every sequence is as it was, and the two tensors are undefined. */
DUNNAGE_API dunnage_status dunnage_cache_extend(dunnage_queue *queue, size_t count,
                                                dunnage_sequence *const *sequences, int64_t tokens,
                                                dunnage_tensor *table, dunnage_tensor *slots);

/* The same with a number of tokens for each sequence, up to the T columns of `slots`. They take the
 * columns in which attention gives T queries their positions: the last ones, unless the sequence
 * stays shorter than T. `columns`, which may be NULL, gets the first of them for each row. */
DUNNAGE_API dunnage_status dunnage_cache_extend_each(dunnage_queue *queue, size_t count,
                                                     dunnage_sequence *const *sequences,
                                                     const int64_t *tokens, dunnage_tensor *table,
                                                     dunnage_tensor *slots, int64_t *columns);

/* Writes `entries`, [batch, heads, tokens, size] of float32, float16 or bfloat16, into a pool at
 * the int32 `slots`, [batch, tokens]. Slots outside the pool are dropped. A float pool gets the
 * entries rounded to its type. An int8 pool gets each token and head divided by its scale, which is
 * the largest magnitude over 127. */
DUNNAGE_API dunnage_status dunnage_op_append(dunnage_queue *queue, dunnage_tensor *pool,
                                             const dunnage_tensor *slots,
                                             const dunnage_tensor *entries);

#endif
