/* The report is built as JSON, and the text for people is made from that. */
#include "budget_report.h"
#include "device.h"
#include "run.h"

/* Loading ends with the first call. */
int run_report_load(run_session *session)
{
    if (json_object_get(session->report, "load_ms"))
        return CLI_SUCCESS;
    json_t *time = json_real(run_milliseconds(session->start, dn_clock_now()));
    return json_object_set_new(session->report, "load_ms", time) ? cli_fail("out of memory")
                                                                 : CLI_SUCCESS;
}

int run_report_plan(run_session *session, const dunnage_graph_report *plan)
{
    dunnage_device_info device = {.struct_size = sizeof device};
    if (dunnage_device_describe(session->device, &device))
        return cli_fail_library();

    /* Of several programs, the largest decides the memory. */
    const json_t *known = json_object_get(session->report, "arena_bytes");
    if (known && (uint64_t)json_integer_value(known) >= plan->arena_bytes)
        return CLI_SUCCESS;

    json_t *facts = json_pack(
        "{sI sI sI sI sb sI sI}", "weights_bytes", (json_int_t)plan->weights_bytes, "arena_bytes",
        (json_int_t)plan->arena_bytes, "lower_bound_bytes", (json_int_t)plan->lower_bound_bytes,
        "no_reuse_bytes", (json_int_t)plan->no_reuse_bytes, "optimal", plan->optimal, "kernels",
        (json_int_t)plan->kernels, "barriers", (json_int_t)plan->barriers);
    int failed = json_object_update_new(session->report, cli_device_json(&device));
    if (!json_is_true(json_object_get(session->report, "fitted_to_free_memory")))
        cli_note_free_memory(plan);
    failed |= json_object_update_new(session->report, facts);
    failed |= json_object_update_new(session->report, cli_budget_json(plan));
    return failed ? cli_fail("out of memory") : run_report_load(session);
}

int run_report_program(run_session *session, const dunnage_program *program)
{
    dunnage_graph_report plan = {.struct_size = sizeof plan};
    return dunnage_program_describe(program, &plan) ? cli_fail_library()
                                                    : run_report_plan(session, &plan);
}

int run_report_spills(run_session *session)
{
    dunnage_counters counters = {.struct_size = sizeof counters};
    if (dunnage_device_get_counters(session->device, &counters))
        return cli_fail_library();
    json_object_update_new(session->report,
                           json_pack("{sI sI sI}", "peak_device_bytes",
                                     (json_int_t)counters.peak_device_bytes, "spills",
                                     (json_int_t)counters.spills, "spilled_bytes",
                                     (json_int_t)counters.spilled_bytes));
    return CLI_SUCCESS;
}

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static void print_text(const json_t *text)
{
    cli_print_text(json_string_value(text), json_string_length(text), SIZE_MAX);
}

static void print_numbers(const json_t *list, const char *separator)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        fputs(i ? separator : "", stdout);
        if (json_is_null(item))
            fputs("non-finite", stdout);
        else if (json_is_integer(item))
            printf("%" JSON_INTEGER_FORMAT, json_integer_value(item));
        else
            printf("%g", json_real_value(item));
    }
}

static void print_classes(const json_t *classes)
{
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const json_t *class = json_array_get(classes, i), *label = json_object_get(class, "label");
        if (json_is_null(json_object_get(class, "probability")))
            printf("  %7s  ", "?");
        else
            printf("  %6.2f%%  ", 100 * number(class, "probability"));
        print_text(label);
        printf(label ? " (%.0f)\n" : "class %.0f\n", number(class, "index"));
    }
}

static double number_at(const json_t *object, const char *key, size_t index)
{
    return json_number_value(json_array_get(json_object_get(object, key), index));
}

