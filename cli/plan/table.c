#include "commands.h"
#include "plan.h"

#include <stdlib.h>

static bool parse_seconds(const char *text, uint64_t *nanoseconds)
{
    char *end;
    const double seconds = strtod(text, &end);
    if (*end || !(seconds >= 1e-9 && seconds <= 1e9))
        return false;
    *nanoseconds = (uint64_t)(seconds * 1e9);
    return true;
}

static int check(const plan_request *request, const dunnage_plan_options *options,
                 plan_result *result)
{
    const dn_plan_table *table = &result->table;
    for (size_t i = 0; i < table->count; i++) {
        if (!table->buffers[i].pinned)
            return cli_fail("%s: line %zu: there is no offset to check", request->path,
                            dn_plan_table_line(table, i));
        result->offsets[i] = table->buffers[i].offset;
    }
    if (dunnage_plan_check(table->count, table->buffers, options, result->offsets, &result->report))
        return cli_fail("%s: %s", request->path, dunnage_error_message());
    return CLI_SUCCESS;
}

int plan_table(const plan_request *request, const dn_file *file, plan_result *result)
{
    dunnage_plan_options options = {
        .struct_size = sizeof options,
        .alignment = request->graph.alignment,
        .capacity = request->graph.capacity,
        .largest_block = request->graph.largest_block,
        .effort = request->graph.effort,
    };
    if (request->time_limit && !parse_seconds(request->time_limit, &options.time_limit_ns))
        return cli_fail_usage(&cli_plan, "--time-limit takes seconds, such as 0.5, not '%s'",
                              request->time_limit);

    if (plan_claim_outputs(request))
        return CLI_FAILURE;

    dn_plan_table *table = &result->table;
    if (dn_plan_table_parse(file->data, file->size, table))
        return cli_fail("%s: %s", request->path, dunnage_error_message());
    result->offsets = calloc(table->count + 1, sizeof *result->offsets);
    if (!result->offsets)
        return cli_fail("out of memory");

    const uint64_t start = dn_clock_now();
    int exit_status = CLI_SUCCESS;
    if (request->check)
        exit_status = check(request, &options, result);
    else if (dunnage_plan_solve(table->count, table->buffers, &options, result->offsets,
                                &result->report))
        exit_status = cli_fail("%s: %s", request->path, dunnage_error_message());
    result->seconds = (double)(dn_clock_now() - start) * 1e-9;
    return exit_status;
}
