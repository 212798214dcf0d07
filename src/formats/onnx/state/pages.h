/* The paged part of a state: a sequence for each of a batch, in a cache that its forks share. */
#ifndef DN_FORMATS_ONNX_STATE_PAGES_H
#define DN_FORMATS_ONNX_STATE_PAGES_H

#include "formats/ndarray.h"

#include <dunnage/cache.h>

enum { DN_PAGE_TOKENS = 16 };

/* What one run appends, in each layer. */
typedef struct dn_new_entries {
    dunnage_dtype dtype;
    int64_t layers, batch, heads, tokens, key_size, value_size;
} dn_new_entries;

/* Zero-initialised, it is empty. */
typedef struct dn_pages {
    size_t count;
    dunnage_sequence **sequences;

    /* What retracting needs. */
    int64_t added;
    dunnage_sequence **uncut; /* Forks from before some were cut short, or NULL. */
    bool was_empty;
} dn_pages;

/* Of the longest sequence. */
int64_t dn_pages_length(const dn_pages *pages);

/* A power of two, from 256, that is no less than `tokens`. */
int64_t dn_pages_capacity_for(int64_t tokens);

/* Makes room for the entries, and writes `table` and `slots`. `*cache` is made if it is NULL, and
 * then grows no further than `memory_budget`, unless that is 0. With
 * `last_positions`, each sequence is first cut so that the entries end there. Then either retract
 * or commit, also after a failure. */
dunnage_status dn_pages_extend(dunnage_queue *queue, dn_pages *pages, dunnage_cache **cache,
                               const dn_new_entries *entries, uint64_t memory_budget,
                               const dn_ndarray *last_positions, dunnage_tensor *table,
                               dunnage_tensor *slots);

void dn_pages_retract(dn_pages *pages);
void dn_pages_commit(dn_pages *pages);

dunnage_status dn_pages_fork(const dn_pages *pages, dn_pages *fork);

/* Shorter sequences stay as they are. */
void dn_pages_truncate(dn_pages *pages, int64_t length);

void dn_pages_clear(dn_pages *pages);

/* The most that the pools take while they grow for so many more tokens; 0 if they need not. */
uint64_t dn_pages_growing_bytes(const dn_pages *pages, const dunnage_cache *cache, int64_t tokens);

/* Of each pool; 0 for NULL. */
int64_t dn_pages_in_cache(const dunnage_cache *cache);

#endif
