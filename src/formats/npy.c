/* NumPy's .npy: a magic string, a version, and a Python dictionary in front of the elements. */
#include "formats/npy.h"

#include "base/integer.h"
#include "formats/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#define MAGIC "\x93NUMPY"
#define RECORDS "records"

enum { VERSION_OFFSET = 6, LENGTH_OFFSET = 8, HEADER_ALIGNMENT = 64 };

#define TYPE_CODE(number, NAME, name, bits, fraction, trait, onnx, numpy, wider) [number] = {numpy},
#define WIDER(number, NAME, name, bits, fraction, trait, onnx, numpy, wider)                       \
    [number] = DUNNAGE_##wider,

static const char type_codes[DN_DTYPE_COUNT][3] = {DN_EACH_DTYPE(TYPE_CODE)};

typedef struct scanner {
    const char *next, *end;
} scanner;

static dunnage_status fail_malformed(void)
{
    return DN_FAIL(DUNNAGE_BAD_FILE, "the .npy header is malformed");
}

/* Skips white space, and then the word if it is next. */
static bool take(scanner *text, const char *word)
{
    while (text->next < text->end && isspace((unsigned char)*text->next))
        text->next++;
    if (!dn_text_starts_with((dn_bytes){text->next, (size_t)(text->end - text->next)}, word))
        return false;
    text->next += strlen(word);
    return true;
}

static bool take_string(scanner *text, dn_bytes *string)
{
    if (!take(text, "'") && !take(text, "\""))
        return false;
    const char *close = memchr(text->next, text->next[-1], (size_t)(text->end - text->next));
    if (!close)
        return false;
    *string = (dn_bytes){text->next, (size_t)(close - text->next)};
    text->next = close + 1;
    return true;
}

/* After the bracket that opens a list of fields. */
static dunnage_status skip_fields(scanner *text)
{
    dn_bytes name;
    for (size_t depth = 1; depth > 0;) {
        if (take(text, "["))
            depth++;
        else if (take(text, "]"))
            depth--;
        else if (text->next == text->end)
            return fail_malformed();
        else if (*text->next != '\'' && *text->next != '"')
            text->next++;
        else
            (void)take_string(text, &name);
    }
    return DUNNAGE_OK;
}

static scanner scan(dn_bytes text)
{
    return (scanner){text.data, (const char *)text.data + text.size};
}

static void skip_byte_order(scanner *code)
{
    (void)(take(code, ">") || take(code, "<") || take(code, "|") || take(code, "="));
}

static dunnage_status parse_type(scanner *text, dn_npy_header *header)
{
    header->dtype = DUNNAGE_DTYPE_DEFAULT;
    if (take(text, "[")) {
        header->description = dn_text_of(RECORDS);
        return skip_fields(text);
    }
    if (!take_string(text, &header->description))
        return fail_malformed();

    scanner code = scan(header->description);
    header->big_endian = dn_text_starts_with(header->description, ">");
    skip_byte_order(&code);
    for (int dtype = 0; dtype < DN_DTYPE_COUNT; dtype++) {
        const dn_bytes rest = {code.next, (size_t)(code.end - code.next)};
        if (*type_codes[dtype] && dn_text_is(rest, type_codes[dtype]))
            header->dtype = (dunnage_dtype)dtype;
    }
    return DUNNAGE_OK;
}

dunnage_status dn_npy_refuse_type(dn_bytes description)
{
    scanner code = scan(description);
    skip_byte_order(&code);
    if (dn_text_is(description, RECORDS))
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the array holds records, not numbers");
    if (take(&code, "O"))
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the array holds pickled Python objects, not numbers");
    if (take(&code, "V") || dn_text_is(description, "<f1"))
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "the file does not say what its elements are, as happens to ml_dtypes' "
                       "types; save them as float32 or int8, which are converted");
    return DN_FAIL(DUNNAGE_UNSUPPORTED,
                   "the element type '%.*s' is not supported; expected bool, an integer or a float",
                   DN_TEXT(description));
}

static dunnage_status parse_shape(scanner *text, dn_npy_header *header)
{
    if (!take(text, "("))
        return fail_malformed();
    header->has_shape = true;
    for (header->rank = 0; !take(text, ")"); header->rank++) {
        if (header->rank == DN_MAX_RANK)
            return DN_FAIL(DUNNAGE_UNSUPPORTED, "the rank is above the limit of %d", DN_MAX_RANK);
        dn_bytes digits = {text->next, 0};
        for (; text->next < text->end && isdigit((unsigned char)*text->next); text->next++)
            digits.size++;
        if (!dn_text_to_integer(digits, &header->shape[header->rank]))
            return fail_malformed();
        take(text, "L"); /* As Python 2 wrote it. */
        take(text, ",");
    }
    return DUNNAGE_OK;
}

static dunnage_status parse_dictionary(scanner text, dn_npy_header *header)
{
    if (!take(&text, "{"))
        return fail_malformed();
    while (!take(&text, "}")) {
        dn_bytes key;
        if (!take_string(&text, &key) || !take(&text, ":"))
            return fail_malformed();
        if (dn_text_is(key, "descr"))
            DN_TRY(parse_type(&text, header));
        else if (dn_text_is(key, "shape"))
            DN_TRY(parse_shape(&text, header));
        else if (dn_text_is(key, "fortran_order") && take(&text, "True"))
            header->fortran_order = true;
        else if (!dn_text_is(key, "fortran_order") || !take(&text, "False"))
            return fail_malformed();
        take(&text, ",");
    }
    return header->description.data && header->has_shape ? DUNNAGE_OK : fail_malformed();
}

