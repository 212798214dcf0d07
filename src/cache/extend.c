/* Extending a batch of sequences, all or none: they take their pages, the device is told, and if
 * that fails they give the pages back. */
#include "cache/cache.h"

#include <dunnage/queue.h>
#include <dunnage/tensor.h>
#include <dunnage/view.h>

#include <inttypes.h>
#include <stdlib.h>

/* What one sequence gains, and what it takes to undo that. */
typedef struct batch_row {
    dunnage_sequence *sequence; /* NULL if the row is idle. */
    int64_t start, tokens;
    int32_t shared; /* Its last page, if it has left that to other sequences for a copy. */
} batch_row;

typedef struct extension {
    dunnage_queue *queue;
    dunnage_cache *cache; /* NULL if every row is idle. */
    dunnage_tensor *table, *slots;
    int64_t most_pages, columns; /* That those two have room for in a row. */
    size_t count;
    batch_row *rows;
} extension;

static dunnage_status check_matrix(const extension *e, const char *name,
                                   const dunnage_tensor *tensor, int64_t *columns)
{
    DN_REQUIRE(tensor, "%s is NULL", name);
    DN_REQUIRE(dunnage_tensor_device(tensor) == dunnage_queue_device(e->queue),
               "%s is on another device than the queue", name);
    DN_REQUIRE(dunnage_tensor_dtype(tensor) == DUNNAGE_INT32 && dunnage_tensor_rank(tensor) == 2,
               "%s is %s of rank %d; expected int32 of rank 2", name,
               dunnage_dtype_name(dunnage_tensor_dtype(tensor)), dunnage_tensor_rank(tensor));
    const int64_t *shape = dunnage_tensor_shape(tensor);
    DN_REQUIRE((uint64_t)shape[0] == e->count,
               "%s has %" PRId64 " rows; expected %zu, one for each sequence", name, shape[0],
               e->count);
    *columns = shape[1];
    return DUNNAGE_OK;
}

static dunnage_status check_tensors(extension *e)
{
    DN_REQUIRE(e->queue, "queue is NULL");
    DN_TRY(check_matrix(e, "table", e->table, &e->most_pages));
    DN_TRY(check_matrix(e, "slots", e->slots, &e->columns));
    DN_REQUIRE(e->most_pages-- > 0, "table has no column for the lengths");
    DN_REQUIRE(!dunnage_tensor_can_overlap(e->table, e->slots), "table and slots overlap");
    return DUNNAGE_OK;
}

static dunnage_status check_row(extension *e, const batch_row *row)
{
    dunnage_sequence *sequence = row->sequence;
    DN_REQUIRE(row->tokens >= 0 && row->tokens <= e->columns,
               "it gains %" PRId64 " tokens; slots has room for 0 to %" PRId64, row->tokens,
               e->columns);
    DN_REQUIRE(!sequence->listed, "it is in the batch twice");
    DN_REQUIRE(!e->cache || e->cache == sequence->cache, "it belongs to another cache");
    sequence->listed = true;
    e->cache = sequence->cache;
    const int64_t pages = dn_cache_pages_for(e->cache, row->start + row->tokens);
    if (pages > e->most_pages)
        return DN_FAIL(DUNNAGE_OUT_OF_RANGE,
                       "%" PRId64 " tokens are past the table's capacity of %" PRId64,
                       row->start + row->tokens, e->most_pages * e->cache->page_tokens);
    return DN_ARRAY_RESERVE(&sequence->pages, (size_t)pages);
}

static dunnage_status check_rows(extension *e)
{
    dunnage_status status = DUNNAGE_OK;
    for (size_t i = 0; !status && i < e->count; i++) {
        if (e->rows[i].sequence && (status = check_row(e, &e->rows[i])))
            dn_message_prefix("sequence %zu", i);
    }
    for (size_t i = 0; i < e->count; i++) {
        if (e->rows[i].sequence)
            e->rows[i].sequence->listed = false;
    }
    return status || !e->cache ? status : dn_cache_check_queue(e->cache, e->queue);
}

/* The page that the row's first token joins, if it joins one. */
static int32_t *open_page(const extension *e, const batch_row *row)
{
    const int64_t tokens = row->tokens ? e->cache->page_tokens : 1;
    return row->start % tokens ? &row->sequence->pages.items[row->start / tokens] : NULL;
}

/* Finds the rows that need a copy of their open page. If all who hold a page append to it, the last
 * keeps it. Returns how many pages the rows need. */
static int64_t count_pages(const extension *e)
{
    uint32_t *holders = e->cache->holders.items;
    int64_t pages = 0;
    for (batch_row *row = e->rows; row < e->rows + e->count; row++) {
        const int32_t *page = open_page(e, row);
        if (page && holders[*page] > 1)
            holders[row->shared = *page]--;
        pages += (row->shared != DN_NO_PAGE) +
                 dn_cache_pages_for(e->cache, row->start + row->tokens) -
                 dn_cache_pages_for(e->cache, row->start);
    }
    for (const batch_row *row = e->rows; row < e->rows + e->count; row++) {
        if (row->shared != DN_NO_PAGE)
            holders[row->shared]++;
    }
    return pages;
}

static void take_pages(const extension *e, const batch_row *row)
{
    if (row->shared != DN_NO_PAGE) {
        dn_cache_drop_page(e->cache, row->shared);
        *open_page(e, row) = dn_cache_take_page(e->cache);
    }
    if (row->sequence)
        dn_sequence_resize(row->sequence, row->start + row->tokens);
}

