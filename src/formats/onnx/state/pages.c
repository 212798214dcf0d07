#include "formats/onnx/state/pages.h"

#include "base/integer.h"

#include <dunnage/queue.h>

#include <inttypes.h>
#include <stdlib.h>

enum { LEAST_CAPACITY = 256 };

static void release_all(size_t count, dunnage_sequence **sequences)
{
    for (size_t i = 0; sequences && i < count; i++)
        dunnage_sequence_release(sequences[i]);
    free(sequences);
}

/* Forks of `sources`, or with NULL new sequences of the cache. */
static dunnage_status make_all(size_t count, dunnage_sequence *const *sources, dunnage_cache *cache,
                               dunnage_sequence ***sequences)
{
    dunnage_sequence **made = calloc(count, sizeof(dunnage_sequence *));
    dunnage_status status = made ? DUNNAGE_OK : DN_FAIL_MEMORY();
    for (size_t i = 0; !status && i < count; i++)
        status = sources ? dunnage_sequence_fork(sources[i], &made[i])
                         : dunnage_sequence_create(cache, &made[i]);
    if (status)
        release_all(count, made);
    else
        *sequences = made;
    return status;
}

static void shorten(dunnage_sequence *sequence, int64_t length)
{
    if (length < dunnage_sequence_length(sequence))
        (void)dunnage_sequence_truncate(sequence, length); /* Only a bad length fails. */
}

int64_t dn_pages_length(const dn_pages *pages)
{
    int64_t length = 0;
    for (size_t i = 0; i < pages->count; i++)
        length = DN_MAX(length, dunnage_sequence_length(pages->sequences[i]));
    return length;
}

int64_t dn_pages_capacity_for(int64_t tokens)
{
    int64_t capacity = LEAST_CAPACITY;
    while (capacity < tokens)
        capacity *= 2;
    return capacity;
}

static dunnage_cache_report report_of(const dunnage_cache *cache)
{
    dunnage_cache_report report = {.struct_size = sizeof report};
    if (cache)
        (void)dunnage_cache_describe(cache, &report);
    return report;
}

int64_t dn_pages_in_cache(const dunnage_cache *cache)
{
    return report_of(cache).pages;
}

uint64_t dn_pages_growing_bytes(const dn_pages *pages, const dunnage_cache *cache, int64_t tokens)
{
    const dunnage_cache_report report = report_of(cache);
    int64_t needed = report.used_pages, grown = report.pages;
    for (size_t i = 0; i < pages->count; i++) {
        const int64_t length = dunnage_sequence_length(pages->sequences[i]);
        needed +=
            dn_divide_up(length + tokens, DN_PAGE_TOKENS) - dn_divide_up(length, DN_PAGE_TOKENS);
    }
    if (needed <= grown)
        return 0;
    while (grown < needed)
        grown *= 2;
    return report.bytes + (uint64_t)grown * report.page_bytes;
}

/* The pools start with room for each sequence's least capacity, so that they double when it does. A
 * long prompt makes them grow, which heeds the budget. */
static dunnage_status begin(dunnage_queue *queue, dn_pages *pages, dunnage_cache **cache,
                            const dn_new_entries *entries, uint64_t memory_budget)
{
    int64_t wanted;
    if (!DN_MUL_FITS(entries->batch, LEAST_CAPACITY / DN_PAGE_TOKENS, &wanted))
        return DN_FAIL(DUNNAGE_OUT_OF_MEMORY, "the batch is too large for a cache");
    const dunnage_cache_report report = report_of(*cache);
    if (report.sequences == 0 && report.pages < wanted) {
        /* Pools that are too large from the start are refused with the program, by its least. */
        const double first_bytes = (double)wanted * DN_PAGE_TOKENS * (double)entries->layers *
                                   (double)entries->heads *
                                   (double)(entries->key_size + entries->value_size) *
                                   dunnage_dtype_bits(entries->dtype) / 8;
        memory_budget = first_bytes > (double)memory_budget ? 0 : memory_budget;
        dunnage_cache_release(*cache);
        *cache = NULL;
        DN_TRY(dunnage_cache_create(
            dunnage_queue_device(queue), entries->layers, entries->heads, entries->key_size,
            DUNNAGE_OPTIONS(dunnage_cache_options, .dtype = entries->dtype,
                            .value_size = entries->value_size, .page_tokens = DN_PAGE_TOKENS,
                            .pages = wanted, .memory_budget = memory_budget),
            cache));
    }
    DN_TRY(make_all((size_t)entries->batch, NULL, *cache, &pages->sequences));
    pages->count = (size_t)entries->batch;
    pages->was_empty = true;
    return DUNNAGE_OK;
}

