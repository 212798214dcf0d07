#include "plan.h"

#include <inttypes.h>

static const struct {
    const char *name, *words;
} verdicts[] = {
    [DUNNAGE_PLAN_FITS] = {"fits", "fits"},
    [DUNNAGE_PLAN_IMPOSSIBLE] = {"impossible", "proven impossible"},
    [DUNNAGE_PLAN_NOT_FOUND] = {"not_found", "not found in the effort given"},
};

const char *plan_verdict_words(dunnage_plan_verdict verdict)
{
    return verdicts[verdict].words;
}

static uint64_t count_blocks(const plan_request *request, const plan_result *result)
{
    const uint64_t arena = result->report.arena_bytes, block = request->graph.largest_block;
    if (result->is_model)
        return result->graph.blocks;
    return block && arena ? (arena - 1) / block + 1 : arena > 0;
}

/* ---- For people ---- */

static void print_savings(const plan_result *result)
{
    printf("\n%-12s %8s %15s %15s %9s\n", "Saved by", "kernels", "peak bytes", "traffic bytes",
           "barriers");
    for (dunnage_pass pass = 0; dunnage_pass_name(pass); pass++) {
        const dunnage_graph_saving *saving = &result->savings[pass];
        if (saving->enabled)
            printf("%-12s %8" PRId64 " %15" PRId64 " %15" PRId64 " %9" PRId64 "\n",
                   dunnage_pass_name(pass), saving->kernels, saving->peak_bytes,
                   saving->traffic_bytes, saving->barriers);
        else
            printf("%-12s %8s\n", dunnage_pass_name(pass), "off");
    }
}

static void print_text(const plan_request *request, const plan_result *result)
{
    const dunnage_plan_report *report = &result->report;
    const dunnage_graph_report *graph = &result->graph;
    if (result->is_model) {
        printf("Device       %s (%s)\n", result->device.id, result->device.name);
        printf("Kernels      %" PRIu64 ", with %" PRIu64 " barriers (%" PRIu64 " for reuse)\n",
               graph->kernels, graph->barriers, graph->reuse_barriers);
        printf("Weights      %s\n", cli_bytes_text(graph->weights_bytes).text);
    }
    printf("Buffers      %zu%s\n", result->table.count, request->check ? ", in a valid plan" : "");
    printf("Arena        %s", cli_bytes_text(report->arena_bytes).text);
    if (count_blocks(request, result) > 1)
        printf(" in %" PRIu64 " blocks", count_blocks(request, result));
    if (report->optimal)
        printf(", optimal");
    else if (report->lower_bound_bytes)
        printf(", %.3g%% above the lower bound",
               100 * (double)(report->arena_bytes - report->lower_bound_bytes) /
                   (double)report->lower_bound_bytes);
    printf("\nLower bound  %s\n", cli_bytes_text(report->lower_bound_bytes).text);
    printf("No reuse     %s\n", cli_bytes_text(report->no_reuse_bytes).text);
    if (request->graph.capacity)
        printf("Capacity     %s: %s\n", cli_bytes_text(request->graph.capacity).text,
               verdicts[report->verdict].words);
    if (!result->is_model)
        return;
    json_t *budgets = plan_budgets_json(result);
    putchar('\n');
    cli_print_budget(budgets);
    json_decref(budgets);
    print_savings(result);
}

/* ---- For programs ---- */

static json_t *savings_json(const plan_result *result)
{
    json_t *savings = json_object();
    for (dunnage_pass pass = 0; dunnage_pass_name(pass); pass++) {
        const dunnage_graph_saving *saving = &result->savings[pass];
        json_t *entry = json_pack(
            "{sb sI sI sI sI}", "enabled", saving->enabled, "kernels", (json_int_t)saving->kernels,
            "peak_bytes", (json_int_t)saving->peak_bytes, "traffic_bytes",
            (json_int_t)saving->traffic_bytes, "barriers", (json_int_t)saving->barriers);
        if (json_object_set_new(savings, dunnage_pass_name(pass), entry)) {
            json_decref(savings);
            return NULL;
        }
    }
    return savings;
}

static int print_json(const plan_request *request, const plan_result *result)
{
    const dunnage_plan_report *report = &result->report;
    const dunnage_graph_report *graph = &result->graph;
    const bool model = result->is_model, capped = request->graph.capacity;
    const struct {
        const char *name;
        uint64_t value;
        bool applies;
    } numbers[] = {
        {"buffers", result->table.count, true},
        {"arena_bytes", report->arena_bytes, true},
        {"lower_bound_bytes", report->lower_bound_bytes, true},
        {"no_reuse_bytes", report->no_reuse_bytes, true},
        {"blocks", count_blocks(request, result), true},
        {"steps", report->steps, !model},
        {"weights_bytes", graph->weights_bytes, model},
        {"copied_bytes", graph->copied_bytes, model},
        {"kernels", graph->kernels, model},
        {"barriers", graph->barriers, model},
        {"reuse_barriers", graph->reuse_barriers, model},
    };

    json_t *object = json_object();
    int failed = 0;
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        if (numbers[i].applies)
            failed |= json_object_set_new(object, numbers[i].name,
                                          json_integer((json_int_t)numbers[i].value));
    }
    failed |= json_object_set_new(object, "optimal", json_boolean(report->optimal));
    failed |= json_object_set_new(object, "seconds", json_real(result->seconds));
    if (capped)
        failed |=
            json_object_set_new(object, "verdict", json_string(verdicts[report->verdict].name));
    if (model) {
        failed |= json_object_update_new(object, cli_device_json(&result->device));
        failed |= json_object_update_new(object, plan_budgets_json(result));
        failed |= json_object_set_new(object, "saved_by", savings_json(result));
    }
    if (failed)
        json_decref(object);
    return cli_print_json(failed ? NULL : object);
}

int plan_print(const plan_request *request, const plan_result *result)
{
    if (request->json)
        return print_json(request, result);
    print_text(request, result);
    return CLI_SUCCESS;
}