static void return_pages(const extension *e, const batch_row *row)
{
    if (row->sequence)
        dn_sequence_resize(row->sequence, row->start);
    if (row->shared != DN_NO_PAGE) {
        dn_cache_drop_page(e->cache, *open_page(e, row));
        e->cache->holders.items[*open_page(e, row) = row->shared]++;
    }
}

/* Attention puts query i of T at the position max(length - T, 0) + i. */
static int64_t first_column(const extension *e, const batch_row *row)
{
    return DN_MIN(row->start, e->columns - row->tokens);
}

static void fill_row(const extension *e, const batch_row *row, int32_t *table, int32_t *slots)
{
    const dunnage_sequence *sequence = row->sequence;
    const int64_t pages = sequence ? (int64_t)sequence->pages.count : 0;
    table[0] = (int32_t)(row->start + row->tokens);
    for (int64_t i = 0; i < e->most_pages; i++)
        table[1 + i] = i < pages ? sequence->pages.items[i] : DN_NO_PAGE;
    for (int64_t i = 0; i < e->columns; i++)
        slots[i] = DUNNAGE_NO_SLOT;
    for (int64_t i = 0; i < row->tokens; i++)
        slots[first_column(e, row) + i] = dn_sequence_slot(sequence, row->start + i);
}

/* The writes come first, since they refuse a graph's queue. Nothing here needs a barrier. */
static dunnage_status tell_device(const extension *e, int32_t *table)
{
    const size_t width = 1 + (size_t)e->most_pages, columns = (size_t)e->columns;
    int32_t *slots = table + e->count * width;
    for (size_t i = 0; i < e->count; i++)
        fill_row(e, &e->rows[i], table + i * width, slots + i * columns);
    DN_TRY(dunnage_tensor_write(e->queue, e->table, table, e->count * width * sizeof *table));
    DN_TRY(dunnage_tensor_write(e->queue, e->slots, slots, e->count * columns * sizeof *slots));
    for (const batch_row *row = e->rows; row < e->rows + e->count; row++) {
        if (row->shared != DN_NO_PAGE)
            DN_TRY(dn_cache_copy_pages(e->queue, e->cache, row->shared, *open_page(e, row), 1));
    }
    return DUNNAGE_OK;
}

static dunnage_status apply(extension *e, int32_t *numbers)
{
    DN_TRY(check_rows(e));
    if (e->cache)
        DN_TRY(dn_cache_reserve(e->queue, e->cache, count_pages(e)));
    for (size_t i = 0; i < e->count; i++)
        take_pages(e, &e->rows[i]);
    const dunnage_status status = tell_device(e, numbers);
    for (size_t i = e->count; status && i-- > 0;)
        return_pages(e, &e->rows[i]);
    return status;
}

/* With `tokens` NULL, every sequence fills its row of slots. */
static dunnage_status extend(extension *e, dunnage_sequence *const *sequences,
                             const int64_t *tokens, int64_t *columns)
{
    DN_REQUIRE(sequences || e->count == 0, "sequences is NULL; expected %zu", e->count);
    e->rows = calloc(e->count + 1, sizeof *e->rows);
    int32_t *numbers = malloc(dunnage_tensor_byte_count(e->table) +
                              dunnage_tensor_byte_count(e->slots) + sizeof *numbers);
    for (size_t i = 0; e->rows && i < e->count; i++) {
        batch_row *row = &e->rows[i];
        *row = (batch_row){.sequence = sequences[i], .shared = DN_NO_PAGE};
        if (row->sequence) {
            row->start = row->sequence->length;
            row->tokens = tokens ? tokens[i] : e->columns;
        }
    }
    const dunnage_status status = e->rows && numbers ? apply(e, numbers) : DN_FAIL_MEMORY();
    for (size_t i = 0; columns && !status && i < e->count; i++)
        columns[i] = first_column(e, &e->rows[i]);
    free(e->rows);
    free(numbers);
    return status;
}

dunnage_status dunnage_cache_extend(dunnage_queue *queue, size_t count,
                                    dunnage_sequence *const *sequences, int64_t tokens,
                                    dunnage_tensor *table, dunnage_tensor *slots)
{
    extension e = {.queue = queue, .table = table, .slots = slots, .count = count};
    DN_TRY(dn_within("cache_extend", check_tensors(&e)));
    DN_REQUIRE(tokens == e.columns,
               "cache_extend: slots has %" PRId64 " columns; expected %" PRId64
               ", one for each token",
               e.columns, tokens);
    return dn_within("cache_extend", extend(&e, sequences, NULL, NULL));
}

dunnage_status dunnage_cache_extend_each(dunnage_queue *queue, size_t count,
                                         dunnage_sequence *const *sequences, const int64_t *tokens,
                                         dunnage_tensor *table, dunnage_tensor *slots,
                                         int64_t *columns)
{
    extension e = {.queue = queue, .table = table, .slots = slots, .count = count};
    DN_TRY(dn_within("cache_extend_each", check_tensors(&e)));
    DN_REQUIRE(tokens || count == 0, "cache_extend_each: tokens is NULL; expected %zu", count);
    return dn_within("cache_extend_each", extend(&e, sequences, tokens, columns));
}
