#include "files.h"

#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40 };

typedef struct mapping {
    struct mapping *next;
    uintptr_t start;
    size_t size;
    char path[];
} mapping;

/* No mapped file is read under the lock, so the handler of a fault in one can take it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mapping *mappings;
static json_t *uses; /* For a file's identity, [its role, its path]. */

/* ---- Which file a path leads to ---- */

/* As realpath, for a path whose folders and file may not exist yet. The root is "". */
static bool resolve(const char *path, char *resolved)
{
    char rest[PATH_MAX], target[PATH_MAX];
    *resolved = '\0';
    if (snprintf(rest, sizeof rest, "%s", path) >= PATH_MAX ||
        (*path != '/' && !getcwd(resolved, PATH_MAX)))
        return false;
    int links = 0;
    for (char *next = rest; next;) {
        const char *name = strsep(&next, "/");
        const size_t length = strlen(resolved);
        if (strcmp(name, "..") == 0 && length)
            *strrchr(resolved, '/') = '\0';
        if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            continue;
        if (length + 1 + strlen(name) >= PATH_MAX)
            return false;
        sprintf(resolved + length, "/%s", name);

        const ssize_t size = readlink(resolved, target, sizeof target);
        if (size <= 0)
            continue;
        if (++links > MOST_LINKS || (size_t)size + 1 + (next ? strlen(next) : 0) >= PATH_MAX)
            return false;
        sprintf(target + size, "/%s", next ? next : "");
        resolved[*target == '/' ? 0 : length] = '\0';
        next = memcpy(rest, target, strlen(target) + 1);
    }
    return true;
}

typedef struct identity {
    char text[PATH_MAX + 40];
} identity;

/* The device and inode of the file, or else of the nearest folder that exists, and the names below
 * that. False for a pipe or a device, which loses nothing by being used twice, and for a path that
 * cannot be opened. */
static bool identify(const char *path, identity *found)
{
    struct stat facts;
    char resolved[PATH_MAX], folder[PATH_MAX];
    const char *below = "";
    if (stat(path, &facts)) {
        if (!resolve(path, resolved))
            return false;
        memcpy(folder, resolved, strlen(resolved) + 1);
        while (stat(*folder ? folder : "/", &facts)) {
            if (!*folder)
                return false;
            *strrchr(folder, '/') = '\0';
        }
        below = resolved + strlen(folder);
    }
    snprintf(found->text, sizeof found->text, "%jx:%jx%s", (uintmax_t)facts.st_dev,
             (uintmax_t)facts.st_ino, below);
    return S_ISREG(facts.st_mode) || S_ISDIR(facts.st_mode);
}

/* Returns the file's first use if it has one, and otherwise records this as that. */
static const json_t *record_use(const char *role, const char *path)
{
    identity file;
    if (!path || !identify(path, &file))
        return NULL;
    pthread_mutex_lock(&lock);
    const json_t *first = json_object_get(uses, file.text);
    if (!first)
        json_object_set_new_nocheck(uses, file.text,
                                    json_pack("[so]", role, json_string_nocheck(path)));
    pthread_mutex_unlock(&lock);
    return first;
}

void cli_expect_input(const char *path)
{
    record_use("the input", path);
}

int cli_claim_output(const char *option, const char *path)
{
    const json_t *first = record_use(option, path);
    if (!first)
        return CLI_SUCCESS;
    return cli_fail("%s %s is the same file as %s %s; nothing was written", option, path,
                    json_string_value(json_array_get(first, 0)),
                    json_string_value(json_array_get(first, 1)));
}

/* ---- Mapped inputs ---- */

static void note_opened(const char *path, const dn_file *file)
{
    cli_expect_input(path);
    if (!file->mapped)
        return;
    const size_t path_size = strlen(path) + 1;
    mapping *added = cli_allocate(sizeof *added + path_size);
    pthread_mutex_lock(&lock);
    *added = (mapping){mappings, (uintptr_t)file->data, file->size};
    memcpy(added->path, path, path_size);
    mappings = added;
    pthread_mutex_unlock(&lock);
}

static mapping **find_mapping(const void *address)
{
    mapping **link = &mappings;
    while (*link && (uintptr_t)address - (*link)->start >= (*link)->size)
        link = &(*link)->next;
    return link;
}

static void note_closing(const dn_file *file)
{
    pthread_mutex_lock(&lock);
    mapping **link = find_mapping(file->data), *closed = *link;
    if (closed)
        *link = closed->next;
    pthread_mutex_unlock(&lock);
    free(closed);
}

/* Several threads may fault at once. The first keeps the lock, so there is one message. */
static void handle_bus_error(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (info->si_code > 0) {
        pthread_mutex_lock(&lock);
        const mapping *faulty = *find_mapping(info->si_addr);
        if (faulty)
            cli_fail_now(faulty->path, " was truncated or became unreadable while it was in use");
    }
    signal(number, SIG_DFL);
    raise(number);
}

void cli_watch_files(void)
{
    uses = json_object();
    dn_file_observe((dn_file_observer){note_opened, note_closing});
    const struct sigaction action = {.sa_sigaction = handle_bus_error, .sa_flags = SA_SIGINFO};
    sigaction(SIGBUS, &action, NULL);
}
