/* The records are those of PKWARE's APPNOTE. Only the central directory's sizes are trusted: a
 * writer that streams leaves those before a member's content zero. */
#include "formats/zip.h"

#include "base/integer.h"
#include "formats/cursor.h"

#include <limits.h>
#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

enum {
    LOCAL_RECORD = 0x04034b50,
    CENTRAL_RECORD = 0x02014b50,
    END_RECORD = 0x06054b50,
    END_RECORD_64 = 0x06064b50,
    END_LOCATOR_64 = 0x07064b50,

    CENTRAL_RECORD_SIZE = 46,
    END_RECORD_SIZE = 22,
    END_LOCATOR_SIZE = 20,
    LONGEST_COMMENT = 0xffff,

    EXTRA_64 = 1,
    FLAG_ENCRYPTED = 1,
    METHOD_STORED = 0,
    METHOD_DEFLATED = 8,
    BEST_DEFLATION = 1032, /* Two bits for the longest match, of 258 bytes. */
};

static dunnage_status fail_damaged(void)
{
    return DN_FAIL(DUNNAGE_BAD_FILE, "the zip archive's directory is damaged");
}

/* Leaves the cursor after the signature, if that is the one at `position`. */
static bool is_record(dn_cursor *cursor, uint64_t position, uint32_t signature)
{
    *cursor = (dn_cursor){cursor->file, position, false};
    return dn_cursor_number(cursor, 4) == signature;
}

dunnage_status dn_zip_open(dn_bytes archive, dn_zip_directory *directory)
{
    dn_cursor cursor = {.file = archive};
    uint64_t tail = END_RECORD_SIZE;
    for (; !is_record(&cursor, archive.size - tail, END_RECORD); tail++) {
        if (tail >= DN_MIN(archive.size, END_RECORD_SIZE + LONGEST_COMMENT))
            return DN_FAIL(DUNNAGE_BAD_FILE, "the zip archive is truncated: it has no directory");
    }
    cursor.position += 6; /* Disks. */
    *directory = (dn_zip_directory){.archive = archive, .count = dn_cursor_number(&cursor, 2)};
    cursor.position += 4; /* The directory's size. */
    directory->position = dn_cursor_number(&cursor, 4);

    if (is_record(&cursor, archive.size - tail - END_LOCATOR_SIZE, END_LOCATOR_64)) {
        cursor.position += 4; /* A disk. */
        if (!is_record(&cursor, dn_cursor_number(&cursor, 8), END_RECORD_64))
            return fail_damaged();
        cursor.position += 28; /* The record's size, versions and disks. */
        directory->count = dn_cursor_number(&cursor, 8);
        cursor.position += 8; /* The directory's size. */
        directory->position = dn_cursor_number(&cursor, 8);
        if (cursor.overran)
            return fail_damaged();
    }
    return directory->count > archive.size / CENTRAL_RECORD_SIZE ? fail_damaged() : DUNNAGE_OK;
}

/* Each of the three numbers that is too large for its field follows in zip64's, in this order. */
static void widen(dn_bytes extras, uint64_t *const numbers[3])
{
    for (dn_cursor cursor = {.file = extras}; dn_cursor_left(&cursor) > 0;) {
        const uint64_t tag = dn_cursor_number(&cursor, 2);
        dn_cursor extra = {.file = dn_cursor_bytes(&cursor, dn_cursor_number(&cursor, 2))};
        for (int i = 0; i < 3 && tag == EXTRA_64; i++) {
            if (*numbers[i] == UINT32_MAX)
                *numbers[i] = dn_cursor_number(&extra, 8);
        }
    }
}

static dunnage_status find_content(dn_bytes archive, uint64_t position, uint64_t stored_size,
                                   dn_zip_member *member)
{
    dn_cursor cursor = {.file = archive};
    if (!is_record(&cursor, position, LOCAL_RECORD))
        return fail_damaged();
    cursor.position += 22; /* What the directory says too. */
    const uint64_t name_size = dn_cursor_number(&cursor, 2);
    const uint64_t extras_size = dn_cursor_number(&cursor, 2);
    cursor.position += name_size + extras_size;
    member->stored = dn_cursor_bytes(&cursor, stored_size);
    const bool possible = member->deflated ? member->size / BEST_DEFLATION <= stored_size
                                           : member->size == stored_size;
    return cursor.overran || !possible ? fail_damaged() : DUNNAGE_OK;
}

