#include "formats/weights/catalog.h"

#include <inttypes.h>
#include <stdalign.h>
#include <stdlib.h>

/* A vocabulary is hundreds of thousands of short texts, so they share allocations. */
enum { CHUNK_SIZE = 64 << 10 };

typedef struct dn_chunk {
    struct dn_chunk *earlier;
    size_t size, used;
    alignas(dunnage_metadata) char bytes[];
} dn_chunk;

dunnage_status dn_catalog_create(dunnage_weights **weights)
{
    *weights = calloc(1, sizeof **weights);
    if (!*weights)
        return DN_FAIL_MEMORY();
    (*weights)->references = 1;
    return DUNNAGE_OK;
}

dunnage_weights *dunnage_weights_retain(dunnage_weights *weights)
{
    if (weights)
        dn_refcount_retain(&weights->references);
    return weights;
}

void dunnage_weights_release(dunnage_weights *weights)
{
    if (!weights || !dn_refcount_release(&weights->references))
        return;
    for (size_t i = 0; i < weights->files.count; i++) {
        if (weights->files.items[i].name)
            dn_file_close(&weights->files.items[i].file);
    }
    for (size_t i = 0; i < weights->tensors.count; i++)
        free(weights->tensors.items[i].decoded);
    for (dn_chunk *chunk = weights->chunks, *earlier; chunk; chunk = earlier) {
        earlier = chunk->earlier;
        free(chunk);
    }
    dn_names_free(&weights->names);
    dn_names_free(&weights->keys);
    free(weights->files.items);
    free(weights->tensors.items);
    free(weights->values.items);
    free(weights);
}

/* Zeroed; NULL for lack of memory. */
static void *keep(dunnage_weights *weights, size_t size)
{
    size = dn_round_up(size, alignof(dunnage_metadata));
    dn_chunk *chunk = weights->chunks;
    if (!chunk || size > chunk->size - chunk->used) {
        const size_t room = DN_MAX(size, CHUNK_SIZE);
        if (!(chunk = calloc(1, sizeof *chunk + room)))
            return NULL;
        chunk->earlier = weights->chunks;
        chunk->size = room;
        weights->chunks = chunk;
    }
    chunk->used += size;
    return chunk->bytes + chunk->used - size;
}

dunnage_status dn_catalog_keep_text(dunnage_weights *weights, dn_bytes text, const char **kept)
{
    char *copy = keep(weights, text.size + 1);
    if (!copy)
        return DN_FAIL_MEMORY();
    *kept = memcpy(copy, text.data, text.size);
    return DUNNAGE_OK;
}

dunnage_status dn_catalog_keep_list(dunnage_weights *weights, uint64_t count, int depth,
                                    dunnage_metadata **items)
{
    if (depth >= DN_WEIGHTS_MAX_NESTING)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "its lists are nested deeper than the limit of %d",
                       DN_WEIGHTS_MAX_NESTING);
    if (count > DN_WEIGHTS_MAX_LIST_ITEMS - weights->list_items)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the lists have more items than the limit of %d",
                       DN_WEIGHTS_MAX_LIST_ITEMS);
    weights->list_items += count;
    *items = keep(weights, count * sizeof **items);
    return *items ? DUNNAGE_OK : DN_FAIL_MEMORY();
}

static dunnage_status add_name(dunnage_weights *weights, dn_names *names, dn_bytes name)
{
    if (memchr(name.data, '\0', name.size))
        return DN_FAIL(DUNNAGE_BAD_FILE, "the name '%.*s' goes on after a NUL", DN_TEXT(name));
    const char *kept;
    uint32_t number;
    DN_TRY(dn_catalog_keep_text(weights, name, &kept));
    return dn_names_add(names, (dn_bytes){kept, name.size}, &number);
}

dunnage_status dn_catalog_add_metadata(dunnage_weights *weights, dn_bytes key,
                                       dunnage_metadata value)
{
    if (key.size > DN_WEIGHTS_MAX_KEY_SIZE)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "a key is longer than the limit of %d bytes",
                       DN_WEIGHTS_MAX_KEY_SIZE);
    if (dn_names_find(&weights->keys, key) != DN_NO_NAME)
        return DUNNAGE_OK;
    if (weights->values.count == DN_WEIGHTS_MAX_KEYS)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the metadata has more keys than the limit of %d",
                       DN_WEIGHTS_MAX_KEYS);
    DN_TRY(DN_ARRAY_PUSH(&weights->values, value));
    return add_name(weights, &weights->keys, key);
}

dunnage_status dn_within_tensor(dn_bytes name, dunnage_status status)
{
    if (status)
        dn_message_prefix("tensor '%.*s'", DN_TEXT(name));
    return status;
}

