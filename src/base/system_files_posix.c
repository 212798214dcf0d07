/* Paths and files on POSIX. What only Linux has is used where it is found. */
#include "base/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40 };

static_assert(PATH_MAX <= DN_PATH_BYTES, "realpath may write PATH_MAX bytes");

dunnage_status dn_system_fail(const char *verb, const char *path)
{
    const dunnage_status status = errno == ENOMEM ? DUNNAGE_OUT_OF_MEMORY : DUNNAGE_IO_ERROR;
    return DN_FAIL(status, "cannot %s %s: %s", verb, path, strerror(errno));
}

/* ---- The environment ---- */

int dn_system_variable(const char *name, char value[DN_PATH_BYTES])
{
    const char *found = getenv(name);
    return found ? snprintf(value, DN_PATH_BYTES, "%s", found) : -1;
}

int dn_system_cache_folder(char path[DN_PATH_BYTES])
{
    const char *chosen = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (chosen && *chosen == '/')
        return snprintf(path, DN_PATH_BYTES, "%s", chosen);
    return home && *home ? snprintf(path, DN_PATH_BYTES, "%s/.cache", home) : -1;
}

/* ---- Paths ---- */

const char dn_system_separators[] = "/";

size_t dn_system_root_length(const char *path)
{
    return *path == '/';
}

bool dn_system_resolve(const char *path, char resolved[DN_PATH_BYTES])
{
    return realpath(path, resolved);
}

/* The root is "". */
bool dn_system_foresee(const char *path, char resolved[DN_PATH_BYTES])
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

static dn_facts facts_of(const struct stat *found)
{
    const mode_t mode = found->st_mode;
    return (dn_facts){
        .kind = S_ISREG(mode)   ? DN_PATH_FILE
                : S_ISDIR(mode) ? DN_PATH_FOLDER
                                : DN_PATH_STREAM,
        .volume = found->st_dev,
        .number = found->st_ino,
        .size = (uint64_t)found->st_size,
        .written = {found->st_mtim.tv_sec, found->st_mtim.tv_nsec},
        .permissions = mode & 0777,
    };
}

bool dn_system_describe(const char *path, dn_facts *facts)
{
    struct stat found;
    if (stat(path, &found))
        return false;
    *facts = facts_of(&found);
    return true;
}

bool dn_system_rename(const char *from, const char *to)
{
    return !rename(from, to);
}

void dn_system_remove(const char *path)
{
    remove(path);
}

bool dn_system_create_folder(const char *path)
{
    return !mkdir(path, 0777) || errno == EEXIST;
}

dunnage_status dn_system_list(const char *folder, dn_name_visitor *visit, void *context)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return dn_system_fail("list", folder);
    dunnage_status status = DUNNAGE_OK;
    while (!status) {
        errno = 0;
        const struct dirent *entry = readdir(entries);
        if (!entry && !errno)
            break;
        status = entry ? visit(context, entry->d_name) : dn_system_fail("list", folder);
    }
    closedir(entries);
    return status;
}

/* ---- Open files ---- */

/* The file has no name until it is kept. */
static int create_tentative(const char *path)
{
#ifdef O_TMPFILE
    char folder[DN_PATH_BYTES];
    snprintf(folder, sizeof folder, "%.*s.", (int)(dn_path_name(path) - path), path);
    return open(folder, O_WRONLY | O_CLOEXEC | O_TMPFILE, 0666);
#else
    (void)path;
    errno = ENOTSUP;
    return -1;
#endif
}

dn_handle dn_system_open(const char *path, dn_opening how)
{
    static const int flags[] = {
        [DN_TO_READ] = O_RDONLY,  [DN_TO_READ_AT_ONCE] = O_RDONLY | O_NONBLOCK,
        [DN_TO_WRITE] = O_WRONLY, [DN_TO_CREATE] = O_WRONLY | O_CREAT | O_EXCL,
        [DN_TO_LOCK] = O_RDONLY,
    };
    if (how == DN_TO_CREATE_TENTATIVE)
        return create_tentative(path);
    return open(path, flags[how] | O_CLOEXEC, 0666);
}

bool dn_system_keep(dn_handle file, const char *path)
{
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", (int)file);
    return !linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

bool dn_system_close(dn_handle file)
{
    return !close((int)file);
}

bool dn_system_describe_open(dn_handle file, dn_facts *facts)
{
    struct stat found;
    if (fstat((int)file, &found))
        return false;
    *facts = facts_of(&found);
    return true;
}

void dn_system_copy_permissions(dn_handle file, const char *path, const dn_facts *facts)
{
    (void)path;
    fchmod((int)file, facts->permissions);
}

int64_t dn_system_read(dn_handle file, size_t size, void *to)
{
    ssize_t got;
    do
        got = read((int)file, to, size);
    while (got < 0 && errno == EINTR);
    return got;
}

int64_t dn_system_read_at(dn_handle file, uint64_t offset, size_t size, void *to)
{
    ssize_t got;
    do
        got = pread((int)file, to, size, (off_t)offset);
    while (got < 0 && errno == EINTR);
    return got;
}

int64_t dn_system_write(dn_handle file, dn_bytes bytes)
{
    ssize_t put;
    do
        put = write((int)file, bytes.data, bytes.size);
    while (put < 0 && errno == EINTR);
    return put;
}

const void *dn_system_map(dn_handle file, size_t size)
{
    const void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, (int)file, 0);
    return data == MAP_FAILED ? NULL : data;
}

void dn_system_unmap(const void *data, size_t size)
{
    munmap((void *)data, size);
}

bool dn_system_lock(dn_handle folder)
{
    return flock((int)folder, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void dn_system_unlock(dn_handle folder)
{
    flock((int)folder, LOCK_UN);
}
