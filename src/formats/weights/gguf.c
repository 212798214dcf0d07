/* GGUF 2 and 3: counts, typed metadata, a record for each tensor, and then their bytes, aligned. */
#include "formats/cursor.h"
#include "formats/weights/catalog.h"
#include "layout/element.h"

#include <inttypes.h>
#include <stdio.h>

#define ALIGNMENT_KEY "general.alignment"

enum { DEFAULT_ALIGNMENT = 32, SMALLEST_PAIR = 13, SMALLEST_RECORD = 24 };

/* By GGML's numbers. The gaps are types that it has withdrawn. */
static const dn_stored_type tensor_types[] = {
    [0] = {"F32", .dtype = DUNNAGE_FLOAT32},       [1] = {"F16", .dtype = DUNNAGE_FLOAT16},
    [2] = {"Q4_0", .block_elements = 32, 18},      [3] = {"Q4_1", .block_elements = 32, 20},
    [6] = {"Q5_0", .block_elements = 32, 22},      [7] = {"Q5_1", .block_elements = 32, 24},
    [8] = {"Q8_0", .block_elements = 32, 34},      [9] = {"Q8_1", .block_elements = 32, 36},
    [10] = {"Q2_K", .block_elements = 256, 84},    [11] = {"Q3_K", .block_elements = 256, 110},
    [12] = {"Q4_K", .block_elements = 256, 144},   [13] = {"Q5_K", .block_elements = 256, 176},
    [14] = {"Q6_K", .block_elements = 256, 210},   [15] = {"Q8_K", .block_elements = 256, 292},
    [16] = {"IQ2_XXS", .block_elements = 256, 66}, [17] = {"IQ2_XS", .block_elements = 256, 74},
    [18] = {"IQ3_XXS", .block_elements = 256, 98}, [19] = {"IQ1_S", .block_elements = 256, 50},
    [20] = {"IQ4_NL", .block_elements = 32, 18},   [21] = {"IQ3_S", .block_elements = 256, 110},
    [22] = {"IQ2_S", .block_elements = 256, 82},   [23] = {"IQ4_XS", .block_elements = 256, 136},
    [24] = {"I8", .dtype = DUNNAGE_INT8},          [25] = {"I16", .dtype = DUNNAGE_INT16},
    [26] = {"I32", .dtype = DUNNAGE_INT32},        [27] = {"I64", .dtype = DUNNAGE_INT64},
    [28] = {"F64", .dtype = DUNNAGE_FLOAT64},      [29] = {"IQ1_M", .block_elements = 256, 56},
    [30] = {"BF16", .dtype = DUNNAGE_BFLOAT16},    [34] = {"TQ1_0", .block_elements = 256, 54},
    [35] = {"TQ2_0", .block_elements = 256, 66},   [39] = {"MXFP4", .block_elements = 32, 17},
    [40] = {"NVFP4", .block_elements = 64, 36},    [41] = {"Q1_0", .block_elements = 128, 18},
};

enum { VALUE_STRING = 8, VALUE_ARRAY = 9 };

static const dunnage_dtype value_types[] = {
    [0] = DUNNAGE_UINT8,   [1] = DUNNAGE_INT8,   [2] = DUNNAGE_UINT16,   [3] = DUNNAGE_INT16,
    [4] = DUNNAGE_UINT32,  [5] = DUNNAGE_INT32,  [6] = DUNNAGE_FLOAT32,  [7] = DUNNAGE_BOOL,
    [10] = DUNNAGE_UINT64, [11] = DUNNAGE_INT64, [12] = DUNNAGE_FLOAT64,
};

typedef struct reader {
    dunnage_weights *weights;
    size_t file;
    dn_cursor cursor;
    dn_names keys;     /* Of this file. */
    int64_t alignment; /* 0 unless this file states it. */
    dn_gguf_split split;
} reader;

static dunnage_status fail_truncated(void)
{
    return DN_FAIL(DUNNAGE_BAD_FILE, "the file is truncated or damaged within its header");
}

static dn_bytes take_string(dn_cursor *cursor)
{
    return dn_cursor_bytes(cursor, dn_cursor_number(cursor, 8));
}

