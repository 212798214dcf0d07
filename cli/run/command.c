#include "commands.h"
#include "device.h"
#include "files.h"
#include "graph_flags.h"
#include "run.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_REPEATS = 1000000 };

typedef struct run_flags {
    cli_device_choice device;
    cli_graph_flags graph;
    run_picture_flags picture;
    const char *labels;
    uint64_t seed, loop_limit;
    bool json, check_finite;
} run_flags;

static int check_settings(const run_flags *flags, cli_list files, run_settings *settings)
{
    if (files.count == 0)
        return cli_fail_usage(&cli_run, "expected a model");
    if ((settings->format || settings->keep_names) && !settings->output)
        return cli_fail_usage(&cli_run, "--%s needs --output",
                              settings->format ? "format" : "keep-names");
    if (!settings->format)
        settings->format = "npy";
    const bool writes_png = strcmp(settings->format, "png") == 0;
    if (strcmp(settings->format, "npy") != 0 && strcmp(settings->format, "pb") != 0 && !writes_png)
        return cli_fail_usage(&cli_run, "--format takes npy, pb or png, not '%s'",
                              settings->format);
    if (settings->repeat < 1 || settings->repeat > MOST_REPEATS)
        return cli_fail_usage(&cli_run, "--repeat takes 1 to %d", MOST_REPEATS);
    settings->budgeted = flags->device.budget || flags->graph.arena_budget;
    return run_read_picture_flags(&flags->picture, writes_png, &settings->picture);
}

int run_begin_trace(const run_session *session)
{
    return session->settings.trace && dunnage_trace_begin(session->device) ? cli_fail_library()
                                                                           : CLI_SUCCESS;
}

static int write_trace(const run_session *session)
{
    const char *path = session->settings.trace, *dot = strrchr(path, '.');
    dunnage_trace *trace = NULL;
    const bool failed =
        dunnage_trace_end(session->device, &trace) ||
        (dot && strcmp(dot, ".dot") == 0 ? dunnage_trace_write_dot(trace, path)
                                         : dunnage_trace_write_timeline(trace, path));
    dunnage_trace_release(trace);
    return failed ? cli_fail_library() : CLI_SUCCESS;
}

static int open_runner(run_session *session, const run_flags *flags,
                       const dunnage_graph_options *graph)
{
    const int status = cli_open_device(&cli_run, &flags->device, &session->device);
    if (status)
        return status;
    /* Each program may hold a parked picture on the host. Two serve portrait and landscape. */
    const size_t programs = session->settings.budgeted && !session->computes ? 2 : 0;
    if (dunnage_queue_create(session->device, NULL, &session->queue) ||
        dunnage_runner_create(session->device, session->model,
                              DUNNAGE_OPTIONS(dunnage_runner_options, .programs = programs,
                                              .graph = graph, .seed = flags->seed,
                                              .loop_limit = flags->loop_limit),
                              &session->runner))
        return cli_fail_library();
    return CLI_SUCCESS;
}

/* A single sample is read first, since a device is slow to open. */
static int run_samples_on_device(run_session *session, const run_flags *flags,
                                 const dunnage_graph_options *graph)
{
    const bool many = session->samples.many;
    if (many && session->settings.repeat > 1)
        return cli_fail_usage(&cli_run, "--repeat takes one file for each input, not more");

    run_sample sample = {0};
    int status = many ? CLI_SUCCESS
                      : run_load_sample(&session->samples, 0, &session->settings.picture, &sample);
    if (!status)
        status = open_runner(session, flags, graph);
    if (!status)
        status = many ? run_many(session) : run_once(session, &sample);
    run_free_sample(&sample);
    return status ? status : cli_check_memory(&flags->device, session->device);
}

static int claim_files(const run_session *session, const run_flags *flags)
{
    const run_samples *samples = &session->samples;
    cli_expect_input(flags->device.profile);
    for (size_t sample = 0; sample < samples->count; sample++) {
        for (size_t i = 0; i < samples->binding_count; i++)
            cli_expect_input(run_sample_path(samples, sample, i));
    }
    return run_claim_outputs(session) || cli_claim_output("--trace", session->settings.trace);
}