bool dn_npy_has_signature(dn_bytes file)
{
    return dn_text_starts_with(file, MAGIC);
}

static dunnage_status fail_truncated(void)
{
    return DN_FAIL(DUNNAGE_BAD_FILE, "the file is truncated within its .npy header");
}

/* Of the dictionary, within the file. */
static dunnage_status find_dictionary(dn_bytes file, dn_range *range)
{
    const char *bytes = file.data;
    if (!dn_npy_has_signature(file))
        return DN_FAIL(DUNNAGE_BAD_FILE, "the file is not a .npy file");
    const int version = file.size > VERSION_OFFSET ? (uint8_t)bytes[VERSION_OFFSET] : 1;
    if (version < 1 || version > 3)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the .npy version is %d; expected 1 to 3", version);

    const size_t start = LENGTH_OFFSET + (version == 1 ? 2 : 4);
    if (file.size < start)
        return fail_truncated();
    uint32_t length = 0;
    memcpy(&length, bytes + LENGTH_OFFSET, start - LENGTH_OFFSET);
    *range = (dn_range){start, (uint64_t)start + length};
    return DUNNAGE_OK;
}

dunnage_status dn_npy_header_size(dn_bytes file, size_t *size)
{
    dn_range dictionary;
    DN_TRY(find_dictionary(file, &dictionary));
    *size = dictionary.end;
    return DUNNAGE_OK;
}

dunnage_status dn_npy_header_parse(dn_bytes file, dn_npy_header *header)
{
    dn_range dictionary;
    DN_TRY(find_dictionary(file, &dictionary));
    if (dictionary.end > file.size)
        return fail_truncated();
    const char *bytes = file.data;
    *header = (dn_npy_header){0};
    return parse_dictionary((scanner){bytes + dictionary.begin, bytes + dictionary.end}, header);
}

dunnage_status dn_npy_rearrange(const dn_npy_header *header, dn_ndarray *array)
{
    const dn_ndarray stored = *array;
    DN_TRY(dn_ndarray_allocate(array));

    const int unused_bits = 64 - dunnage_dtype_bits(array->dtype);
    int64_t strides[DN_MAX_RANK], coordinate[DN_MAX_RANK] = {0}, position = 0;
    for (int axis = 0; axis < array->rank; axis++)
        strides[axis] = axis == 0 ? 1 : strides[axis - 1] * array->shape[axis - 1];
    for (int64_t i = 0; i < array->count; i++) {
        const uint64_t bits = dn_ndarray_get(&stored, header->fortran_order ? position : i);
        dn_ndarray_set(array, i,
                       header->big_endian ? __builtin_bswap64(bits) >> unused_bits : bits);
        for (int axis = array->rank - 1; axis >= 0; axis--) {
            position += strides[axis];
            if (++coordinate[axis] < array->shape[axis])
                break;
            position -= strides[axis] * coordinate[axis];
            coordinate[axis] = 0;
        }
    }
    return DUNNAGE_OK;
}

dunnage_status dn_npy_decode(dn_bytes file, dn_ndarray *array)
{
    dn_npy_header header;
    size_t header_size;
    DN_TRY(dn_npy_header_size(file, &header_size));
    DN_TRY(dn_npy_header_parse(file, &header));
    if (!header.dtype)
        return dn_npy_refuse_type(header.description);

    const dn_bytes body = {(const char *)file.data + header_size, file.size - header_size};
    dn_ndarray result;
    DN_TRY(dn_ndarray_describe(header.dtype, header.rank, header.shape, &result));
    if (body.size < result.size)
        return DN_FAIL(DUNNAGE_BAD_FILE, "the file is truncated: %s %s needs %zu bytes, not %zu",
                       dunnage_dtype_name(result.dtype),
                       dn_shape_text(result.rank, result.shape).text, result.size, body.size);
    result.data = body.data;
    if (header.big_endian || header.fortran_order)
        DN_TRY(dn_npy_rearrange(&header, &result));
    *array = result;
    return DUNNAGE_OK;
}

dunnage_dtype dn_npy_dtype(dunnage_dtype dtype)
{
    static const dunnage_dtype stored[DN_DTYPE_COUNT] = {DN_EACH_DTYPE(WIDER)};
    return stored[dtype];
}

dunnage_status dn_npy_write(const char *path, const dn_ndarray *array)
{
    DN_REQUIRE(*type_codes[array->dtype], ".npy has no type for %s",
               dunnage_dtype_name(array->dtype));

    char text[sizeof(dn_shape_string) + 3 * HEADER_ALIGNMENT];
    size_t length = (size_t)sprintf(text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                                    dunnage_dtype_bits(array->dtype) == 8 ? '|' : '<',
                                    type_codes[array->dtype]);
    for (int axis = 0; axis < array->rank; axis++)
        length += (size_t)sprintf(text + length, "%" PRId64 ",", array->shape[axis]);
    length += (size_t)sprintf(text + length, ")}");

    const size_t start = LENGTH_OFFSET + sizeof(uint16_t);
    const uint16_t padded = (uint16_t)(dn_round_up(start + length + 1, HEADER_ALIGNMENT) - start);
    memset(text + length, ' ', padded - length);
    text[padded - 1] = '\n';

    const dn_bytes parts[] = {
        {MAGIC "\1\0", LENGTH_OFFSET},
        {&padded, sizeof padded},
        {text, padded},
        {array->data, array->size},
    };
    return dn_file_write(path, DN_COUNT_OF(parts), parts);
}
