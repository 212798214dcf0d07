/* From a path to the files that it stands for, each of which goes to its format's reader. */
#include "base/path.h"
#include "formats/weights/folder.h"
#include "formats/weights/json.h"

#include <inttypes.h>

#define WEIGHTS "safetensors, GGUF or .npz"

static dunnage_status check_kind(dn_bytes content, unsigned kinds, const char *expected)
{
    DN_TRY(dn_file_check_kind(content, kinds, expected));
    if (dn_file_identify(content) == DN_FILE_UNKNOWN)
        return DN_FAIL(DUNNAGE_BAD_FILE, "the file is not %s", expected);
    return DUNNAGE_OK;
}

/* Takes the file over, also after a failure. */
static dunnage_status add_file(dunnage_weights *weights, dn_file file, const char *name)
{
    dn_weights_file added = {.file = file};
    dunnage_status status = dn_catalog_keep_text(weights, dn_text_of(name), &added.name);
    if (!status)
        status = DN_ARRAY_PUSH(&weights->files, added);
    if (status)
        dn_file_close(&file);
    return status;
}

/* The last of the files, which is of the weights' kind. */
static dunnage_status read_last_file(dunnage_weights *weights, dn_gguf_split *split)
{
    const size_t file = weights->files.count - 1;
    *split = (dn_gguf_split){0};
    switch (weights->kind) {
    case DN_FILE_GGUF:
        return dn_gguf_read(weights, file, split);
    case DN_FILE_ZIP:
        return dn_npz_read(weights, file);
    default:
        return dn_safetensors_read(weights, file);
    }
}

/* One of several files, by its path from the folder of `origin`. */
static dunnage_status read_shard(dunnage_weights *weights, const char *origin, const char *name,
                                 dn_gguf_split *split)
{
    if (weights->files.count == DN_WEIGHTS_MAX_FILES)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "there are more shards than the limit of %d",
                       DN_WEIGHTS_MAX_FILES);
    dn_file file;
    DN_TRY(dn_within("a shard", dn_file_open_below(origin, name, &file)));
    DN_TRY(add_file(weights, file, name));
    const dunnage_status status = check_kind((dn_bytes){file.data, file.size}, weights->kind,
                                             dunnage_weights_format(weights));
    return dn_within(name, status ? status : read_last_file(weights, split));
}

/* ---- A safetensors index ---- */

/* `shards` numbers the files. */
static dunnage_status read_shards(dunnage_weights *weights, const char *path, json_t *map,
                                  dn_names *shards)
{
    if (!json_is_object(map))
        return DN_FAIL(DUNNAGE_BAD_FILE,
                       "the file is JSON, but no safetensors index: it has no weight_map");
    const char *name;
    json_t *value;
    json_object_foreach (map, name, value) {
        const dn_bytes shard = dn_json_text(value);
        if (shard.size == 0 || strlen(shard.data) != shard.size)
            return DN_FAIL(DUNNAGE_BAD_FILE, "tensor '%.200s' is given no valid shard", name);
        uint32_t number;
        dn_gguf_split unused;
        DN_TRY(dn_names_add(shards, shard, &number));
        if (number == weights->files.count)
            DN_TRY(read_shard(weights, path, shard.data, &unused));
        const size_t index = dunnage_weights_tensor_index(weights, name);
        if (index == DUNNAGE_NOT_FOUND || weights->tensors.items[index].file != number)
            return DN_FAIL(DUNNAGE_BAD_FILE, "tensor '%.200s' is missing from its shard, %.*s",
                           name, DN_TEXT(shard));
    }
    return DUNNAGE_OK;
}

static dunnage_status read_index(dunnage_weights *weights, const char *path, dn_bytes text)
{
    json_t *index;
    DN_TRY(dn_json_parse(text, "the index", &index));
    weights->kind = DN_FILE_SAFETENSORS;
    dn_names shards = {0};
    dunnage_status status =
        read_shards(weights, path, json_object_get(index, "weight_map"), &shards);
    if (!status)
        status = dn_json_add_metadata(weights, "", json_object_get(index, "metadata"));
    dn_names_free(&shards);
    json_decref(index);
    return status;
}

/* ---- Numbered sets ---- */

static dunnage_status read_set(dunnage_weights *weights, const dn_numbered_path *set)
{
    dn_gguf_split split = {0};
    for (int number = 1; number <= set->count; number++) {
        const dn_path path = dn_numbered_path_of(set, number);
        const char *name = dn_path_name(path.text);
        DN_TRY(read_shard(weights, set->path, name, &split));
        if (split.count > 0 && (split.count != set->count || split.number != number - 1))
            return DN_FAIL(DUNNAGE_BAD_FILE, "%s says that it is part %" PRId64 " of %" PRId64,
                           name, split.number + 1, split.count);
    }
    if (split.tensor_count > 0 && (size_t)split.tensor_count != weights->tensors.count)
        return DN_FAIL(DUNNAGE_BAD_FILE, "the parts hold %zu tensors, but should hold %" PRId64,
                       weights->tensors.count, split.tensor_count);
    return DUNNAGE_OK;
}

