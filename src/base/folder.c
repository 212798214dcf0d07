#include "base/array.h"
#include "base/system.h"

#include <stdlib.h>
#include <string.h>

dunnage_status dn_folder_create(const char *path)
{
    char prefix[DN_PATH_BYTES];
    const size_t length = strlen(path), root = dn_system_root_length(path);
    DN_REQUIRE(length > 0, "the folder's name is empty");
    DN_REQUIRE(length < sizeof prefix, "the folder's path is too long, at %zu bytes", length);
    for (size_t end = root + 1; end <= length; end++) {
        if (end < length && !strchr(dn_system_separators, path[end]))
            continue;
        memcpy(prefix, path, end);
        prefix[end] = '\0';
        if (!dn_system_create_folder(prefix))
            return dn_system_fail("create", prefix);
    }
    return DUNNAGE_OK;
}

static dunnage_status add_if_visible(void *context, const char *name)
{
    dn_listing *names = context;
    if (*name == '.')
        return DUNNAGE_OK;
    DN_TRY(DN_ARRAY_RESERVE(names, names->count + 1));
    char *kept = strdup(name);
    if (!kept)
        return DN_FAIL_MEMORY();
    names->items[names->count++] = kept;
    return DUNNAGE_OK;
}

static int compare_names(const void *left, const void *right)
{
    return strcoll(*(char *const *)left, *(char *const *)right);
}

dunnage_status dn_folder_list(const char *path, dn_listing *names)
{
    *names = (dn_listing){0};
    const dunnage_status status = dn_system_list(path, add_if_visible, names);
    if (status)
        dn_listing_free(names);
    else if (names->count)
        qsort(names->items, names->count, sizeof *names->items, compare_names);
    return status;
}

void dn_listing_free(dn_listing *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
    *names = (dn_listing){0};
}
