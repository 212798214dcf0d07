/* Delimited text as spreadsheets save it and people type it. */
#ifndef DN_FORMATS_CSV_H
#define DN_FORMATS_CSV_H

#include "base/array.h"

typedef DN_ARRAY(char) dn_csv_text;

/* Copies a file's content as a string with no byte-order mark and "\n" for each line's end. UTF-16
 * becomes UTF-8; other bytes stay as they are. */
dunnage_status dn_csv_decode(const void *data, size_t size, dn_csv_text *text);

typedef struct dn_csv_reader {
    const char *next;
    size_t line;    /* Of `next`, from 1. */
    char delimiter; /* A space stands for any run of blanks. */
} dn_csv_reader;

/* Appends the next row's cells to `cells`, each unquoted, trimmed and terminated. Counts them up to
 * the last one that is not empty, and appends no more than that. */
dunnage_status dn_csv_read_row(dn_csv_reader *reader, dn_csv_text *cells, size_t *count);

/* Reads a whole number. Returns NULL, or what is wrong with it, in words that follow the value. */
const char *dn_csv_integer(const char *cell, char delimiter, int64_t *value);

/* Each appends a cell and a comma. Text is written so that no spreadsheet takes it for a formula.
 */
dunnage_status dn_csv_write_text(dn_csv_text *file, const char *text);
dunnage_status dn_csv_write_integer(dn_csv_text *file, int64_t value);

/* After at least one cell. */
void dn_csv_end_row(dn_csv_text *file);

#endif
