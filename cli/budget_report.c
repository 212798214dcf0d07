#include "budget_report.h"

static json_t *limit_json(uint64_t bytes)
{
    return bytes ? json_integer((json_int_t)(bytes < INT64_MAX ? bytes : INT64_MAX)) : json_null();
}

json_t *cli_budget_json(const dunnage_graph_report *plan)
{
#define BYTES(field) #field, (json_int_t)plan->field
    return json_pack(
        "{sb sb so so sI sI sI sI sI sI so sI sI sf sf sf so}", "fitted", plan->fitted,
        "fitted_to_free_memory", plan->fitted_to_free_memory, "memory_budget_bytes",
        limit_json(plan->memory_budget), "arena_budget_bytes", limit_json(plan->arena_budget),
        BYTES(peak_bytes), BYTES(whole_peak_bytes), BYTES(whole_arena_bytes), "resident_bytes",
        (json_int_t)plan->weights_bytes, BYTES(streamed_bytes), BYTES(pinned_bytes),
        "pinned_limit_bytes", limit_json(plan->pinned_limit), BYTES(parked_bytes),
        BYTES(crossing_bytes), "flops", plan->flops, "extra_flops", plan->extra_flops,
        "relative_time", plan->relative_time, "predicted_seconds",
        plan->predicted_seconds > 0 ? json_real(plan->predicted_seconds) : json_null());
#undef BYTES
}

static double number(const json_t *report, const char *key)
{
    return json_number_value(json_object_get(report, key));
}

static cli_text bytes_text(const json_t *report, const char *key)
{
    return cli_bytes_text((uint64_t)json_integer_value(json_object_get(report, key)));
}

static void print_bytes(const json_t *report, const char *title, const char *key, const char *rest)
{
    if (number(report, key) > 0)
        printf("%-12s %s%s\n", title, bytes_text(report, key).text, rest);
}

/* The keys of a limit, and of what it is held against. */
typedef struct limit_keys {
    const char *title, *limit, *least, *taken, *whole;
} limit_keys;

static const limit_keys limits[] = {
    {"Budget", "memory_budget_bytes", "least_budget_bytes", "peak_bytes", "whole_peak_bytes"},
    {"Arena budget", "arena_budget_bytes", "least_arena_bytes", "arena_bytes", "whole_arena_bytes"},
};

static const char *verdict_on(const json_t *report, const limit_keys *keys)
{
    const double limit = number(report, keys->limit);
    if (number(report, keys->taken) > limit)
        return number(report, keys->least) > limit ? ": too small" : ": enough only on its own";
    return number(report, keys->whole) > limit ? ": the model is rewritten to fit"
                                               : ": the model fits as it is";
}

static void print_rewrites(const json_t *report)
{
    printf("Resident     %s\n", bytes_text(report, "resident_bytes").text);
    printf("Streamed     %s\n", bytes_text(report, "streamed_bytes").text);
    if (number(report, "pinned_bytes") > 0) {
        printf("Pinned       %s", bytes_text(report, "pinned_bytes").text);
        if (number(report, "pinned_limit_bytes") > 0)
            printf(", of at most %s", bytes_text(report, "pinned_limit_bytes").text);
        putchar('\n');
    }
    printf("Parked       %s\n", bytes_text(report, "parked_bytes").text);
    print_bytes(report, "Crossing", "crossing_bytes", " in each run");
    const double extra = number(report, "extra_flops"), whole = number(report, "flops") - extra;
    printf("Arithmetic   %.1f%% more than with no budget\n", whole > 0 ? 100 * extra / whole : 0);
}

void cli_print_budget(const json_t *report)
{
    const bool fitted = json_is_true(json_object_get(report, "fitted"));
    const double seconds = number(report, "predicted_seconds");
    printf("Peak         %s", bytes_text(report, "peak_bytes").text);
    if (fitted)
        printf(", down from %s", bytes_text(report, "whole_peak_bytes").text);
    putchar('\n');
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++)
        print_bytes(report, limits[i].title, limits[i].limit, verdict_on(report, &limits[i]));
    print_bytes(report, "Least budget", "least_budget_bytes", "");
    print_bytes(report, "Least arena", "least_arena_bytes", "");
    if (fitted)
        print_rewrites(report);
    if (!fitted && !(seconds > 0))
        return;
    fputs("Predicted    ", stdout);
    if (seconds > 0)
        printf("%.2f ms%s", 1e3 * seconds, fitted ? ", " : "");
    if (fitted)
        printf("%.2f times as long as with no budget", number(report, "relative_time"));
    putchar('\n');
}

void cli_note_free_memory(const dunnage_graph_report *plan)
{
    if (plan->fitted_to_free_memory)
        cli_note("the model needs %s, so it was fitted to the %s that the device has free",
                 cli_bytes_text(plan->whole_peak_bytes).text,
                 cli_bytes_text(plan->memory_budget).text);
}
