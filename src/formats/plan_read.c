#include "base/integer.h"
#include "formats/names.h"
#include "formats/plan_table.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* ---- Gaps: "4-6 9-12@0:64" ---- */

static bool take_integer(const char **at, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(*at, &end, 10);
    const bool found = end != *at && !errno;
    *at = end + strspn(end, " ");
    return found;
}

static bool take_pair(const char **at, char mark, int64_t *first, int64_t *second)
{
    return take_integer(at, first) && *(*at)++ == mark && take_integer(at, second);
}

static int compare_gaps(const void *a, const void *b)
{
    const dunnage_plan_gap *x = a, *y = b;
    return x->lower != y->lower ? (x->lower > y->lower) - (x->lower < y->lower)
                                : (x->upper > y->upper) - (x->upper < y->upper);
}

static dunnage_status read_gaps(dn_plan_source *source, const char *cell, size_t *count)
{
    for (const char *at = cell; *(at += strspn(at, " ,;'")); ++*count) {
        int64_t lower, upper, from = 0, to = 0;
        bool valid = take_pair(&at, '-', &lower, &upper) &&
                     DN_ADD_FITS(upper, (int)source->header.inclusive, &upper);
        if (valid && *at == '@') {
            at++;
            valid = take_pair(&at, ':', &from, &to) && from >= 0 && to >= 0;
        }
        if (!valid)
            return DN_FAIL(DUNNAGE_BAD_FILE, "gaps '%.60s' is not like '4-6 9-12' or '4-6@0:64'",
                           cell);
        DN_TRY(DN_ARRAY_PUSH(&source->gaps, (dunnage_plan_gap){lower, upper, from, to}));
    }
    if (*count)
        qsort(source->gaps.items + source->gaps.count - *count, *count, sizeof(dunnage_plan_gap),
              compare_gaps);
    return DUNNAGE_OK;
}

/* ---- Rows ---- */

static dunnage_status read_number(const dn_plan_header *header, dn_column column, const char *cell,
                                  int64_t *value)
{
    const char *problem = dn_csv_integer(cell, header->delimiter, value);
    const bool may_be_negative =
        column == DN_COLUMN_LOWER || column == DN_COLUMN_UPPER || column == DN_COLUMN_HINT;
    if (!problem && *value < 0 && !may_be_negative)
        problem = "is negative";
    if (!problem && column == DN_COLUMN_UPPER && !DN_ADD_FITS(*value, +header->inclusive, value))
        problem = "is too large";
    if (problem && !*cell)
        return DN_FAIL(DUNNAGE_BAD_FILE, "%s is missing", header->names[column]);
    if (problem)
        return DN_FAIL(DUNNAGE_BAD_FILE, "%s '%.60s' %s", header->names[column], cell, problem);
    return DUNNAGE_OK;
}

static dunnage_status read_buffer(dn_plan_source *source, const dn_plan_row *row,
                                  dunnage_plan_buffer *buffer)
{
    const dn_plan_header *header = &source->header;
    int64_t values[DN_COLUMN_KINDS] = {[DN_COLUMN_OFFSET] = -1, [DN_COLUMN_HINT] = -1};
    size_t at = row->start;
    for (size_t i = 0; i < header->columns.count; i++) {
        const char *cell = at < row->end ? source->cells.items + at : "";
        const dn_column column = header->columns.items[i];
        at += strlen(cell) + 1;
        if (column == DN_COLUMN_ID)
            buffer->name = cell;
        else if (column == DN_COLUMN_GAPS)
            DN_TRY(read_gaps(source, cell, &buffer->gap_count));
        else if (column && (*cell || column <= DN_COLUMN_SIZE))
            DN_TRY(read_number(header, column, cell, &values[column]));
    }
    if (at < row->end)
        return DN_FAIL(DUNNAGE_BAD_FILE,
                       "there are more cells than the header's %zu; quote a cell that holds '%c'",
                       header->columns.count, header->delimiter);

    buffer->struct_size = sizeof *buffer;
    buffer->lower = values[DN_COLUMN_LOWER];
    buffer->upper = values[DN_COLUMN_UPPER];
    buffer->size = (uint64_t)values[DN_COLUMN_SIZE];
    buffer->alignment = (uint64_t)values[DN_COLUMN_ALIGNMENT];
    buffer->pinned = values[DN_COLUMN_OFFSET] >= 0;
    buffer->hinted = !buffer->pinned && values[DN_COLUMN_HINT] >= 0;
    buffer->offset = (uint64_t)values[buffer->pinned ? DN_COLUMN_OFFSET : DN_COLUMN_HINT];
    return DUNNAGE_OK;
}

/* The planner would refuse these too, but knows no line numbers. */
static dunnage_status check_times(const dn_plan_source *source, const dunnage_plan_buffer *buffer)
{
    if (buffer->upper < buffer->lower)
        return DN_FAIL(DUNNAGE_BAD_FILE, "%s %" PRId64 " is before %s %" PRId64,
                       source->header.names[DN_COLUMN_UPPER],
                       buffer->upper - source->header.inclusive,
                       source->header.names[DN_COLUMN_LOWER], buffer->lower);
    int64_t earliest = buffer->lower;
    for (size_t i = source->gaps.count - buffer->gap_count; i < source->gaps.count; i++) {
        const dunnage_plan_gap *gap = &source->gaps.items[i];
        if (gap->lower < earliest || gap->upper < gap->lower || gap->upper > buffer->upper)
            return DN_FAIL(DUNNAGE_BAD_FILE,
                           "the gap from %" PRId64 " leaves the lifetime or overlaps another",
                           gap->lower);
        earliest = gap->upper;
    }
    return DUNNAGE_OK;
}

