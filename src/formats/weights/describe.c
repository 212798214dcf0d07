/* The catalog as the API shows it. */
#include "base/sized.h"
#include "formats/weights/part.h"

const char *dunnage_weights_format(const dunnage_weights *weights)
{
    return weights->kind == DN_FILE_GGUF  ? "gguf"
           : weights->kind == DN_FILE_ZIP ? "npz"
                                          : "safetensors";
}

size_t dunnage_weights_tensor_count(const dunnage_weights *weights)
{
    return weights->tensors.count;
}

size_t dunnage_weights_tensor_index(const dunnage_weights *weights, const char *name)
{
    const uint32_t number = dn_names_find(&weights->names, dn_text_of(name));
    return number == DN_NO_NAME ? DUNNAGE_NOT_FOUND : number;
}

static dunnage_status describe(const dunnage_weights *weights, size_t index,
                               dunnage_weights_tensor *tensor)
{
    DN_REQUIRE(weights && tensor, "%s is NULL", weights ? "tensor" : "weights");
    if (index >= weights->tensors.count)
        return DN_FAIL(DUNNAGE_OUT_OF_RANGE, "index is %zu; there are %zu tensors", index,
                       weights->tensors.count);
    const dn_stored_tensor *stored = &weights->tensors.items[index];
    const dunnage_weights_tensor known = {
        .name = dn_catalog_name(weights, index),
        .type = stored->type.dtype ? dunnage_dtype_name(stored->type.dtype) : stored->type.name,
        .dtype = stored->type.dtype,
        .rank = stored->rank,
        .shape = stored->shape,
        .byte_count = stored->size,
        .supported = dn_stored_type_is_supported(&stored->type),
    };
    return DN_SIZED_WRITE(tensor, &known);
}

dunnage_status dunnage_weights_describe_tensor(const dunnage_weights *weights, size_t index,
                                               dunnage_weights_tensor *tensor)
{
    return dn_within("weights_describe_tensor", describe(weights, index, tensor));
}

dunnage_status dunnage_weights_describe_named(const dunnage_weights *weights, const char *name,
                                              dunnage_weights_tensor *tensor)
{
    size_t index;
    const dunnage_status status = dn_catalog_find(weights, name, &index);
    return dn_within("weights_describe_named", status ? status : describe(weights, index, tensor));
}

size_t dunnage_weights_metadata_count(const dunnage_weights *weights)
{
    return weights->values.count;
}

const char *dunnage_weights_metadata_key(const dunnage_weights *weights, size_t index)
{
    return index < weights->values.count ? weights->keys.texts.items[index].data : NULL;
}

const dunnage_metadata *dunnage_weights_metadata(const dunnage_weights *weights, const char *key)
{
    const uint32_t number = dn_names_find(&weights->keys, dn_text_of(key));
    return number == DN_NO_NAME ? NULL : &weights->values.items[number];
}

/* A value whose kind is `expected`, or has its bit set in `also`. */
static dunnage_status find_value(const dunnage_weights *weights, const char *key,
                                 const void *result, dunnage_metadata_kind expected, unsigned also,
                                 const dunnage_metadata **value)
{
    static const char *const kinds[] = {
        [DUNNAGE_METADATA_NONE] = "nothing",
        [DUNNAGE_METADATA_BOOL] = "a bool",
        [DUNNAGE_METADATA_INTEGER] = "an integer",
        [DUNNAGE_METADATA_UNSIGNED] = "a number above 2^63",
        [DUNNAGE_METADATA_REAL] = "a real number",
        [DUNNAGE_METADATA_TEXT] = "text",
        [DUNNAGE_METADATA_LIST] = "a list",
    };

    DN_REQUIRE(weights, "weights is NULL");
    DN_REQUIRE(key && result, "%s is NULL", key ? "value" : "key");
    *value = dunnage_weights_metadata(weights, key);
    if (!*value)
        return DN_FAIL(DUNNAGE_OUT_OF_RANGE, "the metadata has no '%.200s'", key);
    if ((*value)->kind != expected && !(also >> (*value)->kind & 1))
        return DN_FAIL(DUNNAGE_BAD_FILE, "'%.200s' is %s; expected %s", key, kinds[(*value)->kind],
                       kinds[expected]);
    return DUNNAGE_OK;
}

dunnage_status dunnage_weights_get_integer(const dunnage_weights *weights, const char *key,
                                           int64_t *value)
{
    const dunnage_metadata *found;
    DN_TRY(
        dn_within("weights_get_integer", find_value(weights, key, value, DUNNAGE_METADATA_INTEGER,
                                                    1U << DUNNAGE_METADATA_BOOL, &found)));
    *value = found->integer;
    return DUNNAGE_OK;
}

dunnage_status dunnage_weights_get_real(const dunnage_weights *weights, const char *key,
                                        double *value)
{
    const dunnage_metadata *found;
    DN_TRY(dn_within("weights_get_real", find_value(weights, key, value, DUNNAGE_METADATA_REAL,
                                                    1U << DUNNAGE_METADATA_INTEGER, &found)));
    *value = found->kind == DUNNAGE_METADATA_REAL ? found->real : (double)found->integer;
    return DUNNAGE_OK;
}

dunnage_status dunnage_weights_get_text(const dunnage_weights *weights, const char *key,
                                        const char **value)
{
    const dunnage_metadata *found;
    DN_TRY(dn_within("weights_get_text",
                     find_value(weights, key, value, DUNNAGE_METADATA_TEXT, 0, &found)));
    *value = found->text;
    return DUNNAGE_OK;
}
