#include "formats/weights/json.h"

/* Takes the place of `stdin` in Jansson, which only compares files to it; see src/CMakeLists.txt.
 */
FILE *const dn_jansson_stdin = NULL;

/* Jansson says where the name ends, but quotes it only if it is short. */
static dn_bytes name_before(dn_bytes text, size_t end)
{
    const char *bytes = text.data;
    size_t start = end - 1;
    while (start > 1 && (bytes[start - 1] != '"' || bytes[start - 2] == '\\'))
        start--;
    return (dn_bytes){bytes + start, end - 1 - start};
}

/* Jansson recurses, and spends tens of bytes on a value that the file gives in two. */
static dunnage_status check_limits(dn_bytes text, const char *what)
{
    if (text.size > DN_WEIGHTS_MAX_JSON_SIZE)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "%s has %zu bytes, more than the limit of %d", what,
                       text.size, DN_WEIGHTS_MAX_JSON_SIZE);
    const char *bytes = text.data;
    int64_t depth = 0, values = 0;
    bool quoted = false;
    for (size_t i = 0; i < text.size; i++) {
        if (bytes[i] == '"') {
            quoted = !quoted;
        } else if (quoted) {
            i += bytes[i] == '\\';
        } else {
            const bool opens = bytes[i] == '{' || bytes[i] == '[';
            depth += opens - (bytes[i] == '}' || bytes[i] == ']');
            values += opens || bytes[i] == ',';
        }
        if (depth > DN_WEIGHTS_MAX_NESTING)
            return DN_FAIL(DUNNAGE_UNSUPPORTED, "%s is nested deeper than the limit of %d", what,
                           DN_WEIGHTS_MAX_NESTING);
        if (values > DN_WEIGHTS_MAX_JSON_VALUES)
            return DN_FAIL(DUNNAGE_UNSUPPORTED, "%s has more values than the limit of %d", what,
                           DN_WEIGHTS_MAX_JSON_VALUES);
    }
    return DUNNAGE_OK;
}

dunnage_status dn_json_parse(dn_bytes text, const char *what, json_t **object)
{
    DN_TRY(check_limits(text, what));
    if (dn_text_starts_with(text, DN_TEXT_BYTE_ORDER_MARK)) {
        const size_t mark = strlen(DN_TEXT_BYTE_ORDER_MARK);
        text = (dn_bytes){(const char *)text.data + mark, text.size - mark};
    }

    json_error_t error;
    json_t *root = json_loadb(text.size ? text.data : "", text.size,
                              JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (json_is_object(root)) {
        *object = root;
        return DUNNAGE_OK;
    }
    if (root) {
        json_decref(root);
        return DN_FAIL(DUNNAGE_BAD_FILE, "%s is a list; expected a JSON object", what);
    }
    if (!error.text[0] || json_error_code(&error) == json_error_out_of_memory)
        return DN_FAIL_MEMORY();
    if (json_error_code(&error) == json_error_duplicate_key) {
        const dn_bytes name = name_before(text, (size_t)error.position);
        return DN_FAIL(DUNNAGE_BAD_FILE, "the name '%.*s' is repeated in %s", DN_TEXT(name), what);
    }
    return DN_FAIL(DUNNAGE_BAD_FILE, "%s is not valid JSON at byte %d: %s", what, error.position,
                   error.text);
}

static dunnage_status convert(dunnage_weights *weights, const json_t *json, int depth,
                              dunnage_metadata *value)
{
    *value = (dunnage_metadata){.kind = DUNNAGE_METADATA_NONE};
    if (json_is_boolean(json)) {
        *value = (dunnage_metadata){DUNNAGE_METADATA_BOOL, .integer = json_is_true(json)};
    } else if (json_is_integer(json)) {
        *value = (dunnage_metadata){DUNNAGE_METADATA_INTEGER, .integer = json_integer_value(json)};
    } else if (json_is_real(json)) {
        *value = (dunnage_metadata){DUNNAGE_METADATA_REAL, .real = json_real_value(json)};
    } else if (json_is_string(json)) {
        *value = (dunnage_metadata){DUNNAGE_METADATA_TEXT, .count = json_string_length(json)};
        return dn_catalog_keep_text(weights, dn_json_text(json), &value->text);
    } else if (json_is_array(json)) {
        dunnage_metadata *items;
        DN_TRY(dn_catalog_keep_list(weights, json_array_size(json), depth, &items));
        *value = (dunnage_metadata){DUNNAGE_METADATA_LIST, json_array_size(json), .items = items};
        for (size_t i = 0; i < value->count; i++)
            DN_TRY(convert(weights, json_array_get(json, i), depth + 1, &items[i]));
    }
    return DUNNAGE_OK;
}

/* Room for one byte past the limit, by which a longer key is known, and its terminator. */
typedef struct dotted_key {
    char text[DN_WEIGHTS_MAX_KEY_SIZE + 2];
} dotted_key;

static size_t append(dotted_key *key, size_t size, const char *text)
{
    return size + strlen(strncat(key->text + size, text, sizeof key->text - 1 - size));
}

static dunnage_status add_members(dunnage_weights *weights, dotted_key *key, size_t prefix_size,
                                  json_t *object)
{
    const char *name;
    json_t *member;
    json_object_foreach (object, name, member) {
        key->text[prefix_size] = '\0';
        const size_t size = append(key, prefix_size, name);
        if (json_is_object(member)) {
            DN_TRY(add_members(weights, key, append(key, size, "."), member));
        } else if (!json_is_null(member)) {
            dunnage_metadata value;
            DN_TRY(convert(weights, member, 0, &value));
            DN_TRY(dn_catalog_add_metadata(weights, (dn_bytes){key->text, size}, value));
        }
    }
    return DUNNAGE_OK;
}

dunnage_status dn_json_add_metadata(dunnage_weights *weights, const char *prefix, json_t *object)
{
    dotted_key key = {""};
    return add_members(weights, &key, append(&key, 0, prefix), object);
}