static int run_model(run_session *session, const run_flags *flags, cli_list files)
{
    dunnage_graph_options graph = {.struct_size = sizeof graph};
    dunnage_speeds speeds;
    int status = check_settings(flags, files, &session->settings);
    if (status || (status = cli_graph_options(&cli_run, &flags->graph, &graph, &speeds)) ||
        (status = cli_check_device(&cli_run, &flags->device)))
        return status;
    graph.check_finite = flags->check_finite;
    if (dunnage_model_open(files.items[0], NULL, &session->model))
        return cli_fail_library();
    if (run_choose_outputs(session) ||
        run_find_samples(session->model, (cli_list){files.items + 1, files.count - 1},
                         &session->samples) ||
        (flags->labels && run_read_labels(flags->labels, &session->labels)) ||
        claim_files(session, flags))
        return CLI_FAILURE;

    /* Among many samples, a bad one does not lose the results of the others. */
    status = run_samples_on_device(session, flags, &graph);
    if (status && json_array_size(json_object_get(session->report, "samples")) == 0 &&
        !(flags->json && json_array_size(json_object_get(session->report, "failed"))))
        return status;
    if (run_report_spills(session) || (session->settings.trace && write_trace(session)))
        return CLI_FAILURE;
    if (flags->json)
        return cli_print_json(json_incref(session->report)) ? CLI_FAILURE : status;
    run_print_report(session->report);
    return status;
}

static int run(int argc, char **argv)
{
    run_session session = {.settings = {.repeat = 1, .top = 5}, .start = dn_clock_now()};
    run_settings *settings = &session.settings;
    run_flags flags = {0};
    const cli_option options[] = {
        {"labels", "FILE", "The classes' names, one on each line", .text = &flags.labels},
        {"top", "N", "How many classes to show (default: 5)", .number = &settings->top},
        {"output", "DIR", "Write output_0.npy, output_1.npy, ... there", .text = &settings->output},
        {"format", "npy|pb|png", "Of those files (default: npy)", .text = &settings->format},
        {"keep-names", NULL, "Name those files after the inputs' files",
         .flag = &settings->keep_names},
        {"json", NULL, "Print the report as JSON", .flag = &flags.json},
        {"repeat", "N", "Run N times, and report the median time", .number = &settings->repeat},
        {"seed", "N", "Of the model's random ops (default: 0)", .number = &flags.seed},
        {"loop-limit", "N", "The most turns of the model's loops in a run (default: 1000000)",
         .number = &flags.loop_limit, .positive = true},
        {"only", "NAME", "Compute only this output; may be repeated", .list = &settings->only},
        {"check-finite", NULL, "Fail at the first node whose result is not finite",
         .flag = &flags.check_finite},
        {"trace", "FILE", "Write a timeline for Perfetto, or for .dot the dependencies",
         .text = &settings->trace},
        {"mean", "R,G,B", "Taken from a picture's 0 to 1 (default: ImageNet's; for png, 0)",
         .text = &flags.picture.mean},
        {"std", "R,G,B", "It is then divided by this (default: ImageNet's; for png, 1)",
         .text = &flags.picture.deviation},
        {"fit", "HOW", "Of a picture to the input: crop (the default), letterbox or stretch",
         .text = &flags.picture.fit},
        {"fill", "R,G,B", "Of a letterbox's bars, from 0 to 255 (default: 114)",
         .text = &flags.picture.fill},
        {"crop", "FRACTION", "Keep only the middle of a picture (default: 1)",
         .text = &flags.picture.crop},
        {"size", "WxH", "For pictures, if the model has none (default: their own)",
         .text = &flags.picture.size},
        CLI_DEVICE_OPTIONS(&flags.device),
        CLI_GRAPH_OPTIONS(flags.graph),
        {0},
    };

    cli_list files;
    int status;
    if (cli_parse(&cli_run, options, argc, argv, &files, &status)) {
        session.report = json_object();
        status = run_model(&session, &flags, files);
    }
    json_decref(session.report);
    json_decref(session.labels);
    dunnage_runner_release(session.runner);
    dunnage_queue_release(session.queue);
    dunnage_device_release(session.device);
    dunnage_model_release(session.model);
    run_free_samples(&session.samples);
    free(session.outputs);
    free(session.results);
    free(session.mapped);
    free(settings->only.items);
    cli_graph_flags_free(&flags.graph);
    return status;
}

const cli_command cli_run = {
    .name = "run",
    .arguments = "MODEL.onnx [[NAME=]FILE|FOLDER ...]",
    .summary =
        "Run an ONNX model, and report its results, time and memory\n\n"
        "Files are .npy, ONNX .pb, PNG or JPEG. Those without a name go to the model's inputs in "
        "order;\nmore of them than there are inputs, or a folder of them, are run as a stream of "
        "samples. An .npz\nor safetensors file is a whole sample, whose tensors go to the inputs "
        "of "
        "their names.",
    .example = "dunnage run resnet50.onnx cat.jpg --labels labels.txt",
    .run = run,
};
