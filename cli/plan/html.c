/* The plan as the page's script takes it. */
#include "page/page.h"
#include "plan.h"

#include <stdlib.h>
#include <string.h>

extern const char cli_text_plan_style[], cli_text_plan_page[], cli_text_plan_script[],
    cli_text_plan_budget[];

/* [name, lower, upper, size, offset, gap...]: without keys, 50,000 of them stay small. */
static json_t *buffer_json(const dunnage_plan_buffer *buffer, uint64_t offset)
{
    const char *name = buffer->name ? buffer->name : "";
    json_t *row =
        json_pack("[oIIII]", cli_json_text(name, strlen(name)), (json_int_t)buffer->lower,
                  (json_int_t)buffer->upper, (json_int_t)buffer->size, (json_int_t)offset);
    for (size_t i = 0; i < buffer->gap_count; i++) {
        const dunnage_plan_gap *gap = &buffer->gaps[i];
        const int64_t fields[] = {gap->lower, gap->upper, (int64_t)gap->kept_from,
                                  (int64_t)gap->kept_to};
        row = cli_json_append(row, cli_json_integers(4, fields));
    }
    return row;
}

static json_t *budget_json(const plan_result *result)
{
    const plan_budgets *budgets = &result->budgets;
    json_t *curve = json_array(), *budget = plan_budgets_json(result);
    for (const plan_point *at = budgets->curve; at < budgets->curve + budgets->point_count; at++)
        curve = cli_json_append(curve, json_pack("{sI sf sf}", "bytes", (json_int_t)at->bytes,
                                                 "relative_time", at->time.relative_time,
                                                 "predicted_seconds", at->time.seconds));
    json_object_update_new(budget,
                           json_pack("{so sb}", "curve", curve, "of_arena", budgets->of_arena));
    return budget;
}

int plan_write_html(const plan_request *request, const plan_result *result)
{
    json_t *buffers = json_array();
    for (size_t i = 0; i < result->table.count; i++)
        buffers =
            cli_json_append(buffers, buffer_json(&result->table.buffers[i], result->offsets[i]));

    const dunnage_plan_report *report = &result->report;
    const char *title = dn_path_name(request->path);
    json_t *data = json_pack(
        "{so sI sI sI sI sI sb ss ss so so}", "title", cli_json_text(title, strlen(title)), "arena",
        (json_int_t)report->arena_bytes, "bound", (json_int_t)report->lower_bound_bytes, "noReuse",
        (json_int_t)report->no_reuse_bytes, "capacity", (json_int_t)request->graph.capacity,
        "block", (json_int_t)request->graph.largest_block, "optimal", report->optimal, "verdict",
        plan_verdict_words(report->verdict), "clock", result->is_model ? "Kernel" : "Time",
        "buffers", buffers, "budget", result->is_model ? budget_json(result) : json_null());

    const size_t size = strlen(cli_text_plan_script) + strlen(cli_text_plan_budget) + 1;
    char *script = cli_allocate(size);
    snprintf(script, size, "%s%s", cli_text_plan_script, cli_text_plan_budget);
    const cli_page page = {cli_text_plan_style, cli_text_plan_page, script};
    const int exit_status = cli_write_page(request->html, &page, data);
    free(script);
    return exit_status;
}
