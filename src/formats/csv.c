#include "formats/csv.h"

#include <dunnage/tools.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Decoding ---- */

static void put_utf8(dn_csv_text *text, uint32_t code)
{
    const int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    text->items[text->count++] = (char)(leads[trailing] | code >> 6 * trailing);
    for (int i = trailing; i-- > 0;)
        text->items[text->count++] = (char)(0x80 | (code >> 6 * i & 0x3f));
}

static void put_utf16(dn_csv_text *text, const uint8_t *bytes, size_t size, bool big_endian)
{
    uint32_t high = 0;
    for (size_t i = 0; i + 1 < size; i += 2) {
        const uint32_t unit = bytes[i + big_endian] | (uint32_t)bytes[i + !big_endian] << 8;
        if ((unit & 0xfc00) == 0xdc00)
            put_utf8(text, high ? 0x10000 + ((high & 0x3ff) << 10 | (unit & 0x3ff)) : 0xfffd);
        else if ((unit & 0xfc00) != 0xd800)
            put_utf8(text, unit);
        high = (unit & 0xfc00) == 0xd800 ? unit : 0;
    }
}

static void tidy_line_ends(dn_csv_text *text)
{
    const char *from = text->items;
    while (strncmp(from, "\xef\xbb\xbf", 3) == 0)
        from += 3;
    size_t count = 0;
    for (; *from; from++) {
        if (*from != '\r')
            text->items[count++] = *from;
        else if (from[1] != '\n')
            text->items[count++] = '\n';
    }
    text->count = count - (count && text->items[count - 1] == '\x1a'); /* DOS's end of file. */
    text->items[text->count] = '\0';
}

dunnage_status dn_csv_decode(const void *data, size_t size, dn_csv_text *text)
{
    const uint8_t *bytes = data;
    const bool marked = size >= 2 && bytes[0] + bytes[1] == 0xfe + 0xff;
    const bool utf16 = marked || (size >= 4 && !bytes[0] != !bytes[1] && !bytes[2] != !bytes[3]);
    const size_t room = size + (utf16 ? size / 2 : 0) + 1;
    *text = (dn_csv_text){.items = calloc(room, 1), .capacity = room};
    if (!text->items)
        return DN_FAIL_MEMORY();
    if (utf16)
        put_utf16(text, bytes, size, marked ? bytes[0] == 0xfe : !bytes[0]);
    else if (size)
        memcpy(text->items, data, text->count = size);
    text->items[text->count] = '\0';

    if (strlen(text->items) < text->count)
        return DN_FAIL(DUNNAGE_BAD_FILE, "it is not text; a spreadsheet must be saved as CSV");
    tidy_line_ends(text);
    return DUNNAGE_OK;
}

dunnage_status dn_text_decode(dn_bytes file, char **text)
{
    dn_csv_text decoded = {0};
    const dunnage_status status = dn_csv_decode(file.data, file.size, &decoded);
    if (status)
        free(decoded.items);
    else
        *text = decoded.items;
    return status;
}

/* ---- Reading ---- */

static dunnage_status append(dn_csv_text *text, const char *bytes, size_t count)
{
    DN_TRY(DN_ARRAY_RESERVE(text, text->count + count + 1));
    memcpy(text->items + text->count, bytes, count);
    text->count += count;
    return DUNNAGE_OK;
}

/* The length of the blank at `at`, or 0. A no-break space is one. */
static size_t blank_at(const char *at, char delimiter)
{
    if (*at == ' ' || (*at == '\t' && delimiter != '\t'))
        return 1;
    return at[0] == '\xc2' && at[1] == '\xa0' ? 2 : 0;
}

static const char *skip_blanks(const char *at, char delimiter)
{
    while (blank_at(at, delimiter))
        at += blank_at(at, delimiter);
    return at;
}

static bool ends_cell(const char *at, char delimiter)
{
    return !*at || *at == '\n' || *at == delimiter || (delimiter == ' ' && *at == '\t');
}

static dunnage_status read_quoted(dn_csv_reader *reader, dn_csv_text *cells)
{
    const size_t opened = reader->line;
    const char *at = reader->next + 1;
    for (; at[0] != '"' || at[1] == '"'; at += 1 + (*at == '"')) {
        if (!*at)
            return DN_FAIL(DUNNAGE_BAD_FILE, "line %zu: a quote is never closed", opened);
        reader->line += *at == '\n';
        DN_TRY(DN_ARRAY_PUSH(cells, *at));
    }
    reader->next = reader->delimiter == ' ' ? at + 1 : skip_blanks(at + 1, reader->delimiter);
    if (!ends_cell(reader->next, reader->delimiter))
        return DN_FAIL(DUNNAGE_BAD_FILE,
                       "line %zu: text follows a closing quote; write a quote within a cell twice",
                       opened);
    return DUNNAGE_OK;
}

static dunnage_status read_bare(dn_csv_reader *reader, dn_csv_text *cells)
{
    const char *start = reader->next, *end = start;
    while (!ends_cell(reader->next, reader->delimiter)) {
        const size_t blank = blank_at(reader->next, reader->delimiter);
        reader->next += blank ? blank : 1;
        end = blank ? end : reader->next;
    }
    return append(cells, start, (size_t)(end - start));
}

dunnage_status dn_csv_read_row(dn_csv_reader *reader, dn_csv_text *cells, size_t *count)
{
    size_t filled = cells->count;
    *count = 0;
    for (size_t index = 0;; index++) {
        const size_t start = cells->count;
        reader->next = skip_blanks(reader->next, reader->delimiter);
        DN_TRY(*reader->next == '"' ? read_quoted(reader, cells) : read_bare(reader, cells));
        DN_TRY(DN_ARRAY_PUSH(cells, '\0'));
        if (cells->items[start]) {
            filled = cells->count;
            *count = index + 1;
        }
        if (!*reader->next || *reader->next++ == '\n')
            break;
    }
    cells->count = filled;
    reader->line++;
    return DUNNAGE_OK;
}

/* ---- Writing ---- */

static bool is_formula(const char *text)
{
    const bool negative_number = *text == '-' && !text[1 + strspn(text + 1, "0123456789")];
    return *text && strchr("=+-@\t\r", *text) && !negative_number;
}

dunnage_status dn_csv_write_text(dn_csv_text *file, const char *text)
{
    const bool quoted = strpbrk(text, ",;\t\"\r\n") || *text == '#' || *text == ' ' ||
                        (*text && text[strlen(text) - 1] == ' ');
    DN_TRY(append(file, "\"", quoted));
    DN_TRY(append(file, "'", is_formula(text)));
    for (; *text; text++)
        DN_TRY(*text == '"' ? append(file, "\"\"", 2) : DN_ARRAY_PUSH(file, *text));
    DN_TRY(append(file, "\"", quoted));
    return append(file, ",", 1);
}

dunnage_status dn_csv_write_integer(dn_csv_text *file, int64_t value)
{
    char cell[24];
    return append(file, cell, (size_t)snprintf(cell, sizeof cell, "%" PRId64 ",", value));
}

void dn_csv_end_row(dn_csv_text *file)
{
    file->items[file->count - 1] = '\n';
}
