/* Finds a plan table's header, under any title lines, by trying each delimiter on each line. */
#include "formats/plan_table.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TITLE_LINES = 200, LONGEST_NAME = 32 };

/* The usual name of each comes first. */
static const struct {
    const char *name;
    dn_column column;
} names[] = {
    {"id", DN_COLUMN_ID},           {"buffer", DN_COLUMN_ID},
    {"buffer_id", DN_COLUMN_ID},    {"lower", DN_COLUMN_LOWER},
    {"start", DN_COLUMN_LOWER},     {"begin", DN_COLUMN_LOWER},
    {"upper", DN_COLUMN_UPPER},     {"end", DN_COLUMN_UPPER},
    {"size", DN_COLUMN_SIZE},       {"gaps", DN_COLUMN_GAPS},
    {"hint", DN_COLUMN_HINT},       {"alignment", DN_COLUMN_ALIGNMENT},
    {"align", DN_COLUMN_ALIGNMENT}, {"offset", DN_COLUMN_OFFSET},
};

/* "# Buffer ID" is buffer_id, and "Size (bytes)" is size. */
static void simplify(const char *title, char name[LONGEST_NAME])
{
    size_t length = 0;
    for (bool parted = false; *title && length + 2 < LONGEST_NAME; title++) {
        const bool is_mark = strchr(" \t\n_-#*:()[]'", *title);
        if (!is_mark && parted && length)
            name[length++] = '_';
        if (!is_mark)
            name[length++] = (char)tolower((unsigned char)*title);
        parted = is_mark;
    }
    name[length] = '\0';

    static const char *const units[] = {"_in_bytes", "_bytes", "_b"};
    for (size_t i = 0; i < DN_COUNT_OF(units); i++) {
        const size_t unit = strlen(units[i]);
        if (length > unit && strcmp(name + length - unit, units[i]) == 0)
            name[length -= unit] = '\0';
    }
}

/* An index into `names`, or their number. */
static size_t look_up(const char *title)
{
    char name[LONGEST_NAME];
    simplify(title, name);
    size_t index = 0;
    while (index < DN_COUNT_OF(names) && strcmp(name, names[index].name) != 0)
        index++;
    return index;
}

/* Sets `*repeated` to a name whose meaning another column has too. */
static dunnage_status read_titles(dn_csv_reader *reader, dn_plan_header *header,
                                  const char **repeated)
{
    size_t count;
    header->columns.count = header->titles.count = 0;
    memset(header->names, 0, sizeof header->names);
    *repeated = NULL;
    const dunnage_status status = dn_csv_read_row(reader, &header->titles, &count);
    if (status)
        return status == DUNNAGE_BAD_FILE ? DUNNAGE_OK : status; /* A title may hold anything. */

    const char *title = header->titles.items;
    for (size_t i = 0; i < count; i++, title += strlen(title) + 1) {
        const size_t index = look_up(title);
        dn_column column = index < DN_COUNT_OF(names) ? names[index].column : DN_COLUMN_OTHER;
        if (column == DN_COLUMN_ID && header->names[column])
            column = DN_COLUMN_OTHER;
        if (column && header->names[column])
            *repeated = names[index].name;
        else if (column)
            header->names[column] = names[index].name;
        DN_TRY(DN_ARRAY_PUSH(&header->columns, column));
    }
    return DUNNAGE_OK;
}

/* Counts the columns that no table can do without, and names one that is missing. */
static int count_missing(const dn_plan_header *header, const char **name)
{
    const bool lower = header->names[DN_COLUMN_LOWER], upper = header->names[DN_COLUMN_UPPER];
    *name = !lower ? "lower" : !upper ? "upper" : "size";
    return !lower + !upper + !header->names[DN_COLUMN_SIZE];
}

static dunnage_status accept(dn_plan_header *header, size_t line, const char *repeated)
{
    header->inclusive = strcmp(header->names[DN_COLUMN_UPPER], "end") == 0;
    if (repeated)
        return DN_FAIL(DUNNAGE_BAD_FILE,
                       "line %zu: the column '%s' means the same as one before it; remove one",
                       line, repeated);
    return DUNNAGE_OK;
}

dunnage_status dn_plan_header_find(dn_csv_reader *reader, dn_plan_header *header)
{
    size_t nearest_line = 0;
    const char *nearest_lacks = NULL;
    for (int tried = 0; *reader->next && tried < MOST_TITLE_LINES; reader->line++) {
        const size_t length = strcspn(reader->next, "\n");
        for (const char *delimiter = ",;\t| "; length && *delimiter; delimiter++) {
            dn_csv_reader after = {reader->next, reader->line, header->delimiter = *delimiter};
            const char *repeated, *lacks;
            DN_TRY(read_titles(&after, header, &repeated));
            const int missing = count_missing(header, &lacks);
            /* A sentence about the columns can hold all of their names, among other words. */
            const bool is_sentence = *delimiter == ' ' && header->columns.count >= DN_COLUMN_KINDS;
            if (missing == 0 && !is_sentence) {
                const size_t line = reader->line;
                *reader = after;
                return accept(header, line, repeated);
            }
            if (missing == 1 && !nearest_lacks) {
                nearest_line = reader->line;
                nearest_lacks = lacks;
            }
        }
        tried += length > 0;
        reader->next += length + (reader->next[length] == '\n');
    }
    if (nearest_lacks)
        return DN_FAIL(DUNNAGE_BAD_FILE, "line %zu: the header has no column '%s'", nearest_line,
                       nearest_lacks);
    return DN_FAIL(DUNNAGE_BAD_FILE, "it has no header line such as 'id,lower,upper,size'");
}

void dn_plan_header_free(dn_plan_header *header)
{
    free(header->columns.items);
    free(header->titles.items);
}
