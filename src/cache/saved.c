/* Saving and restoring a sequence. docs/state.md gives the format, which knows nothing of pages.
 *
 * Each of the cache's states is gathered to host memory, or scattered from it, by one kernel. That
 * costs the same however the pages lie, and takes none of the device's memory. */
#include "cache/cache.h"

#include <dunnage/memory.h>
#include <dunnage/move.h>
#include <dunnage/tensor.h>
#include <dunnage/view.h>

#include <inttypes.h>
#include <string.h>
#include <zlib.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format is little-endian");

#define MAGIC "DNSEQUEN"

enum { VERSION = 1 };

typedef struct saved_header {
    char magic[8];
    uint32_t version;
    uint32_t checksum; /* CRC-32 of all that follows. */
    uint32_t dtype, layers, heads, key_size, value_size, length;
} saved_header;

_Static_assert(sizeof(saved_header) == 40, "the header has no padding");

static saved_header header_of(const dunnage_cache *cache, int64_t length)
{
    const dn_cache_geometry *geometry = &cache->geometry;
    return (saved_header){.magic = MAGIC,
                          .version = VERSION,
                          .dtype = geometry->dtype,
                          .layers = (uint32_t)geometry->layers,
                          .heads = (uint32_t)geometry->heads,
                          .key_size = (uint32_t)geometry->sizes[0],
                          .value_size = (uint32_t)geometry->sizes[1],
                          .length = (uint32_t)length};
}

static uint32_t checksum_of(const uint8_t *data, size_t size)
{
    const size_t start = offsetof(saved_header, dtype);
    return (uint32_t)crc32_z(0, data + start, size - start);
}

uint64_t dunnage_sequence_byte_count(const dunnage_sequence *sequence)
{
    return sizeof(saved_header) + (uint64_t)sequence->length * sequence->cache->token_bytes;
}

static dunnage_status create_on_host(dunnage_queue *queue, dunnage_dtype dtype, int rank,
                                     const int64_t *shape, dunnage_tensor **tensor)
{
    return dunnage_tensor_create(
        dunnage_queue_device(queue), dtype, rank, shape,
        DUNNAGE_OPTIONS(dunnage_tensor_options, .memory = DUNNAGE_MEMORY_HOST), tensor);
}

/* As [length, 1]. The caller releases it, also after a failure. */
static dunnage_status list_slots(dunnage_queue *queue, const dunnage_sequence *sequence,
                                 dunnage_tensor **slots)
{
    int32_t *numbers;
    DN_TRY(create_on_host(queue, DUNNAGE_INT32, DUNNAGE_LIST(sequence->length, 1), slots));
    DN_TRY(dunnage_tensor_map(queue, *slots, DUNNAGE_ACCESS_DISCARD, (void **)&numbers));
    for (int64_t position = 0; position < sequence->length; position++)
        numbers[position] = dn_sequence_slot(sequence, position);
    return dunnage_tensor_unmap(*slots);
}

/* Between a state's slots and the bytes at `*data`, which moves past them. */
static dunnage_status move_state(dunnage_queue *queue, const dunnage_tensor *state,
                                 const dunnage_tensor *slots, bool saving, uint8_t **data)
{
    const int64_t *shape = dunnage_tensor_shape(state);
    const dunnage_index_options *in_range =
        DUNNAGE_OPTIONS(dunnage_index_options, .mode = DUNNAGE_INDEX_CLAMP);
    dunnage_tensor *pool = NULL, *rows;
    DN_TRY(create_on_host(queue, dunnage_tensor_dtype(state),
                          DUNNAGE_LIST(dunnage_tensor_shape(slots)[0], shape[2], shape[3]), &rows));
    const size_t size = dunnage_tensor_byte_count(rows);
    dunnage_status status = dunnage_tensor_flatten(state, 0, 1, &pool);
    if (!status)
        status = saving ? dunnage_op_gather_nd(queue, pool, slots, in_range, &rows)
                        : dunnage_tensor_write(queue, rows, *data, size);
    if (!status)
        status = saving ? dunnage_tensor_read(queue, rows, *data, size)
                        : dunnage_op_scatter_nd(queue, pool, slots, rows, in_range, &pool);
    *data += size;
    dunnage_tensor_release(pool);
    dunnage_tensor_release(rows);
    return status;
}

static dunnage_status move_entries(dunnage_queue *queue, const dunnage_sequence *sequence,
                                   bool saving, uint8_t *data)
{
    if (sequence->length == 0)
        return DUNNAGE_OK;
    const dunnage_cache *cache = sequence->cache;
    dunnage_tensor *slots = NULL;
    dunnage_status status = list_slots(queue, sequence, &slots);
    data += sizeof(saved_header);
    for (size_t i = 0; !status && i < dunnage_cache_state_count(cache); i++)
        status = move_state(queue, cache->states[i], slots, saving, &data);
    dunnage_tensor_release(slots);
    return status;
}

