/* The inputs in a folder. They are chosen by name, so that a damaged one fails as a sample and is
 * not passed over. */
#include "run.h"

#include <stdlib.h>
#include <string.h>

bool run_is_folder(const char *path)
{
    return dn_path_kind_of(path) == DN_PATH_FOLDER;
}

/* Opening a pipe would wait for ever. A link that leads nowhere is kept, to be reported. */
static bool is_input(const char *path)
{
    static const char *const extensions[] = {".png", ".jpg", ".jpeg", ".jfif",
                                             ".npy", ".pb",  ".npz",  ".safetensors"};
    for (size_t i = 0; i < sizeof extensions / sizeof *extensions; i++) {
        if (cli_has_extension(path, extensions[i])) {
            const dn_path_kind kind = dn_path_kind_of(path);
            return kind == DN_PATH_ABSENT || kind == DN_PATH_FILE;
        }
    }
    return false;
}

static char *join(const char *folder, const char *name)
{
    const size_t length = strlen(folder);
    char *path = cli_allocate(length + strlen(name) + 2);
    sprintf(path, "%s%s%s", folder, *dn_path_name(folder) ? "/" : "", name);
    return path;
}

static int list_folder(const char *folder, json_t *files)
{
    static const char kinds[] = "PNG, JPEG, .npy, .pb, .npz or safetensors";
    dn_listing names;
    if (dn_folder_list(folder, &names))
        return cli_fail_library();

    const size_t count = names.count;
    size_t others = 0, an_other = 0;
    for (size_t i = 0; i < count; i++) {
        char *path = join(folder, names.items[i]);
        if (is_input(path))
            json_array_append_new(files, json_string_nocheck(path));
        else if (others++ == 0)
            an_other = i;
        free(path);
    }
    if (others == count)
        cli_fail("the folder %s has no %s files directly in it", folder, kinds);
    else if (others)
        cli_note("%s: left out %zu of %zu entries, such as %s, which is no %s file", folder, others,
                 count, names.items[an_other], kinds);
    dn_listing_free(&names);
    return others == count ? CLI_FAILURE : CLI_SUCCESS;
}

int run_list_files(const char *path, json_t *files)
{
    if (run_is_folder(path))
        return list_folder(path, files);
    json_array_append_new(files, json_string_nocheck(path));
    return CLI_SUCCESS;
}
