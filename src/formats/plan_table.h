/* What a plan table keeps beyond its buffers, in order to write the same columns again. */
#ifndef DN_FORMATS_PLAN_TABLE_H
#define DN_FORMATS_PLAN_TABLE_H

#include "formats/csv.h"

#include <dunnage/tools.h>

typedef enum dn_column {
    DN_COLUMN_OTHER,
    DN_COLUMN_ID,
    DN_COLUMN_LOWER,
    DN_COLUMN_UPPER,
    DN_COLUMN_SIZE,
    DN_COLUMN_ALIGNMENT,
    DN_COLUMN_GAPS,
    DN_COLUMN_OFFSET,
    DN_COLUMN_HINT,
    DN_COLUMN_KINDS,
} dn_column;

typedef struct dn_plan_header {
    DN_ARRAY(dn_column) columns;
    dn_csv_text titles;                 /* One string for each column. */
    const char *names[DN_COLUMN_KINDS]; /* The plain spelling of those that are present. */
    bool inclusive;                     /* `upper` is called `end`, and is the last live time. */
    char delimiter;
} dn_plan_header;

/* Finds the header, and leaves the reader after it, with its delimiter. */
dunnage_status dn_plan_header_find(dn_csv_reader *reader, dn_plan_header *header);
void dn_plan_header_free(dn_plan_header *header);

typedef struct dn_plan_row {
    size_t line;
    size_t start, end; /* Of its cells. */
} dn_plan_row;

struct dn_plan_source {
    dn_plan_header header;
    dn_csv_text cells;
    DN_ARRAY(dn_plan_row) rows;
    DN_ARRAY(dunnage_plan_gap) gaps;
};

#endif
