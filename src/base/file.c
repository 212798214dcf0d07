#include "base/file.h"

#include "base/array.h"
#include "base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { READ_CHUNK = 1 << 16, LARGEST_COPIED = 1 << 20, LARGEST_STREAM = 1 << 30 };

struct dn_file_origin {
    dn_facts facts;
    char path[];
};

static dn_file_observer watcher;

void dn_file_observe(dn_file_observer observer)
{
    watcher = observer;
}

static dunnage_status read_stream(dn_handle handle, const char *path, dn_file *file)
{
    DN_ARRAY(uint8_t) bytes = {0};
    dunnage_status status;
    while (!(status = DN_ARRAY_RESERVE(&bytes, bytes.count + READ_CHUNK))) {
        const int64_t got = dn_system_read(handle, READ_CHUNK, bytes.items + bytes.count);
        if (got == 0) {
            *file = (dn_file){.data = bytes.items, .size = bytes.count};
            return DUNNAGE_OK;
        }
        if (got < 0) {
            status = dn_system_fail("read", path);
            break;
        }
        bytes.count += (size_t)got;
        if (bytes.count > LARGEST_STREAM) {
            status = DN_FAIL(DUNNAGE_UNSUPPORTED,
                             "%s is a stream of more than 1 GiB; save it as a file", path);
            break;
        }
    }
    free(bytes.items);
    return status;
}

static struct dn_file_origin *describe_origin(const char *path, const dn_facts *facts)
{
    char resolved[DN_PATH_BYTES];
    path = dn_system_resolve(path, resolved) ? resolved : path;
    const size_t size = strlen(path) + 1;
    struct dn_file_origin *origin = malloc(sizeof *origin + size);
    if (origin) {
        origin->facts = *facts;
        memcpy(origin->path, path, size);
    }
    return origin;
}

/* A file that has become shorter is read to its end. */
static dunnage_status copy(dn_handle handle, const char *path, size_t size, dn_file *file)
{
    uint8_t *data = malloc(size);
    if (!data)
        return DN_FAIL_MEMORY();
    size_t done = 0;
    for (int64_t got; done < size && (got = dn_system_read(handle, size - done, data + done));) {
        if (got < 0) {
            const dunnage_status status = dn_system_fail("read", path);
            free(data);
            return status;
        }
        done += (size_t)got;
    }
    *file = (dn_file){.data = data, .size = done};
    return DUNNAGE_OK;
}

static dunnage_status map(dn_handle handle, const char *path, size_t size, dn_file *file)
{
    const void *data = dn_system_map(handle, size);
    if (!data)
        return dn_system_fail("map", path);
    *file = (dn_file){.data = data, .size = size, .mapped = true};
    return DUNNAGE_OK;
}

static dunnage_status map_or_read(dn_handle handle, const char *path, dn_file *file)
{
    dn_facts facts;
    if (!dn_system_describe_open(handle, &facts))
        return dn_system_fail("read", path);
    if (facts.kind != DN_PATH_FILE || facts.size == 0)
        return read_stream(handle, path, file);

    struct dn_file_origin *origin = describe_origin(path, &facts);
    if (!origin)
        return DN_FAIL_MEMORY();
    const size_t size = (size_t)facts.size;
    const dunnage_status status =
        size > LARGEST_COPIED ? map(handle, path, size, file) : copy(handle, path, size, file);
    if (status)
        free(origin);
    else
        file->origin = origin;
    return status;
}

dunnage_status dn_file_open(const char *path, dn_file *file)
{
    const dn_handle handle = dn_system_open(path, DN_TO_READ);
    if (handle == DN_NO_HANDLE)
        return dn_system_fail("open", path);
    const dunnage_status status = map_or_read(handle, path, file);
    dn_system_close(handle);
    if (!status && watcher.opened)
        watcher.opened(path, file);
    return status;
}

static bool is_same_file(const dn_facts *a, const dn_facts *b)
{
    return a->volume == b->volume && a->number == b->number;
}

static dunnage_status fail_as_changed(const dn_file *file)
{
    return DN_FAIL(DUNNAGE_IO_ERROR, "%s has changed since it was opened; open it again",
                   file->origin->path);
}

dunnage_status dn_file_check_unchanged(const dn_file *file)
{
    dn_facts now;
    if (!file->origin || !dn_system_describe(file->origin->path, &now))
        return DUNNAGE_OK;
    const dn_facts *then = &file->origin->facts;
    if (is_same_file(&now, then) &&
        (now.size != then->size || memcmp(now.written, then->written, sizeof now.written) != 0))
        return fail_as_changed(file);
    return DUNNAGE_OK;
}