dunnage_status dn_zip_next(dn_zip_directory *directory, dn_zip_member *member)
{
    dn_cursor cursor = {.file = directory->archive};
    if (!is_record(&cursor, directory->position, CENTRAL_RECORD))
        return fail_damaged();
    cursor.position += 4; /* Versions. */
    const uint64_t flags = dn_cursor_number(&cursor, 2);
    const uint64_t method = dn_cursor_number(&cursor, 2);
    cursor.position += 4; /* The date. */
    member->checksum = (uint32_t)dn_cursor_number(&cursor, 4);
    uint64_t stored_size = dn_cursor_number(&cursor, 4);
    member->size = dn_cursor_number(&cursor, 4);
    const uint64_t name_size = dn_cursor_number(&cursor, 2);
    const uint64_t extras_size = dn_cursor_number(&cursor, 2);
    const uint64_t comment_size = dn_cursor_number(&cursor, 2);
    cursor.position += 8; /* A disk, and attributes. */
    uint64_t position = dn_cursor_number(&cursor, 4);
    member->name = dn_cursor_bytes(&cursor, name_size);
    widen(dn_cursor_bytes(&cursor, extras_size),
          (uint64_t *[]){&member->size, &stored_size, &position});
    if (cursor.overran)
        return fail_damaged();
    directory->position = cursor.position + comment_size;
    directory->count--;

    if (flags & FLAG_ENCRYPTED)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "'%.*s' is encrypted", DN_TEXT(member->name));
    if (method != METHOD_STORED && method != METHOD_DEFLATED)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "'%.*s' is compressed by method %d; expected it stored or deflated",
                       DN_TEXT(member->name), (int)method);
    member->deflated = method == METHOD_DEFLATED;
    return find_content(directory->archive, position, stored_size, member);
}

/* ---- Content ---- */

struct dn_zip_stream {
    dn_zip_member member;
    z_stream inflater;
    uint64_t position;
    uLong checksum; /* Of the content before `position`. */
};

dunnage_status dn_zip_stream_open(const dn_zip_member *member, dn_zip_stream **stream)
{
    dn_zip_stream *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dn_zip_stream){.member = *member, .inflater.next_in = member->stored.data};
    if (member->deflated && inflateInit2(&made->inflater, -MAX_WBITS) != Z_OK) {
        free(made);
        return DN_FAIL_MEMORY();
    }
    *stream = made;
    return DUNNAGE_OK;
}

void dn_zip_stream_close(dn_zip_stream *stream)
{
    if (stream && stream->member.deflated)
        inflateEnd(&stream->inflater);
    free(stream);
}

static dunnage_status inflate_into(dn_zip_stream *stream, uint8_t *to, size_t size)
{
    z_stream *inflater = &stream->inflater;
    const uint8_t *input_end =
        (const uint8_t *)stream->member.stored.data + stream->member.stored.size;
    const uint8_t *output_end = to + size;
    for (inflater->next_out = to; inflater->next_out < output_end;) {
        inflater->avail_in = (uInt)DN_MIN(input_end - inflater->next_in, INT_MAX);
        inflater->avail_out = (uInt)DN_MIN(output_end - inflater->next_out, INT_MAX);
        const int result = inflate(inflater, Z_NO_FLUSH);
        if (result == Z_MEM_ERROR)
            return DN_FAIL_MEMORY();
        if (result != Z_OK && inflater->next_out < output_end)
            return DN_FAIL(DUNNAGE_BAD_FILE, "its compressed data is damaged: %s",
                           inflater->msg ? inflater->msg : "it ends too soon");
    }
    return DUNNAGE_OK;
}

static dunnage_status read_next(dn_zip_stream *stream, uint8_t *to, size_t size)
{
    if (stream->member.deflated)
        DN_TRY(inflate_into(stream, to, size));
    else
        memcpy(to, (const uint8_t *)stream->member.stored.data + stream->position, size);
    stream->checksum = crc32_z(stream->checksum, to, size);
    stream->position += size;
    return DUNNAGE_OK;
}

static dunnage_status skip_to(dn_zip_stream *stream, uint64_t offset)
{
    uint8_t skipped[16 << 10];
    while (stream->position < offset)
        DN_TRY(read_next(stream, skipped, DN_MIN(offset - stream->position, sizeof skipped)));
    return DUNNAGE_OK;
}

dunnage_status dn_zip_stream_read(dn_zip_stream *stream, uint64_t offset, size_t size, void *to)
{
    DN_TRY(skip_to(stream, offset));
    return read_next(stream, to, size);
}

dunnage_status dn_zip_stream_verify(dn_zip_stream *stream)
{
    DN_TRY(skip_to(stream, stream->member.size));
    if (stream->checksum != stream->member.checksum)
        return DN_FAIL(DUNNAGE_BAD_FILE, "its data is damaged: the checksum is wrong");
    return DUNNAGE_OK;
}
