#include "commands.h"
#include "device.h"
#include "explain.h"
#include "page/page.h"

#include <stdlib.h>

enum { USUAL_LIMIT = 256, LARGEST_LIMIT = 65536 };

extern const char cli_text_explain_style[], cli_text_explain_page[], cli_text_explain_script[];

typedef struct request {
    const char *dtype, *html;
    uint64_t limit;
    bool json;
    cli_device_choice device;
} request;

static int read_chain(const request *asked, cli_list words, explain_chain *chain)
{
    if (words.count == 0)
        return cli_fail_usage(&cli_explain, "expected a shape such as 2x3x4");
    if (asked->limit > LARGEST_LIMIT)
        return cli_fail_usage(&cli_explain, "--limit takes at most %d", LARGEST_LIMIT);
    chain->dtype = explain_find_dtype(asked->dtype);
    if (!chain->dtype)
        return cli_fail_usage(&cli_explain, "--dtype takes a type such as float16, not '%s'",
                              asked->dtype);
    int exit_status = explain_parse_shape(words.items[0], chain);
    for (size_t i = 1; !exit_status && i < words.count; i++)
        exit_status = explain_parse_steps(words.items[i], chain);
    return exit_status;
}

static int deliver(const request *asked, json_t *report)
{
    const cli_page page = {cli_text_explain_style, cli_text_explain_page, cli_text_explain_script};
    if (asked->html && cli_write_page(asked->html, &page, json_incref(report)))
        return CLI_FAILURE;
    if (asked->json)
        return cli_print_json(json_incref(report));
    explain_print(report);
    return CLI_SUCCESS;
}

static int explain(const request *asked, cli_list words)
{
    explain_chain *chain = calloc(1, sizeof *chain);
    dunnage_device *device = NULL;
    json_t *report = NULL;
    int exit_status = chain ? read_chain(asked, words, chain) : cli_fail("out of memory");
    if (!exit_status)
        exit_status = cli_open_device(&cli_explain, &asked->device, &device);
    if (!exit_status)
        exit_status = explain_report(chain, device, (int64_t)asked->limit, &report);
    if (!exit_status)
        exit_status = deliver(asked, report);
    json_decref(report);
    dunnage_device_release(device);
    free(chain);
    return exit_status;
}

static int run(int argc, char **argv)
{
    request asked = {.dtype = "float32", .limit = USUAL_LIMIT, .device.id = "cpu"};
    const cli_option options[] = {
        {"dtype", "TYPE", "Of the first tensor (default: float32)", .text = &asked.dtype},
        {"limit", "N", "The most elements to list of a step (default: 256)", .number = &asked.limit,
         .positive = true},
        {"html", "FILE", "Draw the grids and the memory as one self-contained page",
         .text = &asked.html},
        {"json", NULL, "Print the report as JSON", .flag = &asked.json},
        {"device", "ID", "Choose Vulkan's kernels for this device (default: a typical GPU)",
         .text = &asked.device.id},
        {0},
    };
    cli_list words;
    int exit_status;
    return cli_parse(&cli_explain, options, argc, argv, &words, &exit_status)
               ? explain(&asked, words)
               : exit_status;
}

static void print_op(const explain_op *op)
{
    char form[64];
    snprintf(form, sizeof form, "%s%s", op->name, op->arguments);
    printf("  %-33s %s\n", form, op->help);
}

static void print_steps_and_types(void)
{
    puts("\nSteps that give a view, or may:");
    print_op(&explain_indexing);
    for (const explain_op *op = explain_views; op->name; op++)
        print_op(op);
    puts("\nSteps that copy:");
    for (const explain_op *op = explain_moves; op->name; op++)
        print_op(op);
    fputs("\nTypes:", stdout);
    for (dunnage_dtype dtype = DUNNAGE_BOOL; dunnage_dtype_bits(dtype); dtype++)
        printf("%s%s", dtype == DUNNAGE_BOOL || dtype == DUNNAGE_FLOAT8_E4M3FN ? "\n  " : " ",
               dunnage_dtype_name(dtype));
    putchar('\n');
}

const cli_command cli_explain = {
    .name = "explain",
    .arguments = "SHAPE [STEP ...]",
    .summary = "Show what views and copies do to a tensor's strides and memory\n\n"
               "A shape is written 2x3x4, and may be of any size. A step's arguments go in "
               "brackets,\nwhich a shell needs quoted, or after a sign: 'reshape(2,-1)' or "
               "reshape=2x-1.",
    .example = "dunnage explain 5x5 '[:,0]' contiguous",
    .print_more_help = print_steps_and_types,
    .run = run,
};
