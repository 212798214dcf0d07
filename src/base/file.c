#include "base/file.h"

#include "base/array.h"
#include "base/hash.h"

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

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static dunnage_status fail_as_changed(const dn_file *file)
{
    return DN_FAIL(DUNNAGE_IO_ERROR, "%s has changed since it was opened; open it again",
                   file->origin->path);
}

dunnage_status dn_file_check_unchanged(const dn_file *file)
{
    struct stat now;
    if (!file->origin || stat(file->origin->path, &now))
        return DUNNAGE_OK;
    const struct stat *then = &file->origin->facts;
    if (is_same_file(&now, then) &&
        (now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
         now.st_mtim.tv_nsec != then->st_mtim.tv_nsec))
        return fail_as_changed(file);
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

/* An open file holds no descriptor, since a model may have thousands of files. By now its path may
 * lead to another file, or to none. */
dn_file_reader dn_file_reader_open(const dn_file *file)
{
    struct stat now;
    dn_file_reader reader = {file, -1};
    if (file->mapped)
        reader.descriptor = open(file->origin->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (reader.descriptor >= 0 &&
        (fstat(reader.descriptor, &now) || !is_same_file(&now, &file->origin->facts))) {
        close(reader.descriptor);
        reader.descriptor = -1;
    }
    return reader;
}

void dn_file_reader_close(const dn_file_reader *reader)
{
    if (reader->descriptor >= 0)
        close(reader->descriptor);
}

dunnage_status dn_file_read(const dn_file_reader *reader, uint64_t offset, size_t size, void *to)
{
    if (reader->descriptor < 0) {
        memcpy(to, reader->file->data + offset, size);
        return DUNNAGE_OK;
    }
    for (size_t done = 0; done < size;) {
        const ssize_t got =
            pread(reader->descriptor, (char *)to + done, size - done, (off_t)(offset + done));
        if (got == 0)
            return fail_as_changed(reader->file);
        if (got < 0 && errno != EINTR)
            return fail_with_errno("read", reader->file->origin->path);
        done += got > 0 ? (size_t)got : 0;
    }
    return DUNNAGE_OK;
}

struct dn_file_writer {
    const char *path;
    dn_file_producer *produce;
    void *context;
    const struct stat *replaced; /* The file whose permissions are kept, or NULL. */
    int descriptor;
    dunnage_status status; /* The producer's. */
};

dunnage_status dn_file_append(dn_file_writer *writer, dn_bytes bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        const ssize_t put =
            write(writer->descriptor, (const char *)bytes.data + done, bytes.size - done);
        if (put < 0 && errno != EINTR)
            return fail_with_errno("write", writer->path);
        done += put > 0 ? (size_t)put : 0;
    }
    return DUNNAGE_OK;
}

static bool fill(int descriptor, dn_file_writer *writer)
{
    if (writer->replaced)
        fchmod(descriptor, writer->replaced->st_mode & 0777); /* Not every file system has them. */
    writer->descriptor = descriptor;
    writer->status = writer->produce(writer->context, writer);
    return !writer->status;
}

static bool write_named(const char *path, int flags, dn_file_writer *writer)
{
    const int descriptor = open(path, O_WRONLY | O_CLOEXEC | flags, 0666);
    if (descriptor < 0)
        return false;
    const bool written = fill(descriptor, writer);
    return !close(descriptor) && written;
}

/* The file gets its name last, so that a signal leaves no half of it. Some file systems cannot. */
static bool write_then_name(const char *folder, const char *path, dn_file_writer *writer)
{
    const int descriptor = open(folder, O_WRONLY | O_CLOEXEC | O_TMPFILE, 0666);
    if (descriptor < 0)
        return false;
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", descriptor);
    const bool written =
        fill(descriptor, writer) && !linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
    return !close(descriptor) && written;
}

static dunnage_status fail_to_write(const dn_file_writer *writer)
{
    return writer->status ? writer->status : fail_with_errno("write", writer->path);
}

dunnage_status dn_file_produce(const char *path, dn_file_producer *produce, void *context)
{
    /* A rename would replace a device, a pipe or a link, where the user means what is behind it. */
    dn_file_writer writer = {.path = path, .produce = produce, .context = context};
    struct stat facts;
    const bool exists = !stat(path, &facts);
    if (exists && !S_ISREG(facts.st_mode))
        return write_named(path, 0, &writer) ? DUNNAGE_OK : fail_to_write(&writer);
    char resolved[PATH_MAX];
    const char *target = realpath(path, resolved) ? resolved : path;

    char folder[PATH_MAX], draft[PATH_MAX + 32];
    const char *slash = strrchr(target, '/');
    snprintf(folder, sizeof folder, "%.*s.", slash ? (int)(slash + 1 - target) : 0, target);
    const uint64_t unique = dn_hash_mix(dn_clock_now() ^ (uint64_t)getpid() << 40);
    snprintf(draft, sizeof draft, "%s/.dunnage-%016" PRIx64, folder, unique);

    writer.replaced = exists ? &facts : NULL;
    const bool drafted = write_then_name(folder, draft, &writer) ||
                         (!writer.status && write_named(draft, O_CREAT | O_EXCL, &writer));
    if (drafted && !rename(draft, target))
        return DUNNAGE_OK;
    const dunnage_status status = fail_to_write(&writer);
    unlink(draft);
    return status;
}

typedef struct file_parts {
    size_t count;
    const dn_bytes *parts;
} file_parts;

static dunnage_status append_parts(void *context, dn_file_writer *writer)
{
    const file_parts *list = context;
    for (size_t i = 0; i < list->count; i++)
        DN_TRY(dn_file_append(writer, list->parts[i]));
    return DUNNAGE_OK;
}

dunnage_status dn_file_write(const char *path, size_t count, const dn_bytes *parts)
{
    return dn_file_produce(path, append_parts, &(file_parts){count, parts});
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