static dunnage_metadata take_number(dn_cursor *cursor, dunnage_dtype dtype)
{
    const uint64_t bits = dn_cursor_number(cursor, (size_t)dunnage_dtype_bits(dtype) / 8);
    if (dtype == DUNNAGE_BOOL)
        return (dunnage_metadata){DUNNAGE_METADATA_BOOL, .integer = bits != 0};
    if (dn_dtype_is_float(dtype))
        return (dunnage_metadata){DUNNAGE_METADATA_REAL, .real = dn_element_to_double(bits, dtype)};
    if (dtype == DUNNAGE_UINT64 && bits > INT64_MAX)
        return (dunnage_metadata){DUNNAGE_METADATA_UNSIGNED, .unsigned_integer = bits};
    return (dunnage_metadata){DUNNAGE_METADATA_INTEGER, .unsigned_integer = dn_element_cast(
                                                            bits, dtype, DUNNAGE_INT64, false)};
}

static dunnage_status read_value(reader *from, uint64_t type, int depth, dunnage_metadata *value)
{
    dn_cursor *cursor = &from->cursor;
    if (type == VALUE_STRING) {
        const dn_bytes text = take_string(cursor);
        *value = (dunnage_metadata){DUNNAGE_METADATA_TEXT, .count = text.size};
        DN_TRY(dn_catalog_keep_text(from->weights, text, &value->text));
    } else if (type == VALUE_ARRAY) {
        const uint64_t item_type = dn_cursor_number(cursor, 4), count = dn_cursor_number(cursor, 8);
        if (count > dn_cursor_left(cursor))
            return fail_truncated();
        dunnage_metadata *items;
        DN_TRY(dn_catalog_keep_list(from->weights, count, depth, &items));
        *value = (dunnage_metadata){DUNNAGE_METADATA_LIST, count, .items = items};
        for (size_t i = 0; i < count; i++)
            DN_TRY(read_value(from, item_type, depth + 1, &items[i]));
    } else if (type < DN_COUNT_OF(value_types)) {
        *value = take_number(cursor, value_types[type]);
    } else {
        return DN_FAIL(DUNNAGE_BAD_FILE, "its type is %" PRIu64 ", which GGUF does not have", type);
    }
    return cursor->overran ? fail_truncated() : DUNNAGE_OK;
}

/* The keys that say how to read the file. */
static dunnage_status note_setting(reader *from, dn_bytes key, const dunnage_metadata *value)
{
    const struct {
        const char *key;
        int64_t *setting, least;
    } settings[] = {
        {ALIGNMENT_KEY, &from->alignment, 1},
        {"split.no", &from->split.number, 0},
        {"split.count", &from->split.count, 0},
        {"split.tensors.count", &from->split.tensor_count, 0},
    };
    for (size_t i = 0; i < DN_COUNT_OF(settings); i++) {
        if (!dn_text_is(key, settings[i].key))
            continue;
        if (value->kind != DUNNAGE_METADATA_INTEGER || value->integer < settings[i].least ||
            value->integer > UINT32_MAX)
            return DN_FAIL(DUNNAGE_BAD_FILE, "it is no integer from %" PRId64 " to 2^32 - 1",
                           settings[i].least);
        *settings[i].setting = value->integer;
    }
    return DUNNAGE_OK;
}

static dunnage_status read_pair(reader *from, dn_bytes key)
{
    const size_t known = from->keys.texts.count;
    uint32_t number;
    DN_TRY(dn_names_add(&from->keys, key, &number));
    if (number < known)
        return DN_FAIL(DUNNAGE_BAD_FILE, "it is repeated");
    dunnage_metadata value;
    DN_TRY(read_value(from, dn_cursor_number(&from->cursor, 4), 0, &value));
    DN_TRY(note_setting(from, key, &value));
    return dn_catalog_add_metadata(from->weights, key, value);
}

static dunnage_status read_metadata(reader *from, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        const dn_bytes key = take_string(&from->cursor);
        if (from->cursor.overran)
            return fail_truncated();
        const dunnage_status status = read_pair(from, key);
        if (status) {
            dn_message_prefix("key '%.*s'", DN_TEXT(key));
            return status;
        }
    }
    return DUNNAGE_OK;
}

