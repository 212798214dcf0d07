#include "bench/report.h"
#include "commands.h"
#include "device.h"

#include <stdlib.h>
#include <string.h>

enum { SWEEP_BYTES = 160 << 20, MOST_PROBLEMS = 100000 };

typedef struct settings {
    cli_device_choice device;
    const char *set, *only;
    uint64_t sweep, seed, shrink;
    bool json;
} settings;

/* The longest axis gives way, so that the problem keeps its character. */
static bench_problem shrunk(bench_problem problem, uint64_t factor)
{
    const int64_t indexed_extent = problem.shape[problem.axis];
    for (; factor > 1; factor /= 2) {
        int64_t *longest = problem.shape;
        for (int axis = 1; axis < bench_rank(&problem); axis++)
            longest = problem.shape[axis] > *longest ? &problem.shape[axis] : longest;
        if (*longest >= 128)
            *longest = *longest / 8 * 4 + *longest % 4;
        else if (problem.shape[0] > 1)
            problem.shape[0] /= 2;
    }
    problem.picks = problem.picks * problem.shape[problem.axis] / indexed_extent;
    return problem;
}

static bool is_chosen(const bench_problem *problem, const char *only)
{
    char title[160];
    snprintf(title, sizeof title, "%s %s", problem->name, bench_input_text(problem).text);
    return !only || strcasestr(title, only);
}

/* NULL without memory. */
static bench_problem *choose_problems(const settings *chosen, bool on_gpu, size_t *count)
{
    const bench_problem *cases = bench_cases(chosen->set ? chosen->set : on_gpu ? "gpu" : "cpu");
    size_t offered = chosen->sweep;
    while (!chosen->sweep && cases[offered].name)
        offered++;

    bench_problem *problems = calloc(offered + 1, sizeof *problems);
    uint64_t state = chosen->seed;
    *count = 0;
    for (size_t i = 0; problems && i < offered; i++) {
        problems[*count] =
            chosen->sweep ? bench_random_problem(&state, (int64_t)(SWEEP_BYTES / chosen->shrink))
                          : shrunk(cases[i], chosen->shrink);
        *count += is_chosen(&problems[*count], chosen->only);
    }
    return problems;
}

static int run_problems(dunnage_queue *queue, const dunnage_device_info *info,
                        const settings *chosen)
{
    size_t count;
    bench_problem *problems = choose_problems(
        chosen, info->kind != DUNNAGE_DEVICE_CPU && info->kind != DUNNAGE_DEVICE_SOFTWARE, &count);
    bench_result *results = calloc(count + 1, sizeof *results);
    int exit_status = !problems || !results ? cli_fail("out of memory")
                      : count == 0          ? cli_fail("no case matches '%s'", chosen->only)
                                            : bench_measure(queue, count, problems, results);
    if (exit_status == CLI_SUCCESS)
        exit_status = bench_report(info, count, problems, results, chosen->json);
    free(problems);
    free(results);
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
        {"json", NULL, "Print the report as JSON", .flag = &chosen.json},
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
    .summary = "Time the movement kernels against a plain copy, and check their results\n\n"
               "Speeds count the bytes read and the bytes written.",
    .example = "dunnage bench --device vulkan --only transpose",
    .run = run,
};