static dunnage_status save(dunnage_queue *queue, const dunnage_sequence *sequence, uint8_t *data,
                           size_t size)
{
    DN_REQUIRE(sequence, "sequence is NULL");
    DN_TRY(dn_cache_check_queue(sequence->cache, queue));
    DN_REQUIRE(data, "data is NULL");
    DN_REQUIRE(size == dunnage_sequence_byte_count(sequence), "size is %zu; expected %" PRIu64,
               size, dunnage_sequence_byte_count(sequence));
    DN_TRY(move_entries(queue, sequence, true, data));
    const saved_header header = header_of(sequence->cache, sequence->length);
    memcpy(data, &header, sizeof header);
    const uint32_t checksum = checksum_of(data, size);
    memcpy(data + offsetof(saved_header, checksum), &checksum, sizeof checksum);
    return DUNNAGE_OK;
}

dunnage_status dunnage_sequence_save(dunnage_queue *queue, const dunnage_sequence *sequence,
                                     void *data, size_t size)
{
    return dn_within("sequence_save", save(queue, sequence, data, size));
}

static dunnage_status check_geometry(const saved_header *found, const saved_header *own)
{
    const size_t start = offsetof(saved_header, dtype), end = offsetof(saved_header, length);
    DN_REQUIRE(memcmp((const char *)found + start, (const char *)own + start, end - start) == 0,
               "the sequence has %u layers of %u heads of %u and %u %s; the cache has %u of %u of "
               "%u and %u %s",
               found->layers, found->heads, found->key_size, found->value_size,
               dunnage_dtype_name((dunnage_dtype)found->dtype), own->layers, own->heads,
               own->key_size, own->value_size, dunnage_dtype_name((dunnage_dtype)own->dtype));
    return DUNNAGE_OK;
}

static dunnage_status read_header(const dunnage_cache *cache, const uint8_t *data, size_t size,
                                  saved_header *header)
{
    const saved_header own = header_of(cache, 0);
    if (size < sizeof *header || memcmp(data, own.magic, sizeof own.magic) != 0)
        return DN_FAIL(DUNNAGE_BAD_FILE, "the bytes are no saved sequence");
    memcpy(header, data, sizeof *header);
    if (header->version != VERSION)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the format's version is %u; expected %d",
                       header->version, VERSION);
    if (header->checksum != checksum_of(data, size))
        return DN_FAIL(DUNNAGE_BAD_FILE, "the checksum is wrong: the bytes are damaged or cut off");
    DN_TRY(check_geometry(header, &own));
    const uint64_t entries = size - sizeof *header;
    if (entries % cache->token_bytes || entries / cache->token_bytes != header->length)
        return DN_FAIL(DUNNAGE_BAD_FILE, "%" PRIu64 " bytes of entries are not %u tokens", entries,
                       header->length);
    return DUNNAGE_OK;
}

static dunnage_status fill(dunnage_queue *queue, dunnage_sequence *sequence, int64_t length,
                           const uint8_t *data)
{
    const int64_t pages = dn_cache_pages_for(sequence->cache, length);
    DN_TRY(DN_ARRAY_RESERVE(&sequence->pages, (size_t)pages));
    DN_TRY(dn_cache_reserve(queue, sequence->cache, pages));
    dn_sequence_resize(sequence, length);
    return move_entries(queue, sequence, false, (uint8_t *)data);
}

static dunnage_status restore(dunnage_queue *queue, dunnage_cache *cache, const uint8_t *data,
                              size_t size, dunnage_sequence **sequence)
{
    DN_TRY(dn_cache_check_queue(cache, queue));
    DN_REQUIRE(data, "data is NULL");
    DN_REQUIRE(sequence, "sequence is NULL; expected where to put it");
    saved_header header;
    dunnage_sequence *made;
    DN_TRY(read_header(cache, data, size, &header));
    DN_TRY(dunnage_sequence_create(cache, &made));
    const dunnage_status status = fill(queue, made, header.length, data);
    if (status)
        dunnage_sequence_release(made);
    else
        *sequence = made;
    return status;
}

dunnage_status dunnage_sequence_restore(dunnage_queue *queue, dunnage_cache *cache,
                                        const void *data, size_t size, dunnage_sequence **sequence)
{
    return dn_within("sequence_restore", restore(queue, cache, data, size, sequence));
}
