/* A sequence's life: a length, and the pages that hold that many tokens. */
#include "cache/cache.h"

#include <inttypes.h>
#include <stdlib.h>

static dunnage_status create(dunnage_cache *cache, dunnage_sequence **sequence)
{
    DN_TRY(dn_cache_check(cache));
    DN_REQUIRE(sequence, "sequence is NULL; expected where to put it");
    dunnage_sequence *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    dn_refcount_retain(&cache->references);
    *made = (dunnage_sequence){.cache = cache, .next = cache->sequences, .link = &cache->sequences};
    if (made->next)
        made->next->link = &made->next;
    *sequence = cache->sequences = made;
    return DUNNAGE_OK;
}

dunnage_status dunnage_sequence_create(dunnage_cache *cache, dunnage_sequence **sequence)
{
    return dn_within("sequence_create", create(cache, sequence));
}

static dunnage_status share(const dunnage_sequence *sequence, dunnage_sequence **fork)
{
    DN_REQUIRE(sequence, "sequence is NULL");
    DN_REQUIRE(fork, "fork is NULL; expected where to put it");
    dunnage_sequence *made;
    DN_TRY(create(sequence->cache, &made));
    if (DN_ARRAY_RESERVE(&made->pages, sequence->pages.count)) {
        dunnage_sequence_release(made);
        return DUNNAGE_OUT_OF_MEMORY;
    }
    for (size_t i = 0; i < sequence->pages.count; i++) {
        made->pages.items[made->pages.count++] = sequence->pages.items[i];
        made->cache->holders.items[sequence->pages.items[i]]++;
    }
    made->length = sequence->length;
    *fork = made;
    return DUNNAGE_OK;
}

dunnage_status dunnage_sequence_fork(const dunnage_sequence *sequence, dunnage_sequence **fork)
{
    return dn_within("sequence_fork", share(sequence, fork));
}

void dn_sequence_resize(dunnage_sequence *sequence, int64_t length)
{
    const size_t count = (size_t)dn_cache_pages_for(sequence->cache, length);
    assert(count <= sequence->pages.capacity);
    while (sequence->pages.count > count)
        dn_cache_drop_page(sequence->cache, sequence->pages.items[--sequence->pages.count]);
    while (sequence->pages.count < count)
        sequence->pages.items[sequence->pages.count++] = dn_cache_take_page(sequence->cache);
    sequence->length = length;
}

void dunnage_sequence_release(dunnage_sequence *sequence)
{
    if (!sequence)
        return;
    dn_sequence_resize(sequence, 0);
    *sequence->link = sequence->next;
    if (sequence->next)
        sequence->next->link = sequence->link;
    dunnage_cache_release(sequence->cache);
    free(sequence->pages.items);
    free(sequence);
}

int64_t dunnage_sequence_length(const dunnage_sequence *sequence)
{
    return sequence->length;
}

dunnage_status dunnage_sequence_truncate(dunnage_sequence *sequence, int64_t length)
{
    DN_REQUIRE(sequence, "sequence_truncate: sequence is NULL");
    if (length < 0 || length > sequence->length)
        return DN_FAIL(DUNNAGE_OUT_OF_RANGE,
                       "sequence_truncate: length is %" PRId64 "; expected 0 to %" PRId64, length,
                       sequence->length);
    dn_sequence_resize(sequence, length);
    return DUNNAGE_OK;
}
