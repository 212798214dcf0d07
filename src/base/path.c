#include "base/path.h"

#include "base/system.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

dn_path_kind dn_path_kind_of(const char *path)
{
    dn_facts facts;
    return dn_system_describe(path, &facts) ? facts.kind : DN_PATH_ABSENT;
}

const char *dn_path_name(const char *path)
{
    const char *root_end = path + dn_system_root_length(path), *name = path + strlen(path);
    while (name > root_end && !strchr(dn_system_separators, name[-1]))
        name--;
    return name;
}

/* Of the nearest folder that exists above a foreseen path. Gives the rest of the path, or NULL. */
static const char *describe_above(const char *path, dn_facts *facts)
{
    char folder[DN_PATH_BYTES];
    for (const char *rest = path + strlen(path); rest > path;) {
        if (*--rest != '/')
            continue;
        snprintf(folder, sizeof folder, "%.*s", (int)(rest + 1 - path), path);
        if (dn_system_describe(folder, facts))
            return rest;
    }
    return NULL;
}

bool dn_path_identify(const char *path, dn_path_identity *identity)
{
    dn_facts facts;
    char resolved[DN_PATH_BYTES];
    const char *below = "";
    if (!dn_system_describe(path, &facts)) {
        if (!dn_system_foresee(path, resolved))
            return false;
        /* A path may lead to a file through a folder that is yet to be made: "new/../file". */
        if (!dn_system_describe(*resolved ? resolved : "/", &facts) &&
            !(below = describe_above(resolved, &facts)))
            return false;
    }
    snprintf(identity->text, sizeof identity->text, "%" PRIx64 ":%" PRIx64 "%s", facts.volume,
             facts.number, below);
    return facts.kind != DN_PATH_STREAM;
}

/* The length of the path up to and with its last separator. */
static int folder_length(const char *path)
{
    return (int)(dn_path_name(path) - path);
}

static bool climbs(const char *relative)
{
    for (const char *part = relative; *part; part += strspn(part, dn_system_separators)) {
        const size_t length = strcspn(part, dn_system_separators);
        if (length == 2 && part[0] == '.' && part[1] == '.')
            return true;
        part += length;
    }
    return false;
}

static bool is_below_folder_of(const char *resolved, const char *origin)
{
    char folder[DN_PATH_BYTES], real[DN_PATH_BYTES];
    snprintf(folder, sizeof folder, "%.*s.", folder_length(origin), origin);
    if (!dn_system_resolve(folder, real))
        return false;
    const size_t length = strlen(real);
    return strncmp(resolved, real, length) == 0 &&
           (resolved[length] == '/' || real[length - 1] == '/');
}

dunnage_status dn_file_open_below(const char *origin, const char *relative, dn_file *file)
{
    if (dn_system_root_length(relative) || climbs(relative))
        return DN_FAIL(DUNNAGE_BAD_FILE, "%s is not below the model's folder", relative);

    char path[DN_PATH_BYTES], resolved[DN_PATH_BYTES], target[DN_PATH_BYTES];
    const int length =
        snprintf(path, sizeof path, "%.*s%s", folder_length(origin), origin, relative);
    if (length >= DN_PATH_BYTES)
        return DN_FAIL(DUNNAGE_BAD_FILE, "the path of %.200s is too long", relative);
    dn_facts facts;
    if (!dn_system_resolve(path, resolved) || !dn_system_describe(resolved, &facts))
        return dn_system_fail("open", path);
    if (!is_below_folder_of(resolved, origin) &&
        !(dn_system_resolve(origin, target) && is_below_folder_of(resolved, target)))
        return DN_FAIL(DUNNAGE_BAD_FILE, "%s links to a file that is not below the model's folder",
                       path);
    if (facts.kind != DN_PATH_FILE)
        return DN_FAIL(DUNNAGE_BAD_FILE, "%s is not a regular file", path);
    return dn_file_open(resolved, file);
}