/* The padding at the end of a prompt is written over by the tokens that follow. */
static dunnage_status cut(dn_pages *pages, int64_t tokens, const dn_ndarray *last_positions)
{
    DN_REQUIRE(
        last_positions->dtype == DUNNAGE_INT32 && (size_t)last_positions->count == pages->count,
        "seqlens_k is %s %s; expected int32 [%zu]", dunnage_dtype_name(last_positions->dtype),
        dn_shape_text(last_positions->rank, last_positions->shape).text, pages->count);
    for (size_t i = 0; i < pages->count; i++) {
        const int64_t held = dunnage_sequence_length(pages->sequences[i]);
        const int64_t start =
            DN_MAX(dn_ndarray_integer(last_positions, (int64_t)i) + 1 - tokens, 0);
        DN_REQUIRE(start <= held,
                   "the inputs give sequence %zu a past of %" PRId64
                   " tokens; the state has %" PRId64,
                   i, start, held);
        if (start < held && !pages->uncut)
            DN_TRY(make_all(pages->count, pages->sequences, NULL, &pages->uncut));
        shorten(pages->sequences[i], start);
    }
    return DUNNAGE_OK;
}

dunnage_status dn_pages_extend(dunnage_queue *queue, dn_pages *pages, dunnage_cache **cache,
                               const dn_new_entries *entries, uint64_t memory_budget,
                               const dn_ndarray *last_positions, dunnage_tensor *table,
                               dunnage_tensor *slots)
{
    if (pages->count == 0)
        DN_TRY(begin(queue, pages, cache, entries, memory_budget));
    assert((int64_t)pages->count == entries->batch && pages->added == 0);
    if (last_positions)
        DN_TRY(cut(pages, entries->tokens, last_positions));
    DN_TRY(
        dunnage_cache_extend(queue, pages->count, pages->sequences, entries->tokens, table, slots));
    pages->added = entries->tokens;
    return DUNNAGE_OK;
}

void dn_pages_retract(dn_pages *pages)
{
    if (pages->was_empty) {
        dn_pages_clear(pages);
        return;
    }
    for (size_t i = 0; i < pages->count; i++)
        shorten(pages->sequences[i], dunnage_sequence_length(pages->sequences[i]) - pages->added);
    if (pages->uncut) {
        dunnage_sequence **shortened = pages->sequences;
        pages->sequences = pages->uncut;
        pages->uncut = shortened;
    }
    dn_pages_commit(pages);
}

void dn_pages_commit(dn_pages *pages)
{
    release_all(pages->count, pages->uncut);
    *pages = (dn_pages){.count = pages->count, .sequences = pages->sequences};
}

dunnage_status dn_pages_fork(const dn_pages *pages, dn_pages *fork)
{
    if (pages->count)
        DN_TRY(make_all(pages->count, pages->sequences, NULL, &fork->sequences));
    fork->count = pages->count;
    return DUNNAGE_OK;
}

void dn_pages_truncate(dn_pages *pages, int64_t length)
{
    for (size_t i = 0; i < pages->count; i++)
        shorten(pages->sequences[i], length);
}

void dn_pages_clear(dn_pages *pages)
{
    release_all(pages->count, pages->uncut);
    release_all(pages->count, pages->sequences);
    *pages = (dn_pages){0};
}
