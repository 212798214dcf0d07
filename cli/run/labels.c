#include "run.h"

#include <string.h>

static int split_lines(const char *next, const char *end, json_t *labels)
{
    while (end > next && memchr(" \t\r\n", end[-1], 4))
        end--;
    while (next < end) {
        const char *stop = next;
        while (stop < end && *stop != '\n' && *stop != '\r')
            stop++;
        if (json_array_append_new(labels, cli_json_text(next, (size_t)(stop - next))))
            return cli_fail("out of memory");
        next = stop + (stop < end);
        next += next < end && *stop == '\r' && *next == '\n';
    }
    return CLI_SUCCESS;
}

int run_read_labels(const char *path, json_t **labels)
{
    static const char byte_order_mark[3] = "\xef\xbb\xbf";

    dn_file file;
    if (dn_file_open(path, &file))
        return cli_fail_library();
    const char *text = (const char *)file.data;
    int status;
    if (dn_file_check_mistakes((dn_bytes){text, file.size})) {
        status = cli_fail("%s: %s", path, dunnage_error_message());
    } else if (memchr(text, '\0', file.size)) {
        status = cli_fail("%s: the file is UTF-16 or binary; save the labels as UTF-8 text", path);
    } else {
        const bool marked = file.size >= sizeof byte_order_mark &&
                            memcmp(text, byte_order_mark, sizeof byte_order_mark) == 0;
        *labels = json_array();
        status =
            split_lines(text + (marked ? sizeof byte_order_mark : 0), text + file.size, *labels);
    }
    dn_file_close(&file);
    return status;
}
