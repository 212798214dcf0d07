#include "bench/report.h"

#include "device.h"

#include <math.h>
#include <stdlib.h>

typedef struct summary {
    double mean, median, least;
} summary;

static double speed_of(const bench_problem *problem, const bench_result *result)
{
    return (double)bench_useful_bytes(problem) / result->seconds;
}

static summary summarise(size_t count, double *ratios)
{
    const double median = dn_sort_for_median(count, ratios);
    double logarithms = 0;
    for (size_t i = 0; i < count; i++)
        logarithms += log(ratios[i]);
    return (summary){exp(logarithms / (double)count), median, ratios[0]};
}

static json_t *cases_json(size_t count, const bench_problem *problems, const bench_result *results)
{
    json_t *cases = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *entry = json_pack(
            "{so sI sI sf sf sf}", "problem", bench_problem_json(&problems[i]), "bytes",
            (json_int_t)bench_useful_bytes(&problems[i]), "kernels", (json_int_t)results[i].kernels,
            "seconds", results[i].seconds, "ceiling_gb_s", results[i].ceiling / 1e9, "ratio",
            speed_of(&problems[i], &results[i]) / results[i].ceiling);
        if (json_array_append_new(cases, entry)) {
            json_decref(cases);
            return NULL;
        }
    }
    return cases;
}

int bench_report(const dunnage_device_info *device, size_t count, const bench_problem *problems,
                 const bench_result *results, bool json)
{
    double *ratios = malloc(count * sizeof *ratios);
    if (!ratios)
        return cli_fail("out of memory");
    for (size_t i = 0; i < count; i++)
        ratios[i] = speed_of(&problems[i], &results[i]) / results[i].ceiling;
    const summary all = summarise(count, ratios);
    free(ratios);
    if (json) {
        json_t *root = cli_device_json(device);
        json_t *figures =
            json_pack("{so sf sf sf}", "cases", cases_json(count, problems, results),
                      "geometric_mean", all.mean, "median", all.median, "least", all.least);
        if (json_object_update_new(root, figures)) {
            json_decref(root);
            root = NULL;
        }
        return cli_print_json(root);
    }

    printf("%s (%s). The ceiling is %s of as many bytes.\n\n%-27s %-33s %9s %8s %8s\n",
           device->name, device->id,
           device->kind == DUNNAGE_DEVICE_CPU ? "one thread's memcpy" : "a plain copy", "Case",
           "Input", "ms", "GB/s", "Ceiling");
    for (size_t i = 0; i < count; i++) {
        const double speed = speed_of(&problems[i], &results[i]);
        printf("%-27s %-33s %9.3f %8.1f %8.2f\n", problems[i].name,
               bench_input_text(&problems[i]).text, results[i].seconds * 1e3, speed / 1e9,
               speed / results[i].ceiling);
    }
    printf("\nOf the ceiling: geometric mean %.2f, median %.2f, least %.2f\n", all.mean, all.median,
           all.least);
    return CLI_SUCCESS;
}
