/* What a file is, by its first bytes, so that one given as another kind is named for what it is. */
#include "formats/cursor.h"
#include "formats/weights/catalog.h"

#include <ctype.h>

typedef struct signature {
    dn_bytes start;
    dn_file_kind kind;
    const char *what;
} signature;

#define START(text)                                                                                \
    {                                                                                              \
        text, sizeof(text) - 1                                                                     \
    }
#define WEB_PAGE "a web page; download the raw file instead"
#define PICKLE "a Python pickle, such as an old PyTorch checkpoint"

static const signature signatures[] = {
    {START("\x93NUMPY"), DN_FILE_NPY, "a NumPy array"},
    {START("GGUF"), DN_FILE_GGUF, "GGUF weights"},
    {START("PK\3\4"), DN_FILE_ZIP, "a zip archive, such as a PyTorch checkpoint or an .npz"},
    {START("PK\5\6"), DN_FILE_ZIP, "an empty zip archive"},
    {START("\x89PNG"), DN_FILE_PICTURE, "a PNG picture"},
    {START("\xff\xd8\xff"), DN_FILE_PICTURE, "a JPEG picture"},
    {START("\x1f\x8b\x08"), DN_FILE_OTHER, "compressed with gzip; unpack it first"},
    {START("\x28\xb5\x2f\xfd"), DN_FILE_OTHER, "compressed with zstd; unpack it first"},
    {START("\x89HDF"), DN_FILE_OTHER, "HDF5, such as a Keras checkpoint"},
    {START("\x80\x02\x8a\x0a"), DN_FILE_OTHER, PICKLE},
    {START("\x80\x04\x95"), DN_FILE_OTHER, PICKLE},
    {START("\x80\x05\x95"), DN_FILE_OTHER, PICKLE},
    {START("tjgg"), DN_FILE_OTHER, "in GGML's format from before GGUF; convert it"},
    {START("lmgg"), DN_FILE_OTHER, "in GGML's format from before GGUF; convert it"},
    {START("<!DOCTYPE"), DN_FILE_OTHER, WEB_PAGE},
    {START("<!doctype"), DN_FILE_OTHER, WEB_PAGE},
    {START("<html"), DN_FILE_OTHER, WEB_PAGE},
};

/* JSON, after a length of at most `longest`. */
static bool is_safetensors(dn_bytes file, uint64_t longest)
{
    dn_cursor cursor = {.file = file};
    const uint64_t length = dn_cursor_number(&cursor, 8);
    const int first = (int)dn_cursor_number(&cursor, 1);
    return length <= longest && (first == '{' || isspace(first));
}

/* A small IR version, and then the producer, its version or the graph. A TensorProto starts with
 * the same field, but goes on with another extent or its type. */
static bool is_onnx(dn_bytes file)
{
    const uint8_t *bytes = file.data;
    return file.size > 2 && bytes[0] == 0x08 && bytes[1] < 32 &&
           (bytes[2] == 0x12 || bytes[2] == 0x1a || bytes[2] == 0x28 || bytes[2] == 0x3a);
}

static bool is_json_object(dn_bytes file)
{
    const uint8_t *next = file.data, *end = next + file.size;
    if (dn_text_starts_with(file, DN_TEXT_BYTE_ORDER_MARK))
        next += strlen(DN_TEXT_BYTE_ORDER_MARK);
    for (const char *expected = "{\""; *expected; expected++) {
        while (next < end && isspace(*next))
            next++;
        if (next == end || *next++ != (uint8_t)*expected)
            return false;
    }
    return true;
}

static signature identify(dn_bytes file)
{
    const signature safetensors = {.kind = DN_FILE_SAFETENSORS, .what = "safetensors weights"};
    if (file.size == 0)
        return (signature){.kind = DN_FILE_OTHER, .what = "empty"};
    /* First, since a header's length may look like any short signature. */
    if (is_safetensors(file, DN_WEIGHTS_MAX_JSON_SIZE))
        return safetensors;
    for (size_t i = 0; i < DN_COUNT_OF(signatures); i++) {
        const dn_bytes start = signatures[i].start;
        if (file.size >= start.size && memcmp(file.data, start.data, start.size) == 0)
            return signatures[i];
    }
    /* A header past the limit. Only now, since in a large file a signature is such a length too. */
    if (is_safetensors(file, file.size))
        return safetensors;
    if (is_onnx(file))
        return (signature){.kind = DN_FILE_ONNX, .what = "an ONNX model"};
    if (is_json_object(file))
        return (signature){.kind = DN_FILE_JSON, .what = "JSON"};
    return (signature){.kind = DN_FILE_UNKNOWN};
}

dn_file_kind dn_file_identify(dn_bytes file)
{
    return identify(file).kind;
}

dunnage_status dn_file_check_pointer(dn_bytes file)
{
    if (dn_text_starts_with(file, "version https://git-lfs"))
        return DN_FAIL(DUNNAGE_BAD_FILE, "the file is a Git LFS pointer; run 'git lfs pull'");
    if (dn_text_starts_with(file, "/annex/objects/"))
        return DN_FAIL(DUNNAGE_BAD_FILE, "the file is a git-annex pointer; run 'git annex get'");
    return DUNNAGE_OK;
}

dunnage_status dn_file_check_kind(dn_bytes file, unsigned kinds, const char *expected)
{
    const signature found = identify(file);
    if (found.kind == DN_FILE_OTHER)
        return DN_FAIL(DUNNAGE_BAD_FILE, "the file is %s", found.what);
    if (found.kind != DN_FILE_UNKNOWN && !(found.kind & kinds))
        return DN_FAIL(DUNNAGE_BAD_FILE, "the file is %s, not %s", found.what, expected);
    return dn_file_check_pointer(file);
}
