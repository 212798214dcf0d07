#include "run.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* A blank line keeps its place, unless only blanks follow. */
static int split_lines(const char *line, json_t *labels)
{
    const char *last = line + strlen(line);
    while (last > line && isspace((unsigned char)last[-1]))
        last--;
    for (const char *end; line < last; line = end + (*end == '\n')) {
        end = line + strcspn(line, "\n");
        size_t length = (size_t)(end - line);
        while (length && isblank((unsigned char)line[length - 1]))
            length--;
        if (json_array_append_new(labels, cli_json_text(line, length)))
            return cli_fail("out of memory");
    }
    return CLI_SUCCESS;
}

int run_read_labels(const char *path, json_t **labels)
{
    dn_file file;
    if (dn_file_open(path, &file))
        return cli_fail_library();
    const dn_bytes content = {file.data, file.size};
    char *text = NULL;
    *labels = json_array();
    const int status = dn_file_check_kind(content, 0, "text with a label on each line") ||
                               dn_text_decode(content, &text)
                           ? cli_fail("%s: %s", path, dunnage_error_message())
                           : split_lines(text, *labels);
    free(text);
    dn_file_close(&file);
    return status;
}
