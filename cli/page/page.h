/* Pages that are one file and work offline. The build makes a string, cli_text_NAME, of each
 * NAME.html, .css and .js under cli/. */
#ifndef CLI_PAGE_PAGE_H
#define CLI_PAGE_PAGE_H

#include "cli.h"

/* What a page adds to the style and the script that all share. */
typedef struct cli_page {
    const char *style, *body, *script;
} cli_page;

/* The script gets `data` from readData(). Takes `data` over, and returns the exit
 * status. NULL is taken as lack of memory. */
int cli_write_page(const char *path, const cli_page *page, json_t *data);

#endif
