#include "page/page.h"

#include <stdlib.h>
#include <string.h>

extern const char cli_text_page_style[], cli_text_page_script[];

/* The policy keeps a page off the network, whatever a name holds. */
static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta name=\"color-scheme\" content=\"light dark\">\n<title>Dunnage</title>\n";

/* JSON has '<' only within strings. With none left, a name cannot end the element that holds it. */
static int write_escaped(const char *json, size_t size, void *file)
{
    for (size_t i = 0; i < size; i++) {
        if (json[i] == '<')
            fputs("\\u003c", file);
        else
            fputc(json[i], file);
    }
    return 0;
}

static bool write_parts(FILE *file, const cli_page *page, const json_t *data)
{
    fprintf(file, "%s<style>\n%s%s</style>\n</head>\n<body>\n%s", head, cli_text_page_style,
            page->style, page->body);
    fputs("<noscript>This page is drawn with JavaScript.</noscript>\n"
          "<script id=\"data\" type=\"application/json\">",
          file);
    if (json_dump_callback(data, write_escaped, file, JSON_COMPACT))
        return false;
    fprintf(file, "</script>\n<script>\n%s\n%s</script>\n</body>\n</html>\n", cli_text_page_script,
            page->script);
    return !ferror(file);
}

int cli_write_page(const char *path, const cli_page *page, json_t *data)
{
    char *text = NULL;
    size_t size = 0;
    FILE *file = data ? open_memstream(&text, &size) : NULL;
    const bool written = file && write_parts(file, page, data);
    json_decref(data);

    int exit_status = CLI_SUCCESS;
    if ((file && fclose(file)) || !written)
        exit_status = cli_fail("out of memory");
    else if (dn_file_write(path, 1, &(dn_bytes){text, size}))
        exit_status = cli_fail_library();
    free(text);
    return exit_status;
}
