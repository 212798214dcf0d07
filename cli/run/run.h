/* `dunnage run`. Functions that return an int have printed their failure, and it is the exit
 * status. What they fill in is the caller's to free, also after a failure. */
#ifndef CLI_RUN_RUN_H
#define CLI_RUN_RUN_H

#include "cli.h"
#include "picture/picture.h"

typedef struct run_picture_settings {
    float mean[3], deviation[3]; /* For red, green and blue, on a scale of 0 to 1. */
    float fill[3];               /* Of a letterbox's bars, from 0 to 255. */
    picture_fit fit;
    double crop;
    int64_t width, height; /* Where the model leaves them open; 0 for the picture's own. */
} run_picture_settings;

typedef struct run_settings {
    run_picture_settings picture;
    const char *output, *format, *trace;
    uint64_t repeat, top;
    cli_list only; /* Names of outputs. */
    bool keep_names;
    bool budgeted; /* The device's memory is for the model's program alone. */
} run_settings;

/* ---- picture_flags.c ---- */

typedef struct run_picture_flags {
    const char *mean, *deviation, *fit, *fill, *crop, *size;
} run_picture_flags;

int run_read_picture_flags(const run_picture_flags *flags, bool writes_png,
                           run_picture_settings *settings);

/* ---- folders.c ---- */

bool run_is_folder(const char *path);

/* Appends the path to a JSON list of strings; or, for a folder, the inputs in it, by name. */
int run_list_files(const char *path, json_t *files);

/* ---- labels.c ---- */

/* An array of strings, a line each. */
int run_read_labels(const char *path, json_t **labels);

/* ---- samples.c: which file goes to which input ---- */

typedef struct run_binding {
    dunnage_model_port port;
    const char *named; /* The file or the folder that was given as NAME=PATH, or NULL. */
    json_t *files;     /* One that is part of every sample, if it is `shared`; else one for each. */
    bool shared;
} run_binding;

/* A sample is a file for each input. Several come from a folder, or from naming more files than
 * there are inputs. */
typedef struct run_samples {
    run_binding *bindings;
    size_t binding_count, count;
    bool many; /* Also for a folder of one file, so that its results look like any folder's. */
} run_samples;

int run_find_samples(const dunnage_model *model, cli_list files, run_samples *samples);
void run_free_samples(run_samples *samples);
const char *run_sample_path(const run_samples *samples, size_t sample, size_t binding);

/* The file that a sample is known by: its first that is not shared. There must be an input. */
const char *run_sample_name(const run_samples *samples, size_t sample);

/* ---- inputs.c ---- */

typedef struct run_input {
    dn_file file;
    dn_ndarray array; /* What crosses the bus. */
    bool as_pixels;   /* It is [height, width, channels] bytes, which need a normaliser. */

    bool is_picture, channels_last;
    picture_mapping mapping;
    int64_t picture_shape[4]; /* As the model takes it. */
} run_input;

/* A loaded sample, with an entry of each array for each binding. */
typedef struct run_sample {
    size_t index, count;
    run_input *inputs;
    dunnage_model_input *arguments;
} run_sample;

int run_load_sample(const run_samples *samples, size_t index, const run_picture_settings *settings,
                    run_sample *sample);

/* Fails if one of its files has been written to since it was loaded. */
dunnage_status run_check_sample(const run_sample *sample);
void run_free_sample(run_sample *sample);

/* ---- pictures.c ---- */

int run_load_picture(const char *path, const dunnage_model_port *port,
                     const run_picture_settings *settings, run_input *input,
                     dunnage_model_input *argument);

/* Whether a picture for this input would have its channels last. */
bool run_takes_channels_last(const dunnage_model_port *port);

/* For each of the sample's pictures, the way back from the model's input. NULL if it has none. */
json_t *run_describe_pictures(const run_sample *sample, const run_picture_settings *settings);

/* ---- normalise.c ---- */

/* A channel's mean or deviation. A grey one takes the average of the three. */
double run_for_channel(const float *values, int64_t channels, int channel);

