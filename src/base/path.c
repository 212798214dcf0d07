#include "base/path.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The length of the path up to and with its last slash. */
static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

static bool climbs(const char *relative)
{
    for (const char *part = relative; *part; part += strspn(part, "/")) {
        const size_t length = strcspn(part, "/");
        if (length == 2 && part[0] == '.' && part[1] == '.')
            return true;
        part += length;
    }
    return false;
}

static bool is_below_folder_of(const char *resolved, const char *origin)
{
    char folder[PATH_MAX], real[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", folder_length(origin), origin);
    if (!realpath(folder, real))
        return false;
    const size_t length = strlen(real);
    return strncmp(resolved, real, length) == 0 && (resolved[length] == '/' || length == 1);
}

dunnage_status dn_file_open_below(const char *origin, const char *relative, dn_file *file)
{
    if (relative[0] == '/' || climbs(relative))
        return DN_FAIL(DUNNAGE_BAD_FILE, "%s is not below the model's folder", relative);

    char path[PATH_MAX], resolved[PATH_MAX], target[PATH_MAX];
    const int length =
        snprintf(path, sizeof path, "%.*s%s", folder_length(origin), origin, relative);
    if (length >= PATH_MAX)
        return DN_FAIL(DUNNAGE_BAD_FILE, "the path of %.200s is too long", relative);
    struct stat facts;
    if (!realpath(path, resolved) || stat(resolved, &facts))
        return DN_FAIL(DUNNAGE_IO_ERROR, "cannot open %s: %s", path, strerror(errno));
    if (!is_below_folder_of(resolved, origin) &&
        !(realpath(origin, target) && is_below_folder_of(resolved, target)))
        return DN_FAIL(DUNNAGE_BAD_FILE, "%s links to a file that is not below the model's folder",
                       path);
    if (!S_ISREG(facts.st_mode))
        return DN_FAIL(DUNNAGE_BAD_FILE, "%s is not a regular file", path);
    return dn_file_open(resolved, file);
}
