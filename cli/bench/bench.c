#include "bench/rig.h"
#include "commands.h"
#include "device.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SWEEP_BYTES = 160 << 20, MOST_PROBLEMS = 100000 };

typedef struct settings {
    cli_device_choice device;
    const char *set, *only;
    uint64_t sweep, seed, shrink;
    bool json;
} settings;

typedef struct tally {
    double *ratios;
    size_t count;
    json_t *cases; /* NULL while a table is printed. */
} tally;

/* The longest axis gives way, so that the problem keeps its character. */
static bench_problem shrunk(bench_problem problem, uint64_t factor)
{
    for (; factor > 1; factor /= 2) {
        int64_t *longest = problem.shape;
        for (int axis = 1; axis < bench_rank(&problem); axis++)
            longest = problem.shape[axis] > *longest ? &problem.shape[axis] : longest;
        if (*longest >= 128)
            *longest = *longest / 8 * 4 + *longest % 4;
        else if (problem.shape[0] > 1)
            problem.shape[0] /= 2;
    }
    return problem;
}

static int measure(bench_rig *rig, const bench_problem *problem, const settings *chosen, tally *all)
{
    const cli_text input = bench_input_text(problem);
    char title[160];
    snprintf(title, sizeof title, "%s %s", problem->name, input.text);
    if (chosen->only && !strcasestr(title, chosen->only))
        return CLI_SUCCESS;

    bench_result result;
    if (bench_measure(rig, problem, &result))
        return CLI_FAILURE;
    const uint64_t bytes = bench_useful_bytes(problem);
    const double speed = (double)bytes / result.seconds, ratio = speed / result.ceiling;
    all->ratios[all->count++] = ratio;
    if (!all->cases) {
        printf("%-27s %-33s %9.3f %8.1f %8.2f\n", problem->name, input.text, result.seconds * 1e3,
               speed / 1e9, ratio);
        fflush(stdout);
        return CLI_SUCCESS;
    }
    json_t *entry =
        json_pack("{so sI sI sf sf sf}", "problem", bench_problem_json(problem), "bytes",
                  (json_int_t)bytes, "passes", (json_int_t)result.passes, "seconds", result.seconds,
                  "ceiling_bytes_per_second", result.ceiling, "ratio", ratio);
    return json_array_append_new(all->cases, entry) ? cli_fail("out of memory") : CLI_SUCCESS;
}

static int compare_ratios(const void *a, const void *b)
{
    const double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static int summarise(tally *all, const dunnage_device_info *info)
{
    qsort(all->ratios, all->count, sizeof *all->ratios, compare_ratios);
    double logarithms = 0;
    for (size_t i = 0; i < all->count; i++)
        logarithms += log(all->ratios[i]);
    const double mean = exp(logarithms / (double)all->count), least = all->ratios[0];
    const double median = (all->ratios[all->count / 2] + all->ratios[(all->count - 1) / 2]) / 2;
    if (all->cases)
        return cli_print_json(json_pack("{ss ss sO sf sf sf}", "device", info->name, "driver",
                                        info->driver, "cases", all->cases, "geometric_mean", mean,
                                        "median", median, "least", least));
    printf("\nOf the ceiling: geometric mean %.2f, median %.2f, least %.2f\n", mean, median, least);
    return CLI_SUCCESS;
}

static int run_problems(dunnage_queue *queue, const dunnage_device_info *info,
                        const settings *chosen)
{
    const bool on_gpu = info->kind != DUNNAGE_DEVICE_CPU && info->kind != DUNNAGE_DEVICE_SOFTWARE;
    const bench_problem *cases = bench_cases(chosen->set ? chosen->set : on_gpu ? "gpu" : "cpu");
    size_t count = chosen->sweep;
    while (!chosen->sweep && cases[count].name)
        count++;

    tally all = {calloc(count + 1, sizeof *all.ratios), 0, chosen->json ? json_array() : NULL};
    int exit_status =
        all.ratios && (all.cases || !chosen->json) ? CLI_SUCCESS : cli_fail("out of memory");
    if (!chosen->json)
        printf("%s (%s). The ceiling is %s of as many bytes.\n\n%-27s %-33s %9s %8s %8s\n",
               info->name, info->id,
               info->kind == DUNNAGE_DEVICE_CPU ? "one thread's memcpy" : "a plain copy", "Case",
               "Input", "ms", "GB/s", "Ceiling");

    bench_rig rig = {.queue = queue};
    uint64_t state = chosen->seed;
    for (size_t i = 0; exit_status == CLI_SUCCESS && i < count; i++) {
        const bench_problem problem =
            chosen->sweep ? bench_random_problem(&state, (int64_t)(SWEEP_BYTES / chosen->shrink))
                          : shrunk(cases[i], chosen->shrink);
        exit_status = measure(&rig, &problem, chosen, &all);
    }
    if (exit_status == CLI_SUCCESS)
        exit_status =
            all.count ? summarise(&all, info) : cli_fail("no case matches '%s'", chosen->only);
    bench_rig_free(&rig);
    json_decref(all.cases);
    free(all.ratios);
    return exit_status;
}

static int run(int argc, char **argv)
{
    settings chosen = {.seed = 1, .shrink = 1};
    const cli_option options[] = {
        {"set", "NAME", "The cases: gpu, cpu or more (default: by the device)",
         .text = &chosen.set},
        {"sweep", "N", "Time N random problems instead", .number = &chosen.sweep},
        {"seed", "N", "Of the sweep (default: 1)", .number = &chosen.seed},
        {"only", "TEXT", "Only cases whose name or input holds this", .text = &chosen.only},
        {"shrink", "N", "Make each problem about N times smaller", .number = &chosen.shrink},
        {"json", NULL, "Print one JSON object", .flag = &chosen.json},
        CLI_DEVICE_OPTIONS(&chosen.device),
        {0},
    };
    int exit_status;
    if (!cli_parse(&cli_bench, options, argc, argv, NULL, &exit_status))
        return exit_status;
    if (chosen.set && !bench_cases(chosen.set))
        return cli_fail_usage(&cli_bench, "--set takes gpu, cpu or more, not '%s'", chosen.set);
    if (chosen.shrink < 1 || chosen.shrink > 65536 || chosen.sweep > MOST_PROBLEMS)
        return cli_fail_usage(&cli_bench, "--shrink takes 1 to 65536, and --sweep at most %d",
                              MOST_PROBLEMS);

    dunnage_device *device;
    if ((exit_status = cli_open_device(&cli_bench, &chosen.device, &device)))
        return exit_status;
    dunnage_queue *queue = NULL;
    dunnage_device_info info = {.struct_size = sizeof info};
    exit_status =
        dunnage_device_describe(device, &info) || dunnage_queue_create(device, NULL, &queue)
            ? cli_fail_library()
            : run_problems(queue, &info, &chosen);
    dunnage_queue_release(queue);
    dunnage_device_release(device);
    return exit_status;
}

const cli_command cli_bench = {
    .name = "bench",
    .arguments = "",
    .summary = "Time the movement kernels against a plain copy, and check their results.\n"
               "Speeds count the bytes read and the bytes written.",
    .example = "dunnage bench --device vulkan --only transpose",
    .run = run,
};