/* A picture that went in as it is needs no way back. */
static void print_mapping(const json_t *mapping)
{
    if (json_equal(json_object_get(mapping, "size"), json_object_get(mapping, "input_size")) &&
        number_at(mapping, "scale", 0) == 1)
        return;
    print_text(json_object_get(mapping, "input"));
    fputs(": ", stdout);
    print_numbers(json_object_get(mapping, "size"), " x ");
    printf(" fitted by %s to ", json_string_value(json_object_get(mapping, "fit")));
    print_numbers(json_object_get(mapping, "input_size"), " x ");
    printf("; its (x, y) is the picture's (%gx%+g, %gy%+g)\n", number_at(mapping, "scale", 0),
           number_at(mapping, "offset", 0), number_at(mapping, "scale", 1),
           number_at(mapping, "offset", 1));
}

static void print_results(const json_t *sample)
{
    const json_t *outputs = json_object_get(sample, "outputs");
    const json_t *pictures = json_object_get(sample, "pictures");
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        const json_t *output = json_array_get(outputs, i), *top = json_object_get(output, "top");
        const json_t *values = json_object_get(output, "values");
        const json_t *file = json_object_get(output, "file");
        print_text(json_object_get(output, "name"));
        printf(": %s [", json_string_value(json_object_get(output, "dtype")));
        print_numbers(json_object_get(output, "shape"), ", ");
        fputs(json_array_size(values) ? "] = " : "]", stdout);
        print_numbers(values, " ");
        fputs(file ? ", written to " : "", stdout);
        print_text(file);
        putchar('\n');
        for (size_t row = 0; row < json_array_size(top); row++) {
            if (json_array_size(top) > 1)
                printf(" row %zu\n", row);
            print_classes(json_array_get(top, row));
        }
    }
    for (size_t i = 0; i < json_array_size(pictures); i++)
        print_mapping(json_array_get(pictures, i));
    putchar('\n');
}

static void print_samples(const json_t *samples)
{
    for (size_t i = 0; i < json_array_size(samples); i++) {
        const json_t *sample = json_array_get(samples, i),
                     *files = json_object_get(sample, "files");
        printf("%.0f:", number(sample, "index"));
        for (size_t file = 0; file < json_array_size(files); file++) {
            putchar(' ');
            print_text(json_array_get(files, file));
        }
        putchar('\n');
        print_results(sample);
    }
}

static void print_time(const json_t *report)
{
    const size_t runs = json_array_size(json_object_get(report, "runs"));
    const size_t samples = json_array_size(json_object_get(report, "samples"));
    printf("Time         %.0f ms to load; ", number(report, "load_ms"));
    if (samples)
        printf("%.2f ms for each of %zu samples", number(report, "sample_ms"), samples);
    else
        printf("%.2f ms to run, %.2f ms with transfers", number(report, "run_ms"),
               number(report, "total_ms"));
    if (runs > 2)
        printf(" (medians of %zu runs after the first)", runs - 1);
    putchar('\n');
}

static cli_text bytes_text(const json_t *report, const char *key)
{
    return cli_bytes_text((uint64_t)json_integer_value(json_object_get(report, key)));
}

void run_print_report(const json_t *report)
{
    if (json_object_get(report, "samples"))
        print_samples(json_object_get(report, "samples"));
    else
        print_results(report);

    printf("Device       %s (", json_string_value(json_object_get(report, "device")));
    print_text(json_object_get(report, "device_name"));
    puts(")");
    print_time(report);
    printf("Weights      %s\n", bytes_text(report, "weights_bytes").text);
    printf("Arena        %s%s\n", bytes_text(report, "arena_bytes").text,
           json_is_true(json_object_get(report, "optimal")) ? ", optimal" : "");
    printf("Lower bound  %s\n", bytes_text(report, "lower_bound_bytes").text);
    printf("No reuse     %s\n", bytes_text(report, "no_reuse_bytes").text);
    cli_print_budget(report);
    if (number(report, "spills") > 0)
        printf("Spilled      %s to host memory\n", bytes_text(report, "spilled_bytes").text);
}
