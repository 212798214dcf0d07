#include "formats/weights/folder.h"

#include "formats/text.h"

#include <stdio.h>

bool dn_path_is_numbered(const char *path, dn_numbered_path *numbered)
{
    enum { DIGITS = 5, NUMBER = 1, OF = 6, COUNT = 10, SIZE = 15 }; /* In "-00002-of-00003". */
    const char *extension = strrchr(path, '.');
    if (!extension || extension - path < SIZE)
        return false;
    const char *suffix = extension - SIZE;
    int64_t number, count;
    if (suffix[0] != '-' || strncmp(suffix + OF, "-of-", COUNT - OF) != 0 ||
        !dn_text_to_integer((dn_bytes){suffix + NUMBER, DIGITS}, &number) ||
        !dn_text_to_integer((dn_bytes){suffix + COUNT, DIGITS}, &count))
        return false;
    *numbered = (dn_numbered_path){(int)number, (int)count, (int)(suffix - path), path, extension};
    return true;
}

dn_path dn_numbered_path_of(const dn_numbered_path *numbered, int number)
{
    dn_path path;
    snprintf(path.text, sizeof path.text, "%.*s-%05d-of-%05d%s", numbered->stem_size,
             numbered->path, number, numbered->count, numbered->extension);
    return path;
}

dunnage_status dn_path_join(const char *folder, const char *name, dn_path *path)
{
    const char *slash = dn_text_ends_with(dn_text_of(folder), "/") ? "" : "/";
    const int size = snprintf(path->text, sizeof path->text, "%s%s%s", folder, slash, name);
    DN_REQUIRE(size < (int)sizeof path->text, "the path of %.200s is too long", name);
    return DUNNAGE_OK;
}

static bool are_of_one_set(const char *a, const char *b)
{
    dn_numbered_path first, second;
    return dn_path_is_numbered(a, &first) && dn_path_is_numbered(b, &second) &&
           strcmp(dn_numbered_path_of(&first, second.number).text, b) == 0;
}

/* In the pattern, '*' stands for any text. */
static bool matches(const char *pattern, const char *name)
{
    if (*pattern == '*')
        return matches(pattern + 1, name) || (*name && matches(pattern, name + 1));
    return *pattern == *name && (!*name || matches(pattern + 1, name + 1));
}

/* Leaves `*chosen` NULL if no name matches. */
static dunnage_status choose(const dn_listing *names, const char *pattern, const char **chosen)
{
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        if (!matches(pattern, name))
            continue;
        if (*chosen && !are_of_one_set(*chosen, name))
            return DN_FAIL(DUNNAGE_INVALID_ARGUMENT, "the folder holds both %s and %s; name one",
                           *chosen, name);
        *chosen = *chosen ? *chosen : name;
    }
    return DUNNAGE_OK;
}

static dunnage_status find_among(const dn_listing *names, const char **chosen)
{
    /* The first two in the order in which Hugging Face's own loader takes them. */
    static const char *const patterns[] = {
        "model.safetensors",
        "model.safetensors.index.json",
        "*.safetensors.index*.json",
        "*.safetensors",
        "*.gguf",
        "*.npz",
    };
    for (size_t i = 0; i < DN_COUNT_OF(patterns) && !*chosen; i++)
        DN_TRY(choose(names, patterns[i], chosen));
    if (*chosen)
        return DUNNAGE_OK;
    (void)choose(names, "pytorch_model*.bin", chosen);
    return DN_FAIL(DUNNAGE_BAD_FILE, "the folder holds no .safetensors, .gguf or .npz file%s",
                   *chosen ? ", only a PyTorch checkpoint; save that as safetensors" : "");
}

dunnage_status dn_folder_find_weights(const char *folder, dn_path *path)
{
    dn_listing names;
    DN_TRY(dn_folder_list(folder, &names));
    const char *chosen = NULL;
    dunnage_status status = dn_within(folder, find_among(&names, &chosen));
    if (!status)
        status = dn_path_join(folder, chosen, path);
    dn_listing_free(&names);
    return status;
}