dunnage_status dn_stored_tensor_measure(dn_stored_tensor *tensor)
{
    const dn_stored_type *type = &tensor->type;
    dn_view view;
    if (dn_view_contiguous(DUNNAGE_UINT8, tensor->rank, tensor->shape, &view))
        return DUNNAGE_BAD_FILE;
    const int64_t count = dn_view_count(&view);
    if (type->dtype) {
        tensor->size = dn_dtype_bytes(type->dtype, count);
    } else if (type->block_elements) {
        const int64_t row = tensor->rank ? tensor->shape[tensor->rank - 1] : 1;
        if (row % type->block_elements)
            return DN_FAIL(DUNNAGE_BAD_FILE,
                           "its rows have %" PRId64 " elements; %s needs a multiple of %d", row,
                           type->name, type->block_elements);
        tensor->size = (uint64_t)(count / type->block_elements * type->block_bytes);
    }
    return DUNNAGE_OK;
}

dunnage_status dn_catalog_check_count(const dunnage_weights *weights, uint64_t more)
{
    if (more > DN_WEIGHTS_MAX_TENSORS - weights->tensors.count)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "there are more tensors than the limit of %d",
                       DN_WEIGHTS_MAX_TENSORS);
    return DUNNAGE_OK;
}

dunnage_status dn_catalog_add_tensor(dunnage_weights *weights, dn_bytes name,
                                     const dn_stored_tensor *tensor)
{
    const uint32_t known = dn_names_find(&weights->names, name);
    if (known != DN_NO_NAME && weights->tensors.items[known].file != tensor->file)
        return DN_FAIL(DUNNAGE_BAD_FILE, "tensor '%.*s' is repeated: it is in %s too",
                       DN_TEXT(name),
                       weights->files.items[weights->tensors.items[known].file].name);
    if (known != DN_NO_NAME)
        return DN_FAIL(DUNNAGE_BAD_FILE, "tensor '%.*s' is repeated", DN_TEXT(name));
    DN_TRY(DN_ARRAY_PUSH(&weights->tensors, *tensor));
    return add_name(weights, &weights->names, name);
}

typedef struct place {
    dn_range range;
    size_t tensor;
} place;

static int compare_places(const void *left, const void *right)
{
    const place *a = left, *b = right;
    if (a->range.begin != b->range.begin)
        return a->range.begin < b->range.begin ? -1 : 1;
    return (a->tensor > b->tensor) - (a->tensor < b->tensor);
}

static dunnage_status find_place(const dunnage_weights *weights, size_t index, place *found)
{
    const dn_stored_tensor *tensor = &weights->tensors.items[index];
    const dn_bytes file = dn_catalog_content(weights, tensor->file), member = tensor->member.stored;
    const uint64_t offset = member.size
                                ? (uint64_t)((const char *)member.data - (const char *)file.data)
                                : tensor->offset;
    const uint64_t size = member.size ? member.size : tensor->size;
    if (size > 0 && (offset > file.size || size > file.size - offset))
        return DN_FAIL(
            DUNNAGE_BAD_FILE,
            "tensor '%.200s' lies outside the file, which may be truncated: it has %" PRIu64
            " bytes at %" PRIu64 ", and the file ends at %zu",
            dn_catalog_name(weights, index), size, offset, file.size);
    *found = (place){{offset, offset + size}, index};
    return DUNNAGE_OK;
}

static dunnage_status check_apart(const dunnage_weights *weights, size_t first, place *places)
{
    size_t count = 0;
    for (size_t index = first; index < weights->tensors.count; index++) {
        DN_TRY(find_place(weights, index, &places[count]));
        count += places[count].range.begin < places[count].range.end;
    }
    qsort(places, count, sizeof *places, compare_places);
    for (size_t i = 1; i < count; i++) {
        if (places[i].range.begin < places[i - 1].range.end)
            return DN_FAIL(DUNNAGE_BAD_FILE, "tensors '%.200s' and '%.200s' overlap",
                           dn_catalog_name(weights, places[i - 1].tensor),
                           dn_catalog_name(weights, places[i].tensor));
    }
    return DUNNAGE_OK;
}

dunnage_status dn_catalog_check_places(const dunnage_weights *weights, size_t first)
{
    place *places = calloc(weights->tensors.count - first + 1, sizeof *places);
    const dunnage_status status = places ? check_apart(weights, first, places) : DN_FAIL_MEMORY();
    free(places);
    return status;
}

dunnage_status dn_catalog_find(const dunnage_weights *weights, const char *name, size_t *index)
{
    DN_REQUIRE(weights && name, "%s is NULL", weights ? "name" : "weights");
    *index = dunnage_weights_tensor_index(weights, name);
    if (*index == DUNNAGE_NOT_FOUND)
        return DN_FAIL(DUNNAGE_OUT_OF_RANGE, "there is no tensor '%.200s'", name);
    return DUNNAGE_OK;
}