static dunnage_status read_single(dunnage_weights *weights)
{
    dn_gguf_split split;
    DN_TRY(read_last_file(weights, &split));
    if (split.count > 1)
        return DN_FAIL(DUNNAGE_BAD_FILE,
                       "the file is part %" PRId64 " of %" PRId64
                       ", and the others can be found only "
                       "if its name ends in -%05" PRId64 "-of-%05" PRId64 ".gguf",
                       split.number + 1, split.count, split.number + 1, split.count);
    return DUNNAGE_OK;
}

/* ---- Paths ---- */

/* A part of a GGUF file is of no use alone. A safetensors shard is, unless its folder was named. */
static bool stands_for_set(dn_file_kind kind, bool from_folder, const char *path,
                           dn_numbered_path *set)
{
    return (kind == DN_FILE_GGUF || (kind == DN_FILE_SAFETENSORS && from_folder)) &&
           dn_path_is_numbered(path, set) && set->number >= 1 && set->number <= set->count;
}

static dunnage_status read_file(dunnage_weights *weights, const char *path, bool from_folder)
{
    dn_file file;
    DN_TRY(dn_file_open(path, &file));
    const dn_bytes content = {file.data, file.size};
    weights->kind = dn_file_identify(content);
    dn_numbered_path set;
    dunnage_status status = check_kind(content, DN_FILE_WEIGHTS | DN_FILE_JSON, WEIGHTS);
    if (!status && weights->kind == DN_FILE_JSON) {
        status = read_index(weights, path, content);
    } else if (!status && stands_for_set(weights->kind, from_folder, path, &set)) {
        status = read_set(weights, &set);
    } else if (!status) {
        DN_TRY(add_file(weights, file, path));
        return dn_within(path, read_single(weights));
    }
    dn_file_close(&file);
    return dn_within(path, status);
}

/* The weights are good without it, so it may be absent, or hold what only Python calls JSON. */
static dunnage_status read_configuration(dunnage_weights *weights, const char *folder)
{
    dn_path path;
    DN_TRY(dn_path_join(folder, "config.json", &path));
    if (dn_path_kind_of(path.text) != DN_PATH_FILE)
        return DUNNAGE_OK;
    dn_file file;
    json_t *configuration = NULL;
    DN_TRY(dn_file_open(path.text, &file));
    dunnage_status status = dn_json_parse((dn_bytes){file.data, file.size}, "it", &configuration);
    dn_file_close(&file);
    if (status != DUNNAGE_OUT_OF_MEMORY)
        status = dn_json_add_metadata(weights, "config.", configuration);
    json_decref(configuration);
    return dn_within(path.text, status);
}

static dunnage_status read_path(dunnage_weights *weights, const char *path)
{
    if (dn_path_kind_of(path) != DN_PATH_FOLDER)
        return read_file(weights, path, false);
    dn_path chosen;
    DN_TRY(dn_folder_find_weights(path, &chosen));
    DN_TRY(read_file(weights, chosen.text, true));
    return read_configuration(weights, path);
}

static dunnage_status read_content(dunnage_weights *weights, dn_bytes content)
{
    DN_TRY(check_kind(content, DN_FILE_WEIGHTS, WEIGHTS));
    weights->kind = dn_file_identify(content);
    const dn_weights_file borrowed = {.file = {.data = content.data, .size = content.size}};
    DN_TRY(DN_ARRAY_PUSH(&weights->files, borrowed));
    return read_single(weights);
}

/* From what is at `path`, or with NULL from `content`. */
static dunnage_status create(const char *path, dn_bytes content, dunnage_weights **weights)
{
    dunnage_weights *made;
    DN_TRY(dn_catalog_create(&made));
    const dunnage_status status = path ? read_path(made, path) : read_content(made, content);
    if (status)
        dunnage_weights_release(made);
    else
        *weights = made;
    return status;
}

dunnage_status dunnage_weights_open(const char *path, dunnage_weights **weights)
{
    DN_REQUIRE(path && weights, "weights_open: %s is NULL", path ? "weights" : "path");
    return create(path, (dn_bytes){0}, weights);
}

dunnage_status dn_weights_parse(dn_bytes file, dunnage_weights **weights)
{
    return create(NULL, file, weights);
}