static dunnage_status read_record(reader *from, dn_stored_tensor *tensor)
{
    dn_cursor *cursor = &from->cursor;
    const uint64_t rank = dn_cursor_number(cursor, 4);
    if (rank > DN_MAX_RANK)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "its rank is %" PRIu64 ", above the limit of %d", rank,
                       DN_MAX_RANK);
    tensor->rank = (int)rank;
    for (int axis = tensor->rank - 1; axis >= 0; axis--)
        tensor->shape[axis] = (int64_t)dn_cursor_number(cursor, 8);
    const uint64_t type = dn_cursor_number(cursor, 4);
    tensor->offset = dn_cursor_number(cursor, 8);
    if (cursor->overran)
        return fail_truncated();
    if (tensor->offset > INT64_MAX)
        return DN_FAIL(DUNNAGE_BAD_FILE, "its offset lies outside the file");

    if (type < DN_COUNT_OF(tensor_types) && tensor_types[type].name) {
        tensor->type = tensor_types[type];
    } else {
        char name[32];
        snprintf(name, sizeof name, "GGML type %" PRIu64, type);
        DN_TRY(dn_catalog_keep_text(from->weights, dn_text_of(name), &tensor->type.name));
    }
    return dn_stored_tensor_measure(tensor);
}

/* A part of a split file that states no alignment has the default if llama.cpp split it, and the
 * first part's if the `gguf` package did. Both pad the last tensor too, so the size says which. */
static uint64_t find_alignment(const reader *from, uint64_t data_size)
{
    if (from->alignment)
        return (uint64_t)from->alignment;
    const dunnage_metadata *stated = dunnage_weights_metadata(from->weights, ALIGNMENT_KEY);
    const uint64_t first = stated ? stated->unsigned_integer : DEFAULT_ALIGNMENT;
    const uint64_t size = dn_round_up(from->cursor.position, first) + dn_round_up(data_size, first);
    return size == from->cursor.file.size ? first : DEFAULT_ALIGNMENT;
}

static dunnage_status read_records(reader *from, uint64_t count)
{
    dunnage_weights *weights = from->weights;
    const size_t first = weights->tensors.count;
    uint64_t data_size = 0;
    for (uint64_t i = 0; i < count; i++) {
        const dn_bytes name = take_string(&from->cursor);
        if (from->cursor.overran)
            return fail_truncated();
        dn_stored_tensor tensor = {.file = from->file};
        DN_TRY(dn_within_tensor(name, read_record(from, &tensor)));
        DN_TRY(dn_catalog_add_tensor(weights, name, &tensor));
        data_size = DN_MAX(data_size, tensor.offset + tensor.size);
    }
    const uint64_t data_start = dn_round_up(from->cursor.position, find_alignment(from, data_size));
    for (size_t i = first; i < weights->tensors.count; i++)
        weights->tensors.items[i].offset += data_start;
    return dn_catalog_check_places(weights, first);
}

static dunnage_status read_file(reader *from)
{
    dn_cursor *cursor = &from->cursor;
    cursor->position = strlen("GGUF");
    const uint64_t version = dn_cursor_number(cursor, 4);
    const uint64_t tensor_count = dn_cursor_number(cursor, 8);
    const uint64_t pair_count = dn_cursor_number(cursor, 8);
    if (cursor->overran)
        return fail_truncated();
    if (version && version % (1 << 24) == 0)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the file is big-endian GGUF; convert it");
    if (version != 2 && version != 3)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the GGUF version is %" PRIu64 "; expected 2 or 3",
                       version);
    if (tensor_count > dn_cursor_left(cursor) / SMALLEST_RECORD ||
        pair_count > dn_cursor_left(cursor) / SMALLEST_PAIR)
        return DN_FAIL(DUNNAGE_BAD_FILE,
                       "the file is truncated or damaged: it is too short for its %" PRIu64
                       " tensors and %" PRIu64 " keys",
                       tensor_count, pair_count);
    DN_TRY(dn_catalog_check_count(from->weights, tensor_count));
    DN_TRY(read_metadata(from, pair_count));
    return read_records(from, tensor_count);
}

dunnage_status dn_gguf_read(dunnage_weights *weights, size_t file, dn_gguf_split *split)
{
    reader from = {weights, file, .cursor.file = dn_catalog_content(weights, file)};
    const dunnage_status status = read_file(&from);
    dn_names_free(&from.keys);
    *split = from.split;
    return status;
}
