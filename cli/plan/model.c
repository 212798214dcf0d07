#include "commands.h"
#include "plan.h"

#include <dunnage/model.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct planning {
    const char **dimension_names;
    int64_t *dimension_extents;
    dunnage_model *model;
    dunnage_device *device;
    dunnage_graph_options options;
    dunnage_speeds speeds;
    dunnage_graph *graph;
    dunnage_graph_buffer *buffers;
} planning;

/* Cuts each NAME=N at its sign. */
static int parse_dimensions(const cli_list *given, planning *p)
{
    p->dimension_names = calloc(given->count + 1, sizeof *p->dimension_names);
    p->dimension_extents = calloc(given->count + 1, sizeof *p->dimension_extents);
    if (!p->dimension_names || !p->dimension_extents)
        return cli_fail("out of memory");
    for (size_t i = 0; i < given->count; i++) {
        char *sign = strrchr(given->items[i], '='), *end = sign;
        errno = 0;
        p->dimension_extents[i] = sign ? strtoll(sign + 1, &end, 10) : -1;
        if (p->dimension_extents[i] < 0 || errno || end == sign + 1 || *end)
            return cli_fail_usage(&cli_plan, "--dim takes NAME=N, such as batch=1, not '%s'",
                                  given->items[i]);
        *sign = '\0';
        p->dimension_names[i] = given->items[i];
    }
    return CLI_SUCCESS;
}

static bool is_given(const planning *p, const char *name)
{
    const char **given = p->dimension_names;
    while (*given && strcmp(*given, name) != 0)
        given++;
    return *given;
}

/* The library stops at the first dimension that has no extent; this names them all, as options. */
static int fail_with_open_dimensions(const planning *p)
{
    char options[1024] = "", by_position[256], option[sizeof options];
    for (size_t i = 0; i < dunnage_model_input_count(p->model); i++) {
        dunnage_model_port port = {.struct_size = sizeof port};
        if (dunnage_model_describe_input(p->model, i, &port) || port.optional)
            continue;
        for (int axis = 0; axis < port.rank; axis++) {
            snprintf(by_position, sizeof by_position, "%s:%d", port.name, axis);
            const char *name = *port.symbols[axis] ? port.symbols[axis] : by_position;
            if (port.shape[axis] >= 0 || is_given(p, name) || is_given(p, by_position))
                continue;
            char *word = cli_shell_word(name);
            const size_t length = strlen(options);
            const size_t added = (size_t)snprintf(option, sizeof option, " --dim %s=1", word);
            free(word);
            if (length + added < sizeof options && !strstr(options, option))
                snprintf(options + length, sizeof options - length, "%s", option);
        }
    }
    return cli_fail("%s%s%s", dunnage_error_message(), *options ? "; try" : "", options);
}

/* A pipe cannot be read again, and has no folder for external data. */
static dunnage_status open_model(const char *path, const dn_file *file, dunnage_model **model)
{
    const dunnage_model_options options = {
        .struct_size = sizeof options, .allow_missing_ops = true, .allow_missing_weights = true};
    if (dn_path_kind_of(path) == DN_PATH_STREAM)
        return dunnage_model_parse(file->data, file->size, &options, model);
    return dunnage_model_open(path, &options, model);
}

static int open_device(const cli_device_choice *choice, dunnage_device **device)
{
    if (!choice->profile || choice->id)
        return cli_open_device(&cli_plan, choice, device);
    dunnage_device_profile profile;
    if (cli_read_profile(choice->profile, &profile))
        return CLI_FAILURE;
    return dn_device_open_stand_in(&profile, device) ? cli_fail_library() : CLI_SUCCESS;
}

static int open_inputs(const plan_request *request, const dn_file *file, planning *p)
{
    int exit_status = cli_graph_options(&cli_plan, &request->graph, &p->options, &p->speeds);
    p->options.memory_budget = request->memory_budget;
    if (!exit_status)
        exit_status = parse_dimensions(&request->dimensions, p);
    if (!exit_status)
        exit_status = open_device(&request->device, &p->device);
    if (!exit_status && open_model(request->path, file, &p->model))
        exit_status = cli_fail_library();
    return exit_status ? exit_status : plan_claim_outputs(request);
}

static int build_graph(const plan_request *request, planning *p)
{
    const dunnage_model_build_options dimensions = {
        .struct_size = sizeof dimensions,
        .dimension_count = request->dimensions.count,
        .dimension_names = p->dimension_names,
        .dimension_extents = p->dimension_extents,
    };
    dunnage_graph_release(p->graph);
    p->graph = NULL;
    if (dunnage_graph_create(p->device, &p->options, &p->graph))
        return cli_fail_library();
    return dunnage_model_build(p->model, p->graph, 0, NULL, &dimensions)
               ? fail_with_open_dimensions(p)
               : CLI_SUCCESS;
}

