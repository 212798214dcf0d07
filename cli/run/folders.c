/* The inputs in a folder. They are chosen by name, so that a damaged one fails as a sample and is
 * not passed over. */
#include "run.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

bool run_is_folder(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

/* Opening a pipe would wait for ever. A link that leads nowhere is kept, to be reported. */
static bool is_input(const char *path)
{
    static const char *const extensions[] = {".png", ".jpg", ".jpeg",       ".npy",
                                             ".pb",  ".npz", ".safetensors"};
    struct stat facts;
    for (size_t i = 0; i < sizeof extensions / sizeof *extensions; i++) {
        if (cli_has_extension(path, extensions[i]))
            return stat(path, &facts) || S_ISREG(facts.st_mode);
    }
    return false;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static char *join(const char *folder, const char *name)
{
    const size_t length = strlen(folder);
    char *path = cli_allocate(length + strlen(name) + 2);
    sprintf(path, "%s%s%s", folder, folder[length - 1] == '/' ? "" : "/", name);
    return path;
}

static int list_folder(const char *folder, json_t *files)
{
    static const char kinds[] = "PNG, JPEG, .npy, .pb, .npz or safetensors";
    struct dirent **entries;
    const int count = scandir(folder, &entries, is_visible, alphasort);
    if (count < 0)
        return cli_fail("cannot list %s: %s", folder, strerror(errno));

    int others = 0, an_other = 0;
    for (int i = 0; i < count; i++) {
        char *path = join(folder, entries[i]->d_name);
        if (is_input(path))
            json_array_append_new(files, json_string_nocheck(path));
        else if (others++ == 0)
            an_other = i;
        free(path);
    }
    if (others == count)
        cli_fail("the folder %s has no %s files directly in it", folder, kinds);
    else if (others)
        cli_note("%s: left out %d of %d entries, such as %s, which is no %s file", folder, others,
                 count, entries[an_other]->d_name, kinds);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return others == count ? CLI_FAILURE : CLI_SUCCESS;
}

int run_list_files(const char *path, json_t *files)
{
    if (run_is_folder(path))
        return list_folder(path, files);
    json_array_append_new(files, json_string_nocheck(path));
    return CLI_SUCCESS;
}
