/* Compares each check's two results, and reports. */
#include "doctor/check/check.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const kernel_check *const tables[] = {check_moves, check_products, check_rows, NULL};

typedef enum check_verdict { PASSED, SKIPPED, FAILED, VERDICTS } check_verdict;

static const char *const verdict_names[VERDICTS] = {"passed", "skipped", "failed"};

typedef struct check_outcome {
    check_verdict verdict;
    double error, allowed; /* As shares of the largest element. */
    char detail[512];
} check_outcome;

typedef struct check_run {
    dunnage_device *tested, *cpu;
    bool json;
    json_t *checks;
    int counts[VERDICTS];
} check_run;

/* Sums that differ a little may round to neighbouring values. */
static double last_place(dunnage_dtype dtype)
{
    return dtype == DUNNAGE_FLOAT16 ? 0x1p-10 : dtype == DUNNAGE_BFLOAT16 ? 0x1p-7 : 0;
}

static check_outcome compare(const dn_ndarray *found, const dn_ndarray *expected, double tolerance)
{
    check_outcome outcome = {.allowed = tolerance > 0 ? tolerance + last_place(found->dtype) : 0};
    double largest = 0;
    for (int64_t i = 0; i < expected->count; i++)
        largest = fmax(largest, fabs(dn_ndarray_real(expected, i)));

    int64_t wrong = 0, first = 0;
    for (int64_t i = 0; i < expected->count; i++) {
        const double error =
            fabs(dn_ndarray_real(found, i) - dn_ndarray_real(expected, i)) / largest;
        outcome.error = fmax(outcome.error, isnan(error) ? INFINITY : error);
        if (!(error <= outcome.allowed) && wrong++ == 0)
            first = i;
    }
    if (wrong) {
        outcome.verdict = FAILED;
        snprintf(outcome.detail, sizeof outcome.detail,
                 "%" PRId64 " of %" PRId64 " are wrong; element %" PRId64 " is %.9g, not %.9g",
                 wrong, expected->count, first, dn_ndarray_real(found, first),
                 dn_ndarray_real(expected, first));
    }
    return outcome;
}

static check_outcome judge(const check_run *run, const kernel_check *check)
{
    dn_ndarray expected, found = {0};
    const dunnage_status on_cpu = check_compute(check, run->cpu, &expected);
    const dunnage_status status = on_cpu ? on_cpu : check_compute(check, run->tested, &found);
    /* Arithmetic in float64 is the one thing here that a device may lack. */
    const bool lacking = status == DUNNAGE_UNSUPPORTED && check->dtype == DUNNAGE_FLOAT64;
    check_outcome outcome = {.verdict = lacking ? SKIPPED : FAILED, .error = NAN};
    if (status)
        snprintf(outcome.detail, sizeof outcome.detail, "%s%s", on_cpu ? "on the CPU: " : "",
                 dunnage_error_message());
    else
        outcome = compare(&found, &expected, check->tolerance);
    dn_ndarray_free(&expected);
    dn_ndarray_free(&found);
    return outcome;
}

static json_t *outcome_json(const kernel_check *check, const check_outcome *outcome)
{
    return json_pack("{ss ss so? so? so}", "name", check->name, "verdict",
                     verdict_names[outcome->verdict], "error", json_real(outcome->error), "allowed",
                     isnan(outcome->error) ? NULL : json_real(outcome->allowed), "detail",
                     cli_json_text(outcome->detail, strlen(outcome->detail)));
}

static void print_outcome(const check_outcome *outcome)
{
    printf("%-8s", outcome->verdict == FAILED ? "FAILED" : verdict_names[outcome->verdict]);
    if (outcome->verdict != PASSED)
        puts(outcome->detail);
    else if (outcome->allowed > 0)
        printf("%.1e of %.1e\n", outcome->error, outcome->allowed);
    else
        puts("exact");
}

static void run_check(check_run *run, const kernel_check *check)
{
    /* The name comes first, in case the driver crashes or hangs. */
    if (!run->json) {
        printf("  %-24s", check->name);
        fflush(stdout);
    }
    const check_outcome outcome = judge(run, check);
    run->counts[outcome.verdict]++;
    if (run->json)
        run->checks = cli_json_append(run->checks, outcome_json(check, &outcome));
    else
        print_outcome(&outcome);
}

static int print_json(const check_run *run, const dunnage_device_info *info)
{
    json_t *root = cli_device_json(info);
    json_object_update_new(root, json_pack("{ss sb sb so}", "version", dunnage_version(),
                                           "tensor_cores", info->tensor_cores, "passed",
                                           !run->counts[FAILED], "checks", run->checks));
    return cli_print_json(root);
}

static int run_checks(check_run *run, const cli_device_choice *choice, const char *only)
{
    dunnage_device_info info = {.struct_size = sizeof info};
    if (dunnage_device_describe(run->tested, &info) || dunnage_device_open("cpu", NULL, &run->cpu))
        return cli_fail_library();
    if (run->json)
        run->checks = json_array();
    else
        printf("Dunnage %s on %s: %s (%s)\nDriver: %s\nTensor cores: %s\n\n"
               "Differences from the CPU backend, as shares of the largest element\n",
               dunnage_version(), info.id, info.name, cli_device_kind_name(info.kind), info.driver,
               info.tensor_cores ? "used" : "not used");

    for (const kernel_check *const *table = tables; *table; table++) {
        for (const kernel_check *check = *table; check->name; check++) {
            if (strstr(check->name, only))
                run_check(run, check);
        }
    }
    const int *counts = run->counts;
    if (!run->json)
        printf("\n%d passed, %d skipped, %d failed\n", counts[PASSED], counts[SKIPPED],
               counts[FAILED]);
    else if (print_json(run, &info))
        return CLI_FAILURE;
    fflush(stdout);
    if (counts[FAILED])
        return cli_fail("not every check passed on %s; put the whole report in a bug", info.name);
    return cli_check_memory(choice, run->tested);
}

static bool names_a_check(const char *text)
{
    for (const kernel_check *const *table = tables; *table; table++) {
        for (const kernel_check *check = *table; check->name; check++) {
            if (strstr(check->name, text))
                return true;
        }
    }
    return false;
}

int check_device(const cli_command *command, const cli_device_choice *choice, const char *only,
                 bool json)
{
    cli_device_choice vulkan = *choice;
    if (!vulkan.id || strcmp(vulkan.id, "auto") == 0)
        vulkan.id = "vulkan";
    if (strcmp(vulkan.id, "cpu") == 0)
        return cli_fail_usage(command, "--check needs a Vulkan device, to compare with the CPU");
    if (!names_a_check(only))
        return cli_fail_usage(command, "no check has '%s' in its name", only);

    check_run run = {.json = json};
    int status = cli_open_device(command, &vulkan, &run.tested);
    if (!status)
        status = run_checks(&run, &vulkan, only);
    dunnage_device_release(run.cpu);
    dunnage_device_release(run.tested);
    return status;
}