/* A model that cannot be fitted is planned whole, which shows what it needs. */
static int plan_graph(const plan_request *request, planning *p, plan_result *result)
{
    dunnage_graph_report *graph = &result->graph;
    graph->struct_size = sizeof *graph;
    const dunnage_status status = dunnage_graph_plan(p->graph, graph);
    if (status != DUNNAGE_OUT_OF_MEMORY || !(request->memory_budget || request->graph.arena_budget))
        return status ? cli_fail_library() : CLI_SUCCESS;

    plan_budgets *budgets = &result->budgets;
    snprintf(budgets->refusal, sizeof budgets->refusal, "%s", dunnage_error_message());
    p->options.memory_budget = UINT64_MAX;
    p->options.arena_budget = 0;
    if (build_graph(request, p))
        return CLI_FAILURE;
    if (dunnage_graph_plan(p->graph, graph))
        return cli_fail_library();
    graph->memory_budget = request->memory_budget;
    graph->arena_budget = request->graph.arena_budget;
    return CLI_SUCCESS;
}

static int describe_graph(const plan_request *request, planning *p, plan_result *result)
{
    const dunnage_graph_report *graph = &result->graph;
    const uint64_t start = dn_clock_now();
    if (plan_graph(request, p, result))
        return CLI_FAILURE;
    result->seconds = (double)(dn_clock_now() - start) * 1e-9;

    result->device.struct_size = sizeof result->device;
    if (dunnage_device_describe(p->device, &result->device))
        return cli_fail_library();
    for (dunnage_pass pass = 0; dunnage_pass_name(pass); pass++) {
        result->savings[pass].struct_size = sizeof result->savings[pass];
        if (dunnage_graph_describe_pass(p->graph, pass, &result->savings[pass]))
            return cli_fail_library();
    }

    dunnage_plan_report *report = &result->report;
    report->arena_bytes = graph->arena_bytes;
    report->lower_bound_bytes = graph->lower_bound_bytes;
    report->no_reuse_bytes = graph->no_reuse_bytes;
    report->optimal = graph->optimal;
    const uint64_t capacity = request->graph.capacity;
    if (capacity && graph->arena_bytes > capacity)
        report->verdict = graph->optimal || graph->lower_bound_bytes > capacity
                              ? DUNNAGE_PLAN_IMPOSSIBLE
                              : DUNNAGE_PLAN_NOT_FOUND;
    return CLI_SUCCESS;
}

/* Labels may repeat or be empty, so each name starts with its buffer's index. */
static int tabulate(const dunnage_graph_buffer *buffers, size_t count, plan_result *result)
{
    enum { INDEX_ROOM = 24 };
    size_t room = 1;
    for (size_t i = 0; i < count; i++)
        room += INDEX_ROOM + strlen(buffers[i].label);
    result->names = malloc(room);
    result->offsets = calloc(count + 1, sizeof *result->offsets);
    result->table.buffers = calloc(count + 1, sizeof *result->table.buffers);
    if (!result->names || !result->offsets || !result->table.buffers)
        return cli_fail("out of memory");

    char *name = result->names;
    for (size_t i = 0; i < count; i++) {
        const dunnage_graph_buffer *buffer = &buffers[i];
        result->offsets[i] = buffer->offset;
        result->table.buffers[result->table.count++] = (dunnage_plan_buffer){
            .lower = buffer->lower, .upper = buffer->upper, .size = buffer->size, .name = name};
        name += sprintf(name, "%zu%s%s", i, *buffer->label ? ":" : "", buffer->label) + 1;
    }
    return CLI_SUCCESS;
}

static int list_buffers(planning *p, plan_result *result)
{
    size_t count;
    if (dunnage_graph_list_buffers(p->graph, 0, NULL, &count))
        return cli_fail_library();
    p->buffers = calloc(count + 1, sizeof *p->buffers);
    if (!p->buffers)
        return cli_fail("out of memory");
    p->buffers->struct_size = sizeof *p->buffers;
    if (dunnage_graph_list_buffers(p->graph, count, p->buffers, &count))
        return cli_fail_library();
    return tabulate(p->buffers, count, result);
}

int plan_model(const plan_request *request, const dn_file *file, plan_result *result)
{
    planning p = {0};
    int exit_status = open_inputs(request, file, &p);
    if (!exit_status)
        exit_status = build_graph(request, &p);
    if (!exit_status)
        exit_status = describe_graph(request, &p, result);
    if (!exit_status)
        exit_status = plan_find_budgets(request, p.graph, result);
    if (!exit_status)
        exit_status = list_buffers(&p, result);
    free(p.buffers);
    dunnage_graph_release(p.graph);
    dunnage_device_release(p.device);
    dunnage_model_release(p.model);
    free(p.dimension_extents);
    free(p.dimension_names);
    return exit_status;
}
