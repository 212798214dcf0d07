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
static char *escape(const char *json)
{
    static const char escaped[] = "\\u003c";
    size_t size = 1;
    for (const char *c = json; *c; c++)
        size += *c == '<' ? strlen(escaped) : 1;
    char *text = cli_allocate(size), *end = text;
    for (const char *c = json; *c; c++) {
        if (*c == '<')
            end = stpcpy(end, escaped);
        else
            *end++ = *c;
    }
    *end = '\0';
    return text;
}

static dn_bytes part(const char *text)
{
    return (dn_bytes){text, strlen(text)};
}

int cli_write_page(const char *path, const cli_page *page, json_t *data)
{
    char *json = json_dumps(data, JSON_COMPACT);
    json_decref(data);
    if (!json)
        return cli_fail("out of memory");
    char *escaped = escape(json);
    free(json);

    const dn_bytes parts[] = {
        part(head),
        part("<style>\n"),
        part(cli_text_page_style),
        part(page->style),
        part("</style>\n</head>\n<body>\n"),
        part(page->body),
        part("<noscript>This page is drawn with JavaScript.</noscript>\n"),
        part("<script id=\"data\" type=\"application/json\">"),
        part(escaped),
        part("</script>\n<script>\n"),
        part(cli_text_page_script),
        part("\n"),
        part(page->script),
        part("</script>\n</body>\n</html>\n"),
    };
    const dunnage_status status = dn_file_write(path, sizeof parts / sizeof *parts, parts);
    free(escaped);
    return status ? cli_fail_library() : CLI_SUCCESS;
}
