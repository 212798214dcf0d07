/* The page is its fixed markup, the plan as JSON, and the script that draws it. */
#include "plan.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The build makes a string of each .html and .js file. */
extern const char cli_text_plan_page[], cli_text_plan_script[];

/* With no '<' left in it, a name cannot end the element that holds the JSON. */
static void write_string(FILE *page, const char *text)
{
    fputc('"', page);
    for (const unsigned char *c = (const unsigned char *)text; c && *c; c++) {
        if (*c < ' ' || strchr("\"\\<>&", *c))
            fprintf(page, "\\u%04x", *c);
        else
            fputc(*c, page);
    }
    fputc('"', page);
}

static void write_buffer(FILE *page, const dunnage_plan_buffer *buffer, uint64_t offset)
{
    fputc('[', page);
    write_string(page, buffer->name);
    fprintf(page, ",%" PRId64 ",%" PRId64 ",%" PRIu64 ",%" PRIu64, buffer->lower, buffer->upper,
            buffer->size, offset);
    for (size_t i = 0; i < buffer->gap_count; i++) {
        const dunnage_plan_gap *gap = &buffer->gaps[i];
        fprintf(page, ",[%" PRId64 ",%" PRId64 ",%" PRIu64 ",%" PRIu64 "]", gap->lower, gap->upper,
                gap->kept_from, gap->kept_to);
    }
    fputc(']', page);
}

static void write_page(FILE *page, const plan_request *request, const plan_result *result)
{
    const dunnage_plan_report *report = &result->report;
    const char *slash = strrchr(request->path, '/');
    fprintf(page,
            "%s<script id=\"plan\" type=\"application/json\">\n{\"title\":", cli_text_plan_page);
    write_string(page, slash ? slash + 1 : request->path);
    fprintf(page,
            ",\"arena\":%" PRIu64 ",\"bound\":%" PRIu64 ",\"noReuse\":%" PRIu64
            ",\"capacity\":%" PRIu64 ",\"block\":%" PRIu64
            ",\"optimal\":%s,\"verdict\":\"%s\",\"buffers\":[",
            report->arena_bytes, report->lower_bound_bytes, report->no_reuse_bytes,
            request->graph.capacity, request->graph.largest_block,
            report->optimal ? "true" : "false", plan_verdict_words(report->verdict));
    for (size_t i = 0; i < result->table.count; i++) {
        fputs(i ? ",\n" : "\n", page);
        write_buffer(page, &result->table.buffers[i], result->offsets[i]);
    }
    fprintf(page, "]}\n</script>\n<script>\n%s</script>\n</body>\n</html>\n", cli_text_plan_script);
}

int plan_write_html(const plan_request *request, const plan_result *result)
{
    char *text = NULL;
    size_t size = 0;
    FILE *page = open_memstream(&text, &size);
    if (!page)
        return cli_fail("out of memory");
    write_page(page, request, result);
    const bool failed = ferror(page);

    int exit_status = CLI_SUCCESS;
    if (fclose(page) || failed)
        exit_status = cli_fail("out of memory");
    else if (dn_file_write(request->html, 1, &(dn_bytes){text, size}))
        exit_status = cli_fail_library();
    free(text);
    return exit_status;
}
