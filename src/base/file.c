#include "base/array.h"
#include "base/hash.h"

#include <dunnage/tools.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_CHUNK = 1 << 16, LARGEST_COPIED = 1 << 20, LARGEST_STREAM = 1 << 30 };

struct dn_file_origin {
    struct stat facts;
    char path[];
};

static dn_file_observer watcher;

void dn_file_observe(dn_file_observer observer)
{
    watcher = observer;
}

static dunnage_status fail_with_errno(const char *verb, const char *path)
{
    const dunnage_status status = errno == ENOMEM ? DUNNAGE_OUT_OF_MEMORY : DUNNAGE_IO_ERROR;
    dn_message_set("cannot %s %s: %s", verb, path, strerror(errno));
    return status;
}

static dunnage_status read_stream(int descriptor, const char *path, dn_file *file)
{
    DN_ARRAY(uint8_t) bytes = {0};
    dunnage_status status;
    while (!(status = DN_ARRAY_RESERVE(&bytes, bytes.count + READ_CHUNK))) {
        const ssize_t got = read(descriptor, bytes.items + bytes.count, READ_CHUNK);
        if (got == 0) {
            *file = (dn_file){.data = bytes.items, .size = bytes.count};
            return DUNNAGE_OK;
        }
        if (got < 0 && errno != EINTR) {
            status = fail_with_errno("read", path);
            break;
        }
        bytes.count += got > 0 ? (size_t)got : 0;
        if (bytes.count > LARGEST_STREAM) {
            status = DN_FAIL(DUNNAGE_UNSUPPORTED,
                             "%s is a stream of more than 1 GiB; save it as a file", path);
            break;
        }
    }
    free(bytes.items);
    return status;
}

static struct dn_file_origin *describe_origin(const char *path, const struct stat *facts)
{
    char resolved[PATH_MAX];
    path = realpath(path, resolved) ? resolved : path;
    const size_t size = strlen(path) + 1;
    struct dn_file_origin *origin = malloc(sizeof *origin + size);
    if (origin) {
        origin->facts = *facts;
        memcpy(origin->path, path, size);
    }
    return origin;
}

/* A file that has become shorter is read to its end. */
static dunnage_status copy(int descriptor, const char *path, size_t size, dn_file *file)
{
    uint8_t *data = malloc(size);
    if (!data)
        return DN_FAIL_MEMORY();
    size_t done = 0;
    for (ssize_t got; done < size && (got = read(descriptor, data + done, size - done));) {
        if (got < 0 && errno != EINTR) {
            const dunnage_status status = fail_with_errno("read", path);
            free(data);
            return status;
        }
        done += got > 0 ? (size_t)got : 0;
    }
    *file = (dn_file){.data = data, .size = done};
    return DUNNAGE_OK;
}

static dunnage_status map(int descriptor, const char *path, size_t size, dn_file *file)
{
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return fail_with_errno("map", path);
    *file = (dn_file){.data = data, .size = size, .mapped = true};
    return DUNNAGE_OK;
}

static dunnage_status map_or_read(int descriptor, const char *path, dn_file *file)
{
    struct stat facts;
    if (fstat(descriptor, &facts))
        return fail_with_errno("read", path);
    if (!S_ISREG(facts.st_mode) || facts.st_size == 0)
        return read_stream(descriptor, path, file);

    struct dn_file_origin *origin = describe_origin(path, &facts);
    if (!origin)
        return DN_FAIL_MEMORY();
    const size_t size = (size_t)facts.st_size;
    const dunnage_status status = size > LARGEST_COPIED ? map(descriptor, path, size, file)
                                                        : copy(descriptor, path, size, file);
    if (status)
        free(origin);
    else
        file->origin = origin;
    return status;
}

dunnage_status dn_file_open(const char *path, dn_file *file)
{
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return fail_with_errno("open", path);
    const dunnage_status status = map_or_read(descriptor, path, file);
    close(descriptor);
    if (!status && watcher.opened)
        watcher.opened(path, file);
    return status;
}