/* A spreadsheet's row of sums reads as a buffer, but for its name. */
static dunnage_status check_for_sums(const dn_plan_table *table)
{
    const dunnage_plan_buffer *last = table->buffers + table->count - 1;
    uint64_t sum = 0;
    for (const dunnage_plan_buffer *buffer = table->buffers; buffer < last; buffer++)
        sum += buffer->size;
    if (sum == last->size && last->name &&
        (strcasestr(last->name, "total") || strcasecmp(last->name, "sum") == 0))
        return DN_FAIL(DUNNAGE_BAD_FILE,
                       "line %zu: '%.60s' looks like a row of sums; remove it, or rename it",
                       dn_plan_table_line(table, table->count - 1), last->name);
    return DUNNAGE_OK;
}

static dunnage_status fail_repeated_id(const dn_plan_table *table, size_t index)
{
    const char *id = table->buffers[index].name;
    size_t first = 0;
    while (!table->buffers[first].name || strcmp(table->buffers[first].name, id) != 0)
        first++;
    return DN_FAIL(DUNNAGE_BAD_FILE,
                   "line %zu: the id '%.60s' repeats line %zu; rename a second buffer, or give one "
                   "that pauses a single row with gaps",
                   dn_plan_table_line(table, index), id, dn_plan_table_line(table, first));
}

/* Two rows of one id may mean one buffer, which must keep its offset, or two. */
static dunnage_status check_ids(const dn_plan_table *table)
{
    dn_names ids = {0};
    dunnage_status status = DUNNAGE_OK;
    for (size_t i = 0; !status && i < table->count; i++) {
        const char *id = table->buffers[i].name;
        if (!id || !*id)
            continue;
        const size_t known = ids.texts.count;
        uint32_t number;
        status = dn_names_add(&ids, (dn_bytes){id, strlen(id)}, &number);
        if (!status && number < known)
            status = fail_repeated_id(table, i);
    }
    dn_names_free(&ids);
    return status;
}

static dunnage_status read_buffers(dn_plan_table *table)
{
    dn_plan_source *source = table->source;
    table->count = source->rows.count;
    table->buffers = calloc(table->count + 1, sizeof *table->buffers);
    if (!table->buffers)
        return DN_FAIL_MEMORY();
    for (size_t i = 0; i < table->count; i++) {
        dunnage_status status = read_buffer(source, &source->rows.items[i], &table->buffers[i]);
        if (!status)
            status = check_times(source, &table->buffers[i]);
        if (status) {
            dn_message_prefix("line %zu", source->rows.items[i].line);
            return status;
        }
    }
    for (size_t i = 0, gap = 0; i < table->count; gap += table->buffers[i++].gap_count)
        table->buffers[i].gaps = table->buffers[i].gap_count ? source->gaps.items + gap : NULL;
    DN_TRY(check_ids(table));
    return table->count > 2 ? check_for_sums(table) : DUNNAGE_OK;
}

/* A name may start with '#' too, but then numbers follow it. */
static bool is_comment(const dn_csv_reader *reader)
{
    if (*reader->next != '#')
        return false;
    for (const char *at = reader->next; *at && *at != '\n'; at++) {
        if (*at == reader->delimiter && strspn(at + 1 + strspn(at + 1, " \"-"), "0123456789"))
            return false;
    }
    return true;
}

static bool repeats_header(const dn_plan_source *source, const dn_plan_row *row)
{
    const dn_csv_text *titles = &source->header.titles;
    return row->end - row->start == titles->count &&
           memcmp(source->cells.items + row->start, titles->items, titles->count) == 0;
}

static dunnage_status read_rows(dn_plan_source *source, const char *text)
{
    dn_csv_reader reader = {.next = text, .line = 1};
    DN_TRY(dn_plan_header_find(&reader, &source->header));
    while (*reader.next) {
        if (is_comment(&reader))
            reader.next += strcspn(reader.next, "\n");
        dn_plan_row row = {.line = reader.line, .start = source->cells.count};
        size_t count;
        DN_TRY(dn_csv_read_row(&reader, &source->cells, &count));
        row.end = source->cells.count;
        if (count && !repeats_header(source, &row))
            DN_TRY(DN_ARRAY_PUSH(&source->rows, row));
    }
    return DUNNAGE_OK;
}

static dunnage_status check_kind(dn_bytes file)
{
    if (dn_file_identify(file) == DN_FILE_ZIP)
        return DN_FAIL(DUNNAGE_BAD_FILE, "the file is a zip archive, such as an .npz, not text; a "
                                         "spreadsheet must be saved as CSV");
    return dn_file_check_kind(file, 0, "a table of buffers");
}

dunnage_status dn_plan_table_parse(const void *data, size_t size, dn_plan_table *table)
{
    *table = (dn_plan_table){.source = calloc(1, sizeof *table->source)};
    if (!table->source)
        return DN_FAIL_MEMORY();

    dn_csv_text text = {0};
    dunnage_status status = size ? check_kind((dn_bytes){data, size}) : DUNNAGE_OK;
    if (!status)
        status = dn_csv_decode(data, size, &text);
    if (!status)
        status = read_rows(table->source, text.items);
    free(text.items);
    if (!status)
        status = read_buffers(table);
    if (status)
        dn_plan_table_free(table);
    return status;
}

size_t dn_plan_table_line(const dn_plan_table *table, size_t index)
{
    return table->source->rows.items[index].line;
}

void dn_plan_table_free(dn_plan_table *table)
{
    if (table->source) {
        dn_plan_header_free(&table->source->header);
        free(table->source->cells.items);
        free(table->source->rows.items);
        free(table->source->gaps.items);
    }
    free(table->source);
    free(table->buffers);
    *table = (dn_plan_table){0};
}