void dn_file_close(dn_file *file)
{
    if (watcher.closing)
        watcher.closing(file);
    if (file->mapped)
        dn_system_unmap(file->data, file->size);
    else
        free((void *)file->data);
    free(file->origin);
    *file = (dn_file){0};
}

/* An open file holds no handle, since a model may have thousands of files. By now its path may
 * lead to another file, or to none. */
dn_file_reader dn_file_reader_open(const dn_file *file)
{
    dn_facts now;
    dn_file_reader reader = {file, DN_NO_HANDLE};
    if (file->mapped)
        reader.handle = dn_system_open(file->origin->path, DN_TO_READ_AT_ONCE);
    if (reader.handle != DN_NO_HANDLE && (!dn_system_describe_open(reader.handle, &now) ||
                                          !is_same_file(&now, &file->origin->facts))) {
        dn_system_close(reader.handle);
        reader.handle = DN_NO_HANDLE;
    }
    return reader;
}

void dn_file_reader_close(const dn_file_reader *reader)
{
    if (reader->handle != DN_NO_HANDLE)
        dn_system_close(reader->handle);
}

dunnage_status dn_file_read(const dn_file_reader *reader, uint64_t offset, size_t size, void *to)
{
    if (reader->handle == DN_NO_HANDLE) {
        memcpy(to, reader->file->data + offset, size);
        return DUNNAGE_OK;
    }
    for (size_t done = 0; done < size;) {
        const int64_t got =
            dn_system_read_at(reader->handle, offset + done, size - done, (char *)to + done);
        if (got == 0)
            return fail_as_changed(reader->file);
        if (got < 0)
            return dn_system_fail("read", reader->file->origin->path);
        done += (size_t)got;
    }
    return DUNNAGE_OK;
}

struct dn_file_writer {
    const char *path;
    dn_file_producer *produce;
    void *context;
    const dn_facts *replaced; /* The file whose permissions are kept, or NULL. */
    dn_handle handle;
    dunnage_status status; /* The producer's. */
};

dunnage_status dn_file_append(dn_file_writer *writer, dn_bytes bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        const int64_t put = dn_system_write(
            writer->handle, (dn_bytes){(const char *)bytes.data + done, bytes.size - done});
        if (put < 0)
            return dn_system_fail("write", writer->path);
        done += (size_t)put;
    }
    return DUNNAGE_OK;
}

/* A tentative file is kept last, so that a signal leaves no half of it. */
static bool write_to(const char *path, dn_opening how, dn_file_writer *writer)
{
    writer->handle = dn_system_open(path, how);
    if (writer->handle == DN_NO_HANDLE)
        return false;
    if (writer->replaced)
        dn_system_copy_permissions(writer->handle, writer->path, writer->replaced);
    writer->status = writer->produce(writer->context, writer);
    const bool written =
        !writer->status && (how != DN_TO_CREATE_TENTATIVE || dn_system_keep(writer->handle, path));
    return dn_system_close(writer->handle) && written;
}

static dunnage_status fail_to_write(const dn_file_writer *writer)
{
    return writer->status ? writer->status : dn_system_fail("write", writer->path);
}

dunnage_status dn_file_produce(const char *path, dn_file_producer *produce, void *context)
{
    /* A rename would replace a device, a pipe or a link, where the user means what is behind it. */
    dn_file_writer writer = {.path = path, .produce = produce, .context = context};
    dn_facts facts;
    const bool exists = dn_system_describe(path, &facts);
    if (exists && facts.kind != DN_PATH_FILE)
        return write_to(path, DN_TO_WRITE, &writer) ? DUNNAGE_OK : fail_to_write(&writer);
    char resolved[DN_PATH_BYTES], draft[DN_PATH_BYTES + 32];
    const char *target = dn_system_resolve(path, resolved) ? resolved : path;
    const uint64_t unique = dn_hash_mix(dn_clock_now() ^ (uint64_t)dn_system_process() << 40);
    snprintf(draft, sizeof draft, "%.*s.dunnage-%016" PRIx64, (int)(dn_path_name(target) - target),
             target, unique);

    writer.replaced = exists ? &facts : NULL;
    const bool drafted = write_to(draft, DN_TO_CREATE_TENTATIVE, &writer) ||
                         (!writer.status && write_to(draft, DN_TO_CREATE, &writer));
    if (drafted && dn_system_rename(draft, target))
        return DUNNAGE_OK;
    const dunnage_status status = fail_to_write(&writer);
    dn_system_remove(draft);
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