dunnage_status dn_file_check_unchanged(const dn_file *file)
{
    struct stat now;
    if (!file->origin || stat(file->origin->path, &now))
        return DUNNAGE_OK;
    const struct stat *then = &file->origin->facts;
    if (now.st_dev == then->st_dev && now.st_ino == then->st_ino &&
        (now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
         now.st_mtim.tv_nsec != then->st_mtim.tv_nsec))
        return DN_FAIL(DUNNAGE_IO_ERROR, "%s has changed since it was opened; open it again",
                       file->origin->path);
    return DUNNAGE_OK;
}

void dn_file_close(dn_file *file)
{
    if (watcher.closing)
        watcher.closing(file);
    if (file->mapped)
        munmap((void *)file->data, file->size);
    else
        free((void *)file->data);
    free(file->origin);
    *file = (dn_file){0};
}

static bool write_all(int descriptor, dn_bytes bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        const ssize_t put = write(descriptor, (const char *)bytes.data + done, bytes.size - done);
        if (put < 0 && errno != EINTR)
            return false;
        done += put > 0 ? (size_t)put : 0;
    }
    return true;
}

typedef struct contents {
    size_t count;
    const dn_bytes *parts;
    const struct stat *replaced; /* The file whose permissions are kept, or NULL. */
} contents;

static bool fill(int descriptor, const contents *what)
{
    if (what->replaced)
        fchmod(descriptor, what->replaced->st_mode & 0777); /* Not every file system has them. */
    bool written = true;
    for (size_t i = 0; written && i < what->count; i++)
        written = write_all(descriptor, what->parts[i]);
    return written;
}

static bool write_named(const char *path, int flags, const contents *what)
{
    const int descriptor = open(path, O_WRONLY | O_CLOEXEC | flags, 0666);
    if (descriptor < 0)
        return false;
    const bool written = fill(descriptor, what);
    return !close(descriptor) && written;
}

/* The file gets its name last, so that a signal leaves no half of it. Some file systems cannot. */
static bool write_then_name(const char *folder, const char *path, const contents *what)
{
    const int descriptor = open(folder, O_WRONLY | O_CLOEXEC | O_TMPFILE, 0666);
    if (descriptor < 0)
        return false;
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", descriptor);
    const bool written =
        fill(descriptor, what) && !linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
    return !close(descriptor) && written;
}

dunnage_status dn_file_write(const char *path, size_t count, const dn_bytes *parts)
{
    /* A rename would replace a device, a pipe or a link, where the user means what is behind it. */
    struct stat facts;
    const bool exists = !stat(path, &facts);
    if (exists && !S_ISREG(facts.st_mode))
        return write_named(path, 0, &(contents){count, parts, NULL})
                   ? DUNNAGE_OK
                   : fail_with_errno("write", path);
    char resolved[PATH_MAX];
    const char *target = realpath(path, resolved) ? resolved : path;

    char folder[PATH_MAX], draft[PATH_MAX + 32];
    const char *slash = strrchr(target, '/');
    snprintf(folder, sizeof folder, "%.*s.", slash ? (int)(slash + 1 - target) : 0, target);
    const uint64_t unique = dn_hash_mix(dn_clock_now() ^ (uint64_t)getpid() << 40);
    snprintf(draft, sizeof draft, "%s/.dunnage-%016" PRIx64, folder, unique);

    const contents what = {count, parts, exists ? &facts : NULL};
    if ((write_then_name(folder, draft, &what) || write_named(draft, O_CREAT | O_EXCL, &what)) &&
        !rename(draft, target))
        return DUNNAGE_OK;
    const dunnage_status status = fail_with_errno("write", path);
    unlink(draft);
    return status;
}

dunnage_status dn_folder_create(const char *path)
{
    char prefix[PATH_MAX];
    const size_t length = strlen(path);
    DN_REQUIRE(length > 0, "the folder's name is empty");
    DN_REQUIRE(length < sizeof prefix, "the folder's path is too long, at %zu bytes", length);
    for (size_t end = 1; end <= length; end++) {
        if (end < length && path[end] != '/')
            continue;
        memcpy(prefix, path, end);
        prefix[end] = '\0';
        if (mkdir(prefix, 0777) && errno != EEXIST)
            return fail_with_errno("create", prefix);
    }
    return DUNNAGE_OK;
}
