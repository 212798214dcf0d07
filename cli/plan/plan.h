/* `dunnage plan`: a plan comes from a table or from a model, and is then reported. */
#ifndef CLI_PLAN_PLAN_H
#define CLI_PLAN_PLAN_H

#include "budget_report.h"
#include "device.h"
#include "graph_flags.h"

enum { PLAN_MOST_PASSES = 32, PLAN_CURVE_POINTS = 13 };

typedef struct plan_request {
    const char *path;
    const char *output, *html;
    bool json;
    cli_graph_flags graph;

    /* For a table. */
    bool check;
    const char *time_limit;

    /* For a model. */
    cli_device_choice device;
    cli_list dimensions;
    uint64_t memory_budget;
} plan_request;

typedef struct plan_point {
    uint64_t bytes;
    dunnage_prediction time;
} plan_point;

typedef struct plan_budgets {
    char refusal[512]; /* Why the model cannot be fitted; the plan is then that of the whole. */
    uint64_t least_memory, least_arena;
    bool of_arena; /* What the curve's bytes limit. */
    size_t point_count;
    plan_point curve[PLAN_CURVE_POINTS]; /* Only for a page. */
} plan_budgets;

typedef struct plan_result {
    dn_plan_table table;
    uint64_t *offsets;
    dunnage_plan_report report;
    double seconds;

    /* For a model. */
    bool is_model;
    dunnage_device_info device;
    dunnage_graph_report graph;
    dunnage_graph_saving savings[PLAN_MOST_PASSES];
    plan_budgets budgets;
    char *names; /* What the buffers' names point into. */
} plan_result;

/* Each returns an exit status, after a message if it fails. */
int plan_claim_outputs(const plan_request *request); /* Once every input is open. */
int plan_table(const plan_request *request, const dn_file *file, plan_result *result);
int plan_model(const plan_request *request, const dn_file *file, plan_result *result);
int plan_find_budgets(const plan_request *request, dunnage_graph *graph, plan_result *result);
int plan_print(const plan_request *request, const plan_result *result);
int plan_write_html(const plan_request *request, const plan_result *result);

/* A new object, as of cli_budget_json, with the least budgets. */
json_t *plan_budgets_json(const plan_result *result);

const char *plan_verdict_words(dunnage_plan_verdict verdict);

#endif
