#include "commands.h"
#include "files.h"
#include "plan.h"

#include <stdlib.h>
#include <string.h>

/* Where the name does not say: a model starts with the tag of its IR version, which no text does.
 */
static bool is_model(const char *path, const dn_file *file)
{
    if (cli_has_extension(path, ".onnx") || cli_has_extension(path, ".csv"))
        return cli_has_extension(path, ".onnx");
    return file->size && file->data[0] == 0x08;
}

static int refuse_unused_options(const plan_request *request, bool for_model)
{
    const struct {
        const char *name;
        bool given, for_model;
    } options[] = {
        {"dim", request->dimensions.count > 0, true},
        {"device", request->device.id != NULL, true},
        {"profile", request->device.profile != NULL, true},
        {"layout", request->graph.layout != NULL, true},
        {"precision", request->graph.precision != NULL, true},
        {"no-pass", request->graph.disabled_passes.count > 0, true},
        {"memory-budget", request->memory_budget > 0, true},
        {"arena-budget", request->graph.arena_budget > 0, true},
        {"pinned-limit", request->graph.pinned_limit > 0, true},
        {"speeds", request->graph.speeds != NULL, true},
        {"no-rewrite", request->graph.disabled_rewrites.count > 0, true},
        {"check", request->check, false},
        {"time-limit", request->time_limit != NULL, false},
    };
    for (size_t i = 0; i < sizeof options / sizeof *options; i++) {
        if (options[i].given && options[i].for_model != for_model)
            return cli_fail_usage(&cli_plan, "--%s is only for %s", options[i].name,
                                  for_model ? "a CSV file" : "a model");
    }
    return CLI_SUCCESS;
}

int plan_claim_outputs(const plan_request *request)
{
    return cli_claim_output("--output", request->output) ||
           cli_claim_output("--html", request->html);
}

static int make_plan(const plan_request *request, plan_result *result)
{
    dn_file file;
    if (dn_file_open(request->path, &file))
        return cli_fail_library();
    result->is_model = is_model(request->path, &file);
    int exit_status = refuse_unused_options(request, result->is_model);
    if (!exit_status)
        exit_status = result->is_model ? plan_model(request, &file, result)
                                       : plan_table(request, &file, result);
    if (!exit_status && dn_file_check_unchanged(&file))
        exit_status = cli_fail_library();
    dn_file_close(&file);
    return exit_status;
}

static int deliver(const plan_request *request, const plan_result *result)
{
    /* A plan past a limit must not be taken for a result. Its page shows what is in the way. */
    const char *refusal = result->budgets.refusal;
    const bool fits = result->report.verdict == DUNNAGE_PLAN_FITS && !*refusal;
    if (fits && request->output &&
        dn_plan_table_write(&result->table, result->offsets, request->output))
        return cli_fail_library();
    int exit_status = request->html ? plan_write_html(request, result) : CLI_SUCCESS;
    if (!exit_status)
        exit_status = plan_print(request, result);
    if (exit_status)
        return exit_status;

    fflush(stdout);
    if (*refusal)
        return cli_fail("%s", refusal);
    cli_note_free_memory(&result->graph);
    if (fits)
        return CLI_SUCCESS;
    const cli_text capacity = cli_bytes_text(request->graph.capacity);
    if (result->report.verdict == DUNNAGE_PLAN_IMPOSSIBLE)
        return cli_fail("proven impossible: no plan fits %s", capacity.text);
    return cli_fail("a plan that fits %s was not found in the effort given", capacity.text);
}

static int plan(const plan_request *request)
{
    plan_result result = {.report.struct_size = sizeof result.report};
    int exit_status = make_plan(request, &result);
    if (!exit_status)
        exit_status = deliver(request, &result);
    dn_plan_table_free(&result.table);
    free(result.offsets);
    free(result.names);
    return exit_status;
}

static int run(int argc, char **argv)
{
    plan_request request = {0};
    const cli_option options[] = {
        {"output", "PLAN.csv", "Write the buffers with their offsets", .text = &request.output},
        {"html", "FILE", "Draw the arena as one self-contained page", .text = &request.html},
        {"json", NULL, "Print the report as JSON", .flag = &request.json},
        {"memory-budget", "BYTES", "Rewrite a model until all of it fits this much device memory",
         .bytes = &request.memory_budget},
        CLI_GRAPH_OPTIONS(request.graph),
        {"dim", "NAME=N", "The extent of a model's named dimension; may be repeated",
         .list = &request.dimensions},
        {"device", "ID", "Plan a model for auto (the default), cpu, vulkan or vulkan:N",
         .text = &request.device.id},
        {"profile", "NAME|FILE", "Plan a model for this GPU, such as rtx4090 or discrete",
         .text = &request.device.profile},
        {"check", NULL, "Check the offsets in a CSV file, from any tool", .flag = &request.check},
        {"time-limit", "SECONDS", "For a CSV file, also stop after this long; the plan then varies",
         .text = &request.time_limit},
        {0},
    };
    cli_list paths;
    int exit_status;
    if (cli_parse(&cli_plan, options, argc, argv, &paths, &exit_status)) {
        request.path = paths.count == 1 ? paths.items[0] : NULL;
        exit_status = request.path ? plan(&request)
                                   : cli_fail_usage(&cli_plan, "expected one model or CSV file");
    }
    free(request.dimensions.items);
    cli_graph_flags_free(&request.graph);
    return exit_status;
}

const cli_command cli_plan = {
    .name = "plan",
    .arguments = "MODEL.onnx|BUFFERS.csv",
    .summary = "Pack a model's tensors, or a table of buffers, into the smallest arena\n\n"
               "A table has the columns id, lower, upper and size, and a buffer is live on\n"
               "[lower, upper). It may add alignment, gaps, hint, and offset, which pins a buffer.",
    .example = "dunnage plan buffers.csv --capacity 1MiB --output plan.csv",
    .run = run,
};
