/* The files of --output: their names, and their formats. */
#include "files.h"
#include "run.h"

#include <string.h>

typedef struct output_place {
    char folder[DN_PATH_BYTES], path[2 * DN_PATH_BYTES];
} output_place;

/* A file's name without its folders and its extension. It is never "", "." or "..". */
static dn_bytes stem_of(const char *path)
{
    const char *name = dn_path_name(path);
    const char *dot = strrchr(name + strspn(name, "."), '.');
    return (dn_bytes){name, dot ? (size_t)(dot - name) : strlen(name)};
}

/* Whether each sample's results are a folder within that of --output. */
static bool has_subfolders(const run_session *session)
{
    return session->settings.keep_names ? session->output_count > 1 : session->samples.many;
}

static int place_output(const run_session *session, size_t sample, size_t index, const char *format,
                        output_place *place)
{
    const run_settings *settings = &session->settings;
    enum { LONGEST_NAME = 3 * 255 }; /* Windows counts 255 units of UTF-16. */
    char label[LONGEST_NAME + 1], numbered[32];
    if (settings->keep_names) {
        const dn_bytes stem = stem_of(run_sample_name(&session->samples, sample));
        snprintf(label, sizeof label, "%.*s", (int)stem.size, (const char *)stem.data);
    } else {
        snprintf(label, sizeof label, "%zu", sample);
    }
    snprintf(numbered, sizeof numbered, "output_%zu", index);

    const bool nested = has_subfolders(session);
    const int length =
        nested ? snprintf(place->folder, DN_PATH_BYTES, "%s/%s", settings->output, label)
               : snprintf(place->folder, DN_PATH_BYTES, "%s", settings->output);
    snprintf(place->path, sizeof place->path, "%s/%s.%s", place->folder,
             settings->keep_names && !nested ? label : numbered, format);
    return length < DN_PATH_BYTES ? CLI_SUCCESS
                                  : cli_fail("the path given to --output is too long");
}

static int check_names(const run_samples *samples)
{
    if (samples->binding_count == 0)
        return cli_fail("--keep-names needs an input file, and the model takes none");
    json_t *taken = json_object();
    int status = CLI_SUCCESS;
    for (size_t sample = 0; !status && sample < samples->count; sample++) {
        const char *path = run_sample_name(samples, sample);
        const dn_bytes stem = stem_of(path);
        const char *first = json_string_value(json_object_getn(taken, stem.data, stem.size));
        if (first)
            status = cli_fail("--keep-names would give the results of %s and %s one name; nothing "
                              "was written",
                              first, path);
        else
            json_object_setn_new_nocheck(taken, stem.data, stem.size, json_string_nocheck(path));
    }
    json_decref(taken);
    return status;
}

int run_claim_outputs(const run_session *session)
{
    const run_settings *settings = &session->settings;
    if (!settings->output)
        return CLI_SUCCESS;
    if ((settings->keep_names && check_names(&session->samples)) ||
        cli_claim_output("--output", settings->output))
        return CLI_FAILURE;
    for (size_t sample = 0; sample < session->samples.count; sample++) {
        for (size_t i = 0; i < session->output_count; i++) {
            output_place place;
            if (place_output(session, sample, session->outputs[i], settings->format, &place) ||
                (i == 0 && has_subfolders(session) && cli_claim_output("--output", place.folder)) ||
                cli_claim_output("--output", place.path))
                return CLI_FAILURE;
        }
    }
    return CLI_SUCCESS;
}

static int write_npy(const char *path, const dn_ndarray *array, bool quiet)
{
    const dunnage_dtype dtype = array->dtype, wider = dn_npy_dtype(dtype);
    if (wider != dtype && !quiet)
        cli_note("%s: .npy has no %s, so the values are written as %s", path,
                 dunnage_dtype_name(dtype), dunnage_dtype_name(wider));
    dn_ndarray copy = *array;
    copy.owned = NULL;
    const bool failed = dn_ndarray_convert(&copy, wider) || dn_npy_write(path, &copy);
    dn_ndarray_free(&copy);
    return failed ? cli_fail_library() : CLI_SUCCESS;
}

int run_write_output(const run_session *session, size_t sample, size_t index,
                     const dn_ndarray *array, json_t *summary)
{
    dunnage_model_port port = {.struct_size = sizeof port};
    if (dunnage_model_describe_output(session->model, index, &port))
        return cli_fail_library();

    /* Only the run tells which outputs are pictures, so the others' files are claimed now. */
    const bool is_other = strcmp(session->settings.format, "png") == 0 && !run_is_picture(array);
    const char *format = is_other ? "npy" : session->settings.format;
    output_place place;
    if (place_output(session, sample, index, format, &place) ||
        (is_other && cli_claim_output("--output", place.path)))
        return CLI_FAILURE;
    if (is_other && sample == 0)
        cli_note("output '%s' does not have the shape of a picture, so it is written as .npy",
                 port.name);
    if (dn_folder_create(place.folder))
        return cli_fail_library();

    json_object_set_new(summary, "file", cli_json_text(place.path, strlen(place.path)));
    if (strcmp(format, "png") == 0)
        return run_write_png(session, place.path, array);
    if (strcmp(format, "npy") == 0)
        return write_npy(place.path, array, sample > 0);
    return dn_tensor_proto_write(place.path, port.name, array) ? cli_fail_library() : CLI_SUCCESS;
}
