#include "formats/plan_table.h"

#include <stdlib.h>
#include <string.h>

/* Numbers are spelled plainly, whatever the input did, so that any tool reads them. */
static dunnage_status write_cell(dn_csv_text *file, const dn_plan_header *header, dn_column column,
                                 const char *cell)
{
    const bool is_text = !column || column == DN_COLUMN_ID || column == DN_COLUMN_GAPS;
    int64_t value;
    if (is_text || dn_csv_integer(cell, header->delimiter, &value))
        return dn_csv_write_text(file, cell);
    return dn_csv_write_integer(file, value);
}

static dunnage_status write_source(dn_csv_text *file, const dn_plan_source *source,
                                   const uint64_t *offsets)
{
    const dn_plan_header *header = &source->header;
    const bool has_offsets = header->names[DN_COLUMN_OFFSET];
    const char *title = header->titles.items;
    for (size_t i = 0; i < header->columns.count; i++, title += strlen(title) + 1) {
        const dn_column column = header->columns.items[i];
        DN_TRY(dn_csv_write_text(file, column ? header->names[column] : title));
    }
    if (!has_offsets)
        DN_TRY(dn_csv_write_text(file, "offset"));
    dn_csv_end_row(file);

    for (size_t r = 0; r < source->rows.count; r++) {
        const dn_plan_row *row = &source->rows.items[r];
        for (size_t i = 0, at = row->start; i < header->columns.count + !has_offsets; i++) {
            const char *cell = at < row->end ? source->cells.items + at : "";
            at += strlen(cell) + 1;
            if (i == header->columns.count || header->columns.items[i] == DN_COLUMN_OFFSET)
                DN_TRY(dn_csv_write_integer(file, (int64_t)offsets[r]));
            else
                DN_TRY(write_cell(file, header, header->columns.items[i], cell));
        }
        dn_csv_end_row(file);
    }
    return DUNNAGE_OK;
}

static dunnage_status write_buffers(dn_csv_text *file, const dn_plan_table *table,
                                    const uint64_t *offsets)
{
    static const char *const titles[] = {"id", "lower", "upper", "size", "offset"};
    for (size_t i = 0; i < DN_COUNT_OF(titles); i++)
        DN_TRY(dn_csv_write_text(file, titles[i]));
    dn_csv_end_row(file);

    for (size_t i = 0; i < table->count; i++) {
        const dunnage_plan_buffer *buffer = &table->buffers[i];
        DN_TRY(dn_csv_write_text(file, buffer->name));
        DN_TRY(dn_csv_write_integer(file, buffer->lower));
        DN_TRY(dn_csv_write_integer(file, buffer->upper));
        DN_TRY(dn_csv_write_integer(file, (int64_t)buffer->size));
        DN_TRY(dn_csv_write_integer(file, (int64_t)offsets[i]));
        dn_csv_end_row(file);
    }
    return DUNNAGE_OK;
}

dunnage_status dn_plan_table_write(const dn_plan_table *table, const uint64_t *offsets,
                                   const char *path)
{
    dn_csv_text file = {0};
    dunnage_status status = table->source ? write_source(&file, table->source, offsets)
                                          : write_buffers(&file, table, offsets);
    if (!status)
        status = dn_file_write(path, 1, &(dn_bytes){file.items, file.count});
    free(file.items);
    return status;
}