/* What turns a picture's bytes into a model's input, on the device. */
typedef struct run_normaliser {
    dunnage_tensor *scale, *bias;
    bool channels_last;
} run_normaliser;

dunnage_status run_normaliser_init(dunnage_queue *queue, const run_picture_settings *settings,
                                   const run_input *input, dunnage_dtype dtype,
                                   run_normaliser *normaliser);
void run_normaliser_free(run_normaliser *normaliser);

/* One pass that changes the layout and the type, and normalises. */
dunnage_status run_normalise(dunnage_queue *queue, const run_normaliser *normaliser,
                             const dunnage_tensor *bytes, dunnage_tensor *input);

/* Makes the sample's pictures ordinary arrays of the same values, with no device memory. */
dunnage_status run_normalise_on_host(const run_picture_settings *settings, run_sample *sample);

/* ---- The run ---- */

typedef struct run_session {
    run_settings settings;
    run_samples samples;
    json_t *labels; /* NULL if there are none. */
    dunnage_model *model;
    dunnage_device *device;
    dunnage_queue *queue;
    dunnage_runner *runner;
    size_t output_count, *outputs; /* The model's that are wanted. */
    bool computes;                 /* Through dunnage_runner_compute. */
    dunnage_tensor **results;      /* Its room for them. */
    dunnage_tensor **mapped;       /* For each output, NULL unless its array borrows from one. */
    uint64_t start;                /* When the command started. */
    json_t *report;                /* What --json prints, and the text is made from. */
} run_session;

/* command.c. Starts a trace if one was asked for. */
int run_begin_trace(const run_session *session);

/* compute.c. Sets the session's outputs. */
int run_choose_outputs(run_session *session);

typedef struct run_figures {
    dunnage_graph_report plan;
    double compute_ms;
} run_figures;

/* compute.c. Whether the command may take this much device memory beside the model's program. */
bool run_has_room(const run_session *session, uint64_t bytes);

/* compute.c. Normalises the sample's pictures on the host, unless the device has room for that. */
dunnage_status run_place_pictures(const run_session *session, run_sample *sample);

/* compute.c. Fills an array that was made like the program's output. One that a budget has parked
 * on the host may be huge, so the array then borrows it, until run_unmap_outputs. */
dunnage_status run_read_output(const run_session *session, const dunnage_program *program,
                               size_t index, dn_ndarray *array);

/* compute.c. This must come before the runner's or the program's next use. */
void run_unmap_outputs(const run_session *session);

/* compute.c. Runs the sample, and replaces the arrays by its outputs. */
dunnage_status run_compute(const run_session *session, run_sample *sample, dn_ndarray *outputs,
                           run_figures *figures);

/* once.c and many.c */
int run_once(run_session *session, run_sample *sample);
int run_many(run_session *session);

/* outputs.c. Claims every file and folder that --output would write. */
int run_claim_outputs(const run_session *session);

/* outputs.c. Writes the model's output of this index, and sets the "file" of its `summary`. */
int run_write_output(const run_session *session, size_t sample, size_t index,
                     const dn_ndarray *array, json_t *summary);

/* png_output.c. An output is a picture if its shape is one that takes a picture as an input. */
bool run_is_picture(const dn_ndarray *array);
int run_write_png(const run_session *session, const char *path, const dn_ndarray *array);

/* results.c. Writes one sample's outputs if that was asked for, and sums them up under "outputs" in
 * `summary`. */
int run_deliver(const run_session *session, size_t sample, const dn_ndarray *outputs,
                json_t *summary);

/* report.c */
int run_report_load(run_session *session);
int run_report_spills(run_session *session); /* After the last run. */
int run_report_plan(run_session *session, const dunnage_graph_report *plan);
int run_report_program(run_session *session, const dunnage_program *program);
void run_print_report(const json_t *report);

static inline double run_milliseconds(uint64_t from, uint64_t to)
{
    return (double)(to - from) / 1e6;
}

#endif
